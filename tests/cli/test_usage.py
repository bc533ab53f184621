"""Help, usage errors, shell completion, and the modules imported at start-up."""

import os
import re
import subprocess
import sys

import pytest
from helpers import EXAMPLE_PATH, FCAUDIT_COMMAND

import fcaudit
from fcaudit.cli import shared_options
from fcaudit.cli.app import list_command_names


def get_imported_packages(*arguments):
    """Return the top-level packages that a run with `arguments` imports."""
    command = [sys.executable, "-X", "importtime", *FCAUDIT_COMMAND[1:], *arguments]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    return {line.split("|")[-1].strip().split(".")[0] for line in log.splitlines()}


def test_help_does_not_import_polars():
    assert "polars" not in get_imported_packages("--help") | get_imported_packages(
        "score", "--help"
    )


def test_basic_audit_imports_no_optional_package():
    packages = get_imported_packages("score", str(EXAMPLE_PATH))
    assert "polars" in packages
    assert not packages & {"pyarrow", "distributed", "dask", "numpy", "jinja2"}


@pytest.mark.parametrize("name", list_command_names())
def test_command_help_has_examples(cli, name):
    assert f"fcaudit {name}" in cli(f"{name} --help").out.split("Examples:")[1]


def test_version_option_prints_version(cli):
    assert cli("--version").out == f"fcaudit {fcaudit.__version__}\n"


@pytest.mark.parametrize(
    ("command_line", "expected_message"),
    [
        ("scor x", "score"),
        ("score x --grian y", "--grain"),
        ("score", "No table"),
        ("score x --top", "--top"),
    ],
)
def test_invalid_usage_exits_2_with_message(cli, command_line, expected_message):
    result = cli(command_line)
    assert (result.status, result.out, expected_message in result.err) == (2, "", True)


@pytest.mark.parametrize(
    ("command_line", "expected_completion"),
    [("sc", "score"), ("score --gr", "--grain"), ("score --average s", "series")],
)
def test_shell_completion_offers_match(command_line, expected_completion):
    completion_variables = {
        "_FCAUDIT_COMPLETE": "complete_bash",
        "COMP_WORDS": f"fcaudit {command_line}",
        "COMP_CWORD": str(len(command_line.split())),
    }
    assert (
        expected_completion
        in subprocess.check_output(
            FCAUDIT_COMMAND, env=os.environ | completion_variables, text=True
        ).split()
    )


@pytest.mark.parametrize("name", ["", *list_command_names()])
def test_help_shows_no_python_type(cli, name):
    help_text = cli(f"{name} --help").out
    assert "--help" in help_text
    assert not re.search(r"<(bool|list|str)", help_text)


@pytest.mark.parametrize(
    ("command_line", "program"),
    [("score --top", "fcaudit score"), ("score x --check y", "fcaudit score"), ("scor", "fcaudit")],
)
def test_usage_error_names_help_command(cli, command_line, program):
    assert cli(command_line).err.endswith(f"See `{program} --help`.\n")


def test_run_builds_options_of_its_command_only(cli, monkeypatch):
    built_names = []
    build_option = shared_options._build_typer_option

    def record_option(spec, panel):
        built_names.append(spec.name)
        return build_option(spec, panel)

    monkeypatch.setattr(shared_options, "_build_typer_option", record_option)
    assert (cli("metrics").status, built_names) == (0, ["format"])
