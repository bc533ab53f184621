"""The data classes of a view, which hold formatted text, and helpers that build them.

Their constructors escape the control characters in user-supplied text. Each output format must
still escape its own markup.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal

from fcaudit.base import formatting
from fcaudit.base.formatting import escape_control_characters
from fcaudit.report.results import Finding
from fcaudit.report.sections import Unit

Tone = Literal["plain", "best", "good", "bad"]
Topic = Literal[
    "checks",
    "result",
    "plots",
    "incentives",
    "scorecard",
    "change",
    "stages",
    "chase",
    "models",
    "series",
    "time",
    "lags",
    "stock",
    "slices",
    "more",
]
MAX_SLICE_ROWS = 60
SCOPE_FACT_LABELS = ("Scored", "Screened", "Left out", "As zero", "Covers", "Note")


@dataclass
class Cell:
    """A table cell, or one item of the verdict."""

    text: str
    tone: Tone = "plain"
    sort_value: float | None = None

    def __post_init__(self) -> None:
        self.text = escape_control_characters(self.text)


@dataclass
class Column:
    """A table column."""

    title: str
    cells: list[Cell]
    is_numeric: bool = True

    def __post_init__(self) -> None:
        self.title = escape_control_characters(self.title)


@dataclass
class Table:
    """A table with footnotes. Its first column holds the row labels."""

    title: str
    columns: list[Column]
    notes: list[str] = field(default_factory=list)
    show_in_terminal: bool = True
    topic: Topic = "more"
    grain: str | None = None
    row_dimension: str | None = None  # "series", or the column whose groups are the rows.
    is_requested: bool = False  # An option asks for it, so an abridged view keeps it.
    # The remaining fields affect only the HTML page.
    is_folded: bool = False  # The rows are hidden until the reader asks for them.
    group_column_index: int | None = None  # A collapsed table shows rows of each of its values.
    terms: dict[str, str] = field(default_factory=dict)  # The definitions of its labels.

    def __post_init__(self) -> None:
        self.title = escape_control_characters(self.title)
        self.notes = [escape_control_characters(note) for note in self.notes]

    @property
    def rows(self) -> list[tuple[Cell, ...]]:
        """The cells in row-major order."""
        return list(zip(*(column.cells for column in self.columns), strict=True))


@dataclass
class LabelledText:
    """Text with a label: a finding with its code, or a fact such as "Scored"."""

    label: str
    text: str
    tone: Tone = "plain"

    def __post_init__(self) -> None:
        self.label = escape_control_characters(self.label)
        self.text = escape_control_characters(self.text)


@dataclass
class View:
    """The content that the output formats display for one result."""

    title: str
    facts: list[LabelledText]  # The inputs, and the rows that were scored and excluded.
    verdict: list[Cell]
    tables: list[Table]
    findings: list[LabelledText]
    method_notes: list[str]
    suggested_command: str | None = None
    has_paragraph_verdict: bool = False  # Each item of `verdict` is a paragraph.
    omission_notice: str | None = None  # What an abridged view lacks.

    def __post_init__(self) -> None:
        self.title = escape_control_characters(self.title)
        self.method_notes = [escape_control_characters(note) for note in self.method_notes]
        if self.suggested_command:
            self.suggested_command = escape_control_characters(self.suggested_command)

    @property
    def scope_facts(self) -> list[LabelledText]:
        """The facts that state the scope of the verdict, and must be shown with it."""
        return [fact for fact in self.facts if fact.label in SCOPE_FACT_LABELS]


def build_text_column(title: str, values: Iterable[str]) -> Column:
    """Return a non-numeric column named `title`, with a cell for each of `values`."""
    return Column(title, [Cell(value) for value in values], is_numeric=False)


def build_numeric_column(
    title: str,
    values: Sequence[float | None],
    unit: Unit | Literal["bias"] = "units",
    best: float | None = None,
) -> Column:
    """Return a column named `title` with `values` formatted in `unit`.

    Values equal to `best` are highlighted.
    """
    decimal_count = 0 if unit == "count" else _choose_shared_decimal_count(values)
    cells = []
    for value in values:
        tone: Tone = "best" if value is not None and value == best else "plain"
        cells.append(Cell(_format_value(value, unit, decimal_count), tone, sort_value=value))
    return Column(title, cells)


def _choose_shared_decimal_count(values: Sequence[float | None]) -> int:
    """Return one decimal count for all `values`, so that their decimal points align.

    The largest gets three significant digits. Up to two more decimals give the smallest two.
    """
    magnitudes = [abs(value) for value in values if value and math.isfinite(value)]
    if not magnitudes:
        return 0
    count_for_largest = formatting.choose_decimal_count(max(magnitudes))
    count_for_smallest = formatting.choose_decimal_count(min(magnitudes)) - 1
    return max(count_for_largest, min(count_for_smallest, count_for_largest + 2))


def _format_value(value: float | None, unit: Unit | Literal["bias"], decimal_count: int) -> str:
    if value is None:
        return formatting.MISSING_VALUE_TEXT
    match unit:
        case "percent":
            return formatting.format_percent(value)
        case "points":
            return f"{round(value, 9):+z,.1f} pp"
        case "bias":
            return formatting.format_bias(value)
        case "ratio":
            return formatting.format_number(value, max(decimal_count, 2))
        case _:
            return formatting.format_number(value, decimal_count)


def format_findings(findings: Sequence[Finding], *, show_grains: bool) -> list[LabelledText]:
    """Return the text of `findings`, merging those that differ only in grain and magnitudes.

    If `show_grains` is true, each text names the grains at which the finding applies.
    """
    groups: dict[object, list[Finding]] = {}
    for finding in findings:
        groups.setdefault((*_build_merge_key(finding), *finding.accepted), []).append(finding)
    texts = []
    for first, *duplicates in groups.values():
        text = first.message
        if show_grains and first.grain:
            text = f"At {first.grain}: {text}"
            if duplicates:
                grains = formatting.format_list([str(finding.grain) for finding in duplicates])
                text += f" Likewise at {grains}, with its own figures."
        if first.accepted:
            text = f"{first.describe_acceptance()} {text}"
        tone: Tone = "bad" if first.is_unaccepted_warning else "plain"
        texts.append(LabelledText(first.code, text, tone))
    return texts


def _build_merge_key(finding: Finding) -> tuple[object, ...]:
    if not finding.grain:
        return (finding.code, finding.message)
    return (finding.code, finding.severity, *finding.models, _strip_magnitudes(finding.evidence))


def _strip_magnitudes(evidence: object) -> object:
    """Return a hashable copy of `evidence` in which each number is reduced to its sign."""
    if isinstance(evidence, dict):
        return tuple((key, _strip_magnitudes(value)) for key, value in evidence.items())
    if isinstance(evidence, list):
        return tuple(map(_strip_magnitudes, evidence))
    if isinstance(evidence, int | float):
        return evidence < 0
    return evidence


def assign_table_grain(tables: list[Table], grain: str, *, show_in_title: bool) -> list[Table]:
    """Set `grain` on `tables` in place, and return them.

    If `show_in_title` is true, `grain` is appended to each title that does not start with it.
    """
    escaped_grain = escape_control_characters(grain)
    for table in tables:
        table.grain = grain
        if show_in_title and not table.title.startswith(f"{escaped_grain}: "):
            table.title += f", at {escaped_grain}"
    return tables
