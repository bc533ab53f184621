"""The table that --points writes."""

import polars as pl
import pytest
from helpers import run_score

ESCAPED_BY_SKU = {"=1+1": "'=1+1", "-5": "-5", "a\x1bb": "a\\x1bb", "plain": "plain", " @x": "'@x"}


def make_table(period_count):
    rows = pl.DataFrame({"sku": list(ESCAPED_BY_SKU)}).join(
        pl.DataFrame({"period": range(period_count)}), how="cross"
    )
    return rows.with_columns(actual=pl.col("period") % 7 + 1, f=2.5, ets=1 / 3)


@pytest.mark.parametrize("path", ["points.csv", "points.parquet"])
def test_point_order_is_independent_of_input_order(path):
    read_table = pl.read_csv if path.endswith("csv") else pl.read_parquet
    run_score(make_table(30), points=path)
    expected = read_table(path)
    run_score(make_table(30).sample(fraction=1, shuffle=True, seed=0), points=path)
    assert read_table(path).equals(expected)
    assert expected["period"].cast(pl.Int64).to_list() == [*range(30)] * 10


def test_long_csv_escapes_text_in_every_batch():
    run_score(make_table(30_000), points="points.csv")
    points = pl.read_csv("points.csv", infer_schema=False)
    assert dict(points["sku"].value_counts().rows()) == dict.fromkeys(
        ESCAPED_BY_SKU.values(), 60_000
    )
    assert set(points["forecast"].cast(pl.Float64).round(6)) == {2.5, 0.333333}
