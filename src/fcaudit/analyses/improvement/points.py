"""The points that remedies adjust, their slices, and the batches in which they are processed."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from fcaudit.base.errors import InputError
from fcaudit.data.columns import ACTUAL, ORIGIN, STOCKOUT, WEIGHT
from fcaudit.scoring.arrays import Floats, Integers, Mask, validate_cell_count
from fcaudit.scoring.points import GRAIN_PERIOD
from fcaudit.scoring.scores import GrainResult
from fcaudit.scoring.slicing import Slicing
from fcaudit.scoring.snapshots import SERIES, Snapshots

WARM_UP_ORIGIN_COUNT = 3
BATCH_SIZE = 1 << 15  # The temporary arrays of this many points fit in the CPU cache.
UNITS = "units"  # The candidate's forecast without --weight.


class TooFewOriginsError(InputError):
    """The forecasts have no origin after the warm-up."""


class Partition(NamedTuple):
    """The slices of one --by. `codes` has each point's index into `keys`."""

    keys: list[dict[str, str]]
    codes: Integers
    is_actionable: bool = True  # A point's slice is known in advance, and can recur.
    can_fit_by_slice: bool = False  # There are several such slices, and no actual defines them.


@dataclass(frozen=True)
class ReplayPoints:
    """The points of `result` with a forecast of `candidate`, as arrays, in money under --weight."""

    result: GrainResult
    candidate: str

    @property
    def stages(self) -> list[str]:
        """The --stages up to the candidate, or the candidate alone if it is none of them."""
        stages = list(self.result.plan.settings.stages)
        if self.candidate not in stages:
            return [self.candidate]
        return stages[: stages.index(self.candidate) + 1]

    @cached_property
    def snapshots(self) -> Snapshots:
        plan = self.result.plan
        return Snapshots(plan.dataset, plan.selection.all_rows, plan.grain, plan.settings)

    @cached_property
    def _row_slicings(self) -> list[Slicing]:
        leaves = (
            leaf for slicing in self.result.plan.requested_slicings for leaf in slicing.leaves
        )
        return [leaf for leaf in dict.fromkeys(leaves) if not leaf.is_series_classification]

    @cached_property
    def frame(self) -> pl.DataFrame:
        """SERIES, ORIGIN, GRAIN_PERIOD, forecasts, slice codes, and ACTUAL if it is scored."""
        snapshots, is_scored = self.snapshots, self.result.plan.selection.is_scored
        weight = pl.col(WEIGHT).fill_null(1) if snapshots.rows.has_column(WEIGHT) else pl.lit(1.0)
        column = snapshots.models[self.candidate]
        values = {name: pl.col(name) * weight for name in snapshots.models.values()}
        values[ACTUAL] = pl.when(True if is_scored is None else is_scored).then(ACTUAL) * weight
        values[UNITS] = pl.col(column)
        for index, leaf in enumerate(self._row_slicings):
            values[f"slice {index}"] = self.result.points.encode_slicing(leaf)[0].cast(pl.Int64)
        return snapshots.build_points(values, pl.col(column).is_not_null()).collect()

    @cached_property
    def forecasts(self) -> dict[str, Floats]:
        """Each model's forecast."""
        return {
            name: self.frame[column].to_numpy() for name, column in self.snapshots.models.items()
        }

    @property
    def forecast(self) -> Floats:
        return self.forecasts[self.candidate]

    @cached_property
    def actual(self) -> Floats:
        """The actual, or NaN for a point that is not scored."""
        return self.frame[ACTUAL].to_numpy()

    @cached_property
    def series(self) -> Integers:
        return self.frame[SERIES].to_numpy()

    @cached_property
    def origins(self) -> Integers:
        return self.frame[ORIGIN].to_numpy().astype(np.int64, copy=False)

    @cached_property
    def _distinct_periods(self) -> pl.Series:
        return self.frame[GRAIN_PERIOD].unique().sort()

    @cached_property
    def periods(self) -> Integers:
        """The rank of each point's period among those that occur."""
        periods: Integers = self.frame[GRAIN_PERIOD].to_numpy()
        return np.searchsorted(self._distinct_periods.to_numpy(), periods)

    @property
    def period_count(self) -> int:
        return len(self._distinct_periods)

    @cached_property
    def known_period_counts(self) -> Integers:
        """The number of the periods that occur whose actuals were known, for each ORIGIN."""
        counts = np.searchsorted(self._distinct_periods.to_numpy(), self.snapshots.cutoffs, "right")
        # A forecast that is filled with zero has no origin, and nothing is known at it.
        return np.append(counts, 0)

    def split_scored_points(self) -> tuple[list[Batch], list[Batch]]:
        """Return the scored points of the warm-up, and those after it, which test a remedy.

        Raises TooFewOriginsError if there are none after it.
        """
        rows = self.snapshots.rows
        requirement = (
            f"A remedy is tested after a warm-up, so at least {WARM_UP_ORIGIN_COUNT + 1} origins "
            "with actuals are needed"
        )
        if not rows.origins:
            raise TooFewOriginsError(
                f"{requirement}, and {rows.name} does not say when each forecast was made.",
                "One forecast of many periods cannot be replayed: add earlier forecasts, with "
                "--origin. Only if each row was forecast the same number of periods ahead, give "
                "that number instead, as in --lag 1.",
            )
        is_scored = ~np.isnan(self.actual)
        has_origin = self.origins < len(rows.origins.labels)
        has_scored_point = np.zeros(len(rows.origins.labels), bool)
        has_scored_point[self.origins[is_scored & has_origin]] = True
        origins = np.flatnonzero(has_scored_point)
        if len(origins) <= WARM_UP_ORIGIN_COUNT:
            raise TooFewOriginsError(
                f"{requirement}, and {rows.name} has {len(origins)}.",
                "Add the forecasts of earlier origins.",
            )
        is_tested = is_scored & has_origin & (self.origins >= origins[WARM_UP_ORIGIN_COUNT])
        return self._list_batches(is_scored & ~is_tested), self._list_batches(is_tested)

    def _list_batches(self, is_included: Mask) -> list[Batch]:
        indices = np.flatnonzero(is_included)
        return [Batch(self, indices[rows]) for rows in _list_batch_ranges(len(indices))]

    @cached_property
    def forecast_index(self) -> ForecastIndex:
        return ForecastIndex(self)

    def build_overall_partition(self) -> Partition:
        """Return the partition whose one slice has all points."""
        return Partition([{}], np.broadcast_to(np.int64(0), self.frame.height))

    def list_partitions(self) -> list[Partition]:
        """Return the overall partition, then that of each --by."""
        partitions = [self.build_overall_partition()]
        for slicing in self.result.plan.requested_slicings:
            codes = pl.DataFrame({leaf.name: self._get_codes(leaf) for leaf in slicing.leaves})
            distinct_codes = codes.unique().sort(pl.all())
            labels = {
                leaf.name: self.result.get_slice_labels(leaf, distinct_codes[leaf.name])
                for leaf in slicing.leaves
            }
            indices = codes.join(
                distinct_codes.with_row_index("#"), codes.columns, maintain_order="left"
            )["#"].cast(pl.Int64)
            keys = pl.DataFrame(labels).to_dicts()
            is_actionable = all(map(self._is_actionable, slicing.leaves))
            has_classes = any(leaf.is_series_classification for leaf in slicing.leaves)
            can_fit = is_actionable and not has_classes and len(keys) > 1
            partitions.append(Partition(keys, indices.to_numpy(), is_actionable, can_fit))
        return partitions

    def _is_actionable(self, leaf: Slicing) -> bool:
        if leaf.is_series_classification:  # Without a history, the tested actuals define it.
            return self.result.history.volumes is not None
        return leaf.period is None and leaf.name not in (ORIGIN, STOCKOUT)

    def _get_codes(self, leaf: Slicing) -> pl.Series:
        if not leaf.is_series_classification:
            return self.frame[f"slice {self._row_slicings.index(leaf)}"]
        return self.snapshots.get_class_codes(self.result, leaf).gather(self.series)


class Batch:
    """The columns of `points` at `indices`."""

    def __init__(self, points: ReplayPoints, indices: Integers) -> None:
        self._points, self.indices = points, indices
        self.series, self.periods = points.series[indices], points.periods[indices]
        self.forecasts = {name: values[indices] for name, values in points.forecasts.items()}
        self.forecast, self.actual = self.forecasts[points.candidate], points.actual[indices]

    @cached_property
    def known_period_counts(self) -> Integers:
        """The number of periods whose actuals were known at each point's origin."""
        return self._points.known_period_counts[self._points.origins[self.indices]]

    @cached_property
    def revision(self) -> Floats:
        """The change in the candidate's forecast since the previous origin, or 0 without one."""
        origins = self._points.origins[self.indices]
        previous = self._points.forecast_index.get_previous(self.series, origins, self.periods)
        return np.where(np.isnan(previous), 0, self.forecast - previous)


class ForecastIndex:
    """The candidate's forecasts of `points`, by series, origin and period."""

    def __init__(self, points: ReplayPoints) -> None:
        is_used = np.bincount(points.origins) > 0
        first_periods = np.full(len(is_used), points.period_count)
        last_periods = np.zeros(len(is_used), np.int64)
        np.minimum.at(first_periods, points.origins, points.periods)
        np.maximum.at(last_periods, points.origins, points.periods)
        self._ranks, self._first_periods = np.cumsum(is_used) - 1, first_periods[is_used]
        self._step_count = int((last_periods - first_periods).max()) + 1
        cell_count = points.snapshots.series_count * len(self._first_periods) * self._step_count
        validate_cell_count(cell_count)
        self._forecasts = np.full(cell_count, np.nan)
        for rows in _list_batch_ranges(points.frame.height):
            ranks = self._ranks[points.origins[rows]]
            steps = points.periods[rows] - self._first_periods[ranks]
            cells = self._compute_cells(points.series[rows], ranks, steps)
            self._forecasts[cells] = points.forecast[rows]

    def _compute_cells(self, series: Integers, ranks: Integers, steps: Integers) -> Integers:
        return (series * len(self._first_periods) + ranks) * self._step_count + steps

    def get_previous(self, series: Integers, origins: Integers, periods: Integers) -> Floats:
        """Return the forecasts of `series` and `periods` at the origin before `origins`, or NaN."""
        ranks = self._ranks[origins] - 1
        steps = periods - self._first_periods[ranks]
        exists = (ranks >= 0) & (steps >= 0) & (steps < self._step_count)
        cells = self._compute_cells(series, ranks, steps) * exists
        forecasts: Floats = np.where(exists, self._forecasts[cells], np.nan)
        return forecasts


def _list_batch_ranges(count: int) -> list[slice]:
    return [slice(start, start + BATCH_SIZE) for start in range(0, count, BATCH_SIZE)]
