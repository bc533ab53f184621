"""Metadata in a workbook's XML that fastexcel omits: size, merged and hidden cells, formulas."""

import re
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple
from xml.etree import ElementTree

from fcaudit.base import limits
from fcaudit.read.sources.sheet_extent import ExtentEstimate, parse_column_number, validate_extent
from fcaudit.read.sources.source import SourceFile
lazy from fcaudit.read.sources import other_workbooks

FORMULA_CELL_PATTERN = re.compile(
    rb'<c r="([A-Z]+)(\d+)"([^>]*)><f\b[^<]*(?:</f>)?(?:<v ?/>|<v>([^<]*)</v>)?'
)
HIDDEN_COLUMNS_PATTERN = re.compile(
    rb'<col (?=[^>]*hidden="(?:1|true)")(?=[^>]*min="(\d+)")(?=[^>]*max="(\d+)")'
)
HIDDEN_ROW_PATTERN = re.compile(rb'<row r="(\d+)"[^>]* hidden="(?:1|true)"')
MERGED_RANGE_PATTERN = re.compile(rb'mergeCell ref="([A-Z]+)(\d+):[A-Z]+(\d+)"')
# Ten decimals, or a negative exponent. Each pattern starts with a literal, for a fast search.
LONG_FRACTION_PATTERNS = (re.compile(rb"\.\d{10}"), re.compile(rb"-(?<=[eE]-)\d+\s*<"))
XLSX_1904_PATTERN = re.compile(rb"""workbookPr\b[^>]*\bdate1904=["'](?:1|true)["']""")
CHUNK_BYTES = 1 << 22


class MergedRange(NamedTuple):
    """The 0-based first column and inclusive row range of a merged cell."""

    column: int
    first_row: int
    last_row: int


@dataclass
class SheetMetadata:
    """The special cells of a sheet. All indices are 0-based."""

    uncalculated_cells: list[tuple[int, int]] = field(default_factory=list)  # Row and column.
    merged_ranges: list[MergedRange] = field(default_factory=list)
    hidden_columns: list[int] = field(default_factory=list)
    hidden_rows: list[int] = field(default_factory=list)
    can_have_long_fractions: bool = False  # If false, no number has more than nine decimals.
    can_have_unlisted_merges: bool = False  # If true, `merged_ranges` may be incomplete.

    def add_chunk(self, chunk: bytes, *, calculates_on_load: bool) -> None:
        """Add the special cells in `chunk`, which has the XML of whole rows.

        `calculates_on_load` says that a formula's stored result of 0 is a placeholder.
        """
        # A substring test is much faster than a pattern that finds no match.
        if b"<f" in chunk:
            self.uncalculated_cells.extend(
                _iter_uncalculated_cells(chunk, calculates_on_load=calculates_on_load)
            )
        if b"mergeCell" in chunk:
            self.merged_ranges.extend(_iter_merged_ranges(chunk))
        if b"hidden=" in chunk:
            self.hidden_rows.extend(
                int(row_number) - 1 for row_number in HIDDEN_ROW_PATTERN.findall(chunk)
            )
            self.hidden_columns.extend(_iter_hidden_columns(chunk))
        if not self.can_have_long_fractions:
            self.can_have_long_fractions = any(
                pattern.search(chunk) for pattern in LONG_FRACTION_PATTERNS
            )


def validate_unpacked_size(file: SourceFile) -> None:
    """Raise InputError if `file` is an archive that exceeds the limit on uncompressed bytes."""
    if not zipfile.is_zipfile(file.path):
        return
    with zipfile.ZipFile(file.path) as archive:
        size_bytes = sum(entry.file_size for entry in archive.infolist())
    limits.validate_limit(
        limits.MAX_WORKBOOK_BYTES,
        size_bytes,
        f"unpacked bytes in {file.name}",
        "Save the table as CSV or Parquet.",
    )


def is_xlsx(file: SourceFile) -> bool:
    """Return whether the workbook `file` has Excel's XML, unlike an xls, xlsb or ods file."""
    if not zipfile.is_zipfile(file.path):
        return False
    with zipfile.ZipFile(file.path) as archive:
        return "xl/workbook.xml" in archive.namelist()


def read_serial_base_year(file: SourceFile) -> int | None:
    """Return the year from which `file` counts its serial dates, or None if that is unknown."""
    if is_xlsx(file):
        with zipfile.ZipFile(file.path) as archive:
            return 1904 if XLSX_1904_PATTERN.search(archive.read("xl/workbook.xml")) else 1900
    return other_workbooks.read_base_year(file.path)


def read_sheet_metadata(file: SourceFile, sheet_name: str) -> SheetMetadata:
    """Return the metadata of `sheet_name` in `file`, which lists no cells unless it is an xlsx.

    Raises InputError if the extent of the sheet exceeds a limit.
    """
    if not is_xlsx(file):
        return SheetMetadata(
            can_have_long_fractions=True,
            can_have_unlisted_merges=other_workbooks.can_have_merged_rows(file.path),
        )
    with zipfile.ZipFile(file.path) as archive:
        workbook_xml = archive.read("xl/workbook.xml")
        # Libraries that write formulas store no result, or 0, and make Excel calculate on load.
        calculates_on_load = re.search(rb'fullCalcOnLoad="(1|true)"', workbook_xml) is not None
        entry_name = _find_sheet_entry(archive, workbook_xml, sheet_name)
        metadata, extent_estimate = SheetMetadata(), ExtentEstimate()
        for chunk in _iter_xml_chunks(archive, entry_name):
            metadata.add_chunk(chunk, calculates_on_load=calculates_on_load)
            extent_estimate.add_chunk(chunk)
        if not extent_estimate.is_within_limits:
            with archive.open(entry_name) as stream:
                validate_extent(stream, f"the sheet '{sheet_name}' of {file.name}")
    return metadata


def list_chart_sheets(file: SourceFile) -> list[str]:
    """Return the names of the sheets of `file` that have only a chart, if it is an xlsx."""
    if not is_xlsx(file):
        return []
    with zipfile.ZipFile(file.path) as archive:
        if not any("chartsheet" in name for name in archive.namelist()):
            return []
        workbook_xml = archive.read("xl/workbook.xml")
        sheets = ElementTree.fromstring(workbook_xml).iterfind(".//{*}sheet")
        sheet_names = [str(sheet.get("name")) for sheet in sheets]
        return [
            name
            for name in sheet_names
            if "chartsheets/" in _find_sheet_entry(archive, workbook_xml, name)
        ]


def _iter_uncalculated_cells(
    chunk: bytes, *, calculates_on_load: bool
) -> Iterator[tuple[int, int]]:
    for letters, row_number, attributes, value in FORMULA_CELL_PATTERN.findall(chunk):
        is_placeholder = calculates_on_load and value in (b"", b"0", b"0.0")
        # An empty string is a valid result.
        has_result = value or b'"str"' in attributes
        if is_placeholder or not has_result:
            yield int(row_number) - 1, parse_column_number(letters) - 1


def _iter_merged_ranges(chunk: bytes) -> Iterator[MergedRange]:
    for letters, first_row_number, last_row_number in MERGED_RANGE_PATTERN.findall(chunk):
        yield MergedRange(
            column=parse_column_number(letters) - 1,
            first_row=int(first_row_number) - 1,
            last_row=int(last_row_number) - 1,
        )


def _iter_hidden_columns(chunk: bytes) -> Iterator[int]:
    for first_number, last_number in HIDDEN_COLUMNS_PATTERN.findall(chunk):
        yield from range(int(first_number) - 1, min(int(last_number), limits.MAX_COLUMNS))


def _find_sheet_entry(archive: zipfile.ZipFile, workbook_xml: bytes, sheet_name: str) -> str:
    """Return the name of the entry in `archive` that has the XML of `sheet_name`."""
    sheets = ElementTree.fromstring(workbook_xml).iterfind(".//{*}sheet")
    sheet = next(sheet for sheet in sheets if sheet.get("name") == sheet_name)
    relationship_id = next(value for key, value in sheet.items() if key.endswith("}id"))
    relationships = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    target = next(
        str(relationship.get("Target"))
        for relationship in relationships
        if relationship.get("Id") == relationship_id
    )
    return target[1:] if target.startswith("/") else f"xl/{target}"


def _iter_xml_chunks(archive: zipfile.ZipFile, entry_name: str) -> Iterator[bytes]:
    """Yield a sheet's XML in chunks that are split only between rows."""
    remainder = b""
    with archive.open(entry_name) as stream:
        while data := stream.read(CHUNK_BYTES):
            complete_rows, _, remainder = (remainder + data).rpartition(b"row>")
            yield complete_rows
    yield remainder
