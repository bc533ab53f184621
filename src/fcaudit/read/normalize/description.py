"""Validation that the required columns exist, and the report's description of column roles."""

from collections.abc import Mapping, Sequence

from fcaudit.base import names
from fcaudit.base.errors import InputError, format_choices_hint, format_quoted_names
from fcaudit.data.columns import ACTUAL, IN_TRANSIT
from fcaudit.data.tables import ValidatedTable
from fcaudit.read.normalize.layout import Layout
from fcaudit.read.normalize.wide_validation import validate_no_offset_columns, validate_one_quantity
from fcaudit.read.parse import vocabulary
from fcaudit.read.schema.table import PlannedTable
from fcaudit.read.sources.columns import Column
from fcaudit.report.results import Columns
from fcaudit.settings.requested_columns import get_explicit_role_names, get_measure_options
from fcaudit.settings.settings import OPTIONS
lazy from fcaudit.read.schema.actual_choice import list_actual_choices


def _list_selectable_names(table: PlannedTable, layout: Layout) -> list[str]:
    """Return the names that an option can refer to: columns, and a long table's key figures."""
    unpivoted_columns = set(table.roles.unpivoted_columns)
    column_names = [column.name for column in table.columns if column not in unpivoted_columns]
    return column_names + layout.key_figures


def _format_selectable_names(table: PlannedTable, layout: Layout) -> str:
    return format_quoted_names(name for name in _list_selectable_names(table, layout) if name)


def validate_required_measures(table: PlannedTable, layout: Layout) -> None:
    """Raise InputError if `layout` lacks the actuals or forecasts that `table` must provide."""
    validate_no_offset_columns(table)
    if table.purpose in ("actuals", "history"):
        _validate_actual_column(table, layout)
    if table.purpose != "forecasts":
        return
    validate_one_quantity(table)
    if not table.settings.actuals_from and (table.needs_actuals or table.settings.actual):
        _validate_actual_column(table, layout)
    if not layout.models:
        measure_names = layout.key_figures or [column.name for column in table.roles.measures]
        raise InputError(
            f"{table.name} has no column of forecasts among "
            f"{_format_selectable_names(table, layout)}.",
            "Name it with --forecast.",
            [{"forecast": [name]} for name in measure_names if name != table.measures.actual],
        )


def _validate_actual_column(table: PlannedTable, layout: Layout) -> None:
    requested_name = table.settings.actual
    if requested_name and table.purpose != "history" and not table.roles.wide_columns:
        selectable_names = _list_selectable_names(table, layout)
        names.resolve_name(requested_name, selectable_names, f"{table.name}: --actual")
    if ACTUAL in layout.value_sources:
        return
    hint = "Name it with --actual."
    if table.purpose == "forecasts":
        hint = "Name it with --actual, or give them with --actuals-from FILE."
    if len(table.columns) == 1:
        hint += " If its fields were not split, give --separator."
    raise InputError(
        f"{table.name} has no column of actuals among {_format_selectable_names(table, layout)}.",
        hint,
        list_actual_choices(table),
    )


def validate_option_columns(tables: Sequence[tuple[PlannedTable, Layout]]) -> None:
    """Raise InputError if a price, cost or flag option names a column in none of `tables`.

    The history table is not searched.
    """
    settings = tables[0][0].settings
    requested_names = get_measure_options(settings) | settings.dimension_options
    available_names = [
        name
        for table, layout in tables
        if table.purpose != "history"
        for name in _list_selectable_names(table, layout)
    ]
    for option, name in requested_names.items():
        if not any(names.match_name(name, [candidate]) for candidate in available_names):
            flag = OPTIONS[IN_TRANSIT if option.startswith(IN_TRANSIT) else option].flag
            raise InputError(
                f"{flag} names '{name}', which is not there.",
                format_choices_hint(name, filter(None, available_names), "columns"),
            )


def list_guessed_roles(table: PlannedTable, actuals: PlannedTable) -> dict[str, list[str]]:
    """Return, by role, the columns of `table` for which no option or known name gave it.

    The actual is that of `actuals`, which may be `table` itself.
    """
    explicit_names = get_explicit_role_names(table.settings)
    point_names = [model.point for model in table.measures.models.values()]
    names_by_role: dict[str, Sequence[str | None]] = {
        "actual": [actuals.measures.actual],
        "forecast": [] if table.roles.wide_columns or table.roles.model else point_names,
        "id": [column.name for column in table.roles.ids if column.source_columns],
    }
    return {
        role: [name for name in role_names if name and not _is_named(name, explicit_names)]
        for role, role_names in names_by_role.items()
    }


def _is_named(name: str, explicit_names: set[str]) -> bool:
    return (
        names.normalize_name(name) in explicit_names
        or vocabulary.is_known_column_name(name)
        or vocabulary.is_entity_name(name)
        or vocabulary.is_actual_like(name)
        or vocabulary.is_named_forecast(name)
    )


def describe_columns(
    table: PlannedTable,
    layout: Layout,
    display_names: Mapping[str, str],
    rows: ValidatedTable | None = None,
    empty_models: Sequence[str] = (),
) -> Columns:
    """Return the report's description of the column roles in `table`.

    `display_names` maps canonical measure columns to their names in the input. The models are
    those of `rows` if given, otherwise of `layout`. `empty_models` names those without values.
    """
    roles = table.roles
    used_internal_names = {column.internal_name for column in table.used_columns}
    ignored_names = [
        column.name or "(unnamed)"
        for column in table.columns
        if column.internal_name not in used_internal_names
        and (column.name or len(column.distinct_values))
    ]
    models = rows.models if rows else layout.models
    return Columns(
        layout=layout.name,
        actual=display_names.get(ACTUAL),
        date="+".join(column.name for column in roles.date) or None,
        ids=[column.name or "(unnamed)" for column in roles.ids],
        models=[model.name for model in models],
        ignored=ignored_names + layout.ignored_names,
        other_roles=_describe_other_roles(table, display_names),
        quantiles={
            model.name: list(model.quantile_columns) for model in models if model.quantile_columns
        },
        benchmarks=[],
        empty_models=list(empty_models),
        reasons=_explain_roles(table, used_internal_names),
    )


def _describe_other_roles(table: PlannedTable, display_names: Mapping[str, str]) -> dict[str, str]:
    """Return the column name for each assigned role except id, date, actual and forecast."""
    roles, settings = table.roles, table.settings
    columns_by_role = {
        "origin": roles.origin,
        "lag": roles.lag,
        "model": roles.model,
        "sample" if settings.sample else "quantile": roles.quantile,
    }
    names_by_role = {role: column.name for role, column in columns_by_role.items() if column}
    for option in get_measure_options(settings):
        if option in display_names:
            names_by_role[option] = display_names[option]
    if settings.stockout:
        names_by_role["stockout"] = settings.stockout
    return names_by_role


def _explain_roles(table: PlannedTable, used_internal_names: set[str]) -> dict[str, str]:
    """Return, by column name, the reason why each column is used or ignored."""
    explicit_names = get_explicit_role_names(table.settings)
    unpivoted_columns = set(table.roles.unpivoted_columns)

    def explain_column(column: Column) -> str:
        if column.internal_name in used_internal_names:
            if names.normalize_name(column.name) in explicit_names:
                return "an option names it"
            is_named = _is_named(column.name, explicit_names) or column.name == actual_name
            return "its name" if is_named or column.date_part else f"it holds {column.value_type}"
        if column.is_hidden:
            return "it is hidden"
        if table.roles.period_columns:
            return "it is no single period"
        if column.value_type == "numbers" and table.settings.forecast:
            return "--forecast does not name it"
        if column.value_type == "numbers":
            return "its name says that it is no forecast"
        return "nothing asks for it"

    actual_name = table.measures.actual
    reasons = {c.name: explain_column(c) for c in table.columns if c not in unpivoted_columns}
    return reasons | table.roles.reasons | table.measures.rejected_models
