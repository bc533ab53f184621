"""The workflow of `improve`, and the tested advice in the reports of other commands."""

from dataclasses import replace

import polars as pl

from fcaudit.analyses.improvement.adjusted_table import build_adjusted_table
from fcaudit.analyses.improvement.advice import build_advice
from fcaudit.analyses.improvement.choices import is_clear_gain
from fcaudit.analyses.improvement.points import ReplayPoints, TooFewOriginsError
from fcaudit.analyses.improvement.replay import Replay
from fcaudit.base import formatting, names
from fcaudit.base.errors import InputError
from fcaudit.report.results import Finding, Report
from fcaudit.rules.accepted_findings import finalize_findings
from fcaudit.rules.codes import select_data_findings
from fcaudit.scoring.scores import GrainResult
from fcaudit.settings.settings import Settings
from fcaudit.workflow.assessment import Assessment

# Above this, the replay would slow a plain audit, so its report only points to `improve`.
MAX_ADVISED_ROW_COUNT = 200_000


def run_improve(assessment: Assessment, settings: Settings) -> tuple[Report, pl.DataFrame | None]:
    """Return the report of `assessment` with the remedies, and the table of --adjusted or None."""
    report = replace(assessment.report, findings=select_data_findings(assessment.report.findings))
    adjusted_table = None
    for grain, result in assessment.results_by_grain.items():
        result.plan.rows.frame.executor.start_stage(f"Replaying {grain}")
        models = list(result.plan.point_contexts)
        if not models:
            raise InputError(
                f"No model has a point forecast at {grain}.", "Add one, or the median."
            )
        candidate = settings.candidate or report.get_primary_model(grain)
        points = ReplayPoints(
            result, names.resolve_name(candidate, models, "--candidate", "models")
        )
        advice = build_advice(points)
        report = advice.outcome.add_to_report(report, grain)
        if settings.adjusted and adjusted_table is None:
            adjusted_table = build_adjusted_table(advice)
    return finalize_findings(report, settings), adjusted_table


def add_tested_advice(assessment: Assessment) -> Report:
    """Return the report of `assessment`, in which `biased` says whether a correction had helped."""
    findings = list(assessment.report.findings)
    for index, finding in enumerate(findings):
        if finding.code == "biased" and finding.grain:
            advice = _describe_correction(finding, assessment.results_by_grain[finding.grain])
            findings[index] = replace(finding, message=finding.message + advice)
    return replace(assessment.report, findings=findings)


def _describe_correction(finding: Finding, result: GrainResult) -> str:
    plan, model = result.plan, finding.models[0]
    can_replay = plan.rows.timeline and plan.grain.period.name != "all"
    if not can_replay or plan.ranking_metric.id != "wape" or plan.settings.average != "pooled":
        return ""
    if plan.rows.row_count > MAX_ADVISED_ROW_COUNT:
        return " `fcaudit improve` tests whether a correction would have helped."
    points = ReplayPoints(result, model)
    try:
        replay = Replay(points, [points.build_overall_partition()])
    except TooFewOriginsError:
        return ""
    record = next(replay.iter_records("scale_total"), None)
    if record is None or not is_clear_gain(record):
        return ""
    return (
        f" Correct the level of {model}: done at each origin, that would have taken "
        f"{formatting.format_difference(record['gain'])} points off WAPE."
    )
