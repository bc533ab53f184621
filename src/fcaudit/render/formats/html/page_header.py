"""The page header and the metric definitions, worded for a reader who does not know WAPE."""

from typing import NamedTuple

from fcaudit.base import formatting
from fcaudit.render.formats.html.charts import (
    assign_model_colours,
    find_grain_data,
    select_chart_grain,
)
from fcaudit.render.formats.html.colours import NEUTRAL_COLOUR
from fcaudit.render.formats.html.line_chart import Line, LineChart
from fcaudit.render.formats.window_labels import WINDOW_LABELS
from fcaudit.render.views.view import Tone
from fcaudit.report.results import GrainSummary, Report, Score
from fcaudit.report.sections import Record
from fcaudit.report.terminology import select_wording

WAPE_DEFINITION = (
    "WAPE is the size of all the misses, high and low, as a share of the actuals: 25% is 25 off "
    "in every 100. Accuracy is 100 minus WAPE. Bias says whether the forecast ran high or low "
    "in total."
)
METRIC_DEFINITIONS = {
    "wape": "Weighted absolute percentage error: all the misses, as a share of the actuals.",
    "bias": "How far the forecast ran high or low in total, as a share of the actuals.",
    "wape_bias": "WAPE plus the size of the bias.",
    "mape": "Mean absolute percentage error: the average miss in percent. Small series count as "
    "much as large ones, and zero actuals not at all.",
    "smape": "Symmetric MAPE: each miss is measured against the mean of actual and forecast.",
    "mae": "Mean absolute error: the average miss, in the unit of the actuals.",
    "rmse": "Root mean squared error: an average miss in which large ones count for more.",
    "me": "Mean error: how far the average forecast was high or low.",
    "mase": "The average miss, against that of repeating the past. Under 1 is better than that.",
    "rmsse": "As MASE, with large misses counting for more.",
    "fva": "Forecast value added: the points of WAPE saved against the benchmark.",
    "cost": "What it would cost to forecast too low and too high.",
    "wis": "Weighted interval score: the average miss of a forecast that gives a range.",
    "crps": "Continuous ranked probability score: the average miss of a set of samples.",
    "noise_floor": "The least WAPE that any forecast can expect, if events occur independently.",
    "churn": "How far a forecast moved from its last version, as a share of the actuals.",
    "lead_time_wape": "The WAPE of forecasts and actuals that are summed over the lead time.",
}
PAGE_WINDOW_LABELS = {"all": "All periods", **WINDOW_LABELS}


class MetricTile(NamedTuple):
    """One key value in the page header."""

    label: str
    formatted_value: str
    description: str
    tone: Tone = "plain"


class PageHeader(NamedTuple):
    """The sentence, tiles and trend shown with the verdict. All are empty by default."""

    summary: str = ""
    tiles: tuple[MetricTile, ...] = ()
    trend: LineChart | None = None
    title: str = ""  # The model and scope of the tiles, if their labels omit them.


def format_window_label(window: str, first_label: str, last_label: str) -> str:
    """Return the name of `window` in words, with the labels of its first and last period if any."""
    if not first_label:
        return PAGE_WINDOW_LABELS[window]
    span = " to ".join(dict.fromkeys([first_label, last_label]))
    return f"{PAGE_WINDOW_LABELS[window]} ({span})"


def describe_bias(report: Report) -> str:
    """Return the description of a bias tile, which names stock only if `report` is about sales."""
    return select_wording(
        report, "Under risks shortages. Over builds stock.", "Under is too low. Over is too high."
    )


def select_scorecard(report: Report, grain: str) -> list[Record]:
    """Return the scorecard records of `report` at `grain` and the first lag."""
    records = report.get_section_records("scorecard", grain)
    return [record for record in records if record["lag"] == records[0]["lag"]]


def build_review_header(report: Report) -> PageHeader:
    """Return the first model's accuracy in `report` against its target, by window."""
    grain = select_chart_grain(report).grain
    model = next(iter(report.list_models_by_priority(grain)), "")
    records = [
        record
        for record in select_scorecard(report, grain)
        if record["model"] == model and not record["slice"]
    ]
    if not records:
        return PageHeader()
    grain_data = find_grain_data(report, grain)
    windows = grain_data.windows if grain_data else {}
    tiles = [
        _build_accuracy_tile(
            format_window_label(record["window"], *windows.get(record["window"], ("", ""))), record
        )
        for record in records
    ]
    title = f"Accuracy of {model}, at {grain}"
    if records[0]["lag"] is not None:
        title += f", lag {records[0]['lag']}"
    trend = _build_trend_chart(report, grain, model, records[0]["target"])
    return PageHeader(tiles=tuple(tiles), trend=trend, title=title)


def _build_accuracy_tile(label: str, record: Record) -> MetricTile:
    description = f"Bias: {formatting.format_bias(record['bias'])}.".replace(" ", "\N{NBSP}")
    tone: Tone = "plain"
    if record["met"] is not None:
        tone = "good" if record["met"] else "bad"
        outcome = "✓ Meets" if record["met"] else "✗ Below"
        target = formatting.format_percent(record["target"])
        description = f"{outcome} the target of {target}. {description}"
    return MetricTile(label, formatting.format_percent(record["accuracy"]), description, tone)


def _build_trend_chart(
    report: Report, grain: str, model: str, target: float | None
) -> LineChart | None:
    """Plot the accuracy of `model` by period with `target`, or return None without two periods."""
    data = find_grain_data(report, grain)
    if data is None or len(data.periods) < 2 or model not in data.models:
        return None
    wapes = data.wapes[data.models.index(model)]
    accuracies = [None if wape is None else max(100 - wape, 0) for wape in wapes]
    lines = [Line(model, assign_model_colours(report)[model], accuracies)]
    if target is not None:
        lines.append(Line("Target", NEUTRAL_COLOUR, [target] * len(wapes), dashed=True))
    caption = "Accuracy is 100 minus WAPE, which is all misses as a share of the actuals."
    return LineChart(title="Accuracy by period", caption=caption, labels=data.periods, lines=lines)


def build_page_header(report: Report) -> PageHeader:
    """Return the header for the highest-priority model of `report`, at the chart grain.

    It is empty for an incentive report, and has no tiles if the gated model is a partial model.
    """
    grain = select_chart_grain(report)
    models = report.list_models_by_priority(grain.grain)
    if not models or report.incentives is not None:
        return PageHeader()
    partial_model = _find_gated_partial_model(report)
    if partial_model:
        return PageHeader(
            f"{partial_model} forecast too little of the volume to be drawn with the others."
        )
    score = next(score for score in report.select_scores(grain.grain) if score.model == models[0])
    trend = None
    if report.settings["average"] != "series":  # The WAPE of a period is pooled.
        trend = _build_trend_chart(report, grain.grain, score.model, target=None)
    return PageHeader(_summarize_score(report, score), _build_tiles(report, grain, score), trend)


def _find_gated_partial_model(report: Report) -> str | None:
    """Return the candidate, or else the first model to fail a check, if it is a partial model."""
    failed_models = [check.model for check in report.checks if not check.passed and check.model]
    gated_model = report.settings.get("candidate") or next(iter(failed_models), "")
    partial_models = {model.casefold(): model for model in report.partial_models}
    return partial_models.get(gated_model.casefold())


def _summarize_score(report: Report, score: Score) -> str:
    wape = score.values["wape"] or 0
    error = formatting.format_number(wape, 0 if wape >= 10 else 1)
    if report.settings["weight"]:
        demand = "in actual value"
    else:
        demand = select_wording(report, "units of actual demand", "actual units")
        error += " units"
    if report.settings["average"] == "series":
        demand += " in the average series"
    sentence = f"For every 100 {demand}, {score.model} was {error} off"
    if len(report.grains) > 1:
        sentence += f", at {score.grain}"
    if score.model in report.leaking_models:
        sentence += ", but it seems to have seen the actuals"
    return sentence + "."


def _build_tiles(report: Report, grain: GrainSummary, score: Score) -> tuple[MetricTile, ...]:
    return (
        MetricTile(
            label=f"WAPE of {score.model}",
            formatted_value=formatting.format_percent(score.values["wape"] or 0),
            description="All misses, as a share of the actuals.",
        ),
        MetricTile(
            label="Bias",
            formatted_value=formatting.format_bias(score.values["bias"]),
            description=describe_bias(report),
        ),
        MetricTile(
            label="Scored",
            formatted_value=formatting.format_count(grain.series, "series"),
            description=f"{formatting.format_count(grain.points, 'point')} at {grain.grain}.",
        ),
    )
