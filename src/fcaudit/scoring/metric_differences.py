"""The paired test for any metric, from each series' and each period's contribution to it.

A contribution is a jackknife pseudo-value. For a metric that declares its `denominator`, it is
exactly the cluster's part of the numerator, which makes the test as monotone as it is for WAPE.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fcaudit.engine import evaluate_expressions
from fcaudit.report.results import FLOAT_TOLERANCE
from fcaudit.scoring.aggregation.period_differences import has_several_periods
from fcaudit.scoring.aggregation.series_aggregates import SeriesAggregates
from fcaudit.scoring.expressions import POINT_COUNT, get_root_columns
from fcaudit.scoring.metrics.metric import Metric
from fcaudit.scoring.paired_test import (
    CONTRIBUTION,
    FIRST_LOSS,
    GROUP,
    PERIOD,
    SECOND_LOSS,
    SHARE,
    PairedDifference,
    compare_clusters,
)
from fcaudit.scoring.points import SLICE
from fcaudit.scoring.slicing import PERIOD_SLICE, Slicing

# Arrays, because each operation on a Series would be a query for each model.
type Floats = NDArray[np.float64]


class _Loss(NamedTuple):
    """One model's loss: its `expression`, its `total`, and the `weight` of a cluster in it."""

    expression: pl.Expr
    weight: pl.Expr
    total: float


class _Split(NamedTuple):
    """Each cluster's contribution to a loss, and its share of the weight."""

    contributions: Floats
    shares: Floats


@np.errstate(all="ignore")
def estimate_metric_differences(
    aggregates: SeriesAggregates, metric: Metric, models: Sequence[str], test_count: int
) -> list[PairedDifference]:
    """Return how much worse than `models[0]` each of the other `models` is in `metric`.

    The intervals are simultaneous over `test_count` tests.
    """
    definitions = [aggregates.plan.metric_expressions[model, metric.id] for model in models]
    expressions = [
        metric.to_loss(item.value) if item.square is None else item.square for item in definitions
    ]
    totals = evaluate_expressions(aggregates.total_sums, expressions)
    losses = [
        _Loss(
            expression,
            pl.col(POINT_COUNT) if item.denominator is None else item.denominator,
            total.item(),
        )
        for item, expression, total in zip(definitions, expressions, totals, strict=True)
    ]
    best, *others = _split_by_jackknife(aggregates.series_sums, losses)
    series = pl.concat(
        _build_series_clusters(group, other, best, losses[group + 1].total - losses[0].total)
        for group, other in enumerate(others)
    )
    periods = _build_period_clusters(aggregates, metric, losses)
    estimates = compare_clusters(series, periods, test_count)
    results = []
    for group, loss in enumerate(losses[1:]):
        paired = estimates[group]._replace(difference=loss.total - losses[0].total)
        if definitions[0].square is not None:
            paired = _convert_to_roots(paired, loss.total, losses[0].total)
        if abs(loss.total - losses[0].total) <= FLOAT_TOLERANCE * abs(losses[0].total):
            paired = paired._replace(difference=0.0)
        results.append(paired)
    return results


def _split_by_jackknife(sums: pl.DataFrame, losses: Sequence[_Loss]) -> list[_Split | None]:
    """Split each of `losses` over the rows of `sums`. None means that one row is indispensable."""
    expressions = [loss.expression for loss in losses]
    remainders = sums[sorted(get_root_columns(expressions))].select(pl.all().sum() - pl.all())
    replicates = evaluate_expressions(remainders, expressions)
    weights = evaluate_expressions(sums, [loss.weight for loss in losses])
    splits = []
    for loss, replicate, weight in zip(losses, replicates, weights, strict=True):
        shares = _to_floats(weight) / _to_floats(weight).sum()
        pseudo_values = (1 - shares) * (loss.total - _to_floats(replicate))
        splits.append(_recentre(pseudo_values, shares, loss.total))
    return splits


def _to_floats(column: pl.Series) -> Floats:
    """Return `column` with NaN for null."""
    return column.cast(pl.Float64).to_numpy()


def _recentre(values: Floats, shares: Floats, total: float) -> _Split | None:
    """Return `values` plus the multiple of `shares` that makes them sum to `total`.

    Returns None if one of them is undefined.
    """
    contributions = values + shares * (total - values.sum())
    if not np.isfinite(contributions).all():
        return None
    return _Split(contributions, shares)


def _build_series_clusters(
    group: int, first: _Split | None, second: _Split | None, difference: float
) -> pl.DataFrame:
    """Return the clusters of `first` minus `second`, or one with all of `difference`."""
    contributions, shares = np.array([float(difference)]), np.ones(1)
    if first is not None and second is not None:
        contributions = first.contributions - second.contributions
        shares = (first.shares + second.shares) / 2
    groups = np.full(len(shares), group)
    return pl.DataFrame({CONTRIBUTION: contributions, SHARE: shares, GROUP: groups})


def _build_period_clusters(
    aggregates: SeriesAggregates, metric: Metric, losses: Sequence[_Loss]
) -> pl.DataFrame | None:
    """Return the periods' contributions to each later one of `losses` minus the first, or None."""
    plan = aggregates.plan
    if not has_several_periods(plan):
        return None
    expressions = [loss.expression for loss in losses]
    sums = aggregates.aggregate_by_slice(
        Slicing(PERIOD_SLICE, period=plan.grain.period),
        [*expressions, *(loss.weight for loss in losses), pl.col(POINT_COUNT)],
    )
    if get_root_columns(expressions) <= set(plan.registry.point_sum_names):
        best, *others = _split_by_jackknife(sums, losses)
        pairs = [(sums[SLICE], other, best) for other in others]
    else:
        best_values, *other_values = evaluate_expressions(sums, expressions)
        pairs = [
            _split_by_period_values(sums, (values, best_values), (loss.total, losses[0].total))
            for values, loss in zip(other_values, losses[1:], strict=True)
        ]
    frames = []
    for group, (period_codes, first, second) in enumerate(pairs):
        if first is None or second is None:
            continue
        columns = {CONTRIBUTION: first.contributions - second.contributions}
        for name, split in ((FIRST_LOSS, first), (SECOND_LOSS, second)):
            # Any other loss can be negative, or near 0 in a period with large errors.
            columns[name] = abs(split.contributions) if metric.best == "lowest" else split.shares
        groups = np.full(len(period_codes), group)
        frames.append(pl.DataFrame({GROUP: groups, PERIOD: period_codes, **columns}))
    return pl.concat(frames) if frames else None


def _split_by_period_values(
    sums: pl.DataFrame, values: tuple[pl.Series, pl.Series], totals: tuple[float, float]
) -> tuple[pl.Series, _Split | None, _Split | None]:
    """Return the periods in which both `values` are defined, and the split of each of `totals`.

    This is for a mean over series, whose sums by period do not add up to the overall sums.
    """
    arrays = list(map(_to_floats, values))
    is_defined = np.isfinite(arrays[0] - arrays[1])
    point_counts = _to_floats(sums[POINT_COUNT])[is_defined]
    shares = point_counts / point_counts.sum()
    first, second = (
        _recentre(period_values[is_defined] * shares, shares, total)
        for period_values, total in zip(arrays, totals, strict=True)
    )
    return sums[SLICE].filter(pl.Series(is_defined)), first, second


def _convert_to_roots(paired: PairedDifference, first: float, second: float) -> PairedDifference:
    """Convert `paired`, the difference of the mean squares `first` and `second`, to their roots."""
    difference = math.sqrt(first) - math.sqrt(second)
    if paired.low is None or paired.high is None:
        return paired._replace(difference=difference)
    low = math.sqrt(first) - math.sqrt(max(first - paired.low, 0.0))
    high = math.sqrt(max(second + paired.high, 0.0)) - math.sqrt(second)
    return paired._replace(difference=difference, low=low, high=high)
