"""Backtest windows that precede the first forecast, which a gate must not take for history."""

from dataclasses import replace

import polars as pl

from fcaudit.data.columns import ACTUAL, FILTERED, LAG, PERIOD_INDEX
from fcaudit.data.tables import ValidatedTable
from fcaudit.scoring.plan import ScoringPlan
from fcaudit.workflow.assessment import build_scoring_plans


def include_blank_windows(plans: list[ScoringPlan]) -> list[ScoringPlan]:
    """Return `plans`, with the forecast range extended back to the first backtest window.

    A row is in a window if it has an actual and an origin before its period.
    """
    dataset, settings = plans[0].dataset, plans[0].settings
    # A constant --lag gives an origin to the rows of history too.
    if settings.lag is not None and settings.lag.isdigit():
        return plans
    first_period = _find_first_blank_period(dataset.rows)
    if first_period is None:
        return plans
    rows, *levels = (
        replace(table, first_forecast_period=first_period)
        for table in (dataset.rows, *dataset.hierarchy_levels)
    )
    dataset = replace(dataset, rows=rows, hierarchy_levels=levels)
    return build_scoring_plans("gate", dataset, [plan.grain for plan in plans], settings)


def _find_first_blank_period(rows: ValidatedTable) -> int | None:
    """Return the first period of a window of `rows`, if it precedes every forecast."""
    if rows.origins is None or rows.first_forecast_period is None:
        return None
    # A row at lag 0 is history, unless the table has forecasts at that lag.
    forecast_lags = rows.frame.filter(rows.has_any_forecast & (pl.col(LAG) >= 0))
    min_lag = 0 if forecast_lags.summarize([], {LAG: "min"}).item() == 0 else 1
    is_blank_window = (
        (pl.col(PERIOD_INDEX) < rows.first_forecast_period)
        & (pl.col(LAG) >= min_lag)
        & pl.col(ACTUAL).is_not_null()
        & ~rows.get_flag(FILTERED)
    )
    first_period: int | None = (
        rows.frame.filter(is_blank_window).summarize([], {PERIOD_INDEX: "min"}).item()
    )
    return first_period
