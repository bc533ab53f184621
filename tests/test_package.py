"""The installed package works outside the source checkout."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import EXAMPLE_PATH, REPOSITORY_ROOT

from fcaudit.cli.app import list_command_names

PIP_COMMAND = [sys.executable, "-m", "pip", "--quiet"]
OFFLINE_OPTIONS = ["--no-deps", "--no-index", "--no-build-isolation"]
COMMAND_LINES = [
    "score forecasts.csv -o report.json",
    "gate forecasts.csv --check wape<=99% -o gate.xml",
    "review forecasts.csv -o review.xlsx",
    "simulate forecasts.csv --lead-time 1",
    *(f"{name} forecasts.csv" for name in ("explain", "improve", "incentive", "inspect")),
    "screen forecasts.csv --as-of 2026-11-30",
    "trend report.json",
    "init forecasts.csv --config new.toml --actuals-from sales.csv",
    "metrics",
    "schema",
]
GIT_CONFIG = {"user.name": "test", "user.email": "test@localhost", "commit.gpgsign": "false"}


def build_wheel():
    """Build a wheel from ./source and return its path."""
    command = [*PIP_COMMAND, "wheel", *OFFLINE_OPTIONS, "--wheel-dir", "wheels", "./source"]
    subprocess.run(command, check=True)
    return str(next(Path("wheels").iterdir()))


def create_git_repository():
    """Commit ./source to a new repository and return its URL for pip."""
    git_command = ["git", "-C", "source"]
    for key, value in GIT_CONFIG.items():
        git_command += ["-c", f"{key}={value}"]
    for arguments in (["init", "-q"], ["add", "."], ["commit", "-qm", "Source"]):
        subprocess.run([*git_command, *arguments], check=True)
    return "git+" + Path("source").resolve().as_uri()


def test_command_lines_cover_every_command():
    assert {line.split()[0] for line in COMMAND_LINES} == set(list_command_names())


@pytest.mark.parametrize(
    "create_requirement",
    [build_wheel, create_git_repository, lambda: "./source[html,cluster]"],
    ids=["wheel", "git", "directory"],
)
def test_installed_package_runs_every_command(create_requirement):
    shutil.copytree(
        REPOSITORY_ROOT / "src", "source/src", ignore=shutil.ignore_patterns("__pycache__")
    )
    for filename in ("pyproject.toml", "README.md"):
        shutil.copy(REPOSITORY_ROOT / filename, "source")
    requirement = create_requirement()
    subprocess.run(
        [*PIP_COMMAND, "install", *OFFLINE_OPTIONS, "--target", "site", requirement], check=True
    )
    environment = os.environ | {"PYTHONPATH": os.path.abspath("site")}

    import_command = [sys.executable, "-c", "import fcaudit; print(fcaudit.__file__)"]
    package_path = subprocess.check_output(import_command, env=environment, text=True)
    assert package_path.startswith(os.getcwd())

    score_options = ["--grain", "category-month", "--format", "html"]
    score_command = ["site/bin/fcaudit", "score", EXAMPLE_PATH, *score_options]
    assert "new is best" in subprocess.check_output(score_command, env=environment, text=True)

    if create_requirement is not build_wheel and create_requirement is not create_git_repository:
        return
    shutil.copytree(REPOSITORY_ROOT / "examples" / "review", "review")
    for arguments in COMMAND_LINES:
        command = [os.path.abspath("site/bin/fcaudit"), *arguments.split()]
        subprocess.run(command, env=environment, cwd="review", check=True)
