"""The paired test, applied to two models' scores: overall or in slices, and in any metric."""

from collections.abc import Sequence
from math import comb

import polars as pl

from fcaudit.engine import STACK_INDEX, evaluate_expressions, iter_stacked_frames
from fcaudit.scoring.aggregation.period_differences import (
    ModelPair,
    has_several_periods,
    plan_period_differences,
    select_pair_terms,
)
from fcaudit.scoring.aggregation.series_aggregates import SeriesAggregates
from fcaudit.scoring.expressions import get_root_columns
from fcaudit.scoring.metrics.metric import Metric
from fcaudit.scoring.paired_test import (
    DIFFERENCE,
    GROUP,
    PERIOD,
    VOLUME,
    PairedDifference,
    estimate_differences,
)
from fcaudit.scoring.points import GRAIN_PERIOD, SLICE
from fcaudit.scoring.slicing import Slicing
from fcaudit.scoring.term_batches import aggregate_terms
lazy from fcaudit.scoring.metric_differences import estimate_metric_differences


def count_comparisons(model_count: int) -> int:
    """Return the number of simultaneous tests in a report on `model_count` models.

    Any model could have ranked first, so every pair counts. Each use of one difference must have
    this count, so that the difference has one interval.
    """
    return max(comb(model_count, 2), 1)


def estimate_paired_differences(
    aggregates: SeriesAggregates, metric: Metric, models: Sequence[str], test_count: int
) -> list[PairedDifference]:
    """Return how much worse than `models[0]` each of the other `models` is in `metric`.

    The intervals are simultaneous over `test_count` tests.
    """
    best_model, *other_models = models
    wape_models = _select_wape_equivalent_models(aggregates, metric, models)
    differences = {}
    if pairs := [(model, best_model) for model in wape_models]:
        estimates = estimate_wape_differences(aggregates, pairs, test_count)
        for index, model in enumerate(wape_models):
            differences[model] = estimates.get((index, 0), PairedDifference(0.0))
    if remaining_models := [model for model in other_models if model not in differences]:
        metric_differences = estimate_metric_differences(
            aggregates, metric, [best_model, *remaining_models], test_count
        )
        differences.update(zip(remaining_models, metric_differences, strict=True))
    return [differences[model] for model in other_models]


def _select_wape_equivalent_models(
    aggregates: SeriesAggregates, metric: Metric, models: Sequence[str]
) -> list[str]:
    """Return the `models` whose difference from the first in `metric` is that in pooled WAPE."""
    plan = aggregates.plan
    if plan.settings.average != "pooled" and aggregates.series_sums.height > 1:
        return []
    if metric.id in ("wape", "fva"):
        return list(models[1:])
    if metric.id != "accuracy":
        return []
    expressions = [plan.metric_expressions[model, metric.id].value for model in models]
    best_value, *values = evaluate_expressions(aggregates.total_sums, expressions)
    # Accuracy is 100 − WAPE only above its floor of 0.
    return [
        model
        for model, value in zip(models[1:], values, strict=True)
        if value.item() and best_value.item()
    ]


def estimate_wape_differences(
    aggregates: SeriesAggregates,
    pairs: Sequence[tuple[str, str]],
    test_count: int,
    slicing: Slicing | None = None,
) -> dict[tuple[int, int], PairedDifference]:
    """Return the pooled WAPE of the first model of each of `pairs`, minus that of the second.

    The key is the index of the pair, and the code of a slice of `slicing`, or 0 without one. The
    intervals are simultaneous over `test_count` tests.
    """
    plan, errors = aggregates.plan, aggregates.plan.absolute_error_sums
    series_terms = [
        {DIFFERENCE: 100 * (errors[first] - errors[second]), VOLUME: plan.volume_sum}
        for first, second in pairs
    ]
    series_sums = aggregates.series_sums
    if slicing:
        sum_names = get_root_columns(term for terms in series_terms for term in terms.values())
        sliced_sums = aggregates.aggregate_by_series_and_slice(slicing, sum_names)
        series_sums = sliced_sums.select(SLICE, *sorted(sum_names)).collect()
    slice_code = pl.col(SLICE).cast(pl.Int64) if slicing else 0
    group = (slice_code * len(pairs) + pl.col(STACK_INDEX).cast(pl.Int64)).alias(GROUP)
    slice_column = {SLICE: pl.col(SLICE)} if slicing else {}

    period_stack = None
    if has_several_periods(plan):
        indices = {model: index for index, model in enumerate(plan.point_contexts)}
        index_pairs = [(indices[first], indices[second]) for first, second in pairs]
        period_sums = _get_period_differences(aggregates, index_pairs, slicing)
        period_column = {PERIOD: pl.col(GRAIN_PERIOD), **slice_column}
        projections = [select_pair_terms(pair) | period_column for pair in index_pairs]
        period_stack = pl.concat(iter_stacked_frames(period_sums, projections)).with_columns(group)
    estimates: dict[int, PairedDifference] = {}
    for stack in iter_stacked_frames(series_sums, [terms | slice_column for terms in series_terms]):
        periods = None
        if period_stack is not None:
            periods = period_stack.filter(
                pl.col(STACK_INDEX).is_between(stack[STACK_INDEX][0], stack[STACK_INDEX][-1])
            )
        estimates |= estimate_differences(stack.with_columns(group), periods, test_count)
    return {(code % len(pairs), code // len(pairs)): value for code, value in estimates.items()}


def _get_period_differences(
    aggregates: SeriesAggregates, pairs: Sequence[ModelPair], slicing: Slicing | None
) -> pl.DataFrame:
    """Return the sums by period for `pairs`, summing them if the first pass did not."""
    if aggregates.period_differences is not None and not slicing:
        return aggregates.period_differences
    plan = aggregates.plan
    columns, spec = plan_period_differences(plan, pairs, is_sliced=slicing is not None)
    points = aggregates.get_sliced_points(slicing)
    return aggregate_terms(points, plan.registry.point_level, columns, [spec])[0]
