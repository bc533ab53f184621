"""Tests that the commands in the manual run and print the output shown, and that links resolve."""

import os
import re
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
from helpers import REPOSITORY_ROOT, build_shell_environment

from fcaudit.rules.codes import FINDING_CODES
from fcaudit.settings.settings import OPTIONS

README_PATH = REPOSITORY_ROOT / "README.md"
DOCS_DIRECTORY = REPOSITORY_ROOT / "docs"
PAGE_PATHS = [README_PATH, *sorted(DOCS_DIRECTORY.rglob("*.md"))]
CODE_BLOCK_PATTERN = re.compile(r"^```(\w+) ?(.*?)\n(.*?)^```", re.DOTALL | re.MULTILINE)
LINK_PATTERN = re.compile(r"\]\(([^)#]*)#?([^)]*)\)")
HEADING_PATTERN = re.compile(r"^#+ (.*)$", re.MULTILINE)
# `.ci/run` runs the make targets, and test_package.py runs the installs.
SKIPPED_COMMAND_PATTERN = re.compile(r"^(make|pip install) .*\n", re.MULTILINE)
DOCUMENTED_SCHEDULER_PORT = "8786"


def format_page_id(page_path):
    return str(page_path.relative_to(REPOSITORY_ROOT))


def find_free_port():
    with socket.socket() as probe_socket:
        probe_socket.bind(("127.0.0.1", 0))
        return probe_socket.getsockname()[1]


def run_shell_script(script):
    """Run `script` in bash, kill its background jobs, and return its exit code and stdout."""
    script = script.replace(DOCUMENTED_SCHEDULER_PORT, str(find_free_port()))
    with open("output.log", "w+", encoding="utf-8") as log_file:
        process = subprocess.Popen(
            ["bash", "-ec", script + "\nexit $?"],
            stdout=log_file,
            env=build_shell_environment(),
            start_new_session=True,
        )
        try:
            exit_code = process.wait()
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
    return exit_code, Path("output.log").read_text("utf-8")


def assert_transcript_matches(transcript):
    """Run the `$` lines of `transcript` and compare stdout with the other lines.

    A line of `...` matches any output. The exit code must be 1 if `transcript` shows a failed gate.
    """
    script, expected_pattern = "", ""
    for line in transcript.splitlines(keepends=True):
        if line.startswith("$"):
            script += line.removeprefix("$ ")
        elif line == "...\n":
            expected_pattern += ".*"
        else:
            expected_pattern += re.escape(line)
    exit_code, output = run_shell_script(script)
    assert re.fullmatch(expected_pattern, output, re.DOTALL), output
    assert exit_code == (1 if "FAILED" in transcript else 0)


def list_heading_anchors(page_path):
    """Return the anchor that GitHub generates for each heading in `page_path`."""
    prose = CODE_BLOCK_PATTERN.sub("", page_path.read_text("utf-8"))
    return [
        re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")
        for heading in HEADING_PATTERN.findall(prose)
    ]


@pytest.mark.parametrize("page_path", PAGE_PATHS, ids=format_page_id)
def test_code_blocks_run_and_print_the_output_shown(page_path):
    os.symlink(REPOSITORY_ROOT / "examples", "examples")
    for language, file_name, content in CODE_BLOCK_PATTERN.findall(page_path.read_text("utf-8")):
        if language == "csv":
            Path(file_name).write_text(content)
        elif language == "python":
            subprocess.run([sys.executable, "-c", content], check=True)
        elif language == "sh":
            exit_code, _ = run_shell_script(SKIPPED_COMMAND_PATTERN.sub("", content))
            assert exit_code == 0, content
        elif language == "console":
            assert_transcript_matches(content)
        else:
            assert language in ("text", "yaml")


@pytest.mark.parametrize(
    "page_path", [*PAGE_PATHS, REPOSITORY_ROOT / "CHANGELOG.md"], ids=format_page_id
)
def test_links_point_to_existing_files_and_headings(page_path):
    for relative_path, anchor in LINK_PATTERN.findall(page_path.read_text("utf-8")):
        target_path = page_path.parent / relative_path if relative_path else page_path
        assert target_path.exists()
        if anchor:
            assert anchor in list_heading_anchors(target_path)


def test_readme_links_to_every_page():
    linked_paths = {path for path, _ in LINK_PATTERN.findall(README_PATH.read_text("utf-8"))}
    assert set(map(format_page_id, DOCS_DIRECTORY.rglob("*.md"))) - linked_paths == set()


def test_metric_reference_matches_metrics_command(cli):
    reference = (DOCS_DIRECTORY / "reference" / "metrics.md").read_text("utf-8")
    assert cli("metrics --format markdown").out in reference


def test_every_option_and_finding_is_described():
    # commands.md is generated from the options, so it would satisfy this test by itself.
    manual = "".join(path.read_text("utf-8") for path in PAGE_PATHS if path.name != "commands.md")
    expected_names = [
        *(option.flag for option in OPTIONS.values()),
        *(f"`{code}`" for code in FINDING_CODES),
    ]
    assert [name for name in expected_names if name not in manual] == []
