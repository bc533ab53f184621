"""Entry point that evaluates every finding rule on one report."""

from fcaudit.report.diagnostics import Diagnostics
from fcaudit.report.results import Finding, Report
from fcaudit.report.review_scopes import is_review
from fcaudit.rules.codes import sort_by_severity
from fcaudit.rules.data_findings import iter_actuals_findings, iter_input_findings
from fcaudit.rules.finding_scopes import add_finding_scope
from fcaudit.rules.model_findings import ModelRuleEvaluator, iter_timing_findings
from fcaudit.rules.model_selection_findings import (
    iter_hierarchy_findings,
    iter_model_selection_findings,
)
from fcaudit.rules.period_findings import iter_period_findings
from fcaudit.rules.ranking_findings import iter_grain_flip_findings, iter_ranking_findings
from fcaudit.rules.review_findings import iter_review_findings
from fcaudit.rules.stock_findings import iter_missing_lead_time_findings, iter_stock_findings


def collect_findings(report: Report, diagnostics: Diagnostics) -> list[Finding]:
    """Evaluate every rule on `report` and `diagnostics`. Return the findings, most severe first."""
    findings = [
        *diagnostics.reading_findings,
        *iter_input_findings(report, diagnostics),
        *iter_grain_flip_findings(report),
        *iter_missing_lead_time_findings(diagnostics.missing_lead_times),
        *iter_hierarchy_findings(diagnostics.incoherence),
    ]
    for summary in report.grains:
        grain = summary.grain
        grain_diagnostics = diagnostics.grains[grain]
        findings += ModelRuleEvaluator(report, summary, grain_diagnostics).iter_findings()
        findings += iter_timing_findings(grain, diagnostics.timing_shifts[grain])
        findings += iter_ranking_findings(report, summary)
        findings += iter_actuals_findings(report, summary, grain_diagnostics)
        findings += iter_review_findings(report, grain)
        findings += iter_stock_findings(report, summary)
        findings += iter_model_selection_findings(report, grain)
        findings += iter_period_findings(report, grain, grain_diagnostics)
    if is_review(report):
        findings = [add_finding_scope(report, finding) for finding in findings]
    return sort_by_severity(findings)
