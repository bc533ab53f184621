"""Excel workbooks: sheet selection, and the table on a sheet as a source."""

import zipfile
from dataclasses import replace
from xml.etree import ElementTree

import fastexcel
import polars as pl

from fcaudit.base import names
from fcaudit.base.errors import InputError, format_quoted_names
from fcaudit.engine import Executor, PartitionedFrame
from fcaudit.read.parse import numbers, vocabulary
from fcaudit.read.parse.titles import find_period_in_name
from fcaudit.read.sources.blocks import can_have_several_blocks, find_blocks
from fcaudit.read.sources.cell_range import CellRange
from fcaudit.read.sources.header import MAX_HEADER_SEARCH_ROWS, Row, count_footer_rows
from fcaudit.read.sources.nested_header import locate_header
from fcaudit.read.sources.sheet_xml import MergedRange, read_serial_base_year
from fcaudit.read.sources.source import (
    LoadRequest,
    Source,
    SourceFile,
    build_read_error,
    format_positional_name,
)
from fcaudit.read.sources.table_search import TableRank, TableSearch
from fcaudit.read.sources.workbook_reader import WorkbookReader, get_column_offset

MAX_FOOTER_SEARCH_ROWS = 50


def open_workbook(
    file: SourceFile,
    sheet_name: str | None,
    search: TableSearch,
    *,
    require_sheet: bool,
    include_all_sheets: bool,
) -> list[Source]:
    """Return a source for each selected sheet of `file`, with the table that `search` selects.

    `sheet_name` is a name or a 1-based number. If it matches no sheet, `require_sheet` makes that
    an InputError; otherwise the table is detected. Tables on several sheets are an InputError,
    unless the sheets are named after distinct periods or `include_all_sheets` is set.
    """
    try:
        workbook = WorkbookReader(file)
        file.serial_base_year = read_serial_base_year(file)
        requested_sheet = _resolve_sheet_name(
            file, workbook.sheet_names, sheet_name, require_sheet=require_sheet
        )
        if requested_sheet is None:
            sheet_names = _detect_table_sheets(
                file, workbook, search, allow_several=include_all_sheets
            )
        elif requested_sheet in workbook.chart_sheet_names:
            raise InputError(
                f"{file.name}: the sheet '{requested_sheet}' is a chart.",
                "Choose another with --sheet.",
            )
        else:
            sheet_names = [requested_sheet]
        return [
            _open_sheet(
                replace(file, sheet=name, notes=[], partition=dict(file.partition)),
                workbook,
                search,
            )
            for name in sheet_names
        ]
    except (
        fastexcel.FastExcelError,
        zipfile.BadZipFile,
        ElementTree.ParseError,
        KeyError,
    ) as error:
        raise build_read_error(file.name, error) from None


def _resolve_sheet_name(
    file: SourceFile, sheet_names: list[str], requested: str | None, *, require_sheet: bool
) -> str | None:
    if requested is None:
        return None
    matched_name = names.match_name(requested, sheet_names)
    if not matched_name and requested.isdecimal() and 0 < int(requested) <= len(sheet_names):
        return sheet_names[int(requested) - 1]
    if matched_name or require_sheet:
        return names.resolve_name(requested, sheet_names, f"{file.name}: --sheet", "sheets")
    return None


def _detect_table_sheets(
    file: SourceFile, workbook: WorkbookReader, search: TableSearch, *, allow_several: bool
) -> list[str]:
    """Return the visible sheets with data that rank highest, or else the first sheet."""
    sheet_names = [name for name in workbook.sheet_names if name not in workbook.chart_sheet_names]
    if not sheet_names:
        raise InputError(f"{file.name} has only charts.", "Give a workbook that has a table.")
    if len(sheet_names) == 1:
        return sheet_names
    ranks = {name: rank for name in sheet_names if (rank := _rank_sheet(workbook, name, search))}
    if not ranks:
        return sheet_names[:1]
    max_rank = max(ranks.values())
    # The sheet of a late period or origin belongs to the table even if it has no actuals yet.
    table_sheets = [
        name for name, rank in ranks.items() if rank.header_score == max_rank.header_score
    ]
    periods = {find_period_in_name(name) for name in table_sheets} - {None}
    if allow_several or len(periods) == len(table_sheets):
        return table_sheets
    best_sheets = [name for name, rank in ranks.items() if rank == max_rank]
    if len(best_sheets) == 1 and not (len(periods) > 1 and find_period_in_name(best_sheets[0])):
        return best_sheets
    plausible_sheets = best_sheets if len(best_sheets) > 1 else table_sheets
    raise InputError(
        f"{file.name} has tables on the sheets {format_quoted_names(plausible_sheets)}.",
        f"Choose one with --sheet, or name the file as '{file.name}#{plausible_sheets[0]}'.",
        option_choices=[{"sheet": name} for name in plausible_sheets if search.is_main_input],
    )


def _rank_sheet(workbook: WorkbookReader, name: str, search: TableSearch) -> TableRank | None:
    """Return the rank of the best block in the first rows, or None if hidden or without data."""
    first_row = search.cell_range.first_row if search.cell_range else None
    try:
        sheet = workbook.load_sheet(
            name, "string", first_row=first_row, row_count=MAX_HEADER_SEARCH_ROWS
        )
    except fastexcel.InvalidParametersError:
        return None  # The sheet ends above `first_row`.
    if sheet.visible != "visible":
        return None
    rows = _list_rows(sheet.to_polars(), get_column_offset(sheet))
    if cell_range := search.cell_range:
        row_count = cell_range.end_row and cell_range.end_row - cell_range.first_row
        rows = cell_range._replace(first_row=0, end_row=row_count).crop_rows(rows)
    blocks = [
        block
        for block in find_blocks(rows)
        if not block.is_summary and block.header.last_index < len(block.rows) - 1
    ]
    return max(map(search.rank_block, blocks), default=None)


def _list_rows(cells: pl.DataFrame, column_offset: int) -> list[Row]:
    """Return the rows of `cells`, with the `column_offset` leading empty columns restored."""
    padding = (None,) * column_offset
    return [padding + row for row in cells.iter_rows()]


def _find_table_range(
    file: SourceFile, cells: pl.DataFrame, column_offset: int, search: TableSearch
) -> CellRange | None:
    """Return the range of the table that `search` selects in `cells`, or None for all of them."""
    first_rows = cells.head(MAX_HEADER_SEARCH_ROWS).rows()
    header = locate_header(first_rows)
    if header is None:
        return None
    has_content = _compute_non_blank_row_mask(cells.slice(header.last_index))
    has_blank_rows = not has_content.fill_null(False).all()
    if not has_blank_rows and not can_have_several_blocks(first_rows, header):
        return None
    return search.select_block(file, _list_rows(cells, column_offset))


def _open_sheet(file: SourceFile, workbook: WorkbookReader, search: TableSearch) -> Source:
    """Return the source for `file.sheet`, and set the title, notes and row counts of `file`."""
    metadata = workbook.read_metadata(file.sheet)
    file.notes.append(f"sheet '{file.sheet}'")
    # The column indices in the metadata include the leading empty columns, which `cells` omits.
    cells, column_offset = workbook.read_text_cells(file.sheet)
    cell_range = search.cell_range or _find_table_range(file, cells, column_offset, search)
    row_offset, end_row, first_column, end_column = cell_range or CellRange()
    skipped_column_count = max(first_column - column_offset, 0)
    if cell_range:
        end_index = None if end_column is None else max(end_column - column_offset, 0)
        cells = cells.select(cells.columns[skipped_column_count:end_index])[row_offset:end_row]
        cells.columns = [format_positional_name(index) for index in range(cells.width)]
        column_offset += skipped_column_count

    first_rows = cells.head(MAX_HEADER_SEARCH_ROWS).rows()
    located_header = locate_header(first_rows)
    if located_header is None and search.cell_range:
        raise search.build_empty_range_error(file)
    if located_header is None:
        raise InputError(
            f"{file.name}: the sheet '{file.sheet}' is empty.", "Choose another with --sheet."
        )
    header, header_index, last_header_index = located_header
    header = [name.removesuffix(" 00:00:00") for name in header]

    body_start = last_header_index + 1
    last_rows = cells.slice(body_start).tail(MAX_FOOTER_SEARCH_ROWS).rows()
    body_end = cells.height - count_footer_rows(last_rows, cells.width)
    body = cells.slice(body_start, body_end - body_start).select(cells.columns[: len(header)])

    has_content = _compute_non_blank_row_mask(cells)
    file.title = " ".join(cell for row in first_rows[:header_index] for cell in row if cell)
    if title_row_count := has_content[:header_index].sum():
        file.notes.append(f"title rows skipped: {title_row_count}")
    if note_row_count := has_content[body_end:].sum():
        file.notes.append(f"note rows skipped: {note_row_count}")
    first_data_row = row_offset + body_start
    file.first_row_number = first_data_row + 1
    file.hidden_row_count = sum(
        body_start <= row - row_offset < body_end and has_content[row - row_offset]
        for row in metadata.hidden_rows
    )

    merged_ranges = [
        MergedRange(column - column_offset, first_row - first_data_row, last_row - first_data_row)
        for column, first_row, last_row in metadata.merged_ranges
        if first_row >= first_data_row
    ]
    return SheetSource(
        file,
        header,
        text_cells=body,
        numeric_cells=workbook.read_numeric_cells(
            file.sheet, first_data_row, body, skipped_column_count
        ),
        merged_ranges=None if metadata.can_have_unlisted_merges else merged_ranges,
        hidden_column_indices=frozenset(index - column_offset for index in metadata.hidden_columns),
    )


def _compute_non_blank_row_mask(cells: pl.DataFrame) -> pl.Series:
    return cells.select(pl.any_horizontal(pl.all().str.strip_chars() != "")).to_series()


class SheetSource(Source):
    """The table on one sheet, in memory as both `text_cells` and `numeric_cells`.

    The indices in `merged_ranges` and `hidden_column_indices` are relative to those frames.
    `merged_ranges` is None if they are unknown.
    """

    def __init__(
        self,
        file: SourceFile,
        header: list[str],
        *,
        text_cells: pl.DataFrame,
        numeric_cells: pl.DataFrame,
        merged_ranges: list[MergedRange] | None,
        hidden_column_indices: frozenset[int],
    ) -> None:
        super().__init__(
            files=[file],
            header=header,
            scan_files=lambda _: [text_cells.lazy()],
            is_typed=False,
            is_decimal_point_default=False,
            is_sheet=True,
            has_cells=True,
            hidden_column_indices=hidden_column_indices,
        )
        self._text_cells = text_cells
        self._numeric_cells = numeric_cells
        self._merged_ranges = merged_ranges

    def _fill_merged_cells(self, column: str) -> pl.Series:
        """Return `column` with each merged value repeated in all rows of its range.

        Use it for dimensions only: a repeated measure would be counted more than once.
        """
        cells = self._text_cells[column]
        if self._merged_ranges is None:
            self._validate_no_merged_cells(column)
            return cells
        first_row_by_row = {
            row: merged.first_row
            for merged in self._merged_ranges
            if format_positional_name(merged.column) == column
            for row in range(merged.first_row + 1, min(merged.last_row + 1, len(cells)))
        }
        if not first_row_by_row:
            return cells
        merged_values = cells.gather(list(first_row_by_row.values()))
        return cells.clone().scatter(list(first_row_by_row), merged_values)

    def _validate_no_merged_cells(self, column: str) -> None:
        """Raise InputError if a data row has an empty cell in `column`, below one with a value."""
        is_total_row = pl.any_horizontal(pl.all().str.contains(vocabulary.TOTAL_LABEL_PATTERN))
        can_be_merged = self._text_cells.select(
            pl.col(column).is_null()
            & pl.col(column).shift().is_not_null()
            & ~is_total_row.fill_null(False)
        ).to_series()
        row_indices = (can_be_merged & _compute_non_blank_row_mask(self._text_cells)).arg_true()
        if not row_indices.is_empty():
            row_number = self.files[0].first_row_number + row_indices[0]
            raise InputError(
                f"{self.format_location(column, row_number=row_number)} is empty or merged with "
                "the cell above, and fcaudit can read merged cells only in xlsx.",
                "Save the workbook as xlsx.",
            )

    def load_columns(self, request: LoadRequest, executor: Executor) -> PartitionedFrame:
        """Return the columns of `request` as a frame of `executor`, without the blank rows."""
        dimensions, measures = request.dimensions, request.measures
        has_content = _compute_non_blank_row_mask(self._text_cells)
        numeric_values = {column: self._numeric_cells[column] for column in measures}
        # Only the cells that are not stored as numbers have a decimal mark, or can be invalid.
        text_cells = self._text_cells.with_columns(map(self._fill_merged_cells, dimensions))
        text_cells = text_cells.with_columns(
            pl.when(numeric_values[column].is_null()).then(pl.col(column)).alias(column)
            for column in measures
        )
        text_source = Source(
            files=self.files,
            header=self.header,
            scan_files=lambda _: [text_cells.lazy()],
            is_typed=False,
            is_decimal_point_default=False,
        )
        text_measures = [column for column in measures if text_cells[column].count()]
        decimal_marks = text_source.resolve_decimal_marks(
            PartitionedFrame.from_partitions([text_cells.lazy()], executor),
            request._replace(measures=text_measures),
        )
        for column, mark in decimal_marks.items():
            parsed_values = numbers.parse_numbers(text_cells[column], mark)
            numeric_values[column] = numeric_values[column].fill_null(parsed_values)
        cells = text_cells.with_columns(**numeric_values).select(*dimensions, *measures)
        frame = PartitionedFrame.from_partitions([cells.filter(has_content).lazy()], executor)
        text_source.validate_finite_numbers(frame, decimal_marks, request.ignored_row_mask)
        return frame
