"""Metrics of forecast revisions between consecutive origins: their size and their benefit."""

from typing import Any

import polars as pl

from fcaudit.scoring.expressions import MetricContext, MetricExpression, divide_or_null
from fcaudit.scoring.metrics.metric import ABSOLUTE_SCALE, NO_SCALE_REASON, SCALE_SETTINGS
from fcaudit.scoring.metrics.registry import metric
from fcaudit.scoring.window_columns import PREVIOUS_FORECAST

NO_PAIR_REASON = "the point has no forecast from an earlier origin"
REVISION_ATTRIBUTES: dict[str, Any] = {
    "requirements": ("revisions",),
    "default": True,
    "visibility": "with stock",
}
NO_SALES_REASON = "no point with a sale has a forecast from an earlier origin"


def _build_revision(t: MetricContext) -> pl.Expr:
    """Return the forecast minus the forecast from the previous origin."""
    return t.cache_expression(t[PREVIOUS_FORECAST].forecast - t[PREVIOUS_FORECAST].value)


def _build_previous_residual(t: MetricContext) -> pl.Expr:
    """Return the actual minus the forecast from the previous origin."""
    return t.cache_expression(t[PREVIOUS_FORECAST].actual - t[PREVIOUS_FORECAST].value)


def _divide_by_paired_volume(t: MetricContext, term: pl.Expr) -> MetricExpression:
    """Return Σ `term` / Σ|y|, over the points that have a forecast from a previous origin."""
    return MetricExpression.from_ratio(t.sum(term), t.sum(t[PREVIOUS_FORECAST].actual.abs()))


@metric(
    "Churn",
    "percent",
    undefined_reason=NO_SALES_REASON,
    contribution=lambda t: _build_revision(t).abs(),
    **REVISION_ATTRIBUTES,
)
def churn(t: MetricContext) -> MetricExpression:
    """Σ|r| / Σ|y| over pairs; r is a forecast minus the one from the origin before"""
    return _divide_by_paired_volume(t, _build_revision(t).abs())


@metric(
    "Revision gain",
    "points",
    best="highest",
    undefined_reason=NO_SALES_REASON,
    **REVISION_ATTRIBUTES,
)
def revision_gain(t: MetricContext) -> MetricExpression:
    """the older forecasts' wape − the newer ones', over pairs"""
    residual = _build_previous_residual(t)
    return _divide_by_paired_volume(t, residual.abs() - (residual - _build_revision(t)).abs())


@metric(
    "Revision slope",
    "ratio",
    best="none",
    undefined_reason="no forecast was revised",
    **REVISION_ATTRIBUTES,
)
def revision_slope(t: MetricContext) -> MetricExpression:
    """Σ r (y − the older forecast) / Σ r²; 1 is efficient, less overreacts, more is sluggish"""
    revision, residual = _build_revision(t), _build_previous_residual(t)
    return MetricExpression(divide_or_null(t.sum(revision * residual), t.sum(revision * revision)))


@metric(
    "MASC",
    "ratio",
    requirements=("revisions", "history"),
    depends_on=SCALE_SETTINGS,
    skip_reason=f"{NO_PAIR_REASON}, or {NO_SCALE_REASON}",
    undefined_reason=f"{NO_PAIR_REASON}, or {NO_SCALE_REASON}",
    visibility="with stock",
)
def masc(t: MetricContext) -> MetricExpression:
    """mean |r| / s, with MASE's s at the newer origin"""
    revision = _build_revision(t)
    return t.scaled_mean(revision.abs(), ABSOLUTE_SCALE, revision.is_null())


@metric(
    "sMAPC",
    "percent",
    requirements=("revisions",),
    skip_reason=f"{NO_PAIR_REASON}, or both are zero",
    undefined_reason=f"{NO_PAIR_REASON}, or both are zero",
    visibility="with stock",
)
def smapc(t: MetricContext) -> MetricExpression:
    """mean 2|r| / (|the newer forecast| + |the older|)"""
    previous = t[PREVIOUS_FORECAST]
    denominator = t.cache_expression(previous.forecast.abs() + previous.value.abs())
    revision = _build_revision(t)
    return t.mean(2 * revision.abs() / denominator, skip=revision.is_null() | (denominator == 0))
