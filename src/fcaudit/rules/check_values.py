"""Computation of the value that a gate check compares with its limit."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from fcaudit.base.errors import InputError, format_choices_hint
from fcaudit.base.formatting import format_count
from fcaudit.data.tables import intersect_quantile_levels
from fcaudit.report.results import Report, Score
from fcaudit.rules.auditor import Auditor, UndefinedValueError
from fcaudit.rules.check import Check
from fcaudit.rules.comparability import find_matching_grain, validate_reports_comparable
from fcaudit.rules.lag_mix import (
    get_scores_by_lag,
    is_lag_mix_equal,
    is_mean_lag_equal,
    standardize_value,
)

# Values are rounded, so that float noise cannot fail a value that equals its limit.
SIGNIFICANT_DIGITS = 12


class CheckValue(NamedTuple):
    """The value of a check for one model at one grain."""

    value: float  # Compared with the limit.
    metric_value: float  # The model's metric, before abs(), change() and rounding.


@dataclass(frozen=True)
class Baseline:
    """The saved report that `--against` names, paired with the report of the current run."""

    path: str
    report: Report
    current_report: Report

    @property
    def shared_benchmarks(self) -> list[str]:
        """The benchmarks in both reports.

        The saved scores exclude the rows that these did not forecast, so current scores must too.
        """
        current_benchmarks = self.current_report.columns.benchmarks
        return [name for name in self.report.columns.benchmarks if name in current_benchmarks]

    def find_overall_score(self, model: str, grain: str) -> Score | None:
        """Return the saved overall score of `model` at `grain`, or None."""
        summary = find_matching_grain(self.report, grain)
        if summary is None:
            return None
        scores = self.report.select_scores(summary.grain)
        return next((score for score in scores if score.model == model), None)

    def get_metric_value(
        self, check: Check, model: str, grain: str, slice_key: dict[str, str]
    ) -> float:
        """Return the saved value of the metric of `check` for `model`, `grain` and `slice_key`.

        Raises InputError if the settings of the two reports differ, and UndefinedValueError if
        the value is missing or was computed on a subset of the model's rows.
        """
        extra_settings = check.metric_definition.depends_on
        if "band" in slice_key:
            extra_settings += ("bands",)
        validate_reports_comparable(
            self.current_report, "this audit", self.report, self.path, grain, extra_settings
        )
        self._validate_model_rows_complete(model)
        if [slice_key] == [{"lag": str(lag)} for lag in self.report.lags or ()]:
            slice_key = {}  # A report on one lag has no slices by lag.
        try:
            return _get_metric_value(
                self.report, check, model, self.resolve_grain(grain), slice_key
            )
        except UndefinedValueError as error:
            raise UndefinedValueError(f"In {self.path}: {error}") from None

    def resolve_grain(self, grain: str) -> str:
        """Return the saved report's name for `grain`."""
        summary = find_matching_grain(self.report, grain)
        return summary.grain if summary else grain

    def standardize_lag_mix(
        self,
        check: Check,
        report: Report,
        model: str,
        grain: str,
        slice_key: dict[str, str],
        operands: Sequence[float],
    ) -> float:
        """Return the value of `model` in `report` at `grain`, at the saved mix of lags.

        `operands` holds the current and the saved value of the metric of `check` in `slice_key`.
        Raises UndefinedValueError if the mixes differ and the value cannot be standardised.
        """
        value, saved_value = operands
        scores = get_scores_by_lag(report, model, grain)
        saved_scores = get_scores_by_lag(self.report, model, self.resolve_grain(grain))
        if len(scores) < 2 or len(saved_scores) < 2 or check.metric_id == "coverage":
            return value  # The check `comparable` fails if only one of them has several lags.
        if check.slice is None:
            result = standardize_value(check.metric_id, value, scores, saved_value, saved_scores)
            if result is not None:
                return result
        score, saved_score = (
            _get_slice_score(item, model, item_grain, slice_key)
            for item, item_grain in ((report, grain), (self.report, self.resolve_grain(grain)))
        )
        has_equal_mean = is_mean_lag_equal(score, saved_score, report.lags or [0])
        if has_equal_mean and is_lag_mix_equal(scores, saved_scores):
            return value
        raise UndefinedValueError(
            f"The mix of lags differs from that of {self.path}, and this figure cannot be "
            "reweighted. Check each lag with [lag=*], or score both on one lag with --where."
        )

    def validate_quantile_levels(self, check: Check, report: Report) -> None:
        """Raise UndefinedValueError if `check` uses quantile levels that differ in `report`."""
        if "shared levels" not in check.metric_definition.requirements:
            return
        levels = intersect_quantile_levels(report.columns.quantiles.values())
        saved_levels = intersect_quantile_levels(self.report.columns.quantiles.values())
        if levels != saved_levels:
            raise UndefinedValueError(f"{self.path} was scored on other quantile levels.")

    def validate_sample_counts(self, check: Check, model: str) -> None:
        """Raise InputError if `check` compares two CRPS of `model` with different expected values.

        They are comparable if both use the fair estimator, or neither does and the counts match.
        """
        if "samples" not in check.metric_definition.requirements:
            return
        counts = self.current_report.columns.sample_counts
        saved_counts = self.report.columns.sample_counts
        if model not in saved_counts:
            raise InputError(
                f"'{check.text}': {self.path} does not record the number of samples of {model}, "
                "on which CRPS depends.",
                "Save the --against report again with `fcaudit score`.",
            )
        is_fair, is_saved_fair = (len(set(item.values())) > 1 for item in (counts, saved_counts))
        if is_fair == is_saved_fair and (is_fair or counts[model] == saved_counts[model]):
            return
        raise InputError(
            f"'{check.text}': the CRPS of {model} comes from "
            f"{_describe_estimator(counts[model], is_fair)}, and in {self.path} from "
            f"{_describe_estimator(saved_counts[model], is_saved_fair)}.",
            "Put both releases in one table and compare them with --champion instead of --against, "
            "or score both with the same number of samples for every model.",
        )

    def _validate_model_rows_complete(self, model: str) -> None:
        """Raise UndefinedValueError if another model's gaps excluded saved rows of `model`."""
        model_coverage = self.report.coverage.get(model)
        if model_coverage is None or self.report.settings.get("missing_forecast") == "zero":
            return
        exempt_models = self.shared_benchmarks + self.report.partial_models
        for other_model, coverage in self.report.coverage.items():
            if coverage.volume < model_coverage.volume and other_model not in exempt_models:
                raise UndefinedValueError(
                    f"In {self.path}, {other_model}'s gaps took rows out of {model}'s score. "
                    f"Save it again with --forecast {model}."
                )


def _describe_estimator(sample_count: int, is_fair: bool) -> str:
    samples = format_count(sample_count, "sample")
    return f"the fair estimator on {samples}" if is_fair else samples


def compute_check_value(
    check: Check, models: Sequence[str], grain: str, auditor: Auditor, baseline: Baseline | None
) -> CheckValue:
    """Return the value of `check` for `models[0]` at `grain`, from the scores of `auditor`.

    A change is measured from the champion, `models[1]`, or from `baseline` if there is none.
    Raises UndefinedValueError if a required metric value is undefined.
    """
    model = models[0]
    uses_baseline = check.is_change and len(models) == 1
    required_models = list(models)
    if uses_baseline and baseline:
        required_models += baseline.shared_benchmarks
    if check.metric_definition.requires_reference and auditor.reference_model:
        required_models.append(auditor.reference_model)
    report = auditor.get_report(required_models)
    slice_key = auditor.resolve_slice(check, grain)
    operands = [_get_metric_value(report, check, name, grain, slice_key) for name in models]
    if uses_baseline:
        assert baseline is not None
        operands.append(baseline.get_metric_value(check, model, grain, slice_key))
        baseline.validate_quantile_levels(check, report)
        baseline.validate_sample_counts(check, model)
        if "lag" not in slice_key:
            operands[0] = baseline.standardize_lag_mix(
                check, report, model, grain, slice_key, operands
            )
    if check.is_change and check.metric_id == "accuracy" and operands[0] <= 0:
        raise UndefinedValueError(
            f"{model}'s accuracy is at its floor of 0%, which hides any change. Use change(wape)."
        )
    return CheckValue(value=_apply_functions(check, operands), metric_value=operands[0])


def _apply_functions(check: Check, operands: list[float]) -> float:
    """Apply `check.functions`, innermost first, and round relative to the size of `operands`.

    `operands` holds the model's value and, for change(), the value that it is compared with.
    """
    magnitude = max(map(abs, operands))
    for function in reversed(check.functions):
        if function == "abs":
            operands = [abs(operand) for operand in operands]
        elif check.is_relative:
            operands, magnitude = [_compute_percent_change(*operands)], 100.0
        else:
            operands = [operands[0] - operands[1]]
    min_magnitude = 1.0 if check.unit in ("percent", "points") else 1e-300
    exponent = math.floor(math.log10(max(magnitude, min_magnitude)))
    return round(operands[0], SIGNIFICANT_DIGITS - 1 - exponent)


def _compute_percent_change(value: float, base_value: float) -> float:
    if value and not base_value:
        raise UndefinedValueError(
            "The figure to compare with is zero, so the change in percent is undefined."
        )
    denominator = abs(base_value or 1)
    return 100 * value / denominator - 100 * base_value / denominator


def _get_metric_value(
    report: Report, check: Check, model: str, grain: str, slice_key: dict[str, str]
) -> float:
    """Return the metric of `check` from `report`, or raise UndefinedValueError with the reason."""
    metric_id = check.metric_id
    if model not in report.coverage:
        raise UndefinedValueError(f"There is no model {model}.")
    if metric_id == "coverage":
        return report.coverage[model].volume
    score = _get_slice_score(report, model, grain, slice_key)
    if metric_id == "zero_share":
        return 100 * score.zero_actuals / score.points
    value = score.values.get(metric_id)
    if value is None:
        reason = score.undefined.get(metric_id, "it was not computed")
        raise UndefinedValueError(f"{metric_id} is undefined: {reason}.")
    _validate_skipped_points(report, check, score)
    return value


def _get_slice_score(report: Report, model: str, grain: str, slice_key: dict[str, str]) -> Score:
    """Return the score for `slice_key`: an exact match, or else a unique case-insensitive one."""
    slice_column = next(iter(slice_key), None)
    scores = [score for score in report.select_scores(grain, slice_column) if score.model == model]
    matches = [score for score in scores if score.slice == slice_key]
    if not matches:
        folded_key = _normalize_slice_case(slice_key)
        matches = [score for score in scores if _normalize_slice_case(score.slice) == folded_key]
    if len(matches) == 1:
        return matches[0]
    if slice_column is None:
        raise UndefinedValueError(f"{model} forecast too little to have an overall score.")
    label = slice_key[slice_column]
    hint = format_choices_hint(label, [score.slice[slice_column] for score in scores], "slices")
    raise UndefinedValueError(f"No point has {slice_column}={label}. {hint}")


def _normalize_slice_case(slice_key: dict[str, str]) -> dict[str, str]:
    return {column: label.casefold() for column, label in slice_key.items()}


def _validate_skipped_points(report: Report, check: Check, score: Score) -> None:
    """Raise UndefinedValueError if `score` skips points in a way that could hide errors.

    That is the case if the points lack an input, or if RMSLE skips more than the negative actuals.
    """
    input_metric_id = check.metric_definition.missing_input_metric_id
    counted_metric_id = input_metric_id or check.metric_id
    skipped_count = score.skipped.get(counted_metric_id, 0)
    summary = next(summary for summary in report.grains if summary.grain == score.grain)
    has_missing_inputs = input_metric_id and skipped_count
    has_negative_forecasts = check.metric_id == "rmsle" and skipped_count > summary.negative_actuals
    if has_missing_inputs or has_negative_forecasts:
        raise UndefinedValueError(
            f"{check.metric_id} leaves out {skipped_count:,} of {score.model}'s points, "
            f"where {report.metrics[counted_metric_id].skips}."
        )
