"""Incentive curves: each metric as a function of the multiplier of a model's forecasts."""

import math
from collections.abc import Sequence

import polars as pl

from fcaudit.report.chart_data import ChartData
from fcaudit.report.results import Incentive
from fcaudit.scoring.expressions import POINT_COUNT
from fcaudit.scoring.metrics.registry import CATALOGUE
from fcaudit.scoring.plan import evaluate_with_multipliers
from fcaudit.scoring.points import GRAIN_PERIOD
from fcaudit.scoring.scores import GrainResult

MAX_POINTS = 200_000
GRID_INTERVAL_COUNT = 32
MAX_CURVE_VALUE = 1e300  # The ticks of an axis would overflow for values much larger.


def build_incentive_curves(
    result: GrainResult, models: Sequence[str], incentives: Sequence[Incentive]
) -> ChartData:
    """Return a curve for each of `models` and each metric that has a minimum in `incentives`.

    If `result` has more than MAX_POINTS points, the curves are estimated from a sample.
    """
    plan, points = result.plan, result.points.build_frame()
    sampling_interval = math.ceil(int(result.total_sums[POINT_COUNT][0]) / MAX_POINTS)
    if sampling_interval > 1:
        point_hash = pl.struct(*plan.key_columns, GRAIN_PERIOD).hash()
        points = points.filter(point_hash % sampling_interval == 0)
    optima_by_metric: dict[str, set[float]] = {}
    for incentive in incentives:
        if incentive.model in models and incentive.multiplier is not None:
            optima_by_metric.setdefault(incentive.metric, set()).add(incentive.multiplier)
    requests = [
        (plan.contexts[model].model, multiplier, CATALOGUE[metric_id])
        for metric_id, optima in optima_by_metric.items()
        for model in models
        for multiplier in _build_multiplier_grid(optima)
    ]
    values = evaluate_with_multipliers(plan, points.collect(), requests)
    overflowed_metrics = {
        metric.id
        for (_, multiplier, metric), value in zip(requests, values, strict=True)
        if not abs(value or 0) + multiplier < MAX_CURVE_VALUE
    }
    records = []
    for (model, multiplier, metric), value in zip(requests, values, strict=True):
        if value is None or metric.id in overflowed_metrics:
            continue
        if metric.id == "cost":  # A total, which the sample understates.
            value *= sampling_interval
        records.append(
            {"model": model.name, "metric": metric.id, "multiplier": multiplier, "value": value}
        )
    return ChartData(incentive_curves=records, has_sampled_curves=sampling_interval > 1)


def _build_multiplier_grid(optima: set[float]) -> list[float]:
    """Return 1, each of `optima`, and a uniform grid from 0 to an even number beyond them."""
    upper_bound = 2 * (max(optima) * 1.1 // 2 + 1)
    grid = [upper_bound * index / GRID_INTERVAL_COUNT for index in range(GRID_INTERVAL_COUNT + 1)]
    return sorted({1.0, *optima, *grid})
