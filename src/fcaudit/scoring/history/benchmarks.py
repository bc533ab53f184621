"""The --benchmark option: adds built-in models, such as naive, to a dataset."""

import shlex
from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from fcaudit.base import names
from fcaudit.base.errors import InputError, format_choices_hint
from fcaudit.data.columns import PERIOD_INDEX
from fcaudit.data.dataset import Dataset
from fcaudit.data.tables import Model, ValidatedTable
from fcaudit.scoring.grain import Period
from fcaudit.scoring.history.benchmark_forecasts import BenchmarkForecaster, get_benchmark_column
from fcaudit.settings.parsers import BUILT_IN_BENCHMARKS
from fcaudit.settings.settings import Settings


def add_benchmarks(dataset: Dataset, periods: Sequence[Period], settings: Settings) -> Dataset:
    """Return `dataset` with a model for each of `settings.benchmark`, at each of `periods`.

    A name that matches a model of `dataset` selects that model, unchanged. Raises InputError for
    an unknown name, or a benchmark that cannot be computed from `dataset`.
    """
    rows = dataset.rows
    model_names = [model.name for model in rows.models]
    benchmark_names = list(
        dict.fromkeys(_resolve_benchmark_name(name, model_names) for name in settings.benchmark)
    )
    built_in_names = [name for name in benchmark_names if name not in model_names]
    benchmarks = [_build_benchmark_model(name, periods) for name in built_in_names]
    frame = rows.frame.with_columns(**{"benchmark zero": 0.0})
    is_complete = rows.is_complete
    if fitted_benchmarks := [model for model in benchmarks if model.name != "zero"]:
        fitted_names = [model.name for model in fitted_benchmarks]
        _validate_benchmark_inputs(dataset, fitted_names, settings)
        forecaster = BenchmarkForecaster(
            replace(dataset, rows=replace(rows, frame=frame)), settings
        )
        # Every grain is scored on the same rows, so the point column is null if any period's
        # column is. `select_benchmarks_for_period` replaces this sum with one period's values.
        frame = forecaster.compute_forecasts(fitted_names, periods).with_columns(
            pl.sum_horizontal(model.period_columns, ignore_nulls=False).alias(
                str(model.point_column)
            )
            for model in fitted_benchmarks
        )
        if is_complete:
            has_gap = ~pl.all_horizontal(model.has_forecast for model in benchmarks)
            is_complete = not frame.filter(has_gap).select(PERIOD_INDEX).get_first_row()
    models = [replace(model, is_complete=rows.is_complete) for model in rows.models]
    return replace(
        dataset,
        rows=replace(rows, frame=frame, models=(*models, *benchmarks), is_complete=is_complete),
        columns=replace(dataset.columns, benchmarks=benchmark_names),
    )


def select_benchmarks_for_period(rows: ValidatedTable, period: Period) -> ValidatedTable:
    """Return `rows` with each built-in model's point column set to its forecasts at `period`."""
    forecasts = {}
    for model in rows.models:
        column = get_benchmark_column(model.name, period)
        if model.is_built_in and rows.has_column(column):
            forecasts[str(model.point_column)] = pl.col(column)
    if not forecasts:
        return rows
    return replace(rows, frame=rows.frame.with_columns(**forecasts))


def _resolve_benchmark_name(name: str, model_names: list[str]) -> str:
    if name in model_names:
        return name
    match = names.match_name(name, BUILT_IN_BENCHMARKS) or names.match_name(name, model_names)
    if match is None:
        raise InputError(
            f"There is no benchmark '{name}'.",
            format_choices_hint(name, [*BUILT_IN_BENCHMARKS, *model_names], "choices"),
        )
    return match


def _build_benchmark_model(name: str, periods: Sequence[Period]) -> Model:
    period_columns: tuple[str, ...] = ()
    if name != "zero":
        period_columns = tuple(get_benchmark_column(name, period) for period in periods)
    return Model(name, f"benchmark {name}", is_built_in=True, period_columns=period_columns)


def _validate_benchmark_inputs(
    dataset: Dataset, benchmark_names: list[str], settings: Settings
) -> None:
    """Raise InputError if a required season length is missing, or the origin is ambiguous."""
    rows, history = dataset.rows, dataset.history
    if "seasonal-naive" in benchmark_names and settings.season == 1:
        raise InputError(
            "--benchmark seasonal-naive needs the length of a season.",
            "Give it in periods of the grain, such as --season 12 for months, or use naive.",
        )
    if rows.origins or not rows.timeline or history is None or history.source != "table":
        return
    forecast_periods = rows.frame.filter(rows.has_any_forecast).select(
        first=PERIOD_INDEX, last=PERIOD_INDEX
    )
    bounds = forecast_periods.summarize([], {"first": "min", "last": "max"})
    first_period, last_period = bounds.row(0)
    if first_period < last_period:
        suggested_origin = shlex.quote(rows.timeline.format_period(history.timeline.last_index))
        raise InputError(
            f"--benchmark cannot tell which actuals were known when {rows.name} was forecast.",
            f"If every period was forecast at once, give --origin {suggested_origin}, "
            "the last period known. If each was forecast one period ahead, give --lag 1.",
        )
