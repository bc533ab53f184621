"""The work of reading a table grows at most linearly with its column count."""

import cProfile
import pstats
import random
import re

import polars as pl
import pytest
from helpers import make_week_dates

from fcaudit.read.pipeline import read_dataset
from fcaudit.read.schema.series_columns import detect_paired_series_columns
from fcaudit.read.sources.columns import Column
from fcaudit.settings.settings import Settings
from fcaudit.workflow.execution import open_executor

ROW_COUNT = 12
COLUMN_TEMPLATES = {
    "series": ("Actual p{}", "Forecast p{}"),
    "models": ("forecast_{}",),
    "unrecognized models": ("algo{}",),
    "quantiles": ("m{}", "m{}_q10", "m{}_q90"),
}


def count_read_calls(layout, group_count, suffix):
    """Return the numbers of function calls and of Polars queries that read a generated table."""
    generator = random.Random(0)
    actuals = [generator.randint(100, 900) for _ in range(ROW_COUNT)]
    columns = {"week": make_week_dates(ROW_COUNT)}
    if layout != "series":
        columns["actual"] = actuals
    for index in range(group_count):
        for template in COLUMN_TEMPLATES[layout]:
            columns[template.format(index)] = [y + generator.randint(-30, 30) for y in actuals]
    path = f"table.{suffix}"
    getattr(pl.DataFrame(columns), f"write_{suffix}")(path)
    settings = Settings()
    with open_executor([path], settings, None) as executor, cProfile.Profile() as profile:
        read_dataset([path], settings, executor)
    statistics = pstats.Stats(profile)
    query_count = sum(
        entry[1] for (_, _, name), entry in statistics.stats.items() if "method 'collect'" in name
    )
    return statistics.total_calls, query_count


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
@pytest.mark.parametrize("layout", COLUMN_TEMPLATES)
def test_call_count_is_linear_and_query_count_constant(layout, suffix):
    count_read_calls(layout, 2, suffix)  # Runs the lazy imports.
    small_call_count, small_query_count = count_read_calls(layout, 50, suffix)
    large_call_count, large_query_count = count_read_calls(layout, 500, suffix)
    assert large_call_count <= 12 * small_call_count
    assert 0 < large_query_count <= small_query_count + 10


@pytest.mark.parametrize("seed", range(20))
def test_series_header_matches_longest_series_name(seed):
    generator = random.Random(seed)
    series_names = [
        generator.choice(" _-").join(
            generator.choices(["tea", "jam", "x"], k=generator.randint(1, 3))
        )
        for _ in range(8)
    ]
    header = [f"Actual {name}" for name in series_names]
    for name in series_names:
        header.append(generator.choice([f"Plan - {name.upper()}", f"{name}_Plan"]))
    columns = [Column(name, name) for name in header]
    expected = {}
    for column in columns:
        for name in sorted(series_names, key=len, reverse=True):
            if match := re.fullmatch(rf"(?i){name}[ _.-]+(.+)|(.+?)[ _.-]+{name}", column.name):
                expected[column] = match[1] or match[2], name
                break
    assert detect_paired_series_columns(columns) == expected
