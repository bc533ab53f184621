"""Workbooks other than xlsx. LibreOffice saved the xls and ods files in tests/data."""

import struct
import zipfile
from datetime import date

import pytest
from helpers import REPOSITORY_ROOT, capture_input_error, run_score

from fcaudit.read.sources.other_workbooks import can_have_merged_rows

DATA_DIRECTORY = REPOSITORY_ROOT / "tests" / "data"
DAYS = [date(2025, 6, 9), date(2025, 6, 10)]
EPOCH_BY_BASE_YEAR = {1900: date(1899, 12, 30), 1904: date(1904, 1, 1)}
# Record types of MS-XLSB.
ROW, REAL_CELL, TEXT_CELL, CELL_FORMAT, MERGED_CELL = 0, 5, 6, 47, 176
BEGIN_SHEET_DATA, END_SHEET_DATA, DIMENSIONS = 145, 146, 148
END_SHEETS, END_BOOK, BOOK_PROPERTIES, SHEET, BEGIN_CELL_FORMATS = 144, 132, 153, 156, 617
RELATIONSHIPS = (
    '<Relationships xmlns="http://schemas.openxmlformats.org/package/2006/relationships">'
    '<Relationship Id="rId1" Target="{}" '
    'Type="http://schemas.openxmlformats.org/officeDocument/2006/relationships/{}"/>'
    "</Relationships>"
)


def encode_record(record_type, body=b""):
    """Return an xlsb record, whose `body` must have fewer than 128 bytes."""
    high_bits, low_bits = divmod(record_type, 128)
    type_bytes = [low_bits + 128, high_bits] if high_bits else [low_bits]
    return bytes([*type_bytes, len(body)]) + body


def encode_text(text):
    return struct.pack("<I", len(text)) + text.encode("utf-16-le")


def write_xlsb(base_year, *, has_date_format):
    """Write a row for each of DAYS, counted from `base_year`, and return the path."""
    rows = [["date", "actual", "forecast"]]
    rows += [[(day - EPOCH_BY_BASE_YEAR[base_year]).days, 10, 11] for day in DAYS]
    sheet = encode_record(DIMENSIONS, struct.pack("<4I", 0, len(DAYS), 0, 2))
    sheet += encode_record(BEGIN_SHEET_DATA)
    for row_index, row in enumerate(rows):
        sheet += encode_record(ROW, struct.pack("<I13x", row_index))
        for column_index, value in enumerate(row):
            cell = struct.pack("<II", column_index, has_date_format and column_index == 0)
            if isinstance(value, str):
                sheet += encode_record(TEXT_CELL, cell + encode_text(value))
            else:
                sheet += encode_record(REAL_CELL, cell + struct.pack("<d", value))
    workbook = encode_record(BOOK_PROPERTIES, struct.pack("<I8x", base_year == 1904))
    workbook += encode_record(SHEET, bytes(8) + encode_text("rId1") + encode_text("Sales"))
    styles = encode_record(BEGIN_CELL_FORMATS, struct.pack("<I", 2))
    for number_format in (0, 14):  # General, and a short date.
        styles += encode_record(CELL_FORMAT, struct.pack("<2xH12x", number_format))
    entries = {
        "_rels/.rels": RELATIONSHIPS.format("xl/workbook.bin", "officeDocument"),
        "xl/_rels/workbook.bin.rels": RELATIONSHIPS.format("worksheets/sheet1.bin", "worksheet"),
        "xl/workbook.bin": workbook + encode_record(END_SHEETS) + encode_record(END_BOOK),
        "xl/styles.bin": styles,
        "xl/worksheets/sheet1.bin": sheet + encode_record(END_SHEET_DATA),
    }
    with zipfile.ZipFile("t.xlsb", "w") as archive:
        for name, content in entries.items():
            archive.writestr(name, content)
    return "t.xlsb"


def assert_days_read(path, **options):
    span = run_score(path, **options)["span"]
    assert [span["first"], span["last"]] == [day.isoformat() for day in DAYS]


@pytest.mark.parametrize("base_year", EPOCH_BY_BASE_YEAR)
@pytest.mark.parametrize("sheet", ["serial", "formatted"])
def test_xls_dates_follow_the_date_system(base_year, sheet):
    assert_days_read(DATA_DIRECTORY / f"dates-{base_year}.xls", sheet=sheet)


@pytest.mark.parametrize("base_year", EPOCH_BY_BASE_YEAR)
@pytest.mark.parametrize("has_date_format", [False, True])
def test_xlsb_dates_follow_the_date_system(base_year, has_date_format):
    assert_days_read(write_xlsb(base_year, has_date_format=has_date_format))


@pytest.mark.parametrize("sheet", ["serial", "formatted"])
def test_ods_dates_follow_the_date_system(sheet):
    assert_days_read(DATA_DIRECTORY / "dates-1904.ods", sheet=sheet)


def write_ods(settings="", label_attributes=""):
    """Write a row for each of DAYS, with a category only in the first, and return the path."""

    def format_cell(value):
        if value is None:
            return "<table:table-cell/>"
        if isinstance(value, int):
            return f'<table:table-cell office:value-type="float" office:value="{value}"/>'
        attributes = label_attributes if value == "tea" else ""
        return (
            f'<table:table-cell {attributes} office:value-type="string">'
            f"<text:p>{value}</text:p></table:table-cell>"
        )

    rows = [["category", "date", "actual", "forecast"]]
    for category, day in zip(["tea", None], DAYS, strict=True):
        rows.append([category, (day - EPOCH_BY_BASE_YEAR[1900]).days, 10, 11])
    body = "".join(
        f"<table:table-row>{''.join(map(format_cell, row))}</table:table-row>" for row in rows
    )
    with zipfile.ZipFile("t.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        archive.writestr(
            "content.xml",
            f'<office:spreadsheet>{settings}<table:table table:name="Sales">{body}</table:table>'
            "</office:spreadsheet>",
        )
    return "t.ods"


@pytest.mark.parametrize("label_attributes", ["", 'table:number-rows-spanned="1"'])
def test_ods_with_default_date_system_and_an_empty_label_is_read(label_attributes):
    assert_days_read(write_ods(label_attributes=label_attributes))


def test_ods_with_another_date_system_raises_input_error():
    path = write_ods('<table:null-date table:date-value="1900-01-01"/>')
    assert "1900 or 1904" in capture_input_error(path)


def test_merged_ids_in_ods_raise_input_error():
    path = write_ods(label_attributes='table:number-rows-spanned="2"')
    assert "row 3, column 'category' is empty or merged" in capture_input_error(path)


@pytest.mark.parametrize("last_row", [1, 2])
def test_only_xlsb_ranges_of_several_rows_count_as_merged(last_row):
    with zipfile.ZipFile("t.xlsb", "w") as archive:
        record = encode_record(MERGED_CELL, struct.pack("<4I", 1, last_row, 0, 1))
        archive.writestr("xl/worksheets/sheet1.bin", record)
    assert can_have_merged_rows("t.xlsb") == (last_row > 1)


def test_xls_without_merged_cells_is_recognized():
    assert not can_have_merged_rows(DATA_DIRECTORY / "dates-1900.xls")


def test_merged_ids_in_xls_raise_input_error():
    message = capture_input_error(DATA_DIRECTORY / "merged-ids.xls")
    assert "row 3, column 'sku' is empty or merged" in message
