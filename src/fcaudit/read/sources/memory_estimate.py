"""An estimate, made before reading, of the memory that input files need when fully loaded."""

import math
import os
from collections.abc import Sequence

import polars as pl

# These two include the copies that a join or a pivot makes.
BYTES_PER_CELL = 16
BYTES_PER_TEXT_BYTE = 3
TEXT_COMPRESSION_RATIO = 10
MAX_PARQUET_COMPRESSION_RATIO = 1000
# Opening every one of many files would take as long as reading them.
MAX_SAMPLED_FILES = 16


def can_exceed_memory(paths: Sequence[str], memory_bytes: int) -> bool:
    """Return whether the local files among `paths` may need more than `memory_bytes`."""
    sizes = {path: os.path.getsize(path) for path in paths if os.path.isfile(path)}
    total_bytes = sum(sizes.values())
    if total_bytes * MAX_PARQUET_COMPRESSION_RATIO < memory_bytes:
        return False
    stride = math.ceil(len(sizes) / MAX_SAMPLED_FILES)
    sampled_paths = sorted(sizes, key=sizes.__getitem__, reverse=True)[::stride]
    loaded_bytes = sum(_estimate_loaded_bytes(path, sizes[path]) for path in sampled_paths)
    expansion_ratio = loaded_bytes / sum(sizes[path] for path in sampled_paths)
    return expansion_ratio * total_bytes > memory_bytes


def _estimate_loaded_bytes(path: str, size_bytes: int) -> int:
    lowercase_path = path.lower()
    if lowercase_path.endswith((".gz", ".zst")):
        return size_bytes * BYTES_PER_TEXT_BYTE * TEXT_COMPRESSION_RATIO
    if not lowercase_path.endswith((".parquet", ".pq")):
        return size_bytes * BYTES_PER_TEXT_BYTE
    try:
        table = pl.scan_parquet(path, glob=False, hive_partitioning=False)
        row_count: int = table.select(pl.len()).collect().item()
        return row_count * len(table.collect_schema()) * BYTES_PER_CELL
    except OSError, pl.exceptions.PolarsError, pl.exceptions.PanicException:
        return 0  # The error is reported when the file is read.
