"""The cache of generated inputs.

BENCH_DATA overrides its directory, and BENCH_SEED sets the seed. Files are cached by name, so
delete the directory after changing a generator.
"""

import os
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow.parquet as pq

REPOSITORY_ROOT = Path(__file__).resolve().parent.parent
EXAMPLE_PATH = REPOSITORY_ROOT / "examples" / "sales.parquet"
SEED = int(os.environ.get("BENCH_SEED", "0"))
CACHE_ROOT = Path(os.environ.get("BENCH_DATA", REPOSITORY_ROOT / "build" / "bench"))
CACHE_DIRECTORY = CACHE_ROOT.resolve() / f"seed-{SEED}"
ROW_GROUP_SIZE = 500_000
WRITERS = {
    ".csv": pl.DataFrame.write_csv,
    ".arrow": pl.DataFrame.write_ipc,
    ".jsonl": pl.DataFrame.write_ndjson,
    ".xlsx": pl.DataFrame.write_excel,
}


def create_rng(*stream_ids: int) -> np.random.Generator:
    """Return a random generator that depends only on `SEED` and `stream_ids`."""
    return np.random.default_rng([SEED, *stream_ids])


def create_temporary_directory() -> tempfile.TemporaryDirectory[str]:
    """Return a temporary directory on the file system of the cache."""
    CACHE_DIRECTORY.mkdir(parents=True, exist_ok=True)
    return tempfile.TemporaryDirectory(prefix="tmp-", dir=CACHE_DIRECTORY)


def cache_path(name: str, write: Callable[[Path], object]) -> Path:
    """Return the cached file or directory `name`, calling `write` with a path if it is missing.

    An interrupted `write` leaves no cache entry.
    """
    path = CACHE_DIRECTORY / name
    if not path.exists():
        with create_temporary_directory() as directory:
            temporary_path = Path(directory, name)
            write(temporary_path)
            temporary_path.rename(path)
    return path


def cache_table(name: str, build: Callable[[], pl.DataFrame], **write_options: object) -> Path:
    """Return the cached file `name`, which holds the result of `build`. See `write_table`."""
    return cache_path(name, lambda path: write_table(build(), path, **write_options))


def write_table(table: pl.DataFrame, path: Path, **write_options: object) -> None:
    """Write `table` to `path` in the format of its suffix, with the writer's `write_options`."""
    if path.suffix == ".parquet":
        pq.write_table(table.to_arrow(), path, row_group_size=ROW_GROUP_SIZE, **write_options)
    else:
        WRITERS[path.suffix](table, path, **write_options)
