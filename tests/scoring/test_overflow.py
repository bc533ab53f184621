"""Finite inputs whose squares, sums or ratios overflow are scored or refused, without a crash."""

import random

import polars as pl
import pytest
from helpers import make_week_dates

EXTREME_VALUES = (1e100, -1e160, 1.7e308, 5e-324)
COMMANDS = (
    "score t.parquet --metric all --benchmark naive --by period",
    "score t.parquet --rank-by rmse",
    "score t.parquet --average series",
    "score t.parquet --stages current,new",
    "incentive t.parquet --under-cost 2 --over-cost 1",
    "gate t.parquet --check 'wape<=50%'",
    "review t.parquet --stages current,new",
    "explain t.parquet",
)


def write_extreme_table(seed, extreme_value):
    """Write 6 series of 12 weeks, with `extreme_value` in a few cells that `seed` chooses."""
    generator = random.Random(seed)
    columns = {
        name: [float(generator.randint(5, 20)) for _ in range(72)]
        for name in ("actual", "current", "new")
    }
    for _ in range(generator.randint(1, 3)):
        generator.choice(list(columns.values()))[generator.randrange(72)] = extreme_value
    keys = {"sku": [f"s{index // 12}" for index in range(72)], "date": make_week_dates(12) * 6}
    pl.DataFrame(keys | columns).write_parquet("t.parquet")


@pytest.mark.parametrize("extreme_value", EXTREME_VALUES)
@pytest.mark.parametrize("command", COMMANDS)
def test_extreme_values_are_reported_in_every_format(cli, command, extreme_value):
    write_extreme_table(f"{command} {extreme_value}", extreme_value)
    result = cli(
        f"{command} --forecast current --forecast new -o r.txt -o r.json -o r.html -o r.xlsx"
    )
    assert result.status in (0, 1) or "too large to compute with" in result.err, result.err


def test_incentive_that_overflows_is_undefined(cli):
    table = {"sku": ["a", "b"], "actual": [10.0, 12.0], "forecast": [1e160, 11.0]}
    pl.DataFrame(table).write_parquet("t.parquet")
    incentives = cli("incentive t.parquet --format json").json["incentives"]
    reasons = {incentive["metric"]: incentive["undefined"] for incentive in incentives}
    assert reasons["rmse"] == "the numbers are too large to compute with"
