"""Rectangles of cells, and their A1 notation in --range."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from fcaudit.base.errors import InputError
from fcaudit.read.sources.header import Row
lazy from fcaudit.read.sources.sheet_extent import CellPosition, parse_column_number

CORNER_PATTERN = re.compile(r"(?:\$?([A-Z]{1,3}))?(?:\$?([1-9][0-9]{0,11}))?")


class CellRange(NamedTuple):
    """A rectangle with 0-based bounds. An end is exclusive, and None if that side is open."""

    first_row: int = 0
    end_row: int | None = None
    first_column: int = 0
    end_column: int | None = None

    def crop_rows(self, rows: Iterable[Row]) -> list[Row]:
        """Return the cells of `rows` that are in the range."""
        selected_rows = list(rows)[self.first_row : self.end_row]
        return [row[self.first_column : self.end_column] for row in selected_rows]

    def format_reference(self) -> str:
        """Return the range in A1 notation. Both of its ends must be set."""
        assert self.end_row is not None
        assert self.end_column is not None
        first_cell = CellPosition(self.first_row + 1, self.first_column + 1)
        last_cell = CellPosition(self.end_row, self.end_column)
        return f"{first_cell.format_reference()}:{last_cell.format_reference()}"


def parse_cell_range(text: str) -> CellRange:
    """Parse `text`, a value of --range: E1:G200, E:G, E3:G, 5:20, or A5 for all cells from A5.

    Raises InputError if it is malformed, or if its corners are not in ascending order.
    """
    corners = [corner.strip() for corner in text.upper().split(":")]
    matches = [
        match for corner in corners if corner and (match := CORNER_PATTERN.fullmatch(corner))
    ]
    is_complete = len(corners) == 2 or (len(matches) == 1 and all(matches[0].groups()))
    if len(matches) != len(corners) or not is_complete:
        raise InputError(
            f"--range '{text}' is not a range of cells.",
            "Write it as E1:G200, E3:G, E:G or A5, and give the sheet with --sheet.",
        )
    first_letters, first_digits = matches[0].groups()
    last_letters, last_digits = matches[1].groups() if len(matches) == 2 else (None, None)
    cell_range = CellRange(
        first_row=int(first_digits or 1) - 1,
        end_row=int(last_digits) if last_digits else None,
        first_column=parse_column_number((first_letters or "A").encode()) - 1,
        end_column=parse_column_number(last_letters.encode()) if last_letters else None,
    )
    first_row, end_row, first_column, end_column = cell_range
    if (end_row and end_row <= first_row) or (end_column and end_column <= first_column):
        raise InputError(
            f"--range '{text}' ends before it starts.",
            "Give the top left cell first, as in E1:G200.",
        )
    return cell_range
