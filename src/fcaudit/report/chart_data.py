"""Data for the charts of the HTML report. It is computed for that format only, and is not saved."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from fcaudit.report.sections import Record

TOTAL_KIND = "total"
SERIES_KIND = "series"
NullableFloats = list[float | None]


ALL_WINDOW = "all"


@dataclass(frozen=True)
class WindowSums:
    """The sums of a table's entries in one window. The errors have a list for each model."""

    volumes: NullableFloats
    absolute_errors: list[NullableFloats]
    errors: list[NullableFloats]


@dataclass(frozen=True)
class SeriesTable:
    """The series of a grain, or the groups of one column, in columnar form.

    `forecasts` has one inner list for each of `GrainChartData.models`. The sums and `wapes` of the
    total and of groups cover `GrainChartData.summed_models`, which starts with those models.
    """

    kind: str  # TOTAL_KIND, SERIES_KIND or a column name.
    total_count: int  # Before truncation to the entries with the largest volume and error.
    names: list[str]
    descriptions: list[str]  # The attributes of each entry, such as its category.
    slices: list[dict[str, str]]  # The label of each group by column. Empty for other kinds.
    group_names: dict[str, list[str | None]]  # By the kind of a grouping: each series' group.
    window_sums: dict[str, WindowSums]  # Has the keys of `GrainChartData.windows`.
    # The points of all entries are concatenated; `point_counts` has the length of each entry.
    point_counts: list[int]
    period_indices: list[int]  # Indices into `GrainChartData.periods`.
    actuals: NullableFloats
    forecasts: list[NullableFloats]
    stockouts: list[int]  # Empty if the input has no stock-out data.
    wapes: list[NullableFloats]  # By model, then by point. Empty for series.
    quantiles: dict[str, NullableFloats]  # The outermost quantiles of a series, by display name.
    # By window: the indices of the entries for which --where would score other rows or models.
    filter_conflicts: dict[str, list[int]]


@dataclass(frozen=True)
class GrainChartData:
    """The chart data of one grain."""

    grain: str
    models: list[str]  # The first is the subject of the verdict.
    summed_models: list[str]
    windows: dict[str, tuple[str, str]]  # The labels of the first and last period, by window.
    periods: list[str]  # Consecutive, so that a gap in the data is drawn to scale.
    is_truncated: bool  # Earlier periods are omitted.
    has_origins: bool  # A period has several forecasts, of which the latest is drawn.
    wapes: list[NullableFloats]  # Indexed by model, then by period.
    series_tables: list[SeriesTable]  # The first is the total.


@dataclass(frozen=True)
class Plot:
    """A line chart that a command has prepared. Each of `lines` has a value for each label."""

    title: str
    caption: str
    labels: list[str]
    lines: dict[str, NullableFloats]
    x: list[float]  # The position of each label. If empty, they are evenly spaced.

    @classmethod
    def from_arrays(
        cls,
        title: str,
        caption: str,
        labels: list[str],
        lines: Mapping[str, Iterable[float]],
        x: Sequence[float] = (),
    ) -> Plot:
        """Return a plot of `lines` with a gap for each NaN, and without empty lines."""
        values = {
            name: [float(y) if math.isfinite(y) else None for y in line]
            for name, line in lines.items()
        }
        values = {name: line for name, line in values.items() if line.count(None) < len(line)}
        return cls(title, caption, labels, values, list(x))


@dataclass(frozen=True)
class ChartData:
    """The chart data of a report."""

    grains: list[GrainChartData] = field(default_factory=list)
    # Record keys: model, metric, multiplier, value.
    incentive_curves: list[Record] = field(default_factory=list)
    has_sampled_curves: bool = False
    plots: list[Plot] = field(default_factory=list)


def remove_series_tables(chart_data: ChartData) -> ChartData:
    """Return `chart_data` without the tables that have an entry for each series."""
    grains = []
    for grain in chart_data.grains:
        series_counts = [
            table.total_count for table in grain.series_tables if table.kind == SERIES_KIND
        ]
        tables = [
            table
            for table in grain.series_tables
            if table.kind == TOTAL_KIND or table.total_count not in series_counts
        ]
        grains.append(replace(grain, series_tables=tables))
    return replace(chart_data, grains=grains)
