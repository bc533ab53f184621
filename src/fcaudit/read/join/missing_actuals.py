"""Validation that --missing-actual says what an absent value of --actuals-from means."""

import polars as pl

from fcaudit.base import formatting
from fcaudit.base.errors import InputError
from fcaudit.data.columns import (
    ACTUAL,
    MISSING_ACTUAL_ROW,
    OUTSIDE_ACTUALS,
    PARTIAL_PERIOD,
    ZERO_SALES_PERIOD,
)
from fcaudit.data.tables import ValidatedTable
from fcaudit.read.normalize.assembly import EncodedInput
from fcaudit.report.results import compare_floats
from fcaudit.settings.settings import Settings

# --missing-actual is required if this percent of a model's forecast volume has no actuals row.
UNMATCHED_VOLUME_THRESHOLD_PERCENT = 1.0


def validate_missing_actual_policy(
    table: ValidatedTable, actuals: EncodedInput, settings: Settings
) -> None:
    """Raise InputError if the joined `table` requires `settings.missing_actual` and it is None.

    A row that is absent from `actuals` may mean either zero or unknown sales. So may an empty cell
    of a pivot table.
    """
    if table.is_complete or settings.missing_actual is not None:
        return
    is_absent, absence = pl.col(MISSING_ACTUAL_ROW), "no row"
    if _is_pivot_without_zeros(actuals):
        is_absent, absence = pl.col(ACTUAL).is_null(), "no row or an empty cell"
    is_unmatched = is_absent & table.has_any_forecast
    scorable_rows = table.frame.filter(
        table.is_in_scope
        & ~pl.col(OUTSIDE_ACTUALS)
        & ~pl.col(PARTIAL_PERIOD)
        & ~table.get_flag(ZERO_SALES_PERIOD)
    )
    example_row = scorable_rows.filter(is_unmatched).get_first_row()
    if example_row is None:
        return
    volumes = {column: pl.col(column).abs() for column in table.forecast_columns}
    sums = scorable_rows.select(is_unmatched=is_unmatched, **volumes).summarize(
        ["is_unmatched"], {"rows": "len", **dict.fromkeys(volumes, "sum")}
    )
    unmatched_sums = sums.filter("is_unmatched").row(0, named=True)
    unmatched_percent = max(
        100 * unmatched_sums[column] / (float(sums[column].sum()) or 1) for column in volumes
    )
    if compare_floats(unmatched_percent, UNMATCHED_VOLUME_THRESHOLD_PERCENT) >= 0:
        raise InputError(
            f"{actuals.loaded_table.name} has {absence} for {unmatched_sums['rows']:,} of the "
            "forecasts within its dates, with "
            f"{formatting.format_share(unmatched_percent)} of the forecast volume, "
            f"such as {table.describe_row(example_row)}. That may mean no sale.",
            "Give --missing-actual zero if it does, or --missing-actual drop if they are unknown.",
            option_choices=[{"missing_actual": "zero"}, {"missing_actual": "drop"}],
        )


def _is_pivot_without_zeros(actuals: EncodedInput) -> bool:
    """Return whether `actuals` has a column for each period, and never states a zero."""
    if not actuals.loaded_table.roles.period_columns:
        return False
    is_zero = actuals.build_measure_expression(ACTUAL) == 0
    return actuals.encoded_table.frame.filter(is_zero).get_first_row() is None
