"""The Metric class, and the requirements that a metric can declare."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple

import polars as pl

from fcaudit.base.errors import InputError
from fcaudit.report.results import MetricInfo, MetricOptimum
from fcaudit.report.sections import Unit
from fcaudit.scoring.expressions import MetricContext, MetricExpression

# Columns that are computed from each series' history.
ABSOLUTE_SCALE = "change"
SQUARED_SCALE = "squared_change"
RECENT_VOLUME = "recent_volume"


class Requirement(NamedTuple):
    """A precondition of a metric: its `label`, and the reason reported when it is unmet."""

    label: str
    unmet_reason: str


REQUIREMENTS = {
    "history": Requirement(
        "history", "it needs --history, origins, rows before the first forecast, or --scale scored"
    ),
    "costs": Requirement("costs", "it needs --under-cost and --over-cost"),
    "benchmark": Requirement("--benchmark", "it needs --benchmark"),
    "baseline": Requirement("--benchmark", "it needs --benchmark, or a model named Naive2"),
    "quantiles": Requirement("quantiles", "the model has no such quantiles"),
    "shared levels": Requirement("quantiles", "the models have no quantile level in common"),
    "stockout": Requirement("--stockout", "it needs --stockout"),
    "on_hand": Requirement("--on-hand", "it needs --on-hand"),
    "other models": Requirement("two models", "it needs another model"),
    "samples": Requirement("samples", "the model has no samples"),
    "lead time": Requirement("--lead-time", "it needs --lead-time"),
    "service level": Requirement("--service-level", "it needs --service-level"),
    "revisions": Requirement("several origins", "no period is forecast from several origins"),
    "counts": Requirement("whole actuals", "the actuals are not all whole numbers, zero or more"),
    "points": Requirement("one process", "a median cannot be computed on a cluster"),
}
SCALE_SETTINGS = ("season", "scale")
NO_VOLUME_REASON = "every actual is zero"
SMALL_ACTUAL_REASON = "the actual is zero or below --min-actual"
NO_SCALE_REASON = "the series has no history, or a flat one"


@dataclass(frozen=True)
class Metric:
    """The definition of a metric: its expression, its requirements and how it is reported."""

    id: str
    label: str
    formula: str
    build_expression: Callable[[MetricContext], MetricExpression]
    unit: Unit = "units"
    best: MetricOptimum = "lowest"
    default: bool = False  # Whether it is computed without --metric, if its requirements are met.
    requirements: tuple[str, ...] = ()  # Keys of REQUIREMENTS.
    skip_reason: str | None = None  # Why a point can be excluded from it.
    undefined_reason: str = NO_VOLUME_REASON  # Why its value can be null.
    supports_series_average: bool = True  # Whether --average series takes its mean over series.
    quantile_levels: tuple[float, ...] = ()  # The quantiles that it reads.
    visibility: Literal["always", "when asked", "as a note", "with stock"] = "always"
    # Builds each point's contribution to the metric, if that is defined.
    contribution: Callable[[MetricContext], pl.Expr] | None = None
    depends_on: tuple[str, ...] = ()  # The settings that change its meaning.
    # The metric whose skipped points lack an input, and so fail a gate on this one.
    missing_input_metric_id: str | None = None

    @property
    def info(self) -> MetricInfo:
        """The description that a report stores."""
        return MetricInfo(
            label=self.label,
            unit=self.unit,
            best=self.best,
            formula=self.formula,
            skips=self.skip_reason,
        )

    @property
    def is_model_independent(self) -> bool:
        """Whether the value is the same for every model, and so is reported once."""
        return self.visibility == "as a note"

    @property
    def requires_reference(self) -> bool:
        """Whether the value is relative to a benchmark or baseline model."""
        return "benchmark" in self.requirements or "baseline" in self.requirements

    def to_loss[Value: (float, pl.Expr)](self, value: Value) -> Value:
        """Return `value` transformed so that lower is better."""
        if self.best == "nearest zero":
            return abs(value)
        if self.best == "highest":
            return -value
        return value

    def validate_rankable(self, requested_by: str) -> None:
        """Raise InputError, naming the option `requested_by`, if the metric cannot rank models."""
        if self.best in ("none", "nominal"):
            raise InputError(
                f"{requested_by}: neither more nor less {self.id} is better.",
                "Choose a metric such as rmse or wis.",
            )

    def build_pooled_expression(self, context: MetricContext) -> MetricExpression:
        """Return the metric over all points of the model of `context`, scaled to its unit."""
        expression = self.build_expression(context)
        if self.unit in ("percent", "points"):
            return expression.map_value(lambda value: 100 * value)
        return expression

    def build_score_expression(self, context: MetricContext) -> MetricExpression:
        """Return the metric pooled or averaged over series, as the settings of `context` say."""
        pooled = self.build_pooled_expression(context)
        if not self.supports_series_average or context.settings.average != "series":
            return pooled
        mean = context.mean_over_series(pooled)
        if "quantiles" not in self.requirements or pooled.skipped_count is None:
            return mean
        # A series that lacks some of its quantiles must be counted as skipped.
        is_incomplete = (pooled.skipped_count > 0).cast(pl.Int64)
        return mean._replace(
            skipped_count=context.registry.series_level.register_sum(is_incomplete)
        )
