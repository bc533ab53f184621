"""The rows of the --actuals-from and --history tables, with the filters that apply to them."""

from collections.abc import Mapping
from dataclasses import replace

from fcaudit.base import formatting, names
from fcaudit.base.errors import InputError, format_quoted_names
from fcaudit.data.tables import ValidatedTable
from fcaudit.read.join.hierarchy import drop_parent_series
from fcaudit.read.normalize import validation
from fcaudit.read.normalize.assembly import EncodedInput, assemble_table
from fcaudit.read.normalize.filters import build_row_filters
from fcaudit.read.normalize.layout import get_model_conditions
from fcaudit.read.schema.table import PlannedTable
from fcaudit.settings.conditions import FilterCondition
lazy from fcaudit.read.join.hidden_totals import iter_hidden_total_findings

MAX_LISTED_IDS = 6


def get_row_conditions(table: PlannedTable) -> list[FilterCondition]:
    """Return the --where conditions, except those that select models of `table`."""
    model_conditions = get_model_conditions(table)
    return [
        condition for condition in table.settings.conditions if condition not in model_conditions
    ]


def list_joined_purposes(tables: Mapping[str, EncodedInput]) -> list[str]:
    """Return the keys of `tables` whose actuals are joined to the forecasts, by precedence.

    If the forecasts need no actuals, all actuals are past ones, and the history is joined too. A
    series that only the history has then gets its attributes, and is subject to the filters.
    """
    purposes = ["actuals"]
    if not tables["forecasts"].loaded_table.needs_actuals:
        purposes.append("history")
    return [purpose for purpose in purposes if purpose in tables]


def assemble_secondary_table(tables: dict[str, EncodedInput], purpose: str) -> ValidatedTable:
    """Return the validated rows of `tables[purpose]`, where `purpose` is "actuals" or "history".

    Applies the --where conditions on ids that this table has and the forecasts do not, and drops
    the parents among those ids.
    """
    encoded_input = tables[purpose]
    all_conditions = get_row_conditions(tables["forecasts"].loaded_table)
    conditions = select_secondary_conditions(tables, purpose, all_conditions)
    _validate_secondary_conditions(tables, conditions)
    filters = build_row_filters(
        conditions, encoded_input.encoded_table, {}, {}, encoded_input.loaded_table.settings
    )
    predicates = [row_filter.predicate for row_filter in filters]
    if purpose in list_joined_purposes(tables) and not encoded_input.layout.pivot_key:
        encoded_input = encoded_input.mark_reused()
    table = assemble_table(encoded_input, predicates, predicates)
    rows = validation.validate_measures(table, encoded_input.layout.display_names)
    forecasts = tables["forecasts"].encoded_table
    summed_keys = [key for key in rows.id_keys if not forecasts.has_column(key.column)]
    if not summed_keys:
        return rows
    rows = drop_parent_series(rows, summed_keys)
    return replace(rows, findings=(*rows.findings, *iter_hidden_total_findings(rows, summed_keys)))


def select_secondary_conditions(
    tables: dict[str, EncodedInput], purpose: str, conditions: list[FilterCondition]
) -> list[FilterCondition]:
    """Return the `conditions` on ids that `tables[purpose]` has and the forecasts do not."""
    if purpose not in tables:
        return []
    forecast_names = [column.name for column in tables["forecasts"].loaded_table.columns]
    forecast_names += [key.name for key in tables["forecasts"].encoded_table.keys]
    id_names = [key.name for key in tables[purpose].encoded_table.id_keys]
    return [
        condition
        for condition in conditions
        if names.match_name(condition.column, id_names)
        and not names.match_name(condition.column, forecast_names)
    ]


def _validate_secondary_conditions(
    tables: dict[str, EncodedInput], conditions: list[FilterCondition]
) -> None:
    """Raise InputError if one of `conditions` selects only part of a forecast series' actuals.

    For example, one product's sales cannot be scored against the forecast of its category.
    """
    attribute_names = [
        key.name
        for table in tables.values()
        if table.loaded_table.purpose == "attributes"
        for key in table.encoded_table.keys
    ]
    id_names = [key.name for key in tables["forecasts"].encoded_table.id_keys]
    for condition in conditions:
        if condition.operator == "=" and names.match_name(condition.column, attribute_names):
            raise InputError(
                f"{condition} would keep part of the actuals, and all of the forecast for them.",
                f"Filter on an id of the forecasts: {format_quoted_names(id_names)}.",
            )


def describe_actuals_aggregation(tables: dict[str, EncodedInput]) -> list[str]:
    """Return a report note that names the ids over which the actuals in `tables` are summed."""
    if "actuals" not in tables:
        return []
    forecasts, actuals = tables["forecasts"].encoded_table, tables["actuals"].encoded_table
    id_names = [key.name for key in actuals.id_keys if not forecasts.has_column(key.column)]
    if not id_names:
        return []
    return [f"The actuals are summed over {formatting.format_list(id_names, MAX_LISTED_IDS)}."]
