"""Local files, directories and standard input."""

import os
import subprocess
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import (
    EXAMPLE_PATH,
    FCAUDIT_COMMAND,
    assert_reports_equal,
    capture_input_error,
    get_finding_codes,
    get_score,
    make_sales_table,
    make_weekly_series,
    run_score,
    write_text_file,
)


def test_files_are_concatenated_by_column_name():
    write_text_file("a.csv", "sku,actual,f\np,10,12\n")
    write_text_file("b.csv", "F;Actual;SKU\n25;20;q\n")
    pl.DataFrame({"sku": [7], "actual": pl.Series([10], dtype=pl.Int32), "f": [9.0]}).write_parquet(
        "c.parquet"
    )
    score = get_score(run_score(["a.csv", "b.csv", "c.parquet"]))
    assert (score["series"], score["wape"], score["bias"]) == (3, 20, 15)


def test_hive_partition_values_remain_text():
    for key in ("007", "7"):
        Path(f"sales/store={key}").mkdir(parents=True)
        make_weekly_series([1, 2], f=[1, 1]).write_parquet(f"sales/store={key}/part.parquet")
    write_text_file("sales/_SUCCESS", "")
    assert get_score(run_score("sales", by="store"), store="007")["points"] == 2


def test_brackets_in_file_name_are_not_a_glob_pattern():
    write_text_file("a1.csv", "actual,f\n1,9\n")
    assert get_score(run_score(write_text_file("a[1].csv", "actual,f\n4,5\n")))["wape"] == 25


def test_models_are_named_after_their_files():
    write_text_file("actuals.csv", "sku,actual\np,10\nq,0\n")
    files = [
        write_text_file("ets.csv", "sku,value\np,9\nq,1\n"),
        write_text_file("arima.csv", "sku,value\nq,0\np,15\n"),
    ]
    report = run_score(files, actuals_from="actuals.csv")
    assert (get_score(report, "ets")["wape"], get_score(report, "arima")["wape"]) == (20, 50)


@pytest.mark.parametrize(
    "data", [b"actual,f\n4,5\n", EXAMPLE_PATH.read_bytes()], ids=["csv", "parquet"]
)
def test_standard_input_is_scored(data):
    process = subprocess.run(
        [*FCAUDIT_COMMAND, "score", "-"], input=data, capture_output=True, check=True
    )
    assert process.stdout.startswith(b"stdin\nScored   all")


@pytest.mark.parametrize(
    ("name", "data", "expected_text"),
    [
        ("t.csv", b"", "is empty"),
        ("t.csv", b"sku,actual,f\n", "no rows"),
        ("t.csv", b"sku,a,b\nx,1,2\n", "--actual"),
        ("t.csv", b"sku,actual\nx,1\n", "--forecast"),
        ("t.parquet", b"not parquet", "Cannot read"),
        ("t.parquet", EXAMPLE_PATH.read_bytes()[:20_000], "Cannot read"),
        ("t.parquet", b"PAR1" + bytes(30_000) + EXAMPLE_PATH.read_bytes()[30_004:], "Cannot read"),
        ("t.xlsx", b"PK\x03\x04broken", "Cannot read"),
        ("t.csv.gz", b"\x1f\x8bbroken", "Cannot read"),
        ("t.jsonl", b'{"actual": 1, "f": \n', "Cannot read"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_invalid_file_exits_2_with_one_message(cli, name, data, expected_text):
    Path(name).write_bytes(data)
    result = cli(f"score {name} --output out.json")
    assert (result.status, result.out, Path("out.json").exists()) == (2, "", False)
    assert name in result.err
    assert expected_text in result.err
    # Any further lines are the commands that answer the error.
    assert len(result.err.partition("\nRun ")[0].splitlines()) == 2


def test_missing_file_error_suggests_similar_name():
    write_text_file("sales.csv", "x")
    assert "Did you mean 'sales.csv'" in capture_input_error("sale.csv")


@pytest.mark.parametrize("column", ["actual", "b"])
@pytest.mark.parametrize("grain", ["sku-store-day", "category-month"])
def test_nan_and_infinity_absent_from_parquet_statistics_are_detected(column, grain):
    def write_table_with_value(value):
        is_modified_row = pl.int_range(pl.len()) == 300
        table = make_sales_table(1).with_columns(
            pl.when(is_modified_row).then(value).otherwise(column).alias(column)
        )
        table.write_parquet("t.parquet")
        return "t.parquet"

    expected = run_score(write_table_with_value(None), grain=grain)
    assert expected["rows"]["scored"] == 479
    assert_reports_equal(run_score(write_table_with_value(float("nan")), grain=grain), expected)
    assert "has the value inf" in capture_input_error(
        write_table_with_value(float("inf")), grain=grain
    )


def test_too_many_models_columns_or_slices_raise_input_error():
    def build_wide_csv(model_count):
        return (
            "sku,actual,"
            + ",".join(f"m{n}x" for n in range(model_count))
            + "\na"
            + ",1" * (model_count + 1)
            + "\n"
        )

    assert "Too many models" in capture_input_error(build_wide_csv(501))
    assert "Too many columns" in capture_input_error(build_wide_csv(20_001))
    many_series = pl.DataFrame({"sku": range(50_001), "actual": 1, "f": 1})
    assert "Too many slices" in capture_input_error(many_series, by="sku")


def test_binary_ids_are_converted_to_hex():
    table = pl.DataFrame({"sku": [b"\xff\x01", b"\xff\x02"], "week": 1, "actual": 4, "f": 5})
    assert get_score(run_score(table, by="sku"), sku="ff01")["wape"] == 25


def test_unused_dictionary_labels_do_not_change_the_report():
    def build_dictionary_array(*values):
        labels = pa.array(["North", "Total", "a", "unused"])
        return pa.DictionaryArray.from_arrays(
            [labels.index(value).as_py() for value in values], labels
        )

    columns = {"week": [1, 2], "actual": [4, 6], "forecast": [5, 5]}
    table = pa.table(
        {
            "region": build_dictionary_array("Total", "Total"),
            "model": build_dictionary_array("a", "a"),
            **columns,
        }
    )
    pq.write_table(table, "enums.parquet", store_schema=False)
    report = run_score("enums.parquet")
    assert (report["rows"]["scored"], report["columns"]["models"]) == (2, ["a"])
    assert get_finding_codes(report) == get_finding_codes(
        run_score(pl.read_parquet("enums.parquet"))
    )


@pytest.mark.parametrize(
    ("ids", "unused_ids", "options"),
    [
        (["1", "2", "10"], list("stuvwxyz"), {"where": "sku>=2"}),
        (["a", "b", "c"], ["A"], {"where": "sku!=A"}),
        (["Tea Total", "b", "c"], ["Tea"], {}),
    ],
)
def test_unused_categories_do_not_affect_filters_or_totals(ids, unused_ids, options):
    table = pl.DataFrame({"sku": ids, "store": [None, "x", "x"], "actual": [1, 2, 4], "f": 2})
    table.cast({"sku": pl.Enum(ids + unused_ids)}).write_parquet("enum.parquet")
    assert_reports_equal(run_score("enum.parquet", **options), run_score(table, **options))


def test_many_small_parquet_files_match_single_table():
    table = make_sales_table(3)
    Path("small_files").mkdir()
    for index, rows in enumerate(table.iter_slices(8)):
        rows.write_parquet(f"small_files/{index:02}.parquet")
    assert_reports_equal(run_score("small_files"), run_score(table))


def test_duration_id_column_raises_input_error():
    table = pl.DataFrame({"h": pl.Series([1, 2]).cast(pl.Duration), "actual": 1, "f": 2})
    assert "column 'h' holds Duration" in capture_input_error(table, id="h")


def write_file_with_byte_path(path, data):
    """Write `data` to the bytes `path`, and skip the test if the file system rejects the name."""
    try:
        file = Path(os.fsdecode(path))
        file.parent.mkdir(exist_ok=True)
        file.write_bytes(data)
    except OSError, UnicodeError:
        pytest.skip("needs a file system that allows names that are not UTF-8")
    return file


@pytest.mark.parametrize(
    ("path", "arguments", "expected_path"),
    [
        (b"caf\xe9.csv", "{path}", r"caf\xe9.csv"),
        (b"sales/caf\xe9.csv", "sales", r"sales/caf\xe9.csv"),
        (b"caf\xe9/sales.csv", "{path}", r"caf\xe9/sales.csv"),
        (b"caf\xe9.csv", "forecasts.csv --actuals-from {path}", r"caf\xe9.csv"),
    ],
)
def test_non_utf8_path_exits_2_with_the_cause(cli, path, arguments, expected_path):
    write_text_file("forecasts.csv", "sku,f\np,5\n")
    file = write_file_with_byte_path(path, b"sku,actual,f\np,4,5\n")
    result = cli(f"score {arguments.format(path=file)}")
    assert (result.status, result.out) == (2, "")
    assert f"{expected_path}: the path is not valid UTF-8" in result.err


def test_non_utf8_working_directory_raises_input_error(monkeypatch):
    file = write_file_with_byte_path(b"caf\xe9/sales.parquet", EXAMPLE_PATH.read_bytes())
    monkeypatch.chdir(file.parent)
    assert r"caf\xe9/sales.parquet: the path is not valid UTF-8" in capture_input_error(file.name)


def test_non_ascii_utf8_file_name_is_read():
    assert get_score(run_score(write_text_file("café.csv", "sku,actual,f\np,4,5\n")))["wape"] == 25
