"""Tables with one row for each slice, and the helpers that they share with the model tables.

A dimension is the name of a slice column, or several names joined by commas.
"""

import math
from collections.abc import Sequence

from fcaudit.base import formatting
from fcaudit.render.views.view import (
    MAX_SLICE_ROWS,
    Column,
    Table,
    Topic,
    build_numeric_column,
    build_text_column,
)
from fcaudit.report.results import FLOAT_TOLERANCE, GrainSummary, Report, Score
from fcaudit.report.terminology import select_wording
from fcaudit.scoring.metrics.resolution import resolve_metric

MAX_LAG_TABLE_MODELS = 5
NOISE_FLOOR_RATIO_THRESHOLD = 1 / 3
# These dimensions split a series over time, so their tables count points instead of series.
POINT_LEVEL_DIMENSIONS = ("lag", "period", "stockout")
# A report can have these without --by.
AUTOMATIC_DIMENSIONS = ("band", "lag", "level")
TOPIC_BY_DIMENSION: dict[str, Topic] = {"lag": "lags", "period": "time"}


def sort_scores_by_rank(scores: Sequence[Score], grain: GrainSummary) -> list[Score]:
    """Return `scores` sorted by the rank of their model at `grain`, with unranked models last."""
    rank_by_model = {model: rank for rank, model in enumerate(grain.ranked_models)}
    return sorted(scores, key=lambda score: rank_by_model.get(score.model, len(rank_by_model)))


def has_high_noise_floor(score: Score) -> bool:
    """Return whether the noise floor of `score` is a large enough part of its WAPE to display."""
    noise_floor = score.values.get("noise_floor") or 0
    return noise_floor > NOISE_FLOOR_RATIO_THRESHOLD * (score.values["wape"] or 0)


def build_metric_column(
    report: Report, metric: str, scores: Sequence[Score], *, highlight_best: bool = False
) -> Column:
    """Return a column with the value of `metric` in each of `scores`, as `report` defines it.

    `highlight_best` highlights the best value among the models without leakage.
    """
    info = report.metrics[metric]
    label = report.metrics[metric].label
    values = [score.values[metric] for score in scores]
    best_value = _find_best_value(report, metric, scores) if highlight_best else None
    if metric in ("bias", "lead_time_bias"):
        return build_numeric_column(label, values, "bias", best_value)
    return build_numeric_column(label, values, info.unit, best_value)


def _find_best_value(report: Report, metric: str, scores: Sequence[Score]) -> float | None:
    """Return the best value of `metric`, or None if all are equal or the metric has no order."""
    leaking_models = report.leaking_models
    eligible_values = [
        score.values[metric] for score in scores if score.model not in leaking_models
    ]
    values = [value for value in eligible_values if value is not None]
    if len(set(values)) < 2:
        return None
    match report.metrics[metric].best:
        case "lowest":
            return min(values)
        case "highest":
            return max(values)
        case "nearest zero":
            return min(values, key=abs)
        case _:
            return None


def build_slice_table(report: Report, grain: GrainSummary, dimension: str, model: str) -> Table:
    """Return the scores of `model` in `report` at `grain`, for each slice of `dimension`."""
    all_scores = report.select_scores(grain.grain, dimension)
    model_scores = [score for score in all_scores if score.model == model]
    scores, notes = _truncate_slices(model_scores, dimension)
    slice_names = [formatting.format_series_name(score.slice) for score in scores]
    columns = [build_text_column(_format_dimension_title(dimension), slice_names)]
    columns += _build_size_columns(scores, dimension)

    stages = report.settings.get("stages")
    metrics = ["bias"] if stages else _list_default_metrics(report, dimension)
    metrics += _list_requested_metrics(report)
    if dimension == "band" and any(map(has_high_noise_floor, scores)):
        metrics.append("noise_floor")
        subject = select_wording(report, "sales", "events")
        notes.append(
            f"The noise floor is the least WAPE to expect, if {subject} arrive independently."
        )
    if stages:
        columns += _build_stage_wape_columns(stages, all_scores, slice_names)
        notes.append(f"Each stage's WAPE, and then the other figures of {model}.")
    columns += [build_metric_column(report, metric, scores) for metric in dict.fromkeys(metrics)]

    # Lags have a separate comparison table.
    if len(grain.ranking["wape"]) > 1 and not stages and dimension != "lag":
        best_model_by_slice = _find_best_model_by_slice(all_scores, grain)
        best_models = [best_model_by_slice.get(name, "") for name in slice_names]
        if set(best_models) - {model, ""}:
            columns.append(build_text_column("Best", best_models))

    label = "volume band" if dimension == "band" else dimension.replace("_", " ")
    return Table(
        title=f"{model} by {label.replace(',', ' and ')}",
        columns=columns,
        notes=notes,
        topic=TOPIC_BY_DIMENSION.get(dimension, "slices"),
        row_dimension=dimension,
        is_requested=_is_dimension_requested(report, dimension),
    )


def _is_dimension_requested(report: Report, dimension: str) -> bool:
    """Return whether an option of `report` asks for the slices of `dimension`."""
    if dimension not in AUTOMATIC_DIMENSIONS:
        return True
    return dimension in (name.lower() for name in report.settings["by"])


def _truncate_slices(scores: list[Score], dimension: str) -> tuple[list[Score], list[str]]:
    """Return at most `MAX_SLICE_ROWS` of `scores`, and a note if any were omitted."""
    if len(scores) <= MAX_SLICE_ROWS:
        return scores, []
    if dimension == "lag":
        criterion = "first"
        selected_scores = scores[:MAX_SLICE_ROWS]
    elif dimension == "period":
        criterion = "last"
        selected_scores = scores[-MAX_SLICE_ROWS:]
    else:
        criterion = "largest"
        selected_scores = sorted(scores, key=lambda score: -score.volume)[:MAX_SLICE_ROWS]
    note = (
        f"The {criterion} {MAX_SLICE_ROWS} of {len(scores):,}. "
        "The CSV and JSON formats have them all."
    )
    return selected_scores, [note]


def _format_dimension_title(dimension: str) -> str:
    title = dimension.replace("_", " ").capitalize() if dimension.islower() else dimension
    return title.replace(",", " / ")


def _build_size_columns(scores: list[Score], dimension: str) -> list[Column]:
    """Return the columns with the count and the volume of each slice."""
    if dimension in POINT_LEVEL_DIMENSIONS:
        columns = [build_numeric_column("Points", [score.points for score in scores], "count")]
    else:
        columns = [build_numeric_column("Series", [score.series for score in scores], "count")]
    if dimension == "period":
        columns.append(build_numeric_column("Actual", [score.actual_total for score in scores]))
        columns.append(build_numeric_column("Forecast", [score.forecast_total for score in scores]))
    elif dimension != "level":
        volume_shares = [score.volume_share for score in scores]
        columns.append(build_numeric_column("Volume", volume_shares, "percent"))
    return columns


def _list_default_metrics(report: Report, dimension: str) -> list[str]:
    metrics = ["wape", "bias", "mape", "mae"]
    metrics += [metric for metric in ("fva", "cost") if metric in report.metrics]
    if dimension == "period" and "stockout_rate" in report.metrics:
        metrics.append("stockout_rate")
    return metrics


def _list_requested_metrics(report: Report) -> list[str]:
    """Return the metrics that --metric names. Churn implies the revision gain."""
    names = [name.lower() for name in report.settings["metric"]]
    metrics = [name for name in names if name in report.metrics]
    if "churn" in metrics and "revision_gain" in report.metrics:
        metrics.append("revision_gain")
    return metrics


def _build_stage_wape_columns(
    stages: Sequence[str], scores: list[Score], slice_names: list[str]
) -> list[Column]:
    wape_by_model_and_slice = {
        (score.model, formatting.format_series_name(score.slice)): score.values["wape"]
        for score in scores
    }
    columns = []
    for stage in stages:
        wapes = [wape_by_model_and_slice.get((stage, name)) for name in slice_names]
        columns.append(build_numeric_column(stage, wapes, "percent"))
    return columns


def _find_best_model_by_slice(scores: list[Score], grain: GrainSummary) -> dict[str, str]:
    """Map each slice name to the ranked model with the lowest WAPE. Overall rank breaks ties."""
    best_model_by_slice = {}
    best_wape_by_slice: dict[str, float] = {}
    for score in sort_scores_by_rank(scores, grain):
        wape = score.values["wape"]
        if wape is None or score.model not in grain.ranking["wape"]:
            continue
        slice_name = formatting.format_series_name(score.slice)
        best_wape = best_wape_by_slice.get(slice_name)
        if best_wape is None or wape < best_wape - FLOAT_TOLERANCE:
            best_model_by_slice[slice_name] = score.model
            best_wape_by_slice[slice_name] = wape
    return best_model_by_slice


def build_lag_comparison_tables(report: Report, grain: GrainSummary) -> list[Table]:
    """Return a table of the ranking metric by lag and model, as the best model often varies.

    The list is empty if `report` has stages, no lag slices, or one ranked model at `grain`.
    """
    metric = resolve_metric(grain.rank_by)
    scores = report.select_scores(grain.grain, "lag")
    models = grain.ranked_models
    if len(models) < 2 or not scores or report.settings.get("stages"):
        return []
    values = {(score.slice["lag"], score.model): score.values[metric.id] for score in scores}
    losses = {
        key: round(metric.to_loss(value), 9) for key, value in values.items() if value is not None
    }
    all_lags = list(dict.fromkeys(lag for lag, _ in values))
    lags = all_lags[:MAX_SLICE_ROWS]
    best_models = [
        min(models, key=lambda model: losses.get((lag, model), math.inf)) for lag in lags
    ]
    displayed_models = [
        model
        for rank, model in enumerate(models)
        if rank < MAX_LAG_TABLE_MODELS or model in best_models
    ]

    columns = [build_text_column("Lag", lags)]
    for model in displayed_models:
        column = build_numeric_column(
            model, [values.get((lag, model)) for lag in lags], metric.unit
        )
        for cell, best_model in zip(column.cells, best_models, strict=True):
            if model == best_model:
                cell.tone = "best"
        columns.append(column)
    columns.append(build_text_column("Best", best_models))

    notes = []
    if len(all_lags) > len(lags):
        notes.append(f"The first {MAX_SLICE_ROWS} of {len(all_lags):,} lags.")
    if len(displayed_models) < len(models):
        notes.append(
            f"Of {len(models):,} models: the best {MAX_LAG_TABLE_MODELS}, and any that wins a lag."
        )
    title = f"{metric.label} of each model by lag"
    is_requested = _is_dimension_requested(report, "lag")
    return [Table(title, columns, notes, topic="lags", is_requested=is_requested)]
