"""The limit on a sheet's extent, the number of times a sheet is parsed, and concurrent opening."""

import random
import re
import zipfile
from datetime import date, time
from pathlib import Path

import fastexcel
import openpyxl
import polars as pl
import pytest
import xlsxwriter
from helpers import assert_reports_equal, capture_input_error, get_score, run_score
from polars.testing import assert_frame_equal

from fcaudit.base import limits
from fcaudit.read.sources import sheet_xml
from fcaudit.read.sources.source import SourceFile
from fcaudit.read.sources.workbook_reader import WorkbookReader

ROWS = [["sku", "actual", "f"], ["a", 100, 110], ["b", 100, 90]]
SHEET_ENTRY = "xl/worksheets/sheet1.xml"
# Equivalent serializations of a sheet, as a pattern and its replacement.
XML_VARIANTS = {
    "unchanged": (rb"^", b""),
    "no dimension": (rb"<dimension [^>]*>", b""),
    "small dimension": (rb'<dimension ref="[^"]*"', b'<dimension ref="A1"'),
    "large dimension": (rb'<dimension ref="[^"]*"', b'<dimension ref="A1:XFD1048576"'),
    "reference is not first": (rb"<c r=", b'<c s="0" r='),
    "single quotes": (rb' r="(\w+)"', rb" r='\1'"),
    "no row numbers": (rb'<row r="\d+"', b"<row"),
    "namespace prefix": (
        rb"<(/?)(?=[a-z])|(xmlns)=",
        lambda m: b"xmlns:x=" if m[2] else m[0] + b"x:",
    ),
}


@pytest.fixture
def loaded_sheets(monkeypatch):
    """Return a list that gets the name of each sheet that fastexcel parses."""
    sheet_names = []
    load_sheet = fastexcel.ExcelReader.load_sheet

    def record_load(reader, sheet_name, **options):
        sheet_names.append(sheet_name)
        return load_sheet(reader, sheet_name, **options)

    monkeypatch.setattr(fastexcel.ExcelReader, "load_sheet", record_load)
    return sheet_names


def write_workbook(rows=ROWS, extra_cells=(), path="t.xlsx"):
    with xlsxwriter.Workbook(path) as workbook:
        sheet = workbook.add_worksheet("Data")
        for row_index, row in enumerate(rows):
            sheet.write_row(row_index, 0, row)
        for reference in extra_cells:
            sheet.write(reference, "x")
    return path


def replace_in_sheet_xml(path, pattern, replacement):
    with zipfile.ZipFile(path) as archive:
        entries = {name: archive.read(name) for name in archive.namelist()}
    entries[SHEET_ENTRY], match_count = re.subn(pattern, replacement, entries[SHEET_ENTRY])
    assert match_count
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in entries.items():
            archive.writestr(name, data)
    return path


@pytest.mark.parametrize("variant", XML_VARIANTS)
@pytest.mark.parametrize("references", [["E1048576"], ["ET1048576"], ["XFD300"], ["ZZ2", "A9000"]])
def test_distant_cell_is_named_before_the_sheet_is_loaded(variant, references, loaded_sheets):
    path = replace_in_sheet_xml(write_workbook(extra_cells=references), *XML_VARIANTS[variant])
    assert f"as far as {' and '.join(references)}." in capture_input_error(path)
    assert loaded_sheets == []


@pytest.mark.parametrize("variant", XML_VARIANTS)
def test_table_without_distant_cells_is_scored(variant):
    path = replace_in_sheet_xml(write_workbook(), *XML_VARIANTS[variant])
    assert get_score(run_score(path))["wape"] == 10


def test_distant_cell_in_the_header_row_is_named():
    assert "XFD1" in capture_input_error(write_workbook(extra_cells=["XFD1"]))


def test_wide_table_is_accepted_without_the_exact_scan(monkeypatch):
    monkeypatch.delattr(sheet_xml, "validate_extent")
    path = write_workbook([range(3000)] * 3)
    sheet_xml.read_sheet_metadata(SourceFile(name=path, path=path, argument=path), "Data")


def test_distant_cell_without_a_reference_is_named():
    row = b'<row r="1000000">' + b"<c/>" * 9 + b"<c><v>1</v></c></row></sheetData>"
    assert "J1000000" in capture_input_error(
        replace_in_sheet_xml(write_workbook(), b"</sheetData>", row)
    )


def test_distant_cell_is_detected_in_any_chunk(monkeypatch):
    monkeypatch.setattr(sheet_xml, "CHUNK_BYTES", 64)
    assert "ZZ2 and A9000" in capture_input_error(write_workbook(extra_cells=["ZZ2", "A9000"]))


def test_distant_cell_without_a_value_is_ignored():
    row = b'<row r="1048576"><c r="XFD1048576" s="0"/></row></sheetData>'
    path = replace_in_sheet_xml(write_workbook(), b"</sheetData>", row)
    assert get_score(run_score(path))["wape"] == 10


def test_distant_cell_on_an_unselected_sheet_is_ignored():
    workbook = openpyxl.load_workbook(write_workbook())
    workbook.create_sheet("Notes")["XFD1048576"] = "x"
    workbook.save("t.xlsx")
    assert get_score(run_score("t.xlsx", sheet="Data"))["wape"] == 10
    assert "the sheet 'Notes'" in capture_input_error("t.xlsx")


def test_dense_sheet_above_the_cell_limit_raises_input_error(monkeypatch):
    monkeypatch.setattr(limits, "MAX_SHEET_CELLS", 8)
    assert "9, and the limit is 8" in capture_input_error(write_workbook())


@pytest.mark.parametrize(("forecast", "expected_load_count"), [(12, 1), (0.25, 1), (1 / 3, 2)])
def test_sheet_is_parsed_again_only_for_long_fractions(
    forecast, expected_load_count, loaded_sheets
):
    run_score(write_workbook([*ROWS, ["c", 10, forecast]]))
    assert len(loaded_sheets) == expected_load_count


@pytest.mark.parametrize("seed", range(40))
def test_numeric_cells_equal_the_float_conversion_of_fastexcel(seed):
    rng = random.Random(seed)
    exact_values = [None, "", "x", "007", " 5", "5 ", "+5", "1e3", "1,5", "inf", ".5", "#N/A", 0]
    exact_values += [round(rng.uniform(-1, 1) * 10**power, 2) for power in range(6)]
    exact_values += [123456.123456789, 10**15 + 1, 1e22]
    other_values = [True, False, date(2026, 1, 5), time(8, 30), 1e-12, rng.random(), 5 + 1e-10]
    workbook = openpyxl.Workbook()
    for row in (["a", "b", "c"], *(rng.choices(exact_values, k=3) for _ in range(8))):
        workbook.active.append(row)
    workbook.active.append([1, 2, other_values[seed // 2 % len(other_values)] if seed % 2 else 3])
    workbook.save("t.xlsx")
    reader = WorkbookReader(SourceFile(name="t.xlsx", path="t.xlsx", argument="t.xlsx"))
    body = reader.read_text_cells("Sheet")[0].slice(1)
    expected = reader.load_sheet("Sheet", "float", first_row=1).to_polars()
    expected.columns = body.columns
    assert_frame_equal(reader.read_numeric_cells("Sheet", 1, body), expected, check_exact=True)


def test_directory_of_workbooks_is_read_in_name_order():
    Path("exports").mkdir()
    tables = [
        pl.DataFrame({"sku": range(row_count), "actual": 10, "f": index})
        for index, row_count in enumerate([2000, 2, 500, 3, 1])
    ]
    for index, table in enumerate(tables):
        write_workbook([table.columns, *table.rows()], path=f"exports/{'abcde'[index]}.xlsx")
    assert_reports_equal(
        run_score("exports", duplicates="last"),
        run_score(pl.concat(tables), duplicates="last"),
        keys=["scores"],
    )


def test_error_of_the_first_invalid_workbook_is_raised():
    Path("exports").mkdir()
    for name, references in {"a": [], "b": ["Z1000000"], "c": ["Y1000000"]}.items():
        write_workbook(extra_cells=references, path=f"exports/{name}.xlsx")
    assert "Z1000000" in capture_input_error("exports")
