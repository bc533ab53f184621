"""Selection of the section records that a review displays."""

from dataclasses import dataclass

from fcaudit.report.results import GrainSummary, Report
from fcaudit.report.sections import Record


@dataclass(frozen=True)
class ReviewRecords:
    """The records of a report's review sections, for one grain and its primary model."""

    report: Report
    grain: GrainSummary
    model: str
    scorecard: list[Record]  # Empty for `explain`.
    change: list[Record]
    change_by: list[Record]
    worsened: list[Record]
    exceptions: list[Record]
    worklist: list[Record]


def select_review_records(report: Report, grain: GrainSummary) -> ReviewRecords:
    """Return the records of `report` for the primary model at `grain`."""
    model = report.get_primary_model(grain.grain)

    def select_records(section: str) -> list[Record]:
        records = report.get_section_records(section, grain.grain)
        return [record for record in records if record["model"] == model]

    return ReviewRecords(
        report=report,
        grain=grain,
        model=model,
        scorecard=select_records("scorecard"),
        change=select_records("change"),
        change_by=select_records("change_by"),
        worsened=select_records("worsened"),
        exceptions=select_records("exceptions"),
        worklist=report.get_section_records("worklist", grain.grain),
    )
