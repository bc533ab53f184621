"""Detection of a forecast that is a nearly constant multiple of the actuals."""

from functools import partial

import polars as pl

from fcaudit.report.results import FLOAT_TOLERANCE
from fcaudit.scoring.scores import GrainResult

MIN_UNIT_RATIO = 3
MIN_POINTS = 4
# The ratio is nearly constant if the rescaled forecast has at most this Σ|e| / Σ|y| over the
# points, or over the totals of several series, in which the noise of sparse demand cancels out.
MAX_POINT_ERROR = 0.35
MAX_SERIES_ERROR = 0.25
MIN_SERIES = 5


def estimate_unit_factor(result: GrainResult, model: str, total_error: float) -> float | None:
    """Return Σy / Σf if `model` is in another unit than the actuals of `result`, or else None.

    `total_error` is the model's Σe. The points are read only if the totals differ threefold.
    """
    overall = result.scores[0]
    actual_total = overall.actual_total
    # The total of actuals of both signs is too near zero to give a ratio.
    if overall.points < MIN_POINTS or not actual_total or abs(actual_total) <= overall.volume / 2:
        return None
    ratio = (actual_total + total_error) / actual_total
    if ratio <= FLOAT_TOLERANCE or max(ratio, 1 / ratio) < MIN_UNIT_RATIO - FLOAT_TOLERANCE:
        return None
    plan = result.plan
    context = plan.point_contexts[model]
    residual = context.forecast / ratio - context.actual
    columns = {name: pl.col(name) for name in plan.key_columns}
    columns |= {"residual": residual, "absolute residual": residual.abs()}
    sums = (
        result.points.build_frame()
        .pipe(partial(plan.registry.point_level.select_columns, columns=columns))
        .summarize(plan.key_columns, {"residual": "sum", "absolute residual": "sum"})
    )
    point_error = float(sums["absolute residual"].sum()) / overall.volume
    series_error = float(sums["residual"].abs().sum()) / overall.volume
    is_constant_by_series = sums.height >= MIN_SERIES and series_error <= MAX_SERIES_ERROR
    if point_error <= MAX_POINT_ERROR or is_constant_by_series:
        return 1 / ratio
    return None
