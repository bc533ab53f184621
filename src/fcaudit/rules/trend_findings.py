"""Findings and verdicts on metrics over time, for both `trend` and `score --by period`."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from fcaudit.base.formatting import format_bias, format_number
from fcaudit.report.results import Finding
from fcaudit.report.trends import TrendSegment, TrendVerdict
from fcaudit.rules.codes import ModelFinding, build_finding, merge_model_findings
from fcaudit.rules.trend_history import (
    MIN_RELATIVE_CHANGE,
    POINT_WEIGHTED_FIELDS,
    VOLUME_WEIGHTED_FIELDS,
    ChangeEstimate,
    History,
    Observation,
    compute_field_mean,
    describe_lags,
    estimate_change,
    format_period_range,
)

# In percentage points.
MIN_SHARE_INCREASE = 5.0  # In the share of zero actuals or of tail points.
MIN_STOCKOUT_INCREASE = 2.0
MIN_BIAS_DRIFT = 5.0
MIN_COVERAGE_DECREASE = 5.0
MIN_RELATIVE_IMPROVEMENT = 0.05  # As a fraction of the early mean.

SEGMENT_FIELDS = (
    *VOLUME_WEIGHTED_FIELDS,
    *POINT_WEIGHTED_FIELDS,
    *("volume", "coverage", "churn", "revision_gain", "lead_time_wape", "safety_stock"),
)


class Changes(dict[str, ChangeEstimate]):
    """The changes in `history` by field of TrendPoint, each estimated on first access."""

    def __init__(self, history: History) -> None:
        self.history = history

    def __missing__(self, field: str) -> ChangeEstimate:
        self[field] = estimate_change(self.history, field)
        return self[field]


def iter_trend_findings(histories: Sequence[History]) -> Iterator[Finding]:
    """Yield the findings for each of `histories`."""
    findings_by_code_and_grain: dict[tuple[str, str], dict[str, ModelFinding]] = {}
    for history in histories:
        point = history.observations[0].point
        for code, finding in _iter_model_findings(point.model, Changes(history)):
            findings_by_code_and_grain.setdefault((code, point.grain), {})[point.model] = finding
    for (code, grain), findings_by_model in findings_by_code_and_grain.items():
        if code == "zeros-growing":
            # This finding is about the data, so it names no model.
            message = next(iter(findings_by_model.values())).message
            evidence = {model: finding.evidence for model, finding in findings_by_model.items()}
            yield build_finding(code, message, evidence, grain)
        else:
            is_warning = code != "error-falling"
            yield from merge_model_findings(code, grain, findings_by_model, is_warning)


def build_trend_verdict(history: History) -> TrendVerdict:
    """Return the verdict on the WAPE of `history`."""
    point, changes = history.observations[0].point, Changes(history)
    wape = changes["wape"]
    if not wape.late:
        return TrendVerdict(point.grain, point.model, "no clear change", early=None, late=None)
    verdict = TrendVerdict(
        grain=point.grain,
        model=point.model,
        verdict="no clear change",
        early=wape.early_mean,
        late=wape.late_mean,
        before=_build_segment(wape.early),
        after=_build_segment(wape.late),
        lags=history.fixed_lags,
    )
    codes = {code for code, _ in _iter_wape_change_findings(point.model, changes)}
    if "error-rising" in codes:
        return replace(verdict, verdict="worse", since=wape.since)
    if "error-falling" in codes:
        return replace(verdict, verdict="better", since=wape.since)
    if "level-shift" in codes:
        return replace(verdict, reason="WAPE fell only because volume rose.")
    return verdict


def _build_segment(observations: Sequence[Observation]) -> TrendSegment:
    return TrendSegment(
        period=format_period_range(observations),
        reports=[observation.point.source for observation in observations],
        means={field: compute_field_mean(observations, field) for field in SEGMENT_FIELDS},
    )


def _build_model_finding(
    message: str,
    values_text: str,
    changes: Changes,
    fields: Sequence[str],
    group_key: object = None,
) -> ModelFinding:
    """Return a finding with evidence for `fields`. The first of them dates the change."""
    change, lags = changes[fields[0]], changes.history.fixed_lags
    scope = f"{format_period_range(change.late)} against {format_period_range(change.early)}"
    if lags and fields[0] != "coverage":
        scope += f", {describe_lags(lags)}"
    evidence: dict[str, Any] = {
        field: {
            "early": changes[field].early_mean,
            "late": changes[field].late_mean,
            "since": changes[field].since,
        }
        for field in fields
    }
    return ModelFinding(
        f"{message} The change dates from {change.since}, and the figures are for {scope}.",
        f"{values_text} since {change.since}",
        evidence,
        group_key,
    )


def _iter_model_findings(model: str, changes: Changes) -> Iterator[tuple[str, ModelFinding]]:
    """Yield the code and the finding of each rule that applies to the `changes` of `model`."""
    if finding := _detect_growing_zero_share(changes):
        yield "zeros-growing", finding
    if finding := _detect_growing_tail_share(model, changes):
        yield "tail-growing", finding
    yield from _iter_wape_change_findings(model, changes)
    if finding := _detect_improvement_with_stockouts(model, changes):
        yield "starving-shelves", finding
    if finding := _detect_bias_drift(model, changes):
        yield "drifting-bias", finding
    if finding := _detect_falling_coverage(model, changes) or _detect_shrinkage(model, changes):
        yield "coverage-falling", finding


def _detect_falling_coverage(model: str, changes: Changes) -> ModelFinding | None:
    coverage = changes["coverage"]
    if coverage.absolute_change <= -MIN_COVERAGE_DECREASE:
        message = (
            f"{model}'s coverage fell {coverage} of the volume, and its error counts only what it "
            "forecast. Look for series that have no forecast."
        )
        return _build_model_finding(message, str(coverage), changes, ["coverage"])
    return None


def _detect_shrinkage(model: str, changes: Changes) -> ModelFinding | None:
    history = changes.history
    if history.shrinkage is None:
        return None
    point, reason = history.since_shrinkage[0].point, history.shrinkage.reason
    message = (
        f"{model} is scored on fewer rows since the report for {point.period}, which can make its "
        f"error look better. {reason} Look for series and rows that the table has lost."
    )
    evidence = {"since": point.period, "report": point.source, "reason": reason}
    return ModelFinding(message, f"since {point.period}", evidence, group_key=reason)


def _detect_growing_zero_share(changes: Changes) -> ModelFinding | None:
    zero_share = changes["zero_share"]
    if zero_share.absolute_change >= MIN_SHARE_INCREASE:
        message = (
            f"Zero actuals rose {zero_share} of the points, and MAPE skips them all. "
            "Look for series that have paused or ended."
        )
        return _build_model_finding(message, str(zero_share), changes, ["zero_share"])
    return None


def _detect_growing_tail_share(model: str, changes: Changes) -> ModelFinding | None:
    wape, mape, tail_share = changes["wape"], changes["mape"], changes["tail_share"]
    if (
        tail_share.absolute_change >= MIN_SHARE_INCREASE
        and mape.relative_change >= MIN_RELATIVE_CHANGE
        and wape.relative_change < mape.relative_change / 2
    ):
        message = (
            f"{model}'s MAPE rose {mape} as the low bands grew {tail_share} of the points, "
            f"while WAPE went {wape}. The catalogue's mix has changed, so track accuracy by band."
        )
        return _build_model_finding(message, str(mape), changes, ["mape", "wape", "tail_share"])
    return None


def _iter_wape_change_findings(model: str, changes: Changes) -> Iterator[tuple[str, ModelFinding]]:
    """Yield at most one of level-shift, error-rising and error-falling, with its code."""
    wape, mae = changes["wape"], changes["mae"]
    has_wape_fallen = wape.relative_change <= -MIN_RELATIVE_CHANGE
    if (
        has_wape_fallen
        and changes["volume_per_point"].relative_change >= MIN_RELATIVE_CHANGE
        and mae.late_mean >= (1 - MIN_RELATIVE_IMPROVEMENT) * mae.early_mean
    ):
        message = (
            f"{model}'s WAPE fell {wape} only because volume rose: "
            f"MAE went from {format_number(mae.early_mean)} to {format_number(mae.late_mean)}. "
            "Do not report it as a better forecast."
        )
        fields = ["wape", "mae", "volume_per_point"]
        yield "level-shift", _build_model_finding(message, str(wape), changes, fields)
    elif wape.relative_change >= MIN_RELATIVE_CHANGE:
        message = (
            f"{model}'s WAPE rose {wape}. Find the series behind it with `fcaudit score --top 10`."
        )
        yield "error-rising", _build_model_finding(message, str(wape), changes, ["wape"])
    elif has_wape_fallen:
        message = f"{model}'s WAPE fell {wape}."
        yield "error-falling", _build_model_finding(message, str(wape), changes, ["wape"])


def _detect_improvement_with_stockouts(model: str, changes: Changes) -> ModelFinding | None:
    metric_id = min(("wape", "mape"), key=lambda field: changes[field].relative_change)
    error, stockout_rate = changes[metric_id], changes["stockout_rate"]
    if (
        stockout_rate.absolute_change >= MIN_STOCKOUT_INCREASE
        and error.relative_change <= -MIN_RELATIVE_IMPROVEMENT
    ):
        message = (
            f"{model}'s {metric_id.upper()} improved {error} while stock-outs rose "
            f"{stockout_rate}. A low forecast may be capping the sales that it is scored on, "
            "so check its bias on rows in stock."
        )
        fields = [metric_id, "stockout_rate"]
        return _build_model_finding(message, str(error), changes, fields, group_key=metric_id)
    return None


def _detect_bias_drift(model: str, changes: Changes) -> ModelFinding | None:
    bias = changes["bias"]
    is_away_from_zero = abs(bias.late_mean) >= max(MIN_BIAS_DRIFT, abs(bias.early_mean))
    if abs(bias.absolute_change) >= MIN_BIAS_DRIFT and is_away_from_zero:
        values_text = f"to {format_bias(bias.late_mean)}"
        message = (
            f"{model}'s bias drifted from {format_bias(bias.early_mean)} {values_text}. "
            "Refit it on recent data."
        )
        return _build_model_finding(message, values_text, changes, ["bias"], bias.late_mean > 0)
    return None
