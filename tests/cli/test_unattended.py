"""Scheduled runs: signals, full disks, closed streams, threads, and formats for monitoring."""

import csv
import os
import shlex
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from helpers import (
    EXAMPLE_PATH,
    FCAUDIT_COMMAND,
    get_score,
    make_sales_table,
    run_score,
    write_text_file,
)
from prometheus_client.parser import text_string_to_metric_families

PASSING_GATE = f"gate {EXAMPLE_PATH} --check 'wape<=99%'"
FAILING_GATE = f"gate {EXAMPLE_PATH} --check 'wape<=1%'"


def run_shell(command_line):
    command = command_line.replace("fcaudit", shlex.join(FCAUDIT_COMMAND))
    return subprocess.run(["bash", "-c", command], capture_output=True, text=True)


def start_blocked_run(ignored_signals):
    """Return a process that has copied part of its standard input and is blocked on the rest."""

    def set_signal_handlers():
        for signal_number in (signal.SIGINT, signal.SIGHUP):
            handler = signal.SIG_IGN if signal_number in ignored_signals else signal.SIG_DFL
            signal.signal(signal_number, handler)

    write_text_file("report.json", "old")
    process = subprocess.Popen(
        [*FCAUDIT_COMMAND, "score", "-", "--scratch", ".", "-o", "report.json"],
        stdin=subprocess.PIPE,
        preexec_fn=set_signal_handlers,
    )
    process.stdin.write(b"actual,f\n1,2\n")
    process.stdin.flush()
    while not list(Path().glob("fcaudit-*/*")):
        time.sleep(0.02)
    return process


@pytest.mark.parametrize("signal_number", [signal.SIGTERM, signal.SIGHUP])
def test_signal_stops_background_job_and_removes_scratch_files(signal_number):
    with start_blocked_run([signal.SIGINT]) as process:
        process.send_signal(signal_number)
        assert process.wait(20) == 130
    assert (os.listdir(), Path("report.json").read_text()) == (["report.json"], "old")


def test_ignored_sighup_does_not_stop_run():
    with start_blocked_run([signal.SIGHUP]) as process:
        process.send_signal(signal.SIGHUP)
    assert (process.returncode, Path("report.json").read_text()[0]) == (0, "{")


@pytest.mark.parametrize("redirection", ["> /dev/full 2>&1", ">&- 2>&-"])
@pytest.mark.parametrize(
    ("command_line", "expected_exit_code"),
    [
        (f"{PASSING_GATE} -o r.json", 0),
        (f"{FAILING_GATE} -o r.json", 1),
        (f"score {EXAMPLE_PATH} --format json", 2),
        ("score missing.csv", 2),
        ("--help", 2),
    ],
    ids=["passed", "failed", "no report", "no input", "help"],
)
def test_unwritable_streams_preserve_exit_code(command_line, expected_exit_code, redirection):
    assert run_shell(f"fcaudit {command_line} {redirection}").returncode == expected_exit_code


@pytest.mark.parametrize(
    ("command_line", "expected_message"),
    [
        (f"{EXAMPLE_PATH} --details d.parquet", "Cannot write d.parquet: File too large"),
        (f"{EXAMPLE_PATH} --points p.csv", "Cannot write p.csv: File too large"),
        (f"{EXAMPLE_PATH} -o r.xlsx", "File too large"),
        (f"- --scratch . < {EXAMPLE_PATH}", "scratch directory: File too large"),
    ],
    ids=["details", "points", "workbook", "scratch"],
)
def test_file_size_limit_exits_2_and_leaves_no_file(command_line, expected_message):
    process = run_shell(f"ulimit -f 4; fcaudit score {command_line}")
    assert (process.returncode, expected_message in process.stderr, os.listdir()) == (
        2,
        True,
        [],
    ), process.stderr


def test_full_disk_error_names_output_file(cli):
    os.symlink("/dev/full", "d.parquet")
    assert (
        "Cannot write d.parquet: No space" in cli(f"score {EXAMPLE_PATH} --details d.parquet").err
    )


def test_concurrent_runs_preserve_process_state():
    make_sales_table(1, sku_count=8).write_csv("t.csv")
    initial_state = dict(os.environ), csv.field_size_limit()
    with ThreadPoolExecutor(4) as pool:
        wapes = {get_score(report)["wape"] for report in pool.map(run_score, ["t.csv"] * 12)}
    assert (len(wapes), dict(os.environ), csv.field_size_limit()) == (1, *initial_state)


@pytest.mark.parametrize("name", ["report.jsn", "report", "hdfs://plans/report.json"])
def test_unsupported_output_path_is_rejected(cli, name):
    assert (cli(f"score {EXAMPLE_PATH} -o {name}").status, os.listdir()) == (2, [])


def parse_samples(text):
    """Return the Prometheus samples in `text` by name and label values, without `audit`."""
    samples = [
        sample for family in text_string_to_metric_families(text) for sample in family.samples
    ]
    assert all(sample.labels.pop("audit") for sample in samples)
    values = {(sample.name, *sorted(sample.labels.values())): sample.value for sample in samples}
    assert len(values) == len(samples)
    return values


def test_prometheus_output_has_unique_escaped_samples(cli):
    write_text_file("t.csv", 'sku,actual,"a""\\b",m_q10,m_q90\nx,10,12,5,20\ny,30,20,5,20\n')
    assert (
        cli("gate t.csv --forecast 'a\"\\b' --check wape<=1% --check wape<=1% -o m.prom").status
        == 1
    )
    samples = parse_samples(Path("m.prom").read_text())
    assert samples["fcaudit_wape_percent", 'a"\\b', "sku"] == 30
    assert (samples["fcaudit_gate_passed",], samples["fcaudit_rows_scored",]) == (0, 2)
    all_metrics_text = cli("score t.csv --metric all --format prometheus").out
    assert (
        parse_samples(all_metrics_text)["fcaudit_interval_coverage_percent", "80", "m", "sku"] == 50
    )


def list_label_values(path, name):
    families = text_string_to_metric_families(Path(path).read_text())
    return {sample.labels[name] for family in families for sample in family.samples}


def test_every_prometheus_sample_has_the_common_labels(cli):
    write_text_file("t.csv", "sku,actual,forecast\nx,10,12\n")
    assert cli("score t.csv -o r/daily.prom -o weekly.prom --label 'team=a,\"b=c'").status == 0
    assert list_label_values("r/daily.prom", "audit") == {"daily"}
    assert list_label_values("weekly.prom", "audit") == {"weekly"}
    assert list_label_values("weekly.prom", "team") == {'a,"b=c'}
    assert 'fcaudit_rows_read{audit="t.csv"} 1' in cli("score t.csv --format prometheus").out
    write_text_file("fcaudit.toml", 'label = ["audit=north"]')
    assert cli("score t.csv -o weekly.prom").status == 0
    assert list_label_values("weekly.prom", "audit") == {"north"}


@pytest.mark.parametrize("label", ["model=a", "1st=a", "__name__=a", "team", "a=1 --label a=2"])
def test_invalid_prometheus_label_is_rejected(cli, label):
    result = cli(f"score {EXAMPLE_PATH} -o m.prom --label {label}")
    assert (result.status, "--label '" in result.err, os.listdir()) == (2, True, [])


def test_label_requires_a_prometheus_output(cli):
    assert "applies only to" in cli(f"score {EXAMPLE_PATH} --label team=a").err


def test_prometheus_output_is_limited_to_50_models(cli):
    models = [f"m{n}" for n in range(60)]
    rows = [f"s{n},{n + 1}," + ",".join(str(n + k + 0.5) for k in range(60)) for n in range(40)]
    write_text_file("t.csv", "\n".join([f"sku,actual,{','.join(models)}", *rows]))
    forecast_options = " ".join(f"--forecast {model}" for model in models)
    samples = parse_samples(cli(f"score t.csv {forecast_options} --by sku --format prometheus").out)
    assert sum(key[0] == "fcaudit_wape_percent" for key in samples) == 50
    assert samples["fcaudit_models_left_out",] == 10


def test_prometheus_trend_reports_latest_value(cli):
    for month in (1, 2):
        cli(f"score {EXAMPLE_PATH} -g sku-week --where week=2026-0{month} -o r/{month}.json")
    samples = parse_samples(cli("trend r --format prometheus").out)
    latest_score = get_score(run_score(EXAMPLE_PATH, grain="sku-week", where="week=2026-02"), "new")
    assert samples["fcaudit_trend_wape_percent", "new", "sku-week"] == latest_score["wape"]


def test_summary_is_short_and_escapes_mentions(cli):
    lines = cli(f"{FAILING_GATE} --format summary").out.splitlines()
    assert (lines[1], len(lines) <= 9) == ("FAILED: 3 of 9 checks.", True)
    write_text_file("t.csv", "actual,<!channel> @here [a](b)\n10,12\n")
    text = cli("score t.csv --format summary").out
    assert "WAPE 20.0%" in text
    assert not any(markup in text for markup in ("<!", "@here", "]("))
