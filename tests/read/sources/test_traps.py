"""Inputs that a naive reader would misread without raising an error."""

import os
import zipfile
from datetime import date, timedelta

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter
from helpers import capture_input_error, get_finding_codes, get_score, run_score, write_text_file

from fcaudit.workflow import audit


def test_unused_dictionary_dates_are_not_filled_with_zero():
    days = [date(2026, 1, 1) + timedelta(n) for n in range(12)]
    used_dates = pa.DictionaryArray.from_arrays([0, 1], pa.array(days))
    pq.write_table(pa.table({"date": used_dates, "actual": [10, 10]}), "s.parquet")
    forecasts = pa.table({"date": days, "f": [11] * 12})
    assert (
        get_score(run_score(forecasts, actuals_from="s.parquet", missing_actual="zero"))["wape"]
        == 10
    )


@pytest.mark.parametrize("frequency", ["W-SAT", "W-MON", "Q-MAR", "Y-JUN", "h", "15min", "D"])
def test_pandas_periods_convert_to_their_start_times(frequency):
    periods = pd.period_range("2008-05-07", periods=3, freq=frequency)
    table = pd.DataFrame({"period": periods, "actual": 10, "f": 11})
    table.to_parquet("t.parquet")
    assert (
        run_score("t.parquet")["span"] == run_score(table.assign(period=periods.start_time))["span"]
    )


def write_workbook(edit_sheet):
    with xlsxwriter.Workbook("t.xlsx") as workbook:
        sheet = workbook.add_worksheet()
        for row_index, row in enumerate([["sku", "actual", "f"], ["a", 100, 110], ["b", 100, 90]]):
            sheet.write_row(row_index, 0, row)
        edit_sheet(sheet)
    return "t.xlsx"


@pytest.mark.parametrize("cached_value", [0, "0.0"])
def test_uncalculated_formula_beside_a_calculated_one_raises_input_error(cached_value):
    def edit_sheet(sheet):
        sheet.write_formula("C2", "=B2*1.1", None, 110)
        sheet.write_formula("C3", "=B3*0.9", None, cached_value)

    assert "never calculated" in capture_input_error(write_workbook(edit_sheet))


def test_hidden_columns_are_ignored_and_hidden_rows_scored():
    def edit_sheet(sheet):
        sheet.write_column("D1", ["old forecast", 150, 150])
        sheet.set_column("D:D", options={"hidden": True})
        sheet.set_row(2, options={"hidden": True})

    report = run_score(write_workbook(edit_sheet))
    assert (report["columns"]["models"], get_score(report)["points"]) == (["f"], 2)
    assert "hidden-rows" in get_finding_codes(report)
    assert get_score(run_score("t.xlsx", forecast="old forecast"))["wape"] == 50


def test_distant_cell_raises_input_error_regardless_of_declared_dimension():
    with zipfile.ZipFile(write_workbook(lambda sheet: sheet.write("XFD1000000", 1))) as workbook:
        entries = {
            name: workbook.read(name).replace(b"A1:XFD1000000", b"A1")
            for name in workbook.namelist()
        }
    with zipfile.ZipFile("t.xlsx", "w") as workbook:
        for name, data in entries.items():
            workbook.writestr(name, data)
    assert "Too many cells" in capture_input_error("t.xlsx")


def test_file_replaced_during_run_raises_input_error(monkeypatch):
    prepare_dataset = audit.prepare_dataset

    def replace_file_and_prepare(*arguments):
        os.replace(write_text_file("new.csv", "actual,f\n100,150\n"), "table.csv")
        return prepare_dataset(*arguments)

    monkeypatch.setattr(audit, "prepare_dataset", replace_file_and_prepare)
    assert "changed while" in capture_input_error("actual,f\n100,110\n")


def test_nan_in_json_lines_is_a_missing_value():
    write_text_file(
        "t.jsonl", '{"sku": "NaN", "actual": 10, "f": 11}\n{"sku": "b", "actual": NaN, "f": 5}\n'
    )
    assert run_score("t.jsonl")["offenders"][0]["series"] == {"sku": "NaN"}


def test_truncated_csv_row_raises_input_error():
    assert "cut off" in capture_input_error("sku,week,actual,f\na,1,100,110\na,2,10")


def test_id_in_scientific_notation_raises_input_error():
    assert "lost its last digits" in capture_input_error("ean,actual,f\n4.00638E+12,10,11\n")


def test_directory_includes_tables_with_unknown_suffixes():
    write_text_file("t/a.csv", "sku,actual,f\na,100,100\n")
    write_text_file("t/b.txt", "sku,actual,f\nb,100,120\n")
    write_text_file("t/notes.txt", "Exported on Monday, by the night job.\n")
    assert get_score(run_score("t"))["wape"] == 10


def test_constant_lag_with_several_origins_raises_input_error():
    table = "sku,cutoff,week,actual,f\nx,1,3,10,30\nx,2,3,10,12\n"
    assert "--where lag=2" in capture_input_error(table, lag=2)


def test_incentive_without_point_forecast_reports_error(cli):
    write_text_file("t.csv", "week,actual,m_q10,m_q90\n1,1,0,2\n2,3,1,4\n")
    assert "point forecast" in cli("incentive t.csv").err


def test_numbered_samples_require_the_sample_option():
    rows = [f"x,{week},{week * 7},{n},{week + n}.5" for week in range(1, 9) for n in range(5)]
    assert "--sample" in capture_input_error("\n".join(["sku,week,actual,sample,forecast", *rows]))


def test_files_with_alternating_headers_keep_input_order():
    headers = ["week,actual,f", "actual,week,f"] * 2
    files = [
        write_text_file(f"{n}.csv", f"{header}\n{n + 1},{n + 1},7.5\n")
        for n, header in enumerate(headers)
    ]
    assert [entry["path"] for entry in run_score(files)["inputs"]] == files


def test_benchmark_is_independent_of_the_order_of_restated_actuals():
    rows = [f"x,{week},{week - lag},{10 * week + lag},9" for week in range(3, 9) for lag in (1, 2)]
    tables = (
        "\n".join(["sku,week,origin,actual,f", *ordered_rows])
        for ordered_rows in (rows, rows[::-1])
    )
    forward_scores, reversed_scores = (
        run_score(table, benchmark="naive")["scores"] for table in tables
    )
    assert forward_scores == reversed_scores
