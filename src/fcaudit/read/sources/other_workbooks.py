"""The date system and the merged cells of xls, xlsb and ods workbooks, which fastexcel omits."""

import re
import struct
import zipfile
from collections.abc import Iterator
from pathlib import Path

# The record Date1904 with each of its values, and the header of CalcPrecision, which follows it.
XLS_RECORDS_BY_BASE_YEAR = {
    1900: bytes.fromhex("2200 0200 0000 0e00 0200"),
    1904: bytes.fromhex("2200 0200 0100 0e00 0200"),
}
# The record MergeCells: its type, its size in bytes and its count of ranges.
XLS_MERGE_PATTERN = re.compile(rb"\xe5\x00(?=(....))", re.DOTALL)
XLS_RANGE = struct.Struct("<HH4x")  # The first and the last row.
# The record BrtMergeCell: its type, its size in bytes, and its first and last row.
XLSB_MERGE_PATTERN = re.compile(rb"\xb0\x01\x10(?=(....)(....))", re.DOTALL)
XLSB_PROPERTIES_RECORD_TYPE = 153  # BrtWbProp, whose lowest bit selects the 1904 date system.
XLSB_WORKBOOK_ENTRY = "xl/workbook.bin"
ODS_CONTENT_ENTRY = "content.xml"
ODS_MERGE_PATTERN = re.compile(rb"""number-rows-spanned\s*=\s*["'](?!1["'])""")
ODS_NULL_DATE_PATTERN = re.compile(rb"""null-date\b[^>]*date-value\s*=\s*["']([\d-]{10})""")
ODS_DEFAULT_NULL_DATE = b"1899-12-30"
BASE_YEAR_BY_ODS_NULL_DATE = {ODS_DEFAULT_NULL_DATE: 1900, b"1904-01-01": 1904}


def read_base_year(path: str) -> int | None:
    """Return the year from which the workbook at `path` counts serial dates, or None if unknown."""
    if not zipfile.is_zipfile(path):
        content = Path(path).read_bytes()
        years = [year for year, records in XLS_RECORDS_BY_BASE_YEAR.items() if records in content]
        return years[0] if len(years) == 1 else None
    with zipfile.ZipFile(path) as archive:
        if ODS_CONTENT_ENTRY in archive.namelist():
            match = ODS_NULL_DATE_PATTERN.search(archive.read(ODS_CONTENT_ENTRY))
            return BASE_YEAR_BY_ODS_NULL_DATE.get(match[1] if match else ODS_DEFAULT_NULL_DATE)
        for record_type, body in _iter_xlsb_records(archive.read(XLSB_WORKBOOK_ENTRY)):
            if record_type == XLSB_PROPERTIES_RECORD_TYPE and body:
                return 1904 if body[0] & 1 else 1900
    return None


def can_have_merged_rows(path: str) -> bool:
    """Return whether a cell on any sheet of the workbook at `path` may span several rows.

    Other bytes can match the pattern of a record, so only a false result is certain.
    """
    if not zipfile.is_zipfile(path):
        return _has_xls_merged_rows(Path(path).read_bytes())
    with zipfile.ZipFile(path) as archive:
        if ODS_CONTENT_ENTRY in archive.namelist():
            return ODS_MERGE_PATTERN.search(archive.read(ODS_CONTENT_ENTRY)) is not None
        return any(
            first_row != last_row
            for name in archive.namelist()
            if name.startswith("xl/worksheets/")
            for first_row, last_row in XLSB_MERGE_PATTERN.findall(archive.read(name))
        )


def _has_xls_merged_rows(content: bytes) -> bool:
    for match in XLS_MERGE_PATTERN.finditer(content):
        size_bytes, range_count = struct.unpack("<HH", match[1])
        ranges = content[match.end(1) : match.end(1) + size_bytes - 2]
        if size_bytes - 2 != range_count * XLS_RANGE.size or len(ranges) != size_bytes - 2:
            continue
        if any(first_row != last_row for first_row, last_row in XLS_RANGE.iter_unpack(ranges)):
            return True
    return False


def _iter_xlsb_records(content: bytes) -> Iterator[tuple[int, bytes]]:
    """Yield the type and the body of each record in `content`."""
    offset = 0
    while offset < len(content):
        record_type, offset = _read_varint(content, offset)
        size_bytes, offset = _read_varint(content, offset)
        yield record_type, content[offset : offset + size_bytes]
        offset += size_bytes


def _read_varint(content: bytes, offset: int) -> tuple[int, int]:
    """Return the integer of up to four bytes at `offset` in `content`, and the offset after it."""
    value = 0
    for index, byte in enumerate(content[offset : offset + 4]):
        value |= (byte & 0x7F) << (7 * index)
        offset += 1
        if byte < 0x80:
            break
    return value, offset
