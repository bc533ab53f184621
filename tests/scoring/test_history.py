"""Scales, bands and benchmarks, which are computed from the history."""

import math
import random
from datetime import timedelta
from statistics import fmean

import oracle
import polars as pl
import pytest
from helpers import (
    SHARED_DIRECTORY,
    assert_reports_equal,
    capture_input_error,
    get_score,
    make_sales_table,
    make_week_dates,
    make_weekly_series,
    requires_shared_cases,
    run_score,
)
from hypothesis import given
from hypothesis import strategies as st


def test_rows_before_first_forecast_are_used_as_history():
    report = run_score(make_weekly_series([10, 14, 12, 20], f=[None, None, None, 14]))
    assert get_score(report)["mase"] == 2
    assert (report["rows"]["before_forecasts"], report["coverage"]["f"]["rows"]) == (3, 100)


@pytest.mark.parametrize("lags", [[1, 2, 3], [None, 2]])
@pytest.mark.parametrize(
    "options",
    [
        {"grain": "sku-week", "benchmark": "mean", "by": "demand_class"},
        {"grain": "category-day", "missing_actual": "zero", "weight": "price"},
    ],
)
def test_history_repeated_at_several_lags_is_counted_once(lags, options):
    table = make_sales_table(1, day_count=56)
    is_history = pl.col("date") < make_week_dates(6)[-1]
    history_rows = table.filter(is_history).with_columns(pl.when(False).then(pl.col("a", "b")))
    forecast_lags = pl.DataFrame({"lag": lags}).drop_nulls()
    forecast_rows = table.filter(~is_history).join(forecast_lags, how="cross")

    def score_with_history_lags(history_lags):
        lag_table = pl.DataFrame({"lag": history_lags}, {"lag": pl.Int64})
        history = history_rows.join(lag_table, how="cross")
        return run_score(pl.concat([history, forecast_rows]), **options)

    assert_reports_equal(score_with_history_lags(lags), score_with_history_lags([None]), ["scores"])


def test_history_gaps_are_filled_with_zero_from_first_row_of_each_series():
    history = pl.read_csv(b"sku,period,actual\nb,4,6\na,1,2\nb,2,3\na,3,8\n")
    table = "sku,period,actual,f\na,5,10,4\nb,5,10,1\n"
    report = run_score(table, history=history, missing_actual="zero", by="sku")
    assert get_score(report, sku="a")["mase"] == pytest.approx(6 / fmean([2, 8, 8]))
    assert get_score(report, sku="b")["mase"] == pytest.approx(9 / fmean([3, 6]))


def test_scale_uses_only_actuals_observed_at_each_origin():
    history = make_weekly_series([0, 2, 4, 104, 106])
    weeks = make_week_dates(5)
    table = pl.DataFrame({"cutoff": weeks[2:4], "week": weeks[3:], "actual": [104, 106], "f": 100})
    assert get_score(run_score(table, history=history))["mase"] == pytest.approx(
        (4 / 2 + 6 / (104 / 3)) / 2
    )


def test_history_overlapping_forecast_periods_is_excluded_from_scale():
    table = make_weekly_series([1, 3, 5, 500, 900], f=[None, None, None, 498, 898])
    assert get_score(run_score(table.drop_nulls(), history=table.drop("f")))["mase"] == 1


def test_constant_history_makes_mase_undefined():
    score = get_score(run_score(make_weekly_series([5, 5, 5, 9], f=[None, None, None, 8])))
    assert score["mase"] is None
    assert "flat" in score["undefined"]["mase"]


def test_bands_are_assigned_from_history_volume():
    history = pl.DataFrame({"sku": ["p", "q"], "week": make_week_dates(1) * 2, "actual": [99, 1]})
    table = pl.DataFrame(
        {"sku": ["p", "q", "r"], "week": make_week_dates(1, 1) * 3, "actual": [1, 50, 7], "f": 1}
    )
    report = run_score(table, history=history, forecast="f")
    assert [get_score(report, band=band)["volume"] for band in ("A", "C", "new")] == [1, 50, 7]


def test_history_with_no_shared_series_raises_input_error():
    table = make_weekly_series([1, 2], f=[1, 2])
    assert "shares no series" in capture_input_error(
        table.with_columns(sku=pl.lit("a")), history=table.drop("f").with_columns(sku=pl.lit("b"))
    )


def compute_expected_benchmarks(actuals, target, origin, season):
    """Return each benchmark's forecast of `target` at `origin`, or None if any has no value."""
    observed = {period: actual for period, actual in actuals.items() if period <= origin}
    seasonal_period = target - season * math.ceil((target - origin) / season)
    if seasonal_period not in observed:
        return None
    return {
        "naive": observed[max(observed)],
        "mean": fmean(observed.values()),
        "seasonal-naive": observed[seasonal_period],
    }


@given(
    st.integers(0, 999),
    st.sampled_from([1, 0.8, 0.2]),
    st.sampled_from(["rolling", "fixed", "origins"]),
)
def test_benchmarks_use_only_actuals_observed_at_origin(seed, density, kind):
    rng, weeks, season = random.Random(seed), make_week_dates(90), 3
    periods = [period for period in range(90) if 66 <= period < 76 or rng.random() < density]
    actuals = {sku: {period: rng.randint(1, 50) for period in periods} for sku in "pqr"}
    points = [(sku, period) for sku in actuals for period in periods]
    rng.shuffle(points)
    history = pl.DataFrame(
        [
            {"sku": sku, "week": weeks[period], "actual": actuals[sku][period]}
            for sku, period in points
            if period < 70
        ]
    )
    test_points = [(sku, period) for sku, period in points if period >= 70]
    forecast_keys = {
        "rolling": [(sku, period, period - 1) for sku, period in points],
        "fixed": [(sku, period, 69) for sku, period in test_points],
        "origins": [(sku, period, period - lag) for sku, period in test_points for lag in (1, 4)],
    }[kind]
    table = pl.DataFrame(
        [
            {
                "sku": sku,
                "week": weeks[period],
                "cutoff": weeks[0] + timedelta(weeks=origin),
                "actual": actuals[sku][period],
                "f": 1,
            }
            for sku, period, origin in forecast_keys
        ]
    )
    report = run_score(
        table if kind == "origins" else table.drop("cutoff"),
        forecast="f",
        history=None if kind == "rolling" else history,
        benchmark=["naive", "mean", "seasonal-naive", "zero"],
        season=season,
    )
    expected_points = []
    for sku, period, origin in forecast_keys:
        if forecasts := compute_expected_benchmarks(actuals[sku], period, origin, season):
            expected_points.append((actuals[sku][period], forecasts))
    assert report["rows"]["scored"] == len(expected_points)
    assert get_score(report, "zero")["wape"] == 100
    for name in ("naive", "mean", "seasonal-naive"):
        expected_mae = fmean(abs(forecasts[name] - actual) for actual, forecasts in expected_points)
        assert get_score(report, name)["mae"] == pytest.approx(expected_mae)


@pytest.mark.parametrize(
    "grains", [["sku-month"], ["sku-week", "sku-month"], ["sku-month", "sku-week"]]
)
def test_benchmark_forecasts_whole_periods_of_grain(grains):
    table = make_sales_table(1, sku_count=2, day_count=120, day_offset=-4)
    report = run_score(table, grain=grains, benchmark=["naive", "mean"])
    points = oracle.aggregate_points(table.to_dicts(), "sku-month", ["actual"])
    monthly_actuals = [
        [point.y for point in series] for series in oracle.group_by_series(points).values()
    ]
    for name, forecast in (("naive", lambda history: history[-1]), ("mean", fmean)):
        absolute_errors = [
            abs(forecast(actuals[:month]) - actuals[month])
            for actuals in monthly_actuals
            for month in range(1, 4)
        ]
        assert get_score(report, name, "sku-month")["mae"] == pytest.approx(fmean(absolute_errors))


def test_benchmark_uses_actuals_of_filtered_rows():
    rows = [
        {"week": origin + lag, "origin": origin, "actual": 10 * (origin + lag), "f": 1}
        for origin in (0, 3, 6)
        for lag in (1, 2, 3)
    ]
    report = run_score(pl.DataFrame(rows), forecast="f", benchmark="naive", where="lag=1")
    assert get_score(report, "naive")["mae"] == 10


@requires_shared_cases
def test_theta_on_m3_has_published_mase():
    directory = SHARED_DIRECTORY / "real" / "m3"
    report = run_score(
        directory / "forecasts.parquet",
        history=directory / "history.parquet",
        forecast="THETA",
        season="season",
        average="series",
    )
    assert (get_score(report)["series"], round(get_score(report)["mase"], 2)) == (3003, 1.39)
