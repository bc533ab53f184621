"""The last invariant of schema inference: a guessed reading must give a plausible result."""

from collections.abc import Mapping, Sequence

from fcaudit.base.errors import InputError, format_quoted_names
from fcaudit.report.results import Report

# A forecast is absurd if its total differs from the actuals' by this factor.
MAX_TOTAL_RATIO = 10
MIN_SINGLE_POINT_SERIES = 8


def validate_plausible_result(report: Report, guessed_roles: Mapping[str, Sequence[str]]) -> None:
    """Raise InputError if `report` is absurd, and a column in `guessed_roles` can be the cause.

    `guessed_roles` has the names of the columns by role: "actual", "forecast" and "id".
    """
    actuals, forecasts, ids = (guessed_roles[role] for role in ("actual", "forecast", "id"))
    scores = [
        score
        for score in report.scores
        if not score.slice and score.grain == report.grains[0].grain
        if score.model not in report.columns.benchmarks
    ]
    path = report.inputs[0].path
    ratios = [
        abs(score.forecast_total / score.actual_total)
        for score in scores
        if score.forecast_total is not None and score.actual_total
        if abs(score.actual_total) > score.volume / 2  # Values of both signs cancel out.
    ]
    is_absurd = not any(1 / MAX_TOTAL_RATIO < ratio < MAX_TOTAL_RATIO for ratio in ratios)
    if ratios and is_absurd and (actuals or {score.model for score in scores} <= set(forecasts)):
        raise InputError(
            f"{path}: the totals of {format_quoted_names(score.model for score in scores)} and "
            f"'{report.columns.actual}' differ tenfold or more, so they may not be a forecast and "
            "its actual.",
            "Name both columns, with --actual and --forecast.",
        )
    if not ids or not scores:
        return
    score, span = scores[0], report.span
    is_dated = span is not None and span.first != span.last
    has_single_points = report.rows.scored == score.series >= MIN_SINGLE_POINT_SERIES
    has_only_zeros = score.volume == 0 and "missing_forecast" in report.rows.excluded
    if (is_dated and has_single_points) or has_only_zeros:
        outcome = "only zero actuals are scored" if has_only_zeros else "each series has one point"
        raise InputError(
            f"{path}: with {format_quoted_names(ids)} among the ids, {outcome}.",
            "List the columns that name a series with --id.",
            [{"id": report.columns.ids}],
        )
