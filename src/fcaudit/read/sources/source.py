"""The base class of sources: groups of files that share a header and are scanned together."""

import os
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import NamedTuple

import polars as pl

from fcaudit.base.errors import InputError, summarize_error
from fcaudit.base.urls import is_object_store_url
from fcaudit.engine import Executor, PartitionedFrame, map_values
from fcaudit.read.parse import numbers
lazy from fcaudit.base import object_store

SAMPLE_ROW_COUNT = 1000
NON_NULL_SAMPLE_SIZE = 100
MAX_SAMPLED_MEASURES = 50
# Opening many small Parquet files takes longer than reading them, so they are read only once.
MAX_RESCANNED_SMALL_FILES = 50
MAX_SMALL_FILE_BYTES = 300_000
MAX_SMALL_FILES_TOTAL_BYTES = 200_000_000
FILE_PATH_COLUMN = "file"

# Files with equal keys can belong to one source. A file whose key is None is never grouped.
type GroupingKey = Hashable | None


def format_positional_name(index: int) -> str:
    """Return the internal name of the column at `index`.

    Header names are not used, because Polars interprets names such as * and ^a$ as patterns.
    """
    return f"c{index}"


@dataclass
class SourceFile:
    """One input file or sheet. Opening it may set `path` to a scratch copy and add `notes`."""

    name: str
    path: str
    argument: str  # The user's argument: the file, or a directory that contains it.
    partition: dict[str, str | None] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    first_row_number: int = 1  # The 1-based number of the first data row, as an editor shows it.
    sheet: str = ""
    title: str = ""  # The text above the header.
    hidden_row_count: int = 0
    input_index: int = 0  # The index among all files, in the order of the arguments.
    is_time_zone_lost: bool = False  # The format stores instants, without their time zone.
    serial_base_year: int | None = 1900  # The date system of serial dates, or None if unknown.
    remote_size_bytes: int | None = None  # Set if the file is scanned in place, without a copy.

    @property
    def size_bytes(self) -> int:
        """The size of the file, or 0 for an in-memory table."""
        if self.remote_size_bytes:
            return self.remote_size_bytes
        return os.path.getsize(self.path) if self.path else 0


class LoadRequest(NamedTuple):
    """The columns to load from a source, by their positional names."""

    dimensions: Sequence[str]
    measures: Sequence[str] = ()  # Converted to floats.
    decimal_mark: str | None = None
    # True for rows whose measures are never used, and therefore not validated.
    ignored_row_mask: pl.Expr | None = None


def build_read_error(name: str, error: BaseException) -> InputError:
    """Return the InputError for `error`, which occurred while reading the file or URL `name`."""
    if is_object_store_url(name) and object_store.is_store_error(error):
        return object_store.build_store_error("read", name, error)
    return InputError(
        f"Cannot read {name}: {summarize_error(error)}.",
        "Check that the file is whole, or export it again.",
    )


@dataclass
class Source:
    """`files` with a common `header`. `scan_files` returns the plans that read any of them.

    This class handles typed formats. TextSource and SheetSource extend it.
    """

    files: list[SourceFile]
    header: list[str]
    scan_files: Callable[[Sequence[SourceFile]], list[pl.LazyFrame]]
    is_typed: bool = True
    is_decimal_point_default: bool = True
    row_label: str = "row"  # The term for a row in error messages.
    is_parquet: bool = False
    is_sheet: bool = False
    has_cells: bool = False  # True for sheets and text files, to which --range applies.
    hidden_column_indices: frozenset[int] = frozenset()
    applied_renames: set[str] = field(default_factory=set)  # The OLD names of --rename.

    @property
    def name(self) -> str:
        """The name of the first file."""
        return self.files[0].name

    def scan_partitions(self) -> list[pl.LazyFrame]:
        """Return plans with the positional columns, and FILE_PATH_COLUMN for several files."""
        return self.scan_files(self.files)

    @cached_property
    def sample(self) -> pl.DataFrame:
        """The first SAMPLE_ROW_COUNT rows of the first file."""
        return self.scan_files(self.files[:1])[0].head(SAMPLE_ROW_COUNT).collect()

    def read_first_rows(self, file: SourceFile, row_count: int) -> pl.DataFrame:
        """Return the first `row_count` rows of `file`, or the whole sample if it covers them."""
        if file is self.files[0] and row_count <= SAMPLE_ROW_COUNT:
            return self.sample
        return self._collect_first_rows(file, row_count)

    def _collect_first_rows(self, file: SourceFile, row_count: int) -> pl.DataFrame:
        return pl.concat(self.scan_files([file])).head(row_count).collect()

    def sample_non_null_values(
        self, columns: Sequence[str], executor: Executor
    ) -> list[pl.DataFrame]:
        """Return lists of the first non-null values of `columns`, per partition of `executor`.

        This is for columns that are null throughout the sample. Returns no frames if the sample
        already contains every row.
        """
        if self.sample.height < SAMPLE_ROW_COUNT // 2 and len(self.files) == 1:
            return []
        first_values = pl.col(columns).cast(pl.String).drop_nulls().head(NON_NULL_SAMPLE_SIZE)
        frame = PartitionedFrame.from_partitions(self.scan_partitions(), executor)
        return frame.select(first_values.implode()).collect_partitions(pl.LazyFrame.collect)

    def load_columns(self, request: LoadRequest, executor: Executor) -> PartitionedFrame:
        """Return the columns of `request` and the file path column, as a frame of `executor`.

        Raises InputError for an unsupported dtype, or for text in a measure that is not a number.
        """
        measures = request.measures
        frame = PartitionedFrame.from_partitions(self.scan_partitions(), executor).select(
            *request.dimensions, *measures, *self.file_path_columns
        )
        schema = frame.schema
        self._validate_dtypes(schema, request)
        text_measures = [
            column for column in measures if schema[column] in (pl.String, pl.Categorical, pl.Enum)
        ]
        frame = frame.with_columns(
            pl.col(column).cast(pl.String if column in text_measures else pl.Float64)
            for column in measures
        )
        if not text_measures:
            return frame if self.is_cheap_to_rescan else self.materialize_frame(frame)
        decimal_marks = self.resolve_decimal_marks(frame, request._replace(measures=text_measures))
        conversions = numbers.build_parse_expressions(decimal_marks)
        frame = self.materialize_frame(frame.with_columns(conversions))
        self.validate_finite_numbers(frame, decimal_marks, request.ignored_row_mask)
        return frame

    def _validate_dtypes(self, schema: Mapping[str, pl.DataType], request: LoadRequest) -> None:
        for column in request.measures:
            dtype = schema[column]
            if dtype.is_temporal() or dtype.is_nested() or dtype == pl.Binary:
                raise InputError(
                    f"{self.format_location(column)} holds {dtype} values, not numbers.",
                    "Name the right columns with --actual and --forecast.",
                )
        for column in request.dimensions:
            dtype = schema[column]
            if dtype.is_nested() or dtype == pl.Duration:
                raise InputError(
                    f"{self.format_location(column)} holds {dtype} values, "
                    "which cannot be used as labels.",
                    "Save the column as text, numbers or dates.",
                )

    def materialize_frame(
        self, frame: PartitionedFrame, *, read_all_columns: bool = False
    ) -> PartitionedFrame:
        """Return `frame`, a scan of this source, materialized.

        `read_all_columns` makes the scan parse the columns that `frame` does not select.
        """
        sample = None
        if not self.is_parquet:
            # The planner inspects each text column, and a CSV sample has its measures as text.
            text_columns = {name for name, dtype in frame.schema.items() if dtype == pl.String}
            sample = self.sample[[name for name in self.sample.columns if name in text_columns]]
        return frame.materialize_source(self.size_bytes, sample, read_all_columns=read_all_columns)

    def validate_finite_numbers(
        self,
        frame: PartitionedFrame,
        decimal_marks: Mapping[str, str],
        ignored_row_mask: pl.Expr | None,
    ) -> None:
        """Raise InputError for an invalid number in the `decimal_marks` columns of `frame`.

        Rows for which `ignored_row_mask` is true are not checked.
        """
        if ignored_row_mask is not None:
            frame = frame.filter(~ignored_row_mask)
        locate_value = partial(self.locate_value, ignored_row_mask=ignored_row_mask)
        numbers.validate_finite_numbers(frame, decimal_marks, locate_value)

    def count_rows_per_file(self, frame: PartitionedFrame) -> list[int]:
        """Return the row count of each file in `frame`, a result of `load_columns`."""
        if len(self.files) == 1:
            return [frame.count_rows()]
        row_counts = dict(frame.summarize([FILE_PATH_COLUMN], {"rows": "len"}).iter_rows())
        return [row_counts.pop(file.path, 0) for file in self.files]

    def build_per_file_column(self, values: Sequence[str | None]) -> pl.Expr:
        """Return an expression that gives each row the item of `values` for its file."""
        if len(self.files) == 1:
            return pl.lit(values[0], pl.String)
        value_by_path = {file.path: value for file, value in zip(self.files, values, strict=True)}
        return map_values(
            pl.col(FILE_PATH_COLUMN).cast(pl.String),
            pl.Series(list(value_by_path)),
            pl.Series(list(value_by_path.values()), dtype=pl.String),
        )

    @cached_property
    def size_bytes(self) -> int:
        """The total size of the files."""
        return sum(file.size_bytes for file in self.files)

    @property
    def is_cheap_to_rescan(self) -> bool:
        """True for Parquet, which has dictionaries and statistics, except in many small files."""
        file_count = len(self.files)
        max_total_bytes = min(file_count * MAX_SMALL_FILE_BYTES, MAX_SMALL_FILES_TOTAL_BYTES)
        has_many_small_files = (
            file_count > MAX_RESCANNED_SMALL_FILES and self.size_bytes < max_total_bytes
        )
        return self.is_parquet and not has_many_small_files

    @property
    def file_path_columns(self) -> list[str]:
        """A list of FILE_PATH_COLUMN if the scans have it, and otherwise an empty list."""
        return [FILE_PATH_COLUMN] if len(self.files) > 1 else []

    def infer_marks_from_sample(
        self, columns: Sequence[str], decimal_mark: str | None
    ) -> dict[str, str]:
        """Return the decimal marks of `columns` that `decimal_mark` or else the sample gives."""
        if decimal_mark:
            return dict.fromkeys(columns, decimal_mark)
        text = self.sample.select(pl.col(columns[:MAX_SAMPLED_MEASURES]).cast(pl.String))
        return numbers.infer_decimal_marks(numbers.DecimalMarkEvidence.from_text(text), columns)

    def resolve_decimal_marks(
        self, text_frame: PartitionedFrame, request: LoadRequest
    ) -> dict[str, str]:
        """Return the decimal mark of each measure in `request`.

        Scans `text_frame` if the sample is inconclusive. Raises InputError if a mark is ambiguous.
        """
        measures = request.measures
        if not measures:
            return {}
        decimal_marks = self.infer_marks_from_sample(measures, request.decimal_mark)
        if len(decimal_marks) == len(measures):
            return decimal_marks
        return numbers.resolve_decimal_marks(
            text_frame,
            measures,
            is_decimal_point_default=self.is_decimal_point_default,
            locate_value=partial(self.locate_value, ignored_row_mask=request.ignored_row_mask),
        )

    def format_location(
        self, column: str, file: SourceFile | None = None, row_number: int | None = None
    ) -> str:
        """Return `file` (by default the first), `row_number` and `column` for an error message."""
        file_name = (file or self.files[0]).name
        row_text = f", {self.row_label} {row_number:,}" if row_number else ""
        return f"{file_name}{row_text}, column '{self.header[int(column[1:])]}'"

    def locate_value(
        self,
        column: str,
        predicate: Callable[[pl.Series], pl.Series],
        ignored_row_mask: pl.Expr | None,
    ) -> tuple[str, str]:
        """Return the location and text of the first value in `column` that satisfies `predicate`.

        Skips rows for which `ignored_row_mask` is true. The text is empty if there is no match.
        """
        text = pl.col(column).cast(pl.String)
        is_match = text.map_batches(predicate, pl.Boolean, is_elementwise=True)
        for file in self.files:
            rows = pl.concat(self.scan_files([file])).with_row_index("row", file.first_row_number)
            if ignored_row_mask is not None:
                rows = rows.filter(~ignored_row_mask)
            matches = rows.select("row", text).filter(is_match).head(1).collect()
            if not matches.is_empty():
                row_number, value = matches.row(0)
                return self.format_location(column, file, row_number), value
        return self.format_location(column), ""
