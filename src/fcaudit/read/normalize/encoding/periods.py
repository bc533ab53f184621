"""Parsing and validation of each table's periods and origins, and construction of its timeline."""

import os
from collections.abc import Mapping
from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

import polars as pl

from fcaudit.base import names
from fcaudit.base.errors import InputError
from fcaudit.data.timeline import (
    MICROSECONDS_PER_DAY,
    MICROSECONDS_PER_HOUR,
    MONTHS_PER_PERIOD,
    NUMBERED_PERIOD,
    ParsedPeriods,
    Timeline,
)
from fcaudit.read.normalize import fiscal
from fcaudit.read.normalize.encoding.lag_units import (
    build_label_timeline,
    build_unit_timeline,
    get_stated_lag_unit,
    is_coarser,
)
from fcaudit.read.normalize.encoding.lags import parse_lags
from fcaudit.read.normalize.loading import LoadedTable
from fcaudit.read.parse import dates
from fcaudit.read.parse.date_parts import DATE_PART_SEPARATOR, DATE_PART_WORDS, combine_date_parts
from fcaudit.read.parse.titles import split_measure_and_period
from fcaudit.read.schema.period_columns import PERIOD
lazy from fcaudit.data.calendar import Calendar
lazy from fcaudit.read.normalize.encoding.week_origins import parse_origins_of_weeks


class TablePeriods(NamedTuple):
    """The parsed distinct `periods` and `origins` of one table. Each is None if it has none."""

    periods: ParsedPeriods | None
    origins: ParsedPeriods | None


def parse_periods_by_table(
    tables: Mapping[str, LoadedTable], calendar: Calendar | None
) -> dict[str, TablePeriods]:
    """Return the periods and origins of `tables`, keyed like them by purpose.

    Fiscal labels are resolved with `calendar`, if given. Raises InputError for invalid periods,
    and for ambiguous or conflicting time zones.
    """
    periods_by_purpose = {
        purpose: _parse_table_periods(table)
        for purpose, table in tables.items()
        if purpose != "forecasts"
    }
    actual_periods = periods_by_purpose["actuals"].periods if "actuals" in tables else None
    periods_by_purpose["forecasts"] = _parse_table_periods(tables["forecasts"], actual_periods)
    all_periods = [periods for pair in periods_by_purpose.values() for periods in pair if periods]
    settings = tables["forecasts"].settings

    def resolve_fiscal_labels(periods: ParsedPeriods | None) -> ParsedPeriods | None:
        if periods and fiscal.has_fiscal_labels(periods):
            return fiscal.resolve_fiscal_periods(periods, all_periods, calendar, settings)
        return periods

    periods_by_purpose = {
        purpose: TablePeriods(resolve_fiscal_labels(periods), resolve_fiscal_labels(origins))
        for purpose, (periods, origins) in periods_by_purpose.items()
    }
    periods_by_name = {}
    for purpose, (periods, origins) in periods_by_purpose.items():
        if periods is None:
            continue
        table = tables[purpose]
        periods_by_name[table.name] = periods
        if any(file.is_time_zone_lost for _, file in table.files):
            _validate_dates_not_shifted(table.name, periods, "periods")
            # A forecast may really be made in the evening, so any time zone settles the origins.
            if (
                origins
                and not _has_time_zone_variable()
                and not _is_intraday(periods.local_times.drop_nulls().unique())
            ):
                _validate_dates_not_shifted(table.name, origins, "origins")
        elif periods.utc_offsets is not None and (periods.utc_offsets == 0).all():
            _validate_dates_not_shifted(table.name, periods, "periods", is_converted=False)
    _validate_time_zones_match(periods_by_name)
    return periods_by_purpose


def _parse_table_periods(
    table: LoadedTable, actual_periods: ParsedPeriods | None = None
) -> TablePeriods:
    roles = table.roles
    is_origin_plus_lag = bool(roles.period_source_columns) and not roles.date
    if is_origin_plus_lag and actual_periods:
        return _derive_periods_from_origins(table, Timeline.from_parsed_periods(actual_periods))
    if PERIOD not in table.distinct_values or is_origin_plus_lag:
        if roles.origin and table.purpose == "forecasts":
            if not any(item.rows for item in table.inputs):
                raise InputError(
                    f"{table.name} has no rows.", "It needs rows with an actual and a forecast."
                )
            choice: dict[str, str | list[str]] = {"date": roles.origin.name}
            if roles.lag:  # Each lag is then a series over the origins.
                choice["id"] = [column.name for column in (*roles.ids, roles.lag)]
            raise InputError(
                f"{table.name} has the origin '{roles.origin.name}' but no period.",
                "Name the period that is forecast with --date, or give a --lag column and "
                "--actuals-from.",
                [] if table.settings.actuals_from else [choice],
            )
        return TablePeriods(periods=None, origins=None)
    period_values = table.distinct_values[PERIOD]
    if len(roles.date) > 1:
        date_parts = [column.date_part for column in roles.date]
        period_values = combine_date_parts(period_values, date_parts)
    column_name = "+".join(column.name for column in roles.date)
    location = f"{table.name}, column '{column_name}'" if column_name else f"{table.name}, header"
    context = table.build_date_context(location, column_name)
    if roles.period_columns:
        _validate_header_period_order(table, context)
    if not roles.origin:
        return TablePeriods(periods=dates.parse_periods(period_values, context), origins=None)

    origin_values = table.distinct_values[roles.origin.internal_name]
    field_order = dates.detect_field_order(period_values) or dates.detect_field_order(origin_values)
    context = replace(context, field_order=field_order)
    periods = dates.parse_periods(period_values, context)
    origin_context = replace(
        context,
        column_name=roles.origin.name,
        location=f"{table.name}, column '{roles.origin.name}'",
    )
    if context.is_week_column:
        origins = parse_origins_of_weeks(table, periods, context, origin_context)
    else:
        origins = dates.parse_periods(origin_values, origin_context)
    return TablePeriods(periods, origins)


def _derive_periods_from_origins(table: LoadedTable, actual_timeline: Timeline) -> TablePeriods:
    """Compute each period as the origin plus the lag.

    The lag counts the periods of `actual_timeline`, unless it or the origin has another unit.
    """
    origin, lag = table.roles.period_source_columns
    context = table.build_date_context(f"{table.name}, column '{origin.name}'", origin.name)
    origin_values, lags = (
        table.distinct_values[PERIOD]
        .cast(pl.String)
        .str.split_exact(DATE_PART_SEPARATOR, 1)
        .struct.unnest()
    )
    origins = dates.parse_periods(table.distinct_values[origin.internal_name], context)
    lag_timeline = _choose_lag_timeline(table, origins, actual_timeline)
    # This validates the lags: an excessive one would give a period outside the range of dates.
    parse_lags(table, lag, lag_timeline)
    origin_indices = lag_timeline.get_period_indices(dates.parse_periods(origin_values, context))
    local_times = lag_timeline.get_start_times(origin_indices + lags.cast(pl.Int64, strict=False))
    explicit_period = None
    if actual_timeline.period == NUMBERED_PERIOD or is_coarser(lag_timeline, actual_timeline):
        explicit_period = lag_timeline.period
    elif lag_timeline is not actual_timeline:
        period_indices = actual_timeline.get_period_indices(ParsedPeriods(local_times))
        local_times = actual_timeline.get_start_times(period_indices)
    return TablePeriods(ParsedPeriods(local_times, explicit_period=explicit_period), origins)


def _choose_lag_timeline(
    table: LoadedTable, origins: ParsedPeriods, actual_timeline: Timeline
) -> Timeline:
    """Return the timeline whose periods the lags count, in a `table` without a period column."""
    if actual_timeline.period == NUMBERED_PERIOD:
        return actual_timeline
    label_timeline = build_label_timeline(origins)
    unit = get_stated_lag_unit(table)
    if label_timeline and unit in (None, label_timeline.period):
        return label_timeline if is_coarser(label_timeline, actual_timeline) else actual_timeline
    if unit is None:
        return actual_timeline
    unit_timeline = build_unit_timeline(unit, table.settings.week_start)
    if unit_timeline.days_per_period == actual_timeline.days_per_period:
        return actual_timeline
    if is_coarser(unit_timeline, actual_timeline) or label_timeline:
        raise InputError(
            f"{table.name} has no period column, and an origin plus a lag in {unit}s does not "
            "identify one period of the actuals.",
            "Add the period that is forecast, and name its column with --date.",
        )
    return unit_timeline


def _validate_header_period_order(table: LoadedTable, context: dates.DateParseContext) -> None:
    """Reject headers such as Nov, Dec, Jan, which sort wrongly without years, if order matters."""
    settings = table.settings
    needs_period_order = (
        settings.benchmark
        or settings.history
        or settings.scale == "scored"
        or "period" in settings.slice_names
    )
    if not needs_period_order:
        return
    header = pl.Series(
        [split_measure_and_period(column.name)[1] for column in table.roles.period_columns]
    ).unique(maintain_order=True)
    periods = dates.parse_periods(header, context)
    times = periods.local_times
    if periods.is_numbered and not (times.is_sorted() or times.is_sorted(descending=True)):
        raise InputError(
            f"{context.location}: the periods from '{header[0]}' to '{header[-1]}' have no years, "
            "so their order is unknown.",
            "Write them as Nov-25 or 2025-W51.",
        )


def _is_intraday(distinct_times: pl.Series) -> bool:
    return (distinct_times // MICROSECONDS_PER_DAY).n_unique() < len(distinct_times)


def _has_time_zone_variable() -> bool:
    return bool(os.environ.get("TZ") or os.environ.get("PGTZ"))


def _validate_dates_not_shifted(
    table_name: str, periods: ParsedPeriods, noun: str, *, is_converted: bool = True
) -> None:
    """Reject dates that may be local midnights, read from a source that drops their time zone.

    For example, midnight in Berlin is on the previous day in UTC. `is_converted` is false for
    text, to which the variable TZ does not apply.
    """
    times = periods.local_times.drop_nulls().unique()
    if periods.utc_offsets is None or not periods.utc_offsets.count() or _is_intraday(times):
        return
    time_of_day = times % MICROSECONDS_PER_DAY
    can_be_midnight = time_of_day > MICROSECONDS_PER_DAY // 2
    if not ((is_converted and _has_time_zone_variable()) or (periods.utc_offsets != 0).any()):
        # Midnight in New Zealand is 11:00 or 12:00 in UTC.
        can_be_midnight = time_of_day >= 11 * MICROSECONDS_PER_HOUR
    is_on_quarter_hour = times % (MICROSECONDS_PER_HOUR // 4) == 0
    ambiguous_times = times.filter(can_be_midnight & is_on_quarter_hour)
    if not ambiguous_times.is_empty():
        example = ambiguous_times.sort().cast(pl.Datetime("us"))[0]
        hint = (
            "Write the periods as dates, or with the UTC offset of their own time zone. If the "
            "dates are right as written, give a --date-format that spells out the offset, such as "
            "%Y-%m-%dT%H:%M:%SZ."
        )
        if is_converted:
            hint = (
                "Such times are stored in UTC. Set that zone in TZ (PGTZ for PostgreSQL), as in "
                "TZ=Europe/Berlin, or store dates."
            )
        raise InputError(
            f"{table_name} has {noun} such as {example:%Y-%m-%d %H:%M}, "
            "which may be the next day's midnight in another time zone.",
            hint,
        )


def _validate_time_zones_match(periods_by_name: Mapping[str, ParsedPeriods]) -> None:
    """Reject tables whose days start in different time zones. Intraday periods join by instant."""
    offsets = {
        name: periods.utc_offsets.drop_nulls()
        for name, periods in periods_by_name.items()
        if periods.utc_offsets is not None and periods.utc_offsets.count()
    }
    for left, right in combinations(offsets, 2):
        if set(offsets[left]) & set(offsets[right]):
            continue
        times_by_table = [
            periods_by_name[name].local_times.drop_nulls().unique() for name in (left, right)
        ]
        if all(map(_is_intraday, times_by_table)):
            continue
        if any((times % MICROSECONDS_PER_DAY != 0).any() for times in times_by_table):
            left_hours = offsets[left][0] / MICROSECONDS_PER_HOUR
            right_hours = offsets[right][0] / MICROSECONDS_PER_HOUR
            raise InputError(
                f"{left} is in UTC{left_hours:+g} and {right} in UTC{right_hours:+g}, "
                "so their days differ.",
                "Convert both to the time zone in which the days were counted.",
            )


def build_timelines(
    tables: Mapping[str, LoadedTable], periods_by_purpose: Mapping[str, TablePeriods]
) -> dict[str, Timeline]:
    """Return, by purpose, the timeline of each of `tables` with periods in `periods_by_purpose`."""
    timelines = {}
    for purpose, (periods, _) in periods_by_purpose.items():
        if periods is None:
            continue
        related_times = None
        if not periods.is_numbered:
            related_times = _collect_related_times(purpose, periods_by_purpose)
        timelines[purpose] = Timeline.from_parsed_periods(
            periods, related_times, _infer_period_from_column_names(tables[purpose])
        )
    return timelines


def _infer_period_from_column_names(table: LoadedTable) -> str | None:
    """Return the period unit that the names of the date columns contain, such as "week"."""
    tokens = {token for column in table.roles.date for token in names.tokenize_name(column.name)}
    tokens.discard("period")
    for period in ("week", *MONTHS_PER_PERIOD):
        if tokens & DATE_PART_WORDS[period]:
            return period
    return None


def _collect_related_times(
    purpose: str, periods_by_purpose: Mapping[str, TablePeriods]
) -> pl.Series | None:
    """Return a table's origins and the other tables' dates, which give a single date its unit."""
    related = []
    # The revision dates of actuals do not indicate the length of their periods.
    if purpose == "forecasts":
        related.append(periods_by_purpose[purpose].origins)
    related += [pair.periods for other, pair in periods_by_purpose.items() if other != purpose]
    times = [periods.local_times for periods in related if periods and not periods.is_numbered]
    return pl.concat(times) if times else None
