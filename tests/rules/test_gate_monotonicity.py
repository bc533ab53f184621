"""Property tests: larger errors or fewer forecasts never turn a failed check into a pass.

The metrics come from the registry, and the forms of check from the parser.
"""

import json
import random
from collections import defaultdict
from functools import cache
from itertools import permutations, product

import polars as pl
import pytest
from helpers import make_week_dates, run_score, write_text_file

import fcaudit
from fcaudit.rules.checks import GATE_METRICS, LIMIT_FUNCTIONS, SECTION_BY_METRIC, parse_checks
from fcaudit.scoring.metrics.catalogue import list_example_metrics

METRICS = {metric.id: metric for metric in (*list_example_metrics(), *GATE_METRICS.values())}
WEEKS = make_week_dates(14)
HISTORY = pl.DataFrame(
    {"sku": f"s{sku}", "week": WEEKS[index], "actual": actual}
    for sku in range(8)
    for index, actual in enumerate((90, 130, 110))
)
OPTIONS = {
    "history": HISTORY,
    "under_cost": 3,
    "over_cost": 1,
    "lead_time": 2,
    "service_level": 90,
    "benchmark": "ref",
    "stockout": "stockout",
    "on_hand": "on_hand",
}
SELECTORS = ("", "[lag=*]", "[band=A]")
CANDIDATE_COLUMNS = pl.col("^new.*$")
IS_LEADING_SERIES = pl.col("sku") == "s0"
WORSENED_ROWS = {
    "all": pl.lit(True),
    "leading series": IS_LEADING_SERIES,
    "one week": pl.col("week") == WEEKS[9],
}


def make_table(seed):
    """Return a rolling backtest in which `new` leads `old`, by far in the series s0."""
    rng, rows = random.Random(seed), []
    for sku in range(8):
        actuals = [rng.randint(80, 160) for _ in WEEKS]
        for origin_index, lag in product(range(2, 12), (1, 2)):
            actual = actuals[origin_index + lag]
            row = {"sku": f"s{sku}", "origin": WEEKS[origin_index]}
            row |= {"week": WEEKS[origin_index + lag], "actual": actual}
            row |= {"stockout": False, "on_hand": 50, "ref": actual + rng.uniform(-30, 30)}
            for model, size in (("new", 0.8), ("old", 1 if sku else 4)):
                error = rng.uniform(-6, 9) * lag * size
                row[model] = actual + error
                for index, offset in enumerate((-5, 0, 5)):
                    row[f"{model}_s{index}"] = actual + error + offset
            rows.append(row)
    return pl.DataFrame(rows)


def multiply_errors(table, condition, factor):
    """Return `table` with the errors of `new` multiplied by `factor` where `condition` holds."""
    errors = CANDIDATE_COLUMNS - pl.col("actual")
    return table.with_columns(
        CANDIDATE_COLUMNS + errors * pl.when(condition).then(factor - 1).otherwise(0)
    )


@cache
def parse_check(text):
    """Return the check in `text`, or None if the parser rejects it."""
    try:
        return parse_checks([text])[0]
    except fcaudit.InputError:
        return None


def list_valid_checks(has_champion):
    """Return each check that the gate accepts on its own, on each metric."""
    nestings = [
        functions
        for depth in range(len(LIMIT_FUNCTIONS) + 1)
        for functions in permutations(LIMIT_FUNCTIONS, depth)
    ]
    checks = []
    for metric_id, selector in product(METRICS, SELECTORS):
        section = SECTION_BY_METRIC.get(metric_id)
        if section and (section != "simulation" or selector or not has_champion):
            continue
        texts = [f"beats({metric_id}{selector})"] if has_champion else []
        for functions, bound, suffix in product(nestings, ("<=1e5", ">=-1e5"), ("", "%", "pp")):
            if section and "abs" in functions:
                continue
            operand = metric_id + selector
            for function in functions:
                operand = f"{function}({operand})"
            texts.append(operand + bound + suffix)
        checks += filter(None, map(parse_check, texts))
    return checks


def is_one_sided(check):
    """Return whether `check` has a worse side. A limit on abs(change()) also fails a gain."""
    has_direction = check.metric_definition.best not in ("none", "nominal")
    return has_direction and check.functions != ("abs", "change")


def can_improve_with_larger_errors(metric, worsened_rows):
    """Return whether the formula of `metric` can reward larger errors on `worsened_rows`."""
    if metric.id in (*SECTION_BY_METRIC, "service_achieved", "revision_gain"):
        return True  # A forecast that is too high holds more stock, and leaves more to revise.
    if metric.id in ("wape_of_forecast", "smapc"):
        return True  # The forecast is in the denominator.
    if metric.best == "nearest zero":
        return worsened_rows != "all"  # Errors of opposite signs cancel.
    spans_periods = {"revisions", "lead time", "service level"} & set(metric.requirements)
    return bool(spans_periods) and worsened_rows == "one week"


def has_monotone_lead(metric, worsened_rows):
    """Return whether docs/reference/confidence-intervals.md promises a monotone beats(`metric`)."""
    if can_improve_with_larger_errors(metric, worsened_rows) or metric.best == "nearest zero":
        return False
    is_by_series = {"lead time", "service level"} & set(metric.requirements)
    return not is_by_series and metric.id not in ("rmsse", "wrmsse", "win_rate", "wape_bias", "owa")


def run_checks(table, checks, reference):
    texts = [check.text for check in checks]
    return fcaudit.gate(table, check=texts, candidate="new", **OPTIONS, **reference)


@pytest.fixture(params=["champion", "against"])
def reference(request):
    """The options that name what change() compares with."""
    if request.param == "champion":
        return {"champion": "old"}
    metric_ids = [metric.id for metric in list_example_metrics()]
    baseline = run_score(multiply_errors(make_table(1), True, 0.8), metric=metric_ids, **OPTIONS)
    return {"against": write_text_file("base.json", json.dumps(baseline))}


def test_larger_errors_never_increase_margin(reference):
    """A margin that never increases proves the property for every limit."""
    checks = list(filter(is_one_sided, list_valid_checks("champion" in reference)))
    table = make_table(1)
    results = [item for item in run_checks(table, checks, reference).checks if item.unit]
    defined_ids = {parse_check(item.check).metric_id for item in results if item.margin is not None}
    assert defined_ids == {check.metric_id for check in checks}
    for worsened_rows, condition in WORSENED_ROWS.items():
        worse_report = run_checks(multiply_errors(table, condition, 2.5), checks, reference)
        worse_results = {item.check: item for item in worse_report.checks}
        directions = defaultdict(set)
        for result in results:
            check, worse = parse_check(result.check), worse_results[result.check]
            metric, label = check.metric_definition, (result.check, worsened_rows)
            if worse.margin is None:
                assert not worse.passed, label
                continue
            assert result.margin is not None, label
            change = round(worse.margin - result.margin, 7)
            if check.is_significance_test:
                assert change <= 0 or not has_monotone_lead(metric, worsened_rows), label
                continue
            assert change <= 0 or can_improve_with_larger_errors(metric, worsened_rows), label
            if change:
                directions[metric.id, check.slice].add(change > 0)
        # Whatever a metric rewards, every form of check on it agrees on which forecast is worse.
        assert [key for key, signs in directions.items() if len(signs) > 1] == []


DROPPED_ROWS = {
    "largest errors": (pl.col("new") - pl.col("actual")).abs() > 12,
    "first origin": pl.col("origin") == pl.col("origin").min(),
    "first week": pl.col("week") == pl.col("week").min(),
    "last week": pl.col("week") == pl.col("week").max(),
    "one series": IS_LEADING_SERIES,
    "one lag": pl.col("week") - pl.col("origin") > pl.duration(days=7),
}


def list_failed_implicit_checks(report, checks):
    texts = {check.text for check in checks}
    return [item.check for item in report.checks if not item.passed and item.check not in texts]


@pytest.mark.parametrize("dropped_rows", DROPPED_ROWS)
def test_dropping_forecasts_fails_an_implicit_check(reference, dropped_rows):
    table, is_dropped = make_table(1), DROPPED_ROWS[dropped_rows]
    checks = [parse_check("change(wape)<=1000pp")]
    tables = [
        table.with_columns(pl.when(~is_dropped).then(columns))
        for columns in (CANDIDATE_COLUMNS, pl.col("^(new|old|ref).*$"))
    ]
    if "against" in reference:  # Only a saved report can show that whole rows are gone.
        tables.append(table.filter(~is_dropped))
    for reduced_table in tables:
        report = fcaudit.gate(
            reduced_table, check=checks[0].text, candidate="new", benchmark="ref", **reference
        )
        assert list_failed_implicit_checks(report, checks)


def test_only_a_limit_on_coverage_allows_dropped_forecasts(reference):
    """No other check, in any form or on any metric, disables the implicit check on coverage."""
    checks = list_valid_checks("champion" in reference)
    checks = [check for check in checks if not check.is_minimum_coverage]
    table = make_table(1).with_columns(
        pl.when(~DROPPED_ROWS["largest errors"]).then(CANDIDATE_COLUMNS)
    )
    assert "coverage>=100%" in list_failed_implicit_checks(
        run_checks(table, checks, reference), checks
    )
