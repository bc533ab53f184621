"""The scoring plan: the sums that one pass over a grain's points must compute.

Metrics and analyses register their sums, and `build_points` then freezes the plan.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache

import polars as pl

from fcaudit.base.errors import InputError
from fcaudit.data.columns import ACTUAL, LAG, ON_HAND, PERIOD_INDEX, STOCKOUT
from fcaudit.data.dataset import Dataset
from fcaudit.data.tables import Model, intersect_quantile_levels
from fcaudit.engine import AggregationSpec, PartitionedFrame, evaluate_expressions
from fcaudit.scoring.bands import build_demand_terms
from fcaudit.scoring.expressions import (
    POINT_COUNT,
    AggregateRegistry,
    MetricContext,
    MetricExpression,
)
from fcaudit.scoring.grain import Grain, Period, build_calendar_gap_error
from fcaudit.scoring.metrics.metric import Metric
from fcaudit.scoring.metrics.resolution import (
    NON_ADDITIVE_QUANTILES_REASON,
    get_unmet_requirement,
    resolve_metric,
    select_metrics,
)
from fcaudit.scoring.metrics.stock import build_noise_floor_term
from fcaudit.scoring.points import PointSource, build_series_key
from fcaudit.scoring.selection.row_selection import RowSelection
from fcaudit.scoring.slicing import (
    DEMAND_CLASS,
    deduplicate_slicings,
    parse_slicing,
    resolve_slicings,
)
from fcaudit.scoring.term_batches import aggregate_terms
from fcaudit.scoring.window_columns import add_window_columns
from fcaudit.settings.settings import Settings
lazy from fcaudit.scoring.history.benchmarks import select_benchmarks_for_period


class ScoringPlan:
    """The metrics, slicings and sums with which `command` scores `selection` at `grain`.

    `metrics` defaults to those that `settings` selects. Raises InputError if `grain` cannot be
    scored, or if `settings` names an invalid metric or slicing.
    """

    def __init__(
        self,
        command: str,
        dataset: Dataset,
        selection: RowSelection,
        grain: Grain,
        settings: Settings,
        metrics: Sequence[Metric] = (),
    ) -> None:
        self.command = command
        self.dataset = dataset
        self.selection = selection
        self.grain = grain
        self.settings = settings
        self.rows = selection.scored_rows
        self.key_columns = build_series_key(grain).names
        models = self.rows.models
        self.reference_model = {model.name: model for model in models}.get(
            dataset.reference_model or ""
        )
        self.met_requirements = self._find_met_requirements()
        self.ranking_metric = resolve_metric(settings.rank_by)
        default_requirements = self.met_requirements
        if not dataset.history and settings.scale == "history":
            # The first origin has no scale, so the scaled metrics are computed only on request.
            default_requirements = self.met_requirements - {"history"}
        self.metrics = metrics or select_metrics(
            [*settings.metric, settings.rank_by], models, default_requirements
        )
        self.slicings = resolve_slicings(grain, dataset, settings)
        self._leaf_slicings = [leaf for slicing in self.slicings for leaf in slicing.leaves]
        self.requested_slicings = deduplicate_slicings(
            [parse_slicing(text, grain, dataset, settings) for text in settings.by]
        )
        self._validate_quantile_grain()
        for period in (grain.period, *(leaf.period for leaf in self._leaf_slicings)):
            self._validate_calendar_coverage(period)

        self.registry = AggregateRegistry(self.rows, settings, self.reference_model)
        self.contexts = {model.name: self.registry.create_context(model) for model in models}
        self.unmet_requirements = {
            (model.name, metric.id): self._get_unmet_requirement(metric, model)
            for model in models
            for metric in self.metrics
        }
        self.metric_expressions = self._build_metric_expressions()
        # The models that have a point forecast at this grain.
        self.point_contexts = {
            name: context
            for name, context in self.contexts.items()
            if (name, "wape") in self.metric_expressions
        }
        self._register_common_sums()

    def _find_met_requirements(self) -> set[str]:
        rows, settings = self.rows, self.settings
        has_origins = rows.origins and rows.timeline
        conditions = {
            "history": self.dataset.history or has_origins or settings.scale == "scored",
            "costs": settings.has_costs,
            "benchmark": self.reference_model and self.dataset.columns.benchmarks,
            "baseline": self.reference_model,
            "quantiles": any(model.quantile_columns for model in rows.models),
            "shared levels": intersect_quantile_levels(
                model.quantile_columns for model in rows.models
            ),
            "stockout": rows.has_column(STOCKOUT),
            "on_hand": rows.has_column(ON_HAND),
            "lead time": settings.lead_time,
            "service level": settings.service_level,
            "revisions": rows.origins and rows.origins.has_overlap,
            "counts": rows.is_count_data,
            "other models": sum(bool(model.point_column) for model in rows.models) > 1,
            "samples": any(model.crps_column for model in rows.models),
            "points": settings.cluster is None,
        }
        return {requirement for requirement, is_met in conditions.items() if is_met}

    def _get_unmet_requirement(self, metric: Metric, model: Model) -> str | None:
        """Return why `metric` is undefined for `model` or its reference model, or None."""
        reason = get_unmet_requirement(metric, model, self.grain, self.met_requirements)
        if not reason and metric.requires_reference and self.reference_model:
            return get_unmet_requirement(
                metric, self.reference_model, self.grain, self.met_requirements
            )
        return reason

    def _validate_quantile_grain(self) -> None:
        """Raise InputError if the grain sums rows, and the input has only quantile forecasts."""
        rows, grain = self.rows, self.grain
        input_models = [model for model in rows.models if not model.is_built_in]
        if not grain.is_row_level and all(model.has_only_quantiles for model in input_models):
            raise InputError(
                f"{rows.name} holds only quantiles, and at {grain.name} "
                f"{NON_ADDITIVE_QUANTILES_REASON}.",
                "Drop --grain, or add a point forecast.",
            )

    def _validate_calendar_coverage(self, period: Period | None) -> None:
        """Raise InputError if `period` has a calendar that lacks the date of a scored row."""
        timeline = self.rows.timeline
        if not (period and period.calendar and timeline):
            return
        indices = timeline.period_indices
        uncovered_indices = indices.filter(period.compute_indices(timeline, indices).is_null())
        if uncovered_indices.is_empty():
            return
        is_uncovered = pl.col(PERIOD_INDEX).is_in(uncovered_indices.implode())
        if row := self.rows.frame.filter(is_uncovered).get_first_row():
            raise build_calendar_gap_error(period.calendar, timeline, row[PERIOD_INDEX])

    def _build_metric_expressions(self) -> dict[tuple[str, str], MetricExpression]:
        """Return an expression for each model name and metric id whose requirements are met."""
        first_context = next(iter(self.contexts.values()))

        @cache
        def build_shared_expression(metric: Metric) -> MetricExpression:
            return metric.build_score_expression(first_context)

        expressions = {}
        for name, context in self.contexts.items():
            for metric in self.metrics:
                if self.unmet_requirements[name, metric.id]:
                    continue
                if metric.is_model_independent:
                    expressions[name, metric.id] = build_shared_expression(metric)
                else:
                    expressions[name, metric.id] = metric.build_score_expression(context)
        return expressions

    def _register_common_sums(self) -> None:
        """Register the sums that scores and analyses read, whichever metrics are selected."""
        rows, registry, actual = self.rows, self.registry, MetricContext.actual
        register_sum = registry.point_level.register_sum
        contexts = self.point_contexts.items()
        self.volume_sum = register_sum(registry.volume)
        self.zero_actual_count = register_sum(registry.is_zero)
        self.negative_actual_count = pl.lit(0)
        if ACTUAL in rows.signed_columns:
            self.negative_actual_count = register_sum(actual < 0)
        self.censored_count = pl.lit(None)
        if rows.has_column(STOCKOUT):
            self.censored_count = register_sum(registry.is_zero & (pl.col(STOCKOUT) > 0))
        self.absolute_error_sums = {
            name: register_sum(context.absolute_error) for name, context in contexts
        }
        self.actual_sum = register_sum(actual)
        self.noise_floor_sum: pl.Expr | None = None
        if rows.is_count_data:
            self.noise_floor_sum = register_sum(build_noise_floor_term(registry))
        self.error_sums = {name: register_sum(context.error) for name, context in contexts}
        self.absolute_percentage_error_sums = {
            name: register_sum(context.absolute_percentage_error) for name, context in contexts
        }
        self.lag_sum: pl.Expr | None = None
        if rows.origins and rows.timeline and len(rows.origins.lags) > 1:
            self.lag_sum = register_sum(pl.col(LAG))
        self.demand_sums: list[pl.Expr] = []
        if self.settings.details or any(leaf.name == DEMAND_CLASS for leaf in self._leaf_slicings):
            self.demand_sums = [register_sum(term) for term in build_demand_terms(actual)]

    def build_points(self) -> PointSource:
        """Freeze the plan, and return the source of its points, with their window columns."""
        self.registry.freeze_levels()
        rows = self.selection.all_rows
        if self.settings.benchmark:
            rows = select_benchmarks_for_period(rows, self.grain.period)
        is_scored = self.selection.is_scored
        window_requests = self.registry.window_columns.values()
        is_within_period = all(PERIOD_INDEX in window.partition_by for window, _ in window_requests)
        if window_requests and is_within_period and is_scored is not None:
            # No window function reads across periods, so unscored periods need not be sorted.
            is_in_range = pl.col(PERIOD_INDEX).is_between(*self.selection.period_range)
            rows = replace(rows, frame=rows.frame.filter(is_in_range))
        frame = add_window_columns(rows, window_requests)
        if is_scored is not None:
            frame = frame.filter_for_reuse(is_scored, self.selection.row_counts.scored)
        return PointSource(
            rows=replace(rows, frame=frame),
            grain=self.grain,
            settings=self.settings,
            window_columns={
                name: str(model.point_column)
                for name, (_, model) in self.registry.window_columns.items()
            },
        )

    def get_error_sums(self, models: Iterable[str]) -> dict[str, pl.Expr]:
        """Return the sums "volume", "miss N" (absolute error) and "error N" (signed error).

        N is an index in `models`, because Polars would read some model names as patterns.
        """
        sums = {"volume": self.volume_sum}
        for index, model in enumerate(models):
            sums[f"absolute error {index}"] = self.absolute_error_sums[model]
            sums[f"error {index}"] = self.error_sums[model]
        return sums

    @property
    def requires_lead_time_windows(self) -> bool:
        """Whether --lead-time is set and some metric uses it."""
        return bool(self.settings.lead_time) and any(
            "lead time" in metric.requirements for metric in self.metrics
        )

    @property
    def has_scaled_metrics(self) -> bool:
        """Whether some metric divides by a series' scale."""
        return bool(self.registry.scaled_level.terms)

    @property
    def is_scaled_by_origin(self) -> bool:
        """Whether a series' scale differs from point to point."""
        has_origins = self.rows.origins and self.rows.timeline
        return bool(self.has_scaled_metrics and has_origins and self.settings.scale == "history")

    @property
    def period_bounds(self) -> tuple[int, int]:
        """The indices of the first and the last scored period of the grain."""
        period, native_bounds = self.grain.period, self.selection.period_range
        if self.rows.timeline is None:
            return native_bounds if period.is_native else (0, 0)
        first, last = period.compute_indices(self.rows.timeline, pl.Series(native_bounds))
        return first, last


def evaluate_with_multipliers(
    plan: ScoringPlan, points: pl.DataFrame, requests: list[tuple[Model, float, Metric]]
) -> list[float | None]:
    """Return a value pooled over `points` for each (model, multiplier, metric) of `requests`.

    The model's forecasts are multiplied by the multiplier before the metric is evaluated. A value
    that overflows is infinite or NaN.
    """
    registry = AggregateRegistry(plan.rows, replace(plan.settings, average="pooled"))
    expressions = []
    for model, multiplier, metric in requests:
        context = registry.create_context(replace(model, multiplier=multiplier))
        expressions.append(metric.build_score_expression(context))
    level = registry.point_level
    if not expressions:
        return []
    spec = AggregationSpec([], {POINT_COUNT: "len", **level.aggregates})
    (sums,) = aggregate_terms(PartitionedFrame.from_frame(points), level, level.terms, [spec])
    columns = evaluate_expressions(sums, [expression.value for expression in expressions])
    return [column.item() for column in columns]
