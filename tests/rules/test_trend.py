"""Ordering and validation of the saved reports that `trend` reads."""

import json
from pathlib import Path

import jsonschema
import pytest
from helpers import get_finding_codes, run_score, write_text_file


def save_report(path, month, forecast=12, **options):
    report = run_score(f"sku,month,actual,f,price\np,2026-{month:02},10,{forecast},2\n", **options)
    return write_text_file(path, json.dumps(report))


def test_reports_are_ordered_by_the_periods_they_cover(cli):
    save_report("a.json", 3, 13)
    save_report("b.json", 1, 11)
    save_report("c.json", 2, 12)
    points = cli("trend a.json b.json c.json --format json").json["points"]
    assert [(point["period"], point["wape"]) for point in points] == [
        ("2026-01", 10),
        ("2026-02", 20),
        ("2026-03", 30),
    ]
    assert "▁▅█" in cli("trend a.json b.json c.json").out
    assert "| 2026-02 | 20.0% |" in cli("trend . --format markdown").out


@pytest.mark.parametrize(
    "options", [{"grain": "total-month"}, {"weight": "price"}, {"average": "series"}]
)
def test_incomparable_reports_exit_2_with_both_paths(cli, options):
    result = cli(f"trend {save_report('a.json', 1)} {save_report('b.json', 2, **options)}")
    assert (result.status, result.out) == (2, "")
    assert "b.json cannot be compared with a.json" in result.err


@pytest.mark.parametrize(
    ("corrupt_text", "expected_message"),
    [
        (lambda text: text[:500], "truncated"),
        (lambda text: text.replace('"schema_version": 1', '"schema_version": 2'), "Upgrade"),
        (lambda text: text.replace('"wape": 20.0', '"wape": "low"'), "damaged"),
        (lambda text: "[]", "not an fcaudit report"),
    ],
)
def test_invalid_report_exits_2_with_its_path(cli, corrupt_text, expected_message):
    write_text_file("b.json", corrupt_text(Path(save_report("b.json", 2)).read_text()))
    result = cli(f"trend {save_report('a.json', 1)} b.json")
    assert result.status == 2
    assert "b.json" in result.err
    assert expected_message in result.err


def save_monthly_reports(make_row, month_count=6):
    """Save a report for each month. `make_row(month, sku_index)` gives "actual,f,g"."""
    for month in range(1, month_count + 1):
        rows = [f"p{index},2026-{month:02},{make_row(month, index)}\n" for index in range(10)]
        report = run_score("sku,month,actual,f,g\n" + "".join(rows), forecast=["f", "g"])
        write_text_file(f"{month}.json", json.dumps(report))


def save_lag_reports(error_by_lag_by_month):
    """Save a report for each month, with the given absolute error at each lag."""
    for month, error_by_lag in enumerate(error_by_lag_by_month, start=1):
        rows = [
            f"p{index},2026-{month:02},{lag},100,{100 + error * (-1) ** index}\n"
            for lag, error in error_by_lag.items()
            for index in range(10)
        ]
        report = run_score("sku,month,lag,actual,forecast\n" + "".join(rows))
        write_text_file(f"{month}.json", json.dumps(report))


def test_output_matches_its_schema_and_the_headline_matches_the_table(cli):
    save_monthly_reports(lambda month, index: f"100,{110 if month < 4 else 130},95")
    trend = cli("trend . --format json --fail-on error-rising").json
    jsonschema.validate(trend, cli("schema trend").json)
    assert trend["verdicts"][0]["after"]["reports"] == ["./4.json", "./5.json", "./6.json"]
    text = cli("trend . --format markdown").out
    assert "worse since 2026-04. WAPE averaged 10.0% in 2026-01 to 2026-03, and 30.0%" in text
    assert "| WAPE | 10.0% | 30.0% |" in text
    assert cli("schema").json["title"] == "Report"
    assert cli("schema other").status == 2


def test_falling_coverage_is_reported(cli):
    save_monthly_reports(lambda month, index: f"100,{'' if month > 4 and index > 1 else 110},95")
    result = cli("trend . --format json --fail-on coverage-falling")
    (finding,) = (item for item in result.json["findings"] if item["code"] == "coverage-falling")
    assert finding["evidence"] == {
        "f": {"coverage": {"early": 100, "late": 20, "since": "2026-05"}}
    }
    assert result.status == 1


@pytest.mark.parametrize(
    ("latest_row", "expected_reason"),
    [("0,110,95", "WAPE is undefined"), ("100,,95", "no usable score for f")],
)
def test_fail_on_fails_without_a_latest_figure(cli, latest_row, expected_reason):
    save_monthly_reports(lambda month, index: latest_row if month == 3 else "100,110,95", 3)
    result = cli("trend . --format json --fail-on error-rising")
    assert result.status == 1
    assert expected_reason in result.json["checks"][0]["reason"]
    assert result.json["verdicts"][0]["verdict"] == "unknown"


@pytest.mark.parametrize(
    ("early_errors", "late_errors", "expected"),
    [
        ({1: 5, 2: 10}, {1: 5, 2: 10, 3: 60}, ("no clear change", 7.5, 7.5)),
        ({1: 5, 2: 10, 3: 60}, {1: 10, 2: 20}, ("worse", 7.5, 15)),
        ({1: 5}, {3: 30}, ("no clear change", 30, 30)),
    ],
)
def test_reports_are_compared_at_equal_lags(cli, early_errors, late_errors, expected):
    save_lag_reports([early_errors] * 3 + [late_errors] * 3)
    (verdict,) = cli("trend . --format json").json["verdicts"]
    assert (verdict["verdict"], verdict["early"], verdict["late"]) == expected


@pytest.mark.parametrize("late_factor", [1, 2])
def test_periods_of_a_rolling_backtest_are_compared_at_equal_lags(late_factor):
    rows = []
    for origin in range(12):
        for lag in range(1, 5):
            error = 10 * lag * (late_factor if origin + lag > 8 else 1)
            rows += [
                f"p{i},{origin},{origin + lag},100,{100 + error * (-1) ** i}" for i in range(8)
            ]
    report = run_score("\n".join(["sku,origin,period,actual,forecast", *rows, ""]), by="period")
    codes = get_finding_codes(report)
    assert "partial-periods" in codes
    assert ("error-rising" in codes) == (late_factor == 2)


def test_accepted_finding_does_not_fail_the_trend(cli):
    save_monthly_reports(lambda month, index: f"100,{110 if month < 4 else 130},95")
    assert cli("trend . --fail-on error-rising").status == 1
    entry = '[[accept]]\ncode = "error-rising"\nuntil = 2999-01-01\nreason = "New range"\n'
    write_text_file("fcaudit.toml", entry)
    result = cli("trend . --fail-on error-rising")
    assert result.status == 0
    assert "New range" in result.out


@pytest.mark.parametrize(("last_forecast", "expected_status"), [(85, 1), (115, 1), (100, 0)])
def test_corrected_bias_does_not_hide_a_later_drift(cli, last_forecast, expected_status):
    forecasts = [60] * 4 + [100] * 5 + [last_forecast] * 3

    def make_row(month, index):
        forecast = forecasts[month - 1] + 45 * (-1) ** index / 10 + month % 2 / 10
        return f"100,{forecast},{forecast + 1}"

    save_monthly_reports(make_row, len(forecasts))
    assert cli("trend . --fail-on drifting-bias").status == expected_status
