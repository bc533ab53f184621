"""The checks that the gate adds to those with a limit, and those of `--fail-on`."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from fcaudit.base.formatting import format_share
from fcaudit.report.results import CheckResult, Coverage, Report
from fcaudit.rules.auditor import Auditor, UndefinedValueError
from fcaudit.rules.check import Check
from fcaudit.rules.check_values import Baseline
from fcaudit.rules.codes import (
    build_boolean_check_result,
    evaluate_fail_on_codes,
    is_relevant_to_model,
)
from fcaudit.rules.comparability import describe_row_mismatch
from fcaudit.settings.settings import Settings

WAPE_DEPENDENT_CODES = ("biased", "unit-mismatch", "zero-beats-model", "benchmark-wins")


def iter_model_reports(auditor: Auditor, model: str, benchmarks: Sequence[str]) -> Iterator[Report]:
    """Yield a report on all rows of `model`, then one on those shared with `benchmarks`.

    Stops at the first of these that would have no rows.
    """
    with suppress(UndefinedValueError):
        yield auditor.get_report([model])
        yield auditor.get_report([model, *benchmarks])


class ImplicitChecks:
    """Evaluates those checks for `checked_models` in `report`, with scores from `auditor`.

    `settings.candidate` must be a resolved model name. `baseline` is the `--against` report.
    """

    def __init__(
        self,
        report: Report,
        auditor: Auditor,
        settings: Settings,
        baseline: Baseline | None,
        checked_models: Sequence[str],
    ) -> None:
        self._report = report
        self._auditor = auditor
        self._settings = settings
        self._baseline = baseline
        self._checked_models = checked_models
        self._empty_models = report.columns.empty_models
        self._non_empty_checked_models = [
            model for model in checked_models if model not in self._empty_models
        ]

    def iter_coverage_failures(self) -> Iterator[CheckResult]:
        """Yield a failure for each model that covers less than 100% of the volume or of the rows.

        Rows count too, because a missing forecast on a zero actual can hide an over-forecast.
        """
        for model in self._checked_models:
            coverage = self._report.coverage.get(model, Coverage(rows=0.0, volume=0.0))
            if model not in self._empty_models and min(coverage.rows, coverage.volume) >= 100:
                continue
            if coverage.volume < 100:
                percent, measure = coverage.volume, "volume"
            else:
                percent, measure = coverage.rows, "rows"
            reason = (
                f"{model} leaves {format_share(100 - percent)} of the {measure} unforecast. "
                "A check such as 'coverage>=95%' allows gaps."
            )
            yield CheckResult(
                check="coverage>=100%",
                model=model,
                grain=None,
                value=percent,
                limit=100.0,
                margin=percent - 100,
                unit="percent",
                passed=False,
                reason=reason,
                causes=self._auditor.list_coverage_gaps(model),
            )

    def _iter_model_reports(self, model: str) -> Iterator[Report]:
        return iter_model_reports(self._auditor, model, self._report.columns.benchmarks)

    def evaluate_missing_weights(self) -> list[CheckResult]:
        """Return a failure if rows with non-zero volume were excluded for a missing weight."""
        if not self._settings.weight:
            return []
        findings = [
            finding
            for model in self._non_empty_checked_models
            for report in self._iter_model_reports(model)
            for finding in report.findings
            if finding.code == "missing-weights" and finding.evidence["units"]
        ]
        return evaluate_fail_on_codes(["missing-weights"], findings, None) if findings else []

    def evaluate_fail_on(self) -> list[CheckResult]:
        """Evaluate `--fail-on` on the overall report and on the reports of each checked model."""
        codes = self._settings.fail_on
        if not codes:
            return []
        findings = list(self._report.findings)
        for model in self._non_empty_checked_models:
            for report in self._iter_model_reports(model):
                findings += [
                    finding for finding in report.findings if is_relevant_to_model(finding, model)
                ]
        results = evaluate_fail_on_codes(codes, findings, self._settings.candidate)
        if any(summary.ranking["wape"] for summary in self._report.grains):
            return results
        reason = "WAPE is undefined, so this cannot be ruled out."
        return [
            replace(result, passed=False, reason=reason) if code in WAPE_DEPENDENT_CODES else result
            for code, result in zip(codes, results, strict=True)
        ]

    def iter_leakage_results(self) -> Iterator[CheckResult]:
        """Yield whether each model is free of leakage, unless an option names that finding."""
        if "leakage" in (*self._settings.allow, *self._settings.fail_on):
            return
        for model in self._non_empty_checked_models:
            report = next(self._iter_model_reports(model), self._report)
            failure_reasons = (
                f"{finding.message} --allow leakage accepts it."
                for finding in report.findings
                if finding.code == "leakage"
                and model in finding.models
                and not finding.is_accepted(model)
            )
            yield build_boolean_check_result("leakage", model, None, next(failure_reasons, None))

    def iter_comparability_results(self, checks: Sequence[Check]) -> Iterator[CheckResult]:
        """Yield whether the rows match the baseline's, at each grain that a change check uses."""
        baseline = self._baseline
        if baseline is None:
            return
        grains = dict.fromkeys(
            grain
            for check in checks
            if check.is_change
            for grain in self._auditor.resolve_grains(check)
        )
        for model in self._non_empty_checked_models:
            report = self._auditor.get_report([model, *baseline.shared_benchmarks])
            for grain in grains:
                score = next(score for score in report.select_scores(grain) if score.model == model)
                if baseline_score := baseline.find_overall_score(model, grain):
                    reason = describe_row_mismatch(report, score, baseline.report, baseline_score)
                else:
                    reason = f"The saved report has no score for {model}."
                yield build_boolean_check_result("comparable", model, grain, reason)
