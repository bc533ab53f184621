"""The likeliest complete pairs of an actual and its forecasts among a table's number columns."""

import re
from collections.abc import Mapping
from typing import NamedTuple

import polars as pl

from fcaudit.base.errors import OptionChoice
from fcaudit.read.parse import vocabulary
from fcaudit.read.parse.quantile_names import is_quantile_name
from fcaudit.read.parse.vocabulary import get_subject_words, has_word
from fcaudit.read.schema.fit import Fit, compare_columns, is_row_number

MAX_PAIRS = 6
MAX_ACTUAL_CANDIDATES = 60
# A column with a smaller Σ|error| / Σ|actual| is a copy of the actual in another precision.
MAX_COPY_ERROR = 1e-7
MEDIAN_PATTERN = re.compile(r"(?<![\d.])(50|0\.50?)%?$")


class _Candidate(NamedTuple):
    """An `actual` with its `forecast_sets`, the likeliest first. The smallest `rank` is best."""

    rank: tuple[bool | float, ...]
    actual: str
    forecast_sets: list[list[str]]
    is_named: bool  # Whether its name, or that of a forecast, suggests that it is an actual.


def list_value_pairs(
    values: Mapping[str, pl.Series], actual_name: str | None
) -> list[OptionChoice]:
    """Return at most MAX_PAIRS choices of --actual and --forecast among the columns in `values`.

    They are ranked by names, and then by fit. `actual_name` is the actual if an option gives it.
    """
    values = {
        name: column
        for name, column in values.items()
        if name == actual_name or not (vocabulary.is_metric_name(name) or is_row_number(column))
    }
    actual_names = (
        [actual_name]
        if actual_name
        else sorted(filter(_can_be_actual, values), key=vocabulary.rank_actual_name)
    )
    candidates = [_build_candidate(values, name) for name in actual_names[:MAX_ACTUAL_CANDIDATES]]
    candidates = sorted(candidate for candidate in candidates if candidate.forecast_sets)
    if any(vocabulary.is_actual_like(candidate.actual) for candidate in candidates):
        # An unnamed actual stays only for a named forecast that no named actual accounts for.
        unpaired_names = set(filter(vocabulary.is_named_forecast, values))
        unpaired_names.difference_update(*(c.forecast_sets[0] for c in candidates if c.is_named))
        candidates = [
            c for c in candidates if c.is_named or unpaired_names.intersection(c.forecast_sets[0])
        ]
    # The second set of one actual ranks with the first set of the next actual.
    pairs = sorted(
        (actual_index + set_index, set_index, candidate.actual, forecast_names)
        for actual_index, candidate in enumerate(candidates)
        for set_index, forecast_names in enumerate(candidate.forecast_sets)
    )
    return [{"actual": name, "forecast": forecasts} for *_, name, forecasts in pairs[:MAX_PAIRS]]


def _can_be_actual(name: str) -> bool:
    return not vocabulary.is_unambiguous_forecast_name(name) and not is_quantile_name(name)


def _can_be_forecast(name: str, fit: Fit) -> bool:
    """Return whether `name` is no actual, bound or copy, and has the level of the actual."""
    if is_quantile_name(name) and not MEDIAN_PATTERN.search(name):
        return False
    if vocabulary.is_actual_like(name) or has_word(name, vocabulary.BOUND_WORDS):
        return False
    # Forecasts of a signed quantity shrink toward zero, and have much less volume than it.
    max_ratio = 4 if (fit.correlation or 0) >= 0.3 and fit.wape < 1 else 2
    return fit.wape > MAX_COPY_ERROR and fit.is_within(max_ratio)


def _build_candidate(values: Mapping[str, pl.Series], actual_name: str) -> _Candidate:
    """Return `actual_name` with each set of the columns in `values` that may be its forecasts."""
    fits, subject = compare_columns(values, actual_name), get_subject_words(actual_name)
    eligible = [name for name in values if _can_be_forecast(name, fits[name])]
    named = [n for n in eligible if vocabulary.is_named_forecast(n) or is_quantile_name(n)]
    namesakes = [name for name in eligible if subject and subject <= get_subject_words(name)]
    related = [
        name
        for name in eligible
        if (fits[name].correlation or 1) >= 0.15 and not vocabulary.is_non_forecast_name(name)
    ]
    unbiased = [name for name in related if fits[name].is_within(1.1)]
    closest = min(named or namesakes or unbiased, key=lambda name: fits[name].wape, default=None)
    if closest is None:
        return _Candidate((), actual_name, [], is_named=False)
    at_level = [n for n in eligible if n in named or (n in related and fits[n].is_within(1.5))]
    forecast_sets = []
    for forecast_names in (named or namesakes or [closest], namesakes, at_level):
        if forecast_names and forecast_names not in forecast_sets:
            forecast_sets.append(forecast_names)
    is_named = vocabulary.is_actual_like(actual_name) or has_word(
        actual_name, vocabulary.OUTCOME_WORDS
    )
    has_namesake = any(get_subject_words(name) == subject for name in named) or (
        is_named and bool(namesakes)
    )
    is_count = _is_integer(values[actual_name]) and not _is_integer(values[closest])
    rank = (
        *vocabulary.rank_actual_name(actual_name),
        not has_namesake,
        not (is_count and closest in related),
        not named,
        fits[closest].wape,
    )
    return _Candidate(rank, actual_name, forecast_sets, is_named or has_namesake)


def _is_integer(column: pl.Series) -> bool:
    return bool((column == column.floor()).all())
