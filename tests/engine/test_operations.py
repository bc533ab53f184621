"""Each operation equals its plain Polars definition, with every strategy and on every executor."""

import ast
import random
from contextlib import contextmanager

import numpy as np
import polars as pl
import pytest
from helpers import REPOSITORY_ROOT
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from fcaudit.engine import (
    AggregationSpec,
    CompositeKey,
    Executor,
    KeyDomain,
    PartitionedFrame,
    get_previous_value,
    join_frame,
    map_values,
    planner,
    profile_keys,
    scatter_values,
)
from fcaudit.engine.aggregation import aggregate_hashed
from fcaudit.engine.dense import aggregate_dense
from fcaudit.engine.executors.out_of_core import OutOfCoreExecutor

ROW = pl.int_range(pl.len())
SEEDS = st.integers(0, 10**6)
STRATEGIES = pytest.mark.parametrize("strategy", ["hashed", "dense", "out of core"])


def make_rows(seed, row_count=120):
    generator = random.Random(seed)
    null_share = generator.choice([0, 0.3])
    return pl.DataFrame(
        {
            "id": [generator.randrange(6) for _ in range(row_count)],
            "step": [generator.randint(-4, 40) for _ in range(row_count)],
            "order": generator.sample(range(row_count), row_count),
            "value": [
                None if generator.random() < null_share else generator.randint(-9, 9) / 2
                for _ in range(row_count)
            ],
        }
    )


@contextmanager
def open_tables(strategy, *frames):
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(planner, "GROUP_BATCH_ROWS", 25)
        if strategy == "dense":
            monkeypatch.setattr(planner, "MIN_NUMPY_ROWS", 0)
            monkeypatch.setattr(planner, "MIN_DENSE_SLOTS", 0)
            monkeypatch.setattr(planner, "MAX_ORDERED_SLOTS_PER_ROW", 1000)
            monkeypatch.setattr(planner, "MIN_ORDERED_GROUPS", 0)
            monkeypatch.setattr(planner, "MAX_DENSE_SLOTS_PER_ROW", 100)
            monkeypatch.setattr(planner, "MIN_SAMPLED_DISTINCT_ROWS", 0)
            monkeypatch.setattr(planner, "DISTINCT_SAMPLE_ROWS", 3)
            monkeypatch.setattr(planner, "MIN_COLLAPSED_RUN_LENGTH", 3)
        with OutOfCoreExecutor(50) if strategy == "out of core" else Executor() as executor:
            yield [
                PartitionedFrame.from_partitions([frame.lazy()], executor).materialize()
                for frame in frames
            ]


def assert_same_rows(actual, expected):
    assert_frame_equal(actual, expected, check_row_order=False, check_dtypes=False)


@STRATEGIES
@given(seed=SEEDS)
def test_aggregations_that_share_a_scan_equal_separate_ones(strategy, seed):
    rows = make_rows(seed)
    specs = [
        AggregationSpec(["id"], {"value": "sum", "order": "max"}, KeyDomain({"id": (0, 5)})),
        AggregationSpec(["step"], {"rows": "len", "order": "min"}, KeyDomain({"step": (-4, 40)})),
        AggregationSpec([], {"value": "sum"}),
    ]
    with open_tables(strategy, rows) as (table,):
        by_id, by_step, total = table.aggregate(specs)
        assert_same_rows(table.group_by(*specs[1]).collect(), by_step)
    assert_same_rows(by_id, rows.group_by("id").agg(pl.sum("value"), pl.max("order")))
    assert_same_rows(by_step, rows.group_by("step").agg(pl.len().alias("rows"), pl.min("order")))
    assert total.item() == rows["value"].sum()


@STRATEGIES
@given(seed=SEEDS, how=st.sampled_from(["left", "inner", "semi", "anti"]))
def test_join_of_two_tables_equals_polars_join(strategy, seed, how):
    keys = ["id", "step"]
    left = make_rows(seed)
    right = make_rows(seed + 1).select(*keys, other="value").unique(keys, maintain_order=True)
    with open_tables(strategy, left, right) as (left_table, right_table):
        assert_same_rows(
            left_table.join(right_table, keys, how).collect(), left.join(right, keys, how)
        )


@pytest.mark.parametrize("how", ["left", "inner", "semi", "anti"])
@pytest.mark.parametrize(
    "first_keys", [[3, 4, 6], [3, 3, 6], [3, None, 6], [-(2**62), 4, 2**62], [3, 4, 900_000]]
)
def test_join_frame_keeps_row_order_for_any_keys(first_keys, how):
    other = pl.DataFrame({"a": first_keys, "b": [1, 2, 1], "value": ["x", None, "z"]})
    rows = pl.DataFrame({"a": [6, 3, None, 2, 900_000, 5, 4, 3], "b": [1, 1, 1, 1, 1, 2, 2, 9]})
    expected = rows.join(other, ["a", "b"], how, maintain_order="left")
    assert join_frame(rows.lazy(), other, ["a", "b"], how).collect().equals(expected)


@pytest.mark.parametrize("second_key", [2, 10**12])
def test_joined_column_replaces_its_namesake_with_either_algorithm(second_key):
    other = pl.DataFrame({"key": [1, second_key], "price": [5, 6]})
    joined = join_frame(pl.LazyFrame({"key": [1], "price": [9]}), other, ["key"])
    assert joined.collect().to_dicts() == [{"key": 1, "price": 5}]


@STRATEGIES
@given(seed=SEEDS, keys=st.sampled_from([[], ["id"], ["id", "step"]]))
def test_window_columns_equal_polars_windows(strategy, seed, keys):
    rows = make_rows(seed)
    functions = {"previous": get_previous_value, "running": pl.Expr.cum_sum}
    expected = rows.with_columns(
        function(pl.col("value")).over(keys or pl.lit(0), order_by="order").alias(name)
        for name, function in functions.items()
    )
    columns = {name: ("value", function) for name, function in functions.items()}
    with open_tables(strategy, rows) as (table,):
        result = table.add_window_columns(columns, keys, ["order"], {"step": (-4, 40)}).collect()
    assert_frame_equal(result, expected, check_row_order=False)


@STRATEGIES
@given(seed=SEEDS)
def test_each_batch_has_whole_sorted_groups(strategy, seed):
    rows, batches = make_rows(seed), []
    with open_tables(strategy, rows) as (table,):
        result = table.map_sorted_groups(
            lambda batch: batches.append(batch) or batch, ["id"], ["step"]
        ).collect()
    assert_same_rows(result, rows)
    assert len(batches) > 1
    assert sum(batch["id"].n_unique() for batch in batches) == rows["id"].n_unique()
    for batch in batches:
        own_rows = rows.filter(pl.col("id").is_in(batch["id"].implode()))
        assert batch.equals(own_rows.sort("id", "step", maintain_order=True))


@STRATEGIES
@given(seed=SEEDS)
def test_key_profile_counts_duplicates_and_finds_determined_attributes(strategy, seed):
    rows = make_rows(seed).with_columns(determined=pl.col("id") % 2, independent=ROW // 119)
    rows = rows.with_columns(origin=pl.col("step") - pl.col("order") % 2)
    with open_tables(strategy, rows) as (table,):
        profile = profile_keys(
            table,
            {"id": 6},
            {"determined": 2, "independent": 2},
            {"origin": (-5, 40), "step": (-4, 40)},
        )
    assert_same_rows(profile.groups, rows.select("id", "determined").unique())
    assert profile.row_count == rows.height
    assert profile.duplicate_count == rows.height - rows.n_unique(["id", "origin", "step"])


@STRATEGIES
@given(
    seed=SEEDS,
    group_count=st.sampled_from([2, 60]),
    attribute_size=st.sampled_from([1, 255, 256, 70_000]),
    fault=st.sampled_from([None, "duplicate", "changed attribute"]),
)
def test_key_profile_sees_one_fault_after_the_sample(
    strategy, seed, group_count, attribute_size, fault
):
    rows = (
        pl.select(id=pl.int_range(120) % group_count, step=pl.int_range(120) // group_count - 1)
        .with_columns(attribute=attribute_size - 1 - pl.col("id") % attribute_size)
        .sample(100, shuffle=True, seed=seed)
    )
    last_row = rows.head(1)
    if fault == "changed attribute":
        last_row = last_row.with_columns(pl.col("attribute") // 2, step=pl.lit(-2, pl.Int64))
    if fault:
        rows = pl.concat([rows, last_row])
    with open_tables(strategy, rows) as (table,), pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(planner, "KEY_SAMPLE_ROWS", 20)
        monkeypatch.setattr(planner, "MAX_KEY_TABLE_BYTES_PER_ROW", 100)
        step_range = -2, 120 // group_count
        profile = profile_keys(
            table, {"id": group_count}, {"attribute": attribute_size}, {"step": step_range}
        )
    is_determined = rows.n_unique(["id", "attribute"]) == rows["id"].n_unique()
    columns = ["id", "attribute"] if is_determined else ["id"]
    assert_same_rows(profile.groups, rows.select(columns).unique())
    assert profile.row_count == rows.height
    assert profile.duplicate_count == (fault == "duplicate")


@STRATEGIES
def test_distinct_values_include_null_only_where_it_occurs(strategy):
    rows = make_rows(1).with_columns(
        text=pl.col("id").cast(pl.String),
        sparse=pl.when(ROW > 0).then(pl.lit("a")),
        runs=pl.when(ROW < 99).then(ROW // 40),
    )
    with open_tables(strategy, rows) as (table,):
        values = table.with_columns(plain=pl.col("text").cast(pl.String)).list_distinct_values(
            [*rows.columns, "plain"]
        )
    rows = rows.with_columns(plain="text")
    assert {name: values[name].sort().to_list() for name in values} == {
        column.name: column.unique().sort().to_list() for column in rows
    }


@pytest.mark.parametrize("row_count", [2, 10**7])
def test_distinct_values_omit_unused_entries_of_a_parquet_dictionary(row_count):
    labels = pl.Series("label", ["a", "a"], pl.Enum(["a", "unused"]))
    labels.to_frame().write_parquet("t.parquet")
    scan = pl.scan_parquet("t.parquet").with_columns(text=pl.col("label").cast(pl.String))
    values = PartitionedFrame([scan], Executor(), row_count).list_distinct_values(["label", "text"])
    assert [column.to_list() for column in values.values()] == [["a"], ["a"]]


BOUNDARY_INTEGERS = st.sampled_from([0, 2**30, 2**31, 2**40]).flatmap(
    lambda size: st.integers(-3, 3).map(lambda step: size + step) | st.just(-size)
)


@given(
    first_key=BOUNDARY_INTEGERS,
    key_step=st.sampled_from([1, 7, 2**29]),
    first_value=BOUNDARY_INTEGERS,
    value_steps=st.sampled_from([(0, 1, 2, 4), (5, 1, 2, 0)]),
)
def test_mapped_values_do_not_overflow_narrow_types(first_key, key_step, first_value, value_steps):
    keys = pl.Series("key", [first_key + key_step * index for index in (0, 1, 2, 4)])
    values = pl.Series([first_value + step for step in value_steps])
    mapped = (
        keys.extend_constant(None, 1).to_frame().select(map_values(pl.col("key"), keys, values))
    )
    assert mapped.to_series().to_list() == [*values, None]


COLUMN_TYPES = [pl.Float64, pl.Float32, pl.Int8, pl.Int64, pl.UInt32, pl.UInt64, pl.Boolean]


@pytest.mark.parametrize("function", ["sum", "min", "max"])
@pytest.mark.parametrize("dtype", COLUMN_TYPES, ids=str)
@given(seed=SEEDS)
def test_every_aggregate_of_every_type_is_independent_of_the_strategy(dtype, function, seed):
    values = pl.col("value").abs().cast(dtype)
    if dtype.is_float():
        values = values.replace({1.5: float("nan"), 2.5: float("inf"), 3.5: float("-inf")})
    rows = make_rows(seed).select("step", values)
    domain, results = KeyDomain({"step": (-4, 40)}), []
    for strategy in ("hashed", "dense"):
        with open_tables(strategy, rows) as (table,):
            results.append(table.summarize(["step"], {"value": function}, domain).sort("step"))
    assert_frame_equal(*results)


@pytest.mark.parametrize("run_length", [1, 40])
@pytest.mark.parametrize("is_sparse", [False, True])
def test_dense_aggregation_equals_hashing_for_each_column_type(is_sparse, run_length):
    value = pl.when(ROW % 9 > 0).then(ROW % 23 - 5)
    rows = pl.DataFrame({"n": range(6100)}).select(
        series0=ROW // run_length % 301 * (1000 if is_sparse else 1),
        step=ROW // run_length % 7 - 3,
        low=value.cast(pl.Int8),
        high=pl.when(ROW % 50 == 0).then(value),
        real=value / 2,
        integer=value * 2**45 + 1,
        flags=value > 9,
        rare=ROW % 97 == 0,
    )
    aggregates = {"rows": "len", "low": "min", "high": "max"}
    aggregates |= dict.fromkeys(["real", "integer", "flags", "rare"], "sum")
    distinct_keys = rows.select("series0").unique() if is_sparse else None
    series_key = CompositeKey("series", {"id": rows["series0"].max() + 1})
    domain = KeyDomain({"step": (-3, 3)}, series_key, distinct_keys)
    spec = AggregationSpec(domain.keys, aggregates, domain)
    plans = [(spec, planner.DenseLayout(domain))]
    (result,) = aggregate_dense(rows.lazy(), plans)
    expected = aggregate_hashed(rows.lazy(), spec).collect()
    assert result.sort(spec.keys).equals(expected.sort(spec.keys))
    with_null_keys = rows.with_columns(pl.when(ROW < 6000).then("step"))
    assert aggregate_dense(with_null_keys.lazy(), plans) is None


@pytest.mark.parametrize(("key_count", "is_dense"), [(5000, True), (9, False)])
def test_planner_hashes_few_keys(key_count, is_dense):
    rows = pl.LazyFrame({"y": [1.0] * 3000}).with_columns(key=ROW % key_count)
    spec = AggregationSpec(["key"], {"y": "sum"}, KeyDomain({"key": (0, key_count - 1)}))
    assert bool(planner.plan_dense_scan(rows, [spec], 10**6)) == is_dense


@pytest.mark.parametrize("sort_key", ["series0", "step"])
def test_dense_slots_follow_the_row_order(sort_key):
    rows = pl.DataFrame({"y": range(1200)}).with_columns(series0=ROW // 40, step=ROW % 40)
    rows = rows.sort(sort_key, maintain_order=True)
    domain = KeyDomain({"step": (0, 39)}, CompositeKey("series", {"id": 30}))
    table = PartitionedFrame.from_frame(rows).with_row_count(10**6)
    assert table.summarize(domain.keys, {"y": "sum"}, domain)["y"].equals(rows["y"])


def test_batch_that_is_added_twice_changes_no_result(monkeypatch):
    map_batches = pl.LazyFrame.map_batches

    def map_each_batch_twice(rows, function, **options):
        return map_batches(rows, lambda batch: (function(batch), function(batch))[1], **options)

    monkeypatch.setattr(pl.LazyFrame, "map_batches", map_each_batch_twice)
    rows = pl.DataFrame({"key": [2, 3], "y": [1.0, 4.0]})
    spec = AggregationSpec(["key"], {"y": "sum"}, KeyDomain({"key": (0, 3)}))
    assert aggregate_dense(rows.lazy(), [(spec, planner.DenseLayout(spec.domain))]) is None
    with open_tables("dense", rows) as (table,):
        assert_same_rows(table.summarize(*spec), rows)


@STRATEGIES
@given(seed=SEEDS)
def test_scattered_values_are_at_their_indices(strategy, seed):
    rows = make_rows(seed)
    array = np.full(rows.height + 1, -99.0)
    with open_tables(strategy, rows) as (table,):
        scatter_values(table, pl.col("order"), "value", array)
    np.testing.assert_array_equal(array, [*rows.sort("order")["value"].to_numpy(), -99.0])


@pytest.mark.parametrize("how", ["left", "inner", "semi", "anti"])
@pytest.mark.parametrize("step", [0, 1, -3])
def test_join_on_consecutive_keys_equals_polars_join(how, step):
    rows = pl.DataFrame({"id": [4, None, 2, 9, 5, 3, -1, 6, 3]})
    other = pl.DataFrame({"id": [3, 4, 5]}).with_columns(number=7 + step * ROW, flag=True)
    expected = rows.join(other, "id", how, maintain_order="left")
    assert_frame_equal(join_frame(rows.lazy(), other, ["id"], how).collect(), expected)


def test_no_module_outside_the_engine_reads_its_state():
    executor_primitives = {"prepare_partitions", "run_tasks", "shuffle_partitions"}
    internal_names = {"partitions", "estimated_row_count", "is_out_of_core", "store_partitions"}
    uses = [
        f"{path.name}:{node.lineno}"
        for path in (REPOSITORY_ROOT / "src").rglob("*.py")
        if "engine" not in path.parts
        for node in ast.walk(ast.parse(path.read_bytes()))
        if isinstance(node, ast.Attribute) and node.attr in internal_names | executor_primitives
    ]
    assert uses == []
