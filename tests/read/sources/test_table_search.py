"""Finding the table in a file: ranges, blocks, sheets, nested headers and renamed columns."""

import csv
import random
from functools import partial

import openpyxl
import pandas as pd
import polars as pl
import pytest
from helpers import (
    assert_reports_equal,
    capture_input_error,
    get_score,
    run_score,
    write_text_file,
    write_xlsx_file,
)

import fcaudit
from fcaudit.read.sources.blocks import find_blocks
from fcaudit.read.sources.columnar import create_in_memory_source
from fcaudit.read.sources.renames import apply_renames, parse_renames, validate_renames_applied

HEADER = ["month", "actual", "forecast"]
TABLE = [HEADER, ["2026-01", 50, 60], ["2026-02", 50, 45], ["2026-03", 100, 115]]  # WAPE 15%.
OTHER_TABLE = [HEADER, ["2025-01", 10, 15], ["2025-02", 10, 15], ["2025-03", 20, 30]]  # WAPE 50%.
PRICES = [["sku", "price"], ["tea", 3], ["jam", 4]]


write_sheets = partial(write_xlsx_file, "grid.xlsx")


def write_csv(rows):
    with open("grid.csv", "w", newline="") as stream:
        csv.writer(stream).writerows(rows)
    return "grid.csv"


@pytest.fixture(params=["csv", "xlsx"])
def write_grid(request):
    return write_csv if request.param == "csv" else lambda rows: write_sheets(Data=rows)


def join_horizontally(left, right):
    height, width = max(len(left), len(right)), len(left[0]) + 1
    left, right = (rows + [[]] * (height - len(rows)) for rows in (left, right))
    return [a + [None] * (width - len(a)) + b for a, b in zip(left, right, strict=True)]


def get_option_choices(path, **options):
    with pytest.raises(fcaudit.InputError) as exception_info:
        run_score(path, **options)
    return exception_info.value.option_choices


@pytest.mark.parametrize(
    ("cells", "expected_wape"),
    [("E2:G5", 15), ("e2:g4", 15), ("$E$2:$G$3", 20), ("E:G", 15), ("E2:G", 15), ("E2", 15)],
)
def test_range_selects_cells(write_grid, cells, expected_wape):
    path = write_grid([[], *join_horizontally(OTHER_TABLE, TABLE)])
    assert get_score(run_score(path, range=cells))["wape"] == pytest.approx(expected_wape)


@pytest.mark.parametrize(
    "cells", ["E", "A0:B2", "C3:A1", "A1:B2:C3", "A1:", "Data!A1:B2", "X9:Z20"]
)
def test_invalid_or_empty_range_raises_input_error(write_grid, cells):
    assert "--range" in capture_input_error(write_grid(TABLE), range=cells)


def test_range_keeps_the_row_numbers_of_the_file(write_grid):
    path = write_grid([*PRICES, [], *TABLE, ["2026-04", "many", 1]])
    assert " 9, column 'actual'" in capture_input_error(path, range="A5")


def test_range_applies_only_to_a_main_input_with_cells():
    forecasts = write_csv([*PRICES, [], ["month", "forecast"], ["2026-01", 60]])
    actuals = write_text_file("a.csv", "month,actual\n2026-01,50\n")
    assert get_score(run_score(forecasts, range="A5", actuals_from=actuals))["wape"] == 20
    pl.DataFrame(TABLE[1:], HEADER, orient="row").write_parquet("t.parquet")
    assert "--range" in capture_input_error("t.parquet", range="A1:C3")


GRIDS_WITH_ONE_TABLE = {
    "summary with a header": [*TABLE, [], [None, "Average", "Max error"], [None, 66.7, 15]],
    "summary with labels": [*TABLE, [], ["Summary"], [], ["Average", 66.7, 73.3], ["WAPE", 0.15]],
    "summary of both measures": [*TABLE, [], ["statistic", "actual", "forecast"], ["Mean", 66, 73]],
    "table below": [*TABLE, [], *PRICES],
    "table above": [*PRICES, [], *TABLE],
    "table on the left": join_horizontally(PRICES, TABLE),
    "table on the right": join_horizontally(TABLE, PRICES),
    "summary on the right": join_horizontally(TABLE, [["WAPE", 0.15], ["Bias", 0.1]]),
}


@pytest.mark.parametrize("name", GRIDS_WITH_ONE_TABLE)
def test_only_plausible_block_is_selected(write_grid, name):
    report = run_score(write_grid(GRIDS_WITH_ONE_TABLE[name]))
    assert (get_score(report)["wape"], report["rows"]["read"]) == (15, 3)
    assert report["columns"]["models"] == ["forecast"]
    assert any("skipped" in note for note in report["inputs"][0]["notes"])


@pytest.mark.parametrize(
    ("rows", "ranges"),
    [
        (join_horizontally(OTHER_TABLE, TABLE), ["A1:C4", "E1:G4"]),
        ([*OTHER_TABLE, [], *TABLE], ["A1:C4", "A6:C9"]),
    ],
)
def test_two_plausible_blocks_raise_input_error_with_working_choices(write_grid, rows, ranges):
    path = write_grid(rows)
    choices = get_option_choices(path)
    assert choices == [{"range": cells} for cells in ranges]
    assert [get_score(run_score(path, **choice))["wape"] for choice in choices] == [50, 15]


def test_options_select_a_block_or_a_sheet(write_grid):
    table = [["month", "left", "right"], *TABLE[1:]]
    for path in (write_grid([*OTHER_TABLE, [], *table]), None):
        report = run_score(
            path or write_sheets(A=OTHER_TABLE, B=table), actual="left", forecast="right"
        )
        assert get_score(report)["wape"] == 15


@pytest.mark.parametrize("sku", ["tea", "A1"])
def test_row_that_can_be_a_summary_or_a_product_raises_input_error(sku):
    path = write_csv([["sku", "actual", "forecast"], [sku, 4, 5], [], ["Max", 4, 6]])
    assert get_option_choices(path) == [{"range": "A1:C2"}, {"range": "A1:C4"}]


@pytest.mark.parametrize("seed", range(10))
def test_blank_rows_and_columns_never_split_one_table(seed):
    generator = random.Random(seed)
    for _ in range(100):
        keys = generator.choice([["sku"], ["month"], ["sku", "month"], ["model", "sku", "month"]])
        rows = [[*keys, "actual", "forecast", "other"]]
        for index in range(generator.randint(2, 12)):
            labels = {
                "sku": generator.choice(["tea", "jam", "A7", "store", "12"]),
                "month": f"2026-{index + 1:02}",
                "model": generator.choice(["forecast", "naive"]),
            }
            values = generator.choices(["5", "7.5", "$3", "NA", ""], k=3)
            rows.append([*(labels[key] for key in keys), *values])
        spacer_index = generator.randint(1, len(rows[0]))
        rows = [[*row[:spacer_index], "", *row[spacer_index:]] for row in rows]
        for _ in range(3):
            index = generator.randint(1, len(rows))
            rows[index:index] = generator.choice([[[]], [[], ["North"]]])
        assert len(find_blocks(rows)) == 1, rows


@pytest.mark.parametrize("row", [["jam", "closed", "no forecast"], ["Average", "4", "5"]])
def test_data_rows_after_an_irregular_row_stay_in_the_table(row):
    rows = [["sku", "actual", "forecast"], ["tea", "4", "5"], [], row]
    for following_rows in ([["oat", "1", "2"]], [[], ["oat", "1", "2"]]):
        assert len(find_blocks(rows + following_rows)) == 1


def test_total_row_on_one_side_of_a_blank_column_does_not_split_the_table():
    lines = ["sku,month,,region,actual,forecast", "a,2026-01,,N,4,5", ",,,Total,4,5"]
    assert len(find_blocks([line.split(",") for line in lines])) == 1


def test_only_sheet_with_an_actual_and_a_forecast_is_selected():
    sales = [["month", "units"], ["2026-01", 3]]
    assert get_score(run_score(write_sheets(Sales=sales, Plan=TABLE)))["wape"] == 15
    path = write_sheets(Sales=sales, Plan=TABLE, Old=OTHER_TABLE)
    assert get_option_choices(path) == [{"sheet": "Plan"}, {"sheet": "Old"}]


def test_range_selects_the_only_sheet_with_values_in_it():
    path = write_sheets(Old=OTHER_TABLE, Plan=[*[[]] * 6, *([None, *row] for row in TABLE)])
    assert get_score(run_score(path, range="B7:D10"))["wape"] == 15


def test_chart_sheet_is_skipped_without_output(capfd):
    workbook = openpyxl.load_workbook(write_sheets(Plan=TABLE, Prices=PRICES))
    workbook.create_chartsheet("Chart", 0).add_chart(openpyxl.chart.LineChart())
    workbook.save("grid.xlsx")
    assert get_score(run_score("grid.xlsx"))["wape"] == 15
    assert "is a chart" in capture_input_error("grid.xlsx", sheet="1")
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
@pytest.mark.parametrize("nested_key", ["sku", "month"])
@pytest.mark.parametrize("variant", ["named", "unnamed", "swapped", "two index levels"])
def test_pandas_nested_header_matches_flat_table(suffix, nested_key, variant):
    keys = ["store", "sku", "month"] if variant == "two index levels" else ["sku", "month"]
    labels = {"store": ["east", "west"], "sku": ["tea", "jam"], "month": ["2026-01", "2026-02"]}
    index = pd.MultiIndex.from_product([labels[key] for key in keys], names=keys)
    frame = pd.DataFrame({"actual": range(10, 10 + len(index)), "forecast": 13}, index)
    frame.to_csv("flat.csv")
    nested = frame.rename_axis(columns="measure").unstack(nested_key)
    if variant == "unnamed":
        nested.columns.names = [None, None]
    if variant == "swapped":
        nested = nested.swaplevel(axis=1).sort_index(axis=1)
    (nested.to_csv if suffix == "csv" else nested.to_excel)(f"nested.{suffix}")
    expected, actual = (get_score(run_score(path)) for path in ("flat.csv", f"nested.{suffix}"))
    for key in ("wape", "bias", "points", "series"):
        assert actual[key] == pytest.approx(expected[key])


def test_row_of_missing_values_is_not_a_row_of_index_names():
    report = run_score("sku,actual,forecast\ntea,4,5\njam,,\noat,4,5\n")
    assert (report["rows"]["read"], get_score(report)["wape"]) == (3, 25)


def test_rename_swaps_columns_and_renames_partition_keys():
    expected = run_score("sku,actual,forecast\ntea,4,5\n")
    write_text_file("data/Art No=tea/t.csv", "forecast,actual\n4,5\n")
    report = run_score("data", rename=["art_no=sku", "ACTUAL=forecast", "forecast=actual"])
    assert_reports_equal(report, expected)


@pytest.mark.parametrize(
    "values", [["month"], ["=a"], ["month="], ["month=Actual"], ["month=a", "Month=b"]]
)
def test_invalid_rename_raises_input_error(values):
    assert "--rename" in capture_input_error(write_csv(TABLE), rename=values)


def test_old_name_that_is_in_no_source_raises_input_error():
    values = ["plant=site", "regoin=area"]
    source = create_in_memory_source(pl.DataFrame({"Plant": ["a"], "region": ["b"]}), "t")
    apply_renames(source, parse_renames(values))
    validate_renames_applied(values[:1], [source])
    with pytest.raises(fcaudit.InputError, match=r"'regoin', which is in no input.*'region'"):
        validate_renames_applied(values, [source])
