"""Group the charts and tables of the page into ordered sections, by topic."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from fcaudit.render.formats.html.audit_charts import build_audit_charts
from fcaudit.render.formats.html.charts import Chart, build_plot_charts
from fcaudit.render.formats.html.review_charts import build_review_charts
from fcaudit.render.formats.html.trend_charts import build_trend_charts
from fcaudit.render.views.view import Table, Topic, View
from fcaudit.report.results import Report
from fcaudit.report.trends import Trend

TOPIC_HEADINGS: dict[Topic, str] = {
    "checks": "Checks",
    "result": "Results",
    "plots": "Charts",
    "incentives": "What each metric would reward",
    "scorecard": "Scorecard",
    "change": "What changed",
    "stages": "Value added",
    "chase": "To chase",
    "models": "Models",
    "series": "Find a series",
    "time": "Over time",
    "lags": "By lag",
    "stock": "Lead time and stability",
    "slices": "Where the error is",
    "more": "More figures",
}
MAX_TABLE_COLUMNS = 10  # The number that fits on a printed page.


class PageSection(NamedTuple):
    """The charts and tables of one `topic`, shown under `heading`."""

    topic: Topic
    heading: str
    charts: list[Chart]
    tables: list[Table]


def build_page_sections(
    result: Report | Trend, view: View, *, has_explorer: bool
) -> list[PageSection]:
    """Return the non-empty sections for the charts of `result` and the tables of `view`.

    If `has_explorer`, the "series" section is always included, because it contains the explorer.
    """
    topics = list(TOPIC_HEADINGS)
    if isinstance(result, Trend):
        topic_charts = list(build_trend_charts(result))
        topics.sort(key=lambda topic: topic not in ("checks", "time"))
    elif result.verdict is not None:
        topic_charts = list(build_plot_charts(result))
    else:
        topic_charts = [*build_audit_charts(result), *build_review_charts(result)]
    sections = []
    for topic in topics:
        charts = [chart for chart_topic, chart in topic_charts if chart_topic == topic]
        tables: list[Table] = []
        for table in view.tables:
            if table.topic == topic:
                tables += _split_wide_table(table)
        if charts or tables or (topic == "series" and has_explorer):
            sections.append(PageSection(topic, TOPIC_HEADINGS[topic], charts=charts, tables=tables))
    return sections


def _split_wide_table(table: Table) -> Iterator[Table]:
    """Split `table` evenly into parts of up to MAX_TABLE_COLUMNS that repeat the first column."""
    label_column, *value_columns = table.columns
    part_count = math.ceil(len(value_columns) / (MAX_TABLE_COLUMNS - 1))
    if part_count <= 1:
        yield table
        return
    for index in range(part_count):
        start = len(value_columns) * index // part_count
        end = len(value_columns) * (index + 1) // part_count
        yield replace(
            table,
            title=f"{table.title} ({index + 1} of {part_count})",
            columns=[label_column, *value_columns[start:end]],
            notes=table.notes if index == part_count - 1 else [],
        )
