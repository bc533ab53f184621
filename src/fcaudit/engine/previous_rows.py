"""Finding the last earlier row of each row's group that has a value."""

import math
from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise

import polars as pl
lazy import numpy as np

from fcaudit.engine import planner
from fcaudit.engine.keys import (
    CompositeKey,
    KeyRanges,
    gather_by_index,
    get_range_sizes,
    measure_key_ranges,
)
from fcaudit.engine.sorting import GroupOrder, compute_group_order


class PreviousRowFinder:
    """Finds previous rows of `rows`, within groups of `keys` in the order of `order_by`."""

    def __init__(self, rows: pl.DataFrame, keys: Sequence[str], order_by: Sequence[str]) -> None:
        # Unlike `select`, this does not copy the other columns into contiguous memory.
        self._rows = rows[[*order_by, *keys]]
        self._keys, self._order_by = keys, order_by

    def find_rows(self, has_value: pl.Series) -> pl.Series:
        """Return each row's last earlier row with `has_value`, or else the number of rows."""
        if planner.should_use_numpy(self._rows.height):
            ranges = measure_key_ranges(self._rows)
            if ranges and (previous_rows := self._find_by_slot(has_value, ranges)) is not None:
                return previous_rows
        return self._find_by_sorting(has_value)

    def _find_by_slot(self, has_value: pl.Series, ranges: KeyRanges) -> pl.Series | None:
        """Use a table with a slot for every key. Return None if it is too sparse or keys repeat."""
        sizes, row_count = get_range_sizes(ranges), self._rows.height
        step_count = math.prod(sizes[name] for name in self._order_by)
        group_count = math.prod(sizes[name] for name in self._keys)
        if not planner.should_order_by_slot(step_count, group_count, row_count):
            return None
        codes = {name: pl.col(name).cast(pl.Int64) - low for name, (low, _) in ranges.items()}
        (slot,) = CompositeKey("slot", sizes).pack_codes(codes)
        slots = self._rows.lazy().select(slot).collect().to_series()
        # Step s is stored at s + 1, so that a row's own slot holds the step before it.
        table = np.full((step_count + 1, group_count), row_count, np.uint32)
        stored_rows = table[1:].reshape(-1)
        # In batches, NumPy's copies of the indices stay small.
        starts = range(0, row_count, planner.GROUP_BATCH_ROWS)
        batches = [slots.slice(start, planner.GROUP_BATCH_ROWS) for start in starts]
        for start, batch in zip(starts, batches, strict=True):
            stored_rows[batch.to_numpy()] = np.arange(start, start + len(batch), dtype=np.uint32)
        if sum(np.count_nonzero(step != row_count) for step in table) < row_count:
            return None
        stored_rows[slots.filter(~has_value).to_numpy()] = row_count
        for earlier, later in pairwise(table):
            np.copyto(later, earlier, where=later == row_count)
        return pl.concat(pl.Series(table.take(batch.to_numpy())) for batch in batches)

    @cached_property
    def _order(self) -> GroupOrder:
        return compute_group_order(self._rows, self._keys, self._order_by)

    def _find_by_sorting(self, has_value: pl.Series) -> pl.Series:
        row_indices, is_group_start = self._order
        sorted_rows = pl.LazyFrame({"row": row_indices, "is_start": is_group_start})
        row, is_start, no_row = pl.col("row"), pl.col("is_start"), len(has_value)
        previous_row = pl.when(is_start).then(no_row).otherwise(row.shift(fill_value=no_row))
        if not has_value.all():
            is_known = is_start | gather_by_index(has_value, row).shift(fill_value=True)
            previous_row = pl.when(is_known).then(previous_row).forward_fill()
        sorted_previous_rows = sorted_rows.select(previous_row).collect().to_series()
        return row_indices.clone().scatter(row_indices, sorted_previous_rows)
