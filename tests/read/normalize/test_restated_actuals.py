"""Tests that the newest export decides each actual, in every layout."""

import random

import polars as pl
import pytest
from helpers import get_finding_codes, get_score, run_score

KEY_COLUMNS = ["sku", "snapshot", "month"]


def make_exports(seed):
    """Return monthly exports, their final actuals, and the number of restated actuals."""
    generator = random.Random(seed)
    rows, final_actuals, restated_count = [], [], 0
    for sku in ("tea", "jam", "rye"):
        for month in range(1, 7):
            actual = generator.randint(50, 150)
            final_actuals.append((sku, f"2026-{month:02}", actual))
            first_error = generator.choice([0, -9, 9]) if month < 6 else 0
            restated_count += first_error != 0
            for snapshot in range(max(month - 2, 1), 8):
                reported = actual + first_error if snapshot == month + 1 else actual
                if snapshot == month:
                    reported = actual // 4
                if snapshot < month:
                    reported = generator.choice([0, None])
                forecast = generator.randint(50, 150) if 3 <= month > snapshot else None
                rows.append((sku, f"2026-{snapshot:02}", f"2026-{month:02}", reported, forecast))
    generator.shuffle(rows)
    exports = pl.DataFrame(rows, [*KEY_COLUMNS, "actual", "forecast"], orient="row")
    actuals = pl.DataFrame(final_actuals, ["sku", "month", "actual"], orient="row")
    return exports, actuals, restated_count


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("layout", ["column", "key figure", "own file"])
def test_exports_score_like_the_final_actuals(seed, layout):
    exports, actuals, restated_count = make_exports(seed)
    forecasts = exports.drop("actual").drop_nulls()
    if layout == "column":
        report = run_score(exports, benchmark="naive")
    elif layout == "key figure":
        table = exports.unpivot(index=KEY_COLUMNS, variable_name="key figure").drop_nulls()
        report = run_score(table, benchmark="naive")
    else:
        report = run_score(forecasts, actuals_from=exports.drop("forecast"), benchmark="naive")
    expected = run_score(forecasts, actuals_from=actuals, benchmark="naive")
    for model in ("forecast", "naive"):
        for metric in ("wape", "mase", "points"):
            expected_value = get_score(expected, model)[metric]
            assert get_score(report, model)[metric] == pytest.approx(expected_value)
    (finding,) = (item for item in report["findings"] if item["code"] == "actuals-restated")
    assert finding["evidence"]["actual_count"] == restated_count


@pytest.mark.parametrize("later_actual", ["100", "0", ""])
def test_placeholder_for_a_future_period_keeps_the_actual(later_actual):
    report = run_score(
        "sku,snapshot,month,actual,forecast\n"
        f"a,2026-01,2026-03,100,130\na,2026-02,2026-03,{later_actual},110\n"
    )
    assert get_score(report)["wape"] == pytest.approx(20)
    assert "actuals-restated" not in get_finding_codes(report)


def test_closed_period_can_be_restated_to_zero():
    report = run_score(
        "sku,snapshot,month,actual,forecast\na,2026-01,2026-02,,30\nb,2026-01,2026-02,,100\n"
        "a,2026-03,2026-02,30,\nb,2026-03,2026-02,100,\na,2026-04,2026-02,0,\n"
    )
    assert get_score(report)["wape"] == pytest.approx(30)


def test_actuals_exchanged_between_series_are_restated():
    report = run_score(
        "sku,snapshot,month,actual,forecast\na,2026-01,2026-03,40,60\nb,2026-01,2026-03,60,50\n"
        "a,2026-02,2026-03,60,60\nb,2026-02,2026-03,40,50\n"
    )
    assert get_score(report)["wape"] == pytest.approx(10)
    assert "actuals-restated" in get_finding_codes(report)
