"""The sums of a scoring plan by series, and their aggregation by slice.

A series-level slicing, such as by band, puts each series in one slice, so its sums come from the
sums by series. A row-level slicing, such as by period, takes another pass over the rows.
"""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import partial

import polars as pl

from fcaudit.data.columns import LAG
from fcaudit.data.tables import KeyColumn
from fcaudit.engine import STACK_INDEX, Aggregate, AggregationSpec, PartitionedFrame
from fcaudit.scoring import bands
from fcaudit.scoring.aggregation.series_history import SeriesHistory
from fcaudit.scoring.aggregation.series_sums import (
    add_series_terms,
    aggregate_series_by_slice,
    compute_point_terms,
    has_one_point_per_series_slice,
)
from fcaudit.scoring.expressions import POINT_COUNT, SERIES_COUNT, get_root_columns
from fcaudit.scoring.plan import ScoringPlan
from fcaudit.scoring.points import SLICE, PointSource, build_series_key
from fcaudit.scoring.slicing import BAND, Slicing
from fcaudit.scoring.term_batches import aggregate_terms
lazy from fcaudit.scoring.lead_time import LeadTimeWindows

TAIL_POINT_COUNT = "tail_points"  # The points of the series outside band A.
_PointAggregator = Callable[[ScoringPlan, PointSource, SeriesHistory, Slicing], PartitionedFrame]
# A data class evaluates its annotations but not an alias, so the import stays lazy.
type _OptionalWindows = LeadTimeWindows | None


@dataclass(frozen=True)
class SeriesAggregates:
    """The result of executing `plan`, with methods that aggregate it by any slicing."""

    plan: ScoringPlan
    points: PointSource
    history: SeriesHistory
    lead_time_windows: _OptionalWindows
    series_sums: pl.DataFrame  # One row per series: its key codes, sums, band and demand class.
    total_sums: pl.DataFrame  # One row, with the sums over all series.
    lag_sums: pl.DataFrame | None  # By series and lag, if `series_sums` was computed from them.
    period_differences: pl.DataFrame | None  # For all model pairs, if the first pass computed them.

    def aggregate_by_slice(
        self, slicing: Slicing, expressions: Iterable[pl.Expr] = ()
    ) -> pl.DataFrame:
        """Return SERIES_COUNT and the sums that `expressions` read, by SLICE of `slicing`."""
        requested_sums = get_root_columns(expressions) - {SERIES_COUNT}
        # Most sums need no intermediate row per series and slice, which would take much memory.
        point_sums: set[str] = set()
        if self._needs_series_slice_table(slicing):
            point_sums = requested_sums - self.plan.registry.series_level.terms.keys()
        series_sums = requested_sums - point_sums
        by_series = self.aggregate_by_series_and_slice(slicing, series_sums)
        sums = by_series.summarize(
            [SLICE], {SERIES_COUNT: "len", **_build_sum_aggregates(series_sums)}
        )
        if point_sums:
            by_point = self._compute_sliced_sums(slicing, compute_point_terms)
            sums = sums.join(by_point.summarize([SLICE], _build_sum_aggregates(point_sums)), SLICE)
        return sums.sort(SLICE)

    def aggregate_by_series_and_slice(
        self, slicing: Slicing, requested_sums: Collection[str] | None = None
    ) -> PartitionedFrame:
        """Return one row per series and SLICE of `slicing`.

        Sums outside `requested_sums` may be null. None requests all of them.
        """
        aggregate_points = partial(aggregate_series_by_slice, requested_sums=requested_sums)
        return self._compute_sliced_sums(slicing, aggregate_points)

    def aggregate_points_by(
        self,
        slicing: Slicing | None,
        keys: Sequence[str],
        predicate: pl.Expr | None = None,
        /,
        **expressions: pl.Expr,
    ) -> pl.DataFrame:
        """Group the points that satisfy `predicate` by `keys`, and return `expressions` per group.

        `expressions` read the plan's point-level sums. `keys` may include the SLICE of `slicing`.
        """
        level = self.plan.registry.point_level
        aggregates = _build_sum_aggregates(get_root_columns(expressions.values()))
        aggregates[POINT_COUNT] = "len"
        columns = {
            name: level.terms.get(name, pl.col(name))
            for name in (*keys, *aggregates)
            if name != POINT_COUNT
        }
        points = self.get_sliced_points(slicing)
        if predicate is not None:
            points = points.filter(predicate)
        (sums,) = aggregate_terms(points, level, columns, [AggregationSpec(keys, aggregates)])
        return sums.select(*keys, **expressions)

    def get_sliced_points(self, slicing: Slicing | None) -> PartitionedFrame:
        """Return the points with their SLICE code, which is 0 if `slicing` is None."""
        if slicing is None:
            return self.points.build_frame().with_columns(pl.lit(0).alias(SLICE))
        series_leaves = self._list_series_level_leaves(slicing)
        if not series_leaves:
            return self.points.build_frame(slicing)
        if len(series_leaves) == len(slicing.leaves):
            points = self._join_slicing_columns(self.points.build_frame(), series_leaves)
            return points.with_columns(self._encode_slice(slicing))
        return self._apply_mixed_slicing(slicing, series_leaves, self.get_sliced_points)

    def decode_slices(self, slicing: Slicing | None, codes: pl.Series) -> list[dict[str, str]]:
        """Return, for each SLICE code in `codes`, its label by name of each leaf of `slicing`."""
        if slicing is None:
            return [{} for _ in codes]
        leaf_codes, table = self._unpack_slice_code(slicing), codes.to_frame(SLICE)
        labels = {
            leaf.name: self.get_slice_labels(leaf, table.select(leaf_codes[leaf.name]).to_series())
            for leaf in slicing.leaves
        }
        return [dict(zip(labels, row, strict=True)) for row in zip(*labels.values(), strict=True)]

    def get_slice_labels(self, slicing: Slicing, codes: pl.Series) -> pl.Series:
        """Return the label of each of `codes`, for a `slicing` that has no components."""
        if slicing.key:
            return slicing.key.labels.gather(codes)
        if slicing.period:
            return slicing.period.lookup_labels(self.plan.rows.timeline, codes)
        if slicing.name == LAG:
            lags = self.plan.rows.origins.lags if self.plan.rows.origins else ()
            return pl.Series([str(code) if code in lags else "(none)" for code in codes])
        if slicing.name == BAND:
            return pl.Series(bands.list_band_names(self.plan.settings.bands)).gather(codes)
        return pl.Series(bands.DEMAND_CLASSES).gather(codes)

    def decode_series_keys(self, series: pl.DataFrame) -> list[dict[str, str]]:
        """Return, for each row of `series`, its label by name of each key of the grain."""
        grain = self.plan.grain
        codes = series.select(self.plan.key_columns).with_columns(
            build_series_key(grain).unpack_codes()
        )
        labels = {key.name: key.labels.gather(codes[key.column]).to_list() for key in grain.keys}
        return [
            {name: key_labels[row_index] for name, key_labels in labels.items()}
            for row_index in range(codes.height)
        ]

    def select_top_series(self, stack: pl.DataFrame, sort_column: str, count: int) -> pl.DataFrame:
        """Return the `count` series with the largest `sort_column` for each STACK_INDEX of `stack`.

        They are in descending order. Ties are broken by key, so the order is stable.
        """
        if not count:
            return stack.clear()
        sort_value = pl.col(sort_column)
        if stack.height > 4 * count + 1000:
            # Sort only the rows that can be in the result, including ties within float noise.
            threshold = sort_value.top_k(count).min().over(STACK_INDEX)
            stack = stack.filter(sort_value >= threshold * (1 - 1e-9))
        key_columns = self.plan.key_columns
        return stack.sort(
            [STACK_INDEX, sort_value.round_sig_figs(11), *key_columns],
            descending=[False, True] + [False] * len(key_columns),
        ).filter(pl.int_range(pl.len()).over(STACK_INDEX) < count)

    def _compute_sliced_sums(
        self, slicing: Slicing, aggregate_points: _PointAggregator
    ) -> PartitionedFrame:
        """Return sums with a SLICE column. Calls `aggregate_points` if no stored sums suffice."""
        plan = self.plan
        series_leaves = self._list_series_level_leaves(slicing)
        if len(series_leaves) == len(slicing.leaves):
            series = PartitionedFrame.from_frame(self._add_slicing_keys(series_leaves))
            return series.with_columns(self._encode_slice(slicing))
        if series_leaves:
            slice_rows = partial(self._compute_sliced_sums, aggregate_points=aggregate_points)
            return self._apply_mixed_slicing(slicing, series_leaves, slice_rows)
        if self.lag_sums is not None and slicing == Slicing(LAG):
            sums = PartitionedFrame.from_frame(self.lag_sums)
        else:
            sums = aggregate_points(plan, self.points, self.history, slicing)
        windows = self.lead_time_windows
        window_sums = windows.aggregate_by_series(slicing) if windows else None
        sums = add_series_terms(plan, self.history, window_sums, sums)
        sums = sums.join(self.series_sums.select(*plan.key_columns, BAND), plan.key_columns)
        return sums.with_columns((pl.col(POINT_COUNT) * (pl.col(BAND) > 0)).alias(TAIL_POINT_COUNT))

    def _needs_series_slice_table(self, slicing: Slicing) -> bool:
        """Return whether the sums by series and slice take a new aggregation of the rows."""
        series_leaves = self._list_series_level_leaves(slicing)
        row_leaves = [leaf for leaf in slicing.leaves if leaf not in series_leaves]
        is_stored = not row_leaves or (self.lag_sums is not None and row_leaves == [Slicing(LAG)])
        if is_stored or not self.plan.grain.is_row_level:
            return False
        return not has_one_point_per_series_slice(self.plan, self.points, slicing)

    def _list_series_level_leaves(self, slicing: Slicing) -> list[Slicing]:
        """Return the leaves of `slicing` that put each series in exactly one slice."""
        return [
            leaf
            for leaf in slicing.leaves
            if leaf.is_series_classification or (leaf.key and self._is_constant_in_series(leaf.key))
        ]

    def _is_constant_in_series(self, key: KeyColumn) -> bool:
        rows, grain_keys = self.plan.rows, self.plan.grain.keys
        if key in grain_keys:
            return True
        if not grain_keys:
            return False
        is_in_series_table = all(other.column in rows.series for other in (*grain_keys, key))
        return is_in_series_table and rows.has_functional_dependency(grain_keys, [key])

    def _add_slicing_keys(self, series_leaves: Sequence[Slicing]) -> pl.DataFrame:
        """Return `series_sums` with the key columns of `series_leaves`."""
        grain_columns = [key.column for key in self.plan.grain.keys]
        missing_columns = [
            leaf.key.column
            for leaf in series_leaves
            if leaf.key and leaf.key.column not in grain_columns
        ]
        if not missing_columns:
            return self.series_sums
        series_keys = self.plan.rows.series.select(*grain_columns, *missing_columns).unique()
        return self.series_sums.join(series_keys, grain_columns)

    def _join_slicing_columns(
        self, table: PartitionedFrame, series_leaves: Sequence[Slicing]
    ) -> PartitionedFrame:
        """Return `table` with the columns from which `series_leaves` are encoded."""
        key_columns = self.plan.key_columns
        columns = [leaf.key.column if leaf.key else leaf.name for leaf in series_leaves]
        series = self._add_slicing_keys(series_leaves).select(*key_columns, *columns)
        return table.select(pl.exclude(columns)).join(series, key_columns)

    def _apply_mixed_slicing(
        self,
        slicing: Slicing,
        series_leaves: Sequence[Slicing],
        slice_rows: Callable[[Slicing], PartitionedFrame],
    ) -> PartitionedFrame:
        """Call `slice_rows` on the row-level leaves, and add `series_leaves` to its SLICE code."""
        row_leaves = tuple(leaf for leaf in slicing.components if leaf not in series_leaves)
        row_slicing = Slicing("", components=row_leaves) if len(row_leaves) > 1 else row_leaves[0]
        row_codes = self._unpack_slice_code(row_slicing)
        code = pl.lit(0, pl.Int64)
        for leaf in slicing.components:
            leaf_code, min_code, max_code = self.points.encode_slicing(leaf)
            digit = row_codes.get(leaf.name, leaf_code) - min_code
            code = code * (max_code - min_code + 1) + digit
        table = self._join_slicing_columns(slice_rows(row_slicing), series_leaves)
        return table.with_columns(code.alias(SLICE))

    def _encode_slice(self, slicing: Slicing) -> pl.Expr:
        return self.points.encode_slicing(slicing)[0].alias(SLICE)

    def _unpack_slice_code(self, slicing: Slicing) -> dict[str, pl.Expr]:
        """Return the code of each leaf of `slicing`, as a digit of the mixed-radix SLICE code."""
        if not slicing.components:
            return {slicing.name: pl.col(SLICE)}
        leaf_codes, quotient = {}, pl.col(SLICE)
        for leaf in reversed(slicing.components):
            _, min_code, max_code = self.points.encode_slicing(leaf)
            radix = max_code - min_code + 1
            leaf_codes[leaf.name] = quotient % radix + min_code
            quotient = quotient // radix
        return leaf_codes


def _build_sum_aggregates(columns: Iterable[str]) -> dict[str, Aggregate]:
    return dict.fromkeys(sorted(columns), "sum")
