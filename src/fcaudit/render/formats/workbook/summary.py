"""The sheets of sentences: the summary, and the notes of a review."""

from collections.abc import Sequence
from typing import Any

from fcaudit.render.formats.workbook.charts import build_accuracy_chart
from fcaudit.render.formats.workbook.review_sheets import ReviewSheets, describe_scope
from fcaudit.render.formats.workbook.sheets import Sheet, format_identifier
from fcaudit.render.formats.workbook.writer import WorkbookWriter, compute_row_height
from fcaudit.render.views.view import LabelledText, View

LABEL_WIDTH, TEXT_WIDTH, FIGURE_WIDTH = 22, 110, 18  # In characters.
FIGURE_COLUMN_COUNT = 5  # The target, three windows and the bias.
MAX_SUMMARY_GROUPS = 8
MAX_SUMMARY_FINDINGS = 3
CHART_ROW_COUNT = 15

TextBlock = Sequence[tuple[str, str]]  # The label and the text of each row.


def write_text_sheet(writer: WorkbookWriter, name: str, view: View) -> None:
    """Add a worksheet `name` with the verdict, findings, facts and method notes of `view`."""
    worksheet = _add_titled_worksheet(writer, name, view.title)
    worksheet.set_column(1, 1, TEXT_WIDTH)
    blocks = [
        _build_verdict_block(view),
        _build_finding_block(view.findings),
        [(fact.label, fact.text) for fact in view.facts],
        [("Method", " ".join(view.method_notes))] if view.method_notes else [],
    ]
    row = 2
    for block in blocks:
        row = _write_block(writer, worksheet, row, block, column_count=1, text_width=TEXT_WIDTH)


def write_review_summary(writer: WorkbookWriter, view: View, review: ReviewSheets) -> None:
    """Add a one-page worksheet with the main figures of `review` and sentences of `view`."""
    worksheet = _add_titled_worksheet(writer, "Summary", f"Forecast review: {view.title}")
    worksheet.set_portrait()
    worksheet.fit_to_pages(1, 1)
    worksheet.set_column(1, FIGURE_COLUMN_COUNT, FIGURE_WIDTH)
    table = _build_headline_table(review.scorecard)
    writer.write_text(worksheet, 2, 0, table.caption[0], writer.get_format(bold=True))
    writer.write_table(worksheet, table, 3, [LABEL_WIDTH, *[FIGURE_WIDTH] * FIGURE_COLUMN_COUNT])
    row = 4 + len(table.records)
    writer.write_text(worksheet, row, 0, table.caption[1], writer.get_format(font_size=9))
    row += 2
    period_sheet = review.accuracy_by_period
    if period_sheet and (chart := build_accuracy_chart(writer.workbook, period_sheet)):
        worksheet.insert_chart(row, 0, chart)
        row += CHART_ROW_COUNT
    blocks = [
        _build_verdict_block(view),
        _build_finding_block(view.findings[:MAX_SUMMARY_FINDINGS]),
        [(fact.label, fact.text) for fact in view.scope_facts],
        [("More", _describe_omissions(view, review, table))],
    ]
    text_width = FIGURE_COLUMN_COUNT * FIGURE_WIDTH
    for block in blocks:
        row = _write_block(writer, worksheet, row, block, FIGURE_COLUMN_COUNT, text_width)


def _add_titled_worksheet(writer: WorkbookWriter, name: str, title: str) -> Any:
    worksheet = writer.add_worksheet(name)
    worksheet.hide_gridlines(2)
    worksheet.set_column(0, 0, LABEL_WIDTH)
    writer.write_text(worksheet, 0, 0, title, writer.get_format(bold=True, font_size=14))
    return worksheet


def _build_headline_table(scorecard: Sheet) -> Sheet:
    """Return the first rows of `scorecard` at its first grain and lag, without extra metrics."""
    first_record = scorecard.records[0]
    records = [
        record
        for record in scorecard.records
        if (record["grain"], record["lag"]) == (first_record["grain"], first_record["lag"])
    ]
    headings = {
        key: heading
        for key, heading in scorecard.headings.items()
        if key in ("group", "target", "bias", *scorecard.status_columns)
    }
    return scorecard._replace(
        headings=headings,
        records=records[: 1 + MAX_SUMMARY_GROUPS],
        caption=(f"Accuracy of {describe_scope(records)}", scorecard.caption[-1]),
    )


def _describe_omissions(view: View, review: ReviewSheets, headline_table: Sheet) -> str:
    sentences = []
    if len(headline_table.records) < len(review.scorecard.records):
        sentences.append("The sheet Scorecard has every group and lag.")
    if len(view.findings) > MAX_SUMMARY_FINDINGS:
        sentences.append(f"The sheet Notes has all {len(view.findings)} findings and the method.")
    else:
        sentences.append("The sheet Notes has the inputs and the method.")
    if review.omitted_worklist_count:
        group_count = len(review.worklists) + review.omitted_worklist_count
        sentences.append(
            f"Of {group_count:,} groups, the {len(review.worklists)} with the most listed error "
            "have their own worklist. The sheet Worklist has every group."
        )
    return " ".join(sentences)


def _build_verdict_block(view: View) -> TextBlock:
    return [("Verdict" if index == 0 else "", cell.text) for index, cell in enumerate(view.verdict)]


def _build_finding_block(findings: Sequence[LabelledText]) -> TextBlock:
    return [(format_identifier(finding.label), finding.text) for finding in findings]


def _write_block(
    writer: WorkbookWriter,
    worksheet: Any,
    row: int,
    block: TextBlock,
    column_count: int,
    text_width: int,
) -> int:
    """Write `block` from `row`, and return the row for the next block.

    Each text spans `column_count` columns, which hold `text_width` characters.
    """
    label_format = writer.get_format(bold=True, text_wrap=True, valign="top")
    text_format = writer.get_format(text_wrap=True, valign="top")
    for label, text in block:
        writer.write_text(worksheet, row, 0, label, label_format)
        if column_count > 1:
            worksheet.merge_range(row, 1, row, column_count, "", text_format)
        writer.write_text(worksheet, row, 1, text, text_format)
        worksheet.set_row(row, compute_row_height([(text, text_width), (label, LABEL_WIDTH)]))
        row += 1
    return row + 1 if block else row
