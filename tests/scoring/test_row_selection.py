"""Which rows are scored, and how the excluded rows are counted."""

import polars as pl
import pytest
from helpers import (
    capture_input_error,
    get_finding_codes,
    get_score,
    make_sales_table,
    make_weekly_series,
    run_score,
)

TABLE_WITH_DUPLICATE = "sku,date,actual,f\np,2026-01-05,4,5\nq,2026-01-05,1,1\np,2026-01-05,6,3\n"
TABLE_WITH_GAPS = "sku,actual,a,b\np,90,,80\nq,10,10,5\nr,,3,3\n"


@pytest.mark.parametrize("grain", [None, "total-month"])
def test_duplicate_row_raises_input_error_at_any_grain(grain):
    assert "sku 'p', period 2026-01-05 appears 2 times" in capture_input_error(
        TABLE_WITH_DUPLICATE, grain=grain
    )


@pytest.mark.parametrize(("policy", "expected_error"), [("sum", -1), ("last", -1.5)])
def test_duplicates_policy_merges_rows(policy, expected_error):
    report = run_score(TABLE_WITH_DUPLICATE, duplicates=policy)
    assert (get_score(report)["me"], report["rows"]["excluded"]) == (
        expected_error,
        {"duplicate": 1},
    )


@pytest.mark.parametrize("row_index", [0, 63, 64, 199])
def test_duplicate_row_is_detected_at_any_index(row_index):
    table = make_sales_table(1, sku_count=2, day_count=200)
    assert "1 duplicate row" in capture_input_error(pl.concat([table, table[row_index]]))


def test_empty_id_is_separate_series():
    assert get_score(run_score("sku,actual,f\np,1,1\n,4,5\n"))["series"] == 2


def test_models_are_scored_on_same_rows():
    report = run_score(TABLE_WITH_GAPS, missing_forecast="drop")
    assert (get_score(report, "a")["wape"], get_score(report, "b")["wape"]) == (0, 50)
    assert report["rows"]["excluded"] == {"missing_actual": 1, "missing_forecast": 1}
    assert report["coverage"] == {
        "a": {"rows": 50, "volume": 10},
        "b": {"rows": 100, "volume": 100},
    }


def test_zero_policy_fills_missing_values():
    report = run_score(TABLE_WITH_GAPS, missing_forecast="zero", missing_actual="zero")
    assert (get_score(report, "a")["wape"], report["rows"]["excluded"]) == (93, {})
    assert report["rows"]["filled_with_zero"] == {"actual": 1, "forecast": 1}


def test_model_without_values_is_reported_as_empty():
    report = run_score("sku,actual,a,b\np,4,5,\n")
    assert (report["columns"]["empty_models"], get_score(report)["wape"]) == (["b"], 25)


def test_missing_weight_is_excluded_and_negative_weight_raises_input_error():
    table = "sku,actual,f,price\np,4,5,2\nq,6,6,\n"
    report = run_score(table, weight="price")
    assert (get_score(report)["mae"], report["rows"]["excluded"]) == (2, {"missing_weight": 1})
    assert "missing-weights" in get_finding_codes(report)
    assert "not negative" in capture_input_error(table.replace(",2\n", ",-2\n"), weight="price")


@pytest.mark.parametrize(
    ("where", "predicate"),
    [
        ("sku=S1", pl.col("sku") == "S1"),
        (["sku=S1", "sku=S2"], pl.col("sku").is_in(["S1", "S2"])),
        ("store!=north", pl.col("store") == "south"),
        ("actual>=3", pl.col("actual") >= 3),
        ("price<5", pl.col("price") < 5),
        ("date=2026-02", pl.col("date").dt.month() == 2),
        ("date<=2026-01-10", pl.col("date") <= pl.date(2026, 1, 10)),
    ],
)
def test_where_excludes_non_matching_rows(where, predicate):
    table = make_sales_table(7)
    report = run_score(table, where=where)
    assert report["rows"]["excluded"] == {"filtered": table.filter(~predicate).height}
    assert get_score(report)["wape"] == pytest.approx(
        get_score(run_score(table.filter(predicate)))["wape"]
    )


def test_month_filter_on_week_column_selects_month_unless_values_are_weeks():
    dated_table = make_weekly_series([1] * 9, f=[1] * 9)
    assert run_score(dated_table, where="week=2026-02")["rows"]["scored"] == 4
    labelled_table = "week,actual,f\n2026-01,1,1\n2026-02,1,1\n"
    assert run_score(labelled_table, where="week=2026-02")["rows"]["scored"] == 1


def test_benchmark_without_history_is_not_filled_with_zero():
    report = run_score(
        make_weekly_series([100, 100], f=[None, 90]), benchmark="naive", missing_forecast="zero"
    )
    assert get_score(report, "naive")["wape"] == 0
    report = run_score(
        make_weekly_series([100, 100], f=[90, 90]), benchmark="naive", missing_forecast="zero"
    )
    assert get_score(report, "f")["fva"] == -10


def test_empty_label_fails_less_than_filter():
    table = "sku,launch,week,actual,f\np,2024-01-01,1,1,1\nq,,1,1,1\n"
    assert run_score(table, date="week", where="launch<2024-06-01")["rows"]["scored"] == 1


def test_empty_selection_raises_input_error():
    assert "nothing is left to score" in capture_input_error(TABLE_WITH_GAPS, where="sku=z")


@pytest.mark.parametrize(("asia_total", "expected_count"), [(12, 2), (9, 1)])
def test_subtotal_rows_are_excluded_only_if_they_equal_the_sum(asia_total, expected_count):
    rows = "France,1,2\nItaly,2,2\nTotal Europe,3,4\nIndia,5,5\nJapan,7,6\n"
    report = run_score(f"country,actual,f\n{rows}Asia Total,{asia_total},11\n")
    assert report["rows"]["excluded"].get("total_row", 0) == expected_count


def test_gap_after_probed_rows_is_reported(monkeypatch):
    table = pl.DataFrame({"sku": [*"aabbcc"], "period": [1, 2] * 3, "actual": [5, 4, 3, 2, 1, 6]})
    table = table.with_columns(f=pl.Series([4, 4, 2, 2, None, None]), g=3.0)
    expected = run_score(table)
    monkeypatch.setattr("fcaudit.scoring.selection.coverage.GAP_PROBE_ROW_COUNT", 2)
    report = run_score(table)
    assert report["coverage"]["f"]["volume"] == pytest.approx(100 * 14 / 21)
    assert report["findings"] == expected["findings"]
