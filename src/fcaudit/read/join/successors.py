"""Replacement of each product code by the last code of its --successor chain, in every table."""

from collections.abc import Mapping
from dataclasses import replace

import polars as pl

from fcaudit.base import names
from fcaudit.data.columns import PERIOD_INDEX, STOCKOUT
from fcaudit.data.merging import is_stock_column, sum_if_complete
from fcaudit.data.tables import EncodedTable, KeyColumn
from fcaudit.engine import Aggregate, KeyDomain, PartitionedFrame, map_values
from fcaudit.read.join.successor_chains import SuccessorChains, build_successor_chains
from fcaudit.read.normalize.assembly import EncodedInput
from fcaudit.read.normalize.encoding.dictionary import SUCCESSOR
from fcaudit.read.normalize.row_merging import COMPONENT, sum_components

# These ids never describe a product, even in a table where each product has only one value.
NON_PRODUCT_WORDS = frozenset(
    {"store", "shop", "location", "loc", "site", "plant", "warehouse", "dc", "depot", "branch"}
    | {"region", "market", "country", "customer", "account", "channel"}
)
LAST_CODE, DISTANCE = "last code", "distance"


def merge_successors(tables: Mapping[str, EncodedInput], key: KeyColumn) -> dict[str, EncodedInput]:
    """Return `tables` with each chain of the products in `key` as one product, under its last code.

    Labels that describe a product become those of the last code. Raises InputError as
    `build_successor_chains` does.
    """
    chains = build_successor_chains(key, [table.encoded_table for table in tables.values()])
    product_tables = {
        name: encoded_input
        for name, encoded_input in tables.items()
        if encoded_input.encoded_table.has_column(key.column)
    }
    label_columns = {
        other_key.column
        for encoded_input in product_tables.values()
        if encoded_input.loaded_table.purpose != "attributes"
        for other_key in encoded_input.encoded_table.keys
        if not names.has_any_token(other_key.name, NON_PRODUCT_WORDS)
    } - {key.column, SUCCESSOR, STOCKOUT}
    profiles = {
        name: _profile_products(encoded_input.encoded_table, chains, label_columns)
        for name, encoded_input in product_tables.items()
    }
    replacements = {key.column: _map_codes(key, chains.last_codes)}
    for column in sorted(label_columns):
        labels = _find_chain_labels(column, chains, list(profiles.values()))
        if labels is not None:
            replacements[column] = _map_codes(key, labels).fill_null(pl.col(column))

    merged_tables = dict(tables)
    id_columns = {key.column for table in tables.values() for key in table.encoded_table.id_keys}
    for name, encoded_input in product_tables.items():
        table = encoded_input.encoded_table
        frame = table.frame.select(pl.exclude(SUCCESSOR)).with_columns(
            pl.col(key.column).alias(COMPONENT),
            **{column: value for column, value in replacements.items() if table.has_column(column)},
        )
        attribute_keys = tuple(key for key in table.attribute_keys if key.column != SUCCESSOR)
        table = replace(table, frame=frame, attribute_keys=attribute_keys)
        if encoded_input.loaded_table.purpose == "attributes":
            frame = _select_newest_attributes(table, chains, id_columns)
        else:
            frame = _sum_overlapping_rows(table, encoded_input, chains, profiles[name])
        merged_tables[name] = replace(encoded_input, encoded_table=replace(table, frame=frame))
    return merged_tables


def _map_codes(key: KeyColumn, values: pl.Series, column: str | None = None) -> pl.Expr:
    """Return the item of `values` for each code of `key`, read from `column` if that is given."""
    codes = pl.int_range(len(key.labels), dtype=pl.UInt32, eager=True)
    return map_values(pl.col(column or key.column), codes, values)


def _profile_products(
    table: EncodedTable, chains: SuccessorChains, label_columns: set[str]
) -> pl.DataFrame:
    """Return each product's LAST_CODE and DISTANCE, and its range of periods and label codes."""
    product = chains.key.column
    terms: dict[str, pl.Expr] = {}
    aggregates: dict[str, Aggregate] = {}
    for column in (PERIOD_INDEX, *filter(table.has_column, label_columns)):
        terms |= {f"min {column}": pl.col(column), f"max {column}": pl.col(column)}
        aggregates |= {f"min {column}": "min", f"max {column}": "max"}
    domain = KeyDomain({product: (0, len(chains.key.labels))})
    profile = table.frame.select(product, **terms).summarize([product], aggregates, domain)
    return profile.with_columns(
        chains.last_codes.gather(profile[product]).alias(LAST_CODE),
        chains.distances.gather(profile[product]).alias(DISTANCE),
    )


def _find_chain_labels(
    column: str, chains: SuccessorChains, profiles: list[pl.DataFrame]
) -> pl.Series | None:
    """Return, by product code, the `column` of its chain's newest product; null outside chains.

    Returns None if a product in `profiles` has several values in `column`.
    """
    low, high = f"min {column}", f"max {column}"
    labels = pl.concat(
        profile.select(LAST_CODE, DISTANCE, pl.col(low, high).cast(pl.UInt32))
        for profile in profiles
        if low in profile
    )
    if (labels[low] != labels[high]).any():
        return None
    newest = (
        labels.filter(
            pl.col(LAST_CODE).is_in(chains.last_codes.filter(chains.distances > 0).implode())
        )
        .sort(DISTANCE, maintain_order=True)
        .unique(LAST_CODE, keep="first")
    )
    return chains.last_codes.replace_strict(
        newest[LAST_CODE], newest[low], default=None, return_dtype=pl.UInt32
    )


def _select_newest_attributes(
    table: EncodedTable, chains: SuccessorChains, id_columns: set[str]
) -> PartitionedFrame:
    """Return, for each key of the attributes `table`, the row of its chain's newest product.

    Its stock is the sum over the chain.
    """
    key_columns = [key.column for key in table.keys if key.column in id_columns]
    rank = _map_codes(chains.key, chains.distances, COMPONENT) * len(chains.key.labels)
    component = pl.col(COMPONENT)
    # Inside `over`, Polars would copy the lookup table of `rank` for each group.
    frame = table.frame.with_columns(component + rank).partition_by([chains.key.column])
    frame = frame.with_columns(
        sum_if_complete(pl.col(name).fill_nan(None), nulls_are_zero=True)
        .over(*key_columns, PERIOD_INDEX)
        .alias(name)
        for name in filter(is_stock_column, frame.schema)
    )
    newest_rows = frame.filter(component == component.min().over(*key_columns, PERIOD_INDEX))
    return newest_rows.select(pl.exclude(COMPONENT)).materialize()


def _sum_overlapping_rows(
    table: EncodedTable, encoded_input: EncodedInput, chains: SuccessorChains, profile: pl.DataFrame
) -> PartitionedFrame:
    """Sum the rows of `table` in the periods that several products of a chain have in `profile`."""
    overlaps = (
        profile.drop_nulls(f"min {PERIOD_INDEX}")
        .filter(pl.col(LAST_CODE).is_duplicated())
        .group_by(LAST_CODE)
        .agg(
            first=pl.col(f"min {PERIOD_INDEX}").bottom_k(2).max(),
            last=pl.col(f"max {PERIOD_INDEX}").top_k(2).min(),
        )
        .filter(pl.col("first") <= pl.col("last"))
    )
    if overlaps.is_empty():
        return table.frame.select(pl.exclude(COMPONENT))
    first_period, last_period = (
        _map_codes(
            chains.key,
            chains.last_codes.replace_strict(
                overlaps[LAST_CODE], overlaps[bound], default=default, return_dtype=pl.Int64
            ),
            COMPONENT,
        )
        for bound, default in (("first", 1), ("last", 0))
    )
    is_overlap = pl.col(PERIOD_INDEX).is_between(first_period, last_period).fill_null(False)
    # The newest product has the highest component.
    rank = pl.col(COMPONENT) - _map_codes(chains.key, chains.distances, COMPONENT) * len(
        chains.key.labels
    )
    overlapping_rows = table.frame.filter(is_overlap).with_columns(rank.alias(COMPONENT))
    sums = sum_components(replace(table, frame=overlapping_rows), encoded_input)
    other_rows = table.frame.filter(~is_overlap).select(pl.exclude(COMPONENT))
    frame = PartitionedFrame.concat_frames([other_rows, sums])
    return frame.with_row_count(table.frame.count_rows()).mark_reused(table.code_ranges)
