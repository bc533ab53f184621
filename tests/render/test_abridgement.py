"""The abridged terminal report, --full, --no-series and the layout of the help."""

import re
from pathlib import Path

import pytest
from helpers import EXAMPLE_PATH, REPOSITORY_ROOT

from fcaudit.render.views.abridgement import MAX_BODY_LINE_COUNT, abridge_view
from fcaudit.render.views.view import LabelledText, View

REVIEW_DIRECTORY = REPOSITORY_ROOT / "examples" / "review"


def test_example_review_fits_45_lines_and_full_adds_the_omitted_tables(cli, monkeypatch):
    monkeypatch.chdir(REVIEW_DIRECTORY)
    text = cli("review forecasts.csv").out
    assert len(text.splitlines()) <= 45
    assert text.splitlines()[-1].startswith("Add --full to see ")
    full_text = cli("review forecasts.csv --full").out
    assert "--full" not in full_text
    for title in ("Accuracy of planner at lag 3", "Overrides", "planner by volume band"):
        assert title in full_text and title not in text


@pytest.mark.parametrize(
    ("options", "expected_title"),
    [
        ("--by week", "new by week"),
        ("--top 30", "Fix first"),
        ("--stages current,planner,new --by category", "Gain of each stage, by category"),
        ("--stockout stockout --by week", "new by stockout"),
    ],
)
def test_requested_table_is_shown_at_any_length(cli, options, expected_title):
    assert expected_title in cli(f"score {EXAMPLE_PATH} --grain sku-week {options}").out


@pytest.mark.parametrize("warning_count", [0, 3, 21, 22, 60])
def test_every_warning_is_shown_or_counted(warning_count):
    warnings = [LabelledText("code", "text", "bad")] * warning_count
    view = View("title", [], [], [], [*warnings, LabelledText("code", "text")], [])
    abridged = abridge_view(view, lambda part: 2 * len(part.findings))
    match = re.search(r"(\d+) more warning", abridged.omission_notice or "")
    omitted_count = int(match[1]) if match else 0
    assert sum(item.tone == "bad" for item in abridged.findings) + omitted_count == warning_count
    assert 2 * len(abridged.findings) <= MAX_BODY_LINE_COUNT


def test_text_file_is_complete_and_full_can_be_a_setting(cli):
    command = f"score {EXAMPLE_PATH}"
    cli(f"{command} -o r.txt")
    assert "Fix first" in Path("r.txt").read_text()
    assert "Fix first" not in cli(command).out
    Path("fcaudit.toml").write_text("full = true")
    assert "Fix first" in cli(command).out
    Path("fcaudit.toml").write_text('full = "no"')
    assert "true or false" in cli(command).err


def test_no_series_removes_the_values_of_each_series_from_the_page(cli):
    rows = [
        f"p{index},2026-0{month},{7001 + 11 * index + month},7000"
        for index in range(3)
        for month in (1, 2)
    ]
    Path("t.csv").write_text("\n".join(["sku,month,actual,forecast", *rows]))
    assert '"kind":"series"' in cli("score t.csv --format html").out.replace('": "', '":"')
    result = cli("score t.csv --format html --no-series")
    assert result.status == 0
    assert '"kind":"series"' not in result.out.replace('": "', '":"')
    assert cli("score t.csv --no-series").status == 2


def test_help_groups_commands_and_lists_own_options_first(cli):
    text = cli("--help").out
    assert text.index("Measure and explain") < text.index(" review ") < text.index("Test a change")
    for command, own_flag in [("simulate", "--lead-time"), ("improve", "--adjusted")]:
        text = cli(f"{command} --help").out
        assert text.index(f"Options of {command}") < text.index(own_flag) < text.index("--grain")
