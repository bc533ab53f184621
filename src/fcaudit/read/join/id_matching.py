"""Matching of columns that have the same values in two tables, but different names."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import polars as pl

from fcaudit.base import formatting, names
from fcaudit.base.errors import InputError, format_choice_flags
from fcaudit.data.labels import BLANK_LABEL, fold_labels
from fcaudit.read.join.errors import UnmatchedVariantsError
from fcaudit.read.normalize.loading import LoadedTable, load_table
from fcaudit.read.parse import vocabulary
from fcaudit.read.parse.labels import normalize_labels
from fcaudit.read.schema.key_choices import VARIANT_OPTIONS, list_key_choices
from fcaudit.read.sources.columns import Column

JOINED_PURPOSES = (
    ("forecasts", "attributes"),
    ("actuals", "attributes"),
    ("forecasts", "actuals"),
    ("history", "attributes"),
    ("forecasts", "history"),
)
MIN_SHARED_LABEL_RATIO = 0.5
COUNTER_PATTERN = r"^\d{1,2}$"
# Unrelated columns share such labels by chance: counters, class letters and booleans.
GENERIC_LABEL_PATTERN = r"^(\d{1,2}|[a-z]|yes|no|true|false)$"


@dataclass(frozen=True)
class ColumnMatch:
    """A column of each of two tables, with the distinct folded labels of each and of both."""

    table: LoadedTable
    column: Column
    labels: pl.Series
    other_table: LoadedTable
    other_column: Column
    other_labels: pl.Series
    shared_labels: pl.Series

    @property
    def are_both_ids(self) -> bool:
        """Whether each column is an id of its table."""
        is_id = self.column in self.table.roles.ids
        return is_id and self.other_column in self.other_table.roles.ids

    @property
    def containment(self) -> float:
        """The share of the smaller set of labels that the larger one contains."""
        return len(self.shared_labels) / min(len(self.labels), len(self.other_labels))

    @property
    def similarity(self) -> float:
        """The share of the larger set of labels that the smaller one contains."""
        return len(self.shared_labels) / max(len(self.labels), len(self.other_labels))

    def has_only_labels(self, pattern: str) -> bool:
        """Return whether every shared label matches the regular expression `pattern`."""
        return bool(self.shared_labels.str.contains(pattern).all())

    def conflicts_with(self, other: ColumnMatch) -> bool:
        """Return whether this match and `other` have a column in common."""
        return self.column is other.column or self.other_column is other.other_column


def match_id_columns(tables: Mapping[str, LoadedTable]) -> tuple[dict[str, LoadedTable], list[str]]:
    """Give the ids of the actuals and history in `tables` the names that the forecasts use.

    Returns the tables by purpose, and a note for each renamed id. Raises InputError if a column
    that would be summed over has the values of a forecast column, and the match is not certain.
    """
    tables, notes = dict(tables), []
    for purpose in ("actuals", "history"):
        while purpose in tables and (matches := _find_required_matches(tables, purpose)):
            match = next((match for match in matches if _is_certain(match, matches)), None)
            if match is None:
                raise _build_rename_error(
                    matches, "If they are not the same, list the ids of both files with --id."
                )
            for name in (purpose, *_list_attribute_tables(tables)):
                tables[name] = _rename_key(tables[name], match.other_column.name, match.column.name)
            notes.append(
                f"{match.other_column.name} in {match.other_table.name} is matched with "
                f"{match.column.name}, which has the same values."
            )
    for name in _list_attribute_tables(tables):
        # A join by period alone succeeds, even if an id has another name in the attributes.
        if tables[name].roles.date:
            matches = list(filter(_is_likely, _find_matches(tables, "forecasts", name)))
            if matches:
                raise _build_rename_error(matches)
    return tables, notes


def _list_attribute_tables(tables: Mapping[str, LoadedTable]) -> list[str]:
    return [name for name, table in tables.items() if table.purpose == "attributes"]


def explain_unmatched_ids(tables: Mapping[str, LoadedTable], error: InputError) -> InputError:
    """Return `error`, from the join of `tables`, with a --rename hint if columns share values."""
    pairs = [
        (left, name)
        for left, right in JOINED_PURPOSES
        for name, table in tables.items()
        if left in tables and table.purpose == right
    ]
    for left, right in pairs:
        matches = _find_matches(tables, left, right)
        if matches := [match for match in matches if match.containment >= MIN_SHARED_LABEL_RATIO]:
            rename_error = _build_rename_error(matches)
            problem = f"{error.problem} {rename_error.problem}"
            return InputError(problem, rename_error.hint, rename_error.option_choices)
    if isinstance(error, UnmatchedVariantsError):
        return _build_variants_error(tables["forecasts"], error)
    return InputError(error.problem, error.hint, error.option_choices)


def _build_variants_error(forecasts: LoadedTable, error: UnmatchedVariantsError) -> InputError:
    """Return `error` with each role that its columns could have in `forecasts`, other than id."""
    columns = [column for column in forecasts.roles.ids if column.name in error.column_names]
    choices = list_key_choices(forecasts.roles, columns, VARIANT_OPTIONS) if columns else []
    # The join needs every forecast row, so --where cannot resolve this.
    choices = [choice for choice in choices if not choice.keys() & {"id", "where"}]
    hint = "Each part is of the actuals' size. Add that column there"
    hint += f", or give its role with {format_choice_flags(choices)}." if choices else "."
    return InputError(error.problem, hint, choices)


def _find_required_matches(tables: Mapping[str, LoadedTable], purpose: str) -> list[ColumnMatch]:
    """Return the matches with `tables[purpose]` that are unlikely by chance and affect the join."""
    return [
        match
        for match in _find_matches(tables, "forecasts", purpose)
        if _is_likely(match) and _affects_join(match)
    ]


def _find_matches(tables: Mapping[str, LoadedTable], left: str, right: str) -> list[ColumnMatch]:
    """Return the pairs of unpaired columns of two `tables` that share a label, the best first.

    At least one column of a pair is an id.
    """
    table, other_table = tables[left], tables[right]
    # The attributes relate two columns if they have both, such as a product and its category.
    linked_names = {
        column_name
        for name in _list_attribute_tables(tables)
        for column_name in _get_column_names(tables[name])
    }
    matches = []
    for column, other_column in _iter_unpaired_columns(table, other_table):
        pair_names = {names.normalize_name(column.name), names.normalize_name(other_column.name)}
        if pair_names <= linked_names and other_table.purpose != "attributes":
            continue
        if not _can_share_labels(table, column, other_table, other_column):
            continue
        if not _can_share_labels(other_table, other_column, table, column):
            continue
        labels = _collect_labels(table, column)
        other_labels = _collect_labels(other_table, other_column)
        shared_labels = labels.filter(labels.is_in(other_labels.implode()))
        if len(shared_labels):
            matches.append(
                ColumnMatch(
                    table, column, labels, other_table, other_column, other_labels, shared_labels
                )
            )
    return sorted(matches, key=lambda match: (-match.similarity, -len(match.shared_labels)))


def _iter_unpaired_columns(
    table: LoadedTable, other_table: LoadedTable
) -> Iterator[tuple[Column, Column]]:
    id_names, other_id_names = (
        {names.normalize_name(column.name) for column in side.roles.ids}
        for side in (table, other_table)
    )
    if id_names == other_id_names:
        return
    other_columns = _list_unpaired_columns(other_table, table)
    for column in _list_unpaired_columns(table, other_table):
        for other_column in other_columns:
            if column in table.roles.ids or other_column in other_table.roles.ids:
                yield column, other_column


def _get_column_names(table: LoadedTable) -> set[str]:
    return {names.normalize_name(column.name) for column in (*table.columns, *table.roles.ids)}


def _list_unpaired_columns(table: LoadedTable, other_table: LoadedTable) -> list[Column]:
    """Return the columns of `table` that could be ids, and whose names `other_table` lacks."""
    columns = list(table.roles.ids)
    if not table.settings.id or table.purpose == "attributes":
        assigned_columns = set(table.used_columns) - set(table.roles.attributes)
        columns += [
            column
            for column in table.columns
            if column not in assigned_columns
            and column.name
            and not column.is_duplicated
            and column.value_type in ("text", "numbers")
        ]
    paired_names = _get_column_names(other_table)
    return [column for column in columns if names.normalize_name(column.name) not in paired_names]


def _can_share_labels(
    table: LoadedTable, column: Column, other_table: LoadedTable, other_column: Column
) -> bool:
    """Return whether `column` is loaded already, or its sample justifies loading it."""
    if column.internal_name in table.distinct_values:
        return True
    sample = _to_comparable_labels(column.distinct_values)
    shared_count = sample.is_in(_collect_labels(other_table, other_column).implode()).sum()
    if column.value_type == "numbers":
        return shared_count > MIN_SHARED_LABEL_RATIO * len(sample)
    return shared_count > 0


def _load_column(table: LoadedTable, column: Column) -> LoadedTable:
    """Return `table` with `column` among its dimensions."""
    if column.internal_name in table.distinct_values:
        return table
    roles = replace(table.roles, attributes=[*table.roles.attributes, column])
    return load_table(replace(table, roles=roles))


def _collect_labels(table: LoadedTable, column: Column) -> pl.Series:
    return _to_comparable_labels(_load_column(table, column).distinct_values[column.internal_name])


def _to_comparable_labels(values: pl.Series) -> pl.Series:
    """Return the distinct non-blank `values`, without case, spaces and leading zeros."""
    labels = normalize_labels(values)
    labels = fold_labels(labels.filter(labels != BLANK_LABEL))
    return labels.str.replace(r"^0+(\d+)$", "$1").unique()


def _are_only_ids(match: ColumnMatch) -> bool:
    """Return whether the tables of `match` have no other id or --attributes to be joined by."""
    has_single_ids = len(match.table.roles.ids) == len(match.other_table.roles.ids) == 1
    return match.are_both_ids and has_single_ids and not match.table.settings.attributes


def _is_likely(match: ColumnMatch) -> bool:
    if _are_only_ids(match):
        return True
    if match.has_only_labels(GENERIC_LABEL_PATTERN):
        has_id_names = all(map(vocabulary.is_id_like, (match.column.name, match.other_column.name)))
        if has_id_names and match.are_both_ids:
            return match.containment == 1
        return match.similarity == 1 and (has_id_names or match.are_both_ids)
    if match.has_only_labels(r"^\d+$") and not match.are_both_ids:
        # A column of quantities contains many numeric ids by chance.
        return match.similarity >= MIN_SHARED_LABEL_RATIO
    return match.containment >= MIN_SHARED_LABEL_RATIO


def _affects_join(match: ColumnMatch) -> bool:
    """Return False if the ids that both tables have determine `match.other_column`."""
    id_names = {names.normalize_name(column.name) for column in match.table.roles.ids}
    shared_columns = [
        column.internal_name
        for column in match.other_table.roles.ids
        if names.normalize_name(column.name) in id_names
    ]
    if not shared_columns:
        return True
    frame = _load_column(match.other_table, match.other_column).frame
    groups = frame.summarize([*shared_columns, match.other_column.internal_name], {"rows": "len"})
    return groups.n_unique(shared_columns) < groups.height


def _is_certain(match: ColumnMatch, matches: Sequence[ColumnMatch]) -> bool:
    if not match.are_both_ids:
        return False
    if _are_only_ids(match):
        return match.similarity == 1 or not match.has_only_labels(COUNTER_PATTERN)
    if any(other is not match and match.conflicts_with(other) for other in matches):
        return False
    return match.containment == 1 and not match.has_only_labels(GENERIC_LABEL_PATTERN)


def _rename_key(table: LoadedTable, old_name: str, new_name: str) -> LoadedTable:
    """Return `table` with its id or attribute `old_name`, if it has one, named `new_name`."""
    renamed = {
        column: replace(column, name=new_name)
        for column in (*table.roles.ids, *table.roles.attributes)
        if names.normalize_name(column.name) == names.normalize_name(old_name)
    }

    def rename_columns(columns: Sequence[Column]) -> list[Column]:
        return [renamed.get(column, column) for column in columns]

    roles = replace(
        table.roles,
        ids=rename_columns(table.roles.ids),
        attributes=rename_columns(table.roles.attributes),
    )
    return replace(table, columns=rename_columns(table.columns), roles=roles)


def _format_rename(match: ColumnMatch) -> str:
    """Return the --rename value for `match`. An id that a wide header implies keeps its name."""
    if match.other_column.source_columns:
        return f"{match.other_column.name}={match.column.name}"
    return f"{match.column.name}={match.other_column.name}"


def _build_rename_error(matches: Sequence[ColumnMatch], alternative: str = "") -> InputError:
    """Return the error for `matches`, the best first. `alternative` ends its hint."""

    def select_compatible_matches(first_match: ColumnMatch) -> list[ColumnMatch]:
        selected = [first_match]
        for match in matches:
            if not any(map(match.conflicts_with, selected)):
                selected.append(match)
        return selected

    best_match = matches[0]
    choices = [
        select_compatible_matches(match)
        for match in matches
        if match.conflicts_with(best_match) and match.similarity == best_match.similarity
    ]
    renames = list(dict.fromkeys(tuple(sorted(map(_format_rename, choice))) for choice in choices))
    commands = [
        " ".join(f"--rename {shlex.quote(value)}" for value in values) for values in renames
    ]
    problems = [
        f"'{match.other_column.name}' in {match.other_table.name} has "
        f"{formatting.format_count(len(match.shared_labels), 'value')} in common with "
        f"'{match.column.name}' in {match.table.name}."
        for match in choices[0]
    ]
    return InputError(
        " ".join(problems),
        f"To match rows by them, give {' or '.join(commands)}. {alternative}".strip(),
        option_choices=[{"rename": list(values)} for values in renames],
    )
