"""The executor that runs partitions on a Dask cluster. Rows move through shared scratch files."""

import os
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from pathlib import Path
from typing import Any, Self, override

lazy import cloudpickle

from fcaudit.base.errors import InputError
from fcaudit.engine import planner
from fcaudit.engine.executors import dask_client, dask_worker
from fcaudit.engine.executors.local import ProgressCallback
from fcaudit.engine.executors.out_of_core import OutOfCoreExecutor

POLL_INTERVAL_SECONDS = 2


class DaskExecutor(OutOfCoreExecutor):
    """Sends each task to a worker of `cluster`: an address, a client, or "local"."""

    def __init__(
        self, cluster: object, scratch_parent: str | None, progress: ProgressCallback | None
    ) -> None:
        super().__init__(planner.choose_partition_rows(), scratch_parent, progress)
        self._cluster = cluster
        self._client: Any = None

    @override
    def __enter__(self) -> Self:
        super().__enter__()
        try:
            self._connect_to_cluster()
        except BaseException:
            self.__exit__()
            raise
        return self

    def _connect_to_cluster(self) -> None:
        self.start_stage("Reaching the cluster")
        directory = self._ensure_scratch_directory()
        self._client = self._exit_stack.enter_context(
            dask_client.open_client(self._cluster, directory)
        )
        self._worker_count = dask_client.count_worker_threads(self._client)
        dask_client.validate_worker_versions(self._client)
        marker = Path(self.create_scratch_path())
        marker.touch()
        if unreadable := dask_client.find_unreadable_path(self._client, [str(marker)]):
            raise InputError(
                f"The worker {unreadable.worker} cannot see the scratch directory {directory}.",
                "Name a shared directory with --scratch, and run the workers as this user.",
            )

    @override
    def _delete_scratch_directory(self, directory: str) -> None:
        # Running tasks cannot be stopped. Once the directory is renamed, they can add no file.
        with suppress(OSError):
            os.rename(directory, f"{directory}-done")
            directory = f"{directory}-done"
        super()._delete_scratch_directory(directory)

    @override
    def validate_paths_visible(self, paths: Sequence[str]) -> None:
        if unreadable := dask_client.find_unreadable_path(self._client, paths):
            raise InputError(
                f"The worker {unreadable.worker} cannot read {unreadable.path}, "
                "or sees another file there.",
                "Put the input on storage that every worker has under the same path.",
            )

    @override
    def run_tasks[T](self, task: Callable[..., T], calls: Sequence[tuple[Any, ...]]) -> list[T]:
        pickled_calls = [cloudpickle.dumps((task, arguments)) for arguments in calls]
        versions = [dask_worker.VERSIONS] * len(pickled_calls)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            # Dask would answer a pure task from its cache, though the files may have changed.
            futures = self._client.map(dask_worker.run_task, versions, pickled_calls, pure=False)
        try:
            self._wait_for_futures(futures)
            return [future.result() for future in futures]
        except dask_client.KilledWorker:
            raise InputError(
                "A partition stopped every worker that tried it, most likely for lack of memory.",
                "Give each worker more memory, and one Dask thread.",
            ) from None
        except CancelledError, dask_client.CommClosedError:
            raise InputError(
                "The connection to the Dask scheduler was lost.", "Check it, and run again."
            ) from None
        finally:
            # A lost connection must not hide the error that is being raised.
            with suppress(Exception):
                self._client.cancel(futures)

    def _wait_for_futures(self, futures: list[Any]) -> None:
        """Wait until all have finished, or until one has failed and all before it have finished."""
        for future in futures:
            while not future.done():
                self._report_finished_tasks(sum(other.done() for other in futures), len(futures))
                try:
                    future.exception(timeout=POLL_INTERVAL_SECONDS)
                except TimeoutError:
                    dask_client.count_worker_threads(self._client)  # It raises if none is left.
            if future.status != "finished":
                return
