"""The confidence interval of a difference in WAPE, tested on a known true difference."""

import math
import random
import runpy

import polars as pl
import pytest
from helpers import REPOSITORY_ROOT, make_sales_table, make_weekly_series, run_gate, run_score
from hypothesis import given, settings
from hypothesis import strategies as st

from fcaudit.base.statistics import compute_t_critical_value
from fcaudit.scoring.confidence_intervals import estimate_ratios_by_group
from fcaudit.scoring.paired_test import CRITICAL_VALUE_FACTOR

TRIAL_COUNT = 500
STANDARD_NORMAL_MEAN_ABSOLUTE = math.sqrt(2 / math.pi)
ERROR_STANDARD_DEVIATIONS = (0.20, 0.24)
TRUE_DIFFERENCE = (
    100
    * STANDARD_NORMAL_MEAN_ABSOLUTE
    * (ERROR_STANDARD_DEVIATIONS[1] - ERROR_STANDARD_DEVIATIONS[0])
)


def compute_interval(differences, volumes):
    clusters = pl.DataFrame({"difference": differences, "volume": volumes})
    estimates = estimate_ratios_by_group(
        clusters, 100 * pl.col("difference"), pl.col("volume"), pl.lit(0)
    )
    return estimates[0].compute_confidence_interval()


def simulate_error_differences(rng, period_count, autocorrelation):
    """Yield the second model's absolute error minus the first's, per period and unit of volume.

    Each error has a shared and an individual component, and each component is an AR(1) process.
    """
    components = [rng.gauss(0, 1) for _ in range(3)]
    for _ in range(period_count):
        components = [
            autocorrelation * component + math.sqrt(1 - autocorrelation**2) * rng.gauss(0, 1)
            for component in components
        ]
        shared, *individuals = components
        first_error, second_error = (
            deviation * (0.8 * shared + 0.6 * individual)
            for deviation, individual in zip(ERROR_STANDARD_DEVIATIONS, individuals, strict=True)
        )
        yield abs(second_error) - abs(first_error)


def measure_coverage_percent(simulate_clusters):
    rng, covered_count = random.Random(1), 0
    for _ in range(TRIAL_COUNT):
        differences, volumes = map(pl.Series, zip(*simulate_clusters(rng), strict=True))
        low, high = compute_interval(differences, volumes)
        if low <= TRUE_DIFFERENCE <= high:
            covered_count += 1
    return 100 * covered_count / TRIAL_COUNT


@pytest.mark.parametrize(
    ("series_count", "volume_sigma", "autocorrelation"),
    [(5, 0, 0.7), (10, 0.5, 0.7), (20, 1, 0.9), (50, 0, 0), (50, 1.6, 0.7), (200, 1.6, 0.9)],
)
def test_interval_over_series_has_nominal_coverage(series_count, volume_sigma, autocorrelation):
    def simulate_clusters(rng):
        volumes = (rng.lognormvariate(0, volume_sigma) for _ in range(series_count))
        return [
            (volume * sum(simulate_error_differences(rng, 6, autocorrelation)), volume * 6)
            for volume in volumes
        ]

    assert 92 <= measure_coverage_percent(simulate_clusters) <= 98


SIMULATION = runpy.run_path(REPOSITORY_ROOT / "benchmarks" / "significance.py")


@pytest.mark.parametrize(
    "design_name",
    [
        "One origin, with shocks",
        "4 periods, with shocks",
        "3 series, 52 periods, with lasting shocks",
    ],
)
def test_equal_models_raise_few_false_alarms(design_name):
    assert SIMULATION["measure_alarm_percent"](SIMULATION["DESIGNS"][design_name], 0, 200) <= 8


def test_lead_is_found_from_one_origin():
    design = SIMULATION["DESIGNS"]["One origin, 13 lags"]
    assert SIMULATION["measure_alarm_percent"](design, 0.2, 50) >= 90


@settings(max_examples=8)
@given(st.integers(0, 10**6), st.integers(1, 6))
def test_one_difference_has_one_interval_in_lead_stage_and_gate(seed, sku_count):
    table = make_sales_table(seed, sku_count, day_count=12).with_columns(c=2 * pl.col("a") + 9)
    options = {"forecast": ["a", "b", "c"], "stages": ["a", "b"], "candidate": "b", "champion": "a"}
    report = run_gate(table, "beats(wape)", **options)
    comparison = next(item for item in report["comparisons"] if item["model"] != "c")
    step = report["sections"]["stairstep"][1]
    expected_low = comparison["low"] if comparison["best"] == "b" else -comparison["high"]
    check = next(check for check in report["checks"] if check["check"] == "beats(wape)")
    assert [step["low"], check["margin"]] == pytest.approx([expected_low] * 2)


@pytest.mark.parametrize("metric_id", ["accuracy", "fva", "rmse", "mape", "cost", "bias"])
def test_ranking_and_gate_give_one_interval_in_any_metric(metric_id):
    table = make_sales_table(3, 7, day_count=12).with_columns(c=2 * pl.col("a") + 9)
    options = {"candidate": "b", "champion": "a", "benchmark": "c", "rank_by": metric_id}
    options |= {"forecast": ["a", "b", "c"], "under_cost": 2, "over_cost": 1}
    report = run_gate(table, f"beats({metric_id})", **options)
    comparison = next(item for item in report["comparisons"] if item["model"] != "c")
    expected_low = comparison["low"] if comparison["best"] == "b" else -comparison["high"]
    assert report["checks"][0]["margin"] == pytest.approx(expected_low)


def test_equivalent_metrics_give_one_verdict():
    rng = random.Random(1)
    table = pl.DataFrame(
        {"sku": f"s{sku}", "week": week, "actual": 100}
        | {"a": rng.gauss(100, 9), "b": rng.gauss(100, 6), "c": rng.gauss(100, 30)}
        for sku in range(8)
        for week in range(1, 13)
    )
    checks = [f"beats({name})" for name in ("wape", "accuracy", "fva", "mae", "mape")]
    report = run_gate(table, *checks, candidate="b", champion="a", benchmark="c")
    margins = [check["margin"] for check in report["checks"][:5]]
    assert margins == pytest.approx([margins[0]] * 5)


def test_report_clusters_by_period_block_or_by_series():
    errors = pl.Series([float(index % 5) for index in range(32)])
    one_series = make_weekly_series([10] * 32, a=[11] * 32, b=10 + errors)
    assert run_score(one_series)["comparisons"][0]["method"] == "blocks of periods"
    many_series = pl.DataFrame({"sku": range(32), "actual": 40, "a": 40, "b": 40 + errors})
    (comparison,) = run_score(many_series)["comparisons"]
    low, high = compute_interval(errors, [40.0] * 32)
    expected_low = (low + high) / 2 - CRITICAL_VALUE_FACTOR * (high - low) / 2
    assert (comparison["method"], comparison["low"]) == (
        "series",
        pytest.approx(expected_low, 0.01),
    )


@pytest.mark.parametrize(
    ("degrees_of_freedom", "expected"), [(1, 12.706), (4, 2.776), (7, 2.365), (30, 2.042)]
)
def test_t_critical_value_matches_published_table(degrees_of_freedom, expected):
    assert compute_t_critical_value(degrees_of_freedom) == pytest.approx(expected, abs=0.002)


def test_identical_models_tie():
    report = run_score(make_weekly_series([1, 5], a=[2, 3], b=[2, 3]))
    assert report["comparisons"][0]["verdict"] == "tie"


def test_one_point_gives_no_interval():
    assert run_score(make_weekly_series([1], a=[2], b=[3]))["comparisons"][0]["low"] is None
