"""Joining a table in memory to a lazy one, in the lazy one's row order."""

import math
from collections.abc import Callable, Sequence
from itertools import chain
from typing import Literal

import polars as pl

from fcaudit.engine import planner
from fcaudit.engine.keys import (
    INT32_LIMIT,
    cast_unchecked,
    gather_by_index,
    gather_or_null,
    get_range_sizes,
    look_up_by_index,
    measure_key_ranges,
)

JoinType = Literal["left", "inner", "semi", "anti"]
MATCHED_ROW = "matched row index"


def join_frame(
    rows: pl.LazyFrame, other: pl.DataFrame, on: Sequence[str], how: JoinType = "left"
) -> pl.LazyFrame:
    """Join `other` to `rows` on the columns `on`, and keep the order of `rows`.

    In a left or inner join, a column of `other` replaces one of the same name in `rows`.
    """
    return build_join(other, on, how)(rows)


def build_join(
    other: pl.DataFrame, on: Sequence[str], how: JoinType
) -> Callable[[pl.LazyFrame], pl.LazyFrame]:
    """Return a function that does `join_frame`. It indexes `other` once, for all partitions."""
    matched_row = _build_row_lookup(other[list(on)])
    if matched_row is None:
        replaced_columns = other.drop(on).columns if how in ("left", "inner") else []
        return lambda rows: rows.drop(replaced_columns, strict=False).join(
            other.lazy(), on, how, maintain_order="left"
        )
    if how == "semi":
        return lambda rows: rows.filter(matched_row < other.height)
    if how == "anti":
        return lambda rows: rows.filter(matched_row == other.height)
    gather = look_up_by_index if how == "inner" else gather_or_null
    values = [
        gather(column, pl.col(MATCHED_ROW)).alias(column.name)
        for column in other.drop(on).rechunk()
    ]

    def join_rows(rows: pl.LazyFrame) -> pl.LazyFrame:
        rows = rows.with_columns(matched_row.alias(MATCHED_ROW))
        if how == "inner":
            rows = rows.filter(pl.col(MATCHED_ROW) < other.height)
        return rows.with_columns(values).drop(MATCHED_ROW)

    return join_rows


def _build_row_lookup(keys: pl.DataFrame) -> pl.Expr | None:
    """Return the index of the row of `keys` that equals the columns of the same names.

    Without such a row, the index is the height of `keys`. Returns None unless the keys are distinct
    integers that fit in lookup tables. If the next key would make a table too sparse, the
    combinations that occur so far are numbered first.
    """
    ranges = measure_key_ranges(keys)
    if ranges is None:
        return None
    sizes = get_range_sizes(ranges)
    extremes = [math.prod(sizes.values()), *map(abs, chain(*ranges.values()))]
    dtype = pl.Int32 if 2 * max(extremes) < INT32_LIMIT else pl.Int64
    slot: pl.Expr | None = None
    slot_count = 1
    conditions: list[pl.Expr] = []
    for name, size in sizes.items():
        if slot is not None and not planner.should_use_lookup_table(slot_count * size, keys.height):
            used_slots = keys.select(slot.unique().sort()).to_series()
            numbers = _invert_indices(used_slots, slot_count)
            slot = _look_up_slot(numbers, slot, conditions).cast(dtype)
            slot_count, conditions = len(used_slots) + 1, []
        slot_count *= size
        if not planner.should_use_lookup_table(slot_count, keys.height):
            return None
        low, high = ranges[name]
        conditions.append(pl.col(name).is_between(low, high))
        key = cast_unchecked(pl.col(name), dtype)
        code = key - low if low else key
        slot = code if slot is None else slot * size + code
    assert slot is not None
    key_slots = keys.select(slot).to_series()
    if len(key_slots) == slot_count and (key_slots == pl.int_range(slot_count, eager=True)).all():
        return pl.when(conditions).then(slot).otherwise(slot_count)  # Each slot is its own row.
    row_by_slot = _invert_indices(key_slots, slot_count)
    if (row_by_slot < keys.height).sum() < keys.height:
        return None
    return _look_up_slot(row_by_slot, slot, conditions)


def _invert_indices(slots: pl.Series, slot_count: int) -> pl.Series:
    """Return the index in `slots`, or else its length, for each slot up to `slot_count` itself."""
    indices = pl.int_range(len(slots), dtype=pl.get_index_type(), eager=True)
    return indices.clear().extend_constant(len(slots), slot_count + 1).scatter(slots, indices)


def _look_up_slot(table: pl.Series, slot: pl.Expr, conditions: list[pl.Expr]) -> pl.Expr:
    """Return `table` at `slot`, or its last element unless all `conditions` hold."""
    return gather_by_index(table, pl.when(conditions).then(slot).otherwise(len(table) - 1))
