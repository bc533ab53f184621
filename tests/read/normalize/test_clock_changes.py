"""The local hour that repeats when the clocks go back."""

import random
from datetime import datetime, timedelta

import polars as pl
import pytest
from helpers import capture_input_error, get_score, run_score

CHANGES = [
    ("Europe/Berlin", datetime(2025, 10, 26)),
    ("Europe/London", datetime(2024, 10, 27)),
    ("America/Chicago", datetime(2025, 11, 2)),
    ("Australia/Sydney", datetime(2025, 4, 6)),
    ("America/Santiago", datetime(2025, 4, 6)),
]


def make_load_table(zone, start, step="1h", day_count=2):
    """Return random rows of two regions, with times in `zone` from the day before `start`."""
    start -= timedelta(days=1)
    end = start + timedelta(days=day_count)
    times = pl.datetime_range(start, end, step, time_zone=zone, eager=True)
    generator = random.Random(0)
    rows = times.to_frame("time").join(pl.DataFrame({"region": ["east", "west"]}), how="cross")
    return rows.sort("time", "region").with_columns(
        pl.Series(name, [generator.uniform(50, 150) for _ in range(rows.height)])
        for name in ("actual", "forecast")
    )


def drop_time_zone(table):
    """Return `table` with local times that have no UTC offset."""
    return table.with_columns(pl.col("time").dt.replace_time_zone(None))


@pytest.mark.parametrize(("zone", "start"), CHANGES)
@pytest.mark.parametrize("step", ["1h", "15m"])
def test_repeated_hour_is_joined_in_order_of_time(zone, start, step):
    table = drop_time_zone(make_load_table(zone, start, step))
    report = run_score(table.drop("actual"), actuals_from=table.drop("forecast").reverse())
    assert get_score(report)["points"] == table.height
    expected_mae = (table["forecast"] - table["actual"]).abs().mean()
    assert get_score(report)["mae"] == pytest.approx(expected_mae)


@pytest.mark.parametrize("grain", ["region-hour", "region-day"])
def test_local_times_score_like_times_with_offsets(grain):
    table = make_load_table(*CHANGES[0], day_count=370)
    expected, actual = (
        get_score(run_score(rows, grain=[grain])) for rows in (table, drop_time_zone(table))
    )
    for metric in ("points", "wape"):
        assert actual[metric] == pytest.approx(expected[metric])


def test_ambiguous_repeats_are_refused_without_a_duplicates_hint():
    table = drop_time_zone(make_load_table(*CHANGES[0]))
    unique_rows = table.unique(["time", "region"], keep="first", maintain_order=True)
    hour_rows = unique_rows.filter(time=datetime(2025, 10, 26, 2))
    changed_rows = hour_rows.with_columns(actual=1.0)
    errors = [
        capture_input_error(pl.concat([unique_rows, hour_rows]).sort("time")),
        capture_input_error(pl.concat([unique_rows, changed_rows.head(1)]).sort("time")),
        capture_input_error(pl.concat([unique_rows, changed_rows])),
        capture_input_error(unique_rows.drop("actual"), actuals_from=table.drop("forecast")),
    ]
    for error in errors:
        assert "clock" in error
        assert "--duplicates" not in error


def test_repeated_hour_on_another_day_is_a_duplicate():
    table = drop_time_zone(make_load_table(*CHANGES[0]))
    error = capture_input_error(table.with_columns(pl.col("time") - timedelta(weeks=1)))
    assert "duplicate rows" in error


def test_repeated_hour_is_read_in_long_and_wide_layouts():
    table = drop_time_zone(make_load_table(*CHANGES[0])).with_row_index("row")
    expected_mae = (table["forecast"] - table["actual"]).abs().mean()
    long_table = pl.concat(table.with_columns(model=pl.lit(name)) for name in ("ets", "arima"))
    wide_forecasts, wide_actuals = (
        table.with_columns(pl.col("row") // 2).pivot("region", index=["row", "time"], values=name)
        for name in ("forecast", "actual")
    )
    reports = [
        run_score(long_table.drop("row")),
        run_score(wide_forecasts.drop("row"), actuals_from=wide_actuals.drop("row")),
    ]
    for report in reports:
        assert get_score(report)["points"] == table.height
        assert get_score(report)["mae"] == pytest.approx(expected_mae)
