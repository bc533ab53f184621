"""Collecting a table with dictionary-encoded text, which takes 1 to 4 bytes a value and not 16."""

from collections.abc import Sequence

import polars as pl

from fcaudit.engine.keys import gather_by_index

# Each dictionary in this namespace was built from one column.
COLUMN_DICTIONARY_NAMESPACE = "fcaudit"
RUN_COLUMN = "run"


def collect_encoded(
    rows: pl.LazyFrame, run_length_columns: Sequence[str], *, read_all_columns: bool
) -> pl.DataFrame:
    """Collect `rows`, with text as categories.

    The text in `run_length_columns` is looked up once for each run of equal values. With
    `read_all_columns`, the scan also parses the columns that `rows` does not select.
    """
    schema = rows.collect_schema()
    text_columns = [name for name, dtype in schema.items() if dtype == pl.String]
    run_columns = [name for name in text_columns if name in run_length_columns]
    encoded_columns = [
        pl.col(name).cast(_create_dictionary_type())
        for name in text_columns
        if name not in run_columns
    ]
    flags = pl.QueryOptFlags(
        projection_pushdown=not read_all_columns, predicate_pushdown=not run_columns
    )
    if not run_columns:
        return rows.with_columns(encoded_columns).collect(optimizations=flags)
    # Comparing text with the previous row takes a sixth of the time of a dictionary lookup.
    differs = pl.col(run_columns) != pl.col(run_columns).shift()
    marked = rows.with_columns(pl.any_horizontal(differs).fill_null(True).alias(RUN_COLUMN)).cache()
    run_starts = marked.filter(RUN_COLUMN).select(
        pl.col(name).cast(_create_dictionary_type()) for name in run_columns
    )
    table, run_values = pl.collect_all(
        [marked.drop(run_columns).with_columns(encoded_columns), run_starts], optimizations=flags
    )
    decoded_columns = {
        name: gather_by_index(_sort_dictionary(run_values[name]).rechunk(), pl.col(RUN_COLUMN))
        for name in run_columns
    }
    with_run_index = table.lazy().with_columns(pl.col(RUN_COLUMN).cum_sum() - 1)
    return with_run_index.with_columns(**decoded_columns).select(schema.names()).collect()


def _create_dictionary_type(physical_type: type[pl.DataType] = pl.UInt32) -> pl.Categorical:
    return pl.Categorical(pl.Categories.random(COLUMN_DICTIONARY_NAMESPACE, physical_type))


def _sort_dictionary(values: pl.Series) -> pl.Series:
    """Recode `values` with narrow codes in text order, which later rarely need another mapping."""
    labels = values.unique().cast(pl.String).sort()
    physical_type: type[pl.DataType] = pl.UInt32
    if len(labels) < 2**8 - 1:
        physical_type = pl.UInt8
    elif len(labels) < 2**16 - 1:
        physical_type = pl.UInt16
    # Polars discards a dictionary that no series uses, so this one must outlive the cast.
    dictionary = labels.cast(_create_dictionary_type(physical_type))
    return values.cast(pl.String).cast(dictionary.dtype)
