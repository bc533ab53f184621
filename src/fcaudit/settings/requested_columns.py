"""The column names that options refer to."""

from collections.abc import Sequence

from fcaudit.base import names
from fcaudit.settings.grains import tokenize_grain
from fcaudit.settings.settings import Settings

# Each option name is also the name of its canonical column.
FACTOR_OPTIONS = ("forecast_factor", "actual_factor")
MEASURE_OPTIONS = ("weight", "on_hand", "opening_stock", "under_cost", "over_cost", *FACTOR_OPTIONS)
ROLE_OPTIONS = ("actual", "date", "origin", "lag", "model", "quantile", "stockout")


def get_measure_options(settings: Settings) -> dict[str, str]:
    """Return, by option, the measure columns that `settings` names besides actual and forecasts."""
    values = {option: getattr(settings, option) for option in MEASURE_OPTIONS}
    values |= settings.transit_columns
    return {option: value for option, value in values.items() if isinstance(value, str)}


def get_explicit_role_names(settings: Settings) -> set[str]:
    """Return the normalized names of the columns to which `settings` assigns a role."""
    role_names = [*settings.id, *settings.named_models, *get_measure_options(settings).values()]
    role_names += [getattr(settings, option) for option in ROLE_OPTIONS]
    return {names.normalize_name(name) for name in role_names if name}


def list_grain_columns(settings: Settings, header: Sequence[str]) -> list[str]:
    """Return every token of `settings.grain` that could be a column name.

    Each grain is also tokenized with the names in `header` kept whole, as they may have hyphens.
    """
    known_names = {"-".join(names.tokenize_name(name)) for name in header}
    known_names |= {name.lower() for name in header}
    tokens: list[str] = []
    for grain in settings.grain:
        tokens += tokenize_grain(grain)
        tokens += tokenize_grain(grain, known_names)
    return tokens


def get_requested_key_names(settings: Settings, header: Sequence[str]) -> set[str]:
    """Return the normalized names that the grains, slices and filters of `settings` use as labels.

    `header` is used to tokenize the grains.
    """
    requested_names = [
        *list_grain_columns(settings, header),
        *settings.slice_names,
        *(condition.column for condition in settings.conditions),
        *settings.dimension_options.values(),
    ]
    return {names.normalize_name(name) for name in requested_names} - {""}
