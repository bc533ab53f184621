"""The process entry point: process setup, and the mapping of exceptions to exit codes."""

import errno
import gc
import io
import os
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import NoReturn
lazy import traceback

from fcaudit.cli.exit_codes import EXIT_INTERNAL_ERROR, EXIT_INTERRUPTED, EXIT_INVALID_INPUT
lazy from fcaudit.base.errors import InputError, detect_disk_space_error, summarize_error
lazy from fcaudit.base.formatting import escape_control_characters
lazy from fcaudit.base.urls import redact_secrets
lazy from fcaudit.cli.app import invoke_app


def main() -> NoReturn:
    """Run the command in `sys.argv`, and end the process with its exit code."""
    # A run is short and creates few reference cycles, so collection would only slow the imports.
    gc.disable()
    _configure_libraries()
    _install_signal_handlers()
    _configure_standard_streams()
    _exit_process(run_command_line(sys.argv[1:]))


def _configure_libraries() -> None:
    """Set environment variables that affect speed only. Call before importing the libraries."""
    core_count = os.cpu_count() or 1
    # The next two variables are undocumented settings of Polars. They affect speed only: if a
    # release ignores them, the results are the same.
    # Page faults cost a short run a tenth of its time, so make jemalloc reuse its pages.
    allocator_options = f"narenas:{max(core_count // 2, 1)},oversize_threshold:0"
    # A parent process that imported Polars has set this too. For a repeated key, the last wins.
    inherited_options = os.getenv("_RJEM_MALLOC_CONF")
    if inherited_options:
        allocator_options += f",{inherited_options}"
    os.environ["_RJEM_MALLOC_CONF"] = allocator_options
    os.environ.setdefault("POLARS_ROW_GROUP_PREFETCH_SIZE", str(core_count))
    # Nothing multiplies matrices, and NumPy's idle BLAS threads busy-wait.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # To find plugins, pydantic would read the metadata of every installed package.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")


def _install_signal_handlers() -> None:
    """Handle SIGTERM and SIGHUP like SIGINT, which the background jobs of a script ignore.

    A signal that is already ignored, as SIGHUP is under `nohup`, stays ignored.
    """
    names = ("SIGTERM", "SIGHUP", "SIGBREAK")  # SIGBREAK is Ctrl-Break on Windows.
    signals = [getattr(signal, name) for name in names if hasattr(signal, name)]

    def raise_interrupt(*_: object) -> NoReturn:
        # A second signal would interrupt the cleanup.
        for signal_number in signals:
            signal.signal(signal_number, signal.SIG_IGN)
        raise KeyboardInterrupt

    for signal_number in signals:
        if signal.getsignal(signal_number) != signal.SIG_IGN:
            signal.signal(signal_number, raise_interrupt)


def _configure_standard_streams() -> None:
    """Make stdout and stderr write UTF-8, and replace a closed one with a read-only file."""
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:
            # Writes still fail, and no output file can get the closed stream's file descriptor.
            setattr(sys, name, os.fdopen(os.open(os.devnull, os.O_RDONLY), "w"))
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")


def _exit_process(exit_code: int) -> NoReturn:
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError, AttributeError):
            stream.flush()
    if "distributed" in sys.modules:
        # Python would change the exit code if a stream could not be flushed at shutdown.
        sys.stdout = sys.stderr = io.StringIO()
        sys.exit(exit_code)
    # Every file is closed, and interpreter shutdown would be slow to free the large tables.
    os._exit(exit_code)


def run_command_line(arguments: Sequence[str]) -> int:
    """Run the command in `arguments` and return its exit code. Errors are printed to stderr."""
    try:
        return invoke_app(arguments)
    except InputError as error:
        _print_error(error.problem, error.hint, error.commands)
        return EXIT_INVALID_INPUT
    except MemoryError:
        _print_error("The table does not fit in memory.", "Use a coarser --grain, or --cluster.")
        return EXIT_INVALID_INPUT
    except KeyboardInterrupt:
        return EXIT_INTERRUPTED
    except BaseException as error:  # A Polars panic does not derive from Exception.
        if isinstance(error, OSError) and (
            detect_disk_space_error(error) or error.errno == errno.EBADF
        ):
            _print_error(f"Cannot write the output: {error.strerror}.")
            return EXIT_INVALID_INPUT
        if os.environ.get("FCAUDIT_DEBUG"):
            _write_stderr(redact_secrets(traceback.format_exc()))
        _print_error(
            f"This is a bug in fcaudit: {type(error).__name__}: {summarize_error(error)}",
            "Please report it. FCAUDIT_DEBUG=1 shows where it is.",
        )
        return EXIT_INTERNAL_ERROR


def _print_error(problem: str, hint: str = "", commands: Sequence[str] = ()) -> None:
    text = f"Error: {escape_control_characters(problem)}\n"
    if hint:
        text += f"{escape_control_characters(hint)}\n"
    # The arguments of `commands` are already redacted. A second pass could remove a closing quote.
    text = redact_secrets(text)
    if commands:
        text += (
            "Run this:\n" if len(commands) == 1 else "Run the one that is right for your data:\n"
        )
        text += "".join(f"  {escape_control_characters(command)}\n" for command in commands)
    _write_stderr(text)


def _write_stderr(text: str) -> None:
    with suppress(OSError):  # If stderr is not writable, only the exit code reports the error.
        print(text, end="", file=sys.stderr, flush=True)
