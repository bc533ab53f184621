"""Workbooks of degenerate reports: each is written, and its charts refer to existing cells."""

from itertools import combinations, product
from pathlib import Path

import openpyxl
import polars as pl
import pytest
from helpers import make_week_dates

import fcaudit
from fcaudit.render.formats import workbook

KEYS = pl.DataFrame(product("ab", make_week_dates(4)), schema=["sku", "week"], orient="row")
BASE_TABLE = KEYS.with_columns(region=pl.lit("north"), actual=10, system=12, planner=9)
IS_LAST_WEEK = pl.col("week") == pl.col("week").max()
TABLES = {
    "all zero": BASE_TABLE.with_columns(actual=0, system=0, planner=0),
    "zero actuals": BASE_TABLE.with_columns(actual=0),
    "zero actuals in the last period": BASE_TABLE.with_columns(actual=10 * ~IS_LAST_WEEK),
    "zero actuals in one series": BASE_TABLE.with_columns(actual=10 * (pl.col("sku") == "b")),
    "no error": BASE_TABLE.with_columns(system=10, planner=10),
    "null labels": BASE_TABLE.with_columns(region=pl.lit(None, pl.String)),
    "no id column": BASE_TABLE.filter(sku="a").drop("sku", "region"),
    "one row": BASE_TABLE.head(1),
}
COMMANDS = [
    "score t.csv --stages system,planner",
    "score t.csv --stages system,planner --by region --grain sku,week --grain week",
    "gate t.csv --stages system,planner --check wape<50",
    "review t.csv --stages system,planner",
    "explain t.csv",
    "explain t.csv --by region",
    "incentive t.csv",
    "trend r.json",
]


def count_valid_charts(path):
    """Assert that each chart in `path` plots existing cells with a value.

    Returns the number of charts on data sheets.
    """
    chart_count = 0
    book = openpyxl.load_workbook(path)
    for chart_sheet in book:
        for chart in chart_sheet._charts:
            values = []
            for series in chart.series:
                cell_range = openpyxl.worksheet.cell_range.CellRange(series.val.numRef.f)
                sheet = book[cell_range.title]
                assert 1 < cell_range.min_row <= cell_range.max_row <= sheet.max_row
                assert cell_range.max_col <= sheet.max_column
                values += [sheet.cell(*position).value for position in cell_range.cells]
            assert any(value is not None for value in values)
            chart_count += chart_sheet.title != "Summary"
    return chart_count


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize("table_name", TABLES)
def test_workbook_is_written_whenever_json_is(cli, table_name, command):
    TABLES[table_name].write_csv("t.csv")
    if command.startswith("trend"):
        assert cli("score t.csv -o r.json").status == 0
    result = cli(f"{command} -o out.json -o out.xlsx")
    if result.status == 2:
        assert cli(f"{command} -o out.json").err == result.err
    else:
        assert result.status in (0, 1), result.err
        count_valid_charts("out.xlsx")


@pytest.mark.parametrize(
    ("section", "chart_keys"),
    [("stairstep", ["stage", "wape"]), ("change_by", ["rate", "mix", "other"])],
)
def test_chart_omits_any_subset_of_null_columns(section, chart_keys, monkeypatch):
    report = fcaudit.review(BASE_TABLE, stages=["system", "planner"])
    # The summary sheet's view requires some of these values.
    view = workbook.build_view(report)
    monkeypatch.setattr(workbook, "build_view", lambda _: view)
    records = report.sections[section]
    for null_count in range(len(chart_keys) + 1):
        for null_keys in combinations(chart_keys, null_count):
            report.sections[section] = [record | dict.fromkeys(null_keys) for record in records]
            Path("out.xlsx").write_bytes(workbook.render_xlsx(report))
            is_plottable = null_count < (1 if section == "stairstep" else len(chart_keys))
            assert count_valid_charts("out.xlsx") == 1 + is_plottable
