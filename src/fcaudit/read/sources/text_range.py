"""Selection of a range of cells in a text file, by --range or by a search for the table."""

import csv
import os
import re
from collections.abc import Iterator
from itertools import islice

from fcaudit.base.errors import InputError
from fcaudit.read.sources.blocks import can_have_several_blocks
from fcaudit.read.sources.cell_range import CellRange
from fcaudit.read.sources.dialect import (
    SEPARATOR_DIRECTIVE_PATTERN,
    Dialect,
    build_encoding_error,
    build_quoting_error,
    create_csv_reader,
)
from fcaudit.read.sources.header import MAX_HEADER_SEARCH_ROWS
from fcaudit.read.sources.nested_header import locate_header
from fcaudit.read.sources.source import SourceFile
from fcaudit.read.sources.table_search import TableSearch

# The search for blocks keeps every cell in memory.
MAX_SEARCHED_FILE_BYTES = 20_000_000
# Blank rows are searched in this many bytes at each end of a file.
WINDOW_BYTES = 1 << 18


def _iter_records(file: SourceFile, dialect: Dialect) -> Iterator[tuple[int, list[str]]]:
    """Yield the count of preceding lines and the cells of each row that a spreadsheet shows."""
    preceding_line_count = 0
    try:
        with open(file.path, encoding="utf-8-sig", newline="") as stream:
            directive_count = int(bool(SEPARATOR_DIRECTIVE_PATTERN.match(stream.readline())))
            stream.seek(0)
            reader = create_csv_reader(
                stream, dialect.separator, strict=not dialect.has_padded_quotes
            )
            for index, row in enumerate(reader):
                if index >= directive_count:
                    yield preceding_line_count, row
                preceding_line_count = reader.line_num
    except UnicodeError:
        raise build_encoding_error(file, "utf-8") from None
    except csv.Error as error:
        raise build_quoting_error(file, preceding_line_count + 1, error) from None


def _has_blank_row_in_body(file: SourceFile, dialect: Dialect) -> bool:
    """Return whether a blank row precedes a non-blank one, near either end of the data rows."""
    with open(file.path, "rb") as stream:
        for _ in range(dialect.lines_to_skip):
            stream.readline()
        data = stream.read(WINDOW_BYTES)
        tail_offset = max(stream.tell(), file.size_bytes - WINDOW_BYTES)
        stream.seek(tail_offset)
        data += stream.read()
    blank_characters = f' \t\r"{dialect.separator}'.encode()
    blank_line_pattern = rb"\n[" + re.escape(blank_characters) + rb"]*\n"
    return re.search(blank_line_pattern, data.rstrip(blank_characters + b"\n")) is not None


def find_table_range(file: SourceFile, dialect: Dialect, search: TableSearch) -> CellRange | None:
    """Return the range of the table that `search` selects in `file`, or None for the whole file.

    A file without blank rows or columns is not read beyond its two ends. `dialect` is that of the
    whole file. Raises InputError if several blocks can be the table.
    """
    if file.size_bytes > MAX_SEARCHED_FILE_BYTES:
        return None
    try:
        if not _has_blank_row_in_body(file, dialect):
            records = islice(_iter_records(file, dialect), MAX_HEADER_SEARCH_ROWS)
            first_rows = [row for _, row in records]
            header = locate_header(first_rows)
            if header is None or not can_have_several_blocks(first_rows, header):
                return None
        grid = [row for _, row in _iter_records(file, dialect)]
    except InputError:
        return None  # The scan reports a malformed row, unless it is a title or a note.
    return search.select_block(file, grid)


def copy_range(file: SourceFile, dialect: Dialect, cell_range: CellRange, copy_path: str) -> int:
    """Write `cell_range` of `file` to `copy_path`, and return the count of lines above it."""
    line_offset = None
    records = _iter_records(file, dialect)
    with open(copy_path, "w", encoding="utf-8", newline="") as stream:
        writer = csv.writer(stream, delimiter=dialect.separator, lineterminator="\n")
        for preceding_line_count, row in islice(records, cell_range.first_row, cell_range.end_row):
            if line_offset is None:
                line_offset = preceding_line_count
            writer.writerow(row[cell_range.first_column : cell_range.end_column])
    # A missing final line terminator is the evidence that the last row was cut off.
    if line_offset is not None and next(records, None) is None and not _ends_with_newline(file):
        os.truncate(copy_path, os.path.getsize(copy_path) - 1)
    return line_offset or 0


def _ends_with_newline(file: SourceFile) -> bool:
    with open(file.path, "rb") as stream:
        stream.seek(-1, os.SEEK_END)
        return stream.read() == b"\n"
