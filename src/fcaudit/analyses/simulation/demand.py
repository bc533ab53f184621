"""Demand by period and series, counting each row-level series' actual once across origins."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from fcaudit.data.columns import ACTUAL, OUTSIDE_ACTUALS, PARTIAL_PERIOD, ZERO_SALES_PERIOD
from fcaudit.data.tables import build_composite_key
from fcaudit.scoring.arrays import Floats, Mask, divide
from fcaudit.scoring.points import GRAIN_PERIOD, build_series_key
from fcaudit.scoring.snapshots import Snapshots


@dataclass(frozen=True)
class DemandSource:
    """The actuals of `snapshots` in the `period_count` periods that start at `first_period`.

    `is_scored` selects the scored rows, and is None if all are.
    """

    snapshots: Snapshots
    is_scored: pl.Expr | None
    first_period: int
    period_count: int

    def collect_group_actuals(self) -> Floats:
        """Return the actuals summed to the grain, with NaN where a member series has no scored row.

        The members of a group can differ between origins, so no single origin's sum is the demand.
        """
        actual = pl.when(True if self.is_scored is None else self.is_scored).then(ACTUAL)
        return self._sum_to_grain(pl.lit(True), {ACTUAL: actual}, pl.col(ACTUAL).fill_null(np.nan))

    def fill_unscored_actuals(self, actuals: Floats) -> Floats:
        """Return `actuals`, with each NaN replaced by any actual of rows that are not scored."""
        if self.is_scored is None:
            return actuals
        flags = map(
            self.snapshots.rows.get_flag, (OUTSIDE_ACTUALS, PARTIAL_PERIOD, ZERO_SALES_PERIOD)
        )
        predicate = pl.col(ACTUAL).is_not_null() & ~pl.any_horizontal(flags)
        if self.snapshots.grain.is_row_level:
            predicate &= ~self.is_scored
        recorded = self._sum_to_grain(predicate, {ACTUAL: pl.col(ACTUAL)}, pl.col(ACTUAL))
        return np.where(np.isnan(actuals), recorded, actuals)

    def compute_weighted_means(self, column: str, is_counted: Mask, default: Floats) -> Floats:
        """Return each series' mean of `column`, weighted by demand in the periods `is_counted`.

        A series without such demand takes its value in `default`.
        """
        values = {name: pl.col(name) for name in (ACTUAL, column)}
        demand = pl.col(ACTUAL).clip(lower_bound=0)
        predicate = pl.col(ACTUAL).is_not_null() & pl.col(column).is_not_null()
        weighted_sums, demand_sums = (
            np.nansum(self._sum_to_grain(predicate, values, term) * is_counted, axis=0)
            for term in (demand * pl.col(column), demand)
        )
        return np.where(demand_sums > 0, divide(weighted_sums, demand_sums), default)

    def _sum_to_grain(
        self, predicate: pl.Expr, values: dict[str, pl.Expr], term: pl.Expr
    ) -> Floats:
        """Return the sums of `term` by period and series, over the rows that satisfy `predicate`.

        `term` reads `values`, which are first reduced to their maximum across origins.
        """
        snapshots, rows = self.snapshots, self.snapshots.rows
        series_key = build_series_key(snapshots.grain)
        member_key = build_composite_key("member", rows.id_keys)
        period = snapshots.grain.period.build_index_expression(rows.timeline)
        keys = [*series_key.names, GRAIN_PERIOD]
        sums = (
            rows.frame.filter(rows.is_in_scope & predicate)
            .select(
                *series_key.pack_codes(),
                *member_key.pack_codes(),
                period.alias(GRAIN_PERIOD),
                **values,
            )
            .group_by([*member_key.names, *keys], dict.fromkeys(values, "max"))
            .select(*keys, term=term)
            .group_by(keys, {"term": "sum"})
            .join(snapshots.series_keys, series_key.names, "inner")
        )
        offset = pl.col(GRAIN_PERIOD).cast(pl.Int64) - self.first_period
        matrix = snapshots.build_matrix(sums, offset, "term", self.period_count, np.nan)
        # Period 0 ends at the first origin, so it precedes the simulation.
        matrix[:, 0] = np.nan
        return np.ascontiguousarray(matrix.T)
