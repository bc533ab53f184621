"""The roles in an --attributes table: its period, and the columns that the audit needs."""

from collections.abc import Sequence
from dataclasses import replace

from fcaudit.base import names
from fcaudit.read.parse import vocabulary
from fcaudit.read.schema.period_choice import list_period_candidates
from fcaudit.read.schema.table import PlannedTable
from fcaudit.read.sources.columns import Column
from fcaudit.settings.requested_columns import get_requested_key_names


def plan_attribute_roles(
    attributes: PlannedTable, tables: Sequence[PlannedTable], *, include_all_columns: bool
) -> PlannedTable:
    """Return `attributes` with its period, if it has one. `tables` are all planned inputs.

    Without `include_all_columns`, the result has only the columns of `select_attribute_columns`.
    """
    date = _find_period_columns(attributes, tables)
    columns = attributes.roles.ids + attributes.roles.attributes
    if not include_all_columns:
        columns = select_attribute_columns(attributes, tables)
    columns = [column for column in columns if column not in date]
    roles = replace(attributes.roles, ids=[], attributes=columns, date=date)
    return replace(attributes, roles=roles)


def select_attribute_columns(
    attributes: PlannedTable, tables: Sequence[PlannedTable]
) -> list[Column]:
    """Return the columns of `attributes` that an option names, or that are keys in `tables`."""
    columns = attributes.roles.ids + attributes.roles.attributes
    required_names = get_requested_key_names(attributes.settings, [c.name for c in columns])
    for roles in (table.roles for table in tables if table is not attributes):
        required_names |= {names.normalize_name(c.name) for c in roles.ids + roles.attributes}
    return [column for column in columns if names.normalize_name(column.name) in required_names]


def _find_period_columns(attributes: PlannedTable, tables: Sequence[PlannedTable]) -> list[Column]:
    """Return the columns of the period by which `attributes` is keyed, or an empty list.

    A date such as that of a product's launch is no key, because it is not named as a period.
    """
    data_tables = [table for table in tables if table.purpose != "attributes"]
    columns = attributes.roles.attributes
    columns_by_name = {names.normalize_name(column.name): column for column in columns}
    for table in data_tables:
        date_names = [names.normalize_name(column.name) for column in table.roles.date]
        if date_names and set(date_names) <= columns_by_name.keys():
            return [columns_by_name[name] for name in date_names]
    if not any(table.roles.date or table.roles.period_columns for table in data_tables):
        return []
    for candidate in list_period_candidates(columns, []):
        if any(vocabulary.has_name(c.name, vocabulary.DATE_NAMES) for c in candidate):
            return candidate
    return []
