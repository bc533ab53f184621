"""Listing the distinct values of columns."""

from collections.abc import Sequence

import polars as pl

from fcaudit.engine import planner
from fcaudit.engine.encoding import COLUMN_DICTIONARY_NAMESPACE


def collect_distinct_values(
    rows: pl.LazyFrame, columns: Sequence[str], row_count: int
) -> dict[str, pl.Series]:
    """Return the distinct values of each of `columns` in about `row_count` `rows`, null too."""
    schema = rows.collect_schema()
    values = {
        name: _collect_dictionary(rows.select(name)).cast(schema[name])
        for name in columns
        if _has_column_dictionary(schema[name])
    }
    other_columns = [name for name in columns if name not in values]
    if other_columns and planner.should_sample_distinct_values(row_count):
        samples = rows.select(other_columns).head(planner.DISTINCT_SAMPLE_ROWS).collect()
        values |= {sample.name: _extend_sample(rows, sample) for sample in samples}
    else:
        values |= {name: _collect_unique(rows.select(name)) for name in other_columns}
    return {name: values[name] for name in columns}


def _has_column_dictionary(dtype: pl.DataType) -> bool:
    if not isinstance(dtype, pl.Categorical):
        return False
    return dtype.categories.namespace() == COLUMN_DICTIONARY_NAMESPACE


def _extend_sample(rows: pl.LazyFrame, sample: pl.Series) -> pl.Series:
    """Return the values of `sample`, and those of its column in `rows` that it lacks."""
    column = rows.select(sample.name)
    if planner.should_collapse_runs(sample):
        return _collect_unique(
            column.select(pl.first().rle().struct.field("value").alias(sample.name))
        )
    # Parquet can answer this filter from a row group's dictionary, without decoding its rows.
    sampled_values = sample.unique()
    is_sampled = pl.first().is_in(sampled_values.implode(), nulls_equal=True)
    return pl.concat([sampled_values, _collect_unique(column.filter(~is_sampled))])


def _collect_unique(column: pl.LazyFrame) -> pl.Series:
    ((name, dtype),) = column.collect_schema().items()
    if dtype != pl.String:
        return column.unique().collect().to_series()
    # Casting fills a new dictionary several times faster than `unique` hashes the text.
    # Polars discards a dictionary that no series uses, so this one must outlive the query.
    dictionary = pl.Series(dtype=pl.Categorical(pl.Categories.random()))
    return _collect_dictionary(column.select(pl.first().cast(dictionary.dtype))).alias(name)


def _collect_dictionary(column: pl.LazyFrame) -> pl.Series:
    (dtype,) = column.collect_schema().dtypes()
    assert isinstance(dtype, pl.Categorical)
    codes = pl.first().to_physical()
    # The maximum makes the query encode every value.
    summary = column.select(max_code=codes.max(), has_nulls=codes.has_nulls()).collect()
    labels = dtype.categories.to_series().drop_nulls()
    return labels.extend_constant(None, int(summary["has_nulls"].item()))
