"""Shared test helpers: input table builders, API wrappers and report accessors."""

import math
import os
import random
import sys
import textwrap
from datetime import date, timedelta
from functools import cache
from pathlib import Path

import jsonschema
import openpyxl
import polars as pl
import pytest

import fcaudit
from fcaudit.report import serialization

REPOSITORY_ROOT = Path(__file__).parent.parent
EXAMPLE_PATH = REPOSITORY_ROOT / "examples" / "sales.parquet"
SHARED_DIRECTORY = REPOSITORY_ROOT.parent / "shared"
FCAUDIT_COMMAND = [sys.executable, "-m", "fcaudit"]
MONDAY = date(2026, 1, 5)
requires_shared_cases = pytest.mark.skipif(
    not (SHARED_DIRECTORY / "cases").is_dir(), reason="needs ../shared"
)


def write_text_file(name, text, encoding="utf-8"):
    """Write `text` to the path `name`, and return `name`. Dedents text after a leading newline."""
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    if text.startswith("\n"):
        text = textwrap.dedent(text).lstrip("\n")
    path.write_bytes(text.encode(encoding))
    return name


def write_xlsx_file(path, /, **sheets):
    """Write a workbook with the rows of each of `sheets` to `path`, and return `path`."""
    workbook = openpyxl.Workbook()
    workbook.remove(workbook.active)
    for name, rows in sheets.items():
        sheet = workbook.create_sheet(name)
        for row in rows:
            sheet.append(row)
    workbook.save(path)
    return path


def build_shell_environment():
    """Return an environment with this Python's scripts on PATH, and HOME set to os.getcwd()."""
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    return os.environ | {"PATH": path, "HOME": os.getcwd()}


@cache
def _get_schema_validator():
    return jsonschema.Draft202012Validator(serialization.build_json_schema())


def validate_report(report):
    """Assert that `report` matches the JSON schema and that its row counts add up. Returns it."""
    _get_schema_validator().validate(report)
    row_counts = report["rows"]
    assert row_counts["read"] == row_counts["scored"] + sum(row_counts["excluded"].values())
    return report


def _prepare_input(data):
    is_csv_text = isinstance(data, str) and "\n" in data
    return write_text_file("table.csv", data) if is_csv_text else data


def run_score(data, **options):
    """Return the validated JSON report of `data`. Multiline text is first written to a CSV file."""
    return validate_report(fcaudit.score(_prepare_input(data), **options).to_dict())


def run_gate(data, *checks, **options):
    """Return the validated JSON report of the gate `checks`. `data` is as in `run_score`."""
    return validate_report(fcaudit.gate(_prepare_input(data), check=checks, **options).to_dict())


def capture_input_error(data, entry_point=run_score, **options):
    """Assert that `entry_point` raises an InputError with a hint for `data`. Returns its text."""
    with pytest.raises(fcaudit.InputError) as exception_info:
        entry_point(data, **options)
    assert exception_info.value.hint
    return str(exception_info.value)


def get_score(report, model=None, grain=None, **slice_labels):
    """Return the only score in `report` for `model`, `grain` and `slice_labels`.

    `model` and `grain` default to the first in `report`.
    """
    model = model or report["columns"]["models"][0]
    grain = grain or report["grains"][0]["grain"]
    (matching_score,) = (
        score
        for score in report["scores"]
        if (score["model"], score["grain"], score["slice"]) == (model, grain, slice_labels)
    )
    return matching_score


def get_finding_codes(report):
    """Return the code of each finding in `report`, in order."""
    return [finding["code"] for finding in report["findings"]]


def flatten_json(value, path=""):
    """Return the leaves of `value`, keyed by `path` and their own path, as in "/scores/0/wape".

    An empty list or dict is a leaf, and is represented by its repr.
    """
    if not isinstance(value, dict | list):
        return {path: value}
    if not value:
        return {path: repr(value)}
    leaves = {}
    for key, child in value.items() if isinstance(value, dict) else enumerate(value):
        leaves |= flatten_json(child, f"{path}/{key}")
    return leaves


def assert_reports_equal(
    actual, expected, keys=("rows", "coverage", "grains", "scores", "comparisons")
):
    """Assert that the reports `actual` and `expected` have equal `keys`, up to float tolerance."""
    actual_leaves = flatten_json({key: actual[key] for key in keys})
    expected_leaves = flatten_json({key: expected[key] for key in keys})
    differences = []
    for path in actual_leaves | expected_leaves:
        actual_value = actual_leaves.get(path, "absent")
        expected_value = expected_leaves.get(path, "absent")
        if not _is_close(actual_value, expected_value):
            differences.append((path, actual_value, expected_value))
    assert differences[:5] == []


def _is_close(actual, expected):
    if isinstance(actual, float) and isinstance(expected, float):
        return math.isclose(actual, expected, rel_tol=1e-9, abs_tol=1e-9)
    return actual == expected


def make_week_dates(count, week_offset=0):
    """Return `count` consecutive Mondays, starting `week_offset` weeks after MONDAY."""
    return [MONDAY + timedelta(weeks=week_offset + index) for index in range(count)]


def make_weekly_series(actual, **models):
    """Return one weekly series, with the values `actual` and a column for each of `models`."""
    return pl.DataFrame(
        {"week": make_week_dates(len(actual)), "actual": actual, **models}, strict=False
    )


def make_sales_table(seed, sku_count=6, day_count=40, *, day_offset=0, include_returns=False):
    """Return random daily rows for two stores, with zeros, a long tail and the models a and b.

    The first date is `day_offset` days after MONDAY. `include_returns` negates 10% of the actuals.
    """
    rng = random.Random(seed)
    rows = []
    for sku_index in range(sku_count):
        mean_demand = 3 ** rng.uniform(-1, 4)
        price = rng.randint(1, 40) / 4
        for store in ("north", "south"):
            for day_index in range(day_offset, day_offset + day_count):
                actual = int(mean_demand * rng.expovariate(1))
                if include_returns and rng.random() < 0.1:
                    actual = -actual
                rows.append(
                    {
                        "sku": f"S{sku_index}",
                        "category": "AB"[sku_index % 2],
                        "store": store,
                        "date": MONDAY + timedelta(days=day_index),
                        "actual": float(actual),
                        "a": round(mean_demand * rng.uniform(0.5, 1.5), 2),
                        "b": float(int(mean_demand * rng.uniform(0, 1.2))),
                        "price": price,
                    }
                )
    return pl.DataFrame(rows)
