"""Validation of wide tables: series in different units, and columns that count from a date."""

import re

from fcaudit.base.errors import InputError, OptionChoice, format_quoted_names
from fcaudit.read.schema.series_columns import ACTUAL_AFFIX_PATTERN, SERIES_LABEL
from fcaudit.read.schema.table import PlannedTable
from fcaudit.read.sources.raw_table import RawTable

# Up to MAX_QUANTITY_COUNT series whose volumes differ by this factor may be in different units.
MIN_QUANTITY_RATIO = 30
MAX_QUANTITY_COUNT = 8
LAG_COLUMN_PATTERN = re.compile(r"(?i)\D*(\+|lag) ?_?\d+")
HOUR_COLUMN_PATTERN = re.compile(r"(?i)(h|he|hour)?[ _]?\d\d?(:\d\d)?")
MIN_HOUR_COLUMN_COUNT = 12


def validate_one_quantity(table: PlannedTable) -> None:
    """Raise InputError if the series in the header of `table` may be different quantities."""
    wide_columns = table.roles.wide_columns
    if not wide_columns or SERIES_LABEL not in wide_columns.labels or not table.has_inferred_ids:
        return
    names_by_series: dict[str, list[str]] = {}
    for column, series in zip(wide_columns.columns, wide_columns.labels[SERIES_LABEL], strict=True):
        names_by_series.setdefault(str(series), []).append(column.name)
    if len(names_by_series) > MAX_QUANTITY_COUNT:
        return
    values = RawTable(table).get_numbers(wide_columns.columns, is_sample=True)
    volumes = [max(values[n].abs().sum() for n in group) for group in names_by_series.values()]
    if max(volumes) <= MIN_QUANTITY_RATIO * min(filter(None, volumes), default=0):
        return
    choices: list[OptionChoice] = []
    for series, group in names_by_series.items():
        actual = next(filter(ACTUAL_AFFIX_PATTERN.search, group), series)
        choices.append({"actual": actual, "forecast": [n for n in group if n != actual] or group})
    choices.insert(2, {"id": [column.name for column in table.roles.ids]})
    raise InputError(
        f"{table.name}: {format_quoted_names(names_by_series)} differ so much in size that they "
        "could be different quantities, which cannot be pooled.",
        f"Score one with --actual and --forecast, or pool them with --id {SERIES_LABEL}.",
        choices,
    )


def validate_no_offset_columns(table: PlannedTable) -> None:
    """Raise InputError if `table` has one column for each lag of a cycle, or each hour of a day."""
    roles, measure_names = table.roles, [column.name for column in table.roles.measures]
    lag_names = list(filter(LAG_COLUMN_PATTERN.fullmatch, measure_names))
    if roles.origin and not roles.date and not roles.lag and len(lag_names) > 1:
        raise InputError(
            f"{table.name} has one column for each lag after '{roles.origin.name}' "
            f"({format_quoted_names(lag_names)}), and fcaudit does not read that layout.",
            "Unpivot them into the columns 'lag' and 'forecast', and give --actuals-from.",
        )
    hour_names = list(filter(HOUR_COLUMN_PATTERN.fullmatch, measure_names))
    is_single_hour = table.settings.actual or table.measures.actual
    if roles.date and not is_single_hour and len(hour_names) >= MIN_HOUR_COLUMN_COUNT:
        raise InputError(
            f"{table.name} has numbered columns beside '{roles.date[0].name}', such as one for "
            f"each hour ({format_quoted_names(hour_names)}), and fcaudit does not read them.",
            "Unpivot them into a column such as 'hour' and a column of values.",
        )
