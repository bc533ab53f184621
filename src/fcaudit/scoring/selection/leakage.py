"""Detection of leakage: forecasts that copy a changing actual far more often than by chance.

A copy is exact, or far closer than the noise of its series allows. A forecast that repeats earlier
actuals is no copy, even where it equals the actual.
"""

import math
from collections.abc import Iterator
from functools import partial
from itertools import batched
from typing import Any, NamedTuple

import polars as pl

from fcaudit.data.columns import ACTUAL, LAG, ORIGIN, PERIOD_INDEX
from fcaudit.data.origins import gather_by_origin
from fcaudit.data.tables import History, KeyColumn, ValidatedTable
from fcaudit.engine import STACK_INDEX, PartitionedFrame, iter_stacked_frames
from fcaudit.report.diagnostics import Leak
from fcaudit.scoring.selection.predictability import (
    CUTOFF,
    FORECAST,
    NOISE,
    SEASONS,
    SERIES_KEY,
    add_predictability,
    build_repetition_predicate,
    is_match,
)
from fcaudit.scoring.selection.row_selection import RowSelection

# A larger table is screened on its first and last rows, and then tested on a sample of its series.
MAX_SAMPLE_ROWS, HEAD_TAIL_ROW_COUNT = 200_000, 10_000
NON_INTEGER_MATCH_PROBABILITY = 0.02
# The matches of a leak reach all of these minimums.
MIN_MATCH_COUNT = 6
MIN_RATIO_TO_EXPECTED = 2.0
MIN_Z_SCORE = 4.0
MIN_MATCH_SHARE = 0.05
# A series of one period may be a standing order, so those series need a near-perfect match rate.
MIN_SINGLE_PERIOD_MATCH_SHARE = 0.9
# The error of a near copy is within both limits, at MIN_NEAR_MATCH_SHARE of the points or more.
MAX_NEAR_RELATIVE_ERROR = 0.02
MAX_NEAR_ERROR_TO_NOISE = 0.1
MIN_NEAR_MATCH_SHARE = 0.5
# A series is smooth if its noise is within rounding: this share of the actual, or one unit.
ROUNDING_RELATIVE_ERROR = 0.005
MIN_ROUNDING_ERROR_SHARE = 0.05
POISSON_PROBABILITY = "poisson probability"
VALUE_FREQUENCY = "value_frequency"


class Candidate(NamedTuple):
    """A `column` of the model `model_name` that may copy the actual."""

    model_name: str
    column: str


class MatchTest(NamedTuple):
    """A leak has `is_match` at `min_share` or more of the points that satisfy `is_eligible`."""

    is_eligible: pl.Expr
    is_match: pl.Expr
    min_share: float


def detect_leaks(
    selection: RowSelection, *, skip_screening: bool, history: History | None = None
) -> dict[str, Leak]:
    """Return the Leak of each model that has one in the scored rows of `selection`, by name.

    In a large table, only the models that match actuals in the first and last rows are tested,
    unless `skip_screening` is set. `history` holds earlier actuals that a forecast may repeat.
    """
    rows = selection.scored_rows
    candidates = _list_candidates(rows)
    columns = _list_sample_columns(rows, candidates)
    sampling_interval = rows.row_count // MAX_SAMPLE_ROWS + 1
    if sampling_interval > 1 and not skip_screening:
        collect = partial(_collect_head_and_tail, predicate=selection.is_scored, columns=columns)
        screening_sample = pl.concat(selection.all_rows.frame.collect_partitions(collect))
        candidates = _screen_candidates(screening_sample, candidates)
    if not candidates:
        return {}
    sample = _sample_series(rows.frame.select(columns), sampling_interval, rows.series.height)
    candidates = _screen_candidates(sample, candidates)
    if not candidates:
        return {}
    actuals = sample[SERIES_KEY, PERIOD_INDEX, ACTUAL].unique([SERIES_KEY, PERIOD_INDEX])
    points = sample.join(_describe_actuals(actuals), [SERIES_KEY, PERIOD_INDEX])
    points = points.with_columns(_build_poisson_probability())
    # Benchmarks are costly, so they are computed only if a candidate fails without them.
    candidates = list(_run_match_tests(points, candidates, has_benchmarks=False))
    if not candidates:
        return {}
    points = add_predictability(points, _add_history(actuals, history, rows))
    leaks: dict[str, Leak] = {}
    for candidate, leak in _run_match_tests(points, candidates, has_benchmarks=True).items():
        leaks.setdefault(candidate.model_name, leak)
    return leaks


def _list_candidates(rows: ValidatedTable) -> list[Candidate]:
    """Return each model's point forecast, and its most central quantile.

    Quantiles that collapse on the actual include the central one.
    """
    candidates = []
    for model in rows.models:
        if model.is_built_in:
            continue
        if model.point_column:
            candidates.append(Candidate(model.name, model.point_column))
        if model.quantile_columns:
            level = min(model.quantile_columns, key=lambda level: abs(level - 0.5))
            candidates.append(Candidate(model.name, model.quantile_columns[level]))
    return list(dict.fromkeys(candidates))


def _build_series_hash(id_keys: tuple[KeyColumn, ...]) -> pl.Expr:
    if not id_keys:
        return pl.lit(0, pl.UInt64).alias(SERIES_KEY)
    return pl.struct(pl.col(key.column).cast(pl.UInt32) for key in id_keys).hash().alias(SERIES_KEY)


def _list_sample_columns(rows: ValidatedTable, candidates: list[Candidate]) -> list[str | pl.Expr]:
    lag = origin = cutoff = pl.lit(None, pl.Int64)
    if rows.origins:
        lag, origin = pl.col(LAG), pl.col(ORIGIN)
        cutoff = gather_by_origin(rows.origins.cutoff_periods)
    return [
        pl.col(PERIOD_INDEX).cast(pl.Int64),
        ACTUAL,
        *dict.fromkeys(candidate.column for candidate in candidates),
        _build_series_hash(rows.id_keys),
        lag.alias(LAG),
        origin.alias(ORIGIN),
        cutoff.cast(pl.Int64).alias(CUTOFF),
    ]


def _add_history(
    actuals: pl.DataFrame, history: History | None, rows: ValidatedTable
) -> pl.DataFrame:
    """Return `actuals` with the recent `history` of its series, if that has the ids of `rows`."""
    if history is None:
        return actuals
    if {key.column for key in history.id_keys} != {key.column for key in rows.id_keys}:
        return actuals
    first_period = actuals.select(pl.min(PERIOD_INDEX)).item() - 2 * max(SEASONS)
    earlier_actuals = (
        history.frame.select(_build_series_hash(rows.id_keys), PERIOD_INDEX, ACTUAL)
        .filter(
            pl.col(SERIES_KEY).is_in(actuals[SERIES_KEY].unique().implode())
            & (pl.col(PERIOD_INDEX) >= first_period)
            & pl.col(ACTUAL).is_not_null()
        )
        .collect()
    )
    all_actuals = pl.concat([actuals, earlier_actuals], how="vertical_relaxed")
    return all_actuals.unique([SERIES_KEY, PERIOD_INDEX], keep="first")


def _sample_series(frame: PartitionedFrame, interval: int, series_count: int) -> pl.DataFrame:
    """Collect about one series in `interval`, or all of `frame` if that sample is empty."""
    if interval > 1:
        sample = frame.filter(pl.col(SERIES_KEY) % min(interval, series_count) == 0).collect()
        if not sample.is_empty():
            return sample
    return frame.collect()


def _collect_head_and_tail(
    partition: pl.LazyFrame, predicate: pl.Expr | None, columns: list[str | pl.Expr]
) -> pl.DataFrame:
    """Return `columns` of the first and last HEAD_TAIL_ROW_COUNT rows that satisfy `predicate`."""

    def select_rows(rows: pl.LazyFrame) -> pl.LazyFrame:
        if predicate is not None:
            rows = rows.filter(predicate)
        return rows.select(columns)

    # The tail of a filtered table takes a full scan, so the end of the partition is tried first.
    tail = select_rows(partition.tail(MAX_SAMPLE_ROWS)).tail(HEAD_TAIL_ROW_COUNT).collect()
    if tail.height < HEAD_TAIL_ROW_COUNT:
        tail = select_rows(partition).tail(HEAD_TAIL_ROW_COUNT).collect()
    # In one query plan, the head and the tail would share a full scan.
    head = select_rows(partition).head(HEAD_TAIL_ROW_COUNT).collect()
    return pl.concat([head, tail])


def _build_poisson_probability() -> pl.Expr:
    """Return the probability that a Poisson variable equals its mean, by Stirling's formula."""
    return (1 / (2 * math.pi * pl.col(ACTUAL).abs()).sqrt()).alias(POISSON_PROBABILITY)


def _count_matches(
    points: pl.DataFrame,
    candidates: list[Candidate],
    tests: list[MatchTest],
    is_excluded: pl.Expr,
) -> Iterator[tuple[Candidate, list[pl.DataFrame]]]:
    """Yield each of `candidates` with the point, match and expected counts of each test, by LAG.

    The expected count is that of a perfect forecast of independent sales, which matches each actual
    with a probability of at least VALUE_FREQUENCY. No test counts the points in `is_excluded`.
    """
    actual, forecast = pl.col(ACTUAL), pl.col(FORECAST)
    is_integer_forecast = forecast == forecast.floor()
    probability = (
        pl.when(actual == actual.floor())
        .then(pl.max_horizontal(POISSON_PROBABILITY, VALUE_FREQUENCY) * is_integer_forecast)
        .otherwise(pl.max_horizontal(NON_INTEGER_MATCH_PROBABILITY, VALUE_FREQUENCY))
    )
    terms = {}
    for index, test in enumerate(tests):
        is_counted = test.is_eligible & ~pl.col("is_excluded")
        terms[f"point_count {index}"] = is_counted
        terms[f"match_count {index}"] = is_counted & test.is_match
        terms[f"expected_count {index}"] = pl.when(is_counted).then(probability)
    names = {LAG}
    for expression in (is_excluded, actual, *terms.values()):
        names.update(expression.meta.root_names())
    shared_columns = {name: pl.col(name) for name in points.columns if name in names}
    projections = [
        shared_columns | {FORECAST: pl.col(candidate.column)} for candidate in candidates
    ]
    for stack in iter_stacked_frames(points, projections):
        counts = (
            stack.lazy()
            .with_columns(is_excluded=is_excluded | (actual == 0) | forecast.is_null())
            .select(STACK_INDEX, LAG, **terms)
            .group_by(STACK_INDEX, LAG)
            .sum()
            .sort(STACK_INDEX, LAG)
            .collect()
        )
        by_candidate = counts.partition_by(STACK_INDEX, as_dict=True, include_key=False)
        for (index,), by_lag in by_candidate.items():
            lags, *columns = by_lag.get_columns()
            yield (
                candidates[index],
                [pl.DataFrame([lags, *group]) for group in batched(columns, 3, strict=True)],
            )


def _build_error() -> pl.Expr:
    return (pl.col(FORECAST) - pl.col(ACTUAL)).abs()


def _build_near_predicate() -> pl.Expr:
    return _build_error() <= MAX_NEAR_RELATIVE_ERROR * pl.col(ACTUAL).abs()


def _screen_candidates(sample: pl.DataFrame, candidates: list[Candidate]) -> list[Candidate]:
    """Return the `candidates` with enough exact or near matches in `sample` to be tested."""
    points = sample.with_columns(_build_poisson_probability(), pl.lit(0.0).alias(VALUE_FREQUENCY))
    tests = [
        MatchTest(pl.lit(True), is_match(pl.col(FORECAST), pl.col(ACTUAL)), 0.0),
        MatchTest(pl.lit(True), _build_near_predicate(), MIN_NEAR_MATCH_SHARE),
    ]
    return [
        candidate
        for candidate, counts in _count_matches(points, candidates, tests, pl.lit(False))
        if any(map(_has_excess_matches, counts, tests, strict=True))
    ]


def _has_excess_matches(by_lag: pl.DataFrame, test: MatchTest) -> bool:
    """Return whether `by_lag` has MIN_MATCH_COUNT matches, and more than expected at some lag."""
    rows = by_lag.rows()
    return sum(row[2] for row in rows) >= MIN_MATCH_COUNT and any(
        match_count > expected_count and match_count >= test.min_share * point_count
        for _, point_count, match_count, expected_count in rows
    )


def _describe_actuals(actuals: pl.DataFrame) -> pl.DataFrame:
    """Return is_single_period, has_changed and value_frequency, by series and period."""
    actual, series_length = pl.col(ACTUAL), pl.len().over(SERIES_KEY)
    return actuals.sort(PERIOD_INDEX).select(
        SERIES_KEY,
        PERIOD_INDEX,
        is_single_period=series_length == 1,
        has_changed=(actual != actual.shift()).over(SERIES_KEY),
        # Orders in multiples of a case size repeat, and a frequent value is easily matched.
        value_frequency=pl.max_horizontal(
            (pl.len().over(SERIES_KEY, ACTUAL) - 1) / series_length,
            (pl.len().over(ACTUAL) - 1) / (actual != 0).sum(),
        ),
    )


def _build_rounding_predicate() -> pl.Expr:
    """Return whether a point's series is smooth, and the forecast misses such points by rounding.

    That forecast often equals the actual, whereas a copy has no errors of that size.
    """
    actual, forecast = pl.col(ACTUAL), pl.col(FORECAST)
    one_unit = (MAX_NEAR_RELATIVE_ERROR * actual.abs()).clip(upper_bound=1.0)
    tolerance = pl.max_horizontal(ROUNDING_RELATIVE_ERROR * actual.abs(), one_unit)
    is_smooth = pl.col(NOISE) <= tolerance
    is_rounding_error = ~is_match(forecast, actual) & (_build_error() <= tolerance)
    share = pl.when(is_smooth).then(is_rounding_error).mean().over(STACK_INDEX)
    return (is_smooth & (share >= MIN_ROUNDING_ERROR_SHARE)).fill_null(False)


def _run_match_tests(
    points: pl.DataFrame, candidates: list[Candidate], *, has_benchmarks: bool
) -> dict[Candidate, Leak]:
    """Return the Leak in `points` of each of `candidates` that has one, from its first failed test.

    `has_benchmarks` says that `points` is a result of `add_predictability`.
    """
    has_changed = can_be_near = pl.col("has_changed")
    is_exact = is_match(pl.col(FORECAST), pl.col(ACTUAL))
    is_near, is_excluded = _build_near_predicate(), pl.lit(False)
    if has_benchmarks:
        can_be_near &= pl.col(NOISE) > 0
        is_near &= _build_error() <= MAX_NEAR_ERROR_TO_NOISE * pl.col(NOISE)
        is_excluded = build_repetition_predicate() | _build_rounding_predicate()
    tests = [
        MatchTest(has_changed, is_exact, MIN_MATCH_SHARE),
        MatchTest(pl.col("is_single_period"), is_exact, MIN_SINGLE_PERIOD_MATCH_SHARE),
        MatchTest(can_be_near, is_near, MIN_NEAR_MATCH_SHARE),
    ]
    leaks: dict[Candidate, Leak] = {}
    for candidate, counts in _count_matches(points, candidates, tests, is_excluded):
        for test, by_lag in zip(tests, counts, strict=True):
            if leak := _find_leak(by_lag, test.min_share):
                leaks.setdefault(candidate, leak)
    return leaks


def _find_leak(by_lag: pl.DataFrame, min_share: float) -> Leak | None:
    """Return a Leak if the matches of `by_lag` are significant, over all lags or at one lag."""
    overall = None, *(column.sum() for column in by_lag.get_columns()[1:])
    groups: list[tuple[Any, ...]] = [overall, *(row for row in by_lag.rows() if row[0] is not None)]
    leaks = []
    for lag, point_count, match_count, expected_count in groups:
        threshold = max(
            MIN_MATCH_COUNT,
            MIN_RATIO_TO_EXPECTED * expected_count,
            expected_count + MIN_Z_SCORE * math.sqrt(expected_count),
            min_share * point_count,
        )
        if match_count >= threshold:
            leaks.append(Leak(share=100 * match_count / point_count, lag=lag))
    if not leaks:
        return None
    # The first leak is the overall one, if that is significant. Another is reported only if it
    # has at least twice the share.
    largest_leak = max(leaks, key=lambda leak: leak.share)
    return leaks[0] if 2 * leaks[0].share > largest_leak.share else largest_leak
