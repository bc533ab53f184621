"""Planning exports under combined options: stages, successors, units, stock and dated cycles."""

import random
from datetime import date

import polars as pl
import pytest
from helpers import (
    assert_reports_equal,
    capture_input_error,
    get_finding_codes,
    get_score,
    run_score,
    write_text_file,
)

import fcaudit

STAGES = ["system", "planner", "final"]
REPLACEMENTS = pl.DataFrame({"sku": ["old", "new"], "replaced_by": ["new", None]})
ORIGIN_MONTHS = range(1, 8)


def generate_stages(seed):
    """Return two components of each point, with most overrides null."""
    rng = random.Random(seed)
    rows = []
    for month in range(1, 13):
        for sku in ("old", "new"):
            overrides = [rng.randint(20, 90) if rng.random() < 0.4 else None for _ in range(2)]
            rows.append((sku, f"2026-{month:02}", rng.randint(20, 90), *overrides))
    return pl.DataFrame(rows, ["sku", "month", *STAGES], orient="row")


@pytest.mark.parametrize("component", ["successor", "unit"])
@pytest.mark.parametrize("layout", ["columns", "long", "long without nulls"])
def test_unchanged_stage_is_filled_before_components_are_summed(component, layout):
    table = generate_stages(seed=len(component + layout))
    sales = table.select("month").unique().with_columns(sku=pl.lit("new"), actual=100)
    sums = table.group_by("month").agg(
        pl.coalesce(STAGES[index::-1]).sum().alias(stage) for index, stage in enumerate(STAGES)
    )
    options = {"attributes": REPLACEMENTS, "successor": "replaced_by"}
    if component == "unit":
        unit = pl.col("sku").replace({"old": "each", "new": "case"})
        table = table.with_columns(uom=unit, sku=pl.lit("new"))
        options = {"forecast_factor": 1}
    if layout != "columns":
        table = table.unpivot(STAGES, index=pl.selectors.string(), variable_name="model")
    if layout == "long without nulls":
        table = table.drop_nulls()
    report = run_score(table, actuals_from=sales, stages=STAGES, **options)
    for stage in STAGES:
        assert get_score(report, stage)["wape"] == pytest.approx((sums[stage] - 100).abs().mean())


def generate_cycles(get_origin=lambda month, _: f"2026-{month:02}"):
    """Return the forecasts and sales of two sites. `get_origin` takes the month and the site."""
    rng = random.Random(0)
    forecasts, sales = [], []
    for sku in ("tea", "new"):
        for site in ("north", "south"):
            sales += [
                (sku, site, f"2026-{month:02}", rng.randint(50, 99)) for month in range(2, 10)
            ]
            forecasts += [
                (sku, site, get_origin(month, site), f"2026-{month + lag:02}", rng.randint(50, 99))
                for month in ORIGIN_MONTHS
                for lag in (1, 2)
            ]
    return (
        pl.DataFrame(forecasts, ["sku", "site", "snapshot", "month", "forecast"], orient="row"),
        pl.DataFrame(sales, ["sku", "site", "month", "actual"], orient="row"),
    )


def run_simulate(forecasts, sales, **options):
    """Return the demand, shortage and stock of a simulation, which must have no gap."""
    report = fcaudit.simulate(forecasts, actuals_from=sales, lead_time=2, **options).to_dict()
    assert "not-simulated" not in get_finding_codes(report)
    (record,) = report["sections"]["simulation"]
    return [record[key] for key in ("demand", "shortage", "average_stock")]


@pytest.mark.parametrize(
    ("get_origin", "grain"),
    [
        (lambda month, _: date(2026, month, 15), "sku-site"),
        (lambda month, _: date(2026, month, 1 + month % 3), "sku-site"),
        (lambda month, _: date(2026, month + month % 2, 2 if month % 2 else 27), "sku-site"),
        (lambda month, site: date(2026, month, 3 if site == "north" else 5), "sku-site"),
        (lambda month, site: date(2026, month, 3 if site == "north" else 5), "sku"),
    ],
    ids=["mid-month", "first days", "around month end", "by site", "by site, pooled"],
)
def test_export_day_does_not_change_the_simulation(get_origin, grain):
    expected = run_simulate(*generate_cycles(), grain=grain)
    assert run_simulate(*generate_cycles(get_origin), grain=grain) == pytest.approx(expected)


@pytest.mark.parametrize("days", [(3, 5), (1, 20)])
@pytest.mark.parametrize("options", [{"grain": "sku"}, {"missing_forecast": "zero"}])
def test_exports_of_separate_sites_are_one_snapshot(days, options):
    forecasts, sales = generate_cycles(lambda month, _: date(2026, month, days[1]))
    expected = run_score(forecasts, actuals_from=sales, **options)
    forecasts, _ = generate_cycles(lambda month, site: date(2026, month, days[site == "south"]))
    assert_reports_equal(run_score(forecasts, actuals_from=sales, **options), expected)


def test_stages_that_are_saved_on_different_days_are_one_snapshot():
    def score_stages(system_day):
        system, sales = generate_cycles(lambda month, _: date(2026, month, system_day))
        planner, _ = generate_cycles(lambda month, _: date(2026, month, 12))
        table = pl.concat(
            [
                system.with_columns(stage=pl.lit("system")),
                planner.with_columns(pl.col("forecast") + 9, stage=pl.lit("planner")),
            ]
        )
        return run_score(table, actuals_from=sales, model="stage", stages=STAGES[:2])

    assert_reports_equal(score_stages(system_day=3), score_stages(system_day=12))


def test_adjusted_table_has_every_site_of_the_newest_cycle():
    forecasts, sales = generate_cycles(lambda month, site: date(2026, month, 3 + (site == "south")))
    fcaudit.improve(forecasts, actuals_from=sales, adjusted="next.csv")
    newest = forecasts.filter(pl.col("snapshot").dt.month() == ORIGIN_MONTHS[-1])
    assert sorted(pl.read_csv("next.csv")["forecast"]) == sorted(newest["forecast"])


def test_date_origin_beside_calendar_labels_suggests_only_labels():
    forecasts = "sku,snapshot,period,actual,forecast\ntea,2026-01-20,FY26 P02,100,110\n"
    calendar = write_text_file(
        "calendar.csv",
        "period,start,end\nFY26 P01,2025-12-29,2026-01-25\nFY26 P02,2026-01-26,2026-02-22\n",
    )
    assert "labels of the --calendar table" in capture_input_error(forecasts, calendar=calendar)


def test_partial_export_replaces_only_its_own_series():
    forecasts, sales = generate_cycles(lambda month, _: date(2026, month, 10))
    is_corrected = (pl.col("sku") == "tea") & (pl.col("snapshot") == date(2026, 4, 10))
    corrections = forecasts.filter(is_corrected).with_columns(snapshot=date(2026, 4, 20))
    drafts = forecasts.with_columns(pl.col("forecast") + 500 * is_corrected)
    expected = run_simulate(forecasts, sales)
    assert run_simulate(pl.concat([drafts, corrections]), sales) == pytest.approx(expected)


def test_stock_by_product_is_not_repeated_for_each_site():
    forecasts, sales = generate_cycles()
    stock = pl.DataFrame({"sku": ["tea", "new"], "stock": [600, 900]})
    options = {"attributes": stock, "opening_stock": "stock"}
    error = capture_input_error(forecasts, run_simulate, sales=sales, **options)
    assert "each part would get the whole stock" in error
    summed = forecasts.group_by("sku", "snapshot", "month").agg(pl.sum("forecast"))
    expected = run_simulate(
        summed.join(stock, "sku"),
        sales.group_by("sku", "month").agg(pl.sum("actual")),
        opening_stock="stock",
    )
    assert run_simulate(summed, sales, **options) == pytest.approx(expected)
    hinted = run_simulate(forecasts, sales, id="sku", duplicates="sum", **options)
    assert hinted == pytest.approx(expected)


def test_stock_is_summed_over_a_chain_of_successors():
    forecasts, sales = generate_cycles()
    stock = pl.DataFrame({"sku": ["tea", "old", "new"], "stock": [100, 600, 50]})
    stock = stock.join(sales.select("site").unique(), how="cross")
    summed = stock.group_by(pl.col("sku").replace("old", "new"), "site").sum()
    expected = run_simulate(forecasts, sales, attributes=summed, opening_stock="stock")
    options = {"attributes": [REPLACEMENTS, stock], "successor": "replaced_by"}
    assert run_simulate(forecasts, sales, opening_stock="stock", **options) == expected


def test_empty_cell_of_a_pivot_table_needs_the_missing_actual_option():
    forecasts = "sku,Jan-26,Feb-26\ntea,110,100\njam,50,40\n"
    sales = write_text_file("sales.csv", "sku,Jan-26,Feb-26\ntea,100,100\njam,50,\n")
    assert "empty cell" in capture_input_error(forecasts, actuals_from=sales)
    assert get_score(run_score(forecasts, actuals_from=sales, missing_actual="zero"))["wape"] == 20
    write_text_file(sales, "sku,Jan-26,Feb-26\ntea,100,100\njam,0,\n")
    assert get_score(run_score(forecasts, actuals_from=sales))["wape"] == 30


def test_duplicates_across_sales_files_suggest_only_options_for_sales():
    forecasts = "sku,month,forecast\ntea,2026-01,110\n"
    paths = [
        write_text_file(f"{site}.csv", f"sku,month,actual\ntea,2026-01,{actual}\n")
        for site, actual in (("north", 40), ("south", 60))
    ]
    error = capture_input_error(forecasts, actuals_from=paths)
    assert "--duplicates sum" in error
    assert "origin" not in error
    assert get_score(run_score(forecasts, actuals_from=paths, duplicates="sum"))["wape"] == 10


@pytest.mark.parametrize("is_total", [True, False])
def test_unlabelled_total_among_summed_actuals_gets_a_finding(is_total):
    forecasts = generate_stages(seed=0).select("sku", "month", forecast="system")
    north = forecasts.select("sku", "month", site=pl.lit("north"), actual=pl.col("forecast") // 3)
    south = north.with_columns(site=pl.lit("south"), actual=pl.col("actual").reverse())
    sums = north["actual"] + south["actual"]
    # In another order, the values have the same total, and are not the sum in each period.
    europe = north.with_columns(site=pl.lit("Europe"), actual=sums if is_total else sums.sort())
    sales = pl.concat([north, south, europe])
    report = run_score(forecasts, actuals_from=sales)
    assert ("hidden-total" in get_finding_codes(report)) == is_total
    report = run_score(forecasts, actuals_from=sales, where="site!=Europe")
    assert "hidden-total" not in get_finding_codes(report)


def test_stage_that_a_later_file_renames_is_not_read_as_unchanged(tmp_path):
    table = generate_stages(seed=1).with_columns(actual=50)
    paths = [tmp_path / "a.csv", tmp_path / "b.csv"]
    table.head(12).write_csv(paths[0])
    table.tail(12).rename({"planner": "planner_qty"}).write_csv(paths[1])
    error = capture_input_error(paths, stages=STAGES)
    assert "lacks the stage 'planner', and has 'planner_qty'" in error
    renamed = run_score(paths, stages=STAGES, rename="planner_qty=planner")
    expected = run_score(table, stages=STAGES)
    for stage in STAGES:
        assert get_score(renamed, stage)["wape"] == pytest.approx(
            get_score(expected, stage)["wape"]
        )


@pytest.mark.parametrize("name", ["category", "Product Family"])
def test_product_that_is_reclassified_stays_one_series(name):
    table = generate_stages(seed=2).select("sku", "month", forecast="system")
    sales = table.select("sku", "month", actual=50)
    label = pl.when(pl.col("month") < "2026-04").then(pl.lit("tea")).otherwise("sku")
    reclassified = table.with_columns(label.alias(name))
    expected = get_score(run_score(table, actuals_from=sales))
    assert get_score(run_score(reclassified, actuals_from=sales)) == expected
    report = run_score(reclassified, actuals_from=sales, by=name)
    assert get_score(report, **{name: "tea"})["points"] == 6


def test_stages_with_their_own_dates_are_not_pooled():
    rows = [
        (stage, f"2026-{month:02}-{day:02}", f"2026-{month + lag:02}-01", sku, value)
        for stage, day, value in (("system", 3, 90), ("planner", 9, 130))
        for month in ORIGIN_MONTHS
        for lag in (1, 2)
        for sku in ("a", "b")
    ]
    table = pl.DataFrame(rows, ["stage", "snapshot", "month", "sku", "forecast"], orient="row")
    sales = table.select("sku", "month", actual=100).unique()
    assert "never share a 'snapshot'" in capture_input_error(table, actuals_from=sales)
    report = run_score(table, actuals_from=sales, stages=["system", "planner"])
    wapes = [get_score(report, stage)["wape"] for stage in ("system", "planner")]
    assert wapes == pytest.approx([10, 30])


def test_sample_paths_beside_a_file_of_actuals_suggest_the_sample_option():
    table = generate_stages(seed=3).select("sku", "month", forecast="system")
    paths = table.join(pl.DataFrame({"sample": range(5)}), how="cross")
    paths = paths.with_columns(pl.col("forecast") + pl.col("sample"))
    sales = table.rename({"forecast": "actual"})
    assert "with --sample or" in capture_input_error(paths, actuals_from=sales)
