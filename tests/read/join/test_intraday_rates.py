"""Intraday actuals are summed to the forecasts' periods only if the forecasts are not means."""

import random
from datetime import datetime, timedelta

import polars as pl
import pytest
from helpers import get_score, run_score

import fcaudit


def make_tables(seed):
    """Return actuals, their means by forecast period, and the number of actuals in each period."""
    generator = random.Random(seed)
    minutes, reading_count = generator.choice([(30, 2), (15, 4), (10, 6), (60, 24)])
    times = [
        datetime(2026, 1, 5) + timedelta(minutes=minutes * i) for i in range(20 * reading_count)
    ]
    actuals = pl.DataFrame({"time": times, "actual": [generator.uniform(80, 120) for _ in times]})
    means = actuals.group_by(pl.col("time").dt.truncate(f"{minutes * reading_count}m")).agg(
        forecast=pl.mean("actual")
    )
    return actuals, means, reading_count


@pytest.mark.parametrize("seed", range(8))
def test_forecast_of_the_mean_gets_a_factor_that_averages_the_actuals(seed):
    actuals, means, _ = make_tables(seed)
    forecasts = means.with_columns(pl.col("forecast") * 1.1)
    with pytest.raises(fcaudit.InputError, match="level of their mean") as exception_info:
        run_score(forecasts, actuals_from=actuals)
    mean_choice, sum_choice = exception_info.value.option_choices
    report = run_score(forecasts, actuals_from=actuals, **mean_choice)
    assert get_score(report, "forecast")["wape"] == pytest.approx(10)
    assert (
        get_score(run_score(forecasts, actuals_from=actuals, **sum_choice), "forecast")["bias"]
        < -40
    )


@pytest.mark.parametrize("seed", range(8))
def test_forecast_of_the_sum_is_scored_without_options(seed):
    actuals, means, reading_count = make_tables(seed)
    forecasts = means.with_columns(pl.col("forecast") * reading_count * 0.8)
    report = run_score(forecasts, actuals_from=actuals)
    assert get_score(report, "forecast")["wape"] == pytest.approx(20)
