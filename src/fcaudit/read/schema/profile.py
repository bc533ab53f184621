"""Facts about a table's values. Its first rows can refute a fact, and only all rows confirm one."""

from collections.abc import Sequence
from functools import partial, reduce
from typing import NamedTuple

import polars as pl

from fcaudit.read.sources.columns import Column
from fcaudit.read.sources.raw_table import RawTable, parse_numbers
from fcaudit.read.sources.source_table import SourceTable

# Copies of a number within this relative difference are one value in different precisions.
EQUALITY_TOLERANCE = 1e-6
# Columns with this share of the distinct keys of others separate the rows about as well.
MIN_DISTINCT_SHARE = 0.8


class Repetition(NamedTuple):
    """How a number column behaves in the groups of rows that have equal keys."""

    conflict_count: int  # The groups in which it has several values.
    repeated_value_count: int  # The distinct nonzero values of the other groups of several rows.


class TableProfile(RawTable):
    """Answers questions about the columns of `table`, and reads all its rows only on demand."""

    def __init__(self, table: SourceTable) -> None:
        super().__init__(table)
        self._distinct_counts: dict[frozenset[Column], int] = {}

    def count_distinct(self, columns: Sequence[Column]) -> int:
        """Return the number of distinct combinations of `columns` in the whole table."""
        key = frozenset(columns)
        if key not in self._distinct_counts:
            hashes = self.load_rows(columns).select(key=_hash_columns(columns))
            self._distinct_counts[key] = hashes.group_by(["key"], {"rows": "len"}).count_rows()
        return self._distinct_counts[key]

    def is_unique(self, columns: Sequence[Column]) -> bool:
        """Return whether no two rows have equal `columns`."""
        if self.has_sample_duplicates(columns):
            return False
        return self.count_distinct(columns) == self.count_rows(columns)

    def has_sample_duplicates(self, columns: Sequence[Column]) -> bool:
        """Return whether two of the first rows have equal, non-null `columns`."""
        sample = self.get_sample(columns).drop("row").drop_nulls()
        return not columns or bool(sample.is_duplicated().any())

    def has_dependency(self, keys: Sequence[Column], dependents: Sequence[Column]) -> bool:
        """Return whether rows with equal `keys` always have equal `dependents`."""
        columns = [*keys, *dependents]
        if self.get_sample(columns).n_unique() > self.get_sample(keys).n_unique():
            return False
        value = _hash_columns(dependents)
        hashes = self.load_rows(columns).select(key=_hash_columns(keys), low=value, high=value)
        groups = hashes.group_by(["key"], {"low": "min", "high": "max"})
        return groups.filter(pl.col("low") != pl.col("high")).get_first_row() is None

    def select_dependents(self, keys: Sequence[Column], columns: Sequence[Column]) -> list[Column]:
        """Return the `columns` that `keys` determine. If that is all, one comparison shows it."""
        if not columns or self.has_dependency(keys, columns):
            return list(columns)
        return [column for column in columns if self.has_dependency(keys, [column])]

    def describe_repetition(self, keys: Sequence[Column], column: Column) -> Repetition:
        """Compare the numbers in `column` between rows with equal `keys`. Nulls are skipped."""
        parse = partial(parse_numbers, decimal_mark=self.get_decimal_mark(column))
        value = pl.col(column.internal_name).map_batches(parse, pl.Float64, is_elementwise=True)
        rows = self.load_rows([*keys, column]).select(key=_hash_columns(keys), low=value)
        groups = (
            rows.filter(pl.col("low").is_finite())
            .with_columns(high="low")
            .group_by(["key"], {"low": "min", "high": "max", "rows": "len"})
            .filter(pl.col("rows") > 1)
            .collect()
        )
        is_conflict = groups["high"] - groups["low"] > EQUALITY_TOLERANCE * groups["high"].abs()
        repeated_values = groups["low"].filter(~is_conflict & (groups["low"] != 0))
        return Repetition(int(is_conflict.sum()), repeated_values.n_unique())


def _hash_columns(columns: Sequence[Column]) -> pl.Expr:
    """Return one integer for the values of `columns` in each row. It is constant for no columns."""
    internal_names = sorted({column.internal_name for column in columns}) or ["row"]
    # The hash of a struct would first copy the text of each row.
    hashes = [pl.col(name).hash(seed) for seed, name in enumerate(internal_names)]
    return reduce(pl.Expr.xor, hashes).reinterpret(signed=True)
