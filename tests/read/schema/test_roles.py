"""Inference of column roles from names and options."""

import pytest
from helpers import capture_input_error, get_score, run_score, write_text_file


def infer_columns(table, **options):
    """Score `table` with `options`, and return the "columns" section of the report."""
    return run_score(table, **options)["columns"]


def test_business_column_names_are_assigned_roles():
    columns = infer_columns(
        "Store,Item No,Week,Units Sold,Forecast,Price,Promo,Notes\n1,2,2026-W01,4,5,9,0,ok\n"
    )
    assert (columns["actual"], columns["date"], columns["ids"]) == (
        "Units Sold",
        "Week",
        ["Store", "Item No"],
    )
    assert (columns["models"], columns["ignored"]) == (["Forecast"], ["Price", "Promo", "Notes"])


def test_table_with_only_actual_and_forecast_is_scored():
    assert get_score(run_score("actual,forecast\n4,5\n4,5\n"))["points"] == 2


def test_ambiguous_actual_error_lists_both_candidates():
    message = capture_input_error("sku,sales,demand,f\na,1,2,3\n")
    assert "'sales', 'demand'" in message
    assert infer_columns("table.csv", actual="demand")["models"] == ["f"]


def test_misspelled_column_error_suggests_closest_name():
    assert "Did you mean 'lightgbm'" in capture_input_error(
        "actual,lightgbm\n1,2\n", forecast="lightgmb"
    )


@pytest.mark.parametrize(
    ("table", "expected_quantiles"),
    [
        (
            "unique_id,ds,cutoff,y,ETS,ETS-lo-80,ETS-hi-80\na,2026-01-02,2026-01-01,4,5,3,7\n",
            {"ETS": [0.1, 0.9]},
        ),
        (
            "ds,yhat,yhat_lower,yhat_upper,y,cutoff\n2026-01-02,5,3,7,4,2026-01-01\n",
            {"yhat": [0.1, 0.9]},
        ),
        ("item_id,timestamp,target,mean,0.1,0.9\na,2026-01-02,4,5,3,7\n", {"table": [0.1, 0.9]}),
        (
            "model_id,reference_date,target_end_date,location,output_type,output_type_id,value,observation\n"
            "m,2026-01-03,2026-01-10,01,quantile,0.5,5,4\n"
            "m,2026-01-03,2026-01-10,01,quantile,0.9,7,4\n",
            {"m": [0.5, 0.9]},
        ),
    ],
    ids=["Nixtla", "Prophet", "AutoGluon", "hub"],
)
def test_library_output_is_scored_without_options(table, expected_quantiles):
    report = run_score(table)
    assert (report["columns"]["quantiles"], get_score(report)["wape"]) == (expected_quantiles, 25)


def test_quantile_out_of_range_raises_input_error():
    assert "(0, 1)" in capture_input_error(
        write_text_file("t.csv", "sku,quantile,value,actual\na,90,5,4\n")
    )


@pytest.mark.parametrize(
    "actual_headers", ["Target,Units Shipped", "Actual Revenue,Shipped Qty", "Sales,Qty Sold"]
)
def test_second_actual_candidate_raises_input_error(actual_headers):
    assert "could be the actual" in capture_input_error(f"sku,{actual_headers},Forecast\np,1,2,3\n")


def test_hub_sample_and_pmf_rows_are_counted_as_filtered():
    report = run_score("""
        model_id,target_end_date,target,output_type,output_type_id,value,observation
        m,2026-01-10,cases,quantile,0.5,5,4
        m,2026-01-10,change,pmf,increase,0.7,
        m,2026-01-17,cases,sample,12,6,4
    """)
    assert (get_score(report)["wape"], report["rows"]["excluded"]) == (25, {"filtered": 2})
