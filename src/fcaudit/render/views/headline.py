"""The verdict sentences that name the best model."""

from fcaudit.base import formatting
from fcaudit.base.lag_labels import format_lags
from fcaudit.render.views.view import Cell
from fcaudit.report.results import Comparison, GrainSummary, Report, Score, compare_floats
from fcaudit.report.scope_notes import FAIR_CRPS_PREFIX, select_conventions

INTERVAL_LEVELS_BY_PREFERENCE = (80, 90, 95, 50)


def format_headline(report: Report, grain: GrainSummary, *, show_grain: bool) -> str:
    """Return the best model of `report` at `grain`, with its metrics and its margin.

    If `show_grain` is true, the text starts with the name of the grain.
    """
    prefix = f"At {grain.grain}, " if show_grain else ""
    headline = prefix + _describe_best_model(report, grain)
    lags = _list_scored_lags(report, grain)
    if len(lags) > 1 and grain.ranked_models:
        headline += f" This pools {format_lags(lags)}."
    return headline


def _list_scored_lags(report: Report, grain: GrainSummary) -> list[int]:
    """Return the sorted lags of the scores at `grain`, without the slice that has no lag."""
    labels = {score.slice["lag"] for score in report.select_scores(grain.grain, "lag")}
    return sorted(int(label) for label in labels if label.removeprefix("-").isdecimal())


def build_open_period_notice(report: Report) -> list[Cell]:
    """Return a sentence on the open period that `report` leaves out, if there is one."""
    return [
        Cell(f"{finding.evidence['period']} seems to be unfinished, and is left out.", "bad")
        for finding in report.findings
        if finding.code == "open-period" and finding.evidence["left_out"]
    ]


def _describe_best_model(report: Report, grain: GrainSummary) -> str:
    scores = report.select_scores(grain.grain)
    if not grain.ranked_models:
        return f"WAPE is undefined: {scores[0].undefined.get('wape')}."
    model = grain.ranked_models[0]
    best_score = next(score for score in scores if score.model == model)
    metrics_text = ", ".join(
        _format_metric(report, best_score, metric)
        for metric in dict.fromkeys((grain.rank_by, "wape", "bias"))
        if best_score.values[metric] is not None
    )
    if model in report.leaking_models:
        return f"{model} has {metrics_text}, but seems to have seen the actuals."
    comparisons = [
        comparison for comparison in report.comparisons if comparison.grain == grain.grain
    ]
    if not comparisons:
        return f"{model} has {metrics_text}."
    return _describe_comparisons(report, grain, comparisons, metrics_text)


def _describe_comparisons(
    report: Report, grain: GrainSummary, comparisons: list[Comparison], metrics_text: str
) -> str:
    """Describe the best model's margin over the runner-up, which is first in `comparisons`."""
    model = grain.ranked_models[0]
    metric_info = report.metrics[grain.rank_by]
    runner_up = comparisons[0]
    if compare_floats(runner_up.gap, 0) == 0:
        return (
            f"{model} and {runner_up.model} tie on {metric_info.label}. {model} has {metrics_text}."
        )
    unit = " points" if metric_info.unit in ("percent", "points") else ""
    margin = f"{formatting.format_difference(runner_up.gap)}{unit} ahead of {runner_up.model}"
    if runner_up.low is None:
        if "median" in runner_up.method:
            caveat = "with no test for a median"
        else:
            caveat = "on too little data to rule out chance"
        return f"{model} leads: {metrics_text}. It is {margin}, {caveat}."
    low = formatting.format_difference(runner_up.low)
    high = formatting.format_difference(runner_up.high)
    margin += f" (95% interval {low} to {high})"
    close_models = [comparison.model for comparison in comparisons if comparison.verdict != "clear"]
    if not close_models:
        return f"{model} is best: {metrics_text}. It is {margin}."
    if close_models != [runner_up.model]:
        margin += f", but cannot be told from {formatting.format_list(close_models)}"
    return f"{model} leads, but not clearly: {metrics_text}. It is {margin}."


def build_distribution_verdict(report: Report, grain: GrainSummary) -> list[Cell]:
    """Return a sentence on the best probabilistic model of `report` at `grain`, if there is one.

    Models are compared by CRPS if all of them have it, and otherwise by WIS.
    """
    scores = [
        score
        for score in report.select_scores(grain.grain)
        if score.values.get("wis") is not None and score.model not in report.leaking_models
    ]
    notes = [Cell(note) for note in select_conventions(report.conventions, FAIR_CRPS_PREFIX)]
    if not scores:
        return notes
    metric = "crps" if all(score.values.get("crps") is not None for score in scores) else "wis"
    best_score = min(scores, key=lambda score: round(score.values[metric] or 0, 9))
    qualifier = "the lowest " if len(scores) > 1 else ""
    metric_text = _format_metric(report, best_score, metric)
    text = f"As a distribution, {best_score.model} has {qualifier}{metric_text}"
    for level in INTERVAL_LEVELS_BY_PREFERENCE:
        coverage = best_score.values.get(f"interval_coverage@{level}")
        if coverage is not None:
            coverage_text = formatting.format_percent(coverage)
            text += f", and its {level}% interval held {coverage_text} of the actuals"
            break
    return [Cell(f"{text}."), *notes]


def _format_metric(report: Report, score: Score, metric: str) -> str:
    """Return the label and the value of `metric`, such as "WAPE 12.3%"."""
    info = report.metrics[metric]
    value = score.values[metric]
    if metric == "bias":
        return f"bias {formatting.format_bias(value)}"
    if info.unit == "percent":
        return f"{info.label} {formatting.format_percent(value)}"
    return f"{report.metrics[metric].label} {formatting.format_number(value)}"
