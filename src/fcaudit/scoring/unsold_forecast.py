"""The forecast for series that sold nothing, which a metric hides if it skips those series."""

import polars as pl

from fcaudit.scoring.expressions import POINT_COUNT
from fcaudit.scoring.metrics.metric import Metric
from fcaudit.scoring.plan import ScoringPlan
from fcaudit.scoring.scores import GrainResult

# A series that is expected to sell this many times has no sale with a probability of 5%.
MAX_PLAUSIBLE_SALE_COUNT = 3


def build_hidden_forecast(plan: ScoringPlan, model: str, metric: Metric) -> pl.Expr | None:
    """Return `model`'s forecast volume for a series if it is unsold and `metric` skips it, else 0.

    The expression reads the sums of one series in `plan`. It is None if `metric` skips no series.
    """
    expression = plan.metric_expressions.get((model, metric.id))
    if expression is None or model not in plan.point_contexts or metric.is_model_independent:
        return None
    is_skipped = expression.value.is_null()
    if plan.settings.average != "series" or not metric.supports_series_average:
        if expression.skipped_count is None:
            return None
        is_skipped &= expression.skipped_count > 0
    is_hidden = is_skipped & (plan.volume_sum == 0)
    return pl.when(is_hidden).then(plan.absolute_error_sums[model]).otherwise(0.0)


def compute_excess_percent(result: GrainResult, hidden_forecasts: pl.Series) -> float:
    """Return what chance does not explain of `hidden_forecasts`, as a percentage of all sales.

    `hidden_forecasts` has a volume for each series. A sound forecast of intermittent demand has
    small volumes for many unsold series, so the allowance grows with the share of zero actuals in
    `result`. In total it is at most the volume sold.
    """
    plan = result.plan
    volume, zero_count, point_count = result.total_sums.select(
        volume=plan.volume_sum, zero_count=plan.zero_actual_count, point_count=POINT_COUNT
    ).row(0)
    if not volume:
        return 0.0  # The metric is then undefined, which fails its own check.
    mean_sale = volume / (point_count - zero_count)
    series_allowance = MAX_PLAUSIBLE_SALE_COUNT * mean_sale * zero_count / point_count
    allowance = min(float(hidden_forecasts.clip(upper_bound=series_allowance).sum()), volume)
    return float(100 * (float(hidden_forecasts.sum()) - allowance) / volume)
