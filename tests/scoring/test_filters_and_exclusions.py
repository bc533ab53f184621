"""Filters, and the exclusion of late forecasts, incomplete periods and models with leakage.

--where limits the scored rows, but not the actuals that history and benchmarks use.
"""

from datetime import date, timedelta
from itertools import product

import polars as pl
import pytest
from helpers import (
    capture_input_error,
    get_finding_codes,
    get_score,
    make_sales_table,
    make_week_dates,
    make_weekly_series,
    run_gate,
    run_score,
)


def test_period_filter_gives_same_scores_as_period_slice():
    table = make_sales_table(3, day_count=35).with_columns(
        pl.when(pl.col("date") >= make_week_dates(3)[2]).then(pl.col("a", "b"))
    )
    sliced = run_score(table, by="period")
    filtered = run_score(table, where="date=2026-02-05")
    for metric in ("wape", "mase", "tail_points"):
        assert get_score(filtered)[metric] == pytest.approx(
            get_score(sliced, period="2026-02-05")[metric]
        )


def test_bands_without_history_use_periods_before_filter():
    table = "sku,month,actual,f\na,1,100,1\na,2,10,1\nb,1,2,1\nb,2,900,1\n"
    assert get_score(run_score(table, where="month=2"), band="A")["volume"] == 10


def test_every_format_states_filter(cli):
    make_sales_table(1).write_parquet("t.parquet")
    for format_name in ("table", "markdown", "html", "csv", "junit"):
        output = cli(f"score t.parquet --where category=B --format {format_name}").out
        assert "category=B" in output.split("<body>", 1)[-1][:600], format_name


def test_filter_is_applied_before_duplicate_check():
    table = "sku,week,version no,promo,actual,f\na,1,1,0,10,99\na,1,2,1,10,11\n"
    assert get_score(run_score(table, id="sku", where="promo=1", forecast="f"))["wape"] == 10


def test_filter_finer_than_forecasts_raises_input_error():
    products = pl.DataFrame({"sku": ["tea", "jam"], "category": ["c", "c"]})
    sales = products.select("sku", week=1, actual=50)
    assert "part of the actuals" in capture_input_error(
        "category,week,f\nc,1,100\n", actuals_from=sales, attributes=products, where="sku=tea"
    )


def test_discontinued_series_is_scored_if_other_series_have_sales():
    table = pl.concat(
        make_weekly_series([9] * 12 + [final_actual] * 12, f=[8] * 24).with_columns(
            sku=pl.lit(f"s{final_actual}")
        )
        for final_actual in (0, 9)
    )
    assert get_score(run_score(table, where="sku=s0"))["points"] == 24
    single_series = table.filter(sku="s0")
    assert run_score(single_series)["rows"]["excluded"] == {"unsold_period": 12}
    assert get_score(run_score(single_series, allow="unsold-periods"))["points"] == 24


@pytest.mark.parametrize(
    ("zero_runs", "trailing_zero_count", "expected_count"),
    [((), 12, 12), ((6, 2), 12, 0), ((2, 6), 13, 13), ((3,), 0, 0)],
)
def test_trailing_zeros_are_excluded_if_longer_than_twice_longest_zero_run(
    zero_runs, trailing_zero_count, expected_count
):
    sales = []
    for run_length in (*zero_runs, trailing_zero_count):
        sales += [9] * 40 + [0] * run_length
    report = run_score(make_weekly_series(sales, f=[8] * len(sales)))
    assert report["rows"]["excluded"].get("unsold_period", 0) == expected_count


def test_forecast_of_zero_volume_series_is_scored_despite_gap_in_other_model():
    report = run_score("sku,actual,a,b\nlive,100,90,90\nidle,0,50,\n")
    assert (get_score(report, "a")["wape"], get_score(report, "b")["wape"]) == (60, 10)
    assert "coverage-gap" not in get_finding_codes(report)


def test_late_forecast_is_scored_if_filter_selects_its_lag():
    table = "snapshot,month,actual,f\n2026-01,2026-02,100,70\n2026-03,2026-02,100,99\n"
    assert get_score(run_score(table, where="lag<=3"))["wape"] == 30
    assert get_score(run_score(table, where="lag=-1"))["wape"] == 1
    assert run_gate(table, "wape<=50%", where=())["passed"] is False
    assert run_gate(table, "wape<=50%", where="lag>=0")["passed"] is True


@pytest.mark.parametrize(
    ("options", "wape"), [({"origin": "2"}, 100 * 30 / 70), ({"lag": 1}, 100 * 20 / 70)]
)
def test_benchmark_with_ambiguous_origin_requires_origin_or_lag(options, wape):
    table = "period,actual,f\n1,10,\n2,20,\n3,30,31\n4,40,41\n"
    assert "--origin 2" in capture_input_error(table, benchmark="naive")
    report = run_score(table, benchmark="naive", **options)
    assert get_score(report, "naive")["wape"] == pytest.approx(wape)


def test_seasonal_benchmark_without_season_raises_input_error():
    assert "--season" in capture_input_error(
        make_weekly_series([1, 2], f=[1, 1]), benchmark="seasonal-naive"
    )


@pytest.mark.parametrize(("day_count", "point_count"), [(12, 2), (10, 1)])
def test_week_is_complete_on_last_working_day(day_count, point_count):
    dates = [date(2026, 1, 5) + timedelta(offset) for offset in range(day_count)]
    actuals = [10 if day.weekday() < 5 else 0 for day in dates]
    sales = pl.DataFrame({"date": dates, "actual": actuals})
    report = run_score("week,f\n2026-01-05,55\n2026-01-12,55\n", actuals_from=sales)
    assert get_score(report)["points"] == point_count


def test_model_with_leak_at_one_lag_is_reported_and_not_ranked():
    rows = []
    for sku_index, month, lag in product(range(3), range(1, 9), range(4)):
        actual = 200 + 13 * month + sku_index
        rows.append(
            {
                "sku": f"s{sku_index}",
                "month": month,
                "lag": lag,
                "actual": actual,
                "fair": actual + 5,
                "leaky": actual + 5 if lag != 1 else actual,
            }
        )
    report = run_score(pl.DataFrame(rows))
    (leak,) = (finding for finding in report["findings"] if finding["code"] == "leakage")
    assert leak["evidence"]["leaky"]["lag"] == 1
    assert report["grains"][0]["ranking"]["wape"] == ["fair"]


def test_integer_forecasts_of_low_volume_series_are_not_leakage():
    table = make_sales_table(5, sku_count=30, day_count=120).with_columns(pl.col("a").round())
    assert "leakage" not in get_finding_codes(run_score(table))


def test_tracking_signal_does_not_grow_with_series_count():
    table = pl.concat(
        make_weekly_series([10] * 4, f=[11] * 4).with_columns(sku=pl.lit(f"s{index}"))
        for index in range(50)
    )
    assert get_score(run_score(table, metric="tracking_signal"))["tracking_signal"] == 4


def make_daily_sales(last_sale_date):
    """Return 90 days of actuals: 10 on weekdays up to `last_sale_date`, and otherwise 0."""
    dates = [date(2026, 1, 1) + timedelta(offset) for offset in range(90)]
    actuals = [10 if day.weekday() < 5 and day <= last_sale_date else 0 for day in dates]
    return pl.DataFrame({"date": dates, "actual": actuals})


def test_trailing_zeros_are_excluded_despite_zero_weekends():
    report = run_score(make_daily_sales(date(2026, 2, 27)).with_columns(f=9))
    assert report["rows"]["excluded"] == {"unsold_period": 32}


def test_trailing_zero_days_do_not_complete_month():
    forecasts = "month,f\n2026-01,220\n2026-02,200\n2026-03,220\n"
    report = run_score(forecasts, actuals_from=make_daily_sales(date(2026, 3, 10)))
    assert (get_score(report)["wape"], "unsold-periods" in get_finding_codes(report)) == (0, True)


def test_quarterly_snapshots_aggregate_to_complete_quarters():
    months = [date(2026, month, 1) for month in range(1, 13)]
    rows = [
        {
            "snapshot": months[origin],
            "month": months[origin + lag],
            "actual": 10,
            "f": 10 + 3 * (lag % 3 - 1),
        }
        for origin in (2, 5)
        for lag in range(1, 7)
    ]
    score = get_score(run_score(pl.DataFrame(rows), grain="quarter"))
    assert (score["points"], score["wape"]) == (4, 0)


def test_constant_forecast_of_case_multiples_is_not_leakage():
    rows = [
        {
            "sku": f"s{index}",
            "month": month,
            "actual": 100 * (1 + (index + month * index // 3) % 3),
            "f": 200,
        }
        for index in range(200)
        for month in (1, 2)
    ]
    assert "leakage" not in get_finding_codes(run_score(pl.DataFrame(rows)))


@pytest.mark.parametrize("future_row_count", [0, 30, 300])
def test_leak_in_last_scored_rows_of_large_table_is_detected(monkeypatch, future_row_count):
    monkeypatch.setattr("fcaudit.scoring.selection.leakage.MAX_SAMPLE_ROWS", 100)
    monkeypatch.setattr("fcaudit.scoring.selection.leakage.HEAD_TAIL_ROW_COUNT", 20)
    period = pl.col("period")
    actual = 500 + period * period % 97
    table = pl.DataFrame({"period": range(400 + future_row_count)}).with_columns(
        actual=pl.when(period < 400).then(actual), f=actual + 7 * (period < 300)
    )
    assert "leakage" in get_finding_codes(run_score(table))
