"""The sums on which a remedy is fitted, and their look-up at each origin.

One fit serves both figures of a remedy. Sums have the axes (sample, group, period), where the
samples are ALL_SCORED and TESTED. A fitted table has a row for each group, a column for each number
of known periods, and a last column for hindsight. A look-up has the rows OUT_OF_SAMPLE and
HINDSIGHT, and a column for each point.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from fcaudit.analyses.improvement.points import Batch, Partition, ReplayPoints
from fcaudit.scoring.arrays import Floats, Integers, validate_cell_count

ALL_SCORED, TESTED = 0, 1
OUT_OF_SAMPLE, HINDSIGHT = 0, 1

type Term = Callable[[Batch], Floats]


@dataclass(frozen=True, eq=False)
class Evidence:
    """The scored `points`, in the batches `warm_up` and `tested`.

    A remedy reads actuals only through these sums and `look_up_fitted`, so it cannot see one that
    follows an origin. A remedy that is fitted by slice takes its slices from `partition`.
    """

    points: ReplayPoints
    warm_up: list[Batch]
    tested: list[Batch]
    partition: Partition

    def sum_by_group(
        self, compute_term: Term, get_groups: Callable[[Batch], Integers | int], group_count: int
    ) -> Floats:
        """Return the sums of `compute_term` by sample, by `get_groups` and by period."""
        period_count = self.points.period_count
        validate_cell_count(group_count * (period_count + 1))
        sums = np.zeros((2, group_count * period_count))
        for sample, batches in ((ALL_SCORED, self.warm_up), (TESTED, self.tested)):
            for batch in batches:
                cells = get_groups(batch) * period_count + batch.periods
                np.add.at(sums[sample], cells, compute_term(batch))
        sums[ALL_SCORED] += sums[TESTED]
        return sums.reshape(2, group_count, period_count)

    def sum_by_series(self, compute_term: Term) -> Floats:
        """Return the sums of `compute_term`, with a group for each series."""
        series_count = self.points.snapshots.series_count
        return self.sum_by_group(compute_term, lambda batch: batch.series, series_count)

    def sum_overall(self, compute_term: Term) -> Floats:
        """Return the sums of `compute_term`, with one group."""
        return self.sum_by_group(compute_term, lambda _: 0, 1)

    @cached_property
    def actual_sums(self) -> Floats:
        """The actuals, by series."""
        return self.sum_by_series(lambda batch: batch.actual)

    @cached_property
    def forecast_sums(self) -> Floats:
        """The candidate's forecasts, by series."""
        return self.sum_by_series(lambda batch: batch.forecast)

    @cached_property
    def point_counts(self) -> Floats:
        """The number of points, by series."""
        return self.sum_by_series(lambda batch: np.ones_like(batch.forecast))


def compute_known_sums(sums: Floats) -> Floats:
    """Return `sums` over the first 0, 1, 2 and more periods, then over all the tested points."""
    _, group_count, period_count = sums.shape
    known_sums = np.zeros((group_count, period_count + 2))
    np.cumsum(sums[ALL_SCORED], axis=1, out=known_sums[:, 1:-1])
    known_sums[:, -1] = sums[TESTED].sum(axis=1)
    return known_sums


def look_up_fitted[T: np.generic](
    fitted: NDArray[T], batch: Batch, groups: Integers | int = 0
) -> NDArray[T]:
    """Return the values of `fitted` for the points of `batch`, which belong to `groups`."""
    column_count = fitted.shape[1]
    row_starts = groups * column_count
    values = np.empty((2, len(batch.forecast)), fitted.dtype)
    values[OUT_OF_SAMPLE] = fitted.take(row_starts + batch.known_period_counts)
    values[HINDSIGHT] = fitted.take(row_starts + (column_count - 1))
    return values
