"""Rejection or merging of rows that have the same primary key."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace

import polars as pl

from fcaudit.base.errors import InputError, OptionChoice
from fcaudit.data.columns import ACTUAL, ORIGIN, PERIOD_INDEX, STOCKOUT, WEIGHT
from fcaudit.data.labels import BLANK_LABEL
from fcaudit.data.merging import (
    RATE_COLUMNS,
    compute_weighted_rate,
    is_stock_column,
    sum_if_complete,
)
from fcaudit.data.tables import (
    DeduplicatedTable,
    EncodedTable,
    KeyColumn,
    get_partition_columns,
    get_primary_key_columns,
)
from fcaudit.engine import CompositeKey
from fcaudit.read.normalize.series import index_series, index_series_and_count_duplicates
from fcaudit.settings.settings import Settings

# Returns the `hint` and `option_choices` of an InputError. It is called only if there is one.
DuplicateHintFactory = Callable[[], tuple[str, list[OptionChoice]]]

OCCURRENCE_COUNT = "occurrence_count"


def deduplicate_rows(
    table: EncodedTable,
    settings: Settings,
    build_hint: DuplicateHintFactory,
    pivot_key: KeyColumn | None = None,
) -> DeduplicatedTable:
    """Return `table` with one row per primary key and `pivot_key`, by `settings.duplicates`.

    Raises InputError, with the hint from `build_hint`, for duplicates if that option is not set.
    """
    indexed_table, duplicate_count = index_series_and_count_duplicates(table, pivot_key)
    if not duplicate_count:
        return indexed_table
    key_columns = get_primary_key_columns(indexed_table)
    if pivot_key:
        key_columns.append(pivot_key.column)
    if settings.duplicates is None:
        duplicate_row = _find_first_duplicate(indexed_table, key_columns)
        raise _build_duplicates_error(
            indexed_table, duplicate_row, pivot_key, duplicate_count, build_hint
        )
    aggregates = _build_merge_aggregates(indexed_table.frame.schema, key_columns, settings)
    merged = indexed_table.frame.partition_by(get_partition_columns(indexed_table)).pipe(
        lambda partition: partition.group_by(key_columns).agg(**aggregates)
    )
    exclusion_counts = indexed_table.exclusion_counts + Counter(duplicate=duplicate_count)
    return index_series(
        replace(indexed_table, frame=merged.materialize(), exclusion_counts=exclusion_counts)
    )


def _build_merge_aggregates(
    schema: pl.Schema, key_columns: list[str], settings: Settings
) -> dict[str, pl.Expr]:
    """Return the aggregate that merges duplicate rows, for each column not in `key_columns`."""
    if settings.duplicates == "last":
        return {name: pl.col(name).last() for name in schema if name not in key_columns}

    def are_nulls_zero(name: str) -> bool:
        return (settings.missing_actual if name == ACTUAL else settings.missing_forecast) == "zero"

    return build_sum_aggregates(schema, key_columns, are_nulls_zero)


def build_sum_aggregates(
    schema: pl.Schema, key_columns: list[str], are_nulls_zero: Callable[[str], bool]
) -> dict[str, pl.Expr]:
    """Return the aggregate that sums rows, for each column of `schema` not in `key_columns`.

    `are_nulls_zero` returns, for a column name, the `nulls_are_zero` of `sum_if_complete`.
    """
    aggregates = {name: pl.col(name).last() for name in schema if name not in key_columns}
    if STOCKOUT in aggregates:
        aggregates[STOCKOUT] = pl.col(STOCKOUT).max()
    for name in aggregates.keys() & RATE_COLUMNS:
        aggregates[name] = compute_weighted_rate(name, pl.col(ACTUAL if ACTUAL in schema else name))
    additive_columns = [
        name for name in aggregates if schema[name] == pl.Float64 and name not in RATE_COLUMNS
    ]
    for name in additive_columns:
        value = pl.col(name).fill_nan(None)
        if WEIGHT in aggregates and not is_stock_column(name):
            # Rescale, so that the merged weight times this sum equals the rows' total value.
            value = value * (pl.col(WEIGHT) / aggregates[WEIGHT]).fill_nan(1).fill_null(1)
        aggregates[name] = sum_if_complete(value, nulls_are_zero=are_nulls_zero(name))
    return aggregates


def _build_duplicates_error(
    table: EncodedTable,
    row: dict[str, int],
    pivot_key: KeyColumn | None,
    duplicate_count: int,
    build_hint: DuplicateHintFactory,
) -> InputError:
    description = table.describe_row(row)
    if pivot_key:
        description += f", model '{pivot_key.labels[row[pivot_key.column]]}'"
    hint, option_choices = build_hint()
    if any(key.labels[row[key.column]] == BLANK_LABEL for key in table.id_keys):
        hint = "Some ids are empty, as merged cells leave them: fill them in."
        option_choices = []
    return InputError(
        f"{table.name}: {description} appears {row[OCCURRENCE_COUNT]} times "
        f"({duplicate_count:,} duplicate {'row' if duplicate_count == 1 else 'rows'} in all).",
        hint,
        option_choices,
    )


def _find_first_duplicate(table: EncodedTable, key_columns: list[str]) -> dict[str, int]:
    """Return the smallest duplicated value of `key_columns`, with its OCCURRENCE_COUNT."""
    first_period, last_period = table.period_range
    cardinalities = dict.fromkeys(key_columns, 2**32)  # The default covers any UInt32 code.
    cardinalities |= {key.column: len(key.labels) for key in table.id_keys}
    cardinalities[PERIOD_INDEX] = last_period - first_period + 1
    if table.origins:
        cardinalities[ORIGIN] = table.origins.cardinality
    row_key = CompositeKey("row", cardinalities)
    partition_minima = (
        table.frame.with_columns(pl.col(PERIOD_INDEX) - first_period)
        .select(row_key.pack_codes())
        .group_by(row_key.names, {OCCURRENCE_COUNT: "len"})
        .filter(pl.col(OCCURRENCE_COUNT) > 1)
        .pipe(lambda partition: partition.bottom_k(1, by=row_key.names))
        .collect()
    )
    duplicates = partition_minima.sort(row_key.names).with_columns(row_key.unpack_codes())
    return duplicates.with_columns(pl.col(PERIOD_INDEX) + first_period).row(0, named=True)
