"""Scales and benchmarks use every actual known at each origin, whichever input holds it."""

import math
import random
from collections import defaultdict
from statistics import fmean

import polars as pl
import pytest
from helpers import get_score, make_week_dates, run_score
from pytest import approx

WEEKS = make_week_dates(40)  # The first is the first Monday of its month.
FIRST_ORIGIN, LAST_PERIOD = 12, 33  # Both are the last Monday of a month.
PRICES = {"p": 2.0, "q": 5.0, "r": 0.5}
LAYOUTS = [
    "actuals file",
    "rows before forecasts",
    "standalone actuals",
    "history before forecasts",
    "overlapping history",
    "history and actuals file",
]


def generate_facts(rng, origins, horizon):
    """Return random actuals by (sku, period), and forecasts by (sku, origin, period)."""
    actuals = {
        (sku, period): float(rng.choice([0, rng.randint(1, 90), rng.randint(1, 90)]))
        for sku in PRICES
        for period in range(LAST_PERIOD + 2)
    }
    forecasts = {
        (sku, origin, period): float(rng.randint(1, 60))
        for sku in PRICES
        for origin in origins
        for period in range(origin + 1, min(origin + horizon, LAST_PERIOD + 1) + 1)
    }
    return actuals, forecasts


def build_inputs(layout, actuals, forecasts):
    """Return the table and the options that give `actuals` and `forecasts` in `layout`."""
    sales = pl.DataFrame(
        [(sku, WEEKS[period], actual) for (sku, period), actual in actuals.items()],
        ["sku", "week", "actual"],
        orient="row",
    )
    plan = pl.DataFrame(
        [(sku, WEEKS[origin], WEEKS[period], f) for (sku, origin, period), f in forecasts.items()],
        ["sku", "cutoff", "week", "forecast"],
        orient="row",
    )
    joined = plan.join(sales, ["sku", "week"], "left", maintain_order="left")
    is_history = pl.col("week") <= WEEKS[FIRST_ORIGIN]
    history = sales.filter(is_history)
    return {
        "actuals file": (plan, {"actuals_from": sales}),
        "rows before forecasts": (pl.concat([joined, history], how="diagonal"), {}),
        "standalone actuals": (pl.concat([plan, sales], how="diagonal"), {}),
        "history before forecasts": (joined, {"history": history}),
        "overlapping history": (joined, {"history": sales.filter(pl.col("week") <= WEEKS[20])}),
        "history and actuals file": (
            plan,
            {"history": history, "actuals_from": sales.filter(~is_history)},
        ),
    }[layout]


def compute_expected_scores(actuals, forecasts, season):
    """Return MASE and RMSSE by a loop over `forecasts`, with scales from `actuals`."""
    scaled_errors, scaled_squares = [], defaultdict(list)
    for (series, origin, period), forecast in forecasts.items():
        known = {t: y for (key, t), y in actuals.items() if key == series and t <= origin}
        first_sale = min((t for t, y in known.items() if y), default=math.inf)
        changes = {
            t - season: y - known[t - season] for t, y in known.items() if t - season in known
        }
        squares = [change**2 for start, change in changes.items() if start >= first_sale]
        error = forecast - actuals[series, period]
        if any(changes.values()):
            scaled_errors.append(abs(error) / fmean(map(abs, changes.values())))
        if any(squares):
            scaled_squares[series].append(error**2 / fmean(squares))
    return {
        "mase": fmean(scaled_errors),
        "rmsse": fmean(math.sqrt(fmean(values)) for values in scaled_squares.values()),
    }


def sum_to_total(values, weights):
    """Return `values`, whose keys start with a sku, as weighted sums over the skus."""
    totals = defaultdict(float)
    for (sku, *key), value in values.items():
        totals["total", *key] += value * weights[sku]
    return dict(totals)


def assert_scores_match(score, expected):
    assert {name: score[name] for name in expected} == approx(expected)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("seed", range(4))
def test_scales_match_loop_in_every_layout(layout, seed):
    rng = random.Random(seed)
    step, season = rng.randint(1, 3), rng.randint(1, 3)
    origins = range(FIRST_ORIGIN, LAST_PERIOD + 1, step)
    actuals, forecasts = generate_facts(rng, origins, horizon=step + rng.randint(0, 3))
    table, options = build_inputs(layout, actuals, forecasts)
    weights = dict.fromkeys(PRICES, 1)
    if seed % 2:
        weights = PRICES
        prices = pl.DataFrame({"sku": list(PRICES), "price": list(PRICES.values())})
        options |= {"attributes": prices, "weight": "price"}
    if seed >= 2:
        options["missing_actual"] = "zero"
    report = run_score(table, season=season, grain=["sku-week", "total-week"], **options)
    assert_scores_match(get_score(report), compute_expected_scores(actuals, forecasts, season))
    totals = sum_to_total(actuals, weights), sum_to_total(forecasts, weights)
    assert_scores_match(
        get_score(report, grain="total-week"), compute_expected_scores(*totals, season)
    )


@pytest.mark.parametrize("layout", LAYOUTS)
def test_filtered_rows_supply_actuals_to_scales_and_benchmarks(layout):
    actuals, forecasts = generate_facts(random.Random(7), range(FIRST_ORIGIN, LAST_PERIOD, 3), 3)
    table, options = build_inputs(layout, actuals, forecasts)
    report = run_score(table, where="lag=2", benchmark="naive", **options)
    selected = {key: value for key, value in forecasts.items() if key[2] - key[1] == 2}
    naive = {key: actuals[key[:2]] for key in selected}
    assert_scores_match(get_score(report), compute_expected_scores(actuals, selected, 1))
    assert_scores_match(get_score(report, "naive"), compute_expected_scores(actuals, naive, 1))


def test_omitted_zero_sales_are_known_under_missing_actual_zero():
    actuals, forecasts = generate_facts(random.Random(3), range(FIRST_ORIGIN, LAST_PERIOD), 2)
    sales = {key: y for key, y in actuals.items() if y or key[0] == "p" or key[1] == 0}
    table, options = build_inputs("history and actuals file", sales, forecasts)
    report = run_score(table, missing_actual="zero", **options)
    assert_scores_match(get_score(report), compute_expected_scores(actuals, forecasts, 1))


def test_snapshots_without_history_are_scaled_on_request():
    actuals, forecasts = generate_facts(random.Random(5), range(FIRST_ORIGIN, LAST_PERIOD), 2)
    table, _ = build_inputs("history before forecasts", actuals, forecasts)
    known = {key: y for key, y in actuals.items() if key[1] > FIRST_ORIGIN}
    assert "mase" not in get_score(run_score(table))
    score = get_score(run_score(table, metric=["mase", "rmsse"]))
    assert_scores_match(score, compute_expected_scores(known, forecasts, 1))


def test_rows_are_summed_to_ids_of_coarser_history():
    actuals, forecasts = generate_facts(random.Random(9), range(FIRST_ORIGIN, LAST_PERIOD), 2)
    table, options = build_inputs("overlapping history", actuals, forecasts)
    history = options["history"].group_by("week").agg(pl.sum("actual"))
    report = run_score(table, history=history, grain="total-week")
    totals = (sum_to_total(values, dict.fromkeys(PRICES, 1)) for values in (actuals, forecasts))
    assert_scores_match(get_score(report), compute_expected_scores(*totals, 1))


def test_month_with_gap_between_history_and_table_is_skipped():
    # The weeks of January to June are 0-3, 4-7, 8-12, 13-16, 17-20 and 21-25. Week 9 is missing.
    weekly_sales = [10] * 4 + [15] * 4 + [1] * 5 + [20] * 4 + [30] * 4 + [40] * 5
    history = pl.DataFrame({"week": WEEKS[:9], "actual": weekly_sales[:9]})
    table = pl.DataFrame(
        {"week": WEEKS[10:26], "actual": weekly_sales[10:], "forecast": 46}
    ).with_columns(cutoff=pl.col("week") - pl.duration(weeks=1))
    report = run_score(table, history=history, grain="total-month", where=f"week>={WEEKS[21]}")
    assert get_score(report)["mase"] == approx(30 / fmean([60 - 40, 120 - 80]))
