"""Settings files: fcaudit.toml, or [tool.fcaudit] in pyproject.toml."""

import os
from collections.abc import Mapping, Sequence
from typing import Any
lazy import tomllib

from fcaudit.base.errors import InputError, format_choices_hint
from fcaudit.base.urls import parse_url_scheme
from fcaudit.settings.parsers import coerce_to_tuple, try_parse_percent
from fcaudit.settings.settings import ALL_OPTIONS, FLAGLESS_OPTIONS

DEFAULT_CONFIG_PATHS = ("fcaudit.toml", "pyproject.toml")
# An override of one of these extends the file's list, so that it cannot weaken a shared gate.
ADDITIVE_OPTIONS = ("check", "fail_on", "accept")


def merge_config_file(overrides: Mapping[str, Any], *, discover_file: bool) -> dict[str, Any]:
    """Return the settings file's options, updated with the `overrides` that are not None.

    The file is `overrides["config"]` or, with `discover_file`, the first of DEFAULT_CONFIG_PATHS
    that has settings. The result's "config" is its path. Raises InputError if it is invalid.
    The values of ADDITIVE_OPTIONS are concatenated.
    """
    options = {name: value for name, value in overrides.items() if value is not None}
    is_path_explicit = "config" in options
    if is_path_explicit:
        paths = [os.fspath(options["config"])]
    elif discover_file:
        paths = [path for path in DEFAULT_CONFIG_PATHS if os.path.isfile(path)]
    else:
        paths = []
    for path in paths:
        file_options = parse_config_text(read_config_text(path), path)
        if file_options is not None:
            for name in ADDITIVE_OPTIONS:
                if name in options and name in file_options:
                    options[name] = [*_list_items(file_options[name]), *_list_items(options[name])]
            return file_options | options | {"config": path}
        if is_path_explicit:
            raise InputError(f"{path} has no [tool.fcaudit] table.", "Add one, or drop --config.")
    return options


def _list_items(value: Any) -> Sequence[Any]:
    return sorted(value) if isinstance(value, set | frozenset) else coerce_to_tuple(value)


def read_config_text(config_path: str) -> str:
    """Return the content of `config_path`, with its line endings. Raises InputError on failure."""
    try:
        with open(config_path, encoding="utf-8-sig", newline="") as file:
            return file.read()
    except (OSError, ValueError) as error:
        raise _build_read_error(config_path, error) from None


def parse_config_text(text: str, config_path: str) -> dict[str, Any] | None:
    """Return the options in `text`, the content of `config_path`, or raise InputError.

    Returns None for a pyproject.toml without [tool.fcaudit].
    """
    try:
        table = tomllib.loads(text)
    except ValueError as error:
        raise _build_read_error(config_path, error) from None
    if is_nested_under_tool(table, config_path):
        table = _get_tool_section(table)
    return _convert_table_to_options(table, config_path) if isinstance(table, dict) else None


def is_nested_under_tool(document: Mapping[str, Any], config_path: str) -> bool:
    """Return whether the settings of `document`, read from `config_path`, go in [tool.fcaudit]."""
    if os.path.basename(config_path) == "pyproject.toml":
        return True
    return len(document) == 1 and bool(_get_tool_section(document))


def convert_key_to_name(key: str) -> str:
    """Return the name of the option that `key` sets in a settings file."""
    return "from_" if key == "from" else key.replace("-", "_")


def _get_tool_section(document: Mapping[str, Any]) -> Any:
    tools = document.get("tool")
    return tools.get("fcaudit") if isinstance(tools, Mapping) else None


def _build_read_error(config_path: str, error: Exception) -> InputError:
    return InputError(
        f"Cannot read the settings file {config_path}: {error}.",
        "It must be TOML in UTF-8. --config names another file.",
    )


def _convert_table_to_options(table: Mapping[str, Any], config_path: str) -> dict[str, Any]:
    """Map the keys of `table` to option names, and resolve the values that are paths."""
    specs = {name: spec for name, spec in ALL_OPTIONS.items() if name != "config"}
    options: dict[str, Any] = {}
    for key, value in table.items():
        name = convert_key_to_name(key)
        if name in FLAGLESS_OPTIONS:
            options[name] = value
            continue
        if name not in specs:
            valid_keys = [spec.flag.removeprefix("--") for spec in specs.values()]
            valid_keys += FLAGLESS_OPTIONS
            raise InputError(
                f"{config_path}: unknown key '{key}'.", format_choices_hint(key, valid_keys, "keys")
            )
        if name in options:
            raise InputError(f"{config_path} sets '{key}' twice.", "Keep one spelling of the key.")
        is_path = specs[name].is_path or (name == "targets" and try_parse_percent(value) is None)
        options[name] = _resolve_paths(config_path, key, value) if is_path else value
    return options


def _resolve_paths(config_path: str, key: str, value: Any) -> Any:
    """Resolve `value`, a path or a flat list of paths, against the directory of `config_path`."""
    if isinstance(value, list) and not any(isinstance(item, list) for item in value):
        return [_resolve_paths(config_path, key, item) for item in value]
    if not isinstance(value, str):
        raise InputError(
            f"{config_path}: '{key}' cannot be {value!r}.", "It takes a path in quotes."
        )
    if value == "-" or parse_url_scheme(value):
        return value
    return os.path.join(os.path.dirname(config_path), os.path.expanduser(value))
