"""Delimited text: dialects, encodings, number formats and malformed rows."""

import csv
import gzip
import io
from pathlib import Path

import pyarrow as pa
import pytest
from helpers import assert_reports_equal, capture_input_error, get_score, run_score, write_text_file

ROWS = [
    ["sku", "date", "actual", "forecast"],
    ["Café", "2026-01-05", "1200", "1100.5"],
    ["Café", "2026-01-12", "-5", "7.25"],
    ["NA", "2026-01-05", "0", "3"],
    ["007", "2026-01-05", "12", "10"],
    ["7", "2026-01-05", "9", "8"],
]


def format_csv(separator=",", line_terminator="\n", rows=ROWS, **options):
    buffer = io.StringIO()
    csv.writer(buffer, delimiter=separator, lineterminator=line_terminator, **options).writerows(
        rows
    )
    return buffer.getvalue()


CLEAN_CSV = format_csv()
CSV_VARIANTS = {
    "tabs": format_csv("\t"),
    "pipes": format_csv("|"),
    "windows": format_csv(line_terminator="\r\n"),
    "old mac": format_csv(line_terminator="\r"),
    "bom": "\ufeff" + CLEAN_CSV,
    "all quoted": format_csv(quoting=csv.QUOTE_ALL),
    "no last line end": CLEAN_CSV.rstrip(),
    "separator hint": "sep=;\n" + format_csv(";"),
    "decimal commas": format_csv(";").replace(".", ","),
    "european thousands": format_csv(";").replace(".", ",").replace("1200", "1.200"),
    "thousands": CLEAN_CSV.replace("1200", '"1,200"').replace("1100.5", '"1,100.5"'),
    "spaced thousands": CLEAN_CSV.replace("1200", "1\u202f200"),
    "currency": CLEAN_CSV.replace("1200", "$1200").replace("7.25", "7.25 €"),
    "accounting": CLEAN_CSV.replace(",-5", ",(5)"),
    "trailing minus": CLEAN_CSV.replace(",-5", ",5-"),
    "unicode minus": CLEAN_CSV.replace(",-5", ",\u22125"),
    "padding": CLEAN_CSV.replace(",", " , "),
    "padded quotes": format_csv(quoting=csv.QUOTE_ALL).replace(",", ", "),
    "decomposed accent": CLEAN_CSV.replace("é", "e\u0301", 1),
    "title": "Forecast export\nRun on 5 January 2026\n\n" + CLEAN_CSV,
    "padded title": "Forecast export,,,\n,,,\n" + CLEAN_CSV,
    "notes": CLEAN_CSV + "\nSource: planning system\n",
    "blank rows": CLEAN_CSV.replace("\n", "\n\n"),
    "empty rows": CLEAN_CSV + ",,,\n,,,\n",
    "trailing separators": CLEAN_CSV.replace("\n", ",\n"),
    "uppercase header": CLEAN_CSV.replace("sku,date,actual", " SKU ,DATE,Actual "),
    "unnamed index": format_csv(rows=[[n - 1 if n else "", *row] for n, row in enumerate(ROWS)]),
}


@pytest.mark.parametrize("variant", CSV_VARIANTS)
def test_csv_variant_matches_clean_csv(variant):
    expected = run_score(CLEAN_CSV)
    assert expected["grains"][0]["series"] == 4
    assert_reports_equal(run_score(write_text_file("other.csv", CSV_VARIANTS[variant])), expected)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_non_utf8_encoding_requires_the_encoding_option(encoding):
    path = write_text_file("other.csv", CLEAN_CSV, encoding)
    assert "--encoding" in capture_input_error(path)
    assert_reports_equal(run_score(path, encoding=encoding), run_score(CLEAN_CSV))


def test_undecodable_byte_beyond_sample_raises_input_error():
    rows = "".join(f"s{n},1,1\n" for n in range(30_000))
    assert "--encoding" in capture_input_error(
        write_text_file("t.csv", f"sku,actual,f\n{rows}Café,1,1\n", "cp1252")
    )


def test_compressed_csv_matches_clean_csv():
    Path("t.csv.gz").write_bytes(gzip.compress(CLEAN_CSV.encode()))
    with pa.output_stream("t.csv.zst", compression="zstd") as file:
        file.write(CLEAN_CSV.encode())
    for name in ("t.csv.gz", "t.csv.zst"):
        assert_reports_equal(run_score(name), run_score(CLEAN_CSV))


@pytest.mark.parametrize("null_token", ["", "NA", "N/A", "-", "#N/A", "NaN", "null"])
def test_null_token_is_a_missing_value(null_token):
    assert run_score(CLEAN_CSV.replace(",12,", f",{null_token},"))["rows"]["excluded"] == {
        "missing_actual": 1
    }


def test_numerically_equal_ids_stay_distinct():
    report = run_score(
        "sku,actual,f\n" + "".join(f"{sku},1,1\n" for sku in ("1E5", "10E4", "1.10", "1.1"))
    )
    assert get_score(report)["series"] == 4


def test_unquoted_inch_marks_are_literal_text():
    report = run_score('sku,actual,f\n12" pipe,4,5\nvalve,2,2\n15" pipe,3,3\n')
    assert (get_score(report)["series"], report["offenders"][0]["series"]) == (
        3,
        {"sku": '12" pipe'},
    )


def build_long_csv(line, header="sku,actual,f,price"):
    """Return CSV text with `line` at line 20,002, which is beyond the sample."""
    return header + "\n" + "".join(f"s{n},2,2,1\n" for n in range(20_000)) + line + "\nz,2,2,1\n"


def test_decimal_value_beyond_sample_is_parsed():
    assert get_score(run_score(build_long_csv("x,2,3.5,1")))["mae"] == pytest.approx(1.5 / 20_002)


def test_column_that_is_null_in_sample_is_detected():
    rows = "".join(f"s{n},2,2,{'' if n < 19_000 else 3}\n" for n in range(20_000))
    assert run_score("sku,actual,f,late\n" + rows)["coverage"]["late"]["rows"] == 5


@pytest.mark.parametrize(
    ("line", "expected_fragments"),
    [
        ("x,1,234,5,1", ["line 20,002", "5 fields"]),
        ("x,twelve,5,1", ["line 20,002", "'actual'", "'twelve'"]),
        ("x,1,inf,1", ["line 20,002", "'f'", "finite"]),
        ("x,1,1e999,1", ["line 20,002", "finite"]),
    ],
)
def test_invalid_row_error_gives_line_number(line, expected_fragments):
    message = capture_input_error(build_long_csv(line))
    assert all(fragment in message for fragment in expected_fragments), message


def test_short_row_counts_as_missing_forecast():
    assert run_score(CLEAN_CSV + "x,2026-01-05,4\n")["rows"]["excluded"] == {"missing_forecast": 1}


@pytest.mark.parametrize(
    ("table", "mark", "volume"),
    [('sku,actual,f\na,"1,234",5\n', ".", 1234), ("sku;actual;f\na;1.234;5\n", ",", 1234)],
)
def test_ambiguous_decimal_mark_requires_the_decimal_option(table, mark, volume):
    assert "--decimal" in capture_input_error(table)
    assert get_score(run_score(table, decimal=mark))["volume"] == volume


def test_total_row_is_excluded_and_product_named_total_is_scored():
    report = run_score(CLEAN_CSV + "Total,,1216,1128.75\nColgate Total,2026-01-05,1,1\n")
    assert (report["rows"]["scored"], report["rows"]["excluded"]) == (6, {"total_row": 1})


@pytest.mark.parametrize("name", ["*", "^a.*$", "q*", "a b"])
def test_column_names_are_not_interpreted_as_patterns(name):
    report = run_score(f"sku,actual,ab,{name}\nx,10,10,5\n", forecast=["ab", name], details="d.csv")
    assert (get_score(report, "ab")["wape"], get_score(report, name)["wape"]) == (0, 50)


def test_duplicate_column_names_raise_input_error():
    assert "more than one column" in capture_input_error("sku,actual,f,f\nx,1,2,3\n")
