"""Execution of a scoring plan: the scan that aggregates its points into sums by series."""

import polars as pl

from fcaudit.data.columns import LAG
from fcaudit.engine import Aggregate, AggregationSpec, PartitionedFrame
from fcaudit.scoring import bands
from fcaudit.scoring.aggregation.period_differences import (
    list_anticipated_pairs,
    plan_period_differences,
)
from fcaudit.scoring.aggregation.series_aggregates import TAIL_POINT_COUNT, SeriesAggregates
from fcaudit.scoring.aggregation.series_history import (
    FIRST_CUTOFF_PERIOD,
    SeriesHistory,
    compute_series_history,
    list_scale_keys,
)
from fcaudit.scoring.aggregation.series_sums import (
    add_scaled_terms,
    add_series_terms,
    aggregate_series_by_slice,
)
from fcaudit.scoring.expressions import POINT_COUNT, SERIES_COUNT
from fcaudit.scoring.plan import ScoringPlan
from fcaudit.scoring.points import CUTOFF_PERIOD, GRAIN_PERIOD, SLICE, PointSource, build_series_key
from fcaudit.scoring.slicing import BAND, DEMAND_CLASS, Slicing
from fcaudit.scoring.term_batches import aggregate_terms
lazy from fcaudit.scoring.history.scales import (
    HISTORY_DEMAND_COLUMNS,
    HISTORY_PERIOD_COUNT,
    HISTORY_VOLUME,
)
lazy from fcaudit.scoring.lead_time import LeadTimeWindows


def execute_plan(plan: ScoringPlan, *, compare_models: bool = False) -> SeriesAggregates:
    """Freeze `plan`, and return the sums of its terms by series.

    With `compare_models`, the same scan computes the sums for the significance test if it can.
    """
    points = plan.build_points()
    if not plan.grain.is_row_level and len(plan.point_contexts) > 1:
        # Comparing models takes a second pass, which then need not aggregate the rows again.
        points = points._replace(materialized_frame=points.build_frame().materialize())
    # If each point has one lag, the sums by lag are needed anyway, and add up to the sums by
    # series. If it has its own scale, sums by series and scale would be as many as the points.
    # In both cases the first pass sums no terms, and only provides the keys for the history.
    is_by_lag = Slicing(LAG) in plan.slicings and plan.grain.is_row_level
    is_scaled_by_point = plan.is_scaled_by_origin and plan.grain.is_row_level
    aggregates = {} if is_by_lag or is_scaled_by_point else plan.registry.point_level.aggregates
    partial_sums, period_differences = _run_first_pass(
        plan, points, aggregates, compare_models=compare_models
    )
    history = compute_series_history(plan, points, partial_sums)

    lag_sums = None
    if is_by_lag:
        lag_sums = aggregate_series_by_slice(plan, points, history, Slicing(LAG)).collect()
        sums = _sum_by_series(plan, PartitionedFrame.from_frame(lag_sums))
    elif is_scaled_by_point:
        sums = aggregate_series_by_slice(plan, points, history, None)
    else:
        sums = add_scaled_terms(plan, history, PartitionedFrame.from_frame(partial_sums))
        if CUTOFF_PERIOD in partial_sums:
            sums = _sum_by_series(plan, sums)

    windows = LeadTimeWindows(plan, points) if plan.requires_lead_time_windows else None
    window_sums = windows.aggregate_by_series(None) if windows else None
    series_sums = add_series_terms(plan, history, window_sums, sums).collect()
    series_sums = _classify_series(plan, history, series_sums)
    return SeriesAggregates(
        plan=plan,
        points=points,
        history=history,
        lead_time_windows=windows,
        series_sums=series_sums,
        total_sums=_sum_all_series(plan, series_sums),
        lag_sums=lag_sums,
        period_differences=period_differences,
    )


def _sum_by_series(plan: ScoringPlan, sums: PartitionedFrame) -> PartitionedFrame:
    domain = plan.rows.build_key_domain(plan.grain.keys)
    return sums.group_by(domain.keys, dict.fromkeys(plan.registry.point_sum_names, "sum"), domain)


def _run_first_pass(
    plan: ScoringPlan,
    points: PointSource,
    term_aggregates: dict[str, Aggregate],
    *,
    compare_models: bool,
) -> tuple[pl.DataFrame, pl.DataFrame | None]:
    """Return `term_aggregates` by series, and the period differences if they can share the scan."""
    frame, level = points.build_frame(), plan.registry.point_level
    columns, series_spec = _plan_series_sums(plan, points, term_aggregates)
    model_pairs = list_anticipated_pairs(plan) if compare_models else []
    if not model_pairs:
        return aggregate_terms(frame, level, columns, [series_spec])[0], None
    period_columns, period_spec = plan_period_differences(plan, model_pairs)
    partial_sums, period_differences = aggregate_terms(
        frame, level, columns | period_columns, [series_spec, period_spec]
    )
    return partial_sums, period_differences


def _plan_series_sums(
    plan: ScoringPlan, points: PointSource, term_aggregates: dict[str, Aggregate]
) -> tuple[dict[str, pl.Expr], AggregationSpec]:
    """Return the keys and point-level terms for `term_aggregates`, and their aggregation.

    The group keys are the series, and CUTOFF_PERIOD if `plan` needs it.
    """
    keys = {name: pl.col(name) for name in list_scale_keys(plan)}
    key_bounds = {}
    if plan.is_scaled_by_origin:
        cutoff_periods = points.cutoff_periods
        key_bounds[CUTOFF_PERIOD] = min(cutoff_periods), max(cutoff_periods)
    columns = keys | {name: plan.registry.point_level.terms[name] for name in term_aggregates}
    aggregates: dict[str, Aggregate] = {POINT_COUNT: "len", **term_aggregates}
    history = plan.dataset.history
    if history or plan.is_scaled_by_origin:
        cutoff = pl.col(GRAIN_PERIOD) - 1
        if plan.rows.origins and not (history and history.source == "filter"):
            cutoff = pl.coalesce(CUTOFF_PERIOD, cutoff)
        columns[FIRST_CUTOFF_PERIOD] = cutoff
        aggregates[FIRST_CUTOFF_PERIOD] = "min"
    domain = plan.rows.build_key_domain(plan.grain.keys, **key_bounds)
    return columns, AggregationSpec(list(keys), aggregates, domain)


def _classify_series(
    plan: ScoringPlan, history: SeriesHistory, series_sums: pl.DataFrame
) -> pl.DataFrame:
    """Add the key codes, BAND and TAIL_POINT_COUNT, and DEMAND_CLASS if `plan` needs it."""
    series = series_sums.with_columns(build_series_key(plan.grain).unpack_codes(pl.UInt32))
    volume, period_count, demand_sums = plan.volume_sum, pl.col(POINT_COUNT), plan.demand_sums
    if history.volumes is not None:
        series = series.join(history.volumes, plan.key_columns, "left")
        # A series with scored volume but none in its history gets null, which is the band "new".
        history_volume = pl.col(HISTORY_VOLUME).fill_null(0)
        volume = pl.when((history_volume > 0) | (plan.volume_sum == 0)).then(history_volume)
        period_count = pl.coalesce(HISTORY_PERIOD_COUNT, POINT_COUNT)
        demand_sums = [
            pl.coalesce(history_column, scored_sum)
            for history_column, scored_sum in zip(HISTORY_DEMAND_COLUMNS, demand_sums, strict=False)
        ]
    volumes = series.select(volume=volume, periods=period_count)
    band = bands.assign_bands(volumes, plan.settings.bands)
    series = series.with_columns(
        band.alias(BAND), (pl.col(POINT_COUNT) * (band > 0)).alias(TAIL_POINT_COUNT)
    )
    if not demand_sums:
        return series
    demand_class = bands.classify_demand(period_count, *demand_sums)
    return series.with_columns(demand_class.alias(DEMAND_CLASS))


def _sum_all_series(plan: ScoringPlan, series_sums: pl.DataFrame) -> pl.DataFrame:
    return series_sums.select(
        pl.col([*plan.registry.sum_names, TAIL_POINT_COUNT]).sum(),
        pl.len().cast(pl.Int64).alias(SERIES_COUNT),
        pl.lit(0).alias(SLICE),
    )
