"""Editing of a settings file, which preserves its other keys, its comments and its layout."""

import os
from collections.abc import Mapping
from typing import Any, NamedTuple

lazy import tomlkit

from fcaudit.base.errors import InputError, summarize_error
from fcaudit.base.formatting import escape_control_characters
from fcaudit.base.urls import parse_url_scheme
from fcaudit.settings.config_file import convert_key_to_name, is_nested_under_tool
from fcaudit.settings.settings import OPTIONS, format_source_name


class ConfigEntry(NamedTuple):
    """The value of one key, and the comment that gives the reason for it."""

    value: str | list[str]
    comment: str


def format_updated_config(config_path: str, text: str, entries: Mapping[str, ConfigEntry]) -> str:
    """Return `text`, the content of `config_path`, with `entries`, which are keyed by option name.

    Raises InputError if a value contains a secret, or if `text` cannot be edited.
    """
    try:
        document = tomlkit.parse(text)
    except ValueError as error:
        raise InputError(
            f"Cannot edit {config_path}: {summarize_error(error)}.", "--config names another file."
        ) from None
    table: Any = document
    if is_nested_under_tool(document, config_path):
        tools = document.setdefault("tool", tomlkit.table(is_super_table=True))
        table = tools.setdefault("fcaudit", tomlkit.table())
    existing_keys = {convert_key_to_name(key): key for key in table}
    for name, entry in entries.items():
        key = existing_keys.get(name, OPTIONS[name].flag.removeprefix("--"))
        item = tomlkit.item(_convert_value(config_path, name, entry.value))
        # A replaced value inherits the user's comment.
        if key not in table or not table.item(key).trivia.comment:
            item.comment(escape_control_characters(entry.comment))
        table[key] = item
    updated_text = tomlkit.dumps(document)
    if "\r\n" in text:
        return updated_text.replace("\r\n", "\n").replace("\n", "\r\n")
    return updated_text


def _convert_value(config_path: str, name: str, value: str | list[str]) -> Any:
    """Return the `value` of the option `name`, with paths relative to `config_path`."""
    if isinstance(value, list):
        return [_convert_value(config_path, name, item) for item in value]
    if not OPTIONS[name].is_path:
        return value
    if format_source_name(value) != value:
        raise InputError(
            f"{OPTIONS[name].flag} contains a secret, which is not written to {config_path}.",
            "Remove it from the URL, and set it in the environment, as with PGPASSWORD.",
        )
    if parse_url_scheme(value) or os.path.isabs(value):
        return value
    relative_path = os.path.relpath(value, os.path.realpath(os.path.dirname(config_path)))
    # The reader would expand a leading tilde.
    return f"./{relative_path}" if relative_path.startswith("~") else relative_path
