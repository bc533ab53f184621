"""Parsing of dates and periods, tested through the report."""

from datetime import UTC, datetime, timedelta

import pandas as pd
import polars as pl
import pytest
from helpers import capture_input_error, get_score, run_score


def make_csv_with_dates(*values, header="date"):
    return f"{header};actual;f\n" + "".join(f"{value};1;1\n" for value in values)


def compute_span(table, **options):
    span = run_score(table, **options)["span"]
    return span["period"], span["first"], span["last"]


DAY_SPAN = ("day", "2026-12-30", "2026-12-31")
MONTH_SPAN = ("month", "2026-11", "2026-12")


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (["2026-12-30", "2026-12-31"], DAY_SPAN),
        (["30.12.2026", "31.12.2026"], DAY_SPAN),
        (["12/30/2026", "12/31/2026"], DAY_SPAN),
        (["30/12/26", "31/12/26"], DAY_SPAN),
        (["20261230", "20261231"], DAY_SPAN),
        (["30-Dec-26", "Dec 31, 2026"], DAY_SPAN),
        (["46386", "46387"], DAY_SPAN),
        (["2026-12-30 00:00:00", "2026-12-31T00:00:00Z"], DAY_SPAN),
        (["2026-11", "2026-12"], MONTH_SPAN),
        (["Nov-26", "Dec-26"], MONTH_SPAN),
        (["202611", "202612"], MONTH_SPAN),
        (["2026-11-30", "2026-12-31"], MONTH_SPAN),
        (["2026-W53", "2027-W01"], ("week", "2026-W53", "2027-W01")),
        (["2026Q4", "Q1 2027"], ("quarter", "2026-Q4", "2027-Q1")),
        (["2025", "2026"], ("year", "2025", "2026")),
        (["9", "10"], ("period", "9", "10")),
    ],
)
def test_supported_format_gives_expected_period_and_span(values, expected):
    assert compute_span(make_csv_with_dates(*values)) == expected


def test_year_and_month_columns_combine_into_months():
    assert (
        compute_span(make_csv_with_dates("2026;11", "2026;12", header="year;month")) == MONTH_SPAN
    )


def test_ambiguous_field_order_requires_date_format():
    table = make_csv_with_dates("01/02/2026", "01/03/2026")
    assert "--date-format" in capture_input_error(table)
    assert compute_span(table, date_format="day-first") == ("month", "2026-02", "2026-03")
    assert compute_span(table, date_format="%m/%d/%Y") == ("day", "2026-01-02", "2026-01-03")


def test_day_above_12_determines_field_order():
    assert compute_span(make_csv_with_dates("01/02/2026", "01/13/2026"))[1:] == (
        "2026-01-02",
        "2026-01-13",
    )


@pytest.mark.parametrize("invalid_date", ["2026-02-30", "soon", "13/13/2026"])
def test_invalid_date_raises_input_error_with_value(invalid_date):
    assert f"'{invalid_date}'" in capture_input_error(
        make_csv_with_dates("2026-01-01", invalid_date)
    )


def test_timestamp_with_offset_belongs_to_local_day():
    text = make_csv_with_dates("2026-02-01T00:00:00+01:00", "2026-02-01T01:00:00+01:00")
    times = [datetime(2026, 1, 31, 23, tzinfo=UTC) + timedelta(hours=n) for n in range(2)]
    zoned_table = pl.DataFrame(
        {"time": pl.Series(times).dt.convert_time_zone("Europe/Paris"), "actual": 1, "f": 1}
    )
    for table in (text, zoned_table):
        report = run_score(table, grain="total-month", by="period")
        assert get_score(report, period="2026-02")["volume"] == 2


def test_repeated_daylight_saving_hour_is_not_duplicate():
    table = make_csv_with_dates(
        "2026-10-25T01:00+02:00", "2026-10-25T02:00+02:00", "2026-10-25T02:00+01:00"
    )
    assert get_score(run_score(table))["points"] == 3


def test_row_without_date_is_counted_as_excluded():
    assert run_score(make_csv_with_dates("2026-01-01", ""))["rows"]["excluded"] == {
        "missing_date": 1
    }


@pytest.mark.parametrize("frequency", ["D", "W", "M", "Q", "Y"])
def test_pandas_periods_in_parquet_match_dataframe(frequency):
    table = pd.DataFrame(
        {"ds": pd.period_range("2026-01-07", periods=3, freq=frequency), "y": 1, "f": 1}
    )
    table.to_parquet("t.parquet")
    assert compute_span("t.parquet") == compute_span(table)
