"""An output is rejected if the next run would read it as part of an input directory."""

import os
from pathlib import Path

import polars as pl
import pytest
from helpers import write_text_file

from fcaudit.base import object_store
from fcaudit.read.sources import inputs

TABLE = "sku,month,actual,forecast\na,2026-01,10,12\na,2026-02,12,11\n"


@pytest.fixture(autouse=True)
def _create_input_directory(_use_temporary_working_directory):
    write_text_file("in/2026/table.csv", TABLE)


@pytest.mark.parametrize(
    "option",
    [
        "--output in/report.csv",
        "--output in/report.txt",
        "--output in/2026/report.xlsx",
        "--output in/new/{date}/report.csv",
        "--details ./in/../in/details.parquet",
        "--points in/points.csv",
    ],
)
def test_output_that_next_run_would_read_is_rejected(cli, option):
    write_text_file("in/2026/table.csv", "")  # Reading it would give another error.
    result = cli(f"score in {option}")
    assert result.status == 2
    assert "is in the input directory in," in result.err
    assert os.listdir("in") == ["2026"]


@pytest.mark.parametrize("option", ["--actuals-from", "--history"])
def test_secondary_input_directory_is_checked(cli, option):
    write_text_file("forecasts.csv", TABLE)
    assert "input directory" in cli(f"score forecasts.csv {option} in -o in/report.csv").err


@pytest.mark.parametrize(
    "path",
    [
        *(f"in/report.{suffix}" for suffix in ("json", "html", "htm", "md", "markdown", "prom")),
        *("in/_reports/report.csv", "in/.reports/report.csv", "in/_report.csv", "in2/report.csv"),
    ],
)
def test_allowed_output_is_not_read_by_next_run(cli, path):
    assert cli(f"score in -o {path}").status == 0
    assert inputs.list_data_files("in") == ["in/2026/table.csv"]


def test_output_beside_input_file_is_allowed(cli):
    assert cli("score in/2026/table.csv -o in/2026/report.csv").status == 0


@pytest.mark.parametrize(
    ("link", "target", "output_path"),
    [
        ("alias", "in", "alias/report.csv"),
        ("in/linked", "other", "other/report.csv"),
        ("report.csv", "in/report.csv", "report.csv"),
    ],
)
def test_symbolic_links_are_resolved(cli, link, target, output_path):
    Path("other").mkdir()
    Path(link).symlink_to(Path(target).absolute())
    assert "input directory" in cli(f"score in -o {output_path}").err


def test_output_in_delta_table_is_allowed(cli):
    pl.read_csv("in/2026/table.csv").write_delta("delta")
    for _ in range(2):
        assert cli("score delta -o delta/_report.csv --points delta/points.csv").status == 0
        Path("delta/points.csv").rename("delta/previous.csv")


@pytest.mark.parametrize(
    ("output_key", "input_key", "is_read"),
    [
        ("in/report.csv", "in", True),
        ("in/2026/points.parquet", "in/", True),
        ("report.xlsx", "", True),
        ("in/report.json", "in", False),
        ("in/_reports/report.csv", "in", False),
        ("in2/report.csv", "in", False),
        ("in/report.csv", "in/table.csv", False),
    ],
)
def test_object_store_prefix_is_checked(monkeypatch, output_key, input_key, is_read):
    monkeypatch.setattr(object_store, "list_objects", lambda url: [])
    input_url = f"s3://plans/{input_key}"
    directory = inputs.find_input_directory(f"s3://plans/{output_key}", [input_url])
    assert directory == (input_url if is_read else None)
