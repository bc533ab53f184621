"""Codes that begin other codes are parents if they add up, and ordinary series otherwise."""

import random

import polars as pl
import pytest
from helpers import get_score, run_score

from fcaudit.read.join import code_parents

# For each level, the suffixes that extend a code.
SCHEMES = {
    "letters": ["ABC", "123", "xyz"],
    "pairs": [["10", "20", "30"]] * 3,
    "digits": ["123"] * 3,
    "variable width": [["1", "10", "11", "2"], ["01", "02", "03"]],
    "long last level": [["G1", "G2"], [str(number) for number in range(1, 13)]],
}


def generate_actuals(rng, period_count):
    level = rng.lognormvariate(4, 1)
    return [1 + round(level * rng.uniform(0.5, 1.5)) for _ in range(period_count)]


def generate_tree(rng, levels, period_count, code=""):
    """Return the actuals by code of the leaves and of the parents at or below `code`."""
    if not levels:
        return {code: generate_actuals(rng, period_count)}, {}
    leaves, parents = {}, {}
    for suffix in rng.sample(levels[0], rng.randint(max(len(levels[0]) - 1, 2), len(levels[0]))):
        child_leaves, child_parents = generate_tree(rng, levels[1:], period_count, code + suffix)
        leaves |= child_leaves
        parents |= child_parents
    if code:
        parents[code] = [sum(actuals) for actuals in zip(*leaves.values(), strict=True)]
    return leaves, parents


def build_table(actuals_by_code):
    return pl.DataFrame(
        {"sku": code, "month": f"2026-{month:02}", "actual": actual, "forecast": actual * 1.1 + 1}
        for code, actuals in actuals_by_code.items()
        for month, actual in enumerate(actuals, 1)
    )


def assert_scores_exactly(table, expected_actuals):
    score = get_score(run_score(table))
    expected_volume = sum(map(sum, expected_actuals.values()))
    assert (score["series"], score["volume"]) == (len(expected_actuals), expected_volume)


@pytest.fixture(params=["whole", "sampled"])
def table_size(request, monkeypatch):
    if request.param == "sampled":
        monkeypatch.setattr(code_parents, "MAX_UNSAMPLED_ROW_COUNT", 0)
        monkeypatch.setattr(code_parents, "MAX_SAMPLE_ROW_COUNT", 40)


@pytest.mark.usefixtures("table_size")
@pytest.mark.parametrize("scheme", SCHEMES)
@pytest.mark.parametrize("period_count", [1, 5])
def test_parents_do_not_change_the_scores(scheme, period_count):
    rng = random.Random(f"{scheme}{period_count}")
    leaves, parents = generate_tree(rng, SCHEMES[scheme], period_count)
    series = list((parents | leaves).items())
    rng.shuffle(series)
    assert_scores_exactly(build_table(dict(series)), leaves)


def test_one_parent_among_ordinary_codes_is_excluded():
    rng = random.Random(0)
    leaves = {f"SKU{number}": generate_actuals(rng, 6) for number in range(1, 40)}
    tree_leaves, parents = generate_tree(rng, ["12"], 6, "ABCD")
    assert_scores_exactly(build_table(leaves | tree_leaves | parents), leaves | tree_leaves)


@pytest.mark.parametrize("separator", ["", "/"])
@pytest.mark.parametrize("layout", ["parents in the actuals", "parents in the forecasts"])
def test_parents_in_only_one_table_are_not_counted(separator, layout):
    levels = [["A", "B"], [f"{separator}{number}" for number in range(3)]]
    leaves, parents = generate_tree(random.Random(0), levels, 4)
    table = build_table(parents | leaves).with_columns(forecast=pl.col("actual") * 1.1)
    leaf_table = table.filter(pl.col("sku").is_in(list(leaves)))
    if layout == "parents in the actuals":
        forecasts, actuals = leaf_table.group_by("month").agg(pl.sum("forecast")), table
    else:
        forecasts, actuals = table.drop("actual"), leaf_table
    report = run_score(forecasts, actuals_from=actuals.drop("forecast"), missing_actual="zero")
    assert get_score(report)["wape"] == pytest.approx(10)


def test_each_level_is_a_slice():
    leaves, parents = generate_tree(random.Random(0), SCHEMES["pairs"], 3)
    report = run_score(build_table(parents | leaves))
    for level in (1, 2, 3):
        expected_count = sum(len(code) == 2 * level for code in parents | leaves)
        assert get_score(report, level=str(level))["series"] == expected_count


@pytest.mark.parametrize("prefix", ["", "SKU"])
@pytest.mark.parametrize("is_intermittent", [False, True])
@pytest.mark.parametrize("period_count", [1, 4])
def test_ordinary_codes_are_scored(prefix, is_intermittent, period_count):
    rng = random.Random(f"{prefix}{period_count}")
    series = {f"{prefix}{number}": generate_actuals(rng, period_count) for number in range(1, 900)}
    if is_intermittent:
        series = {code: [int(rng.random() < 0.1) for _ in series[code]] for code in series}
    assert_scores_exactly(build_table(series), series)


def test_consecutive_numbers_that_add_up_once_are_scored():
    series = {"1": [30], "10": [10], "11": [20]}
    assert_scores_exactly(build_table(series), series)


@pytest.mark.parametrize("order", [["month"], ["sku"], []])
@pytest.mark.parametrize("max_number", [600, 20_000])
def test_large_table_of_ordinary_codes_is_not_scanned(monkeypatch, order, max_number):
    monkeypatch.setattr(code_parents, "MAX_UNSAMPLED_ROW_COUNT", 0)
    monkeypatch.setattr(code_parents, "MIN_SAMPLE_ROW_COUNT", 500)
    monkeypatch.delattr(code_parents, "_confirm_parents")
    rng = random.Random(0)
    numbers = sorted(rng.sample(range(1, max_number + 1), 600))
    series = {f"SKU{number}": generate_actuals(rng, 4) for number in numbers}
    table = build_table(series)
    assert_scores_exactly(table.sort(order, maintain_order=True) if order else table, series)


@pytest.mark.parametrize("numbers", [range(20), range(1, 13), range(1, 120)])
def test_large_table_of_counted_labels_is_not_read(monkeypatch, numbers):
    monkeypatch.setattr(code_parents, "MAX_UNSAMPLED_ROW_COUNT", 0)
    monkeypatch.delattr(code_parents, "select_series_values")
    rng = random.Random(0)
    series = {f"Aisle {number}": generate_actuals(rng, 4) for number in numbers}
    assert_scores_exactly(build_table(series), series)


def test_large_table_with_nine_children_for_each_digit_has_parents(monkeypatch):
    monkeypatch.setattr(code_parents, "MAX_UNSAMPLED_ROW_COUNT", 0)
    leaves, parents = generate_tree(random.Random(0), ["123456789"] * 2, 4)
    assert_scores_exactly(build_table(parents | leaves), leaves)
