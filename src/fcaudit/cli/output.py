"""Output destinations: files, standard output, or both."""

import os
import sys
from collections.abc import Mapping
from typing import Any, NamedTuple, Self
lazy import shutil

from fcaudit.base.errors import InputError
from fcaudit.render import (
    FORMAT_BY_SUFFIX,
    build_output_labels,
    render_bytes,
    render_text,
    validate_output_format,
)
from fcaudit.report.command_result import CommandResult
from fcaudit.settings.parsers import parse_unique_strings
from fcaudit.workflow.atomic_writer import AtomicWriter, expand_date_placeholder
lazy from fcaudit.render.formats import prometheus, terminal

MIN_TERMINAL_WIDTH = 40
STDOUT_PATH = "-"
# Only these use a settings file's `output` and `format`. Others would overwrite the saved report.
COMMANDS_WITH_CONFIGURED_OUTPUT = ("score", "gate")


class OutputFile(NamedTuple):
    """A file to write, and the name of its format."""

    path: str
    format_name: str


class OutputDestinations(NamedTuple):
    """Where a result is written, and in which formats."""

    files: list[OutputFile]
    stdout_format: str | None  # None if nothing is printed.
    is_stdout_requested: bool  # False if standard output at most repeats the files.
    is_full: bool  # Whether a printed table shows everything.
    has_series: bool  # Whether the format "html" embeds the values of each series.
    labels: dict[str, str]  # The labels that the format "prometheus" adds to every sample.

    @classmethod
    def from_options(
        cls, command: str, options: Mapping[str, Any], cli_options: Mapping[str, Any]
    ) -> Self:
        """Resolve --output and --format. `options` are `cli_options` over the settings file's.

        Raises InputError if a format is unknown, or is not available for `command`.
        """
        is_full = _get_switch(options, "full") or command == "inspect"
        has_series = not _get_switch(options, "no_series")
        has_checks = bool(options.get("check") or options.get("fail_on"))
        is_ci_step = command == "gate" or (command == "screen" and has_checks)
        if command not in COMMANDS_WITH_CONFIGURED_OUTPUT:
            options = cli_options
        paths = [
            expand_date_placeholder(path)
            for path in parse_unique_strings(options.get("output", ()))
        ]
        requested_format = str(options.get("format", "")).lower()
        has_cli_format, has_cli_output = "format" in cli_options, "output" in cli_options
        # The format overrides the suffix of a single output, if both come from the same source.
        overrides_suffix = len(paths) == 1 and has_cli_format == has_cli_output
        files = [
            OutputFile(path, _resolve_file_format(path, requested_format, overrides_suffix))
            for path in paths
            if path != STDOUT_PATH
        ]

        is_stdout_requested = (
            not paths or STDOUT_PATH in paths or (has_cli_format and not has_cli_output)
        )
        if is_stdout_requested:
            stdout_format = requested_format or "table"
        elif sys.stdout.isatty() or is_ci_step:  # The log of a CI step must show why it failed.
            stdout_format = "table"
        else:
            stdout_format = None
        if stdout_format == "xlsx":
            raise InputError("A workbook cannot be printed.", "Name its file, as in -o pack.xlsx.")

        for format_name in (requested_format, stdout_format, *(file.format_name for file in files)):
            if format_name:
                validate_output_format(command, format_name)
        labels = prometheus.parse_labels(options["label"]) if options.get("label") else {}
        destinations = cls(files, stdout_format, is_stdout_requested, is_full, has_series, labels)
        if cli_options.get("label") and not destinations.has_format("prometheus"):
            raise InputError(
                "--label applies only to the Prometheus format.", "Add -o audit.prom, or drop it."
            )
        if cli_options.get("no_series") and not destinations.has_html:
            raise InputError(
                "--no-series applies only to an HTML page.", "Add -o report.html, or drop it."
            )
        return destinations

    @property
    def paths(self) -> list[str]:
        """The paths of the output files."""
        return [file.path for file in self.files]

    @property
    def has_html(self) -> bool:
        """Whether any destination has the format html."""
        return self.has_format("html")

    def has_format(self, format_name: str) -> bool:
        """Return whether any destination has the format `format_name`."""
        return format_name in (self.stdout_format, *(file.format_name for file in self.files))

    def write_files(self, result: CommandResult, writer: AtomicWriter) -> None:
        """Render `result` to each output file. The files appear when `writer` commits."""
        for path, format_name in self.files:
            data = render_bytes(result, format_name, build_output_labels(path, self.labels))
            writer.write_file(path, lambda file, data=data: file.write(data))  # type: ignore[misc]

    def render_stdout(self, result: CommandResult) -> str:
        """Return the text to print for `result`, or "". A table is fitted to a terminal."""
        if self.stdout_format is None:
            return ""
        if self.stdout_format != "table":
            return render_text(result, self.stdout_format, self.labels)
        if not sys.stdout.isatty():
            return terminal.render_result(result, is_full=self.is_full)
        width = max(shutil.get_terminal_size().columns, MIN_TERMINAL_WIDTH)
        if os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb":
            return terminal.render_result(result, width, is_full=self.is_full)
        return terminal.render_ansi_text(result, width, is_full=self.is_full)


def write_stdout(text: str) -> None:
    """Write `text` to standard output. Raises InputError on any failure but a closed pipe."""
    try:
        sys.stdout.write(text)
        sys.stdout.flush()
    except BrokenPipeError:
        # The reader exited early, as `head` does. The exit code must still give the result.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        raise InputError(
            f"Cannot write to standard output: {error.strerror}.", "Check the free space."
        ) from None


def _get_switch(options: Mapping[str, Any], name: str) -> bool:
    """Return the switch `name` of `options`. Raises InputError if it is not a boolean."""
    value = options.get(name, False)
    if not isinstance(value, bool):
        key = name.replace("_", "-")
        raise InputError(f"'{key}' cannot be {value!r}.", "It takes true or false.")
    return value


def _resolve_file_format(path: str, requested_format: str, overrides_suffix: bool) -> str:
    """Return the format of `path`: its suffix's, unless `requested_format` overrides it."""
    suffix_format = FORMAT_BY_SUFFIX.get(os.path.splitext(path)[1].lower())
    if requested_format and (overrides_suffix or not suffix_format):
        return requested_format
    if suffix_format:
        return suffix_format
    # A device takes a table. A directory or an empty path is rejected later, with its own error.
    is_special_file = os.path.exists(path) and not os.path.isfile(path)
    if is_special_file or path.endswith("/") or not path:
        return "table"
    raise InputError(
        f"--output cannot write {path}: its suffix names no format.",
        f"The suffixes are {' '.join(FORMAT_BY_SUFFIX)}; --format names one, and --details "
        "writes Parquet.",
    )
