"""The charts of an audit. Each answers one question, and is omitted if it has no data."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from fcaudit.base import formatting
from fcaudit.render.formats.html.bar_chart import Bar, BarChart
from fcaudit.render.formats.html.charts import (
    LAG_CHART_TITLE,
    LAG_DEFINITION,
    MAX_LINES,
    MAX_MODEL_BARS,
    Chart,
    TopicChartIterator,
    assign_model_colours,
    describe_plotted_data,
    describe_pooled_scope,
    find_grain_data,
    select_chart_grain,
)
from fcaudit.render.formats.html.colours import FOREGROUND_COLOUR, NEUTRAL_COLOUR
from fcaudit.render.formats.html.line_chart import Line, LineChart, Marker
from fcaudit.render.views.slices import build_metric_column, sort_scores_by_rank
from fcaudit.render.views.view import Topic
from fcaudit.report.chart_data import ChartData, GrainChartData
from fcaudit.report.results import Report, Score
from fcaudit.report.terminology import select_wording

COVERAGE_METRIC_PREFIX = "interval_coverage@"
MIN_BIAS_AXIS_LIMIT = 10  # In percent.


def build_audit_charts(report: Report) -> TopicChartIterator:
    """Yield the charts of the scores in `report`, or only its incentive curves if it has any."""
    return _AuditChartBuilder(report).iter_charts()


class _AuditChartBuilder:
    """Builds charts at the report's chart grain. A `_build_*` method returns None without data."""

    def __init__(self, report: Report) -> None:
        self._report = report
        self._summary = select_chart_grain(report)
        self._grain = self._summary.grain
        self._ranked_scores = sort_scores_by_rank(report.select_scores(self._grain), self._summary)
        self._priority_models = report.list_models_by_priority(self._grain)
        self._colours = assign_model_colours(report)
        self._chart_data = report.chart_data or ChartData()

    def iter_charts(self) -> TopicChartIterator:
        """Yield each chart with its topic, in page order."""
        if self._report.incentives is not None:
            for metric in dict.fromkeys(row["metric"] for row in self._chart_data.incentive_curves):
                yield "incentives", self._build_incentive_chart(metric)
            return
        charts_by_topic: dict[Topic, list[Chart | None]] = {
            "models": [
                self._build_ranking_chart(),
                self._build_bias_chart(),
                *self._iter_alternative_ranking_charts(),
                self._build_calibration_chart(),
            ],
            "time": [*self._iter_time_charts()],
            "lags": [self._build_lag_chart()],
            "slices": [self._build_band_chart()],
        }
        for topic, charts in charts_by_topic.items():
            for chart in charts:
                if chart is not None:
                    yield topic, chart

    def _describe_scope(self, plotted_count: int, model_count: int) -> str:
        text = describe_pooled_scope(self._report, self._grain)
        if plotted_count < model_count:
            text += f" {plotted_count} of the {model_count:,} models are drawn."
        return text

    def _build_line(self, model: str, values: Sequence[float | None]) -> Line:
        return Line(model, self._colours[model], values)

    def _build_metric_chart(
        self, metric: str, title: str, caption: str, scores: Sequence[Score]
    ) -> BarChart | None:
        """Plot `metric` for the first MAX_MODEL_BARS of `scores`, and the verdict's two models."""
        defined_scores = [score for score in scores if score.values.get(metric) is not None]
        plotted_scores = [
            score
            for index, score in enumerate(defined_scores)
            if index < MAX_MODEL_BARS or score.model in self._priority_models[:2]
        ]
        if len(plotted_scores) < 2:
            return None
        leaking_models = self._report.leaking_models
        cells = build_metric_column(self._report, metric, plotted_scores).cells
        bars = []
        for score, cell in zip(plotted_scores, cells, strict=True):
            label = score.model
            if score.model in leaking_models:
                label += " (seems to have seen the actuals)"
            colour = self._colours[score.model]
            bars.append(
                Bar(label=label, end=cell.sort_value or 0, value_label=cell.text, colour=colour)
            )
        scope = self._describe_scope(len(plotted_scores), len(defined_scores))
        return BarChart(title=title, caption=f"{caption} {scope}", bars=bars)

    def _build_ranking_chart(self) -> BarChart | None:
        metric = self._summary.rank_by
        metric_info = self._report.metrics[metric]
        directions = {"highest": "Longer", "nearest zero": "Nearer to zero"}
        title = f"Which model is best? {metric_info.label}"
        caption = f"{directions.get(metric_info.best, 'Shorter')} is better."
        return self._build_metric_chart(metric, title, caption, self._ranked_scores)

    def _iter_alternative_ranking_charts(self) -> Iterator[BarChart | None]:
        titles = {}
        if self._summary.rank_flip:
            titles["mape"] = "MAPE ranks them differently"
        if "wis" in self._report.metrics:
            titles["wis"] = "Which has the best quantiles? WIS"
        for metric, title in titles.items():
            if metric != self._summary.rank_by:
                scores = sorted(self._ranked_scores, key=lambda score: score.values[metric] or 0)
                yield self._build_metric_chart(metric, title, "Shorter is better.", scores)

    def _build_bias_chart(self) -> BarChart | None:
        title = "Do they run high or low? Bias"
        caption = select_wording(
            self._report,
            "Left is too low, and risks shortages. Right is too high, and builds stock.",
            "Left is too low, and right is too high.",
        )
        chart = self._build_metric_chart("bias", title, caption, self._ranked_scores)
        if chart is None:
            return None
        axis_limit = max(MIN_BIAS_AXIS_LIMIT, *(abs(bar.end) for bar in chart.bars))
        return replace(chart, axis_values=(-axis_limit, axis_limit))

    def _build_calibration_chart(self) -> LineChart | None:
        metric_by_level = {
            float(metric.removeprefix(COVERAGE_METRIC_PREFIX)): metric
            for metric in self._report.metrics
            if metric.startswith(COVERAGE_METRIC_PREFIX)
        }
        levels = sorted(metric_by_level)
        metrics = [metric_by_level[level] for level in levels]
        scores = [
            score
            for score in self._ranked_scores
            if any(score.values[metric] is not None for metric in metrics)
        ]
        if not scores or len(levels) < 2:
            return None
        scores.sort(key=lambda score: score.model not in self._priority_models[:1])
        lines = [
            self._build_line(score.model, [score.values[metric] for metric in metrics])
            for score in scores[:MAX_LINES]
        ]
        return LineChart(
            title="Do the intervals hold what they promise?",
            caption="The share of actuals inside each interval. Below the dotted line it is too "
            f"narrow, and above it too wide. {self._describe_scope(len(lines), len(scores))}",
            labels=[f"{level:g}%" for level in levels],
            lines=[*lines, Line("Promised", NEUTRAL_COLOUR, levels, dashed=True)],
            x=levels,
        )

    def _iter_time_charts(self) -> Iterator[LineChart]:
        grain_data = find_grain_data(self._report, self._grain)
        if grain_data is None or len(grain_data.periods) < 2:
            return
        scope = self._describe_scope(len(grain_data.models), len(self._priority_models))
        yield self._build_totals_chart(grain_data, scope)
        if self._summary.series > 1:
            yield self._build_period_wape_chart(grain_data, scope)

    def _build_totals_chart(self, grain_data: GrainChartData, scope: str) -> LineChart:
        totals = grain_data.series_tables[0]

        def fill_missing_periods(values: Sequence[float | None]) -> list[float | None]:
            value_by_period = dict(zip(totals.period_indices, values, strict=True))
            return [value_by_period.get(index) for index in range(len(grain_data.periods))]

        lines = [Line("Actual", FOREGROUND_COLOUR, fill_missing_periods(totals.actuals))]
        for model, forecasts in zip(grain_data.models, totals.forecasts, strict=True):
            lines.append(self._build_line(model, fill_missing_periods(forecasts)))
        markers = []
        if self._summary.series == 1:
            # `totals.stockouts` is empty if the input has no stock-out column.
            points = zip(totals.period_indices, totals.actuals, totals.stockouts, strict=False)
            markers = [
                Marker(x=period_index, y=actual, colour=FOREGROUND_COLOUR, shape="triangle-down")
                for period_index, actual, stockout_count in points
                if stockout_count
            ]
        sentences = []
        if self._summary.series > 1:
            sentences.append(f"Summed over {self._summary.series:,} series.")
        sentences += [describe_plotted_data(grain_data), scope]
        if markers:
            sentences.append("A triangle marks a stock-out.")
        title = "Actuals and forecasts"
        if self._report.settings["weight"]:
            title += ", in money"
        return LineChart(
            title=title,
            caption=" ".join(sentences),
            labels=grain_data.periods,
            lines=lines,
            unit="",
            markers=markers,
            is_wide=True,
        )

    def _build_period_wape_chart(self, grain_data: GrainChartData, scope: str) -> LineChart:
        caption = "The WAPE of each period. Lower is better."
        if grain_data.is_truncated:
            caption += f" The latest {len(grain_data.periods):,} periods."
        lines = [
            self._build_line(model, wapes)
            for model, wapes in zip(grain_data.models, grain_data.wapes, strict=True)
        ]
        return LineChart(
            title="Is the error growing?",
            caption=f"{caption} {scope}",
            labels=grain_data.periods,
            lines=lines,
            is_wide=True,
        )

    def _build_lag_chart(self) -> LineChart | None:
        wapes = {
            (score.model, int(score.slice["lag"])): score.values["wape"]
            for score in self._report.select_scores(self._grain, "lag")
            if score.slice["lag"] != "(none)"
        }
        lags = sorted({lag for _, lag in wapes})
        models = self._priority_models[:MAX_LINES]
        if len(lags) < 2 or not models:
            return None
        lines = [
            self._build_line(model, [wapes.get((model, lag)) for lag in lags]) for model in models
        ]
        scope = self._describe_scope(len(models), len(self._priority_models))
        return LineChart(
            title=LAG_CHART_TITLE,
            caption=f"WAPE by lag. {LAG_DEFINITION} {scope}",
            labels=[str(lag) for lag in lags],
            lines=lines,
            x=lags,
            is_wide=True,
        )

    def _build_band_chart(self) -> BarChart | None:
        if not self._priority_models:
            return None
        model = self._priority_models[0]
        bars = []
        for score in self._report.select_scores(self._grain, "band"):
            if score.model != model or score.values["wape"] is None:
                continue
            volume_share = formatting.format_share(score.volume_share or 0)
            bars.append(
                Bar(
                    label=f"Band {score.slice['band']}: {volume_share} of the volume",
                    end=score.values["wape"],
                    value_label=formatting.format_percent(score.values["wape"]),
                    colour=self._colours[model],
                )
            )
        if len(bars) < 2:
            return None
        subject = select_wording(self._report, "top sellers", "largest series")
        scope = describe_pooled_scope(self._report, self._grain)
        return BarChart(
            title=f"Is it the {subject} or the tail?",
            caption=f"The WAPE of {model}. Band A holds the {subject}. {scope}",
            bars=bars,
            is_wide=True,
        )

    def _build_incentive_chart(self, metric: str) -> LineChart:
        """Plot `metric` against the forecast multiplier, with a marker at each model's optimum."""
        values = {
            (row["model"], row["multiplier"]): row["value"]
            for row in self._chart_data.incentive_curves
            if row["metric"] == metric
        }
        models = list(dict.fromkeys(model for model, _ in values))
        multipliers = sorted({multiplier for _, multiplier in values})
        lines = [
            self._build_line(model, [values.get((model, multiplier)) for multiplier in multipliers])
            for model in models
        ]
        markers = []
        for incentive in self._report.incentives or ():
            if incentive.grain != self._report.grains[0].grain or incentive.metric != metric:
                continue
            value = values.get((incentive.model, incentive.multiplier))
            if incentive.multiplier is not None and value is not None:
                colour = self._colours[incentive.model]
                markers.append(
                    Marker(x=incentive.multiplier, y=value, colour=colour, shape="circle")
                )
        metric_info = self._report.metrics[metric]
        scope = self._describe_scope(len(models), len(self._priority_models))
        caption = f"×1 is today's forecast, and the dot is what {metric_info.label} rewards."
        if self._chart_data.has_sampled_curves:
            scope += " Drawn from a sample of the points."
        return LineChart(
            title=f"{metric_info.label} as the forecast is scaled",
            caption=f"{caption} {scope}",
            labels=[f"×{round(multiplier, 2):g}" for multiplier in multipliers],
            lines=lines,
            unit="%" if metric_info.unit == "percent" else "",
            x=multipliers,
            ticks=[1.0, *(multipliers[-1] * quarter / 4 for quarter in range(5))],
            markers=markers,
        )
