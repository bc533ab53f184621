"""Property tests: no transformation of its rows lets a worse candidate pass the gate."""

import json
import random

import polars as pl
import pytest
from helpers import make_week_dates, run_gate, run_score, write_text_file
from hypothesis import given, settings
from hypothesis import strategies as st

import fcaudit

CHECK = "change(wape)<=0pp"
IS_WORSE = pl.col("is_worse")


def make_backtest_table(seed):
    """Return a table where `new` is slightly better than `old`, but much worse on 20% of rows."""
    rng, rows = random.Random(seed), []
    is_worse_by_series = rng.random() < 0.5
    for sku in range(20):
        for week_index, week in enumerate(make_week_dates(6, 1)):
            is_worse = sku < 4 if is_worse_by_series else (sku + week_index) % 5 == 0
            actual = rng.choice([0, 1, 1, 1] if is_worse and week_index else [1]) * rng.randint(
                60, 140
            )
            rows.append(
                {
                    "sku": f"s{sku}",
                    "week": week,
                    "origin": make_week_dates(1, week_index)[0],
                    "is_worse": is_worse,
                    "actual": float(actual),
                    "old": actual + 10.5,
                    "new": actual + (90.5 if is_worse else 8.5),
                }
            )
    return pl.DataFrame(rows)


def make_worse_row_updater(**values):
    """Return a function that sets the columns in `values` on the rows where `new` is worse."""
    return lambda table: table.with_columns(
        pl.when(IS_WORSE).then(value).otherwise(column).alias(column)
        for column, value in values.items()
    )


CHAMPION_TRANSFORMS = {
    **{
        f"blank {column}": make_worse_row_updater(**{column: None})
        for column in ("actual", "week", "origin", "old", "new")
    },
    "blank where nothing sold": lambda table: table.with_columns(
        new=pl.when(pl.col("actual") > 0).then(
            pl.when(IS_WORSE).then(pl.col("actual") + 12).otherwise("new")
        )
    ),
    "blank both forecasts": make_worse_row_updater(old=None, new=None),
    "repeat the good rows": lambda table: pl.concat([table, *[table.filter(~IS_WORSE)] * 20]),
    "date the bad rows earlier": make_worse_row_updater(week=pl.col("week").dt.offset_by("-70d")),
    "move their origins later": make_worse_row_updater(origin=pl.col("origin").dt.offset_by("70d")),
    "copy the actuals": lambda table: table.with_columns(new="actual"),
    "copy them on the bad rows": make_worse_row_updater(new=pl.col("actual")),
}
# Only a baseline report reveals these, because it records the row counts and the volume.
BASELINE_TRANSFORMS = {
    "drop the bad rows": lambda table: table.filter(~IS_WORSE),
    "drop them and the last week": lambda table: table.filter(
        pl.col("sku") > "s1", ~IS_WORSE, pl.col("week") < make_week_dates(7)[-1]
    ),
    "keep only some weeks": lambda table: table.filter(
        pl.col("week") == make_week_dates(2)[1]
    ).with_columns(new=pl.col("actual") + 8.5),
    "shrink the bad rows": make_worse_row_updater(
        actual=pl.col("actual") / 1000, new=pl.col("new") / 1000
    ),
    "stay in log space": lambda table: table.with_columns(pl.col("actual", "new").log1p()),
    "stay in log space, later": lambda table: table.with_columns(
        pl.col("actual", "new").log1p(), pl.col("week", "origin").dt.offset_by("70d")
    ),
    "add a constant": lambda table: table.with_columns(pl.col("actual", "new") + 1000),
}


def is_gate_passed(table, **options):
    try:
        return run_gate(table.drop("is_worse"), CHECK, candidate="new", **options)["passed"]
    except fcaudit.InputError:
        return False


@pytest.mark.parametrize("transform_name", CHAMPION_TRANSFORMS)
@settings(max_examples=5)
@given(seed=st.integers(0, 10**6))
def test_transformed_worse_candidate_fails_against_champion(transform_name, seed):
    table = make_backtest_table(seed)
    if transform_name == "blank where nothing sold" and table["actual"].min() > 0:
        return
    assert not is_gate_passed(CHAMPION_TRANSFORMS[transform_name](table), champion="old")


@pytest.mark.parametrize("transform_name", BASELINE_TRANSFORMS)
@settings(max_examples=5)
@given(seed=st.integers(0, 10**6))
def test_transformed_worse_candidate_fails_against_baseline(transform_name, seed):
    table = make_backtest_table(seed)
    write_text_file(
        "base.json", json.dumps(run_score(table.drop("new", "is_worse").rename({"old": "new"})))
    )
    assert not is_gate_passed(
        BASELINE_TRANSFORMS[transform_name](table.drop("old")), against="base.json"
    )


def test_better_candidate_passes_against_champion_and_baseline():
    improved_table = make_worse_row_updater(new=pl.col("actual") + 8.5)(make_backtest_table(1))
    write_text_file(
        "base.json",
        json.dumps(run_score(improved_table.drop("new", "is_worse").rename({"old": "new"}))),
    )
    assert is_gate_passed(improved_table, champion="old")
    assert is_gate_passed(improved_table.drop("old"), against="base.json")


def test_baseline_wis_on_other_quantile_levels_is_not_compared():
    table = "week,actual,m,m_q10,m_q90,m_q25,m_q75\n1,10,11,5,15,8,12\n"
    write_text_file("base.json", json.dumps(run_score(table)))
    table_with_fewer_levels = pl.read_csv("table.csv").drop("m_q25", "m_q75")
    (check, *_) = run_gate(table_with_fewer_levels, "change(wis)<=0", against="base.json")["checks"]
    assert "other quantile levels" in check["reason"]


@pytest.mark.parametrize(
    "code", ["rank-flip", "too-close-to-call", "crossed-quantiles", "error-rising"]
)
def test_unreachable_fail_on_code_raises_input_error(code):
    with pytest.raises(fcaudit.InputError, match="can never fire"):
        run_gate("sku,actual,f\na,1,2\nb,3,3\n", fail_on=code)
