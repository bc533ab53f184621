"""Hypothesis profiles, and the fixtures that every test module shares."""

import json
import math
import shlex
from dataclasses import dataclass

import pytest
from hypothesis import HealthCheck, Phase, settings

from fcaudit.cli.main import run_command_line

pytest.register_assert_rewrite("helpers")

from helpers import validate_report  # noqa: E402

# Most examples are random seeds, which shrinking cannot simplify.
base_profile = settings(max_examples=15, derandomize=True, deadline=None, phases=[Phase.generate])
settings.register_profile("quick", base_profile, suppress_health_check=list(HealthCheck))
settings.register_profile("thorough", settings.get_profile("quick"), max_examples=300)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def _use_temporary_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def _keep_flags_in_errors(request, monkeypatch):
    """Most tests call the Python API for speed, and assert on the command line's error messages."""
    if request.path.name != "test_api.py":
        monkeypatch.setattr("fcaudit.api.errors.convert_flags", str)


@pytest.fixture(autouse=True)
def _disable_hint_timeout(monkeypatch):
    """The commands under an error must not depend on the load of the machine."""
    monkeypatch.setattr("fcaudit.workflow.option_trials.SEARCH_TIMEOUT_SECONDS", math.inf)


@dataclass
class CliResult:
    """The exit code (`status`), standard output (`out`) and standard error (`err`) of a run."""

    status: int
    out: str
    err: str

    @property
    def json(self):
        """Standard output as JSON. A report is validated against the report schema."""
        document = json.loads(self.out)
        return validate_report(document) if "scores" in document else document


@pytest.fixture
def cli(capsys):
    """Return a function that runs a command line in this process and returns a CliResult."""

    def invoke_cli(command_line):
        exit_code = run_command_line(shlex.split(command_line))
        captured = capsys.readouterr()
        return CliResult(status=exit_code, out=captured.out, err=captured.err)

    return invoke_cli
