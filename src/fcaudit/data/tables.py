"""The canonical table: integer key codes and numeric measures under fixed column names.

Reading produces an EncodedTable, then a DeduplicatedTable, and then a ValidatedTable.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import polars as pl

from fcaudit.data.columns import FILTERED, LAG, LATE_FORECAST, ORIGIN, PERIOD_INDEX
from fcaudit.data.labels import UNKNOWN_LABEL
from fcaudit.data.origins import Origins as Origins
from fcaudit.data.timeline import Timeline
from fcaudit.engine import CompositeKey, KeyDomain, KeyRanges, PartitionedFrame
from fcaudit.report.results import Finding


@dataclass(frozen=True, eq=False)
class KeyColumn:
    """A dictionary-encoded input column `name`. `column` holds UInt32 indices into `labels`."""

    name: str
    column: str
    labels: pl.Series

    def decode_labels(self) -> pl.Expr:
        """Return an expression for the label of each row."""
        return pl.lit(self.labels).gather(pl.col(self.column))


def build_composite_key(prefix: str, keys: Iterable[KeyColumn]) -> CompositeKey:
    """Return a key that packs the codes of `keys` into columns whose names start with `prefix`."""
    return CompositeKey(prefix, {key.column: len(key.labels) for key in keys})


@dataclass(frozen=True)
class Model:
    """A forecast model, and the columns that hold its values."""

    name: str
    point_column: str | None  # The median, if the model has only quantiles.
    quantile_columns: Mapping[float, str] = field(default_factory=dict)
    is_built_in: bool = False
    multiplier: float = 1.0
    is_complete: bool = False  # True only if the model is known to have no missing value.
    sample_columns: tuple[str, ...] = ()
    crps_column: str | None = None  # The samples' CRPS minus the point forecast's absolute error.
    period_columns: tuple[str, ...] = ()  # A benchmark's values, one column per grain period.

    @property
    def columns(self) -> list[str]:
        """The distinct names of the point, quantile, CRPS and sample columns."""
        names = [
            self.point_column,
            *self.quantile_columns.values(),
            self.crps_column,
            *self.sample_columns,
        ]
        return list(dict.fromkeys(name for name in names if name))

    @property
    def has_only_quantiles(self) -> bool:
        """Whether the model has neither samples nor a point forecast apart from its quantiles."""
        if self.crps_column:
            return False
        return self.point_column is None or self.point_column in self.quantile_columns.values()

    @property
    def has_forecast(self) -> pl.Expr:
        """A predicate for the rows in which this model has a forecast."""
        if self.point_column:
            return pl.col(self.point_column).is_not_null()
        return pl.any_horizontal(pl.col(self.columns).is_not_null())


@dataclass(frozen=True)
class EncodedTable:
    """A table with encoded keys. A row may be duplicated, or split across several records."""

    frame: PartitionedFrame
    name: str
    id_keys: tuple[KeyColumn, ...]
    attribute_keys: tuple[KeyColumn, ...]  # Other columns that a grain, slice or filter names.
    timeline: Timeline | None
    origins: Origins | None
    models: tuple[Model, ...]
    exclusion_counts: Counter[str]
    # By forecast column: the count and forecast volume of the rows without a period or an origin.
    undated_totals: Mapping[str, tuple[int, float]]
    # What the steps of reading observed in the rows, for the report.
    findings: tuple[Finding, ...] = field(default=(), kw_only=True)
    # The period index after which no row has an actual, if it is known.
    last_actual_period: int | None = field(default=None, kw_only=True)

    @property
    def keys(self) -> tuple[KeyColumn, ...]:
        return self.id_keys + self.attribute_keys

    @property
    def forecast_columns(self) -> list[str]:
        return [column for model in self.models for column in model.columns]

    @property
    def has_any_forecast(self) -> pl.Expr:
        """A predicate for the rows with a forecast from any model that is not built in."""
        predicates = [model.has_forecast for model in self.models if not model.is_built_in]
        return pl.any_horizontal(pl.lit(False), *predicates)

    def has_column(self, column: str) -> bool:
        """Return whether `column` is in the schema of `frame`."""
        return column in self.frame.schema

    def get_flag(self, column: str) -> pl.Expr:
        """Return the Boolean `column`, or the literal False if the table does not have it."""
        return pl.col(column) if self.has_column(column) else pl.lit(False)

    @property
    def is_in_scope(self) -> pl.Expr:
        """A predicate for the rows to audit: those that are neither filtered nor late."""
        return ~self.get_flag(FILTERED) & ~self.get_flag(LATE_FORECAST)

    def describe_row(self, row: Mapping[str, Any]) -> str:
        """Return the ids, period and origin of the encoded `row`, as text for a message."""
        parts = [
            f"{key.name} '{key.labels[row[key.column]]}'"
            for key in self.id_keys
            if key.column in row
        ]
        if self.timeline and row.get(PERIOD_INDEX) is not None:
            parts.append(f"period {self.timeline.format_period(row[PERIOD_INDEX])}")
        if self.origins and ORIGIN in row and row[ORIGIN] < len(self.origins.period_indices):
            parts.append(f"origin {self.origins.labels[row[ORIGIN]]}")
        return ", ".join(parts) or "one row"

    @property
    def period_range(self) -> tuple[int, int]:
        """The inclusive bounds of PERIOD_INDEX."""
        return (self.timeline.first_index, self.timeline.last_index) if self.timeline else (0, 0)

    @property
    def max_actual_period(self) -> int:
        """The last period index that can have an actual."""
        return self.period_range[1] if self.last_actual_period is None else self.last_actual_period

    @property
    def code_ranges(self) -> KeyRanges:
        """Bounds on the values of the key columns, PERIOD_INDEX, ORIGIN and LAG."""
        ranges = {key.column: (0, len(key.labels)) for key in self.keys}
        ranges[PERIOD_INDEX] = self.period_range
        if self.origins:
            ranges[ORIGIN] = 0, self.origins.cardinality
            # A lag is either parsed in 32 bits, or is the difference of two period indices.
            max_origin = max(self.origins.period_indices.abs(), default=0)
            max_lag = max(max(map(abs, self.period_range)) + max_origin, 2**31 - 2)
            ranges[LAG] = -max_lag, max_lag
        return ranges


@dataclass(frozen=True)
class DeduplicatedTable(EncodedTable):
    """A table in which the primary key is unique."""

    series: pl.DataFrame  # The distinct ids, with the attribute keys that they determine.
    row_count: int

    def build_key_domain(
        self, keys: Sequence[KeyColumn], **other_ranges: tuple[int, int]
    ) -> KeyDomain:
        """Return the domain of the composite key of `keys`, and of the columns `other_ranges`."""
        series_key = build_composite_key("series", keys)
        distinct_keys = None
        if len(keys) > 1 and all(key.column in self.series for key in keys):
            packed_codes = self.series.select(series_key.pack_codes())
            distinct_keys = packed_codes.unique().sort(series_key.names)
        return KeyDomain(other_ranges, series_key, distinct_keys)

    def has_functional_dependency(
        self, determinant_keys: Iterable[KeyColumn], dependent_keys: Iterable[KeyColumn]
    ) -> bool:
        """Return whether rows with equal `determinant_keys` always have equal `dependent_keys`."""
        determinants = {key.column for key in determinant_keys}
        dependents = {key.column for key in dependent_keys} - determinants
        if not dependents:
            return True
        series_columns = set(self.series.columns)
        if not dependents <= series_columns:
            return False
        keys_by_column = {key.column: key for key in self.keys}

        def count_distinct(columns: set[str]) -> int:
            keys = [keys_by_column[column] for column in sorted(columns & series_columns)]
            return self.series.select(build_composite_key("key", keys).pack_codes()).n_unique()

        return count_distinct(determinants) == count_distinct(determinants | dependents)


@dataclass(frozen=True)
class ValidatedTable(DeduplicatedTable):
    """A table in which every measure value is finite or null."""

    is_complete: bool  # No measure is null, and no flag excludes a row.
    signed_columns: tuple[str, ...]  # Measures with negatives, whose sums may have float residue.
    is_count_data: bool = False  # Every actual is a non-negative integer.
    # The first period with a forecast in scope. None unless an actual precedes it.
    first_forecast_period: int | None = None

    @property
    def period_range(self) -> tuple[int, int]:
        """The inclusive bounds of PERIOD_INDEX, which is the row index without periods and ids."""
        if self.timeline or self.id_keys:
            return super().period_range
        return 0, max(self.row_count - 1, 0)


@dataclass(frozen=True)
class History:
    """Past actuals on the forecasts' periods, with one row per `id_keys` and period.

    `source` is "option" for --history, and "table" for the rows before the first forecast. If the
    table has no such rows, it is "filter", for the periods before those that --where selects.
    """

    frame: PartitionedFrame
    name: str
    id_keys: tuple[KeyColumn, ...]
    timeline: Timeline
    source: Literal["option", "table", "filter"]

    @property
    def is_explicit(self) -> bool:
        """Whether the history was given with --history."""
        return self.source == "option"


def get_primary_key_columns(table: EncodedTable) -> list[str]:
    """Return the columns that identify a row of `table`: its ids, period and origin."""
    columns = [*(key.column for key in table.id_keys), PERIOD_INDEX]
    if table.origins:
        columns.append(ORIGIN)
    return columns


def get_partition_columns(table: EncodedTable) -> list[str]:
    """Return the id columns of `table`, which keep a series in one partition, or PERIOD_INDEX."""
    return [key.column for key in table.id_keys] or [PERIOD_INDEX]


def get_unknown_code(key: KeyColumn) -> int:
    """Return the code of UNKNOWN_LABEL in `key`, for a row that has no match in a joined table."""
    return key.labels.index_of(UNKNOWN_LABEL) or 0


def intersect_quantile_levels(levels_by_model: Iterable[Collection[float]]) -> list[float]:
    """Return the sorted levels that all non-empty items of `levels_by_model` have in common."""
    level_sets = [set(levels) for levels in levels_by_model if levels]
    return sorted(set.intersection(*level_sets)) if level_sets else []
