"""Inventory metrics: errors over lead-time windows, safety stock, and the noise floor."""

import math
from typing import Any

import polars as pl

from fcaudit.base.statistics import compute_normal_quantile
from fcaudit.data.columns import ACTUAL, WEIGHT, get_unweighted_column
from fcaudit.scoring.expressions import (
    AggregateRegistry,
    MetricContext,
    MetricExpression,
    divide_or_null,
)
from fcaudit.scoring.metrics.registry import metric

# Per-series columns that the `lead_time` module computes.
WINDOW_COUNT = "windows"
INCOMPLETE_WINDOW_COUNT = "incomplete"
WINDOW_VOLUME = "window volume"
TESTED_WINDOW_COUNT = "tested"

WINDOW_ATTRIBUTES: dict[str, Any] = {
    "default": True,
    "supports_series_average": False,
    "visibility": "with stock",
    "skip_reason": "the window lacks a lag, an actual or a lead time",
    "undefined_reason": "no whole lead time with a sale starts here",
    "depends_on": ("lead_time",),
}
LEAD_TIME_ATTRIBUTES: dict[str, Any] = WINDOW_ATTRIBUTES | {"requirements": ("lead time",)}
SERVICE_ATTRIBUTES: dict[str, Any] = WINDOW_ATTRIBUTES | {
    "requirements": ("service level",),
    "depends_on": ("lead_time", "service_level"),
}


def get_window_column_name(point_column: str | None, term: str) -> str:
    """Return the name of the per-series sum of `term` over the windows of `point_column`."""
    return f"{point_column} window {term}"


def _sum_over_series(t: MetricContext, column: str) -> pl.Expr:
    return t.registry.series_level.register_sum(pl.col(column).fill_null(0))


def _sum_model_term(t: MetricContext, term: str) -> pl.Expr:
    return _sum_over_series(t, get_window_column_name(t.model.point_column, term))


def _with_skipped_windows(t: MetricContext, value: pl.Expr) -> MetricExpression:
    return MetricExpression(value, _sum_over_series(t, INCOMPLETE_WINDOW_COUNT))


def _divide_window_sums(t: MetricContext, term: str, denominator: str) -> MetricExpression:
    """Return the sum of the model's `term` over the sum of the column `denominator`."""
    return MetricExpression.from_ratio(
        _sum_model_term(t, term),
        _sum_over_series(t, denominator),
        _sum_over_series(t, INCOMPLETE_WINDOW_COUNT),
    )


@metric("Lead-time WAPE", "percent", **LEAD_TIME_ATTRIBUTES)
def lead_time_wape(t: MetricContext) -> MetricExpression:
    """Σ|E| / Σ|Y|; E and Y are one origin's errors and actuals, summed over lags 1 to L"""
    return _divide_window_sums(t, "absolute error", WINDOW_VOLUME)


@metric("Lead-time bias", "percent", best="nearest zero", **LEAD_TIME_ATTRIBUTES)
def lead_time_bias(t: MetricContext) -> MetricExpression:
    """ΣE / Σ|Y|"""
    return _divide_window_sums(t, "error", WINDOW_VOLUME)


@metric("Lead-time RMSE", **LEAD_TIME_ATTRIBUTES)
def lead_time_rmse(t: MetricContext) -> MetricExpression:
    """√(mean E²)"""
    return _divide_window_sums(t, "squared", WINDOW_COUNT).take_square_root()


@metric(
    "Against √L",
    "ratio",
    best="none",
    **LEAD_TIME_ATTRIBUTES | {"undefined_reason": "no whole lead time has an error at lag 1"},
)
def root_rule_ratio(t: MetricContext) -> MetricExpression:
    """√(ΣE² / Σ L e₁²), with e₁ the error at lag 1"""
    return _with_skipped_windows(
        t, divide_or_null(_sum_model_term(t, "squared"), _sum_model_term(t, "by rule")).sqrt()
    )


@metric("Safety stock", **SERVICE_ATTRIBUTES)
def safety_stock(t: MetricContext) -> MetricExpression:
    """Σ over series of z × √(mean E²); z is the normal quantile at --service-level"""
    squared_error = pl.col(get_window_column_name(t.model.point_column, "squared"))
    series_rmse = divide_or_null(squared_error, pl.col(WINDOW_COUNT)).sqrt()
    z = compute_normal_quantile((t.settings.service_level or 50) / 100)
    total = z * t.registry.series_level.register_sum(series_rmse.fill_null(0))
    return _with_skipped_windows(t, pl.when(_sum_over_series(t, WINDOW_COUNT) > 0).then(total))


@metric(
    "Service achieved",
    "percent",
    best="highest",
    **SERVICE_ATTRIBUTES
    | {"skip_reason": None, "undefined_reason": "no window had ended before another began"},
)
def service_achieved(t: MetricContext) -> MetricExpression:
    """share of windows whose shortfall was within a stock sized on those that had ended"""
    return MetricExpression.from_ratio(
        _sum_model_term(t, "covered"), _sum_over_series(t, TESTED_WINDOW_COUNT)
    )


def build_noise_floor_term(registry: AggregateRegistry) -> pl.Expr:
    """Return the absolute error that Poisson noise alone causes at each point of `registry`.

    Under --weight it is computed in units, then multiplied by the point's weight.
    """
    is_weighted = registry.rows.has_column(WEIGHT)
    units = pl.col(get_unweighted_column(ACTUAL) if is_weighted else ACTUAL)
    expected_error = pl.when(units > 1).then((units * (2 / math.pi)).sqrt()).otherwise(units)
    if is_weighted:
        return expected_error * pl.col(ACTUAL) / units.clip(lower_bound=1)
    return expected_error


@metric(
    "Noise floor",
    "percent",
    best="none",
    default=True,
    requirements=("counts",),
    supports_series_average=False,
    visibility="as a note",
    undefined_reason="nothing sold, or a model beats it, so sales do not arrive independently",
)
def noise_floor(t: MetricContext) -> MetricExpression:
    """Σ g(y) / Σy, with g(0) = 0, g(1) = 1, and else √(2y/π)"""
    floor = t.sum(build_noise_floor_term(t.registry))
    model_errors = [
        t.sum(t.registry.create_context(model).absolute_error)
        for model in t.registry.rows.models
        if model.point_column
    ]
    is_lower_bound = pl.min_horizontal(model_errors) >= floor * (1 - 1e-12)
    return MetricExpression(pl.when(is_lower_bound).then(divide_or_null(floor, t.sum(t.volume))))
