"""Parsing and validation of a lag column."""

import polars as pl

from fcaudit.base import limits
from fcaudit.base.errors import InputError
from fcaudit.data.labels import BLANK_LABEL
from fcaudit.data.timeline import Timeline
from fcaudit.read.normalize.loading import LoadedTable
from fcaudit.read.parse import dates, labels
from fcaudit.read.parse.numbers import is_null_token
from fcaudit.read.sources.columns import Column

# One integer within text. A hyphen after a letter, as in M-1, is not a minus sign.
LAG_PATTERN = r"^(?:\D*(?:[A-Za-z]-|[^\d-]))?(-?[0-9]+)(?:\.0)?\D*$"


def parse_lags(table: LoadedTable, column: Column, timeline: Timeline | None) -> pl.Series:
    """Return the lag for each distinct value of `column`: null for a missing value or a total.

    Raises InputError if a lag in `table` is not an integer, or exceeds the limit for the period
    length of `timeline`.
    """
    location = f"{table.name}, column '{column.name}'"
    text = labels.normalize_labels(table.distinct_values[column.internal_name])
    digits = text.str.extract(LAG_PATTERN)
    invalid_labels = text.filter(
        digits.is_null()
        & (text != BLANK_LABEL)
        & ~is_null_token(text)
        & ~dates.is_total_label(text)
    )
    if not invalid_labels.is_empty():
        raise InputError(
            f"{location}: '{invalid_labels.sort()[0]}' is not a whole number of periods.",
            "Correct it, or name the right column with --lag.",
        )
    max_lag = _compute_max_lag(timeline)
    # A float cannot overflow, as an integer of many digits would.
    lags = digits.cast(pl.Float64)
    excessive_labels = text.filter(lags.abs() > max_lag)
    if not excessive_labels.is_empty():
        raise InputError(
            f"{location}: the lag '{excessive_labels.sort()[0]}' exceeds the limit of "
            f"{max_lag:,} periods.",
            "A lag is a number of periods, not a date. Correct it, or name the right column with "
            "--lag.",
        )
    return lags.cast(pl.Int64)


def _compute_max_lag(timeline: Timeline | None) -> int:
    days_per_period = timeline.days_per_period if timeline else None
    if days_per_period is None:
        return limits.MAX_LAG_PERIODS
    period_count = round(limits.MAX_LAG_DAYS / days_per_period)
    return min(max(period_count, limits.MIN_LAG_LIMIT_PERIODS), limits.MAX_LAG_PERIODS)
