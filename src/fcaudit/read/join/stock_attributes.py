"""Stock in an --attributes table. Unlike a price, it is additive, so a join must not repeat it."""

import shlex

import polars as pl

from fcaudit.base.errors import InputError, format_quoted_names
from fcaudit.data.columns import ORIGIN, PERIOD_INDEX
from fcaudit.data.tables import EncodedTable, KeyColumn
from fcaudit.engine import PartitionedFrame
from fcaudit.read.normalize.assembly import EncodedInput
from fcaudit.read.normalize.factors import build_scope_predicate
from fcaudit.read.normalize.layout import PIVOT_KEY


def validate_one_series_per_key(
    encoded_input: EncodedInput, join_keys: list[KeyColumn], attributes_name: str
) -> None:
    """Raise InputError if several series of `encoded_input` have equal `join_keys` in one period.

    Each of them would get the whole stock that the table `attributes_name` lists for those keys.
    """
    table = encoded_input.encoded_table
    other_ids = [key for key in table.id_keys if key not in join_keys]
    if not other_ids:
        return
    rows = table.frame.filter(build_scope_predicate(encoded_input, include_periods=False))
    row_key = _list_row_key_columns(table, join_keys)
    splitting_names = []
    for key in other_ids:
        ranges = rows.select(*row_key, low=pl.col(key.column), high=pl.col(key.column)).group_by(
            row_key, {"low": "min", "high": "max"}
        )
        if ranges.filter(pl.col("low") != pl.col("high")).get_first_row():
            splitting_names.append(key.name)
    if not splitting_names:
        return
    names = format_quoted_names(splitting_names)
    problem = (
        f"{table.name} is split by {names}, and the stock in {attributes_name} is not, so each "
        "part would get the whole stock."
    )
    hint = f"Add {names} to {attributes_name}"
    id_names = [key.name for key in join_keys if key in table.id_keys]
    if encoded_input.loaded_table.purpose != "forecasts" or not id_names:
        raise InputError(problem, f"{hint}.")
    arguments = " ".join(f"--id {shlex.quote(name)}" for name in id_names)
    raise InputError(
        problem,
        f"{hint}, or sum the parts with {arguments} --duplicates sum.",
        [{"id": id_names, "duplicates": "sum"}],
    )


def divide_among_duplicates(
    table: EncodedTable, frame: PartitionedFrame, stock_columns: list[str]
) -> PartitionedFrame:
    """Return `frame`, the rows of `table`, with `stock_columns` divided among duplicate rows.

    --duplicates sum then restores the stock.
    """
    row_key = _list_row_key_columns(table, list(table.id_keys))
    frame = frame.partition_by(row_key).with_columns(pl.col(stock_columns) / pl.len().over(row_key))
    return frame.materialize()


def _list_row_key_columns(table: EncodedTable, keys: list[KeyColumn]) -> list[str]:
    other_columns = filter(table.has_column, (PERIOD_INDEX, ORIGIN, PIVOT_KEY))
    return [*(key.column for key in keys), *other_columns]
