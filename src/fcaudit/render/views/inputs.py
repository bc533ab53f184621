"""The title and the facts that describe the input: files, column roles and row counts."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import PurePath

from fcaudit.base import formatting
from fcaudit.render.views.view import LabelledText
from fcaudit.report.results import Columns, Input, Report, Span

EXCLUSION_REASON_LABELS = {
    "not_screened": "outside the newest forecast",
    "filtered": "filtered by --where",
    "total_row": "labelled as totals",
    "upper_level": "in upper levels, scored apart",
    "missing_date": "with no date",
    "duplicate": "merged as duplicates",
    "superseded": "superseded by a later origin in their cycle",
    "hindsight": "forecast after their period ended",
    "missing_actual": "with no actual",
    "unsold_period": "in last periods with no sale",
    "missing_forecast": "lacking a forecast",
    "missing_weight": "with no weight",
    "partial_period": "in an unfinished period",
}
MAX_LISTED_NAMES = 8
DEFAULT_LAYOUT = "one column per model"


def format_forecast_paths(inputs: Sequence[Input]) -> str:
    """Return an abbreviated list of the paths of the forecast files among `inputs`."""
    paths = [source.path for source in inputs if source.role == "forecasts"]
    return formatting.format_list(paths, 2)


def format_report_title(report: Report) -> str:
    """Return the forecast paths of `report`, followed by its --where filters."""
    title = format_forecast_paths(report.inputs)
    if filters := report.settings.get("where"):
        title += f" where {', '.join(filters)}"
    return title


def format_short_title(report: Report) -> str:
    """Return the title of `report` without the directories of its paths."""
    inputs = [
        replace(source, path=PurePath(source.path).name or source.path) for source in report.inputs
    ]
    return format_report_title(replace(report, inputs=inputs))


def format_period_span(span: Span) -> str:
    """Return `span` as "FIRST to LAST", or as one label if it has one period."""
    prefix = "period " if span.period == "period" else ""
    if span.first == span.last:
        return prefix + span.first
    return f"{prefix}{span.first} to {span.last}"


def build_input_facts(inputs: Sequence[Input], *, include_all: bool = False) -> list[LabelledText]:
    """Return the "Read" fact for `inputs`, or an empty list if it would list none of them.

    A forecast file is listed only if the reader left notes on it, or if `include_all` is true.
    """
    descriptions = [
        _describe_input(source)
        for source in inputs
        if include_all or source.notes or source.role != "forecasts"
    ]
    if not descriptions:
        return []
    text = "; ".join(descriptions[:MAX_LISTED_NAMES])
    if len(descriptions) > MAX_LISTED_NAMES:
        text += f"; and {len(descriptions) - MAX_LISTED_NAMES:,} more"
    return [LabelledText("Read", text)]


def _describe_input(source: Input) -> str:
    text = source.path if source.role == "forecasts" else f"{source.role} from {source.path}"
    details = list(source.notes)
    if source.rows:
        details.insert(0, formatting.format_count(source.rows, "row"))
    if details:
        text += f" ({', '.join(details)})"
    return text


def build_column_roles_fact(columns: Columns) -> LabelledText:
    """Return the "Columns" fact, which lists the names in `columns` by role."""
    names_by_role: dict[str, Sequence[str | None]] = {
        "layout": [] if columns.layout == DEFAULT_LAYOUT else [columns.layout],
        "actual": [columns.actual],
        "period": [columns.date],
        "ids": columns.ids,
        **{role.replace("_", " "): [name] for role, name in columns.other_roles.items()},
        "ignored": columns.ignored,
    }
    descriptions = []
    for role, optional_names in names_by_role.items():
        names = [name for name in optional_names if name]
        if names:
            descriptions.append(f"{role}: {_format_column_names(names)}")
    return LabelledText("Columns", "; ".join(descriptions))


def _format_column_names(names: list[str]) -> str:
    if len(names) <= MAX_LISTED_NAMES:
        return ", ".join(names)
    return formatting.format_list(names, MAX_LISTED_NAMES - 2)


def build_row_count_facts(report: Report) -> list[LabelledText]:
    """Return the facts on the scored, excluded and zero-filled rows and the config of `report`."""
    facts = [LabelledText("Scored" if report.scores else "Screened", _describe_scored_rows(report))]
    if excluded_counts := _label_excluded_counts(report):
        descriptions = [f"{count:,} {label}" for label, count in excluded_counts.items() if count]
        facts.append(LabelledText("Left out", "; ".join(descriptions)))
    if report.rows.filled_with_zero:
        descriptions = [
            f"{formatting.format_count(count, 'row')} with no {role}"
            for role, count in report.rows.filled_with_zero.items()
        ]
        facts.append(LabelledText("As zero", "; ".join(descriptions)))
    if config_path := report.settings.get("config"):
        facts.append(LabelledText("Settings", config_path))
    return facts


def _describe_scored_rows(report: Report) -> str:
    rows = report.rows
    input_row_count = sum(source.rows for source in report.inputs if source.role == "forecasts")
    is_reshaped = report.columns.layout != DEFAULT_LAYOUT and input_row_count not in (0, rows.read)
    if rows.scored != rows.read:
        text = f"{rows.scored:,} of {rows.read:,} rows"
        if is_reshaped:
            text += f" (reshaped from {input_row_count:,})"
    elif is_reshaped:
        text = f"all {formatting.format_count(input_row_count, 'row')} (reshaped to {rows.read:,})"
    else:
        text = f"all {formatting.format_count(rows.read, 'row')}"
    if report.span:
        text += f", {format_period_span(report.span)}"
    return text


def _label_excluded_counts(report: Report) -> dict[str, int]:
    """Return the counts of excluded rows by the label of their reason, in display order."""
    rows = report.rows
    counts = {
        EXCLUSION_REASON_LABELS.get(reason, reason): count
        for reason, count in rows.excluded.items()
    }
    # Rows at lags that were not selected are counted as "filtered".
    if report.settings.get("lags") and "filtered" in rows.excluded:
        label = "at other lags"
        if report.settings["where"]:
            label += ", or filtered by --where"
        filtered_count = counts.pop(EXCLUSION_REASON_LABELS["filtered"])
        counts = {label: filtered_count} | counts
    out_of_range_count = rows.before_forecasts + rows.after_forecasts
    if out_of_range_count:
        counts[EXCLUSION_REASON_LABELS["missing_forecast"]] -= out_of_range_count
        counts["before the first forecast"] = rows.before_forecasts
        counts["after the last forecast"] = rows.after_forecasts
    return counts
