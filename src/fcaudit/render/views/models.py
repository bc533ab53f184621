"""Tables that compare the models, with one row for each model."""

from collections import Counter

from fcaudit.base import formatting
from fcaudit.render.views.slices import (
    build_metric_column,
    has_high_noise_floor,
    sort_scores_by_rank,
)
from fcaudit.render.views.view import Cell, Column, Table, build_numeric_column, build_text_column
from fcaudit.report.results import PARTIAL_MODEL_SLICE, GrainSummary, Report, Score
from fcaudit.report.terminology import select_wording
from fcaudit.scoring.metrics.resolution import resolve_metric

# A quantile metric with more levels than this, such as a forecast hub's 23, shows COMMON_LEVELS.
MAX_UNFILTERED_LEVELS = 3
COMMON_LEVELS = ("0.1", "0.5", "0.9", "50", "80", "95")
MAX_PARTIAL_MODELS_IN_TERMINAL = 3  # The other formats show all of them.
PARTIAL_MODEL_METRICS = ("wape", "bias", "mape", "mae", "wis")


def list_overall_scores(report: Report, grain: GrainSummary) -> list[Score]:
    """Return the overall scores of `report` at `grain`: the stages in order, then by rank."""
    stages = report.settings.get("stages") or []
    scores = sort_scores_by_rank(report.select_scores(grain.grain), grain)
    scores.sort(
        key=lambda score: stages.index(score.model) if score.model in stages else len(stages)
    )
    return scores


def build_grain_comparison_table(report: Report) -> Table:
    """Return a table of the WAPE of each model of `report` at each grain, finest grain first."""
    grains = sorted(report.grains, key=lambda grain: -grain.points)
    finest_scores = sort_scores_by_rank(report.select_scores(grains[0].grain), grains[0])
    models = [score.model for score in finest_scores]
    columns = [build_text_column("Model", models)]
    for grain in grains:
        wape_by_model = {
            score.model: score.values["wape"] for score in report.select_scores(grain.grain)
        }
        ranking = grain.ranking["wape"]
        best_wape = wape_by_model.get(ranking[0]) if ranking else None
        wapes = [wape_by_model[model] for model in models]
        columns.append(build_numeric_column(grain.grain, wapes, "percent", best_wape))
    return Table("WAPE by grain, finest first", columns, topic="models")


def build_overall_table(report: Report, grain: GrainSummary, scores: list[Score]) -> Table:
    """Return the main table of `report` at `grain`: the point metrics of the overall `scores`."""
    requested_metrics = _list_requested_metrics(report, grain)
    metrics = [
        metric
        for metric in report.metrics
        if _is_metric_visible(metric, requested_metrics) and not _is_quantile_metric(metric)
    ]
    series_count = formatting.format_count(grain.series, "series")
    point_count = formatting.format_count(grain.points, "point")
    title = f"{grain.grain}: {series_count}, {point_count}"
    if grain.zero_actuals:
        title += f", {grain.zero_actuals:,} with a zero actual"
    table = _build_model_table(report, title, scores, metrics)
    coverages = [report.coverage[score.model] for score in scores]
    if any(coverage.rows < 100 for coverage in coverages):
        cells = [
            Cell(
                formatting.format_share(coverage.volume),
                "plain" if coverage.volume == 100 else "bad",
            )
            for coverage in coverages
        ]
        table.columns.append(Column("Covers", cells))
    table.notes += _build_stock_notes(report, scores[0], grain, requested_metrics)
    return table


def build_quantile_tables(report: Report, grain: GrainSummary, scores: list[Score]) -> list[Table]:
    """Return the table of the quantile metrics in `scores`, if `report` shows any at `grain`."""
    requested_metrics = _list_requested_metrics(report, grain)
    metrics = [
        metric
        for metric in report.metrics
        if _is_metric_visible(metric, requested_metrics) and _is_quantile_metric(metric)
    ]
    if not metrics:
        return []
    quantile_scores = [score for score in scores if score.model in report.columns.quantiles]
    displayed_metrics = _filter_quantile_levels(metrics, requested_metrics)
    table = _build_model_table(report, "Quantiles", quantile_scores or scores, displayed_metrics)
    table.is_requested = True  # The point metrics alone would misjudge a distribution.
    if len(displayed_metrics) < len(metrics):
        table.notes.append("The usual levels. --metric all shows every one.")
    return [table]


def build_partial_model_tables(report: Report, grain: GrainSummary) -> list[Table]:
    """Return, for each partial model of `report`, a model comparison on its rows at `grain`."""
    scores_by_partial_model: dict[str, list[Score]] = {}
    for score in report.select_scores(grain.grain, PARTIAL_MODEL_SLICE):
        scores_by_partial_model.setdefault(score.slice[PARTIAL_MODEL_SLICE], []).append(score)
    metrics = [metric for metric in PARTIAL_MODEL_METRICS if metric in report.metrics]
    tables = []
    for index, (model, scores) in enumerate(scores_by_partial_model.items()):
        scores.sort(key=lambda score: (score.values["wape"] is None, score.values["wape"]))
        if len(scores) > 1:
            point_count = formatting.format_count(scores[0].points, "point")
            title = f"On the {point_count} shared with {model}"
        else:
            title = f"{model}, on rows that no other model has"
        table = _build_model_table(report, title, scores, metrics)
        table.show_in_terminal = index < MAX_PARTIAL_MODELS_IN_TERMINAL
        tables.append(table)
    return tables


def _list_requested_metrics(report: Report, grain: GrainSummary) -> list[str]:
    return [*(name.lower() for name in report.settings["metric"]), grain.rank_by]


def _is_metric_visible(metric: str, requested_metrics: list[str]) -> bool:
    visibility = resolve_metric(metric).visibility
    if visibility == "when asked":
        return metric in requested_metrics or "all" in requested_metrics
    return visibility == "always"


def _is_quantile_metric(metric: str) -> bool:
    return "quantiles" in resolve_metric(metric).requirements


def _filter_quantile_levels(metrics: list[str], requested_metrics: list[str]) -> list[str]:
    """Drop the uncommon levels of each metric that has many levels, unless they are requested."""
    if "all" in requested_metrics:
        return metrics
    level_counts = Counter(metric.partition("@")[0] for metric in metrics)
    displayed_metrics = []
    for metric in metrics:
        base_name, _, level = metric.partition("@")
        has_few_levels = level_counts[base_name] <= MAX_UNFILTERED_LEVELS
        if has_few_levels or level in COMMON_LEVELS or metric in requested_metrics:
            displayed_metrics.append(metric)
    return displayed_metrics


def _build_model_table(
    report: Report, title: str, scores: list[Score], metrics: list[str]
) -> Table:
    """Return a table with a column for each of `metrics` that is defined for any of `scores`."""
    defined_metrics = [
        metric for metric in metrics if any(score.values[metric] is not None for score in scores)
    ]
    columns = [build_text_column("Model", (score.model for score in scores))]
    for metric in defined_metrics:
        columns.append(build_metric_column(report, metric, scores, highlight_best=True))
    notes = _build_undefined_metric_notes(report, scores, metrics)
    notes += _build_skipped_count_notes(report, scores, defined_metrics)
    return Table(title, columns, notes, topic="models")


def _build_undefined_metric_notes(
    report: Report, scores: list[Score], metrics: list[str]
) -> list[str]:
    labels_by_reason: dict[str, list[str]] = {}
    for metric in metrics:
        label = report.metrics[metric].label
        for score in scores:
            if metric in score.undefined:
                labels = labels_by_reason.setdefault(score.undefined[metric], [])
                if label not in labels:
                    labels.append(label)
    return [
        f"No {formatting.format_list(labels, 6)}: {reason}."
        for reason, labels in labels_by_reason.items()
    ]


def _build_skipped_count_notes(
    report: Report, scores: list[Score], metrics: list[str]
) -> list[str]:
    noun = "series" if report.settings["average"] == "series" else "point"
    notes = []
    for metric in metrics:
        skipped_count = max(score.skipped.get(metric, 0) for score in scores)
        # The title of the overall table already has the count of zero actuals.
        is_redundant = metric == "smape" or (
            metric == "mape" and noun == "point" and skipped_count == scores[0].zero_actuals
        )
        if skipped_count and not is_redundant:
            info = report.metrics[metric]
            reason = info.skips or "it has no value there"
            notes.append(
                f"{info.label} skips {formatting.format_count(skipped_count, noun)}: {reason}."
            )
    return notes


def _build_stock_notes(
    report: Report, score: Score, grain: GrainSummary, requested_metrics: list[str]
) -> list[str]:
    """Return the notes on stock-outs, the noise floor and days of inventory."""
    notes = []
    stockout_rate = score.values.get("stockout_rate")
    if stockout_rate is not None:
        note = f"Stock-outs: {formatting.format_percent(stockout_rate)} of rows."
        if grain.zero_actuals:
            censored_count = grain.censored_zeros or 0
            note += (
                f" Of the zero actuals, {censored_count:,} are censored and "
                f"{grain.zero_actuals - censored_count:,} true."
            )
        notes.append(note)
    if "noise_floor" in requested_metrics or (grain.series == 1 and has_high_noise_floor(score)):
        notes.append(_describe_noise_floor(report, score))
    inventory_days = score.values.get("days_of_inventory")
    if inventory_days is not None:
        notes.append(
            f"Stock on hand covers {formatting.format_number(inventory_days)} days of sales."
        )
    return notes


def _describe_noise_floor(report: Report, score: Score) -> str:
    noise_floor = score.values.get("noise_floor")
    if noise_floor is None:
        return f"No noise floor: {score.undefined.get('noise_floor')}."
    subject = select_wording(report, "sales", "events")
    return (
        f"If {subject} arrive independently, no forecast can expect a WAPE under "
        f"{formatting.format_percent(noise_floor)}."
    )
