"""The registry of the sums that metrics are built from. Equal terms are summed only once.

There are three aggregation levels: sums over points, those sums divided by a series' scale, and
sums over series. Every level is additive, so the results for a band, a slice or a partition are
sums of the same aggregates.
"""

import math
from collections.abc import Callable, Collection
from functools import cached_property
from typing import NamedTuple

import polars as pl

from fcaudit.data.columns import ACTUAL, WEIGHT, get_unweighted_column
from fcaudit.data.tables import Model, ValidatedTable, intersect_quantile_levels
from fcaudit.engine import get_root_columns as get_root_columns
from fcaudit.scoring.aggregation_level import AggregationLevel
from fcaudit.scoring.window_columns import WindowColumn
from fcaudit.settings.settings import Settings

POINT_COUNT = "points"
SERIES_COUNT = "series"
OVERFLOW_REASON = "the numbers are too large to compute with"


def divide_or_null(numerator: pl.Expr, denominator: pl.Expr) -> pl.Expr:
    """Return `numerator` / `denominator`, or null where `denominator` is zero."""
    return pl.when(denominator != 0).then(numerator / denominator)


def select_referenced_columns(frame: pl.DataFrame, *expressions: pl.Expr | str) -> pl.DataFrame:
    """Return the columns of `frame` that `expressions` read or name.

    A query's overhead grows with the number of columns, and a table of sums has many.
    """
    names: list[str] = []
    for expression in expressions:
        names += [expression] if isinstance(expression, str) else expression.meta.root_names()
    return pl.DataFrame([frame.get_column(name) for name in dict.fromkeys(names)])


class MetricExpression(NamedTuple):
    """A metric's `value` and its `skipped_count`, as expressions over the registered sums."""

    value: pl.Expr
    skipped_count: pl.Expr | None = None
    # For the paired test: the sum that `value` is a mean over, and the mean under its root.
    denominator: pl.Expr | None = None
    square: pl.Expr | None = None

    @classmethod
    def from_ratio(
        cls, numerator: pl.Expr, denominator: pl.Expr, skipped_count: pl.Expr | None = None
    ) -> MetricExpression:
        """Return `numerator` / `denominator`, two sums, with `skipped_count`."""
        return cls(divide_or_null(numerator, denominator), skipped_count, denominator)

    def map_value(self, transform: Callable[[pl.Expr], pl.Expr]) -> MetricExpression:
        """Return a copy with `transform` applied to `value`."""
        return self._replace(value=transform(self.value), square=None)

    def take_square_root(self) -> MetricExpression:
        """Return the square root of this mean."""
        return self._replace(value=self.value.sqrt(), square=self.value)


class WindowValues(NamedTuple):
    """A window column's `value`, `forecast` and `actual`, over a point's rows that have a value."""

    value: pl.Expr  # Null if no row of the point has a value.
    forecast: pl.Expr
    actual: pl.Expr


class AggregateRegistry:
    """The sums and window columns to compute over `rows`.

    Relative metrics compare each model with `reference_model`.
    """

    def __init__(
        self, rows: ValidatedTable, settings: Settings, reference_model: Model | None = None
    ) -> None:
        self.rows = rows
        self.settings = settings
        self.reference_model = reference_model
        self.quantile_levels = intersect_quantile_levels(
            model.quantile_columns for model in rows.models
        )
        self.point_level = AggregationLevel("sum ")
        self.scaled_level = AggregationLevel("scaled ")
        self.series_level = AggregationLevel("series sum ")
        self.aggregation_levels = [self.point_level, self.scaled_level, self.series_level]
        self.window_columns: dict[str, tuple[WindowColumn, Model]] = {}
        actual = pl.col(ACTUAL)
        self.volume = actual
        if ACTUAL in rows.signed_columns:
            self.volume = self.point_level.register_subexpression(actual.abs())
        self.is_zero = self.point_level.register_subexpression(actual == 0)

    @property
    def point_sum_names(self) -> list[str]:
        """The columns that are sums over points, scaled or not."""
        return [POINT_COUNT, *self.point_level.terms, *self.scaled_level.terms]

    @property
    def sum_names(self) -> list[str]:
        """The columns of all three levels."""
        return [*self.point_sum_names, *self.series_level.terms]

    def resolve_dependencies(self, sum_names: Collection[str]) -> set[str]:
        """Return `sum_names` and the columns of earlier levels that they are computed from."""
        names = set(sum_names)
        for level in (self.series_level, self.scaled_level):
            names |= get_root_columns(level.terms[name] for name in names & level.terms.keys())
        return names

    def create_context(self, model: Model) -> MetricContext:
        """Return the expression builder for `model`."""
        return MetricContext(self, model)

    def freeze_levels(self) -> None:
        """Make every later registration raise FrozenPlanError."""
        for level in self.aggregation_levels:
            level.is_frozen = True


class MetricContext:
    """The expression builder of one `model`: its values at a point, and ways to aggregate them.

    Metric formulas receive it as `t`. Methods that aggregate register their sums in `registry`.
    """

    actual = pl.col(ACTUAL)
    point_count = pl.col(POINT_COUNT)

    def __init__(self, registry: AggregateRegistry, model: Model) -> None:
        self.registry = registry
        self.model = model
        self.settings = registry.settings
        self.sum = registry.point_level.register_sum
        self.cache_expression = registry.point_level.register_subexpression
        self.volume = registry.volume

    def __getitem__(self, window_column: WindowColumn) -> WindowValues:
        """Register `window_column` for this model, and return its values at a point."""
        name = window_column.get_column_name(self.model)
        self.registry.window_columns[name] = window_column, self.model
        return WindowValues(
            value=pl.col(name),
            forecast=pl.col(f"{name} forecast"),
            actual=pl.col(f"{name} {ACTUAL}"),
        )

    @property
    def reference(self) -> MetricContext:
        """The context of the reference model, which must exist."""
        assert self.registry.reference_model is not None
        return self.registry.create_context(self.registry.reference_model)

    def _build_forecast(self, column: str | None) -> pl.Expr:
        """Return `column` times the model's multiplier, or null if `column` is None."""
        if column is None:
            return pl.lit(None, pl.Float64)
        if self.model.multiplier == 1:
            return pl.col(column)
        return pl.col(column) * self.model.multiplier

    @cached_property
    def forecast(self) -> pl.Expr:
        """The point forecast, or null if the model has none."""
        return self._build_forecast(self.model.point_column)

    @cached_property
    def absolute_forecast(self) -> pl.Expr:
        """|forecast|."""
        is_signed = (
            self.model.is_built_in or self.model.point_column in self.registry.rows.signed_columns
        )
        return self.forecast.abs() if is_signed else self.forecast

    @cached_property
    def error(self) -> pl.Expr:
        """Forecast minus actual, so a positive error is an over-forecast."""
        return self.cache_expression(self.forecast - self.actual)

    @cached_property
    def absolute_error(self) -> pl.Expr:
        """|error|."""
        return self.cache_expression(self.error.abs())

    @cached_property
    def squared_error(self) -> pl.Expr:
        """error²."""
        return self.error * self.error

    @cached_property
    def is_small_actual(self) -> pl.Expr:
        """Whether percentage errors skip the point: |actual| is zero or below --min-actual."""
        if self.settings.min_actual:
            return self.cache_expression(self.volume < self.settings.min_actual)
        return self.registry.is_zero

    @cached_property
    def absolute_percentage_error(self) -> pl.Expr:
        """|error| / |actual|, or zero where `is_small_actual`."""
        # An infinite denominator gives that zero, and all models share the one column.
        denominator = self.cache_expression(
            pl.when(self.is_small_actual).then(math.inf).otherwise(self.volume)
        )
        return self.cache_expression(self.absolute_error / denominator)

    @cached_property
    def unweighted_values(self) -> tuple[pl.Expr, pl.Expr]:
        """The actual and the forecast before multiplication by --weight."""
        if not self.registry.rows.has_column(WEIGHT):
            return self.actual, self.forecast
        point_column = self.model.point_column
        forecast_column = get_unweighted_column(point_column) if point_column else None
        return pl.col(get_unweighted_column(ACTUAL)), self._build_forecast(forecast_column)

    def quantile(self, level: float) -> pl.Expr:
        """Return the model's quantile forecast at `level`."""
        return pl.col(self.model.quantile_columns[level])

    def mean(self, term: pl.Expr, skip: pl.Expr | None = None) -> MetricExpression:
        """Return the mean of `term` over the points where `skip` is false."""
        if skip is None:
            return MetricExpression.from_ratio(self.sum(term), self.point_count)
        return self.mean_from_sum(self.sum(pl.when(skip).then(0.0).otherwise(term)), skip)

    def mean_from_sum(self, total: pl.Expr, skip: pl.Expr) -> MetricExpression:
        """Return the sum `total` divided by the number of points where `skip` is false."""
        skipped_count = self.sum(skip)
        return MetricExpression.from_ratio(total, self.point_count - skipped_count, skipped_count)

    def share(self, term: pl.Expr) -> MetricExpression:
        """Return Σ `term` / Σ|actual|."""
        return MetricExpression.from_ratio(self.sum(term), self.sum(self.volume))

    def scaled_mean(
        self, term: pl.Expr, scale_column: str, skip: pl.Expr | None = None
    ) -> MetricExpression:
        """Return the mean of `term` divided by its series' `scale_column`.

        Points whose scale is null or zero are skipped. So are those where `skip` is true, at which
        `term` must be null or zero.
        """
        scale = pl.col(scale_column)
        has_scale = (scale > 0).fill_null(False)
        count = self.point_count if skip is None else self.point_count - self.sum(skip)
        register_sum = self.registry.scaled_level.register_sum
        total = register_sum(pl.when(has_scale).then(self.sum(term) / scale).otherwise(0.0))
        scored_count = register_sum(pl.when(has_scale).then(count).otherwise(0).cast(pl.Int64))
        return MetricExpression.from_ratio(total, scored_count, self.point_count - scored_count)

    def mean_over_series(
        self, series_metric: MetricExpression, weight: pl.Expr | None = None
    ) -> MetricExpression:
        """Return the mean of `series_metric` over the series, weighted by `weight` if given.

        The result's `skipped_count` is the number of series that have no value.
        """
        register_sum = self.registry.series_level.register_sum
        has_value = series_metric.value.is_not_null()
        series_weight = has_value.cast(pl.Float64)
        if weight is not None:
            series_weight *= weight.fill_null(0)
        weighted_sum = register_sum(series_metric.value.fill_null(0) * series_weight)
        return MetricExpression.from_ratio(
            weighted_sum, register_sum(series_weight), register_sum((~has_value).cast(pl.Int64))
        )
