"""`explain` compares at a fixed mix of lags, and a headline states the lags that it pools."""

import random

import polars as pl
import pytest
from pytest import approx

import fcaudit


def make_table(lags_by_month, error_by_month=(0, 0, 0)):
    """Return forecasts whose percentage error is 10 × the lag, plus `error_by_month`."""
    rows = [
        (f"s{series}", f"2026-{index + 1:02}", lag, 100, 100 + 10 * lag + error_by_month[index])
        for index, lags_by_series in enumerate(lags_by_month)
        for series, lags in enumerate(lags_by_series)
        for lag in lags
    ]
    return pl.DataFrame(rows, ["sku", "month", "lag", "actual", "f"], orient="row")


def get_text(report):
    return " ".join(repr(report).split())


@pytest.mark.parametrize("seed", range(5))
def test_change_does_not_depend_on_lag_mix(seed):
    generator = random.Random(seed)
    lags = [[[1, *generator.sample(range(2, 7), 2)] for _ in range(4)] for _ in range(2)]
    (change,) = fcaudit.explain(make_table(lags, (0, 3))).sections["change"]
    assert (change["effect"], change["after"] - change["before"]) == approx((3, 3))


def test_lag_of_one_window_is_excluded_and_named():
    report = fcaudit.explain(make_table([[[1]], [[1, 2]]]))
    (change,) = report.sections["change"]
    assert (change["before"], change["after"]) == approx((10, 10))
    assert "measured at lag 1. It leaves out lag 2" in get_text(report)


def test_disjoint_lags_raise_input_error_with_valid_choice():
    table = make_table([[[1]], [[2]], [[1]]])
    with pytest.raises(fcaudit.InputError, match="no lag in common") as exception_info:
        fcaudit.explain(table)
    (choice,) = exception_info.value.option_choices
    (change,) = fcaudit.explain(table, **choice).sections["change"]
    assert (change["from"], change["effect"]) == ("2026-01", approx(0))


def test_headline_names_pooled_lags():
    table = make_table([[[1, 2, 3]], [[1, 2, 3]]])
    assert "This pools lags 1 to 3." in get_text(fcaudit.score(table))
    assert "pools" not in get_text(fcaudit.score(table, where="lag=1"))
