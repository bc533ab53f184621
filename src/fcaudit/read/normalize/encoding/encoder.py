"""Encoding of the labels, periods, origins and lags of one table as integers."""

from collections import Counter

import polars as pl

from fcaudit.data.columns import PERIOD_INDEX
from fcaudit.data.tables import EncodedTable
from fcaudit.data.timeline import (
    Timeline,
)
from fcaudit.engine import PartitionedFrame
from fcaudit.read.normalize.encoding.dictionary import LabelDictionary
from fcaudit.read.normalize.encoding.origins import add_origin_and_lag_columns
from fcaudit.read.normalize.encoding.periods import TablePeriods
from fcaudit.read.normalize.encoding.totals import detect_total_rows
from fcaudit.read.normalize.loading import LoadedTable
from fcaudit.read.parse import labels
from fcaudit.read.schema.period_columns import PERIOD

IS_TOTAL = "is_total"
IS_UNSUPPORTED_OUTPUT_TYPE = "is_unsupported_output_type"


def detect_unsupported_output_rows(table: LoadedTable) -> pl.Expr | None:
    """Return a predicate for the sample and probability rows of a forecast hub's `table`.

    They are neither quantiles nor point forecasts. Returns None if `table` has no such rows.
    """
    if table.roles.output_type is None:
        return None
    column = table.roles.output_type.internal_name
    output_types = labels.normalize_labels(table.distinct_values[column]).str.to_lowercase()
    is_unsupported = output_types.is_in(["pmf", "cdf", "sample"])
    return table.map_distinct_values(column, is_unsupported) if is_unsupported.any() else None


def encode_table(
    table: LoadedTable,
    dictionary: LabelDictionary,
    timeline: Timeline | None,
    table_periods: TablePeriods,
) -> EncodedTable:
    """Return `table` with code columns and exclusion flags added. The result has no models.

    Labels are encoded by `dictionary`, and `table_periods` by `timeline`. Raises InputError for
    invalid origins or lags.
    """
    roles = table.roles
    frame = table.frame.with_columns(
        dictionary.encode_column(table, column) for column in roles.ids + roles.attributes
    )
    period_index = pl.lit(0, pl.Int64)
    if timeline and table_periods.periods:
        period_indices = timeline.get_period_indices(table_periods.periods)
        period_index = table.map_distinct_values(PERIOD, period_indices)
    frame = frame.with_columns(period_index.alias(PERIOD_INDEX))
    frame, origins = add_origin_and_lag_columns(frame, table, timeline, table_periods.origins)
    return EncodedTable(
        frame=_add_exclusion_flags(frame, table, dictionary),
        name=table.name,
        id_keys=tuple(map(dictionary.get_key, roles.ids)),
        attribute_keys=tuple(map(dictionary.get_key, roles.attributes)),
        timeline=timeline,
        origins=origins,
        models=(),
        exclusion_counts=Counter(),
        undated_totals={},
    )


def _add_exclusion_flags(
    frame: PartitionedFrame, table: LoadedTable, dictionary: LabelDictionary
) -> PartitionedFrame:
    """Add IS_TOTAL and IS_UNSUPPORTED_OUTPUT_TYPE, each only if it can be true for some row."""
    roles = table.roles
    labels_by_column = {
        column.internal_name: dictionary.get_normalized_labels(table, column)
        for column in roles.ids + roles.subtotal_columns
    }
    if roles.model:
        labels_by_column[roles.model.internal_name] = labels.normalize_labels(
            table.distinct_values[roles.model.internal_name]
        )
    is_total = detect_total_rows(table, labels_by_column)
    if is_total is not None:
        frame = frame.with_columns(is_total.alias(IS_TOTAL))
    is_unsupported = detect_unsupported_output_rows(table)
    if is_unsupported is not None:
        frame = frame.with_columns(is_unsupported.alias(IS_UNSUPPORTED_OUTPUT_TYPE))
    return frame
