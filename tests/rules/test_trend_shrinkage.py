"""`trend` notices rows that vanish together with their actuals."""

import random

import polars as pl
import pytest

import fcaudit

SKU, DAY = pl.col("sku"), pl.col("date").dt.day()


def make_month(rng, month, relative_error=0.3):
    """Return 28 days of 20 series. The first five have a third of `relative_error`."""
    rows = [
        (sku, "ab"[sku % 2], f"2026-{month:02}-{day:02}", 100.0, rng.gauss(0, relative_error))
        for sku in range(20)
        for day in range(1, 29)
    ]
    table = pl.DataFrame(rows, ["sku", "desk", "date", "actual", "forecast"], orient="row")
    error = pl.col("forecast") / pl.when(SKU < 5).then(3).otherwise(1)
    return table.with_columns(pl.col("date").str.to_date(), forecast=100 * (1 + error))


def run_trend(tables, grain=(), **options):
    reports = [fcaudit.score(table, grain=grain) for table in tables]
    return fcaudit.trend(reports, **options)


def list_codes(trend):
    return [finding.code for finding in trend.findings]


@pytest.mark.parametrize(
    ("seed", "is_retained", "grain"),
    [(0, SKU < 5, ()), (1, (SKU < 5) | DAY.is_in([1, 28]), ()), (2, SKU < 5, "desk-day")],
    ids=["series", "rows", "summed series"],
)
@pytest.mark.parametrize("shrunk_count", [1, 3])
def test_vanished_rows_are_a_finding_and_no_improvement(seed, is_retained, grain, shrunk_count):
    rng = random.Random(seed)
    full_count = rng.randint(1, 4)
    tables = [make_month(rng, month + 1) for month in range(full_count + shrunk_count)]
    tables[full_count:] = [table.filter(is_retained) for table in tables[full_count:]]
    trend = run_trend(tables, grain, fail_on=["coverage-falling", "error-rising"])
    assert list_codes(trend) == ["coverage-falling"]
    assert f"2026-{full_count + 1:02}-01" in trend.findings[0].message
    assert [check.passed for check in trend.checks] == [False, shrunk_count > 1]
    assert trend.verdicts[0].verdict == ("no clear change" if shrunk_count > 1 else "unknown")


def test_gradual_loss_of_series_is_a_finding():
    rng = random.Random(0)
    tables = [make_month(rng, month).filter(21 - month > SKU) for month in range(1, 8)]
    assert "coverage-falling" in list_codes(run_trend(tables))


def test_rise_in_error_is_not_hidden_by_vanished_rows():
    rng = random.Random(0)
    tables = [make_month(rng, month) for month in (1, 2, 3)]
    tables += [make_month(rng, month, 0.9).filter(SKU < 15) for month in (4, 5, 6)]
    assert {"coverage-falling", "error-rising"} <= set(list_codes(run_trend(tables)))


@pytest.mark.parametrize(
    "predicates",
    [[True, True, DAY <= 7], [SKU < 10, SKU < 15, True], [True, SKU < 5, True]],
    ids=["shorter window", "growth", "recovery"],
)
def test_other_changes_of_size_are_no_finding(predicates):
    rng = random.Random(0)
    tables = [make_month(rng, month).filter(item) for month, item in enumerate(predicates, 1)]
    assert "coverage-falling" not in list_codes(run_trend(tables))


def test_accepted_loss_of_series_fails_no_check():
    rng = random.Random(0)
    tables = [make_month(rng, 1), make_month(rng, 2).filter(SKU < 5)]
    entry = {"code": "coverage-falling", "until": "2999-01-01", "reason": "Delisted"}
    assert run_trend(tables, fail_on=["coverage-falling", "error-rising"], accept=[entry]).passed
