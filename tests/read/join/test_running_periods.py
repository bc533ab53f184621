"""Unfinished actuals at the end of hourly data."""

import random
from datetime import date, datetime, timedelta

import polars as pl
import pytest
from helpers import capture_input_error, get_finding_codes, get_score, run_gate, run_score

START = datetime(2026, 3, 2)  # A Monday.
LAST_DAY = START + timedelta(16)
IS_NIGHT = ~pl.col("time").dt.hour().is_between(7, 21)


def generate_hours(seed, sku_count):
    """Return 17 days of hourly rows with a WAPE of 10%. Nothing sells at night or on Sundays."""
    rng = random.Random(seed)
    times = pl.datetime_range(START, LAST_DAY + timedelta(hours=23), "1h", eager=True)
    rows = [(f"p{sku}", time, rng.uniform(80, 120)) for sku in range(sku_count) for time in times]
    table = pl.DataFrame(rows, ["sku", "time", "actual"], orient="row")
    is_open = ~IS_NIGHT & (pl.col("time").dt.weekday() < 7)
    return table.with_columns(actual=pl.col("actual") * is_open).with_columns(
        forecast=pl.col("actual") * 1.1
    )


def assert_scores_before(report, table, end):
    expected_volume = table.filter(pl.col("time") < end)["actual"].sum()
    score = get_score(report)
    assert (score["volume"], score["wape"]) == pytest.approx((expected_volume, 10))


@pytest.mark.parametrize("sku_count", [1, 5])
@pytest.mark.parametrize("padding", [None, 0])
@pytest.mark.parametrize("grain", ["sku-day", "total-week"])
def test_unrecorded_hours_are_not_scored(sku_count, padding, grain):
    table = generate_hours(f"{padding}{grain}", sku_count)
    is_recorded = pl.col("time") < LAST_DAY + timedelta(hours=10)
    running = table.with_columns(actual=pl.when(is_recorded).then("actual").otherwise(padding))
    assert get_score(run_score(running, grain=grain))["wape"] == pytest.approx(10)


@pytest.mark.parametrize("has_night_rows", [False, True])
def test_day_that_ends_at_closing_time_is_scored(has_night_rows):
    table = generate_hours(0, 5).filter(~IS_NIGHT | has_night_rows)
    assert not run_score(table, grain="sku-day")["rows"]["excluded"]


def test_low_last_day_is_open_with_five_series():
    table = generate_hours(0, 5)
    share = pl.when(pl.col("time") >= LAST_DAY).then(0.3).otherwise(1)
    low = table.with_columns(pl.col("actual") * share)
    report = run_score(low, grain="sku-day")
    assert_scores_before(report, table, LAST_DAY)
    assert "open-period" in get_finding_codes(report)
    error = capture_input_error(low, lambda data: run_gate(data, "wape<=15%", grain="sku-day"))
    assert "2026-03-18 seems to be unfinished" in error
    assert run_gate(low, "wape<=15%", grain="sku-day", as_of="2026-03-17")["passed"]
    assert not run_score(low.filter(pl.col("sku") != "p0"), grain="sku-day")["rows"]["excluded"]


def test_as_of_counts_later_rows_without_actuals_as_partial():
    months = [date(2026, month, 1) for month in (1, 2, 3)]
    table = pl.DataFrame({"month": months, "actual": [100, 30, None], "forecast": 110})
    assert run_score(table, as_of="2026-02-08")["rows"]["excluded"] == {"partial_period": 2}


@pytest.mark.parametrize(("low_sku_count", "point_count"), [(6, 4), (20, 3)])
@pytest.mark.parametrize("selected_sku_count", [1, 6])
def test_filter_does_not_change_the_open_period(low_sku_count, point_count, selected_sku_count):
    rows = [
        (sku, date(2026, month, 1), 20 if month == 4 and sku < low_sku_count else 100, 110)
        for sku in range(20)
        for month in range(1, 5)
    ]
    table = pl.DataFrame(rows, ["sku", "month", "actual", "forecast"], orient="row")
    report = run_score(table, where=[f"sku={sku}" for sku in range(selected_sku_count)])
    assert get_score(report)["points"] == point_count * selected_sku_count
