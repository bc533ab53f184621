"""Terminal interaction: a preview of a table, and questions with numbered choices."""

import shutil
import signal
import sys
import textwrap
from collections.abc import Sequence
from typing import Any

from rich.cells import cell_len, set_cell_size

from fcaudit.base.errors import InputError
from fcaudit.base.formatting import escape_control_characters, format_count
from fcaudit.cli.output import MIN_TERMINAL_WIDTH, write_stdout

MAX_CELL_WIDTH = 24
MAX_PREVIEW_BLOCKS = 4
COLUMN_GAP = "  "
QUIT_ANSWER = "q"


def is_interactive() -> bool:
    """Return whether standard input and standard output are both terminals."""
    return sys.stdin is not None and sys.stdin.isatty() and sys.stdout.isatty()


def print_preview(header: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
    """Print `header` and `rows`. Columns that do not fit the terminal continue in a block below."""
    blocks: list[list[list[str]]] = []
    remaining_width = 0
    for values in zip(header, *rows, strict=True):
        cells = [escape_control_characters("" if value is None else str(value)) for value in values]
        width = min(max(map(cell_len, cells)), MAX_CELL_WIDTH)
        if not blocks or width > remaining_width:
            if len(blocks) == MAX_PREVIEW_BLOCKS:
                break
            blocks.append([])
            remaining_width = _get_terminal_width()
        remaining_width -= width + len(COLUMN_GAP)
        blocks[-1].append([_fit_cell(cell, width) for cell in cells])
    paragraphs = [
        "\n".join(COLUMN_GAP.join(cells).rstrip() for cells in zip(*columns, strict=True))
        for columns in blocks
    ]
    if omitted_count := len(header) - sum(map(len, blocks)):
        paragraphs.append(f"({format_count(omitted_count, 'more column')})")
    write_stdout("\n\n".join(paragraphs) + "\n\n")


def prompt_for_choice(paragraphs: Sequence[str], labels: Sequence[str]) -> int:
    """Print `paragraphs` and the numbered `labels`, and return the index that the user chooses.

    The answer is a number, or the value in a label such as "--actual sales". Raises InputError
    if the user quits or the input ends.
    """
    lines = [
        textwrap.fill(
            escape_control_characters(text), _get_terminal_width(), break_on_hyphens=False
        )
        for text in paragraphs
        if text
    ]
    numbers = [str(index + 1) for index in range(len(labels))]
    for number, label in zip(numbers, labels, strict=True):
        lines.append(f"  {number}. {escape_control_characters(label)}")
    write_stdout("\n".join(lines) + "\n")
    values = [label.partition(" ")[2].strip("'").lower() for label in labels]
    if sys.platform != "win32":
        # Polars installs a handler that restarts a read, so Ctrl-C would wait for Enter.
        signal.siginterrupt(signal.SIGINT, True)
    while True:
        write_stdout(f"Type {', '.join(numbers)}, or {QUIT_ANSWER} to quit: ")
        line = sys.stdin.buffer.readline().decode(errors="replace")
        answer = line.strip().lower()
        if not line or answer == QUIT_ANSWER:
            write_stdout("\n")
            raise InputError("The question was not answered, so nothing was written.")
        if answer in numbers:
            write_stdout("\n")
            return numbers.index(answer)
        if answer and values.count(answer) == 1:
            write_stdout("\n")
            return values.index(answer)


def _get_terminal_width() -> int:
    return max(shutil.get_terminal_size().columns, MIN_TERMINAL_WIDTH)


def _fit_cell(text: str, width: int) -> str:
    if cell_len(text) > width:
        return set_cell_size(text, width - 1) + "…"
    return set_cell_size(text, width)
