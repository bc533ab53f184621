"""Discovery of the data files in a directory, and of their Hive partition values."""

import os
import re
from collections.abc import Iterator
from urllib.parse import unquote

from fcaudit.base.errors import InputError
from fcaudit.base.paths import get_file_id
from fcaudit.base.urls import is_object_store_url

HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
HIDDEN_DIRECTORY_PREFIXES = (".", "_")
HIDDEN_FILE_PREFIXES = (".", "_", "~")
UTF8_BOM = b"\xef\xbb\xbf"
HEAD_BYTES = 4096
# An array of objects, or an object with a key.
JSON_ROWS_PATTERN = re.compile(rb'\s*(\[\s*\{|\{\s*")')
SAVED_REPORT_PATTERN = re.compile(rb'\s*\{\s*"schema_version":\s*\d+,\s*"tool_version"')
FORMAT_BY_SIGNATURE = {
    b"PAR1": "parquet",
    b"ARROW1": "arrow",
    b"\xff\xff\xff\xff": "arrow stream",
    b"PK\x03\x04": "workbook",
    b"\xd0\xcf\x11\xe0": "workbook",
    b"\x1f\x8b": "gzip",
    b"\x28\xb5\x2f\xfd": "zstd",
}
BINARY_SUFFIXES = (".parquet", ".pq", ".arrow", ".feather", ".ipc", ".xlsx", ".xlsm")
TEXT_SUFFIXES = (".csv", ".tsv", ".tab", ".jsonl", ".ndjson", ".gz", ".zst")
TABLE_SUFFIXES = (*BINARY_SUFFIXES, ".xls", *TEXT_SUFFIXES)
UNSUPPORTED_TABLE_SUFFIXES = (".orc", ".avro", ".bz2", ".xz", ".zip", ".xlsb", ".ods")
NON_TABLE_SUFFIXES = (
    *(".md", ".log", ".crc", ".yml", ".yaml", ".toml", ".py", ".r", ".sql", ".sh", ".ipynb"),
    *(".html", ".xml", ".prom", ".pdf", ".png", ".jpg", ".svg", ".docx", ".pptx", ".ini", ".db"),
    *(".markdown", ".htm"),
)


def list_data_files(argument: str) -> list[str]:
    """Return the data files under `argument`, recursively, or itself if it is not a directory.

    Raises InputError if a directory cannot be listed.
    """
    if not os.path.isdir(argument):
        return [argument]
    paths = [
        os.path.join(directory, name)
        for directory, file_names in _walk_directory(argument)
        for name in file_names
        if not name.startswith(HIDDEN_FILE_PREFIXES)
    ]
    return [path for path in paths if is_data_file(path, path)]


def _walk_directory(root: str) -> Iterator[tuple[str, list[str]]]:
    """Yield `root` and each subdirectory that is not hidden, with its sorted file names."""

    def raise_listing_error(error: OSError) -> None:
        raise InputError(
            f"Cannot read {error.filename}: {error.strerror}.", "Check its permissions."
        )

    for directory, subdirectories, file_names in os.walk(
        root, onerror=raise_listing_error, followlinks=True
    ):
        subdirectories[:] = sorted(
            name for name in subdirectories if not name.startswith(HIDDEN_DIRECTORY_PREFIXES)
        )
        yield directory, sorted(file_names)


def is_listed_under(path: str, root: str) -> bool:
    """Return whether a search of `root`, a directory or a URL prefix, would find a file at `path`.

    Neither the file nor its parent directories need to exist.
    """
    if is_object_store_url(root):
        prefix = root.rstrip("/") + "/"
        segments = path.removeprefix(prefix).split("/")
        is_hidden = any(segment.startswith(HIDDEN_FILE_PREFIXES) for segment in segments)
        return path.startswith(prefix) and not is_hidden
    if is_object_store_url(path) or os.path.basename(path).startswith(HIDDEN_FILE_PREFIXES):
        return False
    parent = os.path.realpath(os.path.dirname(path))
    while not os.path.exists(parent):
        parent, name = os.path.split(parent)
        # `name` is empty for a drive that does not exist.
        if not name or name.startswith(HIDDEN_DIRECTORY_PREFIXES):
            return False
    parent_id = get_file_id(parent)
    return any(get_file_id(directory) == parent_id for directory, _ in _walk_directory(root))


def parse_hive_partition(path: str, argument: str) -> dict[str, str | None]:
    """Return the keys and values of directories such as year=2026 in `path`, below `argument`."""
    directories = os.path.dirname(path[len(argument) :]).replace(os.sep, "/").split("/")
    pairs = (directory.split("=", 1) for directory in directories if "=" in directory)
    return {unquote(key): None if value == HIVE_NULL else unquote(value) for key, value in pairs}


def is_data_file_candidate(path: str) -> bool:
    """Return whether `path` can be a data file, judging by its name only."""
    name = os.path.basename(path).lower()
    if name.endswith(TABLE_SUFFIXES + UNSUPPORTED_TABLE_SUFFIXES):
        return True
    return not (name.endswith(NON_TABLE_SUFFIXES) or name.startswith(("readme", "license")))


def is_data_file(name: str, path: str) -> bool:
    """Return whether a file may have data, by the suffix of `name` or else the bytes at `path`.

    An unreadable or unsupported file counts as data, so that it causes an error and is not skipped.
    So does any JSON object but a saved report, until `json_parts` compares it with the tables.
    """
    if name.lower().endswith(TABLE_SUFFIXES + UNSUPPORTED_TABLE_SUFFIXES):
        return True
    if not (is_data_file_candidate(name) and os.path.isfile(path)):
        return False
    try:
        with open(path, "rb") as stream:
            head = stream.read(HEAD_BYTES).removeprefix(UTF8_BOM)
    except OSError:
        return True
    if head.lstrip().startswith((b"{", b"[")):
        return bool(JSON_ROWS_PATTERN.match(head)) and not SAVED_REPORT_PATTERN.match(head)
    has_numeric_field = re.search(rb"(?m)[,;|\t] ?-?\d[\d.]*([,;|\t]|\r?$)", head)
    return bool(has_numeric_field or head.startswith(tuple(FORMAT_BY_SIGNATURE)) or b"\0" in head)
