"""The actuals of a table of forecasts that has origins.

Each origin may report its own actual. In planning exports an actual often has a standalone row,
which has no forecast, and whose origin is null or not before its period.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import polars as pl

from fcaudit.data.columns import ACTUAL, LAG, ORIGIN, PERIOD_INDEX
from fcaudit.data.tables import DeduplicatedTable, EncodedTable, get_partition_columns
from fcaudit.engine import Aggregate, KeyDomain
from fcaudit.read.normalize.series import index_series
lazy from fcaudit.read.normalize.reshaping.restatements import (
    apply_newest_actuals,
    get_target_columns,
)

CHECKSUM, HAS_FORECAST, HAS_STANDALONE_ACTUAL = "checksum", "has_forecast", "has_standalone_actual"
# The relative difference up to which most actuals may vary between origins before their period.
EXPORT_TOLERANCE, LAG_TOLERANCE = 0.2, 0.001
CHECKSUM_TERM_MODULUS = 2**24  # Keeps sums of terms exact in Float64, in any order.


def unify_snapshot_actuals(
    table: DeduplicatedTable, *, has_actual_rows: bool, has_exports: bool
) -> DeduplicatedTable:
    """Return `table` with one actual for each series and period, on the rows of all its origins.

    Standalone rows are merged into the forecast rows. `has_actual_rows` states that the input had
    the actuals in rows of their own, such as a key figure. `has_exports` states that it had an
    origin column, and not only lags.
    """
    if not (table.origins and table.has_column(ACTUAL)):
        return table
    profile = _profile_origins(table)
    has_differences = profile.n_unique([PERIOD_INDEX, CHECKSUM]) > profile.n_unique(PERIOD_INDEX)
    if has_differences:
        table = apply_newest_actuals(table, EXPORT_TOLERANCE if has_exports else LAG_TOLERANCE)
    if has_actual_rows:
        return _merge_standalone_rows(table, forecast_lags=[])
    # At a lag that has forecasts, a row without one is a missing forecast and is not standalone.
    forecast_groups = profile.filter(pl.col(HAS_FORECAST) > 0)
    forecast_lags = forecast_groups[LAG].drop_nulls().unique().to_list()
    standalone_groups = profile.filter(
        pl.col(HAS_STANDALONE_ACTUAL) > 0,
        ~pl.col(LAG).is_in(forecast_lags).fill_null(False),
        pl.col(PERIOD_INDEX) >= pl.lit(forecast_groups[PERIOD_INDEX].min(), pl.Int64),
    )
    if standalone_groups.is_empty():
        return table
    return _merge_standalone_rows(table, forecast_lags)


def _profile_origins(table: EncodedTable) -> pl.DataFrame:
    """Return the lag, the counts of row kinds and a CHECKSUM of actuals, by period and origin.

    Origins that report the same actuals for a period have equal checksums, so that a backtest
    needs no comparison by series.
    """
    assert table.origins is not None
    series_factor = pl.lit(1.0)
    for key in table.id_keys:
        series_factor = series_factor * len(key.labels) + pl.col(key.column)
    terms = {
        CHECKSUM: ((pl.col(ACTUAL) * series_factor).hash() % CHECKSUM_TERM_MODULUS).cast(
            pl.Float64
        ),
        HAS_FORECAST: _build_forecast_predicate(table),
        HAS_STANDALONE_ACTUAL: _build_standalone_predicate(table) & pl.col(ACTUAL).is_not_nan(),
    }
    domain = KeyDomain(
        {PERIOD_INDEX: table.period_range, ORIGIN: (0, table.origins.cardinality - 1)}
    )
    aggregates: dict[str, Aggregate] = {LAG: "max", **dict.fromkeys(terms, "sum")}
    rows = table.frame.select(PERIOD_INDEX, ORIGIN, LAG, **terms)
    return rows.summarize(domain.keys, aggregates, domain)


def _merge_standalone_rows(
    table: DeduplicatedTable, forecast_lags: Sequence[int]
) -> DeduplicatedTable:
    """Remove the standalone rows, but keep one for a series and period that has no other row.

    Rows at `forecast_lags` are never standalone.
    """
    assert table.origins is not None
    is_forecast_lag = pl.col(LAG).is_in(forecast_lags).fill_null(False)
    is_standalone = _build_standalone_predicate(table) & ~is_forecast_lag
    if not table.frame.filter(is_standalone).get_first_row():
        return table
    merge_rows = partial(
        _merge_within_partition,
        key_columns=get_target_columns(table),
        is_standalone=is_standalone,
        null_origin_code=len(table.origins.period_indices),
    )
    frame = table.frame.partition_by(get_partition_columns(table))
    return index_series(replace(table, frame=frame.map_partitions(merge_rows)))


def _merge_within_partition(
    partition: pl.LazyFrame, key_columns: list[str], is_standalone: pl.Expr, null_origin_code: int
) -> pl.DataFrame:
    schema = partition.collect_schema()
    other_rows = partition.filter(~is_standalone).collect().lazy()
    # With a null origin and lag, an unmatched actual counts as a missing forecast at every lag.
    unmatched_actuals = (
        partition.filter(is_standalone)
        .join(other_rows, key_columns, "anti")
        .sort(ORIGIN)
        .unique(key_columns, keep="last")
        .with_columns(
            pl.lit(null_origin_code, schema[ORIGIN]).alias(ORIGIN),
            pl.lit(None, schema[LAG]).alias(LAG),
        )
    )
    return pl.concat([unmatched_actuals.sort(key_columns), other_rows]).collect()


def _build_forecast_predicate(table: EncodedTable) -> pl.Expr:
    """Return a predicate for the rows with a forecast that is neither null nor NaN."""
    return pl.any_horizontal(False, pl.col(table.forecast_columns).is_not_nan()).fill_null(False)


def _build_standalone_predicate(table: EncodedTable) -> pl.Expr:
    """Return a predicate for the rows with no forecast, and a null origin or a lag of at most 0."""
    assert table.origins is not None
    is_observed = (pl.col(ORIGIN) == len(table.origins.period_indices)) | (pl.col(LAG) <= 0)
    return is_observed.fill_null(False) & ~_build_forecast_predicate(table)
