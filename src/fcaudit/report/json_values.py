"""Conversion of results to JSON-compatible values."""

import math
from dataclasses import is_dataclass
from typing import Any

SIGNIFICANT_DIGITS = 12
FIELDS_OMITTED_IF_NONE = (
    "verdict",
    "incentives",
    "section_info",
    "actual_total",
    "forecast_total",
    "mean_lag",
)


def to_json_value(value: Any) -> Any:
    """Convert `value` recursively to dicts, lists and scalars.

    Floats are rounded to `SIGNIFICANT_DIGITS`. NaN and infinity become None.
    """
    if isinstance(value, float):
        if not math.isfinite(value):
            return None
        # Adding zero turns -0.0 into 0.0.
        return float(f"{value:.{SIGNIFICANT_DIGITS}g}") + 0.0
    if isinstance(value, dict):
        return {key: to_json_value(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [to_json_value(item) for item in value]
    if is_dataclass(value):
        return _convert_dataclass(value)
    return value


def _convert_dataclass(instance: Any) -> dict[str, Any]:
    """Return the serialised fields of `instance`. The items of `values` become top-level keys."""
    record: dict[str, Any] = {}
    for name, value in vars(instance).items():
        if name == "chart_data" or (value is None and name in FIELDS_OMITTED_IF_NONE):
            continue
        if name == "values":
            record |= to_json_value(value)
        else:
            record[name] = to_json_value(value)
    return record
