"""The range of forecasts that a series' own history allows."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fcaudit.scoring.arrays import Floats, Integers, Mask, divide

# A forecast is far outside the range if it is so many standard deviations beyond it.
TOLERANCE_DEVIATIONS = 3.0
MAX_TOLERANCE_RATIO = 3.0
# The season alone sets the range if its past errors were below this share of the level's.
SEASONAL_ERROR_SHARE = 0.5
MAX_TREND_RATIO = 2.0
MIN_HISTORY_LENGTH = 3


class Expectation(NamedTuple):
    """Per series, the expected mean forecast per period, and the range of plausible means."""

    mean: Floats
    low: Floats
    high: Floats
    deviation: Floats  # Of one period's actual, from the better of the two estimates.
    peak: Floats  # The largest actual of one period.
    floor: Floats  # The smallest.
    has_history: Mask
    is_seasonal: Mask
    window: int

    def compute_tolerance(self, horizon: Integers, min_ratio: float) -> Floats:
        """Return the factor by which a mean over `horizon` periods may lie outside the range."""
        standard_error = self.deviation * np.sqrt(1 / np.maximum(horizon, 1) + 1 / self.window)
        ratio = 1 + TOLERANCE_DEVIATIONS * divide(standard_error, np.abs(self.high), np.inf)
        return np.clip(ratio, min_ratio, MAX_TOLERANCE_RATIO)


def compute_mean(values: Floats) -> Floats:
    """Return the mean of each row of `values` without its NaNs, or NaN if it has no other value."""
    sums, counts = np.zeros(len(values)), np.zeros(len(values), np.int32)
    for column in values.T:  # One at a time, so that temporary arrays stay in the cache.
        has_value = ~np.isnan(column)
        sums += column if has_value.all() else np.where(has_value, column, 0)
        counts += has_value
    return divide(sums, counts.astype(np.int64))


def _estimate_deviation(
    history: Floats, period_counts: Integers, distance: int, max_count: int
) -> Floats:
    """Return each row's standard deviation, from its last `max_count` changes over `distance`.

    A row of `history` has values in its last `period_counts` columns.
    """
    columns = history.T[-(max_count + distance) :]
    sums, squares = np.zeros(len(history)), np.empty(len(history))
    for later, earlier in zip(columns[distance:], columns, strict=False):
        np.square(np.subtract(later, earlier, out=squares), out=squares)
        sums += np.fmax(squares, 0, out=squares)  # This replaces NaN by zero.
    return np.sqrt(divide(sums, 2 * np.clip(period_counts - distance, 0, max_count)))


def _drop_zeros(values: Floats) -> Floats:
    return np.where(values == 0, np.nan, values)


def choose_window(season: int) -> int:
    """Return the number of periods that count as recent, for a `season` of so many periods."""
    if season <= 4:
        return 4
    return {7: 28, 12: 6, 24: 48}.get(season, min(max(season // 4, 6), 13))


def compute_expectation(history: Floats, is_forecast: Mask, seasons: Sequence[int]) -> Expectation:
    """Return what `history` allows in the periods `is_forecast`, both by series and period.

    `history` ends just before the first column of `is_forecast`, and is NaN before a launch.
    `seasons` are in ascending order, and the first decides which periods are recent.
    """
    window, length = choose_window(seasons[0]), history.shape[1]
    level_window = max(seasons[0], window)
    period_counts = length - np.isnan(history).sum(axis=1, dtype=np.int32).astype(np.int64)
    recent = compute_mean(history[:, -window:])
    estimates = [
        recent,
        compute_mean(history[:, -2:]),
        compute_mean(history[:, -level_window:]),
    ]
    mean = np.where(np.isnan(recent), 0, recent)
    deviation = _estimate_deviation(history, period_counts, 1, 2 * level_window - 1)
    high = np.fmax.reduce(estimates)
    # A period without sales is common, and does not make any low forecast plausible.
    low = np.fmin.reduce([_drop_zeros(estimate) for estimate in (*estimates, history[:, -1])])
    is_seasonal = np.zeros(len(history), bool)
    for season in seasons:
        if not 1 < season <= length:
            continue
        columns = length - season + np.arange(is_forecast.shape[1]) % season
        last_season = compute_mean(np.where(is_forecast, history[:, columns], np.nan))
        trend = divide(recent, compute_mean(history[:, -season - window : -season]), 1)
        trend = np.clip(np.nan_to_num(trend, nan=1), 1 / MAX_TREND_RATIO, MAX_TREND_RATIO)
        seasonal_low = np.fmin(last_season, last_season * trend)
        seasonal_high = np.fmax(last_season, last_season * trend)
        seasonal_deviation = _estimate_deviation(history, period_counts, season, 2 * season)
        is_best = (seasonal_deviation < SEASONAL_ERROR_SHARE * deviation) & (last_season >= 0)
        is_best &= period_counts - season >= season // 2
        mean = np.where(is_best, last_season * trend, mean)
        deviation = np.where(is_best, seasonal_deviation, deviation)
        low = np.where(is_best, seasonal_low, np.fmin(low, _drop_zeros(seasonal_low)))
        high = np.where(is_best, seasonal_high, np.fmax(high, seasonal_high))
        is_seasonal |= is_best
    return Expectation(
        mean=mean,
        low=low,
        high=high,
        deviation=np.nan_to_num(deviation),
        peak=np.fmax.reduce(history, axis=1),
        has_history=period_counts >= MIN_HISTORY_LENGTH,
        floor=np.fmin.reduce(history, axis=1),
        is_seasonal=is_seasonal,
        window=window,
    )
