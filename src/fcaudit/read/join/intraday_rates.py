"""Detection of intraday actuals that are rates, such as megawatts, which must not be summed."""

import polars as pl

from fcaudit.base.errors import InputError
from fcaudit.data.columns import ACTUAL, PARTIAL_PERIOD
from fcaudit.data.tables import DeduplicatedTable, ValidatedTable
from fcaudit.data.timeline import INTRADAY_UNITS
from fcaudit.settings.settings import Settings

# The forecasts match the mean of the actuals if their totals differ by at most this factor.
MAX_LEVEL_RATIO = 1.4


def validate_actuals_summable(
    joined: DeduplicatedTable, actuals: ValidatedTable, settings: Settings
) -> None:
    """Raise InputError if the forecasts in `joined` match the mean of `actuals`, not their sum.

    This applies if several intraday `actuals` fall in one period, and `settings` has no factor.
    """
    timeline, actual_timeline = joined.timeline, actuals.timeline
    if timeline is None or actual_timeline is None or actual_timeline.period not in INTRADAY_UNITS:
        return
    if settings.actual_factor is not None or settings.forecast_factor is not None:
        return
    reading_count = round((timeline.days_per_period or 0) / (actual_timeline.days_per_period or 1))
    columns = [model.point_column for model in joined.models if model.point_column]
    if reading_count < 2 or not columns:
        return
    forecast, actual = pl.mean_horizontal(pl.col(columns).abs()), pl.col(ACTUAL).abs()
    pairs = joined.frame.filter(~pl.col(PARTIAL_PERIOD) & forecast.is_finite() & actual.is_finite())
    sums = pairs.select(forecast=forecast, mean=actual / reading_count).summarize(
        [], {"forecast": "sum", "mean": "sum"}
    )
    smaller, larger = sorted(sums.row(0))
    if 0 < larger <= MAX_LEVEL_RATIO * smaller:
        mean_factor = f"{1 / reading_count:.10g}"
        raise InputError(
            f"{actuals.name} has {reading_count} actuals in each period of {joined.name}, and the "
            "forecasts are at the level of their mean, not of their sum.",
            f"To average a rate such as power or temperature, give --actual-factor {mean_factor}. "
            "To sum the actuals, give --actual-factor 1.",
            [{"actual_factor": mean_factor}, {"actual_factor": "1"}],
        )
