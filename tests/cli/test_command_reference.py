"""The generated page docs/reference/commands.md."""

import re

from helpers import REPOSITORY_ROOT

from fcaudit.cli.app import list_command_names
from fcaudit.cli.command_reference import REFERENCE_PATH, format_command_reference
from fcaudit.settings.settings import ALL_OPTIONS


def test_committed_page_equals_generated_reference():
    page = (REPOSITORY_ROOT / REFERENCE_PATH).read_text("utf-8")
    assert page == format_command_reference(), "Run `python -m fcaudit.cli.command_reference`."


def test_reference_lists_each_command_and_option_once():
    reference = format_command_reference()
    assert re.findall(r"^### ([a-z]+)$", reference, re.MULTILINE) == list_command_names()
    option_tables = reference.split("\n## Options\n")[1]
    flags = re.findall(r"^\| `(--[a-z-]+)", option_tables, re.MULTILINE)
    assert sorted(flags) == sorted(spec.flag for spec in ALL_OPTIONS.values())
