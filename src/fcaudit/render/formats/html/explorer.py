"""The embedded data of the series explorer ("Find a series"), which the scripts read."""

import base64
import gzip
import json
from typing import Any

from fcaudit.base.formatting import escape_control_characters, format_slice_name
from fcaudit.render.formats.html.charts import (
    assign_model_colours,
    describe_plotted_data,
    select_chart_grain,
)
from fcaudit.render.formats.html.page_header import (
    describe_bias,
    format_window_label,
    select_scorecard,
)
from fcaudit.report.chart_data import ALL_WINDOW, SERIES_KIND, GrainChartData, SeriesTable
from fcaudit.report.results import Report


def build_explorer_data(report: Report) -> list[dict[str, Any]]:
    """Return one JSON object for each grain of `report`, with the chart grain first."""
    if not report.chart_data:
        return []
    colours = assign_model_colours(report)
    chart_grain = select_chart_grain(report).grain
    grains = sorted(report.chart_data.grains, key=lambda data: data.grain != chart_grain)
    return [
        {
            "grain": grain_data.grain,
            "title": escape_control_characters(grain_data.grain),
            "models": [
                {"name": escape_control_characters(model), "colour": colours[model]}
                for model in grain_data.summed_models
            ],
            "windows": [
                {
                    "name": window,
                    "label": escape_control_characters(format_window_label(window, *labels)),
                }
                for window, labels in grain_data.windows.items()
            ],
            "default_window": _select_default_window(report, grain_data),
            "scope": _describe_scope(report, grain_data.grain),
            "bias_description": describe_bias(report),
            "is_pooled": report.settings["average"] != "series",
            "periods": [escape_control_characters(period) for period in grain_data.periods],
            "chart_note": describe_plotted_data(grain_data),
            "explorer_note": escape_control_characters(_build_explorer_note(report, grain_data)),
            "series_tables": [
                _encode_series_table(table, _list_targets(report, grain_data.grain, table))
                for table in grain_data.series_tables
            ],
        }
        for grain_data in grains
    ]


def describe_embedded_data(report: Report) -> str:
    """Return whether the page of `report` embeds each series' values, or "" without an explorer."""
    grains = report.chart_data.grains if report.chart_data else []
    if not grains:
        return ""
    if any(table.kind == SERIES_KIND for data in grains for table in data.series_tables):
        return (
            "This file contains the actuals and forecasts of each series. "
            "--no-series writes a page without them."
        )
    return (
        "This file contains totals, and no list of series with their actuals and forecasts. "
        "Its tables and findings may still name series."
    )


def _select_default_window(report: Report, grain_data: GrainChartData) -> str:
    if "scorecard" in report.sections and "latest" in grain_data.windows:
        return "latest"
    return ALL_WINDOW


def _describe_scope(report: Report, grain: str) -> str:
    scorecard = select_scorecard(report, grain)
    scope = f"at {escape_control_characters(grain)}"
    if scorecard and scorecard[0]["lag"] is not None:
        scope += f", lag {scorecard[0]['lag']}"
    return scope


def _list_targets(report: Report, grain: str, table: SeriesTable) -> list[float | None]:
    """Return the target accuracy of each entry of `table`, or an empty list for series."""
    if table.kind == SERIES_KIND:
        return []
    setting = report.settings.get("targets")
    default = setting if isinstance(setting, float) and "scorecard" in report.sections else None
    targets = {
        frozenset(record["slice"].items()): record["target"]
        for record in select_scorecard(report, grain)
    }
    return [targets.get(frozenset(labels.items()), default) for labels in table.slices or [{}]]


def _build_explorer_note(report: Report, grain_data: GrainChartData) -> str:
    """Describe what the explorer omits, and how its values are computed."""
    sentences = []
    for table in grain_data.series_tables:
        if len(table.names) < table.total_count:
            noun = "series" if table.kind == SERIES_KIND else f"groups by {table.kind}"
            sentences.append(
                f"The largest and worst {len(table.names):,} of {table.total_count:,} {noun} "
                "are on this page."
            )
    model_count = len(report.list_models_by_priority(grain_data.grain))
    if len(grain_data.models) < model_count:
        sentences.append(f"The series have {len(grain_data.models)} of the {model_count:,} models.")
    if sentences:
        sentences.append("--details writes every series of every model.")
    if grain_data.has_origins:
        sentences.append("Volume counts an actual once for each forecast of it.")
    summary = next(summary for summary in report.grains if summary.grain == grain_data.grain)
    if summary.negative_actuals:
        sentences.append("Volume counts a negative actual by its size.")
    if report.settings["average"] == "series":
        sentences.append("A group's figures here are pooled, not a mean of its series.")
    if report.settings["weight"]:
        sentences.append("Amounts are in money.")
    return " ".join(sentences)


def _encode_series_table(table: SeriesTable, targets: list[float | None]) -> dict[str, Any]:
    """Convert `table` to a JSON object. Its numbers are JSON too, gzipped and base64-encoded."""
    points = {
        "period_indices": table.period_indices,
        "actuals": table.actuals,
        "forecasts": table.forecasts,
        "stockouts": table.stockouts,
        "wapes": table.wapes,
        "quantiles": {
            escape_control_characters(name): values for name, values in table.quantiles.items()
        },
        "window_sums": {name: vars(sums) for name, sums in table.window_sums.items()},
        "group_names": {
            kind: [name and escape_control_characters(name) for name in names]
            for kind, names in table.group_names.items()
        },
    }
    points_json = json.dumps(points, separators=(",", ":"))
    compressed_points = gzip.compress(points_json.encode(), compresslevel=5, mtime=0)
    return {
        "kind": table.kind,
        "title": escape_control_characters(table.kind),
        "names": [escape_control_characters(name) for name in table.names],
        "descriptions": [escape_control_characters(text) for text in table.descriptions],
        "titles": [escape_control_characters(format_slice_name(labels)) for labels in table.slices],
        "targets": targets,
        "filter_conflicts": table.filter_conflicts,
        "point_counts": table.point_counts,
        "points": base64.b64encode(compressed_points).decode(),
    }
