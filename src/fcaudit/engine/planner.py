"""Every threshold and every choice of strategy in the engine.

A choice changes time and memory, and never a result. The values were measured with `make bench`.
"""

import math
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

import polars as pl

from fcaudit.engine.aggregation import AggregationSpec, KeyDomain
from fcaudit.engine.keys import INT32_LIMIT, CompositeKey, get_range_sizes

# Streaming. With dozens of columns in flight, a short chunk fits in the processor's cache.
SHORT_CHUNK_ROWS, LONG_CHUNK_ROWS = 25_000, 100_000
MAX_LONG_CHUNK_COLUMNS = 16
MAX_BATCH_CELLS, MAX_BATCH_ROWS = 12_000_000, 125_000  # The threads share the cells.
MAX_CHUNK_CELLS, MIN_CHUNK_ROWS = 12_000_000, 1000

# Wide frames, with columns for each model and quantile level.
MAX_BATCH_EXPRESSIONS = 256
MAX_STACKED_ROWS = 250_000

# Lookup tables with one slot for every possible key.
SMALL_LOOKUP_SLOTS, MEDIUM_LOOKUP_SLOTS = 1 << 20, 1 << 24
MAX_MEDIUM_SLOTS_PER_KEY, MAX_SLOTS_PER_KEY = 256, 8
MAX_ORDERED_SLOTS_PER_ROW, MIN_ORDERED_GROUPS = 5, 1000

# Dense aggregation.
MIN_NUMPY_ROWS = 400_000  # Polars finishes fewer rows before NumPy could be imported.
MIN_DENSE_SLOTS, MAX_DENSE_SLOTS_PER_ROW = 1000, 2
MIN_KEY_OCCUPANCY = 0.8  # Below this share, only the composite keys that occur get slots.
ORDER_SAMPLE_ROWS = 1000
MIN_REDUCED_RUN_LENGTH = 14
DENSE_NUMBER_TYPES = frozenset(
    (pl.Float64, pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.UInt8, pl.UInt16, pl.UInt32)
)

# Distinct values and key profiles.
DISTINCT_SAMPLE_ROWS, MIN_SAMPLED_DISTINCT_ROWS = 100_000, 1_000_000
MIN_COLLAPSED_RUN_LENGTH = 100
KEY_SAMPLE_ROWS = 5000
MIN_DELTA_ENCODED_SIZE = 33
MAX_KEY_TABLE_BYTES_PER_ROW = 6

# Materialization.
MAX_CHEAP_CACHED_CELLS, MAX_CACHED_CELLS = 4_000_000, 200_000_000
MAX_CACHED_SELECTIVITY = 1 / 4
MAX_IN_MEMORY_SOURCE_BYTES = 1024**3
MIN_ENCODED_RUN_LENGTH = 8

# Partitions.
MAX_PARTITION_ROWS = 8_000_000
MEMORY_BYTES_PER_PARTITION_ROW = 1000
MAX_FILE_BATCH_BYTES = 32 * 1024**2
MAX_LOCALLY_MERGED_PARTITIONS = 16
GROUP_BATCH_ROWS = 500_000
MAX_SPLIT_FILTERS = 16

KEY_INDEX = "distinct key index"


class DenseLayout(NamedTuple):
    """The assignment of the keys of `domain` to the slots of an array."""

    domain: KeyDomain  # It has `distinct_keys` only if they are indexed, as KEY_INDEX.
    is_composite_major: bool = False  # Whether the slots of one composite key are adjacent.

    @property
    def slot_key(self) -> CompositeKey:
        packed_sizes, range_sizes = self.domain.packed_sizes, get_range_sizes(self.domain.ranges)
        if self.domain.distinct_keys is not None:
            packed_sizes = {KEY_INDEX: self.domain.distinct_keys.height}
        if self.is_composite_major:
            return CompositeKey("slot", packed_sizes | range_sizes)
        return CompositeKey("slot", range_sizes | packed_sizes)

    @property
    def slot_count(self) -> int:
        return math.prod(self.slot_key.sizes.values())


def should_use_lookup_table(slot_count: int, key_count: int) -> bool:
    """Return whether an array of `slot_count` slots beats hashing or searching `key_count` keys."""
    medium_limit = min(MEDIUM_LOOKUP_SLOTS, MAX_MEDIUM_SLOTS_PER_KEY * key_count)
    return slot_count <= max(SMALL_LOOKUP_SLOTS, medium_limit, MAX_SLOTS_PER_KEY * key_count)


def should_order_by_slot(step_count: int, group_count: int, row_count: int) -> bool:
    """Return whether a table of `step_count` × `group_count` slots beats sorting `row_count`."""
    is_dense = step_count * group_count <= MAX_ORDERED_SLOTS_PER_ROW * row_count
    return is_dense and group_count >= MIN_ORDERED_GROUPS


def should_use_numpy(row_count: int) -> bool:
    """Return whether work on `row_count` rows repays the import of NumPy."""
    return row_count >= MIN_NUMPY_ROWS


def can_aggregate_dense(domain: KeyDomain, row_count: int) -> bool:
    """Return whether `row_count` rows would fill enough of the arrays for `domain`."""
    if not should_use_numpy(row_count):
        return False
    return _plan_slots(domain).slot_count <= MAX_DENSE_SLOTS_PER_ROW * row_count


def has_dense_types(spec: AggregationSpec, schema: pl.Schema) -> bool:
    """Return whether arrays hold every value of the columns of `schema` that `spec` aggregates."""
    for name, function in spec.aggregates.items():
        if function == "len" or schema[name] in DENSE_NUMBER_TYPES:
            continue
        if schema[name] != pl.Boolean or function in ("min", "max"):
            return False
    return True


def plan_dense_scan(
    rows: pl.LazyFrame, specs: Sequence[AggregationSpec], row_count: int
) -> dict[int, DenseLayout]:
    """Return a layout for each of `specs` that joins one dense scan of `rows`, by its index.

    The other specifications are hashed. If one gains from the scan, all that can join it do.
    """
    domains = {
        index: spec.domain
        for index, spec in enumerate(specs)
        if spec.keys and spec.domain and can_aggregate_dense(spec.domain, row_count)
    }
    layouts = {
        index: _plan_slots(domain)
        for index, domain in domains.items()
        if has_dense_types(specs[index], rows.collect_schema())
    }
    # Polars is fast with few groups of one key, and slow to hash several keys.
    if not any(
        layout.slot_count >= MIN_DENSE_SLOTS or len(specs[index].keys) > 1
        for index, layout in layouts.items()
    ):
        return {}
    key_columns = dict.fromkeys(key for index in layouts for key in specs[index].keys)
    sample = rows.head(ORDER_SAMPLE_ROWS).select(list(key_columns)).collect()
    return {index: _order_slots(layout, sample) for index, layout in layouts.items()}


def _plan_slots(domain: KeyDomain) -> DenseLayout:
    distinct_keys, combination_count = domain.distinct_keys, math.prod(domain.packed_sizes.values())
    if distinct_keys is not None and distinct_keys.height < MIN_KEY_OCCUPANCY * combination_count:
        return DenseLayout(domain)
    return DenseLayout(domain._replace(distinct_keys=None))


def _order_slots(layout: DenseLayout, key_sample: pl.DataFrame) -> DenseLayout:
    """Make the key that changes least the most significant, so that writes stay in the cache."""
    packed_run_length = _measure_run_length(key_sample.select(*layout.domain.packed_sizes))
    range_run_length = _measure_run_length(key_sample.select(*layout.domain.ranges))
    return layout._replace(is_composite_major=packed_run_length > range_run_length)


def _measure_run_length(frame: pl.DataFrame) -> float:
    if not frame.width:
        return math.inf
    return frame.height / max(len(frame.to_struct().rle()), 1)


def should_reduce_runs(key_change_count: int) -> bool:
    """Return whether to sum runs first, given the key changes in ORDER_SAMPLE_ROWS rows.

    Each addition to one slot waits for the previous one, so long runs of a key are slow to scatter.
    """
    return key_change_count * MIN_REDUCED_RUN_LENGTH < ORDER_SAMPLE_ROWS


def choose_batch_rows(column_count: int) -> int:
    """Return the rows in one batch of a dense scan of `column_count` columns."""
    row_count = MAX_BATCH_CELLS // pl.thread_pool_size() // column_count
    return max(min(row_count, MAX_BATCH_ROWS), _choose_short_chunk_rows(column_count))


def choose_chunk_rows(spec: AggregationSpec) -> int:
    """Return the streaming chunk size for the hash aggregation of `spec`."""
    if not spec.keys and len(spec.aggregates) <= MAX_LONG_CHUNK_COLUMNS:
        return LONG_CHUNK_ROWS
    return _choose_short_chunk_rows(len(spec.aggregates))


def _choose_short_chunk_rows(column_count: int) -> int:
    """Return SHORT_CHUNK_ROWS, or fewer if `column_count` would exceed MAX_CHUNK_CELLS."""
    return max(min(MAX_CHUNK_CELLS // max(column_count, 1), SHORT_CHUNK_ROWS), MIN_CHUNK_ROWS)


def split_terms(names: Sequence[str]) -> list[Sequence[str]]:
    """Divide the `names` of terms into at least one batch, each to be summed by its own query."""
    batch_count = max(math.ceil(len(names) / MAX_BATCH_EXPRESSIONS), 1)
    bounds = [len(names) * index // batch_count for index in range(batch_count + 1)]
    return [names[start:stop] for start, stop in pairwise(bounds)]


def choose_stack_size(row_count: int) -> int:
    """Return how many projections of a frame of `row_count` rows are stacked for one query."""
    return max(MAX_STACKED_ROWS // max(row_count, 1), 1)


def should_merge_locally(spec: AggregationSpec, partition_count: int) -> bool:
    """Return whether this process can merge the results of `partition_count` partitions.

    Each partition may contain every group of `spec`, so many are merged after a shuffle instead.
    """
    return not spec.keys or partition_count <= MAX_LOCALLY_MERGED_PARTITIONS


def should_sample_distinct_values(row_count: int) -> bool:
    """Return whether to list the first of `row_count` rows, and search the rest for others."""
    return row_count >= MIN_SAMPLED_DISTINCT_ROWS


def should_collapse_runs(sample: pl.Series) -> bool:
    """Return whether to hash only one value for each run of the column that `sample` begins."""
    if not (sample.dtype.is_integer() or sample.dtype.is_temporal()):
        return False
    return _measure_run_length(sample.head(KEY_SAMPLE_ROWS).to_frame()) >= MIN_COLLAPSED_RUN_LENGTH


def choose_determinant_keys(
    sample: pl.DataFrame, key_sizes: Mapping[str, int], slots_per_group: int, row_count: int
) -> list[str]:
    """Return the keys of `key_sizes` that seem to determine the rest, judging by `sample`.

    A key that is constant in the sample gives no evidence. It is included if that is cheap, or if
    `row_count` rows could not be unique without it.
    """
    keys = sorted(key_sizes, key=lambda key: -key_sizes[key])
    determinants: list[str] = []
    for key in keys:
        if not determinants or not is_determined(sample, determinants, key):
            determinants.append(key)
    for key in reversed(keys):
        if key in determinants or sample[key].n_unique() != 1:
            continue
        capacity = math.prod(key_sizes[name] for name in determinants) * slots_per_group
        if capacity < row_count or capacity * key_sizes[key] <= MAX_SLOTS_PER_KEY * row_count:
            determinants.append(key)
    return determinants


def is_determined(sample: pl.DataFrame, determinants: Sequence[str], key: str) -> bool:
    """Return whether rows of `sample` with equal `determinants` have an equal `key`."""
    group_count = sample.n_unique(determinants) if determinants else 1
    return sample.n_unique([*determinants, key]) == group_count


def should_use_key_table(slot_count: int, mark_count: int, row_count: int) -> bool:
    """Return whether to test `row_count` keys in `slot_count` slots of `mark_count` values each."""
    if not should_use_numpy(row_count) or mark_count >= INT32_LIMIT:
        return False
    mark_bytes = next(size for size in (1, 2, 4) if mark_count < 256**size)
    return 0 < slot_count * mark_bytes <= MAX_KEY_TABLE_BYTES_PER_ROW * row_count


def should_try_delta_encoding(key_size: int) -> bool:
    """Return whether a key with `key_size` values repays a scan for a narrower encoding."""
    return key_size >= MIN_DELTA_ENCODED_SIZE


def should_cache(cell_count: int, *, is_plan_cheap: bool, is_out_of_core: bool) -> bool:
    """Return whether to materialize a table of `cell_count` cells that several passes read.

    A cheap plan is cached only if it is so small that planning it again would take longer.
    """
    if is_out_of_core:
        return not is_plan_cheap
    return cell_count <= (MAX_CHEAP_CACHED_CELLS if is_plan_cheap else MAX_CACHED_CELLS)


def should_cache_filtered(selected_row_count: int, row_count: int) -> bool:
    """Return whether keeping `selected_row_count` rows beats filtering `row_count` in each pass."""
    return selected_row_count < MAX_CACHED_SELECTIVITY * row_count


def should_spill_source(size_bytes: int) -> bool:
    """Return whether files of `size_bytes` are parsed into a scratch file, and not into memory."""
    return size_bytes > MAX_IN_MEMORY_SOURCE_BYTES


def choose_run_length_columns(sample: pl.DataFrame) -> list[str]:
    """Return the text columns of `sample` that mostly repeat the previous row."""
    return [
        column.name
        for column in sample.select(pl.selectors.string())
        if _measure_run_length(column.to_frame()) > MIN_ENCODED_RUN_LENGTH
    ]


def should_split_with_filters(code_count: int) -> bool:
    """Return whether one filter for each of `code_count` codes beats collecting all rows first."""
    return code_count <= MAX_SPLIT_FILTERS


def choose_partition_rows(memory_bytes: int | None = None) -> int:
    """Return the maximum rows in a partition, for a process limited to `memory_bytes`."""
    if memory_bytes is None:
        return MAX_PARTITION_ROWS
    return max(min(MAX_PARTITION_ROWS, memory_bytes // MEMORY_BYTES_PER_PARTITION_ROW), 1)


def choose_partition_count(row_count: int, partition_rows: int, worker_count: int) -> int:
    """Return a multiple of `worker_count` that splits `row_count` into at most `partition_rows`."""
    return max(math.ceil(row_count / (partition_rows * worker_count)), 1) * worker_count


def plan_file_batches(file_sizes: Sequence[tuple[str, int]], worker_count: int) -> list[list[str]]:
    """Group adjacent paths of `file_sizes`, so that each small file does not become a task."""
    target_bytes = min(sum(size for _, size in file_sizes) / worker_count, MAX_FILE_BATCH_BYTES)
    batches: list[list[str]] = []
    batch_bytes = target_bytes
    for path, size in file_sizes:
        if batch_bytes >= target_bytes:
            batches.append([])
            batch_bytes = 0
        batches[-1].append(path)
        batch_bytes += size
    return batches
