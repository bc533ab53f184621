"""One pass over integer keys that lists the groups, finds dependencies and counts duplicates."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import polars as pl

from fcaudit.engine import planner
from fcaudit.engine.aggregation import Aggregate, KeyDomain
from fcaudit.engine.key_table import list_groups_if_unique
from fcaudit.engine.keys import (
    CompositeKey,
    KeyRanges,
    build_zero_based_codes,
    cast_unchecked,
    gather_by_index,
    get_range_sizes,
    get_smallest_int_type,
)
from fcaudit.engine.table import PartitionedFrame

BITMAP_WIDTH = 32
BIT_VALUES = pl.Series([1 << index for index in range(BITMAP_WIDTH)], dtype=pl.Int64)
ROW_COUNT, BITMAP, BITMAP_INDEX = "row count", "bitmap", "bitmap index"


class KeyProfile(NamedTuple):
    """The result of `profile_keys`."""

    groups: pl.DataFrame  # The distinct group keys and the attributes they determine, as UInt32.
    row_count: int
    duplicate_count: int  # The rows whose group keys and row keys equal an earlier row's.


def profile_keys(
    table: PartitionedFrame,
    group_key_sizes: Mapping[str, int],
    attribute_sizes: Mapping[str, int],
    row_key_ranges: KeyRanges | None,
) -> KeyProfile:
    """List the groups of `table`, and count its rows and duplicates.

    The columns of `group_key_sizes` and `attribute_sizes` hold zero-based codes. The columns of
    `row_key_ranges` should be unique within a group. If it is None, no duplicate is counted.
    """
    sizes = {**group_key_sizes, **attribute_sizes}
    determinants, dependents = _propose_dependencies(
        table, group_key_sizes, attribute_sizes, row_key_ranges or {}
    )
    if row_key_ranges is not None:
        table, row_key_ranges = _narrow_row_keys(table, row_key_ranges)
        if unique_profile := list_groups_if_unique(
            table,
            {name: sizes[name] for name in determinants},
            {name: sizes[name] for name in dependents},
            row_key_ranges,
        ):
            groups, row_count = unique_profile
            columns = [*group_key_sizes, *(name for name in dependents if name in attribute_sizes)]
            return KeyProfile(groups.select(columns), row_count, duplicate_count=0)
    while True:
        group_key = CompositeKey("group", {name: sizes[name] for name in determinants})
        dependent_sizes = {name: sizes[name] for name in dependents}
        summary = _summarize_groups(table, group_key, dependent_sizes, row_key_ranges)
        confirmed = [
            name for name in dependents if summary[f"{name} min"].equals(summary[f"{name} max"])
        ]
        refuted = [name for name in dependents if name in group_key_sizes and name not in confirmed]
        if not refuted:
            break
        determinants += refuted
        dependents = [name for name in dependents if name not in refuted]
    codes = summary.with_columns(
        *group_key.unpack_codes(pl.UInt32),
        *(pl.col(f"{name} min").cast(pl.UInt32).alias(name) for name in confirmed),
    )
    groups = codes.select(*group_key_sizes, *(n for n in confirmed if n in attribute_sizes))
    row_count, duplicate_count = int(summary[ROW_COUNT].sum()), 0
    if row_key_ranges is not None and summary[BITMAP].sum() < row_count:
        distinct_rows = table.group_by([*group_key_sizes, *row_key_ranges], {ROW_COUNT: "len"})
        duplicate_count = row_count - distinct_rows.count_rows()
    return KeyProfile(groups, row_count, duplicate_count)


def _propose_dependencies(
    table: PartitionedFrame,
    group_key_sizes: Mapping[str, int],
    attribute_sizes: Mapping[str, int],
    row_key_ranges: KeyRanges,
) -> tuple[list[str], list[str]]:
    """Return the keys that identify the first rows' groups, and the columns they determine."""
    columns = [*group_key_sizes, *attribute_sizes]
    if len(columns) < 2:
        return list(group_key_sizes), list(attribute_sizes)
    first_rows = table.partitions[0].select(columns).head(planner.KEY_SAMPLE_ROWS)
    sample = PartitionedFrame([first_rows], table.executor).collect()
    slots_per_group = math.prod(get_range_sizes(row_key_ranges).values())
    determinants = planner.choose_determinant_keys(
        sample, group_key_sizes, slots_per_group, table.estimated_row_count
    )
    dependents = [
        name
        for name in columns
        if name not in determinants and planner.is_determined(sample, determinants, name)
    ]
    return determinants, dependents


def _summarize_groups(
    table: PartitionedFrame,
    group_key: CompositeKey,
    dependent_sizes: Mapping[str, int],
    row_key_ranges: KeyRanges | None,
) -> pl.DataFrame:
    """Return each group's set bits as BITMAP and the extremes of the dependents, and ROW_COUNT.

    Only the total of ROW_COUNT over all groups has a meaning.
    Each row adds the bit of its row key to a bitmap. A duplicate causes a carry, which leaves fewer
    set bits than rows. That needs a small fraction of the memory of a set of keys.
    """
    extremes: dict[str, Aggregate] = {}
    columns = group_key.pack_codes()
    for name, size in dependent_sizes.items():
        code = cast_unchecked(pl.col(name), get_smallest_int_type(size))
        extremes |= {f"{name} min": "min", f"{name} max": "max"}
        columns += [code.alias(f"{name} min"), code.alias(f"{name} max")]
    if row_key_ranges is None:
        domain = KeyDomain({}, group_key)
        groups = table.with_columns(columns).group_by(
            domain.keys, {ROW_COUNT: "len", **extremes}, domain
        )
        return groups.collect()
    row_key = CompositeKey("row key", get_range_sizes(row_key_ranges))
    *high_words, low_word = row_key.names
    bitmap_ranges = {name: (0, row_key.sizes[name] - 1) for name in high_words}
    bitmap_ranges[BITMAP_INDEX] = 0, (row_key.sizes[low_word] - 1) // BITMAP_WIDTH
    rows = table.with_columns(row_key.pack_codes(build_zero_based_codes(row_key_ranges)))
    rows = rows.with_columns(
        *columns,
        pl.lit(True).alias(ROW_COUNT),
        (pl.col(low_word) // BITMAP_WIDTH).alias(BITMAP_INDEX),
        gather_by_index(BIT_VALUES, pl.col(low_word) & (BITMAP_WIDTH - 1)).alias(BITMAP),
    )
    domain = KeyDomain(bitmap_ranges, group_key)
    bitmaps = rows.group_by(domain.keys, {ROW_COUNT: "total", BITMAP: "sum", **extremes}, domain)
    bit_counts = bitmaps.with_columns(pl.col(BITMAP).bitwise_count_ones())
    return bit_counts.summarize(group_key.names, {ROW_COUNT: "sum", BITMAP: "sum", **extremes})


def _narrow_row_keys(
    table: PartitionedFrame, ranges: KeyRanges
) -> tuple[PartitionedFrame, KeyRanges]:
    """Replace a row key by its difference from the last one, where that has a smaller range."""
    *leading_keys, last_key = ranges
    narrowed_ranges, sizes = dict(ranges), get_range_sizes(ranges)
    for name in leading_keys:
        if not planner.should_try_delta_encoding(sizes[name]):
            continue
        delta = pl.col(last_key).cast(pl.Int64) - pl.col(name)
        extremes = table.select(low=delta, high=delta).summarize([], {"low": "min", "high": "max"})
        low, high = extremes.fill_null(0).row(0)
        if high - low < sizes[name]:
            table, narrowed_ranges[name] = table.with_columns(delta.alias(name)), (low, high)
    return table, narrowed_ranges
