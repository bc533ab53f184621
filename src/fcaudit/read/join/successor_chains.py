"""The chains of products that the --successor column defines."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import polars as pl

from fcaudit.base import names
from fcaudit.base.errors import InputError, format_quoted_names
from fcaudit.data.labels import BLANK_LABEL, fold_labels
from fcaudit.data.tables import EncodedTable, KeyColumn
from fcaudit.read.normalize.encoding.dictionary import SUCCESSOR
from fcaudit.read.normalize.loading import LoadedTable
from fcaudit.read.parse.labels import normalize_labels
from fcaudit.read.parse.numbers import is_null_token
from fcaudit.read.sources.columns import Column

# These mean that a product has no successor, unless a product has that code.
NO_SUCCESSOR_LABELS = ("0", "none", "no")


class SuccessorChains(NamedTuple):
    """For each code of `key`: the last code of its chain, and the number of steps to that code."""

    key: KeyColumn
    last_codes: pl.Series
    distances: pl.Series


def find_product_columns(tables: Mapping[str, LoadedTable]) -> dict[Column, Column]:
    """Return, for the --successor column of each of `tables`, the id column whose codes it holds.

    Raises InputError if that id cannot be identified.
    """
    successor_name = names.normalize_name(tables["forecasts"].settings.successor or "")
    labels_by_name: dict[str, list[pl.Series]] = {}
    id_names = set()
    for table in tables.values():
        id_names |= {names.normalize_name(column.name) for column in table.roles.ids}
        for column in table.roles.ids + table.roles.attributes:
            labels = table.distinct_values[column.internal_name]
            labels_by_name.setdefault(names.normalize_name(column.name), []).append(labels)

    def collect_labels(name: str) -> pl.Series:
        labels = pl.concat(map(normalize_labels, labels_by_name[name]))
        return fold_labels(labels.filter(labels != BLANK_LABEL)).str.strip_chars_start("0").unique()

    product_columns = {}
    for table in tables.values():
        columns = {
            names.normalize_name(c.name): c for c in table.roles.ids + table.roles.attributes
        }
        successor = columns.pop(successor_name, None)
        if successor is None:
            continue
        successor_labels = collect_labels(successor_name)
        candidates = [name for name in columns if name in id_names]
        if len(candidates) > 1 and len(successor_labels):
            counts = {
                name: int(successor_labels.is_in(collect_labels(name).implode()).sum())
                for name in candidates
            }
            candidates = [name for name in candidates if counts[name] == max(counts.values())]
        if not candidates or (len(candidates) > 1 and len(successor_labels)):
            raise InputError(
                f"{table.name}: the --successor column '{successor.name}' does not hold the codes "
                "of exactly one id column.",
                "Write each successor as its product code, and list the successors as products.",
            )
        product_columns[successor] = columns[candidates[0]]
    return product_columns


def build_successor_chains(key: KeyColumn, tables: Sequence[EncodedTable]) -> SuccessorChains:
    """Return the chains of the products in `key`, from the SUCCESSOR columns of `tables`.

    Raises InputError for a cycle, and for a product with several successors.
    """
    links = _collect_links(key, tables)
    codes = pl.int_range(len(key.labels), dtype=pl.UInt32, eager=True)
    next_codes = codes.clone().scatter(links[key.column], links[SUCCESSOR])
    last_codes, distances = next_codes, (next_codes != codes).cast(pl.Int64)
    for _ in range(len(codes).bit_length()):  # Pointer jumping doubles the steps each time.
        distances = distances + distances.gather(last_codes)
        last_codes = last_codes.gather(last_codes)
    cyclic_codes = last_codes.filter(next_codes.gather(last_codes) != last_codes)
    if len(cyclic_codes):
        cycle = [cyclic_codes.sort()[0]]
        while len(cycle) == 1 or cycle[-1] != cycle[0]:
            cycle.append(next_codes[cycle[-1]])
        path = " -> ".join(f"'{label}'" for label in key.labels.gather(cycle))
        raise InputError(
            f"The --successor column has a cycle of {key.name} codes: {path}.",
            "Leave the successor of the current product empty.",
        )
    return SuccessorChains(key, last_codes, distances)


def _collect_links(key: KeyColumn, tables: Sequence[EncodedTable]) -> pl.DataFrame:
    """Return each replaced product of `key` once, with its SUCCESSOR."""
    product, successor = pl.col(key.column), pl.col(SUCCESSOR)
    pairs = pl.concat(
        table.frame.summarize([key.column, SUCCESSOR], {"rows": "len"}).select(
            product.cast(pl.UInt32), successor.cast(pl.UInt32)
        )
        for table in tables
        if table.has_column(SUCCESSOR)
    ).unique()
    is_blank = (key.labels == BLANK_LABEL) | is_null_token(key.labels)
    is_placeholder = key.labels.str.to_lowercase().is_in(NO_SUCCESSOR_LABELS)
    is_listed = successor.is_in(pairs[key.column].implode())
    links = pairs.filter(
        product != successor,
        ~pl.lit(is_blank).gather(successor),
        is_listed | ~pl.lit(is_placeholder).gather(successor),
    ).sort(key.column, SUCCESSOR)
    if len(conflicts := links.filter(product.is_duplicated())):
        code = conflicts[key.column][0]
        successors = key.labels.gather(conflicts.filter(product == code)[SUCCESSOR])
        raise InputError(
            f"{key.name} '{key.labels[code]}' has several successors: "
            f"{format_quoted_names(successors)}.",
            "Give each product one successor in the --successor column.",
        )
    # A status such as "discontinued" must not merge unrelated products.
    for code in links.filter(successor.is_duplicated() & ~is_listed)[SUCCESSOR].unique().sort():
        if not any(
            table.has_column(key.column) and table.frame.filter(product == code).get_first_row()
            for table in tables
        ):
            raise InputError(
                f"Several products have the successor '{key.labels[code]}', which is not a "
                f"{key.name} in any input.",
                "List it as a product, or leave those cells of the --successor column empty.",
            )
    return links
