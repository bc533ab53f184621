"""Formatting of numbers and names for sentences and tables."""

import math
import re
from collections.abc import Mapping, Sequence

MISSING_VALUE_TEXT = "n/a"
# Control characters, line separators, bidirectional overrides, surrogates and non-characters.
CONTROL_CHARACTER_PATTERN = re.compile(
    "[\0-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)
MAX_DECIMALS = 8
WORD_PATTERN = re.compile(r"[^\W\d_]{2,}")


def escape_control_characters(text: str) -> str:
    """Return `text` with escapes for the characters that a terminal or parser would interpret."""
    return CONTROL_CHARACTER_PATTERN.sub(
        lambda match: match[0].encode("unicode_escape").decode(), text
    )


def choose_decimal_count(value: float) -> int:
    """Return the decimals that show three significant digits of `value`, up to MAX_DECIMALS."""
    if value == 0:
        return 0
    exponent = math.floor(math.log10(abs(value)))
    return min(max(2 - exponent, 0), MAX_DECIMALS)


def format_number(value: float | None, decimals: int | None = None) -> str:
    """Return `value` with thousands separators, or MISSING_VALUE_TEXT if it is not finite.

    `decimals` defaults to 0 for an integer, and otherwise to three significant digits.
    Extreme magnitudes use scientific notation.
    """
    if value is None or not math.isfinite(value):
        return MISSING_VALUE_TEXT
    if abs(value) < 1e11:
        # The last digits of a float sum vary between runs, and must not affect the rounding.
        value = float(f"{value:.12g}")
    if abs(value) >= 1e15 or (decimals is None and 0 < abs(value) < 1e-6):
        return f"{value:.3g}"
    if decimals is None:
        decimals = 0 if float(value).is_integer() else choose_decimal_count(value)
    return f"{value:z,.{decimals}f}"


def format_percent(value: float | None) -> str:
    """Return the percentage `value` with one decimal and a percent sign."""
    return MISSING_VALUE_TEXT if value is None else format_number(value, 1) + "%"


def format_difference(value: float | None) -> str:
    """Return `value`, in percentage points, with two decimals, or more if two would show 0.00."""
    if not value or abs(value) >= 0.005:
        return format_number(value, 2)
    return format_number(value)


def format_share(value: float) -> str:
    """Return the percentage `value` rounded coarsely, but never rounded to 0% or 100%."""
    value = round(value, 11)  # The last digits of a float sum vary between runs.
    if 0 < value < 0.1:
        return "under 0.1%"
    if 99.9 < value < 100:
        return "over 99.9%"
    decimals = 1 if 0 < value < 10 or 99 < value < 100 else 0
    return format_number(value, decimals) + "%"


def format_bias(value: float | None) -> str:
    """Return the percentage bias `value` as text such as "4.2% over", "12% under" or "level"."""
    if value is None:
        return MISSING_VALUE_TEXT
    magnitude = abs(value)
    if magnitude < 0.05:
        return "level"
    decimals = 0 if magnitude >= 9.95 else 1
    direction = "over" if value > 0 else "under"
    return f"{format_number(magnitude, decimals)}% {direction}"


def format_count(count: int, noun: str) -> str:
    """Return `count` and `noun`, which is pluralized unless it already ends in "s"."""
    if count == 1 or noun.endswith("s"):
        return f"{count:,} {noun}"
    return f"{count:,} {noun}s"


def format_list(names: Sequence[str], max_count: int = 3) -> str:
    """Return `names` as "a, b and c". Two or more names beyond `max_count` become "N more"."""
    items = list(names)
    if len(items) > max_count + 1:
        items = [*items[:max_count], f"{len(items) - max_count:,} more"]
    parts = [", ".join(items[:-1]), *items[-1:]]
    return " and ".join(part for part in parts if part)


def format_series_name(keys: Mapping[str, str]) -> str:
    """Return the labels in `keys` joined by slashes, or "the total" if there are none."""
    return " / ".join(keys.values()) or "the total"


def format_slice_name(keys: Mapping[str, str]) -> str:
    """Return the labels in `keys`, each after its column name unless it contains that name."""
    parts = (
        label if _has_column_name(label, column) else f"{column} {label}"
        for column, label in keys.items()
    )
    return ", ".join(parts) or "all"


def _has_column_name(label: str, column: str) -> bool:
    """Return whether `label` contains `column`, or starts with one of its words."""
    label, column = label.casefold(), column.casefold()
    first_words = WORD_PATTERN.findall(label)[:1]
    return column in label or not set(first_words).isdisjoint(WORD_PATTERN.findall(column))


def format_series_with_description(keys: Mapping[str, str], description: str | None) -> str:
    """Return the series name for `keys`, followed by any `description` in parentheses."""
    name = format_series_name(keys)
    return f"{name} ({description})" if description else name
