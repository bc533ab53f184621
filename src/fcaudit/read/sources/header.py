"""Detection of the header and the footer among the rows of a sheet or a text file."""

import re
import unicodedata
from collections.abc import Sequence
from itertools import dropwhile, takewhile, zip_longest
from statistics import median_low

from fcaudit.base import names
from fcaudit.read.parse import vocabulary
from fcaudit.read.parse.numbers import NULL_TOKENS
from fcaudit.read.parse.titles import flatten_header_levels, split_measure_and_period

type Row = Sequence[str | None]

MAX_HEADER_SEARCH_ROWS = 100
# A number, a date or a timestamp.
DATA_CELL_PATTERN = re.compile(r"[^\w]*\d[\d\W]*([eETZ][\d\W]*)*")
NUMBER_CELL_PATTERN = re.compile(r"-?[\d.,]+")


def get_non_blank_cells(row: Row) -> list[str]:
    """Return the non-blank cells of `row`, stripped."""
    return [cell.strip() for cell in row if cell and cell.strip()]


def _is_blank(row: Row) -> bool:
    return not get_non_blank_cells(row)


def _count_used_columns(row: Row) -> int:
    """Count the non-blank cells, and a blank first cell that may be pandas' unnamed index."""
    cell_count = len(get_non_blank_cells(row))
    has_unnamed_index = len(row) > 1 and _is_blank(row[:1]) and cell_count == len(row) - 1
    return cell_count + 1 if has_unnamed_index else cell_count


def count_known_column_names(row: Row) -> int:
    """Return how many of the first 200 non-blank cells of `row` are recognized column names."""
    cells = get_non_blank_cells(row)[:200]
    return sum(len(cell) < 80 and vocabulary.is_known_column_name(cell) for cell in cells)


def find_header_index(rows: Sequence[Row]) -> int | None:
    """Return the index in `rows` of the most plausible header, or None if all rows are blank."""
    rows = rows[:MAX_HEADER_SEARCH_ROWS]
    row_widths = [_count_used_columns(row) for row in rows]
    if not any(row_widths):
        return None
    # Title rows come first, so the second half of the rows gives the width of the table.
    multi_column_widths = [width for width in row_widths if width > 1] or [1]
    table_width = median_low(multi_column_widths[len(multi_column_widths) // 2 :])
    candidates = _list_header_candidates(rows, row_widths, table_width)
    if not candidates:
        return next(index for index, width in enumerate(row_widths) if width)

    def score_candidate(index: int) -> tuple[bool, int, int, int]:
        width = row_widths[index]
        return width >= table_width - 1, count_known_column_names(rows[index]), width, -index

    return max(candidates, key=score_candidate)


def _list_header_candidates(
    rows: Sequence[Row], row_widths: Sequence[int], table_width: int
) -> list[int]:
    """Return the indices of the rows of at least half of `table_width`, up to the first data."""
    candidates: list[int] = []
    for index, (row, width) in enumerate(zip(rows, row_widths, strict=True)):
        cells = get_non_blank_cells(row)
        if width < min(table_width, 2) or cells[0].startswith("# "):
            continue
        has_data = any(DATA_CELL_PATTERN.fullmatch(cell) for cell in cells)
        if has_data and any(
            _is_plausible_header(rows[candidate], row_widths[candidate], table_width)
            for candidate in candidates
        ):
            break
        if 2 * width >= table_width:
            candidates.append(index)
        if width >= table_width and has_data and not cells[0].endswith(":"):
            break
    return candidates


def _is_plausible_header(row: Row, row_width: int, table_width: int) -> bool:
    return (
        row_width >= table_width - 1
        and (row_width >= table_width or count_known_column_names(row) > 1)
        and not get_non_blank_cells(row)[0].endswith(":")
    )


def parse_header(rows: Sequence[Row], header_index: int) -> tuple[list[str], int]:
    """Return the column names of the header at `header_index` in `rows`, and its last row's index.

    A header of several rows, such as months above or below Actual and Forecast, is flattened.
    """
    if multi_index_header := _parse_multi_index_header(rows, header_index):
        return multi_index_header
    for upper_index in (header_index - 1, header_index):
        if not 0 <= upper_index < len(rows) - 1:
            continue
        if header := _merge_header_rows(rows[upper_index], rows[upper_index + 1]):
            return header, upper_index + 1
    return normalize_header(rows[header_index]), header_index


def _parse_multi_index_header(
    rows: Sequence[Row], header_index: int
) -> tuple[list[str], int] | None:
    """Parse a pandas MultiIndex header: a row of repeated names above rows of quantile levels."""
    top_level = normalize_header(rows[header_index])
    index_width = next((index for index, name in enumerate(top_level) if name), 0)
    value_names = top_level[index_width:]
    if not index_width or len(set(value_names)) == len(value_names):
        return None
    lower_levels = list(
        takewhile(
            lambda row: _is_blank(row[:index_width]) and _are_quantile_levels(row[index_width:]),
            rows[header_index + 1 : header_index + 3],
        )
    )
    if not lower_levels:
        return None
    last_index = header_index + len(lower_levels)
    if last_index + 1 < len(rows) and _is_blank(rows[last_index + 1][index_width:]):
        last_index += 1
        lower_levels.append(rows[last_index])  # The names of the index columns.
    levels_by_column = zip_longest(top_level, *map(normalize_header, lower_levels), fillvalue="")
    return [flatten_header_levels(levels) for levels in levels_by_column], last_index


def _are_quantile_levels(cells: Row) -> bool:
    return all(re.fullmatch(r"0\.\d+|lower|upper", cell or "") for cell in cells)


def _merge_header_rows(upper_row: Row, lower_row: Row) -> list[str] | None:
    """Return the combined names if the rows form a grid of measures and periods, or else None."""
    header = []
    group_name = ""  # A name in the upper row also applies to the blank cells that follow it.
    for upper_name, lower_name in zip_longest(
        normalize_header(upper_row), normalize_header(lower_row), fillvalue=""
    ):
        group_name = upper_name or group_name
        combined_name = " ".join(
            name.removesuffix(" 00:00:00") for name in (group_name, lower_name)
        )
        if group_name and lower_name and _has_measure_and_period(combined_name):
            header.append(combined_name)
        else:
            header.append(lower_name or upper_name)

    lower_cells = set(lower_row)
    pairs = [
        split_measure_and_period(name)
        for name in header
        if name not in lower_cells and _has_measure_and_period(name)
    ]
    measures = {str(measure) for measure, _ in pairs}
    periods = {period for _, period in pairs}
    is_grid = len(measures) > 1 and len(pairs) > len(periods) and len(set(pairs)) == len(pairs)
    if not is_grid or any(map(_is_non_period_number, get_non_blank_cells(lower_row))):
        return None
    return header if any(map(is_measure_name, measures)) else None


def _has_measure_and_period(name: str) -> bool:
    measure, _ = split_measure_and_period(name)
    return bool(measure)


def _is_non_period_number(cell: str) -> bool:
    if not NUMBER_CELL_PATTERN.fullmatch(cell):
        return False
    # The prefix is a placeholder for a measure's name.
    return not _has_measure_and_period(f"a cell {cell}")


def is_measure_name(name: str) -> bool:
    """Return whether `name` suggests an actual or a forecast, and not a date."""
    if names.normalize_name(name) in vocabulary.ORIGIN_NAMES | vocabulary.DATE_NAMES:
        return False
    return vocabulary.is_actual_like(name) or vocabulary.is_forecast_like(name)


def is_forecast_name(name: str) -> bool:
    """Return whether `name` suggests a forecast or a forecasting method, and not a date."""
    if names.normalize_name(name) in vocabulary.ORIGIN_NAMES:
        return False
    return vocabulary.is_forecast_like(name) or vocabulary.is_unambiguous_forecast_name(name)


def has_actual_and_forecast(column_names: Sequence[str]) -> bool:
    """Return whether one of `column_names` suggests an actual, and another a forecast."""
    actual_names = vocabulary.find_actual_candidates(column_names)
    return bool(actual_names) and any(
        is_forecast_name(name) for name in column_names if name not in actual_names
    )


def normalize_header(row: Row) -> list[str]:
    """Return the cells of `row` in NFC with whitespace collapsed, without trailing empty names."""
    header = [" ".join(unicodedata.normalize("NFC", cell or "").split()) for cell in row]
    while header and not header[-1]:
        header.pop()
    return header


def count_footer_rows(rows: Sequence[Row], table_width: int) -> int:
    """Return how many of the last `rows` are not part of a table with `table_width` columns.

    These are blank rows, notes, and blocks after a blank row that do not match the table's columns.
    """
    end = len(rows)
    while end:
        if _is_blank(rows[end - 1]) or _is_note(rows[end - 1], table_width):
            end -= 1
            continue
        block_start = next((index for index in range(end, 0, -1) if _is_blank(rows[index - 1])), 0)
        # The first block of non-blank rows represents the table.
        body = list(takewhile(get_non_blank_cells, dropwhile(_is_blank, rows[:block_start])))
        if not body or not all(_mismatches_body(row, body) for row in rows[block_start:end]):
            break
        end = block_start
    return len(rows) - end


def _mismatches_body(row: Row, body: Sequence[Row]) -> bool:
    """Return whether `row` has text in two numeric columns of `body`, or in one if shorter."""
    numeric_flags = [
        bool(cells) and all(re.search(r"\d", cell) for cell in cells)
        for cells in map(get_non_blank_cells, zip_longest(*body))
    ]
    lowercase_cells = [(cell or "").strip().lower() for cell in row]
    text_cell_count = sum(
        is_numeric and cell not in NULL_TOKENS and not re.search(r"\d|total", cell)
        for cell, is_numeric in zip(lowercase_cells, numeric_flags, strict=False)
    )
    body_width = max(len(get_non_blank_cells(body_row)) for body_row in body)
    is_shorter = len(get_non_blank_cells(row)) < body_width
    return text_cell_count >= (1 if is_shorter else 2)


def _is_note(row: Row, table_width: int) -> bool:
    """Return whether the non-blank `row` is a comment, a "label: value" pair or prose."""
    cells = get_non_blank_cells(row)
    is_irregular = len(cells) == 1 or len(row) != table_width
    if cells[0].startswith(("# ", "* ", "```")) and is_irregular:
        return True
    if len(cells) == 2 and cells[0].endswith(":") and table_width > 2:
        return True
    if any(DATA_CELL_PATTERN.fullmatch(cell) for cell in cells) or table_width < 2:
        return False
    is_prose = bool(re.search(r"[^\W\d]{3}.*[ :]|[ :].*[^\W\d]{3}", cells[0]))
    return is_prose and is_irregular
