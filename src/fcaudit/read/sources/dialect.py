"""Detection of a text file's dialect: its separator, header position, title rows and footer."""

import codecs
import csv
import io
import os
import re
from dataclasses import dataclass
from itertools import islice

from fcaudit.base import limits
from fcaudit.base.errors import InputError
from fcaudit.read.sources.header import (
    MAX_HEADER_SEARCH_ROWS,
    count_footer_rows,
    count_known_column_names,
    find_header_index,
)
from fcaudit.read.sources.nested_header import locate_header
from fcaudit.read.sources.source import SAMPLE_ROW_COUNT, SourceFile

SEPARATORS = ("\t", ";", "|", ",")
SEPARATOR_DIRECTIVE_PATTERN = re.compile(r'"?sep=(.)"?\r?\n')
HEAD_BYTES = 1 << 17
MAX_HEAD_BYTES = 1 << 23
MIN_HEAD_LINE_BREAKS = 20
TAIL_BYTES = 1 << 13
MAX_TAIL_LINES = 50


@dataclass(frozen=True)
class Dialect:
    """The format of a delimited text file. Files with equal dialects can be scanned together."""

    separator: str
    header: tuple[str, ...]
    field_count: int  # Exceeds the length of `header` if the rows have trailing separators.
    lines_to_skip: int
    has_padded_quotes: bool  # Polars reads a quote that follows spaces as a literal character.


def build_encoding_error(file: SourceFile, encoding: str) -> InputError:
    """Return the error for a `file` that cannot be decoded with `encoding`."""
    return InputError(
        f"{file.name} is not {encoding.upper()} text.",
        "Name its encoding with --encoding, such as cp1252 for Excel on Windows, or utf-16.",
        option_choices=[{"encoding": "cp1252"}],
    )


def build_quoting_error(file: SourceFile, line_number: int, error: csv.Error) -> InputError:
    """Return the InputError for `error`, which occurred in the row at `line_number` of `file`."""
    return InputError(
        f"{file.name}, line {line_number:,}: a quote is not closed properly ({error}).",
        'Inside a quoted field, write a quote twice: "12"" pipe".',
    )


def create_csv_reader(lines: io.TextIOBase, separator: str, *, strict: bool = False) -> csv._reader:  # type: ignore[name-defined]
    """Return a reader that splits `lines` at `separator` and skips leading spaces in a field.

    With `strict`, it raises csv.Error for malformed quoting.
    """
    return csv.reader(lines, delimiter=separator, skipinitialspace=separator != " ", strict=strict)


def read_head(file: SourceFile) -> str:
    """Return the first complete lines of `file`. Raises InputError if they are not UTF-8."""
    with open(file.path, "rb") as stream:
        data = stream.read(HEAD_BYTES)
        while (
            len(data) < MAX_HEAD_BYTES
            and data.count(b"\n") + data.count(b"\r") < MIN_HEAD_LINE_BREAKS
        ):
            chunk = stream.read(len(data))
            if not chunk:
                break
            data += chunk
        is_end_of_file = not stream.read(1)
    try:
        text = codecs.getincrementaldecoder("utf-8-sig")().decode(data, final=is_end_of_file)
    except UnicodeDecodeError:
        raise build_encoding_error(file, "utf-8") from None
    # UTF-16 without a byte order mark can decode as UTF-8 with many NUL characters.
    prefix = text[:200]
    if prefix.count("\0") > len(prefix) // 4:
        raise build_encoding_error(file, "utf-8")
    if is_end_of_file:
        return text
    return text[: max(text.rfind("\n"), text.rfind("\r")) + 1]


def detect_dialect(
    file: SourceFile, head: str, separator: str | None
) -> tuple[Dialect, list[list[str]]]:
    """Return the dialect and the first data rows of `head`, the first lines of `file`.

    Detects the separator if `separator` is None. Sets the title, the notes and the first row
    number of `file`. Raises InputError if there is no header or it has too many columns.
    """
    separator_directive = SEPARATOR_DIRECTIVE_PATTERN.match(head)
    if not separator:
        separator = separator_directive[1] if separator_directive else _detect_separator(head)
    reader = create_csv_reader(io.StringIO(head, newline=""), separator)
    rows, end_line_numbers = [], []
    for row in islice(reader, SAMPLE_ROW_COUNT):
        rows.append(row)
        end_line_numbers.append(reader.line_num)

    located_header = locate_header(rows)
    if located_header is None:
        raise InputError(f"{file.name} is empty.", "It needs a header row and rows of data.")
    header, header_index, last_header_index = located_header
    limits.validate_limit(
        limits.MAX_COLUMNS, len(header), f"columns in {file.name}", "Put periods in rows."
    )

    file.title = " ".join(cell for row in rows[:header_index] for cell in row)
    first_title_index = 1 if separator_directive else 0
    if title_row_count := sum(any(row) for row in rows[first_title_index:header_index]):
        file.notes.append(f"title rows skipped: {title_row_count}")
    lines_to_skip = end_line_numbers[last_header_index]
    file.first_row_number = lines_to_skip + 1

    data_rows = rows[last_header_index + 1 :]
    header_width = max(len(rows[last_header_index]), len(header))
    padded_quote = re.search(f'(^|{re.escape(separator)}) +"', head, re.MULTILINE)
    dialect = Dialect(
        separator=separator,
        header=tuple(header),
        field_count=_detect_field_count(data_rows, header_width),
        lines_to_skip=lines_to_skip,
        has_padded_quotes=padded_quote is not None,
    )
    return dialect, data_rows


def _detect_field_count(data_rows: list[list[str]], header_width: int) -> int:
    """Return `header_width`, plus the trailing separators that all of `data_rows` have.

    Extra fields in only some rows, or with values, indicate shifted columns and are not counted.
    """
    min_width = min((len(row) for row in data_rows if len(row) > 1), default=0)
    if min_width > header_width and not any(any(row[header_width:]) for row in data_rows):
        return min_width
    return header_width


def _detect_separator(head: str) -> str:
    candidates = [separator for separator in SEPARATORS if separator in head]
    if not candidates:
        return ","
    if len(candidates) == 1:
        return candidates[0]
    return max(candidates, key=lambda separator: _score_separator(head, separator))


def _score_separator(head: str, separator: str) -> tuple[bool, int, int]:
    """Return a sort key: the header splits, its known names, and the rows of the same width."""
    reader = create_csv_reader(io.StringIO(head, newline=""), separator)
    rows = list(islice(reader, MAX_HEADER_SEARCH_ROWS))
    header = rows[find_header_index(rows) or 0]
    if len(header) <= 1:
        return False, 0, 0
    matching_row_count = sum(len(row) == len(header) for row in rows)
    known_name_count = count_known_column_names(header) if matching_row_count > 1 else 0
    return True, known_name_count, matching_row_count


def _read_tail(file: SourceFile, dialect: Dialect) -> tuple[list[bytes], list[list[str]]]:
    """Return the last lines of `file` and the fields of each.

    Returns no lines if a quoted field may span the last ones, which cannot be parsed separately.
    """
    with open(file.path, "rb") as stream:
        offset = stream.seek(max(os.path.getsize(file.path) - TAIL_BYTES, 0))
        lines = stream.read().split(b"\n")
    # The line at a nonzero offset may be incomplete.
    first_index = 1 if offset else dialect.lines_to_skip
    lines = lines[first_index:][-MAX_TAIL_LINES:]
    if any(line.count(b'"') % 2 for line in lines[-3:]):
        return [], []
    buffers = (io.StringIO(line.decode(errors="replace").replace("\r", " ")) for line in lines)
    return lines, [next(create_csv_reader(buffer, dialect.separator), []) for buffer in buffers]


def validate_not_truncated(file: SourceFile, dialect: Dialect) -> None:
    """Raise InputError if the last row of `file` has no line terminator and too few fields.

    A short last row is accepted if a preceding row is also shorter than `dialect.header`.
    """
    _, rows = _read_tail(file, dialect)
    if not rows:
        return
    *preceding_rows, last_row = rows
    width = len(dialect.header)
    if (
        any(map(str.strip, last_row))
        and len(last_row) < width
        and all(len(row) >= width for row in preceding_rows if row)
    ):
        raise InputError(
            f"{file.name} seems cut off: its last row, which starts '{last_row[0][:40]}', has "
            f"{len(last_row)} of {width} fields.",
            "Check that the file is whole, or export it again.",
        )


def count_footer_bytes(file: SourceFile, dialect: Dialect) -> int:
    """Return the size of the footer of `file`, parsed with `dialect`, or 0 if it is blank.

    Adds the number of footer rows to `file.notes`.
    """
    lines, rows = _read_tail(file, dialect)
    footer_row_count = count_footer_rows(rows, dialect.field_count)
    footer_rows = rows[len(rows) - footer_row_count :]
    note_row_count = sum(any(cell.strip() for cell in row) for row in footer_rows)
    if not note_row_count:
        return 0
    file.notes.append(f"note rows skipped: {note_row_count}")
    return len(b"\n".join(lines[-footer_row_count:]))
