"""The local hour that occurs twice when the clocks go back, in timestamps without a UTC offset.

Its rows become two periods. The timestamps get offsets from an arbitrary zero, so the timeline
counts elapsed time, as it does for timestamps with real offsets.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import polars as pl

from fcaudit.base.errors import InputError
from fcaudit.data.timeline import (
    MICROSECONDS_PER_DAY,
    MICROSECONDS_PER_HOUR,
    MICROSECONDS_PER_MINUTE,
    ParsedPeriods,
)
from fcaudit.engine import compute_common_step
from fcaudit.read.normalize.encoding.periods import TablePeriods
from fcaudit.read.normalize.loading import LoadedTable
from fcaudit.read.schema.period_columns import PERIOD
from fcaudit.read.schema.table import ARGUMENT_COLUMN

TIME = "local time"
ROW_INDEX = "row index"
SUNDAY = 7
# The clocks change between 23:00 on Saturday and 05:00 on Sunday, in labels of an interval's start
# or end. The rows within this margin show whether the adjacent hours are unique and in order.
MARGIN_HOURS = 2
CHANGE_HOURS = (-1, 4)
# The Sundays, as 100 × month + day: Australia, New Zealand and Chile; Europe; North America.
FALL_BACK_DATES = ((401, 408), (1025, 1031), (1101, 1107))
MIDNIGHT_FALL_BACK_DATES = ((215, 226), (322, 328))  # Brazil and Paraguay, at 23:00 only.
SPRING_FORWARD_DATES = ((308, 407), (901, 1021))
OFFSET_HINT = "Write the times with their UTC offset, as in 02:00+01:00, or in UTC."


class RepeatedHour(NamedTuple):
    """An hour that every series of a table has twice."""

    start_time: int
    second_row_indices: pl.Series  # The rows of the later of the two hours.
    is_copy: bool  # The two hours have equal values, of which some are not zero.


def split_repeated_hours(
    tables: Mapping[str, LoadedTable], periods_by_purpose: Mapping[str, TablePeriods]
) -> tuple[dict[str, LoadedTable], dict[str, TablePeriods], list[str]]:
    """Return `tables` and `periods_by_purpose` with each repeated hour as two, and report notes.

    Raises InputError if such rows could also be duplicates, unless --duplicates is given.
    """
    tables, periods_by_purpose = dict(tables), dict(periods_by_purpose)
    times_by_purpose = {
        purpose: periods.local_times
        for purpose, (periods, _) in periods_by_purpose.items()
        if periods and _is_naive_hourly(periods)
    }
    try:
        hours_by_purpose = {
            purpose: _find_repeated_hours(tables[purpose], times)
            for purpose, times in times_by_purpose.items()
        }
        start_times = sorted(
            {hour.start_time for hours in hours_by_purpose.values() for hour in hours}
        )
        for start_time in start_times:
            _validate_tables_agree(tables, periods_by_purpose, hours_by_purpose, start_time)
    except InputError:
        if tables["forecasts"].settings.duplicates is None:
            raise
        start_times = []
    if not start_times:
        return tables, periods_by_purpose, []
    skip_times = _find_skipped_hour_ends(pl.concat(times_by_purpose.values()))
    for purpose, times in times_by_purpose.items():
        tables[purpose], periods = _split_table(
            tables[purpose], times, hours_by_purpose[purpose], pl.Series(start_times), skip_times
        )
        periods_by_purpose[purpose] = periods_by_purpose[purpose]._replace(periods=periods)
    notes = [
        f"The hour from {_format_time(time)} repeats as the clocks go back, and is two hours."
        for time in start_times
    ]
    return tables, periods_by_purpose, notes


def _format_time(local_time: int) -> str:
    return f"{pl.Series([local_time]).cast(pl.Datetime('us'))[0]:%Y-%m-%d %H:%M}"


def _compute_step(times: pl.Series) -> int:
    return compute_common_step(times.drop_nulls().unique().sort())


def _is_naive_hourly(periods: ParsedPeriods) -> bool:
    """Return whether `periods` have no UTC offsets, and a step of whole minutes up to an hour."""
    if periods.explicit_period or periods.utc_offsets is not None:
        return False
    if periods.local_times.drop_nulls().n_unique() < 2:
        return False
    step = _compute_step(periods.local_times)
    return step >= MICROSECONDS_PER_MINUTE and MICROSECONDS_PER_HOUR % step == 0


def _get_nearest_day(time: pl.Expr) -> pl.Expr:
    """Return the day, since 1970, whose starting midnight is nearest to `time`."""
    return (time + MICROSECONDS_PER_DAY // 2) // MICROSECONDS_PER_DAY


def _is_on_sunday_night(
    date_ranges: tuple[tuple[int, int], ...], hours: tuple[int, int], margin_hours: int
) -> pl.Expr:
    """Return whether TIME is within `margin_hours` of `hours` of a Sunday in `date_ranges`."""
    day = _get_nearest_day(pl.col(TIME))
    hour = pl.col(TIME) // MICROSECONDS_PER_HOUR - 24 * day
    date = day.cast(pl.Date)
    month_and_day = date.dt.month().cast(pl.Int32) * 100 + date.dt.day()
    return (
        (date.dt.weekday() == SUNDAY)
        & hour.is_between(hours[0] - margin_hours, hours[1] + margin_hours)
        & pl.any_horizontal(month_and_day.is_between(*dates) for dates in date_ranges)
    )


def _is_fall_back_time(margin_hours: int = 0) -> pl.Expr:
    is_at_midnight = _is_on_sunday_night(MIDNIGHT_FALL_BACK_DATES, (-1, -1), margin_hours)
    return is_at_midnight | _is_on_sunday_night(FALL_BACK_DATES, CHANGE_HOURS, margin_hours)


def _get_series_columns(table: LoadedTable) -> list[str]:
    """Return the columns of `table.frame` that identify a row together with its period."""
    roles = table.roles
    keys = [*roles.ids, roles.origin or roles.lag, roles.model, roles.quantile, roles.output_type]
    columns = [key.internal_name for key in keys if key]
    return [name for name in (*columns, ARGUMENT_COLUMN) if name in table.frame.schema]


def _find_repeated_hours(table: LoadedTable, times: pl.Series) -> list[RepeatedHour]:
    """Return the repeated hours of `table`, whose distinct periods have the local `times`."""
    night_times = times.to_frame(TIME).select(pl.when(_is_fall_back_time(MARGIN_HOURS)).then(TIME))
    if not table.roles.date or not night_times[TIME].count():
        return []
    time = table.map_distinct_values(PERIOD, night_times[TIME]).alias(TIME)
    series_columns = _get_series_columns(table)
    duplicates = (
        table.frame.select(*series_columns, time)
        .filter(pl.col(TIME).is_not_null())
        .group_by([*series_columns, TIME], {"rows": "len"})
        .filter(pl.col("rows") > 1)
    )
    if duplicates.get_first_row() is None:
        return []
    label_columns = {*table.distinct_values, *(key.internal_name for key in table.roles.date)}
    value_columns = [name for name in table.frame.schema if name not in label_columns]
    rows = (
        table.frame.with_row_index(ROW_INDEX)
        .select(
            ROW_INDEX,
            time,
            series=pl.struct(series_columns) if series_columns else pl.lit(0),
            values=pl.concat_list(pl.col(value_columns).cast(pl.Float64)),
        )
        .filter(pl.col(TIME).is_not_null())
        .collect()
        .sort(ROW_INDEX)
    )
    nights = rows.with_columns(night=_get_nearest_day(pl.col(TIME))).partition_by("night")
    step = _compute_step(times)
    return [hour for night in nights if (hour := _find_repeated_hour(table.name, night, step))]


def _find_repeated_hour(table_name: str, rows: pl.DataFrame, step: int) -> RepeatedHour | None:
    """Return the repeated hour in one night's `rows`, which are in file order and `step` apart.

    Returns None if no row repeats, or if rows repeat outside one hour of a clock change.
    """
    rows = rows.with_columns(count=pl.len().over("series", TIME))
    repeated_rows = rows.filter(pl.col("count") > 1)
    repeated_times = repeated_rows[TIME].unique().sort()
    if repeated_rows.is_empty() or repeated_times[-1] - repeated_times[0] >= MICROSECONDS_PER_HOUR:
        return None
    if not repeated_rows.select(_is_fall_back_time().all()).item():
        return None
    start_time = repeated_times[0]
    hour_offset = ((pl.col(TIME) - start_time) // MICROSECONDS_PER_HOUR).sign()
    order = rows.group_by("series").agg(
        is_ascending=(hour_offset.diff() >= 0).all(), is_descending=(hour_offset.diff() <= 0).all()
    )
    hour_rows = rows.filter(hour_offset == 0)
    if (hour_rows["count"] != 2).any() or len(repeated_times) * step != MICROSECONDS_PER_HOUR:
        reason = "not every series has that whole hour exactly twice"
        raise _build_ambiguity_error(table_name, start_time, reason)
    if not (order["is_ascending"].all() or order["is_descending"].all()):
        raise _build_ambiguity_error(table_name, start_time, "its rows are not in order of time")
    pairs = hour_rows.group_by("series", TIME).agg(
        second_row=pl.last(ROW_INDEX) if order["is_ascending"].all() else pl.first(ROW_INDEX),
        is_copy=pl.first("values").eq_missing(pl.last("values")),
    )
    # Solar output, for example, is zero in both hours.
    has_nonzero_value = (hour_rows["values"].explode().fill_nan(None) != 0).any()
    return RepeatedHour(
        start_time, pairs["second_row"], pairs["is_copy"].all() and has_nonzero_value
    )


def _build_ambiguity_error(table_name: str, start_time: int, reason: str) -> InputError:
    return InputError(
        f"{table_name} repeats {_format_time(start_time)}, which may be a clock change or a "
        f"duplicate: {reason}.",
        f"{OFFSET_HINT} If a row is a duplicate, delete it.",
    )


def _validate_tables_agree(
    tables: Mapping[str, LoadedTable],
    periods_by_purpose: Mapping[str, TablePeriods],
    hours_by_purpose: Mapping[str, list[RepeatedHour]],
    start_time: int,
) -> None:
    """Raise InputError unless all `tables` with the hour from `start_time` have it as two hours."""
    repeats = {
        purpose: hour
        for purpose, hours in hours_by_purpose.items()
        for hour in hours
        if hour.start_time == start_time
    }
    table_name = tables[next(iter(repeats))].name
    if all(hour.is_copy for hour in repeats.values()):
        raise _build_ambiguity_error(table_name, start_time, "the rows are exact copies")
    problem = f"{table_name} repeats {_format_time(start_time)} as the clocks go back"
    for purpose, (periods, origins) in periods_by_purpose.items():
        other_name = tables[purpose].name
        if any(parsed and parsed.utc_offsets is not None for parsed in (periods, origins)):
            raise InputError(
                f"{problem}, with no UTC offset, and other times in {other_name} have one.",
                OFFSET_HINT,
            )
        if periods is None or purpose in repeats or purpose not in hours_by_purpose:
            continue
        if ((periods.local_times - start_time) // MICROSECONDS_PER_HOUR == 0).any():
            raise InputError(
                f"{problem}, and {other_name} has that hour once, so it could be either or both.",
                OFFSET_HINT,
            )


def _find_skipped_hour_ends(times: pl.Series) -> pl.Series:
    """Return each of `times` that follows an hour that is missing as the clocks go forward."""
    follows_gap = pl.col(TIME).diff() == _compute_step(times) + MICROSECONDS_PER_HOUR
    sorted_times = times.drop_nulls().unique().sort().to_frame(TIME)
    is_spring_night = _is_on_sunday_night(SPRING_FORWARD_DATES, CHANGE_HOURS, 1)
    return sorted_times.filter(follows_gap & is_spring_night)[TIME]


def _split_table(
    table: LoadedTable,
    times: pl.Series,
    hours: list[RepeatedHour],
    start_times: pl.Series,
    skip_times: pl.Series,
) -> tuple[LoadedTable, ParsedPeriods]:
    """Return `table` with new periods for its repeated `hours`, and all its periods with offsets.

    `times` are those of its distinct periods. `start_times` and `skip_times` are the sorted times
    at which the clocks of any table go back and forward.
    """

    def count_changes(change_times: pl.Series) -> pl.Series:
        return change_times.search_sorted(times.fill_null(0), side="right").cast(pl.Int64)

    skipped_count = count_changes(skip_times)
    first_offsets = skipped_count - count_changes(start_times + MICROSECONDS_PER_HOUR)
    second_offsets = skipped_count - count_changes(start_times)
    if not hours:
        return table, ParsedPeriods(times, first_offsets * MICROSECONDS_PER_HOUR)
    is_repeated = first_offsets != second_offsets
    # The second occurrences are numbered after the existing periods.
    first_codes = pl.int_range(len(times), eager=True)
    second_codes = is_repeated.cum_sum().cast(pl.Int64) + (len(times) - 1)
    second_rows = pl.concat([hour.second_row_indices for hour in hours])
    code = (
        pl.when(pl.col(ROW_INDEX).is_in(second_rows.implode()))
        .then(table.map_distinct_values(PERIOD, second_codes))
        .otherwise(table.map_distinct_values(PERIOD, first_codes))
    )
    frame = table.frame.with_row_index(ROW_INDEX).with_columns(code.alias(PERIOD))
    periods = ParsedPeriods(
        pl.concat([times, times.filter(is_repeated)]),
        pl.concat([first_offsets, second_offsets.filter(is_repeated)]) * MICROSECONDS_PER_HOUR,
    )
    codes = pl.int_range(len(periods.local_times), eager=True)
    split_table = replace(
        table,
        frame=frame.select(pl.exclude(ROW_INDEX)).materialize(),
        distinct_values=table.distinct_values | {PERIOD: codes},
    )
    return split_table, periods
