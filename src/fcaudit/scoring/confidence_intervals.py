"""Cluster-robust confidence intervals for a ratio of sums, such as a difference in WAPE.

Clusters (series, or blocks of periods) are assumed independent, and the errors within a cluster may
have any correlation. A few clusters often hold most of the volume, so each residual is inflated by
its cluster's share, and the degrees of freedom are Kish's effective number of clusters.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import polars as pl

from fcaudit.base.statistics import compute_t_critical_value, replace_non_finite
from fcaudit.engine import STACK_INDEX, iter_stacked_frames
from fcaudit.report.results import FLOAT_TOLERANCE
from fcaudit.scoring.expressions import select_referenced_columns


class RatioEstimate(NamedTuple):
    """An estimated `value`, with its sampling `variance` and `degrees_of_freedom`."""

    value: float
    variance: float | None  # None if one cluster has the whole denominator, or on overflow.
    degrees_of_freedom: float

    def compute_confidence_interval(
        self, test_count: int = 1
    ) -> tuple[float, float] | tuple[None, None]:
        """Return the 95% interval, simultaneous over `test_count` tests.

        Returns (None, None) if the variance is unknown.
        """
        if self.variance is None:
            return None, None
        critical_value = compute_t_critical_value(self.degrees_of_freedom, test_count)
        half_width = critical_value * math.sqrt(self.variance)
        return self.value - half_width, self.value + half_width


def estimate_ratios_by_group(
    clusters: pl.DataFrame, numerator: pl.Expr, denominator: pl.Expr, group: pl.Expr
) -> dict[int, RatioEstimate]:
    """Estimate Σ `numerator` / Σ `denominator` over the rows of `clusters`, for each `group`.

    A group whose denominators sum to zero is omitted.
    """
    terms = select_referenced_columns(clusters, numerator, denominator, group).select(
        numerator=numerator, denominator=denominator, group=group
    )
    return _estimate_ratios(terms)


def estimate_ratios(
    clusters: pl.DataFrame, ratios: Sequence[tuple[pl.Expr, pl.Expr]]
) -> dict[int, RatioEstimate]:
    """Estimate each (numerator, denominator) of `ratios` over the rows of `clusters`, by its index.

    A ratio whose denominators sum to zero is omitted.
    """
    projections = [
        {"numerator": numerator, "denominator": denominator} for numerator, denominator in ratios
    ]
    estimates: dict[int, RatioEstimate] = {}
    for stack in iter_stacked_frames(clusters, projections):
        estimates |= _estimate_ratios(stack.rename({STACK_INDEX: "group"}))
    return estimates


def _estimate_ratios(terms: pl.DataFrame) -> dict[int, RatioEstimate]:
    """Return an estimate for each "group" of `terms`, from its "numerator" and "denominator"."""
    group_denominator = pl.col("denominator").sum().over("group")
    normalized = terms.select(
        "group",
        share=pl.col("denominator") / group_denominator,
        contribution=pl.col("numerator") / group_denominator,
        ratio=pl.col("numerator").sum().over("group") / group_denominator,
    )
    share = pl.col("share")
    residual = pl.col("contribution") - share * pl.col("ratio")
    estimates = (
        normalized.filter(share.is_finite())
        .group_by("group")
        .agg(
            pl.col("ratio").first(),
            variance=pl.when(share.max() <= 1 - FLOAT_TOLERANCE).then(
                (residual**2 / (1 - share) ** 1.5).sum()
            ),
            degrees_of_freedom=pl.min_horizontal(1 / (share**2).sum(), pl.len() - 1),
        )
    )
    return {
        group_code: RatioEstimate(ratio, replace_non_finite(variance), degrees_of_freedom)
        for group_code, ratio, variance, degrees_of_freedom in estimates.rows()
    }
