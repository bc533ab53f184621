"""Tests that the example data is reproducible and that the example jobs run."""

import json
import os
import re
import runpy
import shutil
import subprocess
import time
from pathlib import Path
from xml.etree import ElementTree

import polars as pl
import pytest
import yaml
from helpers import EXAMPLE_PATH, REPOSITORY_ROOT, build_shell_environment, run_score
from polars.testing import assert_frame_equal
from prometheus_client.parser import text_string_to_metric_families

EXAMPLES_DIRECTORY = REPOSITORY_ROOT / "examples"
GITHUB_WORKFLOW_PATH = EXAMPLES_DIRECTORY / "github-workflow.yml"
MIN_VERSION_BY_ACTION = {"checkout": 7, "setup-python": 7, "upload-artifact": 7}


def run_job_commands(commands):
    """Run each of `commands` in a shell, except installs, and return the stdout of each."""
    os.symlink(EXAMPLES_DIRECTORY, "examples")
    environment = build_shell_environment() | {"GITHUB_STEP_SUMMARY": "summary.md"}
    return [
        subprocess.check_output(["sh", "-ec", command], env=environment, text=True)
        for command in commands
        if not command.startswith("pip install")
    ]


def test_sales_example_matches_its_script_and_has_a_rank_flip():
    script_globals = runpy.run_path(EXAMPLES_DIRECTORY / "make_sales.py")
    assert_frame_equal(script_globals["generate_sales_table"](), pl.read_parquet(EXAMPLE_PATH))
    release = script_globals["generate_release"](pl.read_parquet(EXAMPLE_PATH))
    assert (EXAMPLES_DIRECTORY / "release.csv").read_text() == release.write_csv()
    ranking = run_score(EXAMPLE_PATH)["grains"][0]["ranking"]
    assert (ranking["mape"][0], ranking["wape"][0]) == ("current", "new")


def test_github_workflow_writes_a_passing_summary():
    steps = yaml.safe_load(GITHUB_WORKFLOW_PATH.read_text())["jobs"]["gate"]["steps"]
    run_job_commands(step["run"] for step in steps if "run" in step)
    assert "PASSED: 7 checks" in Path("summary.md").read_text()


@pytest.mark.skipif(not shutil.which("actionlint"), reason="needs actionlint")
def test_github_workflow_passes_actionlint():
    result = subprocess.run(["actionlint", GITHUB_WORKFLOW_PATH], capture_output=True)
    assert (result.returncode, result.stdout) == (0, b"")


def test_github_workflow_uses_current_actions():
    actions = re.findall(r"uses: actions/(\S+)@v(\d+)", GITHUB_WORKFLOW_PATH.read_text())
    assert {name for name, _ in actions} == MIN_VERSION_BY_ACTION.keys()
    assert all(int(version) >= MIN_VERSION_BY_ACTION[name] for name, version in actions)


@pytest.mark.parametrize(
    ("wape_limit", "age_hours", "output_path", "expected_alerts"),
    [
        (99, 25, "nightly.prom", set()),
        (1, 0, "nightly.prom", {"ForecastGateFailed"}),
        (99, 27, "nightly.prom", {"ForecastAuditStopped"}),
        (99, 0, "weekly.prom", {"ForecastAuditMissing"}),
    ],
)
def test_alert_rules_match_the_samples_of_a_run(
    cli, wape_limit, age_hours, output_path, expected_alerts
):
    cli(f"gate {EXAMPLE_PATH} --check 'wape<={wape_limit}%' --output {output_path}")
    families = text_string_to_metric_families(Path(output_path).read_text())
    samples = [sample for family in families for sample in family.samples]
    page = (REPOSITORY_ROOT / "docs" / "reference" / "prometheus.md").read_text("utf-8")
    (group,) = yaml.safe_load(re.search(r"(?s)```yaml\n(.*?)```", page)[1])["groups"]
    # The comparisons are valid in both PromQL and Python. `absent` gets its selector as text.
    namespace = {sample.name: sample.value for sample in samples}
    selectors = {f'{sample.name}{{audit="{sample.labels["audit"]}"}}' for sample in samples}
    namespace["absent"] = lambda selector: selector not in selectors
    namespace["time"] = lambda: time.time() + 3600 * age_hours
    alerts = {
        rule["alert"]
        for rule in group["rules"]
        if eval(re.sub(r"absent\((.*)\)", r"absent('\1')", rule["expr"]), namespace)
    }
    assert alerts == expected_alerts


def test_gitlab_job_writes_json_and_junit_artifacts():
    job = yaml.safe_load((EXAMPLES_DIRECTORY / "gitlab-ci.yml").read_text())["forecast-gate"]
    run_job_commands(job["script"])
    assert json.loads(Path(job["artifacts"]["paths"][0]).read_text())["passed"] is True
    assert ElementTree.parse(job["artifacts"]["reports"]["junit"]).getroot().get("tests") == "7"


def test_crontab_scores_silently_and_prints_the_trend():
    lines = (EXAMPLES_DIRECTORY / "crontab").read_text().splitlines()
    # The first five fields of a crontab entry are its schedule.
    commands = [line.split(maxsplit=5)[5] for line in lines if not line.startswith("#")]
    score_output, trend_output = run_job_commands(commands)
    assert (score_output, trend_output.splitlines()[0]) == ("", "Trend over 1 report")


def test_planning_example_matches_its_script():
    script_globals = runpy.run_path(EXAMPLES_DIRECTORY / "make_planning.py")
    for path, table in script_globals["generate_planning_tables"]().items():
        assert (EXAMPLES_DIRECTORY / "planning" / path).read_text() == table.write_csv()
