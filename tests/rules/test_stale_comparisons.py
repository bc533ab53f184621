"""Figures from another time or another estimator are not compared as if they were alike."""

import random

import polars as pl
import pytest

import fcaudit
from fcaudit.render.formats.prometheus import render_result


def make_sampled_table(**sample_counts):
    rng = random.Random(0)
    return pl.DataFrame(
        {"sku": f"s{sku}", "week": week, "actual": rng.gauss(100, 20)}
        | {
            f"{model}_s{index}": rng.gauss(100, 20)
            for model, count in sample_counts.items()
            for index in range(count)
        }
        for sku in range(3)
        for week in range(1, 4)
    )


def run_crps_gate(counts, saved_counts):
    baseline = fcaudit.score(make_sampled_table(**saved_counts))
    table = make_sampled_table(**counts)
    return fcaudit.gate(table, check="change(crps)<=1000%", candidate="m", against=baseline)


@pytest.mark.parametrize(
    ("counts", "saved_counts", "message"),
    [
        ({"m": 9}, {"m": 3}, "9 samples.* 3 samples"),
        ({"m": 3, "other": 5}, {"m": 3}, "the fair estimator on 3 samples"),
    ],
)
def test_crps_with_another_expected_value_is_refused(counts, saved_counts, message):
    with pytest.raises(fcaudit.InputError, match=message):
        run_crps_gate(counts, saved_counts)


@pytest.mark.parametrize(
    ("counts", "saved_counts"), [({"m": 3}, {"m": 3}), ({"m": 9, "other": 5}, {"m": 3, "other": 5})]
)
def test_crps_with_equal_counts_or_two_fair_estimators_is_compared(counts, saved_counts):
    assert run_crps_gate(counts, saved_counts).checks[0].passed


def test_prometheus_trend_has_no_figures_for_a_model_that_is_gone():
    def score_month(month, **forecasts):
        columns = {"sku": ["a", "b"], "month": f"2026-0{month}", "actual": [100, 100]}
        return fcaudit.score(pl.DataFrame(columns | forecasts))

    reports = [score_month(1, kept=[110, 90], gone=[120, 80]), score_month(2, kept=[105, 95])]
    lines = render_result(fcaudit.trend(reports)).splitlines()
    values = {
        model: {line.split("{")[0]: line.split()[-1] for line in lines if f'"{model}"' in line}
        for model in ("kept", "gone")
    }
    assert values["gone"] == {"fcaudit_trend_model_present": "0"}
    assert values["kept"]["fcaudit_trend_wape_percent"] == "5"


@pytest.mark.parametrize(
    ("errors", "expected_count"), [((10, 10, 10, 70, 10, 10), 0), ((10, 11, 9, 30, 31, 29), 1)]
)
def test_one_shock_is_not_a_group_that_got_worse(errors, expected_count):
    """In both cases, the WAPE of every tea rises from 10% to 30% between the windows."""
    table = pl.DataFrame(
        {"category": category, "sku": f"{category}{sku}", "month": f"2026-0{month}", "actual": 100}
        | {"forecast": 100 + (error if category == "tea" else 10) + sku / 10}
        for category in ("tea", "jam")
        for sku in range(12)
        for month, error in enumerate(errors, 1)
    )
    report = fcaudit.explain(table, from_="2026-01..2026-03", to="2026-04..2026-06")
    assert len(report.sections.get("worsened", [])) == expected_count


@pytest.mark.parametrize("outage_length", [3, 4, 6])
@pytest.mark.parametrize(
    ("latest_errors", "expected_verdict"),
    [([50], "worse"), ([10, 10, 10], "worse"), ([5, 5], "no clear change")],
)
def test_long_outage_is_left_out_of_a_trend(outage_length, latest_errors, expected_verdict):
    errors = [5] * 4 + [500] * outage_length + [5] * 4 + latest_errors
    reports = [
        fcaudit.score(
            pl.DataFrame({"sku": ["a", "b"], "period": period, "actual": 100, "f": 100 + error})
        )
        for period, error in enumerate(errors, 1)
    ]
    (verdict,) = fcaudit.trend(reports).verdicts
    assert verdict.verdict == expected_verdict
    assert (verdict.early, verdict.late) == pytest.approx((5, latest_errors[0]))
