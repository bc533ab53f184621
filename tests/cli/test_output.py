"""Output files and standard output."""

import json
import os
import resource
import subprocess
from datetime import date
from pathlib import Path

import pytest
from helpers import (
    EXAMPLE_PATH,
    FCAUDIT_COMMAND,
    assert_reports_equal,
    validate_report,
    write_text_file,
)

CSV_TEXT = "sku,actual,f\np,4,5\n"


def test_multiple_outputs_write_each_file_and_print_nothing(cli):
    result = cli(
        f"score {write_text_file('t.csv', CSV_TEXT)} -o 'reports/{{date}}.json' -o r.md -o r.csv"
    )
    assert (result.status, result.out, result.err) == (0, "", "")
    validate_report(json.loads(Path(f"reports/{date.today()}.json").read_text()))
    assert Path("r.md").read_text().startswith("## t.csv")
    assert Path("r.csv").read_text().startswith("grain,model,")


def test_screen_with_output_file_prints_its_table_only_if_it_has_a_check(cli):
    release_path = EXAMPLE_PATH.with_name("release.csv")
    command = f"screen {release_path} --actuals-from {EXAMPLE_PATH} -o screen.json"
    assert cli(command).out == ""
    result = cli(f"{command} --check 'flagged_share<=0%'")
    assert result.status == 1
    assert "flagged_share<=0%" in result.out


@pytest.mark.parametrize(
    "option", ["-o t.csv", "-o ./link.csv", "--details t.csv", "--history h.csv -o h.csv"]
)
def test_output_path_equal_to_input_is_rejected(cli, option):
    write_text_file("h.csv", CSV_TEXT)
    os.symlink(write_text_file("t.csv", CSV_TEXT), "link.csv")
    assert "would overwrite" in cli(f"score t.csv {option}").err
    assert Path("t.csv").read_text() == Path("h.csv").read_text() == CSV_TEXT


def test_failed_run_modifies_no_output_file(cli):
    write_text_file("old.json", "old")
    write_text_file("blocked", "a file, where a directory is needed")
    assert cli(f"score {EXAMPLE_PATH} -o old.json -o blocked/r.md --details d.csv").status == 2
    assert (Path("old.json").read_text(), sorted(os.listdir())) == ("old", ["blocked", "old.json"])


def test_file_size_limit_preserves_existing_output():
    write_text_file("old.json", "old")
    process = subprocess.run(
        [*FCAUDIT_COMMAND, "score", EXAMPLE_PATH, "-o", "old.json"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000)),
        capture_output=True,
        text=True,
    )
    assert (process.returncode, "Cannot write old.json" in process.stderr) == (2, True)
    assert (Path("old.json").read_text(), os.listdir()) == ("old", ["old.json"])


def test_repeated_run_produces_equal_report(cli):
    first_report, second_report = (
        cli(f"score {EXAMPLE_PATH} --by category --format json").json for _ in range(2)
    )
    assert_reports_equal(first_report, second_report, first_report.keys() - {"generated_at"})


def test_closed_pipe_preserves_exit_code():
    read_fd, write_fd = os.pipe()
    os.close(read_fd)
    command = [*FCAUDIT_COMMAND, "gate", EXAMPLE_PATH, "--check", "wape<=1%"]
    process = subprocess.run(command, stdout=write_fd, stderr=subprocess.PIPE)
    os.close(write_fd)
    assert (process.returncode, process.stderr) == (1, b"")


def test_non_ascii_name_is_printed_as_utf8_under_cp1252():
    command = [*FCAUDIT_COMMAND, "score", write_text_file("t.csv", "actual,模型甲\n4,5\n")]
    assert "模型甲".encode() in subprocess.check_output(
        command, env=os.environ | {"PYTHONIOENCODING": "cp1252"}
    )
