"""The table that other packages work with, and the operations on it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import polars as pl

from fcaudit.engine import planner
from fcaudit.engine.aggregation import Aggregate, AggregationSpec, KeyDomain, aggregate_hashed
from fcaudit.engine.distinct import collect_distinct_values
from fcaudit.engine.executors.local import Executor, PartitionFunction
from fcaudit.engine.joins import JoinType, build_join, join_frame
from fcaudit.engine.keys import (
    CompositeKey,
    KeyRanges,
    build_zero_based_codes,
    cast_unchecked,
    get_smallest_int_type,
)
from fcaudit.engine.partition_aggregation import aggregate_partition
from fcaudit.engine.sorting import iter_sorted_batches
from fcaudit.engine.windows import WindowFunction, add_window_columns


@dataclass(frozen=True)
class PartitionedFrame:
    """A lazy table in one or more partitions. Each operation gives one result on every executor.

    `partitions` and `estimated_row_count` are for the engine's own modules.
    """

    partitions: Sequence[pl.LazyFrame]
    executor: Executor
    estimated_row_count: int = 0

    # Construction

    @classmethod
    def from_partitions(cls, plans: Sequence[pl.LazyFrame], executor: Executor) -> PartitionedFrame:
        """Return the rows of `plans`, which have equal columns, as a table on `executor`."""
        return cls(executor.prepare_partitions(plans), executor)

    @classmethod
    def from_frame(cls, frame: pl.DataFrame) -> PartitionedFrame:
        """Return `frame` as a table whose operations run in this process."""
        return cls([frame.lazy()], Executor(), frame.height)

    @classmethod
    def concat_frames(cls, tables: Sequence[PartitionedFrame]) -> PartitionedFrame:
        """Return the rows of `tables`, which have equal columns, in order."""
        plans = [partition for table in tables for partition in table.partitions]
        row_count = sum(table.estimated_row_count for table in tables)
        return cls.from_partitions(plans, tables[0].executor).with_row_count(row_count)

    def with_row_count(self, row_count: int) -> PartitionedFrame:
        """Return this table with `row_count` as the planner's estimate of its size."""
        return replace(self, estimated_row_count=row_count)

    @property
    def schema(self) -> pl.Schema:
        return self.partitions[0].collect_schema()

    # Row-wise operations

    def pipe(self, transform: Callable[[pl.LazyFrame], pl.LazyFrame]) -> PartitionedFrame:
        """Extend the plan of each partition with `transform`."""
        return self._with_partitions([transform(partition) for partition in self.partitions])

    def select(self, *columns: Any, **named_columns: Any) -> PartitionedFrame:
        """Return `columns` and `named_columns`, as Polars' `select` does."""
        reusable_columns = _expand_iterators(columns)
        return self.pipe(lambda rows: rows.select(*reusable_columns, **named_columns))

    def with_columns(self, *columns: Any, **named_columns: Any) -> PartitionedFrame:
        """Add or replace `columns` and `named_columns`, as Polars' `with_columns` does."""
        reusable_columns = _expand_iterators(columns)
        is_empty = all(isinstance(item, list) and not item for item in reusable_columns)
        if is_empty and not named_columns:
            return self
        return self.pipe(lambda rows: rows.with_columns(*reusable_columns, **named_columns))

    def filter(self, predicate: pl.Expr) -> PartitionedFrame:
        """Return the rows for which `predicate` is true."""
        return self.pipe(lambda rows: rows.filter(predicate))

    def with_row_index(self, name: str) -> PartitionedFrame:
        """Add each row's zero-based index in the whole table, as the Int64 column `name`."""
        row_counts = self.collect_partitions(lambda rows: rows.select(pl.len()).collect().item())
        partitions, offset = [], 0
        for partition, row_count in zip(self.partitions, row_counts, strict=True):
            index = pl.int_range(pl.len(), dtype=pl.Int64) + offset
            partitions.append(partition.with_columns(index.alias(name)))
            offset += row_count
        return self._with_partitions(partitions)

    def sample_head(self, row_count: int) -> PartitionedFrame:
        """Return the first `row_count` rows of each partition, for a test that may end early."""
        sample = self.pipe(lambda rows: rows.head(row_count))
        return sample.with_row_count(
            min(row_count * len(self.partitions), self.estimated_row_count)
        )

    def sample_tail(self, row_count: int) -> PartitionedFrame:
        """Return the last `row_count` rows of each partition, for a test that may end early."""
        sample = self.pipe(lambda rows: rows.tail(row_count))
        return sample.with_row_count(
            min(row_count * len(self.partitions), self.estimated_row_count)
        )

    # Aggregation

    def aggregate(self, specs: Sequence[AggregationSpec]) -> list[pl.DataFrame]:
        """Collect the result of each of `specs`. They share one scan where that is faster."""
        if not all(planner.should_merge_locally(spec, len(self.partitions)) for spec in specs):
            return [self.group_by(*spec).collect() for spec in specs]
        partial_results = self.collect_partitions(
            partial(aggregate_partition, specs=specs, row_count=self._rows_per_partition)
        )
        if len(partial_results) == 1:
            return partial_results[0]
        return [
            aggregate_hashed(pl.concat(frames).lazy(), spec.to_merge_spec()).collect()
            for spec, *frames in zip(specs, *partial_results, strict=True)
        ]

    def summarize(
        self,
        keys: Sequence[str],
        aggregates: Mapping[str, Aggregate],
        domain: KeyDomain | None = None,
    ) -> pl.DataFrame:
        """Collect `aggregates` by `keys`. `domain` is as in AggregationSpec."""
        return self.aggregate([AggregationSpec(keys, aggregates, domain)])[0]

    def group_by(
        self,
        keys: Sequence[str],
        aggregates: Mapping[str, Aggregate],
        domain: KeyDomain | None = None,
    ) -> PartitionedFrame:
        """Do `summarize`, for a result that may be too large for one process.

        With a `domain`, no key may be null.
        """
        spec = AggregationSpec(keys, aggregates, domain)
        if domain is not None:
            return self._group_in_domain(spec, domain)
        partial_results = self.pipe(partial(aggregate_hashed, spec=spec))
        if len(self.partitions) == 1:
            return partial_results
        merge = partial(aggregate_hashed, spec=spec.to_merge_spec())
        return partial_results.partition_by(keys).pipe(merge)

    def _group_in_domain(self, spec: AggregationSpec, domain: KeyDomain) -> PartitionedFrame:
        is_one_partition = len(self.partitions) == 1
        if is_one_partition and planner.can_aggregate_dense(domain, self.estimated_row_count):
            (groups,) = self.aggregate([spec])
            return PartitionedFrame([groups.lazy()], self.executor, groups.height)
        # One packed key is hashed much faster than several keys.
        packed_key = CompositeKey("packed key", domain.sizes)
        ranges, schema = domain.all_ranges, self.schema
        packed_rows = self.with_columns(packed_key.pack_codes(build_zero_based_codes(ranges)))
        return (
            packed_rows.group_by(packed_key.names, spec.aggregates)
            .select(*packed_key.unpack_codes(), *spec.aggregates)
            .with_columns(
                cast_unchecked(pl.col(key) + ranges[key][0], schema[key]) for key in spec.keys
            )
        )

    def list_distinct_values(self, columns: Sequence[str]) -> dict[str, pl.Series]:
        """Return the distinct values of each of `columns`, with null if it occurs.

        For text that `materialize_source` encoded, values of rows filtered since then are included.
        """
        if not columns:
            return {}
        results = self.collect_partitions(
            partial(collect_distinct_values, columns=columns, row_count=self._rows_per_partition)
        )
        if len(results) == 1:
            return results[0]
        return {name: pl.concat([result[name] for result in results]).unique() for name in columns}

    # Joins

    def join(
        self, other: pl.DataFrame | PartitionedFrame, on: Sequence[str], how: JoinType = "left"
    ) -> PartitionedFrame:
        """Join `other` on the columns `on`. A null key matches nothing.

        If `on` is empty, `other` is a DataFrame with one row, which every row receives.
        """
        if isinstance(other, PartitionedFrame):
            return self.map_partition_pairs(
                other, on, lambda rows, right: join_frame(rows, right.collect(), on, how)
            )
        if not on:
            return self.with_columns(
                pl.lit(column[0], column.dtype).alias(column.name) for column in other
            )
        return self.pipe(build_join(other, on, how))

    # Partitions of whole groups

    def partition_by(self, keys: Sequence[str]) -> PartitionedFrame:
        """Move rows with equal `keys` to one partition, in their current order.

        After that, `pipe` and `map_partitions` may compute across the rows of a group.
        """
        if len(self.partitions) == 1:
            return self
        shuffled = self.executor.shuffle_partitions(self.partitions, keys, self.estimated_row_count)
        return self._with_partitions(shuffled)

    def map_partitions(self, function: PartitionFunction) -> PartitionedFrame:
        """Replace each partition by the result of `function`, which may collect it."""
        return self._with_partitions(self.executor.map_partitions(function, self.partitions))

    def map_partition_pairs(
        self, other: PartitionedFrame, keys: Sequence[str], function: PartitionFunction
    ) -> PartitionedFrame:
        """Call `function` on the partitions of this table and `other` that hold equal `keys`."""
        row_count = self.estimated_row_count + other.estimated_row_count
        left = self.executor.shuffle_partitions(self.partitions, keys, row_count)
        right = self.executor.shuffle_partitions(other.partitions, keys, row_count)
        return self._with_partitions(self.executor.map_partitions(function, left, right))

    def map_sorted_groups(
        self,
        function: Callable[[pl.DataFrame], pl.DataFrame],
        keys: Sequence[str],
        order_by: Sequence[str],
    ) -> PartitionedFrame:
        """Call `function` on batches of whole groups of `keys`, and concatenate the results.

        A batch is sorted by `keys` and then by `order_by`, with nulls last. Rows that are already
        in that order are not sorted again.
        """

        def map_batches(rows: pl.LazyFrame) -> pl.DataFrame:
            batches = iter_sorted_batches(rows.collect(), keys, order_by)
            return pl.concat(map(function, batches), how="diagonal")

        return self.partition_by(keys).map_partitions(map_batches)

    def add_window_columns(
        self,
        columns: Mapping[str, tuple[str, WindowFunction]],
        keys: Sequence[str],
        order_by: Sequence[str],
        ranges: KeyRanges | None = None,
    ) -> PartitionedFrame:
        """Add `columns`, each a function of a source column within the groups of `keys`.

        Each group is ordered by `order_by`, with one sort for all columns. `ranges` is as in
        `materialize`.
        """

        def add_columns(rows: pl.LazyFrame) -> pl.LazyFrame:
            return add_window_columns(rows.collect(), columns, keys, order_by)

        return self._with_narrow_types(
            ranges, lambda table: table.partition_by(keys).map_partitions(add_columns)
        )

    # Materialization

    def materialize(self, ranges: KeyRanges | None = None) -> PartitionedFrame:
        """Run the plan once, so that later passes do not repeat it.

        `ranges` bounds integer columns, which are then stored in as few bytes as possible.
        """
        return self._with_narrow_types(ranges, PartitionedFrame._store_partitions)

    def materialize_source(
        self, size_bytes: int, sample: pl.DataFrame | None, *, read_all_columns: bool
    ) -> PartitionedFrame:
        """Do `materialize` for a scan of files of `size_bytes`, whose first rows are `sample`.

        With `read_all_columns`, the scan also parses the columns that are not selected.
        """
        return self._store_partitions(
            [] if sample is None else planner.choose_run_length_columns(sample),
            spill=planner.should_spill_source(size_bytes),
            read_all_columns=read_all_columns,
        )

    def mark_reused(
        self, ranges: KeyRanges | None = None, *, is_plan_cheap: bool = False
    ) -> PartitionedFrame:
        """State that many passes will read this table, so that the planner may materialize it.

        `is_plan_cheap` says that the plan is little more than a scan. `ranges` is as in
        `materialize`.
        """
        should_cache = planner.should_cache(
            self.estimated_row_count * len(self.schema),
            is_plan_cheap=is_plan_cheap,
            is_out_of_core=self.executor.is_out_of_core,
        )
        return self.materialize(ranges) if should_cache else self

    def filter_for_reuse(self, predicate: pl.Expr, selected_row_count: int) -> PartitionedFrame:
        """Do `filter` for many passes, where `predicate` keeps `selected_row_count` rows."""
        selected = self.filter(predicate).with_row_count(selected_row_count)
        if planner.should_cache_filtered(selected_row_count, self.estimated_row_count):
            return selected.materialize()
        return selected

    # Results

    def count_rows(self) -> int:
        """Return the exact number of rows."""
        return int(self.summarize([], {"rows": "len"}).item())

    def get_first_row(self) -> dict[str, Any] | None:
        """Return the first row, or None if the table is empty."""
        return next(self.sample_head(1).collect().iter_rows(named=True), None)

    def collect(self) -> pl.DataFrame:
        """Return all rows, in the memory of this process."""
        return pl.concat(self.collect_partitions(pl.LazyFrame.collect))

    def collect_partitions[T](self, task: Callable[[pl.LazyFrame], T]) -> list[T]:
        """Return the result of `task` for each partition."""
        return self.executor.run_tasks(task, [(partition,) for partition in self.partitions])

    @property
    def _rows_per_partition(self) -> int:
        return self.estimated_row_count // len(self.partitions)

    def _with_partitions(self, partitions: Sequence[pl.LazyFrame]) -> PartitionedFrame:
        return PartitionedFrame(partitions, self.executor, self.estimated_row_count)

    def _store_partitions(
        self,
        run_length_columns: Sequence[str] = (),
        *,
        spill: bool = False,
        read_all_columns: bool = False,
    ) -> PartitionedFrame:
        partitions, row_count = self.executor.store_partitions(
            self.partitions, run_length_columns, spill=spill, read_all_columns=read_all_columns
        )
        return PartitionedFrame(partitions, self.executor, row_count)

    def _with_narrow_types(
        self, ranges: KeyRanges | None, operation: Callable[[PartitionedFrame], PartitionedFrame]
    ) -> PartitionedFrame:
        """Apply `operation` while the columns of `ranges` have their smallest integer types."""
        if not ranges:
            return operation(self)
        schema = self.schema
        narrow_types = {
            name: get_smallest_int_type(max(abs(low), abs(high)))
            for name, (low, high) in ranges.items()
            if name in schema
        }
        narrowed = self.with_columns(
            cast_unchecked(pl.col(name), dtype) for name, dtype in narrow_types.items()
        )
        return operation(narrowed).with_columns(
            cast_unchecked(pl.col(name), schema[name]) for name in narrow_types
        )


def _expand_iterators(columns: Sequence[Any]) -> list[Any]:
    """The first partition would exhaust a generator."""
    return [list(item) if isinstance(item, Iterator) else item for item in columns]
