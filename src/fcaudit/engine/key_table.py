"""A proof that a table's keys are unique, with one array element for each possible key."""

import math
from collections.abc import Mapping

import polars as pl
lazy import numpy as np

from fcaudit.engine import planner
from fcaudit.engine.keys import (
    CompositeKey,
    KeyRanges,
    build_zero_based_codes,
    cast_unchecked,
    get_range_sizes,
)
from fcaudit.engine.scatter import scatter_values
from fcaudit.engine.table import PartitionedFrame


def list_groups_if_unique(
    table: PartitionedFrame,
    group_key_sizes: Mapping[str, int],
    dependent_sizes: Mapping[str, int],
    row_key_ranges: KeyRanges,
) -> tuple[pl.DataFrame, int] | None:
    """Return each group's keys and dependents as UInt32, and the row count of `table`.

    The columns of `group_key_sizes` and `dependent_sizes` hold zero-based codes. Returns None if a
    group repeats a value of `row_key_ranges`, if a dependent varies within a group, or if the
    planner finds the array too large.
    """
    group_key = CompositeKey("group", group_key_sizes)
    dependent_key = CompositeKey("dependents", dependent_sizes)
    row_key_sizes = get_range_sizes(row_key_ranges)
    group_count, step_count, mark_count = (
        math.prod(sizes.values()) for sizes in (group_key_sizes, row_key_sizes, dependent_sizes)
    )
    if table.executor.is_out_of_core or not planner.should_use_key_table(
        group_count * step_count, mark_count, table.estimated_row_count
    ):
        return None
    # NumPy reduces an axis quickly only if the last axis is long.
    is_step_major = group_count > step_count
    slot_sizes = {**group_key_sizes, **row_key_sizes}
    if is_step_major:
        slot_sizes = {**row_key_sizes, **group_key_sizes}
    codes = {name: pl.col(name) for name in group_key_sizes}
    (slot,) = CompositeKey("slot", slot_sizes).pack_codes(
        codes | build_zero_based_codes(row_key_ranges)
    )
    # Each row marks its slot with its packed dependents plus 1, so 0 is a slot without a row.
    marks = np.zeros(group_count * step_count, np.min_scalar_type(mark_count))
    dependents = dependent_key.pack_codes()[0] if dependent_sizes else pl.lit(0)
    mark = cast_unchecked(dependents, pl.Series(marks[:0]).dtype) + 1
    marked_rows = table.with_columns(mark=mark)
    row_count = scatter_values(marked_rows, slot, "mark", marks)
    if np.count_nonzero(marks) < row_count:
        return None
    by_step = marks.reshape(step_count, -1) if is_step_major else marks.reshape(-1, step_count).T
    highest_marks = by_step.max(axis=0)
    groups = np.flatnonzero(highest_marks)
    marks -= 1  # An empty slot wraps around to the greatest value.
    packed_dependents = by_step.min(axis=0)[groups]
    if (packed_dependents != highest_marks[groups] - 1).any():
        return None
    packed = pl.DataFrame({group_key.names[0]: groups, dependent_key.names[0]: packed_dependents})
    unpacked = [*group_key.unpack_codes(pl.UInt32), *dependent_key.unpack_codes(pl.UInt32)]
    return packed.cast(pl.Int64).select(unpacked), row_count
