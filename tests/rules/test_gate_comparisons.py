"""The gate's check directions, wildcards, lag mixes, blank windows and parent series."""

import json
import re

import pytest
from helpers import run_gate, run_score, write_text_file

from fcaudit import InputError
from fcaudit.rules.checks import parse_checks


def make_lag_table(*rows):
    """Return a CSV table with an actual of 100. Each of `rows` is (month, lag, error)."""
    lines = [f"a,2025-{month:02},{lag},100,{100 + error}\n" for month, lag, error in rows]
    return "sku,month,lag,actual,m\n" + "".join(lines)


def run_against_baseline(baseline_table, table, check):
    write_text_file(
        "base.json", json.dumps(run_score(baseline_table, metric=["mdape", "accuracy"]))
    )
    return run_gate(table, check, against="base.json")


def list_failed_checks(report):
    return [check["check"] for check in report["checks"] if not check["passed"]]


BASELINE = make_lag_table((3, 1, 10), (3, 2, 30), (4, 1, 10), (4, 2, 30))
SHIFTED_MIX = make_lag_table((5, 1, 14), (6, 1, 14), (7, 1, 14), (7, 2, 34))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("change(accuracy[band=A])<=1pp", "change(accuracy[band=A])>=-1pp"),
        ("change(mae)>=-2%", "change(mae)<=2%"),
        ("wape>20%", "wape<20%"),
        ("abs(bias)>=5%", "abs(bias)<=5%"),
        ("coverage<=95%", "coverage>=95%"),
    ],
)
def test_reversed_check_is_rejected_with_valid_form(text, expected):
    with pytest.raises(InputError, match=re.escape(expected)):
        parse_checks([text])
    assert parse_checks([expected])


def test_range_is_valid():
    assert len(parse_checks(["wape>=1%", "wape<=20%"])) == 2


def test_options_extend_config_file_lists():
    write_text_file("gate.toml", 'check = "wape<=5%"\nfail-on = ["leakage"]\n')
    report = run_gate(BASELINE, "mae<=50", fail_on="biased", config="gate.toml")
    assert report["settings"]["check"] == ["wape<=5%", "mae<=50"]
    assert report["settings"]["fail_on"] == ["leakage", "biased"]


def test_failed_gate_is_rejected_as_baseline():
    write_text_file("failed.json", json.dumps(run_gate(BASELINE, "wape<=5%")))
    with pytest.raises(InputError, match="failed gate"):
        run_gate(BASELINE, "change(wape)<=0pp", against="failed.json")


@pytest.mark.parametrize(
    ("check", "expected"),
    [
        ("change(wape)<=0pp", 4),
        ("change(mae)<=0", 4),
        ("change(accuracy)>=0pp", -4),
        ("change(rmse)<=0", 26 - 500**0.5),
        ("change(mdape)<=0pp", None),
        ("change(wape[band=A])<=0pp", None),
    ],
)
def test_change_uses_baseline_lag_mix_or_is_undefined(check, expected):
    result = run_against_baseline(BASELINE, SHIFTED_MIX, check)["checks"][0]
    assert not result["passed"]
    assert result["value"] == pytest.approx(expected)


@pytest.mark.parametrize(("north_lags", "expected"), [((1, 2, 2), 4), ((1, 1, 2), None)])
def test_change_in_slice_is_undefined_if_its_own_lag_mix_differs(north_lags, expected):
    def make_table(lags, extra_error):
        lines = [
            f"{region},2025-{month:02},{lag},100,{90 + 20 * lag + extra_error}\n"
            for month, north_lag in enumerate(lags, 3)
            for region, lag in (("N", north_lag), ("S", 3 - north_lag))
        ]
        return "region,month,lag,actual,m\n" + "".join(lines)

    write_text_file("base.json", json.dumps(run_score(make_table((1, 2, 2), 0), by="region")))
    report = run_gate(make_table(north_lags, 4), "change(wape[region=N])<=0pp", against="base.json")
    assert not report["checks"][0]["passed"]
    assert report["checks"][0]["value"] == pytest.approx(expected)


def test_wildcard_yields_result_for_each_slice():
    report = run_gate(BASELINE, "wape[lag=*]<=20%")
    values = {check["check"]: check["value"] for check in report["checks"][:2]}
    assert values == {"wape[lag=1]<=20%": 10, "wape[lag=2]<=20%": 30}
    assert list_failed_checks(report) == ["wape[lag=2]<=20%"]


@pytest.mark.parametrize(
    ("months", "lag", "expected"),
    [
        ((7, 8, 9, 10), 2, []),
        ((7, 8, 9, 10), 1, ["comparable"]),
        ((7, 10), 2, ["comparable"]),
        ((2, 3, 4, 5), 2, ["comparable"]),
    ],
)
def test_comparable_covers_lag_points_and_last_period(months, lag, expected):
    baseline_table = make_lag_table(*((month, 2, 20) for month in (3, 4, 5, 6)))
    table = make_lag_table(*((month, lag, 15) for month in months))
    report = run_against_baseline(baseline_table, table, "change(wape[lag=*])<=0pp")
    assert [name for name in list_failed_checks(report) if name == "comparable"] == expected
    assert report["passed"] == (not expected)


@pytest.mark.parametrize(
    ("origin", "expected"), [("2025-01", ["coverage>=100%"]), ("2025-02", []), ("", [])]
)
def test_leading_blank_row_is_gap_only_after_its_origin(origin, expected):
    table = (
        f"sku,origin,month,actual,m\na,{origin},2025-02,90,\n"
        "a,2025-02,2025-03,80,84\na,2025-03,2025-04,70,73\n"
    )
    assert list_failed_checks(run_gate(table, "wape<=10%")) == expected


@pytest.mark.parametrize("check", ["wape<=20%", "mae<=15", "change(mae)<=0"])
@pytest.mark.parametrize(("total", "is_passed"), [(104, True), (400, False), ("", False)])
def test_parent_series_are_checked(check, total, is_passed):
    table = (
        f"unique_id,ds,y,old,new\nAll,2025-01,100,110,{total}\nAll/x,2025-01,60,70,65\n"
        "All/y,2025-01,40,50,37\nAll,2025-02,90,100,92\nAll/x,2025-02,55,65,58\n"
        "All/y,2025-02,35,45,33\n"
    )
    assert run_gate(table, check, candidate="new", champion="old")["passed"] is is_passed
