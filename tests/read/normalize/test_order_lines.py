"""A second date in a table of actuals dates either order lines or exports."""

import random
from datetime import date, timedelta

import polars as pl
import pytest
from helpers import capture_input_error, get_score, run_score

MONTHS = [date(2026, month, 1) for month in range(1, 5)]
SKUS = ["tea", "jam", "rye"]
FORECASTS = pl.DataFrame(
    [(sku, month, 300) for sku in SKUS for month in MONTHS],
    ["sku", "month", "forecast"],
    orient="row",
)


def generate_lines(seed, date_name, day_offsets, quantities=range(1, 200)):
    """Return one to five lines for each product and month, dated `day_offsets` from its start."""
    rng = random.Random(seed)
    rows = [
        (sku, month, month + timedelta(offset), rng.choice(quantities))
        for sku in SKUS
        for month in MONTHS
        for offset in rng.sample(day_offsets, rng.randint(1, 5))
    ]
    return pl.DataFrame(rows, ["sku", "month", date_name, "quantity"], orient="row")


def get_volume(actuals, **options):
    report = run_score(FORECASTS, actuals_from=actuals, date="month", **options)
    return get_score(report)["volume"]


@pytest.mark.parametrize("day_offsets", [range(-30, 0), range(-10, 36), range(25, 60)])
@pytest.mark.parametrize("quantities", [range(1, 200), [12]])
def test_lines_with_a_neutral_date_name_need_the_option(day_offsets, quantities):
    lines = generate_lines(day_offsets.start, "created", day_offsets, quantities)
    assert "order lines" in capture_input_error(lines, get_volume)
    assert get_volume(lines, duplicates="sum") == lines["quantity"].sum()
    newest = lines.sort("created").unique(["sku", "month"], keep="last")
    assert get_volume(lines, duplicates="last") == newest["quantity"].sum()


@pytest.mark.parametrize("date_name", ["posting_date", "Billing Date", "OrderDate"])
@pytest.mark.parametrize("day_offsets", [range(-40, 0), range(45), range(30, 60)])
def test_lines_with_a_transaction_date_are_summed(date_name, day_offsets):
    lines = generate_lines(date_name, date_name, day_offsets)
    report = run_score(FORECASTS, actuals_from=lines)
    assert get_score(report)["volume"] == lines["quantity"].sum()


def test_copies_of_a_line_need_the_option():
    lines = generate_lines(0, "posting_date", range(-40, 0))
    actuals = pl.concat([lines, lines.head(3)])

    def get_posted_volume(table, **options):
        return get_score(run_score(FORECASTS, actuals_from=table, **options))["volume"]

    assert "copies" in capture_input_error(actuals, get_posted_volume)
    assert get_posted_volume(actuals, duplicates="last") == lines["quantity"].sum()
    assert get_posted_volume(actuals, duplicates="sum") == actuals["quantity"].sum()


def test_lines_of_a_replaced_product_are_summed_once():
    lines = generate_lines(1, "created", range(-10, 36))
    products = pl.DataFrame({"sku": SKUS, "successor": ["jam", None, None]})
    volume = get_volume(lines, duplicates="sum", attributes=products, successor="successor")
    assert volume == lines["quantity"].sum()


@pytest.mark.parametrize("date_name", ["created", "as_of"])
@pytest.mark.parametrize("duplicates", [None, "sum"])
def test_exports_that_repeat_closed_months_are_not_summed(date_name, duplicates):
    rng = random.Random(0)
    actuals = {(sku, month): rng.randint(100, 400) for sku in SKUS for month in MONTHS}
    rows = [
        (sku, month, export_day, actual // 3 if export_day.month == month.month else actual)
        for export_day in (date(2026, number, 9) for number in range(2, 6))
        for (sku, month), actual in actuals.items()
        if month < export_day
    ]
    exports = pl.DataFrame(rows, ["sku", "month", date_name, "quantity"], orient="row")
    assert get_volume(exports, duplicates=duplicates) == sum(actuals.values())


def generate_event_lines(seed, line_count, date_names, delays):
    """Return lines from January to April, whose second date follows by one of `delays` days."""
    rng = random.Random(seed)
    offsets = [0, 119, *rng.choices(range(120), k=line_count)]
    rows = []
    for sku in SKUS:
        for offset in offsets:
            day = MONTHS[0] + timedelta(offset)
            rows.append((sku, day, day + timedelta(rng.choice(delays)), rng.randint(1, 999)))
    return pl.DataFrame(rows, ["sku", *date_names, "quantity"], orient="row")


@pytest.mark.parametrize("delays", [[30], range(5, 40)])
@pytest.mark.parametrize("line_count", [15, 60, 600])
def test_the_dates_of_two_events_need_a_rename(line_count, delays):
    lines = generate_event_lines(line_count, line_count, ["invoice_date", "due_date"], delays)

    def get_invoiced_volume(table, **options):
        report = run_score(FORECASTS, actuals_from=table, duplicates="sum", **options)
        return get_score(report)["volume"]

    assert "--rename 'invoice_date=date'" in capture_input_error(lines, get_invoiced_volume)
    assert get_invoiced_volume(lines, rename=["invoice_date=date"]) == lines["quantity"].sum()


@pytest.mark.parametrize("seed", range(4))
def test_a_later_event_does_not_replace_the_date(seed):
    lines = generate_event_lines(seed, 15, ["date", "payment_date"], range(5, 40))
    report = run_score(FORECASTS, actuals_from=lines, duplicates="sum", missing_actual="zero")
    assert get_score(report)["volume"] == lines["quantity"].sum()
