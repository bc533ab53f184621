"""The layout of a long table, in which the model and quantile labels select each row's measure."""

from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from fcaudit.base import limits, names
from fcaudit.base.errors import InputError, format_quoted_names
from fcaudit.data.columns import ACTUAL
from fcaudit.data.labels import BLANK_LABEL
from fcaudit.data.tables import KeyColumn
from fcaudit.read.normalize.encoding.encoder import detect_unsupported_output_rows
from fcaudit.read.normalize.filters import evaluate_label_condition
from fcaudit.read.normalize.layout import (
    MEDIAN_SENTINEL_LEVEL,
    PIVOT_KEY,
    Layout,
    ValueSource,
    get_model_conditions,
    get_value_sources,
)
from fcaudit.read.normalize.loading import LoadedTable
from fcaudit.read.parse import labels, vocabulary
from fcaudit.read.parse.numbers import is_null_token
from fcaudit.read.parse.quantile_names import FIRST_SAMPLE_LEVEL, validate_quantile_level
from fcaudit.read.schema.measures import ForecastColumns, Measures, classify_measures
from fcaudit.read.schema.table import ARGUMENT_COLUMN
from fcaudit.read.sources.columns import Column
from fcaudit.read.sources.source_table import get_source_stem


@dataclass(frozen=True)
class _PivotEncoding:
    """A code for each pair of a model label and a quantile level."""

    model_labels: list[str]
    levels: list[float | None]  # None is the point forecast.
    expression: pl.Expr  # The code of each row.

    @cached_property
    def _model_indices(self) -> dict[str, int]:
        return {label: index for index, label in enumerate(self.model_labels)}

    @cached_property
    def _level_indices(self) -> dict[float | None, int]:
        return {level: index for index, level in enumerate(self.levels)}

    def get_code(self, model_label: str, level: float | None = None) -> int:
        return self._model_indices[model_label] * len(self.levels) + self._level_indices[level]

    def build_key(self) -> KeyColumn:
        key_labels = [
            f"{model} at {level:g}" if level else model
            for model in self.model_labels
            for level in self.levels
        ]
        return KeyColumn("model", PIVOT_KEY, pl.Series(key_labels, dtype=pl.String))


def complete_long_layout(table: LoadedTable, planned_layout: Layout) -> Layout:
    """Return a copy of `planned_layout` with the pivot key and the measures that `table` labels.

    Raises InputError for an ambiguous value column, an invalid quantile level or too many models.
    """
    layout = deepcopy(planned_layout)
    value_columns = _get_value_columns(table)
    encoding = _build_pivot_encoding(table)
    layout.pivot_key = encoding.build_key()
    layout.pivot_expression = encoding.expression
    layout.key_figures = sorted(encoding.model_labels) if table.roles.model else []
    if value_columns is None:
        return layout

    measure_labels = _select_measure_labels(encoding.model_labels)
    measures = _classify_measure_labels(table, measure_labels)
    layout.name = _get_layout_name(table, measures)
    _add_measure_columns(layout, table, measures, value_columns, encoding)
    limits.validate_limit(
        limits.MAX_FORECAST_COLUMNS,
        len(layout.value_sources),
        "models times quantiles",
        "Choose some with --forecast.",
    )
    if len(measures.models) == len(measure_labels):
        layout.plan_name = _get_plan_name(table, value_columns)
    used_names = set(measures.used_names)
    layout.ignored_names += [label for label in measure_labels if label not in used_names]
    return layout


def _get_value_columns(table: LoadedTable) -> ForecastColumns | None:
    """Return the columns that contain the values of all models. Raises InputError if ambiguous."""
    candidates = table.measures.models
    if len(candidates) > 1 and table.roles.model:
        raise InputError(
            f"{table.name}: the column '{table.roles.model.name}' seems to hold model names, but "
            f"each of {format_quoted_names(candidates)} could hold their values.",
            f"Choose one with --forecast. If '{table.roles.model.name}' names products, list the "
            "ids with --id, that column among them.",
            option_choices=[{"forecast": [name]} for name in candidates],
        )
    names.get_unique_candidate(list(candidates), "forecast", table.name)
    return next(iter(candidates.values()), None)


def _select_measure_labels(model_labels: list[str]) -> list[str]:
    """Return the `model_labels` that are neither blank nor totals."""
    text = pl.Series(model_labels, dtype=pl.String)
    is_total = text.str.contains(vocabulary.TOTAL_LABEL_PATTERN)
    return text.filter((text != BLANK_LABEL) & ~is_total).to_list()


def _classify_measure_labels(table: LoadedTable, measure_labels: list[str]) -> Measures:
    """Assign a role to each of `measure_labels`, and keep only the models to be scored."""
    has_key_figures = table.measures.actual is None and table.roles.model is not None
    is_forecast_table = table.purpose == "forecasts"
    has_external_actuals = is_forecast_table and bool(table.settings.actuals_from)
    has_actual = has_key_figures and not has_external_actuals
    measures = classify_measures(
        table.name,
        measure_labels,
        table.settings,
        has_actual=has_actual,
        actual=_find_namesake_label(table, measure_labels) if has_actual else None,
        all_forecasts=not has_key_figures,
    )
    return Measures(
        actual=measures.actual,
        option_columns=measures.option_columns,
        models=_select_models(table, measures.models) if is_forecast_table else {},
        notes=[],
    )


def _find_namesake_label(table: LoadedTable, measure_labels: list[str]) -> str | None:
    """Return the label after which a forecast is named: "calls" beside "forecast calls"."""
    if table.settings.actual or vocabulary.find_actual_candidates(measure_labels):
        return None
    other_labels = [
        label
        for label in measure_labels
        if not vocabulary.is_unambiguous_forecast_name(label)
        and not vocabulary.is_metric_name(label)
    ]
    if len(other_labels) != 1:
        return None
    subjects = map(vocabulary.get_subject_words, set(measure_labels) - set(other_labels))
    words = vocabulary.get_subject_words(other_labels[0])
    return other_labels[0] if any(words & subject for subject in subjects) else None


def _select_models(
    table: LoadedTable, models: dict[str, ForecastColumns]
) -> dict[str, ForecastColumns]:
    """Return the `models` selected by --forecast and by --where conditions on the model column."""
    selected_names = [
        names.resolve_name(name, list(models), f"{table.name}: --forecast", "models")
        for name in table.settings.forecast
        if not names.match_name(name, list(table.measures.models))
    ]
    conditions = get_model_conditions(table)
    equality_names = [
        names.resolve_name(condition.value, list(models), str(condition), "models")
        for condition in conditions
        if condition.operator == "="
    ]
    if equality_names:
        selected_names = [name for name in equality_names if name in (selected_names or models)]
        if not selected_names:
            raise InputError(
                f"--where keeps only {format_quoted_names(equality_names)}, "
                "which --forecast does not name.",
                "Select the models with one of the two options.",
            )
    model_names = pl.Series(selected_names or list(models), dtype=pl.String)
    for condition in conditions:
        if condition.operator != "=":
            model_names = model_names.filter(evaluate_label_condition(condition, model_names))
    return {name: models[name] for name in model_names}


def _get_layout_name(table: LoadedTable, measures: Measures) -> str:
    if table.roles.period_columns:
        return "key figures in rows, periods as columns"
    if table.roles.wide_columns:
        return "series as columns"
    return "key figures in rows" if measures.actual else "long"


def _add_measure_columns(
    layout: Layout,
    table: LoadedTable,
    measures: Measures,
    value_columns: ForecastColumns,
    encoding: _PivotEncoding,
) -> None:
    """Register the actual, the option columns and the models of `measures` in `layout`."""

    def get_value_source(label: str, level: float | None = None) -> ValueSource:
        column = table.get_internal_name(str(value_columns.point))
        return ValueSource(column, encoding.get_code(label, level))

    for column, label in ({ACTUAL: measures.actual} | measures.option_columns).items():
        if label and value_columns.point:
            layout.add_column(column, label, get_value_source(label))
    for name, forecast in measures.models.items():
        point = None
        quantiles: dict[float, ValueSource] = {}
        if forecast.point:
            pivot_code = encoding.get_code(forecast.point)
            point, quantiles = get_value_sources(table, value_columns, pivot_code)
        if value_columns.point:
            # Levels that are part of a model label, and then levels in the quantile column.
            for level, label in forecast.quantiles.items():
                quantiles[level] = get_value_source(label)
            if forecast.point:
                for level in filter(None, encoding.levels):
                    quantiles[level] = get_value_source(name, level)
        layout.add_model(name or get_source_stem(table.arguments[0]), point, quantiles)


def _get_plan_name(table: LoadedTable, value_columns: ForecastColumns) -> str | None:
    """Return the model name to use if the labels are parts of one plan, or None if they are not."""
    settings = table.settings
    named_labels = [
        name
        for name in settings.named_models
        if not names.match_name(name, [str(value_columns.point)])
    ]
    has_explicit_models = settings.model or named_labels or get_model_conditions(table)
    if not table.roles.model or has_explicit_models or not value_columns.point:
        return None
    if table.measures.has_unnamed_model:
        return get_source_stem(table.arguments[0])
    return value_columns.point


def _build_pivot_encoding(table: LoadedTable) -> _PivotEncoding:
    model_labels, model_code = _encode_models(table)
    if not table.roles.quantile:
        return _PivotEncoding(model_labels, [None], model_code)
    levels, level_code = _encode_levels(table, table.roles.quantile)
    return _PivotEncoding(model_labels, levels, model_code * len(levels) + level_code)


def _encode_models(table: LoadedTable) -> tuple[list[str], pl.Expr]:
    """Return the distinct model labels, and each row's index into them."""
    if table.roles.model:
        column = table.roles.model.internal_name
    elif table.has_model_per_file:
        column = ARGUMENT_COLUMN
    else:
        name = next(iter(table.measures.models), "")
        if table.measures.has_unnamed_model:
            name = get_source_stem(table.arguments[0])
        return [name], pl.lit(0, pl.UInt32)
    model_labels, codes = labels.encode_labels(
        labels.normalize_labels(table.distinct_values[column])
    )
    limits.validate_limit(
        limits.MAX_FORECAST_COLUMNS,
        len(model_labels),
        f"model names in {table.name}",
        "Check --model.",
    )
    return model_labels.to_list(), table.map_distinct_values(column, codes)


def _encode_levels(table: LoadedTable, column: Column) -> tuple[list[float | None], pl.Expr]:
    """Return None and the distinct levels of the quantile `column`, and each row's index."""
    parsed_levels = _parse_levels(table, column)
    is_median = _detect_median_rows(table)
    levels: list[float | None] = [None, *sorted({level for level in parsed_levels if level})]
    if is_median is not None:
        levels.append(MEDIAN_SENTINEL_LEVEL)
    limits.validate_limit(
        limits.MAX_FORECAST_COLUMNS, len(levels), f"quantiles in {table.name}", "Check --quantile."
    )
    code_by_level = {level: code for code, level in enumerate(levels)}
    codes = pl.Series([code_by_level[level] for level in parsed_levels], dtype=pl.UInt32)
    level_code = table.map_distinct_values(column.internal_name, codes)
    if is_median is not None:
        median_code = code_by_level[MEDIAN_SENTINEL_LEVEL]
        level_code = pl.when(is_median).then(median_code).otherwise(level_code).cast(pl.UInt32)
    return levels, level_code


def _detect_median_rows(table: LoadedTable) -> pl.Expr | None:
    """Return a predicate for the rows whose output type is "median", or None if there are none."""
    if table.roles.output_type is None:
        return None
    column = table.roles.output_type.internal_name
    output_types = labels.normalize_labels(table.distinct_values[column]).str.to_lowercase()
    is_median = output_types == "median"
    return table.map_distinct_values(column, is_median) if is_median.any() else None


def _parse_levels(table: LoadedTable, column: Column) -> list[float | None]:
    """Return the level of each distinct value of `column`, or None for a value that has no level.

    With --sample, each label gets a pseudo-level from FIRST_SAMPLE_LEVEL up.
    """
    name = column.internal_name
    normalized_labels = labels.normalize_labels(table.distinct_values[name])
    text = normalized_labels.str.replace(",", ".", literal=True)
    if table.settings.sample:
        sample_levels = labels.encode_labels(text)[1] + FIRST_SAMPLE_LEVEL
        return [
            None if is_blank else level
            for is_blank, level in zip(text == BLANK_LABEL, sample_levels, strict=True)
        ]
    point_labels = [BLANK_LABEL, "mean", "point"]
    has_no_level = is_null_token(text) | text.str.to_lowercase().is_in(point_labels)
    is_unsupported = detect_unsupported_output_rows(table)
    if is_unsupported is not None:
        # Labels that occur only in unsupported rows, such as sample ids, are not levels.
        column_text = labels.cast_to_text(pl.col(name), table.frame.schema[name])
        supported_rows = table.frame.filter(~is_unsupported).select(column_text)
        used_labels = labels.normalize_labels(supported_rows.list_distinct_values([name])[name])
        has_no_level |= ~normalized_labels.is_in(used_labels.implode())
    levels = text.cast(pl.Float64, strict=False).set(has_no_level, None)
    location = f"{table.name}, column '{column.name}'"
    invalid_labels = text.filter(levels.is_null() & ~has_no_level)
    if not invalid_labels.is_empty():
        raise InputError(
            f"{location}: '{invalid_labels.sort()[0]}' is not a quantile level.",
            "Levels lie in (0, 1), as 0.9 does.",
        )
    # Round to six decimals, because 0.1 as a 32-bit float is 0.10000000149.
    return [
        None if level is None else validate_quantile_level(round(level, 6), location)
        for level in levels
    ]
