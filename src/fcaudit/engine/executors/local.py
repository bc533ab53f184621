"""The executor that keeps each table as one partition, in the memory of this process."""

import os
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any, Self
lazy import shutil
lazy import tempfile

import polars as pl

from fcaudit.base.errors import InputError
from fcaudit.engine import planner
from fcaudit.engine.encoding import collect_encoded
from fcaudit.engine.executors.scratch_files import (
    count_plan_rows,
    create_unique_path,
    scan_partition,
    spill_partition,
)

ProgressCallback = Callable[[str], None]
PartitionFunction = Callable[..., pl.DataFrame | pl.LazyFrame]


class Executor:
    """Runs plans, reports `progress`, and owns a scratch directory under `scratch_parent`."""

    is_out_of_core = False

    def __init__(
        self, scratch_parent: str | None = None, progress: ProgressCallback | None = None
    ) -> None:
        self._scratch_parent = scratch_parent
        self._scratch_directory: str | None = None
        self._progress = progress
        self._stage_name = ""
        self._exit_stack = ExitStack()

    def __enter__(self) -> Self:
        self._exit_stack.enter_context(pl.Config(streaming_chunk_size=planner.SHORT_CHUNK_ROWS))
        return self

    def __exit__(self, *exception_info: object) -> None:
        try:
            self._exit_stack.close()
        finally:
            if self._scratch_directory is not None:
                self._delete_scratch_directory(self._scratch_directory)

    # Services for other packages

    @property
    def scratch_directory(self) -> str | None:
        """The run's private directory, or None if no scratch file has been needed."""
        return self._scratch_directory

    def start_stage(self, name: str) -> None:
        """Report that the stage `name` has started."""
        self._stage_name = name
        self._report_progress(name)

    def create_scratch_path(self, suffix: str = "") -> str:
        """Return a new path that ends with `suffix`. The file is deleted when the run ends."""
        return create_unique_path(self._ensure_scratch_directory(), suffix)

    def validate_paths_visible(self, paths: Sequence[str]) -> None:
        """Raise InputError if a process that runs tasks cannot read one of `paths`."""

    def plan_file_scan(
        self,
        file_sizes: Sequence[tuple[str, int]],
        scan: Callable[[list[str]], pl.LazyFrame],
        *,
        is_seekable: bool,
    ) -> list[pl.LazyFrame]:
        """Return plans that read the paths of `file_sizes` with `scan`, in order.

        `is_seekable` says that the format can read a slice of rows without the rows before it.
        """
        return [scan([path for path, _ in file_sizes])]

    # Primitives for PartitionedFrame

    def prepare_partitions(self, plans: Sequence[pl.LazyFrame]) -> list[pl.LazyFrame]:
        """Return `plans`, which have equal columns, as this executor's partitions."""
        return [pl.concat(plans)] if len(plans) > 1 else list(plans)

    def run_tasks[T](self, task: Callable[..., T], calls: Sequence[tuple[Any, ...]]) -> list[T]:
        """Return the result of `task` for each tuple of arguments in `calls`."""
        return [task(*arguments) for arguments in calls]

    def map_partitions(
        self, function: PartitionFunction, *tables: Sequence[pl.LazyFrame]
    ) -> list[pl.LazyFrame]:
        """Call `function` with the corresponding partitions of `tables`."""
        return [function(*partitions).lazy() for partitions in zip(*tables, strict=True)]

    def shuffle_partitions(
        self, partitions: Sequence[pl.LazyFrame], keys: Sequence[str], row_count: int
    ) -> list[pl.LazyFrame]:
        """Repartition by `keys`, stably. Calls with one `row_count` give matching partitions."""
        return list(partitions)

    def store_partitions(
        self,
        partitions: Sequence[pl.LazyFrame],
        run_length_columns: Sequence[str],
        *,
        spill: bool,
        read_all_columns: bool,
    ) -> tuple[list[pl.LazyFrame], int]:
        """Run `partitions` into memory, or into files if `spill`. Return them and the row count."""
        (rows,) = partitions
        if spill:
            directory = self._ensure_scratch_directory()
            stored_rows = scan_partition(spill_partition(rows, directory, read_all_columns))
            return [stored_rows], count_plan_rows(stored_rows)
        with pl.Config(streaming_chunk_size=planner.LONG_CHUNK_ROWS):
            frame = collect_encoded(rows, run_length_columns, read_all_columns=read_all_columns)
        return [frame.lazy()], frame.height

    def _report_progress(self, message: str) -> None:
        if self._progress:
            self._progress(message)

    def _ensure_scratch_directory(self) -> str:
        if self._scratch_directory is None:
            try:
                directory = tempfile.mkdtemp(prefix="fcaudit-", dir=self._scratch_parent)
            except OSError as error:
                raise InputError(
                    f"Cannot create a scratch directory: {error}.",
                    "Name a directory with --scratch.",
                ) from None
            self._scratch_directory = os.path.abspath(directory)
        return self._scratch_directory

    def _delete_scratch_directory(self, directory: str) -> None:
        shutil.rmtree(directory, ignore_errors=True)
