"""Wide tables whose columns are different quantities, lags or hours are never pooled silently."""

import random

import polars as pl
import pytest
from helpers import capture_input_error, get_score, run_score, write_text_file

import fcaudit

MONTHS = [f"2026-{month:02}" for month in range(1, 13)]


def build_quantities(seed, ratio):
    """Return actuals and forecasts of `rate` (10% error) and of `wage` (20%, `ratio` as large)."""
    generator = random.Random(seed)
    rates = [generator.uniform(3, 6) for _ in MONTHS]
    actuals = pl.DataFrame({"month": MONTHS, "rate": rates})
    actuals = actuals.with_columns(wage=ratio * pl.col("rate"))
    return actuals, actuals.with_columns(pl.col("rate") * 1.1, pl.col("wage") * 1.2)


def build_paired_table(seed, ratio):
    actuals, forecasts = build_quantities(seed, ratio)
    return actuals.select("month", pl.exclude("month").name.prefix("actual_")).hstack(
        forecasts.select(pl.exclude("month").name.prefix("naive_"))
    )


@pytest.mark.parametrize("has_two_files", [False, True])
@pytest.mark.parametrize("ratio", [49, 999])
def test_each_quantity_and_their_pool_is_a_choice(has_two_files, ratio):
    table, options = build_paired_table(ratio, ratio), {}
    if has_two_files:
        options["actuals_from"], table = build_quantities(ratio, ratio)
    with pytest.raises(fcaudit.InputError, match="different quantities") as exception_info:
        run_score(table, **options)
    choices = exception_info.value.option_choices
    wapes = [get_score(run_score(table, **options, **choice))["wape"] for choice in choices]
    assert wapes == pytest.approx([10, 20, (10 + 20 * ratio) / (1 + ratio)])


def test_series_of_similar_size_are_pooled():
    assert get_score(run_score(build_paired_table(0, 9)))["wape"] == pytest.approx(19)


def test_init_saves_pooled_series(cli):
    build_paired_table(0, 99).write_csv("t.csv")
    assert cli("init t.csv --id series").status == 0
    assert get_score(cli("score t.csv --format json").json)["wape"] == pytest.approx(19.9)


def test_id_series_is_refused_without_series_columns():
    assert "'series'" in capture_input_error("month,actual,f\n2026-01,1,2\n", id=["series"])


def test_columns_by_lag_are_refused_with_their_cause():
    actuals = write_text_file("a.csv", "sku,month,actual\na,2026-02,100\na,2026-03,100\n")
    table = "sku,cycle,M+1,M+2\na,2026-01,110,120\n"
    for options in ({}, {"actuals_from": actuals}):
        assert "one column for each lag after 'cycle'" in capture_input_error(table, **options)


def test_columns_by_hour_are_refused_with_their_cause():
    header, values = ",".join(map(str, range(24))), ",".join(["5.5"] * 24)
    actuals = write_text_file("a.csv", f"date,{header}\n2026-01-05,{values}\n")
    table = "date,hour,forecast\n2026-01-05,0,6\n2026-01-05,1,6\n"
    assert "one for each hour" in capture_input_error(table, actuals_from=actuals)
