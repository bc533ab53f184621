"""Lookups of the value at, or most recently before, an integer index."""

from functools import cached_property

import polars as pl

from fcaudit.engine import planner
from fcaudit.engine.keys import cast_unchecked, gather_by_index


class AsOfIndex:
    """Values at some of the integers below `length`.

    `observations` has the indices in its first column and the values in its second. An index may
    repeat. To hold many series, give each one its own interval of indices.
    """

    def __init__(self, observations: pl.LazyFrame, length: int) -> None:
        self._length = length
        self._dense_values: pl.Series | None = None
        dtype = pl.UInt32 if length < 2**32 else pl.Int64
        table = observations.select(
            index=cast_unchecked(pl.nth(0), dtype), value=pl.nth(1)
        ).collect()
        if planner.should_use_lookup_table(length, table.height):
            empty_values = table["value"].clear(length)
            self._dense_values = empty_values.scatter(table["index"], table["value"])
            return
        if not (table["index"].cast(pl.Int64).diff() > 0).all():
            table = table.sort("index").filter(pl.col("index").diff().ne_missing(0))
        self._sorted_table = table.rechunk()

    @cached_property
    def indices(self) -> pl.Series:
        """The indices that have a value, in ascending order."""
        if self._dense_values is None:
            return self._sorted_table["index"].cast(pl.Int64)
        return self._dense_values.is_not_null().arg_true().cast(pl.Int64)

    @cached_property
    def values(self) -> pl.Series:
        """The value at each of `indices`."""
        if self._dense_values is None:
            return self._sorted_table["value"]
        return self._dense_values.drop_nulls()

    @property
    def is_complete(self) -> bool:
        return len(self.values) == self._length > 0

    def lookup_as_of(
        self, index: pl.Expr, min_index: pl.Expr, values: pl.Series | None = None
    ) -> pl.Expr:
        """Return the value at the last of `indices` from `min_index` to `index`, or null.

        `values` replaces the stored values, and has one element for each of `indices`.
        """
        values = self.values if values is None else values
        if values.is_empty():
            return pl.lit(None, pl.Float64)
        if len(values) == self._length:
            return self._lookup_dense(values, index, min_index)
        clipped_index = index.clip(0, self._length - 1)
        if self._dense_values is None:
            rank = clipped_index.map_batches(self._count_up_to, pl.Int64, is_elementwise=True)
        else:
            ranks = self._dense_values.is_not_null().cum_sum()
            rank = gather_by_index(ranks, clipped_index).cast(pl.Int64)
        position = (rank - 1).clip(lower_bound=0)
        matched_index = gather_by_index(self.indices, position)
        is_in_range = (matched_index >= min_index) & (matched_index <= index)
        return pl.when(is_in_range).then(gather_by_index(values, position))

    def lookup_exact(self, index: pl.Expr, min_index: pl.Expr) -> pl.Expr:
        """Return the value at `index`, or null if there is none or `index` is below `min_index`."""
        if self._dense_values is not None and self._length:
            return self._lookup_dense(self._dense_values, index, min_index)
        return self.lookup_as_of(index, pl.max_horizontal(index, min_index))

    def _lookup_dense(self, values: pl.Series, index: pl.Expr, min_index: pl.Expr) -> pl.Expr:
        value = gather_by_index(values, index.clip(0, self._length - 1))
        return pl.when(index >= min_index).then(value)

    def _count_up_to(self, indices: pl.Series) -> pl.Series:
        return self.indices.search_sorted(indices, side="right").cast(pl.Int64)
