"""Evaluation of gate checks. The gate fails closed: a check with an undefined value fails."""

import operator
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from fcaudit.base.errors import InputError, format_choices_hint
from fcaudit.base.formatting import format_difference, format_percent, format_share
from fcaudit.report.results import FLOAT_TOLERANCE, CheckResult, Offender, Report
from fcaudit.rules.auditor import Auditor, UndefinedValueError
from fcaudit.rules.check import Check
from fcaudit.rules.check_values import SIGNIFICANT_DIGITS, Baseline, CheckValue, compute_check_value
from fcaudit.rules.checks import (
    DEFAULT_LEFT_OUT_CHECK,
    DEFAULT_UNSOLD_FORECAST_CHECK,
    TABLE_LEVEL_METRIC_IDS,
    WILDCARD,
    parse_checks,
)
from fcaudit.rules.implicit_checks import ImplicitChecks, iter_model_reports
from fcaudit.rules.parent_checks import derive_parent_checks, iter_parent_failures
from fcaudit.scoring.significance import count_comparisons
from fcaudit.settings.settings import Settings, format_source_name

COMPARISON_OPERATORS = {"<=": operator.le, "<": operator.lt, ">=": operator.ge, ">": operator.gt}


class Gate:
    """Evaluates checks on `report`, and requests scores on other row sets from `auditor`.

    `baseline_report` is the report at `settings.against`. Raises InputError if the candidate or
    the champion in `settings` is unknown, or if they are the same model.
    """

    def __init__(
        self, report: Report, auditor: Auditor, settings: Settings, baseline_report: Report | None
    ) -> None:
        self._report = report
        self._auditor = auditor
        self._settings = settings
        self._baseline: Baseline | None = None
        if baseline_report:
            self._baseline = Baseline(
                path=format_source_name(settings.against),
                report=baseline_report,
                current_report=report,
            )
        self._empty_models = report.columns.empty_models
        self._has_change_check = False
        self._candidate = self._resolve_model_name(settings.candidate, "--candidate")
        self.champion = self._resolve_model_name(settings.champion, "--champion")
        if self.champion and self.champion == self._candidate:
            raise InputError(
                "--candidate and --champion name the same model.",
                f"Set one of them to a model other than '{self.champion}'.",
            )
        self.checked_models = self._select_checked_models()
        self._non_empty_checked_models = [
            model for model in self.checked_models if model not in self._empty_models
        ]

    def evaluate_checks(self, checks: Sequence[Check]) -> list[CheckResult]:
        """Return the results of `checks`, followed by those of `--fail-on` and the implicit checks.

        The implicit checks cover excluded rows, unsold series, coverage, parent series, missing
        weights, leakage, and whether the rows are comparable with those of the baseline report.
        """
        self._has_change_check = any(check.is_change for check in checks)
        if not any(check.metric_id == "left_out" for check in checks):
            checks = [*checks, *parse_checks([DEFAULT_LEFT_OUT_CHECK])]
        results: list[CheckResult] = []
        for check in checks:
            if check.metric_id == "unsold_forecast":
                results += self._iter_unsold_forecast_results(check, checks)
            else:
                results += self._iter_check_results(check)
        if not any(check.metric_id == "unsold_forecast" for check in checks):
            (default_check,) = parse_checks([DEFAULT_UNSOLD_FORECAST_CHECK])
            unsold_results = self._iter_unsold_forecast_results(default_check, checks)
            results += [result for result in unsold_results if not result.passed]
        settings = replace(self._settings, candidate=self._candidate)
        implicit_checks = ImplicitChecks(
            self._report, self._auditor, settings, self._baseline, self.checked_models
        )
        if not any(check.is_minimum_coverage for check in checks):
            results += implicit_checks.iter_coverage_failures()
        results += self._iter_parent_results(checks)
        results += implicit_checks.evaluate_missing_weights()
        results += implicit_checks.evaluate_fail_on()
        results += implicit_checks.iter_leakage_results()
        results += implicit_checks.iter_comparability_results(checks)
        return results

    def _resolve_model_name(self, name: str | None, option: str) -> str | None:
        """Return the model that `name` matches: exactly, or else uniquely when case is ignored."""
        models = self._report.columns.models + self._empty_models
        if name is None or name in models:
            return name
        matches = [model for model in models if model.casefold() == name.casefold()]
        if len(matches) != 1:
            raise InputError(
                f"{option}: there is no model '{name}'.",
                format_choices_hint(name, models, "models"),
            )
        return matches[0]

    def _select_checked_models(self) -> list[str]:
        if self._candidate:
            return [self._candidate]
        columns = self._report.columns
        non_benchmarks = [model for model in columns.models if model not in columns.benchmarks]
        return (non_benchmarks or columns.models) + self._empty_models

    def _iter_check_results(self, check: Check) -> Iterator[CheckResult]:
        """Yield the result of `check` for each grain and model that it applies to."""
        models = self.checked_models
        if check.is_change:
            models = [model for model in models if model != self.champion]
        if not models:
            raise InputError(
                f"'{check.text}' has no model to compare with the champion.",
                "Check --champion and --forecast.",
            )
        grains = self._auditor.resolve_grains(check)
        if check.metric_id in TABLE_LEVEL_METRIC_IDS:
            grains = grains[:1]
        for grain in grains:
            for model in models:
                for slice_check in self._expand_wildcard(check, model, grain):
                    yield self._evaluate_check(slice_check, model, grain)

    def _expand_wildcard(self, check: Check, model: str, grain: str) -> list[Check]:
        """Return a copy of `check` for each slice that its wildcard matches, or else `check`.

        The slices of the baseline report count too, so that a slice cannot pass by its absence.
        """
        if check.slice is None or check.slice[1] != WILDCARD:
            return [check]
        (slicing,) = self._auditor.resolve_slice(check, grain)
        scores = self._report.select_scores(grain, slicing)
        if model not in self._empty_models:
            reports = iter_model_reports(self._auditor, model, self._report.columns.benchmarks)
            report = next(reports, self._report)
            scores += report.select_scores(grain, slicing)
        if check.is_change and self._baseline:
            saved_grain = self._baseline.resolve_grain(grain)
            scores += self._baseline.report.select_scores(saved_grain, slicing)
        labels = dict.fromkeys(score.slice[slicing] for score in scores)
        return [check.restrict_to_slice(check.slice[0], label) for label in labels] or [check]

    def _iter_unsold_forecast_results(
        self, limit_check: Check, checks: Sequence[Check]
    ) -> Iterator[CheckResult]:
        """Yield `limit_check` for each model, on the one of `checks` that skips most forecast."""
        for model in self._non_empty_checked_models:
            percent, causes, check_text = 0.0, list[Offender](), ""
            for check, grain in self._iter_scopes(checks, model):
                with suppress(UndefinedValueError):  # `check` itself then fails.
                    measurement = self._auditor.measure_unsold_forecast(check, grain, model)
                    if measurement[0] > percent:
                        (percent, causes), check_text = measurement, check.text
            value = round(percent, SIGNIFICANT_DIGITS - 2)
            result = _compare_with_limit(limit_check, model, "", value)
            if not result.passed:
                reason = (
                    f"{check_text} skips series that sold nothing, and {model}'s excess forecast "
                    f"for them is {format_percent(percent)} of all sales. Correct those forecasts, "
                    "or set another limit on unsold_forecast."
                )
                result = replace(result, reason=reason, causes=causes)
            yield result

    def _iter_scopes(self, checks: Sequence[Check], model: str) -> Iterator[tuple[Check, str]]:
        """Yield each of `checks` on one slice of `model`, with each grain that it applies to."""
        for check in checks:
            for grain in self._auditor.resolve_grains(check):
                for slice_check in self._expand_wildcard(check, model, grain):
                    yield slice_check, grain

    def _iter_parent_results(self, checks: Sequence[Check]) -> Iterator[CheckResult]:
        """Yield the results of `checks` on the parent series of a stacked hierarchy."""
        parent_checks = derive_parent_checks(checks, self._auditor.parent_levels)
        for check in parent_checks:
            yield from self._iter_check_results(check)
        for model in self._non_empty_checked_models:
            yield from iter_parent_failures(
                self._auditor, model, checks, has_parent_checks=bool(parent_checks)
            )

    def _evaluate_check(self, check: Check, model: str, grain: str) -> CheckResult:
        models = [model]
        if check.is_change and self.champion:
            models.append(self.champion)
        try:
            if check.is_significance_test:
                return self._evaluate_significance_test(check, models, grain)
            value, metric_value = self._compute_value(check, models, grain)
        except UndefinedValueError as error:
            return _build_check_result(check, model, grain, passed=False, reason=str(error))
        result = _compare_with_limit(check, model, grain, value)
        if result.passed:
            return result
        if check.metric_id == "left_out":
            return replace(result, reason=self._describe_left_out_failure(model, value))
        return replace(result, causes=self._find_failure_causes(check, models, grain, metric_value))

    def _evaluate_significance_test(
        self, check: Check, models: list[str], grain: str
    ) -> CheckResult:
        # This raises UndefinedValueError unless the metric is defined for both models.
        self._compute_value(replace(check, functions=("change",)), models, grain)
        model, champion = models
        test_count = count_comparisons(len(self._report.select_scores(grain)))
        difference, lower_bound = self._auditor.estimate_paired_difference(
            check, grain, models, test_count
        )
        passed = lower_bound is not None and lower_bound > FLOAT_TOLERANCE
        reason = None
        if not passed:
            if lower_bound is None:
                uncertainty = "there is too little data to rule out chance"
            else:
                uncertainty = f"it could be as little as {format_difference(lower_bound)}"
            reason = (
                f"The lead over {champion} is {format_difference(difference)}, and {uncertainty}."
            )
        return _build_check_result(
            check, model, grain, passed=passed, value=difference, margin=lower_bound, reason=reason
        )

    def _compute_value(self, check: Check, models: list[str], grain: str) -> CheckValue:
        """Return the value of `check` for `models[0]`, or raise UndefinedValueError."""
        for model in models:
            if model in self._empty_models:
                raise UndefinedValueError(f"{model} has no values at all.")
        if check.metric_id != "left_out":
            return compute_check_value(check, models, grain, self._auditor, self._baseline)
        champion = None
        if self._has_change_check and self.champion not in (models[0], *self._empty_models):
            champion = self.champion
        percent = self._auditor.compute_left_out_percent(models[0], champion)
        return CheckValue(value=round(percent, SIGNIFICANT_DIGITS - 2), metric_value=percent)

    def _describe_left_out_failure(self, model: str, percent: float) -> str:
        required_values = "an actual, a date or an origin"
        if self.champion:
            required_values = "an actual, a date, an origin or the champion"
        return (
            f"{format_share(percent)} of {model}'s rows or forecast volume could not be checked, "
            f"for want of {required_values}, or as hindsight. "
            "Fill the gaps, or set another limit on left_out."
        )

    def _find_failure_causes(
        self, check: Check, models: list[str], grain: str, metric_value: float
    ) -> list[Offender]:
        if check.is_change and len(models) == 1:
            return []  # A baseline report has no values by series.
        if check.metric_id in TABLE_LEVEL_METRIC_IDS:
            return self._auditor.list_coverage_gaps(models[0])
        return self._auditor.find_top_contributors(check, grain, models, metric_value)


def _compare_with_limit(check: Check, model: str, grain: str, value: float) -> CheckResult:
    passed = COMPARISON_OPERATORS[check.operator](value, check.limit)
    margin = check.limit - value if check.is_upper_bound else value - check.limit
    return _build_check_result(check, model, grain, passed=passed, value=value, margin=margin)


def _build_check_result(
    check: Check,
    model: str,
    grain: str,
    *,
    passed: bool,
    value: float | None = None,
    margin: float | None = None,
    reason: str | None = None,
) -> CheckResult:
    return CheckResult(
        check=check.text,
        model=model,
        grain=None if check.metric_id in TABLE_LEVEL_METRIC_IDS else grain,
        value=value,
        limit=check.limit,
        margin=margin,
        unit=check.unit,
        passed=passed,
        reason=reason,
        causes=[],
    )
