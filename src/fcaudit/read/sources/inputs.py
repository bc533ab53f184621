"""The paths that a run reads, and checks that the files are intact and do not change."""

import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence

import polars as pl

from fcaudit.base.errors import InputError
from fcaudit.base.urls import is_object_store_url, parse_url_scheme
from fcaudit.read.sources.database import detect_database
from fcaudit.read.sources.directories import (
    is_data_file_candidate,
    is_listed_under,
    list_data_files,
)
from fcaudit.read.sources.files import split_sheet_suffix
from fcaudit.read.sources.lake import open_lake_table
from fcaudit.read.sources.source import build_read_error
from fcaudit.settings.options import TableInput
from fcaudit.settings.settings import Settings
lazy from fcaudit.base import object_store

STDIN_PATH = "/dev/stdin"
# `is_data_file` recognizes a report in this format, and does not take it for a table.
JSON_REPORT_SUFFIX = ".json"
# A lake table's writers rewrite these files, and its version is fixed when it is opened.
LAKE_LOG_PATTERN = re.compile(r"/_delta_log/|/metadata/version-hint")


def list_input_paths(sources: Sequence[TableInput], settings: Settings) -> list[str]:
    """Return the paths and object store URLs that `sources` and `settings` name.

    A local directory is followed by its data files.

    Raises InputError if a table's path is not UTF-8, or if `settings.query` does not apply to
    exactly one database.
    """
    tables = [*sources, *settings.actuals_from, *settings.history]
    tables += [*settings.attributes, settings.calendar, settings.targets]
    table_paths, table_query_count = _expand_arguments(tables)
    for path in table_paths:
        _validate_path_encoding(path)
    other_paths, other_query_count = _expand_arguments([settings.config, settings.against])
    query_count = table_query_count + other_query_count
    if settings.query and query_count != 1:
        raise InputError(
            "--query needs one database with no #table after its name, "
            f"and there are {query_count}.",
            "Name the tables of any others, as in plan.duckdb#actuals.",
        )
    return table_paths + other_paths


def _expand_arguments(inputs: Iterable[object]) -> tuple[list[str], int]:
    """Return the paths that `inputs` name, and the number of databases without a table name."""
    arguments = [str(os.fspath(item)) for item in inputs if isinstance(item, str | os.PathLike)]
    paths: list[str] = []
    query_count = 0
    for argument in arguments:
        path, fragment = split_sheet_suffix(argument)
        if database := detect_database(argument, path, fragment):
            if database.path:
                paths.append(database.path)
            if database.table_name is None:
                query_count += 1
        elif is_object_store_url(path) or not parse_url_scheme(path):
            if argument != "-" and os.path.isdir(path):
                paths.append(path)
            paths += list_data_files(STDIN_PATH if argument == "-" else path)
    return paths, query_count


def find_input_directory(output_path: str, input_paths: Iterable[str]) -> str | None:
    """Return the directory or prefix in `input_paths` that would read `output_path` as data.

    Returns None if there is none. Where the content decides, as for .txt, it is taken to be data.
    """
    # The writer follows a symbolic link, so the file appears under both names.
    aliases = {output_path}
    if not is_object_store_url(output_path):
        aliases.add(os.path.realpath(output_path))
    data_paths = [
        path
        for path in aliases
        if is_data_file_candidate(path) and not path.lower().endswith(JSON_REPORT_SUFFIX)
    ]
    for root in input_paths:
        is_remote = is_object_store_url(root)
        if not (is_remote or os.path.isdir(root)):
            continue
        if not any(is_listed_under(path, root) for path in data_paths):
            continue
        # A lake table reads only the files that its log names.
        if not open_lake_table(root, object_store.list_objects(root) if is_remote else []):
            return root
    return None


def _validate_path_encoding(path: str) -> None:
    """Raise InputError if the absolute form of `path` is not UTF-8, which Polars requires."""
    full_path = path if is_object_store_url(path) else os.path.abspath(path)
    try:
        full_path.encode()
    except UnicodeEncodeError:
        escaped_path = os.fsencode(full_path).decode(errors="backslashreplace")
        raise InputError(
            f"Cannot read {escaped_path}: the path is not valid UTF-8.",
            "Rename the file or directory whose name has the bytes shown as \\xNN.",
        ) from None


def validate_file_integrity(paths: Sequence[str]) -> None:
    """Read each local Parquet and Arrow file in `paths`, and raise InputError if one is corrupt."""
    scanners: dict[bytes, Callable[..., pl.LazyFrame]] = {
        b"PAR1": pl.scan_parquet,
        b"ARRO": pl.scan_ipc,
    }
    for path in filter(os.path.isfile, paths):
        with open(path, "rb") as stream:
            scan = scanners.get(stream.read(4))
        if scan is None:
            continue
        try:
            for _ in scan(path, glob=False).collect_batches():
                pass
        except (OSError, pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
            raise build_read_error(path, error) from None


def compute_fingerprints(paths: Iterable[str]) -> dict[str, object]:
    """Return, for each file or object under `paths`, a value that changes when it is modified.

    Databases are omitted, because each is read in one transaction.
    """
    fingerprints: dict[str, object] = {}
    for path in paths:
        if is_object_store_url(path):
            for metadata in object_store.list_objects(path):
                if not LAKE_LOG_PATTERN.search(metadata.url):
                    fingerprints[metadata.url] = metadata
        elif path != STDIN_PATH and os.path.isfile(path) and not detect_database(path, path, None):
            status = os.stat(path)
            fingerprints[path] = status.st_ino, status.st_size, status.st_mtime_ns
    return fingerprints


def validate_files_unchanged(paths: Sequence[str], fingerprints: Mapping[str, object]) -> None:
    """Raise InputError if a file under `paths` no longer matches its entry in `fingerprints`.

    Files are read more than once, so a report could otherwise mix two versions of a file.
    """
    current_fingerprints = compute_fingerprints(paths)
    for path, fingerprint in fingerprints.items():
        if current_fingerprints.get(path) != fingerprint:
            raise InputError(
                f"{path} changed while it was being read.", "Run again once it is written."
            )
