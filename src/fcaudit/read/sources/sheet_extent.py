"""The extent of a sheet's cells, and the limits on it.

fastexcel allocates every cell from A1 to the last row and column that have a value. The extent is
therefore computed from the cells in the XML, before the sheet is loaded. The sheet's dimension
element is not used, because it can be absent or wrong.
"""

import re
from dataclasses import dataclass, field
from typing import IO, NamedTuple
from xml.etree import ElementTree

lazy import xlsxwriter

from fcaudit.base import limits
from fcaudit.base.errors import InputError

# The area of a sheet may be BASE_AREA_LIMIT plus MAX_AREA_PER_VALUE for each cell with a value.
BASE_AREA_LIMIT = 1 << 22
MAX_AREA_PER_VALUE = 20
# Each column takes time in header detection and type inference, even if it is empty.
MAX_EMPTY_COLUMNS = 1_000
SINGLE_LETTER_COLUMN_COUNT = 26
# In both patterns, the group is empty unless the element's first attribute is its reference.
# Empty cells do not match. Nor do those in columns A to Z, which makes the search much faster.
CELL_COLUMN_PATTERN = re.compile(rb'<c(?: r="([A-Z]{2,})\d+"[^>]*+(?<!/)|(?! r="[A-Z])\b)')
ROW_NUMBER_PATTERN = re.compile(rb'<row\b(?: r="(\d+))?')
CELL_REFERENCE_PATTERN = re.compile(r"([A-Za-z]+)([0-9]+)")


class CellPosition(NamedTuple):
    """The 1-based row and column of a cell."""

    row_number: int
    column_number: int

    def format_reference(self) -> str:
        """Return the position in A1 notation."""
        return str(
            xlsxwriter.utility.xl_rowcol_to_cell(self.row_number - 1, self.column_number - 1)
        )


def parse_column_number(letters: bytes) -> int:
    """Return the 1-based number of the column `letters`, such as b"AB"."""
    number = 0
    for letter in letters:
        number = number * 26 + letter - ord("A") + 1
    return number


def _is_too_sparse(*, area: int, value_count: int, empty_column_count: int) -> bool:
    max_area = BASE_AREA_LIMIT + MAX_AREA_PER_VALUE * value_count
    return area > max_area or empty_column_count > MAX_EMPTY_COLUMNS


@dataclass
class ExtentEstimate:
    """An upper bound of a sheet's extent, which is much faster to compute than the extent."""

    row_count: int = 0
    column_numbers: set[int] = field(default_factory=set)  # The used columns after Z.
    value_count: int = 0
    has_all_references: bool = True  # The bound holds only if this is true.

    def add_chunk(self, chunk: bytes) -> None:
        """Extend the bound to the cells in `chunk`, which has the XML of whole rows."""
        row_numbers = ROW_NUMBER_PATTERN.findall(chunk)
        column_letters = set(CELL_COLUMN_PATTERN.findall(chunk))
        self.has_all_references &= all(row_numbers) and all(column_letters)
        if self.has_all_references:
            self.row_count = max([self.row_count, *map(int, row_numbers)])
            self.column_numbers.update(map(parse_column_number, column_letters))
            self.value_count += chunk.count(b"</c>")

    @property
    def is_within_limits(self) -> bool:
        """True if the bound proves that `validate_extent` would accept the sheet."""
        column_count = max(self.column_numbers, default=SINGLE_LETTER_COLUMN_COUNT)
        area = self.row_count * column_count
        return (
            self.has_all_references
            and self.value_count > 0  # It is 0 if the elements have a namespace prefix.
            and area <= limits.MAX_SHEET_CELLS
            and not _is_too_sparse(
                area=area,
                value_count=self.value_count,
                empty_column_count=column_count - len(self.column_numbers),
            )
        )


class _ExtentCollector:
    """An XMLParser target that finds the cells with a value in the last row and column."""

    def __init__(self) -> None:
        self.value_count = 0
        self.column_numbers: set[int] = set()
        self.last_row_cell = self.last_column_cell = CellPosition(0, 0)
        self._row_number = self._column_number = 0

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        """Process the start of `tag`. Without a reference in `attributes`, it is the next one."""
        reference = attributes.get("r", "")
        match tag.rpartition("}")[2]:
            case "row":
                self._row_number = int(reference) if reference.isdecimal() else self._row_number + 1
                self._column_number = 0
            case "c":
                self._column_number += 1
                if parts := CELL_REFERENCE_PATTERN.fullmatch(reference):
                    self._column_number = parse_column_number(parts[1].upper().encode())
                    self._row_number = int(parts[2])
            case "v" | "is":
                self.value_count += 1
                self.column_numbers.add(self._column_number)
                if self._row_number > self.last_row_cell.row_number:
                    self.last_row_cell = CellPosition(self._row_number, self._column_number)
                if self._column_number > self.last_column_cell.column_number:
                    self.last_column_cell = CellPosition(self._row_number, self._column_number)


def validate_extent(sheet_stream: IO[bytes], sheet_label: str) -> None:
    """Raise InputError if the sheet whose XML is in `sheet_stream` is too large or too sparse.

    `sheet_label` names the sheet in the message.
    """
    extent = _ExtentCollector()
    ElementTree.parse(sheet_stream, ElementTree.XMLParser(target=extent))
    column_count = extent.last_column_cell.column_number
    area = extent.last_row_cell.row_number * column_count
    if _is_too_sparse(
        area=area,
        value_count=extent.value_count,
        empty_column_count=column_count - len(extent.column_numbers),
    ):
        outermost_cells = sorted({extent.last_row_cell, extent.last_column_cell})
        references = " and ".join(cell.format_reference() for cell in outermost_cells)
        raise InputError(
            f"Too many cells in {sheet_label}: its {extent.value_count:,} values are spread over "
            f"{area:,} cells, as far as {references}.",
            "Delete the stray cells outside the table, or save the table as CSV or Parquet.",
        )
    limits.validate_limit(
        limits.MAX_SHEET_CELLS, area, f"cells in {sheet_label}", "Save the table as CSV or Parquet."
    )
