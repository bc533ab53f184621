"""The workflow of `gate`: it adds what the checks require to the audit, and runs them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from fcaudit.base.errors import InputError
from fcaudit.data.dataset import Dataset
from fcaudit.read.schema.model_evidence import OFF_LEVEL_REASON
from fcaudit.report import serialization
from fcaudit.report.results import Finding, Report
from fcaudit.rules.check import Check
from fcaudit.rules.checks import GATE_METRICS, SECTION_BY_METRIC, parse_checks
from fcaudit.rules.codes import validate_codes_reachable, validate_finding_codes
from fcaudit.rules.gate import Gate
from fcaudit.rules.section_checks import validate_check_sections
from fcaudit.scoring.plan import ScoringPlan
from fcaudit.settings.settings import Settings, format_source_name
from fcaudit.workflow.assessment import Assessment
from fcaudit.workflow.backtest_windows import include_blank_windows
from fcaudit.workflow.gate_auditor import RowAuditor
lazy from fcaudit.workflow.set_aside_columns import build_set_aside_error
lazy from fcaudit.workflow.simulate import add_simulation_checks


@dataclass(frozen=True)
class GatePlan:
    """The parsed checks of a gate, and what they require of the audit."""

    checks: list[Check]
    settings: Settings  # Includes the slices and metrics that the checks require.
    additional_grains: list[str]  # The grains that checks name.
    baseline_report: Report | None

    def run_checks(self, plans: list[ScoringPlan]) -> Assessment:
        """Return the assessment of `plans`, with the results of the checks in its report."""
        _validate_no_open_period(plans[0].dataset.rows.findings)
        _validate_no_model_set_aside(plans[0].dataset, self.settings)
        score_checks = [check for check in self.checks if check.metric_id not in SECTION_BY_METRIC]
        auditor = RowAuditor(include_blank_windows(plans), score_checks)
        assessment = auditor.overall_assessment
        validate_codes_reachable(self.settings.fail_on, assessment.report)
        gate = Gate(assessment.report, auditor, self.settings, self.baseline_report)
        report = assessment.report
        if stock_checks := [check for check in self.checks if check not in score_checks]:
            stock_checks = [
                replace(check, grain=grain)
                for check in stock_checks
                for grain in auditor.resolve_grains(check)
            ]
            report = add_simulation_checks(
                assessment, stock_checks, gate.checked_models, gate.champion
            )
        results = [*report.checks, *gate.evaluate_checks(score_checks)]
        passed = all(result.passed for result in results)
        return replace(assessment, report=replace(report, checks=results, passed=passed))


def plan_gate(settings: Settings) -> GatePlan:
    """Parse the checks of `settings`, and raise each InputError that needs no data to detect."""
    if not settings.check and not settings.fail_on:
        raise InputError(
            "The gate has nothing to check.",
            "Give a limit, such as --check 'wape<=25%', or --fail-on CODE.",
        )
    checks = parse_checks(settings.check)
    validate_check_sections(checks, "gate", [None, "simulation"])
    if not settings.has_costs and any(check.metric_id == "total_cost" for check in checks):
        raise InputError("total_cost needs costs.", "Give --under-cost and --over-cost.")
    validate_finding_codes(settings.fail_on)
    _validate_comparison_options(settings, checks)
    slicings = [check.slice[0] for check in checks if check.slice and not check.is_on_band]
    metric_ids = [check.metric_id for check in checks if check.metric_id not in GATE_METRICS]
    return GatePlan(
        checks=checks,
        settings=replace(
            settings, by=[*settings.by, *slicings], metric=[*settings.metric, *metric_ids]
        ),
        additional_grains=[check.grain for check in checks if check.grain],
        baseline_report=_load_baseline(settings.against) if settings.against else None,
    )


def _load_baseline(source: str | Report) -> Report:
    """Return the report in `source`. Raises InputError if it is that of a failed gate."""
    report = serialization.load_scored_report(source)
    if report.passed is False:
        raise InputError(
            f"--against {format_source_name(source)} is the report of a failed gate, so a second "
            "run of the same forecast would pass.",
            "Give the report of the last release that passed, or one written by `fcaudit score`.",
        )
    return report


def _validate_no_model_set_aside(dataset: Dataset, settings: Settings) -> None:
    """Raise InputError if every model is judged, and one may be missing only for being too bad."""
    columns = [
        name for name, reason in dataset.rejected_models.items() if reason == OFF_LEVEL_REASON
    ]
    if columns and not settings.candidate:
        raise build_set_aside_error(dataset, columns)


def _validate_no_open_period(findings: Sequence[Finding]) -> None:
    """Raise InputError if `findings` has an open period that no option has settled.

    A collapse of sales looks the same, and a gate must not pass by leaving that out.
    """
    for finding in findings:
        if finding.code != "open-period" or not finding.evidence["left_out"]:
            continue
        message = (
            f"{finding.evidence['period']} seems to be unfinished (open-period): its actuals fall "
            "far short of the usual level."
        )
        if finding.evidence["as_of"] is None:
            raise InputError(
                message, "Leave it out with --where, or give --allow open-period if it is complete."
            )
        raise InputError(
            message,
            "Give --as-of with the last day that the actuals cover, or --allow open-period if the "
            "period is complete.",
            option_choices=[{"as_of": finding.evidence["as_of"]}],
        )


def _validate_comparison_options(settings: Settings, checks: Sequence[Check]) -> None:
    for check in checks:
        if check.is_significance_test and settings.champion is None:
            raise InputError(
                f"'{check.text}' needs both models on the same rows.", "Give --champion MODEL."
            )
        if check.is_change and (settings.champion is None) == (settings.against is None):
            raise InputError(
                f"'{check.text}' needs one thing to compare with.",
                "Give either --champion MODEL or --against REPORT.json.",
            )
    if settings.against and not any(check.is_change for check in checks):
        raise InputError(
            "--against is given, but no check compares with it.",
            "Add one, such as --check 'change(wape)<=0.5pp'.",
        )
