"""The join of the --actuals-from table to the forecasts."""

import shlex
from dataclasses import replace
from functools import partial

import polars as pl

from fcaudit.base.errors import InputError, format_quoted_names
from fcaudit.data.calendar import Calendar
from fcaudit.data.columns import (
    ACTUAL,
    AFTER_FORECASTS,
    MISSING_ACTUAL_ROW,
    ORIGIN,
    OUTSIDE_ACTUALS,
    PARTIAL_PERIOD,
    PERIOD_INDEX,
    STOCKOUT,
    WEIGHT,
)
from fcaudit.data.tables import (
    DeduplicatedTable,
    ValidatedTable,
    get_partition_columns,
    get_unknown_code,
)
from fcaudit.engine import PartitionedFrame
from fcaudit.read.join.alignment import AlignedTable, align_table, trim_trailing_empty_periods
from fcaudit.read.join.errors import UnmatchedIdError, UnmatchedVariantsError
from fcaudit.read.join.intraday_rates import validate_actuals_summable
from fcaudit.read.join.outer_join import (
    HAS_ACTUAL_ROW,
    HAS_FORECAST_ROW,
    concat_with_null_columns,
    join_forecasts_and_actuals,
    mark_unmatched_actuals,
)
from fcaudit.settings.settings import Settings

ACTUAL_WEIGHT = "weight of the actual"


def join_actuals(
    forecasts: DeduplicatedTable,
    actuals: ValidatedTable,
    settings: Settings,
    calendar: Calendar | None,
) -> DeduplicatedTable:
    """Return the full outer join of `forecasts` and `actuals`, with flags on the unmatched rows.

    `series` and `row_count` are not updated. Raises InputError if the tables cannot be matched.
    """
    aligned = align_table(forecasts, trim_trailing_empty_periods(actuals), settings, calendar)
    if not aligned.shared_ids and not forecasts.timeline:
        raise UnmatchedIdError(
            f"{forecasts.name} and {actuals.name} have no ids or periods to match rows by.",
            "Name them with --id and --date.",
        )
    _validate_series_granularity(forecasts, actuals.name, aligned)
    _validate_key_overlap(forecasts, actuals, aligned)
    timeline = forecasts.timeline
    if timeline:
        timeline = timeline.include_periods(aligned.period_indices)
        if aligned.is_fiscal:
            timeline = replace(timeline, is_period_certain=False)
    table = replace(
        forecasts,
        timeline=timeline,
        attribute_keys=(*forecasts.attribute_keys, *aligned.extra_dimensions),
        exclusion_counts=forecasts.exclusion_counts + actuals.exclusion_counts,
        findings=(*forecasts.findings, *actuals.findings),
        last_actual_period=aligned.period_indices[-1],
    )
    table = replace(table, frame=_join_aligned_actuals(table, aligned, forecasts.period_range))
    validate_actuals_summable(table, actuals, settings)
    if WEIGHT in aligned.frame.schema and not forecasts.has_column(WEIGHT):
        table = _fill_missing_weights(table)
    return table


def _join_aligned_actuals(
    forecasts: DeduplicatedTable, aligned: AlignedTable, forecast_period_range: tuple[int, int]
) -> PartitionedFrame:
    """Join `aligned` to `forecasts`, whose timeline already includes the periods of `aligned`."""
    first_period, last_period = forecast_period_range
    flags = _build_join_flags(aligned, last_period)

    def finalize_rows(frame: PartitionedFrame) -> PartitionedFrame:
        frame = _fill_missing_labels(frame, forecasts, aligned).with_columns(**flags)
        if ACTUAL_WEIGHT in frame.schema:
            forecast_weight = pl.col(WEIGHT) if WEIGHT in frame.schema else None
            weight = pl.when(HAS_FORECAST_ROW).then(forecast_weight).otherwise(ACTUAL_WEIGHT)
            frame = frame.with_columns(weight.alias(WEIGHT))
        frame = frame.select(pl.exclude(HAS_ACTUAL_ROW, HAS_FORECAST_ROW, ACTUAL_WEIGHT))
        return frame.mark_reused(forecasts.code_ranges)

    actuals = _select_actual_columns(forecasts, aligned)
    join = partial(
        join_forecasts_and_actuals,
        forecasts,
        shared_ids=aligned.shared_ids,
        period_range=forecast_period_range,
    )
    if aligned.period_indices[0] >= first_period:
        return finalize_rows(join(actuals))
    # Actuals before the first forecast period are often most of the rows, and cannot match.
    earlier_actuals = actuals.filter(pl.col(PERIOD_INDEX) < first_period)
    later_actuals = actuals.filter(pl.col(PERIOD_INDEX) >= first_period)
    earlier_rows = finalize_rows(mark_unmatched_actuals(forecasts, earlier_actuals))
    joined_rows = finalize_rows(join(later_actuals))
    return concat_with_null_columns([earlier_rows, joined_rows], joined_rows)


def _build_join_flags(aligned: AlignedTable, last_forecast_period: int) -> dict[str, pl.Expr]:
    period = pl.col(PERIOD_INDEX)
    is_partial = period.is_in(aligned.partial_periods) if aligned.partial_periods else pl.lit(False)
    is_outside = ~period.is_between(aligned.period_indices[0], aligned.period_indices[-1])
    return {
        MISSING_ACTUAL_ROW: ~pl.col(HAS_ACTUAL_ROW) & ~is_outside & ~is_partial,
        PARTIAL_PERIOD: is_partial,
        AFTER_FORECASTS: ~pl.col(HAS_FORECAST_ROW) & (period > last_forecast_period),
        OUTSIDE_ACTUALS: is_outside,
    }


def _select_actual_columns(forecasts: DeduplicatedTable, aligned: AlignedTable) -> PartitionedFrame:
    """Return the join keys of `aligned`, and its columns that `forecasts` does not have."""
    join_keys = {PERIOD_INDEX, *(key.column for key in aligned.shared_ids)}
    forecast_schema, actual_schema = forecasts.frame.schema, aligned.frame.schema
    columns = [
        pl.col(name) for name in actual_schema if name in join_keys or name not in forecast_schema
    ]
    if WEIGHT in actual_schema and WEIGHT in forecast_schema:
        # An actual without a forecast row can only get its weight from the actuals table.
        columns.append(pl.col(WEIGHT).alias(ACTUAL_WEIGHT))
    return aligned.frame.select(columns)


def _fill_missing_labels(
    frame: PartitionedFrame, forecasts: DeduplicatedTable, aligned: AlignedTable
) -> PartitionedFrame:
    """Fill the null keys of unmatched rows with their series' labels in the other table.

    A key that is still null gets UNKNOWN_LABEL.
    """
    shared_columns = [key.column for key in aligned.shared_ids]
    nullable_keys = [key for key in forecasts.keys if key.column not in shared_columns]
    forecast_columns = [
        key.column
        for key in nullable_keys
        if key not in aligned.extra_dimensions and key.column in forecasts.series
    ]
    if forecast_columns:
        frame = _fill_nulls_by_key(frame, forecasts.series, shared_columns, forecast_columns)
    actual_columns = [key.column for key in aligned.extra_dimensions if key.column != STOCKOUT]
    if actual_columns:
        series = aligned.frame.summarize(shared_columns, dict.fromkeys(actual_columns, "max"))
        frame = _fill_nulls_by_key(frame, series, shared_columns, actual_columns)
    return frame.with_columns(
        pl.col(key.column).fill_null(get_unknown_code(key)) for key in nullable_keys
    )


def _fill_nulls_by_key(
    frame: PartitionedFrame, lookup: pl.DataFrame, keys: list[str], columns: list[str]
) -> PartitionedFrame:
    """Fill the nulls in `columns` of `frame` from a row of `lookup` that has equal `keys`."""
    aliases = {column: f"{column} fallback" for column in columns}
    lookup = lookup.select(*keys, *(pl.col(name).alias(alias) for name, alias in aliases.items()))
    return (
        frame.join(lookup.unique(keys or None), keys)
        .with_columns(pl.coalesce(name, alias) for name, alias in aliases.items())
        .select(pl.exclude(list(aliases.values())))
    )


def _fill_missing_weights(table: DeduplicatedTable) -> DeduplicatedTable:
    """Give the rows flagged MISSING_ACTUAL_ROW the mean weight of their series.

    A period without a sale has no price in the actuals table, and must not be excluded for that.
    """
    partition_columns = get_partition_columns(table)
    window_keys = partition_columns if table.id_keys else pl.lit(0)
    mean_weight = pl.col(WEIGHT).fill_nan(None).mean().over(window_keys)
    frame = table.frame.partition_by(partition_columns).with_columns(
        pl.col(WEIGHT).fill_null(pl.when(MISSING_ACTUAL_ROW).then(mean_weight))
    )
    return replace(table, frame=frame.materialize())


def _validate_series_granularity(
    forecasts: DeduplicatedTable, actuals_name: str, aligned: AlignedTable
) -> None:
    """Raise InputError if `forecasts` has an id that `aligned.shared_ids` does not determine.

    Such an id distinguishes either alternative models or components of a series. The hint
    suggests whichever interpretation is closer to the total of the actuals.
    """
    extra_ids = [
        key
        for key in forecasts.id_keys
        if not forecasts.has_functional_dependency(aligned.shared_ids, [key])
    ]
    if not extra_ids:
        return
    is_mean_closer = _is_mean_closer_than_sum(forecasts, aligned)
    extra_names = format_quoted_names(key.name for key in extra_ids)
    message = f"{forecasts.name} is split by {extra_names}, and {actuals_name} is not."
    if is_mean_closer:
        raise UnmatchedVariantsError(message, [key.name for key in extra_ids])
    hint = "Add that column there."
    id_names = [key.name for key in forecasts.id_keys if key not in extra_ids]
    if not id_names:
        raise UnmatchedIdError(message, hint)
    id_options = " ".join(f"--id {shlex.quote(name)}" for name in id_names)
    raise UnmatchedIdError(
        message,
        f"{hint} Or, as its parts add up to the actuals' size, give {id_options} --duplicates sum.",
        option_choices=[{"id": id_names, "duplicates": "sum"}],
    )


def _is_mean_closer_than_sum(forecasts: DeduplicatedTable, aligned: AlignedTable) -> bool:
    """Return whether the forecasts of each actual fit the actuals' total better as a mean."""
    join_keys = [*(key.column for key in aligned.shared_ids), PERIOD_INDEX]
    group_keys = [*join_keys, ORIGIN] if forecasts.origins else join_keys
    column = forecasts.forecast_columns[0]
    groups = forecasts.frame.select(*group_keys, column).summarize(
        group_keys, {column: "sum", "rows": "len"}
    )
    actuals = aligned.frame.select(*join_keys, ACTUAL).collect()
    pairs = groups.join(actuals, join_keys).fill_nan(None).drop_nulls()
    total_of_sums, total_of_means, actual_total = pairs.select(
        sums=pl.sum(column), means=(pl.col(column) / pl.col("rows")).sum(), actuals=pl.sum(ACTUAL)
    ).row(0)
    return bool(abs(total_of_means - actual_total) < abs(total_of_sums - actual_total))


def _validate_key_overlap(
    forecasts: DeduplicatedTable, actuals: ValidatedTable, aligned: AlignedTable
) -> None:
    """Raise InputError if a shared id has no label in both `forecasts` and `actuals`."""
    if forecasts.series.is_empty() or actuals.series.is_empty():
        return
    for key in aligned.shared_ids:
        if key.column not in actuals.series:
            continue
        forecast_codes, actual_codes = forecasts.series[key.column], actuals.series[key.column]
        if not forecast_codes.is_in(actual_codes.unique().implode()).any():
            forecast_label = key.labels[forecast_codes.min()]  # type: ignore[index]
            actual_label = key.labels[actual_codes.min()]  # type: ignore[index]
            raise InputError(
                f"No {key.name} is in both {forecasts.name} (such as '{forecast_label}') "
                f"and {actuals.name} (such as '{actual_label}').",
                "Check that the two tables spell their ids alike.",
            )
