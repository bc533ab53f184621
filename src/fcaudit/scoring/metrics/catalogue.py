"""The metric catalogue. It is the source of the help, the docs and the report's `metrics` key."""

from importlib import import_module
from typing import Any

import polars as pl

from fcaudit.data.columns import (
    ON_HAND,
    OVER_COST,
    STOCKOUT,
    UNDER_COST,
    WEIGHT,
    get_unweighted_column,
)
from fcaudit.data.merging import remove_float_residue
from fcaudit.scoring.expressions import MetricContext, MetricExpression, divide_or_null
from fcaudit.scoring.metrics import quantiles
from fcaudit.scoring.metrics.metric import (
    ABSOLUTE_SCALE,
    NO_SCALE_REASON,
    RECENT_VOLUME,
    SCALE_SETTINGS,
    SMALL_ACTUAL_REASON,
    SQUARED_SCALE,
    Metric,
)
from fcaudit.scoring.metrics.registry import CATALOGUE as CATALOGUE
from fcaudit.scoring.metrics.registry import metric as metric
from fcaudit.scoring.points import ROW_COUNT, STOCKED_DEMAND

# Attributes that several metrics share.
ABSOLUTE_ATTRIBUTES: dict[str, Any] = {"contribution": lambda t: t.absolute_error}
SIGNED_ATTRIBUTES: dict[str, Any] = {"best": "nearest zero", "contribution": lambda t: t.error}
SCALED_ATTRIBUTES: dict[str, Any] = {
    "requirements": ("history",),
    "depends_on": SCALE_SETTINGS,
    "skip_reason": NO_SCALE_REASON,
}
BOTH_ZERO_REASONS = {
    "skip_reason": "actual and forecast are both zero",
    "undefined_reason": "every actual and forecast is zero",
}
NO_WEIGHTS_REASON = "no series has both a scale and recent volume"
ALL_SMALL_REASON = "every actual is zero or below --min-actual"


@metric("WAPE", "percent", default=True, **ABSOLUTE_ATTRIBUTES)
def wape(t: MetricContext) -> MetricExpression:
    """Σ|e| / Σ|y|"""
    return t.share(t.absolute_error)


@metric("Bias", "percent", default=True, **SIGNED_ATTRIBUTES)
def bias(t: MetricContext) -> MetricExpression:
    """Σe / Σ|y|"""
    return t.share(t.error)


@metric("WAPE+|bias|", "percent", default=True, visibility="when asked")
def wape_bias(t: MetricContext) -> MetricExpression:
    """wape + |bias|"""
    return wape(t).map_value(lambda value: value + bias(t).value.abs())


@metric(
    "MAPE",
    "percent",
    default=True,
    skip_reason=SMALL_ACTUAL_REASON,
    undefined_reason=ALL_SMALL_REASON,
    contribution=lambda t: t.absolute_percentage_error,
)
def mape(t: MetricContext) -> MetricExpression:
    """mean |e| / |y|"""
    return t.mean_from_sum(t.sum(t.absolute_percentage_error), t.is_small_actual)


# The M4 form, bounded by 200%. Some libraries omit the factor of two.
@metric("sMAPE", "percent", default=True, **BOTH_ZERO_REASONS)
def smape(t: MetricContext) -> MetricExpression:
    """mean 2|e| / (|y| + |f|)"""
    denominator = t.cache_expression(t.volume + t.absolute_forecast)
    mean = t.mean(t.absolute_error / denominator, skip=t.cache_expression(denominator == 0))
    return mean.map_value(lambda value: 2 * value)


@metric("MAE", default=True, **ABSOLUTE_ATTRIBUTES)
def mae(t: MetricContext) -> MetricExpression:
    """mean |e|"""
    return t.mean(t.absolute_error)


@metric("RMSE", default=True, contribution=lambda t: t.squared_error)
def rmse(t: MetricContext) -> MetricExpression:
    """√(mean e²)"""
    return t.mean(t.squared_error).take_square_root()


@metric("ME", default=True, visibility="when asked", **SIGNED_ATTRIBUTES)
def me(t: MetricContext) -> MetricExpression:
    """mean e"""
    return t.mean(t.error)


@metric("MASE", "ratio", default=True, undefined_reason=NO_SCALE_REASON, **SCALED_ATTRIBUTES)
def mase(t: MetricContext) -> MetricExpression:
    """mean |e| / s; s is the series' mean |change over --season periods| up to the origin"""
    return t.scaled_mean(t.absolute_error, ABSOLUTE_SCALE)


@metric(
    "RMSSE",
    "ratio",
    default=True,
    undefined_reason=NO_SCALE_REASON,
    supports_series_average=False,
    **SCALED_ATTRIBUTES,
)
def rmsse(t: MetricContext) -> MetricExpression:
    """mean over series of √(mean e² / mean squared change), with history counted from the first
    non-zero actual"""
    return _build_rmsse(t)


def _build_rmsse(t: MetricContext, weight: pl.Expr | None = None) -> MetricExpression:
    """Return the mean RMSSE over series. With `weight`, errors are in units even under --weight."""
    squared_error, scale_column = t.squared_error, SQUARED_SCALE
    if weight is not None and t.registry.rows.has_column(WEIGHT):
        actual, forecast = t.unweighted_values
        squared_error = (forecast - actual) ** 2
        scale_column = get_unweighted_column(SQUARED_SCALE)
    series_rmsse = t.scaled_mean(squared_error, scale_column).take_square_root()
    mean = t.mean_over_series(series_rmsse, weight)
    if t.settings.average == "series":
        return mean
    return mean._replace(skipped_count=series_rmsse.skipped_count)


def _build_point_cost(t: MetricContext) -> pl.Expr:
    actual, forecast = t.unweighted_values
    shortfall = (actual - forecast).clip(lower_bound=0)
    surplus = (forecast - actual).clip(lower_bound=0)
    return pl.col(UNDER_COST) * shortfall + pl.col(OVER_COST) * surplus


@metric(
    "Cost",
    "money",
    default=True,
    requirements=("costs",),
    skip_reason="a cost is empty",
    undefined_reason="every cost is empty",
    supports_series_average=False,
    contribution=_build_point_cost,
    depends_on=("under_cost", "over_cost"),
    missing_input_metric_id="cost",
)
def cost(t: MetricContext) -> MetricExpression:
    """Σ (--under-cost × units short + --over-cost × units over)"""
    skipped_count = t.sum(pl.col(UNDER_COST).is_null() | pl.col(OVER_COST).is_null())
    total_cost = pl.when(skipped_count < t.point_count).then(t.sum(_build_point_cost(t)))
    return MetricExpression(total_cost, skipped_count)


@metric(
    "FVA",
    "points",
    best="highest",
    default=True,
    requirements=("benchmark",),
    depends_on=("benchmark",),
)
def fva(t: MetricContext) -> MetricExpression:
    """the first benchmark's wape − the model's"""
    return MetricExpression(wape(t.reference).value - wape(t).value)


@metric("Stock-outs", "percent", default=True, requirements=("stockout",), visibility="as a note")
def stockout_rate(t: MetricContext) -> MetricExpression:
    """share of rows that are stock-outs"""
    return MetricExpression(t.sum(pl.col(STOCKOUT)) / t.sum(pl.col(ROW_COUNT)))


@metric(
    "Days of stock",
    "days",
    best="none",
    default=True,
    requirements=("on_hand",),
    undefined_reason="nothing sold, or the periods are not dates",
    visibility="as a note",
)
def days_of_inventory(t: MetricContext) -> MetricExpression:
    """Σ on hand / Σ actual × days in one of the table's periods"""
    timeline = t.registry.rows.timeline
    days_per_period = pl.lit(timeline.days_per_period if timeline else None, pl.Float64)
    demand = t.sum(pl.col(STOCKED_DEMAND)).clip(lower_bound=0)
    return MetricExpression(days_per_period * divide_or_null(t.sum(pl.col(ON_HAND)), demand))


CATALOGUE |= {
    definition.id: definition
    for definition in (quantiles.WIS, *quantiles.WIS_DERIVED_METRICS, quantiles.CROSSED_QUANTILES)
}


@metric("MSE", "squared units", contribution=lambda t: t.squared_error)
def mse(t: MetricContext) -> MetricExpression:
    """mean e²"""
    return t.mean(t.squared_error)


@metric("MPE", "percent", best="nearest zero", skip_reason=SMALL_ACTUAL_REASON)
def mpe(t: MetricContext) -> MetricExpression:
    """mean e / |y|"""
    return t.mean(t.error / t.volume, skip=t.is_small_actual)


# A median cannot be computed from sums. This is a placeholder, whose value `medians` replaces.
@metric("MdAPE", "percent", requirements=("points",), skip_reason=SMALL_ACTUAL_REASON)
def mdape(t: MetricContext) -> MetricExpression:
    """median |e| / |y|"""
    return mape(t).map_value(lambda value: value * 0)


@metric("MAAPE", "ratio", **BOTH_ZERO_REASONS)
def maape(t: MetricContext) -> MetricExpression:
    """mean arctan(|e| / |y|), in radians"""
    return t.mean(pl.arctan2(t.absolute_error, t.volume), skip=t.absolute_error + t.volume == 0)


@metric(
    "RMSLE",
    "ratio",
    skip_reason="the actual or the forecast is negative",
    undefined_reason="every point has a negative value",
)
def rmsle(t: MetricContext) -> MetricExpression:
    """√(mean (ln(1 + f) − ln(1 + y))²)"""
    log_error = t.cache_expression(t.forecast.log1p() - t.cache_expression(t.actual.log1p()))
    is_negative = t.cache_expression((t.actual < 0) | (t.forecast < 0))
    return t.mean(log_error * log_error, skip=is_negative).take_square_root()


@metric("Huber", depends_on=("huber_delta",))
def huber(t: MetricContext) -> MetricExpression:
    """mean of e²/2 up to |e| = δ, and δ(|e| − δ/2) beyond; δ is --huber-delta"""
    delta = t.settings.huber_delta
    linear_loss = delta * (t.absolute_error - delta / 2)
    return t.mean(
        pl.when(t.absolute_error <= delta).then(t.squared_error / 2).otherwise(linear_loss)
    )


@metric("Accuracy", "percent", best="highest", **ABSOLUTE_ATTRIBUTES)
def accuracy(t: MetricContext) -> MetricExpression:
    """100 − wape, floored at 0"""
    return wape(t).map_value(lambda share: (1 - share).clip(lower_bound=0))


@metric(
    "Win rate",
    "percent",
    best="highest",
    requirements=("other models",),
    supports_series_average=False,
)
def win_rate(t: MetricContext) -> MetricExpression:
    """share of (series, rival) pairs won on Σ|e|; a tie counts a half"""
    total_error = t.sum(t.absolute_error)
    tolerance = 1e-12 * t.sum(t.volume)
    margins = [
        t.sum(t.registry.create_context(other_model).absolute_error) - total_error
        for other_model in t.registry.rows.models
        if other_model.point_column and other_model.name != t.model.name
    ]
    series_win_rate = pl.mean_horizontal(
        pl.when(margin.abs() <= tolerance).then(0.5).otherwise((margin > 0).cast(pl.Float64))
        for margin in margins
    )
    return t.mean_over_series(MetricExpression(series_win_rate))._replace(skipped_count=None)


@metric(
    "CRPS",
    default=True,
    requirements=("samples",),
    contribution=lambda t: t.absolute_error + pl.col(str(t.model.crps_column)),
)
def crps(t: MetricContext) -> MetricExpression:
    """mean of (mean |x − y| − ½ mean |xᵢ − xⱼ|), over the samples x"""
    return t.mean(t.absolute_error + pl.col(str(t.model.crps_column)))


@metric(
    "WAPE of forecast", "percent", undefined_reason="every forecast is zero", **ABSOLUTE_ATTRIBUTES
)
def wape_of_forecast(t: MetricContext) -> MetricExpression:
    """Σ|e| / Σ|f|"""
    return MetricExpression(divide_or_null(t.sum(t.absolute_error), t.sum(t.absolute_forecast)))


@metric("Capped accuracy", "percent", best="highest")
def capped_accuracy(t: MetricContext) -> MetricExpression:
    """100 − Σ min(|e|, |y|) / Σ|y|"""
    return t.share(pl.min_horizontal(t.absolute_error, t.volume)).map_value(lambda share: 1 - share)


@metric("Hit rate", "percent", best="highest", depends_on=("tolerance",))
def hit_rate(t: MetricContext) -> MetricExpression:
    """share of points with |e| ≤ --tolerance × |y|"""
    # The margin keeps an error that equals the tolerance a hit despite rounding.
    return t.mean(t.absolute_error <= (t.settings.tolerance / 100 + 1e-12) * t.volume)


# Pooled over series it would grow with their number, and not be comparable to the usual ±4.
@metric(
    "Tracking signal",
    "ratio",
    best="nearest zero",
    undefined_reason="there is no error",
    supports_series_average=False,
)
def tracking_signal(t: MetricContext) -> MetricExpression:
    """Σe / mean |e| of one series; of several, their mean size, with the sign of their sum"""
    series_signal = divide_or_null(
        t.sum(t.error) * t.point_count,
        remove_float_residue(t.sum(t.absolute_error), t.sum(t.volume)),
    )
    magnitude = t.mean_over_series(MetricExpression(series_signal.abs())).value
    signed_mean = t.mean_over_series(MetricExpression(series_signal)).value
    return MetricExpression(pl.when(signed_mean < 0).then(-magnitude).otherwise(magnitude))


@metric("Units short", supports_series_average=False)
def under_units(t: MetricContext) -> MetricExpression:
    """Σ max(y − f, 0)"""
    return MetricExpression(t.sum((-t.error).clip(lower_bound=0)))


@metric("Units over", supports_series_average=False)
def over_units(t: MetricContext) -> MetricExpression:
    """Σ max(f − y, 0)"""
    return MetricExpression(t.sum(t.error.clip(lower_bound=0)))


@metric(
    "OWA",
    "ratio",
    requirements=("history", "baseline"),
    undefined_reason="the benchmark's sMAPE or MASE is zero or undefined",
    supports_series_average=False,
    depends_on=SCALE_SETTINGS,
)
def owa(t: MetricContext) -> MetricExpression:
    """mean of smape and mase, each divided by that of the first benchmark, or else of a model
    named Naive2"""
    relative_smape = _build_ratio_to_reference(t, CATALOGUE["smape"])
    relative_mase = _build_ratio_to_reference(t, CATALOGUE["mase"])
    return MetricExpression((relative_smape + relative_mase) / 2)


def _build_ratio_to_reference(t: MetricContext, component: Metric) -> pl.Expr:
    return divide_or_null(
        component.build_score_expression(t).value,
        component.build_score_expression(t.reference).value,
    )


@metric(
    "WRMSSE",
    "ratio",
    undefined_reason=NO_WEIGHTS_REASON,
    supports_series_average=False,
    **SCALED_ATTRIBUTES,
)
def wrmsse(t: MetricContext) -> MetricExpression:
    """rmsse in units, with series weighted by their volume (under --weight, their revenue) over
    the last horizon of history"""
    return _build_rmsse(t, pl.col(RECENT_VOLUME))


def _append_module_metrics(module_name: str) -> None:
    """Import the sibling module `module_name`, and move its metrics to the end of CATALOGUE.

    Metrics register themselves on import, and their order must not depend on the import order.
    """
    module = import_module(f"{__package__}.{module_name}")
    for definition in list(CATALOGUE.values()):
        if definition.build_expression.__module__ == module.__name__:
            CATALOGUE[definition.id] = CATALOGUE.pop(definition.id)


_append_module_metrics("stock")
_append_module_metrics("stability")


def list_example_metrics() -> list[Metric]:
    """Return the catalogue, and one member of each family that takes a level or a width."""
    return [*CATALOGUE.values(), *quantiles.EXAMPLE_METRICS]
