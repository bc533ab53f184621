"""Grains, periods, slices and volume bands."""

from datetime import date, datetime, timedelta

import polars as pl
import pytest
from helpers import (
    capture_input_error,
    get_score,
    make_sales_table,
    make_weekly_series,
    run_score,
    write_text_file,
)

SNAPSHOTS = """
    sku,cutoff,month,actual,f
    a,2025-12,2026-01,10,11
    a,2025-12,2026-02,10,14
    a,2026-01,2026-02,10,12
    a,2026-01,2026-03,10,15
"""


def make_daily_series(first_date, day_count):
    dates = [first_date + timedelta(days=offset) for offset in range(day_count)]
    return pl.DataFrame({"date": dates, "actual": 1, "f": 2})


def make_sku_table(**volumes):
    return pl.DataFrame(
        {"sku": list(volumes), "actual": list(volumes.values()), "f": 1}, strict=False
    )


def get_volumes_by_period(report):
    scores = (score for score in report["scores"] if "period" in score["slice"])
    return {score["slice"]["period"]: score["volume"] for score in scores}


def get_band_sizes(report):
    scores = (score for score in report["scores"] if "band" in score["slice"])
    return {score["slice"]["band"]: score["series"] for score in scores}


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"grain": "total-week"}, {"2024-12-23": 2, "2024-12-30": 7, "2025-01-06": 1}),
        (
            {"grain": "total-week", "week_start": "sun"},
            {"2024-12-22": 1, "2024-12-29": 7, "2025-01-05": 2},
        ),
        ({"grain": "total-month"}, {"2024-12": 4, "2025-01": 6}),
        ({"grain": "total-quarter"}, {"2024-Q4": 4, "2025-Q1": 6}),
        ({"grain": "TOTAL-Year"}, {"2024": 4, "2025": 6}),
    ],
)
def test_days_across_year_boundary_sum_to_periods(options, expected):
    report = run_score(make_daily_series(date(2024, 12, 28), 10), by="period", **options)
    assert get_volumes_by_period(report) == expected


def test_quarter_hours_sum_to_hours():
    times = [datetime(2026, 3, 1) + timedelta(minutes=15 * index) for index in range(6)]
    table = pl.DataFrame({"time": times, "actual": 1, "f": 1})
    report = run_score(table, grain="total-hour", by="period")
    assert list(get_volumes_by_period(report).values()) == [4, 2]


def test_errors_cancel_within_a_point():
    table = make_weekly_series([10, 10], f=[5, 15])
    reports = [run_score(table, grain=grain) for grain in ("total-week", "total-month")]
    assert [get_score(report)["wape"] for report in reports] == [50, 0]


def test_grain_accepts_hyphenated_key():
    table = make_sales_table(1).rename({"category": "sub-class"})
    assert run_score(table, grain="sub-class,store-week")["grains"][0]["series"] == 4


@pytest.mark.parametrize(
    ("grain", "expected_message"),
    [
        ("sku-hour", "finer than the data"),
        ("skus-week", "Did you mean 'sku'"),
        ("sku-wek", "'week'"),
    ],
)
def test_invalid_grain_raises_input_error(grain, expected_message):
    assert expected_message in capture_input_error(make_sales_table(1), grain=grain)


def test_slice_score_equals_score_of_filtered_table():
    table = make_sales_table(2)
    score = get_score(run_score(table, grain="sku-week", by="category"), category="A")
    expected = get_score(run_score(table.filter(category="A"), grain="sku-week"))
    assert score["points"] == expected["points"]
    assert score["wape"] == pytest.approx(expected["wape"])


def test_band_depends_on_cumulative_volume_of_larger_series():
    report = run_score(make_sku_table(p=80, q=15, r=5, s=0))
    assert get_band_sizes(report) == {"A": 1, "B": 1, "C": 1, "none": 1}


def test_equal_volumes_share_a_band():
    report = run_score(make_sku_table(**{f"s{index}": 7 for index in range(30)}))
    assert get_band_sizes(report) == {"A": 30}


def test_bands_option_sets_thresholds():
    table = make_sku_table(p=500, q=100, r=10, s=0.5)
    assert get_band_sizes(run_score(table, bands="50,99")) == {"A": 1, "B": 2, "C": 1}
    assert get_band_sizes(run_score(table, bands="units:1,10,100")) == {"A": 2, "B": 1, "D": 1}


def test_fiscal_calendar_defines_periods_and_must_cover_all_dates():
    table = make_daily_series(date(2026, 1, 1), 63)
    table.select("date", fiscal=pl.Series(["P1"] * 28 + ["P2"] * 35)).write_csv("calendar.csv")
    options = {"calendar": "calendar.csv", "grain": "total-fiscal"}
    assert get_volumes_by_period(run_score(table, by="period", **options)) == {"P1": 28, "P2": 35}
    longer_table = make_daily_series(date(2026, 1, 1), 64)
    assert "no period for 2026-03-05" in capture_input_error(longer_table, **options)


def test_overlapping_forecasts_form_separate_points():
    report = run_score(SNAPSHOTS, grain="sku-quarter")
    assert (get_score(report)["points"], get_score(report)["mae"]) == (2, 6)
    assert [get_score(report, lag=lag)["wape"] for lag in "12"] == [15, 45]


def test_single_lag_sums_across_origins():
    report = run_score(write_text_file("s.csv", SNAPSHOTS), grain="sku-quarter", where="lag=1")
    assert (get_score(report)["points"], get_score(report)["mae"]) == (1, 3)
    assert report["rows"]["excluded"] == {"filtered": 2}
