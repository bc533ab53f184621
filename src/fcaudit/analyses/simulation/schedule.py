"""When each series orders, starts afresh and is scored, given the gaps in its data."""

from typing import NamedTuple

import numpy as np

from fcaudit.scoring.arrays import Floats, Integers, Mask

# Two origins that are this many times the usual interval apart have a missing one between them.
MISSING_ORIGIN_RATIO = 1.5


class Origins(NamedTuple):
    """The `periods` at whose end orders are placed, and the `intervals` until the next is due."""

    periods: Integers
    intervals: Integers
    missing_counts: Integers  # The number of origins that are missing after each.

    @classmethod
    def from_periods(cls, periods: Integers) -> Origins:
        """Return the origins at the distinct, ascending `periods`."""
        intervals = np.diff(periods)
        usual = int(np.sort(intervals)[(len(intervals) - 1) // 2]) if len(intervals) else 1
        intervals = np.append(intervals, usual)
        is_regular = intervals < MISSING_ORIGIN_RATIO * usual
        missing_counts = np.where(is_regular, 0, np.round(intervals / usual).astype(np.int64) - 1)
        return cls(periods, np.where(is_regular, intervals, usual), missing_counts)


class Schedule(NamedTuple):
    """Masks with a column for each series, and a row for each origin or each period."""

    is_ordering: Mask  # By origin.
    is_starting: Mask  # By origin. The stock is set to its opening value.
    is_scored: Mask  # By period.

    def count_restarts(self, origins: Origins) -> int:
        """Return the number of repeated starts at `origins` that precede a scored period."""
        last_scored = (self.is_scored * np.arange(len(self.is_scored))[:, None]).max(axis=0)
        start_counts = (self.is_starting & (origins.periods[:, None] < last_scored)).sum(axis=0)
        return int(np.maximum(start_counts - 1, 0).sum())


def build_schedule(
    origins: Origins, lead_times: Integers, covers: Integers, is_ordering: Mask, actuals: Floats
) -> Schedule:
    """Return the schedule for the origins at which `is_ordering`, since the forecasts are whole.

    A missing forecast, actual or origin makes the later stock unknown. The series is then not
    scored until it has started afresh, at its next origin, and that order has arrived.
    """
    series_count, last_origin = len(lead_times), len(origins.periods) - 1
    origin_by_period = {int(period): origin for origin, period in enumerate(origins.periods)}
    is_starting, is_scored = np.zeros_like(is_ordering), np.zeros(actuals.shape, bool)
    is_stock_known, is_due = np.zeros((2, series_count), bool)
    first_scored, last_scored = np.zeros((2, series_count), np.int64)
    for period, period_actuals in enumerate(actuals):
        is_stock_known &= ~np.isnan(period_actuals)
        is_scored[period] = is_stock_known & (first_scored <= period) & (period <= last_scored)
        origin = origin_by_period.get(period)
        if origin is None:
            continue
        is_starting[origin] = is_ordering[origin] & ~(is_stock_known & is_due)
        is_stock_known |= is_ordering[origin]
        is_due = is_ordering[origin] & (origins.missing_counts[origin] == 0)
        reach = lead_times + origins.intervals[origin] - 1
        if origin == last_origin:
            reach = np.maximum(covers[origin], lead_times)
        first_scored = np.where(is_starting[origin], period + lead_times, first_scored)
        last_scored = np.where(is_ordering[origin], period + reach, last_scored)
    return Schedule(is_ordering, is_starting, is_scored)
