"""Lower confidence bounds for a sum over independent clusters, such as series or blocks of periods.

The t bound is the least value of Σ wᵢ xᵢ over the weights w in an ellipsoid around 1, where xᵢ is a
cluster's contribution. It is not monotone: a cluster far above the rest gets a negative weight, so
lowering its contribution raises the bound. The monotone bound allows no negative weight. It equals
the largest t bound over all vectors of contributions that are nowhere greater than x.
"""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import polars as pl

from fcaudit.base.statistics import ALPHA, compute_t_critical_value, replace_non_finite
from fcaudit.report.results import FLOAT_TOLERANCE

GROUP = "group"  # An integer that identifies one comparison.
CONTRIBUTION = "contribution"
SHARE = "share"  # The cluster's expected fraction of the sum. Below 1, and sums to 1 in a group.

# A few clusters can agree by chance, so at least this fraction of their variance always counts.
MIN_VARIANCE_FRACTION = 0.25
# The correction for the monotone bound diverges as the sign load approaches 1.
MAX_SIGN_LOAD = 0.9


class BoundParameters(NamedTuple):
    """The `critical_value` of one group's bound, and whether the bound `is_monotone`."""

    critical_value: float
    is_monotone: bool
    explained_variance: float = 0.0  # Subtracted from the variance. Must be 0 if `is_monotone`.


class BoundProblem(NamedTuple):
    """`clusters`, with GROUP, CONTRIBUTION and SHARE, and the `parameters` of groups to bound."""

    clusters: pl.DataFrame
    parameters: Mapping[int, BoundParameters]


class ClusterCounts(NamedTuple):
    """The number of clusters in a group: in `total`, and Kish's `effective` number."""

    total: int
    effective: float
    max_share: float

    def compute_critical_value(self, test_count: int) -> float:
        """Return the critical value of Student's t, simultaneous over `test_count` tests."""
        degrees_of_freedom = min(self.effective, self.total - 1)
        # Two significant digits let many groups share one cached quantile.
        return compute_t_critical_value(float(f"{degrees_of_freedom:.2g}"), test_count)

    def compute_sign_load(self, test_count: int) -> float:
        """Return the fraction of the evidence in the clusters' signs that `test_count` tests need.

        A monotone bound is positive if every cluster's contribution is, which has a probability of
        2^(1 − k) for k clusters. At a load of 1 or more, that alone exceeds the significance level.
        """
        return math.log2(test_count / ALPHA) / max(self.effective - 1, FLOAT_TOLERANCE)

    def compute_monotone_critical_value(self, test_count: int) -> float:
        """Return the critical value that gives a monotone bound the level of the t bound.

        The factor is fitted to simulated quantiles for 6 to 100 normal clusters and 1 to 200 tests.
        """
        load = min(self.compute_sign_load(test_count), MAX_SIGN_LOAD)
        return self.compute_critical_value(test_count) / math.pow(1 - load**3, 0.25)


def count_clusters(clusters: pl.DataFrame) -> dict[int, ClusterCounts]:
    """Return the counts for each GROUP of `clusters`, from their SHARE."""
    share = pl.col(SHARE)
    counts = clusters.group_by(GROUP).agg(
        total=pl.len(),
        effective=(1 / (share * share).sum()).round(6),
        max_share=share.max(),
    )
    return {group: ClusterCounts(*values) for group, *values in counts.rows()}


def compute_lower_bounds(problems: Sequence[BoundProblem]) -> list[dict[int, float | None]]:
    """Return, for each of `problems`, the lower bound of Σ CONTRIBUTION in each of its groups.

    A bound is None on overflow. This is an active-set method: each iteration fixes the negative
    weights at 0, and such a weight never becomes positive again.
    """
    # All problems share each query, so their groups are renumbered.
    group = pl.col(GROUP).cast(pl.Int64) * len(problems)
    clusters = pl.concat(
        problem.clusters.lazy().select(group + index, CONTRIBUTION, SHARE)
        for index, problem in enumerate(problems)
    )
    parameter_table = pl.DataFrame(
        [
            (code * len(problems) + index, *values)
            for index, problem in enumerate(problems)
            for code, values in problem.parameters.items()
        ],
        {
            GROUP: pl.Int64,
            "critical_value": pl.Float64,
            "is_monotone": pl.Boolean,
            "explained_variance": pl.Float64,
        },
        orient="row",
    )
    # A cluster with a large share pulls the estimate towards itself, so its residual is inflated.
    remainder = 1 - pl.col(SHARE)
    rows = (
        clusters.join(parameter_table.lazy(), GROUP, maintain_order="left")
        .sort(GROUP, maintain_order=True)  # Windows over a sorted key need no hashing.
        .with_columns(inflation=1 / (remainder * remainder.sqrt()), is_active=True)
        .collect()
    )
    bounds: list[dict[int, float | None]] = [{} for _ in problems]
    while rows.height:
        solution = _solve_with_active_weights(rows)
        is_negative = pl.col("is_negative")
        by_group = solution.group_by(GROUP).agg(pl.first("bound"), is_negative.any())
        for number, bound, _ in by_group.rows():
            code, index = divmod(number, len(problems))
            bounds[index][code] = replace_non_finite(bound)
        unsolved_groups = by_group.filter(is_negative)[GROUP]
        rows = (
            solution.filter(pl.col(GROUP).is_in(unsolved_groups.implode()))
            .with_columns(is_active=pl.col("is_active") & ~is_negative)
            .select(rows.columns)
        )
    return bounds


def _solve_with_active_weights(rows: pl.DataFrame) -> pl.DataFrame:
    """Add "bound" and "is_negative" to `rows`, with a weight of 0 where "is_active" is false.

    The bound is the least Σ w x subject to Σ w share = 1 and Σ (w − 1)² / inflation ≤ critical².
    """

    def sum_where(condition: pl.Expr, term: pl.Expr) -> pl.Expr:
        return pl.when(condition).then(term).otherwise(0.0).sum().over(GROUP)

    contribution, share, inflation = pl.col(CONTRIBUTION), pl.col(SHARE), pl.col("inflation")
    is_active, residual, variance = pl.col("is_active"), pl.col("residual"), pl.col("variance")
    freed_share, share_norm = pl.col("freed_share"), pl.col("share_norm")
    centre, radius = pl.col("centre"), pl.col("radius")
    squared_radius = pl.col("critical_value") ** 2 - pl.col("used") - freed_share**2 / share_norm
    net_variance = pl.max_horizontal(
        variance - pl.col("explained_variance"), MIN_VARIANCE_FRACTION * variance
    )
    step = radius * residual / variance.sqrt() - share * freed_share / share_norm
    has_variance = variance.sqrt() > FLOAT_TOLERANCE * centre.abs()
    return (
        rows.with_columns(
            share_norm=sum_where(is_active, inflation * share * share),
            projection=sum_where(is_active, inflation * share * contribution),
            active_sum=sum_where(is_active, contribution),
            freed_share=sum_where(~is_active, share),
            used=sum_where(~is_active, 1 / inflation),
        )
        .with_columns(
            centre=pl.col("projection") / share_norm, radius=squared_radius.clip(0).sqrt()
        )
        .with_columns(residual=contribution - share * centre)
        .with_columns(variance=sum_where(is_active, inflation * residual * residual))
        .with_columns(
            bound=pl.col("active_sum") + freed_share * centre - radius * net_variance.sqrt(),
            is_negative=pl.col("is_monotone")
            & is_active
            & has_variance
            & step.is_finite()
            & (inflation * step > 1),
        )
    )
