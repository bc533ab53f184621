"""Formatting of options as shell arguments, with secrets redacted."""

import os
import shlex
from collections.abc import Mapping, Sequence
from typing import Any

from fcaudit.base.formatting import CONTROL_CHARACTER_PATTERN
from fcaudit.settings.options import TableInput
from fcaudit.settings.parsers import coerce_to_tuple
from fcaudit.settings.settings import ALL_OPTIONS, FLAGLESS_OPTIONS, format_source_name


def format_command(command: str, sources: Sequence[TableInput], options: Mapping[str, Any]) -> str:
    """Return the shell command that runs `command` on `sources` with `options`."""
    arguments = ["fcaudit", command]
    for name in map(format_source_name, sources):
        if name.startswith("-") and name != "-":
            name = f"./{name}"
        arguments.append(_quote_argument(name))
    if option_text := format_options(options):
        arguments.append(option_text)
    return " ".join(arguments)


def format_options(options: Mapping[str, Any]) -> str:
    """Return `options`, which are keyed by name, as shell-quoted flags and values."""
    arguments = []
    for name, value in options.items():
        if name in FLAGLESS_OPTIONS:
            continue
        if isinstance(value, bool):
            if value:
                arguments.append(ALL_OPTIONS[name].flag)
            continue
        for item in coerce_to_tuple(value):
            text = str(item) if isinstance(item, int | float) else format_source_name(item)
            arguments += [ALL_OPTIONS[name].flag, _quote_argument(text)]
    return " ".join(arguments)


def _quote_argument(text: str) -> str:
    """Quote `text` for a shell. Control characters become octal escapes in $'...' quotes."""
    if not CONTROL_CHARACTER_PATTERN.search(text):
        return shlex.quote(text)
    escaped_text = CONTROL_CHARACTER_PATTERN.sub(
        lambda match: "".join(f"\\{byte:03o}" for byte in os.fsencode(match[0])),
        text.replace("\\", "\\\\").replace("'", "\\'"),
    )
    return f"$'{escaped_text}'"
