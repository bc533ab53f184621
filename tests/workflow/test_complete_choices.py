"""On generated tables that raise a question, the true reading is among the printed commands."""

import random
from datetime import date, timedelta

import polars as pl
import pytest
from helpers import get_score, run_score

import fcaudit
from fcaudit.workflow.hints import select_listed_trials
from fcaudit.workflow.option_trials import search_option_choices

PERIOD_COUNT = 30
NEUTRAL_NAMES = ["k", "rodada", "zz", "Lauf"]
SUBJECTS = ["margin", "rain", "visits", "output"]
WEEKS = [date(2026, 1, 5) + timedelta(weeks=index) for index in range(PERIOD_COUNT)]


def list_printed_options(table, **options):
    """Return the options that each command under the error of `table` adds to `options`."""
    with pytest.raises(fcaudit.InputError) as exception_info:
        run_score(table, **options)
    results = search_option_choices(exception_info.value, "score", [table], options)
    return [trial.overrides for trial in select_listed_trials(results.successes)]


def draw_values(generator, level):
    return pl.Series([round(level * generator.uniform(0.5, 1.5), 3) for _ in WEEKS])


def get_wapes(report):
    return {model: get_score(report, model)["wape"] for model in report["columns"]["models"]}


@pytest.mark.parametrize("has_actuals_file", [False, True])
@pytest.mark.parametrize("seed", range(2))
def test_every_role_of_a_repeating_column_is_printed(seed, has_actuals_file):
    generator = random.Random(seed)
    name, values = generator.choice(NEUTRAL_NAMES), range(1, generator.randint(3, 5))
    actuals = pl.DataFrame({"date": WEEKS, "actual": draw_values(generator, 100)})
    table = actuals.join(pl.DataFrame({name: values}), how="cross")
    table = table.with_columns(forecast=pl.col("actual") * (1 + pl.col(name) / 10))
    options = {}
    if has_actuals_file:
        actuals.write_csv("actuals.csv")
        table = table.drop("actual").with_columns(pl.format("m{}", name).alias(name))
        options = {"actuals_from": ["actuals.csv"]}
    table = table.select(generator.sample(table.columns, table.width))
    printed_options = list_printed_options(table, **options)
    errors = [10 * value for value in values]
    for option, expected_wapes in (("lag", [sum(errors) / len(errors)]), ("model", errors)):
        assert {option: name} in printed_options
        wapes = get_wapes(run_score(table, **options, **{option: name}))
        assert sorted(wapes.values()) == pytest.approx(expected_wapes)
    if not has_actuals_file:
        for choice in ({"sample": name}, {"id": [name]}):
            assert choice in printed_options
        (filtered_options,) = [choice for choice in printed_options if "where" in choice]
        assert get_score(run_score(table, **filtered_options))["wape"] == pytest.approx(10)


@pytest.mark.parametrize("seed", range(3))
def test_column_that_resolves_duplicates_precedes_a_merge(seed):
    generator = random.Random(seed)
    name = generator.choice(["season", "event", "promo"])
    table = pl.concat(
        pl.DataFrame(
            {name: year, "week": range(1, PERIOD_COUNT + 1), "actual": draw_values(generator, 100)}
        )
        for year in range(2022, generator.randint(2024, 2026))
    ).with_columns(forecast=1.1 * pl.col("actual"))
    first_options = list_printed_options(table)[0]
    assert first_options == {"date": f"{name}+week"}
    assert get_score(run_score(table, **first_options))["points"] == table.height


@pytest.mark.parametrize("seed", range(8))
def test_each_actual_is_printed_with_its_own_forecasts(seed):
    generator = random.Random(seed)
    methods = generator.sample(["elo", "nn", "xgb", "kestrel"], 4)
    columns, expected_readings = {"date": WEEKS}, []
    for index, subject in enumerate(generator.sample(SUBJECTS, 2)):
        actual_name = generator.choice(["actual_{}", "{}_real", "{}_observed"]).format(subject)
        columns[actual_name] = draw_values(generator, 10 * 20**index)
        wapes = {}
        for method in methods[2 * index : 2 * index + generator.randint(1, 2)]:
            name = generator.choice([f"{method}_pred", f"forecast_{subject}_{method}"])
            wapes[name] = generator.randint(5, 30)
            columns[name] = columns[actual_name] * (1 + wapes[name] / 100)
        expected_readings.append((actual_name, pytest.approx(wapes)))
    columns["Valor"] = columns[actual_name]
    columns["spot"] = draw_values(generator, 200)
    table = pl.DataFrame(columns).select(generator.sample(list(columns), len(columns)))
    reports = [run_score(table, **options) for options in list_printed_options(table)]
    readings = [(report["columns"]["actual"], get_wapes(report)) for report in reports]
    for expected_reading in expected_readings:
        assert expected_reading in readings
    assert all(0 < wape <= 300 for _, wapes in readings for wape in wapes.values())


def test_command_that_scores_few_rows_is_last():
    actuals = draw_values(random.Random(0), 100)
    table = pl.DataFrame({"date": WEEKS, "actual": actuals, "forecast": 1.1 * actuals})
    choices = [{"where": [f"date<{WEEKS[2]}"]}, {"where": [f"date>={WEEKS[2]}"]}]
    error = fcaudit.InputError("Ambiguous.", option_choices=choices)
    results = search_option_choices(error, "score", [table], {})
    assert [trial.overrides for trial in results.successes] == choices[::-1]


def test_minimum_and_maximum_are_no_quantiles():
    report = run_score("week,actual,q00,q10,q50,q90,q100\n1,100,50,80,110,130,190\n")
    assert get_score(report)["wape"] == pytest.approx(10)
    assert list(report["columns"]["quantiles"].values()) == [[0.1, 0.5, 0.9]]


def test_numbered_quantiles_offer_the_middle_one():
    forecasts = {f"q{index:02}": [90.0 + 10 * index] for index in range(5)}
    table = pl.DataFrame({"week": [1], "actual": [100], **forecasts})
    assert list_printed_options(table)[0] == {"forecast": ["q02"]}
    report = run_score(table, forecast="q02")
    assert get_score(report)["wape"] == pytest.approx(10)
    assert not report["columns"]["quantiles"]


def test_long_forecasts_match_actuals_with_a_column_per_series():
    pl.DataFrame({"week": [1, 2], "tea": [100, 200], "oil": [10, 20]}).write_csv("actuals.csv")
    table = "week,series,forecast\n1,tea,110\n2,tea,220\n1,oil,11\n2,oil,22\n"
    score = get_score(run_score(table, actuals_from="actuals.csv"))
    assert (score["points"], score["wape"]) == (4, pytest.approx(10))
