"""Schema inference: options and names propose a reading, and invariants verify or complete it."""

from dataclasses import replace

from fcaudit.base import names
from fcaudit.base.dataclass_conversion import convert_dataclass
from fcaudit.base.errors import InputError, format_quoted_names
from fcaudit.read.parse import vocabulary
from fcaudit.read.schema.actual_choice import choose_actual
from fcaudit.read.schema.keys import KeySolver, list_code_columns, split_labels
from fcaudit.read.schema.measures import ForecastColumns, Measures, classify_measures
from fcaudit.read.schema.period_choice import choose_period
from fcaudit.read.schema.period_columns import VALUE
from fcaudit.read.schema.profile import TableProfile
from fcaudit.read.schema.proposal import RoleProposer, is_measure
from fcaudit.read.schema.roles import ColumnRoles
from fcaudit.read.schema.series_columns import SERIES_LABEL
from fcaudit.read.schema.table import PlannedTable
from fcaudit.read.sources.source_table import SourceTable
lazy from fcaudit.read.schema.cycles import infer_planning_cycles
lazy from fcaudit.read.schema.model_evidence import list_forecast_choices, weigh_models


def plan_table(table: SourceTable, joined_table: SourceTable | None = None) -> PlannedTable:
    """Return `table` with its schema. `joined_table` is the table that it will be joined to.

    Raises InputError, with option choices, if a role is ambiguous or an option names no column.
    """
    profile, settings = TableProfile(table), table.settings
    partner_columns = joined_table.columns if joined_table else []
    roles, period_candidates, other_columns = RoleProposer(table, partner_columns).propose_roles()
    if table.purpose == "attributes":
        measures = _classify_columns(table, roles, None, {})
        return convert_dataclass(table, PlannedTable, roles=roles, measures=measures)

    partner_measures = [column.name for column in partner_columns if is_measure(column)]
    actual_name, reason = choose_actual(profile, roles, partner_measures)
    measures = _classify_columns(table, roles, actual_name, {})
    actual = next((column for column in roles.measures if column.name == measures.actual), None)
    if actual and actual_name:
        roles = roles.assign_role(actual, reason)
    rejections, doubts = dict[str, str](), dict[str, int]()
    if table.purpose == "forecasts" and not roles.wide_columns and len(roles.measures) > 1:
        rejections, doubts = weigh_models(profile, roles.measures, measures, partner_measures)
        measures = _classify_columns(table, roles, measures.actual, rejections)

    partner_names = {names.normalize_name(column.name) for column in partner_columns} - {""}
    ids, labels = split_labels(table, roles, other_columns, partner_names)
    roles = replace(roles, ids=[*roles.ids, *ids])
    other_columns = [column for column in other_columns if column not in (*ids, *labels)]
    # In another table than the forecasts', only the actual is in use.
    used_names = set(measures.used_names if table.purpose == "forecasts" else [measures.actual])
    codes = list_code_columns(table, roles, other_columns, used_names - set(doubts), partner_names)
    roles = choose_period(profile, roles, period_candidates, [*labels, *codes], actual)
    if table.purpose == "forecasts" and (len(table.files) > 1 or settings.origin_from):
        roles = infer_planning_cycles(profile, roles, labels)
    forecast_count = len(measures.models.keys() - {code.name for code in codes})
    roles = KeySolver(profile, actual, forecast_count).settle_keys(roles, labels, codes)
    measures = _classify_columns(table, roles, actual_name, rejections)
    roles = _add_attributes(table, roles)
    planned_table = convert_dataclass(table, PlannedTable, roles=roles, measures=measures)
    doubts = {c.name: doubts[c.name] for c in roles.measures if c.name in doubts}
    # Without actuals, the first question is which column holds them.
    if doubts and not roles.model and (measures.actual or settings.actuals_from):
        choices = list_forecast_choices(measures, doubts)
        subject = ("each of " if len(doubts) > 1 else "") + format_quoted_names(doubts)
        problem = f"{table.name}: {subject} could be a forecast of the actual, or other data."
        raise InputError(problem, "Name each forecast with --forecast.", choices)
    return planned_table


def _add_attributes(table: SourceTable, roles: ColumnRoles) -> ColumnRoles:
    """Return `roles` with the ids in header order, and the other columns that options refer to."""
    ids = roles.ids if table.settings.id else sorted(roles.ids, key=table.columns.index)
    if roles.wide_columns and (series := roles.wide_columns.build_label_column(SERIES_LABEL)):
        ids = [*ids, series]
    assigned = {*roles.dimensions, *roles.measures, *roles.unpivoted_columns}
    columns = [c for c in table.columns if c not in assigned and c.value_type != "other"]
    subtotal_columns = [c for c in columns if table.settings.id and c.has_total_labels]
    requested = [c for c in columns if names.normalize_name(c.name) in table.requested_key_names]
    attributes = [c for c in requested if c not in subtotal_columns]
    attributes += subtotal_columns + roles.attributes
    return replace(roles, ids=ids, attributes=attributes, subtotal_columns=subtotal_columns)


def _classify_columns(
    table: SourceTable, roles: ColumnRoles, actual_name: str | None, rejections: dict[str, str]
) -> Measures:
    """Classify `roles.measures` by name, given `actual_name` and without `rejections`."""
    rejections = {c.name: rejections[c.name] for c in roles.measures if c.name in rejections}
    measure_names = [c.name for c in roles.measures if c.name not in rejections]
    has_actual = table.purpose != "forecasts" or not table.settings.actuals_from
    measures = classify_measures(
        table.name, measure_names, table.settings, has_actual=has_actual, actual=actual_name
    )
    if roles.wide_columns or _is_key_figure_value_column(table, roles, measures):
        # One column holds the actuals and the forecasts.
        name = VALUE if roles.wide_columns else str(measures.actual)
        return replace(measures, actual=None, models={name: ForecastColumns(name)}, notes=[])
    if table.purpose == "forecasts":
        models = _select_requested_models(table, roles, measures)
        return replace(measures, models=models, rejected_models=rejections)
    if measures.actual or table.purpose == "attributes":
        return replace(measures, models={})
    return measures


def _is_key_figure_value_column(table: SourceTable, roles: ColumnRoles, measures: Measures) -> bool:
    """Return whether `measures.actual`, such as "Quantity", contains every key figure."""
    name = measures.actual
    if not name or not roles.model or measures.models:
        return False
    is_requested = names.match_name(table.settings.actual or "", [name])
    if is_requested or vocabulary.has_name(name, vocabulary.ACTUAL_WORDS):
        return False
    has_actual_label = bool(vocabulary.find_actual_candidates(roles.model.labels))
    return table.purpose == "forecasts" or has_actual_label


def _select_requested_models(
    table: SourceTable, roles: ColumnRoles, measures: Measures
) -> dict[str, ForecastColumns]:
    """Return the models in `measures` that --forecast selects; all if it selects no column."""
    requested_names, models = table.settings.forecast, measures.models
    if roles.model:  # In a long table, --forecast may also name labels of the model column.
        matches = [names.match_name(name, list(models)) for name in requested_names]
        return {name: models[name] for name in matches if name} or models
    if not requested_names or measures.has_unnamed_model:
        return models
    all_names, option = [*models, *(c.name for c in table.columns)], f"{table.name}: --forecast"
    selected_names = [names.resolve_name(name, all_names, option) for name in requested_names]
    for name in selected_names:
        if name not in models:
            raise InputError(f"The column '{name}' is given two roles.", "Check --forecast.")
    return {name: models[name] for name in selected_names}
