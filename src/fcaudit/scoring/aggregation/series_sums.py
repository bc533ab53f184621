"""The three aggregation levels of a series' sums: point terms, scaled terms and series terms."""

from collections.abc import Collection

import polars as pl

from fcaudit.engine import PartitionedFrame
from fcaudit.scoring.aggregation.series_history import SeriesHistory, list_scale_keys
from fcaudit.scoring.expressions import POINT_COUNT
from fcaudit.scoring.plan import ScoringPlan
from fcaudit.scoring.points import SLICE, PointSource
from fcaudit.scoring.slicing import Slicing


def aggregate_series_by_slice(
    plan: ScoringPlan,
    points: PointSource,
    history: SeriesHistory,
    slicing: Slicing | None,
    requested_sums: Collection[str] | None = None,
) -> PartitionedFrame:
    """Return the point-level and scaled sums of `plan`, by series and any SLICE of `slicing`.

    `history` scales the sums of `points`. Sums on which none of `requested_sums` depends may be
    null. None requests all of them.
    """
    if slicing and has_one_point_per_series_slice(plan, points, slicing):
        return compute_point_terms(plan, points, history, slicing)
    registry = plan.registry
    domain = plan.rows.build_key_domain(plan.grain.keys, **points.get_slice_bounds(slicing))
    terms = _select_point_terms(plan, points, slicing)
    aggregates = registry.point_level.aggregates
    if plan.is_scaled_by_origin:
        # Each point has the scale of its origin, so scaling must precede the aggregation.
        terms = add_scaled_terms(plan, history, terms)
        aggregates = registry.scaled_level.aggregates | aggregates
    unused_sums: set[str] = set()
    if requested_sums is not None:
        unused_sums = aggregates.keys() - registry.resolve_dependencies(requested_sums)
    used_aggregates = {name: aggregates[name] for name in aggregates if name not in unused_sums}
    sums = terms.group_by(domain.keys, {POINT_COUNT: "len", **used_aggregates}, domain)
    sums = sums.with_columns(pl.lit(None, pl.Float64).alias(name) for name in unused_sums)
    return sums if plan.is_scaled_by_origin else add_scaled_terms(plan, history, sums)


def compute_point_terms(
    plan: ScoringPlan, points: PointSource, history: SeriesHistory, slicing: Slicing
) -> PartitionedFrame:
    """Return the point-level and scaled terms of `plan`, with a row for each of `points`.

    `history` and `slicing` are as in `aggregate_series_by_slice`.
    """
    terms = add_scaled_terms(plan, history, _select_point_terms(plan, points, slicing))
    return terms.with_columns(pl.selectors.boolean().cast(pl.Int64))


def _select_point_terms(
    plan: ScoringPlan, points: PointSource, slicing: Slicing | None
) -> PartitionedFrame:
    level = plan.registry.point_level
    terms = points.build_frame(slicing).pipe(level.add_term_columns)
    point_count = pl.lit(1, pl.Int64).alias(POINT_COUNT)
    keys = [*list_scale_keys(plan), *points.get_slice_bounds(slicing)]
    return terms.select(*keys, *level.terms, point_count)


def has_one_point_per_series_slice(
    plan: ScoringPlan, points: PointSource, slicing: Slicing
) -> bool:
    """Return whether no two `points` share a series of `plan` and a slice of `slicing`."""
    is_by_grain_period = any(leaf.period == plan.grain.period for leaf in slicing.leaves)
    return is_by_grain_period and not points.should_group_by_origin(slicing)


def add_scaled_terms(
    plan: ScoringPlan, history: SeriesHistory, sums: PartitionedFrame
) -> PartitionedFrame:
    """Return `sums` with the scales in `history` and the scaled terms of `plan`, if any."""
    if history.scales is None:
        return sums
    sums = sums.join(history.scales, list_scale_keys(plan))
    return sums.with_columns(**plan.registry.scaled_level.terms)


def add_series_terms(
    plan: ScoringPlan,
    history: SeriesHistory,
    window_sums: pl.DataFrame | None,
    sums: PartitionedFrame,
) -> PartitionedFrame:
    """Return `sums` with the series-level terms of `plan`.

    The terms may read the recent volumes in `history`, and the lead-time `window_sums`, which
    must have a SLICE column if `sums` has one.
    """
    if history.recent_volumes is not None:
        sums = sums.join(history.recent_volumes, plan.key_columns)
    if window_sums is not None:
        schema, keys = sums.schema, list(plan.key_columns)
        if SLICE in schema:
            keys.append(SLICE)
        sums = sums.join(window_sums.cast({key: schema[key] for key in keys}), keys)
    return sums.with_columns(**plan.registry.series_level.terms)
