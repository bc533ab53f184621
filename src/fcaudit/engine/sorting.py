"""Sorting a partition by groups, and splitting it between them."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import polars as pl
lazy import numpy as np

from fcaudit.engine import planner
from fcaudit.engine.keys import CompositeKey, KeyRanges, get_range_sizes, measure_key_ranges


class GroupOrder(NamedTuple):
    """The order of a frame's rows by group, and within each group."""

    row_indices: pl.Series
    is_group_start: pl.Series  # For each element of `row_indices`.


def compute_group_order(
    frame: pl.DataFrame, keys: Sequence[str], order_by: Sequence[str]
) -> GroupOrder:
    """Return the stable order of `frame` by `keys` and then by `order_by`, with nulls last."""
    sort_keys = frame.select(*keys, *order_by)
    if planner.should_use_numpy(frame.height) and (ranges := measure_key_ranges(sort_keys)):
        key_bits = math.prod(get_range_sizes(ranges).values()).bit_length()
        if key_bits + frame.height.bit_length() < 64:
            return _order_by_packed_keys(sort_keys, ranges, order_by)
    sorted_keys = sort_keys.with_row_index("row index").sort(
        sort_keys.columns, nulls_last=True, maintain_order=True
    )
    differences = (pl.col(key).ne_missing(pl.col(key).shift()) for key in keys)
    is_start = pl.any_horizontal(pl.int_range(pl.len()) == 0, *differences)
    return GroupOrder(sorted_keys["row index"], sorted_keys.select(is_start).to_series())


def _order_by_packed_keys(
    sort_keys: pl.DataFrame, ranges: KeyRanges, order_by: Sequence[str]
) -> GroupOrder:
    """With the row index in its low bits, a key is sorted alone, which is faster than argsort."""
    sizes, index_bits = get_range_sizes(ranges), sort_keys.height.bit_length()
    codes = {name: pl.col(name).cast(pl.Int64) - low for name, (low, _) in ranges.items()}
    (packed_key,) = CompositeKey("sort key", sizes).pack_codes(codes)
    indexed_key = packed_key.cast(pl.Int64) * (1 << index_bits) + pl.col("row index")
    keys = sort_keys.lazy().with_row_index("row index").select(indexed_key).collect().to_series()
    is_sorted = keys.is_sorted()
    array = keys.to_numpy(writable=True)
    del keys
    if not is_sorted:
        array.sort()
    row_indices = array.astype(np.uint32)
    row_indices &= (1 << index_bits) - 1
    array //= math.prod(sizes[name] for name in order_by) << index_bits
    is_group_start = np.ones(len(array), np.bool)
    np.not_equal(array[1:], array[:-1], out=is_group_start[1:])
    return GroupOrder(pl.Series(row_indices), pl.Series(is_group_start))


def iter_sorted_batches(
    frame: pl.DataFrame, keys: Sequence[str], order_by: Sequence[str]
) -> Iterator[pl.DataFrame]:
    """Yield the rows of `frame` in the order of `compute_group_order`, in whole groups."""
    row_indices, is_group_start = compute_group_order(frame, keys, order_by)
    group_starts = is_group_start.arg_true()
    batch_numbers = group_starts // planner.GROUP_BATCH_ROWS
    batch_starts = group_starts.filter(batch_numbers.is_first_distinct()).to_list() or [0]
    frame = frame.rechunk()  # A gather from many chunks is several times slower.
    for start, end in zip(batch_starts, [*batch_starts[1:], frame.height], strict=True):
        yield frame[row_indices.slice(start, end - start)]
