"""Mapping a column through its distinct values."""

import polars as pl

from fcaudit.engine import planner
from fcaudit.engine.keys import (
    INT32_LIMIT,
    INT64_LIMIT,
    cast_unchecked,
    compute_common_step,
    gather_by_index,
)


def map_values(column: pl.Expr, keys: pl.Series, values: pl.Series) -> pl.Expr:
    """Map `column` from `keys` to `values`. Null stays null.

    `keys` must be distinct, and must contain every value of `column`.
    """
    if keys.is_empty():
        return pl.lit(None, values.dtype)
    if keys.dtype == pl.String:
        # The cast reads a Parquet dictionary once, where a hash lookup would read every row.
        order = values.arg_sort()
        index = column.cast(pl.Enum(keys.gather(order))).to_physical()
        return _map_integers(index, pl.int_range(len(keys), eager=True), values.gather(order))
    if keys.dtype == pl.Boolean:
        column, keys = column.cast(pl.UInt8), keys.cast(pl.UInt8)
    physical_keys = keys.to_physical()
    if physical_keys.dtype.is_integer():
        integer_keys = physical_keys.cast(pl.Int64, strict=False)
        if not integer_keys.has_nulls():
            return _map_integers(column.to_physical(), integer_keys, values)
    return _map_hashed(column, keys, values)


def _map_hashed(column: pl.Expr, keys: pl.Series, values: pl.Series) -> pl.Expr:
    return column.replace_strict(keys, values, default=None, return_dtype=values.dtype)


def _map_integers(column: pl.Expr, keys: pl.Series, values: pl.Series) -> pl.Expr:
    """Use arithmetic if the map is linear, a lookup table if it is dense, and else hashing."""
    keys, values = pl.DataFrame({"keys": keys, "values": values}).sort("keys")
    low, high = keys[0], keys[-1]
    if high - low >= INT64_LIMIT:
        return _map_hashed(column, keys, values)
    step = compute_common_step(keys) or 1
    key_slots = (keys - low) // step
    # Arithmetic in 32 bits moves half the memory.
    dtype = pl.Int32 if 2 * max(-low, high) < INT32_LIMIT else pl.Int64
    slot = cast_unchecked(column, dtype) - low if low else cast_unchecked(column, dtype)
    if step > 1:
        slot = slot // step
    if values.dtype.is_integer() and not values.has_nulls():
        offsets = values.cast(pl.Int64) - key_slots
        if offsets.min() == offsets.max():
            if step == 1 and offsets[0] == low:
                return cast_unchecked(column, values.dtype)
            if 2 * max(abs(values[0]), abs(values[-1])) >= INT32_LIMIT:
                slot = slot.cast(pl.Int64)
            return cast_unchecked(slot + offsets[0], values.dtype)
    slot_count = key_slots[-1] + 1
    if not planner.should_use_lookup_table(slot_count, len(keys)):
        return _map_hashed(column, keys, values)
    # Unused slots are never read. They repeat a value because a table with nulls is slower.
    lookup_table = values.new_from_index(0, slot_count).scatter(key_slots, values)
    return gather_by_index(lookup_table, slot)
