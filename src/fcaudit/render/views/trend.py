"""The view of the `trend` command."""

from collections.abc import Sequence

from fcaudit.base import formatting
from fcaudit.base.statistics import compute_mean
from fcaudit.render.views.gate import build_gate_table, build_gate_verdict
from fcaudit.render.views.view import (
    Cell,
    Column,
    LabelledText,
    Table,
    Tone,
    View,
    build_numeric_column,
    build_text_column,
    format_findings,
)
from fcaudit.report.results import FLOAT_TOLERANCE
from fcaudit.report.sections import Unit
from fcaudit.report.trends import Trend, TrendPoint, TrendVerdict, group_trend_points

SPARKLINE_BARS = "▁▂▃▄▅▆▇█"
MAX_SPARKLINE_WIDTH = 30
MAX_RECENT_POINTS = 12
MAX_NOTES = 5
MEASURE_LABELS_AND_UNITS: dict[str, tuple[str, Unit]] = {
    "wape": ("WAPE", "percent"),
    "mape": ("MAPE", "percent"),
    "mae": ("MAE", "units"),
    "bias": ("Bias", "percent"),
    "volume": ("Volume", "units"),
    "coverage": ("Coverage", "percent"),
    "zero_share": ("Zeros", "percent"),
    "tail_share": ("Tail", "percent"),
    "stockout_rate": ("Stock-outs", "percent"),
    "churn": ("Churn", "percent"),
    "revision_gain": ("Revision gain", "points"),
    "lead_time_wape": ("Lead-time WAPE", "percent"),
    "safety_stock": ("Safety stock", "units"),
}
TONE_BY_VERDICT: dict[str, Tone] = {"better": "good", "worse": "bad"}
METHOD_NOTES = [
    "Zeros, tail and stock-outs are shares of points or rows; the tail is every band below A.",
    "Before and After are means on each side of the change in WAPE, or else over each half.",
]

ValuesByMeasure = dict[str, list[float | None]]


def build_trend_view(trend: Trend) -> View:
    """Return the view of `trend`, with two tables for each grain and model."""
    has_multiple_grains = len({point.grain for point in trend.points}) > 1
    verdict = []
    tables = []
    if trend.checks:
        verdict += build_gate_verdict(trend.checks)
        tables.append(build_gate_table(trend.checks, show_grains=False))
    verdict += [
        _build_verdict_cell(item, show_grain=has_multiple_grains) for item in trend.verdicts
    ]
    verdicts_by_key = {(item.grain, item.model): item for item in trend.verdicts}
    for (grain, model), points in group_trend_points(trend.points).items():
        title = f"{model} at {grain}"
        values_by_measure = _collect_measure_values(points)
        model_verdict = verdicts_by_key.get((grain, model))
        tables.append(_build_summary_table(title, points, values_by_measure, model_verdict))
        tables.append(_build_recent_points_table(title, points, values_by_measure))
    return View(
        title=f"Trend over {formatting.format_count(len(trend.reports), 'report')}",
        facts=_build_facts(trend),
        verdict=verdict,
        tables=tables,
        findings=format_findings(trend.findings, show_grains=has_multiple_grains),
        method_notes=METHOD_NOTES,
    )


def _build_facts(trend: Trend) -> list[LabelledText]:
    first_period = trend.points[0].period.split(" to ")[0]
    last_period = trend.points[-1].period.split(" to ")[-1]
    facts = [LabelledText("Covers", f"{first_period} to {last_period}")]
    facts += [LabelledText("Note", note) for note in trend.notes[:MAX_NOTES]]
    omitted_count = len(trend.notes) - MAX_NOTES
    if omitted_count > 0:
        facts.append(LabelledText("Note", f"The JSON format has {omitted_count:,} more."))
    return facts


def _build_verdict_cell(verdict: TrendVerdict, *, show_grain: bool) -> Cell:
    subject = f"{verdict.model} at {verdict.grain}" if show_grain else verdict.model
    text = f"{subject}: {verdict.verdict}"
    text += f" since {verdict.since}." if verdict.since else "."
    if verdict.reason:
        text += f" {verdict.reason}"
    if verdict.before and verdict.after:
        text += (
            f" WAPE averaged {formatting.format_percent(verdict.early)} in {verdict.before.period},"
            f" and {formatting.format_percent(verdict.late)} in {verdict.after.period}."
        )
    if verdict.lags:
        noun = "lag" if len(verdict.lags) == 1 else "a fixed mix of lags"
        text += f" Both are at {noun} {formatting.format_list(verdict.lags)}."
    return Cell(text, TONE_BY_VERDICT.get(verdict.verdict, "best"))


def _collect_measure_values(points: Sequence[TrendPoint]) -> ValuesByMeasure:
    """Return the values of each measure that is defined at any of `points`."""
    values_by_measure = {}
    for measure in MEASURE_LABELS_AND_UNITS:
        values = [getattr(point, measure) for point in points]
        if any(value is not None for value in values):
            values_by_measure[measure] = values
    if all(value == 100 for value in values_by_measure.get("coverage", ())):
        values_by_measure.pop("coverage", None)
    return values_by_measure


def _build_summary_table(
    title: str,
    points: Sequence[TrendPoint],
    values_by_measure: ValuesByMeasure,
    verdict: TrendVerdict | None,
) -> Table:
    """Return each measure's means in the segments of `verdict`, sparkline and latest value."""
    segments = {}
    if verdict and verdict.before and verdict.after:
        segments = {"Before": verdict.before, "After": verdict.after}
    rows = [
        _build_measure_column(
            measure, [*(segment.means[measure] for segment in segments.values()), values[-1]]
        )
        for measure, values in values_by_measure.items()
    ]
    columns = [build_text_column("Measure", (row.title for row in rows))]
    scopes = []
    for index, (label, segment) in enumerate(segments.items()):
        columns.append(Column(label, [row.cells[index] for row in rows]))
        report_count = formatting.format_count(len(segment.reports), "report")
        scopes.append(f"{label} covers {segment.period} ({report_count}).")
    columns.append(build_text_column("Course", map(_format_sparkline, values_by_measure.values())))
    columns.append(Column("Latest", [row.cells[-1] for row in rows]))
    scopes.append(f"Latest covers {points[-1].period}.")
    if verdict and verdict.lags:
        scopes.append("Course and Latest pool each report's own lags.")
    return Table(title, columns, [" ".join(scopes)], topic="models")


def _build_recent_points_table(
    title: str, points: Sequence[TrendPoint], values_by_measure: ValuesByMeasure
) -> Table:
    columns = [build_text_column("Period", (point.period for point in points[-MAX_RECENT_POINTS:]))]
    for measure, values in values_by_measure.items():
        columns.append(_build_measure_column(measure, values[-MAX_RECENT_POINTS:]))
    notes = []
    if len(points) > MAX_RECENT_POINTS:
        notes.append(f"The latest {MAX_RECENT_POINTS} of {len(points):,}.")
    return Table(f"{title}: the latest reports", columns, notes, show_in_terminal=False)


def _build_measure_column(measure: str, values: list[float | None]) -> Column:
    label, unit = MEASURE_LABELS_AND_UNITS[measure]
    return build_numeric_column(label, values, "bias" if measure == "bias" else unit)


def _format_sparkline(values: Sequence[float | None]) -> str:
    """Return `values` as bars scaled to their range, with a space where they are undefined."""
    means = _downsample_values(values, min(len(values), MAX_SPARKLINE_WIDTH))
    defined_means = [mean for mean in means if mean is not None]
    minimum = min(defined_means, default=0)
    maximum = max(defined_means, default=0)
    is_constant = maximum - minimum <= FLOAT_TOLERANCE * max(abs(maximum), 1)
    bars = []
    for mean in means:
        if mean is None:
            bars.append(" ")
        elif is_constant:
            bars.append(SPARKLINE_BARS[0])
        else:
            fraction = (mean - minimum) / (maximum - minimum)
            bars.append(SPARKLINE_BARS[round(fraction * (len(SPARKLINE_BARS) - 1))])
    return "".join(bars)


def _downsample_values(values: Sequence[float | None], bucket_count: int) -> list[float | None]:
    """Split `values` into consecutive buckets, and return the mean of each, ignoring None."""
    means = []
    for index in range(bucket_count):
        start = len(values) * index // bucket_count
        end = len(values) * (index + 1) // bucket_count
        defined_values = [value for value in values[start:end] if value is not None]
        means.append(compute_mean(defined_values) if defined_values else None)
    return means
