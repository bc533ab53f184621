"""The `inspect` command."""

from helpers import write_text_file

import fcaudit


def test_valid_file_gives_counts_columns_and_grains():
    table = "sku,week,actual,f,price\np,2026-01-05,0,1,2\np,2026-01-19,3,1,2\nq,2026-01-12,3,1,2\n"
    inspection = fcaudit.inspect(write_text_file("t.csv", table))
    assert inspection.counts.items() >= {"series": 2, "zero_actuals": 1, "gaps": 1}.items()
    assert (inspection.columns.ignored, inspection.span.period, inspection.problems) == (
        ["price"],
        "week",
        [],
    )
    assert {"sku-week", "total-month"} <= set(inspection.grains)


def test_invalid_file_gives_a_suggested_command_that_succeeds(cli):
    write_text_file(
        "my file.csv", "sku;date;actual;f\nCafé;01/02/2026;4;5\nCafé;01/02/2026;4;5\n", "cp1252"
    )
    inspection = cli("inspect 'my file.csv' --format json").json
    assert len(inspection["problems"]) == 3
    assert cli(inspection["command"].removeprefix("fcaudit ")).status == 0


def test_columns_are_listed_if_no_role_is_detected(cli):
    write_text_file("t.csv", "thing,alpha,beta\np,1,2\n")
    text = cli("inspect t.csv").out
    assert "--actual" in text
    assert "alpha" in text.split("Columns")[-1]
