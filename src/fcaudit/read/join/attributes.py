"""The join of the --attributes tables, which add dimensions and measures by id and by period."""

from collections.abc import Mapping
from dataclasses import replace

import polars as pl

from fcaudit.base import names
from fcaudit.base.errors import InputError, format_quoted_names
from fcaudit.data.columns import PERIOD_INDEX
from fcaudit.data.merging import is_stock_column
from fcaudit.data.tables import EncodedTable, KeyColumn, get_unknown_code
from fcaudit.read.join.errors import UnmatchedIdError
from fcaudit.read.join.secondary_tables import list_joined_purposes
from fcaudit.read.normalize.assembly import EncodedInput
from fcaudit.read.normalize.encoding.dictionary import SUCCESSOR
from fcaudit.read.schema.attribute_roles import select_attribute_columns
from fcaudit.settings.requested_columns import FACTOR_OPTIONS
lazy from fcaudit.data.calendar import Calendar
lazy from fcaudit.read.join import attribute_periods, stock_attributes

DATA_PURPOSES = ("forecasts", "actuals", "history")


class AttributeTable:
    """The rows of `attributes` in memory, with the columns that `tables` or the options need."""

    def __init__(
        self,
        attributes: EncodedInput,
        tables: Mapping[str, EncodedInput],
        calendar: Calendar | None,
    ) -> None:
        loaded_tables = [encoded_input.loaded_table for encoded_input in tables.values()]
        columns = select_attribute_columns(attributes.loaded_table, loaded_tables)
        key_names = {names.normalize_name(column.name) for column in columns}
        self._table = table = attributes.encoded_table
        self._settings, self._calendar = attributes.loaded_table.settings, calendar
        self._keys = [
            key
            for key in table.keys
            if names.normalize_name(key.name) in key_names and key.column != SUCCESSOR
        ]
        self._measures = list(attributes.layout.value_sources)
        self.has_ids = any(
            table.has_column(key.column)
            for encoded_input in tables.values()
            for key in encoded_input.encoded_table.id_keys
        )
        self._frame = table.frame.select(
            *(key.column for key in self._keys), *self._measures, PERIOD_INDEX
        ).collect()

    def find_join_error(self, table: EncodedTable) -> InputError | None:
        """Return the reason why the attributes cannot be joined to `table`, or None if they can."""
        name, keys = self._table.name, self._get_join_keys(table)
        if self._table.timeline and not table.timeline:
            return InputError(
                f"{name} has periods, and {table.name} has none.", "Name that column with --date."
            )
        if not keys and (self.has_ids or not self._table.timeline):
            id_names = format_quoted_names(key.name for key in table.id_keys)
            return UnmatchedIdError(
                f"{name} shares no id column with {table.name}.",
                f"Give the --attributes table one of {id_names}.",
            )
        lookup = self._build_lookup(table)
        codes = lookup.select(self._list_join_columns(keys))
        duplicates = codes.filter(codes.is_duplicated()).sort(codes.columns)
        if duplicates.is_empty():
            return None
        row = replace(table, id_keys=tuple(keys)).describe_row(duplicates.row(0, named=True))
        return UnmatchedIdError(
            f"{name} lists {row} more than once, so joining it would multiply rows.",
            "Keep one row for each in the --attributes table.",
        )

    def join_onto_table(self, target: EncodedInput, excluded_columns: set[str]) -> EncodedTable:
        """Return the table of `target` with the attributes' columns, except `excluded_columns`.

        In a column that it has from another attributes table, only missing values are filled.
        Raises InputError if several series would get the same stock.
        """
        table = target.encoded_table
        join_keys = self._get_join_keys(table)
        join_columns = self._list_join_columns(join_keys)
        columns = sorted(self.columns - excluded_columns - set(join_columns))
        if not columns:
            return table
        keys = {key.column: key for key in self._keys if key.column in columns}
        aliases = {column: f"joined {column}" for column in columns}
        values = {}
        for column, alias in aliases.items():
            value = pl.col(alias)
            is_missing = pl.col(column).fill_nan(None).is_null()
            if column in keys:
                value = value.fill_null(get_unknown_code(keys[column]))
                is_missing = pl.col(column) == get_unknown_code(keys[column])
            if table.has_column(column):
                value = pl.when(is_missing).then(value).otherwise(column)
            values[column] = value
        lookup = self._build_lookup(table).select(*join_columns, *columns).rename(aliases)
        frame = table.frame.join(lookup, join_columns)
        if stock_aliases := [aliases[column] for column in filter(is_stock_column, columns)]:
            stock_attributes.validate_one_series_per_key(target, join_keys, self._table.name)
            if self._settings.duplicates == "sum":
                frame = stock_attributes.divide_among_duplicates(table, frame, stock_aliases)
        frame = frame.with_columns(**values)
        new_keys = [key for key in keys.values() if not table.has_column(key.column)]
        return replace(
            table,
            frame=frame.select(pl.exclude(list(aliases.values()))),
            attribute_keys=(*table.attribute_keys, *new_keys),
        )

    @property
    def columns(self) -> set[str]:
        """The key columns and measures that a join can add."""
        return {key.column for key in self._keys} | set(self._measures)

    def _get_join_keys(self, table: EncodedTable) -> list[KeyColumn]:
        """Return the ids shared with `table`, and its other shared keys if those do not suffice."""
        ids = [key for key in table.id_keys if key.column in self._frame]
        if ids and self._frame.select(self._list_join_columns(ids)).is_unique().all():
            return ids
        return [key for key in table.keys if key.column in self._frame]

    def _list_join_columns(self, keys: list[KeyColumn]) -> list[str]:
        columns = [key.column for key in keys]
        return [*columns, PERIOD_INDEX] if self._table.timeline else columns

    def _build_lookup(self, table: EncodedTable) -> pl.DataFrame:
        """Return the rows, with PERIOD_INDEX on the timeline of `table` if they have periods."""
        if not self._table.timeline:
            return self._frame
        periods = attribute_periods.map_attribute_periods(
            self._table, table, self._settings, self._calendar
        )
        source_period = attribute_periods.ATTRIBUTE_PERIOD
        rows = self._frame.rename({PERIOD_INDEX: source_period}).join(periods, source_period)
        # Several days of one week may give it the same values.
        return rows.drop(source_period).unique()


def join_attributes(
    tables: Mapping[str, EncodedInput], calendar: Calendar | None
) -> dict[str, EncodedInput]:
    """Return `tables` with each attributes table joined to the other tables that need it.

    `calendar` dates fiscal periods. Raises InputError if an attributes table can be joined to
    neither the forecasts nor the actuals.
    """
    pending = [
        AttributeTable(encoded_input, tables, calendar)
        for encoded_input in tables.values()
        if encoded_input.loaded_table.purpose == "attributes"
    ]
    joined_tables = dict(tables)
    # A table may be keyed by a column that another table adds, such as a category.
    pending.sort(key=lambda attributes: not attributes.has_ids)
    while pending:
        for attributes in pending:
            purposes = [
                purpose
                for purpose in DATA_PURPOSES
                if purpose in tables
                and not attributes.find_join_error(joined_tables[purpose].encoded_table)
            ]
            if {"forecasts", *list_joined_purposes(tables)}.intersection(purposes):
                break
        else:
            error = pending[0].find_join_error(joined_tables["forecasts"].encoded_table)
            assert error is not None
            raise error
        pending.remove(attributes)
        for purpose in purposes:
            excluded_columns = _get_excluded_columns(tables, purpose, purposes, attributes)
            table = attributes.join_onto_table(joined_tables[purpose], excluded_columns)
            joined_tables[purpose] = replace(tables[purpose], encoded_table=table)
    return joined_tables


def _get_excluded_columns(
    tables: Mapping[str, EncodedInput],
    purpose: str,
    joinable_purposes: list[str],
    attributes: AttributeTable,
) -> set[str]:
    """Return the columns of `attributes` not to add to `tables[purpose]`."""
    forecasts, table = tables["forecasts"].encoded_table, tables[purpose].encoded_table
    excluded_columns = {
        name
        for other_purpose in ("forecasts", "actuals")
        if other_purpose in tables
        for name in tables[other_purpose].layout.value_sources
    }
    # The sum over an id that the forecasts lack, such as a customer, would multiply the stock.
    is_summed = not all(forecasts.has_column(key.column) for key in table.id_keys)
    if purpose == "history" or (is_summed and "forecasts" in joinable_purposes):
        excluded_columns |= set(filter(is_stock_column, attributes.columns))
    if purpose != "forecasts" and "forecasts" in joinable_purposes:
        excluded_columns |= {key.column for key in forecasts.attribute_keys}
        has_all_ids = all(table.has_column(key.column) for key in forecasts.id_keys)
        # The history takes its labels and prices from the scored series. Its factor may be in a
        # table that is keyed by one of these labels.
        if purpose not in list_joined_purposes(tables) and has_all_ids:
            needs_labels = isinstance(tables[purpose].loaded_table.settings.actual_factor, str)
            label_columns = {
                key.column for other in tables.values() for key in other.encoded_table.keys
            }
            excluded_columns |= attributes.columns - (label_columns if needs_labels else set())
    # Each table is converted separately, and needs its own factor.
    return (excluded_columns - set(FACTOR_OPTIONS)) | set(table.frame.schema)
