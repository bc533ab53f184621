"""Lead-time metrics, forecast stability and the noise floor."""

import math
import random
from itertools import accumulate, pairwise

import oracle
import polars as pl
import pytest
from helpers import capture_input_error, get_finding_codes, get_score, run_gate, run_score
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

import fcaudit

SEEDS = st.integers(0, 10_000)
LEAD_TIMES = {"a": 1, "b": 2, "c": 3}  # The column "lead" of PRODUCTS, rounded up.
PRODUCTS = pl.DataFrame(
    {"sku": list(LEAD_TIMES), "lead": [0.5, 2, 2.1], "family": "x", "price": 2.0}
)
BACKTEST_COLUMNS = ["sku", "origin", "period", "actual", "forecast"]


def make_backtest(seed, keep_probability=0.9):
    """Return a shuffled table, its rows by (sku, origin, period), and actuals by (sku, period)."""
    rng = random.Random(seed)
    actuals = {(sku, period): rng.randint(0, 30) for sku in LEAD_TIMES for period in range(1, 17)}
    snapshots = {
        (sku, origin, origin + lag): (actuals[sku, origin + lag], float(rng.randint(0, 30)))
        for sku in LEAD_TIMES
        for origin in range(4, 13)
        for lag in range(1, 5)
        if rng.random() < keep_probability
    }
    rows = [(*key, *values) for key, values in snapshots.items()]
    rng.shuffle(rows)
    return pl.DataFrame(rows, BACKTEST_COLUMNS, orient="row"), snapshots, actuals


def filter_snapshots(snapshots, sku):
    return {key: values for key, values in snapshots.items() if key[0] == sku}


def assert_metrics_match(score, expected):
    assert {name: score[name] for name in expected} == approx(expected)


@given(SEEDS)
def test_stability_metrics_match_oracle(seed):
    table, snapshots, actuals = make_backtest(seed)
    history_rows = [(*key, actual) for key, actual in actuals.items()]
    history = pl.DataFrame(history_rows, ["sku", "period", "actual"], orient="row")

    def compute_scale(sku, origin):
        observed = (actuals[sku, period] for period in range(1, origin + 1))
        return oracle.compute_mean(abs(later - earlier) for earlier, later in pairwise(observed))

    report = run_score(table, history=history, metric=["masc", "smapc"], by="sku")
    assert_metrics_match(
        get_score(report), oracle.compute_stability_metrics(snapshots, compute_scale)
    )
    assert_metrics_match(
        get_score(report, sku="b"),
        oracle.compute_stability_metrics(filter_snapshots(snapshots, "b"), compute_scale),
    )


@given(SEEDS)
def test_lead_time_metrics_match_oracle(seed):
    table, snapshots, _ = make_backtest(seed)
    options = {"attributes": PRODUCTS, "lead_time": "lead", "service_level": "90%"}
    report = run_score(table, by="sku", **options)
    expected = oracle.compute_lead_time_metrics(snapshots, LEAD_TIMES, 0.9)
    assert_metrics_match(get_score(report), expected)
    assert_metrics_match(
        get_score(report, sku="b"),
        oracle.compute_lead_time_metrics(filter_snapshots(snapshots, "b"), LEAD_TIMES, 0.9),
    )
    assert_metrics_match(get_score(run_score(table, where="lag=1", **options)), expected)
    weighted_score = get_score(run_score(table, weight="price", **options))
    assert weighted_score["safety_stock"] == approx(2 * expected["safety_stock"])


@given(SEEDS)
def test_coarser_grain_sums_series_before_metrics(seed):
    table = make_backtest(seed, keep_probability=1)[0]
    totals = table.group_by("origin", "period").agg(pl.col("actual", "forecast").sum())
    snapshots = {
        ("x", origin, period): (actual, forecast)
        for origin, period, actual, forecast in totals.rows()
    }
    score = get_score(run_score(table, grain="total", lead_time=3, service_level=95))
    assert_metrics_match(score, oracle.compute_lead_time_metrics(snapshots, {"x": 3}, 0.95))
    expected_churn = oracle.compute_stability_metrics(snapshots, lambda *_: 1)["churn"]
    assert score["churn"] == approx(expected_churn)


def test_window_with_future_period_is_skipped():
    table = make_backtest(1, keep_probability=1)[0]
    past_rows = table.filter(pl.col("period") <= 12)
    actuals = past_rows.select("sku", "period", "actual").unique()
    score = get_score(
        run_score(table.drop("actual"), actuals_from=actuals, missing_actual="zero", lead_time=3)
    )
    expected = get_score(run_score(past_rows, lead_time=3))
    assert score["lead_time_wape"] == approx(expected["lead_time_wape"])
    assert score["skipped"]["lead_time_wape"] == 6


@pytest.mark.parametrize("lead_time", [None, 0, -1, 9])
def test_unusable_lead_time_gives_finding_that_names_product(lead_time):
    products = pl.DataFrame({"sku": list(LEAD_TIMES), "lead": [1, 2, lead_time]})
    findings = run_score(make_backtest(1)[0], attributes=products, lead_time="lead")["findings"]
    (finding,) = (finding for finding in findings if finding["code"] == "missing-lead-times")
    assert f"sku 'c' has {'none' if lead_time is None else lead_time}" in finding["message"]


@pytest.mark.parametrize(
    "options",
    [
        {"lead_time": 0},
        {"lead_time": 5},
        {"lead_time": 1, "service_level": 0.95},
        {"lead_time": 1, "service_level": "100%"},
        {"service_level": 95},
    ],
)
def test_invalid_lead_time_or_service_level_raises_input_error(options):
    invalid_option = f"--{list(options)[-1].replace('_', '-')}"
    assert invalid_option in capture_input_error(make_backtest(1)[0], **options)


def test_metrics_are_available_in_gate_details_and_trend(cli):
    table = make_backtest(1)[0]
    assert not run_gate(table, "churn<=15%", "lead_time_wape<=1%", lead_time=2)["passed"]
    score = get_score(run_score(table, lead_time=2, service_level=95, details="d.parquet"))
    assert pl.read_parquet("d.parquet")["safety_stock"].sum() == approx(score["safety_stock"])
    table.write_csv("t.csv")
    cli("score t.csv --lead-time 2 -o r.json")
    assert cli("trend r.json --format json").json["points"][0]["churn"] == score["churn"]


@pytest.mark.parametrize(("lead_time", "autocorrelation"), [(1, 0), (4, 0), (4, 0.8)])
def test_gaussian_errors_achieve_service_level(lead_time, autocorrelation):
    rng, rows = random.Random(lead_time), []
    for sku in range(150):
        shocks = (rng.gauss(0, 5) for _ in range(50 + lead_time))
        noise = list(accumulate(shocks, lambda previous, shock: autocorrelation * previous + shock))
        for origin in range(50):
            for lag in range(1, lead_time + 1):
                actual = 100 + noise[origin + lag]
                forecast = 100 + noise[origin] * autocorrelation**lag
                rows.append((f"s{sku}", origin, origin + lag, actual, forecast))
    table = pl.DataFrame(rows, BACKTEST_COLUMNS, orient="row")
    score = get_score(run_score(table, lead_time=lead_time, service_level=95))
    assert 93 <= score["service_achieved"] <= 97


@pytest.mark.parametrize("rate", [0.1, 0.3, 0.7, 1, 2, 5, 20, 100])
def test_noise_floor_is_below_optimal_wape_for_poisson_actuals(rate):
    actuals = []
    for value in range(200):
        probability = math.exp(value * math.log(rate) - rate - math.lgamma(value + 1))
        actuals += [value] * round(20_000 * probability)
    table = pl.DataFrame({"actual": actuals}).with_columns(forecast=pl.col("actual").median())
    score = get_score(run_score(table))
    points = [oracle.Point((), 0, {"actual": actual}) for actual in actuals]
    assert score["noise_floor"] == approx(oracle.compute_noise_floor(points))
    assert 0.6 * score["wape"] < score["noise_floor"] <= score["wape"]


def test_target_beyond_noise_floor_gives_unreachable_finding():
    table = pl.DataFrame({"period": range(1, 7), "actual": [1, 3, 0, 4, 0, 2], "forecast": 1.5})
    for target, is_unreachable in ((70, True), (20, False)):
        codes = get_finding_codes(fcaudit.review(table, targets=target).to_dict())
        assert ("unreachable-target" in codes) == is_unreachable


def test_filter_on_later_lag_keeps_every_window():
    table = make_backtest(1, keep_probability=1)[0].filter(pl.col("period") <= 13)
    unfiltered_score = get_score(run_score(table, lead_time=1))
    filtered_score = get_score(run_score(table, lead_time=1, where="lag=3"))
    assert filtered_score["lead_time_wape"] == approx(unfiltered_score["lead_time_wape"])
