"""The executor that processes one partition at a time, and keeps the others in scratch files."""

import math
import os
from collections.abc import Callable, Sequence
from typing import Any, override

import polars as pl

from fcaudit.engine import planner
from fcaudit.engine.executors.local import Executor, PartitionFunction, ProgressCallback
from fcaudit.engine.executors.scratch_files import (
    count_plan_rows,
    merge_shuffle_blocks,
    scan_partition,
    spill_partition,
    write_shuffle_blocks,
)


class OutOfCoreExecutor(Executor):
    """Splits tables into partitions of about `partition_rows` rows, and runs them in sequence."""

    is_out_of_core = True

    def __init__(
        self,
        partition_rows: int,
        scratch_parent: str | None = None,
        progress: ProgressCallback | None = None,
    ) -> None:
        super().__init__(scratch_parent, progress)
        self._partition_rows = partition_rows
        self._worker_count = 1

    @override
    def plan_file_scan(
        self,
        file_sizes: Sequence[tuple[str, int]],
        scan: Callable[[list[str]], pl.LazyFrame],
        *,
        is_seekable: bool,
    ) -> list[pl.LazyFrame]:
        if not is_seekable:
            return [scan([path]) for path, _ in file_sizes]
        batches = planner.plan_file_batches(file_sizes, self._worker_count)
        return self._split_scans([scan(paths) for paths in batches])[0]

    @override
    def prepare_partitions(self, plans: Sequence[pl.LazyFrame]) -> list[pl.LazyFrame]:
        # Category codes have no meaning in another process.
        return [plan.with_columns(pl.selectors.categorical().cast(pl.String)) for plan in plans]

    @override
    def run_tasks[T](self, task: Callable[..., T], calls: Sequence[tuple[Any, ...]]) -> list[T]:
        results: list[T] = []
        for arguments in calls:
            self._report_finished_tasks(len(results), len(calls))
            results.append(task(*arguments))
        return results

    @override
    def map_partitions(
        self, function: PartitionFunction, *tables: Sequence[pl.LazyFrame]
    ) -> list[pl.LazyFrame]:
        directory = self._ensure_scratch_directory()

        def spill_result(*partitions: pl.LazyFrame) -> str:
            return spill_partition(function(*partitions).lazy(), directory)

        paths = self.run_tasks(spill_result, list(zip(*tables, strict=True)))
        return [scan_partition(path) for path in paths]

    @override
    def shuffle_partitions(
        self, partitions: Sequence[pl.LazyFrame], keys: Sequence[str], row_count: int
    ) -> list[pl.LazyFrame]:
        directory, schema = self._ensure_scratch_directory(), partitions[0].collect_schema()
        bucket_count = planner.choose_partition_count(
            row_count, self._partition_rows, self._worker_count
        )
        block_maps = self.run_tasks(
            write_shuffle_blocks, [(rows, keys, bucket_count, directory) for rows in partitions]
        )
        buckets = [
            [blocks[index] for blocks in block_maps if index in blocks]
            for index in range(bucket_count)
        ]
        paths = self.run_tasks(
            merge_shuffle_blocks, [(blocks, schema, directory) for blocks in buckets]
        )
        for path in {block.path for blocks in buckets for block in blocks}:
            os.remove(path)
        return [scan_partition(path) for path in paths]

    @override
    def store_partitions(
        self,
        partitions: Sequence[pl.LazyFrame],
        run_length_columns: Sequence[str],
        *,
        spill: bool,
        read_all_columns: bool,
    ) -> tuple[list[pl.LazyFrame], int]:
        directory = self._ensure_scratch_directory()
        paths = self.run_tasks(
            spill_partition, [(rows, directory, read_all_columns) for rows in partitions]
        )
        return self._split_scans([scan_partition(path) for path in paths])

    def _split_scans(self, scans: Sequence[pl.LazyFrame]) -> tuple[list[pl.LazyFrame], int]:
        """Slice `scans` of columnar files into partitions. Return those and the row count."""
        # A lone scan is split among all the workers.
        worker_count = self._worker_count if len(scans) == 1 else 1
        partitions, total_row_count = [], 0
        for scan in scans:
            row_count = count_plan_rows(scan)
            total_row_count += row_count
            count = planner.choose_partition_count(row_count, self._partition_rows, worker_count)
            if count < 2 or not row_count:
                partitions.append(scan)
                continue
            length = math.ceil(row_count / count)
            partitions += [scan.slice(start, length) for start in range(0, row_count, length)]
        return partitions, total_row_count

    def _report_finished_tasks(self, finished_count: int, task_count: int) -> None:
        self._report_progress(f"{self._stage_name}: {finished_count} of {task_count} partitions")
