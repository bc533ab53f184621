"""The verdict and the tables of the lead-time and stability metrics."""

from collections.abc import Sequence

from fcaudit.base import formatting
from fcaudit.render.views.slices import build_metric_column
from fcaudit.render.views.view import Cell, Table, build_text_column
from fcaudit.report.results import GrainSummary, Report, Score
from fcaudit.report.terminology import select_wording
from fcaudit.scoring.metrics.resolution import resolve_metric

METRIC_COLUMN_TITLES = {
    "lead_time_wape": "WAPE",
    "lead_time_bias": "Bias",
    "lead_time_rmse": "RMSE",
    "service_achieved": "Achieved",
}
# In percent. With less churn, the terminal shows the stability table only on request.
MIN_CHURN_IN_TERMINAL = 5.0
SQUARE_ROOT_RULE_NOTE = (
    "Against √L is the true error over what the usual rule gives: the error at lag 1 "
    "times the square root of the lead time."
)
STABILITY_NOTE = (
    "Churn is how far a forecast moved from the origin before, as a share of {subject}. The "
    "gain is the WAPE that this took off. A slope under 1 overreacts."
)


def build_lead_time_verdict(report: Report, grain: GrainSummary) -> list[Cell]:
    """Return a paragraph on the lead-time WAPE and safety stock of `report` at `grain`, if any.

    Its subject is the last stage, or without stages the model with the lowest lead-time WAPE.
    """
    score_by_model = {
        score.model: score
        for score in report.select_scores(grain.grain)
        if score.values.get("lead_time_wape") is not None
    }
    scores = [score_by_model[model] for model in grain.ranking["wape"] if model in score_by_model]
    if not scores:
        return []
    best_model = min(scores, key=lambda score: round(score.values["lead_time_wape"] or 0, 9)).model
    model = report.get_primary_model(grain.grain) if report.settings["stages"] else best_model
    score = score_by_model[model]
    scope = f" at {grain.grain}" if len(report.grains) > 1 else ""
    qualifier = "the lowest " if model == best_model and len(scores) > 1 else ""
    wape = formatting.format_percent(score.values["lead_time_wape"])
    text = f"Over the lead time{scope}, {model} has {qualifier}WAPE {wape}."
    if 0 in (report.lags or ()):
        text += " A lead time starts at lag 1, so this leaves out lag 0."
    if report.settings["service_level"]:
        text += f" {_describe_safety_stock(report, score)}"
    return [Cell(text)]


def _describe_safety_stock(report: Report, score: Score) -> str:
    service_level = report.settings["service_level"]
    safety_stock = formatting.format_number(score.values["safety_stock"])
    unit = "in money" if report.settings["weight"] else "units"
    text = f"Service of {service_level:g}% takes a safety stock of {safety_stock} {unit}"
    if score.values["service_achieved"] is not None:
        achieved_level = formatting.format_percent(score.values["service_achieved"])
        text += f"; sized that way in the past, it covered {achieved_level} of lead times"
    return f"{text}."


def build_stock_tables(report: Report, scores: Sequence[Score]) -> list[Table]:
    """Return the lead-time and stability tables for `scores`, where they apply to `report`."""
    lead_time_metrics = []
    stability_metrics = []
    for metric in map(resolve_metric, report.metrics):
        if metric.visibility != "with stock":
            continue
        if "revisions" in metric.requirements:
            stability_metrics.append(metric.id)
        else:
            lead_time_metrics.append(metric.id)
    tables = []
    if report.settings.get("lead_time"):
        tables.append(_build_lead_time_table(report, scores, lead_time_metrics))
    return tables + _build_stability_tables(report, scores, stability_metrics)


def _build_lead_time_table(report: Report, scores: Sequence[Score], metrics: list[str]) -> Table:
    lead_time = report.settings["lead_time"]  # A column name or a number of periods.
    if not isinstance(lead_time, str):
        lead_time = formatting.format_count(lead_time, "period")
    table = _build_metric_table(report, f"Over the lead time: {lead_time}", scores, metrics)
    table.is_requested = True
    if undefined_reason := scores[0].undefined.get("lead_time_wape"):
        table.notes.append(f"No figures: {undefined_reason}.")
    else:
        table.notes.append(SQUARE_ROOT_RULE_NOTE)
    if skipped_count := scores[0].skipped.get("lead_time_wape"):
        table.notes.append(
            f"Left out: {formatting.format_count(skipped_count, 'window')} with no lead time, "
            "or short of a lag or an actual."
        )
    return table


def _build_stability_tables(
    report: Report, scores: Sequence[Score], metrics: list[str]
) -> list[Table]:
    """Return the stability table if churn is defined or --metric names any of `metrics`."""
    option_values = {name.lower() for name in report.settings["metric"]}
    requested_metrics = [metric for metric in metrics if metric in option_values]
    churns = [churn for score in scores if (churn := score.values.get("churn")) is not None]
    if not churns and not requested_metrics:
        return []
    table = _build_metric_table(report, "Stability", scores, metrics)
    is_requested = bool(requested_metrics) or "all" in option_values
    table.is_requested = is_requested
    table.show_in_terminal = is_requested or max(churns) >= MIN_CHURN_IN_TERMINAL
    table.notes.append(
        STABILITY_NOTE.format(subject=select_wording(report, "sales", "the actuals"))
    )
    table.notes += dict.fromkeys(
        f"No {report.metrics[metric].label}: {score.undefined[metric]}."
        for metric in requested_metrics
        for score in scores
        if metric in score.undefined
    )
    return [table]


def _build_metric_table(
    report: Report, title: str, scores: Sequence[Score], metrics: list[str]
) -> Table:
    columns = [build_text_column("Model", (score.model for score in scores))]
    for metric in metrics:
        if all(score.values[metric] is None for score in scores):
            continue
        # The lowest churn is not highlighted: a forecast that is never revised would have it.
        column = build_metric_column(report, metric, scores, highlight_best=metric != "churn")
        column.title = METRIC_COLUMN_TITLES.get(metric, column.title)
        columns.append(column)
    return Table(title, columns, topic="stock")
