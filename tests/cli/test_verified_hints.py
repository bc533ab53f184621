"""The commands under an error are complete, and each was verified by a trial read."""

import random
import subprocess

import pytest
from helpers import get_score, write_text_file

from fcaudit.base.errors import InputError
from fcaudit.settings.command_line import format_command, format_options
from fcaudit.settings.config_editor import ConfigEntry, format_updated_config
from fcaudit.workflow import trial_reading
from fcaudit.workflow.hints import build_verified_error

AMBIGUOUS_DATES_CSV = "sku,date,actual,forecast\na,01/02/2026,100,110\na,01/03/2026,200,180\n"
TWO_SERIES_CSV = "sku,month,actual,forecast\na,2026-01,100,110\nb,2026-01,200,180\n"


def list_commands(result):
    prefix = "  fcaudit "
    return [
        line.removeprefix(prefix) for line in result.err.splitlines() if line.startswith(prefix)
    ]


def verify_choices(choices, hint="", source="t.csv", **options):
    write_text_file("t.csv", TWO_SERIES_CSV)
    error = InputError("Ambiguous.", hint, choices)
    return build_verified_error(error, "score", [source], options, {})


def test_commands_repeat_options_and_answer_further_questions(cli):
    write_text_file("my data.csv", AMBIGUOUS_DATES_CSV + "a,01/03/2026,200,180\n")
    commands = list_commands(cli("gate 'my data.csv' --check 'wape<=25%' --format json"))
    prefix = "gate 'my data.csv' --check 'wape<=25%' --format json --date-format"
    assert commands == [f"{prefix} {order}-first --duplicates last" for order in ("day", "month")]
    for command in commands:
        assert get_score(cli(command).json)["wape"] == pytest.approx(10)


def test_failed_choice_is_omitted_from_commands_and_hint():
    choices = [{"actual": "absent"}, {"actual": "actual"}]
    error = verify_choices(choices, "Give --actual absent or --actual actual.")
    assert (error.hint, error.commands) == ("", ["fcaudit score t.csv --actual actual"])


def test_next_error_replaces_hint_if_every_choice_fails():
    error = verify_choices([{"id": ["absent"]}], "Give --id absent.")
    assert (error.commands, "--id absent" in error.hint) == ((), False)
    assert "'absent', which is not there" in error.hint


def test_where_choice_extends_conditions_of_settings_file():
    error = verify_choices([{"where": "sku=a"}], where=["month=2026-01"])
    assert error.commands == ["fcaudit score t.csv --where month=2026-01 --where sku=a"]


def test_standard_input_is_not_read_again():
    error = verify_choices([{"actual": "actual"}], "Give --actual.", source="-")
    assert (error.hint, error.commands) == ("Give --actual.", ())


def test_large_input_is_verified_without_building_dataset(monkeypatch):
    monkeypatch.setattr(trial_reading, "MAX_FULL_READ_BYTES", 10)
    monkeypatch.delattr(trial_reading, "build_dataset")
    error = verify_choices([{"actual": "absent"}, {"actual": "actual"}])
    assert error.commands == ["fcaudit score t.csv --actual actual"]


def test_inspect_suggests_likeliest_verified_command(cli):
    write_text_file("t.csv", AMBIGUOUS_DATES_CSV)
    inspection = cli("inspect t.csv --format json").json
    assert inspection["command"] == f"fcaudit {list_commands(cli('score t.csv'))[0]}"


def test_secrets_are_neither_printed_nor_saved():
    url = "postgresql://ann:hunter2@db.invalid/plans#sales"
    assert "hunter2" not in format_command("score", [url], {"actuals_from": [url]})
    with pytest.raises(InputError, match="contains a secret"):
        format_updated_config("fcaudit.toml", "", {"actuals_from": ConfigEntry([url], "given")})


def test_shell_parses_quoted_values_to_original_text():
    generator = random.Random(0)
    values = ["".join(generator.choices("a7 '\"\\$*!é\n\t\x1b\u202e", k=6)) for _ in range(200)]
    script = f"printf '%s\\0' {format_options({'id': values})}"
    output = subprocess.run(["bash", "-c", script], capture_output=True, check=True).stdout
    assert output.decode().split("\0")[1::2] == values


def write_quantities(seed, header):
    """Write two quantities of one size, each before its forecast, which is 2% too high."""
    generator = random.Random(seed)
    pairs = [(generator.uniform(50, 150), generator.uniform(50, 150)) for _ in range(40)]
    rows = [f"{week},{a},{1.02 * a},{b},{1.02 * b}" for week, (a, b) in enumerate(pairs, 1)]
    write_text_file("t.csv", "\n".join([header, *rows]))


@pytest.mark.parametrize("seed", range(2))
def test_commands_pair_each_actual_with_its_forecast_whatever_their_names(cli, seed):
    write_quantities(seed, "week,kestrel,pred_1,heron,pred_2")
    commands = list_commands(cli("score t.csv"))
    assert "score t.csv --actual kestrel --forecast pred_1" in commands
    assert "score t.csv --actual heron --forecast pred_2" in commands


def test_choices_with_equal_readings_give_one_command():
    error = verify_choices([{"actual": "actual"}, {"forecast": ["forecast"]}])
    assert error.commands == ["fcaudit score t.csv --actual actual"]


def test_absurd_reading_is_omitted():
    write_text_file("u.csv", "week,x,z,forecast\n1,1,100,110\n2,2,200,220\n")
    error = verify_choices([{"actual": "x"}, {"actual": "z"}], source="u.csv")
    assert error.commands == ["fcaudit score u.csv --actual z"]


def test_each_pair_of_actual_and_forecast_in_two_files_has_a_command(cli):
    write_text_file("a.csv", "team,wins,runs\nx,50,500\ny,70,600\n")
    write_text_file("f.csv", "team,pred_wins,pred_runs\nx,55,550\ny,77,660\n")
    commands = list_commands(cli("score f.csv --actuals-from a.csv --format json"))
    columns = [cli(command).json["columns"] for command in commands]
    readings = [(entry["actual"], entry["models"]) for entry in columns]
    assert readings == [("wins", ["pred_wins"]), ("runs", ["pred_runs"])]
