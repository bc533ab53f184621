"""Parsing of dates and periods. Every function expects the distinct values of a column."""

import re

import polars as pl

from fcaudit.base import names
from fcaudit.base.errors import InputError
from fcaudit.data.timeline import (
    MICROSECONDS_PER_DAY,
    MICROSECONDS_PER_HOUR,
    MICROSECONDS_PER_SECOND,
    NUMBERED_PERIOD,
    ParsedPeriods,
)
from fcaudit.read.parse.date_fields import DateParseContext as DateParseContext
from fcaudit.read.parse.date_fields import convert_fields, infer_field_order
from fcaudit.read.parse.date_patterns import (
    AMBIGUOUS_DATE_PATTERN,
    COMPACT_DATE_PATTERN,
    FISCAL_PREFIX,
    PERIOD_PATTERNS,
    RANGE_END_PATTERN,
    TIME_OF_DAY_PATTERN,
    WEEKDAY_PATTERN,
)
from fcaudit.read.parse.numbers import is_null_token

UNIX_EPOCH_SERIAL_BY_BASE_YEAR = {1900: 25_569, 1904: 24_107}
EXCEL_SERIAL_RANGE = (20_000, 80_000)
MAX_EXACT_FLOAT_INTEGER = 2**53
# Integers in columns with these names are period numbers, even if they resemble years or months.
COUNTER_NAMES = ("t", "step", "index", "h")
# 12.2026 and 2026.12 are months, although they can be cast to floats.
DECIMAL_MONTH_PATTERN = r"^(0?\d\d?\.\d{4}|\d{4}\.\d[1-9]|\d{4}\.10)$"
SUPPORTED_FORMATS_HINT = (
    "ISO dates, 31.12.2026, 2026-12, Dec-26, 2026-W53, 2026Q4 and plain numbers are read as they "
    "are."
)


def is_total_label(values: pl.Series) -> pl.Series:
    """Return a mask of the `values` that are labels such as "Total" or "2026 Total"."""
    if values.dtype.is_numeric() or values.dtype.is_temporal():
        return pl.repeat(False, len(values), eager=True)
    return values.cast(pl.String).str.contains(r"(?i)\b(sub)?totals?\b").fill_null(False)


def parse_periods(values: pl.Series, context: DateParseContext) -> ParsedPeriods:
    """Return the period of each of `values`, with null for an empty value or a total label.

    Raises InputError, at `context.location`, for invalid or ambiguous values and mixed kinds.
    """
    dtype = values.dtype
    if isinstance(dtype, pl.Datetime):
        utc_times = values.dt.epoch("us")
        local_times = values.dt.replace_time_zone(None).dt.epoch("us")
        return ParsedPeriods(local_times, local_times - utc_times if dtype.time_zone else None)
    if dtype == pl.Date:
        return ParsedPeriods(values.cast(pl.Int64) * MICROSECONDS_PER_DAY)
    if dtype.is_numeric():
        return _parse_numeric_periods(values.cast(pl.Float64).fill_nan(None), context)
    text = _normalize_period_text(values)
    numbers = text.cast(pl.Float64, strict=False)
    if numbers.count() == text.count() and not text.str.contains(DECIMAL_MONTH_PATTERN).all():
        return _parse_numeric_periods(numbers, context)
    return _parse_text_periods(text, values, context)


def detect_field_order(values: pl.Series) -> str | None:
    """Return "day-first" or "month-first" if `values` prove that order, and otherwise None."""
    if values.dtype.is_numeric() or values.dtype.is_temporal():
        return None
    dates = _strip_time_and_weekday(_normalize_period_text(values))
    return infer_field_order(_extract_fields(dates, AMBIGUOUS_DATE_PATTERN))


def is_date_like(values: pl.Series) -> pl.Series:
    """Return a mask of the `values` that have a calendar format. Plain numbers do not."""
    patterns = [
        pattern
        for period, pattern in PERIOD_PATTERNS
        if period != NUMBERED_PERIOD and pattern != COMPACT_DATE_PATTERN
    ]
    # A regular expression cannot repeat a group name.
    combined_pattern = re.sub(r"\?<\w+>", "", "|".join([*patterns, AMBIGUOUS_DATE_PATTERN]))
    text = _normalize_period_text(values)
    is_decimal_month = text.str.contains(r"^(0?\d\d\.20\d\d|20\d\d\.(0\d|1[012]))$")
    is_decimal_number = text.str.contains(r"^\d+\.\d+$") & ~is_decimal_month
    has_calendar_format = _strip_time_and_weekday(text).str.contains(f"^(?:{combined_pattern})$")
    return (has_calendar_format & ~is_decimal_number).fill_null(False)


def infer_period_kinds(values: pl.Series) -> list[str]:
    """Return the period kind that the format of each of `values` implies, by default "day".

    A fiscal kind is given as its calendar kind, and "month or week" as "month".
    """
    dates = _strip_time_and_weekday(_normalize_period_text(values)).to_frame("text")
    kinds = (
        pl.when(pl.col("text").str.contains(f"^(?:{pattern})$")).then(
            pl.lit(period.removeprefix(FISCAL_PREFIX).split()[0])
        )
        for period, pattern in PERIOD_PATTERNS
        if period != NUMBERED_PERIOD
    )
    return dates.select(pl.coalesce(*kinds, pl.lit("day"))).to_series().to_list()


def _normalize_period_text(values: pl.Series) -> pl.Series:
    """Return `values` in lowercase, with null for empty values and totals, and ranges as starts."""
    text = values.cast(pl.String).str.normalize("NFKC").str.strip_chars().str.to_lowercase()
    is_empty = is_null_token(text) | is_total_label(text) | (text == "nat")
    text = text.set(is_empty.fill_null(True), None)
    # Chinese, Japanese and Korean follow the year, the month and the day with a word.
    text = text.str.replace(r"^(\d{4}) ?[年년] ?(\d\d?) ?[月월] ?(\d\d?) ?[日일]", "$1-$2-$3")
    text = text.str.replace(r"^(\d{4}) ?[年년] ?(\d\d?) ?[月월]$", "$1-m$2")
    return text.str.replace(r"^(.*\d{4}.*?)" + RANGE_END_PATTERN, "$1")


def _strip_time_and_weekday(text: pl.Series) -> pl.Series:
    return text.str.replace(TIME_OF_DAY_PATTERN, "").str.replace(WEEKDAY_PATTERN, "")


def _extract_fields(text: pl.Series, pattern: str) -> pl.DataFrame:
    return text.str.extract_groups(f"^(?:{pattern})$").struct.unnest()


def _parse_numeric_periods(numbers: pl.Series, context: DateParseContext) -> ParsedPeriods:
    """Parse `numbers` in the format that their range implies, or else as period numbers."""

    def is_in_range(minimum: float, maximum: float) -> bool:
        return numbers.count() > 0 and bool(numbers.is_between(minimum, maximum).all())

    is_integer = (numbers == numbers.floor()) & (numbers.abs() < MAX_EXACT_FLOAT_INTEGER)
    has_only_integers = bool(is_integer.all())
    is_counter = (
        context.date_format == "number"
        or names.normalize_name(context.column_name) in COUNTER_NAMES
    )
    if has_only_integers and context.date_format != "number":
        integers = numbers.cast(pl.Int64)
        if is_in_range(19000101, 20991231) or (
            _has_strptime_format(context) and is_in_range(1e4, 1e14)
        ):
            return _parse_text_periods(integers.cast(pl.String), integers, context)
        if is_in_range(190001, 209953) and not is_counter:  # A year, then a month or a week.
            text = (integers // 100).cast(pl.String) + "-" + (integers % 100).cast(pl.String)
            return _parse_text_periods(text, integers, context)
        if is_in_range(1900, 2100) and not is_counter:
            return _parse_text_periods("cy" + integers.cast(pl.String), integers, context)
        for ticks_per_second in (1, 1000):  # Unix time in seconds or milliseconds.
            if is_in_range(5e8 * ticks_per_second, 4e9 * ticks_per_second):
                return ParsedPeriods(integers * (MICROSECONDS_PER_SECOND // ticks_per_second))
    if is_in_range(*EXCEL_SERIAL_RANGE) and not is_counter:
        seconds_per_day = MICROSECONDS_PER_DAY // MICROSECONDS_PER_SECOND
        seconds = ((numbers - _get_unix_epoch_serial(context)) * seconds_per_day).round()
        return ParsedPeriods(seconds.cast(pl.Int64) * MICROSECONDS_PER_SECOND)
    if not has_only_integers:
        raise _build_invalid_period_error(numbers.filter(~is_integer)[0], context)
    return ParsedPeriods(numbers.cast(pl.Int64), explicit_period=NUMBERED_PERIOD)


def _get_unix_epoch_serial(context: DateParseContext) -> int:
    if len(context.serial_base_years) > 1:
        raise InputError(
            f"{context.location} has dates as plain numbers, and only some of its files may use "
            "Excel's 1904 date system.",
            "Give the cells a date format in each file.",
        )
    (base_year,) = context.serial_base_years
    if base_year is None:
        raise InputError(
            f"{context.location} has dates as plain numbers, and the workbook does not state "
            "that they count from 1900 or 1904.",
            "Give the cells a date format, or save the workbook as xlsx.",
        )
    return UNIX_EPOCH_SERIAL_BY_BASE_YEAR[base_year]


def _parse_text_periods(
    text: pl.Series, raw_values: pl.Series, context: DateParseContext
) -> ParsedPeriods:
    """Parse `text`, the normalized form of `raw_values`, each by the first pattern that fits."""
    if _has_strptime_format(context):
        parsed_periods = _parse_with_date_format(text, raw_values, context)
        if parsed_periods is not None:
            return parsed_periods
    dates = _strip_time_and_weekday(text)
    local_times = pl.repeat(None, len(text), dtype=pl.Int64, eager=True)
    period_kinds = set()
    for pattern_period, pattern in (*PERIOD_PATTERNS, ("day", AMBIGUOUS_DATE_PATTERN)):
        fields = _extract_fields(dates.set(local_times.is_not_null(), None), pattern)
        if fields.to_series().count():
            values, period = convert_fields(fields, pattern_period, raw_values, context)
            local_times = local_times.fill_null(values)
            period_kinds.add(period)
        if local_times.count() == text.count():
            break
    if local_times.count() < text.count():
        invalid_values = raw_values.filter(local_times.is_null() & text.is_not_null())
        raise _build_invalid_period_error(invalid_values[0], context)
    if len(period_kinds) > 1:
        raise InputError(
            f"{context.location} mixes kinds of period: {' and '.join(sorted(period_kinds))}.",
            "Keep one kind. Summary rows or columns should be removed or labelled Total.",
        )
    period = period_kinds.pop() if period_kinds else "day"
    if period == "day":
        return _add_time_of_day(local_times, text, raw_values, context)
    return ParsedPeriods(local_times, explicit_period=period)


def _has_strptime_format(context: DateParseContext) -> bool:
    return "%" in (context.date_format or "")


def _parse_with_date_format(
    text: pl.Series, raw_values: pl.Series, context: DateParseContext
) -> ParsedPeriods | None:
    """Parse `raw_values` with `context.date_format`.

    Returns None if the format matches no value, as when it is meant for another input file.
    """
    date_format = str(context.date_format).replace("%z", "").replace("%:z", "")
    values = raw_values.cast(pl.String).str.strip_chars().set(text.is_null(), None)
    utc_offsets = None
    if date_format != context.date_format:
        utc_offsets = _parse_utc_offsets(values)
        values = values.str.replace(r" *(Z|[+-]\d\d:?\d\d)$", "")
        date_format = date_format.rstrip()
    # A format without a day denotes the first day of a week or a month.
    period = None
    if re.search("%[VWU]", date_format) and not re.search("%[uwaA]", date_format):
        values, date_format, period = values + " 1", date_format + " %u", "week"
    elif not re.search("%-?[dejFDuw]", date_format):
        values, date_format, period = values + " 1", date_format + " %d", "month"
    try:
        timestamps = values.str.to_datetime(date_format, time_unit="us", strict=False)
    except pl.exceptions.PolarsError as error:
        raise InputError(
            f"--date-format '{context.date_format}' cannot be used: {str(error).splitlines()[0]}.",
            "Give a format such as %d/%m/%Y.",
        ) from None
    is_valid = (timestamps.dt.year() >= 1000).fill_null(False)
    if not is_valid.any():
        return None
    invalid_values = raw_values.filter(~is_valid & text.is_not_null())
    if len(invalid_values):
        raise InputError(
            f"{context.location}: '{invalid_values[0]}' does not fit --date-format "
            f"{context.date_format}.",
            "Correct the value or the format.",
        )
    return ParsedPeriods(timestamps.dt.epoch("us"), utc_offsets, explicit_period=period)


def _parse_utc_offsets(values: pl.Series) -> pl.Series:
    """Return the UTC offset that ends each of `values`, in microseconds."""
    fields = (
        values.str.replace("Z$", "+0000")
        .str.extract_groups(r"(?<sign>[+-])(?<hours>\d\d):?(?<minutes>\d\d)$")
        .struct.unnest()
    )
    sign = (fields["sign"] + "1").cast(pl.Int64)
    minutes = 60 * fields["hours"].cast(pl.Int64) + fields["minutes"].cast(pl.Int64)
    return sign * minutes * 60 * MICROSECONDS_PER_SECOND


def _add_time_of_day(
    midnights: pl.Series, text: pl.Series, raw_values: pl.Series, context: DateParseContext
) -> ParsedPeriods:
    """Add the times in `text` to `midnights`. UTC offsets are kept only if every value has one."""
    fields = text.str.extract_groups(TIME_OF_DAY_PATTERN).struct.unnest()
    if not fields["hour"].count():
        return ParsedPeriods(midnights)

    def get_number(field: str) -> pl.Expr:
        return pl.col(field).cast(pl.Float64).fill_null(0)

    hour = (
        pl.when(pl.col("meridiem") == "am")
        .then(get_number("hour") % 12)
        .when(pl.col("meridiem") == "pm")
        .then(get_number("hour") % 12 + 12)
        .otherwise(get_number("hour"))
    )
    minute, second = get_number("minute"), get_number("second")
    offset_magnitude = get_number("zone_hour") + get_number("zone_minute") / 60
    offset_hours = (
        pl.when(pl.col("sign") == "+")
        .then(offset_magnitude)
        .when(pl.col("sign") == "-")
        .then(-offset_magnitude)
        .when(pl.col("utc").is_not_null())
        .then(0)
    )
    seconds_since_midnight = hour * 3600 + minute * 60 + second
    times = fields.select(
        time=(seconds_since_midnight * MICROSECONDS_PER_SECOND).round().cast(pl.Int64),
        utc_offset=(offset_hours * MICROSECONDS_PER_HOUR).round().cast(pl.Int64),
        is_invalid=(hour > 24) | (minute > 59) | (second > 60),
    )
    if times["is_invalid"].any():
        raise _build_invalid_period_error(raw_values.filter(times["is_invalid"])[0], context)
    has_all_offsets = times["utc_offset"].count() == midnights.count()
    return ParsedPeriods(
        midnights + times["time"], times["utc_offset"] if has_all_offsets else None
    )


def _build_invalid_period_error(value: object, context: DateParseContext) -> InputError:
    return InputError(
        f"{context.location}: '{str(value)[:80]}' is not a date or period.",
        f"Correct it, or give --date-format or another --date column. {SUPPORTED_FORMATS_HINT}",
    )
