"""The invariants "minimal key" and "one actual", which settle the role of each label column."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from fcaudit.base import names
from fcaudit.base.errors import InputError, format_choice_flags, format_quoted_names
from fcaudit.read.parse import vocabulary
from fcaudit.read.parse.vocabulary import CLASSIFICATION_WORDS, has_name, has_word
from fcaudit.read.schema.key_choices import VARIANT_OPTIONS, has_lag_values, list_key_choices
from fcaudit.read.schema.profile import MIN_DISTINCT_SHARE, TableProfile
from fcaudit.read.schema.roles import ColumnRoles
from fcaudit.read.sources.columns import Column
from fcaudit.read.sources.source_table import SourceTable

MAX_CODE_CANDIDATES = 8
KEY_WORDS = vocabulary.LAG_WORDS | vocabulary.ID_WORDS
CONSTANT_REASON = "it is constant within each series"
VARYING_REASON = "it changes within a series, and no row needs it in its key"


def split_labels(
    table: SourceTable, roles: ColumnRoles, columns: list[Column], partner_names: set[str]
) -> tuple[list[Column], list[Column]]:
    """Return the `columns` that a name or an option makes ids, and those that may be keys.

    `roles` are those of the other columns, and `partner_names` the columns of a joined table.
    """
    ids, labels = list[Column](), list[Column]()
    has_several_exports = bool(roles.origin or partner_names) or len(table.files) > 1
    for column in columns:
        name = names.normalize_name(column.name)
        if column.date_part or column.value_type in ("dates", "flags", "other"):
            continue
        is_stockout = bool(name) and name == names.normalize_name(table.settings.stockout or "")
        if is_stockout or has_word(column.name, vocabulary.NOTE_WORDS):
            continue
        is_grouped = name in table.grouping_names and not vocabulary.is_non_forecast_name(
            column.name
        )
        if not (_is_series_label(column) or vocabulary.is_id_like(column.name) or is_grouped):
            continue
        if name in table.grain_names:
            ids.append(column)
        elif table.has_inferred_ids:
            can_change = has_several_exports and has_word(column.name, CLASSIFICATION_WORDS)
            is_entity = vocabulary.is_entity_name(column.name) and not can_change
            (ids if is_entity or name in partner_names else labels).append(column)
    return ids, labels


def _is_series_label(column: Column) -> bool:
    if column.value_type != "text" or has_word(column.name, vocabulary.NON_SERIES_WORDS):
        return False
    # A workbook's formulas without saved results are read as this text.
    return not column.distinct_values.str.starts_with("=a formula").all()


def list_code_columns(
    table: SourceTable,
    roles: ColumnRoles,
    other_columns: list[Column],
    used_names: set[str | None],
    partner_names: set[str],
) -> list[Column]:
    """Return the integer columns that may be keys. `other_columns` have no role in `roles`."""
    if not table.has_inferred_ids:
        return []
    if roles.wide_columns:
        return [column for column in other_columns if column.is_integer]
    codes = [c for c in roles.measures if c.name not in used_names and _has_code_name(c.name)]
    if table.purpose != "forecasts":
        codes = [column for column in codes if names.normalize_name(column.name) in partner_names]
    return [column for column in codes if column.is_integer][:MAX_CODE_CANDIDATES]


def _has_code_name(name: str) -> bool:
    if has_word(name, KEY_WORDS) or has_name(name, vocabulary.BACKTEST_FOLD_NAMES):
        return True
    is_measure_name = vocabulary.is_actual_like(name) or vocabulary.is_named_forecast(name)
    return not is_measure_name and not vocabulary.is_non_forecast_name(name)


@dataclass(frozen=True)
class KeySolver:
    """Completes the key of the table in `profile`, which has `forecast_count` forecast columns."""

    profile: TableProfile
    actual: Column | None
    forecast_count: int

    def settle_keys(
        self, roles: ColumnRoles, labels: list[Column], codes: list[Column]
    ) -> ColumnRoles:
        """Return `roles` with the part of `labels` and `codes` that the key of the table needs.

        `labels` join the key unless it is unique without them, and `codes` only to make it unique.
        Raises InputError if a role is unclear.
        """
        profile, settings = self.profile, self.profile.table.settings
        if roles.model and roles.model.source_columns and not settings.model:
            roles = self._verify_model_column(roles, roles.model, labels, has_codes=bool(codes))
        # A label that the named ids determine cannot tell rows apart.
        descriptions = profile.select_dependents(roles.ids, labels) if roles.ids else []
        labels = _exclude(labels, *descriptions)
        seems_unique = not profile.has_sample_duplicates([*roles.keys, *labels])
        if seems_unique and settings.duplicates is None:
            codes = [column for column in codes if _has_few_values(column)]
        if labels or codes:  # Otherwise the search for duplicate rows verifies the key.
            profile.count_rows([*roles.keys, *labels, *codes, *filter(None, [self.actual])])
            key = _find_minimal_key(profile, roles, labels, codes)
            roles = self._assign_key_roles(roles, key)
            labels = _exclude(labels, *key)
            for column in labels if not roles.model else ():
                if any(map(vocabulary.is_named_forecast, column.labels)):
                    self._validate_shared_origins(roles, column, roles.keys)
            descriptions = [*profile.select_dependents(roles.ids, labels), *descriptions]
        reasons = {column.name: VARYING_REASON for column in labels}
        reasons |= {column.name: CONSTANT_REASON for column in descriptions}
        return replace(roles, ids=[*roles.ids, *descriptions], reasons=reasons | roles.reasons)

    def _assign_key_roles(self, roles: ColumnRoles, key: list[Column]) -> ColumnRoles:
        """Make each column of `key` an id, or the lag or model if the actual repeats over it."""
        all_keys, unsettled = [*roles.keys, *key], list[Column]()
        roles = replace(roles, measures=_exclude(roles.measures, *key))
        for column in key:
            can_be_model = not roles.model and self.forecast_count <= 1
            is_selector = not can_be_model and self._is_filtered(column)
            is_model_name = column.value_type == "text" or vocabulary.is_forecast_like(column.name)
            is_sample = has_word(column.name, vocabulary.SAMPLE_WORDS)
            can_be_lag = not roles.lag and not roles.origin and has_lag_values(column)
            if is_selector or not self._is_actual_repeated(column, _exclude(all_keys, column)):
                roles = roles.assign_role(column, "it tells rows apart", ids=[*roles.ids, column])
            elif can_be_lag and has_word(column.name, vocabulary.LAG_WORDS):
                roles = roles.assign_role(column, "the actual repeats over it", lag=column)
            elif can_be_model and is_model_name and not is_sample:
                roles = roles.assign_role(column, "the actual repeats over it", model=column)
            else:
                unsettled.append(column)
        if unsettled:
            raise self._build_variants_error(roles, unsettled, key)
        return roles

    def _is_filtered(self, column: Column) -> bool:
        conditions = self.profile.table.settings.conditions
        return any(names.match_name(condition.column, [column.name]) for condition in conditions)

    def _is_actual_repeated(self, column: Column, other_keys: list[Column]) -> bool:
        """Return whether rows that differ only in `column` have one actual, which else varies."""
        if not self.actual or has_name(column.name, vocabulary.BACKTEST_FOLD_NAMES):
            return False
        repetition = self.profile.describe_repetition(other_keys, self.actual)
        # A few restated actuals do not turn models into series.
        return repetition.repeated_value_count > 1 + 5 * repetition.conflict_count

    def _build_variants_error(
        self, roles: ColumnRoles, columns: list[Column], key: list[Column]
    ) -> InputError:
        """Return the error for `columns` of `key`, which separate forecasts of one actual."""
        # --id turns off the search for keys, so a choice with it repeats the result of that search.
        inferred_roles = {"model": roles.model, "lag": roles.lag}
        inferred = {option: c.name for option, c in inferred_roles.items() if c and c in key}
        choices = list_key_choices(roles, columns, VARIANT_OPTIONS)
        choices = [{**inferred, **choice} if "id" in choice else choice for choice in choices]
        return InputError(
            f"{self.profile.table.name} has the same actual for every value of "
            f"{format_quoted_names(c.name for c in columns)}, so the rows differ in their "
            "forecasts, and not in their series.",
            f"Say how to read them, with {format_choice_flags(choices)}.",
            choices,
        )

    def _verify_model_column(
        self, roles: ColumnRoles, model: Column, labels: list[Column], *, has_codes: bool
    ) -> ColumnRoles:
        """Return `roles` without `model` if that column names series, or only labels rows.

        Raises InputError if its models compete for the same periods from different origins.
        """
        profile, keys = self.profile, _exclude(roles.keys, model)
        if self.actual and has_name(model.name, vocabulary.NEUTRAL_LABEL_NAMES) and not has_codes:
            repetition = profile.describe_repetition([*keys, *labels], self.actual)
            if repetition.conflict_count > repetition.repeated_value_count:
                ids = [*roles.ids, model]
                return roles.assign_role(model, "each has its own actuals", ids=ids, model=None)
        model_index = names.NameIndex(model.distinct_values.to_list())
        is_requested = any(map(model_index.match_name, profile.table.settings.named_models))
        if is_requested or self._is_filtered(model):
            return roles
        keys += [column for column in labels if profile.has_sample_duplicates([column])]
        is_version = has_word(model.name, vocabulary.VERSION_WORDS)
        has_blanks = any(sample.has_nulls() for sample in model.samples)
        is_doubtful = (self.forecast_count > 1 or has_blanks) and not roles.quantile
        is_doubtful = is_doubtful or (is_version and profile.count_distinct([model]) > 1)
        if is_doubtful and profile.has_dependency(keys, [model]):
            return roles.assign_role(model, "it labels rows that are unique without it", model=None)
        if not is_version and not vocabulary.find_actual_candidates(model_index.names):
            self._validate_shared_origins(roles, model, keys)
        return roles

    def _validate_shared_origins(
        self, roles: ColumnRoles, model: Column, keys: list[Column]
    ) -> None:
        """Raise InputError if the labels of `model` forecast equal `keys`, never at one origin."""
        profile, origin = self.profile, roles.origin
        if not origin or self._is_filtered(model) or not profile.has_dependency([origin], [model]):
            return
        is_cycle_name = profile.count_distinct([model]) == profile.count_distinct([origin])
        if is_cycle_name and model is not roles.model:
            return
        keys = _exclude(keys, origin, roles.lag)
        target_count = profile.count_distinct(keys)
        if target_count < MIN_DISTINCT_SHARE * profile.count_distinct([*keys, model]):
            raise InputError(
                f"{profile.table.name}: the models in '{model.name}' never share a "
                f"'{origin.name}', so they cannot be compared on the same forecasts.",
                f"Score one with --where, or give them a common '{origin.name}'. If they are the "
                "steps of one cycle, list them in order in --stages.",
                [{"where": [f"{model.name}={name}"]} for name in model.labels],
            )


def _exclude(columns: Sequence[Column], *excluded: Column | None) -> list[Column]:
    return [column for column in columns if column not in excluded]


def _has_few_values(column: Column) -> bool:
    """Return whether each sampled value of `column` is in many rows, unlike a measure's."""
    return len(column.distinct_values) <= max(sum(map(len, column.samples)) / 20, 20)


def _find_minimal_key(
    profile: TableProfile, roles: ColumnRoles, labels: list[Column], codes: list[Column]
) -> list[Column]:
    """Return the fewest of `labels` and `codes` that tell rows apart, with `roles.keys`."""
    if profile.is_unique(roles.keys):
        return []
    row_count = profile.count_rows(roles.keys)
    # A record key would make every other column look redundant, so it is the last resort.
    record_keys = [c for c in labels if roles.keys and row_count > 1 and profile.is_unique([c])]
    key = _exclude(labels, *record_keys)

    def count_with(columns: Sequence[Column]) -> int:
        return profile.count_distinct([*roles.keys, *columns])

    # A code has each of its values in several rows, unlike a measure.
    additions = [[], [c for c in codes if 2 * profile.count_distinct([c]) <= row_count]]
    # Lines of sales are summed, but a forecast's series needs several periods.
    if profile.table.purpose != "forecasts" or profile.count_distinct(roles.date) == 1:
        additions += [[column] for column in record_keys]
    key += next((more for more in additions if count_with([*key, *more]) == row_count), [])
    # Where duplicates remain, any label resolves a few of them by chance.
    is_complete, required_count = count_with(key) == row_count, MIN_DISTINCT_SHARE * count_with(key)
    # Codes are dropped before labels, and then those with many values or late in the header.
    for column in sorted(key, key=lambda c: (c not in labels, profile.count_distinct([c])))[::-1]:
        others = _exclude(key, column)
        if is_complete and profile.has_sample_duplicates([*roles.keys, *others]):
            continue
        if count_with(others) >= (row_count if is_complete else required_count):
            key = others
    return key
