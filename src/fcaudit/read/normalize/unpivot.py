"""Unpivoting of wide tables, which have one column per period or per series."""

from collections.abc import Sequence
from functools import partial

import polars as pl

from fcaudit.engine import PartitionedFrame
from fcaudit.read.schema.period_columns import VALUE, WideColumns


def collect_distinct_header_labels(
    frames: Sequence[PartitionedFrame], wide_columns: WideColumns
) -> dict[str, pl.Series]:
    """Return the distinct values of the label columns that `unpivot_columns` adds to `frames`.

    They include null if a frame has rows but none of `wide_columns`.
    """
    indices_by_frame = [
        _get_column_indices(frame, wide_columns) for frame in frames if frame.count_rows()
    ]
    all_indices: list[int | None] = [
        index for indices in indices_by_frame for index in indices.values()
    ]
    if not all(indices_by_frame):
        all_indices.append(None)
    return {
        name: labels.gather(pl.Series(all_indices, dtype=pl.UInt32)).unique()
        for name, labels in _build_header_labels(wide_columns).items()
    }


def unpivot_columns(frame: PartitionedFrame, wide_columns: WideColumns) -> PartitionedFrame:
    """Return `frame` with one row per cell of `wide_columns`: its header's labels and its VALUE."""
    column_indices = _get_column_indices(frame, wide_columns)
    if not column_indices:
        return frame
    header_labels = _build_header_labels(wide_columns)
    unpivoted = frame.map_partitions(
        partial(_unpivot_partition, column_indices=column_indices, header_labels=header_labels)
    )
    return unpivoted.with_row_count(frame.count_rows() * len(column_indices))


def _build_header_labels(wide_columns: WideColumns) -> dict[str, pl.Series]:
    """Return each list in `wide_columns.labels` as an Enum series."""
    return {
        name: pl.Series(name, labels, pl.Enum(list(dict.fromkeys(filter(None, labels)))))
        for name, labels in wide_columns.labels.items()
    }


def _get_column_indices(frame: PartitionedFrame, wide_columns: WideColumns) -> dict[str, int]:
    """Return the index of each of `wide_columns` that `frame` has. A source may have only some."""
    schema = frame.schema
    return {
        column.internal_name: index
        for index, column in enumerate(wide_columns.columns)
        if column.internal_name in schema
    }


def _unpivot_partition(
    partition: pl.LazyFrame, column_indices: dict[str, int], header_labels: dict[str, pl.Series]
) -> pl.DataFrame:
    # Polars' `unpivot` would copy the id columns for every period, and store each label as text.
    rows = partition.collect().rechunk()
    id_columns = rows.drop(column_indices).get_columns()
    blocks = []
    for column, index in column_indices.items():
        label_columns = [
            labels.new_from_index(index, rows.height) for labels in header_labels.values()
        ]
        blocks.append(pl.DataFrame([*id_columns, *label_columns, rows[column].alias(VALUE)]))
    return pl.concat(blocks)
