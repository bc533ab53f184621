"""Preparation of the history: season lengths, missing periods, and aggregation to a grain."""

from dataclasses import replace
from functools import partial

import polars as pl

from fcaudit.base import limits, names
from fcaudit.base.errors import InputError, format_quoted_names
from fcaudit.data.columns import ACTUAL, PERIOD_INDEX, WEIGHT
from fcaudit.data.merging import remove_float_residue
from fcaudit.data.period_limits import validate_period_span
from fcaudit.data.tables import History, KeyColumn, ValidatedTable, build_composite_key
from fcaudit.data.timeline import Timeline
from fcaudit.engine import PartitionedFrame, join_frame
from fcaudit.scoring.grain import Grain, Period
from fcaudit.scoring.points import GRAIN_PERIOD, GROSS, build_series_key
from fcaudit.settings.settings import Settings

SERIES_INDEX = "series index"  # The row index of a series in a table of series.
SEASON_LENGTH = "season"
CONSTANT_KEY = "constant key"  # The series key of a history that has no id columns.


def add_season_length(
    series: pl.DataFrame, rows: ValidatedTable, keys: tuple[KeyColumn, ...], settings: Settings
) -> pl.DataFrame:
    """Return `series`, whose rows are identified by `keys`, with the column SEASON_LENGTH.

    `settings.season` is a number, or names a key of `rows`. Raises InputError if that key is not
    one positive integer per series.
    """
    if isinstance(settings.season, int):
        return series.with_columns(pl.lit(settings.season, pl.Int64).alias(SEASON_LENGTH))
    keys_by_name = {key.name: key for key in rows.keys}
    season_key = keys_by_name[names.resolve_name(settings.season, list(keys_by_name), "--season")]
    is_in_series_table = all(key.column in rows.series for key in (*keys, season_key))
    if not (is_in_series_table and rows.has_functional_dependency(keys, [season_key])):
        raise InputError(
            f"--season {season_key.name}: a series has more than one season.",
            "Use a finer --grain, or a number.",
        )
    key_columns = [key.column for key in keys]
    season_length = season_key.decode_labels().cast(pl.Int32, strict=False).cast(pl.Int64)
    seasons = rows.series.select(*key_columns, season_length.alias(SEASON_LENGTH)).unique()
    if not (seasons[SEASON_LENGTH] >= 1).fill_null(False).all():
        raise InputError(
            f"--season {season_key.name}: a series has no usable season.",
            "Each season length must be a whole number, 1 or more.",
        )
    if not key_columns:
        return series.join(seasons, how="cross", maintain_order="left")
    return series.join(seasons, key_columns, "inner", maintain_order="left")


def fill_history_gaps(history: History) -> History:
    """Return `history` with a zero for each missing period after a series' first row.

    This implements --missing-actual zero.
    """
    id_columns = [key.column for key in history.id_keys] or [CONSTANT_KEY]
    first_period, last_period = history.timeline.first_index, history.timeline.last_index
    frame = history.frame.with_columns(pl.lit(0).alias(CONSTANT_KEY))
    frame = _fill_missing_periods(frame, id_columns, history.timeline, history.name)
    frame = frame.select(pl.exclude(CONSTANT_KEY))
    all_periods = pl.int_range(first_period, last_period + 1, eager=True)
    return replace(history, frame=frame, timeline=history.timeline.include_periods(all_periods))


def _fill_missing_periods(
    frame: PartitionedFrame, id_columns: list[str], timeline: Timeline, table_name: str
) -> PartitionedFrame:
    """Return `frame` with a zero ACTUAL in each missing period, to the end of `timeline`.

    Each series, identified by `id_columns`, starts at its first row. Raises InputError, which names
    `table_name`, if the result would exceed a limit.
    """
    last_period = timeline.last_index
    frame = frame.filter(pl.col(PERIOD_INDEX) <= last_period).partition_by(id_columns)
    _validate_filled_size(frame, id_columns, timeline, table_name)
    return frame.map_partitions(
        partial(_fill_partition, id_columns=id_columns, last_period_index=last_period)
    )


def _validate_filled_size(
    frame: PartitionedFrame, id_columns: list[str], timeline: Timeline, table_name: str
) -> None:
    series = frame.group_by(id_columns, {PERIOD_INDEX: "min", "rows": "len"})
    # The sum is a float, because numbered periods can overflow an integer.
    period_count = (timeline.last_index + 1.0) - pl.col(PERIOD_INDEX)
    totals = series.select("rows", values=period_count).summarize(
        [], {"series": "len", "rows": "sum", "values": "sum"}
    )
    series_count, row_count, filled_count = totals.row(0)
    # The timeline is filled too, even if no series starts at its first period.
    value_count = max(int(filled_count), timeline.last_index - timeline.first_index)
    option = "--missing-actual zero"
    validate_period_span(timeline, table_name, option, value_count, series_count)
    first, last = map(timeline.format_period, (timeline.first_index, timeline.last_index))
    limits.validate_limit(
        max(limits.MAX_FILLED_VALUES, limits.MAX_FILLED_VALUES_PER_ROW * row_count),
        value_count,
        f"values for {option} to fill in {table_name}, from {first} to {last}",
        "Remove the oldest rows, or sum the table to longer periods.",
    )


def _fill_partition(
    partition: pl.LazyFrame, id_columns: list[str], last_period_index: int
) -> pl.DataFrame:
    """Return a row for each period from a series' first to `last_period_index`, with ACTUAL or 0.

    `partition` holds whole series, identified by `id_columns`. Each series is contiguous in the
    result, so the values are scattered to computed row indices, with no join on the period.
    """
    period = pl.col(PERIOD_INDEX)
    remaining_period_count = last_period_index + 1 - period
    measures = [name for name in (ACTUAL, WEIGHT) if name in partition.collect_schema()]
    first_periods = partition.group_by(id_columns).agg(period.min()).collect()
    end_offsets = first_periods.select(*id_columns, end_offset=remaining_period_count.cum_sum())
    observed = (
        join_frame(partition, end_offsets, id_columns)
        .select(*measures, row_index=pl.col("end_offset") - remaining_period_count)
        .collect()
    )
    filled = (
        first_periods.lazy()
        .with_columns(pl.int_ranges(PERIOD_INDEX, last_period_index + 1))
        .explode(PERIOD_INDEX)
        .collect()
    )
    filled = filled.with_columns(
        observed[name].clear(filled.height).scatter(observed["row_index"], observed[name])
        for name in measures
    )
    return filled.with_columns(pl.col(ACTUAL).fill_null(0.0))


def aggregate_history_to_grain(
    history: History, rows: ValidatedTable, grain: Grain, *, apply_weights: bool = True
) -> PartitionedFrame:
    """Return the `history` of the series in `rows` at `grain`: series key, GRAIN_PERIOD and ACTUAL.

    With `apply_weights`, ACTUAL is multiplied by the weight if `rows` has one. Raises InputError
    if the ids of `history` do not determine the keys of `grain`.
    """
    id_columns = [key.column for key in history.id_keys]
    missing_keys = [key for key in grain.keys if key.column not in id_columns]
    if not rows.has_functional_dependency(history.id_keys, missing_keys):
        key_names = format_quoted_names(key.name for key in missing_keys)
        raise InputError(
            f"The history {history.name} is not split by {key_names}, as --grain {grain.name} is.",
            f"Add {key_names} to the history, or use a coarser grain.",
        )
    is_at_grain = grain.period.is_native and rows.has_functional_dependency(
        grain.keys, history.id_keys
    )
    frame = history.frame.filter(pl.col(ACTUAL).is_not_null())
    if apply_weights and rows.has_column(WEIGHT):
        frame = _apply_weights(frame, rows, id_columns)
    has_same_keys = set(id_columns) == {key.column for key in grain.keys}
    if not (is_at_grain and has_same_keys):
        key_columns = [*id_columns, *(key.column for key in missing_keys)]
        scored_series = _select_scored_series(rows, grain).select(key_columns).unique()
        if key_columns:
            frame = frame.join(scored_series, id_columns, "inner")
    grain_periods = _map_to_complete_periods(history.timeline, grain.period)
    grain_period = history.timeline.map_period_indices(pl.col(PERIOD_INDEX), grain_periods)
    frame = frame.select(
        *build_series_key(grain).pack_codes(), grain_period.alias(GRAIN_PERIOD), ACTUAL
    )
    if grain_periods.has_nulls():
        frame = frame.filter(pl.col(GRAIN_PERIOD).is_not_null())
    if is_at_grain:
        return frame
    return _sum_by_grain_period(frame, rows, grain, grain_periods)


def _map_to_complete_periods(timeline: Timeline, period: Period) -> pl.Series:
    """Return the index in `period` of each period of `timeline`.

    The index is null if `timeline` covers that period only in part, since its total would be low.
    """
    indices = period.compute_indices(timeline, timeline.period_indices)
    boundaries = period.find_partial_boundaries(timeline, timeline.first_index, timeline.last_index)
    partial_indices = indices.filter(timeline.period_indices.is_in(boundaries))
    return indices.set(indices.is_in(partial_indices.implode()).fill_null(False), None)


def _sum_by_grain_period(
    frame: PartitionedFrame, rows: ValidatedTable, grain: Grain, grain_periods: pl.Series
) -> PartitionedFrame:
    first_period = last_period = 0
    if grain_periods.count():
        first_period, last_period = grain_periods.drop_nulls().sort()[[0, -1]]
    domain = rows.build_key_domain(grain.keys, **{GRAIN_PERIOD: (first_period, last_period)})
    sums = frame.with_columns(pl.col(ACTUAL).abs().alias(GROSS)).group_by(
        domain.keys, {ACTUAL: "sum", GROSS: "sum"}, domain
    )
    return sums.select(
        *build_series_key(grain).names,
        GRAIN_PERIOD,
        remove_float_residue(pl.col(ACTUAL), pl.col(GROSS)).alias(ACTUAL),
    ).materialize()


def _select_scored_series(rows: ValidatedTable, grain: Grain) -> pl.DataFrame:
    """Return `rows.series`, without those that have no scored row if `grain` groups series.

    A series that has only history must not add to the history of its group.
    """
    if rows.is_complete or rows.has_functional_dependency(grain.keys, rows.id_keys):
        return rows.series
    domain = rows.build_key_domain(rows.id_keys)
    packed_ids = build_composite_key("series", rows.id_keys).pack_codes()
    row_counts = rows.frame.select(packed_ids).summarize(domain.keys, {"rows": "len"}, domain)
    return rows.series.with_columns(packed_ids).join(row_counts, domain.keys, "semi")


def _apply_weights(
    history_frame: PartitionedFrame, rows: ValidatedTable, id_columns: list[str]
) -> PartitionedFrame:
    """Multiply ACTUAL by the history's WEIGHT, or else by the series' mean WEIGHT in `rows`."""
    weight_sums = rows.frame.summarize(id_columns, {WEIGHT: "sum", "rows": "len"})
    mean_weights = weight_sums.select(*id_columns, mean_weight=pl.col(WEIGHT) / pl.col("rows"))
    weight = pl.col("mean_weight")
    if WEIGHT in history_frame.schema:
        weight = pl.coalesce(WEIGHT, weight)
    weighted_actual = pl.col(ACTUAL) * weight
    return history_frame.join(mean_weights, id_columns, "inner").with_columns(weighted_actual)
