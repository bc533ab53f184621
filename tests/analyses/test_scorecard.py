"""The scorecard's metrics and order, the plan that a review is about, and the hit rate."""

import polars as pl
import pytest
from helpers import capture_input_error, get_score, make_sales_table, run_score, write_text_file
from pytest import approx

import fcaudit

TWO_MODELS = pl.DataFrame(
    {
        "month": ["2026-01", "2026-02", "2026-03", "2026-04"],
        "actual": [100, 120, 90, 110],
        "oak_forecast": [104, 117, 95, 108],
        "elm_forecast": [130, 160, 120, 150],
    }
)


@pytest.mark.parametrize("by", [None, "category", "store,category"])
def test_metric_columns_equal_the_scores_of_each_window(by):
    table = make_sales_table(1, day_count=8)
    days = table["date"].unique().sort()
    metrics = ["capped_accuracy", "hit_rate", "mdape", "tracking_signal", "rmse"]
    options = {"metric": metrics, "by": by, "forecast": "a"}
    report = fcaudit.review(table, **options)
    assert list(report.section_info["scorecard"].headings)[-5:] == metrics
    for window, first_day in (("latest", days[-1]), ("last_3", days[-3])):
        expected = run_score(table, where=f"date>={first_day}", **options)
        records = [item for item in report.sections["scorecard"] if item["window"] == window]
        assert records
        for record in records:
            score = get_score(expected, "a", **record["slice"])
            assert [record[name] for name in metrics] == approx([score[name] for name in metrics])


def test_period_slices_are_in_date_order():
    report = fcaudit.review(TWO_MODELS, forecast="oak_forecast", by="month")
    months = [item["slice"]["month"] for item in report.sections["scorecard"] if item["slice"]]
    assert list(dict.fromkeys(months)) == TWO_MODELS["month"].to_list()


def test_review_of_several_models_offers_each_as_the_candidate():
    with pytest.raises(fcaudit.InputError, match="plan in use") as raised:
        fcaudit.review(TWO_MODELS)
    assert "candidate" in str(raised.value)


@pytest.mark.parametrize(
    "options",
    [
        {"candidate": "ELM_forecast"},
        {"stages": "oak_forecast,elm_forecast"},
        {"stages": "elm_forecast,oak_forecast", "candidate": "elm_forecast"},
        {"benchmark": "oak_forecast"},
        {"forecast": "elm_forecast", "benchmark": "naive"},
    ],
)
def test_worklist_is_about_the_plan_in_use(options):
    (record,) = fcaudit.review(TWO_MODELS, **options).sections["worklist"]
    assert (record["model"], record["absolute_error"]) == ("elm_forecast", 110)


@pytest.mark.parametrize(
    ("tolerance", "expected"), [(None, 75), ("10%", 50), (0, 25), ("0.5%", 25), (500, 75)]
)
def test_hit_rate_includes_errors_that_equal_the_tolerance(tolerance, expected):
    table = pl.DataFrame({"actual": [0.7, -10, 0, 0], "forecast": [0.77, -12, 0, 1]})
    report = run_score(table, metric="hit_rate", tolerance=tolerance)
    assert get_score(report)["hit_rate"] == approx(expected)


@pytest.mark.parametrize("tolerance", [0.2, "-5%", "wide"])
def test_ambiguous_or_invalid_tolerance_raises_input_error(tolerance):
    assert "--tolerance" in str(capture_input_error(TWO_MODELS, tolerance=tolerance))


def test_lag_without_actuals_is_named_in_the_error():
    table = TWO_MODELS.head(2).with_columns(
        snapshot=pl.lit("2026-01"), actual=pl.Series([90, None])
    )
    with pytest.raises(fcaudit.InputError, match="no forecast at lag 1 can be scored"):
        fcaudit.review(table, forecast="oak_forecast", lags=1)


def test_incentive_refuses_by():
    with pytest.raises(fcaudit.InputError, match="cannot take --by"):
        fcaudit.incentive(TWO_MODELS, by="month")


def test_incentive_skips_the_by_of_a_settings_file(cli):
    TWO_MODELS.write_csv("t.csv")
    write_text_file("fcaudit.toml", 'by = "month"\n')
    assert "oak_forecast" in cli("incentive t.csv").out


def test_each_suggested_command_reviews_its_model(cli):
    TWO_MODELS.write_csv("t.csv")
    error_text = cli("review t.csv").err
    for model, accuracy in (("oak_forecast", "98.2%"), ("elm_forecast", "63.6%")):
        command = f"review t.csv --candidate {model}"
        assert command in error_text
        assert f"{model} was {accuracy} accurate" in cli(command).out
