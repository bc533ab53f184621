"""Equivalent inputs get equal scores: a row may be null or absent, in one table or in two."""

import polars as pl
import pytest
from helpers import get_score, run_score
from pytest import approx


def parse_table(text):
    """Parse the CSV `text`, whose rows are separated by any whitespace."""
    return pl.read_csv("\n".join(text.split()).encode())


def concat_tables(*tables):
    return pl.concat(tables, how="diagonal_relaxed")


SALES = parse_table("sku,month,actual a,2026-01,80 a,2026-02,100 a,2026-03,100")
FORECASTS = parse_table("sku,origin,month,f a,2026-01,2026-02,90 a,2026-02,2026-03,110")
TABLES_BY_ACTUALS_LAYOUT = {
    "with no origin": concat_tables(SALES, FORECASTS),
    "in both rows": concat_tables(SALES, FORECASTS.with_columns(actual=100)),
    "in their own month's snapshot": concat_tables(SALES.with_columns(origin="month"), FORECASTS),
    "beside NaN": concat_tables(
        SALES.with_columns(f=float("nan")), FORECASTS.with_columns(actual=float("nan"))
    ),
}


@pytest.mark.parametrize("missing_forecast", [None, "zero"])
@pytest.mark.parametrize("layout", TABLES_BY_ACTUALS_LAYOUT)
def test_actual_in_separate_row_is_not_missing_forecast(layout, missing_forecast):
    report = run_score(TABLES_BY_ACTUALS_LAYOUT[layout], missing_forecast=missing_forecast)
    assert (get_score(report)["volume"], get_score(report)["wape"]) == (200, 10)
    assert report["coverage"]["f"] == {"rows": 100, "volume": 100}


def test_null_forecast_at_forecast_lag_reduces_coverage():
    rows = parse_table(
        "sku,month,lag,actual,f a,2026-02,1,10,9 a,2026-02,0,10, b,2026-02,0,10,9 b,2026-02,1,10,9"
    )
    assert run_score(rows)["coverage"]["f"]["rows"] == 75


@pytest.mark.parametrize("lag", [None, 0, 1])
def test_history_repeated_in_snapshots_is_counted_once_at_any_lag(lag):
    history = parse_table("month,actual 2026-01,10 2026-02,20 2026-03,10").with_columns(
        lag=pl.lit(lag, pl.Int64)
    )
    forecasts = parse_table(
        "origin,month,lag,actual,f 2026-03,2026-04,1,20,15 2026-04,2026-05,1,20,15"
    )
    rows = concat_tables(forecasts, history.join(forecasts.select("origin"), how="cross"))
    rows = rows.join(pl.DataFrame({"sku": ["a", "b"]}), how="cross")
    assert get_score(run_score(rows, grain="total-month"))["mase"] == 0.5


@pytest.mark.parametrize("null_count", [1, 2, 5])
def test_revision_metrics_skip_null_forecasts(null_count):
    revisions = pl.DataFrame(
        {"lag": range(null_count + 3, 0, -1), "f": [None, 80, *[None] * null_count, 110]}
    )
    rows = revisions.with_columns(sku=pl.lit("a"), period=20, actual=100)
    for variant in (rows, rows.drop_nulls()):
        score = get_score(run_score(variant), "f")
        assert (score["churn"], score["revision_gain"]) == approx((30, 10))


def test_empty_snapshot_is_ignored_at_coarser_period():
    rows = parse_table("""origin,month,actual,f 2025-12-04,2026-01,100,80 2025-12-11,2026-01,100,120
        2026-01-04,2026-02,100,120 2026-01-11,2026-02,100,80 2026-01-18,2026-02,100,""")
    score = get_score(run_score(rows, grain="quarter"))
    assert (score["points"], score["wape"]) == (2, 0)


def test_lag_without_forecasts_does_not_extend_horizon():
    history = parse_table("sku,period,actual a,1,10 a,2,90 a,3,10 b,1,50 b,2,10 b,3,60")
    rows = parse_table("sku,period,lag,actual,f a,4,1,20,60 b,4,1,50,49 a,4,2,20, b,4,2,50,")
    expected = (10 * 40 / 80 + 60 * 1 / 2050**0.5) / 70
    assert get_score(run_score(rows, history=history, metric="wrmsse"))["wrmsse"] == approx(
        expected
    )


def test_history_is_weighted_by_historical_prices():
    sales = parse_table("sku,period,actual,price a,1,10,1 a,2,20,1 a,3,10,1 a,4,20,5")
    forecasts = parse_table("sku,period,f,price a,4,15,5")
    for variant in (forecasts, forecasts.drop("price")):
        assert get_score(run_score(variant, actuals_from=sales, weight="price"))["mase"] == 2.5


def test_series_with_only_history_is_excluded_from_group_history():
    sales = parse_table("sku,period,actual a,1,10 a,2,20 a,3,10 a,4,20 z,1,100 z,2,0")
    forecasts, grain = parse_table("sku,period,f a,4,15"), "total-period"
    joined = sales.join(forecasts, ["sku", "period"], "left")
    assert get_score(run_score(joined, grain=grain))["mase"] == 0.5
    assert get_score(run_score(forecasts, actuals_from=sales, grain=grain))["mase"] == 0.5


@pytest.mark.parametrize(("benchmark", "total"), [("naive", 0 + 0 + 10), ("mean", 5 + 10 / 3 + 10)])
def test_benchmarks_use_periods_filled_with_zero(benchmark, total):
    sales = parse_table("sku,period,actual a,1,10 a,4,40 b,1,5 b,2,5 b,3,5 b,4,5")
    forecasts = parse_table("sku,period,f a,3,1 a,4,1 b,3,5 b,4,5")
    options = {"missing_actual": "zero", "benchmark": benchmark, "lag": 1}
    joined = forecasts.join(sales, ["sku", "period"], "full", coalesce=True)
    for report in (
        run_score(forecasts, actuals_from=sales, **options),
        run_score(joined, **options),
    ):
        assert get_score(report, benchmark)["forecast_total"] == approx(total)


@pytest.mark.parametrize(("missing_actual", "scale"), [(None, 10), ("zero", 15)])
def test_null_and_absent_last_history_period_give_same_scale(missing_actual, scale):
    rows = parse_table("period,actual,f 1,10, 2,20, 3,, 4,20,50 5,20,50")
    for variant in (rows, rows.filter(pl.col("period") != 3)):
        assert get_score(run_score(variant, missing_actual=missing_actual))["mase"] == approx(
            30 / scale
        )


def test_quarter_with_null_month_is_excluded_from_history():
    history = pl.DataFrame({"month": [f"2025-{month:02}" for month in range(1, 10)]}).with_columns(
        actual=pl.Series([10, 10, 10, 20, 20, 20, 50, 50, None])
    )
    rows = parse_table("month,actual,f 2025-10,20,25 2025-11,20,25 2025-12,20,25")
    assert get_score(run_score(rows, history=history, grain="quarter"))["mase"] == 0.5
    assert get_score(run_score(concat_tables(history, rows), grain="quarter"))["mase"] == 0.5


def test_benchmark_is_zero_for_series_without_sales():
    rows = parse_table("sku,period,actual,f a,1,10,9 a,2,20,18 a,3,10,12 b,3,0,3")
    assert get_score(run_score(rows, benchmark="naive"), "naive")["smape"] == approx(200 / 3)


@pytest.mark.parametrize("by", ["lag", "sku,lag"])
def test_gaps_without_lag_count_each_series_once(by):
    forecasts = parse_table("sku,origin,period,f a,1,2,10 a,1,3,10 a,1,4,10 b,1,2,10")
    sales = parse_table("sku,period,actual a,2,10 a,3,10 a,4,10 b,2,10 b,3,20 b,4,30")
    scores = run_score(forecasts, actuals_from=sales, missing_forecast="zero", by=by)["scores"]
    gap_scores = [score for score in scores if score["slice"].get("lag") == "(none)"]
    assert {(score["series"], score["points"]) for score in gap_scores} == {(1, 2)}
