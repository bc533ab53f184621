"""False positive rate, power and dating of the trend rules."""

import runpy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from fcaudit.rules.trend_findings import build_trend_verdict, iter_trend_findings
from fcaudit.rules.trend_history import build_histories

BENCHMARK = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "trend_designs.py"))
DESIGNS = BENCHMARK["DESIGNS"]
RUN_COUNT = 150


def simulate_verdicts(design_name, rise_factor, run_count):
    rng = np.random.default_rng(1)
    simulate_verdict = BENCHMARK["simulate_verdict"]
    return [simulate_verdict(rng, DESIGNS[design_name], rise_factor) for _ in range(run_count)]


def build_history(wapes, window_length=1):
    """Return a history with `wapes`, whose periods are numbered from 0."""
    design = BENCHMARK["Design"](len(wapes), 1, window_length)
    observations = BENCHMARK["simulate_observations"](np.random.default_rng(1), design, 1)
    (history,) = build_histories(
        [
            item._replace(point=replace(item.point, wape=wape, mae=wape, rmse=1.25 * wape))
            for item, wape in zip(observations, wapes, strict=True)
        ]
    )
    return history


@pytest.mark.parametrize(
    "design_name",
    [
        "6 reports",
        "3 reports, common shocks of 20%",
        "6 reports, common shocks of 10%",
        "30 nightly 7-day reports, common shocks of 20%",
        "12 reports, an old outage",
    ],
)
def test_stable_history_has_at_most_8_percent_false_positives(design_name):
    verdicts = simulate_verdicts(design_name, 1, RUN_COUNT)
    assert verdicts.count("no clear change") >= 0.92 * RUN_COUNT


@pytest.mark.parametrize(
    "design_name",
    ["12 reports", "12 reports, a steady drift", "30 nightly 7-day reports, an old outage"],
)
def test_error_increase_is_detected_with_90_percent_power(design_name):
    verdicts = simulate_verdicts(design_name, DESIGNS[design_name].rise_factor, 40)
    assert verdicts.count("worse") >= 36


@pytest.mark.parametrize(
    ("wapes", "expected"),
    [
        ([20, 20, 20, 30, 30, 30], ("worse", "3", 20, 30)),
        ([10, 10, 1900, 10, 10, 10, 100, 100, 100], ("worse", "6", 10, 100)),
        ([1900, 10, 10, 10, 10, 20, 20, 20], ("worse", "5", 10, 20)),
        ([10, 10, 10, 10, 10, 50], ("worse", "5", 10, 50)),
        ([90] * 5 + [10] * 5 + [20] * 4, ("worse", "10", 10, 20)),
        ([10] * 6 + [40] * 6 + [30] * 4, ("worse", "6", 10, 36)),
        ([10, 100], ("worse", "1", 10, 100)),
        ([0, 0, 0, 10, 10, 10], ("worse", "3", 0, 10)),
        ([80, 30, 20, 10], ("better", "1", 80, 20)),
        ([10, 10, 1900, 10, 10, 10], ("no clear change", None, 10, 10)),
    ],
)
def test_verdict_dates_the_change_and_matches_the_findings(wapes, expected):
    history = build_history(wapes)
    verdict = build_trend_verdict(history)
    assert (verdict.verdict, verdict.since, verdict.early, verdict.late) == expected
    codes = {finding.code for finding in iter_trend_findings([history])}
    assert ("error-rising" in codes) == (verdict.verdict == "worse")


def test_change_in_overlapping_windows_is_dated_at_the_first_affected_report():
    daily_wapes = [10] * 20 + [24] * 16
    wapes = [sum(daily_wapes[start : start + 7]) / 7 for start in range(30)]
    verdict = build_trend_verdict(build_history(wapes, window_length=7))
    assert verdict.verdict == "worse"
    assert (verdict.since, verdict.early, verdict.late) == ("14", 10, 24)
