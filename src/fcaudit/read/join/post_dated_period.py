"""Detection of finer actuals that end inside a forecast period, but for post-dated rows."""

import polars as pl

from fcaudit.data.columns import (
    PERIOD_INDEX,
)
from fcaudit.data.tables import DeduplicatedTable
from fcaudit.data.timeline import Timeline
from fcaudit.engine import KeyDomain
from fcaudit.read.join import period_alignment
from fcaudit.read.join.open_period import OpenPeriod, find_last_dense_period
from fcaudit.read.normalize.zero_sales import (
    HAS_NONZERO_ACTUAL,
    infer_non_trading_weekdays,
)
from fcaudit.settings.settings import Settings
lazy from fcaudit.data.calendar import Calendar

# After the last day with sales, post-dated rows are at most this fraction of the usual rate.
MAX_POST_DATED_RATE = 0.05
MIN_POST_DATED_SPAN_DAYS = 7


def find_post_dated_period(
    forecasts: DeduplicatedTable,
    actuals: DeduplicatedTable,
    settings: Settings,
    calendar: Calendar | None,
) -> OpenPeriod | None:
    """Return the period of `forecasts` in which the finer `actuals` end, but for post-dated rows.

    Returns None if there are no such rows, or if `settings.as_of` states the end. `calendar` is as
    in `align_periods`.
    """
    timelines = period_alignment.get_compatible_timelines(forecasts, actuals)
    if timelines is None or settings.as_of is not None:
        return None
    forecast_timeline, actual_timeline = timelines
    if actual_timeline.period not in ("day", "week"):
        return None
    if actual_timeline.period == forecast_timeline.period:
        return None
    start_index = _find_post_dated_start(actuals, actual_timeline)
    if start_index is None:
        return None
    # The day after the last sales may have no row, and may be one on which nothing ever sells.
    actual_timeline = infer_non_trading_weekdays(actuals).timeline or actual_timeline
    start_index = actual_timeline.get_boundary_periods(start_index - 1, start_index - 1)[-1]
    actual_timeline = actual_timeline.include_periods(pl.Series([start_index]))
    alignment = period_alignment.align_periods(
        forecast_timeline, actual_timeline.truncate_after(start_index), settings, calendar
    )
    return OpenPeriod(int(alignment.period_indices[-1]), forecast_timeline.period)


def _find_post_dated_start(actuals: DeduplicatedTable, timeline: Timeline) -> int | None:
    """Return the period of `actuals` from which it has only a few post-dated sales, or None."""
    periods = actuals.frame.filter(HAS_NONZERO_ACTUAL).summarize(
        [PERIOD_INDEX], {"sale_count": "len"}, KeyDomain({PERIOD_INDEX: actuals.period_range})
    )
    if periods.is_empty():
        return None
    last_period = find_last_dense_period(periods)
    earlier = periods.filter(pl.col(PERIOD_INDEX) <= last_period).sort(PERIOD_INDEX)
    later = periods.filter(pl.col(PERIOD_INDEX) > last_period).sort(PERIOD_INDEX)
    if later.is_empty():
        return None
    later_span = later[PERIOD_INDEX][-1] - last_period
    sales_per_period = earlier["sale_count"].sum() / (last_period - earlier[PERIOD_INDEX][0] + 1)
    if later_span * timeline.days_per_period < MIN_POST_DATED_SPAN_DAYS:
        return None
    if later["sale_count"].sum() > MAX_POST_DATED_RATE * sales_per_period * later_span:
        return None
    return last_period + 1
