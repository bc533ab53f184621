"""A Matplotlib chart of one series."""

from collections.abc import Mapping
from typing import Any

import polars as pl
lazy from matplotlib import pyplot

from fcaudit.base import extras, formatting
from fcaudit.base.errors import InputError, format_choices_hint
from fcaudit.report.results import Report

MAX_TICK_COUNT = 6


def plot_series(
    report: Report, points: pl.DataFrame, series: str | Mapping[str, object] | None, axes: Any
) -> Any:
    """Draw `series` from the `points` of `report` at its first grain, on `axes` or on new ones."""
    extras.require_extra("plot", "plot_series()")
    grain = report.grains[0].grain
    if "period" not in points:
        raise InputError(f"The grain {grain} has no periods to plot.", "Name them with --date.")
    points = points.filter(grain=grain)
    keys = _resolve_series(report, series)
    rows = points
    for name, label in keys.items():
        column = _get_key_column(points, name)
        labels = rows[column].unique().drop_nulls().cast(pl.String)
        if label not in labels:
            raise InputError(
                f"No series has the {name} '{label}'.", format_choices_hint(label, labels, "values")
            )
        rows = rows.filter(pl.col(column) == label)
    # The ids that `keys` omits, such as the category of a product, must have one value each.
    keys = _complete_series_keys(report, rows, keys)
    # The points are in the order of periods and then lags, so the first is the latest forecast.
    rows = rows.unique(["model", "period"], keep="first", maintain_order=True)
    actuals = rows.unique("period", keep="first", maintain_order=True)
    periods = actuals["period"].to_list()
    axes = axes or pyplot.subplots(figsize=(9, 4), layout="constrained")[1]
    lines = axes.plot(actuals["actual"], color="black", linewidth=2.5, zorder=3, marker=".")
    names = ["Actual"]
    for (model,), model_rows in rows.group_by("model", maintain_order=True):
        lines += axes.plot(model_rows["forecast"], linewidth=1.2, marker=".")
        names.append(str(model))
    step = -(-len(periods) // MAX_TICK_COUNT)
    axes.set_xticks(range(0, len(periods), step), periods[::step])
    axes.set_title(formatting.format_series_name(keys) if keys else "Total", parse_math=False)
    legend = axes.legend(lines, names, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    for text in legend.get_texts():
        text.set_parse_math(False)
    return axes


def _resolve_series(report: Report, series: str | Mapping[str, object] | None) -> dict[str, str]:
    grain = report.grains[0].grain
    offenders = [item for item in report.offenders if item.grain == grain]
    model = report.get_primary_model(grain)
    worst = min(offenders, key=lambda item: (item.model != model, item.rank), default=None)
    if worst is None and report.grains[0].series > 1:
        raise InputError("This report lists no series.", "Score with a --top above 0.")
    names = list(worst.series) if worst else []
    if series is None or not names:
        return dict(worst.series) if worst else {}
    if not isinstance(series, Mapping):
        series = dict.fromkeys(names[:1], series)
    if not set(series) <= set(names):
        raise _build_series_keys_error(report)
    return {name: str(label) for name, label in series.items()}


def _get_key_column(points: pl.DataFrame, name: str) -> str:
    return f"{name}_key" if f"{name}_key" in points else name


def _complete_series_keys(
    report: Report, rows: pl.DataFrame, keys: dict[str, str]
) -> dict[str, str]:
    """Return every id of the series in `rows`. Raises InputError if `keys` matches several."""
    all_keys = {}
    for name in _resolve_series(report, None):
        labels = rows[_get_key_column(rows, name)].unique()
        if len(labels) > 1:
            raise _build_series_keys_error(report)
        all_keys[name] = keys.get(name, str(labels[0]))
    return all_keys


def _build_series_keys_error(report: Report) -> InputError:
    grain, example = report.grains[0].grain, _resolve_series(report, None)
    return InputError(
        f"A series at {grain} is named by {formatting.format_list(list(example))}.",
        f"Give each, as in plot_series({example}).",
    )
