"""Results and input errors of the gate."""

import json

import polars as pl
import pytest
from helpers import capture_input_error, run_gate, run_score, write_text_file

TABLE = """
    sku,week,actual,new,old
    top,1,90,99,72
    top,2,90,99,72
    slow,1,10,4,10
    slow,2,10,4,10
"""
TABLE_WITH_GAP = "sku,actual,new,old\nhard,50,10,\neasy,50,50,50\n"


def is_gate_passed(*checks, table=TABLE, **options):
    return run_gate(table, *checks, **{"candidate": "new"} | options)["passed"]


@pytest.mark.parametrize(
    ("check", "expected"),
    [
        ("wape<=15%", True),
        ("wape<15%", False),
        ("WAPE <= 14.999999 %", False),
        ("abs(bias)<=3%", True),
        ("abs(bias[band=B])<=50%", False),
        ("wape[band=A]<=10%", True),
        ("wape[sku=slow]<=50%", False),
        ("wape[grain=total-week]<=3%", True),
        ("mae<=7.5", True),
        ("accuracy>=86%", False),
        ("zero_share<=0%", True),
        ("coverage>=100%", True),
        ("wape[band=Z]<=99%", False),
        ("mase<=99", False),
    ],
)
def test_check_passes_only_if_value_is_defined_and_within_limit(check, expected):
    assert is_gate_passed(check) is expected


def test_every_model_is_checked_without_a_candidate():
    checks = run_gate(TABLE, "wape<=16%")["checks"][:2]
    assert [(check["model"], check["passed"], check["margin"]) for check in checks] == [
        ("new", True, 1),
        ("old", False, -2),
    ]


def test_failed_check_lists_top_contributing_series():
    check, *_ = run_gate(TABLE, "wape<=5%", candidate="new")["checks"]
    assert [(cause["series"]["sku"], cause["error_share"]) for cause in check["causes"]] == [
        ("top", 60),
        ("slow", 40),
    ]


def test_change_check_compares_candidate_with_champion():
    assert is_gate_passed("change(wape)<=-3pp", champion="old")
    assert not is_gate_passed("change(wape[band=B])<=5pp", champion="old")


def test_change_check_compares_with_baseline_of_equal_settings():
    write_text_file("before.json", json.dumps(run_score(TABLE.replace(",4,", ",10,"))))
    assert is_gate_passed("change(wape)<=6pp", against="before.json")
    assert not is_gate_passed("change(wape)<=5.9pp", against="before.json")
    for options in ({"grain": "total-week"}, {"average": "series"}):
        assert "cannot be compared" in capture_input_error(
            "change(wape)<=1pp", is_gate_passed, against="before.json", **options
        )


def test_gaps_of_another_model_do_not_exclude_candidate_rows():
    assert not is_gate_passed("wape<=10%", table=TABLE_WITH_GAP)


def test_unforecast_volume_fails_unless_allowed():
    assert not is_gate_passed("wape<=10%", table=TABLE_WITH_GAP, candidate="old")
    assert is_gate_passed("wape<=10%", "coverage>=50%", table=TABLE_WITH_GAP, candidate="old")


def test_gap_below_float_precision_of_volume_fails():
    table = pl.DataFrame({"sku": ["p", "q"], "actual": [1e15, 0.001], "new": [1e15, None]})
    assert not is_gate_passed("wape<=10%", table=table)


def test_empty_model_fails():
    assert not is_gate_passed("wape<=10%", table="sku,actual,new,old\np,1,,1\n")
    assert not is_gate_passed("wape<=10%", table="sku,actual,new,old\np,1,,1\n", candidate=None)


def test_fail_on_fails_only_for_findings_relevant_to_candidate():
    assert not is_gate_passed(fail_on="rank-flip")
    assert is_gate_passed(fail_on="biased")
    assert not is_gate_passed(fail_on="biased", candidate="old")


@pytest.mark.parametrize(
    ("checks", "options", "expected_message"),
    [
        ([], {}, "nothing to check"),
        (["wape<=0.25"], {}, "% sign"),
        (["bias<=5%"], {}, "abs(bias)<=5%"),
        (["mae<=5%"], {}, "not a percent"),
        (["change(wape)<=1%"], {"champion": "old"}, "needs pp"),
        (["change(wape)<=1pp"], {}, "--champion"),
        (["wape<=5%"], {"candidate": "nwe"}, "Did you mean 'new'"),
        (["wape[colour=red]<=5%"], {}, "colour"),
        ([], {"fail_on": "rank-flop"}, "Did you mean 'rank-flip'"),
        ([], {"fail_on": "censored-zeros"}, "--stockout"),
    ],
)
def test_invalid_gate_options_raise_input_error(checks, options, expected_message):
    assert expected_message in capture_input_error(
        checks, entry_point=lambda checks: is_gate_passed(*checks, **options)
    )


def test_exit_code_distinguishes_pass_failure_input_error_and_crash(cli, monkeypatch):
    write_text_file("t.csv", TABLE)
    command_lines = [
        "gate t.csv --check wape<=50%",
        "gate t.csv --check wape<=5%",
        "gate t.csv --check wape",
    ]
    assert [cli(command_line).status for command_line in command_lines] == [0, 1, 2]
    monkeypatch.setattr("fcaudit.workflow.gate.GatePlan.run_checks", lambda *_: 1 / 0)
    result = cli(command_lines[0])
    assert (result.status, result.out, "Traceback" in result.err) == (3, "", False)


@pytest.mark.parametrize("options", [{}, {"where": "lag=2"}])
def test_series_missing_from_one_origin_fails(options):
    actuals = write_text_file("actuals.csv", "sku,week,actual\np,2,10\np,3,10\nq,2,100\nq,3,100\n")
    forecasts = "sku,week,origin,new\np,2,1,10\np,3,1,10\np,3,2,10\nq,2,1,100\nq,3,2,100\n"
    assert not is_gate_passed("wape<=5%", table=forecasts, actuals_from=actuals, **options)


def test_coverage_is_independent_of_lag_count():
    actuals = write_text_file("actuals.csv", "sku,week,actual\np,1,10\nq,1,10\n")
    forecasts = "sku,week,lag,new\n" + "".join(f"p,1,{lag},10\n" for lag in range(1, 21))
    assert run_gate(forecasts, "coverage>=95%", actuals_from=actuals)["checks"][0]["value"] == 50


def test_baseline_scored_on_fewer_rows_fails():
    write_text_file("before.json", json.dumps(run_score(TABLE_WITH_GAP, missing_forecast="drop")))
    assert not is_gate_passed("change(wape)<=99pp", table=TABLE_WITH_GAP, against="before.json")


def test_identical_baseline_with_benchmark_has_zero_change():
    table = TABLE.replace("top,1,90,99", "top,1,90,10")
    write_text_file("before.json", json.dumps(run_score(table, benchmark="naive")))
    assert is_gate_passed(
        "abs(change(wape))<=0pp", table=table, against="before.json", benchmark="naive"
    )


@pytest.mark.parametrize(
    ("table", "check", "options"),
    [
        ("sku,actual,new,new_q10,new_q90\np,10,10,8,12\nq,500,10,,\n", "wis<=1", {}),
        ("week,actual,new,new_q90\n1,10,10,11\n2,500,10,\n", "wis<=1", {"average": "series"}),
        ("sku,actual,new,price\np,10,10,1\nq,1000,5,\n", "wape<=5%", {"weight": "price"}),
        (
            "sku,actual,new,cost\np,10,10,5\nq,1000,5,\n",
            "cost<=1",
            {"under_cost": "cost", "over_cost": 1},
        ),
        ("sku,actual,new\np,10,10\nq,1000,-1\n", "rmsle<=1", {}),
        ("sku,band,actual,new\np,B,1000,500\nq,A,1,1\n", "wape[band=A]<=5%", {}),
        ("sku,actual,new\np,0,100\n", "mae<=999", {"fail_on": "biased"}),
        (
            "week,actual,new,old\n1,10,10,10\n2,10,10,10\n3,10,100,\n",
            "mae<=999",
            {"benchmark": "naive", "fail_on": "benchmark-wins"},
        ),
    ],
)
def test_check_fails_if_errors_could_be_excluded_from_metric(table, check, options):
    assert not is_gate_passed(check, table=table, **options)


@pytest.mark.parametrize(("bounds", "expected"), [("8,12", True), (",", False)])
def test_msis_check_allows_missing_scale_but_not_missing_quantile(bounds, expected):
    table = f"""
        sku,week,actual,new,new_q10,new_q90
        old,1,5,,,
        old,2,9,,,
        old,3,10,10,8,12
        launch,3,500,10,{bounds}
    """
    assert is_gate_passed("msis@80<=2", table=table, season=1) is expected


def test_baseline_at_different_lag_raises_input_error():
    table = "week,lag,actual,new\n1,1,100,130\n1,8,100,150\n"
    write_text_file("before.json", json.dumps(run_score(table, where="lag=8")))
    options = {"where": "lag=1", "against": "before.json"}
    assert "lag=8, against lag=1" in capture_input_error(
        "change(wape)<=0pp", is_gate_passed, table=table, **options
    )
