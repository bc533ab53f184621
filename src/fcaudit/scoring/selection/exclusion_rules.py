"""The reasons for which a row is excluded from scoring, and the predicates that detect them."""

import polars as pl

from fcaudit.data.columns import (
    ACTUAL,
    AFTER_FORECASTS,
    FILTERED,
    LATE_FORECAST,
    OUTSIDE_ACTUALS,
    PARTIAL_PERIOD,
    PERIOD_INDEX,
    SUPERSEDED,
    UPPER_LEVEL,
    WEIGHT,
    ZERO_SALES_PERIOD,
)
from fcaudit.data.tables import ValidatedTable
from fcaudit.settings.settings import Settings

# In report order. Rows with a reason that ExclusionRules lacks are removed while reading.
EXCLUSION_REASONS = (
    FILTERED,
    "total_row",
    UPPER_LEVEL,
    "missing_date",
    "duplicate",
    SUPERSEDED,
    LATE_FORECAST,
    "missing_actual",
    ZERO_SALES_PERIOD,
    "missing_forecast",
    "missing_weight",
    "partial_period",
)
# The hint of the error that is raised if no row is left, by the most frequent reason.
EXCLUSION_HINTS = {
    FILTERED: "Check the --where conditions.",
    "missing_date": "Check the --date column.",
    "missing_actual": "Check the --actual column, and that the actuals reach the periods forecast.",
    "missing_forecast": (
        "Models are compared on the rows that they all forecast: choose some with --forecast, or "
        "give --missing-forecast zero. Files that are parts of one model go in a directory."
    ),
    LATE_FORECAST: (
        "These were forecast after their periods ended. Check --origin or --lag, or name them "
        "with --where 'lag<0'."
    ),
    ZERO_SALES_PERIOD: "Nothing sold in these periods. Score them with --allow unsold-periods.",
    "missing_weight": "Check the --weight column.",
    "partial_period": "The actuals cover no whole period of the forecasts yet.",
}


class ExclusionRules:
    """Predicates over `rows` that decide which are scored, under the policies in `settings`.

    `predicates` has one per reason, in order of precedence. It is the literal False for a reason
    that cannot apply to `rows`.
    """

    def __init__(self, rows: ValidatedTable, settings: Settings) -> None:
        self.fills_actuals = settings.missing_actual == "zero"
        self.fills_forecasts = settings.missing_forecast == "zero"
        self.is_before_forecasts = pl.lit(False)
        if rows.first_forecast_period is not None:
            self.is_before_forecasts = pl.col(PERIOD_INDEX) < rows.first_forecast_period
        self.is_in_forecast_range = ~self.is_before_forecasts & ~rows.get_flag(AFTER_FORECASTS)
        self.has_null_forecast = ~pl.all_horizontal(model.has_forecast for model in rows.models)

        is_actual_filled = ~rows.get_flag(OUTSIDE_ACTUALS) if self.fills_actuals else pl.lit(False)
        is_forecast_filled = self.is_in_forecast_range if self.fills_forecasts else pl.lit(False)
        # A benchmark with too little history is never filled: that is not a forecast error, and
        # zeros would make the other models look better.
        has_unfilled_forecast = pl.any_horizontal(
            self.has_null_forecast & ~is_forecast_filled,
            *(~model.has_forecast for model in rows.models if model.is_built_in),
        )
        is_late = pl.lit(False)
        if rows.origins:
            is_not_history = rows.has_any_forecast | ~self.is_before_forecasts
            is_late = rows.get_flag(LATE_FORECAST) & is_not_history
        is_weight_missing = pl.col(WEIGHT).is_null() if rows.has_column(WEIGHT) else pl.lit(False)
        self.predicates = {
            FILTERED: rows.get_flag(FILTERED),
            LATE_FORECAST: is_late,
            "missing_actual": pl.col(ACTUAL).is_null() & ~is_actual_filled,
            ZERO_SALES_PERIOD: rows.get_flag(ZERO_SALES_PERIOD),
            "missing_forecast": has_unfilled_forecast | ~self.is_in_forecast_range,
            "missing_weight": is_weight_missing,
            "partial_period": rows.get_flag(PARTIAL_PERIOD),
        }
        if settings.as_of is not None:
            # A period that ends after that day is unfinished, whichever values its rows have.
            for reason in (
                "missing_actual",
                ZERO_SALES_PERIOD,
                "missing_forecast",
                "missing_weight",
            ):
                self.predicates[reason] = self.predicates.pop(reason)
        # An eligible row is one that needs a forecast.
        self.is_eligible = (
            ~self.predicates["missing_actual"]
            & self.is_in_forecast_range
            & rows.is_in_scope
            & ~rows.get_flag(ZERO_SALES_PERIOD)
        )
        self.is_scored = ~pl.any_horizontal(self.predicates.values())
        # A valid row may still be filtered, or lie outside the forecast range.
        invalid_predicates = [
            predicate
            for reason, predicate in self.predicates.items()
            if reason not in (FILTERED, "missing_forecast")
        ]
        self.is_valid = ~pl.any_horizontal(*invalid_predicates, has_unfilled_forecast)
