"""Fiscal labels such as FY26 P01. They are numbered periods unless an option maps them to dates.

The parser gives each label a fiscal code: 100 times the year, plus the period within the year.
"""

from collections.abc import Sequence

import polars as pl

from fcaudit.base.errors import InputError
from fcaudit.data.timeline import (
    MONTHS_PER_PERIOD,
    NUMBERED_PERIOD,
    FiscalPeriods,
    ParsedPeriods,
    get_month_start,
)
from fcaudit.read.parse import dates
from fcaudit.read.parse.date_parts import DATE_PART_SEPARATOR, combine_date_parts, detect_date_part
from fcaudit.read.parse.date_patterns import FISCAL_PREFIX, MAX_PERIODS_PER_YEAR
from fcaudit.settings.parsers import MONTHS
from fcaudit.settings.settings import Settings
lazy from fcaudit.data.calendar import Calendar

FISCAL_CALENDAR_HINT = (
    "Tie the fiscal labels to dates with --fiscal-year-start MONTH, or with --calendar."
)
LABEL_SUFFIX_FORMATS = {
    "fiscal year": "",
    "fiscal quarter": " Q{}",
    "fiscal month": " P{:02}",
    "fiscal week": " W{:02}",
}
MIN_PERIODS_PER_YEAR = {"fiscal month": 12, "fiscal week": 52}


def has_fiscal_labels(periods: ParsedPeriods | None) -> bool:
    """Return whether `periods` contains fiscal codes that are not yet resolved."""
    return periods is not None and periods.explicit_period in MAX_PERIODS_PER_YEAR


def format_fiscal_label(code: int, unit: str) -> str:
    """Return the label of the fiscal `code`: FY26 P01 for 202601 if `unit` is "fiscal month"."""
    return f"FY{code // 100 % 100:02}" + LABEL_SUFFIX_FORMATS[unit].format(code % 100)


def resolve_fiscal_periods(
    periods: ParsedPeriods,
    all_periods: Sequence[ParsedPeriods],
    calendar: Calendar | None,
    settings: Settings,
) -> ParsedPeriods:
    """Return `periods` as dates or consecutive numbers, by `calendar` or else by `settings`.

    `all_periods` has the periods and origins of all tables, which must be numbered consistently.
    Raises InputError if the labels cannot be mapped.
    """
    if calendar:
        return _map_to_calendar(periods, calendar, settings)
    unit = str(periods.explicit_period)
    max_period_number = max(
        max((other.local_times % 100).drop_nulls(), default=0)
        for other in all_periods
        if other.explicit_period == unit
    )
    if settings.fiscal_year_start:
        return _map_to_months(periods, max_period_number, MONTHS.index(settings.fiscal_year_start))
    fiscal_units = {other.explicit_period for other in all_periods if has_fiscal_labels(other)}
    if other_units := fiscal_units - {unit}:
        raise InputError(
            f"One table is by {unit} and another by {other_units.pop()}.", FISCAL_CALENDAR_HINT
        )
    return _map_to_period_numbers(periods, max_period_number)


def _map_to_period_numbers(periods: ParsedPeriods, max_period_number: int) -> ParsedPeriods:
    unit, codes = str(periods.explicit_period), periods.local_times
    periods_per_year = max(
        max_period_number, MIN_PERIODS_PER_YEAR.get(unit, MAX_PERIODS_PER_YEAR[unit])
    )
    period_numbers = codes // 100 * periods_per_year + codes % 100 - 1
    return ParsedPeriods(
        local_times=period_numbers,
        explicit_period=NUMBERED_PERIOD,
        fiscal=FiscalPeriods(_map_times_to_fiscal_labels(period_numbers, codes, unit)),
    )


def _map_to_months(
    periods: ParsedPeriods, max_period_number: int, first_month: int
) -> ParsedPeriods:
    """Date `periods` in a fiscal year that starts in `first_month`, where January is 0."""
    unit, codes = str(periods.explicit_period), periods.local_times
    periods_per_year = max_period_number
    if unit == "fiscal week":
        periods_per_year = max(periods_per_year, MIN_PERIODS_PER_YEAR[unit])
    if periods_per_year > 12:
        raise InputError(
            f"{format_fiscal_label(codes.drop_nulls()[0], unit)} is one of {periods_per_year} in "
            "its year, so it is no calendar month.",
            "Give the dates of the periods with --calendar.",
        )
    calendar_unit = unit.removeprefix(FISCAL_PREFIX)
    # A fiscal year has the number of the calendar year in which it ends.
    months_before_january = (12 - first_month) % 12
    year_starts = codes // 100 * 12 - months_before_january
    start_times = get_month_start(
        year_starts + (codes % 100 - 1) * MONTHS_PER_PERIOD[calendar_unit]
    )
    return ParsedPeriods(
        local_times=start_times,
        explicit_period=calendar_unit,
        fiscal=FiscalPeriods(_map_times_to_fiscal_labels(start_times, codes, unit), first_month),
    )


def _map_times_to_fiscal_labels(
    local_times: pl.Series, codes: pl.Series, unit: str
) -> dict[int, str]:
    return {
        time: format_fiscal_label(code, unit)
        for time, code in zip(local_times, codes, strict=True)
        if code
    }


def _map_to_calendar(
    periods: ParsedPeriods, calendar: Calendar, settings: Settings
) -> ParsedPeriods:
    """Number `periods` by their position in the column of `calendar` that has the same unit."""
    unit, codes = str(periods.explicit_period), periods.local_times
    match = _find_fiscal_column(calendar, unit, settings)
    if match is None:
        example = format_fiscal_label(codes.drop_nulls()[0], unit)
        raise InputError(
            f"The calendar {calendar.name} has no column of labels such as {example}.",
            "Add one to it.",
        )
    column, calendar_codes = match
    run_ids = calendar.labels[column].rle_id().cast(pl.Int64)
    run_starts = run_ids.arg_unique()
    number_by_code = dict(
        zip(calendar_codes.gather(run_starts), run_ids.gather(run_starts), strict=True)
    )
    if missing_codes := set(codes.drop_nulls()) - set(number_by_code):
        raise InputError(
            f"The calendar {calendar.name} has no {format_fiscal_label(min(missing_codes), unit)}.",
            "Add that period to it.",
        )
    labels = {
        number: format_fiscal_label(code, unit) for code, number in number_by_code.items() if code
    }
    period_numbers = [number_by_code.get(code) if code else None for code in codes]
    return ParsedPeriods(
        local_times=pl.Series(period_numbers, dtype=pl.Int64),
        explicit_period=NUMBERED_PERIOD,
        fiscal=FiscalPeriods(
            labels=labels,
            calendar_column=column,
            start_times=calendar.timeline.local_times.gather(run_starts),
        ),
    )


def _find_fiscal_column(
    calendar: Calendar, unit: str, settings: Settings
) -> tuple[str, pl.Series] | None:
    """Return the name and fiscal codes of the first column of `calendar` with periods of `unit`.

    A column without years is combined with the calendar's year column.
    """
    column_by_part = {
        detect_date_part(name, text.unique()): name for name, text in calendar.labels.items()
    }
    candidates = dict(calendar.labels)
    date_part = unit.removeprefix(FISCAL_PREFIX)
    part_column = column_by_part.get(date_part)
    if part_column and date_part != "year" and "year" in column_by_part:
        years = calendar.labels[column_by_part["year"]]
        candidates[part_column] = combine_date_parts(
            years + DATE_PART_SEPARATOR + candidates[part_column], ["year", date_part]
        )
    for name, text in candidates.items():
        context = dates.DateParseContext(name, f"fiscal {name}", settings)
        try:
            periods = dates.parse_periods(text, context)
        except InputError:
            continue
        if periods.explicit_period == unit:
            return name, periods.local_times
    return None
