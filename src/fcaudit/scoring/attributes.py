"""Series attributes: the columns, other than a grain's keys, that are constant in each series."""

from typing import NamedTuple

import polars as pl

from fcaudit.base import names
from fcaudit.data.dataset import Dataset
from fcaudit.data.tables import KeyColumn, ValidatedTable
from fcaudit.scoring.grain import Grain
from fcaudit.scoring.points import build_series_key

DESCRIPTION_KEYWORDS = frozenset({"description", "desc", "descr", "name", "title"})


class SeriesAttributes(NamedTuple):
    """The attribute columns (`keys`) of a grain, and their values for each series (`table`)."""

    keys: list[KeyColumn]
    table: pl.DataFrame  # The packed series key, and a column of codes for each of `keys`.

    @property
    def description_key(self) -> KeyColumn | None:
        """Of the attributes named like a description, the one with the most labels, or None."""
        candidates = (
            key for key in self.keys if names.has_any_token(key.name, DESCRIPTION_KEYWORDS)
        )
        return max(candidates, key=lambda key: len(key.labels), default=None)


def collect_series_attributes(
    dataset: Dataset, rows: ValidatedTable, grain: Grain
) -> SeriesAttributes:
    """Return the columns that have one value for each series of `grain`, in `rows` or `dataset`."""
    grain_columns = [key.column for key in grain.keys]
    if not grain_columns or not set(grain_columns) <= set(rows.series.columns):
        return SeriesAttributes([], pl.DataFrame())
    series, candidate_keys = _join_attribute_table(dataset, rows)
    series_count = series.select(grain_columns).n_unique()

    def is_constant_in_series(column: str) -> bool:
        if series_count == series.height:
            return True
        return series.select(*grain_columns, column).n_unique() == series_count

    keys = [
        key
        for key in candidate_keys
        if key.column in series
        and key.column not in grain_columns
        and is_constant_in_series(key.column)
    ]
    table = series.unique(grain_columns).select(
        *build_series_key(grain).pack_codes(), *(key.column for key in keys)
    )
    return SeriesAttributes(keys, table)


def _join_attribute_table(
    dataset: Dataset, rows: ValidatedTable
) -> tuple[pl.DataFrame, list[KeyColumn]]:
    """Return the input's series and keys, joined with the --attributes whose ids are unique."""
    series, keys = rows.series, list(rows.keys)
    for attributes in dataset.attributes:
        join_columns = [key.column for key in rows.id_keys if attributes.has_column(key.column)]
        if not join_columns:
            continue
        extra_keys = [key for key in attributes.keys if key not in keys]
        extra_columns = [key.column for key in extra_keys]
        values = attributes.frame.select(*join_columns, *extra_columns).collect()
        if values.select(join_columns).is_unique().all():
            series = series.join(values, join_columns, "left")
            keys += extra_keys
    return series, keys
