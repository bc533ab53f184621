"""Pivoting of a long table to one column per model and quantile, and merging of its actuals."""

import math
from collections import Counter
from dataclasses import replace
from functools import partial

import polars as pl

from fcaudit.base.errors import InputError
from fcaudit.data.columns import ACTUAL, LAG, ORIGIN, PERIOD_INDEX
from fcaudit.data.labels import BLANK_LABEL
from fcaudit.data.tables import (
    DeduplicatedTable,
    EncodedTable,
    KeyColumn,
    Model,
    get_partition_columns,
    get_primary_key_columns,
)
from fcaudit.engine import CompositeKey, PartitionedFrame, collect_by_code
from fcaudit.read.normalize.duplicates import DuplicateHintFactory, deduplicate_rows
from fcaudit.read.normalize.layout import MEDIAN_SENTINEL_LEVEL, PIVOT_KEY, Layout, ValueSource
from fcaudit.read.normalize.reshaping.restatements import (
    ACTUAL_EQUALITY_TOLERANCE,
    get_target_columns,
)
from fcaudit.settings.settings import Settings

CONFLICTING_ACTUAL = "conflicting_actual"
MIN_ACTUAL = "min_actual"
PERIOD_OFFSET = "period_offset"


def pivot_long_table(
    table: EncodedTable, layout: Layout, settings: Settings, build_hint: DuplicateHintFactory
) -> DeduplicatedTable:
    """Return `table` with one row per primary key, and a column for each value source of `layout`.

    `table` has the columns of `project_layout_columns`. `settings` and `build_hint` are as in
    `deduplicate_rows`. Raises InputError for a value without a model, or for conflicting actuals.
    """
    pivot_key = layout.pivot_key
    assert pivot_key is not None
    value_sources = {
        name: source
        for name, source in layout.value_sources.items()
        if source.pivot_code is not None
    }
    _validate_model_labels(table, pivot_key, value_sources)
    long_table = deduplicate_rows(table, settings, build_hint, pivot_key)
    # Duplicates are reported in pivoted rows, each of which has one long row per pivot code.
    merged_count = long_table.exclusion_counts["duplicate"] - table.exclusion_counts["duplicate"]
    code_count = max(len({source.pivot_code for source in value_sources.values()}), 1)
    duplicate_count = math.ceil(merged_count / code_count)

    frame = _pivot_frame(long_table, pivot_key, value_sources)
    if row := frame.filter(pl.col(CONFLICTING_ACTUAL).is_not_null()).get_first_row():
        raise _build_conflicting_actuals_error(table, row, row[ACTUAL], row[CONFLICTING_ACTUAL])
    pivoted = replace(
        long_table,
        frame=frame.select(pl.exclude(CONFLICTING_ACTUAL)),
        exclusion_counts=table.exclusion_counts + Counter(duplicate=duplicate_count),
        row_count=frame.count_rows(),
    )
    if any(model.quantile_columns for model in pivoted.models):
        return _drop_empty_quantiles(pivoted)
    has_disjoint_models = (
        pivoted.row_count == long_table.row_count
        and len(pivoted.models) > 1
        and len(value_sources) == len(pivoted.models)
    )
    if has_disjoint_models and layout.plan_name:
        return _merge_disjoint_models(pivoted, layout.plan_name)
    return pivoted


def _pivot_frame(
    table: EncodedTable, pivot_key: KeyColumn, value_sources: dict[str, ValueSource]
) -> PartitionedFrame:
    """Return the primary key, the shared columns, `value_sources` and CONFLICTING_ACTUAL."""
    first_period, last_period = table.period_range
    cardinalities = {key.column: len(key.labels) for key in table.id_keys}
    cardinalities[PERIOD_OFFSET] = last_period - first_period + 1
    if table.origins:
        cardinalities[ORIGIN] = table.origins.cardinality
    row_key = CompositeKey("row", cardinalities)
    if table.id_keys or table.timeline:
        frame = table.frame.partition_by(get_partition_columns(table))
        offset = pl.col(PERIOD_INDEX) - first_period
    else:
        # Without a key, the rows of the models are matched by position, within one partition.
        frame = table.frame.with_columns(pl.lit(0).alias(PERIOD_OFFSET))
        frame = frame.partition_by([PERIOD_OFFSET])
        offset = pl.int_range(pl.len()).over(PIVOT_KEY)
    primary_key = get_primary_key_columns(table)
    value_columns = {source.column for source in value_sources.values()}
    shared_columns = [
        name for name in table.frame.schema if name not in {*primary_key, PIVOT_KEY, *value_columns}
    ]
    pivot_partition = partial(
        _pivot_partition,
        key_columns=row_key.names,
        shared_columns=shared_columns,
        value_sources=value_sources,
        code_count=len(pivot_key.labels),
    )
    return (
        frame.with_columns(offset.alias(PERIOD_OFFSET))
        .select(*row_key.pack_codes(), PIVOT_KEY, *shared_columns, *value_columns)
        .map_partitions(pivot_partition)
        .with_columns(row_key.unpack_codes())
        .with_columns(
            (pl.col(PERIOD_OFFSET) + first_period).alias(PERIOD_INDEX),
            *(pl.col(key.column).cast(pl.UInt32) for key in table.id_keys),
        )
        .select(*primary_key, *shared_columns, *value_sources, CONFLICTING_ACTUAL)
    )


def _pivot_partition(
    partition: pl.LazyFrame,
    key_columns: list[str],
    shared_columns: list[str],
    value_sources: dict[str, ValueSource],
    code_count: int,
) -> pl.DataFrame:
    blocks = collect_by_code(partition, PIVOT_KEY, code_count)
    first_block = next(iter(blocks.values()), pl.DataFrame(schema=partition.collect_schema()))
    keys = first_block.select(key_columns)
    # Most files list the same keys in the same order for every model, and need no join.
    if not all(block[key.name].equals(key) for block in blocks.values() for key in keys):
        all_keys = pl.concat(block.lazy().select(key_columns) for block in blocks.values())
        keys = all_keys.unique().collect()
        blocks = {
            code: keys.join(block, key_columns, "left", maintain_order="left")
            for code, block in blocks.items()
        }
    aligned_blocks = list(blocks.values()) or [first_block]
    columns = {
        name: _coalesce_series([block[name] for block in aligned_blocks]) for name in shared_columns
    }
    nulls = pl.repeat(None, keys.height, dtype=pl.Float64, eager=True)
    for name, source in value_sources.items():
        block = None if source.pivot_code is None else blocks.get(source.pivot_code)
        columns[name] = nulls if block is None else block[source.column]
    conflicts = nulls
    if ACTUAL in shared_columns:
        for block in aligned_blocks:
            actual = columns[ACTUAL]
            if not actual.equals(block[ACTUAL]):
                block_actual = block[ACTUAL].fill_nan(None)
                differs = (block_actual - actual).abs() > ACTUAL_EQUALITY_TOLERANCE * actual.abs()
                conflicts = block_actual.zip_with(differs.fill_null(False), conflicts)
    return pl.DataFrame({**keys.to_dict(), **columns, CONFLICTING_ACTUAL: conflicts})


def _coalesce_series(candidates: list[pl.Series]) -> pl.Series:
    """Return, for each row, the first of `candidates` that is neither null nor NaN."""

    def replace_nan(values: pl.Series) -> pl.Series:
        return values.fill_nan(None) if values.dtype.is_float() else values

    result = replace_nan(candidates[0])
    for candidate in candidates[1:]:
        if not result.has_nulls():
            break
        result = result.fill_null(replace_nan(candidate))
    return result


def _merge_disjoint_models(table: DeduplicatedTable, name: str) -> DeduplicatedTable:
    """Merge models that never share a row: their labels only name the method used for each row."""
    columns = table.forecast_columns
    frame = table.frame.with_columns(pl.coalesce(columns)).select(pl.exclude(columns[1:]))
    return replace(table, frame=frame, models=(Model(name, columns[0]),))


def _validate_model_labels(
    table: EncodedTable, pivot_key: KeyColumn, value_sources: dict[str, ValueSource]
) -> None:
    """Raise InputError if a row with a blank model label has a value."""
    labels = pivot_key.labels
    is_blank = (labels == BLANK_LABEL) | labels.str.starts_with(f"{BLANK_LABEL} at ")
    if not is_blank.any() or not value_sources:
        return
    has_blank_label = pl.col(PIVOT_KEY).is_in(is_blank.arg_true().implode())
    has_value = pl.any_horizontal(
        pl.col(source.column).is_finite() for source in set(value_sources.values())
    )
    if row := table.frame.filter(has_blank_label & has_value).get_first_row():
        raise InputError(
            f"{table.name}: a value for {table.describe_row(row)} has no model name.",
            "Fill in the --model column on every row.",
        )


def _build_conflicting_actuals_error(
    table: EncodedTable, row: dict[str, int], actual: float, other_actual: float
) -> InputError:
    low, high = sorted((actual, other_actual))
    return InputError(
        f"{table.name}: {table.describe_row(row)} has two actuals, {low:.12g} and {high:.12g}.",
        "Every model must be scored against the same actual. Correct the file, give the actuals "
        "with --actuals-from, or if a column tells the rows apart, name it with --id.",
    )


def _drop_empty_quantiles(table: DeduplicatedTable) -> DeduplicatedTable:
    """Remove all-null columns from each model, which need not have every level or a point."""
    value_counts = table.frame.select(pl.col(table.forecast_columns).count()).collect().sum()
    models = []
    for model in table.models:
        quantile_columns = {
            level: column
            for level, column in model.quantile_columns.items()
            if value_counts[column][0]
        }
        point_column = model.point_column
        if median_column := quantile_columns.pop(MEDIAN_SENTINEL_LEVEL, None):
            quantile_columns = dict(sorted(({0.5: median_column} | quantile_columns).items()))
            # The median takes precedence over a mean, because it minimizes the absolute error.
            point_column = quantile_columns[0.5]
        if not point_column or (quantile_columns and not value_counts[point_column][0]):
            point_column = quantile_columns.get(0.5)
        if point_column or quantile_columns:
            model = Model(model.name, point_column, quantile_columns)
        models.append(model)
    return replace(table, models=tuple(models))


def merge_repeated_actuals(table: EncodedTable) -> EncodedTable:
    """Return one row per series and period of `table`, which has each at only one origin.

    An actual may repeat for several output types. Raises InputError if those copies differ.
    """
    key_columns = get_target_columns(table)
    value_columns = [
        name for name in table.frame.schema if name not in (*key_columns, ORIGIN, LAG, PIVOT_KEY)
    ]
    actual = pl.col(ACTUAL)
    frame = (
        table.frame.with_columns(actual.fill_nan(None), actual.alias(MIN_ACTUAL))
        .group_by(key_columns, {MIN_ACTUAL: "min", **dict.fromkeys(value_columns, "max")})
        .materialize()
    )
    table = replace(table, frame=frame.select(*key_columns, *value_columns), origins=None)
    has_conflict = actual - pl.col(MIN_ACTUAL) > ACTUAL_EQUALITY_TOLERANCE * actual.abs()
    if row := frame.filter(has_conflict).get_first_row():
        raise _build_conflicting_actuals_error(table, row, row[MIN_ACTUAL], row[ACTUAL])
    return table
