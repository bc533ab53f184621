"""Selection of one lag from a validated table."""

from collections import Counter
from dataclasses import replace

import polars as pl

from fcaudit.base.errors import InputError, format_choices_hint
from fcaudit.data.columns import FILTERED, LAG, ORIGIN, PERIOD_INDEX, SUPERSEDED
from fcaudit.data.tables import ValidatedTable, build_composite_key, get_partition_columns
from fcaudit.engine import PartitionedFrame
from fcaudit.read.normalize import validation


def resolve_review_lags(table: ValidatedTable, requested_lags: tuple[int, ...]) -> tuple[int, ...]:
    """Return `requested_lags`, or by default lag 1 if `table` has it, and else its smallest lag.

    Raises InputError if `table` does not have one of `requested_lags`.
    """
    available_lags = table.origins.lags if table.origins else ()
    for lag in requested_lags:
        if lag in available_lags:
            continue
        if available_lags:
            hint = format_choices_hint(str(lag), map(str, available_lags), "lags")
        else:
            hint = "Say when each forecast was made, with --origin or --lag."
        raise InputError(f"--lags: {table.name} has no forecast at lag {lag}.", hint)
    if requested_lags:
        return requested_lags
    return (1,) if 1 in available_lags else available_lags[:1]


def filter_to_lag(table: ValidatedTable, lag: int) -> ValidatedTable:
    """Return `table`, which must have origins, with FILTERED set on the rows not at `lag`.

    Each series and period keeps one row at `lag`. The others are removed and counted as SUPERSEDED.
    """
    table = _remove_superseded_rows(table, lag)
    assert table.origins is not None
    if table.origins.lags == (lag,):
        return table
    # An actual without a forecast has a null lag, and must still count as a missing forecast.
    is_filtered = table.get_flag(FILTERED) | (pl.col(LAG) != lag).fill_null(False)
    filtered_table = replace(
        table,
        frame=table.frame.with_columns(is_filtered.alias(FILTERED)),
        is_complete=False,
    )
    # Only the first forecast period is recomputed: a model without values at `lag` is kept.
    pruned_table, _ = validation.drop_empty_models(filtered_table)
    horizon = validation.compute_horizon(filtered_table, lag_count=1)
    return replace(
        filtered_table,
        origins=replace(table.origins, lags=(lag,), horizon=horizon),
        first_forecast_period=pruned_table.first_forecast_period,
    )


def _remove_superseded_rows(table: ValidatedTable, lag: int) -> ValidatedTable:
    """Keep the latest origin of each series and period at `lag`, preferring one with a forecast."""
    origins = table.origins
    if origins is None or origins.has_unique_periods:
        return table
    is_candidate = (table.is_in_scope & (pl.col(LAG) == lag)).fill_null(False)
    priority = pl.col(ORIGIN) + table.has_any_forecast.cast(pl.Int64) * origins.cardinality
    target_keys = [*build_composite_key("series", table.id_keys).pack_codes(), pl.col(PERIOD_INDEX)]
    frame = table.frame.partition_by(get_partition_columns(table))
    candidates = frame.filter(is_candidate)
    latest_rows = candidates.filter(priority == priority.max().over(target_keys)).materialize()
    superseded_count = candidates.count_rows() - latest_rows.count_rows()
    if not superseded_count:
        return table
    return replace(
        table,
        frame=PartitionedFrame.concat_frames([table.frame.filter(~is_candidate), latest_rows]),
        row_count=table.row_count - superseded_count,
        exclusion_counts=table.exclusion_counts + Counter({SUPERSEDED: superseded_count}),
    )
