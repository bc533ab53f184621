"""Aggregation of a secondary table (actuals or history) to the ids and periods of the forecasts."""

from dataclasses import replace
from typing import NamedTuple

import polars as pl

from fcaudit.base import formatting, names
from fcaudit.base.errors import InputError, format_quoted_names
from fcaudit.data.calendar import Calendar
from fcaudit.data.columns import ACTUAL, OVER_COST, PERIOD_INDEX, STOCKOUT, UNDER_COST
from fcaudit.data.merging import RATE_COLUMNS, compute_weighted_rate, sum_if_complete
from fcaudit.data.tables import DeduplicatedTable, KeyColumn, ValidatedTable
from fcaudit.engine import PartitionedFrame
from fcaudit.read.join.errors import UnmatchedIdError
from fcaudit.read.join.outer_join import FALLBACK_SUFFIX
from fcaudit.read.join.period_alignment import (
    PeriodAlignment,
    align_periods,
    get_compatible_timelines,
)
from fcaudit.read.normalize.validation import find_last_actual_period
from fcaudit.read.normalize.zero_sales import PROBE_ROW_COUNT, infer_non_trading_weekdays
from fcaudit.read.parse import vocabulary
from fcaudit.settings.settings import Settings

SOURCE_PERIOD = "source period"  # The period index before it is mapped to the forecasts' periods.
# Different series, such as two stores, may have equal actuals by chance for this many values.
MAX_COINCIDENTAL_VALUES = 2


class AlignedTable(NamedTuple):
    """A secondary table, with at most one row per `shared_ids` and forecast period."""

    frame: PartitionedFrame
    shared_ids: list[KeyColumn]
    extra_dimensions: list[KeyColumn]  # The keys of `frame` that the forecasts do not have.
    period_indices: pl.Series  # The distinct forecast periods that the table covers, sorted.
    partial_periods: list[int]  # As in PeriodAlignment.
    is_fiscal: bool  # As in PeriodAlignment.


def trim_trailing_empty_periods(actuals: ValidatedTable) -> ValidatedTable:
    """Return `actuals` without the periods after its last value, which are future periods."""
    if actuals.is_complete:
        return actuals
    timeline = actuals.timeline
    last_period = find_last_actual_period(actuals)
    if timeline is None or last_period is None or last_period == timeline.last_index:
        return actuals
    return replace(
        actuals,
        frame=actuals.frame.filter(pl.col(PERIOD_INDEX) <= last_period),
        timeline=timeline.truncate_after(last_period),
    )


def align_table(
    forecasts: DeduplicatedTable,
    actuals: ValidatedTable,
    settings: Settings,
    calendar: Calendar | None,
) -> AlignedTable:
    """Aggregate `actuals` to the periods of `forecasts`, and to the ids that both tables have.

    Raises InputError if the ids or the periods of the two tables are incompatible.
    """
    actuals = infer_non_trading_weekdays(actuals)
    shared_ids = _resolve_shared_ids(forecasts, actuals)
    shared_columns = [key.column for key in shared_ids]
    frame = actuals.frame.with_columns(pl.col(PERIOD_INDEX).alias(SOURCE_PERIOD))
    periods = PeriodAlignment(period_indices=pl.Series([0]), partial_periods=[], is_fiscal=False)
    if timelines := get_compatible_timelines(forecasts, actuals):
        forecast_timeline, actual_timeline = timelines
        periods = align_periods(forecast_timeline, actual_timeline, settings, calendar)
        period = actual_timeline.map_period_indices(pl.col(PERIOD_INDEX), periods.period_indices)
        frame = frame.with_columns(period.alias(PERIOD_INDEX))
    has_finer_periods = periods.period_indices.n_unique() < len(periods.period_indices)
    has_finer_series = not actuals.has_functional_dependency(shared_ids, actuals.id_keys)
    dimensions = [
        key
        for key in actuals.keys
        if not forecasts.has_column(key.column)
        and (key in actuals.attribute_keys or actuals.has_functional_dependency(shared_ids, [key]))
    ]
    # An actual without a forecast row can only get these from the actuals table.
    fallback_keys = [
        key
        for key in actuals.attribute_keys
        if key in forecasts.attribute_keys and key.column != STOCKOUT
    ]
    fallback_columns = [key.column for key in fallback_keys]
    fallback_columns += filter(
        actuals.has_column, filter(forecasts.has_column, (UNDER_COST, OVER_COST))
    )
    measures = [name for name, dtype in frame.schema.items() if dtype == pl.Float64]
    if has_finer_series and _should_deduplicate_actuals(frame, actuals, shared_ids, settings):
        source_keys = [*shared_columns, SOURCE_PERIOD]
        frame = frame.group_by(
            source_keys, {name: "max" for name in frame.schema if name not in source_keys}
        )
    target_keys = [*shared_columns, PERIOD_INDEX]
    if has_finer_periods or has_finer_series:
        nulls_are_zero = settings.missing_actual == "zero"
        frame = _merge_rows(
            frame, target_keys, dimensions + fallback_keys, measures, nulls_are_zero=nulls_are_zero
        )
    return AlignedTable(
        frame=frame.select(
            *target_keys,
            *(key.column for key in dimensions),
            *measures,
            *(pl.col(name).alias(name + FALLBACK_SUFFIX) for name in fallback_columns),
        ),
        shared_ids=shared_ids,
        extra_dimensions=dimensions,
        period_indices=periods.period_indices.unique().sort(),
        partial_periods=periods.partial_periods,
        is_fiscal=periods.is_fiscal,
    )


def _resolve_shared_ids(
    forecasts: DeduplicatedTable, actuals: DeduplicatedTable
) -> list[KeyColumn]:
    """Return the ids to join on. Raises InputError if both tables have ids, but none in common."""
    shared_ids = [key for key in forecasts.id_keys if actuals.has_column(key.column)]
    # A description is edited more often than a code, and must not prevent rows from matching.
    code_ids = [
        key for key in shared_ids if not names.has_any_token(key.name, vocabulary.DESCRIPTION_WORDS)
    ]
    if (
        code_ids
        and code_ids != shared_ids
        and forecasts.has_functional_dependency(code_ids, shared_ids)
        and actuals.has_functional_dependency(code_ids, shared_ids)
    ):
        return code_ids
    if not shared_ids and forecasts.id_keys and actuals.id_keys:
        forecast_ids, actual_ids = _describe_ids(forecasts), _describe_ids(actuals)
        raise UnmatchedIdError(
            f"{forecasts.name} has the ids {forecast_ids} and {actuals.name} has {actual_ids}: "
            "none in common.",
            "Check that the two tables spell their ids alike, or link them with an --attributes "
            "table.",
        )
    return shared_ids


def _describe_ids(table: DeduplicatedTable) -> str:
    """Return the id names of `table`, with a label if there is only one id."""
    text = format_quoted_names(key.name for key in table.id_keys)
    if len(table.id_keys) > 1 or table.series.is_empty():
        return text
    (key,) = table.id_keys
    return f"{text} (such as '{key.labels[table.series[key.column].sort()[0]]}')"


def _should_deduplicate_actuals(
    frame: PartitionedFrame,
    actuals: ValidatedTable,
    shared_ids: list[KeyColumn],
    settings: Settings,
) -> bool:
    """Return whether `frame` repeats each actual for every value of an id outside `shared_ids`.

    Raises InputError if it does and `settings.duplicates` is None.
    """
    extra_id_names = [
        key.name
        for key in actuals.id_keys
        if not actuals.has_functional_dependency(shared_ids, [key])
    ]
    keys = [*(key.column for key in shared_ids), SOURCE_PERIOD]
    # A sample usually rules out repetition without a full scan.
    for rows in (frame.sample_head(PROBE_ROW_COUNT), frame):
        ranges = _collect_actual_ranges(rows, keys)
        if settings.duplicates == "sum" or (ranges["low"] != ranges["high"]).any():
            return False
    repeated_value_count = ranges.filter(pl.col("low") != 0)["low"].n_unique()
    are_series_ids = all(map(vocabulary.is_id_like, extra_id_names))
    if repeated_value_count <= (MAX_COINCIDENTAL_VALUES if are_series_ids else 0):
        return False
    if settings.duplicates is None:
        raise InputError(
            f"{actuals.name} has the same actual for every "
            f"{formatting.format_list(extra_id_names)}, which the forecasts do not have.",
            "If it is one value repeated, give --duplicates last to count it once.",
            option_choices=[{"duplicates": "last"}],
        )
    return True


def _collect_actual_ranges(rows: PartitionedFrame, keys: list[str]) -> pl.DataFrame:
    """Return the "low" and "high" actual of each group of `keys` that has more than one row."""
    groups = rows.select(*keys, low=pl.col(ACTUAL), high=pl.col(ACTUAL)).group_by(
        keys, {"low": "min", "high": "max", "rows": "len"}
    )
    return groups.filter(pl.col("rows") > 1).select("low", "high").collect()


def _merge_rows(
    frame: PartitionedFrame,
    keys: list[str],
    dimensions: list[KeyColumn],
    measures: list[str],
    *,
    nulls_are_zero: bool,
) -> PartitionedFrame:
    """Merge the rows of `frame` with equal `keys`. `nulls_are_zero` is as in `sum_if_complete`."""
    actual = pl.col(ACTUAL).fill_nan(None)
    aggregates = {ACTUAL: sum_if_complete(actual, nulls_are_zero=nulls_are_zero)}
    for name in set(measures) - {ACTUAL}:
        if name in RATE_COLUMNS:
            aggregates[name] = compute_weighted_rate(name, actual)
        else:
            # Stock is summed over products, and averaged over time.
            aggregates[name] = pl.col(name).fill_nan(None).sum() / pl.col(SOURCE_PERIOD).n_unique()
    aggregates |= {key.column: pl.col(key.column).max() for key in dimensions}
    return (
        frame.partition_by(keys)
        .pipe(lambda partition: partition.group_by(keys).agg(**aggregates))
        .materialize()
    )
