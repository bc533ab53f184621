"""Conversion of forecasts and actuals to a common unit by --forecast-factor and --actual-factor."""

from dataclasses import replace

import polars as pl

from fcaudit.base import names
from fcaudit.base.errors import InputError
from fcaudit.data.columns import ACTUAL, PERIOD_INDEX
from fcaudit.read.normalize.assembly import EncodedInput
from fcaudit.read.normalize.encoding.encoder import IS_TOTAL, IS_UNSUPPORTED_OUTPUT_TYPE
from fcaudit.read.normalize.filters import build_row_filters
from fcaudit.read.normalize.layout import PIVOT_KEY
from fcaudit.read.normalize.unit_columns import can_hold_units
from fcaudit.settings.requested_columns import FACTOR_OPTIONS


def list_converted_measures(encoded_input: EncodedInput) -> dict[str, list[str]]:
    """Return the canonical columns of `encoded_input` to which each factor option applies."""
    measures = {
        "forecast_factor": encoded_input.encoded_table.forecast_columns,
        "actual_factor": [ACTUAL] if ACTUAL in encoded_input.layout.value_sources else [],
    }
    return {option: columns for option, columns in measures.items() if columns}


def build_value_predicate(encoded_input: EncodedInput, measures: list[str]) -> pl.Expr:
    """Return a predicate for the rows of `encoded_input` with a nonzero value in `measures`."""
    is_nonzero = (encoded_input.build_measure_expression(name) != 0 for name in measures)
    return pl.any_horizontal(is_nonzero).fill_null(False)


def build_scope_predicate(encoded_input: EncodedInput, *, include_periods: bool) -> pl.Expr:
    """Return a predicate for the dated rows of `encoded_input` that --where keeps, except totals.

    It applies the conditions on labels, and with `include_periods` those on the period.
    """
    table, loaded_table = encoded_input.encoded_table, encoded_input.loaded_table
    settings = loaded_table.settings
    time_columns = {}
    if include_periods and table.timeline and len(loaded_table.roles.date) == 1:
        time_columns[loaded_table.roles.date[0].name] = PERIOD_INDEX
    # With --successor, a condition applies to the labels of the last product of a chain.
    column_names = [*time_columns, *(key.name for key in table.keys if not settings.successor)]
    if settings.successor:
        column_names += [key.name for key in table.keys if _is_unit_name(encoded_input, key.name)]
    conditions = [
        condition
        for condition in settings.conditions
        if names.match_name(condition.column, column_names)
    ]
    filters = build_row_filters(conditions, table, time_columns, {}, settings)
    return pl.all_horizontal(
        pl.col(PERIOD_INDEX).is_not_null(),
        ~table.get_flag(IS_TOTAL),
        ~table.get_flag(IS_UNSUPPORTED_OUTPUT_TYPE),
        *(row_filter.predicate for row_filter in filters),
    )


def _is_unit_name(encoded_input: EncodedInput, name: str) -> bool:
    roles = encoded_input.loaded_table.roles
    return any(
        column.name == name and can_hold_units(column) for column in roles.ids + roles.attributes
    )


def apply_factors(encoded_input: EncodedInput) -> EncodedInput:
    """Return `encoded_input` with its forecasts and actuals multiplied by their factors.

    The factor columns are dropped. Raises InputError if a value in scope has no valid factor.
    """
    table, layout = encoded_input.encoded_table, encoded_input.layout
    products: dict[str, pl.Expr] = {}
    for option, measures in list_converted_measures(encoded_input).items():
        factor = _build_factor(encoded_input, option, measures)
        if factor is None:
            continue
        codes_by_column: dict[str, list[int]] = {}
        for name in measures:
            source = layout.value_sources[name]
            if source.pivot_code is None:
                products[name] = _multiply(name, factor)
            else:
                codes_by_column.setdefault(source.column, []).append(source.pivot_code)
        for column, codes in codes_by_column.items():
            products[column] = (
                pl.when(pl.col(PIVOT_KEY).is_in(codes))
                .then(_multiply(column, factor))
                .otherwise(products.get(column, pl.col(column)))
            )
    frame = table.frame.with_columns(**products).select(pl.exclude(FACTOR_OPTIONS))
    value_sources = {
        name: source for name, source in layout.value_sources.items() if name not in FACTOR_OPTIONS
    }
    return replace(
        encoded_input,
        encoded_table=replace(table, frame=frame),
        layout=replace(layout, value_sources=value_sources),
    )


def _multiply(column: str, factor: pl.Expr) -> pl.Expr:
    """Zero needs no factor, and a non-finite value is kept for `validate_measures` to report."""
    value = pl.col(column)
    is_convertible = (value != 0) & value.is_finite()
    return pl.when(is_convertible).then(value * factor).otherwise(value)


def _build_factor(encoded_input: EncodedInput, option: str, measures: list[str]) -> pl.Expr | None:
    """Return the factor of `option` for `measures`, null where it is invalid, or None if unset."""
    table = encoded_input.encoded_table
    setting = getattr(encoded_input.loaded_table.settings, option)
    if setting is None:
        return None
    flag = f"--{option.replace('_', '-')}"
    # A negative factor would reverse the order of the quantiles.
    must_be_positive = option == "forecast_factor" and any(
        model.quantile_columns for model in table.models
    )
    if not isinstance(setting, str):
        if must_be_positive and setting < 0:
            raise InputError(f"{flag} is negative, and there are quantiles.", "Use a positive one.")
        return pl.lit(setting)
    if not table.has_column(option):
        raise InputError(
            f"{flag} names '{setting}', which is not a column of {table.name}, or of an "
            "--attributes table that can be joined to it.",
            f"Add the column to {table.name}, or give it by product with --attributes.",
        )
    factor = pl.col(option)
    is_allowed = factor > 0 if must_be_positive else factor != 0
    is_valid = (factor.is_finite() & is_allowed).fill_null(False)
    invalid_rows = table.frame.filter(~is_valid).filter(
        build_value_predicate(encoded_input, measures)
        & build_scope_predicate(encoded_input, include_periods=True)
    )
    if row := invalid_rows.get_first_row():
        expected = "a positive number" if must_be_positive else "a number other than zero"
        raise InputError(
            f"{table.name}: {flag} '{setting}' is missing or invalid "
            f"for {table.describe_row(row)}.",
            f"Give it {expected}, which is 1 if it needs no conversion, or exclude it "
            "with --where.",
        )
    return pl.when(is_valid).then(factor)
