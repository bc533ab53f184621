"""`screen` on the shapes that releases have: horizons, grains, seasons, filters and weights."""

import random
from datetime import datetime, timedelta

import polars as pl
import pytest
from helpers import capture_input_error, get_finding_codes, validate_report

import fcaudit
from fcaudit.workflow import option_trials

SKUS = [f"p{index}" for index in range(8)]
START = datetime(2024, 1, 1)  # A Monday.
HOUR, DAY, WEEK = timedelta(hours=1), timedelta(days=1), timedelta(weeks=1)
SKU, INDEX, LAG = pl.col("sku"), pl.col("index"), pl.col("lag")


def make_table(column, indices, period=WEEK, compute_level=lambda index: 100):
    """Return `column` within 5% of its level, for each of SKUS in each period of `indices`."""
    rng = random.Random(indices[0])
    rows = [
        (sku, "ab"[number % 2], START + index * period, index, compute_level(index))
        for number, sku in enumerate(SKUS)
        for index in indices
    ]
    table = pl.DataFrame(rows, ["sku", "desk", "date", "index", column], orient="row")
    return table.with_columns(pl.col(column) * pl.Series([rng.uniform(0.95, 1.05) for _ in rows]))


def make_snapshot(first_index, lags=range(1, 14)):
    """Return a weekly forecast at `lags`, made in the week before `first_index`."""
    table = make_table("forecast", [first_index - 1 + lag for lag in lags])
    return table.with_columns(cutoff=START + (first_index - 1) * WEEK, lag=INDEX - first_index + 1)


def scale_column(table, column, predicate, factor):
    return table.with_columns(pl.col(column) * pl.when(predicate).then(factor).otherwise(1))


def run_screen(forecast, /, sales=None, **options):
    if sales is not None:
        options["actuals_from"] = sales.drop("index")
    report = fcaudit.screen(forecast.drop("index", "lag", strict=False), **options)
    return validate_report(report.to_dict())


def get_rules(report):
    return {alert["series"]["sku"]: alert["rule"] for alert in report["sections"]["alerts"]}


@pytest.fixture(name="sales")
def make_sales():
    return make_table("actual", range(110))


@pytest.fixture(name="forecast")
def make_forecast():
    return make_table("forecast", range(110, 123))


@pytest.mark.parametrize("origin_interval", [1, 4])
def test_gap_is_missing_and_a_horizon_that_was_always_short_is_not(sales, origin_interval):
    is_short = SKU.is_in(["p0", "p1"]) & (LAG > 8)
    is_dropped = (SKU.is_in(["p1", "p2"]) & (LAG == 3)) | ((SKU == "p3") & (LAG > 11))
    previous = make_snapshot(110 - origin_interval).filter(~is_short)
    newest = make_snapshot(110).filter(~is_short & ~is_dropped)
    report = run_screen(pl.concat([previous, newest]), sales)
    assert get_rules(report) == dict.fromkeys(["p1", "p2", "p3"], "missing")


@pytest.mark.parametrize(
    ("previous_lag", "lag", "flagged_count"), [(1, 4, 8), (1, 2, 0), (4, 4, 0)]
)
def test_release_may_start_late_only_if_the_previous_did(sales, previous_lag, lag, flagged_count):
    snapshots = [make_snapshot(109, range(previous_lag, 14)), make_snapshot(110, range(lag, 14))]
    rules = get_rules(run_screen(pl.concat(snapshots), sales))
    assert list(rules.values()) == ["missing"] * flagged_count


def test_period_that_every_series_lacks_is_missing_unless_it_is_closed_or_filtered(sales, forecast):
    incomplete = forecast.filter(INDEX != 115)
    assert get_rules(run_screen(incomplete, sales)) == dict.fromkeys(SKUS, "missing")
    assert not get_rules(run_screen(incomplete, sales.filter(INDEX % 52 != 115 % 52)))
    condition = f"date!={START + 115 * WEEK:%Y-%m-%d}"
    assert not get_rules(run_screen(forecast, sales, where=condition))


def test_absent_week_is_missing_at_a_monthly_grain(sales, forecast):
    incomplete = forecast.filter((SKU != "p1") | (INDEX != 115))
    assert get_rules(run_screen(incomplete, sales, grain="sku-month")) == {"p1": "missing"}


@pytest.mark.parametrize("options", [{}, {"candidate": "forecast_new"}])
def test_model_without_any_value_fails(sales, forecast, options):
    forecast = forecast.with_columns(forecast_new=pl.lit(None, pl.Float64))
    report = run_screen(forecast, sales, check="flagged_share<=2%", **options)
    shares = {record["model"]: record["flagged_share"] for record in report["sections"]["screen"]}
    assert (report["passed"], shares["forecast_new"]) == (False, 100)


@pytest.mark.parametrize(
    ("period", "length", "horizon", "compute_level"),
    [
        (HOUR, 28 * 24, 48, lambda hour: (8 <= hour % 24 < 20) * (100 if hour % 168 < 120 else 20)),
        (HOUR, 26 * 24, 48, lambda hour: (8 <= hour % 24 < 20) * (100 if hour % 168 < 120 else 20)),
        (DAY, 700, 28, lambda day: 400 if day % 364 >= 336 else 100),
    ],
    ids=["after a weekend", "before a weekend", "December"],
)
def test_longer_season_is_expected(period, length, horizon, compute_level):
    sales = make_table("actual", range(length), period, compute_level)
    forecast = make_table("forecast", range(length, length + horizon), period, compute_level)
    report = run_screen(scale_column(forecast, "forecast", SKU == "p1", 12), sales)
    assert (get_rules(report), get_finding_codes(report)) == ({"p1": "level"}, [])


@pytest.mark.parametrize(
    ("period", "length", "silence"), [(DAY, 300, 90), (DAY, 500, 40), (WEEK, 110, 15)]
)
def test_discontinued_product_is_inactive(period, length, silence):
    sales = make_table("actual", range(length), period)
    sales = sales.filter((SKU != "p1") | (length - silence > INDEX))
    forecast = make_table("forecast", range(length, length + 13), period)
    for options in ({}, {"where": "sku=p1"}):
        assert get_rules(run_screen(forecast, sales, **options)) == {"p1": "inactive"}


def test_running_period_is_no_history_at_a_grain_with_few_series(forecast):
    sales = scale_column(make_table("actual", range(111)), "actual", INDEX == 110, 0.2)
    forecast = scale_column(forecast, "forecast", pl.col("desk") == "a", 0.2)
    (alert,) = run_screen(forecast, sales, grain="desk-week")["sections"]["alerts"]
    assert (alert["series"], alert["rule"]) == ({"desk": "a"}, "level")


def test_whole_forecast_shifts_however_few_series_it_has(sales, forecast):
    assert get_finding_codes(run_screen(forecast, sales, grain="desk-week")) == []
    forecast = forecast.with_columns(pl.col("forecast") * 1.8)
    assert get_finding_codes(run_screen(forecast, sales, grain="desk-week")) == ["total-shift"]


def test_expected_total_of_a_revision_does_not_depend_on_the_new_forecast():
    newest = scale_column(make_snapshot(110), "forecast", SKU == "p1", 12)
    (alert,) = run_screen(pl.concat([make_snapshot(106), newest]))["sections"]["alerts"]
    assert alert["expected"] == pytest.approx(13 * 100, rel=0.03)
    assert "×12" in alert["note"]


def test_accepted_negative_does_not_hide_a_wrong_level(sales, forecast):
    forecast = scale_column(forecast, "forecast", INDEX == 115, -0.01)
    forecast = scale_column(forecast, "forecast", SKU == "p1", 12)
    sales = scale_column(sales, "actual", INDEX == 50, 0)
    entry = {"code": "negative", "until": "2999-01-01", "reason": "Clipped later"}
    report = run_screen(forecast, sales, accept=[entry])
    alerts = [alert for alert in report["sections"]["alerts"] if not alert["accepted"]]
    assert [(alert["series"]["sku"], alert["rule"]) for alert in alerts] == [("p1", "level")]
    assert report["sections"]["screen"][0]["flagged_series"] == 1


def test_series_without_a_price_takes_the_median_and_some_price_is_required(sales, forecast):
    sales = sales.filter(SKU < "p2")
    forecast = forecast.filter(sku="p0").with_columns(price=50.0)
    (alert,) = run_screen(forecast, sales, weight="price")["sections"]["alerts"]
    assert alert["expected"] == pytest.approx(50 * 13 * 100, rel=0.03)
    forecast = forecast.with_columns(price=0.0)
    assert "above zero" in capture_input_error(forecast, run_screen, sales=sales, weight="price")


def test_check_selects_its_grain_and_slice_as_in_the_gate(sales, forecast):
    forecast = scale_column(forecast, "forecast", SKU == "p1", 12)
    checks = ["flagged_series[grain=Desk-week]<=0", "flagged_series[desk=A]<=0"]
    report = run_screen(forecast, sales, grain="sku-week", check=checks)
    results = [(check["grain"].lower(), check["value"]) for check in report["checks"]]
    assert results == [("desk-week", 1), ("sku-week", 0)]


@pytest.mark.parametrize("grain", ["sku-day", "sku-week"])
def test_closed_weekday_needs_no_forecast(grain):
    is_closed = (SKU < "p2") & (INDEX % 7 == 6)
    sales = make_table("actual", range(140), DAY).filter(~is_closed)
    forecast = make_table("forecast", range(140, 168), DAY).filter(~is_closed)
    forecast = forecast.filter((SKU != "p5") | (INDEX != 150))
    assert get_rules(run_screen(forecast, sales, grain=grain)) == {"p5": "missing"}


@pytest.mark.parametrize(
    ("interval", "age", "is_stale"), [(1, 1, False), (1, 2, True), (4, 4, False), (4, 5, True)]
)
def test_newest_origin_is_stale_once_a_cycle_was_skipped(sales, interval, age, is_stale):
    snapshots = pl.concat(make_snapshot(110 - age - interval * cycle) for cycle in range(3))
    assert ("stale-forecast" in get_finding_codes(run_screen(snapshots, sales))) == is_stale


@pytest.mark.parametrize("seed", range(4))
def test_horizon_that_is_short_for_most_series_is_missing(sales, forecast, seed):
    rng = random.Random(seed)
    complete_sku, last_index = rng.choice(SKUS), rng.randint(110, 120)
    forecast = forecast.filter((complete_sku == SKU) | (last_index >= INDEX))
    expected = {sku: "missing" for sku in SKUS if sku != complete_sku}
    assert get_rules(run_screen(forecast, sales)) == expected
    assert not get_rules(
        run_screen(forecast, sales, where=f"date<={START + last_index * WEEK:%Y-%m-%d}")
    )


def test_one_further_period_or_a_longer_launch_plan_does_not_extend_the_horizon(sales, forecast):
    assert not get_rules(run_screen(forecast.filter((SKU == "p0") | (INDEX < 122)), sales))
    launch = forecast.filter((SKU == "p0") | (INDEX < 114))
    assert not get_rules(run_screen(launch, sales.filter(SKU != "p0")))


def test_horizon_may_be_short_for_most_series_if_it_was_at_the_previous_origin(sales):
    snapshots = pl.concat(map(make_snapshot, (109, 110))).filter((SKU == "p0") | (LAG <= 4))
    assert not get_rules(run_screen(snapshots, sales))


@pytest.mark.parametrize("long_count", [1, 3, 4])
def test_series_that_loses_its_longer_horizon_is_missing(sales, long_count):
    previous = make_snapshot(109).filter(SKU.is_in(SKUS[:long_count]) | (LAG <= 4))
    report = run_screen(pl.concat([previous, make_snapshot(110, range(1, 5))]), sales)
    assert get_rules(report) == dict.fromkeys(SKUS[:long_count], "missing")
    for alert in report["sections"]["alerts"]:
        assert alert["difference"] == pytest.approx(-8 * 100, rel=0.05)


@pytest.mark.parametrize("is_in_horizon", [INDEX < 114, LAG == 1], ids=["fixed end", "one period"])
def test_series_that_ends_as_early_as_at_the_previous_origin_is_not_missing(sales, is_in_horizon):
    snapshots = pl.concat(map(make_snapshot, (109, 110))).filter((SKU > "p2") | is_in_horizon)
    assert not get_rules(run_screen(snapshots, sales))
    snapshots = snapshots.filter((SKU != "p0") | (INDEX - LAG == 108))
    assert get_rules(run_screen(snapshots, sales)) == {"p0": "missing"}


@pytest.mark.parametrize("horizon", [6, 18])
def test_zeros_ahead_are_placeholders_even_in_a_period_that_is_closed_each_season(horizon):
    sales = make_table("actual", range(140), DAY, lambda day: 100 * (day % 7 != 3))
    forecast = make_table(
        "forecast", range(140, 140 + horizon), DAY, lambda day: 100 * (day % 7 != 3)
    )
    forecast = scale_column(forecast, "forecast", (SKU == "p1") & (INDEX == 140), -1)
    table = pl.concat([sales, forecast.with_columns(actual=0.0)], how="diagonal")
    assert get_rules(run_screen(table)) == {"p1": "negative"}


def test_history_replaces_the_zeros_that_earlier_exports_show_for_periods_ahead(sales):
    snapshots = pl.concat(map(make_snapshot, (104, 107, 110)))
    snapshots = scale_column(snapshots, "forecast", (SKU == "p1") & (INDEX - LAG == 109), 12)
    report = run_screen(snapshots.with_columns(actual=0), history=sales.drop("index"))
    assert get_rules(report) == {"p1": "level"}
    assert report["sections"] == run_screen(snapshots, sales)["sections"]


@pytest.mark.parametrize(
    ("column", "source_option", "is_large"),
    [("forecast", "history", False), ("p50", "actuals_from", False), ("forecast", "history", True)],
)
def test_hint_offers_each_reading_of_a_column_at_another_level(
    sales, forecast, monkeypatch, column, source_option, is_large
):
    monkeypatch.setattr(option_trials, "is_input_large", lambda *_: is_large)
    value = pl.col("forecast")
    table = forecast.select("sku", "desk", "date", value.alias(column), v2=12 * value)
    if column == "p50":
        table = table.with_columns(p10=0.7 * pl.col("p50"), p90=1.3 * pl.col("p50"))
    options = {source_option: sales.drop("index")}
    with pytest.raises(fcaudit.InputError, match="v2") as exception_info:
        run_screen(table, **options)
    results = option_trials.search_option_choices(exception_info.value, "screen", [table], options)
    overrides = [trial.overrides for trial in results.successes]
    assert overrides == [{"forecast": [column]}, {"forecast": [column, "v2"]}]


def test_forecast_in_whole_cases_is_no_code(sales, forecast):
    factor = SKU.str.slice(1).cast(int) + 1
    sales = sales.with_columns(pl.col("actual") * factor)
    forecast = forecast.with_columns(pl.col("forecast") * factor)
    table = forecast.with_columns(v2=(pl.col("forecast") / 24).round())
    assert "'v2'" in capture_input_error(table, run_screen, sales=sales)


def test_flag_needs_no_option_in_a_long_table_or_if_it_is_zero_throughout_the_horizon(
    sales, forecast
):
    long_table = pl.concat(forecast.with_columns(model=pl.lit(name)) for name in ("ets", "arima"))
    assert not get_rules(run_screen(long_table.with_columns(x=INDEX % 2), sales))
    table = pl.concat([sales, forecast], how="diagonal")
    table = table.with_columns(pl.coalesce("forecast", pl.col("actual").reverse(), 100))
    assert not get_rules(run_screen(table.with_columns(x=(INDEX % 52 == 51).cast(int))))


@pytest.mark.parametrize("seed", range(6))
def test_column_at_another_level_needs_the_forecast_option(sales, forecast, seed):
    rng = random.Random(seed)
    name, factor = rng.choice(["alpha", "v2", "x"]), rng.choice([12, 1000, 0.001])
    table = forecast.with_columns((pl.col("forecast") * factor).alias(name))
    options = {"sales": sales}
    if seed % 2:
        table, options = pl.concat([sales, table], how="diagonal"), {}
    with pytest.raises(fcaudit.InputError, match=name) as exception_info:
        run_screen(table, **options)
    reports = [
        run_screen(table, **options, **choice) for choice in exception_info.value.option_choices
    ]
    assert [len(report["sections"]["alerts"]) for report in reports] == [0, len(SKUS)]


@pytest.mark.parametrize(
    "values", [INDEX % 2, INDEX % 7 + 1, pl.when(INDEX < 110).then(1000 * pl.col("actual"))]
)
def test_flag_code_or_column_without_future_values_needs_no_option(sales, forecast, values):
    table = pl.concat([sales, forecast], how="diagonal").with_columns(x=values)
    assert not get_rules(run_screen(table))
