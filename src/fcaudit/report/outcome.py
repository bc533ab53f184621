"""What `screen`, `improve` and `simulate` add to a report."""

from dataclasses import dataclass, field, replace

from fcaudit.report.chart_data import ChartData, Plot
from fcaudit.report.results import Finding, Report
from fcaudit.report.sections import Section


@dataclass
class Outcome:
    """A command's `sections`, of which the first is its main table, and the text around them."""

    sections: list[Section]
    verdict: list[str]
    findings: list[Finding] = field(default_factory=list)
    conventions: list[str] = field(default_factory=list)
    plots: list[Plot] = field(default_factory=list)

    def add_to_report(self, report: Report, grain: str) -> Report:
        """Return `report` with this outcome, whose records are labelled with `grain`."""
        sections, section_info = dict(report.sections), dict(report.section_info or {})
        for section in self.sections:
            assert section.info is not None
            records = [{"grain": grain} | record for record in section.records]
            sections[section.id] = [*sections.get(section.id, []), *records]
            section_info[section.id] = section.info
        prefix = f"At {grain}: " if len(report.grains) > 1 else ""
        chart_data = report.chart_data or ChartData()
        return replace(
            report,
            sections=sections,
            section_info=section_info,
            verdict=[*(report.verdict or []), *(prefix + text for text in self.verdict)],
            findings=[*report.findings, *self.findings],
            conventions=list(dict.fromkeys([*report.conventions, *self.conventions])),
            chart_data=replace(chart_data, plots=[*chart_data.plots, *self.plots]),
        )
