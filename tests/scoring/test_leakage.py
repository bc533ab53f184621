"""Leakage: copies of the actual are reported, and forecasts from known values are not."""

import math
import random

import polars as pl
import pytest
from helpers import run_score

from fcaudit.scoring.selection.leakage import detect_leaks
from fcaudit.workflow import audit

SEEDS = range(3)


def make_table(get_actual, period_count=24, series_count=12):
    rows = [
        (f"s{series}", period, float(get_actual(series, period)))
        for series in range(series_count)
        for period in range(1, period_count + 1)
    ]
    return pl.DataFrame(rows, ["sku", "period", "actual"], orient="row")


def add_noise(table, generator, relative_error):
    factors = [1 + generator.gauss(0, relative_error) for _ in range(table.height)]
    return table["actual"] * pl.Series(factors)


def list_leaking_models(table, **options):
    findings = run_score(table, **options)["findings"]
    return [model for item in findings if item["code"] == "leakage" for model in item["models"]]


@pytest.mark.parametrize("seed", SEEDS)
def test_near_copy_of_noisy_series_is_leakage(seed):
    generator = random.Random(seed)
    table = make_table(lambda *_: round(generator.gauss(200, 40)))
    table = table.with_columns(
        copied=add_noise(table, generator, 0.003), sound=add_noise(table, generator, 0.05)
    )
    assert list_leaking_models(table) == ["copied"]


@pytest.mark.parametrize("seed", SEEDS)
def test_copy_of_low_counts_is_leakage(seed):
    generator = random.Random(seed)
    table = make_table(lambda *_: generator.binomialvariate(20, 0.15), period_count=60)
    assert list_leaking_models(table.with_columns(f="actual")) == ["f"]


def test_quantiles_that_collapse_on_actual_are_leakage():
    generator = random.Random(0)
    table = make_table(lambda *_: round(generator.gauss(200, 40)))
    assert list_leaking_models(table.with_columns(m=200, m_q10="actual", m_q90="actual")) == ["m"]


@pytest.mark.parametrize("is_rounded", [False, True])
@pytest.mark.parametrize(
    "get_level",
    [
        lambda period: 500,
        lambda period: 500 + 7.3 * period,
        lambda period: 500 * 1.04**period,
        lambda period: 500 + 200 * math.sin(period / 2),
        lambda period: (500 + 90 * (period**2 % 7)) * 1.02**period,
    ],
    ids=["constant", "linear", "exponential", "sinusoidal", "seasonal"],
)
def test_accurate_forecast_of_predictable_series_is_not_leakage(get_level, is_rounded):
    table = make_table(lambda series, period: get_level(period) * (1 + series / 9))
    table = table.with_columns(f=add_noise(table, random.Random(0), 0.0005))
    if is_rounded:
        table = table.with_columns(pl.col("actual", "f").round())
    assert list_leaking_models(table) == []


def make_seasonal_table(period_count):
    """Return seasonal naive forecasts of series that mostly repeat a season of 12 periods."""
    generator = random.Random(0)
    table = make_table(
        lambda series, period: (
            random.Random(100 * series + period % 12).uniform(50, 900)
            + 40 * (generator.random() < 0.1)
        ),
        period_count,
    )
    return table.with_columns(f=pl.col("actual").shift(12).over("sku"))


def test_seasonal_naive_forecast_is_not_leakage():
    assert list_leaking_models(make_seasonal_table(48).drop_nulls()) == []


def test_repetition_of_actuals_in_history_is_not_leakage(monkeypatch):
    plans, run_assessment = [], audit.run_assessment

    def record_plans(scoring_plans):
        plans.extend(scoring_plans)
        return run_assessment(scoring_plans)

    monkeypatch.setattr(audit, "run_assessment", record_plans)
    table = make_seasonal_table(20)
    history = table.filter(pl.col("period") <= 12).drop("f")
    run_score(table.drop_nulls(), history=history)
    (plan,) = plans
    assert list(detect_leaks(plan.selection, skip_screening=False)) == ["f"]
    assert detect_leaks(plan.selection, skip_screening=False, history=plan.dataset.history) == {}
