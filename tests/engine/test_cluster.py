"""A real scheduler and two worker processes, on loopback."""

import os
import signal
import socket
import subprocess
import sys
import time

import polars as pl
import psutil
import pytest
from delta_tables import write_delta_log_table
from distributed import Client, LocalCluster, get_task_stream
from helpers import (
    EXAMPLE_PATH,
    FCAUDIT_COMMAND,
    assert_reports_equal,
    capture_input_error,
    make_sales_table,
    run_gate,
    run_score,
    write_text_file,
)

from fcaudit.engine import planner
from fcaudit.engine.executors import dask_worker, out_of_core
from fcaudit.engine.executors.dask import DaskExecutor
from fcaudit.read.sources import lake

COMPARED_KEYS = (
    "rows",
    "coverage",
    "grains",
    "scores",
    "comparisons",
    "offenders",
    "findings",
    "checks",
    "inputs",
)
KEYS = ["sku", "category", "store", "date"]
TABLE = make_sales_table(1, sku_count=9, day_count=70, include_returns=True).with_columns(
    pl.when(pl.int_range(pl.len()) % 53 > 0).then("b"), oos=pl.col("actual") == 0
)
TABLES_BY_ORDER = {
    "series": TABLE,
    "date": TABLE.sort("date"),
    "random": TABLE.sample(fraction=1, shuffle=True, seed=1),
}
pytestmark = pytest.mark.xdist_group("cluster")


@pytest.fixture(scope="module")
def client():
    free_address = "127.0.0.1:0"
    options = {
        "host": "127.0.0.1",
        "dashboard_address": free_address,
        "worker_dashboard_address": free_address,
    }
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as local,
        Client(local) as connected_client,
    ):
        yield connected_client


@pytest.fixture(autouse=True)
def _use_small_partitions_and_check_cleanup(monkeypatch):
    monkeypatch.setattr(planner, "MAX_PARTITION_ROWS", 400)
    os.mkdir("scratch")
    yield
    assert os.listdir("scratch") == []


def write_partitioned(table, name="t", count=3, suffix="parquet"):
    os.mkdir(name)
    for index, partition in enumerate(table.iter_slices(-(-table.height // count))):
        getattr(partition, f"write_{suffix}")(f"{name}/{index}.{suffix}")
    return name


def assert_same_on_cluster(target, data, run_command=run_score, **options):
    cluster_report = run_command(data, cluster=target, scratch="scratch", **options)
    assert_reports_equal(cluster_report, run_command(data, **options), COMPARED_KEYS)


def test_workers_read_the_delta_version_that_was_opened(client, monkeypatch):
    TABLE.write_delta("lake", delta_write_options={"partition_by": "category"})
    expected_report = run_score("lake")
    scan_delta_table = lake.scan_delta_table

    def scan_and_overwrite(directory, options):
        result = scan_delta_table(directory, options)
        TABLE.head(50).write_delta(directory, mode="overwrite")
        return result

    monkeypatch.setattr(lake, "scan_delta_table", scan_and_overwrite)
    with get_task_stream(client) as task_stream:
        report = run_score("lake", cluster=client, scratch="scratch")
    assert task_stream.data
    assert pl.read_delta("lake").height == 50
    assert report["inputs"][0]["notes"] == ["Delta version 0"]
    assert_reports_equal(report, expected_report, COMPARED_KEYS)


def test_workers_apply_delta_deletion_vectors(client):
    assert_same_on_cluster(client, write_delta_log_table("My Data"), id=["sku", "store"])


@pytest.mark.parametrize("order", TABLES_BY_ORDER)
def test_any_row_order_gives_the_local_report(client, order):
    grains = ["sku-store-day", "sku-week", "total-month"]
    assert_same_on_cluster(
        client.scheduler.address,
        write_partitioned(TABLES_BY_ORDER[order]),
        grain=grains,
        by=["store", "period"],
    )


@pytest.mark.parametrize(
    "options",
    [
        {
            "weight": "price",
            "under_cost": "price",
            "over_cost": 1,
            "stockout": "oos",
            "by": "demand_class",
        },
        {"benchmark": ["naive", "mean", "seasonal-naive"], "season": 7, "scale": "scored"},
        {
            "average": "series",
            "missing_forecast": "zero",
            "where": "store=north",
            "grain": "sku-week",
        },
    ],
)
def test_options_give_the_local_report(client, options):
    assert_same_on_cluster(client, write_partitioned(TABLES_BY_ORDER["random"], count=1), **options)


def test_joined_files_give_the_local_report(client):
    table = TABLES_BY_ORDER["random"]
    assert_same_on_cluster(
        client,
        write_partitioned(table.select("sku", "store", "date", "a", "b"), suffix="csv"),
        actuals_from=write_partitioned(
            table.select("sku", "store", "date", "actual").head(-9), "actuals"
        ),
        history=write_partitioned(
            make_sales_table(1, sku_count=8, day_count=35, day_offset=-35).drop("category"),
            "history",
        ),
        attributes=table.select("sku", "category").unique(),
        grain=["sku-week", "category-day"],
        benchmark="naive",
        missing_actual="zero",
    )


def test_long_table_with_origins_gives_the_local_report(client):
    long = TABLES_BY_ORDER["random"].unpivot(
        ["a", "b"], index=[*KEYS, "actual"], variable_name="model"
    )
    lags = [long.with_columns(pl.col("value") + lag, lag=lag) for lag in (1, 2)]
    assert_same_on_cluster(
        client,
        write_partitioned(pl.concat(lags)),
        grain="sku-week",
        history=make_sales_table(1, day_offset=-40),
    )


def test_wide_and_in_memory_tables_give_the_local_report(client):
    forecasts, actuals = (
        TABLE.pivot("date", index=KEYS[:3], values=name) for name in ("a", "actual")
    )
    assert_same_on_cluster(client, write_partitioned(forecasts, suffix="csv"), actuals_from=actuals)
    assert_same_on_cluster(client, write_partitioned(TABLE.select("actual", "a", "b"), "bare"))


def test_gate_gives_the_local_report(client):
    def run_command(data, **options):
        return run_gate(data, "wape<=5%", "change(wape[store=north])<=0pp", **options)

    assert_same_on_cluster(
        client, write_partitioned(TABLES_BY_ORDER["date"]), run_command, candidate="a", champion="b"
    )


def test_duplicate_across_files_is_detected(client):
    directory = write_partitioned(pl.concat([TABLE, TABLE.head(1).with_columns(a=99.0)]))
    assert capture_input_error(directory, cluster=client, scratch="scratch") == capture_input_error(
        directory
    )
    for policy in ("sum", "last"):
        assert_same_on_cluster(client, directory, duplicates=policy)


@pytest.mark.parametrize("line", ["q,many,1", "q,1,2,3", "q,1,inf"])
def test_bad_input_gets_the_same_message(client, line):
    files = [
        write_text_file("a.csv", "sku,actual,f\np,1,1\n"),
        write_text_file("b.csv", f"sku,actual,f\nr,1,1\n{line}\n"),
    ]
    assert capture_input_error(files, cluster=client, scratch="scratch") == capture_input_error(
        files
    )


def test_task_of_a_killed_worker_is_retried(client, monkeypatch):
    marker = os.path.abspath("killed")

    def write_blocks_then_die(*arguments):
        # This imports the worker's function, which is not patched.
        from fcaudit.engine.executors.scratch_files import write_shuffle_blocks

        blocks = write_shuffle_blocks(*arguments)
        if not os.path.exists(marker):
            open(marker, "w").close()
            os.kill(os.getpid(), signal.SIGKILL)
        return blocks

    monkeypatch.setattr(out_of_core, "write_shuffle_blocks", write_blocks_then_die)
    assert_same_on_cluster(client, write_partitioned(TABLES_BY_ORDER["random"]), grain="sku-week")
    assert os.path.exists(marker)
    client.wait_for_workers(2)


def test_version_mismatch_raises_input_error(client, monkeypatch):
    monkeypatch.setitem(dask_worker.VERSIONS, "polars", "0.1")
    assert "this machine has polars 0.1" in capture_input_error(
        EXAMPLE_PATH, cluster=client, scratch="scratch"
    )


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
def test_path_unreadable_by_workers_raises_input_error(client):
    # This path leads each process to its own working directory.
    process_local_path = f"/proc/self/cwd/{write_partitioned(TABLE)}"
    assert "cannot read" in capture_input_error(
        process_local_path, cluster=client, scratch="scratch"
    )
    assert "--scratch" in capture_input_error(
        EXAMPLE_PATH, cluster=client, scratch="/proc/self/cwd/scratch"
    )


def test_unreachable_scheduler_raises_input_error(monkeypatch):
    monkeypatch.setattr("fcaudit.engine.executors.dask_client.CONNECT_TIMEOUT_SECONDS", 1)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        assert "Cannot reach" in capture_input_error(
            EXAMPLE_PATH, cluster=address, scratch="scratch"
        )


def test_single_process_work_is_rejected_before_reading(cli):
    for line in ("incentive", "score --metric mdape"):
        assert "cannot run on a cluster" in cli(f"{line} missing.csv --cluster local").err


def test_progress_counts_partitions(client):
    messages = []
    with DaskExecutor(client, "scratch", messages.append) as executor:
        executor.start_stage("Waiting")
        executor.run_tasks(time.sleep, [(0.2,)] * 4)
    assert "Waiting: 0 of 4 partitions" in messages


def test_a_local_cluster_listens_on_loopback_and_stops_on_ctrl_c():
    os.mkfifo("pipe.csv")
    line = [*FCAUDIT_COMMAND, "score", "pipe.csv", "--cluster", "local", "--scratch", "scratch"]
    process = subprocess.Popen(
        line,
        stderr=subprocess.PIPE,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    )
    with open("pipe.csv", "w"):
        family = [
            psutil.Process(process.pid),
            *psutil.Process(process.pid).children(recursive=True),
        ]
        sockets = [c for member in family for c in member.net_connections() if c.status == "LISTEN"]
        os.killpg(process.pid, signal.SIGINT)
        errors = process.communicate(timeout=30)[1]
    assert {cluster_report.laddr.ip for cluster_report in sockets} == {"127.0.0.1"}
    assert (process.returncode, errors) == (130, b"")
    assert psutil.wait_procs(family, timeout=10)[1] == []
