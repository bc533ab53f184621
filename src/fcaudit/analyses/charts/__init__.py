"""Chart data for the HTML report. Its size is bounded, whatever the size of the input."""

from collections.abc import Mapping

import polars as pl

from fcaudit.analyses.charts.incentive_curves import build_incentive_curves
from fcaudit.analyses.charts.series_tables import SeriesTableBuilder
from fcaudit.base.statistics import replace_non_finite
from fcaudit.report.chart_data import ALL_WINDOW, ChartData, GrainChartData
from fcaudit.report.results import Report
from fcaudit.scoring.grain import Period
from fcaudit.scoring.plan import ScoringPlan
from fcaudit.scoring.points import GRAIN_PERIOD
from fcaudit.scoring.review_windows import PeriodWindow, build_recent_windows
from fcaudit.scoring.scores import GrainResult

MAX_MODELS = 3
MAX_STAGES = 5  # Replaces MAX_MODELS if there are more stages than that.
MAX_SUMMED_MODELS = 40
MAX_PERIODS = 9_000  # A year of hours.


def build_chart_data(report: Report, results_by_grain: Mapping[str, GrainResult]) -> ChartData:
    """Return the chart data of `report` for each of `results_by_grain` that has point forecasts.

    For a report of `incentive`, return only the curves of the first grain.
    """
    if report.incentives is not None:
        grain, result = next(iter(results_by_grain.items()))
        incentives = [incentive for incentive in report.incentives if incentive.grain == grain]
        models = _select_models(report, result)[: _get_max_model_count(result.plan)]
        return build_incentive_curves(result, models, incentives)
    selections = []
    for result in results_by_grain.values():
        if models := _select_models(report, result):
            selections.append((result, models))
    leading_period = next(iter(results_by_grain.values())).plan.grain.period
    return ChartData(
        [
            _build_grain_data(result, models, 1 / len(selections), leading_period)
            for result, models in selections
        ]
    )


def _get_max_model_count(plan: ScoringPlan) -> int:
    """Return the number of models whose forecasts are embedded."""
    return min(max(MAX_MODELS, len(plan.settings.stages)), MAX_STAGES)


def _select_models(report: Report, result: GrainResult) -> list[str]:
    plan = result.plan
    models = report.list_models_by_priority(plan.grain.name)
    return [model for model in models if model in plan.point_contexts][:MAX_SUMMED_MODELS]


def _select_windows(plan: ScoringPlan, first_drawn_period: int) -> dict[str, PeriodWindow]:
    """Return the recent windows of `plan`, clipped to its periods, if all of these are drawn."""
    first_period, last_period = plan.period_bounds
    if first_period == last_period:
        return {}
    windows = {}
    for name, window in build_recent_windows(plan, last_period).items():
        start = max(window.first_period, first_period)
        if start >= first_drawn_period:
            windows[name] = PeriodWindow(start, last_period)
    return windows


def _build_grain_data(
    result: GrainResult, summed_models: list[str], budget_share: float, leading_period: Period
) -> GrainChartData:
    plan, origins = result.plan, result.plan.rows.origins
    models = summed_models[: _get_max_model_count(plan)]
    first_period, last_period = plan.period_bounds
    first_drawn_period = max(first_period, last_period - MAX_PERIODS + 1)
    periods = pl.int_range(first_drawn_period, last_period + 1, eager=True).alias(GRAIN_PERIOD)
    period_sums = result.aggregate_points_by(None, [GRAIN_PERIOD], **plan.get_error_sums(models))
    period_sums = periods.to_frame().join(
        period_sums.cast({GRAIN_PERIOD: periods.dtype}), GRAIN_PERIOD, "left", maintain_order="left"
    )
    absolute_errors = pl.col([f"absolute error {index}" for index in range(len(models))])
    wapes = period_sums.select(absolute_errors * 100 / pl.col("volume"))
    # A coarser period has a label only if the table has one of the periods within it.
    labelled_periods = periods
    if not plan.grain.period.is_native:
        labelled_periods = period_sums.drop_nulls("volume")[GRAIN_PERIOD]
    labels = plan.grain.period.lookup_labels(plan.rows.timeline, labelled_periods)
    label_by_period = dict(zip(labelled_periods, labels, strict=True))
    windows = _select_windows(plan, first_drawn_period)
    window_labels = {ALL_WINDOW: ("", "")}
    if windows and first_drawn_period == first_period:
        window_labels[ALL_WINDOW] = (labels[0] or "", labels[-1] or "")
    for name, window in windows.items():
        start = min(period for period in label_by_period if period >= window.first_period)
        window_labels[name] = (label_by_period[start] or "", labels[-1] or "")
    table_builder = SeriesTableBuilder(
        result, models, summed_models, windows, first_drawn_period, budget_share, leading_period
    )
    return GrainChartData(
        grain=plan.grain.name,
        models=models,
        summed_models=summed_models,
        windows=window_labels,
        periods=[label_by_period.get(period) or "" for period in periods],
        is_truncated=first_drawn_period > first_period,
        has_origins=bool(origins and origins.has_overlap and plan.grain.groups_by_origin),
        wapes=[list(map(replace_non_finite, column)) for column in wapes],
        series_tables=table_builder.build_tables(),
    )
