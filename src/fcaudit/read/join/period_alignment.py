"""Mapping of the periods of a secondary table (actuals or history) to those of the forecasts."""

from typing import NamedTuple

import polars as pl

from fcaudit.base.errors import InputError
from fcaudit.data.calendar import Calendar
from fcaudit.data.tables import DeduplicatedTable
from fcaudit.data.timeline import (
    MICROSECONDS_PER_WEEK,
    NUMBERED_PERIOD,
    ParsedPeriods,
    Timeline,
    compute_period_indices,
    get_week_anchor,
)
from fcaudit.read.normalize.fiscal import FISCAL_CALENDAR_HINT
from fcaudit.settings.parsers import WEEKDAYS
from fcaudit.settings.settings import Settings

FISCAL_PERIOD_WEEK_COUNTS = [4, 5, 6, 13, 14]  # The lengths of fiscal months and quarters.
BEFORE_CALENDAR = -1  # The period number of dates that precede the calendar.


class PeriodAlignment(NamedTuple):
    """The result of `align_periods`."""

    period_indices: pl.Series  # The forecast period for each period of the secondary table.
    partial_periods: list[int]  # The forecast periods that the secondary table covers in part.
    is_fiscal: bool  # Whether the forecasts are dated by week, but are for fiscal periods.


def get_compatible_timelines(
    forecasts: DeduplicatedTable, actuals: DeduplicatedTable
) -> tuple[Timeline, Timeline] | None:
    """Return the timelines of `forecasts` and `actuals`, or None if neither has periods.

    Raises InputError if the periods of `actuals` cannot be mapped to those of `forecasts`.
    """
    forecast_timeline, actual_timeline = forecasts.timeline, actuals.timeline
    if forecast_timeline is None and actual_timeline is None:
        return None
    if forecast_timeline is None or actual_timeline is None:
        dated, undated = (forecasts, actuals) if forecast_timeline else (actuals, forecasts)
        raise InputError(
            f"{dated.name} has periods, and {undated.name} has none.",
            "Name that column with --date.",
        )
    are_actuals_numbered = actual_timeline.period == NUMBERED_PERIOD
    if _get_calendar_column(forecast_timeline) and not are_actuals_numbered:
        return forecast_timeline, actual_timeline
    if _has_numbered_fiscal_labels(forecast_timeline) != _has_numbered_fiscal_labels(
        actual_timeline
    ):
        labelled, dated = (forecasts, actuals) if forecast_timeline.fiscal else (actuals, forecasts)
        raise InputError(
            f"{labelled.name} has fiscal labels, and {dated.name} does not.", FISCAL_CALENDAR_HINT
        )
    if (forecast_timeline.period == NUMBERED_PERIOD) != are_actuals_numbered:
        forecast_start = forecast_timeline.format_period(forecast_timeline.first_index)
        actual_start = actual_timeline.format_period(actual_timeline.first_index)
        raise InputError(
            f"{forecasts.name} starts at {forecast_start} and {actuals.name} at {actual_start}: "
            "one has dates, and the other period numbers.",
            "Write the periods the same way in both. Date a fiscal period by its first day, "
            "and give --calendar.",
        )
    forecast_unit, actual_unit = forecast_timeline.period, actual_timeline.period
    if (
        actual_timeline.is_period_certain
        and (actual_timeline.days_per_period or 0) > (forecast_timeline.days_per_period or 0)
        and actual_unit != forecast_unit
    ):
        raise InputError(
            f"{actuals.name} is by {actual_unit}, which is coarser than the {forecast_unit}s of "
            f"{forecasts.name}.",
            f"Give actuals by {forecast_unit}, or sum the forecasts to {actual_unit}s first.",
        )
    return forecast_timeline, actual_timeline


def align_periods(
    forecast_timeline: Timeline,
    actual_timeline: Timeline,
    settings: Settings,
    calendar: Calendar | None,
) -> PeriodAlignment:
    """Map the periods of `actual_timeline` to those of `forecast_timeline`.

    Raises InputError if the mapping is ambiguous without `settings.week_start` or `calendar`.
    """
    calendar_column = _get_calendar_column(forecast_timeline)
    if calendar and calendar_column:
        return _align_to_calendar_column(actual_timeline, calendar, calendar_column)
    fiscal_column = _infer_fiscal_column(forecast_timeline, actual_timeline, calendar)

    def map_indices(actual_indices: pl.Series) -> pl.Series:
        if calendar and fiscal_column:
            return _map_by_fiscal_period(
                forecast_timeline, actual_timeline, actual_indices, calendar, fiscal_column
            )
        return _map_by_date(forecast_timeline, actual_timeline, actual_indices, settings.week_start)

    partial_periods: set[int] = set()
    has_equal_lengths = forecast_timeline.days_per_period == actual_timeline.days_per_period
    if actual_timeline.is_period_certain and (fiscal_column or not has_equal_lengths):
        partial_periods = _find_partial_periods(map_indices(_get_boundaries(actual_timeline)))
    return PeriodAlignment(
        period_indices=map_indices(actual_timeline.period_indices),
        partial_periods=sorted(partial_periods),
        is_fiscal=fiscal_column is not None,
    )


def _get_calendar_column(timeline: Timeline) -> str | None:
    return timeline.fiscal.calendar_column if timeline.fiscal else None


def _has_numbered_fiscal_labels(timeline: Timeline) -> bool:
    return timeline.period == NUMBERED_PERIOD and timeline.fiscal is not None


def _get_boundaries(timeline: Timeline) -> pl.Series:
    return timeline.get_boundary_periods(timeline.first_index, timeline.last_index)


def _find_partial_periods(mapped_boundaries: pl.Series) -> set[int]:
    """Return the forecast periods that extend beyond the first or the last actual.

    `mapped_boundaries` is the result of `_get_boundaries`, mapped to forecast periods.
    """
    before, first, last, after = mapped_boundaries
    return {index for index, neighbor in ((first, before), (last, after)) if index == neighbor}


def _map_by_date(
    forecast_timeline: Timeline,
    actual_timeline: Timeline,
    actual_indices: pl.Series,
    week_start: str | None,
) -> pl.Series:
    """Return the index of the forecast period that contains each of `actual_indices`."""
    start_times = actual_timeline.get_start_times(actual_indices)
    has_same_weeks = (
        actual_timeline.period == "week" and actual_timeline.anchor == forecast_timeline.anchor
    )
    if forecast_timeline.period == "week" and not has_same_weeks:
        if week_start is None:
            _validate_weeks_dated_on_monday(forecast_timeline)
            _validate_weeks_dated_on_monday(actual_timeline)
        anchor = pl.Series([forecast_timeline.anchor])
        anchor_week: int = compute_period_indices("week", anchor, week_start)[0]
        return compute_period_indices("week", start_times, week_start) - anchor_week
    utc_offsets = None
    if actual_timeline.is_timezone_aware:
        utc_times = actual_indices * actual_timeline.stride + actual_timeline.anchor
        utc_offsets = start_times - utc_times
    return forecast_timeline.get_period_indices(ParsedPeriods(start_times, utc_offsets))


def _validate_weeks_dated_on_monday(timeline: Timeline) -> None:
    """Raise InputError if `timeline` is weekly and dated on another day, which is ambiguous."""
    monday_anchor = get_week_anchor(None) % MICROSECONDS_PER_WEEK
    if timeline.period == "week" and timeline.anchor != monday_anchor:
        weekday = pl.Series([timeline.anchor]).cast(pl.Datetime("us")).dt.to_string("%A")[0]
        next_weekday = WEEKDAYS[(WEEKDAYS.index(weekday.lower()) + 1) % 7]
        raise InputError(
            f"One table's weeks are dated on {weekday}s, which could be their first or last day.",
            "Say on which day a week starts with --week-start.",
            option_choices=[{"week_start": weekday.lower()}, {"week_start": next_weekday}],
        )


def _infer_fiscal_column(
    forecast_timeline: Timeline, actual_timeline: Timeline, calendar: Calendar | None
) -> str | None:
    """Return the column of `calendar` whose periods the forecasts are for, or None.

    Forecasts dated FISCAL_PERIOD_WEEK_COUNTS weeks apart are for fiscal periods, not single weeks.
    Raises InputError for such forecasts if no column assigns them consecutive periods.
    """
    if actual_timeline.period == "week" and 1 not in actual_timeline.period_indices.diff():
        return None
    if forecast_timeline.period != "week" or forecast_timeline.uses_iso_weeks:
        return None
    forecast_indices = forecast_timeline.period_indices
    week_counts = forecast_indices.diff().drop_nulls()
    if week_counts.is_empty() or not week_counts.is_in(FISCAL_PERIOD_WEEK_COUNTS).all():
        return None
    if calendar:
        for column in calendar.labels:
            period_numbers, _ = calendar.map_to_periods(column, forecast_timeline, forecast_indices)
            if (period_numbers.diff()[1:] == 1).fill_null(False).all():
                return column
    raise InputError(
        f"The forecasts are dated {week_counts.min()!s} weeks apart, "
        "so each could be for a week or a fiscal period.",
        "Give the fiscal periods with --calendar, or write the weeks as 2026-W05.",
    )


def _map_by_fiscal_period(
    forecast_timeline: Timeline,
    actual_timeline: Timeline,
    actual_indices: pl.Series,
    calendar: Calendar,
    column: str,
) -> pl.Series:
    """Return the forecast week in the same fiscal period of `column` as each of `actual_indices`.

    A fiscal period without a forecast maps to its first week. A date outside `calendar` maps to
    the week that contains it.
    """

    def get_period_numbers(timeline: Timeline, period_indices: pl.Series) -> pl.Series:
        return calendar.map_to_periods(column, timeline, period_indices)[0]

    forecast_weeks = pl.DataFrame(
        {
            "number": get_period_numbers(forecast_timeline, forecast_timeline.period_indices),
            "week": forecast_timeline.period_indices,
        }
    )
    calendar_dates = ParsedPeriods(calendar.timeline.local_times)
    calendar_weeks = pl.DataFrame(
        {
            "number": get_period_numbers(calendar.timeline, calendar.timeline.period_indices),
            "week": forecast_timeline.get_period_indices(calendar_dates),
        }
    )
    lookup = pl.concat([forecast_weeks, calendar_weeks]).drop_nulls().unique("number", keep="first")
    actual_dates = ParsedPeriods(actual_timeline.get_start_times(actual_indices))
    return (
        get_period_numbers(actual_timeline, actual_indices)
        .replace_strict(lookup["number"], lookup["week"], default=None)
        .fill_null(forecast_timeline.get_period_indices(actual_dates))
    )


def _align_to_calendar_column(
    actual_timeline: Timeline, calendar: Calendar, column: str
) -> PeriodAlignment:
    """Map the periods of `actual_timeline` to the period numbers of `column` in `calendar`.

    Dates outside `calendar` map to one period before it and one after it. Both are partial.
    """
    after_calendar = int(calendar.labels[column].rle_id()[-1]) + 1

    def map_indices(actual_indices: pl.Series) -> pl.Series:
        dates = actual_timeline.get_calendar_dates(actual_indices)
        is_after_start = (dates > calendar.timeline.local_times[0]).fill_null(actual_indices > 0)
        outside_numbers = is_after_start.replace_strict(
            {False: BEFORE_CALENDAR, True: after_calendar}, default=None, return_dtype=pl.Int64
        )
        period_numbers, _ = calendar.map_to_periods(column, actual_timeline, actual_indices)
        return period_numbers.fill_null(outside_numbers)

    boundaries = map_indices(_get_boundaries(actual_timeline))
    _, first, last, _ = boundaries
    outside_periods = {first, last} & {BEFORE_CALENDAR, after_calendar}
    return PeriodAlignment(
        period_indices=map_indices(actual_timeline.period_indices),
        partial_periods=sorted(_find_partial_periods(boundaries) | outside_periods),
        is_fiscal=False,
    )
