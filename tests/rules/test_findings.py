"""Each finding is reported for a table that meets its condition, and not for a similar table."""

import random

import polars as pl
import pytest
from helpers import get_finding_codes, make_week_dates, make_weekly_series, run_gate, run_score

from fcaudit.report.trend_codes import TREND_FINDING_CODES
from fcaudit.rules.codes import FINDING_CODES


def make_sku_table(*rows, models=("f",)):
    """Return one SKU for each of `rows`, which hold the actual and a forecast for each model."""
    table = pl.DataFrame(list(rows), ["actual", *models], orient="row", infer_schema_length=None)
    return table.with_columns(sku="s" + pl.int_range(pl.len()).cast(pl.String))


def make_two_model_table(*rows):
    return make_sku_table(*rows, models="ab")


def make_weekly_table(make_rows):
    """Return nine weeks. `make_rows(week_index)` gives (actual, forecast[, is_stockout]) by SKU."""
    return pl.DataFrame(
        [
            {
                "sku": f"s{sku_index}",
                "week": week,
                "actual": float(actual),
                "f": float(forecast),
                "oos": any(stockout_flags),
            }
            for week_index, week in enumerate(make_week_dates(9))
            for sku_index, (actual, forecast, *stockout_flags) in enumerate(make_rows(week_index))
        ]
    )


def make_unbiased_rows(row_count, actual, absolute_error):
    """Return `row_count` pairs of `actual` and a forecast whose error alternates in sign."""
    return [(actual, actual + absolute_error * (-1) ** index) for index in range(row_count)]


def make_snapshot_table(**models):
    """Return actuals of 100. Each of `models` is a function from origin and lag to a forecast."""
    return pl.DataFrame(
        {"sku": sku, "origin": origin, "period": origin + lag, "actual": 100}
        | {name: model(origin, lag) for name, model in models.items()}
        for sku in "xy"
        for origin in range(6)
        for lag in (1, 2)
    )


STATIONARY_TABLE = make_weekly_table(lambda week: make_unbiased_rows(10, 100, 10))
BY_PERIOD = {"by": "period"}
MISSING_PRICE_TABLE = make_sku_table((5, 5), (6, 6)).with_columns(price=pl.Series([1, None]))
OFFSETTING_ERRORS_TABLE = make_weekly_series([10] * 4, a=[11] * 4, b=[7, 13] * 2)
# For each code: the options, a table that triggers the finding, and a table that does not.
CASES = {
    "incoherent": (
        {},
        pl.DataFrame({"sku": ["All", "All/a", "All/b"], "actual": [9, 4, 5], "f": [12, 5, 5]}),
        pl.DataFrame({"sku": ["All", "All/a", "All/b"], "actual": [9, 4, 5], "f": [10, 5, 5]}),
    ),
    "miscalibrated": (
        {},
        make_weekly_series(list(range(40)), m_q10=[18] * 40, m_q90=[21] * 40),
        make_weekly_series(list(range(40)), m_q10=[4] * 40, m_q90=[36] * 40),
    ),
    "lead-time-flip": (
        {"lead_time": 2},
        make_snapshot_table(a=lambda origin, lag: 105, b=lambda origin, lag: 100 + 8 * (-1) ** lag),
        make_snapshot_table(a=lambda origin, lag: 105, b=lambda origin, lag: 108),
    ),
    "nervous-forecast": (
        {},
        make_snapshot_table(f=lambda origin, lag: 100 + 20 * (-1) ** origin * (3 - lag)),
        make_snapshot_table(f=lambda origin, lag: 85 + 20 * lag),
    ),
    "missing-lead-times": (
        {"lead_time": "lead"},
        make_snapshot_table(f=lambda origin, lag: 90).with_columns(lead=pl.when(sku="x").then(2)),
        make_snapshot_table(f=lambda origin, lag: 90).with_columns(lead=2),
    ),
    "stage-hurts": (
        {"stages": "a,b"},
        make_two_model_table(*[(100, 105, 120 + index) for index in range(9)]),
        make_two_model_table(*[(100, 110, 111 + 9 * (-1) ** index) for index in range(8)]),
    ),
    "leakage": (
        {},
        make_weekly_series(list(range(50, 60)), f=list(range(50, 60))),
        make_weekly_series([50] * 10, f=[50] * 10),
    ),
    "one-point-decides": (
        {},
        make_weekly_series([9] * 29 + [-99], f=[8] * 30),
        make_weekly_series([9] * 29 + [30], f=[8] * 30),
    ),
    "error-rising": (
        BY_PERIOD,
        make_weekly_table(lambda week: make_unbiased_rows(10, 100, 10 + week)),
        STATIONARY_TABLE,
    ),
    "error-falling": (
        BY_PERIOD,
        make_weekly_table(lambda week: make_unbiased_rows(10, 100, 20 - week)),
        STATIONARY_TABLE,
    ),
    "columns-set-aside": (
        {},
        make_weekly_series([90, 99], plan=[95, 95], x=[3, 4]),
        make_weekly_series([90, 99], plan=[95, 95], x=[80, 90]),
    ),
    "hidden-total": (
        {},
        make_sku_table((10, 15), (10, 7), (20, 22)),
        make_sku_table((10, 15), (10, 7), (20, 21)),
    ),
    "unsold-periods": (
        {},
        make_weekly_table(lambda week: [(5 if week < 7 else 0, 5)] * 6),
        make_weekly_table(lambda week: [(5 if week % 4 > 0 else 0, 5)] * 20),
    ),
    "empty-model": (
        {},
        make_two_model_table((1, 1.0, None)).cast({"b": pl.Float64}),
        make_two_model_table((1, 1, 1)),
    ),
    "coverage-gap": (
        {},
        make_two_model_table((9, 9, None), (1, 1, 1)),
        make_two_model_table((1, 1, None), *[(9, 9, 9)] * 200),
    ),
    "unforecast-series": (
        {},
        make_sku_table((50, 50), (10, 0)),
        make_sku_table((5000, 5000), (1, 0)),
    ),
    "missing-weights": ({"weight": "price"}, MISSING_PRICE_TABLE, MISSING_PRICE_TABLE.fill_null(1)),
    "zero-beats-model": (
        {},
        make_weekly_series([0, 0, 3], f=[1, 1, 1]),
        make_weekly_series([0, 3, 3], f=[2, 2, 2]),
    ),
    "benchmark-wins": (
        {"benchmark": "naive"},
        make_weekly_series([5, 5, 6], f=[9, 9, 9]),
        make_weekly_series([1, 9, 2], f=[1, 8, 2]),
    ),
    "crossed-quantiles": (
        {},
        make_weekly_series([5], m=[5], m_q10=[6], m_q90=[4]),
        make_weekly_series([5], m=[5], m_q10=[5], m_q90=[5]),
    ),
    "rank-flip": (
        {},
        make_two_model_table((100, 99, 80), (1, 3, 1)),
        make_two_model_table((100, 99, 80), (1, 1, 3)),
    ),
    "cost-flip": (
        {"under_cost": 9, "over_cost": 1},
        make_two_model_table((10, 9, 12)),
        make_two_model_table((10, 11, 12)),
    ),
    "unit-mismatch": (
        {},
        make_weekly_series([120, 240, 180, 60], forecast=[11, 19, 15, 5]),
        make_weekly_series([120, 240, 180, 60], forecast=[40, 1, 2, 30]),
    ),
    "biased": (
        {},
        make_weekly_series([100] * 9, f=[88] * 9),
        make_weekly_series([100] * 4, f=[160, 50, 150, 70]),
    ),
    "grain-flip": (
        {"grain": ["total-week", "total-all"]},
        OFFSETTING_ERRORS_TABLE,
        OFFSETTING_ERRORS_TABLE.with_columns(b=12),
    ),
    "censored-zeros": (
        {"stockout": "oos"},
        make_weekly_series([0, 5], f=[4, 5], oos=[True, False]),
        make_weekly_series([0, 5], f=[4, 5], oos=[False, True]),
    ),
    "near-zero-actuals": (
        {},
        make_weekly_series([0.01, 9, 9], f=[2, 8, 9]),
        make_weekly_series([1, 9, 9], f=[2, 8, 9]),
    ),
    "tail-dominates": (
        {},
        make_sku_table((900, 890), *[(1, 3)] * 9),
        make_sku_table((900, 810), *[(10, 9)] * 9),
    ),
    "tail-hidden": (
        {},
        make_sku_table((900, 890), *[(1, 3)] * 9),
        make_sku_table((900, 810), *[(10, 8)] * 9),
    ),
    "zeros-dropped": (
        {},
        make_weekly_series([0, 5], f=[1, 5]),
        make_weekly_series([0] + [5] * 200, f=[5] * 201),
    ),
    "negative-actuals": (
        {},
        make_weekly_series([-1, 5], f=[1, 5]),
        make_weekly_series([0, 5], f=[1, 5]),
    ),
    "too-close-to-call": (
        {},
        make_two_model_table(*[(10, 11, 13), (10, 13, 11)] * 5, (10, 11, 12)),
        make_two_model_table(*[(10, 11, 13)] * 10),
    ),
    "similar-ids": ({}, "sku,actual,f\nAB-1,1,1\nab 1,1,1\n", "sku,actual,f\n1_11,1,1\n11_1,1,1\n"),
    "partial-periods": (
        {"grain": "total-month"},
        make_weekly_series([1] * 5, f=[1] * 5),
        make_weekly_series([1] * 4, f=[1] * 4),
    ),
    "zeros-growing": (
        BY_PERIOD,
        make_weekly_table(lambda week: [(0 if index < week else 9, 9) for index in range(10)]),
        STATIONARY_TABLE,
    ),
    "tail-growing": (
        BY_PERIOD,
        make_weekly_table(
            lambda week: make_unbiased_rows(4, 900, 90) + make_unbiased_rows(week, 2, 2)
        ),
        STATIONARY_TABLE,
    ),
    "level-shift": (
        BY_PERIOD,
        make_weekly_table(lambda week: make_unbiased_rows(10, 100 + 20 * week, 10)),
        make_weekly_table(lambda week: make_unbiased_rows(10, 100, 20 - 2 * week)),
    ),
    "starving-shelves": (
        BY_PERIOD | {"stockout": "oos"},
        make_weekly_table(
            lambda week: [
                (*row, index < week)
                for index, row in enumerate(make_unbiased_rows(10, 100, 20 - 2 * week))
            ]
        ),
        make_weekly_table(lambda week: make_unbiased_rows(10, 100, 20 - 2 * week)),
    ),
    "drifting-bias": (
        BY_PERIOD,
        make_weekly_table(lambda week: [(100, 100 + 3 * week)]),
        make_weekly_table(lambda week: [(100, 124 - 3 * week)]),
    ),
}


def test_every_finding_code_has_a_test_case():
    # These need a workbook, a review or saved reports: see test_traps, test_review,
    # test_inventory_metrics and test_trend.
    codes_tested_elsewhere = {
        "actuals-restated",
        "coverage-falling",
        "open-period",
        "overwritten-forecasts",
        "total-shift",
        "timing-shift",
        "error-concentrated",
        "not-simulated",
        "stock-flip",
        "stale-forecast",
        "folded-ids",
        "hidden-rows",
        "group-worsened",
        "one-sided-series",
        "unreachable-target",
    }
    assert set(FINDING_CODES) - set(CASES) == codes_tested_elsewhere


@pytest.mark.parametrize("code", CASES)
def test_triggering_table_reports_finding(code):
    options, table, _ = CASES[code]
    assert code in get_finding_codes(run_score(table, **options))


@pytest.mark.parametrize("code", CASES)
def test_similar_table_does_not_report_finding(code):
    options, _, table = CASES[code]
    assert code not in get_finding_codes(run_score(table, **options))


@pytest.mark.parametrize("code", [code for code in TREND_FINDING_CODES if code in CASES])
def test_trend_over_saved_reports_matches_score_by_period(cli, code):
    options, table, _ = CASES[code]
    for (week,), rows in table.group_by("week"):
        rows.write_parquet("week.parquet")
        assert cli(f"score week.parquet --stockout oos --output reports/{week}.json").status == 0
    findings = run_score(table, **options)["findings"]
    (expected,) = (finding for finding in findings if finding["code"] == code)
    result = cli(f"trend reports --format json --fail-on {code}")
    assert expected["message"] in [finding["message"] for finding in result.json["findings"]]
    assert result.status == 1


@pytest.mark.parametrize("seed", range(5))
def test_unbiased_stationary_data_has_no_findings(seed):
    rng = random.Random(seed)
    levels = [rng.uniform(50, 500) for _ in range(40)]
    table = make_weekly_table(
        lambda week: [(rng.gauss(level, level / 10), level) for level in levels]
    )
    assert get_finding_codes(run_score(table, by="period")) == []


@pytest.mark.parametrize(
    ("multiplier", "factor"), [(0.00104, "1000"), (1 / 12.2, "12"), (980, "0.001"), (4, "0.25")]
)
def test_unit_mismatch_names_the_factor_and_replaces_biased(multiplier, factor):
    actuals = [100, 140, 90, 200, 160]
    table = make_weekly_series(actuals, forecast=[actual * multiplier for actual in actuals])
    messages = {finding["code"]: finding["message"] for finding in run_score(table)["findings"]}
    assert messages["unit-mismatch"].endswith(f"--forecast-factor {factor}.")
    assert "biased" not in messages
    assert not run_gate(table, fail_on="biased")["passed"]


@pytest.mark.parametrize("forecasts", [[250] * 6, [100] * 5 + [99999], [0] * 6])
def test_small_ratio_outlier_and_zero_forecast_are_not_unit_mismatches(forecasts):
    report = run_score(make_weekly_series([100] * 6, forecast=forecasts))
    assert "unit-mismatch" not in get_finding_codes(report)


def test_tie_within_float_tolerance_is_not_a_rank_flip():
    report = run_score(make_two_model_table((0.3, 0.1 + 0.1, 0.4), (5, 5, 5)))
    assert report["grains"][0]["rank_flip"] is False
    assert report["comparisons"][0]["verdict"] == "tie"
