"""Detection of wide tables with one column per series."""

import re
from collections.abc import Sequence

from fcaudit.read.parse import vocabulary
from fcaudit.read.schema.period_columns import WideColumns
from fcaudit.read.sources.columns import Column

# The (measure, series name) in each column's header. The measure is None if the header has none.
SeriesHeaders = dict[Column, tuple[str | None, str]]

SERIES_LABEL = "series"  # The name of the id column that unpivoting creates.
ACTUAL_AFFIX_PATTERN = re.compile(r"(?i)(^actuals?[ _.-]+)|([ _.-]+actuals?$)")
SEPARATOR_PATTERN = re.compile(r"[ _.-]+")
# A series name, then a quantile, sample or interval suffix.
SUFFIXED_SERIES_PATTERN = re.compile(
    r"(?P<series>.+?)[ _-](?P<suffix>(?:q|p|s|lo|hi|lower|upper)?[_-]?[\d.]+)"
)


def detect_series_columns(
    columns: Sequence[Column], partner_columns: Sequence[Column], purpose: str
) -> WideColumns | None:
    """Return the `columns` that each hold one series, given those of the joined table, or None."""
    numbers, partner_numbers = (
        [column for column in group if column.value_type == "numbers" and not column.date_part]
        for group in (columns, partner_columns)
    )
    if purpose != "forecasts":
        forecast_headers = _match_series_columns(partner_numbers, numbers)
        series_names = {name for _, name in forecast_headers.values()}
        # The forecasts may be long, with the names of these columns as the labels of an id.
        number_names = {column.name for column in numbers}
        labels = (column.labels for column in partner_columns if column.value_type == "text")
        has_labels = any(len(number_names.intersection(group)) > 1 for group in labels)
        if has_labels and not vocabulary.find_actual_candidates(number_names):
            series_names = number_names
        headers: SeriesHeaders = {
            column: (None, column.name) for column in numbers if column.name in series_names
        }
    elif partner_columns:
        headers = _match_series_columns(numbers, partner_numbers)
    else:
        headers = detect_paired_series_columns(numbers)
        # A column that is named as a forecast is never dropped for a pair about something else.
        if any(vocabulary.is_forecast_like(c.name) for c in numbers if c not in headers):
            return None
    return WideColumns.from_headers(list(headers), SERIES_LABEL, list(headers.values()))


def detect_paired_series_columns(columns: Sequence[Column]) -> SeriesHeaders:
    """Parse `columns` named like "Actual tea", "Forecast tea", "Actual jam", "Forecast jam".

    Returns an empty dict unless at least two series have both an actual and a forecast.
    """
    series_names = dict.fromkeys(
        stripped_name
        for column in columns
        if (stripped_name := ACTUAL_AFFIX_PATTERN.sub("", column.name)) != column.name
    )
    non_series_words = vocabulary.MEASURE_WORDS | vocabulary.LAST_YEAR_WORDS
    if any(vocabulary.has_word(name, non_series_words) for name in series_names):
        return {}
    names_by_key = {name.casefold(): name for name in reversed(series_names)}
    headers: SeriesHeaders = {}
    for column in columns:
        splits = []
        for separator in SEPARATOR_PATTERN.finditer(column.name):
            start, end = column.name[: separator.start()], column.name[separator.end() :]
            splits += [(start, end.casefold()), (end, start.casefold())]
        matches = [(measure, names_by_key[key]) for measure, key in splits if key in names_by_key]
        if matches:  # The longest name of a series has precedence.
            headers[column] = max(matches, key=lambda match: len(match[1]))
    series_with_forecasts = {
        name for measure, name in headers.values() if not vocabulary.is_actual_like(str(measure))
    }
    return headers if len(series_with_forecasts) > 1 else {}


def _match_series_columns(
    forecast_columns: Sequence[Column], actual_columns: Sequence[Column]
) -> SeriesHeaders:
    """Parse the `forecast_columns` named after one of `actual_columns`, as "tea" or "tea_q90".

    Returns an empty dict unless at least two series match.
    """
    series_names = {c.name for c in actual_columns if not vocabulary.is_id_like(c.name)}
    series_names = {name for name in series_names if not vocabulary.is_non_forecast_name(name)}
    has_forecast = any(map(vocabulary.is_forecast_like, series_names))
    if has_forecast or vocabulary.find_actual_candidates(series_names):
        return {}
    headers: SeriesHeaders = {}
    for column in forecast_columns:
        match = SUFFIXED_SERIES_PATTERN.fullmatch(column.name)
        if column.name in series_names:
            headers[column] = None, column.name
        elif match and match["series"] in series_names:
            headers[column] = match["suffix"], match["series"]
    if any(measure for measure, _ in headers.values()):
        headers = {
            column: (measure or "forecast", name) for column, (measure, name) in headers.items()
        }
    return headers if len({name for _, name in headers.values()}) > 1 else {}
