"""Opening the user's inputs as sources: files, directories, URLs, stdin and in-memory tables."""

import itertools
import os
import re
import shutil
import signal
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import BinaryIO

import polars as pl
lazy import pyarrow as pa

from fcaudit.base import limits
from fcaudit.base.errors import InputError, detect_disk_space_error, format_choices_hint
from fcaudit.base.urls import (
    DATABASE_SCHEMES,
    OBJECT_STORE_SCHEMES,
    is_object_store_url,
    parse_url_scheme,
)
from fcaudit.engine import Executor
from fcaudit.read.sources import columnar, database, json_parts, lake
from fcaudit.read.sources.directories import (
    BINARY_SUFFIXES,
    FORMAT_BY_SIGNATURE,
    TABLE_SUFFIXES,
    UTF8_BOM,
    list_data_files,
    parse_hive_partition,
)
from fcaudit.read.sources.renames import apply_renames
from fcaudit.read.sources.source import GroupingKey, Source, SourceFile, build_read_error
from fcaudit.read.sources.table_search import TableSearch
from fcaudit.settings.options import TableInput
from fcaudit.settings.settings import Settings, format_source_name
lazy from fcaudit.base import object_store
lazy from fcaudit.read.sources import remote_files
lazy from fcaudit.read.sources.text import open_text_source
lazy from fcaudit.read.sources.workbook import open_workbook

UNSUPPORTED_SIGNATURES = (
    b"%PDF",
    b"\x89PNG",
    b"\xff\xd8\xff",
    b"SQLite format",
    b"BZh9",
    b"\xfd7zXZ",
    b"\x93NUMPY",
)
UTF16_BOMS = (b"\xff\xfe", b"\xfe\xff")
COPY_BUFFER_BYTES = 1 << 20
# Parsing a sheet takes several times the memory of its result.
MAX_CONCURRENT_WORKBOOKS = 4


def open_sources(
    inputs: Sequence[TableInput], settings: Settings, executor: Executor, *, is_main_input: bool
) -> list[Source]:
    """Open `inputs` with `settings` and `executor`, and return the sources by their first files.

    Files with equal grouping keys and partition columns form one source. `is_main_input` says
    that the inputs are the forecasts, to which `settings.range` applies and in which
    `settings.sheet` must exist. Headers and partition keys have the names of `settings.rename`.
    """
    search = TableSearch.from_settings(settings, is_main_input=is_main_input)
    sources: list[Source] = []
    source_by_key: dict[object, Source] = {}
    input_indices = itertools.count()
    for table in inputs:
        if not isinstance(table, str | os.PathLike):
            source = columnar.create_in_memory_source(table, format_source_name(table))
            _apply_search_options(source, search)
            source.files[0].input_index = next(input_indices)
            sources.append(source)
            source_by_key.clear()
            continue
        for file, grouping_key, source in _open_argument(
            str(os.fspath(table)), settings, search, executor
        ):
            _apply_search_options(source, search)
            file.input_index = source.files[0].input_index = next(input_indices)
            limits.validate_limit(
                limits.MAX_COLUMNS,
                len(source.header),
                f"columns in {file.name}",
                "Put periods in rows.",
            )
            key = (grouping_key, *file.partition)
            if grouping_key is not None and key in source_by_key:
                source_by_key[key].files.append(file)
                continue
            if settings.duplicates == "last":
                # Row order matters, so only consecutive files may be grouped.
                source_by_key.clear()
            sources.append(source)
            source_by_key[key] = source
    files = (file for source in sources for file in source.files)
    executor.validate_paths_visible(
        [file.path for file in files if file.path and not file.remote_size_bytes]
    )
    return sources


def _apply_search_options(source: Source, search: TableSearch) -> None:
    """Rename the columns of `source`. Raises InputError if --range cannot apply to it."""
    if search.cell_range:
        if not source.has_cells:
            raise InputError(
                f"--range selects cells of a sheet or a CSV file, and {source.name} is neither.",
                "Remove --range, and select rows with --where.",
            )
        source.files[0].notes.append(f"range {search.range_text}")
    if search.renames:
        apply_renames(source, search.renames)


def _open_argument(
    argument: str, settings: Settings, search: TableSearch, executor: Executor
) -> Iterator[tuple[SourceFile, GroupingKey, Source]]:
    """Yield each file that `argument` names, with its grouping key and its source."""
    path, fragment = split_sheet_suffix(argument)
    if reference := database.detect_database(argument, path, fragment):
        file = database.fetch_database_table(
            reference, format_source_name(argument), settings.query, executor
        )
        _, source = columnar.open_columnar(file, "arrow", executor)
        # PostgreSQL's numeric and SQLite's mixed columns arrive as text, and are parsed like CSV.
        yield file, None, replace(source, is_typed=False)
        return
    is_remote = is_object_store_url(path)
    if parse_url_scheme(path) and not is_remote:
        schemes = ", ".join(f"{scheme}://" for scheme in (*OBJECT_STORE_SCHEMES, *DATABASE_SCHEMES))
        raise InputError(
            f"Cannot read {format_source_name(argument)}: that kind of address is unknown.",
            f"It reads {schemes}.",
        )
    objects = object_store.list_objects(path) if is_remote else []
    if lake_source := lake.open_lake_table(path, objects):
        yield lake_source.files[0], None, lake_source
        return
    if is_remote:
        files = remote_files.fetch_store_files(objects, path, executor)
    elif path == "-":
        files = [_spool_stdin(executor)]
    else:
        files = _list_local_files(path)
    if not files:
        raise InputError(
            f"The directory {path} holds no tables.", f"They end in {' '.join(TABLE_SUFFIXES)}."
        )
    open_file = partial(
        _open_file,
        sheet_name=fragment,
        settings=settings,
        search=search,
        executor=executor,
    )
    records_by_name = {file.name: json_parts.read_object(file) for file in files}
    table_files = [file for file in files if not records_by_name[file.name]]
    sources_by_name = {
        file.name: keyed_sources
        for file, keyed_sources in zip(table_files, _map_files(open_file, table_files), strict=True)
    }
    headers = {tuple(source.header) for pairs in sources_by_name.values() for _, source in pairs}
    for file in files:
        if record := records_by_name[file.name]:
            if headers and not json_parts.is_table_row(record, headers, search.renames):
                continue
            sources_by_name[file.name] = open_file(file)
        for grouping_key, source in sources_by_name.pop(file.name):
            yield file, grouping_key, source


def _map_files[T](open_file: Callable[[SourceFile], T], files: list[SourceFile]) -> Iterable[T]:
    """Return the result of `open_file` for each of `files`, or raise the first file's error.

    Opening a workbook parses all of it on one core, so several workbooks are opened concurrently.
    """
    if len(files) <= 1 or not all(map(_is_workbook, files)):
        return map(open_file, files)
    with ThreadPoolExecutor(min(pl.thread_pool_size(), MAX_CONCURRENT_WORKBOOKS)) as pool:
        return list(pool.map(open_file, files))


def _is_workbook(file: SourceFile) -> bool:
    try:
        return os.path.isfile(file.path) and _detect_format(file) == "workbook"
    except OSError, InputError:
        return False  # `_open_file` reports the error.


def split_sheet_suffix(argument: str) -> tuple[str, str | None]:
    """Split an `argument` such as plan.xlsx#Actuals into a path and a sheet name or None."""
    path, _, sheet_name = argument.rpartition("#")
    is_file = os.path.isfile(path) or (
        is_object_store_url(path) and path.lower().endswith(TABLE_SUFFIXES)
    )
    if is_file and not os.path.exists(argument):
        return path, sheet_name
    return argument, None


def _spool_stdin(executor: Executor) -> SourceFile:
    if sys.stdin is None or sys.stdin.isatty():
        raise InputError(
            "'-' reads standard input, but nothing is piped in.", "Pipe a table in, or name a file."
        )
    return SourceFile(
        name="stdin", path=_spool_stream(sys.stdin.buffer, executor), argument="stdin"
    )


def _list_local_files(argument: str) -> list[SourceFile]:
    if not os.path.exists(argument):
        raise _build_missing_file_error(argument)
    paths = list_data_files(argument)
    lake.validate_no_lake_files(argument, paths)
    return [
        SourceFile(
            name=path,
            path=os.path.abspath(path),
            argument=argument,
            partition=parse_hive_partition(path, argument),
        )
        for path in paths
    ]


def _build_missing_file_error(path: str) -> InputError:
    directory = os.path.dirname(path) or "."
    hint = "Check the path."
    if os.access(directory, os.R_OK) and os.path.isdir(directory):
        table_names = sorted(
            name for name in os.listdir(directory) if name.lower().endswith(TABLE_SUFFIXES)
        )
        if table_names:
            hint = format_choices_hint(os.path.basename(path), table_names, "tables there")
    return InputError(f"{path} does not exist.", hint)


def _spool_stream(stream: BinaryIO, executor: Executor) -> str:
    """Copy `stream` to a scratch file, and return its path."""
    path = executor.create_scratch_path()
    if sys.platform != "win32":
        # With Polars' SIGINT handler, a blocked read of a pipe would restart after Ctrl-C.
        signal.siginterrupt(signal.SIGINT, True)
    with open(path, "wb") as output_stream:
        shutil.copyfileobj(stream, output_stream, COPY_BUFFER_BYTES)
    return path


def _detect_format(file: SourceFile) -> str:
    """Return a value of FORMAT_BY_SIGNATURE, "json lines", "json" or "text"."""
    with open(file.path, "rb") as stream:
        head = stream.read(1024)
    if not head:
        raise InputError(f"{file.name} is empty.", "Check the job that wrote it.")
    for signature, file_format in FORMAT_BY_SIGNATURE.items():
        if head.startswith(signature):
            return file_format
    if file.name.lower().endswith(BINARY_SUFFIXES):
        suffix = os.path.splitext(file.name)[1]
        raise build_read_error(file.name, ValueError(f"it does not start as a {suffix} file does"))
    if _is_binary(head):
        raise InputError(
            f"{file.name} is not text, nor another format that fcaudit reads.",
            "Export the table as CSV, Parquet or xlsx.",
        )
    compact_head = b"".join(head.removeprefix(UTF8_BOM).split())
    if compact_head.startswith(b'{"'):
        return "json lines"
    if compact_head.startswith(b"[{"):
        return "json"
    return "text"


def _is_binary(head: bytes) -> bool:
    if head.startswith(UNSUPPORTED_SIGNATURES):
        return True
    if head.startswith(UTF16_BOMS):
        return False
    # Text has no control characters, except for the NUL bytes of UTF-16.
    control_count = len(re.findall(rb"[\x01-\x08\x0e-\x1a]|\0\0\0\0", head))
    return control_count > max(len(head) // 50, 2)


def _open_file(
    file: SourceFile,
    sheet_name: str | None,
    settings: Settings,
    search: TableSearch,
    executor: Executor,
) -> list[tuple[GroupingKey, Source]]:
    """Return the sources in `file`, each with its grouping key."""
    try:
        if file.remote_size_bytes:
            return [remote_files.open_remote_parquet(file, executor)]
        if not os.path.isfile(file.path):
            with open(file.path, "rb") as pipe:
                file.path = _spool_stream(pipe, executor)
        file_format = _detect_format(file)
        if file_format in ("gzip", "zstd"):
            with pa.input_stream(file.path, compression=file_format) as stream:
                file.path = _spool_stream(stream, executor)
            file_format = _detect_format(file)
        if file_format in ("parquet", "arrow"):
            return [columnar.open_columnar(file, file_format, executor)]
        if file_format == "text":
            return [open_text_source(file, settings, search, executor)]
        if file_format == "workbook":
            sheet_sources = open_workbook(
                file,
                sheet_name or settings.sheet,
                search,
                require_sheet=search.is_main_input or bool(sheet_name),
                include_all_sheets=search.is_main_input and settings.origin_from == "title",
            )
            return [(None, source) for source in sheet_sources]
        return [(None, columnar.read_source_eagerly(file, file_format))]
    except (OSError, pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        if detect_disk_space_error(error, executor.scratch_directory):
            raise
        raise build_read_error(file.name, error) from None
