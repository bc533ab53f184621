"""The bias that each metric rewards: the multiplier of a model's forecasts that minimizes it."""

import math
from collections.abc import Callable, Iterator
from itertools import batched

import polars as pl

from fcaudit.base.errors import InputError
from fcaudit.base.statistics import replace_non_finite
from fcaudit.data.columns import OVER_COST, UNDER_COST
from fcaudit.report.results import Incentive
from fcaudit.report.sections import Section
from fcaudit.scoring.expressions import (
    OVERFLOW_REASON,
    AggregateRegistry,
    MetricContext,
    get_root_columns,
)
from fcaudit.scoring.metrics.registry import CATALOGUE
from fcaudit.scoring.plan import ScoringPlan, evaluate_with_multipliers
from fcaudit.scoring.scores import GrainResult

ZERO_FORECAST_REASON = "every forecast that this metric sees is zero"
MAX_ROWS_FOR_FULL_SORT = 100_000
SAMPLE_SIZE = 20_000
# The share of the total weight that is kept on each side of the sample's minimum.
SAMPLE_MARGIN = 0.03


def plan_analysis(plan: ScoringPlan) -> Callable[[GrainResult], Section] | None:
    """Return the builder of the incentives section, or None for any other command.

    Raises InputError if `plan` has no point forecast.
    """
    if plan.command != "incentive":
        return None
    if not plan.point_contexts:
        raise InputError(
            f"`incentive` scales a point forecast, and {plan.rows.name} has none.",
            "Add one, or the median.",
        )
    return lambda result: Section("incentives", list(_iter_incentives(result)))


def _iter_incentives(result: GrainResult) -> Iterator[Incentive]:
    """A weighted median is not a sum, so this collects the points and uses new registries."""
    plan = result.plan
    metric_ids = ["mape", "wape", "rmse"]
    if plan.settings.has_costs:
        metric_ids.append("cost")
    contexts = [
        AggregateRegistry(plan.rows, plan.settings).create_context(context.model)
        for context in plan.point_contexts.values()
    ]
    points = _collect_points(result, contexts)
    optima = [
        (context.model, CATALOGUE[metric_id], _find_best_multiplier(points, context, metric_id))
        for context in contexts
        for metric_id in metric_ids
    ]
    # Four values for each optimum: its metric and the bias, before and after scaling.
    requests = [
        (model, applied_multiplier, evaluated_metric)
        for model, metric, multiplier in optima
        for evaluated_metric in (metric, CATALOGUE["bias"])
        for applied_multiplier in (1.0, 1.0 if multiplier is None else multiplier)
    ]
    value_groups = batched(evaluate_with_multipliers(plan, points, requests), 4, strict=True)
    for (model, metric, multiplier), values in zip(optima, value_groups, strict=True):
        before, after, bias_before, bias_after = map(replace_non_finite, values)
        undefined_reason = None
        if any(value and not math.isfinite(value) for value in (multiplier, *values)):
            undefined_reason = OVERFLOW_REASON
        elif before is None:
            undefined_reason = metric.undefined_reason
        elif multiplier is None:
            undefined_reason = ZERO_FORECAST_REASON
        if undefined_reason:
            multiplier = after = bias_after = None
        yield Incentive(
            grain=plan.grain.name,
            model=model.name,
            metric=metric.id,
            multiplier=multiplier,
            before=before,
            after=after,
            bias_before=bias_before,
            bias_after=bias_after,
            undefined=undefined_reason,
        )


def _collect_points(result: GrainResult, contexts: list[MetricContext]) -> pl.DataFrame:
    columns = {column for context in contexts for column in _list_input_columns(context)}
    return result.points.build_frame().select(sorted(columns)).collect()


def _list_input_columns(context: MetricContext) -> list[str]:
    """Return the columns of the points that `context` and the cost metric read."""
    columns = get_root_columns([context.actual, context.forecast, *context.unweighted_values])
    if context.settings.has_costs:
        columns |= {UNDER_COST, OVER_COST}
    return sorted(columns)


def _find_best_multiplier(
    all_points: pl.DataFrame, context: MetricContext, metric_id: str
) -> float | None:
    """Return the non-negative multiplier that minimizes the metric, or None if it has no effect."""
    points = all_points[_list_input_columns(context)].lazy()
    actual, forecast = context.actual, context.forecast
    if metric_id == "rmse":
        sums = points.select(numerator=(forecast * actual).sum(), denominator=(forecast**2).sum())
        numerator, denominator = sums.collect().row(0)
        return max(numerator / denominator, 0.0) if denominator else None
    if metric_id == "cost":
        actual, forecast = context.unweighted_values
    # Each point's loss is piecewise linear in the multiplier, with one breakpoint at
    # actual / forecast. Its slope is -left_slope before that, and +right_slope after it.
    magnitude, is_included = forecast.abs(), forecast != 0
    left_slope = right_slope = magnitude
    if metric_id == "mape":
        left_slope = right_slope = magnitude / context.volume
        is_included &= ~context.is_small_actual
    elif metric_id == "cost":
        under_cost, over_cost = pl.col(UNDER_COST), pl.col(OVER_COST)
        left_slope = magnitude * pl.when(forecast > 0).then(under_cost).otherwise(over_cost)
        right_slope = magnitude * pl.when(forecast > 0).then(over_cost).otherwise(under_cost)
        is_included &= under_cost + over_cost > 0
    breakpoints = (
        context.registry.point_level.add_subexpression_columns(points)
        .filter(is_included)
        .select(ratio=actual / forecast, left_slope=left_slope, weight=left_slope + right_slope)
        .collect()
    )
    if breakpoints.is_empty():
        return None
    target_weight = float(breakpoints["left_slope"].sum())
    return _minimize_loss(breakpoints.select("ratio", "weight"), target_weight)


def _minimize_loss(breakpoints: pl.DataFrame, target_weight: float) -> float:
    """Return the ratio at which the cumulative weight of `breakpoints` reaches `target_weight`.

    The slope of the loss starts at -`target_weight` and rises by each weight, so it is zero there.
    If the minimum is an interval, the result is its value nearest to 1.
    """
    tolerance = 1e-12 * float(breakpoints["weight"].sum())
    if breakpoints.height > MAX_ROWS_FOR_FULL_SORT:
        breakpoints = _prune_breakpoints(breakpoints, target_weight)
    breakpoints = breakpoints.sort("ratio")
    ratios, cumulative_weights = breakpoints["ratio"], breakpoints["weight"].cum_sum()
    last_index = breakpoints.height - 1
    low, high = 0.0, float("inf")
    if target_weight > tolerance:
        low = ratios[min(cumulative_weights.search_sorted(target_weight - tolerance), last_index)]
    high_index = cumulative_weights.search_sorted(target_weight + tolerance, side="right")
    if high_index <= last_index:
        high = ratios[high_index]
    return float(max(min(max(1.0, low), high), 0.0))


def _prune_breakpoints(breakpoints: pl.DataFrame, target_weight: float) -> pl.DataFrame:
    """Return fewer breakpoints with the same minimum, so that sorting them is cheap.

    A sample gives a range for the minimum. Breakpoints below it are merged, and those above it are
    dropped. If the range does not contain the minimum, all of `breakpoints` are returned.
    """
    sample = breakpoints.gather_every(breakpoints.height // SAMPLE_SIZE).sort("ratio")
    cumulative_shares = sample["weight"].cum_sum() / sample["weight"].sum()
    target_share = target_weight / float(breakpoints["weight"].sum())
    low, high = (
        sample["ratio"][min(cumulative_shares.search_sorted(share), sample.height - 1)]
        for share in (target_share - SAMPLE_MARGIN, target_share + SAMPLE_MARGIN)
    )
    ratio, weight = pl.col("ratio"), pl.col("weight")
    weight_below_low, weight_up_to_high = breakpoints.select(
        below_low=(weight * (ratio < low)).sum(), up_to_high=(weight * (ratio <= high)).sum()
    ).row(0)
    if not weight_below_low * (1 + 1e-9) < target_weight < weight_up_to_high * (1 - 1e-9):
        return breakpoints
    merged_row = pl.DataFrame({"ratio": [float("-inf")], "weight": [weight_below_low]})
    return pl.concat([merged_row, breakpoints.filter(ratio.is_between(low, high))])
