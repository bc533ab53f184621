"""Metrics of quantiles and intervals. Most are families, with a member for each level."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import polars as pl

from fcaudit.scoring.expressions import MetricContext, MetricExpression
from fcaudit.scoring.metrics.metric import ABSOLUTE_SCALE, NO_SCALE_REASON, SCALE_SETTINGS, Metric

EMPTY_QUANTILE_REASON = "a quantile is empty"
WIS_REQUIREMENTS = ("quantiles", "shared levels")


def compute_interval_levels(width: float) -> tuple[float, float]:
    """Return the lower and upper quantile levels of the central interval of `width` percent."""
    return round(0.5 - width / 200, 10), round(0.5 + width / 200, 10)


def has_missing_quantile(t: MetricContext, levels: Sequence[float]) -> pl.Expr:
    """Return whether the model of `t` lacks a quantile at any of `levels` at a point."""
    return pl.any_horizontal(t.quantile(level).is_null() for level in levels)


def _build_non_null_mean(
    t: MetricContext, term: pl.Expr, levels: Sequence[float] = ()
) -> MetricExpression:
    """Return the mean of `term`, which is null without one of `levels`, by default those of WIS."""
    is_skipped = has_missing_quantile(t, levels or t.registry.quantile_levels)
    return t.mean_from_sum(t.sum(term), is_skipped)


def _build_pinball_loss(t: MetricContext, level: float) -> pl.Expr:
    shortfall = t.actual - t.quantile(level)
    return pl.when(shortfall > 0).then(level * shortfall).otherwise((level - 1) * shortfall)


def _build_interval_score(t: MetricContext, width: float) -> pl.Expr:
    lower, upper = map(t.quantile, compute_interval_levels(width))
    distance = (lower - t.actual).clip(lower_bound=0) + (t.actual - upper).clip(lower_bound=0)
    return upper - lower + 2 / (1 - width / 100) * distance


def _build_coverage_indicator(t: MetricContext, width: float) -> pl.Expr:
    lower, upper = map(t.quantile, compute_interval_levels(width))
    # A product is null if either bound is null, whereas `False & null` is False.
    return (lower <= t.actual).cast(pl.Float64) * (t.actual <= upper).cast(pl.Float64)


def _build_point_wis(t: MetricContext) -> pl.Expr:
    losses = [_build_pinball_loss(t, level) for level in t.registry.quantile_levels]
    return 2 * pl.sum_horizontal(losses, ignore_nulls=False) / len(losses)


def _build_wis_penalty(t: MetricContext, sign: int) -> pl.Expr:
    """Return WIS's penalty for overprediction if `sign` is 1, or underprediction if it is -1."""
    penalties = [
        (sign * (t.quantile(level) - t.actual)).clip(lower_bound=0) * (1 if level == 0.5 else 2)
        for level in t.registry.quantile_levels
        if sign * (0.5 - level) >= 0
    ]
    return pl.when(_build_point_wis(t).is_not_null()).then(
        pl.sum_horizontal(pl.lit(0.0), *penalties) / len(t.registry.quantile_levels)
    )


def _build_wis_spread(t: MetricContext) -> pl.Expr:
    return _build_point_wis(t) - _build_wis_penalty(t, sign=1) - _build_wis_penalty(t, sign=-1)


def _build_wql(t: MetricContext) -> MetricExpression:
    score = _build_point_wis(t)
    volume = t.sum(pl.when(score.is_not_null()).then(t.volume))
    return MetricExpression.from_ratio(t.sum(score), volume, t.sum(score.is_null()))


def _count_crossed_points(t: MetricContext) -> MetricExpression:
    quantiles = [t.quantile(level) for level in t.model.quantile_columns]
    crossings = (lower > upper for lower, upper in pairwise(quantiles))
    # The first operand keeps the list non-empty for a model with one quantile.
    return MetricExpression(t.sum(pl.any_horizontal(t.actual.is_null(), *crossings)))


def _build_quantile_metric(
    id: str, build_expression: Callable[[MetricContext], MetricExpression], **attributes: Any
) -> Metric:
    """Return a Metric with the defaults of quantile metrics, which `attributes` override."""
    defaults: dict[str, Any] = {
        "default": True,
        "requirements": ("quantiles",),
        "skip_reason": EMPTY_QUANTILE_REASON,
        "undefined_reason": EMPTY_QUANTILE_REASON,
        "missing_input_metric_id": id,
    }
    return Metric(id=id, build_expression=build_expression, **defaults | attributes)


def build_pinball_metric(level: float) -> Metric:
    """Return the metric for the pinball loss of the quantile at `level`."""
    return _build_quantile_metric(
        id=f"pinball@{level:g}",
        label=f"Pinball {level:g}",
        formula=f"mean of {level:g} × units short of the quantile, or {1 - level:g} × units over",
        build_expression=lambda t: _build_non_null_mean(t, _build_pinball_loss(t, level), [level]),
        quantile_levels=(level,),
    )


def build_interval_coverage_metric(width: float) -> Metric:
    """Return the metric for the coverage of the central interval of `width` percent."""
    return _build_quantile_metric(
        id=f"interval_coverage@{width:g}",
        label=f"Inside {width:g}%",
        formula=f"share of actuals inside the {width:g}% interval, ends included",
        build_expression=lambda t: _build_non_null_mean(
            t, _build_coverage_indicator(t, width), compute_interval_levels(width)
        ),
        quantile_levels=compute_interval_levels(width),
        unit="percent",
        best="nominal",
    )


def build_winkler_metric(width: float) -> Metric:
    """Return the metric for the Winkler score of the central interval of `width` percent."""
    penalty = 2 / (1 - width / 100)
    return _build_quantile_metric(
        id=f"winkler@{width:g}",
        label=f"Winkler {width:g}%",
        formula=f"mean of the {width:g}% interval's width + {penalty:g} × distance outside it",
        build_expression=lambda t: _build_non_null_mean(
            t, _build_interval_score(t, width), compute_interval_levels(width)
        ),
        quantile_levels=compute_interval_levels(width),
    )


def build_msis_metric(width: float) -> Metric:
    """Return the metric for the mean scaled interval score at `width` percent."""

    def build_expression(t: MetricContext) -> MetricExpression:
        score = _build_interval_score(t, width)
        return t.scaled_mean(score, ABSOLUTE_SCALE, score.is_null())

    reason = f"{EMPTY_QUANTILE_REASON}, or {NO_SCALE_REASON}"
    return _build_quantile_metric(
        id=f"msis@{width:g}",
        label=f"MSIS {width:g}%",
        formula=f"mean of winkler@{width:g} / s, with MASE's s",
        build_expression=build_expression,
        quantile_levels=compute_interval_levels(width),
        unit="ratio",
        default=False,
        requirements=("quantiles", "history"),
        skip_reason=reason,
        undefined_reason=reason,
        depends_on=SCALE_SETTINGS,
        # MSIS also skips points without a scale. Winkler skips only those without a quantile.
        missing_input_metric_id=f"winkler@{width:g}",
    )


WIS = _build_quantile_metric(
    id="wis",
    label="WIS",
    formula="mean of 2 × pinball over the levels that all the models have",
    build_expression=lambda t: _build_non_null_mean(t, _build_point_wis(t)),
    requirements=WIS_REQUIREMENTS,
    contribution=_build_point_wis,
)
WIS_DERIVED_METRICS = (
    _build_quantile_metric(
        id="wis_over",
        label="WIS over",
        formula="the part of wis from quantiles up to the median that are above y",
        build_expression=lambda t: _build_non_null_mean(t, _build_wis_penalty(t, sign=1)),
        default=False,
        requirements=WIS_REQUIREMENTS,
    ),
    _build_quantile_metric(
        id="wis_under",
        label="WIS under",
        formula="the part of wis from quantiles from the median up that are below y",
        build_expression=lambda t: _build_non_null_mean(t, _build_wis_penalty(t, sign=-1)),
        default=False,
        requirements=WIS_REQUIREMENTS,
    ),
    _build_quantile_metric(
        id="wis_spread",
        label="WIS spread",
        formula="the rest of wis, from the intervals' widths",
        build_expression=lambda t: _build_non_null_mean(t, _build_wis_spread(t)),
        default=False,
        requirements=WIS_REQUIREMENTS,
    ),
    _build_quantile_metric(
        id="wql",
        label="WQL",
        formula="wis × points / Σ|y|",
        build_expression=_build_wql,
        unit="percent",
        default=False,
        requirements=WIS_REQUIREMENTS,
        contribution=_build_point_wis,
        undefined_reason=f"{EMPTY_QUANTILE_REASON}, or every actual is zero",
    ),
)
CROSSED_QUANTILES = _build_quantile_metric(
    id="crossed_quantiles",
    label="Crossed",
    formula="points where a quantile is above that of a higher level",
    build_expression=_count_crossed_points,
    unit="count",
    supports_series_average=False,
    visibility="when asked",
)
LEVEL_METRIC_FACTORIES = {"pinball": build_pinball_metric}
WIDTH_METRIC_FACTORIES = {
    "interval_coverage": build_interval_coverage_metric,
    "winkler": build_winkler_metric,
    "msis": build_msis_metric,
}
EXAMPLE_METRICS = (
    build_pinball_metric(0.9),
    build_interval_coverage_metric(80),
    build_winkler_metric(80),
    build_msis_metric(95),
)
