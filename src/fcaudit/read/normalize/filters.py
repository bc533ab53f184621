"""Translation of --where conditions to row predicates."""

import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import polars as pl

from fcaudit.base import names
from fcaudit.base.errors import InputError, format_choices_hint
from fcaudit.data.columns import LAG, ORIGIN, PERIOD_INDEX, STOCKOUT
from fcaudit.data.labels import BLANK_LABEL, UNKNOWN_LABEL
from fcaudit.data.period_limits import validate_period_span
from fcaudit.data.tables import EncodedTable, KeyColumn
from fcaudit.data.timeline import MICROSECONDS_PER_DAY, MONTHS_PER_PERIOD, ParsedPeriods, Timeline
from fcaudit.engine import map_values
from fcaudit.read.normalize import fiscal
from fcaudit.read.parse import dates
from fcaudit.settings.conditions import FilterCondition
from fcaudit.settings.settings import Settings
lazy from fcaudit.data.calendar import Calendar

OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "=": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
# As Polars duration strings.
PERIOD_DURATIONS = {"week": "7d"} | {
    period: f"{months}mo" for period, months in MONTHS_PER_PERIOD.items()
}


class RowFilter(NamedTuple):
    """A `predicate` for the rows to keep, and the canonical `column` that it reads."""

    predicate: pl.Expr
    column: str
    selects_negative_lags: bool = False  # Whether any --where condition requests a lag below zero.


def build_row_filters(
    conditions: Sequence[FilterCondition],
    table: EncodedTable,
    time_columns: Mapping[str, str],
    measure_columns: Mapping[str, str],
    settings: Settings,
    calendar: Calendar | None = None,
) -> list[RowFilter]:
    """Return the filters of `table` for `conditions`. Equalities on one column are joined by OR.

    `time_columns` and `measure_columns` map input names to canonical columns. A condition may also
    name a key or a column of `calendar`. Raises InputError for any other name, or an invalid value.
    """
    key_columns = {key.name: key.column for key in table.keys}
    calendar_columns = dict.fromkeys(calendar.labels if calendar else (), PERIOD_INDEX)
    columns = {**calendar_columns, **time_columns, **measure_columns, **key_columns}
    predicate_groups: dict[tuple[str, str | None, int | None], list[pl.Expr]] = {}
    selects_negative_lags = False
    for index, condition in enumerate(conditions):
        name = _resolve_column_name(condition, columns)
        column = columns[name]
        is_calendar_column = (
            column == PERIOD_INDEX and name in calendar_columns and name not in time_columns
        )
        if is_calendar_column and calendar and table.timeline:
            predicate = _build_calendar_predicate(
                condition, name, calendar, table.timeline, table.name
            )
        elif name in key_columns or column == STOCKOUT:
            key = next(key for key in table.keys if key.column == column)
            predicate = _build_key_predicate(condition, key)
        elif column == PERIOD_INDEX and table.timeline:
            predicate = _build_period_predicate(
                condition, pl.col(PERIOD_INDEX), table.timeline, settings
            ).fill_null(False)
        elif column == ORIGIN and table.timeline and table.origins:
            predicate = _build_origin_predicate(condition, table, settings)
        elif column == LAG:
            predicate = _build_lag_predicate(condition)
            selects_negative_lags |= _is_negative_lag_condition(condition)
        else:
            predicate = _build_measure_predicate(condition, column)
        # The index gives every condition but an equality a group of its own.
        group_key = (
            column,
            name if is_calendar_column else None,
            None if condition.operator == "=" else index,
        )
        predicate_groups.setdefault(group_key, []).append(predicate)
    return [
        RowFilter(pl.any_horizontal(predicates), column, selects_negative_lags)
        for (column, _, _), predicates in predicate_groups.items()
    ]


def _resolve_column_name(condition: FilterCondition, columns: Mapping[str, str]) -> str:
    name = names.match_name(condition.column, list(columns))
    if name is None:
        raise InputError(
            f"{condition}: the forecasts have no column '{condition.column}'.",
            format_choices_hint(condition.column, columns, "columns to filter on"),
        )
    return name


def _try_parse_number(text: str) -> float | None:
    number: float | None = pl.Series([text]).cast(pl.Float64, strict=False)[0]
    return number


def _parse_numeric_value(condition: FilterCondition) -> float:
    number = _try_parse_number(condition.value)
    if number is None:
        raise InputError(
            f"{condition}: '{condition.value}' is not a number.",
            f"'{condition.column}' holds numbers.",
        )
    return number


def _build_measure_predicate(condition: FilterCondition, column: str) -> pl.Expr:
    compare = OPERATORS[condition.operator]
    predicate: pl.Expr = compare(pl.col(column).fill_nan(None), _parse_numeric_value(condition))
    return predicate.fill_null(condition.operator == "!=")


def _build_lag_predicate(condition: FilterCondition) -> pl.Expr:
    predicate: pl.Expr = OPERATORS[condition.operator](pl.col(LAG), _parse_numeric_value(condition))
    # A row without a forecast has a null lag, and must still count as a missing forecast.
    return predicate.fill_null(True)


def _is_negative_lag_condition(condition: FilterCondition) -> bool:
    lag = _parse_numeric_value(condition)
    if lag == 0:
        return condition.operator in ("<", "<=")
    return lag < 0 and condition.operator != "!="


def evaluate_label_condition(condition: FilterCondition, labels: pl.Series) -> pl.Series:
    """Return a mask of the `labels` that satisfy `condition`.

    Equality compares text. Order compares numbers if about half or more of `labels` are numeric.
    """
    compare: Callable[[pl.Series, object], pl.Series] = OPERATORS[condition.operator]
    numbers = labels.cast(pl.Float64, strict=False)
    if condition.operator in ("=", "!="):
        return compare(labels, _match_label(condition.value, labels, numbers))
    if numbers.count() and 2 * numbers.count() >= len(labels) - 2:
        return compare(numbers, _parse_numeric_value(condition)).fill_null(False)
    return compare(labels, condition.value) & ~labels.is_in([BLANK_LABEL, UNKNOWN_LABEL])


def _match_label(value: str, labels: pl.Series, label_numbers: pl.Series) -> str:
    """Return the only label that equals `value` but for case or decimal format, or else `value`."""
    if value in labels:
        return value
    number = _try_parse_number(value)
    matches = labels.filter(labels.str.to_lowercase() == value.lower())
    if matches.is_empty() and number is not None and "." in value:
        matches = labels.filter(label_numbers == number)
    return str(matches[0]) if len(matches) == 1 else value


def _build_key_predicate(condition: FilterCondition, key: KeyColumn) -> pl.Expr:
    mask = evaluate_label_condition(condition, key.labels)
    return map_values(pl.col(key.column), pl.int_range(len(mask), eager=True), mask)


def resolve_period_range(
    condition: FilterCondition, timeline: Timeline, settings: Settings
) -> tuple[int, int]:
    """Return the first and last period index of `timeline` that `condition.value` covers.

    For example, a month covers all its days. The value is parsed according to `settings`. Raises
    InputError if it is not a period of the kind that `timeline` has.
    """
    is_numbered = timeline.days_per_period is None
    context = dates.DateParseContext(
        location=str(condition),
        # 2026-02 is February even in a column named "week", unless the table has ISO week labels.
        column_name="week" if timeline.uses_iso_weeks else "month",
        settings=replace(settings, date_format="number") if is_numbered else settings,
    )
    parsed_value = dates.parse_periods(pl.Series([condition.value]), context)
    is_fiscal = fiscal.has_fiscal_labels(parsed_value)
    if is_fiscal and (fiscal_range := _find_fiscal_range(parsed_value, timeline)):
        return fiscal_range
    if is_fiscal or parsed_value.is_numbered != is_numbered or not parsed_value.local_times.count():
        raise InputError(
            f"{condition}: '{condition.value}' is not a period of this table.",
            f"Its first is {timeline.format_period(timeline.first_index)}.",
        )
    has_time_of_day = ":" in condition.value
    is_date_within_period = (
        timeline.period in MONTHS_PER_PERIOD and not parsed_value.explicit_period
    )
    if is_numbered or has_time_of_day or is_date_within_period:
        period_index = int(timeline.get_period_indices(parsed_value)[0])
        return period_index, period_index
    return _compute_date_range(parsed_value, timeline)


def _find_fiscal_range(parsed_value: ParsedPeriods, timeline: Timeline) -> tuple[int, int] | None:
    """Return the range of the periods whose fiscal label starts with that of `parsed_value`."""
    if not timeline.fiscal:
        return None
    prefix = fiscal.format_fiscal_label(
        parsed_value.local_times[0], str(parsed_value.explicit_period)
    )
    times = [time for time, label in timeline.fiscal.labels.items() if label.startswith(prefix)]
    if not times:
        return None
    first, last = timeline.get_period_indices(ParsedPeriods(pl.Series([min(times), max(times)])))
    return first, last


def _compute_date_range(parsed_value: ParsedPeriods, timeline: Timeline) -> tuple[int, int]:
    """Return the range of the periods that start within the day or period `parsed_value`."""
    start_time = int(parsed_value.local_times[0])
    midnight = pl.Series([start_time // MICROSECONDS_PER_DAY * MICROSECONDS_PER_DAY])
    duration = PERIOD_DURATIONS.get(parsed_value.explicit_period or "", "1d")
    end_time = midnight.cast(pl.Datetime("us")).dt.offset_by(duration).cast(pl.Int64)[0]
    previous_index, last_index = timeline.get_period_indices(
        ParsedPeriods(pl.Series([start_time - 1, end_time - 1]))
    )
    return previous_index + 1, last_index


def _build_period_predicate(
    condition: FilterCondition, period_index: pl.Expr, timeline: Timeline, settings: Settings
) -> pl.Expr:
    first, last = resolve_period_range(condition, timeline, settings)
    is_in_range = period_index.is_between(first, last)
    predicates = {
        "=": is_in_range,
        "!=": ~is_in_range,
        "<": period_index < first,
        "<=": period_index <= last,
        ">": period_index > last,
        ">=": period_index >= first,
    }
    return predicates[condition.operator]


def _build_origin_predicate(
    condition: FilterCondition, table: EncodedTable, settings: Settings
) -> pl.Expr:
    assert table.origins and table.timeline
    labels = table.origins.labels
    if table.timeline.days_per_period is None:
        mask = evaluate_label_condition(condition, labels)
    else:
        context = dates.DateParseContext(str(condition), "origin", settings)
        origin_times = pl.lit(dates.parse_periods(labels, context).local_times)
        # Origins need not align with the table's periods, so they are compared in microseconds.
        microsecond_timeline = Timeline(
            period="time",
            stride=1,
            anchor=0,
            period_indices=pl.Series([0]),
            local_times=pl.Series([0]),
        )
        predicate = _build_period_predicate(condition, origin_times, microsecond_timeline, settings)
        mask = pl.select(predicate).to_series()
    # The last code is the null origin, whose rows are kept.
    return pl.lit(mask.extend_constant(True, 1)).gather(pl.col(ORIGIN))


def _build_calendar_predicate(
    condition: FilterCondition, column: str, calendar: Calendar, timeline: Timeline, table_name: str
) -> pl.Expr:
    """Compare by time if the value names one period of `calendar`, and by label if it recurs."""
    if timeline.period == "time":
        period_indices = timeline.period_indices
    else:
        span = timeline.last_index - timeline.first_index + 1
        validate_period_span(timeline, table_name, str(condition), span)
        period_indices = pl.int_range(timeline.first_index, timeline.last_index + 1, eager=True)
    labels = calendar.labels[column].rle().struct.field("value")
    matches = evaluate_label_condition(condition._replace(operator="="), labels).arg_true()
    calendar_indices = calendar.map_to_periods(column, timeline, period_indices)[0]
    if matches.is_empty():
        choices = labels.gather(calendar_indices.drop_nulls().unique().sort())
        raise InputError(
            f"{condition}: the calendar has no period '{condition.value}'.",
            format_choices_hint(condition.value, choices, "periods"),
        )
    if len(matches) == 1:
        mask = OPERATORS[condition.operator](calendar_indices, matches[0])
    else:
        mask = evaluate_label_condition(condition, labels).gather(calendar_indices)
    return pl.col(PERIOD_INDEX).is_in(period_indices.filter(mask.fill_null(False)).implode())
