"""`simulate`: the replay against a plain loop, gaps, safety stock, the verdict and the gate."""

import random
import runpy
import zipfile

import polars as pl
import pytest
from helpers import (
    REPOSITORY_ROOT,
    capture_input_error,
    get_finding_codes,
    validate_report,
)
from hypothesis import given, settings
from hypothesis import strategies as st
from stock_loop import simulate_series

import fcaudit

SIMULATION = runpy.run_path(REPOSITORY_ROOT / "benchmarks" / "stock_simulation.py")
LAG_COUNT, ORIGIN_COUNT = 7, 6


def run_simulate(table, **options):
    return validate_report(fcaudit.simulate(table, **{"lead_time": 1} | options).to_dict())


def get_overall(report, section="simulation"):
    return {item["model"]: item for item in report["sections"][section] if not item["slice"]}


def make_constant_snapshots(sku_count=2):
    """Return ten origins at two lags, in which each product sells 10 and is forecast at 12."""
    rows = [
        (f"p{sku}", origin, origin + lag, 10, 12)
        for sku in range(sku_count)
        for origin in range(10)
        for lag in (1, 2)
    ]
    return pl.DataFrame(rows, ["sku", "cutoff", "period", "actual", "forecast"], orient="row")


@settings(max_examples=25)
@given(
    seed=st.integers(0, 10**6),
    interval=st.integers(1, 3),
    cover=st.sampled_from([None, 4, 6]),
    is_whole=st.booleans(),
    backorders=st.booleans(),
    has_opening_stock=st.booleans(),
)
def test_replay_agrees_with_a_plain_loop(
    seed, interval, cover, is_whole, backorders, has_opening_stock
):
    rng, rows, products, expected = random.Random(seed), [], [], {}
    origins = range(0, ORIGIN_COUNT * interval, interval)
    for sku in "abcd":
        lead_time, stock, *in_transit = rng.randint(1, 4), *rng.choices(range(30), k=3)
        products.append((sku, lead_time, stock, *in_transit))
        demand = {
            period: rng.choice([0, 1, 5, 20]) + (0 if is_whole else rng.random())
            for period in range(1, origins[-1] + LAG_COUNT + 1)
        }
        levels, span = {}, cover or lead_time + interval - 1
        for origin in origins:
            forecasts = [rng.randint(0, 60) / 4 for _ in range(LAG_COUNT)]
            levels[origin] = sum(forecasts[:span])
            rows += [
                (sku, origin, period, float(demand[period]), forecast)
                for period, forecast in enumerate(forecasts, origin + 1)
            ]
        opening = {"opening_stock": stock, "in_transit": in_transit} if has_opening_stock else {}
        expected[sku] = simulate_series(
            demand, levels, lead_time, origins[-1] + span, backorders=backorders, **opening
        )
    rng.shuffle(rows)
    opening = {"opening_stock": "stock", "in_transit": ["due_1", "due_2"]}
    report = run_simulate(
        pl.DataFrame(rows, ["sku", "cutoff", "period", "actual", "forecast"], orient="row"),
        attributes=pl.DataFrame(products, ["sku", "lt", "stock", "due_1", "due_2"], orient="row"),
        lead_time="lt",
        cover=cover,
        backorders=backorders,
        by="sku",
        under_cost=3,
        over_cost=1,
        allow=["unsold-periods", "open-period"],
        **(opening if has_opening_stock else {}),
    )
    results = {
        item["slice"]["sku"]: [item["demand"], item["shortage"], item["holding_cost"]]
        for item in report["sections"]["simulation"]
        if item["slice"]
    }
    assert results == {sku: pytest.approx(list(item.values())) for sku, item in expected.items()}
    assert "not-simulated" not in get_finding_codes(report)


@pytest.mark.parametrize("service_level", [None, "95%"])
@pytest.mark.parametrize("backorders", [False, True])
def test_no_order_uses_a_later_actual(service_level, backorders):
    """If the last periods sell nothing, their stock shows every order that had been placed."""
    table = SIMULATION["simulate_snapshots"](5, 0.25, 20, 15).filter(pl.col("period") <= 16)
    table = table.with_columns(pl.col("actual") * (pl.col("period") < 15))
    options = {"lead_time": 2, "service_level": service_level, "backorders": backorders}
    options |= {"under_cost": 1, "over_cost": 1, "allow": ["unsold-periods", "open-period"]}
    totals = []
    for last_actual in (0, 100):
        actual = pl.when(pl.col("period") == 16).then(last_actual).otherwise("actual")
        totals.append(
            get_overall(run_simulate(table.with_columns(actual=actual), **options))["new"]
        )
    quiet, busy = totals
    # The stock that was left in the last period is exactly what served the extra demand.
    served = (busy["demand"] - busy["shortage"]) - (quiet["demand"] - quiet["shortage"])
    assert served > 0
    assert served == pytest.approx(quiet["holding_cost"] - busy["holding_cost"])


@pytest.mark.parametrize("design", SIMULATION["DESIGNS"])
def test_service_level_is_reached_within_three_points(design):
    table = SIMULATION["simulate_snapshots"](*SIMULATION["DESIGNS"][design], seed=1)
    assert SIMULATION["measure_fill_rate"](table, 95) == pytest.approx(95, abs=3)


@pytest.mark.parametrize(
    ("column", "condition", "demand"),
    [
        ("forecast", (pl.col("cutoff") == 4) & (pl.col("sku") == "p0"), 190),
        ("actual", (pl.col("period") == 4) & (pl.col("sku") == "p0"), 190),
    ],
)
def test_gap_is_counted_and_not_taken_for_zero(column, condition, demand):
    table = make_constant_snapshots().with_columns(pl.when(~condition).then(column).alias(column))
    report = run_simulate(table)
    result = get_overall(report)["forecast"]
    assert (result["demand"], result["shortage"]) == (demand, 0)
    assert get_gap_evidence(report)["restarts"] == 1


def test_missing_origin_is_counted_and_causes_no_shortage():
    report = run_simulate(make_constant_snapshots().filter(pl.col("cutoff") != 4))
    result = get_overall(report)["forecast"]
    assert (result["demand"], result["shortage"], result["average_stock"]) == (180, 0, 4)
    (finding,) = (item for item in report["findings"] if item["code"] == "not-simulated")
    assert (finding["evidence"]["missing_origins"], finding["evidence"]["points"]) == (1, 2)


def test_series_without_a_lead_time_is_counted():
    products = pl.DataFrame({"sku": ["p0", "p1", "p2"], "lt": [1, None, 9]})
    report = run_simulate(make_constant_snapshots(3), attributes=products, lead_time="lt")
    assert get_overall(report)["forecast"]["demand"] == 100
    (finding,) = (item for item in report["findings"] if item["code"] == "not-simulated")
    assert sum(finding["evidence"]["series_without"].values()) == 2
    assert finding["severity"] == "warning"


@pytest.mark.parametrize(
    ("options", "text"),
    [
        ({"lead_time": 3}, "furthest lag"),
        ({"cover": 3}, "furthest lag"),
        ({"lead_time": None}, "--lead-time"),
        ({"opening_stock": "absent"}, "--opening-stock"),
        ({"in_transit": "absent"}, "--in-transit names"),
        ({"by": "period"}, "whole series"),
    ],
)
def test_unusable_option_is_refused(options, text):
    assert text in capture_input_error(make_constant_snapshots(), run_simulate, **options)


def test_weight_puts_stock_in_money_and_leaves_costs_per_unit():
    products = pl.DataFrame({"sku": ["p0", "p1"], "price": [2.0, 5.0], "holding": [0.5, 1.0]})
    options = {"weight": "price", "over_cost": "holding", "under_cost": 1}
    result = get_overall(run_simulate(make_constant_snapshots(), attributes=products, **options))
    assert (result["forecast"]["average_stock"], result["forecast"]["total_cost"]) == (14, 30)


def test_scaled_forecast_needs_the_same_stock_and_flips_the_ranking():
    table = SIMULATION["simulate_snapshots"](100, 0.05, 60, 30)
    report = run_simulate(table.with_columns(new=pl.col("new") * 0.4), lead_time=2)
    unscaled = get_overall(run_simulate(table, lead_time=2), "stock_at_fill_rate")
    stocks = get_overall(report, "stock_at_fill_rate")
    assert stocks["new"]["average_stock"] == pytest.approx(unscaled["new"]["average_stock"], 0.01)
    assert "stock-flip" in get_finding_codes(report)
    assert report["verdict"][0].startswith("new reaches a 95% fill rate with")
    assert report["verdict"][1].startswith("That is more than chance")


def test_equally_good_models_are_not_told_apart():
    verdicts = []
    for seed in range(20):
        first, second = (SIMULATION["simulate_snapshots"](20, 0.1, 30, 20, seed) for _ in range(2))
        second = second.with_columns(pl.col("current").reverse().over("sku"))
        report = run_simulate(first.with_columns(new=second["current"]))
        verdicts.append(report["verdict"][1].startswith("That is more than chance"))
    assert sum(verdicts) <= 2


def test_gate_checks_the_simulation():
    checks = ["fill_rate>=99%", "average_stock[sku=*]<=2", "total_cost<=39", "wape<=25%"]
    options = {"lead_time": 1, "under_cost": 1, "over_cost": 1}
    report = fcaudit.gate(make_constant_snapshots(), check=checks, **options).to_dict()
    results = [(item["value"], item["passed"]) for item in validate_report(report)["checks"]]
    assert results[:5] == [(100, True), (2, True), (2, True), (40, False), (20, True)]
    assert report["passed"] is False


@pytest.mark.parametrize("check", ["fill_rate>=99%", "fill_rate[sku=*]>=99%"])
def test_gate_slices_the_simulation_by_each_slicing_of_whole_series(check):
    table = make_constant_snapshots()
    report = fcaudit.gate(table, check=check, by=["sku", "lag"], lead_time=1)
    expected = fcaudit.simulate(table, by="sku", lead_time=1).sections["simulation"]
    assert [record["slice"] for record in expected] == [{}, {"sku": "p0"}, {"sku": "p1"}]
    assert report.sections["simulation"] == expected


def test_gate_fails_if_the_simulation_omits_demand():
    table = make_constant_snapshots().filter(pl.col("cutoff") != 4)
    report = fcaudit.gate(table, check="fill_rate>=90%", lead_time=1).to_dict()
    assert [item["check"] for item in report["checks"] if not item["passed"]] == ["simulated"]


def test_page_and_workbook_draw_the_curve(cli, tmp_path):
    SIMULATION["simulate_snapshots"](20, 0.1, 5, 10).write_csv("forecasts.csv")
    cli("simulate forecasts.csv --lead-time 2 -o report.html -o report.xlsx")
    page = (tmp_path / "report.html").read_text()
    assert "Stock against fill rate" in page
    assert "Stock and orders: " in page
    with zipfile.ZipFile(tmp_path / "report.xlsx") as workbook:
        assert workbook.read("xl/charts/chart1.xml").count(b"<c:ser>") == 2


def get_gap_evidence(report):
    (finding,) = (item for item in report["findings"] if item["code"] == "not-simulated")
    return finding["evidence"]


@pytest.mark.parametrize("seed", range(4))
def test_group_demand_counts_each_actual_once_in_any_row_order(seed):
    rng = random.Random(seed)
    launches = {f"p{sku}": rng.randrange(8) for sku in range(1, 4)}
    first_origin = pl.col("sku").replace_strict(launches, default=0)
    table = make_constant_snapshots(4).filter(pl.col("cutoff") >= first_origin)
    table = table.sample(fraction=1, shuffle=True, seed=seed)
    report = run_simulate(table, lead_time=2, grain="total")
    actuals = table.filter(pl.col("period") >= 2).unique(["sku", "period"])
    assert get_overall(report)["forecast"]["demand"] == actuals["actual"].sum()


def test_group_price_and_costs_are_weighted_by_demand():
    factor = pl.when(pl.col("sku") == "p0").then(3).otherwise(1)
    table = make_constant_snapshots().with_columns(pl.col("actual", "forecast") * factor)
    products = pl.DataFrame({"sku": ["p0", "p1"], "price": [1.0, 5.0], "holding": [0.5, 2.5]})
    options = {"weight": "price", "over_cost": "holding", "under_cost": 1, "grain": "total"}
    result = get_overall(run_simulate(table, attributes=products, **options))["forecast"]
    assert (result["demand"], result["average_stock"], result["total_cost"]) == (800, 16, 80)


def test_blank_in_transit_keeps_the_rest_of_its_group():
    results = []
    for quantity in (0, None):
        products = pl.DataFrame({"sku": ["p0", "p1"], "due": [100, quantity]})
        options = {"attributes": products, "in_transit": "due", "grain": "total"}
        results.append(get_overall(run_simulate(make_constant_snapshots(), **options)))
    assert results[0] == results[1]
    assert results[0]["forecast"]["average_stock"] > 4


def test_period_filter_keeps_the_opening_stock():
    products = pl.DataFrame({"sku": ["p0", "p1"], "stock": [100, 100]})
    options = {"attributes": products, "opening_stock": "stock", "where": "period>=7"}
    report = run_simulate(make_constant_snapshots(), **options)
    assert get_overall(report)["forecast"]["average_stock"] == 2 * (90 + 80 + 70 + 60) / 4
    assert "whatever the forecast" in report["verdict"][0]
    assert "not-simulated" not in get_finding_codes(report)


def test_filter_without_the_first_lag_is_refused():
    assert "lag 1" in capture_input_error(make_constant_snapshots(), run_simulate, where="lag=2")


def test_opening_stock_is_refused_if_the_first_origin_cannot_order():
    products = pl.DataFrame({"sku": ["p0", "p1"], "stock": [100, 100]})
    options = {"attributes": products, "opening_stock": "stock", "benchmark": "naive"}
    assert "--history" in capture_input_error(make_constant_snapshots(), run_simulate, **options)


def test_origins_after_the_last_actual_are_no_gap():
    actual = pl.when(pl.col("period") <= 6).then("actual")
    report = run_simulate(make_constant_snapshots().with_columns(actual=actual))
    assert get_overall(report)["forecast"]["demand"] == 120
    assert "not-simulated" not in get_finding_codes(report)


def test_sales_without_a_forecast_count_as_omitted_demand():
    table = make_constant_snapshots()
    actuals = table.select("sku", "period", "actual").unique()
    forecasts = table.drop("actual").filter((pl.col("sku") == "p0") | (pl.col("cutoff") < 4))
    report = run_simulate(forecasts, actuals_from=actuals)
    assert get_overall(report)["forecast"]["demand"] == 140
    assert get_gap_evidence(report)["demand_share"] == pytest.approx(30)


def test_gate_names_the_check_whose_slice_splits_a_series():
    options = {"check": "fill_rate[lag=1]>=90%", "lead_time": 1}
    assert "--check" in capture_input_error(make_constant_snapshots(), fcaudit.gate, **options)
