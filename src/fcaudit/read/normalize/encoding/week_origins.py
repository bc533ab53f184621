"""Parsing of the origins of weekly forecasts, where 2026-03 could be March or week 3."""

from dataclasses import replace

import polars as pl

from fcaudit.base.errors import InputError
from fcaudit.data.timeline import ParsedPeriods
from fcaudit.read.normalize.loading import LoadedTable
from fcaudit.read.parse import dates
from fcaudit.read.schema.period_columns import PERIOD
from fcaudit.settings.durations import list_column_units

YEAR_AND_NUMBER_PATTERN = r"^\s*(\d{4}[-/._ ]\d\d?|\d\d?[-/.]\d{4}|\d{6}(\.0)?)\s*$"


def parse_origins_of_weeks(
    table: LoadedTable,
    periods: ParsedPeriods,
    period_context: dates.DateParseContext,
    origin_context: dates.DateParseContext,
) -> ParsedPeriods:
    """Return the origins of `table`, whose `periods` are weeks, as parsed in `origin_context`.

    A year and a number are a month, unless the number exceeds 12 or the weeks of `period_context`
    are written the same way. In the latter case, the periods that each origin forecasts decide.
    """
    assert table.roles.origin is not None
    values = table.distinct_values[table.roles.origin.internal_name]
    origin_name = origin_context.column_name
    if list_column_units(origin_name, suffixes={}) == ["month"]:
        return dates.parse_periods(values, origin_context)
    week_context = replace(
        origin_context, column_name=f"{period_context.column_name} {origin_name}"
    )
    try:
        months = dates.parse_periods(values, origin_context)
    except InputError:
        return dates.parse_periods(values, week_context)
    has_same_format = (
        table.distinct_values[PERIOD].cast(pl.String).str.contains(YEAR_AND_NUMBER_PATTERN).any()
    )
    if months.explicit_period == "month" and not has_same_format:
        return months
    weeks = dates.parse_periods(values, week_context)
    if months.explicit_period != "month" or weeks.explicit_period != "week":
        return weeks
    month_range, week_range = (
        _compute_lead_range(table, periods, origins) for origins in (months, weeks)
    )
    return months if month_range < week_range else weeks


def _compute_lead_range(table: LoadedTable, periods: ParsedPeriods, origins: ParsedPeriods) -> int:
    """Return by how much the time from an origin to its first or last period varies, at least."""
    assert table.roles.origin is not None
    origin_time = table.map_distinct_values(table.roles.origin.internal_name, origins.local_times)
    lead = table.map_distinct_values(PERIOD, periods.local_times) - origin_time
    leads = table.frame.select(origin=origin_time, first=lead, last=lead).summarize(
        ["origin"], {"first": "min", "last": "max"}
    )
    columns = pl.col("first", "last")
    return int(leads.select(pl.min_horizontal(columns.max() - columns.min())).item() or 0)
