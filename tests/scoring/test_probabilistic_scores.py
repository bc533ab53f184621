"""Scores of sample forecasts, and the components of WIS."""

import random
from statistics import fmean, median

import oracle
import polars as pl
import pytest
from helpers import capture_input_error, get_score, make_weekly_series, run_score
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx


@given(st.integers(0, 10_000), st.integers(2, 12), st.booleans(), st.booleans())
def test_sample_metrics_match_oracle(seed, sample_count, is_long, is_summed):
    rng = random.Random(seed)
    rows = {
        (sku, period): (rng.randint(0, 9), [rng.randint(-2, 9) for _ in range(sample_count)])
        for sku in "ab"
        for period in (1, 2, 3)
    }
    wide_rows = [
        {"sku": sku, "period": period, "actual": actual}
        | {f"m_s{index}": sample for index, sample in enumerate(samples)}
        for (sku, period), (actual, samples) in rows.items()
    ]
    long_rows = [
        {"sku": sku, "period": period, "actual": actual, "path": index, "m": sample}
        for (sku, period), (actual, samples) in rows.items()
        for index, sample in enumerate(samples)
    ]
    points = list(rows.values())
    if is_summed:
        points = [
            (actual_a + actual_b, list(map(sum, zip(samples_a, samples_b, strict=True))))
            for (actual_a, samples_a), (actual_b, samples_b) in zip(
                points[:3], points[3:], strict=True
            )
        ]
    report = run_score(
        pl.DataFrame(long_rows if is_long else wide_rows),
        sample="path" if is_long else None,
        grain="total" if is_summed else None,
    )
    expected_crps = fmean(oracle.compute_crps(actual, samples) for actual, samples in points)
    expected_mae = fmean(abs(median(samples) - actual) for actual, samples in points)
    assert get_score(report)["crps"] == approx(expected_crps)
    assert get_score(report)["mae"] == approx(expected_mae)


def test_point_with_missing_sample_raises_input_error():
    table = "sku,actual,m_s0,m_s1,m_s2\na,1,1,2,3\nb,1,1,2,\n"
    assert "sku 'b' has 2 of m's 3 samples" in capture_input_error(table)


def test_wis_components_sum_to_wis():
    table = make_weekly_series([2, 20], m_q10=[5, 5], m_q50=[8, 8], m_q90=[15, 15])
    score = get_score(run_score(table, metric="all"))
    components = [score[name] for name in ("wis_over", "wis_under", "wis_spread")]
    assert components == approx([(2 * 3 + 6) / 6, (2 * 5 + 12) / 6, 2 / 3])
    assert (sum(components), score["wql"]) == approx((score["wis"], 100 * score["wis"] * 2 / 22))


def test_cost_at_coarser_grain_uses_median_of_summed_samples():
    table = "sku,actual,price,m_s0,m_s1,m_s2\na,1,2,0,0,9\nb,1,3,9,0,0\n"
    report = run_score(table, grain="total", weight="price", under_cost=1, over_cost=1)
    assert get_score(report)["cost"] == 7


@pytest.mark.parametrize("grain", [None, "total"])
@pytest.mark.parametrize("sample_count", [3, 8])
def test_crps_is_fair_only_if_sample_counts_differ(sample_count, grain):
    rng = random.Random(0)
    samples = {
        "a": [rng.uniform(0, 20) for _ in range(3)],
        "b": [rng.uniform(0, 20) for _ in range(sample_count)],
    }
    row = {
        f"{model}_s{index}": sample
        for model, values in samples.items()
        for index, sample in enumerate(values)
    }
    table = pl.DataFrame([{"sku": sku, "period": 1, "actual": 10} | row for sku in "xy"])
    report = run_score(table, grain=grain)
    is_fair = sample_count != 3
    compute_crps = oracle.compute_fair_crps if is_fair else oracle.compute_crps
    for model, values in samples.items():
        expected_crps = compute_crps(10, values) * (2 if grain else 1)
        assert get_score(report, model)["crps"] == approx(expected_crps)
    assert ("3 samples for a and 8 samples for b" in " ".join(report["conventions"])) == is_fair
