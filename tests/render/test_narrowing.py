"""The figures that the page embeds for a group and a window equal the command's with --where."""

import json
import random

import polars as pl
import pytest
from pages import decode_series_table, render_page, write_table_with_partial_group

MONTHS = [f"2026-{month:02}" for month in range(1, 7)]
DESKS = ("north", "south", "west")
FIRST_MONTH_BY_WINDOW = {"all": MONTHS[0], "latest": MONTHS[-1], "last_3": MONTHS[-3]}


def write_table_with_gaps(seed):
    """Write t.csv, in which each model has a random start and rate of gaps at each desk."""
    generator = random.Random(seed)
    rows = []
    for desk in DESKS:
        gap_rates = [generator.choice([0, 0, 0.1, 0.5]) for _ in range(2)]
        start = generator.choice([0, 0, 0, 2])
        for index in range(4):
            for month_index, month in enumerate(MONTHS):
                forecasts = [
                    None
                    if month_index < start or generator.random() < rate
                    else generator.randint(50, 150)
                    for rate in gap_rates
                ]
                rows.append((f"{desk}{index}", desk, month, generator.randint(50, 150), *forecasts))
    columns = ["sku", "desk", "month", "actual", "oak_forecast", "elm_forecast"]
    pl.DataFrame(rows, columns, orient="row").write_csv("t.csv")


def list_embedded_wapes(data, table, window, index):
    """Return the WAPE by model of the entry at `index` of `table`, in `window`."""
    sums = table["window_sums"][window]
    models = [model["name"] for model in data["grains"][0]["models"]]
    errors = zip(models, sums["absolute_errors"], strict=True)
    return {model: 100 * values[index] / sums["volumes"][index] for model, values in errors}


@pytest.mark.parametrize(
    "options", ["", "--missing-forecast zero", "--missing-forecast drop", "--grain desk-month"]
)
def test_offered_figures_equal_command_with_where(cli, options):
    equal_count = 0
    for seed in range(2):
        write_table_with_gaps(seed)
        command = f"score t.csv {options}"
        _, data = render_page(cli, command)
        table = decode_series_table(data, "desk" if "grain" not in options else "total")
        for index, name in enumerate(table["names"]):
            for window, first_month in FIRST_MONTH_BY_WINDOW.items():
                if not table["window_sums"][window]["volumes"][index]:
                    continue
                if index in table["filter_conflicts"].get(window, []):
                    continue
                filters = f"--where month>={first_month}"
                if name in DESKS:
                    filters += f" --where desk={name}"
                scores = json.loads(cli(f"{command} {filters} --format json").out)["scores"]
                expected = {score["model"]: score["wape"] for score in scores if not score["slice"]}
                actual = list_embedded_wapes(data, table, window, index)
                assert actual == pytest.approx(expected), (seed, name, window)
                equal_count += 1
    assert equal_count >= 6


@pytest.mark.parametrize(
    ("command", "expected_conflicts"),
    [
        ("score t.csv", {"all": [1], "last_3": [1], "year_to_date": [1]}),
        ("score t.csv --missing-forecast drop", {}),
        ("review t.csv --stages oak,elm", {}),
        (
            "review t.csv --candidate oak",
            {"all": [1], "latest": [1], "last_3": [1], "year_to_date": [1]},
        ),
    ],
)
def test_only_the_group_with_a_partial_model_is_withheld(cli, command, expected_conflicts):
    write_table_with_partial_group()
    _, data = render_page(cli, command)
    assert decode_series_table(data, "desk")["filter_conflicts"] == expected_conflicts


@pytest.mark.parametrize(("last_month", "expected_indices"), [("2026-05", [1]), ("2026-03", None)])
def test_group_whose_actuals_end_inside_a_quarter_is_withheld(cli, last_month, expected_indices):
    rows = [
        (f"{desk}{index}", desk, month, 100 + index, 110)
        for desk in DESKS
        for index in range(2)
        for month in MONTHS
        if desk != "south" or month <= last_month
    ]
    pl.DataFrame(rows, ["sku", "desk", "month", "actual", "f"], orient="row").write_csv("t.csv")
    _, data = render_page(cli, "score t.csv --grain sku-quarter --by desk")
    assert decode_series_table(data, "desk")["filter_conflicts"].get("all") == expected_indices
