"""Ids that two tables name or spell differently."""

import random

import pytest
from helpers import get_finding_codes, get_score, run_score, write_text_file

import fcaudit


def write_table(name, header, rows):
    """Write `rows` under `header` to the CSV file `name`, and return `name`."""
    return write_text_file(name, "\n".join([header, *(",".join(map(str, row)) for row in rows)]))


def write_site_tables(forecast_sites, actual_sites):
    """Return forecasts that are 20 off at each site, in opposite directions, and the actuals."""
    forecasts = [
        (sku, site, "2026-03", 100 + 20 * (-1) ** index)
        for sku in ("tea", "jam")
        for index, site in enumerate(forecast_sites)
    ]
    actuals = [(sku, site, "2026-03", 100) for sku in ("tea", "jam") for site in actual_sites]
    return (
        write_table("f.csv", "sku,store,month,forecast", forecasts),
        write_table("a.csv", "sku,site,month,actual", actuals),
    )


def capture_error(data, **options):
    """Return the InputError that scoring `data` with `options` raises."""
    with pytest.raises(fcaudit.InputError) as exception_info:
        run_score(data, **options)
    return exception_info.value


@pytest.mark.parametrize("seed", range(6))
def test_ids_with_equal_values_are_matched_under_any_name_and_spelling(seed):
    generator = random.Random(seed)
    sites = [f"Depot {letter}x" for letter in generator.sample("abcdefgh", generator.randint(2, 6))]
    respell = generator.choice([str, str.upper, lambda site: site.replace(" ", "")])
    actual_sites = generator.sample(list(map(respell, sites)), len(sites))
    forecasts, actuals = write_site_tables(sites, actual_sites)
    report = run_score(forecasts, actuals_from=actuals)
    assert get_score(report)["wape"] == pytest.approx(20)
    assert any("site in a.csv is matched with store" in note for note in report["conventions"])
    assert ("folded-ids" in get_finding_codes(report)) == (respell is not str)


def test_other_sites_are_not_summed_into_the_only_forecast_site():
    forecasts, actuals = write_site_tables(["Leeds"], ["Leeds", "York"])
    assert get_score(run_score(forecasts, actuals_from=actuals))["wape"] == pytest.approx(20)


@pytest.mark.parametrize(
    ("forecast_sites", "actual_sites"),
    [([1, 2], [1, 2]), ([1], [1, 2]), ([1, 2], [1, 2, 3]), (["Leeds", "York"], ["Leeds", "Hull"])],
)
def test_uncertain_match_suggests_rename(forecast_sites, actual_sites):
    forecasts, actuals = write_site_tables(forecast_sites, actual_sites)
    error = capture_error(forecasts, actuals_from=actuals)
    assert error.option_choices == [{"rename": ["site=store"]}]


def test_history_id_is_matched_by_values():
    _, history = write_site_tables([], ["Leeds", "York"])
    table = "sku,store,month,actual,forecast\ntea,Leeds,2026-04,90,95\ntea,York,2026-04,90,95\n"
    report = run_score(table, history=history, benchmark=["naive"])
    assert get_score(report, "naive")["mae"] == pytest.approx(10)


def test_attribute_key_under_another_name_suggests_rename():
    attributes = write_text_file("p.csv", "article,category\ntea,drinks\njam,food\n")
    table = "sku,month,actual,forecast\ntea,2026-04,90,95\njam,2026-04,80,95\n"
    error = capture_error(table, attributes=attributes, by=["category"])
    assert error.option_choices == [{"rename": ["article=sku"]}]


def test_ids_that_are_distinct_in_one_file_stay_distinct():
    actuals = write_text_file("a.csv", "sku,month,actual\nab,2026-01,10\nAB,2026-01,30\n")
    forecasts = "sku,month,forecast\nAB,2026-01,33\nab,2026-01,11\n"
    report = run_score(forecasts, actuals_from=actuals)
    assert get_score(report)["wape"] == pytest.approx(10)
    assert "folded-ids" not in get_finding_codes(report)
    error = capture_error("sku,month,forecast\nAb,2026-01,33\n", actuals_from=actuals)
    assert "'Ab' in table.csv could be any of 'AB', 'ab'" in error.problem
