"""Writes cells and tables to worksheets, and sets each worksheet up for print."""

import datetime
import math
import textwrap
from collections.abc import Iterable, Sequence
from typing import Any

from fcaudit.base import formatting
from fcaudit.base.errors import InputError
from fcaudit.render.formats.workbook.charts import build_column_chart, build_curve_chart
from fcaudit.render.formats.workbook.sheets import Sheet
from fcaudit.report.sections import Heading

MAX_CELL_LENGTH = 32_767  # Excel's limit.
MIN_DATE_YEAR = 1901
MAX_COLUMN_WIDTH = 65
A4_PAPER_INDEX = 9
LINE_HEIGHT, MAX_ROW_HEIGHT = 15, 409  # In points. The latter is Excel's limit.
HEADER_PADDING = 4  # In characters, for the filter button.
NUMBER_FORMAT_BY_UNIT = {
    "percent": "0.0%",
    "bias": "+0.0%;-0.0%;0.0%",
    "points": '+0.0" pp";-0.0" pp";0.0" pp"',
    "count": "#,##0",
    "ratio": "0.000",
}
EXCEL_FORMAT_BY_DATE_PATTERN = {
    "%Y-%m": "yyyy-mm",
    "%Y-%m-%d": "yyyy-mm-dd",
    "%Y-%m-%d %H:%M": "yyyy-mm-dd hh:mm",
}
PERIOD_COLUMNS = ("period", "from", "to", "slice period")
# By whether the target is met. The symbol is in the number format, so the cell stays a number.
STATUS_FORMATS: dict[Any, dict[str, Any]] = {
    True: {"num_format": '"✓ "0.0%', "bg_color": "#D5EDD8", "font_color": "#14532D"},
    False: {"num_format": '"✗ "0.0%', "bg_color": "#F9D3D0", "font_color": "#8B1A10", "bold": True},
}


class WorkbookWriter:
    """Adds worksheets to an XlsxWriter workbook, and caches their cell formats."""

    def __init__(self, workbook: Any) -> None:
        self.workbook = workbook
        self._format_cache: dict[object, Any] = {}

    def add_worksheet(self, name: str) -> Any:
        """Return a new worksheet `name` that prints in landscape, one page wide, with a footer."""
        worksheet = self.workbook.add_worksheet(name)
        worksheet.set_paper(A4_PAPER_INDEX)
        worksheet.set_landscape()
        worksheet.fit_to_pages(1, 0)
        worksheet.set_margins(left=0.5, right=0.5, top=0.5, bottom=0.75)
        worksheet.set_footer("&L&A&RPage &P of &N")
        return worksheet

    def write_sheet(self, sheet: Sheet) -> None:
        """Add a worksheet with the caption, records, autofilter and chart of `sheet`."""
        worksheet = self.add_worksheet(sheet.name)
        widths = [
            _compute_column_width(heading, [record.get(key) for record in sheet.records])
            for key, heading in sheet.headings.items()
        ]
        for column, width in enumerate(widths):
            worksheet.set_column(column, column, width)
        for row, line in enumerate(sheet.caption):
            line_format = self.get_format(bold=True, font_size=14) if row == 0 else None
            self.write_text(worksheet, row, 0, line, line_format)
        if sheet.caption:
            worksheet.hide_gridlines(2)
        self.write_table(worksheet, sheet, sheet.header_row, widths)
        worksheet.freeze_panes(sheet.header_row + 1, 0)
        last_row = sheet.header_row + len(sheet.records)
        worksheet.autofilter(sheet.header_row, 0, last_row, len(widths) - 1)
        worksheet.repeat_rows(0, sheet.header_row)
        if sheet.chart:
            worksheet.insert_chart(1, len(widths) + 1, build_column_chart(self.workbook, sheet))
        if sheet.curves:
            worksheet.insert_chart(1, len(widths) + 1, build_curve_chart(self.workbook, sheet))

    def write_table(
        self, worksheet: Any, sheet: Sheet, header_row: int, widths: Sequence[int]
    ) -> None:
        """Write the headings of `sheet` at `header_row` of `worksheet`, and its records below.

        `widths` has the width of each column, in characters.
        """
        width_by_key = dict(zip(sheet.headings, widths, strict=False))
        labels = [
            (sheet.headings[key].label, width - HEADER_PADDING)
            for key, width in width_by_key.items()
        ]
        worksheet.set_row(header_row, compute_row_height(labels))
        for row, record in enumerate(sheet.records, header_row + 1):
            long_texts = [
                (record[key], width - 2)
                for key, width in width_by_key.items()
                if isinstance(record.get(key), str) and len(record[key]) > width - 2
            ]
            if long_texts:
                worksheet.set_row(row, compute_row_height(long_texts))
        for column, (key, heading) in enumerate(sheet.headings.items()):
            is_numeric = any(isinstance(record.get(key), int | float) for record in sheet.records)
            header_format = self.get_format(
                bold=True,
                bg_color="#E8EDF4",
                text_wrap=True,
                align="right" if is_numeric else "left",
                # A number's indent keeps the filter button from covering its label.
                indent=2 if is_numeric else min(column, 1),
            )
            self.write_text(worksheet, header_row, column, heading.label, header_format)
            self._write_column(worksheet, header_row + 1, column, key, sheet)

    def get_format(self, **properties: Any) -> Any:
        """Return the cell format with `properties`."""
        key = tuple(properties.items())
        if key not in self._format_cache:
            self._format_cache[key] = self.workbook.add_format(properties)
        return self._format_cache[key]

    def write_text(
        self, worksheet: Any, row: int, column: int, text: str, cell_format: Any = None
    ) -> None:
        """Write `text` as a string, never a formula. Raise InputError if it is too long."""
        text = formatting.escape_control_characters(text)
        if len(text) > MAX_CELL_LENGTH:
            raise InputError(
                f"A string of {len(text):,} characters is too long for a cell "
                f"(the limit is {MAX_CELL_LENGTH:,}): {text[:60]}…",
                "Write JSON or CSV.",
            )
        if text.startswith("<r>"):
            # XlsxWriter would write this unescaped, as its own rich text markup.
            fragments = [text[:1], self.get_format(), text[1:]]
            if cell_format is not None:
                fragments.append(cell_format)
            worksheet.write_rich_string(row, column, *fragments)
        else:
            worksheet.write_string(row, column, text, cell_format)

    def _write_period(self, worksheet: Any, row: int, column: int, period: str) -> None:
        """Write `period` as a date if it parses as one from MIN_DATE_YEAR on, else as text."""
        for pattern, excel_format in EXCEL_FORMAT_BY_DATE_PATTERN.items():
            try:
                timestamp = datetime.datetime.strptime(period, pattern)
            except ValueError:
                continue
            if timestamp.year >= MIN_DATE_YEAR:
                date_format = self.get_format(num_format=excel_format, align="left", valign="top")
                worksheet.write_datetime(row, column, timestamp, date_format)
                return
        self.write_text(worksheet, row, column, period, self.get_format(valign="top"))

    def _write_column(
        self, worksheet: Any, first_row: int, column: int, key: str, sheet: Sheet
    ) -> None:
        heading = sheet.headings[key]
        values = [record.get(key) for record in sheet.records]
        style: dict[str, Any] = {"valign": "top"}
        if sheet.caption:
            style |= {"bottom": 1, "bottom_color": "#D9D9D9"}
        plain_format = self.get_format(**style)
        # LibreOffice shows a Boolean in the General format as 0 or 1.
        boolean_format = self.get_format(**style, num_format='"TRUE";"TRUE";"FALSE"')
        # The indent separates the text from a number in the previous column.
        text_format = self.get_format(**style, text_wrap=True, align="left", indent=min(column, 1))
        number_format = self.get_format(**style, num_format=_choose_number_format(heading, values))
        format_by_status = {
            status: self.get_format(**style, **properties)
            for status, properties in STATUS_FORMATS.items()
        }
        status_key = sheet.status_columns.get(key, "")
        # Excel stores a percentage as a fraction.
        divisor = 100 if heading.unit in ("percent", "bias") else 1
        for row, (value, record) in enumerate(zip(values, sheet.records, strict=True), first_row):
            if isinstance(value, bool):
                worksheet.write_boolean(row, column, value, boolean_format)
            elif isinstance(value, int | float):
                if math.isfinite(value):
                    cell_format = format_by_status.get(record.get(status_key, ""), number_format)
                    worksheet.write_number(row, column, value / divisor, cell_format)
            elif value and key in PERIOD_COLUMNS:
                self._write_period(worksheet, row, column, value)
            elif value:
                self.write_text(worksheet, row, column, value, text_format)
            elif sheet.caption:
                worksheet.write_blank(row, column, None, plain_format)


def compute_row_height(texts_with_widths: Iterable[tuple[str, int]]) -> int:
    """Return the height in points that shows each text, wrapped at its width in characters."""
    line_counts = [len(textwrap.wrap(text, width)) for text, width in texts_with_widths]
    return min(LINE_HEIGHT * max([1, *line_counts]) + 3, MAX_ROW_HEIGHT)


def _compute_column_width(heading: Heading, values: list[Any]) -> int:
    max_value_length = max(
        len(f"{value:,.2f}" if isinstance(value, float) else str(value or "")) for value in values
    )
    # A header wraps between words, and leaves space for the filter button.
    max_word_length = max(map(len, heading.label.split()), default=0)
    header_width = max(max_word_length, math.ceil(len(heading.label) / 2)) + HEADER_PADDING + 2
    return min(max(max_value_length + 3, header_width), MAX_COLUMN_WIDTH)


def _choose_number_format(heading: Heading, values: list[Any]) -> str:
    if heading.unit in NUMBER_FORMAT_BY_UNIT:
        return NUMBER_FORMAT_BY_UNIT[heading.unit]
    has_thousands = any(
        isinstance(value, float) and math.isfinite(value) and abs(value) >= 1000 for value in values
    )
    has_fractions = any(isinstance(value, float) and not value.is_integer() for value in values)
    return "#,##0" if has_thousands or not has_fractions else "#,##0.00"
