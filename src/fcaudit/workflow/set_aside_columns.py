"""Number columns that schema inference set aside, and that could be very bad forecasts."""

import math
from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from fcaudit.base.errors import InputError, format_quoted_names
from fcaudit.data.columns import ACTUAL, PERIOD_INDEX
from fcaudit.data.dataset import Dataset
from fcaudit.data.tables import ValidatedTable
from fcaudit.engine import Executor
from fcaudit.read.parse import vocabulary
from fcaudit.read.pipeline import read_dataset
from fcaudit.read.schema.fit import compare_columns
from fcaudit.read.schema.model_evidence import OFF_LEVEL_REASON, UNRELATED_REASON
from fcaudit.settings.options import TableInput
from fcaudit.settings.settings import Settings
lazy from fcaudit.workflow.trial_reading import has_stream_input

# A column within this factor of a forecast was set aside for another reason than its level.
MAX_LEVEL_RATIO = 2
MAX_CODE_VALUE = 60  # A flag or a part of the date has no larger value.
FEATURE_REASONS = (OFF_LEVEL_REASON, UNRELATED_REASON)


def build_set_aside_error(dataset: Dataset, column_names: Sequence[str]) -> InputError:
    """Return the question whether `column_names`, which `dataset` does not score, are forecasts."""
    forecast_names = dataset.forecast_names
    return InputError(
        f"{format_quoted_names(column_names)} could be other data, or a very bad forecast.",
        "Name each model to judge with --forecast.",
        [{"forecast": forecast_names}, {"forecast": [*forecast_names, *column_names]}],
    )


def validate_release_columns(
    dataset: Dataset, sources: Sequence[TableInput], settings: Settings, executor: Executor
) -> None:
    """Raise InputError if `dataset` ignores a column with future values at another level.

    `dataset` was read from `sources` with `settings` on `executor`. Nothing is raised if an option
    names the models to screen.
    """
    if settings.forecast or settings.candidate or settings.stages:
        return
    column_names = [
        name
        for name, reason in dataset.rejected_models.items()
        if reason in FEATURE_REASONS and not vocabulary.has_word(name, vocabulary.BOUND_WORDS)
    ]
    if not column_names:
        return
    if has_stream_input(sources, settings):  # It cannot be read again.
        raise build_set_aside_error(dataset, column_names)
    settings = replace(settings, forecast=(*dataset.forecast_names, *column_names))
    try:
        full_dataset = read_dataset(sources, settings, executor, needs_actuals=False)
    except InputError:
        raise build_set_aside_error(dataset, column_names) from None
    off_level_names = _find_off_level_models(full_dataset.rows, column_names)
    # The models of a long table are named after its labels, so their columns are unknown.
    model_names = {*full_dataset.columns.models, *full_dataset.columns.empty_models}
    off_level_names += [name for name in column_names if name not in model_names]
    if off_level_names:
        raise build_set_aside_error(dataset, off_level_names)


def _find_off_level_models(rows: ValidatedTable, candidate_names: list[str]) -> list[str]:
    """Return the `candidate_names` whose future values in `rows` are far from the other models'."""
    columns = {model.name: model.point_column or model.columns[0] for model in rows.models}
    sales = rows.frame.filter(pl.col(ACTUAL) != 0)
    last_sale_period = sales.summarize([], {PERIOD_INDEX: "max"}).item()
    is_future = pl.col(ACTUAL).is_null() | (
        pl.col(PERIOD_INDEX) > pl.lit(last_sale_period, pl.Int64)
    )
    future_rows = rows.frame.filter(rows.is_in_scope & is_future)
    future_values = future_rows.select(*columns.values()).collect()
    values = {name: future_values[column] for name, column in columns.items()}
    fits_by_forecast = [compare_columns(values, n) for n in values if n not in candidate_names]
    off_level_names = []
    for name in filter(values.__contains__, candidate_names):
        fits = [fit_by_name[name] for fit_by_name in fits_by_forecast]
        is_at_level = any(fit.is_within(MAX_LEVEL_RATIO) for fit in fits)
        # A forecast in whole cases has small integers too, but they follow the other forecasts.
        is_code = _has_only_codes(values[name]) and not any(fit.is_close(math.inf) for fit in fits)
        if values[name].count() and not (is_code or is_at_level):
            off_level_names.append(name)
    return off_level_names


def _has_only_codes(values: pl.Series) -> bool:
    """Return whether `values` are integers from 0 to MAX_CODE_VALUE, and not all zero."""
    is_code = (values == values.floor()) & values.is_between(0, MAX_CODE_VALUE)
    return bool(is_code.all() and values.sum())
