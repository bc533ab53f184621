"""Scratch files: whole partitions, and the blocks of a shuffle.

Each attempt at a task writes new files, so a retry never counts a row twice.
"""

import io
import os
from collections.abc import Sequence
from typing import NamedTuple

import polars as pl

BUCKET = "shuffle bucket"


class ByteRange(NamedTuple):
    """The location of one shuffle block."""

    path: str
    offset: int
    length: int


def create_unique_path(directory: str, suffix: str = "") -> str:
    """Return a random path in `directory` that ends with `suffix`."""
    return os.path.join(directory, os.urandom(8).hex() + suffix)


def spill_partition(rows: pl.LazyFrame, directory: str, read_all_columns: bool = False) -> str:
    """Write `rows` to a new file in `directory`, and return its path.

    With `read_all_columns`, the scan also parses the columns that `rows` does not select.
    """
    path = create_unique_path(directory, ".arrow")
    with open(path, "wb") as file:
        flags = pl.QueryOptFlags(projection_pushdown=not read_all_columns)
        rows.sink_ipc(file, compression="uncompressed", optimizations=flags)
    return path


def scan_partition(path: str) -> pl.LazyFrame:
    """Return the rows that `spill_partition` wrote to `path`."""
    return pl.scan_ipc(path, glob=False, hive_partitioning=False)


def count_plan_rows(rows: pl.LazyFrame) -> int:
    """Return the number of `rows`. A scan of columnar files reads only their metadata."""
    return int(rows.select(pl.len()).collect().item())


def write_shuffle_blocks(
    rows: pl.LazyFrame, keys: Sequence[str], bucket_count: int, directory: str
) -> dict[int, ByteRange]:
    """Hash `rows` by `keys` into `bucket_count` blocks in one new file in `directory`."""
    # Equal integers of different widths have different hashes.
    schema = rows.collect_schema()
    normalized_keys = [
        pl.col(key).cast(pl.Int64 if schema[key].is_integer() else pl.String) for key in keys
    ]
    bucket = pl.struct(normalized_keys or [pl.lit(0)]).hash() % bucket_count
    frame = rows.with_columns(bucket.cast(pl.UInt32).alias(BUCKET)).collect()
    members = frame.select(BUCKET, row=pl.int_range(pl.len())).group_by(BUCKET).agg("row")
    frame = frame.drop(BUCKET).rechunk()
    blocks, path = {}, create_unique_path(directory)
    with open(path, "wb") as file:
        for bucket_index, row_indices in zip(members[BUCKET], members["row"], strict=True):
            buffer = io.BytesIO()
            frame[row_indices].write_ipc(buffer, compression="uncompressed")
            offset = file.tell()
            blocks[bucket_index] = ByteRange(path, offset, file.write(buffer.getbuffer()))
    return blocks


def merge_shuffle_blocks(blocks: Sequence[ByteRange], schema: pl.Schema, directory: str) -> str:
    """Concatenate `blocks`, which have `schema`, in a new file in `directory`. Return its path."""
    frames = [pl.DataFrame(schema=schema)]
    for block in blocks:
        with open(block.path, "rb") as file:
            file.seek(block.offset)
            frames.append(pl.read_ipc(file.read(block.length)))
    return spill_partition(pl.concat(frames).lazy(), directory)
