"""Render a command's result in an output format.

`views` turns a result into tables and sentences, and `formats` renders them. JSON and CSV are
serialized directly from the result.
"""

import os
from collections.abc import Mapping
from importlib import import_module

from fcaudit.base import extras
from fcaudit.base.errors import InputError, format_choices_hint
from fcaudit.report.command_result import CommandResult
lazy from fcaudit.render.formats import prometheus
lazy from fcaudit.render.formats.tabular import render_csv
lazy from fcaudit.render.formats.workbook import render_xlsx
lazy from fcaudit.report.inspection import Inspection
lazy from fcaudit.report.serialization import to_json

INSPECT_FORMATS = ("table", "json", "markdown")
FORMATS = (*INSPECT_FORMATS, "csv", "html", "junit", "xlsx", "prometheus", "summary")
FORMAT_BY_SUFFIX = {
    ".json": "json",
    ".md": "markdown",
    ".markdown": "markdown",
    ".csv": "csv",
    ".html": "html",
    ".htm": "html",
    ".xml": "junit",
    ".txt": "table",
    ".xlsx": "xlsx",
    ".prom": "prometheus",
}


def validate_output_format(command: str, format_name: str) -> None:
    """Raise InputError if `command` does not support `format_name`, or its extra is not installed.

    Call it before the command runs, so that an unusable format fails early.
    """
    supported_formats = INSPECT_FORMATS if command == "inspect" else FORMATS
    if format_name not in supported_formats:
        raise InputError(
            f"`{command}` has no format '{format_name}'.",
            format_choices_hint(format_name, supported_formats, "formats"),
        )
    if format_name == "html":
        extras.require_extra("html", "An HTML report")


def build_output_labels(path: str, labels: Mapping[str, str] | None = None) -> dict[str, str]:
    """Return `labels` for the output `path`. `audit` defaults to its name without the suffix."""
    return {"audit": os.path.splitext(os.path.basename(path))[0], **(labels or {})}


def render_text(
    result: CommandResult, format_name: str, labels: Mapping[str, str] | None = None
) -> str:
    """Return `result` as text in `format_name`, which is any of FORMATS except "xlsx".

    The format "prometheus" adds `labels` to every sample.
    """
    if format_name == "prometheus":
        assert not isinstance(result, Inspection)
        return prometheus.render_result(result, labels)
    if format_name == "json":
        return to_json(result)
    if format_name == "csv":
        assert not isinstance(result, Inspection)
        return render_csv(result)
    module_name = "terminal" if format_name == "table" else format_name
    text: str = import_module(f"fcaudit.render.formats.{module_name}").render_result(result)
    return text


def render_bytes(
    result: CommandResult, format_name: str, labels: Mapping[str, str] | None = None
) -> bytes:
    """Return `result` as the contents of a file in `format_name`. Text formats are UTF-8.

    `labels`, from `build_output_labels`, apply to the format "prometheus".
    """
    if format_name != "xlsx":
        return render_text(result, format_name, labels).encode(errors="backslashreplace")
    assert not isinstance(result, Inspection)
    return render_xlsx(result)
