"""The context of one run: its executor, process-wide settings and the causes of read errors."""

import csv
import errno
import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

import polars as pl

from fcaudit.base import formatting, limits
from fcaudit.base.errors import InputError, detect_disk_space_error
from fcaudit.base.urls import is_object_store_url
from fcaudit.engine import Executor, ProgressCallback, create_executor
from fcaudit.read.sources.inputs import (
    compute_fingerprints,
    list_input_paths,
    validate_file_integrity,
    validate_files_unchanged,
)
from fcaudit.read.sources.memory_estimate import can_exceed_memory
from fcaudit.read.sources.source import build_read_error
from fcaudit.settings.options import TableInput
from fcaudit.settings.settings import Settings
lazy from fcaudit.base import object_store

IO_ERROR_TYPES = (OSError, pl.exceptions.PolarsError, pl.exceptions.PanicException)
_RUN_LOCK = threading.RLock()


@contextmanager
def open_executor(
    sources: Sequence[TableInput], settings: Settings, progress: ProgressCallback | None
) -> Iterator[Executor]:
    """Yield the executor for a run on `sources` with `settings`, which reports to `progress`.

    Files are scanned lazily, so a damaged or changed file can fail any stage. This context raises
    InputError for those causes.
    """
    paths = list_input_paths(sources, settings)
    fingerprints = compute_fingerprints(paths)
    with (
        _apply_process_settings(),
        create_executor(
            cluster=settings.cluster,
            scratch_parent=settings.scratch,
            progress=progress,
            may_exceed_memory=partial(can_exceed_memory, paths),
        ) as executor,
    ):
        try:
            yield executor
        except (Exception, pl.exceptions.PanicException) as error:
            validate_files_unchanged(paths, fingerprints)
            if isinstance(error, IO_ERROR_TYPES):
                _raise_known_cause(error, paths, executor)
            raise
        validate_files_unchanged(paths, fingerprints)


def _raise_known_cause(error: BaseException, paths: Sequence[str], executor: Executor) -> None:
    if reason := detect_disk_space_error(error, executor.scratch_directory):
        raise InputError(
            f"Cannot write to the scratch directory: {reason}.", "Name another with --scratch."
        ) from None
    # Polars reports a failed memory map with neither a type nor an errno of its own.
    if os.strerror(errno.ENOMEM) in str(error):
        raise MemoryError from None
    remote_paths = [path for path in paths if is_object_store_url(path)]
    if remote_paths and object_store.is_store_error(error):
        urls = formatting.format_list(remote_paths)
        raise object_store.build_store_error("read", urls, error) from None
    if isinstance(error, FileNotFoundError):  # A lake table's log names a missing file.
        raise build_read_error("a file", error) from None
    validate_file_integrity(paths)


@contextmanager
def _apply_process_settings() -> Iterator[None]:
    """The settings of csv and Polars are global, so runs are serialized. Each uses every core."""
    with _RUN_LOCK:
        previous_limit = csv.field_size_limit(max(csv.field_size_limit(), limits.MAX_FIELD_LENGTH))
        try:
            yield
        finally:
            csv.field_size_limit(previous_limit)
