"""Tests that each input layout and file format is normalized to the same rows."""

import polars as pl
import pytest
from helpers import (
    assert_reports_equal,
    capture_input_error,
    get_score,
    make_sales_table,
    run_score,
)
from hypothesis import given, settings
from hypothesis import strategies as st

ID_COLUMNS = ["sku", "category", "store"]
KEY_COLUMNS = [*ID_COLUMNS, "date"]
WRITERS = {
    "parquet": pl.DataFrame.write_parquet,
    "csv": pl.DataFrame.write_csv,
    "txt": lambda table, path: table.write_csv(path, separator=";", decimal_comma=True),
    "arrow": pl.DataFrame.write_ipc,
    "arrows": pl.DataFrame.write_ipc_stream,
    "jsonl": pl.DataFrame.write_ndjson,
    "xlsx": pl.DataFrame.write_excel,
}


def unpivot_models(table, index=(*KEY_COLUMNS, "actual")):
    return table.unpivot(index=index, variable_name="model")


def unpivot_key_figures(table):
    return table.unpivot(index=KEY_COLUMNS, variable_name="key figure")


def pivot_dates(table):
    return table.sort("date").pivot("date", values=table.columns[-1])


# Each function returns the forecast tables, and the separate table of actuals or None.
LAYOUTS = {
    "models as columns": lambda table: ([table], None),
    "long": lambda table: ([unpivot_models(table)], None),
    "key figures": lambda table: ([unpivot_key_figures(table)], None),
    "wide key figures": lambda table: ([pivot_dates(unpivot_key_figures(table))], None),
    "two files": lambda table: ([table.drop("actual")], table.select(*KEY_COLUMNS, "actual")),
    "long forecasts and wide actuals": lambda table: (
        [unpivot_models(table.drop("actual"), KEY_COLUMNS)],
        pivot_dates(table.select(*KEY_COLUMNS, "actual")),
    ),
    "split rows": lambda table: (
        [table.head(9), table.tail(-9).select(reversed(table.columns))],
        None,
    ),
    "split models": lambda table: ([table.drop("b"), table.drop("a")], None),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("suffix", WRITERS)
@settings(max_examples=3)
@given(seed=st.integers(0, 999))
def test_every_layout_and_format_gives_equal_report(layout, suffix, seed):
    row_index = pl.int_range(pl.len()).shuffle(seed)
    table = make_sales_table(seed, sku_count=3, day_count=12, include_returns=True).drop("price")
    # A column of only zeros and ones would be read as a flag, and not as a model.
    table = table.with_columns(
        pl.when(row_index % 19 > 0).then(pl.col("b") * 1.5),
        pl.when(row_index % 23 != 5).then("actual"),
    )

    def write_shuffled_table(part, name):
        WRITERS[suffix](part.sample(fraction=1, shuffle=True, seed=seed), f"{name}.{suffix}")
        return f"{name}.{suffix}"

    forecasts, actuals = LAYOUTS[layout](table)
    options = {"grain": ["sku-store-day", "category-week"], "by": "store"}
    report = run_score(
        [write_shuffled_table(part, f"part{index}") for index, part in enumerate(forecasts)],
        actuals_from=None if actuals is None else write_shuffled_table(actuals, "actuals"),
        **options,
    )
    assert_reports_equal(report, run_score(table, **options))


def test_conflicting_actuals_across_models_raise_input_error():
    assert "two actuals, 4 and 5" in capture_input_error(
        "sku,model,actual,value\np,a,4,1\np,b,5,1\n"
    )


def test_actual_without_snapshot_is_broadcast_to_every_origin():
    report = run_score("""
        SKU,Key figure,Snapshot,Jan-26,Feb-26
        p,Actuals,,10,20
        p,Consensus,2025-12,12,26
        p,Consensus,2026-01,,21
    """)
    assert [get_score(report, lag=lag)["wape"] for lag in "12"] == [10, 30]


def test_where_on_model_column_selects_models():
    report = run_score(unpivot_models(make_sales_table(1).drop("price")), where="model=b")
    assert report["columns"]["models"] == ["b"]


def test_long_table_with_many_quantiles_is_scored_by_median():
    rows = [
        {"sku": sku, "model": model, "quantile": rank / 20, "value": rank + shift, "actual": 10}
        for rank in range(1, 20)
        for sku in "pq"
        for model, shift in (("a", 0), ("b", 2))
    ]
    report = run_score(pl.DataFrame(rows))
    assert [get_score(report, model)["mae"] for model in "ab"] == [0, 2]


PLANNING_EXPORT = "SKU,Key Figure,Jan-26,Feb-26\np,Actuals,10,10\np,Forecast,15,5\n"


@pytest.mark.parametrize(
    ("table", "options"),
    [
        (",Jan-26,,Feb-26,\nSKU,Actual,Forecast,Actual,Forecast\np,10,15,10,5\n", {}),
        ("SKU,Actual,Actual,Forecast,Forecast\n,Jan-26,Feb-26,Jan-26,Feb-26\np,10,10,15,5\n", {}),
        ("SKU,Actual Jan-26,Forecast Jan-26,Actual Feb-26,Forecast Feb-26\np,10,15,10,5\n", {}),
        (PLANNING_EXPORT + "p,Accuracy,50%,50%\n", {}),
        (PLANNING_EXPORT + "Overall Result,Actuals,10,10\nOverall Result,Forecast,10,10\n", {}),
        (PLANNING_EXPORT.replace("Jan-26,Feb-26", "M 01.2026,M 02.2026"), {}),
        (PLANNING_EXPORT.replace("Jan-26,Feb-26", "001.2026,002.2026"), {}),
        (PLANNING_EXPORT.replace("Jan-26,Feb-26", "2026.01,2026.02"), {}),
        (PLANNING_EXPORT.replace("SKU", "Price,SKU").replace("\np", "\n1,p"), {"weight": "price"}),
        (
            "SKU,Key Figure,Snapshot,Jan-26,Feb-26\np,Actuals,2026-03,10,10\n"
            "p,Forecast,2025-12,15,5\n",
            {},
        ),
        ("SKU,Type,Qty\np,Actual,20\np,Forecast,30\n", {}),
        ("SKU,Type,Qty\np,Actual,20\np,Forecast,30\n", {"model": "Type", "actual": "Actual"}),
        (
            "sku,store,actual,f\np,N,10,15\np,S,10,15\np,Total,20,30\n",
            {"id": "sku", "duplicates": "sum"},
        ),
        ("sku,month,lag,actual,f\np,2026-01,M-1,20,30\np,2026-01,M-2,20,9\n", {"where": "lag=1"}),
    ],
)
def test_planning_export_layouts_give_expected_wape_and_volume(table, options):
    score = get_score(run_score(table, **options))
    assert (score["wape"], score["volume"]) == (50, 20)


def test_months_without_years_raise_input_error_only_with_benchmark():
    table = "SKU,Key Figure,Nov,Dec,Jan\np,Actuals,1,2,4\np,Forecast,1,2,4\n"
    assert get_score(run_score(table))["wape"] == 0
    assert "no years" in capture_input_error(table, benchmark="naive")


def test_where_and_forecast_with_no_model_in_common_raise_input_error():
    table = "sku,model,actual,value\np,a,4,1\np,b,4,2\np,c,4,3\n"
    assert "--where keeps only 'b'" in capture_input_error(table, forecast="a", where="model=b")
