"""Tests of --as-of, and of the detection of an open last period."""

import random
from datetime import date, timedelta

import polars as pl
import pytest
from helpers import capture_input_error, get_finding_codes, get_score, run_gate, run_score

import fcaudit
from fcaudit.render.views.audit import build_report_view

COLUMNS = ["sku", "date", "actual", "forecast"]


def make_monthly_table(last_shares, sku_count=10):
    """Return six closed months with a WAPE of 10%, then months that sold `last_shares` of usual."""
    rows = [
        (f"p{sku}", date(2026, month, 1), (100.0 + sku) * share, (100 + sku) * 1.1)
        for sku in range(sku_count)
        for month, share in enumerate([1] * 6 + last_shares, 1)
    ]
    return pl.DataFrame(rows, COLUMNS, orient="row")


def make_weekly_table():
    """Return the weeks from Monday 5 January to Monday 23 February."""
    rows = [("a", date(2026, 1, 5) + timedelta(7 * week), 100, 110) for week in range(8)]
    return pl.DataFrame(rows, COLUMNS, orient="row")


@pytest.mark.parametrize(
    ("as_of", "grain", "partial_count"),
    [
        ("2026-02-14", "sku-week", 3),
        ("2026-02-15", "sku-week", 2),
        ("2026-02-15", "sku-month", 4),
        ("2026-02-28", "sku-month", 4),
        ("2026-03-01", "sku-month", 0),
    ],
)
def test_as_of_excludes_periods_that_end_later(as_of, grain, partial_count):
    report = run_score(make_weekly_table(), as_of=as_of, grain=grain)
    assert report["rows"]["excluded"].get("partial_period", 0) == partial_count


def test_as_of_requires_dates():
    assert "not a date" in capture_input_error(make_weekly_table(), as_of="2026-02")
    assert "needs dates" in capture_input_error("sku,actual,forecast\na,1,2\n", as_of="2026-02-01")


@pytest.mark.parametrize("last_shares", [[0.2], [0.5], [0.3, 0, 0]])
def test_open_period_is_left_out_and_stated_first(last_shares):
    report = fcaudit.score(make_monthly_table(last_shares))
    assert get_score(report.to_dict())["wape"] == pytest.approx(10)
    assert build_report_view(report).verdict[0].text.startswith("2026-07 seems to be unfinished")


def test_post_dated_row_does_not_close_a_month():
    is_post_dated = (pl.col("sku") == "p0") & (pl.col("date") == date(2026, 9, 1))
    actual = pl.when(is_post_dated).then(90.0).otherwise("actual")
    report = run_score(make_monthly_table([0.3, 0, 0]).with_columns(actual=actual))
    assert (get_score(report)["points"], "open-period" in get_finding_codes(report)) == (60, True)


@pytest.mark.parametrize("post_dated_day", [date(2026, 3, 31), date(2026, 4, 20)])
def test_post_dated_sales_line_does_not_close_a_month(post_dated_day):
    days = pl.date_range(date(2026, 1, 1), date(2026, 3, 23), eager=True)
    lines = [(f"p{sku}", day, 10 + sku) for sku in range(6) for day in days]
    actuals = pl.DataFrame([*lines, ("p0", post_dated_day, 5)], COLUMNS[:3], orient="row")
    forecasts = make_monthly_table([], sku_count=6).drop("actual")
    report = run_score(forecasts, actuals_from=actuals)
    assert (get_score(report)["points"], "open-period" in get_finding_codes(report)) == (12, True)


def test_predicted_drop_and_few_series_are_scored():
    predicted = make_monthly_table([0.2]).with_columns(second_forecast=pl.col("actual") * 1.2)
    for table in (predicted, make_monthly_table([0.2], sku_count=4)):
        assert not run_score(table)["rows"]["excluded"]


@pytest.mark.parametrize("seed", range(3))
def test_weekly_low_and_intermittent_demand_are_not_open(seed):
    generator = random.Random(seed)
    days = pl.date_range(date(2026, 1, 5), date(2026, 2, 1), eager=True)
    low_sundays = [
        (f"p{sku}", day, generator.randint(80, 120) // (5 if day.weekday() == 6 else 1), 90)
        for sku in range(10)
        for day in days
    ]
    intermittent = [
        (f"p{sku}", day, 10 * (generator.random() < 0.1), 1) for sku in range(300) for day in days
    ]
    for rows in (low_sundays, intermittent):
        report = run_score(pl.DataFrame(rows, COLUMNS, orient="row"))
        assert "open-period" not in get_finding_codes(report)


def test_gate_refuses_until_the_open_period_is_settled():
    table = make_monthly_table([0.2])
    assert "open-period" in capture_input_error(table, lambda data: run_gate(data, "wape<=15%"))
    assert run_gate(table, "wape<=15%", as_of="2026-07-06")["passed"]
    assert run_gate(table, "wape<=15%", where="date<=2026-06")["passed"]
    assert not run_gate(table, "wape<=15%", as_of="2026-07-31")["passed"]
    assert not run_gate(table, "wape<=15%", allow="open-period")["passed"]
