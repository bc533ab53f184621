"""Forecasts that an export overwrote with the actual are left out as hindsight."""

import random

import polars as pl
import pytest
from helpers import (
    capture_input_error,
    flatten_json,
    get_finding_codes,
    get_score,
    run_gate,
    run_score,
)

LAG, ORIGIN = pl.col("lag"), pl.col("snapshot")


def format_month(index):
    return f"{2025 + index // 12}-{index % 12 + 1:02}"


def make_exports(rng, series_count=8, origin_count=6, draw_value=None):
    """Return monthly exports with forecasts at the lags 0 to 2."""
    draw_value = draw_value or (lambda: rng.randint(50, 500))
    rows = []
    for series in range(series_count):
        actuals = [draw_value() for _ in range(origin_count + 2)]
        rows += [
            (f"p{series}", *map(format_month, (origin, origin + lag)), lag, actuals[origin + lag])
            for origin in range(origin_count)
            for lag in range(3)
        ]
    table = pl.DataFrame(rows, ["sku", "snapshot", "month", "lag", "actual"], orient="row")
    return table.with_columns(forecast=pl.Series([draw_value() for _ in rows]))


def overwrite_forecasts(table, predicate):
    return table.with_columns(forecast=pl.when(predicate).then("actual").otherwise("forecast"))


@pytest.mark.parametrize("seed", range(8))
def test_scores_are_those_of_the_table_without_the_overwritten_forecasts(seed):
    rng = random.Random(seed)
    table = make_exports(rng, series_count=rng.choice([1, 8, 30]), origin_count=rng.randint(4, 12))
    is_overwritten = LAG == 0
    options = {"benchmark": "naive"} if seed % 4 == 0 else {}
    if seed % 4 == 1:
        table, is_overwritten = make_exports(rng, 30), is_overwritten & (format_month(3) <= ORIGIN)
    if seed % 4 == 2:
        table = table.with_columns(forecast_base=pl.col("forecast") + 1)
    blank_forecasts = pl.when(~is_overwritten).then(pl.col("^forecast.*$"))
    expected = run_score(table.with_columns(blank_forecasts), **options)
    exports = overwrite_forecasts(table, is_overwritten)
    if seed % 4 == 3:
        options["actuals_from"] = table.select("sku", "month", "actual").unique()
        exports = exports.drop("actual")
    report = run_score(exports, **options)
    assert report["rows"]["excluded"]["hindsight"] == table.filter(is_overwritten).height
    assert "overwritten-forecasts" in get_finding_codes(report)
    for model in report["columns"]["models"]:
        expected_values = flatten_json(get_score(expected, model))
        assert dict(flatten_json(get_score(report, model))) == pytest.approx(dict(expected_values))


@pytest.mark.parametrize("seed", range(6))
def test_chance_matches_of_small_counts_are_scored(seed):
    rng = random.Random(seed)
    table = make_exports(rng, [1, 6, 40][seed % 3], 12, lambda: rng.choice([0, 1, 1, 2]))
    assert not run_score(table)["rows"]["excluded"]


def test_standing_order_is_scored_at_every_lag():
    table = make_exports(random.Random(0), draw_value=lambda: 50)
    assert not run_score(table)["rows"]["excluded"]


@pytest.mark.parametrize("seed", range(4))
def test_naive_forecast_of_a_step_function_is_left_out_only_if_overwritten(seed):
    rng, rows = random.Random(seed), []
    for series in range(60):
        actuals = [rng.randint(50, 500)]
        for month in range(1, 24):
            is_step = month % (3 * seed) == 0 if seed % 2 else rng.random() < 0.1
            actuals.append(rng.randint(50, 500) if is_step else actuals[-1])
        rows += [
            (f"p{series}", *map(format_month, (origin, month)), actuals[month], actuals[origin - 1])
            for origin in range(1, 13)
            for month in range(origin, origin + 12)
        ]
    table = pl.DataFrame(rows, ["sku", "snapshot", "month", "actual", "forecast"], orient="row")
    assert not run_score(table)["rows"]["excluded"]
    table = overwrite_forecasts(table, pl.col("month") == ORIGIN)
    assert run_score(table)["rows"]["excluded"] == {"hindsight": 60 * 12}


@pytest.mark.parametrize(("series_count", "origin_count"), [(30, 1), (1, 12)])
def test_single_export_or_table_without_ids_is_examined(series_count, origin_count):
    table = make_exports(random.Random(0), series_count, origin_count)
    table = overwrite_forecasts(table.drop("sku") if series_count == 1 else table, LAG == 0)
    assert run_score(table)["rows"]["excluded"] == {"hindsight": series_count * origin_count}


def test_restated_actuals_do_not_hide_the_overwritten_lag():
    table = overwrite_forecasts(make_exports(random.Random(0)), LAG == 0)
    table = table.with_columns(pl.col("actual") + (pl.col("sku") == "p0"))
    assert run_score(table)["rows"]["excluded"] == {"hindsight": 8 * 6}


def test_overwritten_lag_is_scored_only_on_request_and_fails_the_gate():
    table = overwrite_forecasts(make_exports(random.Random(0)), LAG == 0)
    assert "--allow leakage" in capture_input_error(table, where="lag=0")
    assert get_score(run_score(table, where="lag=0", allow="leakage"))["wape"] == 0
    assert not run_gate(table, "wape<=500%")["passed"]
    assert run_gate(table, "wape<=500%", where="lag>0")["passed"]


@pytest.mark.parametrize(("where", "has_passed"), [("lag>=0", False), ("lag>0", True)])
def test_fail_on_leakage_fails_only_if_overwritten_rows_are_selected(where, has_passed):
    table = overwrite_forecasts(make_exports(random.Random(0)), LAG == 0)
    report = run_gate(table, "left_out<=50%", where=where, fail_on="leakage")
    assert report["passed"] == has_passed
