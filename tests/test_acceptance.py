"""The acceptance cases in ../shared/cases, checked by that directory's run.py."""

import importlib.util
import json
import shlex
import subprocess
import tomllib
from types import SimpleNamespace

import pytest
from helpers import SHARED_DIRECTORY, requires_shared_cases, validate_report

CASES_DIRECTORY = SHARED_DIRECTORY / "cases"
# The files in cases/next whose features are implemented, such as "screen.toml".
IMPLEMENTED_NEXT_FILES = [
    "limits.toml",
    "schema.toml",
    "planning.toml",
    "inference.toml",
    "screen.toml",
    "improve.toml",
    "simulate.toml",
    "reporting.toml",
    "sources.toml",
]
# The expected values of this case come from pandas, whose rounding errors break a few exact ties.
TOLERANCE_BY_CASE_NAME = {"real: VN1's win rates, as fev defines them": 0.005}


def load_cases():
    """Return the cases of cases/*.toml and IMPLEMENTED_NEXT_FILES, or none without ../shared."""
    if not CASES_DIRECTORY.is_dir():
        return []
    paths = sorted(CASES_DIRECTORY.glob("*.toml"))
    paths += [CASES_DIRECTORY / "next" / name for name in IMPLEMENTED_NEXT_FILES]
    return [case for path in paths for case in tomllib.loads(path.read_text("utf-8"))["case"]]


def import_case_checker():
    """Return a new instance of the module cases/run.py."""
    spec = importlib.util.spec_from_file_location("cases", CASES_DIRECTORY / "run.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@requires_shared_cases
@pytest.mark.parametrize("case", load_cases(), ids=lambda case: case["name"])
def test_case_produces_expected_output(cli, case, monkeypatch):
    def run_in_process(arguments, cwd, **options):
        """Replace `subprocess.run`, to run fcaudit without the cost of a new process."""
        if arguments[0] != "fcaudit":
            return subprocess.run(arguments, cwd=cwd, **options)
        monkeypatch.chdir(cwd)
        result = cli(shlex.join(arguments[1:]))
        if result.out.startswith("{") and "scores" in json.loads(result.out):
            validate_report(json.loads(result.out))
        return SimpleNamespace(returncode=result.status, stdout=result.out, stderr=result.err)

    case_checker = import_case_checker()
    case_checker.subprocess = SimpleNamespace(run=run_in_process)
    if case["name"] in TOLERANCE_BY_CASE_NAME:
        case = case | {"tolerance": TOLERANCE_BY_CASE_NAME[case["name"]]}
    assert list(case_checker.faults(case, ["fcaudit"])) == []
