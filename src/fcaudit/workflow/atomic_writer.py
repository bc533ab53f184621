"""Atomic output: a run that fails or is killed leaves the existing files intact."""

import os
import stat
import sys
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from datetime import date
from types import TracebackType
from typing import BinaryIO, Self, cast
lazy import shutil
lazy import tempfile

from fcaudit.base.errors import InputError, detect_disk_space_error
from fcaudit.base.paths import get_file_id
from fcaudit.base.urls import (
    OBJECT_STORE_SCHEMES,
    is_object_store_url,
    parse_url_scheme,
    redact_secrets,
)
lazy from fcaudit.base import object_store
lazy from fcaudit.read.sources.inputs import find_input_directory


def expand_date_placeholder(path: str) -> str:
    """Return `path` with "{date}" replaced by today's ISO date."""
    return path.replace("{date}", date.today().isoformat())


def validate_output_paths(output_paths: Iterable[str], input_paths: Collection[str]) -> None:
    """Raise InputError unless each of `output_paths` names a distinct file or object.

    No output may be one of `input_paths`, even through a link, or be a data file in a directory
    or under a prefix among them.
    """
    inputs_by_file_id = {get_file_id(path): path for path in input_paths if os.path.isfile(path)}
    resolved_paths = set()
    for path in output_paths:
        _validate_output_url(path, input_paths)
        if _is_directory_path(path):
            raise InputError(f"The output '{path}' is a directory.", "Name a file in it.")
        if os.path.exists(path) and get_file_id(path) in inputs_by_file_id:
            input_path = inputs_by_file_id[get_file_id(path)]
            raise InputError(
                f"The output {path} would overwrite the input {input_path}.",
                "Choose another name for it.",
            )
        if directory := find_input_directory(path, input_paths):
            raise InputError(
                f"The output {path} is in the input directory {directory}, so the next run would "
                "read it as data.",
                "Write it elsewhere, or in a subdirectory whose name starts with '_'.",
            )
        resolved_path = os.path.normcase(os.path.realpath(path))
        if resolved_path in resolved_paths:
            raise InputError(f"Two outputs are both named {path}.", "Give each its own name.")
        resolved_paths.add(resolved_path)


def _validate_output_url(path: str, input_paths: Collection[str]) -> None:
    """If `path` is a URL, it must be in an existing bucket and not among `input_paths`."""
    if is_object_store_url(path):
        if path in input_paths:
            raise InputError(f"The output {path} is also an input.", "Choose another name for it.")
        # This detects a missing bucket before any other output is written.
        next(object_store.iter_object_keys(path, "write"), None)
    elif parse_url_scheme(path):
        schemes = ", ".join(f"{scheme}://" for scheme in OBJECT_STORE_SCHEMES)
        raise InputError(
            f"Cannot write {redact_secrets(path)}: that kind of address is unknown.",
            f"It writes files, and {schemes}.",
        )


def _is_directory_path(path: str) -> bool:
    is_bucket = is_object_store_url(path) and path.count("/") < 3
    return os.path.isdir(path) or is_bucket or path.endswith((os.sep, "/")) or not path


class AtomicWriter:
    """A context manager that commits its files only if it exits without an exception.

    Each file is written to a temporary file, which is renamed or uploaded on exit. If one of
    those steps fails, the local files are restored.
    """

    def __init__(self) -> None:
        self._targets_by_temporary_path: dict[str, str] = {}
        self._uploads_by_url: dict[str, BinaryIO] = {}
        self._backups_by_target_path: dict[str, str] = {}

    def write_file(self, path: str, write_content: Callable[[BinaryIO], object]) -> None:
        """Call `write_content` with a binary file that becomes `path` on exit.

        Raises InputError if the file cannot be written.
        """
        try:
            if is_object_store_url(path):
                file = cast(BinaryIO, tempfile.NamedTemporaryFile())  # noqa: SIM115
                self._uploads_by_url[path] = file
                write_content(file)
                file.seek(0)
            elif os.path.exists(path) and not os.path.isfile(path):
                # A pipe or a device cannot be replaced by renaming.
                with open(path, "wb") as device:
                    write_content(device)
            else:
                self._write_temporary_file(os.path.realpath(path), write_content)
        except Exception as error:
            if reason := detect_disk_space_error(error, _get_write_destination(path)):
                raise _build_write_error(path, OSError(reason)) from None
            if isinstance(error, OSError):
                raise _build_write_error(path, error) from None
            raise

    def _write_temporary_file(
        self, target_path: str, write_content: Callable[[BinaryIO], object]
    ) -> None:
        os.makedirs(os.path.dirname(target_path), exist_ok=True)
        temporary_path = _generate_temporary_path(target_path)
        self._targets_by_temporary_path[temporary_path] = target_path
        with open(temporary_path, "xb") as file:
            if os.path.exists(target_path):
                os.chmod(temporary_path, stat.S_IMODE(os.stat(target_path).st_mode))
            write_content(file)
            file.flush()
            os.fsync(file.fileno())

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        exception_type: type[BaseException] | None,
        exception: object,
        traceback: TracebackType | None,
    ) -> None:
        try:
            if exception_type is None:
                self._commit_files()
        finally:
            self._remove_temporary_files()

    def _commit_files(self) -> None:
        output_count = len(self._targets_by_temporary_path) + len(self._uploads_by_url)
        replaced_paths: list[str] = []
        try:
            for temporary_path, target_path in self._targets_by_temporary_path.items():
                try:
                    is_last_output = len(replaced_paths) == output_count - 1
                    if os.path.exists(target_path) and not is_last_output:
                        self._create_backup(target_path)
                    os.replace(temporary_path, target_path)
                except OSError as error:
                    raise _build_write_error(target_path, error) from None
                replaced_paths.append(target_path)
            # An upload cannot be undone, so uploads are last.
            for url, file in self._uploads_by_url.items():
                object_store.upload_object(file, url)
        except BaseException:
            if len(replaced_paths) < output_count:
                self._restore_files(replaced_paths)
            raise

    def _create_backup(self, target_path: str) -> None:
        backup_path = _generate_temporary_path(target_path)
        self._backups_by_target_path[target_path] = backup_path
        # Windows cannot remove a link to a locked file, and some file systems have no links.
        if sys.platform != "win32":
            with suppress(OSError):
                os.link(target_path, backup_path)
        if not os.path.exists(backup_path):
            shutil.copy2(target_path, backup_path)

    def _restore_files(self, target_paths: Iterable[str]) -> None:
        for target_path in target_paths:
            with suppress(OSError):
                if backup_path := self._backups_by_target_path.get(target_path):
                    os.replace(backup_path, target_path)
                else:
                    os.remove(target_path)

    def _remove_temporary_files(self) -> None:
        for file in self._uploads_by_url.values():
            with suppress(OSError):
                file.close()
        for temporary_path in (
            *self._targets_by_temporary_path,
            *self._backups_by_target_path.values(),
        ):
            with suppress(OSError):
                os.remove(temporary_path)


def _generate_temporary_path(target_path: str) -> str:
    return os.path.join(os.path.dirname(target_path), f".fcaudit-{os.urandom(6).hex()}.tmp")


def _get_write_destination(path: str) -> str:
    """Return the device or the directory that receives the bytes of the output `path`."""
    if is_object_store_url(path):
        return tempfile.gettempdir()
    if os.path.exists(path) and not os.path.isfile(path):
        return path
    return os.path.dirname(os.path.realpath(path))


def _build_write_error(path: str, error: OSError) -> InputError:
    reason = error.strerror or error
    hint = "Check the directory's permissions and free space."
    if isinstance(error, PermissionError) and os.path.isfile(path):
        hint = f"Close the file if a program such as Excel has it open. {hint}"
    return InputError(f"Cannot write {path}: {reason}.", hint)
