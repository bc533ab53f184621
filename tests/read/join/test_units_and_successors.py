"""Repeated and dated --attributes, --successor, and the conversion to a common unit."""

import random
from datetime import date, timedelta

import polars as pl
import pytest
from helpers import capture_input_error, get_score, run_score, write_text_file

MONTHS = [f"2026-{month:02}" for month in range(1, 7)]
PLAN = "sku,month,actual,forecast\ntea,2026-01,100,110\ntea,2026-02,200,100\njam,2026-01,50,30\n"
KEYS = ["sku", "store", "month"]


def assert_scores_equal(report, expected_report):
    """Assert that the headline figures of `report` are those of `expected_report`."""
    score, expected = get_score(report), get_score(expected_report)
    for metric in ("wape", "bias", "volume", "series", "points", "mase"):
        assert score.get(metric) == pytest.approx(expected.get(metric)), metric


def make_facts(generator):
    """Return monthly actuals and forecasts in single units, under current product codes."""
    return pl.DataFrame(
        {
            "sku": f"p{product}",
            "store": store,
            "month": month,
            "actual": 12.0 * generator.randint(5, 30),
            "forecast": 12.0 * generator.randint(5, 30),
        }
        for product in range(3)
        for store in ("north", "south")
        for month in MONTHS
    )


def split_over_codes(facts, generator):
    """Return `facts` with each row divided at random among a product and its two predecessors."""
    rows = []
    for row in facts.iter_rows(named=True):
        suffixes = generator.sample(["", "-mid", "-old"], generator.randint(1, 3))
        for suffix in suffixes:
            code = row["sku"] + suffix
            values = {name: row[name] / len(suffixes) for name in ("actual", "forecast")}
            rows.append(row | values | {"sku": code, "description": f"Product {code}"})
    return pl.DataFrame(rows)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("layout", ["wide", "long", "key figures", "separate"])
def test_old_codes_and_cases_give_the_report_of_current_codes_and_units(seed, layout):
    generator = random.Random(seed)
    facts = make_facts(generator)
    products = pl.DataFrame(
        {
            "sku": f"p{product}{suffix}",
            "replaced_by": None if next_suffix is None else f"p{product}{next_suffix}",
            "case_size": generator.choice([2, 6, 12]),
            "pack": generator.choice([1, 4]),
        }
        for product in range(3)
        for suffix, next_suffix in (("-old", "-mid"), ("-mid", ""), ("", None))
    )
    rows = (
        split_over_codes(facts, generator)
        .join(products, "sku")
        .select(
            *KEYS,
            "description",
            pl.col("actual") / pl.col("pack"),
            pl.col("forecast") / pl.col("case_size"),
        )
    )
    is_history = pl.col("month") < MONTHS[2]
    options = {"history": rows.filter(is_history).drop("forecast")}
    rows = rows.filter(~is_history)
    if layout == "long":
        rows = rows.with_columns(model=pl.lit("ets"))
    elif layout == "key figures":
        rows = rows.unpivot(index=[*KEYS, "description"], variable_name="key_figure")
    elif layout == "separate":
        options["actuals_from"] = rows.drop("forecast")
        rows = rows.drop("actual")
    report = run_score(
        rows,
        attributes=products,
        successor="replaced_by",
        forecast_factor="case_size",
        actual_factor="pack",
        **options,
    )
    history = facts.filter(is_history).drop("forecast")
    assert_scores_equal(report, run_score(facts.filter(~is_history), history=history))


def test_chain_has_attributes_of_last_code_and_its_whole_actual_at_every_origin():
    table = (
        "sku,snapshot,month,actual,forecast\nold,2026-01,2026-03,40,90\n"
        "old,2026-02,2026-03,40,50\nnew,2026-02,2026-03,60,70\n"
    )
    products = write_text_file("p.csv", "sku,next,brand\nold,new,x\nnew,,y\n")
    report = run_score(table, attributes=products, successor="next", by="brand")
    assert get_score(report, brand="y")["wape"] == pytest.approx(15)


def test_duplicates_within_one_code_are_refused_or_merged_as_requested():
    table = (
        "sku,next,month,actual,forecast\nold,new,2026-01,1,1\nold,new,2026-01,40,50\n"
        "new,,2026-01,60,70\n"
    )
    assert "appears 2 times" in capture_input_error(table, successor="next")
    assert get_score(run_score(table, successor="next", duplicates="last"))["volume"] == 100
    assert get_score(run_score(table, successor="next", duplicates="sum"))["volume"] == 101


@pytest.mark.parametrize(
    ("links", "expected"),
    [
        ("tea,jam\njam,tea", "'jam' -> 'tea' -> 'jam'"),
        ("tea,jam\njam,rye\nrye,oat\noat,jam", "'jam' -> 'rye' -> 'oat' -> 'jam'"),
        ("tea,discontinued\njam,discontinued", "not a sku in any input"),
    ],
)
def test_invalid_successors_are_refused(links, expected):
    products = write_text_file("p.csv", f"sku,next\n{links}\n")
    assert expected in capture_input_error(PLAN, attributes=products, successor="next")


def test_attribute_tables_complete_each_other_in_any_order():
    tables = [
        write_text_file("planners.csv", "category,planner\ndrinks,ann\nfood,bo\n"),
        write_text_file("drinks.csv", "sku,category\ntea,drinks\n"),
        write_text_file("food.csv", "sku,category\njam,food\n"),
    ]
    report = run_score(PLAN, attributes=tables, by="planner")
    assert get_score(report, planner="bo")["wape"] == pytest.approx(40)
    assert get_score(report, planner="ann")["volume"] == 300


@pytest.mark.parametrize(
    ("calendar", "expected_volume"),
    [
        ("sku,month,event\ntea,2026-02,sale", 40),
        ("month,event\n2026-02-01,sale\n2026-05-01,other", 80),
        ("sku,week,event\ntea,2026-01-05,sale\ntea,2026-02-02,sale", 20),
        ("date,event\n2026-01-06,sale\n2026-01-08,sale", 20),
        ("sku,launch_date,event\ntea,2026-01-05,sale", 80),
    ],
)
def test_dated_attributes_apply_to_the_weeks_that_they_cover(calendar, expected_volume):
    rows = pl.DataFrame(
        {"sku": sku, "week": date(2026, 1, 5) + timedelta(weeks=week), "actual": 10, "forecast": 9}
        for sku in ("tea", "jam")
        for week in range(8)
    )
    report = run_score(rows, attributes=write_text_file("c.csv", calendar + "\n"), by="event")
    assert get_score(report, event="sale")["volume"] == expected_volume


def test_calendar_with_another_id_name_is_not_joined_by_period_alone():
    calendar = write_text_file("c.csv", "article,month,event\ntea,2026-01,sale\n")
    assert "article" in capture_input_error(PLAN, attributes=calendar, by="event")


def test_product_without_forecast_gets_its_attributes():
    report = run_score(
        "sku,month,forecast\ntea,2026-01,100\n",
        actuals_from=write_text_file("s.csv", "sku,month,units\ntea,2026-01,40\nchai,2026-01,50\n"),
        attributes=write_text_file("p.csv", "sku,category,price\ntea,drinks,1\nchai,drinks,2\n"),
        where="category=drinks",
        weight="price",
        missing_forecast="zero",
    )
    assert get_score(report)["volume"] == 140


def test_missing_factor_is_refused_unless_its_row_is_filtered():
    options = {"attributes": write_text_file("p.csv", "sku,size\ntea,2\n"), "actual_factor": "size"}
    assert "sku 'jam'" in capture_input_error(PLAN, **options)
    assert get_score(run_score(PLAN, where="sku=tea", **options))["volume"] == 600


def test_forecast_factor_converts_quantiles():
    table = "sku,actual,forecast,q10,q90\ntea,100,{},{},{}\n"
    report = run_score(table.format(11, 8, 13), forecast_factor=10)
    assert get_score(report) == get_score(run_score(table.format(110, 80, 130)))


@pytest.mark.parametrize(
    ("column", "first", "second"),
    [
        ("currency", "euro", "yen"),
        ("code", "EUR", "JPY"),
        ("uom", "A1", "B2"),
        ("measure_in", "each", "dozen"),
        ("kind", "Invoice", "Credit note"),
    ],
)
@pytest.mark.parametrize("ids", [None, "sku"])
def test_mixed_units_are_refused_unless_one_is_selected(column, first, second, ids):
    table = f"sku,{column},month,actual,forecast\na,{first},2026-01,10,9\nb,{second},2026-01,5,4\n"
    message = capture_input_error(table, id=ids)
    assert all(f"'{word}'" in message for word in (column, first, second))
    assert get_score(run_score(table, id=ids, where=f"{column}={first}"))["volume"] == 10


def test_exchange_rates_are_joined_by_currency_and_month():
    table = (
        "market,currency,month,actual,forecast\nde,EUR,2026-01,100,110\n"
        "jp,JPY,2026-01,1000,1000\njp,JPY,2026-02,1000,500\n"
    )
    rates = "currency,month,rate\nEUR,2026-01,1\nJPY,2026-01,0.1\nJPY,2026-02,0.2\n"
    options = {"attributes": write_text_file("r.csv", rates), "actual_factor": "rate"}
    assert "currencies" in capture_input_error(table, **options)
    score = get_score(run_score(table, forecast_factor="rate", **options))
    assert (score["volume"], score["wape"]) == pytest.approx((400, 27.5))


def test_tables_in_different_units_match_after_conversion():
    forecasts = "sku,uom,month,forecast\ntea,CS,2026-01,11\n"
    sales = write_text_file("s.csv", "sku,uom,month,actual\ntea,EA,2026-01,120\n")
    assert "differ" in capture_input_error(forecasts, actuals_from=sales)
    report = run_score(forecasts, actuals_from=sales, forecast_factor=12)
    assert get_score(report)["wape"] == pytest.approx(10)


def test_rows_of_one_product_in_several_units_are_summed():
    table = (
        "sku,uom,pack,month,actual,forecast\ntea,each,1,2026-01,76,64\ntea,dozen,12,2026-01,2,3\n"
    )
    score = get_score(run_score(table, forecast_factor="pack", actual_factor="pack"))
    assert (score["volume"], score["wape"]) == (100, 0)
