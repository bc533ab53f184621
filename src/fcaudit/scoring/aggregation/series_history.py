"""History statistics of each scored series: scales for MASE and RMSSE, and volumes for bands."""

from functools import cached_property
from typing import NamedTuple

import polars as pl

from fcaudit.data.columns import ACTUAL, get_unweighted_column
from fcaudit.engine import PartitionedFrame, join_frame
from fcaudit.scoring.expressions import get_root_columns
from fcaudit.scoring.metrics.metric import ABSOLUTE_SCALE, RECENT_VOLUME, SQUARED_SCALE
from fcaudit.scoring.plan import ScoringPlan
from fcaudit.scoring.points import CUTOFF_PERIOD, GRAIN_PERIOD, PointSource, build_series_key
lazy from fcaudit.scoring.cutoffs import convert_cutoffs
lazy from fcaudit.scoring.history.known_actuals import KnownActuals, collect_known_actuals
lazy from fcaudit.scoring.history.points import (
    SERIES_INDEX,
    add_season_length,
    aggregate_history_to_grain,
)
lazy from fcaudit.scoring.history.scales import (
    MAX_PERIOD_INDEX,
    HistoryStatistics,
    compute_history_statistics,
)

FIRST_CUTOFF_PERIOD = "first"  # The last period observed before a series' first forecast.


class SeriesHistory(NamedTuple):
    """Tables keyed by the plan's `key_columns`. Each is None if it is unavailable or not needed."""

    volumes: pl.DataFrame | None = None  # The volume, period count and demand in the history.
    scales: pl.DataFrame | None = None  # Also keyed by CUTOFF_PERIOD, if scaled by origin.
    recent_volumes: pl.DataFrame | None = None


def list_scale_keys(plan: ScoringPlan) -> list[str]:
    """Return the columns that determine a point's scale under `plan`."""
    if plan.is_scaled_by_origin:
        return [*plan.key_columns, CUTOFF_PERIOD]
    return list(plan.key_columns)


def compute_series_history(
    plan: ScoringPlan, points: PointSource, partial_sums: pl.DataFrame
) -> SeriesHistory:
    """Return the history statistics that `plan` needs for the series in `partial_sums`.

    `partial_sums` has the columns of `list_scale_keys`, and FIRST_CUTOFF_PERIOD if there is a
    history or the scales are by origin. With `--scale scored`, they come from the actuals of
    `points`.
    """
    has_history = plan.dataset.history is not None
    if not has_history and not plan.has_scaled_metrics:
        return SeriesHistory()
    summarizer = _SeriesSummarizer(plan, points, partial_sums)
    statistics = volumes = None
    if has_history or plan.is_scaled_by_origin:
        statistics = summarizer.summarize_history()
        if has_history and statistics.series_totals.height:
            volumes = summarizer.restore_keys(statistics.series_totals.drop(RECENT_VOLUME))
    if not plan.has_scaled_metrics:
        return SeriesHistory(volumes=volumes)

    summarize = summarizer.summarize_history
    if plan.settings.scale == "scored" or statistics is None:
        summarize = summarizer.summarize_scored_actuals
        statistics = summarize()
    scale_keys = [SERIES_INDEX, CUTOFF_PERIOD] if plan.is_scaled_by_origin else [SERIES_INDEX]
    scales = statistics.scales.select(*scale_keys, ABSOLUTE_SCALE, SQUARED_SCALE)
    unweighted_scale = get_unweighted_column(SQUARED_SCALE)
    if unweighted_scale in get_root_columns(plan.registry.scaled_level.terms.values()):
        unweighted = summarize(apply_weights=False)
        scales = scales.with_columns(unweighted.scales[SQUARED_SCALE].alias(unweighted_scale))
    recent_volumes = statistics.series_totals.select(SERIES_INDEX, RECENT_VOLUME)
    return SeriesHistory(
        volumes=volumes,
        scales=summarizer.restore_keys(scales),
        recent_volumes=summarizer.restore_keys(recent_volumes),
    )


class _SeriesSummarizer:
    """Computes HistoryStatistics for the series in `partial_sums`, by SERIES_INDEX."""

    def __init__(self, plan: ScoringPlan, points: PointSource, partial_sums: pl.DataFrame) -> None:
        self._plan, self._points, self._partial_sums = plan, points, partial_sums
        columns = list(plan.key_columns)
        if FIRST_CUTOFF_PERIOD in partial_sums:
            columns.append(FIRST_CUTOFF_PERIOD)
        series = partial_sums.select(columns).group_by(plan.key_columns).min()
        self._series = series.sort(plan.key_columns).with_columns(
            *build_series_key(plan.grain).unpack_codes(pl.UInt32),
            pl.int_range(pl.len()).alias(SERIES_INDEX),
        )

    def summarize_history(self, *, apply_weights: bool = True) -> HistoryStatistics:
        """Return the statistics of the past actuals, weighted if `apply_weights`.

        Scales by origin use all the known actuals. Other statistics use the dataset's history.
        """
        plan, history, rows = self._plan, self._plan.dataset.history, self._points.rows
        series = self._series.rename({FIRST_CUTOFF_PERIOD: CUTOFF_PERIOD})
        if not plan.is_scaled_by_origin:
            assert history is not None
            actuals = aggregate_history_to_grain(
                history, rows, plan.grain, apply_weights=apply_weights
            )
            return self._summarize_actuals(actuals, series, by_origin=False)
        actuals = self._known_actuals.aggregate_to_grain(
            rows, plan.grain, apply_weights=apply_weights
        )
        if history:
            # The volumes of bands and of WRMSSE end with the history.
            native_end = pl.Series([history.timeline.last_index])
            history_end = convert_cutoffs(native_end, history.timeline, plan.grain.period).item()
            series = series.with_columns(pl.col(CUTOFF_PERIOD).clip(upper_bound=history_end))
        return self._summarize_actuals(actuals, series, by_origin=True)

    @cached_property
    def _known_actuals(self) -> KnownActuals:
        return collect_known_actuals(self._plan.dataset, self._plan.settings)

    def summarize_scored_actuals(self, *, apply_weights: bool = True) -> HistoryStatistics:
        """Return the statistics of all the scored actuals, weighted if `apply_weights`."""
        grain, keys = self._plan.grain, [*self._plan.key_columns, GRAIN_PERIOD]
        column = ACTUAL if apply_weights else get_unweighted_column(ACTUAL)
        actuals = self._points.build_frame().select(*keys, pl.col(column).alias(ACTUAL))
        if grain.groups_by_origin:
            actuals = actuals.group_by(keys, {ACTUAL: "max"})
        if grain.groups_by_origin or not grain.is_row_level:
            actuals = actuals.materialize()
        series = self._series.with_columns(**{CUTOFF_PERIOD: MAX_PERIOD_INDEX})
        return self._summarize_actuals(actuals, series, by_origin=False)

    def restore_keys(self, table: pl.DataFrame) -> pl.DataFrame:
        """Return `table` with the plan's key columns instead of SERIES_INDEX."""
        keys = self._series.select(self._plan.key_columns)[table[SERIES_INDEX]]
        return table.drop(SERIES_INDEX).hstack(keys)

    def _summarize_actuals(
        self, actuals: PartitionedFrame, series: pl.DataFrame, *, by_origin: bool
    ) -> HistoryStatistics:
        """Summarize `actuals` at the cutoff in `series`, or at every cutoff if `by_origin`."""
        plan, grain = self._plan, self._plan.grain
        series = add_season_length(
            series.cast({CUTOFF_PERIOD: pl.Int64}), plan.rows, grain.keys, plan.settings
        )
        if by_origin:
            cutoffs = self._list_origin_cutoffs(series)
        else:
            cutoffs = series.select(SERIES_INDEX, CUTOFF_PERIOD)
        first_period, last_period = plan.period_bounds
        horizon = last_period - first_period + 1
        if plan.rows.origins and grain.period.is_native:
            horizon = plan.rows.origins.horizon
        return compute_history_statistics(
            points=actuals,
            series_key=build_series_key(grain),
            series=series,
            series_cutoffs=cutoffs,
            horizon=horizon,
            include_demand=bool(plan.demand_sums),
        )

    def _list_origin_cutoffs(self, series: pl.DataFrame) -> pl.DataFrame:
        """Return each pair of SERIES_INDEX and CUTOFF_PERIOD that has a scored point."""
        key_columns = self._plan.key_columns
        cutoffs = self._partial_sums.select(*key_columns, CUTOFF_PERIOD)
        series_indices = series.select(*key_columns, SERIES_INDEX)
        return join_frame(cutoffs.lazy(), series_indices, key_columns).drop(key_columns).collect()
