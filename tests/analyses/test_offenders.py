"""The ranking of series by error, and the table that --details writes."""

import polars as pl
import pytest
from helpers import get_score, make_sales_table, make_week_dates, run_score

ACTUALS_BY_DEMAND_CLASS = {
    "smooth": [10, 11, 9, 10, 10, 11],
    "erratic": [1, 40, 2, 1, 60, 3],
    "intermittent": [0, 5, 0, 0, 5, 6],
    "lumpy": [0, 1, 0, 0, 50, 2],
}


def make_demand_class_table():
    tables = [
        pl.DataFrame({"sku": name, "week": make_week_dates(6), "actual": actuals, "f": 10})
        for name, actuals in ACTUALS_BY_DEMAND_CLASS.items()
    ]
    return pl.concat(tables)


def test_offenders_are_sorted_by_descending_error():
    offenders = run_score(make_demand_class_table(), top=2)["offenders"]
    assert [offender["series"] for offender in offenders] == [{"sku": "erratic"}, {"sku": "lumpy"}]
    assert offenders[0]["error_share"] == pytest.approx(100 * 113 / (113 + 87 + 44 + 3))


@pytest.mark.parametrize("path", ["series.csv", "series.parquet"])
def test_details_contain_each_demand_class(path):
    run_score(make_demand_class_table(), details=path)
    details = pl.read_csv(path) if path.endswith("csv") else pl.read_parquet(path)
    assert (
        details["demand_class"].to_list()
        == details["sku"].to_list()
        == sorted(ACTUALS_BY_DEMAND_CLASS)
    )


def test_details_equal_slices_by_series():
    report = run_score(
        make_sales_table(3), grain="sku-week", by="sku", details="d.parquet", metric="all"
    )
    for row in pl.read_parquet("d.parquet").iter_rows(named=True):
        expected = get_score(report, row["model"], sku=row["sku"])
        for metric in report["metrics"]:
            assert row[metric] == pytest.approx(expected[metric], abs=1e-9)
