"""Finding codes, constructors for findings, and the `--fail-on` option."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from fcaudit.base.errors import InputError, format_choices_hint
from fcaudit.base.formatting import format_list
from fcaudit.report.results import CheckResult, Finding, Report
from fcaudit.report.trend_codes import TREND_FINDING_CODES

SCREEN_FINDING_CODES = ("total-shift", "stale-forecast")
# The rules of `screen`, which `accept` can name as it does a finding.
ALERT_RULES = ("missing", "negative", "zero", "inactive", "level", "spike", "revision")
# In descending order of severity.
FINDING_CODES = (
    "open-period",
    *SCREEN_FINDING_CODES,
    "leakage",
    "unit-mismatch",
    "one-point-decides",
    "hidden-total",
    "unsold-periods",
    "columns-set-aside",
    "hidden-rows",
    "empty-model",
    "coverage-gap",
    "unforecast-series",
    "missing-weights",
    "missing-lead-times",
    "not-simulated",
    "timing-shift",
    "error-concentrated",
    "group-worsened",
    "stage-hurts",
    "one-sided-series",
    "unreachable-target",
    "zero-beats-model",
    "benchmark-wins",
    "crossed-quantiles",
    "rank-flip",
    "cost-flip",
    "stock-flip",
    "miscalibrated",
    "incoherent",
    "lead-time-flip",
    "biased",
    "nervous-forecast",
    "grain-flip",
    *TREND_FINDING_CODES,
    "overwritten-forecasts",
    "actuals-restated",
    "censored-zeros",
    "near-zero-actuals",
    "tail-dominates",
    "tail-hidden",
    "zeros-dropped",
    "negative-actuals",
    "too-close-to-call",
    "similar-ids",
    "folded-ids",
    "partial-periods",
)
# By code, the more specific finding that is reported in its place. --fail-on fails on both.
SUPERSEDING_CODES = {"leakage": "overwritten-forecasts", "biased": "unit-mismatch"}


class ModelFinding(NamedTuple):
    """A finding for one model. Those with an equal `group_key` are merged into one Finding."""

    message: str
    formatted_values: str  # Shown after the model's name when it is appended to another's message.
    evidence: dict[str, Any]
    group_key: object = None


def build_finding(
    code: str,
    message: str,
    evidence: Any,
    grain: str | None = None,
    models: Sequence[str] = (),
    is_warning: bool = True,
) -> Finding:
    """Return a Finding with severity "warning" if `is_warning`, and "info" otherwise.

    `grain` is None if it applies to every grain. `models` is empty if it is about the data.
    """
    return Finding(
        code=code,
        severity="warning" if is_warning else "info",
        grain=grain,
        models=list(models),
        message=message,
        evidence=evidence,
    )


def merge_model_findings(
    code: str,
    grain: str | None,
    findings_by_model: Mapping[str, ModelFinding],
    is_warning: bool = True,
) -> Iterator[Finding]:
    """Yield one Finding with `code` and `grain` for each `group_key` in `findings_by_model`.

    It has the message of the group's first model, followed by a list of the other models.
    """
    models_by_group: dict[object, list[str]] = {}
    for model, finding in findings_by_model.items():
        models_by_group.setdefault(finding.group_key, []).append(model)
    for models in models_by_group.values():
        message = findings_by_model[models[0]].message
        labels = [f"{model} ({findings_by_model[model].formatted_values})" for model in models[1:]]
        if labels:
            message += f" Also: {format_list(labels)}."
        evidence = {model: findings_by_model[model].evidence for model in models}
        yield build_finding(code, message, evidence, grain, models, is_warning)


def sort_by_severity(findings: Iterable[Finding]) -> list[Finding]:
    """Return `findings` with warnings first, and then in the order of FINDING_CODES."""
    return sorted(
        findings,
        key=lambda finding: (finding.severity != "warning", FINDING_CODES.index(finding.code)),
    )


def select_data_findings(findings: Iterable[Finding]) -> list[Finding]:
    """Return the `findings` that put the input in doubt, and not those that discuss scores."""
    codes = ("unit-mismatch", "timing-shift", "hidden-total", "one-point-decides")
    return [finding for finding in findings if finding.grain is None or finding.code in codes]


def build_boolean_check_result(
    name: str, model: str | None, grain: str | None, failure_reason: str | None
) -> CheckResult:
    """Return a result for check `name` with no value. It passes if `failure_reason` is None."""
    return CheckResult(
        check=name,
        model=model,
        grain=grain,
        value=None,
        limit=None,
        margin=None,
        unit=None,
        passed=failure_reason is None,
        reason=failure_reason,
        causes=[],
    )


def is_relevant_to_model(finding: Finding, model: str) -> bool:
    """Return whether `finding` names `model`, or names no model because it is about the data."""
    return not finding.models or model in finding.models


def evaluate_fail_on_codes(
    codes: Sequence[str], findings: Sequence[Finding], candidate: str | None
) -> list[CheckResult]:
    """Return a result for each distinct code in `codes`, which fails if it occurs in `findings`.

    If `candidate` is given, findings that name only other models are ignored. An accepted
    finding fails nothing, and its acceptance becomes the reason of the passed result.
    """
    if candidate is not None:
        findings = [finding for finding in findings if is_relevant_to_model(finding, candidate)]
    results = []
    for code in dict.fromkeys(codes):
        failing_codes = (code, SUPERSEDING_CODES.get(code))
        matches = [finding for finding in findings if finding.code in failing_codes]
        first_match = next((match for match in matches if not match.is_accepted(candidate)), None)
        grain = first_match.grain if first_match else None
        failure_reason = first_match.message if first_match else None
        result = build_boolean_check_result(f"no {code}", candidate, grain, failure_reason)
        if matches and result.passed:
            result = replace(result, reason=matches[0].describe_acceptance())
        results.append(result)
    return results


def validate_finding_codes(
    codes: Iterable[str], valid_codes: Iterable[str] = FINDING_CODES
) -> None:
    """Raise InputError for the first of `codes` that is not in `valid_codes`."""
    valid_codes = list(valid_codes)
    for code in codes:
        if code not in valid_codes:
            raise InputError(
                f"--fail-on: there is no finding '{code}' here.",
                format_choices_hint(code, valid_codes, "codes"),
            )


def validate_codes_reachable(codes: Iterable[str], report: Report) -> None:
    """Raise InputError if one of `codes` cannot occur with the data and settings of `report`.

    Such a code would pass `--fail-on` although its rule was never evaluated.
    """
    unmet_requirements = list(_iter_unmet_requirements(report))
    for code in codes:
        for requirement, dependent_codes in unmet_requirements:
            if code in dependent_codes:
                raise InputError(
                    f"--fail-on {code} can never fire here.", f"It needs {requirement}."
                )


def _iter_unmet_requirements(report: Report) -> Iterator[tuple[str, Sequence[str]]]:
    """Yield each requirement that `report` does not meet, with the codes that depend on it."""
    settings = report.settings
    finest_grain = max(report.grains, key=lambda summary: summary.series)
    periods = {
        score.slice["period"]
        for summary in report.grains
        for score in report.select_scores(summary.grain, "period")
    }
    if len(report.select_scores(finest_grain.grain)) < 2:
        yield (
            "two models to compare",
            ["rank-flip", "cost-flip", "lead-time-flip", "grain-flip", "too-close-to-call"],
        )
    if len(report.grains) < 2:
        yield "two --grain options", ["grain-flip"]
    if not settings["benchmark"]:
        yield "--benchmark", ["benchmark-wins"]
    if not settings["stockout"]:
        yield "--stockout", ["censored-zeros", "starving-shelves"]
    if not settings["stages"]:
        yield "--stages", ["stage-hurts"]
    if not settings["lead_time"]:
        yield "--lead-time", ["lead-time-flip", "missing-lead-times"]
    if all(score.values.get("churn") is None for score in report.scores):
        yield "periods forecast from several origins", ["nervous-forecast"]
    yield "`fcaudit screen`", SCREEN_FINDING_CODES
    yield "`fcaudit improve`", ["error-concentrated"]
    yield "`fcaudit simulate`", ["stock-flip", "not-simulated"]
    # The gate never computes the sections that these rules read.
    yield "`fcaudit review`", ["group-worsened", "one-sided-series", "unreachable-target"]
    if settings["under_cost"] is None:
        yield "--under-cost", ["cost-flip"]
    if not settings["weight"]:
        yield "--weight", ["missing-weights"]
    if not report.select_scores(finest_grain.grain, "level"):
        yield "a stacked hierarchy", ["incoherent"]
    if not report.columns.quantiles:
        yield "quantiles", ["crossed-quantiles", "miscalibrated"]
    if finest_grain.series < 2:
        yield "several series", ["tail-dominates", "tail-hidden", "tail-growing", "hidden-total"]
    if not report.columns.ids:
        yield "ids", ["similar-ids", "folded-ids"]
    if not (settings["actuals_from"] or settings["history"] or settings["attributes"]):
        yield "--actuals-from, --history or --attributes", ["folded-ids"]
    if not report.span:
        yield "periods", ["unsold-periods", "partial-periods"]
    if len(periods) < 2:
        yield "several periods", TREND_FINDING_CODES
