"""The steps from an encoded input table, in any layout, to rows with unique primary keys."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial

import polars as pl

from fcaudit.base.errors import InputError, format_quoted_names
from fcaudit.data.columns import ACTUAL, LAG, ORIGIN, PERIOD_INDEX
from fcaudit.data.tables import DeduplicatedTable, EncodedTable, KeyColumn, get_primary_key_columns
from fcaudit.data.timeline import ParsedPeriods
from fcaudit.engine import PartitionedFrame
from fcaudit.read.normalize.duplicates import DuplicateHintFactory, deduplicate_rows
from fcaudit.read.normalize.encoding.encoder import IS_TOTAL, IS_UNSUPPORTED_OUTPUT_TYPE
from fcaudit.read.normalize.exclusion import exclude_rows
from fcaudit.read.normalize.layout import PIVOT_KEY, Layout, ValueSource
from fcaudit.read.normalize.loading import LoadedTable
from fcaudit.read.normalize.reshaping.snapshot_actuals import unify_snapshot_actuals
from fcaudit.read.schema.period_columns import PERIOD
lazy from fcaudit.read.normalize.duplicate_hint import build_duplicates_hint
lazy from fcaudit.read.normalize.reshaping import pivot, restatements, split_snapshots
lazy from fcaudit.read.normalize.stages import (
    apply_stages,
    validate_stages_not_renamed,
    validate_stages_summable,
)


@dataclass(frozen=True)
class EncodedInput:
    """An input table that is encoded, but not yet filtered or reshaped."""

    loaded_table: LoadedTable
    layout: Layout
    encoded_table: EncodedTable
    parsed_periods: ParsedPeriods | None

    @property
    def has_null_periods(self) -> bool:
        return self.parsed_periods is not None and self.parsed_periods.local_times.has_nulls()

    @property
    def dated_table(self) -> EncodedTable:
        """`encoded_table` without the rows whose period is null."""
        frame = self.encoded_table.frame.filter(pl.col(PERIOD_INDEX).is_not_null())
        return replace(self.encoded_table, frame=frame)

    def mark_reused(self) -> EncodedInput:
        """Return this input after stating that many passes will read its rows."""
        table = self.encoded_table
        frame = table.frame.mark_reused(table.code_ranges)
        return replace(self, encoded_table=replace(table, frame=frame))

    def build_measure_expression(self, measure_name: str) -> pl.Expr:
        """Return the canonical column `measure_name`, null where a row is NaN or does not apply."""
        source = self.layout.value_sources.get(measure_name)
        if source is None or source.pivot_code is None:
            return pl.col(measure_name).fill_nan(None)
        return pl.when(pl.col(PIVOT_KEY) == source.pivot_code).then(source.column).fill_nan(None)

    def has_sales_since(self, period_index: int) -> bool:
        """Return whether any actual at or after `period_index` is nonzero."""
        is_nonzero = self.build_measure_expression(ACTUAL) != 0
        sales = self.encoded_table.frame.filter(is_nonzero & (pl.col(PERIOD_INDEX) >= period_index))
        return sales.get_first_row() is not None


def project_layout_columns(table: EncodedTable, layout: Layout) -> EncodedTable:
    """Return `table` with the models of `layout`, and only its code, flag and measure columns.

    Measures that need no pivot get their canonical names.
    """
    code_columns = [key.column for key in table.keys]
    code_columns += [
        name
        for name in (PERIOD_INDEX, ORIGIN, LAG, IS_TOTAL, IS_UNSUPPORTED_OUTPUT_TYPE)
        if table.has_column(name)
    ]
    named_columns: dict[str, pl.Expr | None] = {}
    pivot_value_columns = set()
    for name, source in layout.value_sources.items():
        if source.pivot_code is None:
            named_columns[name] = pl.col(source.column)
        else:
            pivot_value_columns.add(source.column)
    if layout.pivot_key:
        named_columns[PIVOT_KEY] = layout.pivot_expression
    if layout.lacks_actuals:
        named_columns[ACTUAL] = pl.lit(None, pl.Float64)
    frame = table.frame.select(*code_columns, *sorted(pivot_value_columns), **named_columns)
    return replace(table, frame=frame, models=tuple(layout.models))


def assemble_table(
    encoded_input: EncodedInput, predicates: list[pl.Expr], scope_predicates: list[pl.Expr]
) -> DeduplicatedTable:
    """Return the rows of `encoded_input` that satisfy `predicates`, pivoted and deduplicated.

    Only rows that also satisfy `scope_predicates` count in `undated_totals`. Raises InputError if
    no row has a period, or if rows conflict.
    """
    loaded_table, layout = encoded_input.loaded_table, encoded_input.layout
    settings = loaded_table.settings
    table = _apply_exclusion_rules(encoded_input, predicates, scope_predicates)
    if table.timeline and table.timeline.period_indices.is_empty():
        raise InputError(
            f"{table.name} has no rows with a period.", "Check the file, and the --date column."
        )
    if has_models_in_separate_sources(loaded_table):
        table, layout = _convert_to_long_layout(table, layout)
    build_hint = partial(
        build_duplicates_hint, loaded_table, loaded_table.roles, loaded_table.measures
    )
    has_shared_cycles = table.origins is not None and not table.origins.has_unique_periods
    if has_shared_cycles and loaded_table.purpose == "forecasts":
        by_model = bool(layout.pivot_key and settings.stages)
        table = split_snapshots.merge_split_snapshots(table, by_model=by_model)
    has_stages = bool(settings.stages) and loaded_table.purpose == "forecasts"
    if has_stages:
        validate_stages_not_renamed(loaded_table)
    if layout.pivot_key:
        pivoted = pivot.pivot_long_table(table, layout, settings, build_hint)
        if has_stages:
            if settings.duplicates == "sum" and pivoted.exclusion_counts["duplicate"]:
                validate_stages_summable(table, layout, settings)
            pivoted = apply_stages(pivoted, settings)
        if not pivoted.origins:
            return pivoted
        table = pivoted
    elif has_stages:
        table = apply_stages(table, settings)
    if loaded_table.purpose != "forecasts" and (table.origins or loaded_table.roles.output_type):
        table = _reduce_to_one_actual_per_period(table, loaded_table, layout, build_hint)
    actual_source = layout.value_sources.get(ACTUAL)
    has_actual_rows = actual_source is not None and actual_source.pivot_code is not None
    try:
        return unify_snapshot_actuals(
            deduplicate_rows(table, settings, build_hint),
            has_actual_rows=has_actual_rows,
            has_exports=loaded_table.roles.origin is not None,
        )
    except restatements.VaryingActualsError as error:
        roles = loaded_table.roles
        columns = [*roles.ids, roles.lag or roles.origin]
        ids = [column.name for column in columns if column and column.source_columns]
        raise InputError(error.problem, error.hint, [{"id": ids}]) from None


def _apply_exclusion_rules(
    encoded_input: EncodedInput, predicates: list[pl.Expr], scope_predicates: list[pl.Expr]
) -> EncodedTable:
    """Remove and count filtered rows, total rows and undated rows, and drop their flag columns."""
    table = encoded_input.encoded_table
    has_total_rows = table.has_column(IS_TOTAL)
    has_unsupported_rows = table.has_column(IS_UNSUPPORTED_OUTPUT_TYPE)
    if has_unsupported_rows:
        predicates = [*predicates, ~pl.col(IS_UNSUPPORTED_OUTPUT_TYPE)]
    rules = {}
    if predicates:
        rules["filtered"] = ~pl.all_horizontal(predicates)
    if has_total_rows:
        rules["total_row"] = pl.col(IS_TOTAL)
    is_undated = _build_undated_predicate(encoded_input)
    if is_undated is not None:
        undated_rows = table.frame.filter(
            pl.all_horizontal(is_undated, *scope_predicates, *(~rule for rule in rules.values()))
        )
        table = replace(table, undated_totals=_compute_forecast_totals(encoded_input, undated_rows))
        rules["missing_date"] = is_undated
    row_key = get_primary_key_columns(table) if encoded_input.layout.pivot_key else None
    table = exclude_rows(table, rules, row_key)
    if has_total_rows or has_unsupported_rows:
        frame = table.frame.select(pl.exclude(IS_TOTAL, IS_UNSUPPORTED_OUTPUT_TYPE))
        table = replace(table, frame=frame)
    return table


def _compute_forecast_totals(
    encoded_input: EncodedInput, frame: PartitionedFrame
) -> dict[str, tuple[int, float]]:
    """Return the count and the absolute sum of each forecast column's values in `frame`."""
    absolute_values = {
        column: encoded_input.build_measure_expression(column).abs()
        for column in encoded_input.encoded_table.forecast_columns
    }
    if not absolute_values:
        return {}
    forecasts = frame.select(**absolute_values).collect()
    return {values.name: (values.count(), float(values.sum())) for values in forecasts}


def _build_undated_predicate(encoded_input: EncodedInput) -> pl.Expr | None:
    """Return a predicate for rows that lack a period or a required origin, or None if none can."""
    origins, loaded_table = encoded_input.encoded_table.origins, encoded_input.loaded_table
    predicates = []
    if encoded_input.has_null_periods:
        predicates.append(pl.col(PERIOD_INDEX).is_null())
    has_origin_or_lag = bool(loaded_table.roles.origin or loaded_table.roles.lag)
    is_forecast_table = loaded_table.purpose == "forecasts"
    if origins and origins.is_nullable and has_origin_or_lag and is_forecast_table:
        # An actual needs no origin, but a forecast does if other forecasts have one.
        is_origin_null = pl.col(ORIGIN) == len(origins.period_indices)
        predicates.append(is_origin_null & _build_forecast_predicate(encoded_input))
    return pl.any_horizontal(predicates).fill_null(False) if predicates else None


def _build_forecast_predicate(encoded_input: EncodedInput) -> pl.Expr:
    """Return a predicate for the input rows that contain a finite forecast."""
    layout, forecast_columns = encoded_input.layout, encoded_input.encoded_table.forecast_columns
    if not layout.pivot_key:
        return pl.any_horizontal(pl.col(forecast_columns).is_finite())
    sources = [layout.value_sources[column] for column in forecast_columns]
    pivot_codes = sorted({source.pivot_code or 0 for source in sources})
    is_finite = pl.col(sorted({source.column for source in sources})).is_finite()
    return pl.col(PIVOT_KEY).is_in(pivot_codes) & pl.any_horizontal(is_finite)


def has_models_in_separate_sources(table: LoadedTable) -> bool:
    """Return whether one key's forecasts are in different sources, such as ets.csv and arima.csv.

    Raises InputError if the sources that contain the actuals contain no forecast.
    """
    roles = table.roles
    if len(table.sources) == 1 or roles.period_columns or roles.model or roles.quantile:
        return False
    sources_by_measure = {column.name: set(column.source_columns) for column in roles.measures}
    model_sources = []
    for forecast in table.measures.models.values():
        measure_name = forecast.point or next(iter(forecast.quantiles.values()))
        if measure_name:
            model_sources.append(sources_by_measure[measure_name])
    actual_sources = sources_by_measure.get(table.measures.actual or "", set())
    if model_sources and actual_sources and actual_sources.isdisjoint(set.union(*model_sources)):
        source_names = [table.sources[index].name for index in sorted(actual_sources)]
        raise InputError(
            f"Only {format_quoted_names(source_names)} holds actuals, and it holds no forecast.",
            f"Give it with --actuals-from {source_names[0]}, so that the tables are joined.",
        )
    has_join_key = bool(roles.ids) or PERIOD in table.distinct_values
    return len(model_sources) > 1 and not set.intersection(*model_sources) and has_join_key


def _convert_to_long_layout(table: EncodedTable, layout: Layout) -> tuple[EncodedTable, Layout]:
    """Unpivot the forecast columns, so that the pivot merges the rows of different sources."""
    forecast_columns = table.forecast_columns
    other_columns = [name for name in table.frame.schema if name not in forecast_columns]

    def select_block(predicate: pl.Expr, pivot_code: int, value: pl.Expr) -> PartitionedFrame:
        return table.frame.filter(predicate).select(
            *other_columns, value=value, **{PIVOT_KEY: pl.lit(pivot_code, pl.UInt32)}
        )

    blocks = [
        select_block(pl.col(column).is_not_null(), code, pl.col(column))
        for code, column in enumerate(forecast_columns)
    ]
    # Rows without any forecast are kept under one extra pivot code.
    has_no_forecast = pl.all_horizontal(pl.col(forecast_columns).is_null())
    blocks.append(select_block(has_no_forecast, len(forecast_columns), pl.lit(None, pl.Float64)))
    labels = pl.Series([*(layout.display_names[column] for column in forecast_columns), "none"])
    long_layout = replace(
        layout,
        value_sources={
            column: ValueSource("value", code) for code, column in enumerate(forecast_columns)
        },
        pivot_key=KeyColumn("model", PIVOT_KEY, labels),
    )
    return replace(table, frame=PartitionedFrame.concat_frames(blocks)), long_layout


def _reduce_to_one_actual_per_period(
    table: EncodedTable, loaded_table: LoadedTable, layout: Layout, build_hint: DuplicateHintFactory
) -> EncodedTable:
    """Merge the rows of a table of actuals that differ only in origin or output type."""
    if not layout.pivot_key and not loaded_table.roles.output_type:
        table = deduplicate_rows(table, loaded_table.settings, build_hint)
    if table.origins:
        table = restatements.select_newest_actuals(table)
    return pivot.merge_repeated_actuals(table)


def describe_period_assumptions(encoded_inputs: Iterable[EncodedInput]) -> list[str]:
    """Return distinct notes on the assumptions made in parsing the periods of `encoded_inputs`."""
    notes = []
    for encoded_input in encoded_inputs:
        table, periods = encoded_input.loaded_table, encoded_input.parsed_periods
        origin = table.roles.origin
        if origin and origin not in table.columns:
            notes.append(f"Each forecast's origin is the period in its {origin.name}.")
        if origin and table.roles.period_source_columns and not table.roles.date:
            notes.append(f"Each period is {origin.name} plus the lag, in the actuals' periods.")
        if periods and periods.explicit_period == "week":
            week_numbering = table.settings.week_numbering or "iso"
            notes.append(f"Week numbers are {week_numbering.upper()} weeks.")
        if origin and table.purpose != "forecasts":
            has_exports = encoded_input.encoded_table.origins is not None
            rule = "taken at their latest" if has_exports else "summed over"
            notes.append(f"Actuals are {rule} {origin.name}.")
    return list(dict.fromkeys(notes))
