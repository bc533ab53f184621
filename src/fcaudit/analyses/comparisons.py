"""Each model's difference from the best, with an interval corrected for multiple comparisons."""

from collections.abc import Callable
from typing import Literal

from fcaudit.report.results import FLOAT_TOLERANCE, Comparison
from fcaudit.report.sections import Section
from fcaudit.scoring.paired_test import PairedDifference
from fcaudit.scoring.plan import ScoringPlan
from fcaudit.scoring.scores import GrainResult
from fcaudit.scoring.significance import count_comparisons, estimate_paired_differences

MEDIAN_METHOD = "none for a median"


def plan_analysis(plan: ScoringPlan) -> Callable[[GrainResult], Section]:
    """Return the builder of the comparisons section. It registers no sums in `plan`."""
    return _build_section


def _build_section(result: GrainResult) -> Section:
    ranking = result.summary.ranked_models
    comparisons = [
        _build_comparison(result, model, difference)
        for model, difference in zip(ranking[1:], _estimate_differences(result), strict=True)
    ]
    return Section("comparisons", comparisons)


def _estimate_differences(result: GrainResult) -> list[PairedDifference]:
    """Return the difference of each other model from the best, in the order of the ranking."""
    metric, ranking = result.plan.ranking_metric, result.summary.ranked_models
    if not ranking:
        return []
    if "points" not in metric.requirements:
        test_count = count_comparisons(len(result.plan.contexts))
        return estimate_paired_differences(result, metric, ranking, test_count)
    values = {
        score.model: score.values[metric.id] or 0.0 for score in result.scores if not score.slice
    }
    return [
        PairedDifference(values[model] - values[ranking[0]], method=MEDIAN_METHOD)
        for model in ranking[1:]
    ]


def _build_comparison(result: GrainResult, model: str, paired: PairedDifference) -> Comparison:
    ranking, gap = result.summary.ranked_models, paired.difference
    low, high = paired.low, paired.high
    verdict: Literal["clear", "too close", "tie", "unknown"]
    if abs(gap) <= FLOAT_TOLERANCE and (high is None or high <= FLOAT_TOLERANCE):
        verdict = "tie"
        gap = low = high = 0.0
    elif low is None:
        verdict = "unknown"
    elif low > FLOAT_TOLERANCE:
        verdict = "clear"
    else:
        verdict = "too close"
    return Comparison(
        grain=result.plan.grain.name,
        best=ranking[0],
        model=model,
        gap=gap,
        low=low,
        high=high,
        method=paired.method,
        verdict=verdict,
        metric=result.plan.ranking_metric.id,
    )
