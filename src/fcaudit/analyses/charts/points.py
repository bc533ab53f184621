"""The points behind the HTML report's tables: the values to draw, and the error terms."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple, Self

import polars as pl

from fcaudit.data.columns import ACTUAL, ORIGIN, PERIOD_INDEX, STOCKOUT
from fcaudit.data.tables import get_partition_columns
from fcaudit.engine import PartitionedFrame
from fcaudit.scoring.expressions import POINT_COUNT
from fcaudit.scoring.points import GRAIN_PERIOD, SLICE
from fcaudit.scoring.scores import GrainResult
from fcaudit.scoring.slicing import Slicing


class ChartPoints(NamedTuple):
    """The values to draw, which are of the latest origin, and the error terms of every origin."""

    values: PartitionedFrame
    terms: PartitionedFrame

    def join_table(self, table: pl.DataFrame, keys: list[str]) -> Self:
        """Return both frames joined with `table` on `keys`."""
        return type(self)(*(frame.join(table, keys) for frame in self))


class PointSelector:
    """Selects the points of `result` from `first_period` onwards.

    They have the forecasts of `models`, and the error terms of `summed_models`.
    """

    def __init__(
        self, result: GrainResult, models: list[str], summed_models: list[str], first_period: int
    ) -> None:
        self._result = result
        self._latest_result = _filter_to_latest_origin(result)
        self._plan = plan = result.plan
        self._first_period = first_period
        self.terms = {"volume": plan.registry.volume}
        for index, model in enumerate(summed_models):
            self.terms[f"absolute error {index}"] = plan.contexts[model].absolute_error
            self.terms[f"error {index}"] = plan.contexts[model].error
        self.quantile_columns = self._select_quantile_columns(summed_models)
        self.forecasts = {
            f"forecast {index}": plan.contexts[model].forecast for index, model in enumerate(models)
        }
        self.measure_columns = [ACTUAL, *self.forecasts, *self.quantile_columns.values()]
        if plan.rows.has_column(STOCKOUT):
            self.measure_columns.append(STOCKOUT)

    def select_series_points(self) -> ChartPoints:
        """Return the points by series key and period."""
        result, keys = self._result, self._plan.key_columns
        values = self._select_values(self._latest_result.points.build_frame(), keys)
        return ChartPoints(
            values.with_row_count(result.total_sums[POINT_COUNT][0]).mark_reused(),
            self._select_terms(result.points.build_frame(), keys),
        )

    def select_sliced_points(self, slicing: Slicing) -> ChartPoints:
        """Return the points by series key, period, and SLICE code of `slicing`."""
        keys = [*self._plan.key_columns, SLICE]
        return ChartPoints(
            self._select_values(self._latest_result.get_sliced_points(slicing), keys),
            self._select_terms(self._result.get_sliced_points(slicing), keys),
        )

    def _select_quantile_columns(self, models: list[str]) -> dict[str, str]:
        """Return the outermost quantile columns, by name, of the first of `models` with two."""
        if not self._plan.grain.is_row_level:  # Quantiles are not additive.
            return {}
        for model in models:
            columns = self._plan.contexts[model].model.quantile_columns
            if len(columns) >= 2:
                levels = min(columns), max(columns)
                return {f"{model}, {100 * level:g}% quantile": columns[level] for level in levels}
        return {}

    def _select_terms(self, points: PartitionedFrame, keys: list[str]) -> PartitionedFrame:
        points = points.filter(pl.col(GRAIN_PERIOD) >= self._first_period)
        columns = {name: pl.col(name) for name in (*keys, GRAIN_PERIOD)} | self.terms
        return points.pipe(partial(self._plan.registry.point_level.select_columns, columns=columns))

    def _select_values(self, points: PartitionedFrame, keys: list[str]) -> PartitionedFrame:
        return (
            points.filter(pl.col(GRAIN_PERIOD) >= self._first_period)
            .with_columns(**self.forecasts)
            .select(*keys, GRAIN_PERIOD, *self.measure_columns)
        )


def _filter_to_latest_origin(result: GrainResult) -> GrainResult:
    """Keep the latest forecast of each series and period in the points of `result`.

    Rows are filtered before they are summed to the grain, as series differ in their last origin.
    """
    points, rows = result.points, result.points.rows
    if not (rows.origins and rows.origins.has_overlap):
        return result
    latest_origin = pl.col(ORIGIN).max().over(*(key.column for key in rows.id_keys), PERIOD_INDEX)
    frame = (
        rows.frame.partition_by(get_partition_columns(rows))
        .filter(pl.col(ORIGIN) == latest_origin)
        .materialize()
    )
    latest_points = points._replace(
        rows=replace(rows, frame=frame),
        grain=points.grain._replace(groups_by_origin=False),
        materialized_frame=None,
    )
    return replace(result, points=latest_points)
