"""Dense aggregation, hashing and out-of-core execution give one report, in any row order."""

from dataclasses import replace

import polars as pl
import pytest
from helpers import assert_reports_equal, capture_input_error, make_week_dates, run_score

from fcaudit.engine import planner
from fcaudit.engine.dense import aggregate_dense
from fcaudit.engine.executors.out_of_core import OutOfCoreExecutor
from fcaudit.scoring.window_columns import add_window_columns

ROW = pl.int_range(pl.len())
OPTIONS = {"grain": ["sku-store-week", "sku-store-month", "brand-month"], "stockout": "oos"}
OPTIONS |= {"scale": "scored", "season": 2, "by": ["store", "period", "brand,period", "band,month"]}
ROW_ORDERS = {
    "series": lambda table: table,
    "date": lambda table: table.sort("week", maintain_order=True),
    "shuffled": lambda table: table.sample(fraction=1, shuffle=True, seed=0),
}


def make_panel():
    series = pl.DataFrame({"sku": range(150)}).join(pl.DataFrame({"store": [1, 2]}), how="cross")
    table = series.join(pl.DataFrame({"week": make_week_dates(41)}), how="cross")
    return table.sort("sku", "store", "week").with_columns(
        brand=pl.format("brand {}", pl.col("sku") % 11),
        actual=ROW * ROW % 17 - 1,
        f=ROW % 13 + 0.25,
        g=ROW % 5 * 4.5,
        oos=pl.col("sku") % 7 == 0,
    )


def make_snapshots():
    lags = pl.DataFrame({"lag": [1, 2, 3]})
    table = make_panel().join(lags, how="cross").filter(ROW % 23 != 5)
    return table.with_columns(pl.col("f") + pl.col("lag"))


def make_two_tables(reorder):
    forecasts = reorder(make_snapshots()).filter(pl.col("week") > make_week_dates(9)[-1])
    actuals = reorder(make_panel().select("sku", "store", "week", "actual").filter(ROW % 29 != 1))
    actuals = actuals.with_columns(pl.col("actual") / 4)
    options = {"actuals_from": actuals, "missing_actual": "zero", "scale": "history"}
    return forecasts.drop("actual"), options


def replace_middle_value(column, value):
    replaced = pl.when(ROW == 6000).then(value).otherwise(column)
    return make_panel().with_columns(replaced.alias(column))


TABLE_FACTORIES = {
    "full": lambda reorder: (reorder(make_panel()), {"benchmark": "naive"}),
    "missing rows": lambda reorder: (
        reorder(make_panel().filter(ROW % 11 != 3)),
        {"benchmark": "naive"},
    ),
    "missing forecasts": lambda reorder: (
        reorder(make_panel().with_columns(pl.when(ROW % 11 != 3).then("f"))),
        {},
    ),
    "snapshots": lambda reorder: (reorder(make_snapshots()), {"lead_time": 2}),
    "two files": make_two_tables,
}


@pytest.fixture
def force_dense(monkeypatch):
    """A function that makes small tables count as large. It returns the log of dense scans."""
    scans = []

    def record_scan(rows, plans):
        scans.append([layout.slot_count for _, layout in plans])
        return aggregate_dense(rows, plans)

    def lower_thresholds():
        for name in ("MIN_NUMPY_ROWS", "MIN_DENSE_SLOTS", "MIN_ORDERED_GROUPS"):
            monkeypatch.setattr(planner, name, 0)
        for name in ("MAX_CHEAP_CACHED_CELLS", "MAX_CACHED_CELLS"):
            monkeypatch.setattr(planner, name, 0)
        monkeypatch.setattr("fcaudit.engine.partition_aggregation.aggregate_dense", record_scan)
        return scans

    return lower_thresholds


@pytest.mark.parametrize("name", TABLE_FACTORIES)
def test_every_strategy_gives_the_same_report(force_dense, monkeypatch, name):
    def score_in_order(order):
        table, options = TABLE_FACTORIES[name](ROW_ORDERS[order])
        return run_score(table, **OPTIONS | options)

    expected, scans = score_in_order("series"), force_dense()
    for order in ROW_ORDERS:
        scans.clear()
        assert_reports_equal(score_in_order(order), expected)
    assert len(scans) >= 4
    monkeypatch.setattr(
        "fcaudit.workflow.execution.create_executor", lambda **_: OutOfCoreExecutor(5000)
    )
    assert_reports_equal(score_in_order("date"), expected)


@pytest.mark.parametrize("order", ROW_ORDERS)
@pytest.mark.parametrize("copy_count", [1, 2, 3, 4, 33])
def test_duplicate_rows_are_counted(force_dense, order, copy_count):
    force_dense()
    table = pl.concat([make_panel(), *[make_panel()[31]] * copy_count])
    message = capture_input_error(ROW_ORDERS[order](table))
    assert f"appears {copy_count + 1} times ({copy_count} duplicate" in message


def test_id_that_separates_series_only_after_the_sample_is_kept(force_dense, monkeypatch):
    monkeypatch.setattr(planner, "KEY_SAMPLE_ROWS", 200)
    force_dense()
    table = pl.concat([make_panel(), make_panel().tail(41).with_columns(brand=pl.lit("another"))])
    assert run_score(table)["grains"][0]["series"] == 301


@pytest.mark.parametrize("sort_keys", [["sku", "store"], ["store", "sku"]])
def test_series_and_period_sums_share_one_scan(force_dense, monkeypatch, sort_keys):
    monkeypatch.setattr(planner, "KEY_SAMPLE_ROWS", 60)
    scans = force_dense()
    table = make_panel().drop("oos").sort(sort_keys, maintain_order=True)
    run_score(table, grain="sku-store-week", forecast=["f", "g"])
    assert scans == [[150 * 2, 41]]


OUTLYING_VALUES = {
    "a return": ("f", -3.0),
    "a gap": ("g", None),
    "NaN": ("f", float("nan")),
    "a fraction": ("actual", 2.5),
    "no date": ("week", None),
    "another brand": ("brand", pl.lit("new")),
    "an error that changes the ranking": ("f", 1e7),
}


@pytest.mark.parametrize("name", OUTLYING_VALUES)
def test_value_outside_every_sample_is_counted(force_dense, name):
    table = replace_middle_value(*OUTLYING_VALUES[name]).with_columns(
        pl.col("actual").abs(), h=pl.col("g") + 1, i=pl.col("g") + 2
    )
    options = {"grain": ["sku-store-week", "brand-month"], "forecast": ["f", "g", "h", "i"]}
    expected = run_score(table, **options)
    force_dense()
    assert_reports_equal(run_score(table, **options), expected)


@pytest.mark.filterwarnings("error")
def test_invalid_value_outside_every_sample_raises_input_error(force_dense):
    force_dense()
    assert "--lead-time needs to know when" in capture_input_error(make_panel(), lead_time=2)
    one_infinity = replace_middle_value("f", float("inf"))
    infinite_actual = pl.when(ROW == 6001).then(float("inf")).otherwise("actual")
    two_infinities = one_infinity.with_columns(actual=infinite_actual).drop("brand")
    assert "has the value inf" in capture_input_error(two_infinities)
    assert "has the value inf" in capture_input_error(one_infinity, grain="sku-month")
    duplicated = replace_middle_value("week", pl.col("week").shift())
    assert "(1 duplicate row in all)" in capture_input_error(duplicated, grain="sku-month")


@pytest.mark.parametrize("sku_count", [125, 126, 127, 129])
@pytest.mark.parametrize("first_period", [120, -(2**15) - 2, 2**31 - 4])
def test_codes_stored_in_narrow_types_keep_their_values(monkeypatch, sku_count, first_period):
    periods = pl.DataFrame({"period": range(first_period, first_period + 9)})
    actuals = pl.DataFrame({"sku": range(sku_count)}).join(periods, how="cross")
    forecasts = actuals.join(pl.DataFrame({"lag": [1, 2]}), how="cross").with_columns(f=ROW % 11)
    options = {"actuals_from": actuals.with_columns(actual=ROW % 7), "by": ["sku", "period"]}
    narrow_report = run_score(forecasts, **options)
    monkeypatch.setattr("fcaudit.engine.table.get_smallest_int_type", lambda _: pl.Int64)
    assert_reports_equal(narrow_report, run_score(forecasts, **options))


def test_revisions_do_not_depend_on_a_plan_keeping_its_row_order(monkeypatch):
    expected, seeds = run_score(make_snapshots()), iter(range(10**6))

    def shuffle_rows(frame):
        return frame.sample(fraction=1, shuffle=True, seed=next(seeds))

    def add_columns_to_shuffled_rows(table, requests):
        frame = table.frame.pipe(lambda rows: rows.map_batches(shuffle_rows))
        return add_window_columns(replace(table, frame=frame), requests)

    monkeypatch.setattr("fcaudit.scoring.plan.add_window_columns", add_columns_to_shuffled_rows)
    assert_reports_equal(run_score(make_snapshots()), expected)
