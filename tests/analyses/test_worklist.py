"""The worklist: which series it lists, and the cause that it gives for each."""

import random

import polars as pl
import pytest
from helpers import validate_report
from pytest import approx

import fcaudit

MONTHS = [f"2026-{month:02}" for month in range(1, 13)]
CONSTANT = [100] * 12
NOISY = [104, 97, 95, 103, 106, 98, 96, 105, 99, 104, 95, 103]


def make_series(actuals, forecasts, sku="a", **columns):
    values = {"sku": sku, "month": MONTHS, "actual": actuals, "forecast": forecasts}
    return pl.DataFrame(values | columns)


def get_worklist(table, **options):
    return validate_report(fcaudit.review(table, **options).to_dict())["sections"]["worklist"]


def make_portfolio(seed):
    """Return 60 unbiased series, with two categories in each of three divisions."""
    generator = random.Random(seed)
    return pl.concat(
        make_series(
            [generator.gauss(100, 8) for _ in MONTHS],
            [100.0] * 12,
            sku=f"s{index}",
            category=f"c{index % 6}",
            division=f"d{index % 3}",
        )
        for index in range(60)
    )


@pytest.mark.parametrize(
    ("actuals", "forecasts", "expected_cause"),
    [
        (NOISY, CONSTANT, "noise"),
        (NOISY, [140] * 12, "bias"),
        ([*NOISY[:9], 160, 155, 165], CONSTANT, "bias"),
        ([*NOISY[:10], 190, 103], CONSTANT, "one_off"),
        ([*NOISY[:10], 40, 160], CONSTANT, "timing"),
        ([50, 150, 90, 200] * 3, [200, 50, 150, 90] * 3, "timing"),
        ([0] * 9 + [40, 70, 60], [0] * 9 + [100] * 3, "launch"),
        ([*NOISY[:10], 0, 0], CONSTANT, "phase_out"),
        ([*NOISY[:9], 60, 190, 100], [140] * 12, "bias"),
        ([0, 9, 0, 0, 7, 0, 0, 0, 8, 7, 0, 0], [3] * 12, "noise"),
    ],
)
def test_cause_follows_the_history(actuals, forecasts, expected_cause):
    (record,) = get_worklist(make_series(actuals, forecasts))
    assert (record["cause"], record["slice"]) == (expected_cause, {})


def test_earlier_actuals_rule_out_a_launch():
    late_forecast = make_series(NOISY, [None] * 9 + [100] * 3)
    worklist = get_worklist(pl.concat([late_forecast, make_series(NOISY, CONSTANT, "b")]))
    assert [record["cause"] for record in worklist] == ["noise", "noise"]


def test_stockout_precedes_other_causes():
    table = make_series([*NOISY[:10], 0, 0], CONSTANT, empty=[False] * 10 + [True] * 2)
    assert get_worklist(table, stockout="empty")[0]["cause"] == "stockout"


@pytest.mark.parametrize(("system", "expected_cause"), [(100, "override"), (150, "bias")])
def test_error_is_attributed_to_the_stage_that_adds_it(system, expected_cause):
    table = make_series(NOISY, [150] * 12, system=system)
    assert get_worklist(table, stages="system,forecast")[0]["cause"] == expected_cause


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("first_month", "expected_cause"), [("2026-01", "bias"), ("2026-12", "one_off")]
)
def test_shared_error_names_the_category_and_not_its_division(seed, first_month, expected_cause):
    is_affected = (pl.col("category") == "c1") & (pl.col("month") >= first_month)
    table = make_portfolio(seed).with_columns(pl.col("actual") * (1 - 0.5 * is_affected))
    worklist = get_worklist(table, id="sku", by=["division", "category"], top=3)
    results = [
        (record["cause"], record["group"])
        for record in worklist
        if record["slice"] == {"division": "d1"}
    ]
    assert results == [(expected_cause, {"category": "c1"})] * 3
    assert sum(record["group"] is not None for record in worklist) == 3


def make_shocked_portfolio(actuals, forecasts):
    """Return a portfolio whose category c1 halves in December, with one more series in it."""
    is_affected = (pl.col("category") == "c1") & (pl.col("month") == MONTHS[-1])
    table = make_portfolio(0).with_columns(pl.col("actual") * (1 - 0.5 * is_affected))
    series = make_series(actuals, forecasts, "x", category="c1", division="d1")
    table = pl.concat([table, series], how="vertical_relaxed")
    return table.with_columns(system=100)


@pytest.mark.parametrize(
    ("actuals", "forecasts", "expected_cause"),
    [
        # The override would have been right, had the category not halved.
        ([*NOISY[:11], 85], [*CONSTANT[:11], 170], "one_off"),
        # The override of November has nothing to do with the shock.
        ([*NOISY[:11], 50], [*CONSTANT[:10], 250, 100], "override"),
        # The shock is a small part of the error, and no other cause applies.
        ([40, 160, 150, 50, 45, 155, 160, 40, 50, 150, 160, 80], CONSTANT, "one_off"),
    ],
)
def test_group_shock_is_separated_from_the_series_own_error(actuals, forecasts, expected_cause):
    table = make_shocked_portfolio(actuals, forecasts)
    worklist = get_worklist(table, id="sku", by="category", stages="system,forecast")
    (record,) = [record for record in worklist if record["series"] == {"sku": "x"}]
    assert record["cause"] == expected_cause
    assert ("across category c1 in 2026-12" in record["action"]) == (expected_cause == "one_off")


def test_each_slice_lists_its_largest_errors_of_the_last_three_periods():
    table = make_portfolio(0)
    expected = (
        table.filter(pl.col("month") >= "2026-10")
        .group_by("division", "sku")
        .agg(error=(pl.col("forecast") - pl.col("actual")).abs().sum())
        .sort("division", -pl.col("error"))
        .filter(pl.int_range(pl.len()).over("division") < 10)
    )
    worklist = get_worklist(table, id="sku", by=["division", "category"])
    assert [record["series"]["sku"] for record in worklist] == expected["sku"].to_list()
    assert [record["absolute_error"] for record in worklist] == approx(expected["error"].to_list())


def test_exact_forecast_is_not_listed():
    assert get_worklist(make_series(CONSTANT, CONSTANT)) == []
