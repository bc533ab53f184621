"""Each output format escapes markup and control characters in user-supplied names."""

import csv
import io
from xml.etree import ElementTree

import polars as pl
import pytest
from markdown_it import MarkdownIt

import fcaudit

MARKUP_NAMES = [
    "a|b",
    "<b>x</b>&amp;",
    "=1+1",
    "[/b] [x](y)",
    "*c* `d` :100:",
    "@team #1",
    "_e_ \\",
]
CONTROL_CHARACTER_NAME = "f\x1b[31m\x00\u202eg"
DISPLAYED_NAMES = [*MARKUP_NAMES, "f\\x1b[31m\\x00\\u202eg"]


@pytest.fixture
def render_output(cli):
    """Write t.parquet with unsafe names, and return a function from a command to its stdout."""
    names = [*MARKUP_NAMES, CONTROL_CHARACTER_NAME]
    models = {name: [2 + index / 4] * len(names) for index, name in enumerate(names)}
    pl.DataFrame({"sku": names, "actual": 1, **models}).write_parquet("t.parquet")

    def run_command(command):
        outcome = cli(f"{command} t.parquet --by sku --top 9")
        assert outcome.status in (0, 1), outcome.err
        assert not set(outcome.out) & set("\x1b\x00\u202e")
        return outcome.out

    return run_command


def test_terminal_shows_escaped_names(render_output):
    text = render_output("score")
    assert all(name in text for name in DISPLAYED_NAMES)


def test_markdown_renders_names_as_literal_text(render_output):
    text = render_output("gate --check wape<=1% --format markdown")
    tokens = MarkdownIt("commonmark").enable("table").parse(text)
    inline_blocks = [token.children for token in tokens if token.children]
    assert {child.type for block in inline_blocks for child in block} <= {
        "text",
        "strong_open",
        "strong_close",
    }
    cells = {
        "".join(child.content for child in block).replace("\u2060", "") for block in inline_blocks
    }
    assert set(DISPLAYED_NAMES) <= cells


def test_junit_test_cases_contain_escaped_names(render_output):
    root = ElementTree.fromstring(render_output("gate --check wape<=1% --format junit").encode())
    cases = root.findall(".//testcase[failure]")
    assert [case.get("name").split(": wape")[0] for case in cases] == DISPLAYED_NAMES


def test_csv_prefixes_formulas_with_apostrophe(render_output):
    rows = list(csv.DictReader(io.StringIO(render_output("score --format csv --details d.csv"))))
    with open("d.csv", newline="", encoding="utf-8") as file:
        details = list(csv.DictReader(file))
    expected = {f"'{name}" if name[0] in "=@" else name for name in DISPLAYED_NAMES}
    assert {row["model"] for row in rows} == {row["sku"] for row in details} == expected


def test_json_preserves_names_unescaped(cli, render_output):
    assert cli("score t.parquet --format json").json["columns"]["models"] == [
        *MARKUP_NAMES,
        CONTROL_CHARACTER_NAME,
    ]


def test_notebook_cells_contain_escaped_names(render_output):
    _, tables = fcaudit.score("t.parquet")._repr_html_().rsplit("</iframe>", 1)
    root = ElementTree.fromstring(f"<div>{tables}")
    assert set(DISPLAYED_NAMES) <= {cell.text for cell in root.iter("td")}


def test_error_message_escapes_control_characters(cli):
    pl.DataFrame({"sku": [CONTROL_CHARACTER_NAME] * 2, "actual": 1, "f": 1}).write_parquet(
        "t.parquet"
    )
    assert DISPLAYED_NAMES[-1] in cli("score t.parquet").err
