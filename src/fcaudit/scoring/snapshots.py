"""Forecasts by series, origin and period as arrays, for the commands that replay the past."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from fcaudit.base import limits, names
from fcaudit.base.errors import InputError
from fcaudit.data.columns import ACTUAL, LAG, ORIGIN, PERIOD_INDEX, WEIGHT
from fcaudit.data.dataset import Dataset
from fcaudit.data.labels import UNKNOWN_LABEL
from fcaudit.data.tables import KeyColumn, ValidatedTable
from fcaudit.data.timeline import PERIOD_UNITS
from fcaudit.engine import Aggregate, KeyDomain, PartitionedFrame, map_values, scatter_values
from fcaudit.report.sections import Record
from fcaudit.scoring.arrays import Floats, Integers, validate_cell_count
from fcaudit.scoring.attributes import collect_series_attributes
from fcaudit.scoring.cutoffs import compute_origin_cutoffs
from fcaudit.scoring.grain import ALL_PERIODS, Grain
from fcaudit.scoring.history.known_actuals import KnownActuals, collect_known_actuals
from fcaudit.scoring.points import GRAIN_PERIOD, build_series_key
from fcaudit.scoring.scores import GrainResult
from fcaudit.scoring.slicing import Slicing, parse_slicing
from fcaudit.settings.conditions import FilterCondition
from fcaudit.settings.settings import Settings

SERIES = "series index"


class Slices(NamedTuple):
    """A partition into slices: `codes` are indices into `keys`, which label each slice."""

    keys: list[dict[str, str]]
    codes: Integers


@dataclass(frozen=True)
class Snapshots:
    """The forecasts in `rows` at `grain`, and every actual of `dataset`. A missing value is NaN.

    Series are numbered in the order of `series_keys`. Periods are indices of the grain's period.
    """

    dataset: Dataset
    rows: ValidatedTable
    grain: Grain
    settings: Settings

    def __post_init__(self) -> None:
        if self.rows.timeline is None or self.grain.period.name == ALL_PERIODS:
            raise InputError(
                f"This command needs periods, and {self.rows.name} has none at {self.grain.name}.",
                "Name their column with --date, and end any --grain with a period.",
            )

    @cached_property
    def models(self) -> dict[str, str]:
        """The column of each model that has a point forecast."""
        return {model.name: model.point_column for model in self.rows.models if model.point_column}

    @cached_property
    def _all_actuals(self) -> KnownActuals:
        return collect_known_actuals(self.dataset, self.settings)

    @cached_property
    def _known_actuals(self) -> PartitionedFrame:
        return self._all_actuals.aggregate_to_grain(self.rows, self.grain, apply_weights=False)

    @cached_property
    def series_keys(self) -> pl.DataFrame:
        """The packed key of each series in scope, and SERIES."""
        series_key = build_series_key(self.grain)
        rows = self.rows.frame.select(*series_key.pack_codes(), is_in_scope=self.rows.is_in_scope)
        # A filter on time keeps a series that has no rows in its periods.
        if self.has_series_filter:
            rows = rows.filter(pl.col("is_in_scope"))
        elif all(key.column in self.rows.series for key in self.grain.keys):
            rows = PartitionedFrame.from_frame(self.rows.series.select(series_key.pack_codes()))
        domain = self.rows.build_key_domain(self.grain.keys)
        keys = rows.summarize(series_key.names, {"rows": "len"}, domain).select(series_key.names)
        return keys.sort(series_key.names).with_row_index(SERIES).cast({SERIES: pl.Int64})

    @property
    def series_count(self) -> int:
        return self.series_keys.height

    @property
    def series_domain(self) -> KeyDomain:
        """The values of SERIES."""
        return KeyDomain({SERIES: (0, max(self.series_count - 1, 0))})

    @property
    def has_series_filter(self) -> bool:
        """Whether a --where condition is on something other than time."""
        return not all(map(self.is_time_condition, self.settings.conditions))

    def is_time_condition(self, condition: FilterCondition) -> bool:
        """Return whether `condition` is on the period, the origin or the lag."""
        columns = self.dataset.columns
        time_names = [columns.date or "", "period", ORIGIN, LAG, *PERIOD_UNITS]
        time_names += [columns.other_roles.get(role, "") for role in (ORIGIN, LAG)]
        return names.match_name(condition.column, time_names) is not None

    def is_filtered_by(self, *column_names: str) -> bool:
        """Return whether a --where condition names one of `column_names`."""
        return any(names.match_name(item.column, column_names) for item in self.settings.conditions)

    def count_partial_periods(self, origin: int) -> int:
        """Return the number of periods of `origin` that `build_points` omits."""
        if self.grain.period.is_native:
            return 0
        frame = self.rows.frame.filter(self.rows.is_in_scope & self.rows.has_any_forecast)
        frame = frame.with_columns(**self._point_keys).filter(pl.col(ORIGIN) == origin)
        all_count, whole_count = (
            rows.summarize([GRAIN_PERIOD], {"rows": "len"}).height
            for rows in (frame, self._select_whole_periods(frame))
        )
        return all_count - whole_count

    @property
    def _point_keys(self) -> dict[str, pl.Expr]:
        return {
            ORIGIN: pl.col(ORIGIN) if self.rows.origins else pl.lit(0, pl.Int64),
            GRAIN_PERIOD: self.grain.period.build_index_expression(self.rows.timeline),
        }

    def build_points(self, values: dict[str, pl.Expr], predicate: pl.Expr) -> PartitionedFrame:
        """Return SERIES, ORIGIN, GRAIN_PERIOD and `values` for the rows that satisfy `predicate`.

        Floats are summed to the grain, and are null if a part is. Other values take their maximum.
        A period of the grain that an origin's rows do not cover whole is omitted.
        """
        rows, series_key = self.rows, build_series_key(self.grain)
        keys = self._point_keys
        frame = rows.frame.filter(rows.is_in_scope & predicate)
        if not self.grain.period.is_native:
            frame = self._select_whole_periods(frame.with_columns(**keys))
        frame = frame.select(*series_key.pack_codes(), **keys, **values)
        if not self.grain.is_row_level:
            floats = [name for name in values if frame.schema[name] == pl.Float64]
            aggregates: dict[str, Aggregate] = dict.fromkeys(values, "max")
            aggregates |= dict.fromkeys(floats, "sum")
            # NaN, unlike null, spreads to the sum.
            frame = frame.with_columns(pl.col(name).fill_null(np.nan) for name in floats)
            frame = frame.group_by([*series_key.names, *keys], aggregates)
            frame = frame.with_columns(pl.col(name).fill_nan(None) for name in floats)
        return self._add_series_index(frame, has_other_series=False).select(SERIES, *keys, *values)

    def _add_series_index(
        self, frame: PartitionedFrame, *, has_other_series: bool
    ) -> PartitionedFrame:
        """Add SERIES to `frame`, and drop its series that are out of scope if it may have any."""
        *keys, indices = self.series_keys.select(pl.exclude(SERIES), SERIES)
        if has_other_series or len(keys) > 1:
            return frame.join(self.series_keys, [key.name for key in keys], "inner")
        return frame.with_columns(map_values(pl.col(keys[0].name), keys[0], indices).alias(SERIES))

    def _select_whole_periods(self, frame: PartitionedFrame) -> PartitionedFrame:
        timeline, period = self.rows.timeline, self.grain.period
        assert timeline is not None
        boundaries = period.find_partial_boundaries(timeline, *self.rows.period_range)
        partial_periods = period.compute_indices(timeline, pl.Series(boundaries, dtype=pl.Int64))
        periods = period.compute_indices(timeline, timeline.period_indices)
        periods = periods.filter(~periods.is_in(partial_periods.implode()))
        complete = periods.to_frame(GRAIN_PERIOD).group_by(GRAIN_PERIOD).len()
        covered = frame.summarize([ORIGIN, GRAIN_PERIOD, PERIOD_INDEX], {"rows": "len"})
        whole = covered.group_by(ORIGIN, GRAIN_PERIOD).len().join(complete, [GRAIN_PERIOD, "len"])
        return frame.join(whole.select(ORIGIN, GRAIN_PERIOD), [ORIGIN, GRAIN_PERIOD], "inner")

    @cached_property
    def cutoffs(self) -> Integers:
        """The last period that was known at each ORIGIN."""
        return compute_origin_cutoffs(self.rows, self.grain.period).to_numpy()

    @cached_property
    def actuals(self) -> PartitionedFrame:
        """SERIES, GRAIN_PERIOD and ACTUAL, for every known actual of a series in scope."""
        has_all_rows = self.rows is self.dataset.rows and not self.settings.conditions
        has_other_series = not has_all_rows or bool(self.settings.history)
        actuals = self._add_series_index(self._known_actuals, has_other_series=has_other_series)
        return actuals.select(SERIES, GRAIN_PERIOD, ACTUAL)

    @property
    def period_range(self) -> tuple[int, int]:
        """Bounds on the GRAIN_PERIOD of `actuals`."""
        timeline = self._all_actuals.timeline
        periods = self.grain.period.compute_indices(timeline, timeline.period_indices).drop_nulls()
        return min(periods, default=0), max(periods, default=0)

    def build_matrix(
        self, rows: PartitionedFrame, column: pl.Expr, value: str, width: int, default: float
    ) -> Floats:
        """Return the `value` of `rows` by SERIES and by `column` in [0, `width`), or `default`.

        Each column is contiguous, because NumPy is slow to reduce many short contiguous rows.
        """
        validate_cell_count(self.series_count * width)
        cells = rows.select(SERIES, value, column=column.cast(pl.Int64))
        cells = cells.filter(pl.col("column").is_between(0, width - 1))
        matrix = np.zeros(self.series_count * width)
        if default:
            matrix.fill(default)
        scatter_values(cells, pl.col("column") * self.series_count + pl.col(SERIES), value, matrix)
        return matrix.reshape(width, self.series_count).T

    def compute_series_means(self, column: str) -> Floats:
        """Return the mean of `column` in the rows of each series, weighted by their volume.

        A row's volume is its forecast, or else its actual. Without any, the rows count equally.
        """
        series_key = build_series_key(self.grain)
        volume = pl.coalesce(*self.models.values(), ACTUAL, 0.0).abs()
        values = self.rows.frame.filter(pl.col(column).is_not_null()).select(
            *series_key.pack_codes(),
            plain=pl.col(column),
            volume=volume,
            weighted=volume * pl.col(column),
        )
        aggregates: dict[str, Aggregate] = dict.fromkeys(("plain", "volume", "weighted"), "sum")
        sums = values.summarize(series_key.names, aggregates | {"rows": "len"})
        sums = self.series_keys.join(sums, series_key.names, "left", maintain_order="left")
        means = (sums["weighted"] / sums["volume"]).fill_nan(None)
        return means.fill_null(sums["plain"] / sums["rows"]).to_numpy()

    @cached_property
    def weights(self) -> Floats:
        """The mean --weight of each series, or 1 without that option."""
        if not self.rows.has_column(WEIGHT):
            return np.ones(self.series_count)
        return self.compute_series_means(WEIGHT)

    @cached_property
    def _series_table(self) -> tuple[pl.DataFrame, list[KeyColumn], KeyColumn | None]:
        series_key = build_series_key(self.grain)
        table = self.series_keys.with_columns(series_key.unpack_codes(pl.UInt32))
        attributes = collect_series_attributes(self.dataset, self.rows, self.grain)
        if attributes.keys:
            table = table.join(attributes.table, series_key.names, "left", maintain_order="left")
        return table, attributes.keys, attributes.description_key

    @property
    def attribute_keys(self) -> list[KeyColumn]:
        """The columns, besides the grain's keys, that have one value in each series."""
        return self._series_table[1]

    def get_codes(self, key: KeyColumn, option: str) -> pl.Series:
        """Return each series' code of `key`. Raises InputError for `option` if not unique."""
        table = self._series_table[0]
        if key.column not in table:
            raise InputError(
                f"{option}: '{key.name}' has several values in one series of {self.grain.name}.",
                "Use a column with one value for each series, or a finer --grain.",
            )
        return table[key.column]

    def get_labels(self, key: KeyColumn, option: str) -> pl.Series:
        """Return the labels for `get_codes`."""
        return key.labels.gather(self.get_codes(key, option)).fill_null(UNKNOWN_LABEL)

    def get_class_codes(self, result: GrainResult, leaf: Slicing) -> pl.Series:
        """Return each series' band or demand class in `result`, as `leaf` names it."""
        key_columns = result.plan.key_columns
        classes = result.series_sums.select(*key_columns, leaf.name)
        by_series = self.series_keys.join(classes, key_columns, "left", maintain_order="left")
        # A series without a class has no scored point.
        return by_series[leaf.name].fill_null(0)

    def describe_series(self, indices: Integers) -> list[Record]:
        """Return the record keys "series" and "description" for each of `indices`."""
        labels = {key.name: self.get_labels(key, "").gather(indices) for key in self.grain.keys}
        description_key = self._series_table[2]
        descriptions = [None] * len(indices)
        if description_key:
            descriptions = self.get_labels(description_key, "").gather(indices).to_list()
        keys = pl.DataFrame(labels).to_dicts() if labels else [{}] * len(indices)
        return [
            {"series": name, "description": description}
            for name, description in zip(keys, descriptions, strict=True)
        ]

    def parse_slicings(self) -> list[Slicing]:
        """Return the slicing for each --by."""
        return [
            parse_slicing(text, self.grain, self.dataset, self.settings)
            for text in self.settings.by
        ]

    def list_series_slices(
        self, result: GrainResult | None = None, option: str = "--by"
    ) -> list[Slices]:
        """Return the slice of all series, then those of each --by, with a code for each series.

        `result` supplies the bands and demand classes.
        Raises InputError for `option` if a slicing has several values in one series.
        """
        partitions = [Slices([{}], np.zeros(self.series_count, np.int64))]
        for slicing in self.parse_slicings():
            labels = {}
            for leaf in slicing.leaves:
                if result and leaf.is_series_classification:
                    codes = self.get_class_codes(result, leaf)
                    labels[leaf.name] = result.get_slice_labels(leaf, codes)
                    continue
                if leaf.key is None:
                    raise InputError(
                        f"{option} {leaf.name}: this command groups only whole series.",
                        "Name a column such as a category.",
                    )
                labels[leaf.name] = self.get_labels(leaf.key, f"{option} {slicing.name}")
            partitions.append(encode_slices(pl.DataFrame(labels)))
        return partitions

    def format_periods(self, periods: Integers) -> list[str]:
        """Return the label of each of `periods`, which may lie in the history."""
        timeline, period = self._all_actuals.timeline, self.grain.period
        indices = pl.Series(periods)
        if not period.is_native:  # Only the periods that occur in the timeline have labels.
            known_indices = period.compute_indices(timeline, timeline.period_indices)
            indices = indices.set(~indices.is_in(known_indices.implode()), None)
        return period.lookup_labels(timeline, indices).fill_null("").to_list()


def encode_slices(labels: pl.DataFrame) -> Slices:
    """Return the distinct rows of `labels` in order, and the code of each row."""
    distinct_labels = labels.unique().sort(pl.all())
    limits.validate_limit(
        limits.MAX_SLICES, distinct_labels.height, "slices", "Use a coarser --by."
    )
    codes = labels.select(pl.struct(pl.all()).rank("dense").cast(pl.Int64) - 1).to_series()
    return Slices(distinct_labels.to_dicts(), codes.to_numpy())
