"""Predicates on a column's name, from the word lists in vocabulary.toml.

`has_name` compares a `*_NAMES` set with the whole name, and `has_word` a `*_WORDS` set with its
words. Both ignore case and accents.
"""

import re
import tomllib
import unicodedata
from collections.abc import Iterable
from functools import cache, lru_cache
from pathlib import Path

from fcaudit.base import names

_LISTS = tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))
# Chinese, Japanese and Korean start here. They are written without spaces between words.
_FIRST_UNSPACED_CHARACTER = "\u3040"
# Unicode has no decomposition of these into a base letter and an accent.
_UNDECOMPOSED_LETTERS = str.maketrans("\u0131łøđ", "ilod")


def _strip_accents(text: str) -> str:
    if text.isascii():
        return text
    decomposed_text = unicodedata.normalize("NFD", text.translate(_UNDECOMPOSED_LETTERS))
    return unicodedata.normalize("NFC", re.sub("[\u0300-\u036f]", "", decomposed_text))


def _load_list(section: str, key: str) -> frozenset[str]:
    return frozenset(_strip_accents(_LISTS[section][key].casefold()).split())


ACTUAL_NAMES = _load_list("names", "actual")
FORECAST_NAMES = _load_list("names", "forecast")
GENERIC_VALUE_NAMES = _load_list("names", "generic_value")
DATE_NAMES = _load_list("names", "date")
ORIGIN_NAMES = _load_list("names", "origin")
LAG_NAMES = _load_list("names", "lag")
MODEL_COLUMN_NAMES = _load_list("names", "model_column")
NEUTRAL_LABEL_NAMES = _load_list("names", "neutral_label")
QUANTILE_NAMES = _load_list("names", "quantile")
OUTPUT_TYPE_NAMES = _load_list("names", "output_type")
BACKTEST_FOLD_NAMES = _load_list("names", "backtest_fold")
COVARIATE_NAMES = _load_list("names", "covariate")
ACTUAL_WORDS = _load_list("words", "actual")
PLAIN_ACTUAL_WORDS = _load_list("words", "plain_actual")
SALES_WORDS = _load_list("words", "sales")
LAST_YEAR_WORDS = _load_list("words", "last_year")
PREDICTION_WORDS = _load_list("words", "forecast")
FORECAST_WORDS = PREDICTION_WORDS | _load_list("words", "stage")
ALTERNATIVE_WORDS = _load_list("words", "alternative")
PAST_VALUE_WORDS = _load_list("words", "past_value")
OUTCOME_WORDS = _load_list("words", "outcome")
METHOD_WORDS = _load_list("words", "method")
PARAMETERIZED_WORDS = _load_list("words", "parameterized")
STATISTIC_WORDS = _load_list("words", "statistic")
AMBIGUOUS_METHOD_WORDS = STATISTIC_WORDS | _load_list("words", "ambiguous_method")
METRIC_WORDS = _load_list("words", "metric")
MEASURE_WORDS = _load_list("words", "measure")
COVARIATE_WORDS = _load_list("words", "covariate")
DESCRIPTOR_WORDS = _load_list("words", "descriptor")
BOUND_WORDS = _load_list("words", "bound")
COUNT_WORDS = _load_list("words", "count")
DATE_WORDS = _load_list("words", "date")
FISCAL_WORDS = _load_list("words", "fiscal")
TARGET_TIME_WORDS = _load_list("words", "target_time")
ORIGIN_TIME_WORDS = _load_list("words", "origin_time")
EXPORT_TIME_WORDS = _load_list("words", "export_time")
TRANSACTION_TIME_WORDS = _load_list("words", "transaction_time")
END_TIME_WORDS = _load_list("words", "end_time")
LOAD_TIME_WORDS = _load_list("words", "load_time")
LAG_WORDS = _load_list("words", "lag")
SAMPLE_WORDS = _load_list("words", "sample")
VERSION_WORDS = _load_list("words", "version")
ID_WORDS = _load_list("words", "id")
CLASSIFICATION_WORDS = _load_list("words", "classification")
ID_SUFFIX_WORDS = _load_list("words", "id_suffix")
DESCRIPTION_WORDS = _load_list("words", "description")
NOTE_WORDS = _load_list("words", "note")
NON_SERIES_WORDS = NOTE_WORDS | METRIC_WORDS | _load_list("words", "row_label")
ID_NAMES = _load_list("names", "id") | ID_WORDS
DATE_PART_WORDS = {
    part: _load_list("words", part) for part in ("year", "quarter", "month", "week", "day", "hour")
}
INDEX_NAME_PATTERN = re.compile(r"|index|idx|row|rownr|rownumber|unnamed\d*|indexlevel\d+|level\d+")
TOTAL_LABEL_PATTERN = (
    r"(?i)^((grand |overall )?totals?|sub[ -]?totals?( .*)?|(overall )?result|\(all\)"
    r"|(gesamt|zwischen)?(summe|ergebnis)|gesamt|total g[eé]n[eé]ral|totaal|totale):?$"
)
TOTAL_LABEL_SUBSTRINGS = ["tota", "result", "(all", "summe", "ergebnis", "gesamt"]


@cache
def _list_known_words() -> frozenset[str]:
    return frozenset().union(*(_load_list("words", key) for key in _LISTS["words"]))


@cache
def _compile_compound_pattern() -> re.Pattern[str]:
    parts = [word for word in _list_known_words() if word >= _FIRST_UNSPACED_CHARACTER]
    parts += _LISTS["compound_parts"].split()
    return re.compile(f"({'|'.join(sorted(parts, key=lambda part: (-len(part), part)))})")


@lru_cache(maxsize=1 << 16)
def split_words(name: str) -> tuple[str, ...]:
    """Return the words of `name` without accents or trailing digits, with compounds split."""
    words = []
    for token in names.tokenize_name(name):
        word = _strip_accents(token).rstrip("0123456789") or token
        if word in _list_known_words():
            words.append(word)
        else:
            words += filter(None, _compile_compound_pattern().split(word))
    return tuple(words)


def has_word(name: str, words: frozenset[str]) -> bool:
    """Return whether any word of `name` is in `words`."""
    return not words.isdisjoint(split_words(name))


def has_name(name: str, known_names: frozenset[str]) -> bool:
    """Return whether the whole of `name` is in `known_names`."""
    return _strip_accents(names.normalize_name(name)) in known_names


def get_subject_words(name: str) -> frozenset[str]:
    """Return the words of `name` that say what is measured: "load" for "actual load"."""
    return frozenset(split_words(name)) - ACTUAL_WORDS - FORECAST_WORDS - METHOD_WORDS - {"history"}


def is_entity_name(name: str) -> bool:
    """Return whether `name` is that of a product or a place, such as "sku" or "Store No"."""
    other_words = set(split_words(name)) - ID_SUFFIX_WORDS - DESCRIPTION_WORDS
    return has_name(name, ID_NAMES) or (bool(other_words) and other_words <= ID_WORDS)


def is_id_like(name: str) -> bool:
    """Return whether `name` is that of a product, a place or any kind of code."""
    words = split_words(name)
    if has_name(name, ID_NAMES):
        return True
    return bool(words) and (words[-1] in ID_SUFFIX_WORDS or words[0] in ("id", "codigo", "код"))


def is_forecast_like(name: str) -> bool:
    """Return whether `name` suggests a forecast.

    An English name's last forecast or metric word decides: "bias adjusted forecast" is a
    forecast, and "forecast bias" is not.
    """
    words = split_words(name)
    keywords = [word for word in words if word in FORECAST_WORDS or word in METRIC_WORDS]
    if not keywords or keywords[-1] not in FORECAST_WORDS:
        return False
    return METRIC_WORDS.isdisjoint(set(keywords) - {"bias", "error", "residual"})


def is_metric_name(name: str) -> bool:
    """Return whether `name` suggests an error metric, such as "forecast bias"."""
    return has_word(name, METRIC_WORDS) and not is_forecast_like(name)


def is_unambiguous_forecast_name(name: str) -> bool:
    """Return whether `name` has a forecast word or a method, and no word of another role."""
    if has_name(name, METHOD_WORDS | FORECAST_NAMES):
        return True
    for words in (METRIC_WORDS, COUNT_WORDS, ID_SUFFIX_WORDS, DESCRIPTOR_WORDS, ACTUAL_WORDS):
        if has_word(name, words):
            return False
    return has_word(name, FORECAST_WORDS) or has_word(name, METHOD_WORDS)


def is_named_forecast(name: str) -> bool:
    """Return whether `name` is that of a forecast, or a generic one such as "value"."""
    return has_name(name, GENERIC_VALUE_NAMES) or is_unambiguous_forecast_name(name)


def may_name_forecast(name: str, actual_name: str) -> bool:
    """Return whether `name` has a method or a word of `actual_name`, and none of an earlier year.

    A word of another role does not then rule out a forecast: "lgbm_residual", or "temp_gfs" beside
    "temp_actual".
    """
    words = (METHOD_WORDS - STATISTIC_WORDS) | get_subject_words(actual_name)
    return has_word(name, words) and not has_word(name, LAST_YEAR_WORDS)


def is_non_forecast_name(name: str) -> bool:
    """Return whether `name` suggests an index, a note, a metric or a covariate such as price."""
    if INDEX_NAME_PATTERN.fullmatch(names.normalize_name(name)):
        return True
    if has_word(name, NOTE_WORDS) or is_metric_name(name):
        return True
    if split_words(name)[-1] in DESCRIPTOR_WORDS and not name[-1].isdigit():
        return True
    is_covariate = has_word(name, COVARIATE_WORDS) or has_name(name, COVARIATE_NAMES)
    ends_with_method = split_words(name)[-1] in METHOD_WORDS - STATISTIC_WORDS
    return is_covariate and not (is_forecast_like(name) or ends_with_method)


def find_actual_candidates(column_names: Iterable[str]) -> list[str]:
    """Return those of `column_names` that most strongly suggest the actual."""
    eligible_names = [name for name in column_names if _can_be_actual(name)]
    unqualified_names = [name for name in eligible_names if not is_non_forecast_name(name)]
    candidates = [name for name in unqualified_names if is_actual_like(name)]
    if any(has_word(name, ACTUAL_WORDS) for name in candidates):
        return [name for name in candidates if _has_actual_name_or_word(name)]
    if not candidates:
        candidates = [name for name in unqualified_names if has_word(name, SALES_WORDS)]
    if any(names.normalize_name(name) == "y" for name in candidates):
        return candidates
    # "Actual revenue" is also an actual, though possibly not of the quantity that was forecast.
    qualified_names = [
        name
        for name in eligible_names
        if has_word(name, ACTUAL_WORDS) and name not in unqualified_names
    ]
    return candidates + qualified_names


def rank_actual_name(name: str) -> tuple[bool, ...]:
    """Return a sort key that is smallest for the `name` that most suggests the actual."""
    return (
        not has_name(name, ACTUAL_WORDS),
        not has_word(name, OUTCOME_WORDS),
        has_word(name, PAST_VALUE_WORDS),
        not is_actual_like(name),
    )


def _can_be_actual(name: str) -> bool:
    if has_word(name, LAST_YEAR_WORDS) or has_word(name, METRIC_WORDS):
        return False
    return has_name(name, ACTUAL_NAMES) or not has_word(name, FORECAST_WORDS)


def _has_actual_name_or_word(name: str) -> bool:
    return has_name(name, ACTUAL_NAMES) or has_word(name, ACTUAL_WORDS)


def is_actual_like(name: str) -> bool:
    """Return whether `name` suggests the actual, or that of an earlier period."""
    if is_forecast_like(name):
        return False
    words = set(split_words(name)) - LAST_YEAR_WORDS - DATE_PART_WORDS["year"]
    return _has_actual_name_or_word(name) or (bool(words) and words <= SALES_WORDS)


def is_known_column_name(name: str) -> bool:
    """Return whether the cell text `name` is a typical column name, as in a header row."""
    role_names = (ACTUAL_NAMES, DATE_NAMES, ORIGIN_NAMES, LAG_NAMES, MODEL_COLUMN_NAMES, ID_NAMES)
    if any(has_name(name, known_names) for known_names in role_names):
        return True
    return has_word(name, FORECAST_WORDS) or has_word(name, ACTUAL_WORDS - {"true"})
