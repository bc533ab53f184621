"""Conversion of the fields that a period pattern captures to timestamps."""

import re
from dataclasses import dataclass

import polars as pl

from fcaudit.base import names
from fcaudit.base.errors import InputError
from fcaudit.data.timeline import (
    MICROSECONDS_PER_DAY,
    MONTHS_PER_PERIOD,
    NUMBERED_PERIOD,
    get_week_anchor,
)
from fcaudit.read.parse import vocabulary
from fcaudit.read.parse.date_patterns import (
    FISCAL_PREFIX,
    MAX_PERIODS_PER_YEAR,
    MONTH_NAME_PATTERNS,
)
from fcaudit.settings.settings import Settings

FIELD_ORDERS = ("day-first", "month-first")
# A two-digit year below this is in the 2000s, and any other is in the 1900s.
CENTURY_PIVOT = 70
WEDNESDAY = 3  # Its ISO weekday number.


@dataclass(frozen=True)
class DateParseContext:
    """The metadata for parsing a period column. `location` is the prefix of its error messages."""

    location: str
    column_name: str
    settings: Settings
    field_order: str | None = None  # One of FIELD_ORDERS, if another column proves it.
    # The years from which the table's files count Excel's serial dates.
    serial_base_years: frozenset[int | None] = frozenset({1900})

    @property
    def date_format(self) -> str | None:
        """The value of --date-format."""
        return self.settings.date_format

    @property
    def is_week_column(self) -> bool:
        """Whether `column_name` suggests weeks."""
        return bool(re.search("week|wk|woche|semaine|kw", self.column_name.lower()))


def infer_field_order(fields: pl.DataFrame) -> str | None:
    """Return the order that `fields`, captured by AMBIGUOUS_DATE_PATTERN, prove, or None.

    A value above 12 is a day. Without one, dates separated by points are day-first.
    """
    day_first_count = (fields["first"].cast(pl.Int64) > 12).sum()
    month_first_count = (fields["second"].cast(pl.Int64) > 12).sum()
    if day_first_count or month_first_count:
        return "day-first" if day_first_count >= month_first_count else "month-first"
    return "day-first" if (fields["separator"] == ".").any() else None


def convert_fields(
    fields: pl.DataFrame, period: str, raw_values: pl.Series, context: DateParseContext
) -> tuple[pl.Series, str]:
    """Return the values of `fields`, captured by a pattern for `period`, and their period kind.

    A value is a local timestamp in microseconds, a fiscal label's code or a period number; null
    if it is invalid. Raises InputError, quoting `raw_values`, if `context` leaves an ambiguity.
    """
    if period == "month or week":
        period = _choose_month_or_week(fields["month_or_week"].cast(pl.Int64), context)
        fields = fields.rename({"month_or_week": period})
    elif "first" in fields:
        fields = _assign_day_and_month(fields, raw_values, context)
    if _is_fiscal_period(fields, period, context):
        period = f"{FISCAL_PREFIX}{period}"
    values = fields.select(_build_value_expression(fields, period, context)).to_series()
    if period == "week":
        _validate_week_53(fields.filter(values.is_null()), context)
    return values, period


def _validate_week_53(invalid_fields: pl.DataFrame, context: DateParseContext) -> None:
    """Raise InputError if one of `invalid_fields` is week 53 or 54, which ISO numbering lacks."""
    weeks = invalid_fields.select(
        year=_expand_two_digit_year(_get_integer_field(invalid_fields, "year")),
        week=_get_integer_field(invalid_fields, "week"),
    ).filter(pl.col("week").is_between(53, 54))
    if weeks.is_empty():
        return
    year, week = weeks.sort("year", "week").row(0)
    hint = "If week 1 holds 1 January, give --week-numbering us."
    option_choices = [{"week_numbering": "us"}]
    # An MMWR week belongs to the year of its Wednesday, so a long year has 53 Wednesdays.
    has_53_wednesdays = pl.any_horizontal(
        pl.date("year", month, day).dt.weekday() == WEDNESDAY for month, day in ((1, 1), (12, 31))
    )
    if weeks.select((has_53_wednesdays & (pl.col("week") == 53)).all()).item():
        hint += " For epidemiological weeks, give --week-numbering mmwr --week-start sunday."
        option_choices.append({"week_numbering": "mmwr", "week_start": "sunday"})
    raise InputError(
        f"{context.location} has week {week} of {year}, and that year has no such ISO week.",
        hint,
        option_choices,
    )


def _choose_month_or_week(numbers: pl.Series, context: DateParseContext) -> str:
    if context.is_week_column:
        return "week"
    has_week_numbers = numbers.filter(numbers > 13).n_unique() > 1
    if has_week_numbers and "month" not in context.column_name.lower():
        return "week"
    return "month"


def _get_requested_field_order(date_format: str) -> str | None:
    if "%d" in date_format and "%m" in date_format and not date_format.startswith("%Y"):
        return "day-first" if date_format.index("%d") < date_format.index("%m") else "month-first"
    return date_format if date_format in FIELD_ORDERS else None


def _assign_day_and_month(
    fields: pl.DataFrame, raw_values: pl.Series, context: DateParseContext
) -> pl.DataFrame:
    """Rename `first` and `second` to `day` and `month`. Raises InputError if order is unknown."""
    order = (
        _get_requested_field_order(context.date_format or "")
        or infer_field_order(fields)
        or context.field_order
    )
    if order is None:
        ambiguous_values = raw_values.filter(
            fields["first"].cast(pl.Int64) != fields["second"].cast(pl.Int64)
        )
        if len(ambiguous_values):
            raise InputError(
                f"{context.location}: '{ambiguous_values.sort()[0]}' could have the day or the "
                "month first.",
                "Say which: --date-format day-first or --date-format month-first.",
                option_choices=[{"date_format": "day-first"}, {"date_format": "month-first"}],
            )
    if order == "month-first":
        return fields.rename({"first": "month", "second": "day"})
    return fields.rename({"first": "day", "second": "month"})


def _is_fiscal_period(fields: pl.DataFrame, period: str, context: DateParseContext) -> bool:
    """Return whether a calendar format holds fiscal periods, by the column name or a period 13."""
    if period not in (*MONTHS_PER_PERIOD, "week"):
        return False
    has_fiscal_name = names.has_any_token(context.column_name, vocabulary.FISCAL_WORDS)
    if "month_name" in fields:
        # A "+" joins the names of columns that each hold a date part.
        if "+" in context.column_name and has_fiscal_name:
            raise InputError(
                f"{context.location}: a month's name in a fiscal year could be in either of two "
                "calendar years.",
                "Write the calendar month, as Jul-25, or the fiscal period, as FY26 P01.",
            )
        return False
    has_period_13 = (
        period == "month" and "period" in context.column_name.lower() and "13" in fields["month"]
    )
    return has_period_13 or has_fiscal_name


def _build_value_expression(
    fields: pl.DataFrame, period: str, context: DateParseContext
) -> pl.Expr:
    if period == NUMBERED_PERIOD:
        if "month_name" in fields:
            return _build_month_number(fields).cast(pl.Int64)
        return _get_integer_field(fields, "number")
    year = _expand_two_digit_year(_get_integer_field(fields, "year"))
    if period.startswith(FISCAL_PREFIX):
        if period == "fiscal year":
            number = pl.lit(1)
        else:
            number = _get_integer_field(fields, period.removeprefix(FISCAL_PREFIX))
        return pl.when(number.is_between(1, MAX_PERIODS_PER_YEAR[period])).then(year * 100 + number)
    if period == "week":
        date = _build_week_start(year, _get_integer_field(fields, "week"), context)
    else:
        month, day = _build_month_number(fields), _get_integer_field(fields, "day")
        date = pl.format("{}-{}-{}", year, month, day).str.to_date("%Y-%m-%d", strict=False)
    return date.cast(pl.Int64) * MICROSECONDS_PER_DAY


def _get_integer_field(fields: pl.DataFrame, name: str) -> pl.Expr:
    """Return the field `name` as an integer, or 1 if the pattern has no such field."""
    return pl.col(name).cast(pl.Int64, strict=False) if name in fields else pl.lit(1)


def _expand_two_digit_year(year: pl.Expr) -> pl.Expr:
    return (
        pl.when(year < CENTURY_PIVOT)
        .then(year + 2000)
        .when(year < 100)
        .then(year + 1900)
        .otherwise(year)
    )


def _build_month_number(fields: pl.DataFrame) -> pl.Expr:
    if "month_name" in fields:
        return pl.coalesce(
            pl.when(pl.col("month_name").str.contains(f"^({pattern})$")).then(number)
            for number, pattern in enumerate(MONTH_NAME_PATTERNS, 1)
        )
    if "quarter" in fields:
        return _get_integer_field(fields, "quarter") * 3 - 2
    return _get_integer_field(fields, "month")


def _build_week_start(year: pl.Expr, week: pl.Expr, context: DateParseContext) -> pl.Expr:
    """Return the first day of `week`, in days since 1970.

    Week 1 contains 4 January, or 1 January in US numbering.
    """
    numbering = context.settings.week_numbering
    first_weekday = context.settings.week_start or "monday"
    if numbering is None and first_weekday != "monday":
        raise InputError(
            f"{context.location} numbers its weeks, and weeks that start on "
            f"{first_weekday.title()} are numbered in several ways.",
            "Give --week-numbering us (week 1 holds 1 January), mmwr (it holds 4 January) or iso.",
            option_choices=[{"week_numbering": name} for name in ("us", "mmwr", "iso")],
        )
    if numbering in (None, "iso"):
        return pl.format("{}-{}-1", year, week).str.to_date("%G-%V-%u", strict=False).cast(pl.Int64)
    day_in_first_week = pl.date(year, 1, 1 if numbering == "us" else 4).cast(pl.Int64)
    anchor_day = get_week_anchor(first_weekday) // MICROSECONDS_PER_DAY
    first_week_start = day_in_first_week - (day_in_first_week - anchor_day) % 7
    return pl.when(week.is_between(1, 54)).then(first_week_start + 7 * (week - 1))
