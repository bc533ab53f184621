"""The periods that had not ended on the date of --as-of."""

from datetime import date

import polars as pl

from fcaudit.base import names
from fcaudit.base.errors import InputError
from fcaudit.data.calendar import Calendar
from fcaudit.data.tables import EncodedTable
from fcaudit.data.timeline import (
    MICROSECONDS_PER_DAY,
    NUMBERED_PERIOD,
    PERIOD_UNITS,
    ParsedPeriods,
    Timeline,
)
from fcaudit.read.join.period_alignment import align_periods
from fcaudit.settings.grains import tokenize_grain
from fcaudit.settings.settings import Settings

EPOCH = date(1970, 1, 1)


def find_first_unfinished_period(
    table: EncodedTable, settings: Settings, calendar: Calendar | None
) -> int:
    """Return the index of the first period of `table` that ends after `settings.as_of`.

    Raises InputError if that is no date, or if neither `table` nor `calendar` dates the periods.
    """
    timeline = table.timeline
    next_day = (_parse_as_of(str(settings.as_of)) - EPOCH).days + 1
    if timeline is None or not has_dated_periods(timeline):
        raise InputError(
            f"--as-of needs dates, and the rows of {table.name} have none.",
            "Name their column with --date, give --calendar for fiscal periods, or select the "
            "closed periods with --where.",
        )
    days = ParsedPeriods(pl.Series([next_day * MICROSECONDS_PER_DAY]), explicit_period="day")
    alignment = align_periods(timeline, Timeline.from_parsed_periods(days), settings, calendar)
    return int(alignment.period_indices[0])


def has_dated_periods(timeline: Timeline) -> bool:
    """Return whether the periods of `timeline` have dates, of their own or from --calendar."""
    if timeline.period != NUMBERED_PERIOD:
        return True
    return timeline.fiscal is not None and timeline.fiscal.calendar_column is not None


def find_first_unfinished_grain_period(
    table: EncodedTable, settings: Settings, calendar: Calendar | None
) -> int:
    """Do `find_first_unfinished_period`, also for the periods of each of `settings.grain`.

    The result is a period index of `table`, because all grains score the same rows.
    """
    first_unfinished = find_first_unfinished_period(table, settings, calendar)
    timeline = table.timeline
    assert timeline is not None
    period_indices = pl.concat([pl.Series([first_unfinished]), timeline.period_indices])
    calendar_columns = list(calendar.labels) if calendar else []
    for grain in settings.grain:
        token = _get_period_token(table, grain, calendar_columns)
        if calendar and (column := names.match_name(token, calendar_columns)):
            grain_indices, _ = calendar.map_to_periods(column, timeline, period_indices)
        elif _is_coarser_unit(token, timeline):
            grain_indices = timeline.convert_period_indices(
                token, period_indices, settings.week_start
            )
        else:
            continue
        if grain_indices[0] is not None:
            unfinished_indices = period_indices.filter(grain_indices == grain_indices[0])
            first_unfinished = min(first_unfinished, unfinished_indices.sort()[0])
    return first_unfinished


def get_coarser_unit(table: EncodedTable, grain: str) -> str | None:
    """Return the unit that ends `grain`, if it is longer than the periods of `table`."""
    token = _get_period_token(table, grain, [])
    if table.timeline and _is_coarser_unit(token, table.timeline):
        return token
    return None


def _get_period_token(table: EncodedTable, grain: str, calendar_columns: list[str]) -> str:
    column_names = [name.lower() for name in (*(key.name for key in table.keys), *calendar_columns)]
    return tokenize_grain(grain, column_names)[-1].strip().lower()


def _is_coarser_unit(token: str, timeline: Timeline) -> bool:
    if token not in PERIOD_UNITS or timeline.period == NUMBERED_PERIOD:
        return False
    return timeline.is_finer_than(token)


def _parse_as_of(text: str) -> date:
    try:
        as_of = date.fromisoformat(text.strip())
    except ValueError:
        as_of = None
    # `fromisoformat` also accepts a week, such as 2026-W07, as its first day.
    if as_of is None or "W" in text:
        raise InputError(
            f"--as-of: '{text}' is not a date.",
            "Write the last day that the actuals cover as year, month and day: 2026-02-08.",
        )
    return as_of
