"""Detection of forecasts that an export overwrote with the actual of its own, closed period."""

import math
from typing import NamedTuple

import polars as pl

from fcaudit.base import formatting
from fcaudit.data.columns import ACTUAL, ORIGIN, PERIOD_INDEX
from fcaudit.data.tables import DeduplicatedTable, Model
from fcaudit.engine import Aggregate, KeyDomain, PartitionedFrame
from fcaudit.report.results import Finding
from fcaudit.scoring.selection.predictability import is_match

# Below 1, because a later export may restate some actuals.
MIN_MATCH_SHARE = 0.8
# A genuine forecast is assumed to equal at least this share of the actuals by chance.
MIN_CHANCE_MATCH_SHARE = 0.2
# The limit for a single period of one origin is lower, because a table has many of those.
MAX_LAG_PROBABILITY, MAX_PERIOD_PROBABILITY = 0.01, 1e-4
OFFSET = "periods ahead"
SINGLE_GROUP = "single group"


class Overwrite(NamedTuple):
    """A `predicate` for the rows whose forecasts were overwritten, and the `finding` on them."""

    predicate: pl.Expr
    finding: Finding


def find_overwritten_forecasts(table: DeduplicatedTable) -> Overwrite | None:
    """Return the rows of `table`, within the period of their origin, that copy the actual.

    Rows are judged by lag, and by origin and period, and never singly: without its chance matches,
    a genuine forecast would look worse. The forecasts for later periods give the rate of those.
    """
    origins = table.origins
    models = [model for model in table.models if model.point_column]
    if origins is None or not models:
        return None
    is_current = ~origins.is_after_origin & (origins.periods_ahead >= 0)
    current = _count_matches(table, models, table.frame.filter(is_current))
    # Most tables have no candidate, and then their other rows need not be read.
    is_candidate = pl.any_horizontal(
        pl.col(f"matches {index}") >= (MIN_MATCH_SHARE * pl.col(f"points {index}")).clip(1)
        for index in range(len(models))
    )
    if current.filter(is_candidate).is_empty():
        return None
    changed_rows = _select_changed_actuals(table)
    current = _count_matches(table, models, changed_rows.filter(is_current))
    later = _count_matches(table, models, changed_rows.filter(origins.is_after_origin))
    lag_counts = current.group_by(OFFSET).sum()
    offsets, cell_keys, model_names = set[int](), set[int](), []
    cell_key = pl.col(PERIOD_INDEX).cast(pl.Int64) * origins.cardinality + pl.col(ORIGIN)
    for index, model in enumerate(models):
        points, matches = pl.col(f"points {index}"), pl.col(f"matches {index}")
        point_count, match_count = later.select(points.sum(), matches.sum()).row(0)
        if not point_count:
            continue
        chance = max((match_count + 1) / (point_count + 2), MIN_CHANCE_MATCH_SHARE)
        lags = lag_counts.filter(_is_copy(matches, points, chance, MAX_LAG_PROBABILITY))
        cells = current.filter(_is_copy(matches, points, chance, MAX_PERIOD_PROBABILITY))
        if lags.height or cells.height:
            offsets.update(lags[OFFSET])
            cell_keys.update(cells.select(cell_key).to_series())
            model_names.append(model.name)
    if not model_names:
        return None
    is_at_lag = origins.periods_ahead.is_in(sorted(offsets)) & ~origins.is_after_origin
    message = (
        f"In the period of their own origin, the forecasts of {formatting.format_list(model_names)}"
        " equal the actuals, as when an export overwrites a closed period. Those rows are left out"
        " as hindsight. --allow leakage scores them."
    )
    evidence = {"models": model_names}
    finding = Finding("overwritten-forecasts", "info", None, model_names, message, evidence)
    return Overwrite(is_at_lag | cell_key.is_in(sorted(cell_keys)), finding)


def _select_changed_actuals(table: DeduplicatedTable) -> PartitionedFrame:
    """Return the rows of `table` whose actual differs from the previous one of their series.

    A naive forecast equals any other actual without hindsight. The first actual of a series is
    included unless at least half of the later ones are unchanged.
    """
    series_columns = [key.column for key in table.id_keys] or [SINGLE_GROUP]
    keys, actual = [*series_columns, PERIOD_INDEX], pl.col(ACTUAL)
    has_changed = ~is_match(actual.shift(), actual)
    usually_changes = (has_changed.mean() > 0.5).fill_null(True)
    is_included = has_changed.fill_null(usually_changes).over(series_columns, order_by=PERIOD_INDEX)

    def filter_partition(rows: pl.LazyFrame) -> pl.LazyFrame:
        actuals = rows.filter(actual.is_finite()).group_by(keys).agg(actual.max())
        return rows.join(actuals.filter(is_included), keys, "semi")

    rows = table.frame.with_columns(pl.lit(0).alias(SINGLE_GROUP))
    return rows.partition_by(series_columns).pipe(filter_partition)


def _count_matches(
    table: DeduplicatedTable, models: list[Model], rows: PartitionedFrame
) -> pl.DataFrame:
    """Return, by origin and period, the points and matches of `models` in `rows` of `table`.

    Only rows with a non-zero actual are points.
    """
    origins = table.origins
    assert origins is not None
    actual, terms = pl.col(ACTUAL), {}
    for index, model in enumerate(models):
        forecast = pl.col(str(model.point_column))
        is_point = (actual.is_finite() & (actual != 0) & forecast.is_finite()).fill_null(False)
        terms[f"points {index}"] = is_point
        terms[f"matches {index}"] = is_point & is_match(forecast, actual)
    domain = KeyDomain({PERIOD_INDEX: table.period_range, ORIGIN: (0, origins.cardinality - 1)})
    aggregates: dict[str, Aggregate] = dict.fromkeys(terms, "sum")
    rows = rows.select(PERIOD_INDEX, ORIGIN, **terms)
    counts = rows.summarize(domain.keys, aggregates, domain)
    return counts.with_columns(origins.periods_ahead.alias(OFFSET))


def _is_copy(matches: pl.Expr, points: pl.Expr, chance: float, max_probability: float) -> pl.Expr:
    """Return whether nearly all `points` are `matches`, and a match rate of `chance` is ruled out.

    The probability of as many matches, by Chernoff's bound, must be at most `max_probability`.
    """
    share = matches / points
    mismatch_term = pl.when(share < 1).then((1 - share) * ((1 - share) / (1 - chance)).log())
    divergence = share * (share / chance).log() + mismatch_term.fill_null(0.0)
    # Forecasts that are nearly always right, such as standing orders, are a little better at lag 0.
    min_share = max(MIN_MATCH_SHARE, (3 + chance) / 4)
    is_significant = points * divergence >= -math.log(max_probability)
    return (points > 0) & (share >= min_share) & is_significant
