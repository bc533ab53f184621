"""Mapping of the periods of an --attributes table to those of the table that it is joined to."""

from dataclasses import replace

import polars as pl

from fcaudit.base import names
from fcaudit.base.errors import InputError
from fcaudit.data.calendar import Calendar
from fcaudit.data.columns import PERIOD_INDEX
from fcaudit.data.tables import EncodedTable
from fcaudit.data.timeline import (
    MICROSECONDS_PER_DAY,
    MONTHS_PER_PERIOD,
    NUMBERED_PERIOD,
    ParsedPeriods,
    Timeline,
)
from fcaudit.read.join.period_alignment import align_periods
from fcaudit.read.normalize.loading import LoadedTable
from fcaudit.read.parse.date_parts import DATE_PART_WORDS
from fcaudit.settings.settings import Settings

ATTRIBUTE_PERIOD = "attribute period"


def build_attribute_timeline(
    table: LoadedTable, periods: ParsedPeriods, forecast_timeline: Timeline | None
) -> Timeline:
    """Return the timeline of `periods`, those of the attributes `table`.

    A promotion calendar is sparse, so the spacing of its dates does not give their unit. The format
    or the column name does. Other dates are days, unless `forecast_timeline` is weekly.
    """
    if periods.explicit_period:
        return Timeline.from_parsed_periods(periods)
    tokens = {token for column in table.roles.date for token in names.tokenize_name(column.name)}
    tokens.discard("period")
    units = ("day", "week", *MONTHS_PER_PERIOD)
    unit = next((unit for unit in units if tokens & DATE_PART_WORDS[unit]), None)
    if unit is None and forecast_timeline and forecast_timeline.period == "week":
        midnights = periods.local_times // MICROSECONDS_PER_DAY * MICROSECONDS_PER_DAY
        if (midnights % forecast_timeline.stride == forecast_timeline.anchor).all():
            unit = "week"
        elif Timeline.from_parsed_periods(periods).period in MONTHS_PER_PERIOD:
            unit = "month"
    return Timeline.from_parsed_periods(replace(periods, explicit_period=unit or "day"))


def map_attribute_periods(
    attributes: EncodedTable, table: EncodedTable, settings: Settings, calendar: Calendar | None
) -> pl.DataFrame:
    """Return each ATTRIBUTE_PERIOD of `attributes` with each PERIOD_INDEX of `table` that it meets.

    `settings` and `calendar` are as in `align_periods`. Raises InputError if only one of the two
    tables has dates.
    """
    source, target = attributes.timeline, table.timeline
    assert source is not None and target is not None
    if (source.period == NUMBERED_PERIOD) != (target.period == NUMBERED_PERIOD):
        numbered = source if source.period == NUMBERED_PERIOD else target
        if not (numbered.fiscal and numbered.fiscal.calendar_column):
            raise InputError(
                f"Of {attributes.name} and {table.name}, one has dates, and the other has period "
                "numbers.",
                "Write the periods the same way in both.",
            )
        is_source_coarser = numbered is source
    else:
        is_source_coarser = (source.days_per_period or 0) > (target.days_per_period or 0)
    source_indices, target_indices = source.period_indices, target.period_indices
    if not is_source_coarser:
        target_indices = align_periods(target, source, settings, calendar).period_indices
    elif source.period in MONTHS_PER_PERIOD and not source.fiscal:
        # A week belongs to the same month as it does in a grain.
        source_indices = target.convert_period_indices(
            source.period, target_indices, settings.week_start
        )
    else:
        # Weeks of a sparse table that are four weeks apart are single weeks, not fiscal periods.
        source = replace(source, uses_iso_weeks=True)
        source_indices = align_periods(source, target, settings, calendar).period_indices
    return pl.DataFrame({ATTRIBUTE_PERIOD: source_indices, PERIOD_INDEX: target_indices})
