"""The inputs of the finding rules at one grain, other than its scores."""

from collections import defaultdict
from collections.abc import Callable
from functools import partial

import polars as pl

from fcaudit.base.errors import InputError
from fcaudit.base.statistics import square
from fcaudit.data.columns import ACTUAL, LAG
from fcaudit.engine import STACK_INDEX, evaluate_records, iter_stacked_frames
from fcaudit.report.diagnostics import GrainDiagnostics, ModelDiagnostics, Outlier, UnforecastSeries
from fcaudit.report.results import FLOAT_TOLERANCE, Score
from fcaudit.report.sections import Record
from fcaudit.scoring.expressions import MetricContext, divide_or_null
from fcaudit.scoring.plan import ScoringPlan
from fcaudit.scoring.points import GRAIN_PERIOD
from fcaudit.scoring.scores import GrainResult, compute_scores
from fcaudit.scoring.slicing import PERIOD_SLICE, Slicing
from fcaudit.scoring.unit_mismatch import estimate_unit_factor

# A point is extreme if its absolute error is at least this multiple of its actual.
MIN_EXTREME_ERROR_RATIO = 10
MAX_EXAMPLES = 5
MIN_POINTS_FOR_OUTLIER = 20


def plan_diagnostics(plan: ScoringPlan) -> Callable[[GrainResult], GrainDiagnostics]:
    """Register the diagnostic sums in `plan`, and return the builder of `GrainDiagnostics`."""
    contexts = plan.point_contexts
    sums_by_model = {model: _register_model_sums(context) for model, context in contexts.items()}
    extreme_point_count = pl.lit(0)
    if contexts:
        is_extreme = pl.any_horizontal([_is_extreme(context) for context in contexts.values()])
        extreme_point_count = plan.registry.point_level.register_total(is_extreme)

    def build_diagnostics(result: GrainResult) -> GrainDiagnostics:
        model_sums = list(sums_by_model.values())
        error_sums = [sums["error"] for sums in model_sums]
        totals = dict(zip(contexts, evaluate_records(result.total_sums, model_sums), strict=True))
        zero_forecast_series = _find_zero_forecast_series(result, model_sums)
        outliers = _find_outliers(result, totals)
        return GrainDiagnostics(
            models={
                model: ModelDiagnostics(
                    **totals[model],
                    zero_forecast_series=series,
                    outlier=outliers.get(model),
                    unit_factor=estimate_unit_factor(result, model, totals[model]["error"]),
                )
                for model, series in zip(contexts, zero_forecast_series, strict=True)
            },
            extreme_point_count=result.total_sums.select(extreme_point_count).item(),
            partial_periods=_list_partial_periods(plan),
            has_repeated_periods=plan.grain.groups_by_origin,
            suspected_total_series=_find_total_series(result, error_sums),
            period_lag_scores=_compute_period_lag_scores(result),
        )

    return build_diagnostics


def _compute_period_lag_scores(result: GrainResult) -> list[Score] | None:
    """Return the scores by period and lag if the plan has both slicings, or None if too many."""
    slicings = {slicing.name: slicing for slicing in result.plan.slicings}
    if PERIOD_SLICE not in slicings or LAG not in slicings:
        return []
    slicing = Slicing(f"{PERIOD_SLICE},{LAG}", components=(slicings[PERIOD_SLICE], slicings[LAG]))
    try:
        return compute_scores(result, slicing)
    except InputError:  # The slice count exceeds MAX_SLICES.
        return None


def _is_extreme(context: MetricContext) -> pl.Expr:
    return context.cache_expression(context.absolute_percentage_error >= MIN_EXTREME_ERROR_RATIO)


def _register_model_sums(context: MetricContext) -> dict[str, pl.Expr]:
    """Return the registered expressions by the name of their field in `ModelDiagnostics`."""
    register_total = context.registry.point_level.register_total
    percentage_error = context.absolute_percentage_error
    extreme_sum = register_total(
        pl.when(_is_extreme(context)).then(percentage_error).otherwise(0.0)
    )
    return {
        "error": context.sum(context.error),
        "absolute_error": context.sum(context.absolute_error),
        "squared_error": context.sum(context.squared_error),
        "absolute_error_on_zeros": register_total(
            pl.when(context.registry.is_zero).then(context.absolute_error).otherwise(0.0)
        ),
        "extreme_mape_share": (
            100 * divide_or_null(extreme_sum, context.sum(percentage_error))
        ).fill_null(0.0),
    }


def _list_partial_periods(plan: ScoringPlan) -> list[str]:
    """Return the labels of the first and last period of the grain, if they are incomplete."""
    timeline, period = plan.rows.timeline, plan.grain.period
    if not timeline:
        return []
    boundaries = period.find_partial_boundaries(timeline, *plan.selection.period_range)
    if not boundaries:
        return []
    labels = period.format_labels(timeline, pl.Series(boundaries))
    return labels.unique(maintain_order=True).to_list()


def _find_total_series(result: GrainResult, error_sums: list[pl.Expr]) -> dict[str, str] | None:
    """Return the keys of the one series whose volume and errors are the sums of all others."""
    if result.series_sums.height < 3 or not error_sums:
        return None
    volume = result.plan.volume_sum
    tolerance = FLOAT_TOLERANCE * volume.sum()

    def is_half_of_total(column: pl.Expr) -> pl.Expr:
        return (2 * column - column.sum()).abs() <= tolerance

    is_candidate = (tolerance > 0) & is_half_of_total(volume)
    if not result.series_sums.select(is_candidate.any()).item():
        return None
    candidates = result.series_sums.filter(is_candidate, *map(is_half_of_total, error_sums))
    if candidates.height != 1:
        return None
    return result.decode_series_keys(candidates)[0]


def _find_zero_forecast_series(
    result: GrainResult, model_sums: list[dict[str, pl.Expr]]
) -> list[UnforecastSeries]:
    """Return the series whose forecast is zero throughout, for each of `model_sums`.

    In such a series, both Σ|error| and −Σ error equal the volume.
    """
    shared_columns = {name: pl.col(name) for name in result.plan.key_columns}
    shared_columns["volume"] = result.plan.volume_sum
    projections = [
        shared_columns | {name: sums[name] for name in ("error", "absolute_error")}
        for sums in model_sums
    ]
    volume = pl.col("volume")
    deviation = (pl.col("absolute_error") - volume).abs() + (pl.col("error") + volume).abs()
    total_volume = result.total_sums.select(result.plan.volume_sum).item()
    summaries = [
        UnforecastSeries(series_count=0, volume=0.0, total_volume=total_volume, examples=[])
        for _ in model_sums
    ]
    for stack in iter_stacked_frames(result.series_sums, projections):
        zero_series = stack.filter(deviation < FLOAT_TOLERANCE * volume)
        largest = result.select_top_series(zero_series, "volume", MAX_EXAMPLES)
        examples = defaultdict(list)
        for index, series_key, series_volume in zip(
            largest[STACK_INDEX], result.decode_series_keys(largest), largest["volume"], strict=True
        ):
            examples[index].append((series_key, series_volume))
        totals = zero_series.group_by(STACK_INDEX).agg(pl.len(), volume.sum())
        for index, series_count, zero_volume in totals.rows():
            summaries[index] = UnforecastSeries(
                series_count=series_count,
                volume=zero_volume,
                total_volume=total_volume,
                examples=examples[index],
            )
    return summaries


def _find_outliers(result: GrainResult, totals: dict[str, Record]) -> dict[str, Outlier]:
    """Return the point with more than half of a model's absolute error, for each that has one.

    `totals` has each model's sums over all points.
    """
    plan, timeline, overall = result.plan, result.plan.rows.timeline, result.scores[0]
    # Such a point implies Σe² > (Σ|e| / 2)², so most runs need no pass over the points.
    total_errors = {
        model: sums["absolute_error"]
        for model, sums in totals.items()
        if 4 * sums["squared_error"] > square(sums["absolute_error"])
        and sums["absolute_error"] > FLOAT_TOLERANCE * overall.volume
    }
    if overall.points < MIN_POINTS_FOR_OUTLIER or not total_errors:
        return {}
    columns = {name: pl.col(name) for name in (*plan.key_columns, GRAIN_PERIOD, ACTUAL)}
    for index, (model, total_error) in enumerate(total_errors.items()):
        context = plan.point_contexts[model]
        is_outlier = 2 * context.absolute_error > total_error * (1 + FLOAT_TOLERANCE)
        columns[f"forecast {index}"] = pl.when(is_outlier).then(context.forecast)
    forecasts = pl.col([f"forecast {index}" for index in range(len(total_errors))])
    points = (
        result.points.build_frame()
        .pipe(partial(plan.registry.point_level.select_columns, columns=columns))
        .filter(pl.any_horizontal(forecasts.is_not_null()))
        .collect()
    )
    if points.is_empty():
        return {}
    series_keys, periods = result.decode_series_keys(points), points[GRAIN_PERIOD]
    period_labels = plan.grain.period.lookup_labels(timeline, periods)
    outliers = {}
    for row_index, row in enumerate(points.iter_rows(named=True)):
        labels = list(series_keys[row_index].values())
        if timeline:
            labels.append(period_labels[row_index])
        for index, (model, total_error) in enumerate(total_errors.items()):
            if (forecast := row[f"forecast {index}"]) is not None:
                outliers[model] = Outlier(
                    point=" / ".join(labels) or f"row {row[GRAIN_PERIOD] + 1}",
                    share=100 * abs(forecast - row[ACTUAL]) / total_error,
                    actual=row[ACTUAL],
                    forecast=forecast,
                )
    return outliers
