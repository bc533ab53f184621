"""Evaluation of the metrics over the aggregated sums, which gives the report's scores."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import combinations

import polars as pl

from fcaudit.base import limits
from fcaudit.base.dataclass_conversion import convert_dataclass
from fcaudit.base.errors import InputError
from fcaudit.data.columns import LAG
from fcaudit.engine import evaluate_expressions
from fcaudit.report.results import GrainSummary, Score, compare_floats
from fcaudit.report.sections import Record
from fcaudit.scoring.aggregation.execution import execute_plan
from fcaudit.scoring.aggregation.series_aggregates import TAIL_POINT_COUNT, SeriesAggregates
from fcaudit.scoring.expressions import OVERFLOW_REASON, POINT_COUNT, SERIES_COUNT
from fcaudit.scoring.metrics.metric import Metric
from fcaudit.scoring.metrics.resolution import resolve_metric
from fcaudit.scoring.plan import ScoringPlan
from fcaudit.scoring.points import SLICE
from fcaudit.scoring.slicing import Slicing
lazy from fcaudit.scoring.medians import compute_median_percentage_errors


@dataclass(frozen=True)
class GrainResult(SeriesAggregates):
    """The aggregates of one grain, with its `scores` and `summary`."""

    scores: list[Score]  # Grouped by model: the overall score, then one for each slice.
    summary: GrainSummary


def score_grain(plan: ScoringPlan, unranked_models: Collection[str] = ()) -> GrainResult:
    """Execute `plan`, and return its scores. `unranked_models` rank only if there is no other.

    Raises InputError if the --rank-by metric is undefined for every ranked model.
    """
    aggregates = execute_plan(plan, compare_models=True)
    overall_scores = compute_scores(aggregates)
    slice_scores = [
        score for slicing in plan.slicings for score in compute_scores(aggregates, slicing)
    ]
    summary = _build_grain_summary(aggregates, overall_scores, unranked_models)
    model_indices = {score.model: index for index, score in enumerate(overall_scores)}
    scores = sorted(overall_scores + slice_scores, key=lambda score: model_indices[score.model])
    return convert_dataclass(aggregates, GrainResult, scores=scores, summary=summary)


def _build_grain_summary(
    aggregates: SeriesAggregates, overall_scores: list[Score], unranked_models: Collection[str]
) -> GrainSummary:
    plan, first_score = aggregates.plan, overall_scores[0]
    negative_count, censored_count = aggregates.total_sums.select(
        negative=plan.negative_actual_count, censored=plan.censored_count
    ).row(0)
    ranked_scores = [score for score in overall_scores if score.model not in unranked_models]
    if not ranked_scores:
        ranked_scores = overall_scores
    ranking = {
        metric.id: rank_models(ranked_scores, metric)
        for metric in (resolve_metric("mape"), resolve_metric("wape"), plan.ranking_metric)
    }
    rank_by = plan.ranking_metric.id
    if rank_by != "wape" and not ranking[rank_by]:
        reason = first_score.undefined.get(rank_by)
        raise InputError(
            f"--rank-by {rank_by} is undefined at {first_score.grain}: {reason}.",
            "Choose another metric.",
        )
    return GrainSummary(
        grain=first_score.grain,
        series=first_score.series,
        points=first_score.points,
        zero_actuals=first_score.zero_actuals,
        negative_actuals=negative_count,
        censored_zeros=censored_count,
        rank_flip=detect_rank_flip(ranked_scores),
        ranking=ranking,
        rank_by=rank_by,
    )


def compute_scores(aggregates: SeriesAggregates, slicing: Slicing | None = None) -> list[Score]:
    """Return each model's score on each slice of `slicing`, or overall if `slicing` is None.

    Raises InputError if `aggregates` has more slices than the limit MAX_SLICES.
    """
    plan = aggregates.plan
    # The sums that a score also reports as a share of the overall total.
    share_columns = {"volume": plan.volume_sum}
    for model_name, total in plan.absolute_percentage_error_sums.items():
        share_columns[_get_model_key(model_name, "ape")] = total
    columns = share_columns | _build_score_columns(plan)
    sums = aggregates.total_sums
    slice_labels: list[dict[str, str]] = [{}]
    if slicing:
        if plan.lag_sum is not None and all(leaf.name != LAG for leaf in slicing.leaves):
            columns["mean_lag"] = plan.lag_sum / pl.col(POINT_COUNT)
        sums = aggregates.aggregate_by_slice(slicing, columns.values())
        hint = "Use --details for every series' scores, or slice by something coarser."
        limits.validate_limit(limits.MAX_SLICES, sums.height, f"slices by {slicing.name}", hint)
        slice_labels = aggregates.decode_slices(slicing, sums[SLICE])
    records = _evaluate_columns(sums, columns)
    if any(metric_id == "mdape" for _, metric_id in plan.metric_expressions):
        medians = compute_median_percentage_errors(aggregates.get_sliced_points(slicing), plan)
        medians = sums.select(SLICE).join(medians, SLICE, "left", maintain_order="left")
        for index, model_name in enumerate(plan.point_contexts):
            for record, median in zip(records, medians[f"median {index}"], strict=True):
                record[_get_model_key(model_name, "mdape")] = median
    totals = _evaluate_columns(aggregates.total_sums, share_columns)[0] if slicing else records[0]
    return [
        _build_score(plan, model.name, labels, record, totals)
        for model in plan.rows.models
        for labels, record in zip(slice_labels, records, strict=True)
    ]


def _get_model_key(model_name: str, field: str) -> str:
    """Return the record key of a model's `field`. NUL separates them, as no name contains it."""
    return f"{model_name}\0{field}"


def _build_score_columns(plan: ScoringPlan) -> dict[str, pl.Expr]:
    """Return the expressions for the counts, totals and metrics of a score, by record key."""
    columns = {"zero_actuals": plan.zero_actual_count, "actual": plan.actual_sum}
    for model_name, error_sum in plan.error_sums.items():
        columns[_get_model_key(model_name, "total")] = plan.actual_sum + error_sum
    for (model_name, metric_id), expression in plan.metric_expressions.items():
        columns[_get_model_key(model_name, metric_id)] = expression.value
        if expression.skipped_count is not None:
            columns[_get_model_key(model_name, f"{metric_id} skipped")] = expression.skipped_count
    return columns | {name: pl.col(name) for name in (SERIES_COUNT, POINT_COUNT, TAIL_POINT_COUNT)}


def _evaluate_columns(sums: pl.DataFrame, columns: dict[str, pl.Expr]) -> list[Record]:
    """Return a record of `columns` for each row of `sums`."""
    values = [column.to_list() for column in evaluate_expressions(sums, list(columns.values()))]
    return [dict(zip(columns, row, strict=True)) for row in zip(*values, strict=True)]


def _build_score(
    plan: ScoringPlan, model_name: str, slice_labels: dict[str, str], record: Record, totals: Record
) -> Score:
    """Return the model's score from one slice's `record`. Shares are relative to `totals`."""
    values: dict[str, float | None] = {}
    skipped_counts, undefined_reasons = {}, {}
    for metric in plan.metrics:
        value = record.get(_get_model_key(model_name, metric.id))
        values[metric.id] = None
        if value is None:
            unmet_requirement = plan.unmet_requirements[model_name, metric.id]
            undefined_reasons[metric.id] = unmet_requirement or metric.undefined_reason
        elif not math.isfinite(value):
            undefined_reasons[metric.id] = OVERFLOW_REASON
        else:
            values[metric.id] = float(value)
        if skipped_count := record.get(_get_model_key(model_name, f"{metric.id} skipped")):
            skipped_counts[metric.id] = skipped_count

    def compute_percent_of_total(key: str) -> float | None:
        return 100 * record[key] / totals[key] if totals.get(key) else None

    return Score(
        grain=plan.grain.name,
        model=model_name,
        slice=slice_labels,
        series=record[SERIES_COUNT],
        points=record[POINT_COUNT],
        zero_actuals=record["zero_actuals"],
        tail_points=record[TAIL_POINT_COUNT],
        volume=record["volume"],
        volume_share=compute_percent_of_total("volume"),
        mape_share=compute_percent_of_total(_get_model_key(model_name, "ape")),
        values=values,
        skipped=skipped_counts,
        undefined=undefined_reasons,
        actual_total=record["actual"],
        forecast_total=record.get(_get_model_key(model_name, "total")),
        mean_lag=record.get("mean_lag"),
    )


def rank_models(scores: Sequence[Score], metric: Metric) -> list[str]:
    """Return the models of `scores` for which `metric` is defined, best first.

    Models that are equal to 10 significant digits keep their input order.
    """
    losses = {}
    for score in scores:
        value = score.values[metric.id]
        if value is not None:
            losses[score.model] = metric.to_loss(value)
    return sorted(losses, key=lambda model: float(f"{losses[model]:.10g}"))


def detect_rank_flip(scores: Sequence[Score]) -> bool | None:
    """Return whether MAPE and WAPE order some pair of `scores` oppositely.

    Returns None if fewer than two scores have both metrics.
    """
    values = [(score.values["mape"], score.values["wape"]) for score in scores]
    defined_values = [
        (mape, wape) for mape, wape in values if mape is not None and wape is not None
    ]
    if len(defined_values) < 2:
        return None
    return any(
        compare_floats(mape, other_mape) * compare_floats(wape, other_wape) < 0
        for (mape, wape), (other_mape, other_wape) in combinations(defined_values, 2)
    )
