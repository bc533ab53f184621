"""Cutoffs: the last period whose actual was known when a forecast was made."""

import polars as pl

from fcaudit.data.tables import ValidatedTable
from fcaudit.data.timeline import Timeline
from fcaudit.scoring.grain import Period


def compute_origin_cutoffs(rows: ValidatedTable, period: Period | None = None) -> pl.Series:
    """Return the index of the last `period` that had ended at each origin of `rows`, by ORIGIN.

    `period` defaults to the native period. `rows` must have origins and a timeline.
    """
    assert rows.origins is not None
    assert rows.timeline is not None
    if period is None:
        return rows.origins.cutoff_periods
    return convert_cutoffs(rows.origins.cutoff_periods, rows.timeline, period)


def convert_cutoffs(native_cutoffs: pl.Series, timeline: Timeline, period: Period) -> pl.Series:
    """Return the index of the last `period` that ends by each of `native_cutoffs` of `timeline`."""
    # The period that contains the first unknown native period is incomplete.
    return period.compute_indices(timeline, native_cutoffs + 1) - 1
