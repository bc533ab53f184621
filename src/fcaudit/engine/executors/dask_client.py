"""Connecting to a Dask cluster or starting one, and validating its workers."""

import logging
import os
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

import polars as pl

from fcaudit.base.errors import InputError
from fcaudit.engine.executors.dask_worker import VERSIONS, build_version_error

try:
    import distributed
except ImportError:
    raise InputError(
        "--cluster needs Dask, which is not installed.",
        "Install fcaudit[cluster]: in its source directory, run pip install '.[cluster]'.",
    ) from None

CONNECT_TIMEOUT_SECONDS = 5
WORKER_TIMEOUT_SECONDS = 20
LOOPBACK_HOST = "127.0.0.1"
Client: Any = distributed.Client
KilledWorker, CommClosedError = distributed.KilledWorker, distributed.comm.core.CommClosedError


class UnreadablePath(NamedTuple):
    """A file that a worker cannot read, or that has another size there."""

    worker: str
    path: str


@contextmanager
def open_client(cluster: object, scratch_directory: str) -> Iterator[Any]:
    """Yield a client for `cluster`. If `cluster` is a client, it is left open.

    For "local", workers are started with their files in `scratch_directory`.
    """
    if isinstance(cluster, Client):
        yield cluster
    elif not isinstance(cluster, str) or not cluster:
        raise InputError(f"--cluster cannot be {cluster!r}.", "It takes an address, or local.")
    elif cluster == "local":
        with _suppress_dask_logs(), ExitStack() as stack:
            with _block_interrupts():
                local_cluster = stack.enter_context(_start_local_cluster(scratch_directory))
            yield stack.enter_context(_connect_client(local_cluster))
    else:
        with _suppress_dask_logs(), _connect_client(cluster) as client:
            yield client


@contextmanager
def _suppress_dask_logs() -> Iterator[None]:
    """Dask logs the errors that it also raises in this process."""
    logger = logging.getLogger("distributed")
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        yield
    finally:
        logger.setLevel(level)


@contextmanager
def _block_interrupts() -> Iterator[None]:
    """Workers inherit the blocked SIGINT, so only this process handles it, and stops them."""
    if sys.platform == "win32":
        yield
        return
    from multiprocessing import resource_tracker

    resource_tracker.ensure_running()  # Starting it later would unblock the signal.
    previous_mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, previous_mask)


def _connect_client(cluster: object) -> Any:
    try:
        return Client(
            cluster, timeout=CONNECT_TIMEOUT_SECONDS, set_as_default=False, name="fcaudit"
        )
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise InputError(
            f"Cannot reach the Dask scheduler at {cluster}: {str(error).rstrip('.')}.",
            "Check the address, that the scheduler runs, and Dask's TLS settings.",
        ) from None


def _start_local_cluster(scratch_directory: str) -> Any:
    import dask

    configuration = {
        # Polars reads this when it is imported, so it must be set before a worker starts.
        "distributed.nanny.pre-spawn-environ.POLARS_MAX_THREADS": 1,
        "temporary-directory": scratch_directory,
    }
    cluster_class: Any = distributed.LocalCluster
    worker_count, previous_environment = pl.thread_pool_size(), dict(os.environ)
    try:
        with dask.config.set(configuration):
            return cluster_class(
                n_workers=worker_count,
                threads_per_worker=1,
                host=LOOPBACK_HOST,
                dashboard_address=f"{LOOPBACK_HOST}:0",
                worker_dashboard_address=f"{LOOPBACK_HOST}:0",
                scheduler_kwargs={"dashboard": False},
                memory_limit=0,
                silence_logs=logging.CRITICAL,
            )
    finally:
        for name in os.environ.keys() - previous_environment.keys():
            del os.environ[name]
        os.environ.update(previous_environment)


def count_worker_threads(client: Any) -> int:
    """Return how many tasks `client` can run at once. Raise InputError if no worker appears."""
    try:
        client.wait_for_workers(1, timeout=WORKER_TIMEOUT_SECONDS)
    except TimeoutError:
        raise InputError(
            f"The Dask scheduler has had no worker for {WORKER_TIMEOUT_SECONDS} seconds.",
            "Start some with `dask worker ADDRESS --nthreads 1`.",
        ) from None
    return max(sum(client.nthreads().values()), 1)


def validate_worker_versions(client: Any) -> None:
    """Raise InputError if a worker of `client` lacks this process's fcaudit or Polars version."""

    # A nested function is pickled by value, so it runs where fcaudit is not installed.
    def get_versions(packages: list[str]) -> dict[str, str | None]:
        from importlib import import_module
        from importlib.util import find_spec

        return {
            name: import_module(name).__version__ if find_spec(name) else None for name in packages
        }

    for worker, versions in _run_on_workers(client, get_versions, list(VERSIONS)).items():
        for package, expected_version in VERSIONS.items():
            if versions[package] != expected_version:
                raise build_version_error(
                    f"The worker {worker}", package, versions[package], expected_version
                )


def find_unreadable_path(client: Any, paths: Sequence[str]) -> UnreadablePath | None:
    """Return the first of `paths` that a worker of `client` cannot read as this process does."""
    sizes = {path: os.path.getsize(path) for path in paths}
    for worker, path in sorted(_run_on_workers(client, _find_mismatched_path, sizes).items()):
        if path:
            return UnreadablePath(worker, path)
    return None


def _find_mismatched_path(expected_sizes: dict[str, int]) -> str | None:
    for path, size in expected_sizes.items():
        if not os.access(path, os.R_OK) or os.path.getsize(path) != size:
            return path
    return None


def _run_on_workers(client: Any, function: object, argument: object) -> dict[str, Any]:
    """Return each worker's result. A worker that dies meanwhile is omitted, and gets no task."""
    results = client.run(function, argument, on_error="return")
    for result in results.values():
        if isinstance(result, Exception) and not isinstance(result, OSError):
            raise result
    return {worker: result for worker, result in results.items() if not isinstance(result, OSError)}
