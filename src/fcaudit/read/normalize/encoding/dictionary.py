"""Dictionary encoding of id and attribute labels, shared by all input tables."""

from collections.abc import Mapping, Sequence

import polars as pl

from fcaudit.base import names
from fcaudit.base.errors import InputError
from fcaudit.data.columns import STOCKOUT
from fcaudit.data.labels import BLANK_LABEL, UNKNOWN_LABEL
from fcaudit.data.tables import KeyColumn
from fcaudit.read.normalize.loading import LoadedTable
from fcaudit.read.parse import labels
from fcaudit.read.parse.numbers import is_null_token
from fcaudit.read.sources.columns import FALSE_WORDS, TRUE_WORDS, Column
from fcaudit.report.diagnostics import FoldedIds
lazy from fcaudit.read.normalize.encoding.spelling import unify_spellings

TableColumn = tuple[LoadedTable, Column]

SUCCESSOR = "successor"  # The column of successors, as codes of the product key.
SCIENTIFIC_NOTATION_PATTERN = r"^\d[.,]\d{1,5}E\+\d\d$"


class LabelDictionary:
    """The labels of each key over all `tables`, so that equal labels get equal codes.

    The column named `stockout_name` is parsed as booleans. Each successor column in
    `product_columns` gets the codes of its product column. Raises InputError for an invalid
    boolean, an id that was rounded to scientific notation, or an id with several possible matches.
    """

    def __init__(
        self,
        tables: Sequence[LoadedTable],
        stockout_name: str | None,
        product_columns: Mapping[Column, Column],
    ) -> None:
        self.folded_ids: dict[str, FoldedIds] = {}  # By id column.
        self._keys: dict[str, KeyColumn] = {}
        # By id() of the table and internal column name, with one entry per distinct value.
        self._normalized_labels: dict[tuple[int, str], pl.Series] = {}
        self._codes: dict[tuple[int, str], pl.Series] = {}
        self._stockout_name = names.normalize_name(stockout_name or "")
        columns_by_key: dict[str, list[TableColumn]] = {}
        for table in tables:
            for column in table.roles.ids + table.roles.attributes:
                columns_by_key.setdefault(_get_key_name(column), []).append((table, column))
        successor_names = {
            _get_key_name(successor): _get_key_name(product)
            for successor, product in product_columns.items()
        }
        for successor_name, product_name in successor_names.items():
            columns_by_key[product_name] += columns_by_key.pop(successor_name)
        for key_name, columns in columns_by_key.items():
            self._add_key(key_name, columns, include_unknown=len(tables) > 1)
        for successor, product in product_columns.items():
            key = KeyColumn(successor.name, SUCCESSOR, self.get_key(product).labels)
            self._keys[_get_key_name(successor)] = key

    def _add_key(self, key_name: str, columns: list[TableColumn], *, include_unknown: bool) -> None:
        labels_by_table = [_normalize_column_labels(table, column) for table, column in columns]
        if key_name == self._stockout_name:
            display_name = code_column = STOCKOUT
            reserved_labels = ["false", "true"]
            labels_by_table = [
                _normalize_booleans(text, table, column)
                for text, (table, column) in zip(labels_by_table, columns, strict=True)
            ]
        else:
            display_name = columns[0][1].name or "(unnamed)"
            code_column = f"k{len(self._keys)}"
            reserved_labels = [UNKNOWN_LABEL] if include_unknown else []
            labels_by_table = _align_leading_zeros(labels_by_table, columns)
            if len(columns) > 1 and any(column in table.roles.ids for table, column in columns):
                table_names = [table.name for table, _ in columns]
                labels_by_table, folded_ids = unify_spellings(
                    labels_by_table, table_names, display_name
                )
                if folded_ids:
                    self.folded_ids[display_name] = folded_ids
        key_labels, codes = labels.encode_labels(
            pl.concat([*labels_by_table, pl.Series(reserved_labels, dtype=pl.String)])
        )
        self._keys[key_name] = KeyColumn(display_name, code_column, key_labels)
        for text, (table, column) in zip(labels_by_table, columns, strict=True):
            self._normalized_labels[id(table), column.internal_name] = text
            self._codes[id(table), column.internal_name] = codes.head(len(text))
            codes = codes.slice(len(text))

    def get_key(self, column: Column) -> KeyColumn:
        """Return the key that `column` shares with the columns of that name in other tables."""
        return self._keys[_get_key_name(column)]

    def get_normalized_labels(self, table: LoadedTable, column: Column) -> pl.Series:
        """Return the normalized label of each distinct value of `column` in `table`."""
        return self._normalized_labels[id(table), column.internal_name]

    def encode_column(self, table: LoadedTable, column: Column) -> pl.Expr:
        """Return the codes of `column` in `table`, named as its key's column."""
        codes = self._codes[id(table), column.internal_name]
        encoded = table.map_distinct_values(column.internal_name, codes)
        return encoded.alias(self.get_key(column).column)


def _get_key_name(column: Column) -> str:
    return names.normalize_name(column.name) or column.internal_name


def _normalize_column_labels(table: LoadedTable, column: Column) -> pl.Series:
    text = labels.normalize_labels(table.distinct_values[column.internal_name])
    if column in table.roles.ids:
        _validate_ids_not_rounded(text, table, column)
    return text


def _align_leading_zeros(
    labels_by_table: list[pl.Series], columns: list[TableColumn]
) -> list[pl.Series]:
    """Restore the leading zeros of numeric and spreadsheet columns from the text columns."""
    is_numeric_by_table = [
        table.distinct_values[column.internal_name].dtype.is_numeric()
        or all(source.is_sheet for source in table.sources)
        for table, column in columns
    ]
    if all(is_numeric_by_table) or not any(is_numeric_by_table):
        return labels_by_table
    pairs = list(zip(labels_by_table, is_numeric_by_table, strict=True))
    text_labels = pl.concat([text for text, is_numeric in pairs if not is_numeric])
    return [
        labels.restore_leading_zeros(text, text_labels) if is_numeric else text
        for text, is_numeric in pairs
    ]


def _normalize_booleans(text: pl.Series, table: LoadedTable, column: Column) -> pl.Series:
    """Return "true" or "false" for each label in `text`. A missing value is false."""
    words = text.str.to_lowercase()
    numbers = text.cast(pl.Float64, strict=False).fill_nan(None)
    is_true = words.is_in(TRUE_WORDS) | (numbers > 0).fill_null(False)
    is_false = (
        words.is_in([*FALSE_WORDS, BLANK_LABEL])
        | is_null_token(words)
        | (numbers == 0).fill_null(False)
    )
    invalid_labels = text.filter(~is_true & ~is_false)
    if not invalid_labels.is_empty():
        raise InputError(
            f"{table.name}, column '{column.name}': '{invalid_labels.sort()[0]}' is neither true "
            "nor false.",
            "--stockout takes true and false, yes and no, or 1 and 0.",
        )
    return is_true.cast(pl.String)


def _validate_ids_not_rounded(text: pl.Series, table: LoadedTable, column: Column) -> None:
    """Reject ids such as 1.23457E+12, to which a spreadsheet rounds many different long ids."""
    rounded_ids = text.filter(text.str.contains(SCIENTIFIC_NOTATION_PATTERN))
    if not rounded_ids.is_empty():
        raise InputError(
            f"{table.name}, column '{column.name}': the id '{rounded_ids.sort()[0]}' has lost its "
            "last digits.",
            "Export it again, with that column formatted as text.",
        )
