"""Detection of wide tables with one column per period."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import polars as pl

from fcaudit.read.parse import dates, vocabulary
from fcaudit.read.parse.titles import NUMBERED_PERIOD_PATTERN, split_measure_and_period
from fcaudit.read.sources.columns import Column

# The names of the columns that unpivoting creates.
MEASURE = "measure"
PERIOD = "period"
VALUE = "value"

PERIOD_KINDS_BY_LENGTH = ("day", "week", "month", "quarter", "year")
ACTUAL_NAMES = vocabulary.ACTUAL_NAMES | vocabulary.ACTUAL_WORDS
PERCENTILE_PATTERN = re.compile(r"(?i)p(\d?[05]|9\d)")


class WideColumns(NamedTuple):
    """Columns that each contain one period or one series, and the labels in their headers."""

    columns: list[Column]
    # One label per column, under the name of their key, and under MEASURE if any header has one.
    labels: dict[str, list[str | None]]

    @classmethod
    def from_headers(
        cls, columns: list[Column], label_name: str, headers: Sequence[tuple[str | None, str]]
    ) -> WideColumns | None:
        """Pair `columns` with their (measure, label) `headers`, or return None if there are none.

        `label_name` is PERIOD or SERIES_LABEL.
        """
        if not columns:
            return None
        labels: dict[str, list[str | None]] = {
            MEASURE: [measure for measure, _ in headers],
            label_name: [label for _, label in headers],
        }
        return cls(columns, {name: values for name, values in labels.items() if any(values)})

    def build_label_column(self, name: str) -> Column | None:
        """Return a virtual column of the labels under `name`, or None if there are none."""
        labels = self.labels.get(name)
        if not labels:
            return None
        return Column(name, name, samples=[pl.Series(labels, dtype=pl.String)])


def detect_period_columns(columns: Sequence[Column]) -> list[Column]:
    """Return the `columns` whose names are periods; none if there is a column of actuals."""
    if any(vocabulary.has_name(c.name, ACTUAL_NAMES) for c in columns if c.value_type != "text"):
        return []
    candidates = [
        column
        for column in columns
        if re.search(r"\d", column.name) or NUMBERED_PERIOD_PATTERN.fullmatch(column.name)
    ]
    if not candidates:
        return []
    date_mask = dates.is_date_like(pl.Series([column.name for column in candidates]))
    dated_columns = [
        column for column, is_date in zip(candidates, date_mask, strict=True) if is_date
    ]
    numbered_columns = [
        column for column in candidates if NUMBERED_PERIOD_PATTERN.fullmatch(column.name)
    ]
    if all(PERCENTILE_PATTERN.fullmatch(column.name) for column in numbered_columns):
        numbered_columns = []
    if dated_columns or any(map(_is_date_column, set(columns) - set(numbered_columns))):
        return _drop_subtotal_periods(dated_columns)
    measure_columns = [column for column in candidates if split_measure_and_period(column.name)[0]]
    if measure_columns:
        return measure_columns
    # In "Jan, Feb, Mar, Q1, 2026", the quarter and the year are subtotals.
    detail_columns = [
        column for column in numbered_columns if not re.fullmatch(r"(?i)q[1-4]|20\d\d", column.name)
    ]
    return detail_columns if len(detail_columns) > len(numbered_columns) / 2 else numbered_columns


def _is_date_column(column: Column) -> bool:
    if column.value_type == "dates":
        return not vocabulary.has_word(column.name, vocabulary.LOAD_TIME_WORDS)
    return vocabulary.has_name(column.name, vocabulary.DATE_NAMES - {"year"})


def _drop_subtotal_periods(columns: list[Column]) -> list[Column]:
    """Drop the quarters and years from `columns` if it also has shorter periods."""
    header = pl.Series([column.name for column in columns], dtype=pl.String)
    ranks = [PERIOD_KINDS_BY_LENGTH.index(kind) for kind in dates.infer_period_kinds(header)]
    max_rank = max(min(ranks, default=0), PERIOD_KINDS_BY_LENGTH.index("month"))
    return [column for column, rank in zip(columns, ranks, strict=True) if rank <= max_rank]
