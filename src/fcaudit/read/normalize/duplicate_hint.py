"""The hint of a duplicate key error. A column that distinguishes the rows precedes a sum."""

from fcaudit.base.errors import OptionChoice, format_choice_flags
from fcaudit.read.parse import vocabulary
from fcaudit.read.schema.key_choices import SERIES_OPTIONS, VARIANT_OPTIONS, list_key_choices
from fcaudit.read.schema.measures import Measures
from fcaudit.read.schema.profile import TableProfile
from fcaudit.read.schema.roles import ColumnRoles
from fcaudit.read.sources.columns import Column
from fcaudit.read.sources.raw_table import FILE_COLUMN
from fcaudit.read.sources.source_table import SourceTable

KEEP_LAST: OptionChoice = {"duplicates": "last"}
MAX_INSPECTED_COLUMNS = 40
MAX_KEY_COLUMNS = 2
MAX_PARAMETER_VALUES = 20  # A column of fractions with no more may hold a model's parameter.


def build_duplicates_hint(
    table: SourceTable, roles: ColumnRoles, measures: Measures
) -> tuple[str, list[OptionChoice]]:
    """Return a hint and option choices for the rows of `table` with equal `roles.keys`.

    `measures` identifies the value columns.
    """
    profile, keys = TableProfile(table), roles.keys
    columns = [column for column in table.columns if column.value_type not in ("other", "nothing")]
    columns = columns[:MAX_INSPECTED_COLUMNS]
    actual = next((column for column in roles.measures if column.name == measures.actual), None)
    profile.count_rows([*keys, *columns, FILE_COLUMN])  # Loads the columns in one scan.
    if profile.is_unique(keys):
        return "Their labels or dates are written differently, but have the same meaning.", []
    if len(table.files) > 1 and profile.is_unique([*keys, FILE_COLUMN]):
        if table.purpose != "forecasts":
            hint = (
                "They are in different files. If each has another period or location, add a "
                "column that names it. If they are parts of one amount, give --duplicates sum. If "
                "later files replace earlier ones, give --duplicates last."
            )
            return hint, [{"duplicates": "sum"}, KEEP_LAST]
        hint = (
            "They are in different files. If each is a planning cycle, put its period in its "
            "name and give --origin-from file. If each is a model, give --model file. If later "
            "files replace earlier ones, give --duplicates last."
        )
        return hint, [{"origin_from": "file"}, {"model": "file"}, KEEP_LAST]
    if profile.has_dependency(keys, [column for column in columns if column.name]):
        return "They are exact copies. Give --duplicates last to count each once.", [KEEP_LAST]
    has_one_actual = bool(actual and not profile.describe_repetition(keys, actual).conflict_count)
    # Exact copies are a separate question, which follows the choice of a key.
    distinct_count = profile.count_distinct([*keys, *(column for column in columns if column.name)])
    key_columns = []
    for column in columns:
        is_value = column.name in measures.used_names or column in roles.unpivoted_columns
        is_parameter = has_one_actual and len(column.distinct_values) <= MAX_PARAMETER_VALUES
        is_label = column.value_type != "numbers" or column.is_integer or is_parameter
        is_value |= bool(roles.wide_columns) and column.value_type == "numbers"
        if column in keys or is_value or not is_label or not column.name:
            continue
        if profile.count_distinct([*keys, column]) == distinct_count:
            if table.purpose != "forecasts" and roles.date and column.value_type == "dates":
                return _suggest_merge(has_one_actual)  # It dates lines or versions of the actuals.
            if column is roles.lag:  # Forecasts at two lags are no parts of one amount.
                return _suggest_merge(has_one_actual=True)
            key_columns.append(column)
    if not key_columns:
        return _suggest_merge(has_one_actual)
    key_columns = sorted(key_columns, key=_is_covariate)[:MAX_KEY_COLUMNS]
    choices = []
    for column in key_columns:
        is_variant = has_one_actual and not vocabulary.is_entity_name(column.name)
        is_variant |= bool(roles.period_columns) and column.value_type == "dates"
        order = VARIANT_OPTIONS if is_variant else SERIES_OPTIONS
        choices += list_key_choices(roles, [column], order)
    hint = (
        f"'{key_columns[0].name}' tells them apart. "
        f"Give its role with {format_choice_flags(choices)}."
    )
    if _is_covariate(key_columns[0]):  # A price or a flag may differ between the rows by chance.
        merge_hint, merge_choices = _suggest_merge(has_one_actual)
        return f"{hint} {merge_hint}", [*choices[:2], *merge_choices, *choices[2:]]
    return hint, choices


def _is_covariate(column: Column) -> bool:
    return vocabulary.is_non_forecast_name(column.name) and not column.date_part


def _suggest_merge(has_one_actual: bool) -> tuple[str, list[OptionChoice]]:
    """Return the hint and the choices that merge the duplicate rows into one."""
    if has_one_actual:
        hint = "They share one actual, so each is a version of the forecast."
        return f"{hint} Give --duplicates last to score the last.", [KEEP_LAST]
    hint = (
        "If they are parts of one amount, give --duplicates sum. If the last replaces the "
        "others, give --duplicates last."
    )
    return hint, [{"duplicates": "sum"}, KEEP_LAST]
