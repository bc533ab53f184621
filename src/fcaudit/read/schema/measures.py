"""Classification by name of number columns, or of model labels: actual, models, prices, costs."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from fcaudit.base import limits, names
from fcaudit.read.parse import vocabulary
from fcaudit.read.parse.quantile_names import parse_quantile_names
from fcaudit.read.parse.vocabulary import has_word, is_actual_like
from fcaudit.settings.requested_columns import get_measure_options
from fcaudit.settings.settings import Settings

PROPHET_NOTE = "Prophet's yhat_lower and yhat_upper are taken as an 80% interval, its default."


@dataclass
class ForecastColumns:
    """The measure names of one model: its `point` forecast, and its `quantiles` by level."""

    point: str | None = None
    quantiles: dict[float, str] = field(default_factory=dict)


@dataclass
class Measures:
    """The measure names of one table, grouped by role."""

    actual: str | None
    option_columns: dict[str, str]  # Keyed by option, such as "weight".
    models: dict[str, ForecastColumns]  # Quantiles without a model name have the key "".
    notes: list[str]
    # By name, the reason why the data rules out a column as a model.
    rejected_models: dict[str, str] = field(default_factory=dict)

    @property
    def used_names(self) -> list[str]:
        """The distinct names of the actual, the option columns and the forecasts."""
        measure_names = [self.actual, *self.option_columns.values()]
        for forecast in self.models.values():
            measure_names += [forecast.point, *forecast.quantiles.values()]
        return list(dict.fromkeys(name for name in measure_names if name))

    @property
    def has_unnamed_model(self) -> bool:
        """Whether there is exactly one model, and its columns have only generic names."""
        if len(self.models) != 1:
            return False
        ((name, forecast),) = self.models.items()
        # AutoGluon names its columns "mean", "0.1", "0.2" and so on.
        if name == "mean":
            return any(column.startswith("0.") for column in forecast.quantiles.values())
        return not name or vocabulary.has_name(name, vocabulary.GENERIC_VALUE_NAMES)


def classify_measures(
    table_name: str,
    measure_names: Sequence[str],
    settings: Settings,
    *,
    has_actual: bool = True,
    actual: str | None = None,
    all_forecasts: bool = False,
) -> Measures:
    """Classify `measure_names` by `settings` and by convention. Errors name `table_name`.

    `has_actual` is false if the actuals are elsewhere, and `actual` is their name if it is known.
    `all_forecasts` is true if no name can be a price or similar, as in a model column. Raises
    InputError on ambiguity or too many models.
    """
    match_name = names.NameIndex(measure_names).match_name
    options = {option: match_name(name) for option, name in get_measure_options(settings).items()}
    option_columns = {option: name for option, name in options.items() if name}
    free_names = [name for name in measure_names if name not in option_columns.values()]
    selected_names = set(map(match_name, settings.forecast))
    requested_actual = match_name(settings.actual or "")
    if has_actual and not (actual := actual or requested_actual):
        unselected_names = [name for name in free_names if name not in selected_names]
        candidates = vocabulary.find_actual_candidates(unselected_names)
        actual = names.get_unique_candidate(candidates, "actual", table_name)

    excluded_names = {actual} | ({requested_actual} - selected_names)
    if not all_forecasts:
        explicit_names = set(map(match_name, settings.named_models))
        excluded_names |= _find_non_forecast_names(set(measure_names)) - explicit_names
    forecast_names = [name for name in free_names if name not in excluded_names]
    if not has_actual and not forecast_names:
        # The actuals are in another table, so "y" or "Quantity" in this one is their forecast.
        for name in free_names:
            is_target = is_actual_like(name) and not has_word(name, vocabulary.ACTUAL_WORDS)
            if is_target or name == requested_actual:
                forecast_names.append(name)

    measures = Measures(actual=actual, option_columns=option_columns, models={}, notes=[])
    _add_models(measures, table_name, forecast_names, selected_names, settings.interval)
    hint = "Choose some with --forecast. If the columns are periods, name them as dates."
    limits.validate_limit(limits.MAX_MODELS, len(measures.models), f"models in {table_name}", hint)
    count, subject = len(measures.used_names), f"forecast columns in {table_name}"
    limits.validate_limit(limits.MAX_FORECAST_COLUMNS, count, subject, hint)
    return measures


def _find_non_forecast_names(measure_names: set[str]) -> set[str]:
    """Return the `measure_names` that denote actuals, totals, prices or Prophet components."""
    # Prophet gives each component of `yhat` its own bounds.
    bounded_names = {name.removesuffix("_lower") for name in measure_names if "_lower" in name}
    components = {*bounded_names, "cap", "floor"} - {"yhat"} if "yhat" in bounded_names else set()
    return {
        name
        for name in measure_names
        if re.sub("_(lower|upper)$", "", name) in components
        or (has_word(name, frozenset({"total"})) and not vocabulary.is_forecast_like(name))
        or is_actual_like(name)
        or vocabulary.is_non_forecast_name(name)
    }


def _add_models(
    measures: Measures,
    table_name: str,
    forecast_names: list[str],
    selected_names: set[str | None],
    interval: float | None,
) -> None:
    """Group `forecast_names` into `measures.models`. `selected_names` are point forecasts."""
    quantiles = parse_quantile_names(forecast_names, selected_names, table_name, interval)
    models = {name: ForecastColumns(name) for name in forecast_names if name not in quantiles}
    match_model = names.NameIndex(list(models)).match_name
    # Bare quantiles belong to the only model, or to the only selected one unless it is a method.
    owners = list(models)
    if len(owners) > 1:
        owners = [
            n for n in owners if n in selected_names and not has_word(n, vocabulary.METHOD_WORDS)
        ]
    for name, (prefix, level) in quantiles.items():
        if names.normalize_name(name) == "yhatlower" and not interval:
            measures.notes.append(PROPHET_NOTE)
        model = owners[0] if not prefix and len(owners) == 1 else match_model(prefix) or prefix
        if level is not None:
            models.setdefault(model, ForecastColumns()).quantiles[level] = name
    for model, forecast in list(models.items()):
        median_name = match_model(f"{model}-median") if forecast.quantiles else None
        if median_name and median_name in models and median_name not in selected_names:
            forecast.quantiles[0.5] = median_name
            del models[median_name]
    measures.models = models
