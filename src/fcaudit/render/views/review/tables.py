"""The tables of a review: scorecards, the change in WAPE, stages, exceptions and stock."""

from fcaudit.base import formatting
from fcaudit.base.formatting import escape_control_characters
from fcaudit.render.views.review.records import ReviewRecords
from fcaudit.render.views.sections import build_section_table, select_section_columns
from fcaudit.render.views.stages import build_stage_tables
from fcaudit.render.views.stock import build_stock_tables
from fcaudit.render.views.view import (
    MAX_SLICE_ROWS,
    Column,
    Table,
    assign_table_grain,
    build_numeric_column,
    build_text_column,
)
from fcaudit.report.chart_data import SERIES_KIND
from fcaudit.report.results import FLOAT_TOLERANCE, Report
from fcaudit.report.review_scopes import build_headline_scope, build_overall_scope
from fcaudit.report.scope import Statement, format_statement
from fcaudit.report.sections import Heading, Record
from fcaudit.report.terminology import select_wording
from fcaudit.settings.settings import DEFAULT_TOP_COUNT

WINDOW_LABELS = {"latest": "Latest", "last_3": "Last 3", "year_to_date": "Year to date"}
DEFAULT_EXPLAIN_GROUP_COUNT = 10
MAX_WORKLIST_ROWS = 200
ON_REQUEST_METRICS = ("wape", "noise_floor")  # Every scorecard record has these.
WORKLIST_KEYS = ("series", "slice", "description", "absolute_error", "cause", "action")
DECOMPOSITION_NOTE = "Rate: the group's own WAPE changed. Mix: its share of the {subject} did."
POOLED_TOPICS = ("stages", "stock")
SCORECARD_METRICS = ("accuracy", "bias")  # These have a column without --metric.


def build_review_tables(review: ReviewRecords) -> list[Table]:
    """Return the tables of `review` in display order."""
    report = review.report
    grain = review.grain.grain
    lags = dict.fromkeys(record["lag"] for record in review.scorecard)
    tables = [_build_scorecard_table(review, lag) for lag in lags]
    tables += _build_change_tables(review)
    tables += _build_worklist_tables(review)
    tables += build_stage_tables(report, grain, show_overrides_in_terminal=False)
    tables += _build_exception_tables(review)
    if review.scorecard:
        scores = [score for score in report.select_scores(grain) if score.model == review.model]
        tables += build_stock_tables(report, scores)
    add_overall_scope_notes(
        report, [table for table in tables if table.topic in POOLED_TOPICS], grain
    )
    return assign_table_grain(tables, grain, show_in_title=len(report.grains) > 1)


def add_overall_scope_notes(report: Report, tables: list[Table], grain: str) -> None:
    """Note that `tables` cover all periods, if the headline of `report` at `grain` covers fewer."""
    scope = build_overall_scope(report, report.get_primary_model(grain))
    headline = build_headline_scope(report, grain)
    if scope == headline:
        return
    note = format_statement(Statement("these figures pool all periods.", scope), headline)
    for table in tables:
        table.notes.append(escape_control_characters(note))


def _build_scorecard_table(review: ReviewRecords, lag: int | None) -> Table:
    """Return the accuracy at `lag`, with a row for each slice and a column for each window."""
    # Each row maps a window to its record.
    row_by_slice: dict[str, dict[str, Record]] = {}
    for record in review.scorecard:
        if record["lag"] == lag:
            slice_name = formatting.format_slice_name(record["slice"])
            row_by_slice.setdefault(slice_name, {})[record["window"]] = record
    slice_names = list(row_by_slice)[:MAX_SLICE_ROWS]
    rows = [row_by_slice[name] for name in slice_names]
    targets = [next(iter(row.values()))["target"] for row in rows]
    has_targets = any(targets)

    columns = [build_text_column("Slice", slice_names)]
    if has_targets:
        columns.append(build_numeric_column("Target", targets, "percent"))
    for window, label in WINDOW_LABELS.items():
        if window in row_by_slice["all"]:
            records = [row.get(window, {}) for row in rows]
            columns.append(_build_accuracy_column(label, records, has_targets=has_targets))
    biases = [row.get("latest", {}).get("bias") for row in rows]
    columns.append(build_numeric_column("Latest bias", biases, "bias"))
    columns += _build_metric_columns(review, [row.get("latest", {}) for row in rows])

    notes = []
    if lag == review.scorecard[0]["lag"]:
        target_legend = " * is below target." if has_targets else ""
        notes.append(f"Accuracy is 100 minus WAPE.{target_legend}")
    if len(row_by_slice) > MAX_SLICE_ROWS:
        notes.append(
            f"The first {MAX_SLICE_ROWS} of {len(row_by_slice):,}. The other formats have them all."
        )
    title = f"Accuracy of {review.model}"
    if lag is not None:
        title += f" at lag {lag}"
    return Table(title, columns, notes, topic="scorecard")


def _build_metric_columns(review: ReviewRecords, records: list[Record]) -> list[Column]:
    """Return a column of `records` for each metric that --metric names."""
    report = review.report
    names = [name.lower() for name in report.settings["metric"]]
    columns = []
    for metric, info in report.metrics.items():
        is_requested = metric in names or metric not in ON_REQUEST_METRICS
        if is_requested and metric in review.scorecard[0] and metric not in SCORECARD_METRICS:
            title = f"Latest {info.label}"
            values = [record.get(metric) for record in records]
            columns.append(build_numeric_column(title, values, info.unit))
    return columns


def _build_worklist_tables(review: ReviewRecords) -> list[Table]:
    """Return the table of each group's largest errors, without the columns that are empty."""
    records = [record | {"cause": record["cause"].replace("_", " ")} for record in review.worklist]
    if not records:
        return []
    keys = [
        key for key in WORKLIST_KEYS if any(record[key] not in (None, {}) for record in records)
    ]
    title = f"Worklist: {review.model}'s largest absolute errors in the last three periods"
    info = select_section_columns(review.report, "worklist", title, keys)
    info.headings["absolute_error"] = Heading("Error", "units")
    table = build_section_table(info, records[:MAX_WORKLIST_ROWS], "chase")
    table.is_requested = review.report.settings["top"] is not None
    table.row_dimension = SERIES_KIND
    if "slice" in keys:
        table.group_column_index = keys.index("slice")
        table.columns[keys.index("slice")].title = escape_control_characters(
            " / ".join(records[0]["slice"])
        )
    if len(records) > MAX_WORKLIST_ROWS:
        table.notes.append(
            f"The first {MAX_WORKLIST_ROWS} of {len(records):,}. JSON and xlsx outputs have all."
        )
    return [table]


def _build_accuracy_column(title: str, records: list[Record], *, has_targets: bool) -> Column:
    column = build_numeric_column(title, [record.get("accuracy") for record in records], "percent")
    if has_targets:
        for cell, record in zip(column.cells, records, strict=True):
            if record.get("met") is False:
                cell.text += "*"
                cell.tone = "bad"
            else:
                cell.text += " "  # Aligns the digits with those of the marked cells.
    return column


def _build_change_tables(review: ReviewRecords) -> list[Table]:
    """Return the change in WAPE by model and by group, omitting a table that has only one row."""
    model_changes = review.report.get_section_records("change", review.grain.grain)
    if not model_changes:
        return []
    value_keys = ["before", "after", "effect", "rate", "mix"]
    if any(abs(record["other"]) > FLOAT_TOLERANCE for record in model_changes + review.change_by):
        value_keys.append("other")
    span = f"{model_changes[0]['from']} to {model_changes[0]['to']}"
    tables = []
    if len(model_changes) > 1:
        title = f"Change in WAPE, {span}"
        info = select_section_columns(review.report, "change", title, ["model", *value_keys])
        tables.append(
            build_section_table(
                info, model_changes, "change", show_in_terminal=not review.scorecard
            )
        )
    if len(review.change_by) > 1:
        tables.append(_build_group_change_table(review, span, value_keys))
    return tables


def _build_group_change_table(review: ReviewRecords, span: str, value_keys: list[str]) -> Table:
    groups = review.change_by
    default_row_limit = DEFAULT_TOP_COUNT if review.scorecard else DEFAULT_EXPLAIN_GROUP_COUNT
    row_limit = review.report.settings["top"] or default_row_limit
    title = f"What moved {review.model}'s WAPE, {span}"
    info = select_section_columns(review.report, "change_by", title, ["slice", *value_keys])
    table = build_section_table(info, groups[:row_limit], "change")
    slice_columns = list(groups[0]["slice"])
    table.row_dimension = ",".join(slice_columns)
    group_names = [cell.text for cell in table.columns[0].cells]
    table.columns[0] = build_text_column(" / ".join(slice_columns), group_names)
    note = DECOMPOSITION_NOTE.format(subject=select_wording(review.report, "sales", "actuals"))
    table.is_requested = not review.scorecard or review.report.settings["top"] is not None
    if len(groups) > row_limit:
        note = f"The largest {row_limit} of {len(groups):,}. {note}"
    table.notes.append(note)
    return table


def _build_exception_tables(review: ReviewRecords) -> list[Table]:
    """Return the table of series with a run of same-sign errors, significant runs first."""
    row_limit = review.report.settings["top"]
    if row_limit is None:
        row_limit = DEFAULT_TOP_COUNT
    records = sorted(review.exceptions, key=lambda record: not record["beyond_chance"])[:row_limit]
    if not records:
        return []
    keys = ["series", "description", "run", "excess", "beyond_chance"]
    if not any(record["description"] for record in records):
        keys.remove("description")
    title = "To chase: one sign, period after period"
    info = select_section_columns(review.report, "exceptions", title, keys)
    table = build_section_table(info, records, "chase")
    table.row_dimension = SERIES_KIND
    note = "Excess is forecast minus actual over the run."
    if review.report.settings["weight"]:
        note = "Excess is forecast minus actual over the run, in value."
    if len(review.exceptions) > row_limit:
        note = f"The first {row_limit} of {len(review.exceptions):,}. {note}"
    table.notes.append(note)
    return [table]
