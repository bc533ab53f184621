"""Delimited text files. A clean file is parsed once, directly into floats."""

import codecs
import csv
import os
import re
import shutil
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import polars as pl

from fcaudit.base.errors import InputError
from fcaudit.engine import Executor, PartitionedFrame
from fcaudit.read.parse import numbers
from fcaudit.read.sources.dialect import (
    HEAD_BYTES,
    Dialect,
    build_encoding_error,
    build_quoting_error,
    count_footer_bytes,
    create_csv_reader,
    detect_dialect,
    read_head,
    validate_not_truncated,
)
from fcaudit.read.sources.source import (
    FILE_PATH_COLUMN,
    MAX_SAMPLED_MEASURES,
    NON_NULL_SAMPLE_SIZE,
    SAMPLE_ROW_COUNT,
    LoadRequest,
    Source,
    SourceFile,
    format_positional_name,
)
from fcaudit.read.sources.table_search import TableSearch
from fcaudit.read.sources.text_range import copy_range, find_table_range
from fcaudit.settings.settings import Settings

PARSE_ERRORS = (pl.exceptions.ComputeError, pl.exceptions.SchemaError, pl.exceptions.NoDataError)
EXTRA_FIELD_COLUMN = "has_extra_field"


def open_text_source(
    file: SourceFile, settings: Settings, search: TableSearch, executor: Executor
) -> tuple[Dialect, TextSource]:
    """Return the dialect of `file`, which is its grouping key, and its source.

    Uses the encoding and separator in `settings`. A file with another encoding than UTF-8, CR line
    terminators, a footer or cells outside the table that `search` selects is replaced by a copy in
    the scratch directory of `executor`.
    """
    is_utf8 = codecs.lookup(settings.encoding).name in ("utf-8", "utf-8-sig")
    head = read_head(file) if is_utf8 else ""
    if not is_utf8 or re.search("\r(?!\n|$)", head):
        _transcode_to_utf8(file, settings.encoding, executor)
        head = read_head(file)
    initial_note_count = len(file.notes)
    dialect, sample_rows = detect_dialect(file, head, settings.separator)
    title_notes = slice(initial_note_count, len(file.notes))
    if cell_range := search.cell_range or find_table_range(file, dialect, search):
        del file.notes[title_notes]  # The titles are detected again within the range.
        copy_path = executor.create_scratch_path(".csv")
        line_offset = copy_range(file, dialect, cell_range, copy_path)
        file.path = copy_path
        head = read_head(file)
        if not head.strip(f' \r\n"{dialect.separator}'):
            raise search.build_empty_range_error(file)
        dialect, sample_rows = detect_dialect(file, head, dialect.separator)
        file.first_row_number += line_offset
    if footer_bytes := count_footer_bytes(file, dialect):
        file.path = shutil.copyfile(file.path, executor.create_scratch_path(".csv"))
        os.truncate(file.path, os.path.getsize(file.path) - footer_bytes)
        # Sample again without the footer. The copy of `file` prevents duplicate notes.
        _, sample_rows = detect_dialect(replace(file, notes=[]), read_head(file), dialect.separator)
    else:
        validate_not_truncated(file, dialect)
    return dialect, TextSource(file, dialect, sample_rows, executor)


def _transcode_to_utf8(file: SourceFile, encoding: str, executor: Executor) -> None:
    """Set `file.path` to a UTF-8 copy with LF line terminators."""
    copy_path = executor.create_scratch_path(".csv")
    try:
        with (
            open(file.path, encoding=encoding) as input_stream,
            open(copy_path, "w", encoding="utf-8", newline="") as output_stream,
        ):
            shutil.copyfileobj(input_stream, output_stream)
    except UnicodeError:
        raise build_encoding_error(file, encoding) from None
    file.path = copy_path


class TextSource(Source):
    """Text files with one `dialect`. `sample_rows` are the first data rows of the first `file`."""

    def __init__(
        self, file: SourceFile, dialect: Dialect, sample_rows: list[list[str]], executor: Executor
    ) -> None:
        super().__init__(
            files=[file],
            header=list(dialect.header),
            scan_files=self._scan_csv,
            is_typed=False,
            is_decimal_point_default=dialect.separator == ",",
            row_label="line",
            has_cells=True,
        )
        self._dialect = dialect
        self._sample_rows = sample_rows
        self._executor = executor
        self._is_requoted = False

    @cached_property
    def sample(self) -> pl.DataFrame:
        """The first rows of the first file, as text, with nulls for empty and missing fields."""
        width = len(self.header)
        padding = [None] * width
        rows = [([cell or None for cell in row] + padding)[:width] for row in self._sample_rows]
        schema = {format_positional_name(index): pl.String for index in range(width)}
        return pl.DataFrame(rows, schema, orient="row")

    def sample_non_null_values(
        self, columns: Sequence[str], executor: Executor
    ) -> list[pl.DataFrame]:
        """Return lists of the first non-null values of `columns`, per partition of `executor`.

        Returns no frames if the sample already contains every row.
        """
        if (
            len(self.files) == 1
            and len(self._sample_rows) < SAMPLE_ROW_COUNT // 2
            and os.path.getsize(self.files[0].path) <= HEAD_BYTES
        ):
            return []
        first_values = pl.col(columns).drop_nulls().head(NON_NULL_SAMPLE_SIZE).implode()

        def collect_values() -> list[pl.DataFrame]:
            frame = PartitionedFrame.from_partitions(self.scan_partitions(), executor)
            return frame.select(first_values).collect_partitions(pl.LazyFrame.collect)

        return self._read_with_fallback(collect_values)

    def _collect_first_rows(self, file: SourceFile, row_count: int) -> pl.DataFrame:
        return self._read_with_fallback(partial(super()._collect_first_rows, file, row_count))

    def _scan_csv(
        self, files: Sequence[SourceFile], dtypes: Mapping[str, Any] | None = None
    ) -> list[pl.LazyFrame]:
        schema = {
            format_positional_name(index): pl.String for index in range(self._dialect.field_count)
        }
        scan = partial(
            pl.scan_csv,
            has_header=False,
            skip_lines=self._dialect.lines_to_skip,
            separator=self._dialect.separator,
            schema=schema | dict(dtypes or {}),
            missing_columns="insert",
            raise_if_empty=False,
            glob=False,
            include_file_paths=FILE_PATH_COLUMN if len(files) > 1 else None,
        )
        return self._executor.plan_file_scan(
            [(file.path, file.size_bytes) for file in files], scan, is_seekable=False
        )

    def load_columns(self, request: LoadRequest, executor: Executor) -> PartitionedFrame:
        """Return the columns of `request`, materialized and without the blank rows.

        `executor` must be the one with which the source was opened.
        """
        return self._read_with_fallback(lambda: self._parse_columns(request))

    def _read_with_fallback[T](self, read: Callable[[], T]) -> T:
        """Call `read`. If Polars cannot split the rows, requote the files and call it again."""
        if self._is_requoted:
            return read()
        if not self._dialect.has_padded_quotes:
            with suppress(*PARSE_ERRORS):
                return read()
        for file in self.files:
            self._requote_file(file)
        self._dialect = replace(self._dialect, lines_to_skip=0, field_count=len(self.header))
        self._is_requoted = True
        return read()

    def _parse_columns(self, request: LoadRequest) -> PartitionedFrame:
        """Parse the measures with the CSV parser if possible, and otherwise from their text."""
        measures = request.measures
        frame = None
        decimal_marks = dict.fromkeys(measures, ".")
        if dtype := self._choose_parser_dtype(measures, request.decimal_mark):
            with suppress(*PARSE_ERRORS):
                frame = self._materialize_columns(
                    request, dict.fromkeys(measures, dtype), [pl.col(measures).cast(pl.Float64)]
                )
        if frame is None:
            text_frame = PartitionedFrame.from_partitions(self.scan_partitions(), self._executor)
            decimal_marks = self.resolve_decimal_marks(text_frame, request)
            conversions = numbers.build_parse_expressions(decimal_marks)
            frame = self._materialize_columns(request, {}, conversions)
        self.validate_finite_numbers(frame, decimal_marks, request.ignored_row_mask)
        return frame

    def _choose_parser_dtype(self, measures: Sequence[str], decimal_mark: str | None) -> Any:
        """Return a dtype in which the CSV parser reads `measures` unambiguously, or None."""
        if not measures:
            return None
        values = pl.concat([self.sample[column] for column in measures[:MAX_SAMPLED_MEASURES]])
        if values.cast(pl.Float64, strict=False).count() < values.count():
            return None
        if self.is_decimal_point_default and decimal_mark is None:
            return pl.Float64
        inferred_marks = self.infer_marks_from_sample(measures, decimal_mark)
        if list(inferred_marks.values()) == ["."] * len(measures):
            return pl.Float64
        if values.cast(pl.Int64, strict=False).count() == values.count():
            return pl.Int64
        return None

    def _materialize_columns(
        self, request: LoadRequest, dtypes: Mapping[str, Any], conversions: list[pl.Expr]
    ) -> PartitionedFrame:
        """Scan with `dtypes` and apply `conversions`. Raises ComputeError for an extra field."""
        columns = [format_positional_name(index) for index in range(self._dialect.field_count)]
        is_rest_null = pl.all_horizontal(
            pl.lit(True), *(pl.col(column).is_null() for column in columns[1:])
        )
        first_field = pl.col(columns[0]).cast(pl.String).str.strip_chars()
        has_content = (
            pl.when(is_rest_null).then((first_field != "").fill_null(False)).otherwise(True)
        )
        frame = PartitionedFrame.from_partitions(self._scan_csv(self.files, dtypes), self._executor)
        frame = frame.filter(has_content).with_columns(conversions)

        trailing_columns = columns[len(self.header) :]
        flags = {}
        if trailing_columns:
            flags[EXTRA_FIELD_COLUMN] = pl.any_horizontal(
                pl.lit(False),
                *(pl.col(column).str.strip_chars() != "" for column in trailing_columns),
            )
        # Polars detects a row with too many fields only if it parses every column.
        frame = self.materialize_frame(
            frame.select(*request.dimensions, *request.measures, *self.file_path_columns, **flags),
            read_all_columns=True,
        )
        if trailing_columns and frame.filter(pl.col(EXTRA_FIELD_COLUMN)).get_first_row():
            raise pl.exceptions.ComputeError("a field after the last column")
        return frame.select(pl.exclude(EXTRA_FIELD_COLUMN))

    def _requote_file(self, file: SourceFile) -> None:
        """Set `file.path` to a copy of its data rows with standard quoting.

        Unlike Polars, the csv module accepts inch marks and gives the line of a malformed row.
        """
        dialect = self._dialect
        width = len(self.header)
        copy_path = self._executor.create_scratch_path(".csv")
        with (
            open(file.path, encoding="utf-8-sig") as input_stream,
            open(copy_path, "w", encoding="utf-8", newline="") as output_stream,
        ):
            writer = csv.writer(output_stream, delimiter=dialect.separator, lineterminator="\n")
            line_number = file.first_row_number
            try:
                for _ in range(dialect.lines_to_skip):
                    input_stream.readline()
                reader = create_csv_reader(
                    input_stream, dialect.separator, strict=not dialect.has_padded_quotes
                )
                for row in reader:
                    has_extra_fields = len(row) > width and (
                        len(row) > dialect.field_count or any(map(str.strip, row[width:]))
                    )
                    if has_extra_fields and any(row):
                        raise _build_field_count_error(file, line_number, row, width)
                    writer.writerow(row[:width])
                    line_number = file.first_row_number + reader.line_num
            except UnicodeError:
                raise build_encoding_error(file, "utf-8") from None
            except csv.Error as error:
                raise build_quoting_error(file, line_number, error) from None
        file.path = copy_path


def _build_field_count_error(
    file: SourceFile, line_number: int, row: list[str], header_width: int
) -> InputError:
    return InputError(
        f"{file.name}, line {line_number:,}: the row that starts '{row[0][:40]}' has "
        f"{len(row)} fields, and the header has {header_width}.",
        'Put quotes around values that hold the separator, such as "1,234", or check --separator.',
    )
