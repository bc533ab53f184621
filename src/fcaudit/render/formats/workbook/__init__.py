"""An Excel workbook: a summary, the sheets that present a review, and a sheet for each table.

XlsxWriter has no type hints, so its workbooks, worksheets, formats and charts are typed as Any.
"""

import io
from dataclasses import replace

import xlsxwriter

from fcaudit.base.errors import InputError
from fcaudit.render.formats.workbook.review_sheets import build_review_sheets
from fcaudit.render.formats.workbook.sheets import Sheet, build_sheets
from fcaudit.render.formats.workbook.summary import write_review_summary, write_text_sheet
from fcaudit.render.formats.workbook.writer import WorkbookWriter
from fcaudit.render.views import build_view
from fcaudit.render.views.inputs import format_short_title
from fcaudit.report.results import Report
from fcaudit.report.trends import Trend

MAX_SHEET_ROWS = 1_048_575  # Excel's limit, excluding the header.


def render_xlsx(result: Report | Trend) -> bytes:
    """Return `result` as an .xlsx file. Raise InputError if a sheet or cell is too large."""
    data_sheets = list(build_sheets(result))
    review = None
    if isinstance(result, Report):
        review = build_review_sheets(result, [sheet.name for sheet in data_sheets])
    review_sheets = review.list_sheets() if review else []
    for sheet in (*review_sheets, *data_sheets):
        _validate_row_count(sheet)
    view = build_view(result)
    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer, {"in_memory": True}) as workbook:
        writer = WorkbookWriter(workbook)
        if review and isinstance(result, Report):
            write_review_summary(writer, replace(view, title=format_short_title(result)), review)
            for sheet in review_sheets:
                writer.write_sheet(sheet)
            write_text_sheet(writer, "Notes", view)
        else:
            write_text_sheet(writer, "Summary", view)
        for sheet in data_sheets:
            writer.write_sheet(sheet)
    return buffer.getvalue()


def _validate_row_count(sheet: Sheet) -> None:
    if sheet.header_row + len(sheet.records) > MAX_SHEET_ROWS:
        raise InputError(
            f"The sheet {sheet.name} would have {len(sheet.records):,} rows, and Excel holds "
            f"{MAX_SHEET_ROWS:,}.",
            "Slice by something coarser, or write the rows with --points FILE.parquet.",
        )
