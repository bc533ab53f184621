"""The share of a model's forecasts that could not be scored."""

import polars as pl

from fcaudit.data.columns import (
    ACTUAL,
    FILTERED,
    LATE_FORECAST,
    OUTSIDE_ACTUALS,
    PARTIAL_PERIOD,
    PERIOD_INDEX,
)
from fcaudit.data.tables import Model, ValidatedTable, get_partition_columns
from fcaudit.settings.settings import Settings


def compute_excluded_percent(
    rows: ValidatedTable, model: Model, champion: Model | None, settings: Settings
) -> float:
    """Return the percentage of `model`'s `rows`, or of its volume if larger, that is excluded.

    Filtered rows, total rows and periods that have not ended are not counted. A row that
    `champion` did not forecast is excluded, unless `settings` fills missing forecasts with zero.
    """
    forecast_column = model.point_column or model.columns[0]
    undated_row_count, undated_volume = rows.undated_totals.get(forecast_column, (0, 0.0))
    if rows.is_complete and not undated_row_count:
        return 0.0
    is_excluded = _build_exclusion_predicate(rows, champion, settings)
    is_counted = model.has_forecast & ~rows.get_flag(FILTERED) & ~rows.get_flag(PARTIAL_PERIOD)
    if rows.timeline:
        nonzero_rows = rows.frame.filter(pl.col(ACTUAL) != 0)
        last_nonzero_period = nonzero_rows.summarize([], {PERIOD_INDEX: "max"}).item()
        if last_nonzero_period is not None:
            is_counted &= pl.col(PERIOD_INDEX) <= last_nonzero_period
    sums = (
        rows.frame.partition_by(get_partition_columns(rows))
        .filter(is_counted)
        .select(is_excluded=is_excluded, volume=pl.col(forecast_column).abs())
        .summarize(["is_excluded"], {"rows": "len", "volume": "sum"})
    )

    def compute_percent(column: str, undated_amount: float) -> float:
        excluded = float(sums.filter("is_excluded")[column].sum()) + undated_amount
        total = float(sums[column].sum()) + undated_amount
        return 100 * excluded / total if total else 0.0

    return max(
        compute_percent("rows", undated_row_count), compute_percent("volume", undated_volume)
    )


def _build_exclusion_predicate(
    rows: ValidatedTable, champion: Model | None, settings: Settings
) -> pl.Expr:
    """Return whether a row is excluded. It must be evaluated on partitions of whole series."""
    is_actual_missing = pl.col(ACTUAL).is_null()
    if settings.missing_actual == "zero":
        is_actual_missing &= rows.get_flag(OUTSIDE_ACTUALS)
    is_excluded = is_actual_missing | rows.get_flag(LATE_FORECAST)
    if champion and settings.missing_forecast != "zero":
        # A series with no volume needs no forecast.
        id_columns = [key.column for key in rows.id_keys]
        has_volume = (pl.col(ACTUAL) != 0).any().over(id_columns or pl.lit(0))
        is_excluded |= ~champion.has_forecast & has_volume
    return is_excluded
