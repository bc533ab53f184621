"""`screen` gives the same alerts, whichever inputs hold the past actuals."""

import random
from datetime import date, timedelta

import polars as pl
import pytest

import fcaudit

START = date(2024, 1, 1)  # A Monday.
SKUS = [f"p{index}" for index in range(10)]
PRODUCTS = pl.DataFrame({"sku": SKUS, "desk": list("ababababcc")})
SKU, DATE = pl.col("sku"), pl.col("date")
WEEK_COUNT, HORIZON = 61, 13
OPTION_SETS = [
    {},
    {"where": "desk!=a"},
    {"where": "desk=a"},
    {"where": "sku!=p1"},
    {"where": "sku=p2"},
    {"grain": "desk-week"},
    {"grain": "desk-month", "where": "desk!=b"},
    {"grain": "sku-month", "by": "desk"},
]


def get_date(week):
    return START + timedelta(weeks=week)


def make_table(rng, column, weeks):
    rows = [(sku, get_date(week), float(rng.randint(90, 110))) for sku in SKUS for week in weeks]
    return pl.DataFrame(rows, ["sku", "date", column], orient="row")


def make_release(rng, origin_count):
    """Return forecasts and sales. Desk c and p0 have no forecast, and p2 has stopped selling."""
    sales = make_table(rng, "actual", range(WEEK_COUNT))
    sales = sales.filter((SKU != "p2") | (get_date(WEEK_COUNT - 20) > DATE))
    starts = [WEEK_COUNT - 2 * age for age in range(max(origin_count, 1))]
    forecast = pl.concat(
        make_table(rng, "forecast", range(start, start + HORIZON)).with_columns(
            cutoff=get_date(start - 1)
        )
        for start in starts
    )
    forecast = forecast.filter(~SKU.is_in(["p0", "p8", "p9"]))
    return (forecast if origin_count else forecast.drop("cutoff")), sales


def embed_actuals(forecast, sales):
    return forecast.join(sales, sales.columns[:-1], "full", coalesce=True)


def list_inputs(rng, forecast, sales):
    """Return several ways of dividing `sales` among the inputs, each with its forecast table."""
    is_recent = get_date(WEEK_COUNT - rng.randint(1, 8)) <= DATE
    is_forecast = SKU.is_in(forecast["sku"].implode())
    with_recent_sales = embed_actuals(forecast, sales.filter(is_recent & is_forecast))
    # The table's own actuals take precedence.
    restated = sales.with_columns(
        pl.col("actual") * pl.when(is_recent & is_forecast).then(9).otherwise(1)
    )
    return {
        "table": (embed_actuals(forecast, sales), {}),
        "history": (forecast, {"history": sales}),
        "blank column": (forecast.with_columns(actual=pl.lit(None, float)), {"history": sales}),
        "table and history": (with_recent_sales, {"history": restated}),
        "table after history": (
            embed_actuals(forecast, sales.filter(is_recent)),
            {"history": sales.filter(~is_recent)},
        ),
        "both options": (
            forecast,
            {"actuals_from": sales.filter(is_recent & is_forecast), "history": restated},
        ),
    }


def list_alerts(forecast, **options):
    sections = fcaudit.screen(forecast, **options).to_dict()["sections"]
    return sorted(
        (str(alert["series"]), alert["rule"], round(alert["expected"], 6), alert["slice"])
        for alert in sections["alerts"]
    )


@pytest.mark.parametrize("seed", range(len(OPTION_SETS)))
def test_every_source_of_actuals_gives_the_same_alerts(seed):
    rng = random.Random(seed)
    options = dict(OPTION_SETS[seed])
    forecast, sales = make_release(rng, origin_count=rng.choice([0, 1, 3]))
    if seed % 2:
        options["attributes"] = PRODUCTS
    else:
        forecast, sales = (PRODUCTS.join(table, "sku") for table in (forecast, sales))
    expected = list_alerts(forecast, actuals_from=sales, **options)
    expected_rule = "inactive" if options.get("where") == "sku=p2" else "missing"
    assert expected_rule in [alert[1] for alert in expected]
    inputs = list_inputs(rng, forecast, sales)
    for name in {"table", "table and history", list(inputs)[seed % len(inputs)]}:
        table, sources = inputs[name]
        assert list_alerts(table, **sources, **options) == expected, name


def test_week_in_which_a_daily_history_ends_takes_the_actuals_of_the_table():
    forecast, sales = make_release(random.Random(0), origin_count=0)
    days = pl.concat(
        sales.with_columns(DATE + timedelta(days=offset), pl.col("actual") / 7)
        for offset in range(7)
    )
    days = days.filter(get_date(WEEK_COUNT - 1) + timedelta(days=2) > DATE)
    table = embed_actuals(forecast, sales.filter(get_date(WEEK_COUNT - 1) == DATE))
    assert list_alerts(table, history=days) == list_alerts(forecast, actuals_from=sales)


@pytest.mark.parametrize("seed", range(4))
def test_history_replaces_the_sales_to_date_in_exports(seed):
    rng = random.Random(seed)
    months = [f"{2025 + index // 12}-{index % 12 + 1:02}" for index in range(21)]
    levels = {f"p{index}": rng.randint(100, 900) for index in range(6)}
    history = pl.DataFrame(
        [(sku, month, level) for sku, level in levels.items() for month in months[:18]],
        ["sku", "month", "actual"],
        orient="row",
    )
    rows = [
        (sku, months[origin], months[origin + lag], level, None)
        if lag or origin == 18
        else (sku, months[origin], months[origin], level, int(level * rng.uniform(0.5, 0.7)))
        for sku, level in levels.items()
        for origin in range(10, 19)
        for lag in range(3)
    ]
    exports = pl.DataFrame(rows, ["sku", "snapshot", "month", "forecast", "actual"], orient="row")
    is_faulty = (pl.col("sku") == "p0") & (pl.col("snapshot") == months[18])
    exports = exports.with_columns(pl.col("forecast") * pl.when(is_faulty).then(12).otherwise(1))
    (alert,) = fcaudit.screen(exports, history=history).to_dict()["sections"]["alerts"]
    assert alert["expected"] == pytest.approx(3 * levels["p0"])
