"""The sheets that present a review: their figures, names, labels and print settings."""

import io
import random

import openpyxl
import polars as pl
import pytest
from pytest import approx

import fcaudit
from fcaudit.render.formats.workbook import render_xlsx
from fcaudit.render.formats.workbook.review_sheets import MAX_WORKLIST_SHEETS
from fcaudit.render.formats.workbook.sheet_names import build_unique_sheet_name


def render_review(planners, **options):
    """Return the workbook for one product of each of `planners`, with errors of 10, 30, 50, ..."""
    table = pl.DataFrame(
        {
            "sku": f"p{index}",
            "planner": planner,
            "month": f"2026-0{month}",
            "actual": 100,
            "forecast": 110 + 20 * index + month - 4,
        }
        for index, planner in enumerate(planners)
        for month in range(1, 5)
    )
    report = fcaudit.review(table, id="sku", by="planner", **options)
    return openpyxl.load_workbook(io.BytesIO(render_xlsx(report)))


def read_table(sheet):
    """Return the rows in the autofilter of `sheet`, each as its cells by heading."""
    header, *rows = sheet[sheet.auto_filter.ref]
    return [dict(zip([cell.value for cell in header], row, strict=True)) for row in rows]


@pytest.fixture(scope="module")
def workbook():
    return render_review(["Ana", "Ben"], targets=80, metric="mae")


def test_scorecard_marks_targets_with_colour_and_symbol(workbook):
    overall, ana, ben = read_table(workbook["Scorecard"])
    assert [row["Latest period"].value for row in (overall, ana, ben)] == approx([0.8, 0.9, 0.7])
    assert ben["Last 3 periods"].value == approx(0.71)
    assert ben["Bias, latest period"].value == approx(0.3)
    assert ben["MAE, latest period"].value == approx(30)
    cells = [row["Latest period"] for row in (overall, ana, ben)]
    assert [cell.number_format[1] for cell in cells] == ["✓", "✓", "✗"]
    assert [cell.fill.fgColor.rgb for cell in cells] == ["FFD5EDD8", "FFD5EDD8", "FFF9D3D0"]


def test_scorecard_without_targets_has_no_status():
    rows = read_table(render_review(["Ana", "Ben"])["Scorecard"])
    assert "Target" not in rows[0]
    assert {row["Latest period"].number_format for row in rows} == {"0.0%"}


def test_labels_are_words(workbook):
    windows = {row["Window"].value for row in read_table(workbook["Scorecard data"])}
    assert windows == {"Latest period", "Last 3 periods", "Year to date"}
    for name in workbook.sheetnames:
        if name != "Notes":
            assert not [
                value for row in workbook[name].values for value in row if "_" in str(value)
            ]


def test_every_sheet_is_set_up_for_print(workbook):
    for sheet in workbook:
        assert sheet.sheet_properties.pageSetUpPr.fitToPage
        assert sheet.oddFooter.right.text == "Page &P of &N"
        assert bool(sheet.print_title_rows) == (sheet.title not in ("Summary", "Notes"))
        # None is the default of one page, and 0 is any number of pages.
        assert sheet.page_setup.fitToHeight == (None if sheet.title == "Summary" else 0)


def test_each_planner_has_a_worklist_with_their_exact_name():
    planners = ["a:b", "A/B", "=1+1", "x" * 40 + "1", "x" * 40 + "2", "Ana'", "last_3"]
    book = render_review(planners)
    sheets = [sheet for sheet in book if sheet.title.startswith("Worklist ")][::-1]
    assert [sheet["A1"].value for sheet in sheets] == [
        f"Worklist for planner {planner}" for planner in planners
    ]
    for index, sheet in enumerate(sheets):
        (row,) = read_table(sheet)
        assert row["sku"].value == f"p{index}"
        assert row["Absolute error, last 3 periods"].value == 27 + 60 * index


def test_groups_beyond_the_sheet_limit_are_in_the_data_sheet():
    planners = [f"n{index}" for index in range(MAX_WORKLIST_SHEETS + 2)]
    book = render_review(planners)
    names = [name for name in book.sheetnames if name.startswith("Worklist ")]
    assert names == [f"Worklist {planner}" for planner in reversed(planners[2:])]
    assert {row["planner"].value for row in read_table(book["Worklist"])} == set(planners)
    assert "Of 32 groups, the 30" in list(book["Summary"].values)[-1][1]


def test_generated_sheet_names_are_valid_and_unique():
    generator = random.Random(0)
    names = ["Worklist"]
    for _ in range(500):
        text = "".join(generator.choices("aA'[]:*?/\\ \n\0😀é", k=generator.choice([0, 1, 2, 60])))
        name = build_unique_sheet_name("Worklist", text, names)
        assert len(name.encode("utf-16-le")) <= 62
        assert name.isprintable() and not name.endswith("'")
        assert set(name).isdisjoint("[]:*?/\\")
        names.append(name)
    assert len({name.lower() for name in names}) == len(names)
