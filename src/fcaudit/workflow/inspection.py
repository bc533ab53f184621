"""The workflow of `inspect`: it reads a table as far as possible, and reports each input error."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from fcaudit.base.errors import InputError
from fcaudit.data.columns import ACTUAL, FILTERED, PERIOD_INDEX
from fcaudit.data.dataset import Dataset
from fcaudit.data.tables import ValidatedTable, build_composite_key
from fcaudit.data.timeline import PERIOD_UNITS
from fcaudit.engine import ProgressCallback
from fcaudit.read.normalize.description import describe_columns
from fcaudit.read.normalize.layout import plan_layout
from fcaudit.read.pipeline import build_dataset, load_with_layout, plan_tables
from fcaudit.read.sources.inputs import list_input_paths
from fcaudit.read.sources.source_table import open_table
from fcaudit.report.results import SCHEMA_VERSION, get_version_and_timestamp
from fcaudit.scoring.selection.row_selection import RowSelection, build_overall_selection
from fcaudit.settings.command_line import format_command, format_options
from fcaudit.settings.options import TableInput
from fcaudit.settings.settings import Settings, is_option_accepted
from fcaudit.workflow.assessment import compute_scored_span
from fcaudit.workflow.atomic_writer import validate_output_paths
from fcaudit.workflow.execution import open_executor
from fcaudit.workflow.hints import describe_final_error, select_valid_hint
from fcaudit.workflow.option_trials import search_option_choices
lazy from fcaudit.report.inspection import Inspection

MAX_HEADER_COLUMNS = 60


def run_inspection(
    sources: Sequence[TableInput],
    options: dict[str, Any],
    output_paths: Sequence[str] = (),
    progress: ProgressCallback | None = None,
) -> Inspection:
    """Return how `sources` are read with `options`, and report the stages to `progress`.

    After an error with choices, the result assumes the likeliest one that works. Raises InputError
    only if not even the header can be read, or if `options` or `output_paths` are invalid.
    """
    options = {
        name: value for name, value in options.items() if is_option_accepted("inspect", name)
    }
    input_paths = list_input_paths(sources, Settings.from_options("inspect", options))
    validate_output_paths(output_paths, input_paths)
    inspection, error = _inspect_until_error(sources, options, progress)
    if error is None:
        return inspection
    results = search_option_choices(error, "inspect", sources, options)
    problems = []
    if trials := results.successes or results.failures:
        trial = trials[0]
        for decision in trial.decisions:
            hint = select_valid_hint(decision.error, results)
            assumption = f"What follows assumes {format_options(decision.choice)}."
            problems.append(" ".join(filter(None, [decision.error.problem, hint, assumption])))
        original_command = inspection.command
        inspection, error = _inspect_until_error(sources, options | trial.overrides, progress)
        if error is None:
            return replace(inspection, problems=problems)
        inspection = replace(inspection, command=original_command)
        problems.append(describe_final_error(replace(trial, error=error)))
    else:
        problems.append(str(error))
    if not inspection.header:
        raise error
    return replace(inspection, problems=problems)


def _inspect_until_error(
    sources: Sequence[TableInput], options: dict[str, Any], progress: ProgressCallback | None
) -> tuple[Inspection, InputError | None]:
    """Update an inspection after each step of reading, and return it with the first error."""
    settings = Settings.from_options("inspect", options)
    inspection = Inspection(
        schema_version=SCHEMA_VERSION,
        tool_version=get_version_and_timestamp()[0],
        inputs=[],
        header=[],
        columns=None,
        span=None,
        counts={},
        grains=[],
        command=_format_score_command(sources, options),
        problems=[],
    )
    try:
        with open_executor(sources, settings, progress) as executor:
            executor.start_stage("Reading")
            table = open_table(sources, "forecasts", settings, executor)
            header = [
                {
                    "column": column.name,
                    "holds": column.value_type,
                    "example": next(iter(column.distinct_values), ""),
                }
                for column in table.columns[:MAX_HEADER_COLUMNS]
            ]
            inspection = replace(inspection, header=header, inputs=table.describe_inputs())

            planned_table, *other_tables = plan_tables(table)
            layout = plan_layout(planned_table)
            columns = describe_columns(planned_table, layout, layout.display_names)
            inspection = replace(inspection, columns=columns)

            loaded_table, layout = load_with_layout(planned_table)
            columns = describe_columns(loaded_table, layout, layout.display_names)
            inspection = replace(inspection, columns=columns, inputs=loaded_table.inputs)

            dataset = build_dataset([(loaded_table, layout), *map(load_with_layout, other_tables)])
            selection = build_overall_selection(dataset.rows, settings)
            inspection = replace(
                inspection,
                columns=dataset.columns,
                inputs=dataset.inputs,
                grains=_list_available_grains(dataset),
            )
            inspection = replace(inspection, counts=_compute_counts(dataset, selection))

            selection.validate_not_empty()
            return replace(inspection, span=compute_scored_span(selection)), None
    except InputError as error:
        return inspection, error


def _compute_counts(dataset: Dataset, selection: RowSelection) -> dict[str, int]:
    rows = replace(dataset.rows, frame=dataset.rows.frame.filter(~dataset.rows.get_flag(FILTERED)))
    counts = {
        "rows": selection.row_counts.read,
        "scorable_rows": selection.row_counts.scored,
        "series": rows.series.height,
        "zero_actuals": rows.frame.filter(pl.col(ACTUAL) == 0).count_rows(),
    }
    if rows.timeline and rows.row_count:
        counts["periods"] = len(rows.timeline.period_indices)
        counts["gaps"] = _count_missing_periods(rows)
    if rows.origins:
        counts["lags"] = len(rows.origins.lags)
    return counts | selection.row_counts.excluded


def _count_missing_periods(rows: ValidatedTable) -> int:
    """Count the periods without a row between the first and last period of each series."""
    series_domain = rows.build_key_domain(rows.id_keys)
    periods = rows.frame.select(
        *build_composite_key("series", rows.id_keys).pack_codes(), PERIOD_INDEX
    )
    if rows.origins:
        period_domain = series_domain._replace(ranges={PERIOD_INDEX: rows.period_range})
        periods = periods.group_by(period_domain.keys, {"origins": "len"}, period_domain)
    spans = periods.with_columns(first=PERIOD_INDEX, last=PERIOD_INDEX).summarize(
        series_domain.keys, {"first": "min", "last": "max", "rows": "len"}, series_domain
    )
    missing_count = pl.col("last") - pl.col("first") + 1 - pl.col("rows")
    return int(spans.select(missing_count.sum()).item())


def _list_available_grains(dataset: Dataset) -> list[str]:
    """Return each choice of keys (all, one or none) combined with each choice of period."""
    timeline = dataset.rows.timeline
    key_names = [key.name.lower() for key in dataset.rows.id_keys]
    key_choices = ["total"]
    if key_names:
        separator = "," if any("-" in name for name in key_names) else "-"
        key_choices = list(dict.fromkeys([separator.join(key_names), *key_names, "total"]))
    if timeline is None:
        return key_choices
    periods = [timeline.period]
    if timeline.days_per_period:
        periods = list(PERIOD_UNITS[PERIOD_UNITS.index(timeline.period) :])
    if dataset.calendar:
        periods += dataset.calendar.labels
    periods.append("all")
    return [f"{keys}-{period}" for keys in key_choices for period in periods]


def _format_score_command(sources: Sequence[TableInput], options: dict[str, Any]) -> str:
    score_options = {name: value for name, value in options.items() if name != "config"}
    return format_command("score", sources, score_options)
