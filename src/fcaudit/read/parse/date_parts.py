"""Periods split over columns: a year with a month, week or quarter, or a date with a time."""

from collections.abc import Sequence

import polars as pl

from fcaudit.read.parse.date_patterns import MONTH_PATTERN
from fcaudit.read.parse.vocabulary import DATE_PART_WORDS as DATE_PART_WORDS
from fcaudit.read.parse.vocabulary import split_words

DATE_PART_SEPARATOR = "\x1f"
IGNORED_WORDS = frozenset(
    {"fiscal", "calendar", "iso", "of", "no", "nr", "num", "number", "name"}
    | {"epi", "epidemiological", "epidemiologica", "mmwr"}
)
VALUE_PATTERN_BY_PART = {
    "year": r"^(fy ?)?\d{4}(\.0)?$",
    "quarter": r"^q?[1-4](\.0)?$",
    "month": rf"^([mp]?\d\d?(\.0)?|({MONTH_PATTERN})\.?)$",
    "week": r"^(w|wk|week|cw|kw)? ?\d\d?(\.0)?$",
    "day": r"^\d\d?(\.0)?$",
    "hour": r"^\d\d?(\.0)?$",
}
# A workbook stores a time of day as a timestamp on its epoch date.
TIME_ONLY_PATTERN = r"^(1899-12-3[01] )?\d\d?:\d\d(:\d\d(\.\d+)?)?( ?[ap]m)?( ?- ?\d\d?:\d\d)?$"
# The sets of parts that identify a period, in order of precedence.
PART_COMBINATIONS = (
    ("year", "month", "day"),
    ("year", "week"),
    ("year", "month"),
    ("year", "quarter"),
)


def detect_date_part(column_name: str, sample: pl.Series) -> str | None:
    """Return the date part that a column holds, from `column_name` and a `sample` of its values.

    The result is a key of DATE_PART_WORDS, "clock" for a time of day, or None.
    """
    text = sample.str.strip_chars().str.to_lowercase()
    if len(text) and ":" in text[0] and _matches_at_least_half(text, TIME_ONLY_PATTERN):
        return "clock"
    words = [word for word in split_words(column_name) if word not in IGNORED_WORDS]
    if not words or words[1:] not in ([], ["year"], ["month"]):
        return None
    for part, part_words in DATE_PART_WORDS.items():
        if words[0] in part_words and _matches_at_least_half(text, VALUE_PATTERN_BY_PART[part]):
            return part
    return None


def _matches_at_least_half(text: pl.Series, pattern: str) -> bool:
    return len(text) > 0 and 2 * text.str.contains(pattern).sum() >= len(text)


def select_date_part_columns[T](column_by_part: dict[str, T]) -> list[T]:
    """Return the columns of `column_by_part` that together identify a period, or []."""
    for combination in PART_COMBINATIONS:
        if all(part in column_by_part for part in combination):
            return [column_by_part[part] for part in combination]
    return []


def combine_date_parts(joined_values: pl.Series, parts: Sequence[str | None]) -> pl.Series:
    """Return a period label for each of `joined_values`, whose fields DATE_PART_SEPARATOR joins.

    `parts` gives the date part of each field, with None for a complete date. The label is "Total"
    if any field is a total, and otherwise null if any field is empty.
    """
    fields = (
        joined_values.cast(pl.String)
        .str.split_exact(DATE_PART_SEPARATOR, len(parts) - 1)
        .struct.unnest()
    )
    label = pl.lit("")
    for column, part in zip(fields.columns, parts, strict=True):
        label = label + _format_date_part(pl.col(column), part, has_day="day" in parts)
    is_complete = pl.all_horizontal(pl.all().str.strip_chars() != "")
    is_total = pl.any_horizontal(pl.all().str.contains("(?i)total"))
    return fields.select(
        pl.when(is_total).then(pl.lit("Total")).when(is_complete).then(label)
    ).to_series()


def _format_date_part(field: pl.Expr, part: str | None, *, has_day: bool) -> pl.Expr:
    """Return `field` as a segment of a period label, with its leading separator."""
    value = field.str.strip_chars().str.replace(r"\.0$", "")
    digits = pl.coalesce(value.str.extract(r"^\D{0,5}(\d+)$"), value)
    if part is None:
        return value.str.replace(r"[ T]00:00:00(\.0+)?$", "")
    if part == "year":
        return digits
    if part == "clock":
        return " " + value.str.replace(r"^1899-12-3[01] ", "").str.replace(r" ?-.*", "")
    if part == "hour":
        hour = digits.cast(pl.Int64, strict=False)
        # Hours numbered 1 to 24 are labelled by their end.
        is_hour_ending = (hour.max() == 24) & (hour.min() > 0)
        start_hour = hour - is_hour_ending.cast(pl.Int64)
        return " " + pl.coalesce(start_hour.cast(pl.String), value) + ":00"
    if part == "month" and not has_day:
        is_numeric = digits.str.contains(r"^\d")
        return pl.when(is_numeric).then(pl.lit("-M")).otherwise(pl.lit("-")) + digits
    return {"week": "-W", "quarter": "-Q"}.get(part, "-") + digits
