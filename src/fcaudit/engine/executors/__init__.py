"""Executors run the same operations in memory, out of core or on a Dask cluster."""

from collections.abc import Callable

from fcaudit.engine import planner
from fcaudit.engine.executors.local import Executor, ProgressCallback
from fcaudit.engine.memory import get_memory_limit_bytes
lazy from fcaudit.engine.executors.dask import DaskExecutor
lazy from fcaudit.engine.executors.out_of_core import OutOfCoreExecutor


def create_executor(
    *,
    cluster: object | None,
    scratch_parent: str | None,
    progress: ProgressCallback | None,
    may_exceed_memory: Callable[[int], bool],
) -> Executor:
    """Return the executor for one run, to be used as a context manager.

    `cluster` is a Dask address or client, "local", or None. Without one, the run is out of core if
    `may_exceed_memory` holds for the memory limit in bytes. Scratch files go in a new directory
    under `scratch_parent`, and `progress` receives status messages.
    """
    if cluster is not None:
        return DaskExecutor(cluster, scratch_parent, progress)
    memory_bytes = get_memory_limit_bytes()
    if may_exceed_memory(memory_bytes):
        partition_rows = planner.choose_partition_rows(memory_bytes)
        return OutOfCoreExecutor(partition_rows, scratch_parent, progress)
    return Executor(scratch_parent, progress)
