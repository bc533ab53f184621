"""Grains: the key columns and the period by which rows are summed into points."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import polars as pl

from fcaudit.base import names
from fcaudit.base.errors import InputError, format_choices_hint
from fcaudit.data.columns import ORIGIN, PERIOD_INDEX
from fcaudit.data.dataset import Dataset
from fcaudit.data.tables import KeyColumn, ValidatedTable, build_composite_key
from fcaudit.data.timeline import NUMBERED_PERIOD, PERIOD_UNITS, Timeline
from fcaudit.settings.grains import tokenize_grain
from fcaudit.settings.settings import Settings
lazy from fcaudit.data.calendar import Calendar

ALL_PERIODS = "all"
NO_KEYS = "total"
GRAIN_PERIOD_UNITS = PERIOD_UNITS[1:]


@dataclass(frozen=True)
class Period:
    """A grouping of the table's native periods: by a unit, by a `calendar` column, or into one."""

    name: str
    is_native: bool
    week_start: str | None = None
    calendar: Calendar | None = field(default=None, compare=False)

    def compute_indices(self, timeline: Timeline, period_indices: pl.Series) -> pl.Series:
        """Map the native `period_indices` of `timeline` to consecutive indices of this period."""
        if self.is_native:
            return period_indices
        if self.calendar:
            return self.calendar.map_to_periods(self.name, timeline, period_indices)[0]
        if self.name == ALL_PERIODS:
            return period_indices * 0
        return timeline.convert_period_indices(self.name, period_indices, self.week_start)

    def format_labels(self, timeline: Timeline, period_indices: pl.Series) -> pl.Series:
        """Return the label of the period that contains each of the native `period_indices`."""
        if self.calendar:
            indices, labels = self.calendar.map_to_periods(self.name, timeline, period_indices)
            return labels.gather(indices)
        if self.name == ALL_PERIODS:
            return pl.repeat(ALL_PERIODS, len(period_indices), eager=True)
        unit = timeline.period if self.is_native else self.name
        return timeline.format_period_labels(unit, period_indices, self.week_start)

    def build_index_expression(self, timeline: Timeline | None) -> pl.Expr:
        """Return `compute_indices` for `timeline` as an expression over PERIOD_INDEX."""
        if self.is_native:
            return pl.col(PERIOD_INDEX)
        if timeline is None:
            return pl.col(PERIOD_INDEX) * 0
        indices = self.compute_indices(timeline, timeline.period_indices)
        return timeline.map_period_indices(pl.col(PERIOD_INDEX), indices.fill_null(strategy="min"))

    def get_index_bounds(self, rows: ValidatedTable) -> tuple[int, int]:
        """Return the minimum and maximum index of this period in `rows`."""
        if self.is_native:
            return rows.period_range
        if not rows.timeline:
            return 0, 0
        indices = self.compute_indices(rows.timeline, rows.timeline.period_indices)
        sorted_indices = indices.drop_nulls().sort()
        return sorted_indices[0], sorted_indices[-1]

    def find_partial_boundaries(
        self, timeline: Timeline, first_period_index: int, last_period_index: int
    ) -> list[int]:
        """Return those of `first_period_index` and `last_period_index` that cut a period short."""
        if self.is_native or self.name == ALL_PERIODS or not timeline.is_period_certain:
            return []
        before_first, first, last, after_last = self.compute_indices(
            timeline, timeline.get_boundary_periods(first_period_index, last_period_index)
        )
        boundaries = []
        if first is not None and first == before_first:
            boundaries.append(first_period_index)
        if last is not None and last == after_last:
            boundaries.append(last_period_index)
        return boundaries

    def lookup_labels(self, timeline: Timeline | None, indices: pl.Series) -> pl.Series:
        """Return the labels of `indices`, which are results of `compute_indices` for `timeline`."""
        if timeline is None:
            return indices.cast(pl.String)
        if self.is_native:
            return self.format_labels(timeline, indices)
        all_indices = self.compute_indices(timeline, timeline.period_indices)
        first_occurrences = all_indices.arg_unique()
        return indices.replace_strict(
            all_indices.gather(first_occurrences),
            self.format_labels(timeline, timeline.period_indices.gather(first_occurrences)),
        )


class Grain(NamedTuple):
    """The level of aggregation: rows with equal `keys` in one `period` are summed to a point."""

    name: str
    keys: tuple[KeyColumn, ...]
    period: Period
    groups_by_origin: bool  # Whether forecasts from different origins are separate points.
    is_row_level: bool  # Whether each row is already a point.
    # The number of periods between origins. That many consecutive lags cover each period once.
    origin_interval: int = 1
    empty_origins: tuple[int, ...] = ()  # The codes of the origins that have no forecast.

    @property
    def canonical_key(self) -> object:
        """A hashable value that is equal for all spellings of one grain."""
        return frozenset(key.column for key in self.keys), self.period.name


def parse_period(text: str, dataset: Dataset, settings: Settings, option: str) -> Period | None:
    """Return the period that `text` names, or None if it names no period.

    Raises InputError, quoting `option`, if `dataset` cannot be summed to that period.
    """
    timeline, calendar = dataset.rows.timeline, dataset.calendar
    if calendar and timeline and (column := names.match_name(text, list(calendar.labels))):
        return _build_calendar_period(column, calendar, timeline, option)
    name = text.strip().lower()
    if name == ALL_PERIODS:
        return Period(ALL_PERIODS, is_native=False)
    is_unit = name in GRAIN_PERIOD_UNITS
    # A column of period numbers may itself be named like a unit, such as "week".
    if timeline and (not is_unit or timeline.period == NUMBERED_PERIOD):
        native_names = [NUMBERED_PERIOD, timeline.period, dataset.columns.date or ""]
        if names.match_name(name, native_names):
            return _build_native_period(timeline)
    if not is_unit:
        return None
    return _build_unit_period(name, dataset.rows, settings, option)


def _build_native_period(timeline: Timeline | None) -> Period:
    return Period(timeline.period if timeline else "", is_native=True)


def _build_unit_period(unit: str, rows: ValidatedTable, settings: Settings, option: str) -> Period:
    """Return the period for `unit`. Raise InputError if `rows` has no dates or coarser ones."""
    timeline = rows.timeline
    if timeline is None:
        raise InputError(
            f"{option} needs dates, and {rows.name} has none.", "Name their column with --date."
        )
    if timeline.period == NUMBERED_PERIOD and timeline.fiscal:
        raise InputError(
            f"{option} needs dates, and the periods of {rows.name} are fiscal labels.",
            "Use 'period' or 'all' for them, give --fiscal-year-start MONTH, or use a column of "
            "--calendar.",
        )
    if timeline.period == NUMBERED_PERIOD:
        raise InputError(
            f"{option} needs dates, and the periods of {rows.name} are plain numbers.",
            "Use 'period' or 'all' for them, or give --calendar.",
        )
    if unit == timeline.period:
        return Period(unit, is_native=True)
    if timeline.is_finer_than(unit):
        return Period(unit, is_native=False, week_start=settings.week_start)
    if not timeline.is_period_certain and unit != "hour":
        return Period(unit, is_native=True)
    raise InputError(
        f"{option} is finer than the data, which is by {timeline.period}.",
        f"Use {timeline.period} or a longer period.",
    )


def _build_calendar_period(
    column: str, calendar: Calendar, timeline: Timeline, option: str
) -> Period:
    """Return the period for `column` of `calendar`. Raise InputError if `timeline` does not fit."""
    indices = calendar.map_to_periods(column, timeline, timeline.period_indices)[0]
    if not indices.count():
        raise build_calendar_gap_error(calendar, timeline, timeline.first_index)
    next_indices = calendar.map_to_periods(column, timeline, timeline.period_indices + 1)[0]
    if (next_indices - indices > 2).any():
        raise InputError(
            f"{option} is finer than the data, which is by {timeline.period}.",
            "Use a longer period.",
        )
    return Period(column, is_native=False, calendar=calendar)


def build_calendar_gap_error(
    calendar: Calendar, timeline: Timeline, period_index: int
) -> InputError:
    """Return the error for a `period_index` of `timeline` that `calendar` does not cover."""
    return InputError(
        f"The calendar {calendar.name} has no period for {timeline.format_period(period_index)}.",
        "Add the missing dates to it, or leave them out with --where.",
    )


def parse_grain(text: str | None, dataset: Dataset, settings: Settings) -> Grain:
    """Return the grain that `text`, a value of --grain, names. Raise InputError if it is invalid.

    The keys default to the ids of `dataset`, and the period to its native period.
    """
    rows, option = dataset.rows, f"--grain {text}"
    tokens = [] if text is None else tokenize_grain(text, _list_lowercase_column_names(dataset))
    key_tokens, period_token, period = tokens, None, _build_native_period(rows.timeline)
    if tokens and not _is_id_token(tokens[-1], rows):
        named_period = parse_period(tokens[-1], dataset, settings, option)
        if named_period:
            key_tokens, period_token, period = tokens[:-1], tokens[-1], named_period

    keys = rows.id_keys
    if key_tokens:
        named_keys = (
            parse_key(token, dataset, option, GRAIN_PERIOD_UNITS)
            for token in key_tokens
            if token.lower() != NO_KEYS
        )
        keys = tuple(dict.fromkeys(named_keys))

    if text and key_tokens and period_token:
        name = text
    else:
        key_names = key_tokens or [key.name.lower() for key in keys]
        name = _format_grain_name(key_names, period_token or period.name)

    grain = Grain(
        name=name,
        keys=keys,
        period=period,
        groups_by_origin=bool(
            rows.origins and (len(rows.origins.lags) > 1 or not rows.origins.has_unique_periods)
        ),
        is_row_level=period.is_native and rows.has_functional_dependency(keys, rows.id_keys),
    )
    if grain.groups_by_origin and not period.is_native:
        return _add_origin_layout(grain, rows, settings)
    return grain


def _list_lowercase_column_names(dataset: Dataset) -> list[str]:
    """Return the names of the key columns and calendar columns of `dataset`."""
    column_names = [key.name for key in dataset.rows.keys]
    if dataset.calendar:
        column_names.extend(dataset.calendar.labels)
    return [name.lower() for name in column_names]


def _is_id_token(token: str, rows: ValidatedTable) -> bool:
    """Return whether `token` names an id column of `rows`, and is not also a period unit."""
    is_id = bool(names.match_name(token, [key.name for key in rows.id_keys]))
    return is_id and token.lower() not in PERIOD_UNITS


def _add_origin_layout(grain: Grain, rows: ValidatedTable, settings: Settings) -> Grain:
    """Return `grain` with the overlap, interval and empty origins that a coarser period needs."""
    assert rows.origins is not None
    origin_periods = rows.origins.period_indices
    row_counts = rows.frame.filter(rows.is_in_scope & rows.has_any_forecast).summarize(
        [ORIGIN], {"rows": "len"}
    )
    # The code `len(origin_periods)` marks the rows without an origin.
    used_origins = row_counts[ORIGIN].filter(row_counts[ORIGIN] < len(origin_periods))
    intervals = origin_periods.gather(used_origins).sort().diff().drop_nulls()
    empty_origins: tuple[int, ...] = ()
    if settings.missing_forecast != "zero":
        empty_origins = tuple(set(range(len(origin_periods))) - set(used_origins))
    return grain._replace(
        groups_by_origin=_has_overlapping_origins(rows),
        origin_interval=max(min(intervals, default=1), 1),
        empty_origins=empty_origins,
    )


def _has_overlapping_origins(rows: ValidatedTable) -> bool:
    """Return whether some series of `rows` has a period that was forecast more than once."""
    domain = rows.build_key_domain(rows.id_keys, **{PERIOD_INDEX: rows.period_range})
    forecasts = rows.frame.filter(rows.is_in_scope & rows.has_any_forecast)
    keys = forecasts.select(*build_composite_key("series", rows.id_keys).pack_codes(), PERIOD_INDEX)
    origin_counts = keys.group_by(domain.keys, {"origins": "len"}, domain)
    return origin_counts.filter(pl.col("origins") > 1).get_first_row() is not None


def _format_grain_name(key_names: list[str], period_name: str) -> str:
    if not key_names and not period_name:
        return "row"
    separator = "," if any("-" in name for name in key_names) else "-"
    joined_keys = separator.join(key_names or [NO_KEYS])
    return f"{joined_keys}-{period_name}" if period_name else joined_keys


def parse_key(text: str, dataset: Dataset, option: str, other_choices: Sequence[str]) -> KeyColumn:
    """Return the key column of `dataset` that `text` names.

    Otherwise raises InputError, which quotes `option` and suggests a column or `other_choices`.
    """
    keys = {key.name: key for key in dataset.rows.keys}
    if key_name := names.match_name(text, list(keys)):
        return keys[key_name]
    if column := names.match_name(text, dataset.column_names):
        raise InputError(
            f"{option}: the column '{column}' has another role, or is not in the forecasts' rows.",
            "Keys are id columns, and the period comes last, as in sku-week.",
        )
    columns = dataset.columns
    role_columns = {columns.actual, columns.date, *columns.models, *columns.other_roles.values()}
    choices = [
        name for name in dict.fromkeys(dataset.column_names) if name and name not in role_columns
    ]
    if dataset.calendar:
        choices.extend(dataset.calendar.labels)
    hint = format_choices_hint(text, [*choices, *other_choices], "choices")
    raise InputError(f"{option}: there is no column or period '{text}'.", hint)


def parse_grains(texts: Sequence[str | None], dataset: Dataset, settings: Settings) -> list[Grain]:
    """Return the distinct grains of `dataset` that `texts` name, each in its first spelling."""
    grains: dict[object, Grain] = {}
    for text in texts:
        grain = parse_grain(text, dataset, settings)
        grains.setdefault(grain.canonical_key, grain)
    return list(grains.values())
