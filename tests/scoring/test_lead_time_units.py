"""Conversion of lead times with a unit to the table's periods."""

import polars as pl
import pytest
from helpers import capture_input_error, get_score, make_week_dates, run_score

WEEKS = make_week_dates(12)
MONTHS = [f"2026-{month:02}" for month in range(1, 13)]


def make_snapshots(periods):
    """Return forecasts of `periods` that are 10 too high, so a window's RMSE is 10 per period."""
    rows = [
        ("a", periods[origin], periods[origin + lag], 100, 110)
        for origin in range(4)
        for lag in range(1, 9)
    ]
    return pl.DataFrame(rows, ["sku", "cutoff", "period", "actual", "forecast"], orient="row")


def score_with_column(name, value, periods=WEEKS):
    attributes = pl.DataFrame({"sku": ["a"], name: [value]})
    return run_score(make_snapshots(periods), attributes=attributes, lead_time=name)


@pytest.mark.parametrize(
    ("periods", "lead_time", "period_count"),
    [
        (WEEKS, "14d", 2),
        (WEEKS, "15 Days", 3),
        (WEEKS, "2w", 2),
        (WEEKS, "1m", 5),
        (WEEKS, "20wd", 4),
        (WEEKS, "36h", 1),
        (MONTHS, "90d", 3),
        (MONTHS, "6w", 2),
        (MONTHS, "2m", 2),
        (MONTHS, "0.5y", 6),
    ],
)
def test_duration_is_rounded_up_to_periods(periods, lead_time, period_count):
    report = run_score(make_snapshots(periods), lead_time=lead_time)
    assert get_score(report)["lead_time_rmse"] == 10 * period_count
    assert f"counts as {period_count} " in " ".join(report["conventions"])


@pytest.mark.parametrize(
    ("name", "value", "period_count"),
    [
        ("lead_time_days", 8, 2),
        ("LT (weeks)", 4, 4),
        ("LeadTimeMonths", 1, 5),
        ("LEADTIMEDAYS", 7, 1),
        ("lt_d", 3, 1),
        ("Lead time (working days)", 20, 4),
        ("Lieferzeit Tage", "7,5", 2),
        ("lead_time", "21 days", 3),
        ("lead_time", 7, 7),
    ],
)
def test_column_unit_comes_from_name_or_value(name, value, period_count):
    assert get_score(score_with_column(name, value))["lead_time_rmse"] == 10 * period_count


def test_report_states_conversion_of_column():
    conventions = score_with_column("lead_time_days", 14)["conventions"]
    assert "are in days, and are rounded up to whole weeks" in " ".join(conventions)


def test_unit_with_numbered_periods_raises_input_error():
    table = make_snapshots(range(1, 13))
    assert "only numbered" in capture_input_error(table, lead_time="14d")
    table = table.with_columns(lead_time_days=2)
    assert "only numbered" in capture_input_error(table, lead_time="lead_time_days")


@pytest.mark.parametrize(
    ("lead_time", "message"),
    [("0d", "lead-time"), ("60d", "beyond every forecast"), ("days_or_weeks", "several units")],
)
def test_unusable_lead_time_raises_input_error(lead_time, message):
    table = make_snapshots(WEEKS)
    attributes = pl.DataFrame({"sku": ["a"], "days_or_weeks": [2]})
    assert message in capture_input_error(table, attributes=attributes, lead_time=lead_time)


@pytest.mark.parametrize("lead_time", [2, "14d"])
def test_window_counts_weeks_where_lags_count_months(lead_time):
    # WEEKS[4] is the first week of February, and WEEKS[8] of March.
    rows = [
        ("a", cycle, WEEKS[first_week + offset], 100, 110 + offset)
        for cycle, first_week in (("2026-01", 4), ("2026-02", 8))
        for offset in range(4)
    ]
    table = pl.DataFrame(rows, ["sku", "snapshot", "week", "actual", "forecast"], orient="row")
    assert get_score(run_score(table, lead_time=lead_time))["lead_time_rmse"] == 10 + 11
