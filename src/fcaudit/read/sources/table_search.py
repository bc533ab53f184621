"""The choice of the table among the blocks of a file, and the ranking of sheets."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

from fcaudit.base import names
from fcaudit.base.errors import InputError
from fcaudit.read.parse import vocabulary
from fcaudit.read.sources.cell_range import CellRange, parse_cell_range
from fcaudit.read.sources.header import (
    MAX_HEADER_SEARCH_ROWS,
    Row,
    count_known_column_names,
    has_actual_and_forecast,
    is_forecast_name,
)
from fcaudit.read.sources.renames import parse_renames, rename_columns
from fcaudit.read.sources.source import SourceFile
from fcaudit.settings.settings import Settings
lazy from fcaudit.read.sources.blocks import Block, find_blocks
lazy from fcaudit.read.sources.nested_header import locate_header

MAX_LISTED_BLOCKS = 12
MAX_TITLE_ROWS = 10


class TableRank(NamedTuple):
    """The evidence that a block or a sheet is the requested table, in order of precedence."""

    requested_name_count: int
    header_score: int  # 2 with measures and known names, 1 for another table, and otherwise 0.
    has_required_measures: bool


@dataclass(frozen=True)
class TableSearch:
    """What the options say about the location and the columns of one input's table."""

    is_main_input: bool
    cell_range: CellRange | None
    range_text: str
    renames: Mapping[str, str]
    requested_names: Sequence[str]
    requires_actual: bool

    @classmethod
    def from_settings(cls, settings: Settings, *, is_main_input: bool) -> TableSearch:
        """Return the search that `settings` give. --range and roles apply if `is_main_input`.

        Raises InputError if --range or --rename is malformed.
        """
        requires_actual = not settings.actuals_from
        role_names = [*settings.forecast, *settings.id, settings.date, settings.model]
        if requires_actual:
            role_names.append(settings.actual)
        range_text = (settings.range or "") if is_main_input else ""
        return cls(
            is_main_input=is_main_input,
            cell_range=parse_cell_range(range_text) if range_text else None,
            range_text=range_text,
            renames=parse_renames(settings.rename),
            requested_names=list(filter(None, role_names)) if is_main_input else [],
            requires_actual=requires_actual,
        )

    def rank_block(self, block: Block) -> TableRank:
        """Return the rank of `block`. Of two blocks, the greater is likelier to be the table."""
        header = [name for name in rename_columns(block.header.names, self.renames) if name]
        # Key figures in rows name the measures in cells, and not in the header.
        labels = [cell for cells in block.sample_columns for cell in cells if not cell[0].isdigit()]
        measure_names = list(dict.fromkeys(header + labels))
        if self.requires_actual:
            has_required_measures = has_actual_and_forecast(measure_names)
        else:
            has_required_measures = any(map(is_forecast_name, measure_names))
        normalized_names = set(map(names.normalize_name, measure_names))
        return TableRank(
            sum(names.normalize_name(name) in normalized_names for name in self.requested_names),
            _score_header(header),
            self.is_main_input and has_required_measures,
        )

    def select_block(self, file: SourceFile, grid: Sequence[Row]) -> CellRange | None:
        """Return the range of the table in `grid`, the cells of `file`, or None for all of them.

        Adds the omitted blocks to `file.notes`. Raises InputError if several can be the table.
        """
        blocks = find_blocks(grid)
        header = locate_header(grid[:MAX_HEADER_SEARCH_ROWS])
        header_index = header.first_index if header else 0
        titles = [block for block in blocks if _is_title_block(block, header_index)]
        blocks = [block for block in blocks if all(block is not title for title in titles)]
        tables = [block for block in blocks if block.sample_rows and not block.is_summary]
        if len(blocks) < 2 or not tables:
            return None
        table, *other_tables = self._list_best_tables(tables)
        if other_tables:
            raise self._build_ambiguity_error(file, [table, *other_tables])
        for block, next_block in pairwise(blocks):
            if block is table and next_block.can_be_data:
                extended_table = replace(table, end_row=next_block.end_row)
                raise self._build_ambiguity_error(file, [table, extended_table])
        omitted_blocks = [block for block in blocks if block is not table]
        file.notes.append(f"cells outside the table skipped: {_format_extents(omitted_blocks)}")
        # Title blocks are kept for --origin-from title.
        has_titles = bool(titles) and table.first_row + table.header.first_index == header_index
        first_row = 0 if has_titles and table is blocks[0] else table.first_row
        return CellRange(first_row, table.end_row, table.first_column, table.end_column)

    def _list_best_tables(self, tables: Sequence[Block]) -> list[Block]:
        ranks: list[tuple[int, ...]]
        if self.is_main_input:
            ranks = [self.rank_block(table) for table in tables]
        else:
            # An attributes table or a calendar has no measures by which to rank it.
            ranks = [(count_known_column_names(table.header.names) > 0,) for table in tables]
        max_rank = max(ranks)
        return [table for table, rank in zip(tables, ranks, strict=True) if rank == max_rank]

    def _build_ambiguity_error(self, file: SourceFile, tables: Sequence[Block]) -> InputError:
        location = f"{file.name}, sheet '{file.sheet}'" if file.sheet else file.name
        problem = f"{location}: the table could be any of {_format_extents(tables)}."
        if not self.is_main_input:
            return InputError(problem, "Save the table in a file or on a sheet of its own.")
        references = [
            table.compute_extent().format_reference() for table in tables[:MAX_LISTED_BLOCKS]
        ]
        return InputError(
            problem,
            f"Choose one with --range, such as --range {references[0]}.",
            option_choices=[{"range": reference} for reference in references],
        )

    def build_empty_range_error(self, file: SourceFile) -> InputError:
        """Return the error for a `file` that has no values in `cell_range`."""
        return InputError(
            f"{file.name} has no values in --range {self.range_text}.",
            "Give the cells of the table, including its header.",
        )


def _is_title_block(block: Block, header_index: int) -> bool:
    """Return whether `block` is above the row `header_index`, and is text or key-value pairs."""
    if block.end_row > header_index:
        return False
    is_key_value_list = len(block.header.names) <= 2 and not has_actual_and_forecast(
        block.header.names
    )
    return not block.digit_column_indices or (
        is_key_value_list and len(block.rows) <= MAX_TITLE_ROWS
    )


def _format_extents(blocks: Sequence[Block]) -> str:
    references = [block.compute_extent().format_reference() for block in blocks[:MAX_LISTED_BLOCKS]]
    omitted_count = len(blocks) - len(references)
    return ", ".join(references) + (f" and {omitted_count:,} more" if omitted_count else "")


def _score_header(header: Sequence[str]) -> int:
    if len(header) <= 1:
        return 0
    has_measures = vocabulary.find_actual_candidates(header) or any(
        vocabulary.is_forecast_like(name) or re.search(r"\d\d", name) for name in header
    )
    return 2 if has_measures and count_known_column_names(header) > 0 else 1
