"""What a series' own actuals reveal: benchmark values, and the noise that no benchmark removes."""

import math
from collections.abc import Iterator

import polars as pl

from fcaudit.data.columns import ACTUAL, LAG, ORIGIN, PERIOD_INDEX
from fcaudit.engine import STACK_INDEX

SERIES_KEY = "series key"
CUTOFF = "cutoff"  # The last period that had ended at the row's origin. Null without origins.
NOISE = "noise"
FORECAST = "forecast"
MATCH_TOLERANCE = 1e-6  # Relative to the value that is matched.
# The usual season lengths, in periods. A season of 1 gives the naive forecast.
SEASONS = (1, 2, 3, 4, 5, 6, 7, 12, 13, 24, 48, 52, 96, 168, 364, 365)
BENCHMARK_COLUMNS = tuple(
    f"{horizon} {season}" for horizon in ("one step", "from cutoff") for season in SEASONS
)
# A difference of this order removes a cubic trend, and nearly all of a smooth cycle.
MAX_DIFFERENCE_ORDER = 4
MIN_PERIODS_FOR_NOISE = MAX_DIFFERENCE_ORDER + 2
# The share of a series' forecasts that must equal a benchmark for the benchmark to explain them.
MIN_BENCHMARK_SHARE = 0.5
# The same share for all forecasts at one lag, and for a forecast that repeats its own values.
MIN_STRICT_SHARE = 0.9
MIN_LAG_MATCH_COUNT = 6


def is_match(value: pl.Expr, reference: pl.Expr) -> pl.Expr:
    """Return whether `value` equals `reference` within MATCH_TOLERANCE."""
    return (value - reference).abs() <= MATCH_TOLERANCE * reference.abs()


def add_predictability(points: pl.DataFrame, actuals: pl.DataFrame) -> pl.DataFrame:
    """Return `points` with NOISE and BENCHMARK_COLUMNS, sorted by series, origin and period.

    `actuals` has SERIES_KEY, PERIOD_INDEX and ACTUAL, once for each series and period.
    NOISE is null for a series with fewer than MIN_PERIODS_FOR_NOISE actuals.
    """
    keys = [SERIES_KEY, PERIOD_INDEX]
    actuals = actuals.sort(keys).with_columns(index=pl.int_range(pl.len()))
    index, first_index = pl.col("index"), pl.col("first_index")
    cutoff_indices = actuals.select(
        SERIES_KEY, pl.col(PERIOD_INDEX).alias(CUTOFF), cutoff_index=index
    )
    default_cutoff = pl.col(PERIOD_INDEX).min().over(SERIES_KEY) - 1
    points = (
        points.with_columns(pl.col(CUTOFF).fill_null(default_cutoff))
        .join(actuals.select(*keys, index, first_index=index.min().over(SERIES_KEY)), keys)
        .join(_estimate_noise(actuals), SERIES_KEY)
        .sort(CUTOFF)
        .join_asof(cutoff_indices, on=CUTOFF, by=SERIES_KEY, check_sortedness=False)
    )
    cutoff_horizon = (index - pl.col("cutoff_index").fill_null(first_index - 1)).clip(1)
    benchmarks = []
    for horizon in (pl.lit(1), cutoff_horizon):
        for season in SEASONS:
            source_index = index - (horizon + season - 1) // season * season
            valid_index = pl.when(source_index >= first_index).then(source_index)
            benchmarks.append(pl.lit(actuals[ACTUAL]).gather(valid_index))
    points = points.with_columns(**dict(zip(BENCHMARK_COLUMNS, benchmarks, strict=True)))
    return points.sort(SERIES_KEY, ORIGIN, PERIOD_INDEX)


def _estimate_noise(actuals: pl.DataFrame) -> pl.DataFrame:
    """Return the smallest median absolute residual of each series in the sorted `actuals`."""
    position = pl.int_range(pl.len()).over(SERIES_KEY)
    residuals = {
        f"residual {index}": pl.when(pl.col("position") >= lookback).then(residual.abs())
        for index, (residual, lookback) in enumerate(_iter_residuals())
    }
    medians = (
        actuals.with_columns(position=position)
        .select(SERIES_KEY, **residuals)
        .group_by(SERIES_KEY)
        .agg(pl.len(), pl.col(list(residuals)).median())
    )
    noise = pl.when(pl.col("len") >= MIN_PERIODS_FOR_NOISE).then(pl.min_horizontal(*residuals))
    return medians.select(SERIES_KEY, noise.alias(NOISE))


def _iter_residuals() -> Iterator[tuple[pl.Expr, int]]:
    """Yield each filter's residual, scaled to unit gain for white noise, and its lookback."""
    actual = difference = pl.col(ACTUAL)
    for order in range(1, MAX_DIFFERENCE_ORDER + 1):
        difference = difference.diff()
        yield difference / math.sqrt(math.comb(2 * order, order)), order
    for season in SEASONS[1:]:
        yield actual.diff(season) / math.sqrt(2), season
        yield actual.diff(season).diff() / 2, season + 1
        growth = (actual / actual.shift(season)).shift()
        yield ((actual - growth * actual.shift(season)) / 2).fill_nan(None), season + 1


def build_repetition_predicate() -> pl.Expr:
    """Return whether FORECAST repeats earlier actuals, in a stack of `add_predictability` frames.

    A coincidence at one point is not enough: the rule must hold for most of a series or of a lag.
    """
    forecast = pl.col(FORECAST)
    series_keys = [STACK_INDEX, SERIES_KEY]
    predicates = []
    for column in BENCHMARK_COLUMNS:
        is_equal = is_match(forecast, pl.col(column))
        # Zeros are equal under every rule, so they are no evidence for one.
        evidence = pl.when(pl.col(ACTUAL) != 0).then(is_equal)
        is_rule = (evidence.mean() >= MIN_BENCHMARK_SHARE) & (evidence.sum() > 1)
        is_strict_rule = (evidence.mean() >= MIN_STRICT_SHARE) & (
            evidence.sum() >= MIN_LAG_MATCH_COUNT
        )
        # The first forecasts under a rule repeat actuals that no input holds.
        is_equal_or_unknown = is_equal.fill_null(True)
        predicates += [
            is_equal_or_unknown & is_rule.over(series_keys),
            is_equal_or_unknown & is_strict_rule.over(STACK_INDEX, LAG),
        ]
    # A forecast that cycles within one origin repeats a season, even one that no input holds.
    for season in SEASONS:
        evidence = pl.when(forecast != 0).then(is_match(forecast, forecast.shift(season)))
        is_periodic = (evidence.mean() >= MIN_STRICT_SHARE) & (evidence.sum() >= season / 2)
        predicates.append(is_periodic.over(*series_keys, ORIGIN))
    return pl.any_horizontal(predicates).fill_null(False)
