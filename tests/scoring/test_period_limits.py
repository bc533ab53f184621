"""An outlying date or an excessive lag is scored in bounded memory, or is named in an error."""

import pytest
from helpers import capture_input_error, get_score, run_score, write_text_file

from fcaudit.base import limits

FILL_OPTIONS = {"missing_actual": "zero", "benchmark": "naive"}
DAYS = ("2026-01-01", "2026-01-02")
HOURS = ("2026-01-01 08:00", "2026-01-01 09:00")


def make_csv(periods, extra_row, series_count=200):
    rows = [f"s{index},{period},5,6" for index in range(series_count) for period in periods]
    return "\n".join(["sku,period,actual,forecast", *rows, extra_row, ""])


@pytest.mark.parametrize(
    ("periods", "outlier"),
    [
        (DAYS, "9999-12-31"),
        (DAYS, "2206-01-03"),
        (("2026-01", "2026-02"), "9999-12"),
        (HOURS, "2062-01-01 10:00"),
        (HOURS, "1026-01-01 10:00"),
        (("1", "2"), "999999999"),
    ],
)
def test_benchmark_error_names_outlying_period(periods, outlier):
    message = capture_input_error(make_csv(periods, f"s1,{outlier},5,6"), **FILL_OPTIONS)
    assert outlier in message
    assert "--missing-actual zero" in message


def test_history_error_names_outlying_period():
    history = write_text_file("history.csv", make_csv(HOURS, "s1,1026-01-01 10:00,5,6"))
    forecasts = make_csv(("2026-01-01 10:00", "2026-01-01 11:00"), "")
    message = capture_input_error(forecasts, history=history, missing_actual="zero")
    assert "history.csv has no period between 1026-01-01 10:00 and" in message


def test_past_date_that_lengthens_one_series_is_scored(monkeypatch):
    monkeypatch.setattr(limits, "MAX_SPARSE_VALUES", 0)
    report = run_score(make_csv(DAYS, "s1,2020-01-01,5,6"), **FILL_OPTIONS)
    assert get_score(report, "naive")["points"] > 0


def test_filled_value_count_is_limited_without_outlier(monkeypatch):
    monkeypatch.setattr(limits, "MAX_FILLED_VALUES", 1000)
    rows = [f"s{index},{index},5,6" for index in range(1, 301)]
    message = capture_input_error(make_csv((), "\n".join(rows)), id="sku", **FILL_OPTIONS)
    assert "from 1 to 300: 45,150, and the limit is 30,000" in message


def test_lag_column_error_names_outlying_period():
    rows = [f"a,{period},1,5,6\n" for period in (*HOURS, "4026-01-01 10:00")]
    assert "4026-01-01 10:00" in capture_input_error("sku,date,lag,actual,f\n" + "".join(rows))


@pytest.mark.parametrize(
    ("periods", "lag"),
    [
        (["2026-02"], 99999999),
        (["2026-02"], -99999999),
        (["2026-01", "2026-02"], 202601),
        (["2025", "2026"], 2026),
        (DAYS, 46027),
        (DAYS, 20260106),
        (DAYS, 10**30),
        (HOURS, 20260106),
        (["1", "2"], 20260106),
    ],
)
def test_excessive_lag_error_names_column_and_value(periods, lag):
    rows = "".join(f"p,{period},{lag},4,1\n" for period in periods)
    message = capture_input_error(f"sku,date,lag,actual,f\n{rows}")
    assert f"column 'lag': the lag '{lag}' exceeds the limit" in message


def test_excessive_lag_is_rejected_before_periods_are_derived():
    actuals = write_text_file("actuals.csv", "sku,month,actual\np,2026-01,4\np,2026-02,5\n")
    message = capture_input_error("sku,origin,lag,f\np,2026-01,99999999,1\n", actuals_from=actuals)
    assert "column 'lag': the lag '99999999'" in message


@pytest.mark.parametrize(
    ("periods", "lag"), [(HOURS, 10 * 8760), (DAYS, 30 * 365), (["2025", "2026"], 150)]
)
def test_long_lag_within_limit_is_scored(periods, lag):
    rows = "".join(f"p,{period},{lag},4,1\n" for period in periods)
    assert get_score(run_score(f"sku,date,lag,actual,f\n{rows}"))["points"] == 2


def test_calendar_filter_error_names_outlying_period():
    calendar = write_text_file("calendar.csv", "date,fp\n2026-01-01,P1\n2026-01-02,P2\n")
    table = make_csv(HOURS, "s1,9999-12-31 10:00,5,6")
    assert "9999-12-31" in capture_input_error(table, calendar=calendar, where="fp=P1")


def test_calendar_range_error_names_end_date():
    ranges = "start date,end date,fp\n2026-01-01,2026-01-03,P1\n2026-01-04,9999-12-31,P2\n"
    calendar = write_text_file("calendar.csv", ranges)
    assert "9999-12-31" in capture_input_error(make_csv(DAYS, ""), calendar=calendar)
