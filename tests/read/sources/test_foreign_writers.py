"""Files as Spark, Databricks, BigQuery, Impala and Excel write them."""

import gzip
import json
import random
from datetime import date, datetime, timedelta
from decimal import Decimal
from pathlib import Path
from zoneinfo import ZoneInfo

import cloudpickle
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter
from delta_tables import write_delta_log_table
from helpers import capture_input_error, get_score, run_score, write_text_file

from fcaudit import InputError
from fcaudit.base import object_store
from fcaudit.read.sources import columnar, lake
from fcaudit.read.sources.delta import scan_delta_table


def assert_live_rows_scored(directory):
    report = run_score(directory, id=["sku", "store"], by="store")
    assert (report["rows"]["read"], get_score(report)["wape"]) == (3, pytest.approx(10))
    assert get_score(report, store="Köln Süd")["bias"] == 0


@pytest.mark.parametrize("directory", ["lake", "My Data/lake", "Bücher", "a%41 #[1]"])
def test_deletion_vectors_apply_under_any_directory(directory):
    assert_live_rows_scored(write_delta_log_table(directory))


@pytest.mark.parametrize("feature", ["v2Checkpoint", "vacuumProtocolCheck", "columnMapping"])
def test_delta_reader_feature_is_supported(feature):
    assert_live_rows_scored(write_delta_log_table("lake", [feature]))


def test_delta_type_widening_is_supported_without_deletion_vectors():
    assert_live_rows_scored(write_delta_log_table("purged", ["typeWidening"], has_vector=False))
    assert "type widening" in capture_input_error(write_delta_log_table("lake", ["typeWidening"]))


def test_delta_v2_checkpoint_with_sidecar_is_read():
    log_directory = Path(write_delta_log_table("lake", ["v2Checkpoint"]), "_delta_log")
    commit_path = next(log_directory.iterdir())
    protocol, metadata, *additions = map(json.loads, commit_path.read_text().splitlines())
    inferred_type = pa.array([action["add"] for action in additions]).type
    vector_type = pa.struct(
        field.with_type(pa.int32()) if field.name in ("offset", "sizeInBytes") else field
        for field in inferred_type["deletionVector"].type
    )
    types = {"partitionValues": pa.map_(pa.string(), pa.string()), "deletionVector": vector_type}
    add_type = pa.struct((field.name, types.get(field.name, field.type)) for field in inferred_type)
    sidecar_path = log_directory / "_sidecars" / "files.parquet"
    sidecar_path.parent.mkdir()
    pq.write_table(pa.Table.from_pylist(additions, pa.schema({"add": add_type})), sidecar_path)
    sidecar = {"path": "files.parquet", "sizeInBytes": sidecar_path.stat().st_size}
    actions = [{"checkpointMetadata": {"version": 0}}, protocol, metadata]
    actions.append({"sidecar": sidecar | {"modificationTime": 0}})
    checkpoint_name = f"{0:020}.checkpoint.80a083e8-7026-4e79-81be-64bd76c43a11.json"
    (log_directory / checkpoint_name).write_text("\n".join(map(json.dumps, actions)))
    commit_path.write_text('{"commitInfo": {}}')
    assert_live_rows_scored("lake")


def test_unsupported_delta_table_raises_input_error():
    write_delta_log_table("mapped", ["columnMapping"], {"delta.columnMapping.mode": "name"})
    assert "column mapping" in capture_input_error("mapped")
    write_delta_log_table("widened", ["typeWidening"], widened_type="decimal(20,2)")
    assert "'actual' was widened to decimal" in capture_input_error("widened")
    write_delta_log_table("future", ["futureFeature"])
    assert "futureFeature" in capture_input_error("future")


def test_serialized_delta_scan_keeps_its_version():
    pl.DataFrame({"actual": [1, 2]}).write_delta("lake")
    description, frame = scan_delta_table("lake", None)
    serialized_frame = cloudpickle.dumps(frame)
    pl.DataFrame({"actual": [3]}).write_delta("lake", mode="overwrite")
    assert description == "version 0"
    assert cloudpickle.loads(serialized_frame).collect()["actual"].to_list() == [1, 2]


def test_iceberg_table_in_azure_raises_input_error():
    with pytest.raises(InputError, match="PyIceberg cannot read az://"):
        lake.open_lake_table("az://plans/sales/metadata/v1.metadata.json", [])


def test_federated_google_credentials_raise_input_error(monkeypatch):
    path = write_text_file("google.json", '{"type": "external_account"}')
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", path)
    with pytest.raises(InputError, match="unsupported type 'external_account'"):
        object_store.get_storage_options("gs://plans/sales.parquet")


@pytest.mark.parametrize("zone", ["Europe/Berlin", "Asia/Kolkata", "Pacific/Auckland"])
@pytest.mark.parametrize(
    "options",
    [{}, {"store_schema": False}, {"store_schema": False, "use_deprecated_int96_timestamps": True}],
)
def test_parquet_instants_require_their_time_zone(monkeypatch, zone, options):
    midnights = [datetime(2026, 3, 31, tzinfo=ZoneInfo(zone)) + timedelta(n) for n in range(3)]
    dates = pa.array(midnights, pa.timestamp("us", "UTC"))
    table = pa.table({"date": dates, "actual": [10] * 3, "forecast": [13, 7, 10]})
    pq.write_table(table, "t.parquet", **options)
    monkeypatch.delenv("TZ", raising=False)
    assert "another time zone" in capture_input_error("t.parquet", grain="month")
    monkeypatch.setenv("TZ", zone)
    assert get_score(run_score("t.parquet", grain="month"))["wape"] == pytest.approx(20)


def write_arrow_stream(table):
    table.write_ipc_stream("t.arrows")
    return "t.arrows"


def make_midnight_table(zone):
    """Return three local midnights of `zone` in UTC. The WAPE of its local months is 20%."""
    midnights = [datetime(2026, 3, 31, tzinfo=ZoneInfo(zone)) + timedelta(n) for n in range(3)]
    dates = pl.Series(midnights).dt.convert_time_zone("UTC")
    return pl.DataFrame({"date": dates, "actual": 10, "forecast": [13, 7, 10]})


@pytest.mark.parametrize("zone", ["Europe/Berlin", "Pacific/Auckland"])
@pytest.mark.parametrize(
    "convert_table",
    [pl.DataFrame.lazy, pl.DataFrame.to_pandas, pl.DataFrame.to_arrow, write_arrow_stream],
)
def test_in_memory_instants_require_their_time_zone(monkeypatch, zone, convert_table):
    table = make_midnight_table(zone)
    monkeypatch.delenv("TZ", raising=False)
    assert "another time zone" in capture_input_error(convert_table(table), grain="month")
    zoned_table = convert_table(table.with_columns(pl.col("date").dt.convert_time_zone(zone)))
    assert get_score(run_score(zoned_table, grain="month"))["wape"] == pytest.approx(20)
    monkeypatch.setenv("TZ", zone)
    assert get_score(run_score(convert_table(table), grain="month"))["wape"] == pytest.approx(20)


@pytest.mark.parametrize("zone", ["Europe/Berlin", "Pacific/Auckland"])
def test_text_midnights_require_their_own_offset(monkeypatch, zone):
    monkeypatch.setenv("TZ", zone)
    table = make_midnight_table(zone)
    table.write_csv("utc.csv")
    assert "UTC offset of their own" in capture_input_error("utc.csv", grain="month")
    table.with_columns(pl.col("date").dt.convert_time_zone(zone)).write_csv("local.csv")
    assert get_score(run_score("local.csv", grain="month"))["wape"] == pytest.approx(20)


@pytest.mark.parametrize("offset", ["Z", "+00:00"])
def test_text_dates_at_noon_are_read_with_a_literal_offset(offset):
    rows = [f"2026-01-0{day}T12:00:00{offset},10,11\n" for day in (1, 2)]
    path = write_text_file("noon.csv", "date,actual,forecast\n" + "".join(rows))
    assert "%Y-%m-%dT%H:%M:%SZ" in capture_input_error(path)
    span = run_score(path, date_format=f"%Y-%m-%dT%H:%M:%S{offset}")["span"]
    assert (span["first"], span["last"]) == ("2026-01-01", "2026-01-02")


def test_pandas_datetime_objects_keep_their_own_offsets():
    dates = map(datetime.fromisoformat, ["2026-03-01T00:00+01:00", "2026-04-01T00:00+02:00"])
    span = run_score(pd.DataFrame({"date": list(dates), "actual": 10, "forecast": 11}))["span"]
    assert (span["first"], span["last"]) == ("2026-03", "2026-04")


def test_parquet_local_times_ignore_the_time_zone(monkeypatch):
    monkeypatch.setenv("TZ", "Asia/Tokyo")
    dates = pa.array([datetime(2026, 3, 31, 23), datetime(2026, 4, 1, 23)], pa.timestamp("ns"))
    table = pa.table({"date": dates, "actual": [10, 10], "forecast": [13, 7]})
    pq.write_table(table, "t.parquet", store_schema=False)
    assert get_score(run_score("t.parquet", grain="month"))["wape"] == pytest.approx(30)


def test_wide_decimals_are_read_without_merging_ids():
    def write_table(values):
        ids = pa.array([Decimal(2**60), Decimal(2**60 + 1)], pa.decimal256(76, 38))
        forecasts = pa.array(values, pa.decimal256(76, 38))
        pq.write_table(pa.table({"sku": ids, "actual": [2, 2], "forecast": forecasts}), "t.parquet")
        return "t.parquet"

    report = run_score(write_table([Decimal("2.5"), Decimal("0." + "9" * 30)]))
    assert (report["grains"][0]["series"], get_score(report)["wape"]) == (2, 37.5)
    assert "more than 20 digits" in capture_input_error(write_table([Decimal(10**30)] * 2))


def test_binary_columns_are_read_as_text():
    labels = {"sku": ["Käse".encode(), b"Tee"], "region": [b"north", b"south"]}
    pl.DataFrame(labels | {"actual": [10, 10], "forecast": [12, 15]}).write_parquet("t.parquet")
    assert get_score(run_score("t.parquet", where="sku=Käse"))["wape"] == 20
    assert get_score(run_score("t.parquet", where="region=south"))["wape"] == 50


def test_binary_decoding_matches_the_utf8_codec():
    def decode_value(value):
        try:
            text = value.decode()
        except UnicodeDecodeError:
            return value.hex()
        return value.hex() if min(text) < " " or "\x7f" in text else text

    rng = random.Random(0)
    values = [rng.randbytes(rng.randint(1, 4)) for _ in range(20_000)]
    source = columnar.create_in_memory_source(pl.DataFrame({"sku": values}), "table")
    assert source.scan_partitions()[0].collect()["c0"].to_list() == list(map(decode_value, values))


@pytest.mark.parametrize("row_counts", [(2, 1), (1, 1, 1), (1, 3, 0)])
@pytest.mark.parametrize("note_length", [1, 5000])
def test_json_lines_parts_of_any_length_are_read(row_counts, note_length):
    row = {"actual": 10, "forecast": 11, "note": "x" * note_length}
    for part, row_count in enumerate(row_counts):
        lines = [json.dumps({"sku": f"S{part}-{index}"} | row) + "\n" for index in range(row_count)]
        write_text_file(f"parts/part-{part}.json", "".join(lines))
    if max(row_counts) > 1:
        write_text_file("parts/manifest.json", '{"job": "nightly", "parts": 2}\n')
    assert run_score("parts")["rows"]["read"] == sum(row_counts)


WRITER_BY_SUFFIX = {
    "parquet": pl.DataFrame.write_parquet,
    "arrow": pl.DataFrame.write_ipc,
    "xlsx": pl.DataFrame.write_excel,
    "csv.gz": lambda table, path: Path(path).write_bytes(gzip.compress(table.write_csv().encode())),
}


def write_part_and_manifest(suffix="parquet"):
    write_text_file("parts/manifest.json", '{"job": "nightly", "parts": 2, "sku": "all"}')
    table = pl.DataFrame({"sku": ["a", "b"], "actual": 10, "forecast": 11})
    WRITER_BY_SUFFIX[suffix](table, f"parts/1.{suffix}")


@pytest.mark.parametrize("suffix", WRITER_BY_SUFFIX)
@pytest.mark.parametrize(
    "row",
    [
        {"sku": "c", "actual": 10, "forecast": 20},
        {"SKU": "c", "Actual": 10, "Forecast": 20},
    ],
)
def test_json_row_beside_any_format_is_read(suffix, row):
    write_part_and_manifest(suffix)
    write_text_file("parts/0.json", json.dumps(row))
    assert get_score(run_score("parts"))["wape"] == pytest.approx(40)


@pytest.mark.parametrize(("name", "expected_wape"), [("0.json", 10), ("2.json", 55)])
def test_json_row_keeps_its_position_among_the_files(name, expected_wape):
    write_part_and_manifest()
    write_text_file(f"parts/{name}", '{"sku": "a", "actual": 10, "forecast": 20}')
    assert get_score(run_score("parts", duplicates="last"))["wape"] == pytest.approx(expected_wape)


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize(
    "metadata",
    [
        {"sku": "string", "actual": "int64", "forecast": "int64"},
        {"sku": {"nulls": 0}, "actual": {"nulls": 0}, "forecast": {"nulls": 0}},
        {"actual": 20, "forecast": 40, "wape": 1.0},
        {"forecast": "2026-01-09"},
    ],
)
def test_json_metadata_with_column_names_is_skipped(metadata, indent):
    write_part_and_manifest()
    write_text_file("parts/0.json", json.dumps(metadata, indent=indent))
    assert run_score("parts")["rows"]["read"] == 2


def test_json_row_with_many_other_keys_is_read():
    write_part_and_manifest()
    row = {"schema_version": 1, "sku": "c", "actual": 10, "forecast": 20}
    write_text_file("parts/0.json", json.dumps(row | dict.fromkeys("uvwx", "text")))
    report = run_score("parts", id="sku", forecast="forecast")
    assert get_score(report)["wape"] == pytest.approx(40)


@pytest.mark.parametrize(
    "text", ['{"sku": "c", "actual": 10, "fore', '{\n"sku": "c",\n"actual": 10,\n"forecast": 20\n}']
)
def test_unreadable_json_row_raises_input_error(text):
    write_part_and_manifest()
    write_text_file("parts/0.json", text)
    assert "0.json" in capture_input_error("parts")


def write_serial_dates(path, days, *, uses_1904_dates):
    with xlsxwriter.Workbook(path, {"date_1904": uses_1904_dates}) as workbook:
        sheet, number_format = workbook.add_worksheet(), workbook.add_format({"num_format": "0"})
        sheet.write_row(0, 0, ["sku", "date", "actual", "forecast"])
        for row, day in enumerate(days, 1):
            sheet.write_row(row, 0, [45000, None, 10, 11])
            sheet.write_datetime(row, 1, day, number_format)
    return path


@pytest.mark.parametrize("uses_1904_dates", [False, True])
def test_serial_dates_follow_the_date_system(uses_1904_dates):
    days = [date(2025, 6, 9), date(2025, 6, 10)]
    path = write_serial_dates("t.xlsx", days, uses_1904_dates=uses_1904_dates)
    span = run_score(path, where="sku=45000")["span"]
    assert (span["first"], span["last"]) == ("2025-06-09", "2025-06-10")


def test_serial_dates_of_both_date_systems_raise_input_error():
    paths = [
        write_serial_dates("mac.xlsx", [date(2025, 6, 9)], uses_1904_dates=True),
        write_serial_dates("pc.xlsx", [date(2025, 6, 10)], uses_1904_dates=False),
    ]
    assert "1904 date system" in capture_input_error(paths)


def test_origins_that_may_be_local_midnights_require_a_time_zone(monkeypatch):
    days = pl.date_range(pl.date(2026, 1, 2), pl.date(2026, 1, 6), eager=True)
    midnights = days.cast(pl.Datetime).dt.offset_by("-1d").dt.replace_time_zone("Europe/Berlin")
    table = {"date": days, "origin": midnights.dt.convert_time_zone("UTC")}
    pl.DataFrame(table | {"actual": 100, "forecast": 110}).write_parquet("t.parquet")
    monkeypatch.delenv("TZ", raising=False)
    assert "has origins such as" in capture_input_error("t.parquet")
    monkeypatch.setenv("TZ", "Europe/Berlin")
    assert run_score("t.parquet")["lags"] == [1]
