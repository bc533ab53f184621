"""Validation of the measure columns, and computation of the metadata of a ValidatedTable."""

import math
from collections.abc import Mapping
from dataclasses import replace

import polars as pl

from fcaudit.base.dataclass_conversion import convert_dataclass
from fcaudit.base.errors import InputError
from fcaudit.data.columns import (
    ACTUAL,
    FILTERED,
    LAG,
    LATE_FORECAST,
    ORIGIN,
    PARTIAL_PERIOD,
    PERIOD_INDEX,
    ZERO_SALES_PERIOD,
)
from fcaudit.data.merging import RATE_COLUMNS
from fcaudit.data.tables import DeduplicatedTable, ValidatedTable
from fcaudit.engine import Aggregate

EXCLUSION_FLAGS = (FILTERED, LATE_FORECAST, ZERO_SALES_PERIOD, PARTIAL_PERIOD)


def validate_measures(table: DeduplicatedTable, display_names: Mapping[str, str]) -> ValidatedTable:
    """Return `table` with NaN replaced by null, and with the properties of its measures.

    Raises InputError, naming the column by `display_names`, for an infinite value or a negative
    price or cost. A complete table takes one pass, and needs no row selection in scoring.
    """
    measures = [name for name, dtype in table.frame.schema.items() if dtype == pl.Float64]
    values = pl.col(measures)
    terms = table.frame.select(
        values,
        values.is_null().name.suffix(" null"),
        values.name.suffix(" min"),
        flagged=pl.any_horizontal(map(table.get_flag, EXCLUSION_FLAGS)),
        fractional=pl.col(ACTUAL).floor() < pl.col(ACTUAL),
    )
    aggregates: dict[str, Aggregate] = dict.fromkeys(terms.schema, "sum")
    aggregates |= {f"{name} min": "min" for name in measures}
    sums = terms.summarize([], aggregates).row(0, named=True)
    # A sum is finite only if every term is, and summing is faster than testing each value.
    non_finite_columns = [name for name in measures if not math.isfinite(sums[name])]
    signed_columns = [name for name in measures if (sums[f"{name} min"] or 0) < 0]
    suspect_columns = [
        name
        for name in measures
        if name in non_finite_columns or (name in RATE_COLUMNS and name in signed_columns)
    ]
    if suspect_columns:
        _validate_value_ranges(table, suspect_columns, display_names)
    has_nulls = any(sums[f"{name} null"] for name in measures)
    return convert_dataclass(
        table,
        ValidatedTable,
        frame=table.frame.with_columns(pl.col(name).fill_nan(None) for name in non_finite_columns),
        is_complete=not (non_finite_columns or sums["flagged"] or has_nulls),
        signed_columns=tuple(signed_columns),
        is_count_data=ACTUAL not in signed_columns and not sums["fractional"],
    )


def _validate_value_ranges(
    table: DeduplicatedTable, columns: list[str], display_names: Mapping[str, str]
) -> None:
    """Raise InputError for the first infinite value or negative rate in `columns`."""
    is_invalid = {}
    for name in columns:
        is_invalid[name] = pl.col(name).is_infinite()
        if name in RATE_COLUMNS:
            is_invalid[name] |= pl.col(name) < 0
    has_invalid = table.frame.select(predicate.any() for predicate in is_invalid.values()).collect()
    for name in columns:
        if not has_invalid[name].any():
            continue
        if row := table.frame.filter(is_invalid[name]).get_first_row():
            requirement = "finite and not negative" if name in RATE_COLUMNS else "finite"
            raise InputError(
                f"{table.name}, column '{display_names.get(name, name)}': "
                f"{table.describe_row(row)} has the value {row[name]:g}.",
                f"It must be {requirement}. Correct it, or leave it empty.",
            )


def drop_empty_models(table: ValidatedTable) -> tuple[ValidatedTable, list[str]]:
    """Return `table` without the models that have no forecast in scope, and their names.

    Also sets `first_forecast_period`, if there are actuals before that period.
    """
    if table.is_complete or not table.row_count:
        return table, []
    period_in_scope = pl.when(table.is_in_scope).then(PERIOD_INDEX)
    periods = {
        f"model {index}": pl.when(model.has_forecast).then(period_in_scope)
        for index, model in enumerate(table.models)
    }
    periods["actual"] = pl.when(pl.col(ACTUAL).is_not_null()).then(PERIOD_INDEX)
    periods["in_scope"] = period_in_scope
    first_periods = table.frame.select(**periods).summarize([], dict.fromkeys(periods, "min"))
    *model_starts, actual_start, scope_start = first_periods.row(0)
    if scope_start is None:
        return table, []
    models = tuple(
        model for model, start in zip(table.models, model_starts, strict=True) if start is not None
    )
    # A built-in benchmark also forecasts the history, which is no gap in the other models.
    input_starts = [
        start
        for model, start in zip(table.models, model_starts, strict=True)
        if start is not None and not model.is_built_in
    ]
    forecast_start = min(input_starts, default=None)
    has_history = (
        table.timeline is not None
        and forecast_start is not None
        and actual_start is not None
        and actual_start < forecast_start
    )
    empty_model_names = [model.name for model in table.models if model not in models]
    first_forecast_period = forecast_start if has_history else None
    table = replace(table, models=models, first_forecast_period=first_forecast_period)
    return table, empty_model_names


def find_last_actual_period(table: DeduplicatedTable) -> int | None:
    """Return the last period index at which `table` has an actual, or None if it has none."""
    actual_rows = table.frame.filter(pl.col(ACTUAL).is_not_nan())
    last_period: int | None = actual_rows.summarize([], {PERIOD_INDEX: "max"}).item()
    return last_period


def add_lag_metadata(table: ValidatedTable) -> ValidatedTable:
    """Return `table` with the lag statistics and the final cutoff periods of its origins."""
    origins = table.origins
    if origins is None:
        return table
    is_history = ~origins.is_after_origin & ~table.has_any_forecast
    is_within_origin = (origins.periods_ahead >= 0) & ~origins.is_after_origin
    is_within_origin &= ~table.get_flag(LATE_FORECAST)
    predicates = {
        "same_period_forecasts": is_within_origin & table.has_any_forecast,
        "rows_in_scope": table.is_in_scope & ~is_history,
        "forecasts_in_scope": table.is_in_scope & table.has_any_forecast,
    }
    counts_by_lag = table.frame.select(LAG, **predicates).summarize(
        [LAG], dict.fromkeys(predicates, "sum")
    )
    cutoff_periods = origins.cutoff_periods
    if counts_by_lag["same_period_forecasts"].sum():
        # A snapshot that forecasts its own period was taken before that period ended.
        cutoff_periods = origins.bounds.first_periods - 1
    forecast_lag_count = counts_by_lag.filter(pl.col("forecasts_in_scope") > 0)[LAG].count()
    all_lags = counts_by_lag[LAG].drop_nulls().to_list() or [0]
    lag_span = max(all_lags) - min(all_lags)
    origin_gaps = origins.period_indices.sort().diff().drop_nulls()
    origins = replace(
        origins,
        cutoff_periods=cutoff_periods,
        lags=tuple(counts_by_lag.filter(pl.col("rows_in_scope") > 0)[LAG].drop_nulls().sort()),
        horizon=compute_horizon(table, forecast_lag_count),
        max_lag=max(all_lags),
        has_overlap=not origins.has_consistent_lags or any(gap <= lag_span for gap in origin_gaps),
    )
    return replace(table, origins=origins)


def compute_horizon(table: ValidatedTable, lag_count: int) -> int:
    """Return the number of periods of `table` that one origin forecasts at its `lag_count` lags."""
    if table.origins is None or table.origins.lag_unit is None:
        return lag_count
    forecasts = table.frame.filter(table.is_in_scope & table.has_any_forecast)
    pairs = forecasts.summarize([ORIGIN, PERIOD_INDEX], {"row_count": "len"})
    return max(pairs[ORIGIN].unique_counts(), default=0)


def add_period_index_if_keyless(table: ValidatedTable) -> ValidatedTable:
    """Return `table` with the row index as PERIOD_INDEX, if it has neither ids nor periods."""
    if table.id_keys or table.timeline:
        return table
    return replace(table, frame=table.frame.with_row_index(PERIOD_INDEX))
