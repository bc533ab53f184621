"""Settings files."""

from pathlib import Path

import pytest
from helpers import get_score, write_text_file

CSV_TEXT = "sku,week,actual,f\np,1,4,5\nq,1,6,5\n"


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("fcaudit.toml", 'grain = "total-week"'),
        ("pyproject.toml", '[tool.fcaudit]\ngrain = ["total-week"]'),
    ],
)
def test_discovered_file_is_reported_and_overridden_by_command_line(cli, name, text):
    write_text_file(name, text)
    report = cli(f"score {write_text_file('t.csv', CSV_TEXT)} --format json").json
    assert (get_score(report)["wape"], report["settings"]["config"]) == (0, name)
    assert get_score(cli("score t.csv --grain sku-week --format json").json)["wape"] == 20


def test_relative_paths_resolve_against_settings_file(cli):
    write_text_file("job/actuals.csv", "sku,actual\np,4\n")
    write_text_file("job/settings.toml", 'actuals-from = "actuals.csv"\noutput = "out.json"')
    write_text_file("t.csv", "sku,f\np,5\n")
    assert cli("score t.csv --config job/settings.toml").status == 0
    assert Path("job/out.json").exists()


def test_options_of_other_commands_are_ignored(cli):
    write_text_file(
        "fcaudit.toml", 'check = ["wape<=10%"]\nfail-on = ["biased"]\noutput = "saved.json"'
    )
    write_text_file("t.csv", CSV_TEXT)
    command_lines = [
        "score t.csv",
        "gate t.csv",
        "incentive t.csv",
        "inspect t.csv",
        "trend saved.json",
    ]
    assert [cli(line).status for line in command_lines] == [0, 1, 0, 0, 0]


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("grian = 'x'", "Did you mean 'grain'"),
        ("grain = ", "TOML"),
        ("top = true", "--top"),
        ("output = 3", "path"),
        ("output = [['a']]", "path"),
    ],
)
def test_invalid_settings_file_exits_2_with_message(cli, text, expected_message):
    write_text_file("fcaudit.toml", text)
    result = cli(f"score {write_text_file('t.csv', CSV_TEXT)}")
    assert (result.status, expected_message in result.err) == (2, True)
