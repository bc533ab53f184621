"""The reading pipeline: open, plan, load, encode, filter, join and validate the input tables."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import polars as pl

from fcaudit.base.errors import InputError, format_quoted_names
from fcaudit.data.columns import OUTSIDE_ACTUALS, PERIOD_INDEX
from fcaudit.data.dataset import Dataset
from fcaudit.data.tables import DeduplicatedTable, History, ValidatedTable
from fcaudit.engine import Executor
from fcaudit.read.join.errors import UnmatchedIdError
from fcaudit.read.join.filtering import (
    assemble_filtered_forecasts,
    build_forecast_filters,
)
from fcaudit.read.join.harmonization import harmonize_tables
from fcaudit.read.join.history import align_external_history, extract_history
from fcaudit.read.join.secondary_tables import (
    assemble_secondary_table,
    describe_actuals_aggregation,
    list_joined_purposes,
)
from fcaudit.read.normalize import validation
from fcaudit.read.normalize.assembly import (
    EncodedInput,
    describe_period_assumptions,
    project_layout_columns,
)
from fcaudit.read.normalize.description import (
    describe_columns,
    list_guessed_roles,
    validate_option_columns,
    validate_required_measures,
)
from fcaudit.read.normalize.encoding.clock_changes import split_repeated_hours
from fcaudit.read.normalize.encoding.dictionary import LabelDictionary
from fcaudit.read.normalize.encoding.encoder import encode_table
from fcaudit.read.normalize.encoding.periods import (
    TablePeriods,
    build_timelines,
    parse_periods_by_table,
)
from fcaudit.read.normalize.layout import Layout, plan_layout
from fcaudit.read.normalize.loading import LoadedTable, load_table
from fcaudit.read.normalize.samples import summarize_sample_paths
from fcaudit.read.normalize.unit_columns import include_unit_columns
from fcaudit.read.normalize.zero_sales import infer_non_trading_weekdays
from fcaudit.read.parse.vocabulary import find_actual_candidates
from fcaudit.read.schema.inference import plan_table
from fcaudit.read.schema.measures import Measures
from fcaudit.read.schema.table import PlannedTable
from fcaudit.read.sources.renames import validate_renames_applied
from fcaudit.read.sources.source_table import SourceTable, TablePurpose, open_table
from fcaudit.report.diagnostics import FoldedIds
from fcaudit.settings.options import TableInput
from fcaudit.settings.settings import Settings
lazy from fcaudit.data.calendar import Calendar
lazy from fcaudit.read.join.attribute_periods import build_attribute_timeline
lazy from fcaudit.read.join.calendar import read_calendar, resolve_calendar
lazy from fcaudit.read.join.id_matching import explain_unmatched_ids, match_id_columns
lazy from fcaudit.read.join.missing_actuals import validate_missing_actual_policy
lazy from fcaudit.read.join.successor_chains import find_product_columns
lazy from fcaudit.read.normalize.long_layout import complete_long_layout
lazy from fcaudit.read.schema.attribute_roles import plan_attribute_roles


def read_dataset(
    inputs: Sequence[TableInput],
    settings: Settings,
    executor: Executor,
    *,
    include_all_attributes: bool = False,
    needs_actuals: bool = True,
) -> Dataset:
    """Read the forecasts in `inputs`, and the other tables that `settings` names, on `executor`.

    `include_all_attributes` is as in `plan_tables`. Without `needs_actuals`, the inputs may have
    forecasts only. Raises InputError if an input is invalid.
    """
    forecast_source = open_forecasts(inputs, settings, executor, needs_actuals=needs_actuals)
    planned_tables = plan_tables(forecast_source, include_all_attributes=include_all_attributes)
    return build_dataset([load_with_layout(table) for table in planned_tables])


def open_forecasts(
    inputs: Sequence[TableInput], settings: Settings, executor: Executor, *, needs_actuals: bool
) -> SourceTable:
    """Return `inputs` as the table of forecasts. The parameters are those of `read_dataset`."""
    table = open_table(inputs, "forecasts", settings, executor)
    table = replace(table, needs_actuals=needs_actuals)
    if not needs_actuals and settings.history and not settings.actuals_from:
        return _use_history_as_actuals(table)
    return table


def _use_history_as_actuals(table: SourceTable) -> SourceTable:
    """Return `table` with --history as its --actuals-from, unless it has actuals of its own.

    Its schema is then inferred alike: a column such as "Quantity" can be the forecast.
    """
    planned_table = plan_table(table)
    model = planned_table.roles.model
    if planned_table.measures.actual or (model and find_actual_candidates(model.distinct_values)):
        return table
    settings = replace(table.settings, actuals_from=table.settings.history, history=())
    return replace(table, settings=settings)


def plan_tables(
    forecast_source: SourceTable, *, include_all_attributes: bool = False
) -> list[PlannedTable]:
    """Return the plan of `forecast_source`, then those of the actuals, history and attributes.

    With `include_all_attributes`, the plan also keeps attribute columns that no option names.
    """
    settings, executor = forecast_source.settings, forecast_source.executor
    inputs_by_purpose: dict[TablePurpose, Sequence[TableInput]] = {
        "actuals": settings.actuals_from,
        "history": settings.history,
    }
    secondary_sources = {
        purpose: open_table(inputs, purpose, settings, executor)
        for purpose, inputs in inputs_by_purpose.items()
        if inputs
    }
    forecasts = plan_table(forecast_source, secondary_sources.get("actuals"))
    tables = [forecasts]
    for source in secondary_sources.values():
        tables.append(plan_table(source, forecast_source))
    tables = [include_unit_columns(table) for table in tables]
    attribute_tables = [
        plan_table(open_table([source], "attributes", settings, executor))
        for source in settings.attributes
    ]
    return tables + [
        plan_attribute_roles(
            attributes, tables + attribute_tables, include_all_columns=include_all_attributes
        )
        for attributes in attribute_tables
    ]


def load_with_layout(planned_table: PlannedTable) -> tuple[LoadedTable, Layout]:
    """Load `planned_table`, and return it with its complete layout."""
    layout = plan_layout(planned_table)
    if not planned_table.is_long_format:
        # Fail before the cost of loading a large table.
        validate_required_measures(planned_table, layout)
    table = load_table(planned_table)
    if table.is_long_format:
        layout = complete_long_layout(table, layout)
    return table, layout


def build_dataset(loaded_tables: Sequence[tuple[LoadedTable, Layout]]) -> Dataset:
    """Encode, filter, join and validate `loaded_tables`, of which the first has the forecasts."""
    forecasts, _ = loaded_tables[0]
    settings, executor = forecasts.settings, forecasts.executor
    calendar = None
    sources = [source for table, _ in loaded_tables for source in table.sources]
    if settings.calendar is not None:
        calendar_table = open_table([settings.calendar], "attributes", settings, executor)
        calendar = read_calendar(calendar_table)
        sources += calendar_table.sources
    validate_renames_applied(settings.rename, sources)
    for table, layout in loaded_tables:
        validate_required_measures(table, layout)
    layouts: dict[str, Layout] = {}
    # By purpose. An attributes table after the first also has its index in its key.
    tables: dict[str, LoadedTable] = {}
    for index, (table, layout) in enumerate(loaded_tables):
        name = f"{table.purpose} {index}" if table.purpose in tables else table.purpose
        tables[name], layouts[name] = table, layout
    id_notes: list[str] = []
    if len(tables) > 1:
        tables, id_notes = match_id_columns(tables)
    validate_option_columns([(table, layouts[purpose]) for purpose, table in tables.items()])
    tables, periods_by_purpose, clock_notes = split_repeated_hours(
        tables, parse_periods_by_table(tables, calendar)
    )
    product_columns = find_product_columns(tables) if settings.successor else {}
    dictionary = LabelDictionary(list(tables.values()), settings.stockout, product_columns)
    product_key = next(map(dictionary.get_key, product_columns.values()), None)
    try:
        encoded_inputs = _encode_tables(tables, layouts, dictionary, periods_by_purpose)
        timeline = encoded_inputs["forecasts"].encoded_table.timeline
        calendar = resolve_calendar(timeline, calendar, settings)
        executor.start_stage("Checking the rows")
        encoded_inputs = harmonize_tables(encoded_inputs, product_key, calendar)
        return _assemble_dataset(
            encoded_inputs, calendar, dictionary.folded_ids, [*id_notes, *clock_notes]
        )
    except UnmatchedIdError as error:
        raise explain_unmatched_ids(tables, error) from None


def _encode_tables(
    tables: Mapping[str, LoadedTable],
    layouts: Mapping[str, Layout],
    dictionary: LabelDictionary,
    periods_by_purpose: Mapping[str, TablePeriods],
) -> dict[str, EncodedInput]:
    """Return `tables` by purpose, encoded with the codes of `dictionary`."""
    data_periods = {
        name: periods
        for name, periods in periods_by_purpose.items()
        if tables[name].purpose != "attributes"
    }
    timelines = build_timelines(tables, data_periods)
    encoded_inputs: dict[str, EncodedInput] = {}
    for name, table in tables.items():
        layout, periods = layouts[name], periods_by_purpose[name]
        timeline = timelines.get(name)
        if table.purpose == "attributes" and periods.periods:
            timeline = build_attribute_timeline(table, periods.periods, timelines.get("forecasts"))
        encoded_table = encode_table(table, dictionary, timeline, periods)
        encoded_inputs[name] = EncodedInput(
            loaded_table=table,
            layout=layout,
            encoded_table=project_layout_columns(encoded_table, layout),
            parsed_periods=periods[0],
        )
    return encoded_inputs


def _assemble_dataset(
    tables: dict[str, EncodedInput],
    calendar: Calendar | None,
    folded_ids: dict[str, FoldedIds],
    notes: Sequence[str],
) -> Dataset:
    forecasts, layout = tables["forecasts"].loaded_table, tables["forecasts"].layout
    settings = forecasts.settings
    display_names: dict[str, str] = {}
    for encoded_input in reversed(tables.values()):  # Earlier tables take precedence.
        display_names.update(encoded_input.layout.display_names)

    filters = build_forecast_filters(tables, calendar)
    filtered_rows, zero_sales_periods = assemble_filtered_forecasts(tables, filters, calendar)
    rows, empty_models = _validate_rows(filtered_rows, forecasts, display_names)
    if settings.actuals_from and forecasts.needs_actuals:
        validate_missing_actual_policy(rows, tables["actuals"], settings)
    elif forecasts.roles.period_columns and not (rows.is_complete or settings.actuals_from):
        rows = _flag_future_periods(rows)

    history: History | None
    if settings.history and "history" not in list_joined_purposes(tables):
        history_table = assemble_secondary_table(tables, "history")
        history = align_external_history(rows, history_table, settings, calendar)
        rows = replace(rows, findings=(*rows.findings, *history_table.findings))
    else:
        history = extract_history(rows, filters, settings)

    loaded_tables = [encoded_input.loaded_table for encoded_input in tables.values()]
    inputs = [entry for table in loaded_tables for entry in table.inputs]
    if calendar and calendar.input:
        inputs.append(calendar.input)
    columns = describe_columns(forecasts, layout, display_names, rows, empty_models)
    return Dataset(
        rows=rows,
        history=history,
        calendar=calendar,
        inputs=inputs,
        columns=replace(columns, calendar=list(calendar.labels) if calendar else []),
        column_names=[column.name for table in loaded_tables for column in table.columns],
        conventions=[
            *layout.notes,
            *notes,
            *describe_actuals_aggregation(tables),
            *describe_period_assumptions(tables.values()),
        ],
        forecast_names=_list_forecast_names(forecasts.measures),
        rejected_models=forecasts.measures.rejected_models,
        folded_ids=folded_ids,
        guessed_roles=list_guessed_roles(
            forecasts, tables.get("actuals", tables["forecasts"]).loaded_table
        ),
        hidden_row_count=sum(
            file.hidden_row_count for table in loaded_tables for _, file in table.files
        ),
        zero_sales_periods=zero_sales_periods,
        attributes=[
            table.encoded_table
            for table in tables.values()
            if table.loaded_table.purpose == "attributes" and not table.encoded_table.timeline
        ],
    )


def _validate_rows(
    filtered_rows: DeduplicatedTable, forecasts: LoadedTable, display_names: Mapping[str, str]
) -> tuple[ValidatedTable, list[str]]:
    """Return `filtered_rows`, validated, and the names of the models dropped for having no values.

    Raises InputError if a measure is invalid, or if no model has a value.
    """
    has_explicit_grain = bool(forecasts.settings.grain)
    rows = validation.validate_measures(filtered_rows, display_names)
    rows = summarize_sample_paths(rows, keep_sample_paths=has_explicit_grain)
    rows = validation.add_lag_metadata(rows)
    rows = validation.add_period_index_if_keyless(rows)
    rows = replace(rows, frame=rows.frame.mark_reused(is_plan_cheap=True))
    if has_explicit_grain:
        rows = infer_non_trading_weekdays(rows)
    rows, empty_models = validation.drop_empty_models(rows)
    if not rows.models:
        raise InputError(
            f"{forecasts.name}: the forecasts {format_quoted_names(empty_models)} have no values.",
            "Check the file, or --forecast.",
        )
    return rows, empty_models


def _flag_future_periods(rows: ValidatedTable) -> ValidatedTable:
    """Flag the periods after the last actual of a wide table as OUTSIDE_ACTUALS.

    The columns of future periods have null actuals, which must never be filled with zero.
    """
    last_period = pl.lit(validation.find_last_actual_period(rows), pl.Int64)
    is_future = (pl.col(PERIOD_INDEX) > last_period).fill_null(True)
    return replace(rows, frame=rows.frame.with_columns(is_future.alias(OUTSIDE_ACTUALS)))


def _list_forecast_names(measures: Measures) -> list[str]:
    """Return the model names in `measures`, with the median for quantiles that have no name."""
    model_names = [name or model.quantiles.get(0.5) for name, model in measures.models.items()]
    return [name for name in model_names if name]
