"""Segmentation of a sheet or a text file into blocks: tables and summaries.

A blank row or column never separates blocks by itself. The cells after it must also have their own
header or row labels, because tables contain blank rows and columns too.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import dropwhile, groupby, pairwise, zip_longest

from fcaudit.base import names
from fcaudit.read.parse import vocabulary
from fcaudit.read.sources.cell_range import CellRange
from fcaudit.read.sources.header import (
    DATA_CELL_PATTERN,
    MAX_HEADER_SEARCH_ROWS,
    NUMBER_CELL_PATTERN,
    Row,
    count_known_column_names,
    get_non_blank_cells,
    has_actual_and_forecast,
    is_measure_name,
)
from fcaudit.read.sources.nested_header import Header, is_null_cell, locate_header

DATE_PATTERN = re.compile(r"\d+[-/]\w|\d+\.\d+\.\d{4}|[^\W\d]{3}[- ]\d\d")
STATISTIC_WORDS = vocabulary.METRIC_WORDS | frozenset(
    [
        "mean",
        "average",
        "averages",
        "avg",
        "median",
        "min",
        "minimum",
        "max",
        "maximum",
        "sum",
        "count",
        "mittelwert",
        "durchschnitt",
        "moyenne",
        "promedio",
        "media",
        "gemiddelde",
    ]
)
# Unlike Max, Gap or SE, these cannot be the name of a product, a location or a model.
UNAMBIGUOUS_METRIC_WORDS = frozenset({"wape", "wmape", "mape", "smape", "rmse", "accuracy"})


@dataclass(frozen=True)
class Block:
    """The cells of `grid` within 0-based bounds, of which the ends are exclusive."""

    grid: Sequence[Row]
    first_row: int
    end_row: int
    first_column: int = 0
    end_column: int | None = None
    is_summary: bool = False
    can_be_data: bool = False  # A summary whose rows can also be rows of the table above it.

    @cached_property
    def rows(self) -> list[Row]:
        """All rows of the block."""
        return self._crop_rows(self.end_row)

    @cached_property
    def first_rows(self) -> list[Row]:
        """The rows in which the header is searched."""
        return self._crop_rows(min(self.end_row, self.first_row + MAX_HEADER_SEARCH_ROWS))

    def _crop_rows(self, end_row: int) -> list[Row]:
        rows = self.grid[self.first_row : end_row]
        return [row[self.first_column : self.end_column] for row in rows]

    @cached_property
    def header(self) -> Header:
        """The header, which has no names if the block is blank."""
        return locate_header(self.first_rows) or Header([], 0, 0)

    @cached_property
    def sample_rows(self) -> list[Row]:
        """The first rows below the header that have several cells."""
        return list(filter(_has_several_cells, self.first_rows[self.header.last_index + 1 :]))

    @cached_property
    def sample_columns(self) -> list[list[str]]:
        """The non-null cells of each column of `sample_rows`."""
        columns = zip_longest(*self.sample_rows)
        return [
            [cell.strip() for cell in cells if cell and not is_null_cell(cell)] for cells in columns
        ]

    @cached_property
    def digit_column_indices(self) -> list[int]:
        """The columns of numbers, dates or codes: those with a digit in each sampled cell."""
        columns = enumerate(self.sample_columns)
        return [index for index, cells in columns if cells and all(map(_has_digit, cells))]

    def has_text_in_digit_column(self, row: Row) -> bool:
        """Return whether `row` has a cell without a digit in one of `digit_column_indices`."""
        cells = (row[index] for index in self.digit_column_indices if index < len(row))
        return any(not is_null_cell(cell) and not _has_digit(cell) for cell in cells)

    def is_valid_data_row(self, row: Row) -> bool:
        """Return whether `row` has the types and the required cells of `sample_rows`."""
        if not self.sample_rows or self.has_text_in_digit_column(row):
            return False
        return all(
            index < len(row) and bool(get_non_blank_cells(row[index : index + 1]))
            for index, cells in enumerate(self.sample_columns)
            if len(cells) == len(self.sample_rows)
        )

    def compute_extent(self) -> CellRange:
        """Return the smallest range of `grid` that has all non-blank cells of the block."""
        row_indices = [index for index, row in enumerate(self.rows) if get_non_blank_cells(row)]
        column_indices = _list_used_columns(self.rows)
        return CellRange(
            first_row=self.first_row + row_indices[0],
            end_row=self.first_row + row_indices[-1] + 1,
            first_column=self.first_column + column_indices[0],
            end_column=self.first_column + column_indices[-1] + 1,
        )


def _has_digit(cell: str | None) -> bool:
    return re.search(r"\d", cell or "") is not None


def _has_several_cells(row: Row) -> bool:
    return len(get_non_blank_cells(row)) > 1


def _list_used_columns(rows: Sequence[Row]) -> list[int]:
    columns = enumerate(zip_longest(*rows))
    return [index for index, cells in columns if any(cell and cell.strip() for cell in cells)]


def can_have_several_blocks(first_rows: Sequence[Row], header: Header) -> bool:
    """Return whether `first_rows` have room for another block above or beside `header`."""
    if sum(map(_has_several_cells, first_rows[: header.first_index])) > 1:
        return True
    column_indices = _list_used_columns(list(filter(_has_several_cells, first_rows)))
    return bool(column_indices) and column_indices[-1] - column_indices[0] >= len(column_indices)


def find_blocks(grid: Sequence[Row]) -> list[Block]:
    """Return the blocks of `grid`, from the top and from the left."""
    blocks = []
    for band in _split_at_blank_rows(Block(grid, 0, len(grid))):
        parts = _split_at_blank_columns(band)
        if len(parts) == 1:
            blocks.append(band)
        else:
            blocks += [block for part in parts for block in _split_at_blank_rows(part)]
    return blocks


def _iter_row_runs(area: Block) -> Iterator[Block]:
    """Yield each run of non-blank rows in `area`. A run of titles is joined to the next run."""
    row_index, title_start = area.first_row, None
    for is_used, group in groupby(area.rows, lambda row: bool(get_non_blank_cells(row))):
        rows = list(group)
        if is_used and title_start is None:
            title_start = row_index
        row_index += len(rows)
        if title_start is not None and not all(map(_is_title_or_blank, rows)):
            yield replace(area, first_row=title_start, end_row=row_index)
            title_start = None
    if title_start is not None:
        yield replace(area, first_row=title_start)


def _is_title_or_blank(row: Row) -> bool:
    cells = get_non_blank_cells(row)
    return len(cells) < 2 and not any(map(DATA_CELL_PATTERN.fullmatch, cells))


def _split_at_blank_rows(area: Block) -> list[Block]:
    blocks: list[Block] = []
    # The block from which the types of the current table's columns are sampled.
    table = area
    for run in _iter_row_runs(area):
        rows = list(dropwhile(_is_title_or_blank, run.rows))
        if not blocks or _starts_table(rows, table):
            table = replace(run, is_summary=bool(blocks) and _is_summary(rows, table))
            blocks.append(table)
        elif not blocks[-1].is_summary and _is_summary(rows, table):
            can_be_data = _can_be_data_rows(rows, table)
            blocks.append(replace(run, is_summary=True, can_be_data=can_be_data))
        else:
            index = _find_continued_block(blocks, rows)
            extended_block = replace(blocks[index], end_row=run.end_row)
            if index < len(blocks) - 1 or len(table.first_rows) < MAX_HEADER_SEARCH_ROWS:
                table = extended_block
            blocks[index:] = [extended_block]
    return blocks


def _can_be_data_rows(summary_rows: Sequence[Row], table: Block) -> bool:
    """Return whether the labels of `summary_rows` can also be ids in `table`."""
    rows = list(filter(_has_several_cells, summary_rows))
    labels = (get_non_blank_cells(row)[0] for row in rows)
    if any(names.has_any_token(label, UNAMBIGUOUS_METRIC_WORDS) for label in labels):
        return False
    # A column of codes such as A1 accepts any label, unlike one of numbers or dates.
    has_codes = any(
        cell[0].isalpha() and not DATE_PATTERN.match(cell) for cell in table.sample_columns[0]
    )
    return has_codes or not all(map(table.has_text_in_digit_column, rows))


def _find_continued_block(blocks: Sequence[Block], rows: Sequence[Row]) -> int:
    """Return the index of the last table in `blocks` of which one of `rows` can be a data row."""
    last_index = len(blocks) - 1
    if not last_index or all(map(_has_summary_label, filter(_has_several_cells, rows))):
        return last_index
    for index in range(last_index, -1, -1):
        if not blocks[index].is_summary and any(map(blocks[index].is_valid_data_row, rows)):
            return index
    return last_index


def _starts_table(rows: Sequence[Row], table: Block) -> bool:
    """Return whether `rows`, which follow `table` and a blank row, are a header and its data."""
    if len(rows) < 2 or not _is_header_like(rows[0]):
        return False
    header_row, *data_rows = rows
    if not table.digit_column_indices:
        return count_known_column_names(header_row) > 1 and (
            not table.sample_rows or not any(map(table.is_valid_data_row, data_rows))
        )
    first_name = get_non_blank_cells(header_row)[0]
    if first_name in table.header.names or vocabulary.is_known_column_name(first_name):
        return not table.is_valid_data_row(header_row) or count_known_column_names(header_row) > 1
    if not table.has_text_in_digit_column(header_row):
        return False
    return _is_summary(rows, table) or not any(map(table.is_valid_data_row, data_rows))


def _is_header_like(row: Row) -> bool:
    cells = [cell for cell in get_non_blank_cells(row) if not is_null_cell(cell)]
    if len(cells) < 2 or len(set(cells)) < 2 or any(map(NUMBER_CELL_PATTERN.fullmatch, cells)):
        return False
    data_cells = [cell for cell in cells if DATA_CELL_PATTERN.fullmatch(cell)]
    # Periods as column names have digits, but no currency or percent signs.
    has_period_names = (
        len(data_cells) > 1
        and all(re.fullmatch(r"\d+[-/][\d\-/: ]+", cell) for cell in data_cells)
        and vocabulary.is_id_like(cells[0])
    )
    return not data_cells or has_period_names


def _is_statistic_name(name: str) -> bool:
    return names.has_any_token(name, STATISTIC_WORDS) and not _has_digit(name)


def _has_summary_label(row: Row) -> bool:
    label, *values = get_non_blank_cells(row)
    if any(map(DATE_PATTERN.match, values)):
        return False
    return _is_statistic_name(label) or _is_total_row(row)


def _is_total_row(row: Row) -> bool:
    return re.match(vocabulary.TOTAL_LABEL_PATTERN, get_non_blank_cells(row)[0]) is not None


def _is_summary(rows: Sequence[Row], table: Block) -> bool:
    """Return whether `rows` are statistics of `table`, named by row labels or by a header."""
    rows = list(filter(_has_several_cells, rows))
    if not rows or not table.digit_column_indices:
        return False
    if len(rows) > 1 and _is_header_like(rows[0]):
        is_statistics_row = len(rows) == 2 and all(
            map(_is_statistic_name, get_non_blank_cells(rows[0]))
        )
        return is_statistics_row or all(map(_has_summary_label, rows[1:]))
    labels = [get_non_blank_cells(row)[0] for row in rows]
    table_labels = {cell for cells in table.sample_columns for cell in cells}
    # Rows of totals alone stay in the table, which counts them as excluded.
    return (
        all(map(_has_summary_label, rows))
        and any(map(_is_statistic_name, labels))
        and len(set(labels) - table_labels) == len(labels)
    )


def _split_at_blank_columns(band: Block) -> list[Block]:
    column_indices = _list_used_columns(list(filter(_has_several_cells, band.rows)))
    starts = [
        index for previous_index, index in pairwise(column_indices) if index > previous_index + 1
    ]
    if not starts or band.is_summary:
        return [band]
    parts = [replace(band, end_column=starts[0])]
    for start, end in zip_longest(starts, starts[1:]):
        part = replace(band, first_column=start, end_column=end)
        if _is_separate_table(part, parts[-1]):
            parts.append(part)
        else:
            parts[-1] = replace(parts[-1], end_column=end)
    return parts


def _is_separate_table(right: Block, left: Block) -> bool:
    """Return whether `right` has its own row labels, and so is not more columns of `left`."""
    right_rows, left_rows = _list_non_total_rows(right), _list_non_total_rows(left)
    if not right_rows or not left_rows or not right.header.names:
        return False
    first_name = right.header.names[0]
    if is_measure_name(first_name) and not _is_statistic_name(first_name):
        return False
    if first_name and first_name in left.header.names:
        return vocabulary.is_known_column_name(first_name) or _has_row_labels(right)
    outer_indices = (min(right_rows[0], left_rows[0]), max(right_rows[-1], left_rows[-1]))
    has_other_rows = not all(
        get_non_blank_cells(block.rows[index]) for block in (left, right) for index in outer_indices
    )
    if not _has_row_labels(right):
        is_statistics_row = len(right_rows) == 2 and all(
            map(_is_statistic_name, filter(None, right.header.names))
        )
        return has_other_rows and is_statistics_row
    return has_other_rows or all(
        has_actual_and_forecast(block.header.names) for block in (left, right)
    )


def _list_non_total_rows(block: Block) -> list[int]:
    rows = enumerate(block.rows)
    return [index for index, row in rows if _has_several_cells(row) and not _is_total_row(row)]


def _has_row_labels(block: Block) -> bool:
    """Return whether the first column of `block` has text or a date in each sampled row."""
    rows = block.sample_rows
    if not rows:
        # A label and its value, without a header.
        return any(map(_has_summary_label, filter(_has_several_cells, block.first_rows)))
    labels = [(row[0] or "").strip() for row in rows]
    return all(
        not is_null_cell(label) and (label[0].isalpha() or DATE_PATTERN.match(label))
        for label in labels
    )
