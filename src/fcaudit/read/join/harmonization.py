"""The steps that give encoded tables their attributes, a common unit and current product codes."""

from collections.abc import Mapping
from dataclasses import replace

import polars as pl

from fcaudit.data.tables import KeyColumn
from fcaudit.read.normalize.assembly import EncodedInput
from fcaudit.read.normalize.unit_columns import can_hold_units
lazy from fcaudit.data.calendar import Calendar
lazy from fcaudit.read.join.attributes import join_attributes
lazy from fcaudit.read.join.successors import merge_successors
lazy from fcaudit.read.normalize import factors, order_lines, units


def harmonize_tables(
    tables: Mapping[str, EncodedInput], product_key: KeyColumn | None, calendar: Calendar | None
) -> dict[str, EncodedInput]:
    """Return `tables` with attributes joined, factors applied and successors merged.

    `product_key` is the id that --successor refers to, and `calendar` dates fiscal periods. Raises
    InputError if a table cannot be joined or converted, or if units are mixed.
    """
    settings = tables["forecasts"].loaded_table.settings
    purposes = [name for name in tables if tables[name].loaded_table.purpose != "attributes"]
    tables = dict(tables)
    for purpose in purposes:
        if purpose != "forecasts" and tables[purpose].loaded_table.roles.origin:
            tables[purpose] = order_lines.resolve_order_lines(tables[purpose])

    def join_all(inputs: Mapping[str, EncodedInput]) -> dict[str, EncodedInput]:
        return join_attributes(inputs, calendar) if settings.attributes else dict(inputs)

    result = join_all(tables)
    unit_keys = {
        purpose: units.find_unit_keys(tables[purpose])
        for purpose in purposes
        if _can_have_units(tables[purpose])
    }
    if unit_keys:
        units.validate_units({purpose: result[purpose] for purpose in purposes})
    has_factor = settings.forecast_factor is not None or settings.actual_factor is not None
    if has_factor:
        result = {name: factors.apply_factors(table) for name, table in result.items()}
    if product_key:
        # A factor is that of a row's own product, and other attributes are those of the last one.
        if has_factor:
            tables = {name: _drop_joined_columns(result[name], tables[name]) for name in tables}
        result = join_all(merge_successors(tables, product_key))
    for purpose, kinds in unit_keys.items():
        result[purpose] = units.drop_unit_keys(result[purpose], kinds)
    return result


def _can_have_units(encoded_input: EncodedInput) -> bool:
    roles = encoded_input.loaded_table.roles
    return any(map(can_hold_units, roles.ids + roles.attributes))


def _drop_joined_columns(joined: EncodedInput, original: EncodedInput) -> EncodedInput:
    """Return `joined` without the columns that `original` does not have."""
    table = joined.encoded_table
    joined_columns = set(table.frame.schema) - set(original.encoded_table.frame.schema)
    table = replace(
        table,
        frame=table.frame.select(pl.exclude(sorted(joined_columns))),
        attribute_keys=original.encoded_table.attribute_keys,
    )
    return replace(joined, encoded_table=table)
