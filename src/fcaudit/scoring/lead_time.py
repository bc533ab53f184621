"""Lead-time windows: the errors of one series from one origin, summed over lags 1 to L."""

from functools import cached_property, partial

import polars as pl

from fcaudit.base.errors import InputError
from fcaudit.base.formatting import format_count
from fcaudit.base.statistics import compute_normal_quantile
from fcaudit.data.columns import ACTUAL, LAG, ORIGIN, PERIOD_INDEX, WEIGHT
from fcaudit.data.labels import BLANK_LABEL, UNKNOWN_LABEL
from fcaudit.data.tables import ValidatedTable, build_composite_key
from fcaudit.engine import Aggregate, PartitionedFrame
from fcaudit.report.diagnostics import MissingLeadTimes
from fcaudit.scoring.cutoffs import compute_origin_cutoffs
from fcaudit.scoring.history.benchmarks import select_benchmarks_for_period
from fcaudit.scoring.lead_time_periods import (
    compute_period_lags,
    get_period_noun,
    resolve_lead_times,
)
from fcaudit.scoring.metrics.stock import (
    INCOMPLETE_WINDOW_COUNT,
    TESTED_WINDOW_COUNT,
    WINDOW_COUNT,
    WINDOW_VOLUME,
    get_window_column_name,
)
from fcaudit.scoring.plan import ScoringPlan
from fcaudit.scoring.points import SLICE, PointSource, build_series_key
from fcaudit.scoring.slicing import Slicing
from fcaudit.settings.settings import Settings

LEAD_TIME = "lead"
PERIOD_LAG = "period lag"  # The lag in periods, whatever the unit of LAG.
WINDOW_END = "end"  # The index of the last period in the window.
MAX_EXAMPLES = 3
# Safety stock from few windows is unreliable, so the backtest skips a series' first windows, as far
# as that leaves MIN_TESTED_WINDOWS.
MAX_WARM_UP_WINDOWS = 20
MIN_TESTED_WINDOWS = 25


def find_missing_lead_times(rows: ValidatedTable, settings: Settings) -> MissingLeadTimes | None:
    """Return the series of `rows` that have no usable `settings.lead_time`, or None if all have.

    That option must be set. Raises InputError if `rows` has no origins, or if no series has a
    usable lead time.
    """
    if not rows.origins or not rows.timeline:
        raise InputError(
            "--lead-time needs to know when each forecast was made.",
            "Name that column with --origin, or the lag's with --lag.",
        )
    lead_times = resolve_lead_times(rows, settings)
    max_lag = compute_period_lags(rows).maximum
    noun = get_period_noun(rows.timeline)
    unit_note = lead_times.conversion or f"A lead time with no unit is in {noun}s."
    hint = f"The forecasts reach {format_count(max_lag, noun)} ahead. {unit_note}"
    key = lead_times.key
    if key is None:
        if lead_times.periods[0] > max_lag:
            raise InputError(f"--lead-time {settings.lead_time} is beyond every forecast.", hint)
        return None
    columns = list(dict.fromkeys([*(id_key.column for id_key in rows.id_keys), key.column]))
    if key.column in rows.series:
        series = rows.series.select(columns)
    else:
        series = rows.frame.summarize(columns, {"rows": "len"})
    invalid_series = series.filter(lead_times.build_expression(max_lag).is_null()).sort(columns)
    examples = []
    for row in invalid_series.head(MAX_EXAMPLES).to_dicts():
        label, periods = key.labels[row[key.column]], lead_times.periods[row[key.column]]
        value = "none" if label in (BLANK_LABEL, UNKNOWN_LABEL) else label
        if lead_times.conversion and periods:
            value += f" ({format_count(periods, noun)})"
        examples.append(f"{rows.describe_row(row)} has {value}")
    if invalid_series.height == series.height:
        raise InputError(f"'{key.name}' holds no usable lead time: {examples[0]}.", hint)
    if invalid_series.is_empty():
        return None
    return MissingLeadTimes(invalid_series.height, examples, max_lag)


def _get_lag_one_column(forecast_column: str) -> str:
    return f"{forecast_column} lag 1"


class LeadTimeWindows:
    """The lead-time windows of `plan`. `points` supplies the slice codes.

    In a table of windows, each forecast column holds that model's error summed over the window.
    """

    def __init__(self, plan: ScoringPlan, points: PointSource) -> None:
        self._plan = plan
        self._points = points
        self._forecast_columns = list(
            dict.fromkeys(model.point_column for model in plan.rows.models if model.point_column)
        )

    def aggregate_by_series(self, slicing: Slicing | None) -> pl.DataFrame:
        """Return the sums that the metrics read, by series of the grain and SLICE of `slicing`."""
        plan = self._plan
        keys = list(plan.key_columns)
        if slicing:
            keys.append(SLICE)
        windows = self._build_grain_windows(slicing, keys)
        terms = {
            WINDOW_COUNT: pl.col("is_complete"),
            INCOMPLETE_WINDOW_COUNT: ~pl.col("is_complete"),
            WINDOW_VOLUME: pl.col(ACTUAL).abs(),
        }
        for column in self._forecast_columns:
            error, scaled_lag_one_error = pl.col(column), pl.col(_get_lag_one_column(column))
            model_terms = {
                "error": error,
                "absolute error": error.abs(),
                "squared": error * error,
                "by rule": scaled_lag_one_error * scaled_lag_one_error,
            }
            for name, term in model_terms.items():
                terms[get_window_column_name(column, name)] = term
        if plan.settings.service_level and plan.rows.origins:
            backtest = partial(
                _backtest_safety_stock,
                keys=keys,
                forecast_columns=self._forecast_columns,
                cutoff_periods=compute_origin_cutoffs(plan.rows),
                z_score=compute_normal_quantile(plan.settings.service_level / 100),
            )
            windows = windows.map_sorted_groups(backtest, keys, [WINDOW_END])
            terms |= {name: pl.col(name) for name in _list_backtest_columns(self._forecast_columns)}
        domain = None if slicing else plan.rows.build_key_domain(plan.grain.keys)
        return windows.select(*keys, **terms).summarize(keys, dict.fromkeys(terms, "sum"), domain)

    def _build_grain_windows(self, slicing: Slicing | None, keys: list[str]) -> PartitionedFrame:
        """Return one window for each group of `keys` and origin, with null sums if incomplete.

        The lag-1 errors are multiplied by √L, as the square-root rule does.
        """
        plan, windows = self._plan, self._input_series_windows
        if slicing and any(leaf.name == LAG for leaf in slicing.leaves):
            # A window spans several lags, so it belongs to no lag's slice.
            windows = windows.filter(pl.lit(False)).with_columns(pl.lit(0).alias(LAG))
        lead_time = pl.col(LEAD_TIME)
        sums = {
            "lead_time_count": lead_time.is_not_null().cast(pl.Int64),
            "incomplete_count": (pl.col("lag_count") != lead_time).fill_null(False).cast(pl.Int64),
            ACTUAL: pl.col(ACTUAL),
        }
        for column in self._forecast_columns:
            lag_one_column = _get_lag_one_column(column)
            sums[column] = pl.col(column)
            sums[lag_one_column] = pl.col(lag_one_column) * lead_time.sqrt().fill_null(0)
        slice_codes = {SLICE: self._points.encode_slicing(slicing)[0]} if slicing else {}
        windows = windows.select(
            *build_series_key(plan.grain).pack_codes(), ORIGIN, WINDOW_END, **slice_codes, **sums
        )
        if not plan.rows.has_functional_dependency(plan.grain.keys, plan.rows.id_keys):
            aggregates: dict[str, Aggregate] = {**dict.fromkeys(sums, "sum"), WINDOW_END: "max"}
            windows = windows.group_by([*keys, ORIGIN], aggregates)
        is_complete = (pl.col("lead_time_count") > 0) & (pl.col("incomplete_count") == 0)
        values = pl.col(
            ACTUAL, *self._forecast_columns, *map(_get_lag_one_column, self._forecast_columns)
        )
        return windows.with_columns(pl.when(is_complete).then(values), is_complete=is_complete)

    @cached_property
    def _input_series_windows(self) -> PartitionedFrame:
        """One window for each series of the input table and each origin that has a scored row."""
        plan = self._plan
        rows = select_benchmarks_for_period(plan.selection.all_rows, plan.grain.period)
        assert rows.origins is not None
        is_in_window = pl.col("is_in_window")
        is_first_period = is_in_window & (pl.col(PERIOD_LAG) == 1)

        def build_term(value: pl.Expr, condition: pl.Expr) -> pl.Expr:
            weighted_value = value * pl.col(WEIGHT) if rows.has_column(WEIGHT) else value
            return pl.when(condition).then(weighted_value).otherwise(0.0)

        sums = {
            "lag_count": is_in_window,
            "is_scored": pl.col("is_scored"),
            ACTUAL: build_term(pl.col(ACTUAL), is_in_window),
        }
        for column in self._forecast_columns:
            error = pl.col(column) - pl.col(ACTUAL)
            sums[column] = build_term(error, is_in_window)
            sums[_get_lag_one_column(column)] = build_term(error, is_first_period)
        minimums = {
            PERIOD_INDEX: pl.when("is_scored").then(PERIOD_INDEX),
            **{key.column: pl.col(key.column) for key in rows.attribute_keys},
        }
        maximums = {
            LEAD_TIME: pl.col(LEAD_TIME),
            WINDOW_END: pl.when(is_in_window).then(PERIOD_INDEX),
        }
        aggregates: dict[str, Aggregate] = {
            **dict.fromkeys(sums, "sum"),
            **dict.fromkeys(minimums, "min"),
            **dict.fromkeys(maximums, "max"),
        }
        domain = rows.build_key_domain(rows.id_keys, **{ORIGIN: (0, rows.origins.cardinality - 1)})
        series_key = build_composite_key("series", rows.id_keys)
        return (
            self._select_window_rows(rows)
            .select(*series_key.pack_codes(), ORIGIN, **sums, **minimums, **maximums)
            .group_by(domain.keys, aggregates, domain)
            .with_columns(series_key.unpack_codes(pl.UInt32))
            .select(pl.exclude(series_key.names))
            .filter(pl.col("is_scored") > 0)
            .materialize()
        )

    def _select_window_rows(self, rows: ValidatedTable) -> PartitionedFrame:
        """Add LEAD_TIME, PERIOD_LAG, "is_scored" and "is_in_window" to the `rows` with a flag."""
        assert rows.origins is not None
        settings, selection = self._plan.settings, self._plan.selection
        lag, max_lag = compute_period_lags(rows)
        lead_time = resolve_lead_times(rows, settings).build_expression(max_lag)
        is_scored = pl.lit(True) if selection.is_scored is None else selection.is_scored
        if 1 not in rows.origins.lags:
            # The newest origins have no later lag to score yet, and their windows count too.
            is_in_range = pl.col(PERIOD_INDEX).is_between(*selection.period_range)
            is_scored |= (lag == 1) & selection.is_valid & is_in_range
        is_in_window = (lag.is_between(1, pl.col(LEAD_TIME)) & selection.is_valid).fill_null(False)
        starts_window = pl.col("is_scored") & (pl.col(LAG) >= min(1, rows.origins.lags[-1]))
        return (
            rows.frame.with_columns(
                lead_time.alias(LEAD_TIME), lag.alias(PERIOD_LAG), is_scored=is_scored
            )
            .with_columns(is_in_window=is_in_window)
            .filter(pl.col("is_in_window") | starts_window)
        )


def _list_backtest_columns(forecast_columns: list[str]) -> list[str]:
    covered_columns = (get_window_column_name(column, "covered") for column in forecast_columns)
    return [TESTED_WINDOW_COUNT, *covered_columns]


def _backtest_safety_stock(
    windows: pl.DataFrame,
    keys: list[str],
    forecast_columns: list[str],
    cutoff_periods: pl.Series,
    z_score: float,
) -> pl.DataFrame:
    """Add whether each of `windows` is tested, and whether the safety stock covered its shortfall.

    The safety stock is `z_score` times the RMSE of the series' windows that had ended at the
    origin. `windows` must be sorted by `keys` and then by WINDOW_END.
    """
    complete = windows.filter("is_complete")
    if complete.is_empty():
        return windows.with_columns(
            pl.lit(False).alias(name) for name in _list_backtest_columns(forecast_columns)
        )
    series_ids = complete.select(pl.struct(keys).rle_id().cast(pl.Int64)).to_series()
    series_starts = series_ids.search_sorted(series_ids).cast(pl.Int64)
    series_stops = series_ids.search_sorted(series_ids, side="right").cast(pl.Int64)
    ended_stops = _search_within_series(
        series_ids, complete[WINDOW_END], cutoff_periods.gather(complete[ORIGIN])
    )
    window_count, ended_count = series_stops - series_starts, ended_stops - series_starts
    is_tested = ended_count >= (window_count - MIN_TESTED_WINDOWS).clip(1, MAX_WARM_UP_WINDOWS)
    cumulative_squares = complete.select(
        (pl.col(forecast_columns) ** 2).cum_sum().over(pl.lit(series_ids))
    )
    ended_squares = cumulative_squares[(ended_stops - 1).clip(0)]
    flags = {}
    for column in forecast_columns:
        safety_stock = z_score * (ended_squares[column] / ended_count).sqrt()
        is_covered = is_tested & (-complete[column] <= safety_stock)
        flags[get_window_column_name(column, "covered")] = is_covered
    flags[TESTED_WINDOW_COUNT] = is_tested
    incomplete = windows.filter(~pl.col("is_complete"))
    return pl.concat([complete.with_columns(**flags), incomplete], how="diagonal")


def _search_within_series(
    series_ids: pl.Series, window_ends: pl.Series, cutoffs: pl.Series
) -> pl.Series:
    """Return, for each of `cutoffs`, the row index after its series' last window that had ended.

    The rows must be sorted by `series_ids` and then by `window_ends`.
    """
    sorted_cutoffs, sorted_ends = cutoffs.sort(), window_ends.sort()
    min_period = min(sorted_cutoffs[0], sorted_ends[0])
    max_period = max(sorted_cutoffs[-1], sorted_ends[-1])
    # Each series gets a disjoint range of one sorted key, so one binary search serves them all.
    offsets = series_ids * (max_period - min_period + 1)
    sorted_keys: pl.Series = offsets + (window_ends - min_period)
    search_keys: pl.Series = offsets + (cutoffs - min_period)
    return sorted_keys.search_sorted(search_keys, side="right").cast(pl.Int64)
