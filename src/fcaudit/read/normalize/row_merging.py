"""Summing of rows that differed only in a dropped id, such as a replaced product's code."""

import polars as pl

from fcaudit.base import names
from fcaudit.data.columns import ACTUAL, ORIGIN, PERIOD_INDEX, STOCKOUT
from fcaudit.data.merging import RATE_COLUMNS
from fcaudit.data.tables import EncodedTable, get_partition_columns
from fcaudit.engine import PartitionedFrame
from fcaudit.read.normalize.assembly import EncodedInput, has_models_in_separate_sources
from fcaudit.read.normalize.duplicates import build_sum_aggregates
from fcaudit.read.normalize.layout import PIVOT_KEY
from fcaudit.read.normalize.stages import fill_unchanged_stages, list_stage_sources

COMPONENT, OCCURRENCE, TOTAL_ACTUAL = "component", "occurrence", "total actual"


def sum_components(table: EncodedTable, encoded_input: EncodedInput) -> PartitionedFrame:
    """Return the rows of `table`, read from `encoded_input`, summed over the column COMPONENT.

    Rows that repeat a key within one component stay separate, for --duplicates to handle. A null
    counts as zero beside a value, except in an unchanged stage. The highest component supplies the
    labels that are not keys.
    """
    schema, layout = table.frame.schema, encoded_input.layout
    loaded_table, settings = encoded_input.loaded_table, encoded_input.loaded_table.settings
    filtered_names = {names.normalize_name(condition.column) for condition in settings.conditions}
    label_columns = {
        key.column
        for key in table.attribute_keys
        if key.column == STOCKOUT or names.normalize_name(key.name) not in filtered_names
    }
    key_columns = [
        name
        for name, dtype in schema.items()
        if dtype != pl.Float64 and name != COMPONENT and name not in label_columns
    ]
    aggregates = build_sum_aggregates(schema, [*key_columns, COMPONENT], lambda _: True)
    for name in label_columns - {STOCKOUT}:
        aggregates[name] = pl.col(name).get(pl.col(COMPONENT).arg_max())
    for name in RATE_COLUMNS & layout.value_sources.keys():
        source = layout.value_sources[name]
        if source.pivot_code is not None:  # A price that is a key figure is averaged.
            is_rate = pl.col(PIVOT_KEY).first() == source.pivot_code
            mean = pl.col(source.column).fill_nan(None).mean()
            aggregates[source.column] = (
                pl.when(is_rate).then(mean).otherwise(aggregates[source.column])
            )
    target_columns = [key.column for key in table.keys if key.column in key_columns]
    target_columns += [PERIOD_INDEX, OCCURRENCE]
    has_repeated_actuals = ACTUAL in schema and (ORIGIN in schema or PIVOT_KEY in schema)
    output_columns = [name for name in schema if name != COMPONENT]
    stage_sources, is_split = [], False
    if settings.stages and loaded_table.purpose == "forecasts":
        stage_sources = list_stage_sources(table, layout, settings)
        is_split = has_models_in_separate_sources(loaded_table)
    forecast_key = [*(name for name in key_columns if name != PIVOT_KEY), COMPONENT]

    def sum_partition(partition: pl.LazyFrame) -> pl.DataFrame:
        # Counted from the end, so that each component's last duplicate is in the last merged row.
        occurrence = pl.col(COMPONENT).cum_count(reverse=True).over(*key_columns, COMPONENT)
        rows = fill_unchanged_stages(
            partition, stage_sources, forecast_key, is_split=is_split
        ).collect()
        if rows.select(*key_columns, COMPONENT).n_unique() == rows.height:
            occurrence = pl.lit(1, pl.UInt32)
        rows = rows.with_columns(occurrence.alias(OCCURRENCE))
        sums = rows.group_by(*key_columns, OCCURRENCE).agg(**aggregates)
        if has_repeated_actuals:
            sums = _complete_actuals(sums, rows, target_columns)
        return sums.sort(OCCURRENCE, descending=True).select(output_columns)

    return table.frame.partition_by(get_partition_columns(table)).map_partitions(sum_partition)


def _complete_actuals(
    sums: pl.DataFrame, rows: pl.DataFrame, target_columns: list[str]
) -> pl.DataFrame:
    """Give `sums` the actual of all components in `rows`, which an origin or model may not list."""
    actuals = rows.filter(pl.col(ACTUAL).is_not_nan())
    if ORIGIN in rows:
        actuals = actuals.sort(ORIGIN)
    totals = (
        actuals.unique([*target_columns, COMPONENT], keep="last")
        .group_by(target_columns)
        .agg(pl.col(ACTUAL).sum().alias(TOTAL_ACTUAL), pl.len())
        .filter(pl.col("len") > 1)
        .drop("len")
    )
    total = pl.when(pl.col(ACTUAL).is_not_null()).then(pl.coalesce(TOTAL_ACTUAL, ACTUAL))
    return sums.join(totals, target_columns, "left").with_columns(total.alias(ACTUAL))
