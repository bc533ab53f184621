"""The choice of the actual among the number columns, and the options to suggest for it."""

from fcaudit.base import names
from fcaudit.base.errors import InputError, OptionChoice, format_quoted_names
from fcaudit.read.parse import vocabulary
from fcaudit.read.parse.quantile_names import is_quantile_name
from fcaudit.read.parse.vocabulary import get_subject_words, has_word, is_named_forecast
from fcaudit.read.schema.profile import TableProfile
from fcaudit.read.schema.roles import ColumnRoles
from fcaudit.read.schema.table import PlannedTable
from fcaudit.read.sources.source_table import SourceTable
from fcaudit.settings.requested_columns import get_measure_options
lazy from fcaudit.read.schema.fit import compare_columns, is_row_number

MAX_COMPARED_FORECASTS = 4


def choose_actual(
    profile: TableProfile, roles: ColumnRoles, partner_names: list[str]
) -> tuple[str | None, str]:
    """Return the name of the actual and the reason; or None, if an option or a label gives it.

    `partner_names` are the measures of the joined table. Raises InputError if several columns fit.
    """
    table, settings = profile.table, profile.table.settings
    option_names = set(map(names.normalize_name, get_measure_options(settings).values()))
    columns = [c for c in roles.measures if names.normalize_name(c.name) not in option_names]
    column_names = [column.name for column in columns]
    if roles.wide_columns or names.match_name(settings.actual or "", column_names):
        return None, ""
    if table.purpose != "forecasts":
        if roles.model or settings.actual or vocabulary.find_actual_candidates(column_names):
            return None, ""
        subjects = set(map(get_subject_words, _list_forecast_names(table, partner_names)))
        namesakes = [name for name in column_names if get_subject_words(name) in subjects]
        return names.get_unique_candidate(namesakes, "actual", table.name), "its name"
    has_actual_label = roles.model and len(columns) == 1
    if settings.actuals_from or settings.actual or has_actual_label or not table.needs_actuals:
        return None, ""

    unselected_names = [n for n in column_names if not names.match_name(n, settings.forecast)]
    named = vocabulary.find_actual_candidates(unselected_names)
    forecast_names = _list_forecast_names(table, column_names)
    other_names = [
        name
        for name in column_names
        if name not in forecast_names and not is_quantile_name(name)
        if not vocabulary.is_metric_name(name) and not vocabulary.is_forecast_like(name)
    ]
    subjects = set(map(get_subject_words, forecast_names))
    # In "actual_direction, close, predicted_close", no forecast is of the plainly named actual.
    if len(named) == 1 and has_word(named[0], vocabulary.ACTUAL_WORDS):
        words = get_subject_words(named[0])
        if not words or any(not subject or subject & words for subject in subjects):
            return named[0], "its name"
    subjects.discard(frozenset())  # A method's name has no subject, so it is no namesake.
    named += [n for n in other_names if get_subject_words(n) in subjects and n not in named]
    if len(named) == 1 or not (named or forecast_names):
        return next(iter(named), None), "its name"
    values = profile.get_numbers(columns, is_sample=False)
    fits = [compare_columns(values, name) for name in forecast_names[:MAX_COMPARED_FORECASTS]]
    others = [name for name in other_names if not is_row_number(values[name])]
    candidates = named or [n for n in others if all(fit[n].is_within(2) for fit in fits)]
    if len(candidates) > 1:
        candidates.sort(key=vocabulary.rank_actual_name)
        problem = f"{table.name}: each of {format_quoted_names(candidates)} could be the actual."
        raise InputError(problem, "Choose one with --actual.", [{"actual": n} for n in candidates])
    related = [name for name in candidates if (fits[0][name].correlation or 1) >= 0.3]
    return next(iter(others if len(others) == 1 else related), None), "no other column fits"


def list_actual_choices(table: PlannedTable) -> list[OptionChoice]:
    """Return a choice for each key figure and number column of `table` that may be the actual."""
    label_choices: list[OptionChoice] = []
    for column in table.columns:
        labels = column.labels if column.value_type == "text" else []
        other_labels = [label for label in labels if not is_named_forecast(label)]
        if len(other_labels) <= len(labels) / 2 or column is table.roles.model:
            label_choices += [{"actual": label} for label in other_labels]
    column_names = [column.name for column in table.roles.measures]
    forecast_names = _list_forecast_names(table, column_names)
    candidates = [name for name in column_names if name not in forecast_names] or column_names
    choices = [{"actual": name} for name in sorted(candidates, key=vocabulary.rank_actual_name)]
    return [*choices, *label_choices] if len(column_names) > 1 else [*label_choices, *choices]


def _list_forecast_names(table: SourceTable, column_names: list[str]) -> list[str]:
    """Return the `column_names` that --forecast selects, or else that are named as forecasts."""
    requested_names = set(map(names.NameIndex(column_names).match_name, table.settings.forecast))
    return (
        [name for name in column_names if name in requested_names]
        or list(filter(vocabulary.is_unambiguous_forecast_name, column_names))
        or list(filter(is_quantile_name, column_names))
    )
