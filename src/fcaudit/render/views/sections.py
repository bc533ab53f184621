"""Conversion of report sections to tables."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from fcaudit.base import formatting
from fcaudit.render.views.view import Column, Table, Topic, build_numeric_column, build_text_column
from fcaudit.report.results import Report
from fcaudit.report.sections import Heading, Record, SectionInfo

SECTIONS_WITH_DEDICATED_VIEWS = (
    "stairstep",
    "overrides",
    "scorecard",
    "accuracy_by_period",
    "change",
    "change_by",
    "worsened",
    "exceptions",
    "worklist",
    "latest_coverage",
)
CALIBRATION_NOTE = (
    "Off is yes where the level lies outside the two shares by at least 2 points, and by more "
    "than chance."
)


def build_generic_section_tables(report: Report) -> list[Table]:
    """Return a table for each non-empty section of `report` that has no dedicated view."""
    tables = []
    for section, info in (report.section_info or {}).items():
        records = report.sections.get(section)
        if not records or section in SECTIONS_WITH_DEDICATED_VIEWS:
            continue
        if len(report.grains) > 1:
            info = replace(info, headings=info.headings | {"grain": Heading("Grain")})
        table = build_section_table(info, records)
        if section == "calibration":
            table.show_in_terminal = False
            table.notes.append(CALIBRATION_NOTE)
        tables.append(table)
    return tables


def select_section_columns(
    report: Report, section: str, title: str, keys: Sequence[str]
) -> SectionInfo:
    """Return a `SectionInfo` with `title` and the headings of `section` for `keys`, in order."""
    headings = (report.section_info or {})[section].headings
    return SectionInfo(title, {key: headings[key] for key in keys})


def build_section_table(
    info: SectionInfo,
    records: Sequence[Record],
    topic: Topic = "more",
    *,
    show_in_terminal: bool = True,
) -> Table:
    """Return a table with a row for each of `records` and a column for each heading of `info`."""
    columns = [
        _build_column(heading, [record[key] for record in records])
        for key, heading in info.headings.items()
    ]
    return Table(info.title, columns, show_in_terminal=show_in_terminal, topic=topic)


def _build_column(heading: Heading, values: list[Any]) -> Column:
    if heading.unit:
        return build_numeric_column(heading.label, values, heading.unit)
    return build_text_column(heading.label, map(_format_label, values))


def _format_label(value: bool | dict[str, str] | str | None) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, dict):
        return formatting.format_series_name(value) if value else "all"
    return value or ""
