"""Reading a workbook's cells with fastexcel, without loss of values or precision."""

import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Literal

import fastexcel
import polars as pl

from fcaudit.read.parse import vocabulary
from fcaudit.read.sources import sheet_xml
from fcaudit.read.sources.source import SourceFile, format_positional_name

ERROR_TEXT_BY_KIND = {
    "Div0": "#DIV/0!",
    "NA": "#N/A",
    "Name": "#NAME?",
    "Null": "#NULL!",
    "Num": "#NUM!",
    "Ref": "#REF!",
}
UNCALCULATED_FORMULA_TEXT = "=a formula that was never calculated; open and save the workbook"
# The text of a number, or of a text cell whose point may group thousands.
AMBIGUOUS_NUMBER_PATTERN = r"^-?[1-9]\d{0,2}\.\d{3}$"
# The text of cells that have a numeric value too: booleans, dates, and dates that are out of range.
FORMATTED_NUMBER_PATTERN = r"^(true|false|#VALUE!|[-+]?\d+-\d\d-\d\d \d\d:.*)$"


class WorkbookReader:
    """The sheets of `file`. No sheet is loaded before its extent has been validated."""

    def __init__(self, file: SourceFile) -> None:
        sheet_xml.validate_unpacked_size(file)
        self._file = file
        self._workbook = fastexcel.read_excel(Path(file.path).read_bytes())
        self._metadata_by_sheet: dict[str, sheet_xml.SheetMetadata] = {}
        self.sheet_names = self._workbook.sheet_names
        # Loading a chart sheet makes calamine print to stderr.
        self.chart_sheet_names = sheet_xml.list_chart_sheets(file)

    def read_metadata(self, sheet_name: str) -> sheet_xml.SheetMetadata:
        """Return the metadata of `sheet_name`. Raises InputError if its extent exceeds a limit."""
        if sheet_name not in self._metadata_by_sheet:
            metadata = sheet_xml.read_sheet_metadata(self._file, sheet_name)
            self._metadata_by_sheet[sheet_name] = metadata
        return self._metadata_by_sheet[sheet_name]

    def load_sheet(
        self,
        sheet_name: str,
        dtype: Literal["string", "float", "boolean"],
        *,
        first_row: int | None = None,
        row_count: int | None = None,
    ) -> fastexcel.ExcelSheet:
        """Return `row_count` rows of `sheet_name` as `dtype`. Each call parses the whole sheet.

        `first_row` is a 0-based index, and defaults to that of the first row with a value.
        """
        self.read_metadata(sheet_name)
        return self._workbook.load_sheet(
            sheet_name, header_row=None, dtypes=dtype, skip_rows=first_row, n_rows=row_count
        )

    def read_text_cells(self, sheet_name: str) -> tuple[pl.DataFrame, int]:
        """Return every row of `sheet_name` as text, and the count of omitted leading columns."""
        sheet = self.load_sheet(sheet_name, "string", first_row=0)
        column_offset = get_column_offset(sheet)
        uncalculated_cells = [
            (row, column - column_offset)
            for row, column in self.read_metadata(sheet_name).uncalculated_cells
        ]
        return _read_cells_as_text(sheet, uncalculated_cells), column_offset

    def read_numeric_cells(
        self, sheet_name: str, body_start: int, body: pl.DataFrame, first_column: int = 0
    ) -> pl.DataFrame:
        """Return the numeric cells of `body`, the text of `sheet_name` from the row `body_start`.

        `first_column` is the index of its first column in the result of `read_text_cells`.
        The sheet is parsed again only if the text, which has nine decimals, loses information.
        """
        if body.is_empty():
            return body.cast(pl.Float64, strict=False)

        def load_body_as(dtype: Literal["float", "boolean"]) -> pl.DataFrame:
            sheet = self.load_sheet(sheet_name, dtype, first_row=body_start, row_count=body.height)
            cells = sheet.to_polars()
            return cells.select(
                pl.nth(index).alias(name) for index, name in enumerate(body.columns, first_column)
            )

        texts = pl.concat(body.get_columns())
        if (
            self.read_metadata(sheet_name).can_have_long_fractions
            or texts.str.contains(FORMATTED_NUMBER_PATTERN).any()
        ):
            values = load_body_as("float")
            if (texts == UNCALCULATED_FORMULA_TEXT).any():
                values = _mask_cells(values, body.select(pl.all() != UNCALCULATED_FORMULA_TEXT))
        else:
            values = body.cast(pl.Float64, strict=False)
        # The boolean conversion accepts no text, so it identifies the numeric cells.
        if texts.str.contains(AMBIGUOUS_NUMBER_PATTERN).any():
            values = _mask_cells(values, load_body_as("boolean").select(pl.all().is_not_null()))
        return values


def get_column_offset(sheet: fastexcel.ExcelSheet) -> int:
    """Return the count of leading empty columns, which `sheet` omits."""
    return sheet.available_columns()[0].absolute_index if sheet.width else 0


def _mask_cells(cells: pl.DataFrame, mask: pl.DataFrame) -> pl.DataFrame:
    """Return `cells` with a null wherever `mask`, which has the same columns, is not true."""
    return cells.select(
        pl.when(mask[name]).then(pl.col(name)).alias(name) for name in cells.columns
    )


def _read_cells_as_text(sheet: Any, uncalculated_cells: list[tuple[int, int]]) -> pl.DataFrame:
    """Return every cell of `sheet` as text.

    Error cells and `uncalculated_cells` (row, column) get a marker text, except in total rows,
    so that they are not read as nulls or zeros.
    """
    # This method calls back into Python, and replaces a KeyboardInterrupt raised there with an
    # ArrowError that has no cause. Signal handlers run only in the main thread, so use another.
    with ThreadPoolExecutor(max_workers=1) as pool:
        batch, cell_errors = pool.submit(sheet.to_arrow_with_errors).result()
    cells = pl.DataFrame(batch)
    cells.columns = [format_positional_name(index) for index in range(cells.width)]

    markers_by_column: dict[int, dict[int, str]] = {}
    if cell_errors:
        for error in cell_errors.errors:
            row, column = error.offset_position
            markers_by_column.setdefault(column, {})[row] = _parse_cell_error(error.detail)
    for row, column in uncalculated_cells:
        if row < cells.height and 0 <= column < cells.width:
            markers_by_column.setdefault(column, {})[row] = UNCALCULATED_FORMULA_TEXT
    if not markers_by_column:
        return cells

    is_total_row = cells.select(
        pl.any_horizontal(pl.all().str.contains(vocabulary.TOTAL_LABEL_PATTERN))
    ).to_series()
    for column, markers in markers_by_column.items():
        rows = [row for row in sorted(markers) if not is_total_row[row]]
        if rows:
            cells = cells.with_columns(
                cells.to_series(column).scatter(rows, [markers[row] for row in rows])
            )
    return cells


def _parse_cell_error(detail: str) -> str:
    """Return Excel's text for an error cell. fastexcel gives its kind only within `detail`."""
    match = re.search(r"Error\((\w+)", detail)
    return ERROR_TEXT_BY_KIND.get(match[1] if match else "", "#VALUE!")
