"""The forecast that is about to be released, aligned with each series' history."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from fcaudit.analyses.screening import timing
from fcaudit.base import limits
from fcaudit.base.errors import InputError
from fcaudit.data.columns import ACTUAL, ORIGIN
from fcaudit.engine import PartitionedFrame, gather_by_index, map_values
from fcaudit.scoring.arrays import Floats, Integers, Mask
from fcaudit.scoring.points import GRAIN_PERIOD
from fcaudit.scoring.snapshots import SERIES, Snapshots

SEASON_BY_PERIOD = {"hour": 24, "day": 7, "week": 52, "month": 12, "quarter": 4}
# By period, a second season (a week of hours, a year of days), and the history length for it.
LONG_SEASON_BY_PERIOD = {"hour": (168, 336), "day": (364, 392)}
MIN_HISTORY_PERIODS = 60


@dataclass(frozen=True)
class Release:
    """Arrays by series and period. Column 0 of a forecast is the period after `last_periods`."""

    history: Floats  # It ends at `last_periods`, and is NaN before a series' first sale.
    forecasts: dict[str, list[Floats]]  # By model, from the newest origin backwards.
    # The mean absolute revision per period from one origin to the next, before the newest.
    usual_revisions: dict[str, Floats]
    last_periods: Integers  # The last period with actuals. It differs only if series are staggered.
    previous_start: dict[str, Floats]  # The previous origin's forecast, from its own first period.
    has_actuals: bool
    has_time_filter: bool
    seasons: tuple[int, ...]  # In ascending order.
    due_column: int | None  # Where the forecast should start, if the previous origin shows it late.
    origin: int  # The ORIGIN code of the newest forecast.
    overdue_period_count: int  # The periods of actuals since that origin, if a later one is due.
    period_range: tuple[int, int]
    point_count: int
    row_count: int  # The table's rows in those points.


def count_leading_false(mask: Mask) -> Integers:
    """Return, for each row of `mask`, the number of columns before its first true value."""
    counts, is_leading = np.zeros(len(mask), np.int64), np.ones(len(mask), np.bool)
    for column in mask.T:
        is_leading &= ~column
        if not is_leading.any():
            break
        counts += is_leading
    return counts


def build_release(snapshots: Snapshots) -> Release:
    """Return the newest origin's forecasts in `snapshots` for periods that have no actual.

    Raises InputError if it has no such period, or if neither actuals nor an earlier origin exist.
    """
    rows, season = snapshots.rows, _resolve_season(snapshots)
    if not snapshots.series_count:
        raise InputError(f"No series of {rows.name} is left to screen.", "Check --where.")
    values = {name: pl.col(name) for name in snapshots.models.values()} | {"rows": pl.lit(1.0)}
    all_points = snapshots.build_points(values, rows.has_any_forecast)
    if not snapshots.grain.is_row_level:
        all_points = all_points.mark_reused()
    series_starts, origin_starts = timing.find_first_periods(snapshots, all_points)
    origins = timing.list_origins(snapshots, origin_starts)
    volumes = timing.sum_volumes(snapshots)
    if not volumes and len(origins) < 2:
        raise InputError(
            f"{rows.name} has no past actuals and no earlier origin to compare its forecast with.",
            "Give the sales with --actuals-from FILE, or add the previous cycle's forecast.",
        )
    spans = timing.find_staggered_spans(snapshots, series_starts)
    if spans is None:
        last_period = timing.find_common_last_period(snapshots, volumes, origin_starts, season)
        last_periods = np.full(snapshots.series_count, last_period)
        max_age = last_period - min(volumes, default=last_period)
    else:
        last_periods = np.full(snapshots.series_count, max(volumes))
        last_periods[spans[SERIES].to_numpy()] = spans["last"].to_numpy()
        max_age = spans.select((pl.col("last") - pl.col("first")).max()).item()
    seasons, history_length = _plan_history(snapshots, season, max_age + 1)
    column = pl.col(GRAIN_PERIOD) - _select_last_period(last_periods) - 1
    if not rows.origins:
        all_points = all_points.filter(column >= 0)  # Only revisions need forecasts of the past.
    # The age of a point's origin is 0 for the newest, 1 for the previous one, and so on.
    age = pl.col(ORIGIN).rank("dense", descending=True).over(SERIES) - 1
    if spans is None:
        all_points = all_points.filter(pl.col(ORIGIN).is_in(origins[: timing.MAX_ORIGIN_COUNT]))
        age = map_values(pl.col(ORIGIN), pl.Series(origins), pl.Series(range(len(origins))))
    points = all_points.collect().with_columns(age=age, column=column)
    points = _mask_incomplete_points(snapshots, points)
    pending_points = points.filter(pl.col("age") <= 1, pl.col("column") >= 0)
    new_points = pending_points.filter(age=0)
    if new_points.is_empty() and (pending_points.is_empty() or 0 in points["age"]):
        raise InputError(
            f"The newest forecast in {rows.name} covers no whole period after the last actual, so "
            "nothing is left to screen.",
            "Give the forecast that is about to be released, or --as-of if the last actuals are "
            "placeholders. `fcaudit gate` judges a backtest.",
        )
    horizon = pending_points.select(pl.max("column")).item() + 1
    screened_points = new_points if new_points.height else pending_points
    screened_periods = screened_points[GRAIN_PERIOD].unique().sort()

    def build_matrices(points: pl.DataFrame, column: pl.Expr) -> dict[str, Floats]:
        rows = PartitionedFrame.from_frame(points.with_columns(column=column))
        return _build_empty_matrices(snapshots, horizon) | {
            model: snapshots.build_matrix(rows, pl.col("column"), name, horizon, np.nan)
            for model, name in snapshots.models.items()
        }

    previous_points = points.filter(age=1)
    newest = build_matrices(new_points, pl.col("column"))
    previous = build_matrices(previous_points, pl.col("column"))
    return Release(
        history=_build_history(snapshots, history_length, last_periods),
        forecasts={model: [newest[model], previous[model]] for model in newest},
        usual_revisions=_measure_revisions(snapshots, points.filter(pl.col("age") > 0)),
        last_periods=last_periods,
        previous_start=build_matrices(previous_points, pl.col("column") - pl.min("column")),
        has_actuals=bool(volumes),
        has_time_filter=any(map(snapshots.is_time_condition, snapshots.settings.conditions)),
        seasons=seasons,
        due_column=timing.find_due_column(snapshots, origins, origin_starts, last_periods),
        origin=origins[0],
        overdue_period_count=timing.count_overdue_periods(snapshots, origins, last_periods),
        period_range=(screened_periods[0], screened_periods[-1]),
        point_count=new_points.height,
        row_count=int(new_points["rows"].sum()),
    )


def _plan_history(
    snapshots: Snapshots, season: int, period_count: int
) -> tuple[tuple[int, ...], int]:
    """Return the seasons, from `season` up, and how many of `period_count` periods they need."""
    long_season, length = LONG_SEASON_BY_PERIOD.get(snapshots.grain.period.name, (0, 0))
    length = min(period_count, length)
    cell_count = length * snapshots.series_count
    short_length = min(period_count, max(3 * season, MIN_HISTORY_PERIODS))
    if cell_count > limits.MAX_FILLED_VALUES:
        return (season,), short_length
    seasons = (season, long_season) if season < long_season <= length else (season,)
    return seasons, max(length, short_length)


def _mask_incomplete_points(snapshots: Snapshots, points: pl.DataFrame) -> pl.DataFrame:
    """Return `points` with null forecasts where a series lacks a row that the period needs.

    This applies if the grain sums the periods of single series, as from weeks to months. A series
    that lacks rows in all of several periods has its own calendar, such as no Sundays.
    """
    rows, grain = snapshots.rows, snapshots.grain
    if grain.period.is_native or not rows.has_functional_dependency(grain.keys, rows.id_keys):
        return points
    is_complete = pl.col("rows") == pl.max("rows").over(ORIGIN, GRAIN_PERIOD)
    points = points.with_columns(is_complete=is_complete)
    has_own_calendar = (~pl.col("is_complete").any() & (pl.len() > 1)).over(SERIES, ORIGIN)
    is_valid = pl.col("is_complete") | has_own_calendar
    return points.with_columns(
        pl.when(is_valid).then(pl.col(name)).alias(name) for name in snapshots.models.values()
    )


def _build_empty_matrices(snapshots: Snapshots, width: int) -> dict[str, Floats]:
    """Return a matrix of NaN, with `width` columns, for each model that has no values at all."""
    shape = (snapshots.series_count, width)
    return {model: np.full(shape, np.nan) for model in snapshots.dataset.columns.empty_models}


def _resolve_season(snapshots: Snapshots) -> int:
    season = snapshots.settings.season
    if isinstance(season, str):
        raise InputError(f"--season {season}: `screen` takes one season.", "Give it as a number.")
    return season if season > 1 else SEASON_BY_PERIOD.get(snapshots.grain.period.name, 1)


def _select_last_period(last_periods: Integers) -> pl.Expr:
    """Return each row's element of `last_periods`, by SERIES."""
    if len(last_periods) and not np.ptp(last_periods):
        return pl.lit(int(last_periods[0]), pl.Int64)
    return gather_by_index(pl.Series(last_periods), pl.col(SERIES))


def _build_history(snapshots: Snapshots, length: int, last_periods: Integers) -> Floats:
    column = pl.col(GRAIN_PERIOD) - _select_last_period(last_periods) + (length - 1)
    # A table of sales may have no row for a period without any.
    history = snapshots.build_matrix(snapshots.actuals, column, ACTUAL, length, 0)
    history.T[np.arange(length)[:, None] < count_leading_false(history != 0)] = np.nan
    return history


def _measure_revisions(snapshots: Snapshots, points: pl.DataFrame) -> dict[str, Floats]:
    """Return each series' root mean square revision, of the mean over the periods in common."""
    names = list(snapshots.models.values())
    older_points = points.select(SERIES, GRAIN_PERIOD, pl.col("age") - 1, *names)
    revisions = (
        points.join(older_points, [SERIES, GRAIN_PERIOD, "age"], suffix=" older")
        .group_by(SERIES, "age")
        .agg((pl.col(name) - pl.col(f"{name} older")).mean() for name in names)
        .group_by(SERIES)
        .agg(
            pl.when(pl.len() > 1).then(pl.col(name).pow(2).mean().sqrt()).alias(name)
            for name in names
        )
    )
    rows = PartitionedFrame.from_frame(revisions)
    matrices = _build_empty_matrices(snapshots, 1) | {
        model: snapshots.build_matrix(rows, pl.lit(0), name, 1, np.nan)
        for model, name in snapshots.models.items()
    }
    return {model: matrix[:, 0] for model, matrix in matrices.items()}
