"""Files in an object store. Large Parquet files are scanned in place, and others downloaded."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import polars as pl

from fcaudit.base import object_store
from fcaudit.base.errors import InputError
from fcaudit.base.object_store import ObjectMetadata
from fcaudit.engine import Executor
from fcaudit.read.sources import columnar
from fcaudit.read.sources.directories import (
    TABLE_SUFFIXES,
    is_data_file,
    is_data_file_candidate,
    is_listed_under,
    parse_hive_partition,
)
from fcaudit.read.sources.lake import validate_no_lake_files
from fcaudit.read.sources.source import GroupingKey, Source, SourceFile

# For a smaller file, one download is faster than several range requests.
MIN_REMOTE_SCAN_BYTES = 1024**2
MAX_CONCURRENT_DOWNLOADS = 8


def fetch_store_files(
    objects: Sequence[ObjectMetadata], argument: str, executor: Executor
) -> list[SourceFile]:
    """Return the data files among `objects`, the listing of the URL `argument`.

    Downloads go to the scratch directory of `executor`. Raises InputError if `objects` is empty or
    includes files of a lake table.
    """
    if not objects:
        raise InputError(f"{argument} does not exist, or is empty.", "Check the address.")
    validate_no_lake_files(argument, [metadata.url for metadata in objects])
    candidates = [metadata for metadata in objects if _is_data_candidate(metadata, argument)]
    scratch_paths = [executor.create_scratch_path() for _ in candidates]
    pool = ThreadPoolExecutor(MAX_CONCURRENT_DOWNLOADS)
    try:
        files = list(pool.map(partial(_fetch_object, argument=argument), candidates, scratch_paths))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
    return [file for file in files if file.name == argument or is_data_file(file.name, file.path)]


def _is_data_candidate(metadata: ObjectMetadata, argument: str) -> bool:
    if metadata.url == argument:
        return True
    # An empty table is an error, and any other empty object may be a directory marker.
    if not metadata.size_bytes and not metadata.url.lower().endswith(TABLE_SUFFIXES):
        return False
    return is_listed_under(metadata.url, argument) and is_data_file_candidate(metadata.url)


def _fetch_object(metadata: ObjectMetadata, scratch_path: str, argument: str) -> SourceFile:
    url = metadata.url
    file = SourceFile(
        name=url,
        path=scratch_path,
        argument=argument,
        partition=parse_hive_partition(url, argument),
    )
    if url.lower().endswith((".parquet", ".pq")) and metadata.size_bytes >= MIN_REMOTE_SCAN_BYTES:
        file.path = url
        file.remote_size_bytes = metadata.size_bytes
    else:
        with open(scratch_path, "wb") as stream:
            object_store.download_object(url, stream)
    return file


def open_remote_parquet(file: SourceFile, executor: Executor) -> tuple[GroupingKey, Source]:
    """Return the grouping key and the source of a Parquet `file` that `executor` scans in place."""
    options = object_store.get_scan_options(file.path)
    scanner = partial(pl.scan_parquet, storage_options=options, credential_provider=None)
    return columnar.open_columnar(file, "remote parquet", executor, scanner)
