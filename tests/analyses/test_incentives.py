"""The multipliers that the `incentive` command finds."""

import oracle
import polars as pl
import pytest
from helpers import EXAMPLE_PATH, make_sales_table, make_weekly_series, validate_report
from hypothesis import given
from hypothesis import strategies as st

import fcaudit


def run_incentive(table, **options):
    """Return the incentive records by model and metric."""
    records = validate_report(fcaudit.incentive(table, **options).to_dict())["incentives"]
    return {(record["model"], record["metric"]): record for record in records}


@given(st.integers(0, 999), st.booleans())
def test_multiplier_minimizes_each_metric(seed, include_returns):
    table = make_sales_table(seed, sku_count=3, day_count=21, include_returns=include_returns)
    incentives = run_incentive(table, grain="sku-week", under_cost=4, over_cost=1)
    points = oracle.aggregate_points(table.to_dicts(), "sku-week", ["actual", "a"])

    def compute_scores(multiplier):
        scaled_points = [
            oracle.Point((), 0, {"actual": point.y, "a": multiplier * point.values["a"]})
            for point in points
        ]
        return oracle.compute_point_metrics(scaled_points, "a")

    multipliers = [max(point.y / point.values["a"], 0) for point in points]
    multipliers += [index / 20 for index in range(50)]
    candidate_scores = [compute_scores(multiplier) for multiplier in multipliers]
    for metric in ("mape", "wape", "rmse", "cost"):
        incentive = incentives["a", metric]
        expected = compute_scores(incentive["multiplier"])
        assert incentive["before"] == pytest.approx(compute_scores(1)[metric])
        assert incentive["after"] == pytest.approx(expected[metric])
        assert incentive["bias_after"] == pytest.approx(expected["bias"], abs=1e-6)
        assert incentive["after"] <= min(scores[metric] for scores in candidate_scores) + 1e-7


def test_many_points_give_the_exact_weighted_median():
    table = pl.DataFrame({"actual": pl.int_range(1, 200_002, eager=True).shuffle(1), "f": 100_000})
    assert run_incentive(table)["f", "wape"]["multiplier"] == 1.00001


def test_zero_forecast_has_no_multiplier():
    incentive = run_incentive(make_weekly_series([1, 2], f=[0, 0]))["f", "mape"]
    assert (incentive["multiplier"], bool(incentive["undefined"])) == (None, True)


def test_terminal_output_states_the_incentive(cli):
    assert "MAPE would reward cutting new by " in cli(f"incentive {EXAMPLE_PATH}").out
