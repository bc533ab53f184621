"""The accuracy in each period, in the report and in the workbook."""

import io
import random

import openpyxl
import polars as pl
from pytest import approx

import fcaudit
from fcaudit.render.formats.workbook import render_xlsx

MONTHS = [f"{year}-{month:02}" for year in (2025, 2026) for month in range(1, 9)]


def make_table():
    generator = random.Random(0)
    return pl.DataFrame(
        {
            "sku": sku,
            "desk": desk,
            "month": month,
            "actual": generator.randint(80, 120),
            "forecast": generator.randint(80, 120),
        }
        for sku, desk in [("a", "north"), ("b", "north"), ("c", "south")]
        for month in MONTHS
    )


def test_workbook_has_the_accuracy_of_the_last_13_periods():
    table = make_table()
    report = fcaudit.review(table, id="sku", by="desk", targets=85)
    workbook = openpyxl.load_workbook(io.BytesIO(render_xlsx(report)))
    sheet = workbook["Accuracy by month"]
    header, *rows = sheet[sheet.auto_filter.ref]
    assert [cell.value for cell in header] == ["Group", "Target", *MONTHS[-13:]]
    groups = [table, table.filter(desk="north"), table.filter(desk="south")]
    for group, row in zip(groups, rows, strict=True):
        for month, cell in zip(MONTHS[-13:], row[2:], strict=True):
            points = group.filter(month=month)
            wape = (points["forecast"] - points["actual"]).abs().sum() / points["actual"].sum()
            assert cell.value == approx(1 - wape)
            assert ("✓" in cell.number_format) == (wape <= 0.15)
    assert len(workbook["Summary"]._charts) == 1


def test_slices_by_period_are_omitted():
    records = fcaudit.review(make_table(), id="sku", by="month").sections["accuracy_by_period"]
    assert [(record["period"], record["slice"]) for record in records] == [
        (month, {}) for month in MONTHS[-13:]
    ]
