"""The tables of the HTML report's index: the total, the groups and the series, with points."""

from collections.abc import Iterator, Mapping, Sequence

import polars as pl

from fcaudit.analyses.charts.attributes import (
    build_default_slicings,
    build_description,
    is_series_grouping,
)
from fcaudit.analyses.charts.entry_sums import (
    ENTRY_COLUMN,
    aggregate_by_entry_and_period,
    compute_point_wapes,
    compute_window_sums,
    round_values,
)
from fcaudit.analyses.charts.filter_conflicts import FilterConflictFinder
from fcaudit.analyses.charts.points import ChartPoints, PointSelector
from fcaudit.data.columns import ACTUAL, STOCKOUT
from fcaudit.report.chart_data import SERIES_KIND, TOTAL_KIND, SeriesTable
from fcaudit.scoring.attributes import collect_series_attributes
from fcaudit.scoring.expressions import POINT_COUNT
from fcaudit.scoring.grain import Period
from fcaudit.scoring.points import GRAIN_PERIOD, SLICE
from fcaudit.scoring.review_windows import PeriodWindow
from fcaudit.scoring.scores import GrainResult
from fcaudit.scoring.slicing import Slicing

MAX_ENTRIES = 20_000
# The numbers of actuals and forecasts in one report: for the series, and for all groups together.
MAX_SERIES_VALUES = 800_000
MAX_GROUP_VALUES = 400_000

NAME_COLUMN = "name"
DESCRIPTION_COLUMN = "description"


class SeriesTableBuilder:
    """Builds the tables of `models` in `result`, with the points from `first_period` onwards.

    The total and the groups have the sums of `summed_models`, overall and in each of `windows`.
    `budget_share` is the fraction of the report's size limits that this grain may use.
    `leading_period` is the period of the report's first grain.
    """

    def __init__(
        self,
        result: GrainResult,
        models: list[str],
        summed_models: list[str],
        windows: Mapping[str, PeriodWindow],
        first_period: int,
        budget_share: float,
        leading_period: Period,
    ) -> None:
        self._result = result
        self._plan = plan = result.plan
        self._first_period = first_period
        self._period_count = plan.period_bounds[1] - first_period + 1
        self._budget_share = budget_share
        self._windows = windows
        self._summed_model_count = len(summed_models)
        self._sums = plan.get_error_sums(summed_models)
        self._selector = PointSelector(result, models, summed_models, first_period)
        self._attributes = collect_series_attributes(plan.dataset, plan.rows, plan.grain)
        self._conflict_finder = FilterConflictFinder(
            result, self._attributes, windows, leading_period
        )

    def build_tables(self) -> list[SeriesTable]:
        """Return the table of the total, one for each grouping, and that of the series if any."""
        points = self._selector.select_series_points()
        series_sums = self._result.series_sums
        if self._attributes.keys:
            series_sums = series_sums.join(
                self._attributes.table, self._plan.key_columns, "left", maintain_order="left"
            )
        tables = [self._build_total_table(points), *self._iter_group_tables(series_sums, points)]
        if self._plan.grain.keys:
            tables.append(self._build_series_table(series_sums, points))
        return tables

    def _build_total_table(self, points: ChartPoints) -> SeriesTable:
        entries = self._result.total_sums.select(
            SLICE, POINT_COUNT, pl.lit("Total").alias(NAME_COLUMN), **self._sums
        )
        points = ChartPoints(*(frame.with_columns(pl.lit(0).alias(SLICE)) for frame in points))
        return self._build_table(TOTAL_KIND, entries, points, [SLICE], max_values=0)

    def _iter_group_tables(
        self, series_sums: pl.DataFrame, points: ChartPoints
    ) -> Iterator[SeriesTable]:
        """Yield a table for each default slicing, and then for each other one from --by."""
        result, key_columns = self._result, self._plan.key_columns
        default_slicings = build_default_slicings(self._plan, series_sums, self._attributes)
        requested_slicings = [
            slicing
            for slicing in self._plan.requested_slicings
            if slicing.name not in default_slicings and is_series_grouping(self._plan, slicing)
        ]
        table_count = len(default_slicings) + len(requested_slicings)
        max_values = MAX_GROUP_VALUES * self._budget_share / max(table_count, 1)
        for slicing in default_slicings.values():
            sliced_series = (
                series_sums.with_columns(result.points.encode_slicing(slicing)[0].alias(SLICE))
                .drop_nulls(SLICE)
                .select(*key_columns, SLICE, POINT_COUNT, **self._sums)
            )
            slice_sums = sliced_series.drop(key_columns).group_by(SLICE).sum()
            sliced_points = points.join_table(
                sliced_series.select(*key_columns, SLICE), key_columns
            )
            yield self._build_group_table(slicing, slice_sums, sliced_points, max_values)
        for slicing in requested_slicings:
            slice_sums = result.aggregate_points_by(
                slicing, [SLICE], **{POINT_COUNT: pl.col(POINT_COUNT)}, **self._sums
            )
            sliced_points = self._selector.select_sliced_points(slicing)
            yield self._build_group_table(slicing, slice_sums, sliced_points, max_values)

    def _build_group_table(
        self,
        slicing: Slicing,
        slice_sums: pl.DataFrame,
        points: ChartPoints,
        max_values: float,
    ) -> SeriesTable:
        slice_keys = self._result.decode_slices(slicing, slice_sums[SLICE])
        names = [" / ".join(slice_key.values()) for slice_key in slice_keys]
        entries = slice_sums.with_columns(pl.Series(NAME_COLUMN, names, pl.String))
        return self._build_table(slicing.name, entries, points, [SLICE], max_values, [slicing])

    def _build_series_table(self, series_sums: pl.DataFrame, points: ChartPoints) -> SeriesTable:
        key_columns = self._plan.key_columns
        slicings = list(build_default_slicings(self._plan, series_sums, self._attributes).values())
        key_labels = [key.decode_labels() for key in self._plan.grain.keys]
        entries = series_sums.lazy().select(
            *key_columns,
            POINT_COUNT,
            pl.concat_str(key_labels, separator=" / ").alias(NAME_COLUMN),
            build_description(self._attributes).alias(DESCRIPTION_COLUMN),
            *(
                self._result.points.encode_slicing(slicing)[0].alias(f"group {index}")
                for index, slicing in enumerate(slicings)
            ),
            **self._sums,
        )
        max_values = MAX_SERIES_VALUES * self._budget_share
        return self._build_table(
            SERIES_KIND, entries.collect(), points, key_columns, max_values, slicings
        )

    def _select_top_entries(
        self, entries: pl.DataFrame, max_values: float, model_count: int
    ) -> pl.DataFrame:
        """Take at least one of `entries`, alternately by volume and error, up to `max_values`."""
        ranks = (
            pl.col(column).round_sig_figs(11).rank("ordinal", descending=True)
            for column in ("volume", "absolute error 0")
        )
        point_count = pl.col(POINT_COUNT).clip(upper_bound=self._period_count)
        cumulative_value_count = point_count.cum_sum() * (1 + model_count)
        return (
            entries.sort(pl.min_horizontal(ranks), maintain_order=True)
            .head(max(int(MAX_ENTRIES * self._budget_share), 1))
            .filter((cumulative_value_count <= max_values) | (pl.int_range(pl.len()) == 0))
        )

    def _build_table(
        self,
        kind: str,
        all_entries: pl.DataFrame,
        points: ChartPoints,
        keys: list[str],
        max_values: float,
        slicings: Sequence[Slicing] = (),
    ) -> SeriesTable:
        """`slicings` has the slicing of a table of groups, or those that group a table's series."""
        is_series = kind == SERIES_KIND and DESCRIPTION_COLUMN in all_entries
        model_count = len(self._selector.forecasts) if is_series else self._summed_model_count
        entries = self._select_top_entries(all_entries.sort(keys), max_values, model_count)
        entries = entries.sort(keys).with_row_index(ENTRY_COLUMN)
        values = aggregate_by_entry_and_period(
            self._plan, points.values, entries, keys, self._selector.measure_columns
        )
        period_sums = aggregate_by_entry_and_period(
            self._plan,
            points.terms,
            entries,
            keys,
            list(self._selector.terms)[: 1 + 2 * model_count],
        )
        point_counts = entries.join(
            values[ENTRY_COLUMN].value_counts(), ENTRY_COLUMN, "left", maintain_order="left"
        )["count"]
        descriptions = [""] * entries.height
        slices, group_names, quantiles, wapes, filter_conflicts = [], {}, {}, [], {}
        if is_series:
            descriptions = entries[DESCRIPTION_COLUMN].to_list()
            for index, slicing in enumerate(slicings):
                labels = self._result.get_slice_labels(slicing, entries[f"group {index}"])
                group_names[slicing.name] = labels.to_list()
            for name, column in self._selector.quantile_columns.items():
                quantiles[name] = round_values(values[column])
        else:
            if slicings:
                slices = self._result.decode_slices(slicings[0], entries[SLICE])
            filter_conflicts = self._conflict_finder.find_conflicts(
                next(iter(slicings), None), entries[SLICE]
            )
            wapes = compute_point_wapes(values, period_sums, model_count)
        return SeriesTable(
            kind=kind,
            total_count=all_entries.height,
            names=entries[NAME_COLUMN].to_list(),
            descriptions=descriptions,
            slices=slices,
            group_names=group_names,
            window_sums=compute_window_sums(entries, period_sums, self._windows, model_count),
            point_counts=point_counts.fill_null(0).to_list(),
            period_indices=(values[GRAIN_PERIOD] - self._first_period).to_list(),
            actuals=round_values(values[ACTUAL]),
            forecasts=[round_values(values[name]) for name in self._selector.forecasts],
            stockouts=values[STOCKOUT].to_list() if STOCKOUT in values else [],
            wapes=wapes,
            quantiles=quantiles,
            filter_conflicts=filter_conflicts,
        )
