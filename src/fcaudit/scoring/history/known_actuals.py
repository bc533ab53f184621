"""Every actual of a dataset, once per series and period, whichever input holds it.

An actual was known at an origin if its period is at most the origin's cutoff, which
`compute_origin_cutoffs` in `cutoffs` gives at any grain.
"""

from dataclasses import dataclass, replace

import polars as pl

from fcaudit.data.columns import (
    ACTUAL,
    MISSING_ACTUAL_ROW,
    OUTSIDE_ACTUALS,
    PARTIAL_PERIOD,
    PERIOD_INDEX,
    WEIGHT,
    ZERO_SALES_PERIOD,
)
from fcaudit.data.dataset import Dataset
from fcaudit.data.tables import History, KeyColumn, ValidatedTable, build_composite_key
from fcaudit.data.timeline import Timeline
from fcaudit.engine import Aggregate, PartitionedFrame
from fcaudit.scoring.grain import ALL_PERIODS, Grain, Period
from fcaudit.scoring.history.points import aggregate_history_to_grain, fill_history_gaps
from fcaudit.settings.settings import Settings


@dataclass(frozen=True)
class KnownActuals:
    """The result of `collect_known_actuals`.

    `frame` has the columns of `id_keys`, PERIOD_INDEX, a non-null ACTUAL, and WEIGHT if the
    dataset has weights. It may hold series that only the history has.
    """

    frame: PartitionedFrame
    name: str
    id_keys: tuple[KeyColumn, ...]  # Those of --history if it is given, and else of the rows.
    timeline: Timeline  # Includes every period of `frame`, and those that have only forecasts.
    # The inclusive bounds within which no input covers a period that has no actual at all.
    gap_range: tuple[int, int]

    def aggregate_to_grain(
        self, rows: ValidatedTable, grain: Grain, *, apply_weights: bool = True
    ) -> PartitionedFrame:
        """Return the series key of `grain`, GRAIN_PERIOD and ACTUAL, for complete periods only.

        A group sums only the series that have one of `rows`. With `apply_weights`, ACTUAL is
        multiplied by any weight. Raises InputError if `id_keys` do not determine `grain.keys`.
        """
        frame, timeline = self.frame, self.timeline
        if not grain.period.is_native and grain.period.name != ALL_PERIODS:
            periods = frame.list_distinct_values([PERIOD_INDEX])[PERIOD_INDEX]
            if not periods.is_empty():
                timeline = _select_periods(timeline, periods)
                incomplete_periods = self._find_incomplete_periods(timeline, grain.period)
                frame = frame.filter(~pl.col(PERIOD_INDEX).is_in(incomplete_periods.implode()))
        history = History(frame, self.name, self.id_keys, timeline, source="table")
        return aggregate_history_to_grain(history, rows, grain, apply_weights=apply_weights)

    def _find_incomplete_periods(self, timeline: Timeline, period: Period) -> pl.Series:
        """Return the native periods of `timeline` whose `period` overlaps a gap in `gap_range`."""
        indices = timeline.period_indices
        distance = 1 + len(timeline.non_working_days)
        neighbors = pl.concat([indices + offset for offset in range(-distance, distance + 1)])
        gaps = neighbors.filter(
            neighbors.is_between(*self.gap_range)
            & ~neighbors.is_in(indices.implode())
            & ~(neighbors % 7).is_in(list(timeline.non_working_days))
        )
        if gaps.is_empty():
            return gaps
        gap_periods = period.compute_indices(timeline, gaps)
        return indices.filter(
            period.compute_indices(timeline, indices).is_in(gap_periods.implode())
        )


def collect_known_actuals(dataset: Dataset, settings: Settings) -> KnownActuals:
    """Return the actuals in the history and rows of `dataset`, which must have a timeline.

    Filtered rows count, and partial and unsold periods do not. A row's actual takes precedence
    over that of --history. `settings.missing_actual` decides whether a missing actual is zero.
    """
    rows, history = dataset.rows, dataset.history
    assert rows.timeline is not None
    timeline = rows.timeline
    if history:
        timeline = timeline.include_periods(history.timeline.period_indices)
    gap_start = history.timeline.last_index + 1 if history else timeline.first_index
    fills_gaps = settings.missing_actual == "zero"

    is_covered = ~pl.any_horizontal(
        map(rows.get_flag, (OUTSIDE_ACTUALS, PARTIAL_PERIOD, ZERO_SALES_PERIOD))
    )
    table_rows = rows.frame.filter(is_covered)
    if not fills_gaps:
        table_rows = table_rows.filter(pl.col(ACTUAL).is_not_null())
    if history and not history.is_explicit:
        if fills_gaps:
            # The history omits the rows with a null actual, at which a series may start.
            history = None
        else:
            table_rows = table_rows.filter(pl.col(PERIOD_INDEX) >= gap_start)
    frame = _deduplicate_actuals(table_rows, rows)
    bounds = frame.select(first=PERIOD_INDEX, last=PERIOD_INDEX)
    first_period, last_period = bounds.summarize([], {"first": "min", "last": "max"}).row(0)
    if first_period is None:
        first_period, last_period = gap_start, gap_start - 1

    name, id_keys = rows.name, rows.id_keys
    if history:
        name, id_keys = history.name, history.id_keys
        frame = _merge_history(history, _sum_to_keys(frame, rows, id_keys), first_period)
    elif settings.actuals_from:
        name = f"{rows.name} with --actuals-from"
    gap_end = last_period
    if rows.has_column(MISSING_ACTUAL_ROW):
        # A joined table covers its whole range, whereas rows cover only their own periods.
        gap_end = first_period - 1 if history and history.is_explicit else gap_start - 1
    if fills_gaps:
        periods = timeline.period_indices
        periods = periods.filter(periods.is_between(first_period, last_period))
        if history:
            periods = pl.concat([periods, history.timeline.period_indices])
        frame = _fill_periods(History(frame, name, id_keys, timeline, source="table"), periods)
    frame = frame.filter(pl.col(ACTUAL).is_not_null())
    return KnownActuals(frame, name, id_keys, timeline, gap_range=(gap_start, gap_end))


def _list_measures(frame: PartitionedFrame) -> list[str]:
    return [name for name in (ACTUAL, WEIGHT) if name in frame.schema]


def _select_periods(timeline: Timeline, period_indices: pl.Series) -> Timeline:
    """Return `timeline` with only those of its periods that are in `period_indices`."""
    is_selected = timeline.period_indices.is_in(period_indices.implode())
    return replace(
        timeline,
        period_indices=timeline.period_indices.filter(is_selected),
        local_times=timeline.local_times.filter(is_selected),
    )


def _deduplicate_actuals(frame: PartitionedFrame, rows: ValidatedTable) -> PartitionedFrame:
    """Return the ids, period and measures of `frame`, a subset of `rows`, without repetitions."""
    measures = _list_measures(frame)
    columns = [*(key.column for key in rows.id_keys), PERIOD_INDEX, *measures]
    if rows.origins is None:
        return frame.select(columns)
    # An actual has a row for each origin. The maximum does not depend on the row order.
    series_key = build_composite_key("series", rows.id_keys)
    domain = rows.build_key_domain(rows.id_keys, **{PERIOD_INDEX: rows.period_range})
    return (
        frame.select(*series_key.pack_codes(), PERIOD_INDEX, *measures)
        .group_by(domain.keys, dict.fromkeys(measures, "max"), domain)
        .with_columns(series_key.unpack_codes(pl.UInt32))
        .select(columns)
        .materialize()
    )


def _sum_to_keys(
    actuals: PartitionedFrame, rows: ValidatedTable, keys: tuple[KeyColumn, ...]
) -> PartitionedFrame:
    """Return `actuals`, which has the ids of `rows`, summed to `keys`, a subset of those ids."""
    measures = _list_measures(actuals)
    group_keys = [*(key.column for key in keys), PERIOD_INDEX]
    if rows.has_functional_dependency(keys, rows.id_keys):
        return actuals.select(*group_keys, *measures)
    actual, weight = pl.col(ACTUAL), pl.col(WEIGHT)
    if WEIGHT not in measures:
        return actuals.group_by(group_keys, {ACTUAL: "sum"})
    sums = actuals.with_columns(weight * actual).group_by(
        group_keys, {ACTUAL: "sum", WEIGHT: "sum"}
    )
    return sums.with_columns(pl.when(actual != 0).then(weight / actual).alias(WEIGHT))


def _merge_history(
    history: History, actuals: PartitionedFrame, first_period: int
) -> PartitionedFrame:
    """Return `actuals`, which start at `first_period`, with the rows of `history` that it lacks."""
    schema, measures = actuals.schema, _list_measures(actuals)
    history_frame = history.frame
    if WEIGHT in schema and WEIGHT not in history_frame.schema:
        history_frame = history_frame.with_columns(pl.lit(None).alias(WEIGHT))
    history_frame = history_frame.select(pl.col(name).cast(dtype) for name, dtype in schema.items())
    if history.timeline.last_index < first_period:
        return PartitionedFrame.concat_frames([history_frame, actuals])

    keys = [name for name in schema if name not in measures]
    fallbacks = {name: f"{name} in history" for name in measures}
    null = pl.lit(None, pl.Float64)
    is_earlier = pl.col(PERIOD_INDEX) < first_period
    overlap = history_frame.filter(~is_earlier).select(
        *keys,
        *(null.alias(name) for name in measures),
        *(pl.col(name).alias(fallback) for name, fallback in fallbacks.items()),
    )
    actuals = actuals.with_columns(null.alias(fallback) for fallback in fallbacks.values())
    aggregates: dict[str, Aggregate] = dict.fromkeys([*measures, *fallbacks.values()], "max")
    merged = (
        PartitionedFrame.concat_frames([overlap, actuals])
        .group_by(keys, aggregates)
        .select(*keys, *(pl.coalesce(name, fallback) for name, fallback in fallbacks.items()))
        .materialize()
    )
    return PartitionedFrame.concat_frames([history_frame.filter(is_earlier), merged])


def _fill_periods(actuals: History, period_indices: pl.Series) -> PartitionedFrame:
    """Return `actuals.frame` with a zero at each missing one of `period_indices` in a series."""
    if period_indices.is_empty():
        return actuals.frame
    timeline = _select_periods(actuals.timeline, period_indices)
    filled = fill_history_gaps(replace(actuals, timeline=timeline))
    return filled.frame.filter(pl.col(PERIOD_INDEX).is_in(timeline.period_indices.implode()))
