"""The naive, mean and seasonal-naive forecasts, from only the actuals observed at each origin.

A benchmark forecasts whole periods of the grain, and divides each total evenly among its rows. At
a monthly grain, naive is therefore the previous month's total, never a day within the same month.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import polars as pl

from fcaudit.base.errors import InputError
from fcaudit.data.columns import ACTUAL, ORIGIN, PERIOD_INDEX
from fcaudit.data.dataset import Dataset
from fcaudit.data.tables import History, KeyColumn, build_composite_key
from fcaudit.data.timeline import Timeline
from fcaudit.engine import AsOfIndex, PartitionedFrame, map_values
from fcaudit.scoring.cutoffs import compute_origin_cutoffs, convert_cutoffs
from fcaudit.scoring.grain import ALL_PERIODS, Period
from fcaudit.scoring.history.known_actuals import collect_known_actuals
from fcaudit.scoring.history.points import SEASON_LENGTH, SERIES_INDEX, add_season_length
from fcaudit.settings.settings import Settings


def get_benchmark_column(benchmark_name: str, period: Period) -> str:
    """Return the column that holds the forecasts of `benchmark_name` at `period`."""
    return f"benchmark {benchmark_name} by {period.name}"


@dataclass(frozen=True)
class _PeriodAxis:
    """The periods of a grain, numbered from zero, as expressions over the rows."""

    period_count: int
    period_index: pl.Expr
    cutoff_index: pl.Expr  # The last period that a row's forecast may use.
    period_length: pl.Expr | None  # In the table's native periods. None if that is always 1.

    @property
    def series_offset(self) -> pl.Expr:
        """The position of a series' period 0 in an index that concatenates all the series."""
        return pl.col(SERIES_INDEX) * self.period_count


class BenchmarkForecaster:
    """Computes benchmark forecasts for the rows of `dataset`, from its known actuals.

    `settings` gives the season length and the treatment of missing actuals. Raises InputError if
    the rows have no periods, or the ids of the history do not determine those of the rows.
    """

    def __init__(self, dataset: Dataset, settings: Settings) -> None:
        rows, history = dataset.rows, dataset.history
        if rows.timeline is None:
            raise InputError(
                f"--benchmark needs periods, and {rows.name} has none.", "Name them with --date."
            )
        if history and not rows.has_functional_dependency(history.id_keys, rows.id_keys):
            raise InputError(
                f"The history {history.name} lacks ids that {rows.name} has, so it gives no "
                "benchmark.",
                "Add the missing id columns to the history.",
            )
        actuals = collect_known_actuals(dataset, settings)
        self._rows, self._timeline = rows, actuals.timeline
        series = rows.series.with_columns(pl.int_range(pl.len()).alias(SERIES_INDEX))
        seasons = add_season_length(series, rows, rows.id_keys, settings)
        self._season_lengths = seasons[SEASON_LENGTH]
        self._frame = _add_series_index(rows.frame, rows.id_keys, series)
        self._actuals = (
            _add_series_index(actuals.frame, actuals.id_keys, series)
            .filter(pl.col(SERIES_INDEX).is_not_null())
            .select(SERIES_INDEX, PERIOD_INDEX, ACTUAL)
        )
        # For each series, if all its forecasts were made at once, at the end of the history.
        self._series_cutoffs: pl.Series | None = None
        if history and history.is_explicit and not rows.origins:
            self._series_cutoffs = _find_series_cutoffs(
                self._frame.filter(rows.has_any_forecast), history, series.height
            )

    def compute_forecasts(
        self, benchmark_names: list[str], periods: Sequence[Period]
    ) -> PartitionedFrame:
        """Return the rows with a column for each of `benchmark_names` at each of `periods`."""
        add_forecasts = partial(
            _add_forecast_columns,
            benchmark_names=benchmark_names,
            axes={period: self._build_period_axis(period) for period in periods},
            season_lengths=self._season_lengths,
        )
        forecasts = self._frame.map_partition_pairs(self._actuals, [SERIES_INDEX], add_forecasts)
        return forecasts.select(pl.exclude(SERIES_INDEX))

    def _build_period_axis(self, period: Period) -> _PeriodAxis:
        timeline = self._timeline
        if period.name == ALL_PERIODS:
            if not self._rows.origins and self._series_cutoffs is None:
                raise InputError(
                    "--benchmark has no earlier period to use, at a grain of all periods.",
                    "Give --history, or a grain with a period.",
                )
            period = Period(timeline.period, is_native=True)
        grain_periods = period.compute_indices(timeline, timeline.period_indices)
        first_period, last_period = grain_periods.drop_nulls().sort()[[0, -1]]
        period_index = timeline.map_period_indices(
            pl.col(PERIOD_INDEX), grain_periods - first_period
        )

        def limit_cutoff(cutoffs: pl.Series, index_column: str) -> pl.Expr:
            axis_cutoffs = (cutoffs - first_period).fill_null(-1).extend_constant(None, 1)
            return pl.min_horizontal(period_index - 1, pl.lit(axis_cutoffs).gather(index_column))

        cutoff_index = period_index - 1
        if self._rows.origins:
            cutoff_index = limit_cutoff(compute_origin_cutoffs(self._rows, period), ORIGIN)
        elif self._series_cutoffs is not None:
            cutoffs = convert_cutoffs(self._series_cutoffs, timeline, period)
            cutoff_index = limit_cutoff(cutoffs, SERIES_INDEX)
        period_length = None
        if not period.is_native:
            period_length = _build_period_length(period, timeline, grain_periods)
        return _PeriodAxis(
            period_count=last_period - first_period + 1,
            period_index=period_index,
            cutoff_index=cutoff_index,
            period_length=period_length,
        )


def _add_series_index(
    frame: PartitionedFrame, keys: Sequence[KeyColumn], series: pl.DataFrame
) -> PartitionedFrame:
    """Return `frame` with the SERIES_INDEX of the row of `series` that has equal `keys`."""
    series_key = build_composite_key("series", keys)
    series_indices = series.select(*series_key.pack_codes(), SERIES_INDEX)
    frame = frame.with_columns(series_key.pack_codes()).join(series_indices, series_key.names)
    return frame.select(pl.exclude(series_key.names))


def _find_series_cutoffs(
    forecast_rows: PartitionedFrame, history: History, series_count: int
) -> pl.Series:
    """Return the period before each series' first forecast, or the end of `history` if earlier."""
    minimums = forecast_rows.summarize([SERIES_INDEX], {PERIOD_INDEX: "min"})
    periods = minimums[PERIOD_INDEX] - 1
    cutoffs = periods.clear(series_count).scatter(minimums[SERIES_INDEX], periods)
    history_end = history.timeline.last_index
    return cutoffs.fill_null(history_end).clip(upper_bound=history_end)


def _build_period_length(period: Period, timeline: Timeline, grain_periods: pl.Series) -> pl.Expr:
    """Return the number of native periods in each row's `period`.

    A first or last period that `timeline` covers only in part gets at least the median length.
    """
    boundaries = period.find_partial_boundaries(timeline, timeline.first_index, timeline.last_index)
    partial_periods = period.compute_indices(timeline, pl.Series(boundaries, dtype=pl.Int64))
    is_partial = pl.col("grain_period").is_in(partial_periods.implode())
    observed_length = pl.len().over("grain_period").cast(pl.Float64)
    median_length = (
        pl.when(~is_partial).then(observed_length).median().fill_null(observed_length.max())
    )
    length = (
        pl.when(is_partial)
        .then(pl.max_horizontal(observed_length, median_length))
        .otherwise(observed_length)
    )
    lengths = pl.DataFrame({"grain_period": grain_periods}).select(length).to_series()
    return map_values(pl.col(PERIOD_INDEX), timeline.period_indices, lengths)


def _add_forecast_columns(
    rows: pl.LazyFrame,
    actuals: pl.LazyFrame,
    *,
    benchmark_names: list[str],
    axes: dict[Period, _PeriodAxis],
    season_lengths: pl.Series,
) -> pl.LazyFrame:
    columns = {}
    for period, axis in axes.items():
        period_totals = _index_period_totals(actuals, axis, series_count=len(season_lengths))
        for name in benchmark_names:
            forecast = _build_total_forecast(name, period_totals, axis, season_lengths)
            if axis.period_length is not None:
                forecast = forecast / axis.period_length
            columns[get_benchmark_column(name, period)] = forecast
    return rows.with_columns(**columns)


def _build_total_forecast(
    benchmark_name: str, period_totals: AsOfIndex, axis: _PeriodAxis, season_lengths: pl.Series
) -> pl.Expr:
    offset = axis.series_offset
    if benchmark_name == "naive":
        return period_totals.lookup_as_of(offset + axis.cutoff_index, offset)
    if benchmark_name == "mean":
        means = _compute_running_means(period_totals, axis.period_count)
        return period_totals.lookup_as_of(offset + axis.cutoff_index, offset, means)
    season_length = pl.lit(season_lengths).gather(pl.col(SERIES_INDEX))
    periods_ahead = axis.period_index - axis.cutoff_index
    # Rounding up to whole seasons gives the last observed period of the same season.
    seasonal_lag = (periods_ahead + season_length - 1) // season_length * season_length
    return period_totals.lookup_exact(offset + axis.period_index - seasonal_lag, offset)


def _index_period_totals(actuals: pl.LazyFrame, axis: _PeriodAxis, series_count: int) -> AsOfIndex:
    """Return the total of `actuals` in each series and period of `axis`."""
    index = (axis.series_offset + axis.period_index).alias("index")
    if axis.period_length is None:
        totals = actuals.select(index, ACTUAL).drop_nulls()
    else:
        # A missing actual counts as the mean of its grain period.
        totals = (
            actuals.select(index, pl.col(ACTUAL) * axis.period_length)
            .drop_nulls()
            .group_by("index")
            .mean()
        )
    return AsOfIndex(totals, series_count * axis.period_count)


def _compute_running_means(period_totals: AsOfIndex, period_count: int) -> pl.Series:
    """Return, for each of `period_totals`, the mean of its series up to that period.

    Each series has a separate cumulative sum, since a global one would lose precision on the
    series with small values.
    """
    totals = period_totals.values
    if period_totals.is_complete:
        running_sums = totals.reshape((-1, period_count)).arr.eval(pl.element().cum_sum())
        counts = pl.int_range(1, period_count + 1, eager=True).cast(pl.Float64)
        return (running_sums / counts.reshape((1, period_count))).reshape((-1,))
    series_indices = (period_totals.indices // period_count).set_sorted()
    table = pl.DataFrame({SERIES_INDEX: series_indices, ACTUAL: totals})
    row_index = pl.int_range(pl.len())
    is_series_start = pl.col(SERIES_INDEX).diff().ne_missing(0)
    running_count = row_index - pl.when(is_series_start).then(row_index).forward_fill() + 1
    return table.select(pl.col(ACTUAL).cum_sum().over(SERIES_INDEX) / running_count).to_series()
