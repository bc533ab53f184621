"""The user-facing exception, helpers for its messages, and detection of disk space errors."""

import errno
import os
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from difflib import get_close_matches
from pathlib import Path
lazy import resource
lazy import tempfile

from fcaudit.base.urls import redact_secrets

MAX_LISTED_NAMES = 12
DISK_SPACE_ERRNOS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
# ERROR_HANDLE_DISK_FULL, ERROR_DISK_FULL and ERROR_DISK_QUOTA_EXCEEDED. Python maps only the
# second to an errno of its own.
DISK_SPACE_WINDOWS_ERRORS = (39, 112, 1295)
# Larger than the few blocks that can remain free after a write has failed.
PROBE_SIZE_BYTES = 1 << 20

# Values by option name, such as {"actual": "sales", "id": ["sku", "store"]}.
type OptionChoice = Mapping[str, str | Sequence[str]]


class InputError(Exception):
    """Invalid usage or input: `problem` says what is wrong and where, and `hint` how to fix it.

    Each of `option_choices` is a set of options that may avoid the error, the likeliest first.
    `commands` are complete shell commands, without secrets, that were verified to avoid it.
    Secrets are redacted from `problem` and `hint`.
    """

    def __init__(
        self,
        problem: str,
        hint: str = "",
        option_choices: Sequence[OptionChoice] = (),
        *,
        commands: Sequence[str] = (),
    ) -> None:
        self.problem = redact_secrets(problem)
        self.hint = redact_secrets(hint)
        self.option_choices = option_choices
        self.commands = commands
        super().__init__(self.problem, self.hint, option_choices)

    def __str__(self) -> str:
        return f"{self.problem} {self.hint}".strip()


def format_quoted_names(names: Iterable[object]) -> str:
    """Return `names` quoted and comma-separated, truncated after MAX_LISTED_NAMES."""
    quoted_names = [f"'{name}'" for name in names]
    text = ", ".join(quoted_names[:MAX_LISTED_NAMES])
    omitted_count = len(quoted_names) - MAX_LISTED_NAMES
    if omitted_count > 0:
        return f"{text} and {omitted_count:,} more"
    return text


def format_choice_flags(choices: Iterable[OptionChoice]) -> str:
    """Return the distinct flags that `choices` set, as in "--lag or --model"."""
    return " or ".join(dict.fromkeys(f"--{option}" for choice in choices for option in choice))


def format_choices_hint(invalid_name: str, choices: Iterable[str], plural_noun: str) -> str:
    """Return a hint that suggests the closest match to `invalid_name`, then lists `choices`.

    `plural_noun` says what the choices are, such as "columns".
    """
    choice_by_lowercase = {choice.lower(): choice for choice in choices}
    if not choice_by_lowercase:
        return f"There are no {plural_noun}."
    hint = f"The {plural_noun} are {format_quoted_names(choice_by_lowercase.values())}."
    matches = get_close_matches(invalid_name.lower(), choice_by_lowercase, n=1)
    if matches:
        return f"Did you mean '{choice_by_lowercase[matches[0]]}'? {hint}"
    return hint


def summarize_error(error: BaseException) -> str:
    """Return the first line of the message of `error`, or its type name if there is none."""
    lines = str(error).strip().splitlines()
    return lines[0].rstrip(".") if lines else type(error).__name__


def iter_error_chain(error: BaseException) -> Iterator[BaseException]:
    """Yield `error`, then each exception that caused it or was being handled when it was raised."""
    visited_ids = set()
    current: BaseException | None = error
    while current is not None and id(current) not in visited_ids:
        visited_ids.add(id(current))
        yield current
        current = current.__cause__ or current.__context__


def detect_disk_space_error(error: BaseException, destination: str | None = None) -> str | None:
    """Return the system's message if `error` is a full disk, a quota or a file size limit.

    Polars reports a failed write without an errno. For such an error, `destination` is probed:
    the directory or device that was being written, with the partial file still in it.
    Returns None for any other error.
    """
    error_numbers = [
        _get_error_number(cause)
        for cause in iter_error_chain(error)
        if isinstance(cause, OSError) and cause.errno is not None
    ]
    if not error_numbers and destination is not None:
        try:
            _probe_destination(Path(destination))
        except OSError as probe_error:
            error_numbers.append(_get_error_number(probe_error))
    for error_number in error_numbers:
        if error_number in DISK_SPACE_ERRNOS:
            return os.strerror(error_number)
    return None


def _get_error_number(error: OSError) -> int:
    if getattr(error, "winerror", None) in DISK_SPACE_WINDOWS_ERRORS:
        return errno.ENOSPC
    return error.errno or 0


def _probe_destination(destination: Path) -> None:
    """Raise the OSError, if any, that a further write to `destination` would raise."""
    if destination.is_char_device():
        # An empty write sends nothing to a terminal, and fails on a full device.
        with destination.open("wb", buffering=0) as device:
            device.write(b"")
    elif destination.is_dir():
        size_limit = _get_file_size_limit()
        if size_limit is not None and _has_file_of_size(destination, size_limit):
            raise OSError(errno.EFBIG, os.strerror(errno.EFBIG))
        # A write detects a quota, which the free space does not show. Random bytes cannot be
        # compressed by the file system.
        probe_size = PROBE_SIZE_BYTES if size_limit is None else min(PROBE_SIZE_BYTES, size_limit)
        with tempfile.TemporaryFile(dir=destination) as file:
            file.write(os.urandom(probe_size))
            file.flush()
            os.fsync(file.fileno())


def _get_file_size_limit() -> int | None:
    """Return the process's file size limit in bytes (`ulimit -f`), or None if it has none."""
    if sys.platform == "win32":
        return None
    soft_limit, _ = resource.getrlimit(resource.RLIMIT_FSIZE)
    return None if soft_limit == resource.RLIM_INFINITY else soft_limit


def _has_file_of_size(directory: Path, size_bytes: int) -> bool:
    """A write that exceeds the file size limit leaves a file of exactly that size."""
    for path in directory.iterdir():
        with suppress(OSError):  # Another process may remove a file during the iteration.
            if path.is_file() and path.stat().st_size == size_bytes:
                return True
    return False
