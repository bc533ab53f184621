"""`screen`: each rule, the findings, the checks and the output formats."""

import json
import random
from pathlib import Path

import polars as pl
import pytest
from helpers import capture_input_error, get_finding_codes, validate_report, write_text_file
from hypothesis import given, settings
from hypothesis import strategies as st

import fcaudit

SKUS = [f"p{index}" for index in range(12)]
HISTORY_LENGTH, HORIZON = 24, 12
SKU, STEP, FORECAST = pl.col("sku"), pl.col("step"), pl.col("forecast")


def format_month(index):
    return f"{2024 + index // 12}-{index % 12 + 1:02}"


def make_sales(seed=0):
    rng = random.Random(seed)
    rows = [
        (sku, "ab"[index % 2], format_month(month), rng.randint(90, 110))
        for index, sku in enumerate(SKUS)
        for month in range(HISTORY_LENGTH)
    ]
    return pl.DataFrame(rows, ["sku", "desk", "month", "actual"], orient="row")


def make_forecast(origin=HISTORY_LENGTH - 1, seed=0):
    rng = random.Random(seed)
    rows = [
        (
            sku,
            "ab"[index % 2],
            format_month(origin),
            format_month(origin + step),
            step,
            rng.uniform(97, 103),
        )
        for index, sku in enumerate(SKUS)
        for step in range(1, HORIZON + 1)
    ]
    return pl.DataFrame(rows, ["sku", "desk", "cutoff", "month", "step", "forecast"], orient="row")


def change_forecast(forecast, predicate, value):
    return forecast.with_columns(forecast=pl.when(predicate).then(value).otherwise(FORECAST))


def run_screen(forecast, **options):
    return validate_report(fcaudit.screen(forecast.drop("step"), **options).to_dict())


def get_rules(report):
    return {alert["series"]["sku"]: alert["rule"] for alert in report["sections"]["alerts"]}


@settings(max_examples=10)
@given(st.integers(0, 10**6), st.permutations(SKUS), st.sampled_from(["actuals_from", "history"]))
def test_each_planted_fault_gets_its_rule_and_nothing_else_is_flagged(seed, skus, option):
    rules = ["missing", "negative", "zero", "inactive", "level", "spike", "revision"]
    sku = dict(zip(rules, skus, strict=False))
    has_stopped = (sku["inactive"] == SKU) & (pl.col("month") >= "2025-01")
    sales = make_sales(seed).with_columns(actual=pl.when(has_stopped).then(0).otherwise("actual"))
    forecast = make_forecast(seed=seed).filter((sku["missing"] != SKU) | (STEP != 5))
    for predicate, value in [
        ((sku["negative"] == SKU) & (STEP == 2), -1),
        (sku["zero"] == SKU, 0),
        (sku["level"] == SKU, FORECAST / 3),
        ((sku["spike"] == SKU) & (STEP == 7), 400),
        (sku["revision"] == SKU, FORECAST * 1.7),
    ]:
        forecast = change_forecast(forecast, predicate, value)
    earlier = [make_forecast(HISTORY_LENGTH - 1 - age, seed + age) for age in (1, 2, 3)]
    report = run_screen(pl.concat([forecast, *earlier]), **{option: sales})
    assert get_rules(report) == {name: rule for rule, name in sku.items()}


def test_alerts_are_ranked_in_money_and_name_the_ratio():
    forecast = change_forecast(make_forecast(), SKU.is_in(["p1", "p2"]), 12 * FORECAST)
    prices = pl.DataFrame({"sku": SKUS, "price": range(1, 13)})
    report = run_screen(forecast, actuals_from=make_sales(), attributes=prices, weight="price")
    first, second = report["sections"]["alerts"]
    assert (first["series"]["sku"], second["series"]["sku"]) == ("p2", "p1")
    assert first["forecast"] == pytest.approx(3 * forecast.filter(sku="p2")["forecast"].sum())
    assert "×12" in first["note"]


def test_new_product_is_counted_and_not_flagged():
    report = run_screen(make_forecast(), actuals_from=make_sales().filter(SKU != "p0"))
    (summary,) = report["sections"]["screen"]
    assert (summary["series"], summary["new_series"], summary["flagged_series"]) == (12, 1, 0)


def test_product_that_only_the_history_has_is_missing():
    report = run_screen(make_forecast().filter(SKU != "p0"), history=make_sales())
    assert get_rules(report) == {"p0": "missing"}


@pytest.mark.parametrize("is_dropped", [pl.lit(True), STEP == 4, (STEP > 1) & (SKU < "p5")])
def test_blank_or_truncated_export_is_missing_and_the_previous_one_is_not_screened(is_dropped):
    forecast = change_forecast(make_forecast(), is_dropped, None)
    snapshots = pl.concat([make_forecast(HISTORY_LENGTH - 2, seed=1), forecast])
    incomplete_skus = forecast.filter(FORECAST.is_null())["sku"]
    report = run_screen(snapshots, actuals_from=make_sales())
    assert get_rules(report) == dict.fromkeys(incomplete_skus, "missing")


def test_absent_zeros_and_unfinished_periods_do_not_change_the_alerts():
    is_idle = (SKU == "p3") & ~pl.col("month").str.contains("-(03|06|09|12)")
    sales = make_sales().with_columns(actual=pl.when(is_idle).then(0).otherwise("actual"))
    forecast = change_forecast(make_forecast(), SKU == "p3", 5 * FORECAST)
    expected_alerts = run_screen(forecast, actuals_from=sales)["sections"]["alerts"]
    late_lines = sales.head(2).with_columns(month=pl.Series(["2026-01", "2026-06"]))
    lines = pl.concat([sales.filter(pl.col("actual") > 0), late_lines])
    assert len(expected_alerts) == 1
    assert run_screen(forecast, history=lines)["sections"]["alerts"] == expected_alerts


def test_seasonal_product_is_flagged_for_zero_in_season_and_volume_out_of_it():
    is_off_season = pl.col("month").str.slice(5) > "03"
    sales = make_sales().with_columns(actual=pl.when(is_off_season).then(0).otherwise("actual"))
    sales = sales.filter(SKU < "p3")
    forecast = change_forecast(make_forecast(), is_off_season | (SKU == "p1"), 0).filter(SKU < "p3")
    forecast = change_forecast(forecast, SKU == "p2", 300)
    assert get_rules(run_screen(forecast, actuals_from=sales)) == {"p1": "zero", "p2": "level"}


def test_shift_of_one_group_is_found_in_that_group():
    forecast = change_forecast(make_forecast(), pl.col("desk") == "a", 1.35 * FORECAST)
    report = run_screen(forecast, actuals_from=make_sales(), by="desk", fail_on="total-shift")
    (finding,) = report["findings"]
    assert [shift["slice"] for shift in finding["evidence"]["shifts"]] == [{"desk": "a"}]
    assert (report["passed"], get_rules(report)) == (False, {})


@pytest.mark.parametrize("is_shifted", [False, True])
def test_previous_values_are_stale_without_any_actuals(is_shifted):
    previous, forecast = make_forecast(HISTORY_LENGTH - 2, seed=1), make_forecast(seed=2)
    assert get_finding_codes(run_screen(pl.concat([previous, forecast]))) == []
    key = "step" if is_shifted else "month"
    copied = forecast.update(previous.select("sku", key, "forecast"), on=["sku", key])
    assert get_finding_codes(run_screen(pl.concat([previous, copied]))) == ["stale-forecast"]


def test_accepted_alert_is_listed_and_fails_nothing():
    forecast = change_forecast(make_forecast(), SKU == "p1", 12 * FORECAST)
    options = {"actuals_from": make_sales(), "check": "flagged_share[desk=*]<=1%"}
    assert [check["passed"] for check in run_screen(forecast, **options)["checks"]] == [True, False]
    entry = {"code": "level", "series": {"sku": "p1"}, "until": "2999-01-01", "reason": "Tender"}
    report = run_screen(forecast, accept=[entry], **options)
    assert (report["passed"], report["sections"]["alerts"][0]["note"]) == (True, "Accepted: Tender")


def test_inputs_and_options_that_cannot_be_screened_are_refused():
    forecast, sales = make_forecast(), make_sales()
    assert "--actuals-from" in capture_input_error(forecast, run_screen)
    backtest = make_forecast(5)
    assert "nothing is left" in capture_input_error(backtest, run_screen, actuals_from=sales)
    for options in ({"check": "wape<=5%"}, {"fail_on": "biased"}, {"metric": "mae"}):
        assert capture_input_error(forecast, run_screen, actuals_from=sales, **options)


def test_every_format_is_written_and_the_settings_file_serves_gate_too(cli):
    change_forecast(make_forecast(), SKU == "p1", 0).drop("step").write_csv("next.csv")
    make_sales().write_csv("sales.csv")
    write_text_file(
        "fcaudit.toml", 'check = ["wape<=9%", "flagged_series<1"]\nfail-on = ["biased"]'
    )
    suffixes = ["json", "csv", "md", "html", "xml", "xlsx", "prom"]
    outputs = " ".join(f"-o out.{suffix}" for suffix in suffixes)
    assert cli(f"screen next.csv --actuals-from sales.csv {outputs}").status == 1
    assert len(json.loads(Path("out.json").read_text())["checks"]) == 1
    assert fcaudit.load("out.json").sections["alerts"][0]["rule"] == "zero"
    assert pl.read_csv("out.csv")["series sku"].to_list() == ["p1"]
    assert "p1, b: zero" in Path("out.html").read_text().replace(" / ", ", ")
    assert "fcaudit_flagged_series{" in Path("out.prom").read_text()
    assert "no scores" in cli("trend out.json").err


def test_group_price_is_weighted_by_the_volume_of_its_products():
    is_large = SKU == "p0"
    size = pl.when(is_large).then(50).otherwise(1)
    sales = make_sales().with_columns(pl.col("actual") * size)
    factor = pl.when(pl.col("desk") == "a").then(12).otherwise(1)
    forecast = make_forecast().with_columns(forecast=100 * size * factor)
    prices = pl.DataFrame({"sku": SKUS}).with_columns(price=pl.when(is_large).then(10).otherwise(1))
    options = {"attributes": prices, "weight": "price", "grain": "desk-month"}
    (alert,) = run_screen(forecast, actuals_from=sales, **options)["sections"]["alerts"]
    assert alert["forecast"] == pytest.approx(12 * HORIZON * (5000 * 10 + 5 * 100), rel=0.001)
