"""The gate does not pass on a metric that skips large forecasts for unsold series."""

import random

import polars as pl
import pytest
from helpers import capture_input_error, run_gate

LENIENT_CHECKS = [
    ("wape<=500%", "series"),
    ("abs(bias)<=500%", "series"),
    ("accuracy>=0%", "series"),
    ("wape[desk=*]<=500%", "series"),
    ("mape[period=*]<=500%", "pooled"),
    ("mape<=500%", "pooled"),
    ("mdape<=500%", "pooled"),
]


def make_table(unsold_forecast, sold_count=10, unsold_count=2, period_count=6):
    """Return series that sell 100 and are forecast at 110, and series that sell nothing."""
    rows = [
        (f"p{index}", "ab"[index % 2], f"2026-{month:02}", *values)
        for index, values in enumerate(
            [(100, 110.0)] * sold_count + [(0, float(unsold_forecast))] * unsold_count
        )
        for month in range(1, period_count + 1)
    ]
    return pl.DataFrame(rows, ["sku", "desk", "month", "actual", "forecast"], orient="row")


def list_failures(table, *checks, **options):
    return [check for check in run_gate(table, *checks, **options)["checks"] if not check["passed"]]


@pytest.mark.parametrize("seed", range(len(LENIENT_CHECKS)))
def test_large_forecast_for_unsold_series_fails_and_small_one_passes(seed):
    rng, (check, average) = random.Random(seed), LENIENT_CHECKS[seed]
    shape = rng.randint(5, 30), rng.randint(1, 5), rng.randint(1, 12)
    assert not list_failures(make_table(rng.uniform(0, 3), *shape), check, average=average)
    (failure,) = list_failures(make_table(10 ** rng.uniform(3, 6), *shape), check, average=average)
    assert failure["check"] == "unsold_forecast<=10%"
    assert int(failure["causes"][0]["series"]["sku"][1:]) >= shape[0]


@pytest.mark.parametrize("period_count", [1, 3, 12])
def test_unbiased_forecast_of_intermittent_demand_passes(period_count):
    rng = random.Random(period_count)
    rates = [rng.uniform(0.02, 0.4) for _ in range(300)]
    rows = [
        (f"p{index}", f"2026-{month:02}", rng.randint(1, 3) * (rng.random() < rate), 2 * rate)
        for index, rate in enumerate(rates)
        for month in range(1, period_count + 1)
    ]
    table = pl.DataFrame(rows, ["sku", "month", "actual", "forecast"], orient="row")
    assert not list_failures(table, "wape<=500%", average="series")


def test_explicit_limit_replaces_the_default():
    # Two of twelve series are unsold, so each may be forecast 3 × 100 × 2/12 = 50 of its 600.
    report = run_gate(make_table(100), "wape<=20%", "unsold_forecast<=20%", average="series")
    assert report["passed"]
    assert report["checks"][1]["value"] == pytest.approx(100 * 2 * 550 / 6000)


def test_many_small_forecasts_count_where_they_exceed_all_sales():
    table = make_table(200, sold_count=5, unsold_count=50, period_count=1)
    (failure,) = list_failures(table, "wape<=20%", average="series")
    assert failure["value"] == pytest.approx(100 * (50 * 200 - 500) / 500)


@pytest.mark.parametrize(("check", "average"), [("wape<=500%", "pooled"), ("mae<=500", "series")])
def test_metric_that_counts_unsold_series_adds_no_check(check, average):
    assert not list_failures(make_table(500), check, average=average)


def test_series_that_is_unsold_only_in_the_checked_slice_fails():
    is_sold = (pl.col("month") != "2026-03") & (pl.col("actual") == 0)
    table = make_table(1e6).with_columns(
        pl.when(is_sold).then(100).otherwise(name).alias(name) for name in ("actual", "forecast")
    )
    (failure,) = list_failures(table, "wape[period=2026-03]<=20%", average="series")
    assert failure["check"] == "unsold_forecast<=10%"


def test_limit_takes_no_function():
    message = capture_input_error(
        make_table(1), lambda table: run_gate(table, "abs(unsold_forecast)<=5%")
    )
    assert "only an upper limit" in message


@pytest.mark.parametrize(("past_actuals", "failure_count"), [([0, 0, 0], 1), ([0, 900, 0], 0)])
def test_mase_skips_an_unsold_series_only_if_its_history_is_flat(past_actuals, failure_count):
    rows = [
        (f"p{index}", f"2025-{month}", actual)
        for index in range(12)
        for month, actual in enumerate([90, 110, 90] if index < 10 else past_actuals, 10)
    ]
    history = pl.DataFrame(rows, ["sku", "month", "actual"], orient="row")
    table = make_table(200).drop("desk")
    assert len(list_failures(table, "mase<=5", history=history)) == failure_count


def test_check_on_each_lag_passes_without_unsold_series():
    table = make_table(0, unsold_count=0).with_columns(cutoff=pl.lit("2025-12"))
    assert not list_failures(table, "wape[lag=*]<=20%", average="series")
