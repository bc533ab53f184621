"""Construction of the fiscal calendar, from the --calendar table or from --fiscal-year-start."""

import datetime
from collections.abc import Callable

import polars as pl

from fcaudit.base import limits, names
from fcaudit.base.errors import InputError
from fcaudit.data.calendar import Calendar
from fcaudit.data.timeline import MICROSECONDS_PER_DAY, NUMBERED_PERIOD, ParsedPeriods, Timeline
from fcaudit.read.parse import dates, labels, vocabulary
from fcaudit.read.parse.date_patterns import COMPACT_DATE_PATTERN, FISCAL_PREFIX, PERIOD_PATTERNS
from fcaudit.read.sources.columns import Column
from fcaudit.read.sources.source_table import SourceTable, read_entire_table
from fcaudit.report.results import Input
from fcaudit.settings.parsers import MONTHS
from fcaudit.settings.settings import Settings

END_DATE_TOKENS = frozenset({"end", "ending", "ends", "to", "until"})
MIN_FULL_DATE_LENGTH = 8  # Characters, as in 20260105.


def read_calendar(table: SourceTable) -> Calendar:
    """Read the --calendar `table`: a date column, and any number of label columns.

    Raises InputError if it has no dates, or assigns one date to two periods.
    """
    columns, rows = read_entire_table(table)
    date_column = _find_date_column(table, rows)
    context = _build_parse_context(table, date_column)
    periods = dates.parse_periods(rows[date_column.internal_name], context)
    times = periods.local_times
    if not times.count():
        raise InputError(
            f"{table.name} has no dates.", "The --calendar table needs a column of them."
        )
    if not periods.is_numbered:
        times = _truncate_to_day(times)
        rows, times = _expand_date_ranges(rows, times, date_column, columns, context)
    labels_by_column = {
        column.name: labels.normalize_labels(rows[column.internal_name])
        for column in columns
        if column is not date_column
    }
    # The label columns are numbered, so that none can collide with "time".
    label_columns = {str(index): values for index, values in enumerate(labels_by_column.values())}
    entries = (
        pl.DataFrame({"time": times, **label_columns}).drop_nulls("time").unique().sort("time")
    )
    timeline = Timeline.from_parsed_periods(
        ParsedPeriods(entries["time"], explicit_period=periods.explicit_period)
    )
    _validate_unique_dates(table.name, entries["time"], timeline)
    return Calendar(
        name=table.name,
        labels=dict(zip(labels_by_column, entries.get_columns()[1:], strict=True)),
        timeline=timeline,
        input=Input(path=table.name, rows=rows.height, role="calendar", notes=[]),
    )


def _build_parse_context(table: SourceTable, column: Column) -> dates.DateParseContext:
    location = f"{table.name}, column '{column.name}'"
    return table.build_date_context(location, column.name)


def _find_date_column(table: SourceTable, rows: pl.DataFrame) -> Column:
    """Return the column of `table` that dates its `rows`. Raises InputError if there is none.

    It is the one with the most distinct values. Ties go to days, and then to the earliest dates.
    """
    expected_name = names.normalize_name(table.settings.date or "date")
    has_days = any(map(_has_days, table.columns))
    predicates_by_priority: list[Callable[[Column], bool]] = [
        lambda column: names.normalize_name(column.name) == expected_name,
        _has_full_dates,
        lambda column: names.normalize_name(column.name) in vocabulary.DATE_NAMES,
    ]
    columns = [
        column
        for column in table.columns
        if column.internal_name in rows and not (has_days and _has_fiscal_labels(column))
    ]

    def get_rank(column: Column) -> tuple[int, bool]:
        return rows[column.internal_name].drop_nulls().n_unique(), _has_days(column)

    for predicate in predicates_by_priority:
        if candidates := [column for column in columns if predicate(column)]:
            best_rank = max(map(get_rank, candidates))
            candidates = [column for column in candidates if get_rank(column) == best_rank]
            return _select_start_column(table, rows, candidates)
    raise InputError(
        f"{table.name} has no column of dates.", "The --calendar table needs one, named date."
    )


def _select_start_column(table: SourceTable, rows: pl.DataFrame, columns: list[Column]) -> Column:
    """Return the one of `columns` that is not named as an end, and has the earliest dates."""
    columns = [column for column in columns if not _has_end_date_name(column)] or columns
    if len(columns) == 1 or not _has_days(columns[0]):
        return columns[0]

    def get_first_time(column: Column) -> int:
        periods = dates.parse_periods(
            rows[column.internal_name], _build_parse_context(table, column)
        )
        return min(periods.local_times.drop_nulls(), default=0)

    return min(columns, key=get_first_time)


def _has_days(column: Column) -> bool:
    """Return whether the values of `column` are days, and not labels of longer periods."""
    values = column.distinct_values
    if values.is_empty():
        return False
    if column.value_type != "dates":
        return bool(values.str.contains(f"^{COMPACT_DATE_PATTERN}$").all())
    return set(dates.infer_period_kinds(values)) == {"day"}


def _has_fiscal_labels(column: Column) -> bool:
    if column.value_type != "dates" or _has_days(column):
        return False
    if names.has_any_token(column.name, vocabulary.FISCAL_WORDS):
        return True
    values = column.distinct_values.str.strip_chars().str.to_lowercase()
    return any(
        values.str.contains(f"^(?:{pattern})$").any()
        for period, pattern in PERIOD_PATTERNS
        if period.startswith(FISCAL_PREFIX)
    )


def _has_full_dates(column: Column) -> bool:
    if _has_days(column):
        return True
    if column.value_type != "dates":
        return False
    return (column.distinct_values.str.len_chars() >= MIN_FULL_DATE_LENGTH).all()


def _has_end_date_name(column: Column) -> bool:
    return names.has_any_token(column.name, END_DATE_TOKENS)


def _truncate_to_day(times: pl.Series) -> pl.Series:
    return times // MICROSECONDS_PER_DAY * MICROSECONDS_PER_DAY


def _are_range_ends(
    values: pl.Series, start_times: pl.Series, context: dates.DateParseContext
) -> bool:
    """Return whether each of the dates `values` is the day before the next of `start_times`."""
    end_times = _truncate_to_day(dates.parse_periods(values, context).local_times)
    ranges = pl.DataFrame({"start": start_times, "end": end_times}).drop_nulls().sort("start")
    gaps = ranges["start"].shift(-1) - ranges["end"]
    return bool((gaps == MICROSECONDS_PER_DAY).all() and (ranges["end"] > ranges["start"]).all())


def _expand_date_ranges(
    rows: pl.DataFrame,
    times: pl.Series,
    date_column: Column,
    columns: list[Column],
    context: dates.DateParseContext,
) -> tuple[pl.DataFrame, pl.Series]:
    """Return `rows` and their `times` with one row per day, if each row is a range of dates.

    A range has a start and an end column, or is a week that `date_column` dates by its last day.
    """
    is_daily = (times.drop_nulls().unique().sort().diff() == MICROSECONDS_PER_DAY).any()
    if is_daily:
        return rows, times
    day_columns = [column for column in columns if _has_days(column)]
    date_columns = [column for column in columns if column.value_type == "dates"] + day_columns
    end_columns = [column for column in date_columns if _has_end_date_name(column)] or [
        column
        for column in day_columns
        if column is not date_column and _are_range_ends(rows[column.internal_name], times, context)
    ]
    if not end_columns:
        return rows, times
    end_periods = dates.parse_periods(rows[end_columns[0].internal_name], context)
    first_days, last_days = times, _truncate_to_day(end_periods.local_times)
    if date_column in end_columns:
        if Timeline.from_parsed_periods(ParsedPeriods(last_days)).period != "week":
            return rows, times
        first_days = last_days - 6 * MICROSECONDS_PER_DAY
    if last_days.count():
        last_day = last_days.cast(pl.Datetime("us")).dt.date().max()
        limits.validate_limit(
            limits.MAX_CALENDAR_DAYS,
            int(((last_days - first_days) // MICROSECONDS_PER_DAY + 1).clip(0).sum()),
            f"days in the ranges of {context.location}, which end on {last_day!s}",
            "Give each period its real last day.",
        )
    days = pl.int_ranges(pl.lit(first_days), pl.lit(last_days + 1), MICROSECONDS_PER_DAY)
    rows = rows.with_columns(days.alias("day")).explode("day")
    return rows, rows["day"]


def _validate_unique_dates(table_name: str, times: pl.Series, timeline: Timeline) -> None:
    duplicates = times.filter(times.is_duplicated())
    if not duplicates.is_empty():
        period_index = timeline.get_period_indices(ParsedPeriods(duplicates))[0]
        raise InputError(
            f"{table_name} puts {timeline.format_period(period_index)} in two periods.",
            "Keep one row for each date in the --calendar table.",
        )


def resolve_calendar(
    timeline: Timeline | None, calendar: Calendar | None, settings: Settings
) -> Calendar | None:
    """Return `calendar`, or else the calendar of `settings.fiscal_year_start`, or None.

    Raises InputError if `calendar` is incompatible with the forecasts' `timeline`.
    """
    if timeline is None:
        if calendar:
            raise InputError(
                "--calendar needs forecasts that have dates.", "Name their column with --date."
            )
        return None
    is_dated_by_calendar = timeline.fiscal and timeline.fiscal.calendar_column
    is_numbered = timeline.period == NUMBERED_PERIOD and not is_dated_by_calendar
    if calendar:
        if (calendar.timeline.period == NUMBERED_PERIOD) != is_numbered:
            raise InputError(
                f"The dates of {calendar.name} are not of the forecasts' kind.",
                "Write both the same way.",
            )
        return calendar
    if is_numbered or not settings.fiscal_year_start:
        return None
    return _build_monthly_calendar(settings.fiscal_year_start)


def _build_monthly_calendar(fiscal_year_start: str) -> Calendar:
    """Return a calendar whose years start in the month `fiscal_year_start`.

    A fiscal year is named after the calendar year in which it ends.
    """
    months = pl.date_range(datetime.date(1971, 1, 1), datetime.date(2068, 12, 1), "1mo", eager=True)
    shifted_months = months.dt.offset_by(f"{-MONTHS.index(fiscal_year_start) % 12}mo")
    years, month_numbers = shifted_months.dt.to_string("FY%y"), shifted_months.dt.month()
    start_times = months.cast(pl.Int64) * MICROSECONDS_PER_DAY
    return Calendar(
        name="of --fiscal-year-start",
        labels={
            "fiscal_period": years + " P" + month_numbers.cast(pl.String).str.zfill(2),
            "fiscal_quarter": years + " Q" + ((month_numbers + 2) // 3).cast(pl.String),
            "fiscal_year": years,
        },
        timeline=Timeline.from_parsed_periods(ParsedPeriods(start_times, explicit_period="month")),
        input=None,
    )
