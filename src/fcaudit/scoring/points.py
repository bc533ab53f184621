"""Aggregation of rows to the points of a grain."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import polars as pl

from fcaudit.data.columns import (
    ACTUAL,
    LAG,
    ON_HAND,
    ORIGIN,
    OVER_COST,
    PERIOD_INDEX,
    STOCKOUT,
    UNDER_COST,
    WEIGHT,
    get_unweighted_column,
)
from fcaudit.data.merging import build_rate_terms, compute_rate_from_sums, remove_float_residue
from fcaudit.data.origins import gather_by_origin
from fcaudit.data.tables import Model, Origins, ValidatedTable, build_composite_key
from fcaudit.engine import Aggregate, CompositeKey, PartitionedFrame, gather_by_index
from fcaudit.scoring.bands import DEMAND_CLASSES, list_band_names
from fcaudit.scoring.grain import Grain
from fcaudit.scoring.slicing import BAND, Slicing
from fcaudit.settings.settings import Settings
lazy from fcaudit.data.samples import add_sample_statistics
lazy from fcaudit.scoring.cutoffs import compute_origin_cutoffs

GRAIN_PERIOD = "p"  # The index of the point's period at the grain.
SLICE = "slice"
CUTOFF_PERIOD = "known"  # The last period of the grain that had ended at the point's origin.
ROW_COUNT = "rows"
STOCKED_DEMAND = "stocked_demand"  # The actuals of the rows that have an ON_HAND value.
GROSS = "gross"  # The suffix of a column that sums absolute values.


def build_series_key(grain: Grain) -> CompositeKey:
    """Return the composite key that identifies a series of `grain`."""
    return build_composite_key("series", grain.keys)


class PointSource(NamedTuple):
    """A lazy aggregation of `rows` to `grain`. Polars drops the sums that no metric reads."""

    rows: ValidatedTable
    grain: Grain
    settings: Settings
    window_columns: Mapping[str, str] = {}  # The source forecast column of each window column.
    materialized_frame: PartitionedFrame | None = None  # The unsliced points, if materialized.

    def build_frame(self, slicing: Slicing | None = None) -> PartitionedFrame:
        """Return the points, each with its series key, GRAIN_PERIOD and measures.

        With a `slicing`, rows in different slices form different points, which have a SLICE column.
        """
        if self.materialized_frame and not slicing:
            return self.materialized_frame
        keys, key_bounds = self._build_point_keys(slicing)
        measures, aggregates = self._build_measures()
        columns = [expression.alias(name) for name, expression in (keys | measures).items()]
        frame = self.rows.frame.select([*build_series_key(self.grain).pack_codes(), *columns])
        if not self.grain.is_row_level:
            domain = self.rows.build_key_domain(self.grain.keys, **key_bounds)
            frame = self._finalize_sums(frame.group_by(domain.keys, aggregates, domain))
        return frame.with_columns(self._build_cost_rates())

    def get_slice_bounds(self, slicing: Slicing | None) -> dict[str, tuple[int, int]]:
        """Return {SLICE: (minimum, maximum)} for `slicing`, or {} if it is None."""
        return {SLICE: self.encode_slicing(slicing)[1:]} if slicing else {}

    @property
    def cutoff_periods(self) -> pl.Series:
        """The CUTOFF_PERIOD of each origin."""
        return compute_origin_cutoffs(self.rows, self.grain.period)

    def should_group_by_origin(self, slicing: Slicing | None) -> bool:
        """Return whether the origin is a key of the points under `slicing`.

        It need not be if `slicing` separates the lags, and each period has one origin per lag.
        """
        is_by_lag = slicing is not None and any(leaf.name == LAG for leaf in slicing.leaves)
        if is_by_lag and self.rows.origins and self.rows.origins.has_unique_periods:
            return False
        return self.grain.groups_by_origin

    def encode_slicing(self, slicing: Slicing) -> tuple[pl.Expr, int, int]:
        """Return each row's integer code under `slicing`, and the minimum and maximum code."""
        if slicing.components:
            code, cardinality = pl.lit(0, pl.Int64), 1
            for component_code, min_code, max_code in map(self.encode_slicing, slicing.components):
                radix = max_code - min_code + 1
                code = code * radix + (component_code - min_code)
                cardinality *= radix
            return code, 0, cardinality - 1
        if slicing.is_series_classification:
            is_band = slicing.name == BAND
            labels = list_band_names(self.settings.bands) if is_band else DEMAND_CLASSES
            return pl.col(slicing.name).cast(pl.Int64), 0, len(labels) - 1
        if slicing.key:
            return pl.col(slicing.key.column).cast(pl.Int64), 0, len(slicing.key.labels) - 1
        if slicing.period:
            code = slicing.period.build_index_expression(self.rows.timeline)
            return code, *slicing.period.get_index_bounds(self.rows)
        origins = self.rows.origins
        lags = origins.lags if origins and origins.lags else (0,)
        # A missing forecast that is scored as zero has no lag, and gets the code below all others.
        no_lag_code = lags[0] - 1
        return pl.col(LAG).fill_null(no_lag_code), no_lag_code, lags[-1]

    def _build_point_keys(
        self, slicing: Slicing | None
    ) -> tuple[dict[str, pl.Expr], dict[str, tuple[int, int]]]:
        """Return the keys that identify a point within its series, and their bounds."""
        period = self.grain.period
        bounds = self.get_slice_bounds(slicing) | {GRAIN_PERIOD: period.get_index_bounds(self.rows)}
        keys = {GRAIN_PERIOD: period.build_index_expression(self.rows.timeline)}
        if self.rows.origins and self.should_group_by_origin(slicing):
            keys[ORIGIN], bounds[ORIGIN] = self._build_origin_key(self.rows.origins)
        if slicing:
            keys[SLICE] = self.encode_slicing(slicing)[0]
        return keys, bounds

    def _build_origin_key(self, origins: Origins) -> tuple[pl.Expr, tuple[int, int]]:
        """Return the key that separates several forecasts of one period, and its bounds.

        For the native period this is the origin. A coarser period is complete only within a block
        of `origin_interval` lags, so its key is that block and the rank of the snapshot.
        """
        if self.grain.period.is_native:
            return pl.col(ORIGIN), (0, origins.cardinality - 1)
        # The snapshots within one native period are ranked from the last, which has rank 0.
        snapshots = origins.period_indices.to_frame(PERIOD_INDEX).with_columns(
            has_forecasts=~pl.int_range(pl.len()).is_in(self.grain.empty_origins)
        )
        rank = pl.col("has_forecasts").cum_sum(reverse=True).over(PERIOD_INDEX).clip(1) - 1
        ranks = snapshots.select(rank).to_series().cast(pl.Int64).extend_constant(0, 1)
        rank_count = max(ranks) + 1
        lag, min_lag, max_lag = self.encode_slicing(Slicing(LAG))
        lag_block = (lag - min_lag - 1) // self.grain.origin_interval + 1
        key = lag_block * rank_count + gather_by_index(ranks, pl.col(ORIGIN))
        return key, (0, (max_lag - min_lag + 1) * rank_count - 1)

    @property
    def _signed_columns(self) -> list[str]:
        """The measures whose sums may cancel and leave a floating-point residue."""
        sample_columns = {column for model in self.rows.models for column in model.sample_columns}
        return [
            column
            for column in (ACTUAL, *self.rows.forecast_columns)
            if column in self.rows.signed_columns and column not in sample_columns
        ]

    def _build_measures(self) -> tuple[dict[str, pl.Expr], dict[str, Aggregate]]:
        """Return each row's measures, and the aggregate that merges each of them into a point."""
        rows = self.rows
        value_columns = [ACTUAL, *rows.forecast_columns, *self.window_columns]
        measures = {name: pl.col(name) for name in value_columns}
        if rows.has_column(WEIGHT):
            for name in value_columns:
                measures[name] = pl.col(name) * pl.col(WEIGHT)
                measures[get_unweighted_column(name)] = pl.col(name)
        for name in self._signed_columns:
            measures[f"{name} {GROSS}"] = measures[name].abs()
        for name in self.window_columns:
            measures[f"{name} rows"] = pl.col(name).is_not_null()
        for name, forecast_column in self.window_columns.items():
            has_value = pl.col(name).is_not_null()
            measures[f"{name} {ACTUAL}"] = pl.when(has_value).then(measures[ACTUAL])
            measures[f"{name} forecast"] = pl.when(has_value).then(measures[forecast_column])
        if rows.has_column(STOCKOUT):
            measures[STOCKOUT] = pl.col(STOCKOUT).cast(pl.Int64)
            measures[ROW_COUNT] = pl.lit(1, pl.Int64)
        if rows.has_column(ON_HAND):
            measures[ON_HAND] = pl.col(ON_HAND)
            measures[STOCKED_DEMAND] = pl.when(pl.col(ON_HAND).is_not_null()).then(ACTUAL)
        for name in (UNDER_COST, OVER_COST):
            if rows.has_column(name):
                measures |= build_rate_terms(name, pl.col(ACTUAL).abs())
        aggregates: dict[str, Aggregate] = dict.fromkeys(measures, "sum")
        if rows.origins and rows.timeline:
            measures[LAG] = pl.col(LAG)
            measures[CUTOFF_PERIOD] = gather_by_origin(self.cutoff_periods)
            aggregates |= {LAG: "min", CUTOFF_PERIOD: "min"}
        return measures, aggregates

    def _finalize_sums(self, points: PartitionedFrame) -> PartitionedFrame:
        """Remove float residue, restore null window values, and recompute sample statistics."""
        points = points.with_columns(
            remove_float_residue(pl.col(name), pl.col(f"{name} {GROSS}")).alias(name)
            for name in self._signed_columns
        )
        points = points.with_columns(
            pl.when(pl.col(f"{name} rows") > 0).then(name) for name in self.window_columns
        )
        for model in self.rows.models:
            if not model.sample_columns:
                continue
            points = points.pipe(partial(add_sample_statistics, model=model))
            if self.rows.has_column(WEIGHT):
                unweighted_model = _build_unweighted_model(model)
                points = points.pipe(partial(add_sample_statistics, model=unweighted_model))
        return points

    def _build_cost_rates(self) -> list[pl.Expr]:
        """Return each point's costs per unit: its rows' costs, weighted by any nonzero actuals."""
        if not self.settings.has_costs:
            return []
        rates = []
        for name in (UNDER_COST, OVER_COST):
            if not self.rows.has_column(name):
                rates.append(pl.lit(getattr(self.settings, name), pl.Float64).alias(name))
            elif not self.grain.is_row_level:
                sums = map(pl.col, build_rate_terms(name, pl.col(ACTUAL)))
                rates.append(compute_rate_from_sums(*sums).alias(name))
        return rates


def _build_unweighted_model(model: Model) -> Model:
    """Return a copy of the sample `model` that reads its columns from before --weight."""
    return replace(
        model,
        point_column=get_unweighted_column(str(model.point_column)),
        crps_column=get_unweighted_column(str(model.crps_column)),
        quantile_columns={
            level: get_unweighted_column(column) for level, column in model.quantile_columns.items()
        },
        sample_columns=tuple(map(get_unweighted_column, model.sample_columns)),
    )
