"""Statistics of each series' history, from only the periods that were known at each origin."""

from dataclasses import dataclass

import polars as pl

from fcaudit.data.columns import ACTUAL
from fcaudit.data.merging import remove_float_residue
from fcaudit.engine import (
    AsOfIndex,
    CompositeKey,
    KeyDomain,
    PartitionedFrame,
    gather_by_index,
    gather_or_null,
    map_values,
)
from fcaudit.scoring.bands import build_demand_terms
from fcaudit.scoring.history.points import SEASON_LENGTH, SERIES_INDEX
from fcaudit.scoring.metrics.metric import ABSOLUTE_SCALE, RECENT_VOLUME, SQUARED_SCALE
from fcaudit.scoring.points import CUTOFF_PERIOD, GRAIN_PERIOD

HISTORY_VOLUME, HISTORY_PERIOD_COUNT = "past_volume", "past_periods"
HISTORY_DEMAND_COLUMNS = ("past_count", "past_total", "past_squares")
MAX_PERIOD_INDEX = 2**62
CHANGE_COUNT, SQUARED_CHANGE_COUNT = "change count", "squared change count"
SCALE_SUMS = (CHANGE_COUNT, ABSOLUTE_SCALE, SQUARED_CHANGE_COUNT, SQUARED_SCALE)
SEASONAL_ACTUAL, CUTOFF_INDEX = "actual a season earlier", "cutoff index"


@dataclass(frozen=True)
class HistoryStatistics:
    """The result of `compute_history_statistics`."""

    scales: pl.DataFrame  # ABSOLUTE_SCALE and SQUARED_SCALE, by SERIES_INDEX and CUTOFF_PERIOD.
    series_totals: pl.DataFrame  # Volume, periods and demand up to each series' first cutoff.


def compute_history_statistics(
    points: PartitionedFrame,
    series_key: CompositeKey,
    series: pl.DataFrame,
    series_cutoffs: pl.DataFrame,
    horizon: int,
    *,
    include_demand: bool,
) -> HistoryStatistics:
    """Summarize the actuals in `points` at each SERIES_INDEX and CUTOFF_PERIOD in `series_cutoffs`.

    `series` has the columns of `series_key`, SERIES_INDEX, SEASON_LENGTH and the first
    CUTOFF_PERIOD. RECENT_VOLUME covers the last `horizon` periods up to that cutoff.
    `include_demand` adds HISTORY_DEMAND_COLUMNS.
    """
    cutoffs = series_cutoffs[CUTOFF_PERIOD].drop_nulls().unique().sort().cast(pl.Int64)
    last_cutoff = cutoffs[-1] if len(cutoffs) else -MAX_PERIOD_INDEX
    history = (
        points.filter(pl.col(GRAIN_PERIOD) <= last_cutoff)
        .join(series.select(*series_key.names, SERIES_INDEX), series_key.names, "inner")
        .select(SERIES_INDEX, GRAIN_PERIOD, ACTUAL)
        .mark_reused({SERIES_INDEX: (0, series.height)})
    )
    sums = _sum_between_cutoffs(history, series, cutoffs, horizon, include_demand=include_demand)
    totals = sums.lazy().drop(CUTOFF_INDEX, *SCALE_SUMS).group_by(SERIES_INDEX).sum()
    return HistoryStatistics(
        scales=_compute_scales(sums, series_cutoffs, cutoffs, series.height),
        series_totals=totals.filter(pl.col(HISTORY_PERIOD_COUNT) > 0).collect(),
    )


def _compute_scales(
    sums: pl.DataFrame, series_cutoffs: pl.DataFrame, cutoffs: pl.Series, series_count: int
) -> pl.DataFrame:
    """Return `series_cutoffs` with the means of its series' `sums` up to each of `cutoffs`."""
    first_slot = pl.col(SERIES_INDEX) * len(cutoffs)
    slot = first_slot + pl.col(CUTOFF_INDEX)
    running_sums = pl.col(SCALE_SUMS)
    if len(cutoffs) > 1:
        running_sums = running_sums.cum_sum().over(SERIES_INDEX)
    means = (
        sums.lazy()
        .select(SERIES_INDEX, *SCALE_SUMS, slot=slot)
        .sort("slot")
        .select("slot", running_sums)
        .select(
            "slot",
            (pl.col(ABSOLUTE_SCALE) / pl.col(CHANGE_COUNT)).fill_nan(None),
            (pl.col(SQUARED_SCALE) / pl.col(SQUARED_CHANGE_COUNT)).fill_nan(None),
        )
        .collect()
    )
    row_index = AsOfIndex(
        means.lazy().select("slot", pl.int_range(pl.len())), series_count * len(cutoffs)
    )
    cutoff_index = map_values(
        pl.col(CUTOFF_PERIOD), cutoffs, pl.int_range(len(cutoffs), eager=True)
    )
    row = row_index.lookup_as_of(slot, first_slot).cast(pl.Int64)
    return (
        series_cutoffs.lazy()
        .drop_nulls(CUTOFF_PERIOD)
        .with_columns(cutoff_index.alias(CUTOFF_INDEX))
        .with_columns(row=row.fill_null(means.height))
        .select(
            SERIES_INDEX,
            CUTOFF_PERIOD,
            *(
                gather_or_null(means[name], pl.col("row")).alias(name)
                for name in (ABSOLUTE_SCALE, SQUARED_SCALE)
            ),
        )
        .collect()
    )


def _sum_between_cutoffs(
    history: PartitionedFrame,
    series: pl.DataFrame,
    cutoffs: pl.Series,
    horizon: int,
    *,
    include_demand: bool,
) -> pl.DataFrame:
    """Sum each series' terms, and assign each period to the first of `cutoffs` that includes it."""
    period, actual = pl.col(GRAIN_PERIOD), pl.col(ACTUAL)
    series_range = {SERIES_INDEX: (0, max(series.height - 1, 0))}
    bounds = history.with_columns(last_period=period, first_sale=pl.when(actual != 0).then(period))
    spans = bounds.summarize(
        [SERIES_INDEX], {"last_period": "max", "first_sale": "min"}, KeyDomain(series_range)
    )
    last_period = max(spans["last_period"], default=0)
    never = pl.repeat(MAX_PERIOD_INDEX, series.height, dtype=pl.Int64, eager=True)
    first_sales = never.scatter(
        spans[SERIES_INDEX], spans["first_sale"].fill_null(MAX_PERIOD_INDEX)
    )
    season_length = _gather_by_series(series[SEASON_LENGTH])
    first_cutoff = _gather_by_series(series[CUTOFF_PERIOD])
    shifted = history.select(SERIES_INDEX, period + season_length, actual.alias(SEASONAL_ACTUAL))
    rows = history.join(shifted, [SERIES_INDEX, GRAIN_PERIOD]).with_columns(
        change=remove_float_residue(actual - pl.col(SEASONAL_ACTUAL), actual.abs()),
        # RMSSE counts the changes from the first sale on.
        has_started=period - season_length >= _gather_by_series(first_sales),
        is_before_forecasts=period <= first_cutoff,
    )
    change, is_before_forecasts = pl.col("change"), pl.col("is_before_forecasts")
    recent_start = pl.min_horizontal(first_cutoff, last_period) - horizon
    is_recent = is_before_forecasts & (period > recent_start)
    terms = {
        CHANGE_COUNT: change.is_not_null(),
        ABSOLUTE_SCALE: change.abs(),
        SQUARED_CHANGE_COUNT: change.is_not_null() & pl.col("has_started"),
        SQUARED_SCALE: pl.when("has_started").then(change * change),
        HISTORY_PERIOD_COUNT: is_before_forecasts,
        HISTORY_VOLUME: pl.when(is_before_forecasts).then(actual.abs()).otherwise(0.0),
        RECENT_VOLUME: pl.when(is_recent).then(actual.abs()).otherwise(0.0),
    }
    if include_demand:
        for name, term in zip(HISTORY_DEMAND_COLUMNS, build_demand_terms(actual), strict=True):
            terms[name] = term * is_before_forecasts
    if len(cutoffs) > 1:
        periods = history.list_distinct_values([GRAIN_PERIOD])[GRAIN_PERIOD]
        indices = cutoffs.search_sorted(periods).cast(pl.Int64)
        rows = rows.join(pl.DataFrame([periods, indices.alias(CUTOFF_INDEX)]), [GRAIN_PERIOD])
    else:
        rows = rows.with_columns(pl.lit(0, pl.Int64).alias(CUTOFF_INDEX))
    domain = KeyDomain(series_range | {CUTOFF_INDEX: (0, max(len(cutoffs) - 1, 0))})
    return rows.with_columns(**terms).summarize(domain.keys, dict.fromkeys(terms, "sum"), domain)


def _gather_by_series(values: pl.Series) -> pl.Expr:
    """Return each row's element of `values`, which has one for each SERIES_INDEX."""
    if values.n_unique() == 1:
        return pl.lit(values[0], pl.Int64)
    return gather_by_index(values, pl.col(SERIES_INDEX))
