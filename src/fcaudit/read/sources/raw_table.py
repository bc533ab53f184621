"""The rows of an opened table before roles are assigned: its first rows, or all of them."""

import math
from collections.abc import Iterable, Sequence
from functools import cached_property

import polars as pl

from fcaudit.base import names
from fcaudit.engine import PartitionedFrame
from fcaudit.read.parse import numbers
from fcaudit.read.sources.columns import Column
from fcaudit.read.sources.header import MAX_HEADER_SEARCH_ROWS
from fcaudit.read.sources.source import SAMPLE_ROW_COUNT, LoadRequest
from fcaudit.read.sources.source_table import SourceTable
lazy from fcaudit.read.sources.dialect import HEAD_BYTES

# `get_numbers` returns at most about this many values, from rows spread over the whole table.
MAX_NUMBER_CELLS = 4_000_000
# A virtual column whose value is the file of each row.
FILE_COLUMN = Column("", "file", source_columns={-1: None})


class RawTable:
    """Loads columns of `table` on demand, under their internal names and beside a column "row"."""

    def __init__(self, table: SourceTable) -> None:
        self.table = table
        self._loaded_frames: list[PartitionedFrame] = []
        self._row_counts: dict[int, int] = {}  # By the identity of a loaded frame.

    def get_sample(self, columns: Sequence[Column]) -> pl.DataFrame:
        """Return `columns` in the first rows of the first file."""
        sample = self.table.sources[0].sample
        constant = pl.repeat(None, sample.height, dtype=pl.String, eager=True)
        values = {"row": constant}
        for column in columns:
            stored_name = column.source_columns.get(0)
            values[column.internal_name] = sample[stored_name] if stored_name else constant
        return pl.DataFrame(values)

    def load_rows(self, columns: Sequence[Column]) -> PartitionedFrame:
        """Return all rows, with at least `columns`."""
        internal_names = {column.internal_name for column in columns}
        # The latest first, because an earlier frame lacks the rows in which its columns are null.
        for frame in reversed(self._loaded_frames):
            if internal_names <= frame.schema.keys():
                return frame
        source_count = len(self.table.sources)
        frames = [self._load_source(index, set(columns)) for index in range(source_count)]
        self._loaded_frames.append(PartitionedFrame.concat_frames(frames))
        return self._loaded_frames[-1]

    def count_rows(self, columns: Sequence[Column]) -> int:
        """Return the number of rows. `columns` are loaded for the calls that follow."""
        rows = self.load_rows(columns)
        if id(rows) not in self._row_counts:
            self._row_counts[id(rows)] = rows.count_rows()
        return self._row_counts[id(rows)]

    def get_numbers(self, columns: Sequence[Column], *, is_sample: bool) -> dict[str, pl.Series]:
        """Return `columns` by name as finite floats or null: the first rows, or rows throughout."""
        if is_sample:
            rows = self.get_sample(columns)
        else:
            step = max(math.ceil(self.count_rows(columns) * len(columns) / MAX_NUMBER_CELLS), 1)
            rows = (
                self.load_rows(columns).filter(pl.int_range(pl.len()).hash() % step == 0).collect()
            )
        values_by_name = {}
        for column in columns:
            values = rows[column.internal_name]
            # Fast path: a cast runs no Polars query, which is slow over thousands of columns.
            if values.dtype == pl.String and self.table.settings.decimal != ",":
                cast_values = values.cast(pl.Float64, strict=False)
                if cast_values.null_count() == values.null_count():
                    values = cast_values
            if values.dtype != pl.Float64:
                values = parse_numbers(values, self.get_decimal_mark(column))
            if not math.isfinite(values.sum()):
                values = values.set(~values.is_finite().fill_null(False), None)
            values_by_name[column.name] = values
        return values_by_name

    def get_decimal_mark(self, column: Column) -> str:
        """Return the decimal mark of `column`, from --decimal or from its sampled values."""
        if self.table.settings.decimal or column.samples[0].dtype.is_numeric():
            return self.table.settings.decimal or "."
        evidence = numbers.DecimalMarkEvidence.from_text(column.distinct_values.to_frame("text"))
        return numbers.infer_decimal_marks(evidence, ["text"]).get("text", ".")

    @cached_property
    def _is_sample_complete(self) -> bool:
        (source, *_), row_limit = self.table.sources, SAMPLE_ROW_COUNT - MAX_HEADER_SEARCH_ROWS
        if len(self.table.files) > 1 or source.sample.height >= row_limit:
            return False
        return source.is_typed or source.size_bytes <= HEAD_BYTES

    def _load_source(self, source_index: int, columns: Iterable[Column]) -> PartitionedFrame:
        source = self.table.sources[source_index]
        stored_names = {column: column.source_columns.get(source_index) for column in columns}
        request = LoadRequest([*filter(None, stored_names.values())] or source.sample.columns[:1])
        if self._is_sample_complete:
            frame = PartitionedFrame.from_frame(source.sample)
        else:
            frame = source.load_columns(request, self.table.executor)
        # A row without any of these values is blank, or a note outside the table.
        frame = frame.filter(pl.any_horizontal(pl.col(request.dimensions).is_not_null()))
        schema, expressions = frame.schema, {"row": pl.col(request.dimensions[0]).is_null() | True}
        for column, stored_name in stored_names.items():
            if stored_name is None:
                value = source.build_per_file_column(self._list_file_values(source_index, column))
            elif len(self.table.sources) > 1 or schema[stored_name] in (pl.Categorical, pl.Enum):
                value = pl.col(stored_name).cast(pl.String)
            else:
                value = pl.col(stored_name)
            expressions[column.internal_name] = value
        return frame.select(**expressions)

    def _list_file_values(self, source_index: int, column: Column) -> list[str | None]:
        files = self.table.sources[source_index].files
        if column is FILE_COLUMN:
            return [f"{file.name}#{file.sheet}" for file in files]
        key = names.match_name(column.name, list(files[0].partition))
        return [file.partition[key] if key else None for file in files]


def parse_numbers(values: pl.Series, decimal_mark: str) -> pl.Series:
    """Return `values` as floats. Text is parsed with `decimal_mark`, and is null if invalid."""
    if values.dtype.is_numeric():
        return values.cast(pl.Float64)
    return numbers.parse_numbers(values.cast(pl.String), decimal_mark)
