"""A result as one flat table: a Polars frame, or CSV that is safe to open in a spreadsheet."""

import io
import json
from collections.abc import Mapping
from dataclasses import fields
from typing import Any, BinaryIO

import polars as pl

from fcaudit.base import formatting
from fcaudit.base.errors import InputError, format_choices_hint
from fcaudit.report.json_values import SIGNIFICANT_DIGITS, to_json_value
from fcaudit.report.results import (
    OUTCOME_SECTIONS,
    CheckResult,
    Comparison,
    Finding,
    Incentive,
    Offender,
    Report,
)
from fcaudit.report.sections import Record
from fcaudit.report.trends import Trend, TrendPoint, TrendVerdict

COUNT_COLUMNS = ("series", "points", "zero_actuals")
CHECK_COLUMNS = ("check", "model", "grain", "passed", "value", "limit", "margin", "reason")
RECORD_CLASS_BY_LIST: dict[str, type[Any]] = {
    "points": TrendPoint,
    "verdicts": TrendVerdict,
    "comparisons": Comparison,
    "offenders": Offender,
    "incentives": Incentive,
    "checks": CheckResult,
    "findings": Finding,
}
FORMULA_PREFIX_PATTERN = r"^\s*[-=+@]"
SIGNED_NUMBER_PATTERN = r"^[-+]?\d+(\.\d+)?$"
CONTROL_CHARACTER_PATTERN = r"[\p{Cc}\u2028-\u202e\u2066-\u2069]"


def build_score_frame(report: Report) -> pl.DataFrame:
    """Return the scores of `report`, with one row per score and one column per metric."""
    scores = report.scores
    columns = [
        pl.Series("grain", [score.grain for score in scores], pl.String),
        pl.Series("model", [score.model for score in scores], pl.String),
        pl.Series("slice_by", [_format_slice_keys(score.slice) for score in scores], pl.String),
        pl.Series("slice", [_format_slice_values(score.slice) for score in scores], pl.String),
        *(
            pl.Series(name, [getattr(score, name) for score in scores], pl.Int64)
            for name in COUNT_COLUMNS
        ),
        pl.Series("volume", [score.volume for score in scores], pl.Float64),
        *(
            pl.Series(metric, [score.values.get(metric) for score in scores], pl.Float64)
            for metric in report.metrics
        ),
    ]
    return pl.DataFrame(columns)


def render_csv(result: Report | Trend) -> str:
    """Return the main table of `result` as CSV, with a "where" column if rows were filtered."""
    table = _build_main_table(result)
    if isinstance(result, Report) and result.settings.get("where"):
        table = table.with_columns(where=pl.lit(", ".join(result.settings["where"])))
    buffer = io.BytesIO()
    write_csv(table.lazy(), buffer)
    return buffer.getvalue().decode()


def write_csv(table: pl.LazyFrame, file: BinaryIO) -> None:
    """Stream `table` to `file` as CSV, with floats rounded and strings and headers escaped."""
    column_names = table.collect_schema().names()
    escaped_names = _escape_csv_strings(pl.Series(column_names))
    table.with_columns(
        pl.selectors.string().map_batches(_escape_csv_strings, pl.String, is_elementwise=True),
        pl.selectors.float().round_sig_figs(SIGNIFICANT_DIGITS),
    ).rename(dict(zip(column_names, escaped_names, strict=True))).sink_csv(file)


def _build_main_table(result: Report | Trend) -> pl.DataFrame:
    """Return the table that is specific to the command, or the scores if it has none."""
    records: list[Record]
    if isinstance(result, Trend):
        records = [vars(point) for point in result.points]
    elif result.incentives:
        records = [vars(incentive) for incentive in result.incentives]
    elif result.verdict is not None:
        return _build_outcome_table(result)
    elif result.checks:
        records = [
            {name: getattr(check, name) for name in CHECK_COLUMNS} for check in result.checks
        ]
    else:
        section_records = result.sections.get("scorecard") or result.sections.get("change_by")
        if not section_records:
            return build_score_frame(result)
        records = [
            {
                **record,
                "slice_by": _format_slice_keys(record["slice"]),
                "slice": _format_slice_values(record["slice"]),
            }
            for record in section_records
        ]
    return pl.DataFrame(records, infer_schema_length=None)


def _build_outcome_table(report: Report) -> pl.DataFrame:
    """Return the command's main section, with a column for each id of a series."""
    section = next(section for section in OUTCOME_SECTIONS if section in report.sections)
    return build_named_table(report, section).drop("slice_by", strict=False)


def build_named_table(result: Report | Trend, name: str | None) -> pl.DataFrame:
    """Return the list or section `name` of `result`, or by default its scores or its points.

    A slice becomes "slice_by" and "slice", a series one column for each id, and other nested
    values JSON text. Raises InputError if there is no such table.
    """
    if isinstance(result, Report) and name in (None, "scores"):
        return build_score_frame(result)
    tables = {
        key: getattr(result, key) or [] for key in RECORD_CLASS_BY_LIST if hasattr(result, key)
    }
    if isinstance(result, Report):
        tables = {"scores": [], **tables, **result.sections}
    name = name or "points"
    if name not in tables:
        raise InputError(
            f"There is no table '{name}'.", format_choices_hint(name, tables, "tables")
        )
    rows = [
        _flatten_record(item if isinstance(item, dict) else vars(item)) for item in tables[name]
    ]
    if not rows and isinstance(result, Report) and name in result.sections:
        return pl.DataFrame(schema=["grain", *(result.section_info or {})[name].headings])
    if not rows:
        return pl.DataFrame(schema=_list_record_columns(RECORD_CLASS_BY_LIST[name]))
    return pl.DataFrame(rows, infer_schema_length=None)


def _list_record_columns(record_class: type[Any]) -> list[str]:
    """Return the columns that every flattened record of `record_class` has."""
    empty_values: Record = {"slice": {}, "series": {}}
    record = {field.name: empty_values.get(field.name) for field in fields(record_class)}
    return list(_flatten_record(record))


def _flatten_record(record: Record) -> Record:
    row: Record = {}
    id_columns: Record = {}
    for key, value in record.items():
        if key == "slice":
            row |= {"slice_by": _format_slice_keys(value), "slice": _format_slice_values(value)}
        elif key == "series" and isinstance(value, Mapping):
            id_columns = {f"series {name}": label for name, label in value.items()}
        elif isinstance(value, str | int | float | None):
            row[key] = value
        else:
            row[key] = json.dumps(to_json_value(value))
    return row | id_columns


def _format_slice_keys(slice_values: Mapping[str, str]) -> str | None:
    return ",".join(slice_values) or None


def _format_slice_values(slice_values: Mapping[str, str]) -> str | None:
    return formatting.format_series_name(slice_values) if slice_values else None


def _escape_csv_strings(values: pl.Series) -> pl.Series:
    """Escape the control characters in `values`, and prefix formulas with an apostrophe.

    A spreadsheet evaluates a cell that starts with =, +, - or @. Signed numbers are not prefixed.
    """
    distinct_values = values.unique()
    unsafe_values = distinct_values.filter(
        distinct_values.str.contains(f"{FORMULA_PREFIX_PATTERN}|{CONTROL_CHARACTER_PATTERN}")
    )
    if unsafe_values.is_empty():
        return values
    escaped_values = pl.Series(
        [formatting.escape_control_characters(text) for text in unsafe_values], dtype=pl.String
    )
    is_number = escaped_values.str.contains(SIGNED_NUMBER_PATTERN)
    is_formula = escaped_values.str.contains(FORMULA_PREFIX_PATTERN) & ~is_number
    replacements = ("'" + escaped_values).zip_with(is_formula, escaped_values)
    return values.replace(unsafe_values, replacements)
