"""Object stores and lake tables give the same report as the equivalent local file."""

import gzip
import io
import json
import os
import shutil
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import servers
from delta_tables import write_delta_log_table
from deltalake import DeltaTable
from helpers import (
    EXAMPLE_PATH,
    assert_reports_equal,
    capture_input_error,
    get_score,
    make_sales_table,
    run_score,
)
from pyiceberg.catalog.sql import SqlCatalog
from servers import S3_ACCESS_KEY, S3_SECRET_KEY, TcpProxy

from fcaudit.workflow import audit

pytestmark = pytest.mark.xdist_group("s3")
SALES = pl.read_parquet(EXAMPLE_PATH)


@pytest.fixture(scope="module")
def server():
    with servers.run_s3_server() as port_and_client:
        yield port_and_client


@pytest.fixture
def client(server, monkeypatch):
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name, value in {
        "ENDPOINT_URL": f"http://127.0.0.1:{server[0]}",
        "ACCESS_KEY_ID": S3_ACCESS_KEY,
        "SECRET_ACCESS_KEY": S3_SECRET_KEY,
        "EC2_METADATA_DISABLED": "true",
        "SHARED_CREDENTIALS_FILE": "credentials",
        "CONFIG_FILE": "config",
    }.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    return server[1]


@pytest.fixture
def force_remote_scan(monkeypatch):
    monkeypatch.setattr("fcaudit.read.sources.remote_files.MIN_REMOTE_SCAN_BYTES", 0)


def upload_table(client, key, table):
    buffer = io.BytesIO()
    if key.endswith(".csv"):
        table.write_csv(buffer)
    else:
        table.write_parquet(buffer)
    client.put_object(Bucket="plans", Key=key, Body=buffer.getvalue())
    return f"s3://plans/{key}"


def list_keys(client, prefix):
    response = client.list_objects_v2(Bucket="plans", Prefix=prefix)
    return [entry["Key"] for entry in response.get("Contents", ())]


@pytest.mark.parametrize("key", ["a/sales 2026 [1].parquet", "a/sales.csv"])
def test_single_object_matches_local_file(client, force_remote_scan, key):
    assert_reports_equal(run_score(upload_table(client, key, SALES)), run_score(EXAMPLE_PATH))


@pytest.mark.parametrize("min_scan_bytes", [0, 10**9])
def test_partitioned_prefix_matches_local_file(client, monkeypatch, min_scan_bytes):
    monkeypatch.setattr("fcaudit.read.sources.remote_files.MIN_REMOTE_SCAN_BYTES", min_scan_bytes)
    for (category,), partition in SALES.group_by("category"):
        upload_table(client, f"hive/category={category}/0.parquet", partition.drop("category"))
    for ignored_key in (
        "hive/_SUCCESS",
        "hive/README.md",
        "hive-old/0.csv",
        "hive/_temporary/0.csv",
    ):
        client.put_object(Bucket="plans", Key=ignored_key, Body=b"a,b\n1,2\n")
    for url in ("s3://plans/hive", "s3://plans/hive/"):
        assert_reports_equal(
            run_score(url, grain="category-month"), run_score(EXAMPLE_PATH, grain="category-month")
        )


def test_remote_scan_fetches_only_required_columns(client, server, monkeypatch):
    table = make_sales_table(1, sku_count=600)
    unused_columns = [
        pl.int_range(pl.len()).hash(n).cast(pl.String).alias(f"note {n}") for n in range(12)
    ]
    table.with_columns(unused_columns).write_parquet(
        "wide.parquet", row_group_size=table.height // 12
    )
    client.upload_file("wide.parquet", "plans", "wide.parquet")
    options = {"id": ["sku", "store"], "forecast": ["a", "b"]}
    with TcpProxy(server[0]) as proxy:
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{proxy.port}")
        assert_reports_equal(
            run_score("s3://plans/wide.parquet", **options), run_score("wide.parquet", **options)
        )
    assert proxy.response_byte_count < os.path.getsize("wide.parquet") / 3


def test_aws_profile_supplies_credentials(client, monkeypatch):
    Path("credentials").write_text(
        f"[night]\naws_access_key_id={S3_ACCESS_KEY}\naws_secret_access_key={S3_SECRET_KEY}\n"
    )
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    monkeypatch.setenv("AWS_PROFILE", "night")
    assert run_score(upload_table(client, "profile.csv", SALES))["rows"]["read"] == SALES.height
    monkeypatch.setenv("AWS_PROFILE", "day")
    assert "profile (day) could not be found" in capture_input_error("s3://plans/profile.csv")


def test_reports_in_a_bucket_can_be_written_trended_and_compared(cli, client):
    for month in (1, 2):
        outputs = f"-o s3://plans/r/{month}.json --details s3://plans/d/{month}.parquet"
        assert cli(f"score {EXAMPLE_PATH} --where week=2026-0{month} {outputs}").status == 0
    assert not list(Path().iterdir())
    response = client.get_object(Bucket="plans", Key="r/2.json")
    assert_reports_equal(json.load(response["Body"]), run_score(EXAMPLE_PATH, where="week=2026-02"))
    assert (response["ContentType"], list_keys(client, "d/")) == (
        "application/json",
        ["d/1.parquet", "d/2.parquet"],
    )
    assert cli("trend s3://plans/r --format json").json["reports"] == [
        f"s3://plans/r/{n}.json" for n in (1, 2)
    ]
    Path("fcaudit.toml").write_text('against = "s3://plans/r/2.json"')
    assert cli(f"gate {EXAMPLE_PATH} --where week=2026-02 --check change(wape)<=0pp").status == 0


def test_invalid_url_or_credentials_exit_2_and_write_nothing(cli, client, monkeypatch):
    valid_url = upload_table(client, "good.csv", SALES)

    def capture_cli_error(command_line):
        result = cli(f"{command_line} -o s3://plans/failed/r.json -o r.json")
        assert (result.status, "s3cret" in result.err) == (2, False), result.err
        return result.err

    assert "no such bucket" in capture_cli_error("score s3://nowhere/sales.csv")
    assert "no such bucket" in capture_cli_error(f"score {valid_url} -o s3://nowhere/r.json")
    assert "does not exist" in capture_cli_error("score s3://plans/missing.csv")
    assert "does not exist" in capture_cli_error("trend s3://plans/missing.json")
    assert "is also an input" in capture_cli_error(f"score {valid_url} --details {valid_url}")
    assert "kind of address" in capture_cli_error(f"score {valid_url} -o ftp://plans/r.json")
    assert "kind of address" in capture_cli_error("score s3:/plans/good.csv")
    assert "only a bucket" in capture_cli_error(
        f"score s3://{S3_ACCESS_KEY}:{S3_SECRET_KEY}@plans/good.csv"
    )
    assert "nope" in capture_cli_error(f"score {valid_url} --actual nope")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wr0ng-s3cret")
    assert "did not accept the credentials" in capture_cli_error(f"score {valid_url}")
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{servers.find_free_ports(1)[0]}")
    assert "could not be reached" in capture_cli_error(f"score {valid_url}")
    assert (list_keys(client, "failed/"), list(Path().iterdir())) == ([], [])


@pytest.mark.parametrize("key", ["dropped.csv", "dropped.parquet"])
def test_dropped_connection_raises_input_error(client, server, force_remote_scan, monkeypatch, key):
    url = upload_table(client, key, SALES)
    with TcpProxy(server[0], max_bytes=15_000) as proxy:
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{proxy.port}")
        assert "connection was lost" in capture_input_error(url)


def test_object_replaced_during_run_raises_input_error(client, force_remote_scan, monkeypatch):
    url = upload_table(client, "moving.parquet", SALES)
    prepare_dataset = audit.prepare_dataset

    def replace_object_and_prepare(*arguments):
        upload_table(client, "moving.parquet", SALES.head(99))
        return prepare_dataset(*arguments)

    monkeypatch.setattr(audit, "prepare_dataset", replace_object_and_prepare)
    assert "changed while it was being read" in capture_input_error(url)


def write_delta_table(directory, options):
    SALES.with_columns(pl.col("actual") * 2).write_delta(
        directory, storage_options=options, delta_write_options={"partition_by": "category"}
    )
    SALES.write_delta(directory, mode="overwrite", storage_options=options)
    DeltaTable(directory, storage_options=options).delete("sku = 'DAI-022'")
    return directory


def write_iceberg_table(directory, options):
    warehouse = directory if options else f"file://{os.path.abspath(directory)}"
    catalog = SqlCatalog("plans", uri="sqlite:///catalog.db", warehouse=warehouse, **options or {})
    catalog.create_namespace("plan")
    table = catalog.create_table("plan.sales", SALES.to_arrow().schema)
    table.append(SALES.with_columns(pl.col("actual") * 2).to_arrow())
    table.overwrite(SALES.to_arrow())
    table.delete("sku = 'DAI-022'")
    catalog.close()
    return table.location().removeprefix("file://")


WRITER_BY_LAKE_FORMAT = {"delta": write_delta_table, "iceberg": write_iceberg_table}


def score_current_rows():
    return run_score(SALES.filter(pl.col("sku") != "DAI-022"), grain="category-month")


@pytest.mark.parametrize("lake_format", WRITER_BY_LAKE_FORMAT)
def test_lake_table_is_read_at_its_latest_version(lake_format):
    directory = WRITER_BY_LAKE_FORMAT[lake_format]("lake/sales", None)
    report = run_score(directory, grain="category-month")
    assert_reports_equal(report, score_current_rows())
    assert report["inputs"][0]["notes"][0].startswith(lake_format.title())
    for path in ("lake", next(Path(directory).glob("[cd]*"))):
        assert "no longer part of it" in capture_input_error(path)
    for data_directory in Path(directory).glob("[cd]*"):
        shutil.rmtree(data_directory)
    assert "Cannot read" in capture_input_error(directory)


@pytest.mark.parametrize("lake_format", WRITER_BY_LAKE_FORMAT)
def test_lake_table_in_a_bucket_is_read_at_its_latest_version(client, lake_format):
    options = {"aws_allow_http": "true", "aws_region": "us-east-1"}
    if lake_format == "iceberg":
        options = {"s3.endpoint": client.meta.endpoint_url, "s3.region": "us-east-1"}
    parent_url = f"s3://plans/{lake_format}"
    directory = WRITER_BY_LAKE_FORMAT[lake_format](f"{parent_url}/sales", options)
    assert_reports_equal(run_score(directory, grain="category-month"), score_current_rows())
    subdirectory = "data" if lake_format == "iceberg" else "category=Dairy"
    for path in (parent_url, f"{directory}/{subdirectory}"):
        assert "no longer part of it" in capture_input_error(path)


def test_iceberg_table_with_two_histories_requires_a_metadata_file():
    metadata_directory = Path(write_iceberg_table("lake", None), "metadata")
    latest_path = max(metadata_directory.glob("*.metadata.json"))
    shutil.copy(latest_path, metadata_directory / f"{latest_path.name[:6]}other.metadata.json")
    assert "several histories" in capture_input_error(metadata_directory.parent)
    assert_reports_equal(run_score(latest_path, grain="category-month"), score_current_rows())


def test_lake_table_with_local_midnights_requires_time_zone(monkeypatch):
    berlin_midnights = pl.col("week").cast(pl.Datetime("us")).dt.replace_time_zone("Europe/Berlin")
    SALES.with_columns(berlin_midnights).write_delta("lake")
    monkeypatch.delenv("TZ", raising=False)
    assert "2026-01-04 23:00, which may be" in capture_input_error("lake")
    monkeypatch.setenv("TZ", "Europe/Berlin")
    assert_reports_equal(
        run_score("lake", grain="sku-month"), run_score(EXAMPLE_PATH, grain="sku-month")
    )


def upload_directory(client, directory, prefix):
    for path in Path(directory).rglob("*"):
        if path.is_file():
            client.upload_file(str(path), "plans", f"{prefix}/{path.relative_to(directory)}")
    return f"s3://plans/{prefix}"


@pytest.mark.parametrize("prefix", ["vectors/plain", "vectors/My Data", "vectors/Bücher 50%"])
def test_deletion_vectors_apply_under_any_prefix(client, prefix):
    url = upload_directory(client, write_delta_log_table("lake"), prefix)
    report = run_score(url, id=["sku", "store"])
    assert (report["rows"]["read"], get_score(report)["wape"]) == (3, pytest.approx(10))


def test_iceberg_metadata_is_detected_after_the_first_page(client):
    options = {"s3.endpoint": client.meta.endpoint_url, "s3.region": "us-east-1"}
    directory = write_iceberg_table("s3://plans/paged", options)
    for index in range(1001):
        key = f"{directory.removeprefix('s3://plans/')}/metadata/0-{index}.avro"
        client.put_object(Bucket="plans", Key=key, Body=b"")
    assert_reports_equal(run_score(directory, grain="category-month"), score_current_rows())


@pytest.mark.parametrize("suffix", [".gz.metadata.json", ".metadata.json.gz"])
def test_compressed_iceberg_metadata_is_not_skipped(suffix):
    directory = write_iceberg_table("lake", None)
    latest_path = max(Path(directory, "metadata").glob("*.metadata.json"))
    content = latest_path.read_bytes()
    latest_path.unlink()
    Path(str(latest_path).replace(".metadata.json", suffix)).write_bytes(gzip.compress(content))
    if suffix.endswith(".gz"):
        assert "Decompress a copy" in capture_input_error(directory)
        latest_path.write_bytes(content)
    assert_reports_equal(run_score(directory, grain="category-month"), score_current_rows())


def test_empty_object_raises_input_error(client):
    upload_table(client, "truncated/0.parquet", SALES)
    client.put_object(Bucket="plans", Key="truncated/1.parquet", Body=b"")
    for url in ("s3://plans/truncated", "s3://plans/truncated/1.parquet"):
        assert "1.parquet is empty" in capture_input_error(url)


def test_directory_markers_are_ignored(client):
    for key in ("marked/", "marked/part.parquet/", "marked/unused/"):
        client.put_object(Bucket="plans", Key=key, Body=b"")
    upload_table(client, "marked/part.parquet/0.parquet", SALES)
    assert_reports_equal(run_score("s3://plans/marked"), run_score(EXAMPLE_PATH))


def test_remote_int96_and_wide_decimals_match_local_file(client, force_remote_scan, monkeypatch):
    monkeypatch.setenv("TZ", "Europe/Berlin")
    midnights = pl.col("week").cast(pl.Datetime("us")).dt.replace_time_zone("Europe/Berlin")
    table = SALES.with_columns(midnights).to_arrow()
    wide_actuals = table["actual"].cast(pa.decimal256(76, 38))
    wide_table = table.set_column(table.column_names.index("actual"), "actual", wide_actuals)
    for name, content in {"int96.parquet": table, "bignumeric.parquet": wide_table}.items():
        pq.write_table(content, name, use_deprecated_int96_timestamps=True, store_schema=False)
        client.upload_file(name, "plans", name)
        assert_reports_equal(
            run_score(f"s3://plans/{name}", grain="sku-month"),
            run_score(EXAMPLE_PATH, grain="sku-month"),
        )


def test_copied_iceberg_table_raises_input_error():
    assert "is a copy" in capture_input_error(
        shutil.copytree(write_iceberg_table("lake", None), "copy")
    )
