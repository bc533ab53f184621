"""The sums of the entries of a series table, by period and by window, rounded for embedding."""

from collections.abc import Mapping

import polars as pl

from fcaudit.engine import Aggregate, KeyDomain, PartitionedFrame
from fcaudit.report.chart_data import ALL_WINDOW, WindowSums
from fcaudit.scoring.plan import ScoringPlan
from fcaudit.scoring.points import GRAIN_PERIOD
from fcaudit.scoring.review_windows import PeriodWindow

ENTRY_COLUMN = "entry"


def aggregate_by_entry_and_period(
    plan: ScoringPlan,
    points: PartitionedFrame,
    entries: pl.DataFrame,
    keys: list[str],
    columns: list[str],
) -> pl.DataFrame:
    """Sum `columns` of `points` by period of `plan`, and by the `keys` of `entries`."""
    key_types = {key: points.schema[key] for key in keys}
    entry_indices = entries.select(*keys, ENTRY_COLUMN).cast(pl.Schema(key_types))
    entry_points = points.join(entry_indices, keys).filter(pl.col(ENTRY_COLUMN).is_not_null())
    aggregates: dict[str, Aggregate] = dict.fromkeys(columns, "sum")
    ranges = {
        ENTRY_COLUMN: (0, entries.height),
        GRAIN_PERIOD: plan.grain.period.get_index_bounds(plan.rows),
    }
    sums = entry_points.summarize(list(ranges), aggregates, KeyDomain(ranges))
    return sums.sort(ENTRY_COLUMN, GRAIN_PERIOD)


def compute_window_sums(
    entries: pl.DataFrame,
    period_sums: pl.DataFrame,
    windows: Mapping[str, PeriodWindow],
    model_count: int,
) -> dict[str, WindowSums]:
    """Return the sums of `entries` overall, and their `period_sums` in each of `windows`.

    They cover the first `model_count` models, and are null if an entry has no point in a window.
    """
    sums_by_window = {ALL_WINDOW: entries}
    for name, window in windows.items():
        sums = period_sums.filter(window.period_predicate).group_by(ENTRY_COLUMN).sum()
        sums_by_window[name] = entries.select(ENTRY_COLUMN).join(
            sums, ENTRY_COLUMN, "left", maintain_order="left"
        )
    indices = range(model_count)
    return {
        name: WindowSums(
            volumes=_round_sums(sums["volume"]),
            absolute_errors=[_round_sums(sums[f"absolute error {index}"]) for index in indices],
            errors=[_round_sums(sums[f"error {index}"]) for index in indices],
        )
        for name, sums in sums_by_window.items()
    }


def compute_point_wapes(
    points: pl.DataFrame, period_sums: pl.DataFrame, model_count: int
) -> list[list[float | None]]:
    """Return, for each model, the WAPE in `period_sums` of each entry and period of `points`."""
    keys = [ENTRY_COLUMN, GRAIN_PERIOD]
    sums = points.select(keys).join(period_sums, keys, "left", maintain_order="left")
    return [
        round_values(100 * sums[f"absolute error {index}"] / sums["volume"])
        for index in range(model_count)
    ]


def _round_sums(sums: pl.Series) -> list[float | None]:
    """Round to twelve significant digits, which removes only floating-point noise."""
    value = pl.first().cast(pl.Float64)
    rounded = pl.when(value.is_finite()).then(value.round_sig_figs(12))
    return sums.to_frame().select(rounded).to_series().to_list()


def round_values(values: pl.Series) -> list[float | None]:
    """Round `values` to six significant digits, or to two decimals if that is more precise."""
    value = pl.first().cast(pl.Float64)
    rounded = pl.when(value.abs() >= 10_000).then(value.round(2)).otherwise(value.round_sig_figs(6))
    return values.to_frame().select(pl.when(value.is_finite()).then(rounded)).to_series().to_list()
