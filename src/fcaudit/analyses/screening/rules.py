"""The seven rules that flag a series. Each returns a mask over all series."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from fcaudit.analyses.screening.expectation import compute_expectation, compute_mean
from fcaudit.analyses.screening.release import Release, count_leading_false
from fcaudit.scoring.arrays import Floats, Integers, Mask, divide

MIN_HORIZON_SHARE = 0.2
# Without a previous origin, a longer horizon is due if it adds over this share of the periods,
MIN_EXTENSION_SHARE = 0.1
# and several series have it, or else one that is this share of all series.
MIN_LONG_SERIES_COUNT, MIN_LONG_SERIES_SHARE = 2, 0.05
MIN_LEVEL_RATIO = 2.0
# A history shorter than a season may be its peak, so a forecast can be this much lower still.
UNKNOWN_SEASON_FACTOR = 2.0
MAX_SALE_RATIO = 8.0  # Above this multiple of the range, a forecast is too high in any case.
MIN_SPIKE_RATIO = 3.0
TROUGH_DEVIATIONS = 2.0
MIN_REVISION_RATIO = 1.5
REVISION_DEVIATIONS = 6.0
# A series that sold in this share of the recent periods sells regularly.
REGULAR_SALES_SHARE = 0.8
# A model that gives about zero for this share of the intermittent series does so by design.
HABITUAL_LOW_SHARE = 0.35
MIN_CLASS_SIZE = 8  # So that one or two series are no habit.
# A series has stopped if so long a run without sales had at most this probability.
MAX_SILENCE_PROBABILITY = 0.01
MIN_PAUSE_PROBABILITY = 0.05  # A less probable run without sales ends a series' selling.
MIN_INACTIVE_VOLUME_SHARE = 0.25


class Screening:
    """The forecast of `model` in `release`, with what the rules need to know of each series."""

    def __init__(self, release: Release, model: str) -> None:
        self.release, self.history = release, release.history
        self.forecast, self.previous = release.forecasts[model]
        self.previous_start = release.previous_start[model]
        self.usual_revision = release.usual_revisions[model]
        self.is_new: Mask = np.isnan(self.history[:, -1])  # It has never sold.
        self._has_sold = self.history > 0
        self._sale_counts = self._has_sold.sum(axis=1, dtype=np.int32).astype(np.int64)
        has_value = ~np.isnan(self.forecast)
        self.period_counts = has_value.sum(axis=1)
        self.is_in_horizon = self._find_horizon()
        self.is_due = self._find_due_periods()
        self.periods = has_value | self.is_due
        self.total = np.nansum(self.forecast, axis=1)
        self.mean = compute_mean(self.forecast)
        self.expectation = compute_expectation(self.history, self.periods, release.seasons)

    def _find_horizon(self) -> Mask:
        """Return the periods that are due: those of many series, now or at the previous origin."""
        has_value, had_value = ~np.isnan(self.forecast), ~np.isnan(self.previous)
        is_forecast = has_value.any(axis=1)
        if np.ptp(self.release.last_periods) and is_forecast.any():
            return np.asarray(has_value[is_forecast].all(axis=0))
        is_common = has_value.sum(axis=0) > MIN_HORIZON_SHARE * is_forecast.sum()
        was_common = 2 * had_value.sum(axis=0) > had_value.any(axis=1).sum()
        # The previous origin also forecast the period that is running now.
        first_column = is_common.argmax()
        if self.release.due_column is not None and is_common.any():
            first_column = min(first_column, self.release.due_column)
        was_common[:first_column] = False
        horizon: Mask = is_common | was_common
        if not horizon.any():
            return ~horizon
        if had_value.any():
            return horizon
        horizon |= self._find_extension(has_value, horizon)
        if self._needs_every_period():
            columns = np.flatnonzero(horizon)
            horizon[columns[0] : columns[-1]] = True
        return horizon

    def _find_due_periods(self) -> Mask:
        """Return the horizon, and for each series any other period that the previous origin had."""
        was_forecast = self.previous > 0
        if np.ptp(self.release.last_periods):
            was_forecast[:] = False
        was_forecast[:, : self.is_in_horizon.argmax()] = False
        return self.is_in_horizon | was_forecast

    def _find_extension(self, has_value: Mask, horizon: Mask) -> Mask:
        """Return the periods after `horizon` in which a few established series `has_value`.

        Nothing shows that the others end early by design, so they may have been cut short.
        """
        series_count = has_value.any(axis=1).sum()
        min_count = min(MIN_LONG_SERIES_COUNT, MIN_LONG_SERIES_SHARE * series_count)
        extension: Mask = np.zeros_like(horizon)
        start = np.flatnonzero(horizon)[-1] + 1
        extension[start:] = has_value[~self.is_new, start:].sum(axis=0) >= min_count
        if extension.sum() <= MIN_EXTENSION_SHARE * horizon.sum():
            return np.zeros_like(horizon)
        return extension

    def _needs_every_period(self) -> bool:
        """Return whether neither a filter nor a closed day explains a period without forecasts."""
        has_sales = self._has_sold.any(axis=0)
        return not self.release.has_time_filter and bool(has_sales[has_sales.argmax() :].all())

    @cached_property
    def expected_total(self) -> Floats:
        """The total over the horizon that the history suggests, or else the previous origin."""
        mean = np.where(self.is_new, compute_mean(self.previous), self.expectation.mean)
        return np.multiply(np.nan_to_num(mean), self.periods.sum(axis=1), dtype=np.float64)

    @cached_property
    def recent_sales_share(self) -> Floats:
        """The share of the recent periods in which each series sold."""
        length = max(self.expectation.window, min(self.release.seasons[0], 13))
        return np.mean(self._has_sold[:, -length:], axis=1)

    @cached_property
    def mean_sale(self) -> Floats:
        """The mean actual of the periods in which each series sold."""
        sums = np.zeros(len(self.history))
        for actuals in self.history.T:
            sums += np.fmax(actuals, 0)
        return divide(sums, self._sale_counts)

    @cached_property
    def silent_period_counts(self) -> Integers:
        """The number of periods since each series last sold."""
        return count_leading_false(self._has_sold[:, ::-1])

    @cached_property
    def is_selling(self) -> Mask:
        """Whether a series sold recently and has not stopped since, or is entering its season."""
        is_in_season = self.expectation.is_seasonal & (self.expectation.mean > 0)
        is_plausible_pause = self._silence_probability >= MIN_PAUSE_PROBABILITY
        return is_in_season | (self.recent_sales_share > 0) & is_plausible_pause

    @cached_property
    def has_stopped(self) -> Mask:
        is_long = self.silent_period_counts >= self.expectation.window
        return is_long & (self._silence_probability < MAX_SILENCE_PROBABILITY)

    @cached_property
    def sold_a_season_ago(self) -> Mask:
        """Whether a series sold in most of the recent periods, one longest season earlier."""
        window, season = self.expectation.window, self.release.seasons[-1]
        sale_counts: Integers = self._has_sold[:, -season - window : -season].sum(axis=1)
        return 2 * sale_counts > window

    def select_unusual(self, is_low: Mask) -> Mask:
        """Return the selling series that are `is_low`, unless the model treats all like them so.

        The median of intermittent demand is zero, so series are compared with those that sell about
        as often. A low forecast of a regular seller is always unusual.
        """
        has_paused = self.silent_period_counts > 0
        is_regular = (self.recent_sales_share >= REGULAR_SALES_SHARE) & ~has_paused
        frequency_class = 2 * np.ceil(4 * self.recent_sales_share).astype(np.int64) + has_paused
        is_comparable = self.is_selling & (self.period_counts > 0)
        is_near_zero = is_low | (self.total == 0)
        low_counts = np.bincount(frequency_class, is_near_zero & is_comparable)
        low_shares = low_counts / np.maximum(
            np.bincount(frequency_class, is_comparable), MIN_CLASS_SIZE
        )
        is_habit = (low_shares[frequency_class] >= HABITUAL_LOW_SHARE) & ~is_regular
        return is_low & self.is_selling & ~is_habit

    @cached_property
    def _silence_probability(self) -> Floats:
        """The probability of each series' run without sales, or 1 for a single period."""
        silence = self.silent_period_counts
        age = self.history.shape[1] - count_leading_false(self._has_sold)
        selling_share = divide(self._sale_counts, age - silence + 1, 0)
        return np.where(silence > 1, (1 - selling_share) ** silence, 1.0)


def find_missing(screening: Screening) -> Mask:
    """Flag a selling or previously forecast series that lacks a period of the horizon."""
    is_gap = np.isnan(screening.forecast) & screening.is_due
    indices = np.flatnonzero(is_gap.any(axis=1) & screening.expectation.is_seasonal)
    is_gap[indices] &= ~_is_out_of_season(screening, indices)
    was_forecast = np.nansum(np.abs(screening.previous), axis=1) > 0
    is_expected = screening.is_selling | was_forecast
    is_excused = _has_own_horizon(screening, is_gap) | _is_launch(screening)
    return is_gap.any(axis=1) & is_expected & ~is_excused


def _is_out_of_season(screening: Screening, indices: Integers) -> Mask:
    """Return, for the series at `indices`, the periods that sold nothing a season ago.

    A period that the previous origin forecast in volume is in season.
    """
    history, previous = screening.history[indices], screening.previous[indices]
    last_season = np.full(previous.shape, np.nan)
    for season in screening.release.seasons:
        if season <= history.shape[1]:
            actuals = history[:, np.arange(previous.shape[1]) % season - season]
            last_season = np.where(np.isnan(actuals), last_season, actuals)
    return np.asarray((last_season == 0) & ~(previous > 0))


def _has_own_horizon(screening: Screening, is_gap: Mask) -> Mask:
    """Return the series whose `is_gap` is only an early end, as it was at the previous origin."""
    had_value = ~np.isnan(screening.previous)
    if not had_value.any():
        return np.zeros(len(had_value), np.bool)
    # A short forecast may have ended before the first period that is screened.
    has_previous = had_value.any(axis=1) | ~np.isnan(screening.previous_start).all(axis=1)
    width = is_gap.shape[1]
    stops = width - count_leading_false(~np.isnan(screening.forecast[:, ::-1]))
    previous_stops = width - count_leading_false(had_value[:, ::-1])
    was_common = had_value.sum(axis=0) > MIN_HORIZON_SHARE * had_value.any(axis=1).sum()
    was_short = has_previous & (previous_stops <= np.flatnonzero(was_common).max(initial=-1))
    only_ends_early = count_leading_false(is_gap) >= stops
    return np.asarray(was_short & only_ends_early & (stops >= np.maximum(previous_stops, 1)))


def _is_launch(screening: Screening) -> Mask:
    has_value = ~np.isnan(screening.forecast[:, screening.is_in_horizon])
    only_starts_late = (np.logical_or.accumulate(has_value, axis=1) == has_value).all(axis=1)
    return screening.is_new & only_starts_late & has_value.any(axis=1)


def find_negative(screening: Screening) -> Mask:
    """Flag a forecast below zero, in a series whose actuals never were."""
    has_negative_actual = screening.expectation.floor < 0
    if screening.is_new.all():
        has_negative_actual = (screening.previous < 0).any(axis=1)
    return (screening.forecast < 0).any(axis=1) & ~has_negative_actual


def find_zero(screening: Screening) -> Mask:
    """Flag a selling series whose forecast is zero throughout, unless it is out of season."""
    is_zero = (screening.period_counts > 0) & (np.nansum(np.abs(screening.forecast), axis=1) == 0)
    return screening.select_unusual(is_zero & (screening.expectation.high > 0))


def find_inactive(screening: Screening) -> Mask:
    """Flag a series that stopped selling, and is forecast at a good part of its former level."""
    is_in_volume = screening.mean > MIN_INACTIVE_VOLUME_SHARE * screening.mean_sale
    is_unexplained = screening.mean > MIN_LEVEL_RATIO * np.nan_to_num(screening.expectation.high)
    # Last season's sales explain nothing if that season had no such pause.
    is_unexplained |= screening.sold_a_season_ago
    return screening.has_stopped & is_in_volume & is_unexplained


def find_level(screening: Screening) -> Mask:
    """Flag a mean forecast that is far outside the range that the history allows."""
    expectation, mean = screening.expectation, screening.mean
    tolerance = expectation.compute_tolerance(screening.period_counts, MIN_LEVEL_RATIO)
    is_off_season = expectation.is_seasonal & (
        mean > MIN_INACTIVE_VOLUME_SHARE * screening.mean_sale
    )
    is_high = (mean > tolerance * expectation.high) & ((expectation.high > 0) | is_off_season)
    # A forecast below one typical sale in each period is not far above any history.
    is_high &= mean > np.fmin(screening.mean_sale, MAX_SALE_RATIO * expectation.high)
    if screening.history.shape[1] < screening.release.seasons[0]:
        tolerance = tolerance * UNKNOWN_SEASON_FACTOR
    is_low = screening.select_unusual((mean < expectation.low / tolerance) & (mean > 0))
    return expectation.has_history & (is_high | is_low)


def find_spike(screening: Screening) -> Mask:
    """Flag one period's forecast that is far above or below every actual of the series."""
    expectation = screening.expectation
    peak = np.fmax.reduce(screening.forecast, axis=1)
    limit = np.fmax(
        expectation.peak + 2 * expectation.deviation,
        np.fmin(MIN_SPIKE_RATIO * expectation.peak, expectation.peak + 8 * expectation.deviation),
    )
    others = divide(screening.total - peak, screening.period_counts - 1)
    is_peak = (peak > limit) & (peak > MIN_LEVEL_RATIO * others) & (limit > 0)
    trough = np.fmin.reduce(screening.forecast, axis=1)
    is_trough = (trough < expectation.floor / MIN_SPIKE_RATIO) & (expectation.floor > 0)
    is_trough &= expectation.floor - trough > TROUGH_DEVIATIONS * expectation.deviation
    is_trough &= screening.mean > MIN_LEVEL_RATIO * trough
    return expectation.has_history & (is_peak | is_trough)


def find_revision(screening: Screening) -> Mask:
    """Flag a move from the previous origin that is far larger than the series' usual moves."""
    is_shared = ~np.isnan(screening.forecast + screening.previous)
    if not is_shared.any():
        return np.zeros(len(is_shared), np.bool)
    new, old = (
        compute_mean(np.where(is_shared, values, np.nan))
        for values in (screening.forecast, screening.previous)
    )
    larger, smaller = np.maximum(new, old), np.minimum(new, old)
    has_revisions = ~np.isnan(screening.usual_revision)
    # With no earlier revisions, only a multiple counts.
    ratio = np.where(has_revisions, MIN_REVISION_RATIO, MIN_SPIKE_RATIO)
    usual_move = np.fmax(screening.usual_revision, screening.expectation.deviation / 2)
    is_large = (larger > ratio * smaller) & (larger - smaller > REVISION_DEVIATIONS * usual_move)
    is_launch = (old == 0) & screening.is_new
    return is_large & ~is_launch


# In order of precedence.
RULES: dict[str, Callable[[Screening], Mask]] = {
    "missing": find_missing,
    "negative": find_negative,
    "zero": find_zero,
    "inactive": find_inactive,
    "level": find_level,
    "spike": find_spike,
    "revision": find_revision,
}
