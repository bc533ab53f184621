"""The same planning facts give the same report, however they are exported."""

import random
from datetime import date, timedelta
from pathlib import Path
from tempfile import mkdtemp

import polars as pl
from helpers import assert_reports_equal, run_score
from hypothesis import given, settings
from hypothesis import strategies as st

CASE_SIZES = {"tea": 6, "jam": 12, "oat": 24}
OLD_CODE, REPLACEMENT_MONTH = "old oat", 4
# Every week from January to June 2026, by its Monday.
WEEKS = [date(2026, 1, 5) + timedelta(weeks=index) for index in range(26)]
CYCLES = (1, 2, 3, 4)
LAST_EXPORT = 7


def generate_facts(seed):
    """Return weekly sales, and the weekly forecasts of monthly cycles, in units."""
    rng = random.Random(seed)
    sales = [(sku, week, rng.randint(60, 200)) for sku in CASE_SIZES for week in WEEKS]
    forecasts = [
        (sku, cycle, week, case_size * rng.randint(60 // case_size, 200 // case_size))
        for sku, case_size in CASE_SIZES.items()
        for cycle in CYCLES
        for week in WEEKS
        if 1 <= week.month - cycle <= 2
    ]
    return (
        pl.DataFrame(sales, ["sku", "date", "actual"], orient="row"),
        pl.DataFrame(forecasts, ["sku", "cycle", "date", "forecast"], orient="row"),
    )


def use_old_code(table, month):
    is_old = (pl.col("sku") == "oat") & (month < REPLACEMENT_MONTH)
    return table.with_columns(sku=pl.when(is_old).then(pl.lit(OLD_CODE)).otherwise("sku"))


def sum_to_months(table, value):
    table = table.with_columns(pl.col("date").dt.strftime("%Y-%m"))
    return table.group_by(pl.exclude(value), maintain_order=True).sum()


def add_totals(table, value):
    totals = table.group_by(pl.exclude("sku", value), maintain_order=True).agg(pl.sum(value))
    return pl.concat([table, totals.with_columns(sku=pl.lit("Total"))], how="diagonal")


def score_export(
    sales, forecasts, is_monthly, in_cases, has_old_codes, has_own_actuals, has_totals
):
    """Write the facts in the given form, and return their report at a monthly grain."""
    options = {"grain": "sku-month"}
    products = pl.DataFrame(
        {
            "sku": [*CASE_SIZES, OLD_CODE],
            "case_size": [*CASE_SIZES.values(), CASE_SIZES["oat"]],
            "replaced_by": [None, None, None, "oat"],
        }
    )
    if in_cases:
        case_size = pl.col("sku").replace_strict(CASE_SIZES)
        forecasts = forecasts.with_columns(pl.col("forecast") // case_size)
        options |= {"attributes": products, "forecast_factor": "case_size"}
    if has_old_codes:
        sales = use_old_code(sales, pl.col("date").dt.month())
        forecasts = use_old_code(forecasts, pl.col("cycle"))
        options |= {"attributes": products, "successor": "replaced_by"}
    if is_monthly:
        sales, forecasts = sum_to_months(sales, "actual"), sum_to_months(forecasts, "forecast")
    if has_totals:
        sales, forecasts = add_totals(sales, "actual"), add_totals(forecasts, "forecast")
    directory = Path(mkdtemp(dir="."))
    for cycle in (*CYCLES, LAST_EXPORT):
        export = forecasts.filter(cycle=cycle).drop("cycle")
        if has_own_actuals:
            # An export has the closed months' sales, and a part of those of its own month.
            month = pl.col("date").cast(pl.String).str.slice(5, 2).cast(pl.Int64)
            share = pl.when(month == cycle).then(0.25).otherwise(1)
            known_sales = sales.filter(month <= cycle).with_columns(pl.col("actual") * share)
            export = pl.concat([known_sales, export], how="diagonal")
        if export.height:
            export.write_csv(directory / f"plan_2026-{cycle:02}.csv")
    if not has_own_actuals:
        options["actuals_from"] = sales
    return run_score(str(directory), forecast="forecast", **options)


@settings(max_examples=16)
@given(st.integers(0, 10**6), st.tuples(*[st.booleans()] * 5))
def test_form_of_export_does_not_change_the_report(seed, form):
    sales, forecasts = generate_facts(seed)
    expected = score_export(sales, forecasts, True, False, False, False, False)
    report = score_export(sales, forecasts, *form)
    assert expected["scores"][0]["points"] == len(CASE_SIZES) * len(CYCLES) * 2
    assert_reports_equal(report, expected, keys=("scores", "comparisons"))
