"""Excel workbooks: cell types, sheet selection, size limits and interruption."""

import subprocess
import sys
from datetime import date
from functools import partial

import openpyxl
import pytest
import xlsxwriter
from helpers import capture_input_error, get_score, run_score, write_xlsx_file

from fcaudit.base import limits

HEADER = ["sku", "date", "actual", "f"]
DAY = date(2026, 1, 5)
MANY_ROWS = [[sku, DAY, 2, 2] for sku in range(1500)]
# Runs the command line, and raises SIGTERM while fastexcel's native code is calling into Python:
# the first conversion of a sheet imports pyarrow.
SIGTERM_DURING_READ_SCRIPT = """
import signal, sys, traceback
from fcaudit.cli.main import main

def raise_sigterm(event, arguments):
    if event != "import" or arguments[0] != "pyarrow":
        return
    if any(frame.name == "to_arrow_with_errors" for frame in traceback.extract_stack()):
        signal.raise_signal(signal.SIGTERM)

sys.addaudithook(raise_sigterm)
main()
"""


write_workbook = partial(write_xlsx_file, "book.xlsx")


def test_text_cells_after_many_numeric_rows_are_parsed():
    report = run_score(
        write_workbook(Data=[HEADER, *MANY_ROWS, ["A-1", "2026-01-12", "4", "1,000.5"]])
    )
    assert report["rows"]["scored"] == 1501
    assert get_score(report)["mae"] == pytest.approx(996.5 / 1501)


def test_titles_blank_rows_totals_and_notes_are_not_scored():
    rows = [
        ["Demand plan"],
        [],
        HEADER,
        ["a", DAY, 4, 5],
        [],
        ["Total", None, 4, 5],
        ["Source: ERP"],
    ]
    report = run_score(write_workbook(Plan=rows))
    assert (get_score(report)["wape"], report["rows"]["excluded"]) == (25, {"total_row": 1})
    assert "sheet 'Plan'" in report["inputs"][0]["notes"]


def test_tiny_numbers_keep_full_precision():
    assert (
        get_score(run_score(write_workbook(Data=[HEADER, ["a", DAY, 1e-12, 2e-12]])))["wape"] == 100
    )


def test_error_cell_raises_input_error_with_its_row():
    message = capture_input_error(
        write_workbook(Data=[HEADER, *MANY_ROWS, ["x", DAY, 1, "#DIV/0!"]])
    )
    assert "#DIV/0!" in message
    assert "row 1,502" in message


def test_not_available_cell_is_a_missing_value():
    report = run_score(write_workbook(Data=[HEADER, ["a", DAY, 1, 1], ["b", DAY, 1, "#N/A"]]))
    assert report["rows"]["excluded"] == {"missing_forecast": 1}


def test_uncalculated_formula_raises_input_error():
    with xlsxwriter.Workbook("book.xlsx") as workbook:
        sheet = workbook.add_worksheet()
        for row_index, row in enumerate([["sku", "actual", "f"], ["a", 4, 5], ["b", 4, "=B3*2"]]):
            sheet.write_row(row_index, 0, row)
    assert "never calculated" in capture_input_error("book.xlsx")


def test_numeric_ids_match_zero_padded_text():
    path = write_workbook(Data=[["sku", "date", "f"], [7, DAY, 5]])
    with open("actuals.csv", "w") as file:
        file.write("sku,date,actual\n00007,2026-01-05,4\n")
    assert get_score(run_score(path, actuals_from="actuals.csv"))["wape"] == 25


def test_sheet_is_selected_by_name_number_or_suffix():
    path = write_workbook(
        Notes=[["Read me"]], Old=[HEADER, ["a", DAY, 4, 6]], New=[HEADER, ["a", DAY, 4, 5]]
    )
    assert "--sheet" in capture_input_error(path)
    reports = [run_score(path, sheet="new"), run_score(path, sheet="3"), run_score(f"{path}#New")]
    assert [get_score(report)["wape"] for report in reports] == [25] * 3
    assert "Did you mean 'New'" in capture_input_error(path, sheet="Newe")


def test_only_table_is_detected_after_a_cover_sheet():
    path = write_workbook(Cover=[["Read me"]], Data=[HEADER, ["a", DAY, 4, 5]])
    assert get_score(run_score(path))["wape"] == 25


def test_uncompressed_size_above_limit_raises_input_error(monkeypatch):
    monkeypatch.setattr(limits, "MAX_WORKBOOK_BYTES", 10_000)
    assert "unpacked bytes" in capture_input_error(write_workbook(Data=[HEADER, *MANY_ROWS]))


def test_merged_label_applies_to_every_row_of_its_range():
    rows = [["Plan"], ["cat", "sku", "actual", "f"], ["A", "p", 10, 15], [None, "q", 10, 15]]
    workbook = openpyxl.load_workbook(
        write_workbook(Data=[*rows, ["B", "r", 10, 5], [None, "s", 10, 5]])
    )
    for cell_range in ("A1:D1", "A3:A4", "A5:A6"):
        workbook.active.merge_cells(cell_range)
    workbook.save("book.xlsx")
    assert get_score(run_score("book.xlsx", grain="cat"))["wape"] == 50


def test_sigterm_while_reading_a_sheet_exits_130_without_an_error_message():
    path = write_workbook(Data=[HEADER, ["a", DAY, 4, 5]])
    process = subprocess.run(
        [sys.executable, "-c", SIGTERM_DURING_READ_SCRIPT, "score", path],
        capture_output=True,
        text=True,
        check=False,
    )
    assert (process.returncode, process.stdout, process.stderr) == (130, "", "")
