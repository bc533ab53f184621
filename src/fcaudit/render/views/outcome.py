"""The verdict and the tables of `screen`, `improve` and `simulate`."""

from dataclasses import replace

from fcaudit.render.views.gate import build_gate_table, build_gate_verdict
from fcaudit.render.views.sections import build_section_table
from fcaudit.render.views.view import Cell, Table
from fcaudit.report.results import OUTCOME_SECTIONS, Report
from fcaudit.report.sections import Heading, Record

DEFAULT_ALERT_COUNT = 10
MAX_TABLE_ROWS = 200
SECTIONS_HIDDEN_IN_TERMINAL = ("tradeoff",)
MAIN_SECTIONS = ("alerts", "remedies", "corrections", "simulation", "stock_at_fill_rate")
# The options that ask for each of the other sections.
OPTIONS_BY_SECTION = {"screen": ("by",)}
REMEDY_COLUMN_TERMS = {
    "Low, High": "The 95% interval of the gain. A gain is clear only if Low is above zero.",
    "Hindsight": "The figure if the remedy had been fitted on the points that it is scored on.",
}


def build_outcome_verdict(report: Report) -> list[Cell]:
    """Return the result of any checks in `report`, followed by its verdict."""
    verdict = [Cell(text) for text in report.verdict or []]
    if report.checks:
        return [*build_gate_verdict(report.checks), *verdict]
    verdict[0].tone = "best"
    return verdict


def build_outcome_tables(report: Report) -> list[Table]:
    """Return a table for the checks, and one for each non-empty section of the command."""
    tables = []
    if report.checks:
        tables.append(build_gate_table(report.checks, show_grains=len(report.grains) > 1))
    return tables + build_outcome_section_tables(report)


def build_outcome_section_tables(report: Report) -> list[Table]:
    """Return a table for each non-empty section in OUTCOME_SECTIONS."""
    return [
        _build_table(report, section)
        for section in OUTCOME_SECTIONS
        if report.sections.get(section)
    ]


def _build_table(report: Report, section: str) -> Table:
    """Return the first records of `section`, without the columns that say nothing."""
    all_records, info = report.sections[section], (report.section_info or {})[section]
    records = all_records
    if section == "alerts":
        records = _select_first_of_groups(records, report.settings["top"] or DEFAULT_ALERT_COUNT)
    if section == "remedies":  # A slice is shown if a remedy gains in it by more than chance.
        records = [item for item in records if not item["slice"] or (item["low"] or 0) > 0]
    records = records[:MAX_TABLE_ROWS]
    headings = {
        key: heading
        for key, heading in info.headings.items()
        if key != "points" and any(record[key] not in (None, {}) for record in records)
    }
    if (
        section not in ("screen", "simulation", "stock_at_fill_rate")
        and len({record["model"] for record in records}) == 1
    ):
        del headings["model"]
    if len(report.grains) > 1:
        headings["grain"] = Heading("Grain")
    is_shown = section not in SECTIONS_HIDDEN_IN_TERMINAL
    table = build_section_table(
        replace(info, headings=headings), records, "result", show_in_terminal=is_shown
    )
    table.is_folded = not is_shown
    if section == "remedies":
        table.terms = REMEDY_COLUMN_TERMS
    table.is_requested = section in MAIN_SECTIONS or any(
        report.settings.get(option) for option in OPTIONS_BY_SECTION.get(section, ())
    )
    if len(records) < len(all_records):
        table.notes.append(
            f"These are {len(records):,} of {len(all_records):,}. JSON and xlsx outputs have all."
        )
    return table


def _select_first_of_groups(records: list[Record], count: int) -> list[Record]:
    """Return the first `count` of `records` for each grain, model and slice, in groups."""
    groups: dict[tuple[str, ...], list[Record]] = {}
    for record in records:
        key = record["grain"], record["model"], *record["slice"].values()
        groups.setdefault(key, []).append(record)
    return [record for group in groups.values() for record in group[:count]]
