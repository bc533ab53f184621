"""Parsing of the --targets table."""

from collections.abc import Mapping, Sequence

from fcaudit.base import formatting, names
from fcaudit.base.errors import InputError, format_choices_hint
from fcaudit.data.labels import BLANK_LABEL
from fcaudit.data.targets import SliceKey, Targets
from fcaudit.read.parse import labels, vocabulary
from fcaudit.read.sources.source_table import SourceTable, read_entire_table
from fcaudit.settings.parsers import try_parse_percent

ACCURACY_COLUMN_NAMES = ("accuracy", "target", "targetaccuracy", "accuracytarget")


def read_targets(
    table: SourceTable, slice_labels: Mapping[str, Sequence[str]], lags: Sequence[int]
) -> Targets:
    """Read the --targets `table`. A blank key cell means all values of that column.

    `slice_labels` has the valid labels of each --by column, and `lags` has the valid lags. Raises
    InputError for an unknown column or label, an invalid accuracy, or a duplicate target.
    """
    columns, rows = read_entire_table(table)
    values_by_column = {
        column.name: labels.normalize_labels(rows[column.internal_name]).to_list()
        for column in columns
        if not names.has_any_token(column.name, vocabulary.NOTE_WORDS)
    }
    accuracy_column = _find_accuracy_column(table.name, list(values_by_column))
    accuracies = _parse_accuracies(table.name, values_by_column.pop(accuracy_column))
    valid_labels = {**slice_labels, "lag": [str(lag) for lag in lags]}
    key_columns = _resolve_key_columns(table.name, values_by_column, valid_labels)
    targets: dict[tuple[SliceKey, int | None], float] = {}
    for row_index, accuracy in enumerate(accuracies):
        row_labels = {
            name: values[row_index]
            for name, values in key_columns.items()
            if values[row_index] != BLANK_LABEL
        }
        slice_name = formatting.format_series_name(row_labels)
        lag = int(row_labels.pop("lag")) if "lag" in row_labels else None
        key = (frozenset(row_labels.items()), lag)
        if key in targets:
            raise InputError(
                f"{table.name} has two targets for {slice_name}.", "Keep one row for each."
            )
        if accuracy is not None:
            targets[key] = accuracy
    return Targets(by_slice=targets)


def _find_accuracy_column(table_name: str, column_names: list[str]) -> str:
    for name in column_names:
        if names.normalize_name(name) in ACCURACY_COLUMN_NAMES:
            return name
    raise InputError(
        f"{table_name} has no column 'accuracy'.",
        "--targets takes the --by columns, lag and accuracy.",
    )


def _resolve_key_columns(
    table_name: str,
    values_by_column: Mapping[str, list[str]],
    valid_labels: Mapping[str, Sequence[str]],
) -> dict[str, list[str]]:
    """Return `values_by_column`, with its names and values spelled as in `valid_labels`."""
    key_columns = {}
    for name, values in values_by_column.items():
        key_name = names.match_name(name, list(valid_labels))
        if key_name is None:
            raise InputError(
                f"{table_name} has a column '{name}', which is no slice.",
                f"Add --by '{name}', or drop the column.",
            )
        location = f"{table_name}, column '{name}'"
        key_columns[key_name] = _resolve_labels(values, valid_labels[key_name], location)
    return key_columns


def _resolve_labels(values: list[str], valid_labels: Sequence[str], location: str) -> list[str]:
    """Return the item of `valid_labels` that each of `values` matches, or raise InputError.

    Case is ignored, and so are leading zeros, because a workbook drops them from a code.
    """
    labels_by_key = {label.casefold().lstrip("0"): label for label in valid_labels}
    exact_labels = {*valid_labels, BLANK_LABEL}
    resolved_labels = []
    for value in values:
        label = value if value in exact_labels else labels_by_key.get(value.casefold().lstrip("0"))
        if label is None:
            raise InputError(
                f"{location}: the forecasts have no '{value}'.",
                format_choices_hint(value, valid_labels, "values"),
            )
        resolved_labels.append(label)
    return resolved_labels


def _parse_accuracies(table_name: str, texts: list[str]) -> list[float | None]:
    """Return `texts` as percents, with None for a blank. Raises InputError outside (1, 100].

    If all values are at most 1 and have no "%", they are fractions: a workbook stores 70% as 0.7.
    """
    values = {
        text: try_parse_percent(text.replace(",", ".")) for text in texts if text != BLANK_LABEL
    }
    are_fractions = all("%" not in text and (value or 0) <= 1 for text, value in values.items())
    scale = 100 if are_fractions else 1
    percents = {}
    for text, value in values.items():
        if value is None or not 1 < scale * value <= 100:
            raise InputError(
                f"{table_name}: the accuracy '{text}' is no percent.", "Write each as in 70%."
            )
        percents[text] = round(scale * value, 10)
    return [percents.get(text) for text in texts]
