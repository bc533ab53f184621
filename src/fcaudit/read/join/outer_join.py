"""The full outer join of forecasts and actuals."""

from collections.abc import Sequence

import polars as pl

from fcaudit.data.columns import LAG, ORIGIN, PERIOD_INDEX
from fcaudit.data.tables import DeduplicatedTable, KeyColumn, build_composite_key
from fcaudit.engine import KeyDomain, PartitionedFrame

HAS_ACTUAL_ROW, HAS_FORECAST_ROW = "actual_row", "forecast_row"
ORIGIN_COUNT, PERIOD_ORIGIN_COUNT = "origins of the target", "origins of the period"
# Marks a column of the actuals that supplies the forecasts' column in rows without a forecast.
FALLBACK_SUFFIX = " of the actuals table"


def join_forecasts_and_actuals(
    forecasts: DeduplicatedTable,
    actuals: PartitionedFrame,
    shared_ids: Sequence[KeyColumn],
    period_range: tuple[int, int],
) -> PartitionedFrame:
    """Return every row of either table, flagged with HAS_FORECAST_ROW and HAS_ACTUAL_ROW.

    A target is a period of one combination of `shared_ids`. `actuals` has at most one row for each.
    An actual also gets a row for each usual origin that did not forecast it, as it would have in a
    single table. `period_range` bounds the periods of the rows of `forecasts`.
    """
    target_keys = [*(key.column for key in shared_ids), PERIOD_INDEX]
    actuals = actuals.with_columns(**{HAS_ACTUAL_ROW: True}).mark_reused()
    matching_actuals = actuals.select(
        name for name in actuals.schema if not name.endswith(FALLBACK_SUFFIX)
    )
    actuals = _rename_fallback_columns(actuals)
    matched_rows = forecasts.frame.join(matching_actuals, target_keys).with_columns(
        pl.col(HAS_ACTUAL_ROW).fill_null(False), **{HAS_FORECAST_ROW: True}
    )
    targets = _count_origins_by_target(forecasts, shared_ids, period_range)
    counted_actuals = actuals.join(targets, target_keys).with_columns(**{HAS_FORECAST_ROW: False})
    unmatched_rows = counted_actuals.filter(pl.col(ORIGIN_COUNT).is_null())
    if forecasts.origins is None:
        return concat_with_null_columns([matched_rows, unmatched_rows.materialize()], matched_rows)
    no_origin = pl.lit(len(forecasts.origins.period_indices))
    extra_rows = [unmatched_rows.with_columns(no_origin.alias(ORIGIN))]
    if len(forecasts.origins.period_indices) > 1:
        usual_origins = _find_usual_origins(forecasts, targets)
        has_usual_origin = pl.col(PERIOD_INDEX).is_in(usual_origins[PERIOD_INDEX].implode())
        extra_rows = [
            extra_rows[0].filter(~has_usual_origin),
            _build_skipped_origin_rows(forecasts, counted_actuals, usual_origins, target_keys),
        ]
    unforecast_rows = concat_with_null_columns(extra_rows, matched_rows).materialize()
    if not unforecast_rows.count_rows():
        return matched_rows
    return PartitionedFrame.concat_frames([matched_rows, unforecast_rows])


def mark_unmatched_actuals(
    forecasts: DeduplicatedTable, actuals: PartitionedFrame
) -> PartitionedFrame:
    """Return `actuals`, which match no row of `forecasts`, with the keys and flags of a join."""
    actuals = _rename_fallback_columns(actuals)
    schema = actuals.schema
    columns = {
        key.column: pl.lit(None, pl.UInt32) for key in forecasts.keys if key.column not in schema
    }
    if forecasts.origins:
        columns[ORIGIN] = pl.lit(len(forecasts.origins.period_indices))
    return actuals.with_columns(**columns, **{HAS_ACTUAL_ROW: True, HAS_FORECAST_ROW: False})


def _rename_fallback_columns(actuals: PartitionedFrame) -> PartitionedFrame:
    return actuals.select(
        pl.col(name).alias(name.removesuffix(FALLBACK_SUFFIX)) for name in actuals.schema
    )


def concat_with_null_columns(
    frames: Sequence[PartitionedFrame], template: PartitionedFrame
) -> PartitionedFrame:
    """Concatenate `frames` with the schema of `template`. A column that one lacks is null."""
    template_schema, conformed_frames = template.schema, []
    for frame in frames:
        schema = frame.schema
        conformed_frames.append(
            frame.select(
                (pl.col(name) if name in schema else pl.lit(None)).cast(dtype).alias(name)
                for name, dtype in template_schema.items()
            )
        )
    return PartitionedFrame.concat_frames(conformed_frames)


def _has_origin(forecasts: DeduplicatedTable) -> pl.Expr:
    if forecasts.origins is None:
        return pl.lit(False)
    return pl.col(ORIGIN) < len(forecasts.origins.period_indices)


def _count_origins_by_target(
    forecasts: DeduplicatedTable, shared_ids: Sequence[KeyColumn], period_range: tuple[int, int]
) -> PartitionedFrame:
    """Return each target of `forecasts`, with the ORIGIN_COUNT of its rows that have an origin."""
    series_key = build_composite_key("series", shared_ids)
    domain = forecasts.build_key_domain(shared_ids, **{PERIOD_INDEX: period_range})
    rows = forecasts.frame.with_columns(
        *series_key.pack_codes(), _has_origin(forecasts).alias(ORIGIN_COUNT)
    )
    targets = rows.group_by(domain.keys, {ORIGIN_COUNT: "sum"}, domain)
    return targets.select(
        *series_key.unpack_codes(pl.UInt32), PERIOD_INDEX, ORIGIN_COUNT
    ).mark_reused()


def _find_usual_origins(forecasts: DeduplicatedTable, targets: PartitionedFrame) -> pl.DataFrame:
    """Return the origins from which a period was forecast for at least half of its `targets`."""
    assert forecasts.origins is not None
    domain = KeyDomain(
        {PERIOD_INDEX: forecasts.period_range, ORIGIN: (0, forecasts.origins.cardinality - 1)}
    )
    pairs = forecasts.frame.filter(_has_origin(forecasts)).summarize(
        domain.keys, {LAG: "max", "series count": "len"}, domain
    )
    periods = targets.filter(pl.col(ORIGIN_COUNT) > 0).summarize(
        [PERIOD_INDEX], {"target count": "len"}
    )
    return (
        pairs.with_columns(pl.len().over(PERIOD_INDEX).alias(PERIOD_ORIGIN_COUNT))
        .join(periods, PERIOD_INDEX)
        .filter(2 * pl.col("series count") >= pl.col("target count"))
        .select(PERIOD_INDEX, ORIGIN, LAG, PERIOD_ORIGIN_COUNT)
    )


def _build_skipped_origin_rows(
    forecasts: DeduplicatedTable,
    counted_actuals: PartitionedFrame,
    usual_origins: pl.DataFrame,
    target_keys: list[str],
) -> PartitionedFrame:
    """Return an actual once for each of `usual_origins` from which it has no forecast row."""
    origin_counts = usual_origins.select(PERIOD_INDEX, PERIOD_ORIGIN_COUNT).unique()
    incomplete_targets = (
        counted_actuals.join(origin_counts, [PERIOD_INDEX], "inner")
        .filter(pl.col(ORIGIN_COUNT).fill_null(0) < pl.col(PERIOD_ORIGIN_COUNT))
        .materialize()
    )
    expected_rows = incomplete_targets.join(
        usual_origins.drop(PERIOD_ORIGIN_COUNT), [PERIOD_INDEX], "inner"
    )
    if not incomplete_targets.count_rows():
        return expected_rows
    present_rows = forecasts.frame.select(*target_keys, ORIGIN).join(
        incomplete_targets.select(target_keys), target_keys, "semi"
    )
    return expected_rows.join(present_rows, [*target_keys, ORIGIN], "anti")
