"""Findings for model selection: insignificant differences, calibration and hierarchy coherence."""

from collections.abc import Iterator

from fcaudit.base.formatting import format_difference, format_list, format_percent, format_share
from fcaudit.report.diagnostics import HierarchyIncoherence
from fcaudit.report.results import Comparison, Finding, MetricInfo, Report, compare_floats
from fcaudit.report.sections import Record
from fcaudit.report.terminology import select_wording
from fcaudit.rules.codes import ModelFinding, build_finding, merge_model_findings


def iter_model_selection_findings(report: Report, grain: str) -> Iterator[Finding]:
    """Yield the too-close-to-call and miscalibrated findings of `report` at `grain`."""
    yield from _iter_insignificant_difference_findings(report, grain)
    yield from _iter_miscalibration_findings(report, grain)


def _iter_insignificant_difference_findings(report: Report, grain: str) -> Iterator[Finding]:
    comparisons = [
        comparison
        for comparison in report.comparisons
        if comparison.grain == grain and comparison.verdict in ("tie", "too close")
    ]
    if not comparisons:
        return
    first = comparisons[0]
    message = _describe_insignificant_difference(first, report.metrics[first.metric])
    evidence = {
        comparison.model: {"gap": comparison.gap, "low": comparison.low, "high": comparison.high}
        for comparison in comparisons
    }
    models = [first.best, *evidence]
    yield build_finding("too-close-to-call", message, evidence, grain, models, is_warning=False)


def _describe_insignificant_difference(comparison: Comparison, metric: MetricInfo) -> str:
    if compare_floats(comparison.gap, 0) == 0:
        return (
            f"{comparison.best} and {comparison.model} tie on {metric.label}. "
            "Choose on bias, cost or simplicity."
        )
    unit_text = "points of" if metric.unit in ("percent", "points") else "in"
    return (
        f"{comparison.best} leads {comparison.model} by {format_difference(comparison.gap)} "
        f"{unit_text} {metric.label}, but the 95% interval runs from "
        f"{format_difference(comparison.low)} to {format_difference(comparison.high)}. "
        "Choose on bias, cost or simplicity, or test for longer."
    )


def _iter_miscalibration_findings(report: Report, grain: str) -> Iterator[Finding]:
    """Report the quantile level with the largest calibration error of each model."""
    records = [
        record for record in report.get_section_records("calibration", grain) if record["is_off"]
    ]
    findings_by_model = {}
    for record in sorted(records, key=_compute_calibration_error, reverse=True):
        if record["model"] not in findings_by_model:
            findings_by_model[record["model"]] = _build_miscalibration_finding(report, record)
    yield from merge_model_findings("miscalibrated", grain, findings_by_model)


def _compute_calibration_error(record: Record) -> float:
    """Return the error in percentage points, rounded so that float noise cannot reorder ties."""
    error: float = max(record["below"] - record["level"], record["level"] - record["at_or_below"])
    return round(error, 9)


def _build_miscalibration_finding(report: Report, record: Record) -> ModelFinding:
    is_too_high = record["below"] > record["level"]
    if is_too_high:
        share_text = f"{format_percent(record['below'])} of the actuals below"
    else:
        share_text = f"only {format_percent(record['at_or_below'])} of the actuals at or below"
    values_text = f"{share_text} its {record['level']:g}% quantile"
    consequence = select_wording(report, "Stock set by it would be", "That quantile is")
    message = (
        f"{record['model']} has {values_text}, which is more than chance. "
        f"{consequence} too {'high' if is_too_high else 'low'}."
    )
    return ModelFinding(message, values_text, record, group_key=is_too_high)


def iter_hierarchy_findings(incoherence: HierarchyIncoherence | None) -> Iterator[Finding]:
    """Yield findings for the parents in `incoherence` that differ from the sum of their children.

    Forecasts and actuals get separate findings. Yields nothing if `incoherence` is None.
    """
    if incoherence is None:
        return
    findings_by_model = {}
    for model, percent in incoherence.difference_percent_by_model.items():
        message = (
            f"{model}'s forecasts for parents differ from the sums of their children's by "
            f"{format_share(percent)}. Reconcile them, or the levels will disagree."
        )
        findings_by_model[model] = ModelFinding(message, format_share(percent), {"gap": percent})
    yield from merge_model_findings("incoherent", None, findings_by_model)
    if parents := incoherence.mismatched_parents:
        message = (
            f"The actuals of {format_list(parents)} are not the sum of the series below, "
            "which the overall figures use. Check for a missing series."
        )
        yield build_finding("incoherent", message, {"parents": parents})
