"""Joins of the forecasts with --actuals-from, --attributes and --calendar."""

from datetime import date, timedelta

import polars as pl
import pytest
from helpers import (
    assert_reports_equal,
    capture_input_error,
    get_finding_codes,
    get_score,
    make_sales_table,
    run_score,
    write_text_file,
)

FORECASTS = "sku,week,f\np,1,10\np,2,10\np,3,10\np,4,10\n"
SPARSE_ACTUALS = "sku,week,actual\np,1,10\np,3,10\n"


def score_with_actuals(actuals_csv, forecasts=FORECASTS, **options):
    """Return the report of `forecasts`, with `actuals_csv` as --actuals-from."""
    return run_score(forecasts, actuals_from=write_text_file("actuals.csv", actuals_csv), **options)


def capture_join_error(actuals_csv, forecasts=FORECASTS):
    """Return the text of the InputError that joining `actuals_csv` to `forecasts` raises."""
    return capture_input_error(forecasts, actuals_from=write_text_file("actuals.csv", actuals_csv))


def make_daily_actuals_csv(day_count):
    """Return CSV text with 10 units on each of `day_count` days from 2026-01-05."""
    days = (date(2026, 1, 5) + timedelta(days=index) for index in range(day_count))
    return "sku,date,units\n" + "".join(f"p,{day},10\n" for day in days)


def test_missing_actual_row_requires_missing_actual_option():
    assert "--missing-actual" in capture_join_error(SPARSE_ACTUALS)


def test_missing_rows_are_zero_filled_only_within_actuals_date_range():
    report = score_with_actuals(SPARSE_ACTUALS, missing_actual="zero")
    assert get_score(report)["wape"] == 50
    assert report["rows"]["excluded"] == {"missing_actual": 1}
    assert report["rows"]["filled_with_zero"] == {"actual": 1}


def test_missing_row_beside_explicit_zero_still_requires_missing_actual_option():
    assert "--missing-actual" in capture_join_error(SPARSE_ACTUALS + "p,4,0\n")


def test_series_without_forecast_reduces_coverage():
    report = score_with_actuals("sku,week,actual\np,1,10\nq,1,90\n", "sku,week,f\np,1,10\n")
    assert report["coverage"]["f"] == {"rows": 50, "volume": 10}
    assert "unforecast-series" in get_finding_codes(report)


def test_float_ids_match_integer_ids():
    forecasts = pl.DataFrame({"sku": [1001.0, 1002.0], "f": [5, 5]})
    assert get_score(score_with_actuals("sku,actual\n1001,4\n1002,6\n", forecasts))["wape"] == 20


def test_disjoint_ids_raise_input_error():
    assert "spell their ids alike" in capture_join_error("sku,week,actual\nP-1,1,4\n")


def test_finer_actuals_are_summed_to_forecast_ids_and_periods():
    daily = make_sales_table(4, day_count=70)
    monthly = daily.group_by("category", pl.col("date").dt.truncate("1mo")).agg(pl.col("a").sum())
    products = daily.select("sku", "category").unique()
    actuals = daily.select("sku", "store", "date", "actual")
    report = run_score(monthly, actuals_from=actuals, attributes=products)
    expected = run_score(daily.filter(pl.col("date").dt.month() == 2), grain="category-month")
    assert get_score(report)["wape"] == pytest.approx(get_score(expected)["wape"])
    assert report["rows"]["excluded"] == {"partial_period": 4}


def test_attributes_table_supplies_grain_keys_and_weights():
    table = make_sales_table(5)
    products = table.select("sku", "category", "price").unique()
    options = {"grain": "category-week", "weight": "price"}
    report = run_score(table.drop("category", "price"), attributes=products, **options)
    assert_reports_equal(report, run_score(table, **options))


def test_product_without_attributes_gets_unknown_label():
    products = write_text_file("products.csv", "sku,brand\np,Acme\n")
    report = run_score("sku,actual,f\np,1,1\nq,4,5\n", attributes=products, by="brand")
    assert get_score(report, brand="(unknown)")["wape"] == 25


def test_duplicate_attribute_id_raises_input_error():
    products = write_text_file("products.csv", "sku,brand\np,Acme\np,Apex\n")
    message = capture_input_error("sku,actual,f\np,1,1\n", attributes=products, by="brand")
    assert "sku 'p' more than once" in message


def test_filtered_rows_are_not_counted_as_unmatched_actuals():
    table = make_sales_table(6).drop("price")
    options = {"where": ["store=north", "date>=2026-01-20"]}
    report = run_score(table.drop("actual"), actuals_from=table.drop("a", "b"), **options)
    assert_reports_equal(report, run_score(table, **options))


@pytest.mark.parametrize(
    "forecast", ["month,f\np,2026-02-01,280", "week,f\np,2026-02-02,70", "date,f\np,2026-02-01,10"]
)
def test_single_date_takes_period_unit_from_column_name(forecast):
    report = score_with_actuals(make_daily_actuals_csv(70), f"sku,{forecast}\n")
    assert get_score(report)["wape"] == 0


def test_fiscal_period_forecasts_are_joined_only_with_calendar():
    forecasts = "sku,date,f\np,2026-01-05,280\np,2026-02-02,280\np,2026-03-02,350\n"
    assert "--calendar" in capture_join_error(make_daily_actuals_csv(91), forecasts)
    calendar = """
        fiscal,start_date,end_date
        P1,2026-01-05,2026-02-01
        P2,2026-02-02,2026-03-01
        P3,2026-03-02,2026-04-05
    """
    options = {"calendar": write_text_file("calendar.csv", calendar), "grain": "sku-fiscal"}
    report = score_with_actuals(make_daily_actuals_csv(91), forecasts, **options)
    assert get_score(report)["wape"] == 0
    assert get_score(report)["volume"] == 910
    assert get_finding_codes(report) == []
    partial_report = score_with_actuals(make_daily_actuals_csv(80), forecasts, **options)
    assert partial_report["rows"]["excluded"] == {"partial_period": 1}


def test_weeks_dated_on_different_weekdays_require_week_start():
    forecasts = "sku,week,f\np,2026-01-05,70\np,2026-01-12,140\n"
    actuals = "sku,week,units\np,2026-01-04,70\np,2026-01-11,140\n"
    assert "--week-start" in capture_join_error(actuals, forecasts)
    assert get_score(score_with_actuals(actuals, forecasts, week_start="sunday"))["wape"] == 0


def test_extra_column_of_actuals_is_selected_summed_or_filtered():
    forecasts = "sku,f\np,20\n"
    report = score_with_actuals("sku,type,units\np,Actual,20\np,Budget,25\n", forecasts)
    assert get_score(report)["wape"] == 0
    orders = "sku,status,units\np,Shipped,20\np,Cancelled,25\n"
    summed_report = score_with_actuals(orders, forecasts)
    assert "The actuals are summed over status." in summed_report["conventions"]
    filtered_report = score_with_actuals(orders, forecasts, where="status!=Cancelled")
    assert get_score(filtered_report)["wape"] == 0


def test_rows_with_different_descriptions_match_by_code():
    forecasts = "sku,description,f\np,Tea,30\nq,Cocoa,5\n"
    report = score_with_actuals("sku,description,units\np,Tea,30\nq,Cocoa NEW,5\n", forecasts)
    assert get_score(report)["volume"] == 35


def test_future_months_are_not_zero_filled():
    forecasts = "sku,Jan-26,Feb-26\np,10,10\n"
    report = score_with_actuals("sku,Jan-26,Feb-26\np,10,\n", forecasts, missing_actual="zero")
    assert get_score(report)["wape"] == 0
    plan = "sku,key figure,Jan-26,Feb-26\np,Actuals,10,\np,Plan,10,10\n"
    assert get_score(run_score(plan, missing_actual="zero"))["wape"] == 0


def test_same_measure_name_in_both_tables_is_resolved_per_table():
    report = score_with_actuals("sku,qty\np,4\n", "sku,qty\np,5\n", actual="qty", forecast="qty")
    assert get_score(report)["wape"] == 25


def test_wide_file_without_period_columns_is_counted_as_missing_date():
    write_text_file("forecasts.csv", "sku,2026-02,2026-03\na,1,2\nb,4,5\n")
    write_text_file("actuals/1.csv", "sku,2026-01,2026-02,2026-03\na,1,1,2\nb,4,0,3\n")
    write_text_file("actuals/2.csv", "sku,note\nc,new\n")
    row_counts = run_score("forecasts.csv", actuals_from="actuals")["rows"]
    assert row_counts["scored"] == 4
    assert row_counts["excluded"] == {"missing_date": 1, "missing_forecast": 2}


def test_history_keeps_its_own_price_when_attributes_supply_an_id():
    forecasts = make_sales_table(1).drop("price")
    history = make_sales_table(1, day_offset=-40).with_columns(price=100.0).drop("a", "b")
    attributes = forecasts.select("sku", "category", price=1.0).unique()

    def get_mase(history):
        report = run_score(forecasts, history=history, attributes=attributes, weight="price")
        return get_score(report)["mase"]

    assert get_mase(history.drop("category")) == pytest.approx(get_mase(history))
