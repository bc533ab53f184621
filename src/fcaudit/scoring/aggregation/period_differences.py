"""Sums by period of the differences in absolute error between models, for the paired test."""

from collections.abc import Iterable
from itertools import combinations

import polars as pl

from fcaudit.engine import Aggregate, AggregationSpec, KeyDomain
from fcaudit.scoring.paired_test import (
    DIFFERENCE,
    DIFFERENCE_BY_VOLUME,
    DIFFERENCE_SQUARED,
    SCALE,
    VOLUME,
    VOLUME_SQUARED,
    build_point_terms,
)
from fcaudit.scoring.plan import ScoringPlan
from fcaudit.scoring.points import GRAIN_PERIOD, SLICE

# Up to this many models, every pair is summed before the best model is known.
MAX_ALL_PAIRS_MODELS = 3
ModelPair = tuple[int, int]  # Two indices into `plan.point_contexts`.


def list_anticipated_pairs(plan: ScoringPlan) -> list[ModelPair]:
    """Return every pair of models, if they are few and `plan` will compare their pooled WAPE."""
    model_count = len(plan.point_contexts)
    compares_wape = plan.ranking_metric.id == "wape" and plan.settings.average == "pooled"
    if not (compares_wape and has_several_periods(plan)) or model_count > MAX_ALL_PAIRS_MODELS:
        return []
    return list(combinations(range(model_count), 2))


def has_several_periods(plan: ScoringPlan) -> bool:
    """Return whether the points of `plan` can lie in more than one period."""
    first_period, last_period = plan.period_bounds
    return plan.rows.timeline is not None and first_period < last_period


def plan_period_differences(
    plan: ScoringPlan, pairs: Iterable[ModelPair], *, is_sliced: bool = False
) -> tuple[dict[str, pl.Expr], AggregationSpec]:
    """Return the columns for `pairs` and their aggregation by period, for `aggregate_terms`.

    With `is_sliced`, SLICE is a key too. `select_pair_terms` reads the result.
    """
    errors = [context.absolute_error for context in plan.point_contexts.values()]
    product: Aggregate = "sum" if is_sliced else "total"
    columns: dict[str, pl.Expr] = {}
    aggregates: dict[str, Aggregate] = {}
    for first, second in map(sorted, pairs):
        terms = build_point_terms(errors[first], errors[second], plan.registry.volume)
        sums = {f"error {first}": errors[first], f"error {second}": errors[second]}
        products = {
            f"{name} {first} {second}": terms[name]
            for name in (DIFFERENCE_SQUARED, DIFFERENCE_BY_VOLUME)
        }
        products |= {name: terms[name] for name in (VOLUME, VOLUME_SQUARED)}
        columns |= sums | products
        aggregates |= dict.fromkeys(sums, "sum")
        aggregates |= dict.fromkeys(products, product)
    if is_sliced:
        keys = [SLICE, GRAIN_PERIOD]
        return columns | {key: pl.col(key) for key in keys}, AggregationSpec(keys, aggregates)
    domain = KeyDomain({GRAIN_PERIOD: plan.grain.period.get_index_bounds(plan.rows)})
    columns[GRAIN_PERIOD] = pl.col(GRAIN_PERIOD)
    return columns, AggregationSpec(domain.keys, aggregates, domain)


def select_pair_terms(pair: ModelPair) -> dict[str, pl.Expr]:
    """Return the paired test's sums for the first model of `pair` minus the second, in percent."""
    first, second = (pl.col(f"error {index}") for index in pair)
    suffix, sign = f"{min(pair)} {max(pair)}", 1 if pair[0] < pair[1] else -1
    return {
        DIFFERENCE: 100 * (first - second),
        SCALE: 100 * (first + second),
        VOLUME: pl.col(VOLUME),
        DIFFERENCE_SQUARED: 100**2 * pl.col(f"{DIFFERENCE_SQUARED} {suffix}"),
        DIFFERENCE_BY_VOLUME: 100 * sign * pl.col(f"{DIFFERENCE_BY_VOLUME} {suffix}"),
        VOLUME_SQUARED: pl.col(VOLUME_SQUARED),
    }
