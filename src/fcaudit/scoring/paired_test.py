"""The paired test of a difference in loss, which every comparison of two forecasts uses.

The errors of one series may have any correlation over time, and one shock may affect every series.
A difference is therefore bounded twice, with series and with blocks of periods as the clusters, and
the interval spans both bounds: an intersection-union test.

The shares and critical values of a lower bound depend only on the volumes and on the first model's
loss. A greater loss of the second model, at any point, can therefore never raise it. The exception
is a comparison with so few clusters that no valid bound can be monotone.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple

import polars as pl

from fcaudit.base.statistics import compute_t_critical_value, square
from fcaudit.report.results import FLOAT_TOLERANCE
from fcaudit.scoring.cluster_bounds import CONTRIBUTION as CONTRIBUTION
from fcaudit.scoring.cluster_bounds import GROUP as GROUP
from fcaudit.scoring.cluster_bounds import SHARE as SHARE
from fcaudit.scoring.cluster_bounds import (
    BoundParameters,
    BoundProblem,
    ClusterCounts,
    compute_lower_bounds,
    count_clusters,
)

# The columns of the test's inputs.
PERIOD = "period"
DIFFERENCE = "difference"  # The first forecast's loss minus the second's.
VOLUME = "volume"  # The result is Σ DIFFERENCE / Σ VOLUME.
SCALE = "scale"  # The sum of both losses.
# Sums of products at each point. Only their totals over a comparison are read.
DIFFERENCE_SQUARED, DIFFERENCE_BY_VOLUME, VOLUME_SQUARED = "d²", "dv", "v²"
# Each model's loss in a period, at any scale. A period's difference is measured against it, so that
# error which grows with the lag is no shock.
FIRST_LOSS, SECOND_LOSS = "first loss", "second loss"

# With fewer series than this, they are taken as given, and the periods are the only evidence.
MIN_SERIES_COUNT = 5
# Fewer clusters than this all agree by chance in over 5% of cases, whatever their variance.
MIN_CLUSTER_COUNT = 6
# These two counts are for one test. Each doubling of the number of tests adds one block.
BLOCK_COUNT = 8
MIN_MONOTONE_BLOCK_COUNT = 5
# Each bound sees one source of variance, and neighbouring blocks are correlated. This factor on the
# critical values allows for both, as measured by benchmarks/significance.py.
CRITICAL_VALUE_FACTOR = 1.2
TOO_FEW_CLUSTERS = "too few series and periods"


class PairedDifference(NamedTuple):
    """A `difference` in loss, its 95% interval from `low` to `high`, and the `method` used."""

    difference: float
    low: float | None = None
    high: float | None = None
    method: str = TOO_FEW_CLUSTERS


def build_point_terms(loss: pl.Expr, baseline_loss: pl.Expr, volume: pl.Expr) -> dict[str, pl.Expr]:
    """Return the terms at each point whose sums by period `estimate_differences` takes."""
    difference = loss - baseline_loss
    return {
        DIFFERENCE: difference,
        SCALE: loss + baseline_loss,
        VOLUME: volume,
        DIFFERENCE_SQUARED: difference * difference,
        DIFFERENCE_BY_VOLUME: difference * volume,
        VOLUME_SQUARED: volume * volume,
    }


def estimate_differences(
    series_sums: pl.DataFrame, period_sums: pl.DataFrame | None, test_count: int
) -> dict[int, PairedDifference]:
    """Return Σ DIFFERENCE / Σ VOLUME for each GROUP. A group without volume is omitted.

    `series_sums` has those three columns, in a row for each group and series. `period_sums` has
    GROUP, PERIOD and the sums of `build_point_terms`, or is None if there are no periods. The
    intervals are simultaneous over `test_count` tests.
    """
    volume = pl.col(VOLUME).sum().over(GROUP)
    contribution = (pl.col(DIFFERENCE) / volume).alias(CONTRIBUTION)
    series = series_sums.select(GROUP, contribution, (pl.col(VOLUME) / volume).alias(SHARE))
    series = series.filter(pl.col(SHARE).is_finite())
    if period_sums is None:
        return compare_clusters(series, None, test_count)
    point_variances = {}
    for sums in period_sums.drop(PERIOD).group_by(GROUP).sum().iter_rows(named=True):
        if sums[VOLUME]:
            ratio = sums[DIFFERENCE] / sums[VOLUME]
            residuals = sums[DIFFERENCE_SQUARED] - 2 * ratio * sums[DIFFERENCE_BY_VOLUME]
            residuals += square(ratio) * sums[VOLUME_SQUARED]
            if math.isfinite(residuals):
                point_variances[sums[GROUP]] = max(residuals, 0.0) / sums[VOLUME] / sums[VOLUME]
    scale, difference = pl.col(SCALE), pl.col(DIFFERENCE)
    losses = {
        name: pl.when(loss > FLOAT_TOLERANCE * scale).then(loss).otherwise(0.0)
        for name, loss in ((FIRST_LOSS, scale + difference), (SECOND_LOSS, scale - difference))
    }
    periods = period_sums.select(GROUP, PERIOD, contribution, **losses)
    return compare_clusters(series, periods, test_count, point_variances)


def compare_clusters(
    series: pl.DataFrame,
    periods: pl.DataFrame | None,
    test_count: int,
    point_variances: Mapping[int, float] | None = None,
) -> dict[int, PairedDifference]:
    """Return Σ CONTRIBUTION for each GROUP of `series`, with an interval for `test_count` tests.

    `series` also has SHARE. `periods` splits the same sum by PERIOD, and also has FIRST_LOSS and
    SECOND_LOSS. `point_variances` has each group's variance if its points were independent.
    """
    differences = dict(series.group_by(GROUP).agg(pl.sum(CONTRIBUTION)).rows())
    series_counts = count_clusters(series)
    period_counts: dict[int, int] = {}
    if periods is not None:
        period_counts = dict(periods.group_by(GROUP).len().rows())
    series_groups, block_groups = set(), set()
    for group, counts in series_counts.items():
        period_count = period_counts.get(group, 0)
        if max(counts.total, period_count) < MIN_CLUSTER_COUNT:
            continue
        if period_count > 1:
            block_groups.add(group)
        has_enough_series = counts.total >= MIN_SERIES_COUNT or period_count <= 1
        if has_enough_series and counts.max_share <= 1 - FLOAT_TOLERANCE:
            series_groups.add(group)

    series_parameters = {
        group: _choose_series_parameters(
            series_counts[group], period_counts.get(group, 0), test_count
        )
        for group in series_groups
    }
    negated = -pl.col(CONTRIBUTION)
    # The upper bound of a difference is minus the lower bound of its negation.
    lower_problems = [BoundProblem(series, series_parameters)]
    upper_problems = [BoundProblem(series.with_columns(negated), series_parameters)]
    if periods is not None and block_groups:
        blocks = _sum_by_block(periods.filter(pl.col(GROUP).is_in(block_groups)), test_count)
        # The bound by series covers the points' own variance.
        explained = {group: (point_variances or {}).get(group, 0.0) for group in series_groups}
        lower_problems.append(_plan_block_bounds(blocks, FIRST_LOSS, test_count, explained))
        negated_blocks = blocks.with_columns(negated)
        upper_problems.append(
            _plan_block_bounds(negated_blocks, SECOND_LOSS, test_count, explained)
        )
    bounds = compute_lower_bounds([*lower_problems, *upper_problems])
    lower_bounds, upper_bounds = bounds[: len(lower_problems)], bounds[len(lower_problems) :]

    results = {}
    for group, difference in differences.items():
        low = _find_least_bound(lower_bounds, group)
        negated_high = _find_least_bound(upper_bounds, group)
        if low is None or negated_high is None:
            results[group] = PairedDifference(difference)
            continue
        method = "series and periods"
        if group not in block_groups:
            method = "series"
        elif group not in series_groups:
            method = "blocks of periods"
        low, high = min(low, difference), max(0.0 - negated_high, difference)
        results[group] = PairedDifference(difference, low, high, method)
    return results


def _find_least_bound(bounds: list[dict[int, float | None]], group: int) -> float | None:
    """Return the least of the `bounds` that `group` has, or None if it has none or one is None."""
    values = [by_group[group] for by_group in bounds if group in by_group]
    if None in values:
        return None
    return min((value for value in values if value is not None), default=None)


def _count_extra_blocks(test_count: int) -> int:
    return math.ceil(math.log2(max(test_count, 1)))


def _allows_monotone_bound(block_count: int, test_count: int) -> bool:
    """Return whether `block_count` blocks all agree by chance in at most 1 of 16 reports."""
    return block_count >= MIN_MONOTONE_BLOCK_COUNT + _count_extra_blocks(test_count)


def _choose_series_parameters(
    counts: ClusterCounts, period_count: int, test_count: int
) -> BoundParameters:
    """Return a monotone bound's parameters, unless both series and periods are too few for one."""
    if counts.compute_sign_load(test_count) < 1 or _allows_monotone_bound(period_count, test_count):
        critical_value = counts.compute_monotone_critical_value(test_count)
        return BoundParameters(CRITICAL_VALUE_FACTOR * critical_value, is_monotone=True)
    critical_value = counts.compute_critical_value(test_count)
    return BoundParameters(CRITICAL_VALUE_FACTOR * critical_value, is_monotone=False)


def _choose_block_parameters(
    counts: ClusterCounts, test_count: int, explained_variance: float
) -> BoundParameters:
    """Return a monotone bound's parameters, unless the blocks are too few for one."""
    if not _allows_monotone_bound(counts.total, test_count):
        if counts.total >= MIN_MONOTONE_BLOCK_COUNT:
            explained_variance = 0.0
        critical_value = CRITICAL_VALUE_FACTOR * counts.compute_critical_value(test_count)
        return BoundParameters(critical_value, False, explained_variance)
    critical_value = counts.compute_monotone_critical_value(test_count)
    if counts.compute_sign_load(test_count) >= 1:
        # A few blocks hold most of the loss, so in effect every block must show the difference.
        critical_value = max(critical_value, compute_t_critical_value(1, test_count))
    return BoundParameters(CRITICAL_VALUE_FACTOR * critical_value, is_monotone=True)


def _sum_by_block(periods: pl.DataFrame, test_count: int) -> pl.DataFrame:
    """Return the sums of `periods` for each GROUP and block of consecutive PERIOD values."""
    period_count = pl.len().over(GROUP).cast(pl.Int64)
    period_rank = pl.col(PERIOD).rank("ordinal").over(GROUP).cast(pl.Int64) - 1
    block_count = BLOCK_COUNT + _count_extra_blocks(test_count)
    return (
        periods.with_columns(block=period_rank * block_count // period_count)
        .group_by(GROUP, "block")
        .agg(pl.sum(CONTRIBUTION, FIRST_LOSS, SECOND_LOSS))
    )


def _plan_block_bounds(
    blocks: pl.DataFrame, loss_column: str, test_count: int, explained: Mapping[int, float]
) -> BoundProblem:
    """Return the problem of a lower bound for `blocks`, with shares from `loss_column`.

    The shares are equal if too few blocks have a loss. `explained` has the variance of each group
    that another bound covers.
    """
    share = pl.col(loss_column) / pl.col(loss_column).sum().over(GROUP)
    block_count = pl.len().over(GROUP)
    positive_count = (share.is_finite() & (share > FLOAT_TOLERANCE)).sum().over(GROUP)
    required_count = MIN_MONOTONE_BLOCK_COUNT + _count_extra_blocks(test_count)
    has_shares = positive_count >= block_count.clip(upper_bound=required_count)
    clusters = blocks.select(
        GROUP, CONTRIBUTION, pl.when(has_shares).then(share).otherwise(1 / block_count).alias(SHARE)
    )
    parameters = {
        group: _choose_block_parameters(counts, test_count, explained.get(group, 0.0))
        for group, counts in count_clusters(clusters).items()
    }
    return BoundProblem(clusters, parameters)
