"""Validation that the rows to sum have one currency, unit of measure and document type."""

import shlex
from collections.abc import Mapping
from dataclasses import replace

import polars as pl

from fcaudit.base import names
from fcaudit.base.errors import InputError, format_quoted_names
from fcaudit.data.labels import BLANK_LABEL
from fcaudit.data.tables import KeyColumn
from fcaudit.read.normalize import unit_columns
from fcaudit.read.normalize.assembly import EncodedInput
from fcaudit.read.normalize.factors import (
    build_scope_predicate,
    build_value_predicate,
    list_converted_measures,
)
from fcaudit.read.normalize.row_merging import COMPONENT, sum_components
from fcaudit.read.normalize.unit_columns import UnitKind, normalize_unit_label
from fcaudit.read.parse.labels import normalize_labels

QUANTITY_WORDS = frozenset({"units", "qty", "quantity", "cases", "pieces"})
FACTOR_EXAMPLES = {
    "currencies": "exchange rates",
    "units of measure": "sizes in a common unit",
    "document types": "signs (-1 for a credit note)",
}


def find_unit_keys(encoded_input: EncodedInput) -> dict[KeyColumn, UnitKind]:
    """Return the keys of `encoded_input` that its own unit columns give, with the kind of each."""
    table = encoded_input.loaded_table
    kinds = {}
    # The encoded keys have the order of these columns, and joined keys follow them.
    columns = table.roles.ids + table.roles.attributes
    for column, key in zip(columns, encoded_input.encoded_table.keys, strict=False):
        if not unit_columns.can_hold_units(column):
            continue
        values = table.distinct_values[column.internal_name].head(unit_columns.MAX_UNIT_LABELS)
        labels = [label for label in normalize_labels(values) if label != BLANK_LABEL]
        if kind := unit_columns.classify_unit_column(column.name, labels):
            kinds[key] = kind
    return kinds


def validate_units(tables: Mapping[str, EncodedInput]) -> None:
    """Raise InputError if the data `tables` mix units, and no factor option converts them."""
    settings = tables["forecasts"].loaded_table.settings
    first_units: dict[UnitKind, tuple[str, str]] = {}
    has_factor = settings.forecast_factor is not None or settings.actual_factor is not None
    for encoded_input in tables.values():
        for key, kind in find_unit_keys(encoded_input).items():
            if kind == "currencies" and _has_quantities(encoded_input):
                continue
            for option, measures in _list_unconverted_measures(encoded_input, kind).items():
                labels = _collect_unit_labels(encoded_input, key, kind, measures)
                if len(labels) > 1:
                    raise _build_mixed_units_error(encoded_input, key, kind, labels)
                if not labels or has_factor or not _is_known_unit(labels[0]):
                    continue
                subject = f"the {option.partition('_')[0]}s of {encoded_input.encoded_table.name}"
                description = f"{subject} have {key.name} '{labels[0]}'"
                unit = normalize_unit_label(labels[0])
                first_unit, first_description = first_units.setdefault(kind, (unit, description))
                if unit != first_unit:
                    raise InputError(
                        f"The {kind} differ: {first_description}, and {description}.",
                        "Convert them with --forecast-factor or --actual-factor.",
                    )


def _is_known_unit(label: str) -> bool:
    unit = normalize_unit_label(label)
    return unit in unit_columns.UNITS_BY_SPELLING or unit in unit_columns.CURRENCY_CODES


def _has_quantities(encoded_input: EncodedInput) -> bool:
    """Return whether the values are quantities, so that a currency can only describe a price."""
    table, display_names = encoded_input.loaded_table, encoded_input.layout.display_names
    return table.settings.weight is not None or any(
        names.has_any_token(display_names[name], QUANTITY_WORDS)
        for measures in list_converted_measures(encoded_input).values()
        for name in measures
    )


def _list_unconverted_measures(encoded_input: EncodedInput, kind: UnitKind) -> dict[str, list[str]]:
    """Return, by factor option, the measures of `encoded_input` that may still mix `kind`.

    A factor of 1 states that the values have a common unit. Another constant cannot give them one.
    """
    settings = encoded_input.loaded_table.settings
    measures = list_converted_measures(encoded_input)
    unconverted_measures = {
        option: columns
        for option, columns in measures.items()
        if not isinstance(getattr(settings, option), str) and getattr(settings, option) != 1
    }
    # A unit may describe only the forecasts or the actuals of a row. A currency describes both.
    if kind != "currencies" and len(unconverted_measures) < len(measures):
        return {}
    return unconverted_measures


def _collect_unit_labels(
    encoded_input: EncodedInput, key: KeyColumn, kind: UnitKind, measures: list[str]
) -> list[str]:
    """Return one label of `key` for each unit of the rows in scope with a value in `measures`."""
    if len(key.labels) == 1:
        return [label for label in key.labels if label != BLANK_LABEL]
    rows = encoded_input.encoded_table.frame.filter(
        build_value_predicate(encoded_input, measures)
        & build_scope_predicate(encoded_input, include_periods=False)
    )
    value = pl.max_horizontal(map(encoded_input.build_measure_expression, measures))
    maxima = rows.select(key.column, value=value).summarize([key.column], {"value": "max"})
    maxima = maxima.sort(key.column)
    if kind == "document types":  # The hint keeps the first label, which should be the invoices.
        maxima = maxima.sort("value", descending=True, nulls_last=True, maintain_order=True)
    labels: dict[str, str] = {}
    for code, maximum in maxima.iter_rows():
        label = key.labels[code]
        unit = normalize_unit_label(label)
        has_sign = kind == "document types" and maximum < 0  # These rows are subtracted already.
        if label != BLANK_LABEL and not has_sign:
            labels.setdefault(unit, label)
    return list(labels.values())


def _build_mixed_units_error(
    encoded_input: EncodedInput, key: KeyColumn, kind: UnitKind, labels: list[str]
) -> InputError:
    flags = [
        f"--{option.replace('_', '-')}"
        for option in _list_unconverted_measures(encoded_input, kind)
    ]
    return InputError(
        f"{encoded_input.encoded_table.name}: the column '{key.name}' has several {kind}, "
        f"which cannot be summed: {format_quoted_names(labels)}.",
        f"Name a column of {FACTOR_EXAMPLES[kind]} with {' and '.join(flags)}, or keep one value "
        f"with --where {shlex.quote(f'{key.name}={labels[0]}')}. A factor of 1 states that the "
        "values are converted already.",
    )


def drop_unit_keys(
    encoded_input: EncodedInput, kinds: Mapping[KeyColumn, UnitKind]
) -> EncodedInput:
    """Return `encoded_input` without those of the unit keys `kinds` that no option names.

    An id is dropped only from converted forecasts, whose rows in different units are then summed.
    """
    loaded_table = encoded_input.loaded_table
    settings = loaded_table.settings
    requested_names = loaded_table.requested_key_names | set(map(names.normalize_name, settings.id))
    has_factor = settings.forecast_factor is not None or settings.actual_factor is not None
    for key, kind in kinds.items():
        table = encoded_input.encoded_table
        if names.normalize_name(key.name) in requested_names:
            continue
        is_id = key in table.id_keys
        if is_id and not (has_factor and loaded_table.purpose == "forecasts"):
            continue
        other_ids = tuple(other for other in table.id_keys if other is not key)
        attribute_keys = tuple(other for other in table.attribute_keys if other is not key)
        needs_sum = False
        if is_id:
            series = table.frame.summarize([key.column for key in table.id_keys], {"rows": "len"})
            if kind == "currencies" and series[key.column].n_unique() > 1:
                continue  # The currencies of the forecasts are their markets.
            needs_sum = series.drop(key.column).with_columns(rows=0).is_duplicated().any()
        frame = table.frame.select(pl.exclude(key.column), pl.col(key.column).alias(COMPONENT))
        table = replace(table, frame=frame, id_keys=other_ids, attribute_keys=attribute_keys)
        if needs_sum and (other_ids or table.timeline):
            frame = sum_components(table, encoded_input)
        else:
            frame = frame.select(pl.exclude(COMPONENT))
        encoded_input = replace(encoded_input, encoded_table=replace(table, frame=frame))
    return encoded_input
