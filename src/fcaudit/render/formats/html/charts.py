"""Types, limits, captions and selection rules that the chart builders share."""

from collections.abc import Iterator

from fcaudit.render.formats.html.bar_chart import BarChart
from fcaudit.render.formats.html.colours import FOREGROUND_COLOUR, PALETTE, assign_colours
from fcaudit.render.formats.html.line_chart import Line, LineChart
from fcaudit.render.views.inputs import format_period_span
from fcaudit.render.views.view import Topic
from fcaudit.report.chart_data import GrainChartData
from fcaudit.report.results import GrainSummary, Report
from fcaudit.report.review_scopes import is_review

Chart = BarChart | LineChart
TopicChartIterator = Iterator[tuple[Topic, Chart]]

MAX_BARS = 12
MAX_MODEL_BARS = 40
MAX_LINES = 4
LAG_CHART_TITLE = "How does the error grow with lead time?"
LAG_DEFINITION = "The lag is how many periods ahead the forecast was made."


def select_chart_grain(report: Report) -> GrainSummary:
    """Return the grain of the first failed check in `report`, or else its first grain."""
    failed_grains = [check.grain for check in report.checks if not check.passed and check.grain]
    if failed_grains:
        for summary in report.grains:
            if summary.grain == failed_grains[0]:
                return summary
    return report.grains[0]


def assign_model_colours(report: Report) -> dict[str, str]:
    """Return the colour of each model in `report`, which is the same in all of its charts."""
    priority_models = report.list_models_by_priority(select_chart_grain(report).grain)
    return assign_colours([*priority_models, *report.columns.models])


def describe_pooled_scope(report: Report, grain: str) -> str:
    """Return the scope of a chart that pools all periods of `report` at `grain`.

    It names the periods in a review, whose headline covers only the latest.
    """
    if not is_review(report) or report.span is None:
        return f"At {grain}."
    return f"At {grain}, over {format_period_span(report.span)}."


def describe_plotted_data(grain_data: GrainChartData) -> str:
    """Return a caption on the forecasts and periods that `grain_data` omits, or "" if none."""
    sentences = []
    if grain_data.has_origins:
        sentences.append(
            "Where a period was forecast more than once, the latest forecast is drawn."
        )
    if grain_data.is_truncated:
        sentences.append(f"Only the latest {len(grain_data.periods):,} periods are drawn.")
    return " ".join(sentences)


def find_grain_data(report: Report, grain: str) -> GrainChartData | None:
    """Return the chart data of `report` at `grain`, or None if it has none."""
    grains = report.chart_data.grains if report.chart_data else []
    return next((data for data in grains if data.grain == grain), None)


def build_plot_charts(report: Report) -> TopicChartIterator:
    """Yield a chart for each plot that the command of `report` prepared."""
    model_colours = assign_colours(report.columns.models) | {"Actual": FOREGROUND_COLOUR}
    for plot in report.chart_data.plots if report.chart_data else []:
        lines = [
            Line(name, model_colours.get(name, PALETTE[index % len(PALETTE)]), values)
            for index, (name, values) in enumerate(plot.lines.items())
        ]
        chart = LineChart(
            title=plot.title,
            caption=plot.caption,
            labels=plot.labels,
            lines=lines,
            unit="",
            x=plot.x,
        )
        yield "plots", chart
