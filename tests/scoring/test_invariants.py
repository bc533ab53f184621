"""Invariants of scoring: row order, scale, additivity of slices, and row counts."""

import polars as pl
import pytest
from helpers import assert_reports_equal, get_score, make_sales_table, run_score
from hypothesis import example, given
from hypothesis import strategies as st

SEEDS = st.integers(0, 10_000)
GRAINS = st.sampled_from(["sku-store-day", "sku-week", "category-month"])


@given(SEEDS, GRAINS)
def test_row_order_does_not_change_report(seed, grain):
    table = make_sales_table(seed, include_returns=True)
    options = {"grain": grain, "benchmark": ["naive", "mean"], "scale": "scored", "by": "store"}
    shuffled = table.sample(fraction=1, shuffle=True, seed=seed)
    keys = ("rows", "scores", "offenders", "comparisons", "findings")
    assert_reports_equal(run_score(shuffled, **options), run_score(table, **options), keys)


@given(SEEDS, GRAINS, st.sampled_from([1e-6, 0.1, 1e6]))
def test_scaling_does_not_change_percentage_metrics(seed, grain, factor):
    table = make_sales_table(seed)
    report = run_score(table, grain=grain)
    scaled_report = run_score(table.with_columns(pl.col("actual", "a", "b") * factor), grain=grain)
    for score, scaled_score in zip(report["scores"], scaled_report["scores"], strict=True):
        for metric in ("wape", "bias", "mape", "smape", "series"):
            assert scaled_score[metric] == pytest.approx(score[metric], abs=1e-7)
        assert scaled_score["mae"] == pytest.approx(score["mae"] * factor)


@given(SEEDS, GRAINS, st.sampled_from(["band", "category", "period", "demand_class"]))
def test_slices_sum_to_overall_score(seed, grain, by):
    report = run_score(make_sales_table(seed), grain=grain, by=by)
    slice_scores = [
        score for score in report["scores"] if score["model"] == "a" and by in score["slice"]
    ]
    overall_score = get_score(report)
    for field in ("points", "volume", "zero_actuals"):
        assert sum(score[field] for score in slice_scores) == pytest.approx(overall_score[field])
    absolute_error = sum(score["mae"] * score["points"] for score in slice_scores)
    assert absolute_error == pytest.approx(overall_score["mae"] * overall_score["points"])


@given(SEEDS)
def test_several_grains_equal_separate_runs(seed):
    table, grains = make_sales_table(seed), ["sku-week", "total-month"]
    scores = run_score(table, grain=grains)["scores"]
    expected = [score for grain in grains for score in run_score(table, grain=grain)["scores"]]
    assert_reports_equal({"scores": scores}, {"scores": expected}, ["scores"])


@given(SEEDS)
@example(seed=385)  # The series S1, south has no volume.
def test_every_row_is_scored_or_counted(seed):
    table = make_sales_table(seed)
    shuffled_index = pl.int_range(pl.len()).shuffle(seed)
    table_with_nulls = table.with_columns(
        pl.when(shuffled_index % 7 > 0).then("actual"),
        pl.when(shuffled_index % 5 > 0).then("b"),
        pl.when(shuffled_index % 11 > 0).then("date"),
    )
    report = run_score(table_with_nulls, where="sku!=S0", missing_forecast="drop")
    # In a series with no volume, one model's missing forecast is scored as zero.
    has_no_volume = pl.col("actual").abs().sum().over("sku", "store") == 0
    expected_rows = (
        table_with_nulls.filter(pl.col("sku") != "S0")
        .drop_nulls(["date", "actual"])
        .with_columns(b=pl.col("b").fill_null(pl.when(has_no_volume).then(0.0)))
        .drop_nulls()
    )
    assert report["rows"]["read"] == table.height
    assert report["rows"]["scored"] == expected_rows.height
    assert get_score(report)["wape"] == pytest.approx(get_score(run_score(expected_rows))["wape"])


@pytest.mark.parametrize(
    "by", ["lag,category", "category,lag,period", "month,store", "period,category", "lag,month"]
)
def test_crossed_slice_score_equals_score_of_its_rows(by):
    row_index = pl.int_range(pl.len())
    table = (
        make_sales_table(5, day_count=12, day_offset=25)
        .join(pl.DataFrame({"lag": [1, 2]}), how="cross")
        .with_columns(pl.col("a") + pl.col("lag"))
        .filter(row_index % 7 != 3)
    )
    period_labels = {
        "period": pl.col("date").cast(pl.String),
        "month": pl.col("date").dt.strftime("%Y-%m"),
    }
    error = pl.col("a") - pl.col("actual")
    scores = run_score(table, by=by, forecast="a", metric="tracking_signal")["scores"]
    crossed_scores = [score for score in scores if len(score["slice"]) > 1]
    assert sum(score["points"] for score in crossed_scores) == table.height
    for score in crossed_scores:
        rows = table.filter(
            period_labels.get(name, pl.col(name).cast(pl.String)) == label
            for name, label in score["slice"].items()
        )
        assert (score["series"], score["points"]) == (rows.n_unique(["sku", "store"]), len(rows))
        assert score["mae"] == pytest.approx(rows.select(error.abs().mean()).item())
        signals = rows.group_by("sku", "store").agg(signal=error.sum() / error.abs().mean())
        expected_signal = signals["signal"].fill_nan(None).abs().mean()
        assert abs(score["tracking_signal"]) == pytest.approx(expected_signal)
