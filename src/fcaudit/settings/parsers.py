"""Parsers of option values, used as the validators of `Settings`.

Each `parse_*` function accepts command-line text, a TOML value or a Python value, and also its own
result, because `dataclasses.replace` validates again. For an invalid value it raises ValueError,
whose message becomes the hint of the InputError.
"""

import calendar
import math
import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from fcaudit.base.errors import format_choices_hint
from fcaudit.settings.durations import Duration, try_parse_duration

SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "comma": ",", "semicolon": ";", "pipe": "|"}
BUILT_IN_BENCHMARKS = ("naive", "seasonal-naive", "mean", "zero")
MAX_BAND_THRESHOLDS = 25
INT32_LIMIT = 2**31


@dataclass(frozen=True)
class BandRule:
    """Volume band `thresholds`: cumulative percents, or mean units per period if `is_in_units`."""

    thresholds: tuple[float, ...] = (80.0, 95.0)
    is_in_units: bool = False

    def __str__(self) -> str:
        text = ",".join(f"{threshold:g}" for threshold in self.thresholds)
        return f"units:{text}" if self.is_in_units else text


class ChoiceParser(tuple[str, ...]):
    """A tuple of lowercase choices that is also their parser."""

    def __call__(self, value: Any) -> str:
        """Return the choice that `value` names in any case, in full or by its first 3 letters."""
        text = parse_text(value).lower()
        for choice in self:
            if text in (choice, choice[:3]):
                return choice
        raise ValueError(format_choices_hint(text, self, "choices"))


# The members of these enums are English in every locale.
WEEKDAYS = ChoiceParser(day.name.lower() for day in calendar.Day)
MONTHS = ChoiceParser(month.name.lower() for month in calendar.Month)


def parse_text(value: Any) -> str:
    """Return `value`, a string, number or path, as a string."""
    if isinstance(value, bool) or not isinstance(value, str | int | float | os.PathLike):
        raise ValueError("It takes one word or number.")
    return os.fspath(value) if isinstance(value, os.PathLike) else str(value)


def _try_parse_number(value: Any) -> float | None:
    try:
        return float(parse_text(value))
    except ValueError:
        return None


def try_parse_percent(value: Any) -> float | None:
    """Return `value` as a number, with or without a % sign, or None if it is not one."""
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        return None
    return _try_parse_number(str(value).strip().removesuffix("%"))


def parse_nonnegative_number(value: Any) -> float:
    """Return `value` as a finite float that is at least 0."""
    number = _try_parse_number(value)
    if number is None or not 0 <= number < math.inf:
        raise ValueError("It takes a finite number that is not negative.")
    return number


def build_integer_parser(minimum: int) -> Callable[[Any], int]:
    """Return a parser of 32-bit integers that are at least `minimum`."""

    def parse_integer(value: Any) -> int:
        number = _try_parse_number(value)
        if number is None or not minimum <= number < INT32_LIMIT or not number.is_integer():
            raise ValueError(f"It takes a whole number, {minimum} or more.")
        return int(number)

    return parse_integer


def build_number_or_column_parser(parse_number: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """Return a parser that applies `parse_number` to a number. Other text is a column name."""

    def parse_number_or_column(value: Any) -> Any:
        if _try_parse_number(value) is None:
            return parse_text(value)
        return parse_number(value)

    return parse_number_or_column


def parse_separator(value: Any) -> str:
    """Return the single-byte field separator that `value` is, or names as in SEPARATOR_NAMES."""
    text = parse_text(value)
    separator = SEPARATOR_NAMES.get(text.lower(), text)
    if len(separator.encode()) != 1 or separator in '"\r\n':
        raise ValueError("It takes one character, such as ';', or the word tab.")
    return separator


def parse_encoding(value: Any) -> str:
    """Return `value` if it names a text encoding."""
    encoding = parse_text(value)
    try:
        # Unlike codecs.lookup, this also rejects codecs that are not for text, such as base64.
        "a".encode(encoding)
    except LookupError:
        raise ValueError("Common encodings are utf-8, cp1252, latin-1 and utf-16.") from None
    return encoding


def parse_band_rule(value: Any) -> BandRule:
    """Return the BandRule for `value`: increasing thresholds, as in "70,90" or "units:1,10"."""
    if isinstance(value, BandRule):
        return value
    text = ",".join(map(parse_text, coerce_to_tuple(value)))
    is_in_units = text.startswith("units:")
    # A part that is not a number becomes 0, which fails the range check.
    thresholds = [
        _try_parse_number(part.rstrip("% ")) or 0.0
        for part in text.removeprefix("units:").split(",")
    ]
    upper_bound = math.inf if is_in_units else 100
    is_increasing = thresholds == sorted(set(thresholds))
    is_in_range = all(0 < threshold < upper_bound for threshold in thresholds)
    if not is_increasing or not is_in_range or len(thresholds) > MAX_BAND_THRESHOLDS:
        raise ValueError("It takes rising cuts: percents such as 70,90, or units:1,10,100.")
    return BandRule(tuple(thresholds), is_in_units)


def coerce_to_tuple(value: Any) -> tuple[Any, ...]:
    """Return the items of `value` if it is a list or tuple, and otherwise `(value,)`."""
    return tuple(value) if isinstance(value, list | tuple) else (value,)


def parse_unique_strings(value: Any) -> tuple[str, ...]:
    """Return the distinct strings in `value`, one item or several, in order. A set is sorted."""
    items = sorted(value) if isinstance(value, set | frozenset) else coerce_to_tuple(value)
    return tuple(dict.fromkeys(map(parse_text, items)))


def parse_comma_separated(value: Any) -> tuple[str, ...]:
    """Return the stripped items of `value`. It is split at commas only if it is a single item."""
    items = [parse_text(item) for item in coerce_to_tuple(value)]
    if len(items) == 1:
        items = items[0].split(",")
    return tuple(item.strip() for item in items)


def parse_lag_list(value: Any) -> tuple[int, ...]:
    """Return the distinct non-negative integers in `value`, in order."""
    return tuple(dict.fromkeys(map(build_integer_parser(0), parse_comma_separated(value))))


def parse_month_name(value: Any) -> str:
    """Return the lowercase name of the month that `value` gives by name or number."""
    if parse_text(value).lstrip("0") in map(str, range(1, 13)):
        return MONTHS[int(value) - 1]
    return MONTHS(value)


def parse_interval_width(value: Any) -> float:
    """Return `value` as a percent between 0 and 100. A number below 1 is read as a fraction."""
    number = _try_parse_number(parse_text(value).removesuffix("%"))
    if number is None or not 0 < number < 100:
        raise ValueError("It takes a percent between 0 and 100, such as 95.")
    return number if number >= 1 else 100 * number


def parse_targets_option(value: Any) -> Any:
    """Return `value` as a percent if it is numeric. Any other value is a table, returned as is."""
    percent = try_parse_percent(value)
    if percent is None:
        return value
    if not 1 < percent <= 100:
        raise ValueError("It takes a percent of accuracy, such as 70%, or a table of them.")
    return percent


def parse_lead_time(value: Any) -> int | Duration | str:
    """Return `value` as a number of periods, rounded up, as a Duration, or as a column name."""
    if isinstance(value, Duration):
        return value
    text = parse_text(value)
    duration = try_parse_duration(text)
    number = duration.amount if duration else _try_parse_number(text)
    if number is None:
        return text
    if not 0 < number < INT32_LIMIT:
        raise ValueError(
            "It takes a number of periods above zero, a length such as 14d, 2w or 1m, or a column."
        )
    return duration or math.ceil(number)


def parse_factor(value: Any) -> float:
    """Return `value`, a finite number other than zero."""
    number = _try_parse_number(value)
    if not number or not math.isfinite(number):
        raise ValueError("It takes a number other than zero, or a column of numbers.")
    return number


def parse_service_level(value: Any) -> float:
    """Return `value` as a percent that is at least 50 and below 100."""
    percent = try_parse_percent(value)
    if percent is None or not 50 <= percent < 100:
        raise ValueError("It takes a percent from 50 to under 100, such as 95%.")
    return percent


def parse_tolerance(value: Any) -> float:
    """Return `value` as a finite percent that is at least 0.

    A number between 0 and 1 without a % sign is rejected, because it may be a fraction.
    """
    percent = try_parse_percent(value)
    if percent is None or not 0 <= percent < math.inf:
        raise ValueError("It takes a percent that is not negative, such as 20%.")
    if 0 < percent < 1 and not isinstance(value, _ExplicitPercent) and "%" not in str(value):
        raise ValueError(f"Write {100 * percent:g}% or {percent:g}%, whichever is meant.")
    return _ExplicitPercent(percent)


class _ExplicitPercent(float):
    """A parsed percent, which stays valid when `dataclasses.replace` validates it again."""


def parse_metric_id(value: Any) -> str:
    """Return `value` stripped and in lowercase. It is not checked against the metric catalogue."""
    return parse_text(value).strip().lower()
