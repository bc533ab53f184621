"""Metric values, compared with worked examples and with the oracle."""

import random
from itertools import pairwise
from statistics import fmean

import oracle
import polars as pl
import pytest
from helpers import capture_input_error, get_score, make_sales_table, make_weekly_series, run_score
from hypothesis import given
from hypothesis import strategies as st

from fcaudit.scoring.metrics.catalogue import list_example_metrics

GRAINS = ["sku-store-day", "sku-week", "category-month", "total-day", "sku-all", "store-sku-week"]
VALUE_COLUMNS = ["actual", "a", "b"]
COSTS = {"under_cost": 4, "over_cost": 1}
SEEDS = st.integers(0, 10_000)


def assert_metrics_match(score, expected):
    assert [name for name in expected if (score[name] is None) != (expected[name] is None)] == []
    defined_values = {name: value for name, value in expected.items() if value is not None}
    assert {name: score[name] for name in defined_values} == pytest.approx(
        defined_values, rel=1e-9, abs=1e-8
    )


def test_worked_example_gives_hand_computed_values():
    score = get_score(run_score(make_weekly_series([100, 10, 0, 2], forecast=[90, 15, 3, 2])))
    assert_metrics_match(
        score, {"wape": 1800 / 112, "bias": -200 / 112, "mape": 20, "mae": 4.5, "me": -0.5}
    )
    assert (score["zero_actuals"], score["skipped"]) == (1, {"mape": 1})


@given(SEEDS, st.sampled_from(GRAINS), st.booleans())
def test_point_metrics_agree_with_the_oracle_overall_and_by_band(seed, grain, include_returns):
    table = make_sales_table(seed, include_returns=include_returns)
    report = run_score(table, grain=grain, metric="all", **COSTS)
    points = oracle.aggregate_points(table.to_dicts(), grain, VALUE_COLUMNS)
    bands = oracle.assign_volume_bands(points)
    for model in "ab":
        assert_metrics_match(get_score(report, model), oracle.compute_point_metrics(points, model))
        for band in set(bands.values()):
            band_points = [point for point in points if bands[point.series] == band]
            assert_metrics_match(
                get_score(report, model, band=band),
                oracle.compute_point_metrics(band_points, model),
            )


@given(SEEDS, st.sampled_from(GRAINS))
def test_weight_is_applied_to_rows_before_aggregation(seed, grain):
    table = make_sales_table(seed).with_columns(price=pl.col("price") + pl.col("date").dt.day() % 3)
    report = run_score(table, grain=grain, weight="price", metric="all", **COSTS)
    weighted_points, unweighted_points = (
        oracle.aggregate_points(table.to_dicts(), grain, VALUE_COLUMNS, weight)
        for weight in ("price", None)
    )
    cost = oracle.compute_point_metrics(unweighted_points, "a")["cost"]
    assert_metrics_match(
        get_score(report), oracle.compute_point_metrics(weighted_points, "a") | {"cost": cost}
    )


@given(SEEDS, st.sampled_from(GRAINS))
def test_series_average_agrees_with_the_oracle(seed, grain):
    table = make_sales_table(seed)
    report = run_score(table, grain=grain, metric="all", average="series", **COSTS)
    groups = oracle.group_by_series(
        oracle.aggregate_points(table.to_dicts(), grain, VALUE_COLUMNS)
    ).values()
    series_metrics = [oracle.compute_point_metrics(points, "b") for points in groups]
    additive_metrics = ("cost", "under_units", "over_units")
    expected = {
        name: (sum if name in additive_metrics else oracle.compute_mean)(
            metrics[name] for metrics in series_metrics
        )
        for name in series_metrics[0]
    }
    assert_metrics_match(get_score(report, "b"), expected)


@given(SEEDS, st.sampled_from(["sku-store-day", "sku-week", "total-week"]), st.integers(1, 3))
def test_scaled_metrics_agree_with_the_oracle(seed, grain, season):
    table = make_sales_table(seed, day_count=84)
    start = table["date"].unique().sort()[63]
    past, scored_rows = table.filter(pl.col("date") < start), table.filter(pl.col("date") >= start)
    past = past.sample(fraction=0.9 if "day" in grain else 1, shuffle=True, seed=seed)
    report = run_score(
        scored_rows, history=past, grain=grain, season=season, metric="all", benchmark="b"
    )
    points, history = (
        oracle.aggregate_points(rows.to_dicts(), grain, VALUE_COLUMNS)
        for rows in (scored_rows, past)
    )
    horizon = len({point.period for point in points})
    a, b = (
        oracle.compute_scaled_metrics(points, history, model, season, horizon)
        | oracle.compute_point_metrics(points, model)
        for model in "ab"
    )
    expected = {name: a[name] for name in ("mase", "rmsse", "wrmsse")}
    expected["owa"] = (a["smape"] / b["smape"] + a["mase"] / b["mase"]) / 2
    assert_metrics_match(get_score(report), expected | {"fva": b["wape"] - a["wape"]})


@given(SEEDS)
def test_quantile_metrics_agree_with_the_oracle(seed):
    rng = random.Random(seed)
    past, actual = ([rng.randint(0, 20) for _ in range(12)] for _ in range(2))
    rows = [sorted(rng.randint(0, 20) for _ in range(5)) for _ in actual]
    names = ["m_q025", "m-lo-80", "m_q50", "m-hi-80", "m_q975"]
    columns = {name: [None] * 12 + [row[index] for row in rows] for index, name in enumerate(names)}
    score = get_score(run_score(make_weekly_series(past + actual, **columns), metric="all"))
    pairs = list(zip(actual, rows, strict=True))
    scale = fmean(abs(b - a) for a, b in pairwise(past))
    intervals = [{80: (q[1], q[3]), 95: (q[0], q[4])} for q in rows]
    wis = map(
        oracle.compute_weighted_interval_score, actual, (q[2] for q in rows), intervals, strict=True
    )
    expected = {
        "pinball@0.9": fmean(oracle.compute_pinball_loss(y, q[3], 0.9) for y, q in pairs),
        "wis": fmean(wis),
        "interval_coverage@80": 100 * fmean(q[1] <= y <= q[3] for y, q in pairs),
        "winkler@80": fmean(oracle.compute_interval_score(y, q[1], q[3], 80) for y, q in pairs),
        "msis@95": fmean(oracle.compute_interval_score(y, q[0], q[4], 95) for y, q in pairs)
        / scale,
        "mae": fmean(abs(q[2] - y) for y, q in pairs),
        "crossed_quantiles": 0,
    }
    assert_metrics_match(score, expected)


def test_stockout_and_on_hand_columns_give_stock_metrics():
    table = make_weekly_series([10, 0, 0, 4], f=[9, 8, 1, 4], oos=[0, 1, 0, 0], stock=[20, 0, 5, 3])
    report = run_score(table, stockout="oos", on_hand="stock")
    assert_metrics_match(get_score(report), {"stockout_rate": 25, "days_of_inventory": 14})
    assert report["grains"][0]["censored_zeros"] == 1
    assert get_score(report, stockout="false")["mae"] == pytest.approx(2 / 3)


def test_every_catalogue_metric_has_a_test():
    tested_ids = set(oracle.compute_point_metrics([], "a")) | {
        "mase",
        "rmsse",
        "wrmsse",
        "owa",
        "fva",
        "wis",
    }
    tested_ids |= {"pinball@0.9", "interval_coverage@80", "winkler@80", "msis@95"}
    tested_ids |= {"crossed_quantiles", "stockout_rate", "days_of_inventory", "noise_floor"}
    # These are tested in test_inventory_metrics.py.
    tested_ids |= set(oracle.compute_stability_metrics({}, None))
    tested_ids |= set(oracle.compute_lead_time_metrics({}, {}, 0.5))
    tested_ids |= {"win_rate", "crps", "wis_over", "wis_under", "wis_spread", "wql"}
    assert {metric.id for metric in list_example_metrics()} == tested_ids


def test_cost_columns_give_cost_per_row():
    table = make_weekly_series([10, 10], f=[7, 12], margin=[5, 6], waste=[1, 2])
    score = get_score(run_score(table, under_cost="margin", over_cost="waste"))
    assert score["cost"] == 3 * 5 + 2 * 2


def test_points_below_min_actual_are_counted_as_skipped():
    score = get_score(run_score(make_weekly_series([0.01, 10, 0], f=[5, 11, 1]), min_actual=1))
    assert (score["mape"], score["skipped"]["mape"]) == (10, 2)


def test_an_undefined_value_is_null_with_a_reason():
    score = get_score(run_score(make_weekly_series([0, 0], f=[1, 2]), metric=["mase", "cost"]))
    assert score["mae"] == 1.5
    assert {name for name, value in score.items() if value is None} >= set(score["undefined"])
    assert set(score["undefined"]) == {
        "wape",
        "bias",
        "wape_bias",
        "mape",
        "mase",
        "cost",
        "noise_floor",
    }


def test_float_residue_is_treated_as_zero():
    table = make_weekly_series([0, 0, 0], f=[0.1, 0.2, -0.3])
    assert get_score(run_score(table, grain="total-all"))["smape"] is None
    table = make_weekly_series([0.1, 0.2, -0.3], f=[1, 1, 1])
    score = get_score(run_score(table, grain="total-all"))
    assert (score["mape"], score["zero_actuals"]) == (None, 1)


@pytest.mark.parametrize("dtype", [pl.Int32, pl.UInt32, pl.Float32, pl.Decimal(12, 2)])
def test_narrow_dtypes_neither_overflow_nor_round(dtype):
    table = make_weekly_series([2**30, 2**30, 2**30 + 1024], f=[2**30 - 1024] * 3)
    score = get_score(run_score(table.cast({"actual": dtype, "f": dtype}), grain="total-all"))
    assert_metrics_match(score, {"me": -4096, "rmse": 4096, "bias": -409600 / (3 * 2**30 + 1024)})


def test_quantile_metrics_are_undefined_at_coarser_grain():
    table = make_weekly_series([1, 2], m=[1, 2], m_q90=[2, 3])
    score = get_score(run_score(table, grain="total-all"))
    assert "never summed" in score["undefined"]["pinball@0.9"]
    assert "only quantiles" in capture_input_error(table.rename({"m": "m_q50"}), grain="total-all")


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ({"metric": "wpae"}, "Did you mean 'wape'"),
        ({"metric": "pinball@1.5"}, "(0, 1)"),
        ({"under_cost": -1, "over_cost": 1}, "not negative"),
        ({"under_cost": 1}, "--over-cost"),
        ({"min_actual": "nan"}, "finite"),
        ({"bands": "95,80"}, "rising"),
        ({"benchmark": "niave"}, "Did you mean 'naive'"),
    ],
)
def test_invalid_setting_raises_input_error(options, expected_message):
    assert expected_message in capture_input_error(make_weekly_series([1, 2], f=[1, 2]), **options)
