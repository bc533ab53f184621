"""Sections: tables of typed values that an analysis produces and that every format can render."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

Unit = Literal["percent", "points", "units", "squared units", "ratio", "money", "days", "count"]

Record = dict[str, Any]


@dataclass(frozen=True)
class Heading:
    """A section column. Its values are numbers if it has a `unit`, and otherwise labels."""

    label: str
    unit: Unit | Literal["bias"] | None = None


@dataclass(frozen=True)
class SectionInfo:
    """The title and the columns of a section."""

    title: str
    headings: dict[str, Heading]  # By record key, in display order.


@dataclass(frozen=True)
class Section:
    """The output of an analysis.

    If `info` is None, `records` go to the report field named `id`, which has a dedicated view.
    """

    id: str
    records: Sequence[Any]
    info: SectionInfo | None = None
