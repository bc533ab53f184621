"""The entry point of a task on a Dask worker."""

import pickle
from typing import Any

import polars as pl

from fcaudit.base.errors import InputError
from fcaudit.base.version import __version__
from fcaudit.engine import planner

VERSIONS = {"fcaudit": __version__, "polars": pl.__version__}


def build_version_error(
    worker: str, package: str, worker_version: str | None, expected_version: str
) -> InputError:
    """Return the error for a `worker` whose `package` is missing or has another version."""
    installed = f"{package} {worker_version}" if worker_version else f"no {package}"
    return InputError(
        f"{worker} has {installed}, and this machine has {package} {expected_version}.",
        "Install the same versions of fcaudit and Polars on every worker.",
    )


def run_task(expected_versions: dict[str, str], pickled_call: bytes) -> Any:
    """Run `pickled_call`, a function and its arguments, if `expected_versions` are installed."""
    # A worker may have joined after the checks at the start.
    for package, expected_version in expected_versions.items():
        if VERSIONS[package] != expected_version:
            raise build_version_error("A worker", package, VERSIONS[package], expected_version)
    task, arguments = pickle.loads(pickled_call)
    with pl.Config(streaming_chunk_size=planner.SHORT_CHUNK_ROWS):
        return task(*arguments)
