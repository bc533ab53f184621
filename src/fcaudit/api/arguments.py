"""Conversion of the values that are usual in a notebook to those of the command line."""

import os
from collections.abc import Iterable, Mapping
from datetime import date, datetime, time, timedelta
from numbers import Integral, Real
from typing import Any

from fcaudit.settings.settings import OPTIONS


def expand_home_directory(value: Any) -> Any:
    """Return `value`, a path, a table or a list of them, with a leading ~ expanded in each path."""
    if isinstance(value, list | tuple):
        return [expand_home_directory(item) for item in value]
    if isinstance(value, str | os.PathLike):
        return os.path.expanduser(value)
    return value


def convert_keyword_value(name: str, value: Any) -> Any:
    """Return `value`, given for the keyword `name`, in a type that `Settings` accepts."""
    spec = OPTIONS.get(name)
    if spec is None:
        return value
    if spec.is_path or name == "targets":
        return expand_home_directory(value)
    if name == "rename" and isinstance(value, Mapping):
        return [f"{old_name}={new_name}" for old_name, new_name in value.items()]
    # `Settings` sorts a set, and rejects a mapping.
    is_unordered = isinstance(value, set | frozenset | Mapping)
    is_sequence = isinstance(value, Iterable) and not (is_unordered or isinstance(value, str))
    if is_sequence and spec.cli_type == list[str]:
        return [_convert_scalar(item) for item in value]
    return _convert_scalar(value)


def _convert_scalar(value: Any) -> Any:
    if isinstance(value, datetime) and value.time() == time.min:
        return value.date().isoformat()
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, timedelta):
        return f"{value / timedelta(days=1)} days"
    if isinstance(value, Real) and not isinstance(value, int | float):  # A NumPy scalar.
        return int(value) if isinstance(value, Integral) else float(value)
    return value
