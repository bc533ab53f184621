"""Column names and labels that denote a quantile, a bound of an interval or a sample path."""

import re
from collections.abc import Collection, Sequence
from functools import cached_property
from typing import NamedTuple

from fcaudit.base import names
from fcaudit.base.errors import InputError
from fcaudit.read.parse import vocabulary

_MODEL_PREFIX = r"(?i)(?:(?P<model>.+?)[-_ .])?"
_LEVEL_SUFFIX = r"[-_ ]?(?P<level>\d+(?:\.\d+)?)%?"
QUANTILE_NAME_PATTERN = re.compile(
    rf"{_MODEL_PREFIX}(?:(?P<marker>q|ql|quantile|p(?=\d)|(?=[\d.]+%$)){_LEVEL_SUFFIX}"
    rf"|(?P<fraction>0\.\d+))"
)
BOUND_NAME_PATTERN = re.compile(
    rf"{_MODEL_PREFIX}(?:(?:ci|pi)[-_ ])?(?P<side>lo|hi|low|high|lower|upper)"
    rf"(?:[-_ ]?(?:bound|ci|pi))?(?:{_LEVEL_SUFFIX})?"
)
SAMPLE_NAME_PATTERN = re.compile(rf"{_MODEL_PREFIX}(?:s|sample[-_ ]?)(?P<number>\d+)")
FIRST_SAMPLE_LEVEL = 1  # Sample paths are stored as quantiles, with levels from this value up.
MIN_ZERO_BASED_SAMPLES = 2
MIN_ONE_BASED_SAMPLES = 10  # plan_s1 to plan_s3 are scenarios, not sample paths.
PROPHET_INTERVAL_PERCENT = 80.0


class QuantileName(NamedTuple):
    """The parts of a name such as "ets_q90". `model` is empty for a bare "q90"."""

    model: str
    level: float | None  # None for the bound of an interval of unknown width.


class _ForecastNames(names.NameIndex):
    """All forecast names of a table: the context in which an ambiguous name is parsed."""

    @cached_property
    def has_unambiguous_quantile(self) -> bool:
        return any(re.search(r"(?i)q[-_]?\d\d$|p[5-9]\d$", name) for name in self.names)

    @cached_property
    def percent_name_count(self) -> int:
        return sum(name.endswith("%") for name in self.names)


def is_quantile_name(name: str) -> bool:
    """Return whether `name` has the form of a quantile, an interval's bound or a sample path."""
    patterns = (QUANTILE_NAME_PATTERN, BOUND_NAME_PATTERN, SAMPLE_NAME_PATTERN)
    return any(pattern.fullmatch(name) for pattern in patterns)


def validate_quantile_level(level: float, location: str) -> float:
    """Return `level` rounded to 10 decimals. Raises InputError at `location` if outside (0, 1)."""
    if not 0 < level < 1:
        raise InputError(
            f"{location}: the quantile {level:g} is outside (0, 1).",
            "Write the 90% quantile as 0.9 in a --quantile column, or as q90 in a column's name.",
        )
    return round(level, 10)


def parse_quantile_names(
    forecast_names: Sequence[str],
    point_names: Collection[str | None],
    table_name: str,
    interval: float | None,
) -> dict[str, QuantileName]:
    """Parse those of `forecast_names` that denote quantiles, except `point_names`.

    `interval` is the width of bounds that state none. Errors name `table_name`.
    """
    all_names = _ForecastNames(forecast_names)
    candidates = [name for name in forecast_names if name not in point_names]
    quantiles = _parse_sample_names(candidates)
    for name in candidates:
        location = f"{table_name}, '{name}'"
        quantile = quantiles.get(name) or _parse_bound_name(name, all_names, location, interval)
        if quantile := quantile or _parse_quantile_name(name, all_names, location):
            quantiles[name] = quantile
    for model in {quantile.model for quantile in quantiles.values() if quantile.level == 0}:
        quantiles |= _parse_numbered_names(quantiles, model, point_names, table_name)
    return quantiles


def _parse_numbered_names(
    quantiles: dict[str, QuantileName],
    model: str,
    point_names: Collection[str | None],
    table_name: str,
) -> dict[str, QuantileName]:
    """Return the `quantiles` of `model` that have no level, given that one is numbered 0.

    That is the minimum, or all of them if their numbers are indices, as in q00 to q22. Raises
    InputError if they are indices and `point_names` selects no point forecast.
    """
    levels = {name: q.level for name, q in quantiles.items() if q.model == model and q.level}
    minimum_names = [name for name, q in quantiles.items() if q == (model, 0)]
    if not levels or max(levels.values()) >= 0.5:
        return dict.fromkeys(minimum_names, QuantileName(model, None))
    numbered_names = minimum_names + sorted(levels, key=levels.__getitem__)
    if not any(point_names):
        raise InputError(
            f"{table_name}: '{numbered_names[0]}' to '{numbered_names[-1]}' number the quantiles, "
            "and do not give their levels.",
            "Name the median with --forecast, or write the 90% quantile as q90.",
            [{"forecast": [numbered_names[len(numbered_names) // 2]]}],
        )
    return dict.fromkeys(numbered_names, QuantileName(model, None))


def _parse_quantile_name(
    name: str, all_names: _ForecastNames, location: str
) -> QuantileName | None:
    """Parse a `name` such as "m_q90", "p10", "0.9" or "90%", or return None."""
    match = QUANTILE_NAME_PATTERN.fullmatch(name)
    if not match or BOUND_NAME_PATTERN.fullmatch(name):
        return None
    model = match["model"] or ""
    has_parameter = match["fraction"] and vocabulary.has_word(model, vocabulary.PARAMETERIZED_WORDS)
    if has_parameter and not all_names.match_name(model):
        return None
    digits = match["fraction"] or match["level"]
    marker = (match["marker"] or "").lower()
    is_percent = name.endswith("%")
    # "plan_q1" is a quarter's plan and "p5" a period, unless other names are clearly quantiles.
    is_ambiguous = (
        len(digits) == 1 and (marker == "p" or digits in "1234") and "q-" not in name.lower()
    )
    if marker and is_ambiguous and not all_names.has_unambiguous_quantile:
        return None
    if is_percent and not marker and all_names.percent_name_count < 2:
        return None
    if re.fullmatch(r"0\d\d|9[79]\d", digits):  # q025 is 0.025, and q975 is 0.975.
        digits = f"0.{digits}"
    level = float(digits)
    if is_percent or not digits.startswith("0."):
        level /= 100
    if level in (0, 1):  # A minimum or a maximum. The level 1 is that of the first sample path.
        return QuantileName(model, None if level else 0)
    return QuantileName(model, validate_quantile_level(level, location))


def _parse_bound_name(
    name: str, all_names: _ForecastNames, location: str, interval: float | None
) -> QuantileName | None:
    """Parse a `name` such as "m-lo-80", or return None. `interval` is the default width."""
    match = BOUND_NAME_PATTERN.fullmatch(name)
    if not match:
        return None
    model, side = match["model"] or "", match["side"].lower()
    if side in ("low", "high") and not match["level"] and not all_names.match_name(model):
        return None
    if model.lower() == "obs":  # The prefix of statsmodels' bounds for a new observation.
        model = ""
    if match["level"]:
        width = float(match["level"])
    elif interval:
        width = interval
    elif model.lower() == "yhat":
        width = PROPHET_INTERVAL_PERCENT
    else:
        return QuantileName(model, None)
    coverage = width if 0 < width < 1 else width / 100
    level = 0.5 - coverage / 2 if side.startswith("l") else 0.5 + coverage / 2
    return QuantileName(model, validate_quantile_level(level, location))


def _parse_sample_names(forecast_names: list[str]) -> dict[str, QuantileName]:
    """Return the model and level of each name in a sequence such as m_s0, m_s1 and m_s2."""
    indices_by_model: dict[str, dict[str, int]] = {}
    for name in forecast_names:
        if match := SAMPLE_NAME_PATTERN.fullmatch(name):
            indices_by_model.setdefault(match["model"] or "", {})[name] = int(match["number"])
    levels: dict[str, QuantileName] = {}
    for model, indices in indices_by_model.items():
        min_count = MIN_ZERO_BASED_SAMPLES if 0 in indices.values() else MIN_ONE_BASED_SAMPLES
        if len(indices) >= min_count:
            for name, index in indices.items():
                levels[name] = QuantileName(model, FIRST_SAMPLE_LEVEL + index)
    return levels
