"""Verification, on sampled values, of the roles that column names imply."""

import random

import pandas as pd
import polars as pl
import pytest
from helpers import (
    assert_reports_equal,
    capture_input_error,
    get_score,
    make_sales_table,
    run_score,
    write_text_file,
)
from hypothesis import given, settings
from hypothesis import strategies as st

import fcaudit

ACTUAL = pl.col("actual")
FORECAST_A = pl.col("a")
FORECAST_B = pl.col("b")
NON_MODEL_COLUMNS = {
    "gap": ACTUAL - FORECAST_A,
    "x1": FORECAST_A - ACTUAL,
    "off by": (FORECAST_B - ACTUAL).abs().round(1),
    "FA": (100 - 100 * (FORECAST_A - ACTUAL).abs() / ACTUAL).round(1),
    "ratio": (FORECAST_A / ACTUAL).round(3),
    "hit": ((FORECAST_A - ACTUAL).abs() < 1).cast(pl.Int64),
    "unit price": pl.col("price"),
    "winner": pl.when((FORECAST_A - ACTUAL).abs() < (FORECAST_B - ACTUAL).abs())
    .then(pl.lit("first"))
    .otherwise(pl.lit("second")),
    "seq": pl.int_range(pl.len()),
    "record_id": pl.int_range(1, pl.len() + 1),
    "lat": pl.lit(51.5),
}
MODEL_NAMES = [
    "forecast",
    "Demand Planner Qty",
    "bias adjusted",
    "Sales Override",
    "ets",
    "m1",
    "v2",
    "new",
]


@settings(max_examples=30)
@given(st.integers(0, 10**6))
def test_derived_columns_model_names_and_row_order_do_not_change_scores(seed):
    rng = random.Random(seed)
    table = make_sales_table(seed, day_count=20)
    table = table.with_columns(ACTUAL + 20, FORECAST_A + 20, FORECAST_B + 20)
    extra_columns = {
        name: NON_MODEL_COLUMNS[name] for name in rng.sample(sorted(NON_MODEL_COLUMNS), 5)
    }
    model_names = dict(zip("ab", rng.sample(MODEL_NAMES, 2), strict=True))
    shuffled_table = table.sample(fraction=1, shuffle=True, seed=seed)
    shuffled_table.with_columns(**extra_columns).rename(model_names).write_csv("messy.csv")
    expected_report = run_score(table.rename(model_names), forecast=list(model_names.values()))
    assert_reports_equal(run_score("messy.csv"), expected_report)


def test_derived_column_is_rejected_with_reason_unless_requested(cli):
    write_text_file("t.csv", "month,actual,forecast,x\n1,100,90,10\n2,120,90,30\n3,140,90,50\n")
    reasons = fcaudit.inspect("t.csv").columns.reasons
    assert reasons["x"] == "it is worked out from the actual and forecast"
    assert "worked out" in cli("inspect t.csv").out
    assert run_score("t.csv", forecast=["forecast", "x"])["columns"]["models"] == ["forecast", "x"]


def test_column_with_constant_actual_across_values_is_model_column():
    rows = [
        f"{week},{team},{100 + week},{110 + week + offset}"
        for week in range(4)
        for team, offset in [("x", 0), ("y", 20)]
    ]
    assert run_score("week,team,actual,f\n" + "\n".join(rows))["columns"]["models"] == ["x", "y"]


def test_paired_measure_columns_are_not_detected_as_series():
    table = "month,Actual Units,Forecast Units,Actual Revenue,Forecast Revenue\n1,10,11,100,150\n"
    assert run_score(table)["columns"]["models"] == ["Forecast Units"]


def test_period_is_derived_from_origin_and_horizon():
    sales = write_text_file("s.csv", "date,value\n2026-01-05,50\n2026-01-06,100\n2026-01-07,70\n")
    report = run_score("origin_date,horizon,value\n2026-01-05,1,110\n", actuals_from=sales)
    assert get_score(report)["wape"] == 10


@pytest.mark.parametrize("label_kind", ["sheet", "title"])
def test_period_in_sheet_name_or_title_becomes_origin(label_kind):
    with pd.ExcelWriter("plan.xlsx") as writer:
        for cycle_index, cycle in enumerate(["Jan 2026", "Feb 2026"]):
            rows = [
                [f"Plan of {cycle}", None, None, None],
                [None] * 4,
                ["sku", "month", "actual", "f"],
                ["a", "2026-03", 100, 120 - 10 * cycle_index],
            ]
            sheet_name = cycle if label_kind == "sheet" else f"Tab {'AB'[cycle_index]}"
            pd.DataFrame(rows).to_excel(writer, sheet_name=sheet_name, header=False, index=False)
    report = run_score("plan.xlsx", origin_from="title" if label_kind == "title" else None)
    assert (get_score(report, lag="1")["wape"], get_score(report, lag="2")["wape"]) == (10, 20)
    assert any(label_kind in line for line in report["conventions"])


def test_monthly_files_without_duplicate_keys_are_not_cycles():
    for month in (1, 2):
        write_text_file(
            f"t/sales_2026-0{month}.csv", f"sku,month,actual,f\na,2026-0{month},100,110\n"
        )
    assert run_score("t")["columns"]["other_roles"] == {}


def test_pandas_series_and_three_level_header_are_scored():
    index = pd.period_range("2026-01", periods=2, freq="M")
    actuals = pd.Series([100, 100], index, name="passengers")
    assert get_score(run_score(actuals * 1.1, actuals_from=actuals))["wape"] == pytest.approx(10)
    columns = pd.MultiIndex.from_product([["passengers"], [0.9], ["lower", "upper"]])
    bounds = pd.DataFrame([[90, 110], [101, 110]], index, columns)
    bounds.to_csv("bounds.csv")
    for table in (bounds, "bounds.csv"):
        assert get_score(run_score(table, actuals_from=actuals))["interval_coverage@90"] == 50


FISCAL_CSV = "period,actual,f\nFY26 P12,100,90\nFY26 P13,120,110\nFY27 P01,150,160\n"


def test_fiscal_labels_without_calendar_are_ordered():
    report = run_score(FISCAL_CSV, benchmark="naive", where="period>=FY26 P13")
    assert (report["span"]["first"], get_score(report, "naive")["mae"]) == ("FY26 P13", 25)
    assert "--fiscal-year-start" in capture_input_error(FISCAL_CSV, grain="quarter")
    assert "--calendar" in capture_input_error(FISCAL_CSV, fiscal_year_start="july")


def test_fiscal_quarter_follows_fiscal_year_start():
    sales = pl.DataFrame(
        {"month": [f"2025-{month:02}" for month in range(1, 7)], "actual": [1, 30, 30, 40, 1, 1]}
    )
    report = run_score(
        "fiscal_year,fiscal_quarter,f\n2026,1,110\n", actuals_from=sales, fiscal_year_start=2
    )
    assert get_score(report)["wape"] == 10
