"""The period in which each origin places its order, and the merging of one period's origins."""

from dataclasses import replace

import polars as pl

from fcaudit.data.columns import ORIGIN, PERIOD_INDEX
from fcaudit.data.origins import Origins, gather_by_origin
from fcaudit.data.tables import ValidatedTable, build_composite_key, get_partition_columns


def merge_origins_by_order_period(rows: ValidatedTable) -> ValidatedTable:
    """Return `rows` with one origin for each period that ends with an order, as its cutoff.

    Of several origins in one such period, each series keeps its latest forecast of each period.
    """
    if rows.origins is None:
        return rows
    order_periods = _compute_order_periods(rows, rows.origins)
    rows = replace(rows, origins=replace(rows.origins, cutoff_periods=order_periods))
    if order_periods.is_unique().all():
        return rows
    codes = order_periods.to_frame("period").with_row_index("code")
    last_codes = codes.select(pl.col("code").max().over("period").cast(pl.Int64)).to_series()
    merged_origin = gather_by_origin(last_codes).fill_null(pl.col(ORIGIN))
    preference = 2 * rows.is_in_scope.cast(pl.Int64) + rows.has_any_forecast.cast(pl.Int64)
    frame = rows.frame.with_columns(
        merged_origin.alias(ORIGIN), priority=pl.col(ORIGIN) + preference * len(last_codes)
    )
    keys = [*build_composite_key("series", rows.id_keys).pack_codes(), PERIOD_INDEX, ORIGIN]
    is_latest = pl.col("priority") == pl.col("priority").max().over(keys)
    frame = frame.partition_by(get_partition_columns(rows)).filter(is_latest)
    return replace(rows, frame=frame.select(pl.exclude("priority")).materialize())


def _compute_order_periods(rows: ValidatedTable, origins: Origins) -> pl.Series:
    """Return the index of the period at whose end each of `origins` of `rows` places its order.

    It is the cutoff, unless the origin lies in a later period that it does not forecast.
    """
    cutoffs, last_periods = origins.cutoff_periods, origins.bounds.last_periods
    if (cutoffs == last_periods).all():
        return cutoffs
    is_after_cutoff = pl.col(PERIOD_INDEX) > gather_by_origin(cutoffs)
    forecasts = rows.frame.filter(rows.has_any_forecast & is_after_cutoff)
    minima = forecasts.summarize([ORIGIN], {PERIOD_INDEX: "min"})
    first_periods = pl.int_range(len(cutoffs), eager=True).replace_strict(
        minima[ORIGIN], minima[PERIOD_INDEX], default=None, return_dtype=pl.Int64
    )
    return (first_periods - 1).clip(upper_bound=last_periods).fill_null(cutoffs)
