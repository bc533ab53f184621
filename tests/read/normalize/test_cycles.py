"""Origins and lags that have a unit of their own, and repeated exports of one cycle."""

import random
from datetime import date, datetime, timedelta

import polars as pl
import pytest
from helpers import MONDAY, run_score, validate_report

import fcaudit
from fcaudit.base.errors import InputError

WEEKS = [MONDAY + timedelta(weeks=index) for index in range(34)]


def build_weekly_cycles(seed, origin_format="2026-{:02}"):
    """Return weekly forecasts from the cycles of January to June, at lags of 1 and 2 months."""
    generator = random.Random(seed)
    rows = []
    for sku in "abc":
        for week in WEEKS:
            actual = generator.randint(50, 150)
            rows += [
                (sku, origin_format.format(cycle), week, actual, generator.randint(50, 150))
                for cycle in range(1, 7)
                if week.month - cycle in (1, 2)
            ]
    return pl.DataFrame(rows, ["sku", "snapshot", "week", "actual", "forecast"], orient="row")


def run_review(data, **options):
    return validate_report(fcaudit.review(data, **options).to_dict())


def get_wape_by_lag(data, **options):
    fcaudit.score(data, points="points.parquet", **options)
    points = pl.read_parquet("points.parquet")
    error = (pl.col("forecast") - pl.col("actual")).abs()
    return dict(points.group_by("lag").agg(error.sum() / pl.col("actual").sum()).iter_rows())


def get_scorecard(report):
    return [
        (record["lag"], record["window"], record["points"], record["volume"], record["wape"])
        for record in report["sections"]["scorecard"]
    ]


def get_overall_score(report, model="forecast"):
    return next(s for s in report["scores"] if s["model"] == model and not s["slice"])


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("origin_format", "options"), [("2026-{:02}", {}), ("2026-{:02}-12", {"lag_unit": "month"})]
)
def test_weekly_rows_match_monthly_rows(seed, origin_format, options):
    weekly = build_weekly_cycles(seed, origin_format)
    month = pl.col("week").dt.to_string("%Y-%m").alias("month")
    monthly = weekly.group_by("sku", "snapshot", month).agg(pl.sum("actual", "forecast"))
    options = options | {"grain": "sku-month"}
    assert get_scorecard(run_review(weekly, lags="1,2", **options)) == get_scorecard(
        run_review(monthly, lags="1,2")
    )
    actual, expected = map(get_overall_score, (run_score(weekly, **options), run_score(monthly)))
    for metric in ("points", "wape"):
        assert actual[metric] == pytest.approx(expected[metric])


def test_churn_compares_consecutive_cycles():
    weekly = build_weekly_cycles(0)
    pairs = weekly.group_by("sku", "week").agg(
        revision=(pl.max("forecast") - pl.min("forecast")), actual=pl.max("actual"), count=pl.len()
    )
    pairs = pairs.filter(pl.col("count") == 2)
    expected = 100 * pairs["revision"].sum() / pairs["actual"].sum()
    assert get_overall_score(run_score(weekly, metric="churn"))["churn"] == pytest.approx(expected)


@pytest.mark.parametrize(("first_week", "last_known_week"), [(13, 12), (12, 7)])
def test_benchmark_knows_the_weeks_of_closed_months(first_week, last_known_week):
    # Week 12 starts on 30 March, so a cycle that forecasts it was exported during March.
    weeks = WEEKS[:16]
    actuals = pl.DataFrame({"sku": "a", "week": weeks, "actual": range(100, 116)})
    forecasts = pl.DataFrame(
        {"sku": "a", "snapshot": "2026-03", "week": weeks[first_week:], "forecast": 90}
    )
    report = run_score(forecasts, actuals_from=actuals, benchmark="naive", metric="mae")
    expected = (first_week + 15) / 2 - last_known_week
    assert get_overall_score(report, "naive")["mae"] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("origin_weeks", "expected_lags"),
    [({1: (6, 7), 2: (10, 11), 3: (15, 16)}, {1}), ({1: (6, 7), 2: (7, 8), 3: (8, 9)}, {5, 6})],
)
def test_origins_in_the_format_of_the_weeks(origin_weeks, expected_lags):
    rows = [
        ("a", f"2026-{origin:02}", f"2026-{week:02}", 100, 110)
        for origin, weeks in origin_weeks.items()
        for week in weeks
    ]
    data = pl.DataFrame(rows, ["sku", "snapshot", "week", "actual", "forecast"], orient="row")
    assert set(get_wape_by_lag(data)) == expected_lags


@pytest.mark.parametrize(
    ("column", "lags", "lag_length", "period_length"),
    [
        ("lead_days", (7, 14), timedelta(days=1), timedelta(weeks=1)),
        ("weeks_out", (1, 2), timedelta(weeks=1), timedelta(days=1)),
        ("horizon_hours", (24, 48), timedelta(hours=1), timedelta(days=1)),
        ("lead_days", (1, 2), timedelta(days=1), timedelta(hours=6)),
    ],
)
def test_lag_column_counts_the_unit_in_its_name(column, lags, lag_length, period_length):
    generator = random.Random(0)
    rows = []
    for index in range(40):
        time, actual = datetime(2026, 1, 5) + index * period_length, generator.randint(50, 150)
        rows += [
            ("a", time, time - lag * lag_length, lag, actual, generator.randint(50, 150))
            for lag in lags
        ]
    data = pl.DataFrame(rows, ["sku", "date", "origin", column, "actual", "forecast"], orient="row")
    report = run_score(data.drop("origin"), benchmark="naive")
    expected = run_score(data.drop(column), benchmark="naive")
    assert report["rows"] == expected["rows"]
    assert get_overall_score(report, "naive")["wape"] == pytest.approx(
        get_overall_score(expected, "naive")["wape"]
    )
    assert set(get_wape_by_lag(data.drop("origin"))) == set(lags)


def add_lag_column(data, name):
    cycle = pl.col("snapshot").str.slice(5, 2).cast(pl.Int64)
    return data.with_columns((pl.col("week").dt.month() - cycle).alias(name))


def test_lags_in_months_give_monthly_cycles():
    weekly = build_weekly_cycles(1)
    lagged = add_lag_column(weekly, "months_out").drop("snapshot")
    actual, expected = (run_review(data, grain="sku-month") for data in (lagged, weekly))
    assert get_scorecard(actual) == get_scorecard(expected)


def test_monthly_origin_plus_lag_is_a_month():
    forecasts = pl.DataFrame({"sku": "a", "snapshot": "2026-01", "lag": [1, 2], "forecast": 31})
    days = pl.date_range(date(2026, 1, 1), date(2026, 3, 31), eager=True)
    actuals = pl.DataFrame({"sku": "a", "date": days, "actual": 1})
    score = get_overall_score(run_score(forecasts, actuals_from=actuals))
    assert score["wape"] == pytest.approx(100 * 3 / 59)


def test_lag_column_that_contradicts_the_dates_is_refused():
    dated = add_lag_column(build_weekly_cycles(0, "2026-{:02}-12"), "lag")
    with pytest.raises(InputError, match="contradicts the dates") as error:
        fcaudit.score(dated)
    assert error.value.option_choices == [{"lag_unit": "month"}]
    expected = get_wape_by_lag(build_weekly_cycles(0))
    assert get_wape_by_lag(dated, lag_unit="month") == pytest.approx(expected)
    assert get_wape_by_lag(dated, lag="lag") == pytest.approx(expected)


def test_lag_column_may_have_a_constant_offset():
    data = add_lag_column(build_weekly_cycles(0), "lag").with_columns(pl.col("lag") - 1)
    assert set(get_wape_by_lag(data)) == {0, 1}


@pytest.mark.parametrize(
    ("dropped_columns", "options", "message"),
    [
        ([], {"lag_unit": "week"}, "finer than the origins"),
        (["snapshot"], {"lag_unit": "month"}, "needs origins or lags"),
        (["snapshot", "week"], {"lag_unit": "month"}, "needs periods that are dates"),
    ],
)
def test_inapplicable_option_is_refused(dropped_columns, options, message):
    data = build_weekly_cycles(0).filter(snapshot="2026-01").drop(dropped_columns)
    with pytest.raises(InputError, match=message):
        fcaudit.score(data, **options)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("grain", ["sku-week", "total-month"])
def test_review_keeps_the_latest_export_of_each_cycle(seed, grain):
    first = build_weekly_cycles(seed, "2026-{:02}-05")
    is_repeated = (pl.col("sku") != "c") & (pl.col("snapshot") >= "2026-03")
    second = first.filter(is_repeated).with_columns(
        pl.col("snapshot").str.replace("-05$", "-20"), pl.col("forecast") + 30
    )
    latest = first.with_columns(pl.col("forecast") + 30 * is_repeated)
    options = {"lag_unit": "month", "lags": "1,2", "grain": grain}
    report = run_review(pl.concat([second, first]), **options)
    assert get_scorecard(report) == get_scorecard(run_review(latest, **options))
    expected_count = add_lag_column(second, "lag").filter(lag=1).height
    assert report["rows"]["excluded"]["superseded"] == expected_count


def test_history_is_no_gap_when_a_benchmark_forecasts_it():
    months = [f"2026-{month:02}" for month in range(1, 7)]
    actuals = pl.DataFrame({"sku": "a", "month": months, "actual": [80, 95, 90, 100, 120, 110]})
    forecasts = pl.DataFrame(
        {"sku": "a", "snapshot": months[3], "month": months[4:], "forecast": [115, 100]}
    )
    report = run_review(forecasts, actuals_from=actuals, benchmark="naive")
    assert report["rows"]["before_forecasts"] == 4
    assert "coverage-gap" not in [finding["code"] for finding in report["findings"]]
