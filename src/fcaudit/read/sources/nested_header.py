"""Location of a header, including one that pandas writes for a frame with MultiIndex columns.

pandas writes one row for each level of the columns, and then a row with only the index names.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

from fcaudit.read.parse import vocabulary
from fcaudit.read.parse.numbers import NULL_TOKENS
from fcaudit.read.parse.titles import flatten_header_levels
from fcaudit.read.sources.header import (
    DATA_CELL_PATTERN,
    Row,
    find_header_index,
    normalize_header,
    parse_header,
)

MAX_LEVEL_COUNT = 4
CHECKED_DATA_ROW_COUNT = 20


class Header(NamedTuple):
    """The column `names`, and the indices of the first and last rows that they come from."""

    names: list[str]
    first_index: int
    last_index: int


def locate_header(rows: Sequence[Row]) -> Header | None:
    """Return the header among the first `rows` of a table, or None if they are all blank."""
    header_index = find_header_index(rows)
    if header_index is None:
        return None
    first_index = header_index
    while first_index and len(normalize_header(rows[first_index - 1])) > 1:
        first_index -= 1
    for level_count in range(2, MAX_LEVEL_COUNT + 1):
        if names := _parse_nested_header(rows[first_index:], level_count):
            return Header(names, first_index, first_index + level_count)
    names, last_index = parse_header(rows, header_index)
    return Header(names, header_index, last_index)


def _parse_nested_header(rows: Sequence[Row], level_count: int) -> list[str] | None:
    """Return the column names if `rows` start with `level_count` levels and the index names."""
    if len(rows) < level_count + 2:
        return None
    index_names = normalize_header(rows[level_count])
    index_width = len(index_names)
    if not any(index_names) or any(map(DATA_CELL_PATTERN.fullmatch, index_names)):
        return None
    level_rows = [normalize_header(row) for row in rows[:level_count]]
    levels = [row[index_width:] for row in level_rows]
    if not all(levels) or any(sum(map(bool, row[:index_width])) > 1 for row in level_rows):
        return None
    data_rows = rows[level_count + 1 : level_count + 1 + CHECKED_DATA_ROW_COUNT]
    values = [cell for row in data_rows for cell in row[index_width:] if not is_null_cell(cell)]
    if not values or not all(re.search(r"\d", value or "") for value in values):
        return None
    level_names = ["".join(row[:index_width]) for row in level_rows]
    if any(level_names) and not _can_be_named_levels(levels, level_names, index_names):
        return None
    return index_names + [flatten_header_levels(labels) for labels in _fill_merged_labels(levels)]


def is_null_cell(cell: str | None) -> bool:
    """Return whether `cell` is blank or a null token such as NA."""
    text = (cell or "").strip().lower()
    return not text or text in NULL_TOKENS


def _can_be_named_levels(
    levels: Sequence[list[str]], level_names: Sequence[str], index_names: Sequence[str]
) -> bool:
    """Return False if the rows can be a plain header and data, with a row of missing values."""
    if any(map(DATA_CELL_PATTERN.fullmatch, level_names)):
        return False
    top_labels = [label for label in levels[0] if label]
    has_repeated_labels = len(set(top_labels)) < len(top_labels)
    if has_repeated_labels or any(map(vocabulary.is_known_column_name, index_names)):
        return True
    is_title = len(top_labels) == 1 or not level_names[0]
    lower_labels = [label for level in levels[1:] for label in level if label]
    return not is_title and not any(
        is_null_cell(label) or re.search(r"\d", label) for label in lower_labels
    )


def _fill_merged_labels(levels: Sequence[list[str]]) -> list[list[str]]:
    """Return the labels of each column. A merged label is only in the first of its columns."""
    columns: list[list[str]] = []
    previous_labels = [""] * len(levels)
    for index in range(max(map(len, levels))):
        labels = [level[index] if index < len(level) else "" for level in levels]
        labels = [label.removesuffix(" 00:00:00") for label in labels]
        merged_count = next((depth for depth, label in enumerate(labels) if label), 0)
        previous_labels = previous_labels[:merged_count] + labels[merged_count:]
        columns.append(previous_labels)
    return columns
