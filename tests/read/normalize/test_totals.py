"""A table gives the same scores with and without its totals, and no real series is excluded."""

import random
from itertools import product

import polars as pl
import pytest
from helpers import capture_input_error, get_finding_codes, get_score, run_score

from fcaudit.read.normalize.parent_sums import SeriesValues

MONTHS = ["2026-01", "2026-02", "2026-03", "2026-04"]
# Products whose names resemble totals or paths.
ITEMS = ["Total Care", "Colgate Total", "Colgate", "All Bran", "X-1", "X-1-b", "tea", "jam"]
ID_NAMES = ["region", "category", "item"]


def generate_leaves(rng):
    """Return the monthly actuals by (region, category, item). The groups differ in size."""
    leaves = {}
    for region, category in product(["north", "south", "east"], ["fruit", "bread"]):
        for item in rng.sample(ITEMS, rng.randint(1 if leaves else 3, 4)):
            leaves[region, category, item] = [rng.uniform(20, 400) for _ in MONTHS]
    return leaves


def sum_leaves(leaves, masks):
    """Return the sums of `leaves` for each of `masks`. A key is None where its mask is 0."""
    totals = {}
    for mask, (key, actuals) in product(masks, leaves.items()):
        parent = tuple(label if is_kept else None for label, is_kept in zip(key, mask, strict=True))
        previous = totals.get(parent, [0] * len(MONTHS))
        totals[parent] = [left + right for left, right in zip(previous, actuals, strict=True)]
    return totals


def build_table(actuals_by_key, format_ids):
    """Return the rows of `actuals_by_key`, each rounded separately, with unreconciled forecasts."""
    return pl.DataFrame(
        format_ids(key)
        | {"month": month, "actual": round(actual)}
        | {"forecast": actual * random.Random(f"{key}{month}").uniform(0.9, 1.1)}
        for key, actuals in actuals_by_key.items()
        for month, actual in zip(MONTHS, actuals, strict=True)
    )


def get_headline(table, **options):
    score = get_score(run_score(table, **options))
    return score["series"], score["points"], score["volume"], round(score["wape"], 6)


def compute_headline(table):
    """Return the expected result of `get_headline` if every row of `table` is scored."""
    volume = table["actual"].sum()
    wape = 100 * (table["forecast"] - table["actual"]).abs().sum() / volume
    return table.height // len(MONTHS), table.height, volume, round(wape, 6)


@pytest.mark.parametrize("label", ["Total", "<aggregated>", "All", None, "Summe"])
@pytest.mark.parametrize("seed", range(2))
def test_labelled_totals_do_not_change_the_scores(label, seed):
    rng = random.Random(f"{label}{seed}")
    leaves = generate_leaves(rng)
    masks = rng.sample(list(product([0, 1], repeat=3))[:-1], rng.randint(1, 4))
    series = list((leaves | sum_leaves(leaves, masks)).items())
    rng.shuffle(series)

    def format_ids(key):
        return {name: part or label for name, part in zip(ID_NAMES, key, strict=True)}

    expected = compute_headline(build_table(leaves, format_ids))
    table = build_table(dict(series), format_ids)
    assert get_headline(table) == expected
    if seed == 0:
        actuals = table.drop("forecast")
        assert get_headline(table.drop("actual"), actuals_from=actuals) == expected


@pytest.mark.parametrize("separator", ["/", "|", " > ", "::", "_", ".", "-", "~"])
def test_path_parents_do_not_change_the_scores(separator):
    rng = random.Random(f"{separator}0")
    leaves = generate_leaves(rng)
    masks = [(0, 0, 0), (1, 0, 0), *rng.sample([(1, 1, 0), (0, 1, 0)], rng.randint(0, 2))]
    if (0, 1, 0) not in masks:  # A ragged branch, which has no category.
        leaves["west", None, None] = [rng.uniform(20, 400) for _ in MONTHS]
    totals = sum_leaves(leaves, masks)
    root = rng.choice(["Total", "UK"])

    def format_ids(key):
        return {"unique_id": separator.join([root, *filter(None, key)])}

    expected = compute_headline(build_table(leaves, format_ids))
    assert get_headline(build_table(totals | leaves, format_ids)) == expected


@pytest.mark.parametrize("seed", range(3))
def test_products_that_resemble_totals_are_scored(seed):
    rng = random.Random(seed)
    items = [*ITEMS, "All", None, "X", "tea/green"]
    rng.shuffle(items)
    series = {item: [rng.uniform(20, 400) for _ in MONTHS] for item in items}
    series["Total"] = [rng.uniform(20, 100) for _ in MONTHS]
    table = build_table(series, lambda item: {"sku": item})
    assert get_headline(table) == compute_headline(table)


@pytest.mark.parametrize(
    "items",
    [
        ["rye", "fig", "pear", "Total fruit", "Total Care"],
        ["Total Care", "Total fruit", "fig", "pear", "rye"],
    ],
)
def test_subtotal_of_adjacent_rows_is_excluded(items):
    rng = random.Random(0)
    series = {item: [rng.randint(20, 400) for _ in MONTHS] for item in items}
    series["Total fruit"] = list(map(sum, zip(series["fig"], series["pear"], strict=True)))
    table = build_table(series, lambda item: {"sku": item})
    assert get_headline(table) == compute_headline(table.filter(pl.col("sku") != "Total fruit"))


@pytest.mark.parametrize("label", ["Total", "All", ""])
def test_total_with_nothing_below_it_is_a_leaf(label):
    rows = f"north,a,10,11\nnorth,b,25,20\nnorth,{label},35,35\nsouth,{label},50,44\n"
    score = get_score(run_score(f"region,sku,actual,forecast\n{rows}{label},{label},85,80\n"))
    assert (score["series"], score["volume"]) == (3, 85)


@pytest.mark.parametrize("label", ["Total", "All"])
def test_finer_of_two_groupings_without_common_leaves_is_scored(label):
    rows = "N,*,60,61\nS,*,40,41\n*,a,20,22\n*,b,30,32\n*,c,50,52\n*,*,100,100\n"
    score = get_score(run_score("region,sku,actual,forecast\n" + rows.replace("*", label)))
    assert (score["volume"], score["wape"]) == (100, 6)


def test_two_groupings_in_one_path_level_are_refused():
    rows = "Total,100,90\nTotal|N,60,61\nTotal|S,40,41\nTotal|a,30,32\nTotal|b,70,72\n"
    table = f"sku,actual,forecast\n{rows}"
    assert "2 groupings" in capture_input_error(table)
    assert get_score(run_score(table, where=["sku!=Total|a", "sku!=Total|b"]))["wape"] == 2


def test_total_below_the_sum_of_the_other_rows_is_refused():
    table = "sku,actual,forecast\na,30,33\nb,20,22\nfruit,50,51\nc,40,44\nTotal,90,91\n"
    assert "labelled as a total" in capture_input_error(table)
    assert get_score(run_score(table, where=["sku!=Total", "sku!=fruit"]))["volume"] == 90


@pytest.mark.parametrize("label", ["Total", "All"])
def test_total_above_paths_is_excluded(label):
    rows = "A,30,31\nA/x,10,11\nA/y,20,22\nB,70,71\nB/x,30,33\nB/y,40,44\n"
    assert get_score(run_score(f"sku,actual,forecast\n{rows}{label},100,90\n"))["volume"] == 100


@pytest.mark.parametrize(
    ("where", "expected_series"),
    [("region=All", 2), ("sku=All", 2), (["region=All", "sku=All"], 1)],
)
def test_requested_total_is_scored_once(where, expected_series):
    leaves = "N,a,10,9\nN,b,20,9\nS,a,30,9\nS,b,40,9\n"
    totals = "N,All,30,33\nS,All,70,77\nAll,a,40,44\nAll,b,60,66\nAll,All,100,110\n"
    score = get_score(run_score(f"region,sku,actual,forecast\n{leaves}{totals}", where=where))
    assert (score["series"], score["volume"], score["wape"]) == (expected_series, 100, 10)


def test_arithmetic_alone_gives_a_finding_and_no_exclusion():
    report = run_score("sku,actual,forecast\na,10,11\nb,20,23\nfruit,30,34\n")
    assert get_score(report)["series"] == 3
    assert "hidden-total" in get_finding_codes(report)


def test_ids_that_propose_no_parent_cause_no_comparison(monkeypatch):
    monkeypatch.delattr(SeriesValues, "compare_sums")
    rows = "S1,10,11\nS10,20,23\nA-1,30,31\nA-2,5,5\nball,7,7\nA/B,8,8\n"
    assert get_score(run_score(f"sku,actual,forecast\n{rows}"))["series"] == 6
