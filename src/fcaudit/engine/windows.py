"""Window functions over a partition that holds whole groups."""

from collections.abc import Callable, Mapping, Sequence

import polars as pl

from fcaudit.engine.keys import gather_or_null
from fcaudit.engine.previous_rows import PreviousRowFinder

# It maps the ordered values of one group to one value for each row.
WindowFunction = Callable[[pl.Expr], pl.Expr]


def get_previous_value(values: pl.Expr) -> pl.Expr:
    """Return the last non-null element of `values` before each row. This is a WindowFunction."""
    return values.shift().forward_fill()


def add_window_columns(
    rows: pl.DataFrame,
    columns: Mapping[str, tuple[str, WindowFunction]],
    keys: Sequence[str],
    order_by: Sequence[str],
) -> pl.LazyFrame:
    """Add each of `columns`, a function of a source column in groups of `keys` by `order_by`."""
    # With many small groups, Polars' `over` takes ten times as long as a lookup of the row.
    previous_sources = {
        name: source
        for name, (source, function) in columns.items()
        if function is get_previous_value
    }
    output_columns = [*rows.columns, *columns]
    rows = rows.with_columns(
        function(pl.col(source)).over(keys or pl.lit(0), order_by=order_by).alias(name)
        for name, (source, function) in columns.items()
        if name not in previous_sources
    )
    if not previous_sources:
        return rows.lazy()
    finder = PreviousRowFinder(rows, keys, order_by)
    index_columns: dict[str, pl.Series] = {}
    masks: list[pl.Series] = []
    lookups = {}
    for name, source in previous_sources.items():
        # Columns with nulls in the same rows have the same previous rows.
        has_value = rows[source].is_not_null()
        mask_index = next((i for i, mask in enumerate(masks) if mask.equals(has_value)), len(masks))
        index_name = f"previous row {mask_index}"
        if mask_index == len(masks):
            masks.append(has_value)
            index_columns[index_name] = finder.find_rows(has_value.rechunk())
        # No null is ever looked up.
        values = rows[source].fill_null(strategy="zero")
        lookups[name] = gather_or_null(values, pl.col(index_name))
    return rows.with_columns(**index_columns).lazy().with_columns(**lookups).select(output_columns)
