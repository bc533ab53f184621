"""The arithmetic that confirms a proposed parent: a comparison with the sum of its children."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from fcaudit.engine import PartitionedFrame

SERIES = "series index"
GROUP = "group index"  # A set of children. Several proposals can share one.
PROPOSAL = "proposal index"
VALUE = "compared value"

RELATIVE_TOLERANCE = 5e-3
# The rounding error allowed at a point, in units of the last digit, is this times √(terms).
ROUNDING_ERROR_FACTOR = 0.6
MAX_ROUNDING_TOLERANCE = 0.05  # Relative. Without it, any small integers would match.
MIN_CONCLUSIVE_POINTS = 3
MIN_COVERED_FRACTION = 0.9

# Predicates on the result of `SeriesValues.compare_sums`.
IS_MATCH = (pl.col("volume") > 0) & (pl.col("difference") <= pl.col("tolerance"))
# The parent is not clearly below its children, as when some of them are missing from the table.
COVERS_CHILDREN = pl.col("volume") >= MIN_COVERED_FRACTION * pl.col("child_volume")
HAS_MANY_POINTS = pl.col("point_count") >= MIN_CONCLUSIVE_POINTS


@dataclass(frozen=True)
class SeriesValues:
    """A `frame` with SERIES, VALUE and the non-null `point_columns`, such as the period."""

    frame: PartitionedFrame
    point_columns: Sequence[str]

    @cached_property
    def rounding_unit(self) -> float:
        """The last digit to which every value may have been rounded: 1, 0.1, 0.01 or 0."""
        value = pl.col(VALUE)
        residuals = {str(digits): (value - value.round(digits)).abs() for digits in range(3)}
        maxima = self.frame.select(**residuals).summarize([], dict.fromkeys(residuals, "max"))
        for digits, residual in enumerate(maxima.row(0)):
            if not residual or residual < 1e-9:
                return 10.0**-digits
        return 0.0

    def compare_sums(
        self, parents: pl.DataFrame, children: pl.DataFrame, multiple: int = 1
    ) -> pl.DataFrame:
        """Return one row for each PROPOSAL in `parents` whose GROUP has a series in `children`.

        `parents` has SERIES, PROPOSAL and GROUP, and `children` has SERIES and GROUP. The series of
        one proposal are summed, and multiplied by `multiple`. `child_count` counts series. The
        other columns are sums over the points at which both sides have a value: `volume`,
        `child_volume`, `largest_child`, `difference`, `tolerance` and `point_count`.
        """
        parents = parents.select(SERIES, PROPOSAL, GROUP).join(children, GROUP, "semi")
        children = children.select(SERIES, GROUP).join(parents, GROUP, "semi")
        child_counts = children.group_by(GROUP).agg(child_count=pl.len())
        proposals = parents.select(PROPOSAL, GROUP).unique().join(child_counts, GROUP)
        keys = [GROUP, *self.point_columns]
        parent_sums = self._join_series(parents).group_by([PROPOSAL, *keys], {VALUE: "sum"})
        child_sums = (
            self._join_series(children)
            .with_columns(child_sum=pl.col(VALUE), largest_child=pl.col(VALUE))
            .group_by(keys, {"child_sum": "sum", "largest_child": "max", "term_count": "len"})
        )
        parent, child_sum = multiple * pl.col(VALUE), pl.col("child_sum")
        sums = (
            parent_sums.collect()
            .join(child_sums.collect(), keys)
            .group_by(PROPOSAL)
            .agg(
                volume=parent.abs().sum(),
                child_volume=child_sum.abs().sum(),
                largest_child=pl.col("largest_child").sum(),
                difference=(parent - child_sum).abs().sum(),
                tolerance=(pl.col("term_count") + 1).sqrt().sum(),
                point_count=(parent != 0).sum(),
            )
        )
        volume = pl.col("volume")
        rounding_error = ROUNDING_ERROR_FACTOR * self.rounding_unit * pl.col("tolerance")
        tolerance = rounding_error.clip(
            RELATIVE_TOLERANCE * volume, MAX_ROUNDING_TOLERANCE * volume
        )
        return proposals.join(sums.with_columns(tolerance=tolerance), PROPOSAL, "left").fill_null(0)

    def _join_series(self, series: pl.DataFrame) -> PartitionedFrame:
        """Return the rows that have a value, once for each row of `series` with their SERIES."""
        rows = self.frame.filter(pl.col(VALUE).is_finite())
        if series.is_empty():
            rows = rows.sample_head(0)
        return rows.pipe(lambda partition: partition.join(series.lazy(), SERIES))


def build_confirmation_predicate(is_match: pl.Expr = IS_MATCH) -> pl.Expr:
    """Return a predicate for the comparisons, all of one kind, that coincidence cannot explain.

    `is_match` confirms a parent of several children, on several points or if most parents match.
    If most parents match, so do those with one child, with missing children or with no sales.
    """
    has_volume = pl.col("volume") > 0
    is_sum = is_match & (pl.col("child_count") > 1)
    is_majority = is_sum.any() & (2 * is_match.sum() > has_volume.sum())
    is_mostly_sums = is_sum.any() & (2 * is_match.sum() >= has_volume.sum())
    return (
        (is_sum & HAS_MANY_POINTS) | (is_mostly_sums & is_match) | (is_majority & COVERS_CHILDREN)
    )
