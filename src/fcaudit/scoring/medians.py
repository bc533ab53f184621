"""MdAPE, the only metric that is computed from individual points and not from sums."""

from collections.abc import Sequence

import polars as pl

from fcaudit.engine import PartitionedFrame
from fcaudit.scoring.plan import ScoringPlan
from fcaudit.scoring.points import SLICE


def compute_median_percentage_errors(
    points: PartitionedFrame, plan: ScoringPlan, by: Sequence[str] = (SLICE,)
) -> pl.DataFrame:
    """Return the median absolute percentage error of `points`, grouped by the columns `by`.

    The columns "median 0", "median 1" and so on follow the order of `plan.point_contexts`.
    """
    contexts = list(plan.point_contexts.values())
    percentage_errors = {
        f"median {index}": 100 * context.absolute_percentage_error
        for index, context in enumerate(contexts)
    }
    keys = list(by)
    if plan.settings.average == "series":
        keys += [column for column in plan.key_columns if column not in by]
    errors = (
        points.pipe(plan.registry.point_level.add_subexpression_columns)
        .filter(~contexts[0].is_small_actual)
        .select(*keys, **percentage_errors)
        .collect()
    )
    medians = errors.lazy().group_by(keys).median().collect(engine="in-memory")
    return medians.group_by(by).agg(pl.col(list(percentage_errors)).mean())
