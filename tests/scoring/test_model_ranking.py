"""Ranking of models: significance, the win rate and the choice of metric."""

import random

import polars as pl
import pytest
from helpers import capture_input_error, get_score, make_weekly_series, run_gate, run_score


def make_noisy_forecasts(seed, noise_sigmas, sku_count=60, period_count=26, shock_sigma=0.0):
    """Return one model for each of `noise_sigmas`.

    A model's error is independent noise plus a shock that all series share in a period.
    """
    rng = random.Random(seed)
    columns = {
        "sku": [f"s{index}" for index in range(sku_count) for _ in range(period_count)],
        "period": list(range(1, period_count + 1)) * sku_count,
        "actual": [100.0] * (sku_count * period_count),
    }
    for index, sigma in enumerate(noise_sigmas):
        shocks = [rng.gauss(0, shock_sigma) for _ in range(period_count)]
        columns[f"model{index}"] = [
            100 + shock + rng.gauss(0, sigma) for shock in shocks * sku_count
        ]
    return pl.DataFrame(columns)


def test_equal_models_with_common_shocks_are_tied():
    tables = [make_noisy_forecasts(seed, [10] * 5, shock_sigma=10) for seed in range(10)]
    tied_counts = [len(run_score(table)["grains"][0]["tied"]) for table in tables]
    assert tied_counts.count(4) >= 9


@pytest.mark.parametrize("metric", ["wape", "rmse", "accuracy", "win_rate"])
def test_noisier_model_is_significantly_worse(metric):
    table = make_noisy_forecasts(1, [10, 15])
    assert run_score(table, rank_by=metric)["comparisons"][0]["verdict"] == "clear"
    for candidate, champion, expected in (("model0", "model1", True), ("model1", "model0", False)):
        report = run_gate(table, f"beats({metric})", candidate=candidate, champion=champion)
        assert report["passed"] is expected


def test_win_rate_counts_tie_as_half():
    report = run_score("sku,actual,a,b,c\nx,10,11,9,15\ny,10,14,12,13\n", metric="win_rate")
    assert [get_score(report, model)["win_rate"] for model in "abc"] == [37.5, 87.5, 25]


def test_rank_by_metric_without_direction_raises_input_error():
    message = capture_input_error(make_weekly_series([1], f=[2]), rank_by="noise_floor")
    assert "neither more nor less" in message
