"""Render a view as lines of text, either plain or with ANSI styles. Widths are terminal cells."""

import re
from collections.abc import Iterator
from itertools import zip_longest
from typing import NamedTuple

lazy from rich.cells import cell_len, chop_cells
lazy from rich.color import ColorSystem
lazy from rich.style import Style

from fcaudit.render.views import build_view
from fcaudit.render.views.abridgement import abridge_view
from fcaudit.render.views.view import Column, LabelledText, Table, View
from fcaudit.report.command_result import CommandResult

StyledText = tuple[str, str]  # The text and its Rich style.
StyledLine = list[StyledText]

DEFAULT_WIDTH = 80
MAX_PARAGRAPH_WIDTH = 100
MIN_WRAPPED_COLUMN_WIDTH = 8
COLUMN_GAP = 2
STYLE_BY_TONE = {"plain": "", "best": "bold", "good": "bold green", "bad": "bold red"}


class _ColumnLayout(NamedTuple):
    column: Column
    width: int


def render_result(
    result: CommandResult, width: int = DEFAULT_WIDTH, *, is_full: bool = True
) -> str:
    """Return the view of `result` as plain text wrapped to `width`, abridged unless `is_full`."""
    return "".join(
        "".join(text for text, _ in line).rstrip() + "\n"
        for line in _iter_result_lines(result, width, is_full)
    )


def render_ansi_text(result: CommandResult, width: int, *, is_full: bool = True) -> str:
    """Do `render_result`, with ANSI escape codes."""
    return "".join(
        "".join(_apply_style(text, style) for text, style in line).rstrip() + "\n"
        for line in _iter_result_lines(result, width, is_full)
    )


def _iter_result_lines(result: CommandResult, width: int, is_full: bool) -> Iterator[StyledLine]:
    view = build_view(result)
    if not is_full:
        view = abridge_view(view, lambda part: len(list(_iter_view_lines(part, width))))
    return _iter_view_lines(view, width)


def _apply_style(text: str, style: str) -> str:
    if not style:
        return text
    return Style.parse(style).render(text, color_system=ColorSystem.STANDARD)


def _measure_width(text: str) -> int:
    if text.isascii():  # Avoids importing Rich.
        return len(text)
    return cell_len(text)


def _wrap_text(text: str, width: int) -> list[str]:
    """Wrap `text` at spaces. A word longer than `width` is split, unless it is a number."""
    lines: list[str] = []
    for word in text.split(" "):
        if lines and lines[-1] and _measure_width(lines[-1]) + 1 + _measure_width(word) <= width:
            lines[-1] += " " + word
        elif _measure_width(word) > width and not re.fullmatch(r"[\W\d]+", word):
            lines += chop_cells(word, width)
        else:
            lines.append(word)
    return lines or [""]


def _wrap_styled_text(text: str, width: int, style: str) -> list[StyledLine]:
    return [[(line, style)] for line in _wrap_text(text, width)]


def _iter_view_lines(view: View, width: int) -> Iterator[StyledLine]:
    paragraph_width = min(width, MAX_PARAGRAPH_WIDTH)
    yield from _wrap_styled_text(view.title, width, "bold underline")
    yield from _iter_fact_lines(view.facts, paragraph_width)
    yield []
    for index, sentence in enumerate(view.verdict):
        if index > 0 and view.has_paragraph_verdict:
            yield []
        yield from _wrap_styled_text(sentence.text, paragraph_width, STYLE_BY_TONE[sentence.tone])
    for table in view.tables:
        yield []
        yield from _iter_table_lines(table, width, paragraph_width)
    if view.findings:
        yield []
        yield [("Findings", "bold cyan")]
    for finding in view.findings:
        yield from _iter_finding_lines(finding, paragraph_width)
    if view.method_notes:
        yield []
        yield from _wrap_styled_text(" ".join(view.method_notes), paragraph_width, "dim")
    if view.suggested_command:
        yield []
        yield [(view.suggested_command, "bold")]
    if view.omission_notice:
        yield []
        yield from _wrap_styled_text(view.omission_notice, paragraph_width, "bold")


def _iter_fact_lines(facts: list[LabelledText], width: int) -> Iterator[StyledLine]:
    indent = max((len(fact.label) for fact in facts), default=0) + COLUMN_GAP
    for fact in facts:
        for index, line in enumerate(_wrap_text(fact.text, width - indent)):
            label = fact.label if index == 0 else ""
            yield [(label.ljust(indent), "dim"), (line, "")]


def _iter_finding_lines(finding: LabelledText, width: int) -> Iterator[StyledLine]:
    bullet, style = ("! ", "bold yellow") if finding.tone == "bad" else ("- ", "bold")
    first_line, *other_lines = _wrap_text(f"{finding.label}: {finding.text}", width - len(bullet))
    label_end = len(finding.label)
    yield [(bullet + first_line[:label_end], style), (first_line[label_end:], "")]
    for line in other_lines:
        yield [(" " * len(bullet) + line, "")]


def _iter_table_lines(table: Table, width: int, paragraph_width: int) -> Iterator[StyledLine]:
    yield from _wrap_styled_text(table.title, width, "bold cyan")
    blocks = _split_into_blocks(_compute_column_layouts(table.columns, width), width)
    for index, block in enumerate(blocks):
        if index > 0:
            yield []
        yield from _iter_row_lines(block, [(layout.column.title, "dim") for layout in block])
        for row in zip(*(layout.column.cells for layout in block), strict=True):
            yield from _iter_row_lines(
                block, [(cell.text, STYLE_BY_TONE[cell.tone]) for cell in row]
            )
    for note in table.notes:
        yield from _wrap_styled_text(note, paragraph_width, "dim")


def _compute_column_layouts(columns: list[Column], width: int) -> list[_ColumnLayout]:
    """Give each column the width of its content.

    If the total exceeds `width`, text columns and columns with a long title are narrowed to wrap.
    """
    content_widths = [
        max(map(_measure_width, [column.title, *(cell.text for cell in column.cells)]))
        for column in columns
    ]
    is_too_wide = sum(content_widths) + COLUMN_GAP * (len(columns) - 1) > width
    wrap_width = max(width // 3, MIN_WRAPPED_COLUMN_WIDTH)
    layouts = []
    for column, column_width in zip(columns, content_widths, strict=True):
        if is_too_wide and (not column.is_numeric or _measure_width(column.title) > wrap_width):
            column_width = min(column_width, wrap_width)
        layouts.append(_ColumnLayout(column, column_width))
    return layouts


def _split_into_blocks(layouts: list[_ColumnLayout], width: int) -> list[list[_ColumnLayout]]:
    """Split `layouts` into blocks that fit `width`, so that no number is truncated or dropped.

    Every block repeats the first column, which labels the rows.
    """
    label_layout, *value_layouts = layouts
    blocks = [[label_layout]]
    for layout in value_layouts:
        block_width = sum(previous.width + COLUMN_GAP for previous in blocks[-1])
        if len(blocks[-1]) > 1 and block_width + layout.width > width:
            blocks.append([label_layout])
        blocks[-1].append(layout)
    return blocks


def _iter_row_lines(layouts: list[_ColumnLayout], cells: list[StyledText]) -> Iterator[StyledLine]:
    """Yield one table row, which spans several lines if any of its `cells` wraps."""
    wrapped_cells = [
        [text] if _measure_width(text) <= layout.width else _wrap_text(text, layout.width)
        for layout, (text, _) in zip(layouts, cells, strict=True)
    ]
    for texts in zip_longest(*wrapped_cells, fillvalue=""):
        line: StyledLine = []
        for layout, text, (_, style) in zip(layouts, texts, cells, strict=True):
            padding = " " * (layout.width - _measure_width(text))
            if layout.column.is_numeric:
                line += [(padding, ""), (text, style)]
            else:
                line += [(text, style), (padding, "")]
            line.append((" " * COLUMN_GAP, ""))
        yield line
