"""The distinct series of a table, and its counts of rows and duplicate rows."""

import polars as pl

from fcaudit.base.dataclass_conversion import convert_dataclass
from fcaudit.data.columns import ORIGIN, PERIOD_INDEX
from fcaudit.data.tables import DeduplicatedTable, EncodedTable, KeyColumn
from fcaudit.engine import KeyRanges, profile_keys


def index_series(table: EncodedTable) -> DeduplicatedTable:
    """Return `table`, whose rows are known to be unique, with its series and its row count."""
    return _profile_table(table, None)[0]


def index_series_and_count_duplicates(
    table: EncodedTable, pivot_key: KeyColumn | None = None
) -> tuple[DeduplicatedTable, int]:
    """Return `index_series(table)`, and how many rows repeat a primary key and `pivot_key`."""
    row_key_ranges = {}
    if table.origins:
        row_key_ranges[ORIGIN] = 0, table.origins.cardinality - 1
    if pivot_key:
        row_key_ranges[pivot_key.column] = 0, len(pivot_key.labels) - 1
    row_key_ranges[PERIOD_INDEX] = table.period_range
    return _profile_table(table, row_key_ranges)


def _profile_table(
    table: EncodedTable, row_key_ranges: KeyRanges | None
) -> tuple[DeduplicatedTable, int]:
    # A table without ids has one series, and an unnamed column gives `series` its one row.
    if not table.id_keys and not table.timeline:
        series, row_count, duplicate_count = pl.DataFrame({"": [0]}), table.frame.count_rows(), 0
    else:
        groups, row_count, duplicate_count = profile_keys(
            table.frame,
            {key.column: len(key.labels) for key in table.id_keys},
            {key.column: len(key.labels) for key in table.attribute_keys},
            row_key_ranges,
        )
        series = groups if groups.width else pl.DataFrame({"": [0] * min(row_count, 1)})
    frame = table.frame.with_row_count(row_count)
    indexed_table = convert_dataclass(
        table, DeduplicatedTable, frame=frame, series=series, row_count=row_count
    )
    return indexed_table, duplicate_count
