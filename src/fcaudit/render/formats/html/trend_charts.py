"""The charts of the `trend` command. Each report is plotted at the end of its time span."""

from collections.abc import Iterator

from fcaudit.render.formats.html.charts import MAX_LINES, TopicChartIterator
from fcaudit.render.formats.html.colours import FOREGROUND_COLOUR, assign_colours
from fcaudit.render.formats.html.line_chart import Line, LineChart
from fcaudit.report.trends import Trend, TrendPoint
lazy from fcaudit.render.views.trend import MEASURE_LABELS_AND_UNITS

# Measures with one line per model.
MODEL_MEASURE_CAPTIONS = {
    "wape": "Lower is better.",
    "bias": "Below zero is too low.",
    "lead_time_wape": "The error that safety stock must cover.",
}
# Measures of the actuals, with a single line.
DATA_MEASURE_CAPTIONS = {
    "volume": "The sum of the actuals.",
    "stockout_rate": "The share of rows out of stock.",
}


def build_trend_charts(trend: Trend) -> TopicChartIterator:
    """Yield a chart for each grain and measure of `trend`, if it has at least two reports."""
    if len(trend.reports) < 2:
        return
    for grain in dict.fromkeys(point.grain for point in trend.points):
        for chart in _iter_grain_charts(trend, grain):
            yield "time", chart


def _iter_grain_charts(trend: Trend, grain: str) -> Iterator[LineChart]:
    label_by_source = {point.source: point.period.split(" to ")[-1] for point in trend.points}
    sources = list(label_by_source)
    x_positions = _compute_x_positions(trend)
    points = {(point.model, point.source): point for point in trend.points if point.grain == grain}
    models = _sort_models_by_priority(trend, grain, list(points.values()))
    colours = assign_colours(models)
    for measure, description in (MODEL_MEASURE_CAPTIONS | DATA_MEASURE_CAPTIONS).items():
        values = {key: getattr(point, measure) for key, point in points.items()}
        if all(value is None for value in values.values()):
            continue
        title, unit = MEASURE_LABELS_AND_UNITS[measure]
        caption = f"{description} At {grain}."
        if measure in DATA_MEASURE_CAPTIONS:
            value_by_source = {source: value for (_, source), value in values.items()}
            y_values = [value_by_source.get(source) for source in sources]
            lines = [Line(title, FOREGROUND_COLOUR, y_values)]
        else:
            lines = [
                Line(model, colours[model], [values.get((model, source)) for source in sources])
                for model in models[:MAX_LINES]
            ]
            if len(models) > MAX_LINES:
                caption += f" {MAX_LINES} of the {len(models):,} models are drawn."
        yield LineChart(
            title=title,
            caption=caption,
            labels=list(label_by_source.values()),
            lines=lines,
            unit="%" if unit == "percent" else "",
            x=x_positions,
        )


def _compute_x_positions(trend: Trend) -> list[int]:
    """Return each report's end, or [] for even spacing if an end is missing or duplicated."""
    end_by_source = {point.source: point.end for point in trend.points}
    ends = [end for end in end_by_source.values() if end is not None]
    return ends if len(set(ends)) == len(end_by_source) else []


def _sort_models_by_priority(trend: Trend, grain: str, points: list[TrendPoint]) -> list[str]:
    """Sort the models that regressed at `grain` first, and then by ascending latest WAPE."""
    regressed_models = {
        verdict.model
        for verdict in trend.verdicts
        if verdict.grain == grain and verdict.verdict == "worse"
    }
    latest_wapes = {point.model: point.wape for point in points}
    return sorted(
        latest_wapes,
        key=lambda model: (
            model not in regressed_models,
            latest_wapes[model] is None,
            latest_wapes[model],
        ),
    )
