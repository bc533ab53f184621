"""Files that hold one JSON object, which is either a part with one row or a job's metadata."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence

from fcaudit.base.names import normalize_name
from fcaudit.read.sources.directories import HEAD_BYTES, TABLE_SUFFIXES, UTF8_BOM
from fcaudit.read.sources.renames import rename_columns
from fcaudit.read.sources.source import SourceFile

# An object that has other keys, and lacks some columns, is a row only from this many shared names.
MIN_SHARED_NAME_COUNT = 3
NUMBER_PATTERN = re.compile(r"\W*\d[\d.,' ]*(e[-+]?\d+)?\W*", re.IGNORECASE)


def read_object(file: SourceFile) -> dict[str, object]:
    """Return the content of `file` if it is one JSON object that may be metadata, or else {}."""
    if file.name == file.argument or file.name.lower().endswith(TABLE_SUFFIXES):
        return {}
    try:
        with open(file.path, "rb") as stream:
            head = stream.read(HEAD_BYTES).removeprefix(UTF8_BOM)
            if not head.lstrip().startswith(b"{"):
                return {}
            return dict(json.loads(head + stream.read()))
    except OSError, ValueError, RecursionError:
        return {}  # It has several rows, or opening it as a table reports the error.


def is_table_row(
    record: Mapping[str, object], headers: Iterable[Sequence[str]], renames: Mapping[str, str]
) -> bool:
    """Return whether `record` is a row of a table that has one of `headers`.

    After `renames`, it must share most of its keys or most of the columns of that table, and have
    a number under a shared key. A schema has no number, and a summary shares too few keys.
    """
    key_names = map(normalize_name, rename_columns(list(record), renames))
    values = dict(zip(key_names, record.values(), strict=True))
    for header in headers:
        column_names = set(map(normalize_name, rename_columns(header, renames)))
        shared_names = values.keys() & column_names
        max_count = min(len(values), len(column_names))
        if (
            2 * len(shared_names) > max_count
            and len(shared_names) >= min(MIN_SHARED_NAME_COUNT, max_count)
            and any(_is_number(values[name]) for name in shared_names)
        ):
            return True
    return False


def _is_number(value: object) -> bool:
    return isinstance(value, str | int | float) and bool(NUMBER_PATTERN.fullmatch(str(value)))
