"""The monthly review: its decompositions add up, and it reports only the injected faults."""

import datetime
import random
import runpy
from pathlib import Path

import openpyxl
import polars as pl
import pytest
from helpers import (
    REPOSITORY_ROOT,
    assert_reports_equal,
    capture_input_error,
    get_finding_codes,
    get_score,
    make_sales_table,
    run_score,
    validate_report,
    write_text_file,
)
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal
from pytest import approx

import fcaudit

EXAMPLE_DIRECTORY = REPOSITORY_ROOT / "examples" / "review"
FORECASTS_PATH = EXAMPLE_DIRECTORY / "forecasts.csv"
CONFIG_PATH = EXAMPLE_DIRECTORY / "fcaudit.toml"
REVIEW_FINDING_CODES = {"stage-hurts", "group-worsened", "one-sided-series"}
SEEDS = st.integers(0, 10_000)
GRAINS = st.sampled_from(["sku-store-day", "sku-week", "total-week"])


def run_review(data=FORECASTS_PATH, **options):
    if data is FORECASTS_PATH:
        options = {"config": CONFIG_PATH} | options
    return validate_report(fcaudit.review(data, **options).to_dict())


def run_explain(data, **options):
    """Return the sections of the report."""
    return validate_report(fcaudit.explain(data, **options).to_dict())["sections"]


def make_monthly_series(actuals, forecasts, sku="a"):
    months = [f"2026-{index + 1:02}" for index in range(len(actuals))]
    return pl.DataFrame({"sku": sku, "month": months, "actual": actuals, "forecast": forecasts})


@given(SEEDS, GRAINS, st.booleans())
def test_override_and_step_fvas_sum_to_their_totals(seed, grain, include_returns):
    table = make_sales_table(seed, include_returns=include_returns)
    report = run_score(table, stages="zero,a,b", grain=grain, by=["category", "band,store"])
    steps, overrides = report["sections"]["stairstep"], report["sections"]["overrides"]
    for step in steps:
        if step["step_fva"] is None:
            continue
        stage, slice_key = step["stage"], step["slice"]
        override_fvas = [
            override["fva"]
            for override in overrides
            if (override["stage"], override["slice"]) == (stage, slice_key)
        ]
        assert sum(override_fvas) == approx(step["step_fva"], abs=1e-7)
        assert step["wape"] == approx(get_score(report, stage, **slice_key)["wape"])
        if stage == "b":
            step_fvas = [other["step_fva"] or 0 for other in steps if other["slice"] == slice_key]
            assert sum(step_fvas) == approx(step["total_fva"], abs=1e-7)


@given(SEEDS, GRAINS, st.sampled_from([None, "category", "store,category"]))
def test_change_components_are_additive_and_antisymmetric(seed, grain, by):
    table = make_sales_table(seed, include_returns=True).sample(fraction=0.5, seed=seed)
    earlier, later = "2026-01-05..2026-01-18", "2026-01-26..2026-02-08"
    forward = run_explain(table, grain=grain, by=by, from_=earlier, to=later)
    backward = run_explain(table, grain=grain, by=by, from_=later, to=earlier)
    for change, reverse in zip(forward["change"], backward["change"], strict=True):
        components = {name: change[name] for name in ("rate", "mix", "other")}
        assert sum(components.values()) == approx(change["after"] - change["before"], abs=1e-7)
        assert {name: -reverse[name] for name in components} == approx(components, abs=1e-7)
        groups = [group for group in forward["change_by"] if group["model"] == change["model"]]
        group_totals = {name: sum(group[name] for group in groups) for name in components}
        assert group_totals == approx(components, abs=1e-7)


@given(SEEDS, st.sampled_from(["category,store", "store,band", "week,demand_class,category"]))
def test_crossed_slices_sum_to_their_marginal_slice(seed, by):
    column = by.split(",")[0]
    report = run_score(make_sales_table(seed), by=[by, column])
    scores = [score for score in report["scores"] if score["model"] == "a"]
    marginal_scores = [score for score in scores if list(score["slice"]) == [column]]
    crossed_scores = [score for score in scores if len(score["slice"]) > 1]
    for marginal in marginal_scores:
        absolute_error = sum(
            score["mae"] * score["points"]
            for score in crossed_scores
            if score["slice"][column] == marginal["slice"][column]
        )
        assert absolute_error == approx(marginal["mae"] * marginal["points"])


def test_example_files_match_their_generator():
    script_globals = runpy.run_path(EXAMPLE_DIRECTORY.parent / "make_review.py")
    for name, table in script_globals["generate_review_tables"]().items():
        assert_frame_equal(table, pl.read_csv(EXAMPLE_DIRECTORY / f"{name}.csv"))


def test_findings_name_the_injected_faults():
    messages = {finding["code"]: finding["message"] for finding in run_review()["findings"]}
    assert "desk north" in messages["stage-hurts"] and "south" not in messages["stage-hurts"]
    assert "category tea" in messages["group-worsened"]
    assert "P03 (Jam no. 3)" in messages["one-sided-series"]


@pytest.mark.parametrize("seed", range(3))
def test_unbiased_process_has_no_review_findings(seed):
    rng = random.Random(seed)
    series = [
        make_monthly_series([rng.gauss(100, 20) for _ in range(12)], [100] * 12, f"s{index}")
        for index in range(200)
    ]
    table = pl.concat(series).with_columns(desk=pl.col("sku").str.tail(1).str.pad_start(2, "d"))
    table = table.with_columns(final=(pl.col("forecast") * 3 + pl.col("actual")) / 4)
    assert not REVIEW_FINDING_CODES & set(
        get_finding_codes(run_review(table, stages="forecast,final", by="desk"))
    )


def test_lag_scores_equal_scores_filtered_to_that_lag():
    report = run_review(lags=[3, 1])
    assert_reports_equal(report, run_score(FORECASTS_PATH, config=CONFIG_PATH, where="lag=3"))
    scorecard = report["sections"]["scorecard"]
    (last_3,) = (
        record
        for record in scorecard
        if (record["model"], record["lag"], record["window"], record["slice"])
        == ("system", 1, "last_3", {})
    )
    filtered = run_score(FORECASTS_PATH, config=CONFIG_PATH, where=["lag=1", "month>=2026-10"])
    assert last_3["wape"] == approx(get_score(filtered, "system")["wape"])


@pytest.mark.parametrize(("start_month", "point_count"), [(None, 9), ("july", 3), ("october", 9)])
def test_year_to_date_starts_at_the_fiscal_year(start_month, point_count):
    scorecard = run_review(make_monthly_series([10] * 9, [11] * 9), fiscal_year_start=start_month)[
        "sections"
    ]["scorecard"]
    assert [record["points"] for record in scorecard if record["window"] == "year_to_date"] == [
        point_count
    ]


def test_bias_run_ends_at_a_gap_zero_error_or_sign_change():
    overforecast = make_monthly_series([10] * 8, [9] + [12] * 7)
    table = pl.concat(
        [
            overforecast,
            make_monthly_series([10] * 8, [8] * 8, "low"),
            make_monthly_series([10] * 8, [12] * 4 + [10] + [12] * 3, "hit"),
            make_monthly_series([10] * 7, [12] * 7, "gone"),
            make_monthly_series([10] * 8, [12] * 8, "gap").filter(pl.col("month") != "2026-05"),
        ]
    )
    runs = run_review(table)["sections"]["exceptions"]
    assert [(run["series"]["sku"], run["run"], run["excess"]) for run in runs] == [
        ("low", 8, -16),
        ("a", 7, 14),
    ]


def test_empty_stage_inherits_the_previous_forecast():
    report = run_score(
        "sku,actual,system,sales_team\na,10,12,\nb,10,7,\n", stages="system,sales_team"
    )
    assert get_score(report, "sales_team")["wape"] == 25


def test_blank_override_is_filled_before_rows_are_summed():
    wide = "sku,site,actual,system,final\na,x,10,12,\na,y,10,7,20\n"
    long = "sku,site,key figure,2026-01\na,x,actual,10\na,y,actual,10\n"
    long += "a,x,system,12\na,y,system,7\na,x,final,\na,y,final,20\n"
    sum_duplicates = {"id": "sku", "duplicates": "sum"}
    for table, options in (
        (wide, {"grain": "sku"}),
        (long, {"grain": "sku"}),
        (wide, sum_duplicates),
    ):
        assert get_score(run_score(table, stages="system,final", **options), "final")["wape"] == 60
    assert "leave unchanged" in capture_input_error(long, stages="system,final", **sum_duplicates)


def test_target_table_accepts_lags_and_fractions():
    write_text_file("t.csv", "Desk,lag,accuracy\nNorth,,0.5\nnorth,3,0.4\n,,0.9\n")
    scorecard = run_review(targets="t.csv")["sections"]["scorecard"]
    targets = {
        (record["slice"].get("desk"), record["lag"]): record["target"]
        for record in scorecard
        if "category" not in record["slice"]
    }
    assert targets == {
        (None, 1): 90,
        (None, 3): 90,
        ("north", 1): 50,
        ("north", 3): 40,
        ("south", 1): None,
        ("south", 3): None,
    }


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ({"stages": "system,boss"}, "'boss', which is no model"),
        ({"stages": "system"}, "two or more"),
        ({"lags": 7}, "no forecast at lag 7"),
        ({"targets": 0.7}, "--targets cannot be"),
        (
            {"targets": pl.DataFrame({"desk": ["north"] * 2, "accuracy": [70, 80]})},
            "two targets for north",
        ),
        ({"targets": pl.DataFrame({"desk": ["west"], "accuracy": [70]})}, "no 'west'"),
        (
            {"targets": pl.DataFrame({"brand": ["x"], "accuracy": [70]})},
            "'brand', which is no slice",
        ),
    ],
)
def test_invalid_option_raises_input_error(options, expected_message):
    assert expected_message in capture_input_error(FORECASTS_PATH, run_review, **options)


def test_unscored_period_raises_input_error():
    assert "nothing is scored in '2027-01'" in capture_input_error(
        make_monthly_series([1, 2], [2, 2]), run_explain, to="2027-01"
    )


def test_where_filters_on_fiscal_calendar_columns():
    table = make_monthly_series([10] * 12, [11] * 12)
    for where, point_count in (
        ("fiscal_year=FY26", 6),
        ("fiscal_quarter>=FY27 Q2", 3),
        (["fiscal_year=FY27", "fiscal_quarter=FY27 Q1"], 3),
    ):
        report = run_score(table, fiscal_year_start="july", where=where)
        assert get_score(report)["points"] == point_count


def test_points_and_explain_require_a_point_forecast(tmp_path):
    table = pl.DataFrame({"period": [1, 2], "actual": [3, 4], "a_p10": [1, 2], "a_p90": [5, 7]})
    assert "--points needs a point forecast" in capture_input_error(
        table, points=str(tmp_path / "points.csv")
    )
    assert not list(tmp_path.iterdir())
    with pytest.raises(fcaudit.InputError, match="WAPE of a point forecast"):
        fcaudit.explain(table)


def test_points_table_reproduces_the_score():
    report = run_review(points="points.parquet")
    points = pl.read_parquet("points.parquet").filter(model="planner", lag=1)
    assert points["error"].abs().mean() == approx(get_score(report, "planner")["mae"])
    assert points.row(0, named=True)["description"] == "Tea no. 0"


def test_workbook_and_other_formats_match_the_report(cli):
    command = f"review {FORECASTS_PATH} --config {CONFIG_PATH}"
    assert cli(f"{command} -o pack.xlsx -o r.json -o r.html -o r.csv").status == 0
    workbook = openpyxl.load_workbook("pack.xlsx")
    assert workbook.sheetnames[:2] == ["Summary", "Scorecard"]
    header_row, first_row, *_ = workbook["Change"].rows
    change = {header.value: cell for header, cell in zip(header_row, first_row, strict=True)}
    saved = fcaudit.load("r.json").sections["change"][1]
    assert change["To"].value == datetime.datetime(2026, 12, 1)
    assert (change["WAPE after"].value, change["WAPE after"].number_format) == (
        approx(saved["after"] / 100),
        "0.0%",
    )
    assert workbook["Change"].freeze_panes == "A2" and workbook["Stairstep"]._charts
    assert repr(fcaudit.load("r.json")) == cli(f"{command} --full").out
    assert Path("r.csv").read_text().startswith("grain,model,lag,window")


@pytest.mark.parametrize("name", ["=1+1", "<r><t>x</t></r>", "http://example.invalid", "007"])
def test_workbook_stores_labels_as_plain_strings(cli, name):
    pl.concat(
        [make_monthly_series([1, 2], [2, 4], name), make_monthly_series([1, 2], [2, 3])]
    ).write_parquet("t.parquet")
    assert cli("explain t.parquet -o t.xlsx").status == 0
    cells = [cell for row in openpyxl.load_workbook("t.xlsx")["Change by"].rows for cell in row]
    assert [(cell.data_type, cell.hyperlink) for cell in cells if cell.value == name] == [
        ("s", None)
    ]


def test_weekly_lag_at_monthly_grain_raises_input_error():
    origins = [datetime.date(2026, 1, 5), datetime.date(2026, 2, 2)]
    table = pl.DataFrame(
        {"origin": origin, "week": origin + datetime.timedelta(weeks=lag), "actual": 9, "f": 8}
        for origin in origins
        for lag in range(1, 5)
    )
    assert "only part of each month" in capture_input_error(table, run_review, grain="month")


def test_verdict_reports_missing_actuals_in_the_latest_period():
    incomplete_series = [make_monthly_series([10, 10, 10, None], [15] * 4, sku) for sku in "bcd"]
    report = fcaudit.review(
        pl.concat([make_monthly_series([10] * 4, [10] * 4), *incomplete_series]),
        by="sku",
        targets=80,
    )
    assert "only 1 point" in " ".join(repr(report).split()) and "Every slice" not in repr(report)


def test_explain_accepts_fiscal_windows_and_ignores_period_slices():
    table = make_monthly_series([10] * 4, [11, 11, 14, 14])
    (change,) = run_explain(
        table, by="period", fiscal_year_start="march", from_="FY26 Q4", to="FY27 Q1"
    )["change"]
    assert (change["rate"], change["other"]) == (approx(30), 0)


@pytest.mark.parametrize(
    ("from_", "to"),
    [
        ("2026-04", "2026-05"),
        ("2026-03..2026-04", "2026-05..2026-06"),
        ("2026-03..2026-04", "2026-05"),
        ("2026-04", "2026-05..2026-06"),
        ("2026-01..2026-04", "2026-05"),  # February is not scored, so it does not count.
    ],
)
def test_sales_change_is_per_period_for_any_window_lengths(from_, to):
    actuals_by_category = {"tea": [100, None, 100, 100, 60, 60], "jam": [100, None] + [100] * 4}
    table = pl.concat(
        make_monthly_series(actuals, [110] * 6, f"{category}{index}").with_columns(
            category=pl.lit(category)
        )
        for category, actuals in actuals_by_category.items()
        for index in range(8)
    )
    (group,) = run_explain(table, from_=from_, to=to)["worsened"]
    assert (group["slice"], group["sales_change"]) == ({"category": "tea"}, approx(-40))


def test_trend_rejects_reviews_at_different_lags(cli):
    for lag in (1, 3):
        cli(f"review {FORECASTS_PATH} --config {CONFIG_PATH} --lags {lag} -o {lag}.json")
    assert "lag=3 (set by --lags)" in cli("trend 1.json 3.json").err


def test_repeated_calendar_label_raises_input_error():
    table = make_monthly_series([10] * 4, [11] * 4)
    calendar = pl.DataFrame({"date": table["month"] + "-01", "phase": ["on", "off", "on", "end"]})
    assert "'on' more than once" in capture_input_error(
        table, run_explain, calendar=calendar, from_="on"
    )


def test_sales_change_counts_an_actual_once_for_all_origins():
    def get_sales_change(**options):
        options |= {"config": CONFIG_PATH, "from_": "2026-02", "to": "2026-12"}
        (group,) = fcaudit.explain(FORECASTS_PATH, **options).sections["worsened"]
        return group["sales_change"]

    assert get_sales_change() == approx(get_sales_change(where="lag=1"))
