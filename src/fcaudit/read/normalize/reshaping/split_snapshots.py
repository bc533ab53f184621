"""Merging of origins that are parts of one snapshot, such as each site's export of one cycle."""

from dataclasses import replace

import polars as pl

from fcaudit.data.columns import ORIGIN
from fcaudit.data.origins import gather_by_origin
from fcaudit.data.tables import EncodedTable
from fcaudit.read.normalize.layout import PIVOT_KEY

CYCLE = "cycle origin"


def merge_split_snapshots(table: EncodedTable, *, by_model: bool) -> EncodedTable:
    """Return `table` with one ORIGIN for each cycle in which no series has several.

    With `by_model`, each PIVOT_KEY of a series counts separately. The origin that is kept is the
    last of those with the earliest cutoff, so that no part knows more actuals than it did.
    """
    origins = table.origins
    part_columns = [key.column for key in table.id_keys]
    if by_model:
        part_columns.append(PIVOT_KEY)
    if origins is None or not part_columns or not origins.has_consistent_lags:
        return table
    cycles = pl.DataFrame(
        {
            "period": origins.period_indices,
            "last_period": origins.bounds.last_periods,
            "cutoff": origins.cutoff_periods,
        }
    ).with_row_index("code")
    code, cutoff = pl.col("code").cast(pl.Int64), pl.col("cutoff")
    cycle_code = code.filter(cutoff == cutoff.min()).max().over("period", "last_period")
    cycle_codes = cycles.select(cycle_code).to_series()
    if cycle_codes.is_unique().all():
        return table
    cycle = gather_by_origin(cycle_codes)
    bounds = {"low": pl.col(ORIGIN), "high": pl.col(ORIGIN)}
    repeated_cycles = (
        table.frame.select(*part_columns, cycle.alias(CYCLE), **bounds)
        .group_by([*part_columns, CYCLE], {"low": "min", "high": "max"})
        .filter(pl.col("low") != pl.col("high"))
        .summarize([CYCLE], {"series_count": "len"})[CYCLE]
    )
    merged_codes = cycle_codes.set(cycle_codes.is_in(repeated_cycles.implode()), None)
    origin = gather_by_origin(merged_codes).fill_null(pl.col(ORIGIN))
    return replace(table, frame=table.frame.with_columns(origin.alias(ORIGIN)))
