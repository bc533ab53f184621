"""`fcaudit init` saves a reading, which gives the same scores without any option."""

import os
import pty
import signal
import subprocess
import tomllib
from contextlib import suppress
from pathlib import Path

import pytest
from helpers import FCAUDIT_COMMAND, get_score, write_text_file

from fcaudit.settings.config_editor import ConfigEntry
from fcaudit.workflow import initialization

PLAIN_CSV = "sku,month,actual,forecast\na,2026-01,100,110\na,2026-02,200,180\n"
FORECASTS_CSV = "sku,month,forecast\na,2026-01,110\na,2026-02,180\n"
SALES_CSV = "sku,month,units\na,2026-01,100\na,2026-02,200\n"
AMBIGUOUS_CSV = (
    "sku,date,actual,forecast\na,01/02/2026,100,110\na,01/02/2026,100,110\na,01/03/2026,200,180\n"
)
# By case name: the content of t.csv, the options, and the expected keys. The WAPE is 10%.
LAYOUT_CASES = {
    "one column per model": (
        PLAIN_CSV,
        "",
        {"actual": "actual", "forecast": ["forecast"], "date": "month", "id": ["sku"]},
    ),
    "named roles": (
        "month,left,right\n2026-01,100,110\n2026-02,200,180\n",
        "--actual left --forecast right",
        {"actual": "left", "forecast": ["right"], "date": "month"},
    ),
    "long": (
        "sku,month,model,actual,value\na,2026-01,x,100,110\na,2026-01,y,100,90\n",
        "",
        {"forecast": ["value"], "model": "model"},
    ),
    "key figures": (
        "sku,month,key figure,quantity\na,2026-01,Actual,100\na,2026-01,Forecast,110\n",
        "",
        {"actual": "Actual", "model": "key figure"},
    ),
    "periods as columns": (
        "sku,measure,2026-01,2026-02\na,Actual,100,200\na,Forecast,110,180\n",
        "",
        {"id": ["sku"], "model": "measure"},
    ),
    "split period": (
        "sku,year,month,actual,forecast\na,2025,12,100,110\na,2026,1,200,180\n",
        "",
        {"date": "year+month"},
    ),
    "origins": (
        "origin,month,actual,forecast\n2026-01,2026-03,100,110\n2026-02,2026-03,100,90\n",
        "",
        {"origin": "origin"},
    ),
    "constant lag": (PLAIN_CSV, "--lag 2", {"lag": "2"}),
    "quantile columns": (
        "month,actual,ets,ets_q10,ets_q90\n2026-01,100,110,80,130\n",
        "",
        {"forecast": ["ets"]},
    ),
    "bare quantiles": ("month,actual,p10,p50,p90\n2026-01,100,80,110,130\n", "", {}),
    "quantile rows": (
        "month,quantile,actual,forecast\n2026-01,0.5,100,110\n2026-01,0.9,100,130\n",
        "",
        {"quantile": "quantile"},
    ),
    "sample rows": (
        "month,path,actual,forecast\n2026-01,0,100,100\n2026-01,1,100,120\n",
        "--sample path",
        {"sample": "path"},
    ),
    "actuals table": (
        FORECASTS_CSV,
        "--actuals-from sales.csv",
        {"actual": "units", "actuals-from": ["sales.csv"]},
    ),
}


def load_config(path="fcaudit.toml"):
    return tomllib.loads(Path(path).read_text("utf-8"))


def run_on_terminal(arguments, answers):
    """Run fcaudit on a pseudo-terminal, type `answers`, and return the exit code and the output."""
    primary_fd, secondary_fd = pty.openpty()
    process = subprocess.Popen(
        [*FCAUDIT_COMMAND, *arguments], stdin=secondary_fd, stdout=secondary_fd, stderr=secondary_fd
    )
    os.close(secondary_fd)
    output = b""
    answer_count = 0
    with suppress(OSError):
        while chunk := os.read(primary_fd, 4096):
            output += chunk
            if output.count(b"to quit: ") > answer_count:
                os.write(primary_fd, f"{answers[answer_count]}\n".encode())
                answer_count += 1
    os.close(primary_fd)
    assert answer_count == len(answers), output
    return process.wait(), output.decode()


@pytest.mark.parametrize("case", LAYOUT_CASES)
def test_saved_reading_gives_same_scores_without_options(cli, case):
    text, options, expected_keys = LAYOUT_CASES[case]
    write_text_file("t.csv", text)
    write_text_file("sales.csv", SALES_CSV)
    expected_scores = cli(f"score t.csv {options} --format json").json["scores"]
    result = cli(f"init t.csv {options}")
    assert result.status == 0, result.err
    config = load_config()
    assert config == config | expected_keys | {"inference": "off"}
    assert all(" # " in line for line in Path("fcaudit.toml").read_text().splitlines())
    scores = cli("score t.csv --format json").json["scores"]
    assert (scores, scores[0]["wape"]) == (expected_scores, pytest.approx(10))
    assert "already holds" in cli(f"init t.csv {options}").out


def test_existing_keys_and_comments_are_preserved(cli):
    write_text_file("t.csv", PLAIN_CSV)
    existing_text = "# Monthly run\r\ntop = 3   # enough\r\nactual = 'ACTUAL'\r\n"
    Path("fcaudit.toml").write_bytes(existing_text.encode())
    assert cli("init t.csv").status == 0
    assert Path("fcaudit.toml").read_bytes().startswith(existing_text.encode())
    assert load_config()["id"] == ["sku"]


def test_existing_key_is_not_replaced_without_terminal(cli):
    write_text_file("t.csv", PLAIN_CSV)
    write_text_file("fcaudit.toml", 'duplicates = "sum"\n')
    result = cli("init t.csv --duplicates last")
    assert (result.status, "sets --duplicates sum" in result.err) == (2, True)
    assert load_config() == {"duplicates": "sum"}


def test_settings_in_pyproject_are_extended_in_place(cli):
    write_text_file("t.csv", PLAIN_CSV)
    write_text_file("pyproject.toml", "[tool.fcaudit]\ntop = 3\n\n[tool.other]\nid = 1\n")
    assert cli("init t.csv").status == 0
    tools = load_config("pyproject.toml")["tool"]
    assert (tools["fcaudit"]["top"], tools["fcaudit"]["id"]) == (3, ["sku"])
    assert (tools["other"], os.path.exists("fcaudit.toml")) == ({"id": 1}, False)


def test_paths_are_relative_to_settings_file(cli):
    write_text_file("t.csv", FORECASTS_CSV)
    write_text_file("sales.csv", SALES_CSV)
    os.mkdir("conf")
    result = cli("init t.csv --actuals-from sales.csv --config conf/a.toml")
    assert "Next: fcaudit score t.csv --config conf/a.toml" in result.out
    assert load_config("conf/a.toml")["actuals-from"] == ["../sales.csv"]


def test_column_names_stay_text(cli):
    name = 'sku "x"\ntop = 1 # \\ \x1b[2J'
    quoted_name = name.replace('"', '""')
    write_text_file("t.csv", PLAIN_CSV.replace("sku", f'"{quoted_name}"') + "b,2026-01,5,6\n")
    result = cli("init t.csv")
    assert (result.status, "\x1b" in result.out) == (0, False), result.err
    assert (len(load_config()["id"]), "top" in load_config()) == (1, False)


def test_settings_that_change_reading_are_not_written(cli, monkeypatch):
    write_text_file("t.csv", PLAIN_CSV)
    entries = {"where": ConfigEntry(["month=2026-01"], "a filter")}
    monkeypatch.setattr(initialization, "build_config_entries", lambda *_: entries)
    result = cli("init t.csv")
    assert (result.status, os.listdir()) == (2, ["t.csv"])
    assert "scorable rows would be 1, not 2" in result.err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "No table"),
        ("-", "standard input"),
        ("t.csv --config t.csv", "Cannot read the settings file"),
        ("t.csv --config absent/a.toml", "does not exist"),
    ],
)
def test_invalid_arguments_write_nothing(cli, arguments, message):
    write_text_file("t.csv", PLAIN_CSV)
    result = cli(f"init {arguments}")
    assert (result.status, message in result.err, os.listdir()) == (2, True, ["t.csv"])


def test_ambiguous_input_without_terminal_prints_commands(cli):
    write_text_file("t.csv", AMBIGUOUS_CSV)
    result = cli("init t.csv")
    assert (result.status, result.out, os.listdir()) == (2, "", ["t.csv"])
    assert "  fcaudit init t.csv --date-format month-first --duplicates last\n" in result.err


def test_terminal_session_asks_and_saves_answers(cli):
    write_text_file("t.csv", AMBIGUOUS_CSV)
    write_text_file("fcaudit.toml", 'inference = "on" # mine\n')
    exit_code, output = run_on_terminal(["init", "t.csv"], ["7", "2", "1", "2"])
    assert exit_code == 0, output
    assert "a    01/03/2026  200     180" in output
    assert "2. --date-format month-first" in output
    assert 'inference = "off" # mine' in Path("fcaudit.toml").read_text()
    assert (load_config()["date-format"], load_config()["duplicates"]) == ("month-first", "last")
    assert get_score(cli("score t.csv --format json").json)["wape"] == pytest.approx(10)


def test_quitting_terminal_session_writes_nothing():
    write_text_file("t.csv", AMBIGUOUS_CSV)
    exit_code, _ = run_on_terminal(["init", "t.csv"], ["q"])
    assert (exit_code, os.listdir()) == (2, ["t.csv"])


def test_answer_may_be_a_column_name_and_preview_shows_every_column():
    padding_names = ",".join(f"comment_on_the_row_{index}" for index in range(6))
    rows = "2026-01,100,105,x,x,x,x,x,x,110\n2026-02,200,190,x,x,x,x,x,x,180\n"
    write_text_file("t.csv", f"month,sales,demand,{padding_names},last_forecast\n{rows}")
    exit_code, output = run_on_terminal(["init", "t.csv"], ["Sales"])
    assert (exit_code, load_config()["actual"]) == (0, "sales")
    assert "last_forecast" in output.partition("could be the actual")[0]


def test_interrupt_ends_a_question_without_enter():
    write_text_file("t.csv", AMBIGUOUS_CSV)
    primary_fd, secondary_fd = pty.openpty()
    with subprocess.Popen(
        [*FCAUDIT_COMMAND, "init", "t.csv"],
        stdin=secondary_fd,
        stdout=secondary_fd,
        stderr=secondary_fd,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        os.close(secondary_fd)
        try:
            output = b""
            while b"to quit: " not in output:
                output += os.read(primary_fd, 4096)
            with suppress(subprocess.TimeoutExpired):
                process.wait(timeout=0.5)  # Lets the process block in its read.
            process.send_signal(signal.SIGINT)
            assert process.wait(timeout=20) == 130
        finally:
            process.kill()
            os.close(primary_fd)
