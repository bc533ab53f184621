"""The units in which origins are labelled and lags are counted, and conversions between them."""

import polars as pl

from fcaudit.base.errors import InputError
from fcaudit.data.timeline import (
    MICROSECONDS_PER_DAY,
    MICROSECONDS_PER_HOUR,
    MICROSECONDS_PER_MINUTE,
    MICROSECONDS_PER_WEEK,
    MONTHS_PER_PERIOD,
    NUMBERED_PERIOD,
    ParsedPeriods,
    Timeline,
    get_month_start,
    get_week_anchor,
)
from fcaudit.read.normalize.loading import LoadedTable
from fcaudit.settings.durations import list_column_units

FIXED_UNIT_LENGTHS = {
    "minute": MICROSECONDS_PER_MINUTE,
    "hour": MICROSECONDS_PER_HOUR,
    "day": MICROSECONDS_PER_DAY,
    "week": MICROSECONDS_PER_WEEK,
}
LAG_UNIT_CHOICES = ("day", "week", *MONTHS_PER_PERIOD)
LAG_NAME_SUFFIXES = {"min": "minute"}  # No single letters, because "h" means the horizon.


def get_stated_lag_unit(table: LoadedTable) -> str | None:
    """Return the unit that --lag-unit or the name of the lag column of `table` gives, if any.

    Raises InputError if the two differ.
    """
    requested_unit = table.settings.lag_unit if table.purpose == "forecasts" else None
    if table.roles.lag is None:
        return requested_unit
    units = list_column_units(table.roles.lag.name, LAG_NAME_SUFFIXES)
    named_unit = units[0].removeprefix("working ") if len(units) == 1 else None
    if requested_unit and named_unit and requested_unit != named_unit:
        raise InputError(
            f"--lag-unit {requested_unit} conflicts with the column '{table.roles.lag.name}' of "
            f"{table.name}, which counts {named_unit}s.",
            "Drop --lag-unit.",
        )
    return requested_unit or named_unit


def build_unit_timeline(unit: str, week_start: str | None = None) -> Timeline:
    """Return a timeline without periods, whose indices count `unit`. Weeks follow `week_start`."""
    empty = pl.Series(dtype=pl.Int64)
    return Timeline(
        period="time" if unit == "minute" else unit,
        stride=FIXED_UNIT_LENGTHS.get(unit, MICROSECONDS_PER_DAY),
        anchor=get_week_anchor(week_start) if unit == "week" else 0,
        period_indices=empty,
        local_times=empty,
    )


def build_label_timeline(origins: ParsedPeriods) -> Timeline | None:
    """Return the timeline of `origins` if they are labels such as 2026-03, and otherwise None."""
    if origins.explicit_period in (None, NUMBERED_PERIOD):
        return None
    return Timeline.from_parsed_periods(origins)


def is_coarser(timeline: Timeline, other_timeline: Timeline) -> bool:
    """Return whether the periods of `timeline` are longer than those of `other_timeline`."""
    return (timeline.days_per_period or 0) > (other_timeline.days_per_period or 0)


def convert_periods(
    timeline: Timeline, period_indices: pl.Series, unit_timeline: Timeline
) -> pl.Series:
    """Return the index in `unit_timeline` of each of `period_indices` of `timeline`.

    A week belongs to the same month as it does for --grain.
    """
    if timeline.period == "week" and unit_timeline.period in MONTHS_PER_PERIOD:
        times = get_month_start(timeline.convert_period_indices("month", period_indices, None))
    else:
        times = timeline.get_start_times(period_indices)
    return unit_timeline.get_period_indices(ParsedPeriods(times))
