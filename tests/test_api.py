"""The Python API."""

import ast
import inspect
import json
import os
import pickle
import re
import subprocess
import sys
from dataclasses import FrozenInstanceError
from datetime import date, timedelta
from importlib.resources import files
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import (
    EXAMPLE_PATH,
    REPOSITORY_ROOT,
    assert_reports_equal,
    capture_input_error,
    get_score,
    make_sales_table,
    run_score,
)

import fcaudit
from fcaudit.api import signatures
from fcaudit.api.errors import convert_flags
from fcaudit.render import FORMAT_BY_SUFFIX
from fcaudit.scoring.metrics.registry import CATALOGUE

NOTEBOOK_PATH = REPOSITORY_ROOT / "examples" / "notebook" / "compare_models.ipynb"
TABLE_CONVERTERS = {
    "polars": lambda table: table,
    "lazy": pl.DataFrame.lazy,
    "categorical": lambda table: table.cast({"sku": pl.Categorical}),
    "arrow": pl.DataFrame.to_arrow,
    "pandas": pl.DataFrame.to_pandas,
    "pandas with an index": lambda table: table.to_pandas().set_index(["sku", "date"]),
}


@pytest.mark.parametrize("table_type", TABLE_CONVERTERS)
def test_in_memory_table_gives_same_report_as_file(table_type):
    table = make_sales_table(1)
    table.write_parquet("t.parquet")
    converted_table = TABLE_CONVERTERS[table_type](table)
    assert_reports_equal(
        run_score(converted_table, grain="sku-week"), run_score("t.parquet", grain="sku-week")
    )


def test_api_gives_same_report_as_command_line(cli):
    arguments = f"score {EXAMPLE_PATH} --grain category-month --weight price --format json"
    cli_report = cli(arguments).json
    api_report = run_score(EXAMPLE_PATH, grain="category-month", weight="price")
    assert_reports_equal(api_report, cli_report, api_report.keys() - {"generated_at"})


def test_to_polars_has_same_scores_as_to_dict():
    report = fcaudit.score(EXAMPLE_PATH)
    overall = report.to_polars().filter(pl.col("slice").is_null(), model="new")
    assert overall["wape"].item() == pytest.approx(get_score(report.to_dict(), "new")["wape"])


def test_scored_loaded_and_unpickled_reports_are_public_reports(cli):
    terminal_text = cli(f"score {EXAMPLE_PATH} --full").out
    cli(f"score {EXAMPLE_PATH} --output report.json")
    scored_report = fcaudit.score(EXAMPLE_PATH)
    unpickled_report = pickle.loads(pickle.dumps(scored_report))
    assert unpickled_report == scored_report
    for report in (scored_report, unpickled_report, fcaudit.load("report.json")):
        assert isinstance(report, fcaudit.Report)
        assert repr(report) == terminal_text
        assert "<table>" in report._repr_html_()


def test_assigning_report_attribute_raises_frozen_instance_error():
    report = fcaudit.score(EXAMPLE_PATH)
    with pytest.raises(FrozenInstanceError):
        report.new_attribute = 1


def test_failed_gate_returns_report_without_raising():
    assert fcaudit.gate(EXAMPLE_PATH, check="wape<=1%").passed is False


def test_unknown_keyword_or_unsupported_data_type_raises_input_error():
    assert "Did you mean 'grain'" in capture_input_error(EXAMPLE_PATH, grian="sku")
    assert "type dict" in capture_input_error({"actual": [1]})


def test_score_does_not_modify_environment_variables():
    original_environment = dict(os.environ)
    fcaudit.score(EXAMPLE_PATH)
    assert dict(os.environ) == original_environment


def test_package_includes_py_typed_marker():
    assert (files("fcaudit") / "py.typed").is_file()


def test_signature_and_docstring_list_the_keywords_of_the_command():
    parameters = inspect.signature(fcaudit.score).parameters
    assert parameters["duplicates"].annotation == 'Literal["sum", "last"] | None'
    assert "check" not in parameters
    assert "check" in inspect.signature(fcaudit.gate).parameters
    assert "min_actual: MAPE skips" in fcaudit.score.__doc__


def test_keywords_module_is_current():
    """If this fails, run `python -m fcaudit.api.signatures`."""
    sources = signatures.KEYWORDS_PATH.read_text("utf-8"), signatures.format_keywords_module()
    assert ast.compare(*map(ast.parse, sources))


def test_mypy_checks_the_keywords():
    calls = ['data="t.csv", grain=["a"]', '"t.csv", duplicates="banana"', '"t.csv", check="x"']
    source = "import fcaudit\n" + "".join(f"fcaudit.score({call})\n" for call in calls)
    command = [sys.executable, "-m", "mypy", "--follow-imports", "silent", "-c", source]
    command += ["--cache-dir", REPOSITORY_ROOT / ".mypy_cache", "--config-file", os.devnull]
    environment = os.environ | {"MYPYPATH": str(REPOSITORY_ROOT / "src")}
    output = subprocess.run(command, env=environment, capture_output=True, text=True).stdout
    assert re.findall(r"<string>:(\d+): error", output) == ["3", "4"], output


def test_only_a_failed_gate_is_false_and_it_renders_in_every_format():
    assert fcaudit.score(EXAMPLE_PATH)
    assert fcaudit.gate(EXAMPLE_PATH, check="wape<=99%")
    report = fcaudit.gate(EXAMPLE_PATH, check="wape<=1%")
    assert not report
    for suffix in FORMAT_BY_SUFFIX:
        report.save(f"report{suffix}")
        assert os.path.getsize(f"report{suffix}")
    assert not fcaudit.load("report.json")


def test_saved_page_has_the_charts_of_the_command_line(cli):
    fcaudit.score(EXAMPLE_PATH).save("api.html")
    cli(f"score {EXAMPLE_PATH} -o cli.html")
    api_count, cli_count = (
        Path(name).read_text("utf-8").count("<svg") for name in ("api.html", "cli.html")
    )
    assert api_count == cli_count > 0


def test_save_refuses_an_input_and_charts_of_a_changed_input():
    make_sales_table(1).write_csv("t.csv")
    report = fcaudit.score("t.csv")
    with pytest.raises(fcaudit.InputError, match="input"):
        report.save("t.csv")
    make_sales_table(2).write_csv("t.csv")
    with pytest.raises(fcaudit.InputError, match="changed"):
        report.save("t.html")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Give --missing-actual zero or --lag 1.", "Give missing_actual='zero' or lag=1."),
        ("Name it with --id, as --min-actual does.", "Name it with `id`, as `min_actual` does."),
        ("Give --check 'wape<=25%'.", "Give check='wape<=25%'."),
        ("The column '--id' has --other.", "The column '--id' has --other."),
    ],
)
def test_flags_become_keywords(text, expected):
    assert convert_flags(text) == expected


def test_error_names_keywords():
    assert "`min_actual` cannot be" in capture_input_error(EXAMPLE_PATH, min_actual=-1)


def test_any_table_is_available_as_a_frame():
    report = fcaudit.review(EXAMPLE_PATH, forecast="new", by="category")
    document = report.to_dict()
    for name in ("comparisons", "findings", "offenders"):
        assert report.to_polars(name).height == len(document[name])
    for name, records in document["sections"].items():
        assert len(report.to_pandas(name)) == len(records)
    with pytest.raises(fcaudit.InputError, match="Did you mean 'scorecard'"):
        report.to_polars("scorcard")


def test_points_give_the_wape_of_the_report():
    points = fcaudit.points(EXAMPLE_PATH, grain="sku-week").filter(model="new")
    wape = points.select(100 * pl.col("error").abs().sum() / pl.col("actual").abs().sum())
    report = run_score(EXAMPLE_PATH, grain="sku-week")
    assert wape.collect().item() == pytest.approx(get_score(report, "new")["wape"])


def test_against_and_trend_take_reports():
    reports = [fcaudit.score(make_sales_table(n, day_offset=40 * n)) for n in range(3)]
    table = make_sales_table(0)
    result = fcaudit.gate(table, against=reports[0], check="change(wape)<=0pp")
    assert result.checks[0].value == pytest.approx(0)
    assert result.settings["against"] == "<Report>"
    trend = fcaudit.trend(reports)
    assert isinstance(trend, fcaudit.Trend)
    assert len(trend.to_dict()["reports"]) == 3
    assert trend.to_polars().height == len(trend.points)
    assert fcaudit.inspect(table).to_dict()["problems"] == []


@pytest.mark.parametrize(
    ("name", "value", "plain_value"),
    [
        ("forecast", pd.Index(["b", "a"]), ["b", "a"]),
        ("forecast", np.array(["a"]), "a"),
        ("forecast", pl.Series(["b"]), "b"),
        ("forecast", {"b": 1, "a": 2}.keys(), ["b", "a"]),
        ("min_actual", np.float32(2.5), 2.5),
        ("as_of", date(2026, 1, 12), "2026-01-12"),
        ("as_of", pd.Timestamp("2026-01-12"), "2026-01-12"),
        ("rename", {"a": "base"}, "a=base"),
    ],
)
def test_notebook_value_gives_the_report_of_its_plain_form(name, value, plain_value):
    table = make_sales_table(1)
    reports = [run_score(table, **{name: item}) for item in (value, plain_value)]
    assert_reports_equal(*reports, ["settings", "scores"])


def test_lead_time_accepts_a_timedelta():
    path = NOTEBOOK_PATH.with_name("cross_validation.parquet")
    reports = [
        run_score(path, forecast="Naive", lead_time=value) for value in (timedelta(weeks=2), "14d")
    ]
    assert_reports_equal(*reports, ["settings", "scores"])


def test_home_directory_is_expanded_in_paths(monkeypatch):
    os.mkdir("home")
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, os.path.abspath("home"))
    make_sales_table(1).write_csv("home/t.csv")
    report = fcaudit.score("~/t.csv", details=Path("~/details.csv"))
    report.save("~/report.json")
    assert os.listdir() == ["home"]
    assert sorted(os.listdir("home")) == ["details.csv", "report.json", "t.csv"]
    assert fcaudit.load("~/report.json").rows == report.rows
    assert len(fcaudit.trend(["~/report.json"]).reports) == 1
    assert fcaudit.inspect("~/t.csv").problems == []


def test_plot_rejects_a_changed_table_with_the_same_totals():
    table = pd.DataFrame({"week": [1, 2], "actual": [10, 20], "forecast": [11, 19]})
    report = fcaudit.score(table)
    table["forecast"] = [19, 11]
    with pytest.raises(fcaudit.InputError, match="changed"):
        report.plot_series()


def test_plot_series_accepts_any_ids_that_identify_one_series():
    table = pl.DataFrame(
        {"sku": ["a", "b"], "region": "N", "month": "2026-01", "actual": [10, 20], "forecast": 12}
    )
    report = fcaudit.score(table, id=["sku", "region"])
    axes = report.plot_series({"sku": "a"})
    assert (axes.get_title(), list(axes.lines[0].get_ydata())) == ("a / N", [10])
    with pytest.raises(fcaudit.InputError, match="named by sku and region"):
        report.plot_series({"region": "N"})


def test_empty_tables_have_their_columns():
    table = pl.DataFrame({"sku": ["a", "b"], "actual": [10, 10], "forecast": [11, 9]})
    report = fcaudit.score(table)
    gate_columns = fcaudit.gate(table, check="wape<=5%").to_polars("checks").columns
    assert report.to_polars("checks").columns == gate_columns
    assert report.to_polars("findings").filter(code="biased").is_empty()
    assert report.to_polars("comparisons")["verdict"].is_empty()
    assert "model" in report.to_pandas("incentives")


def test_trend_accepts_an_iterator_of_paths():
    for month in ("2026-01", "2026-02"):
        table = pl.DataFrame({"sku": ["a", "b"], "month": month, "actual": 10, "forecast": 11})
        fcaudit.score(table).save(f"{month}.json")
    assert fcaudit.trend(Path().glob("*.json")).reports == ["2026-01.json", "2026-02.json"]


def test_empty_cross_validation_table_has_no_rows():
    table = pl.read_parquet(NOTEBOOK_PATH.with_name("cross_validation.parquet"))
    assert "has no rows" in capture_input_error(table.clear())


@pytest.fixture
def _restore_catalogue():
    original_catalogue = dict(CATALOGUE)
    yield
    CATALOGUE.clear()
    CATALOGUE.update(original_catalogue)


@pytest.mark.usefixtures("_restore_catalogue")
def test_user_metric_is_scored_and_cannot_replace_a_built_in_one():
    @fcaudit.metric("Cubic error")
    def cubic(t):
        return t.mean(t.error.abs() ** 3)

    table = pl.DataFrame({"sku": ["a", "b"], "actual": [10, 10], "forecast": [12, 9]})
    assert get_score(run_score(table, metric="cubic"))["cubic"] == 4.5
    cubic.__name__ = "wape"
    with pytest.raises(fcaudit.InputError, match="cannot be named"):
        fcaudit.metric("WAPE")(cubic)


def score_user_metric(build_expression):
    @fcaudit.metric("Custom")
    def custom(t):
        return build_expression(t)

    table = pl.DataFrame({"sku": ["a", "b"], "actual": [10, 0], "forecast": [14, 2]})
    return get_score(run_score(table, metric="custom"))["custom"]


@pytest.mark.usefixtures("_restore_catalogue")
@pytest.mark.parametrize(
    ("build_expression", "expected"),
    [
        (lambda t: t.mean(np.square(t.error)), 10),
        (lambda t: t.mean(t.error > 3), 0.5),
        (lambda t: t.mean(~t.is_small_actual & (t.error > 1)), 0.5),
        (lambda t: t.mean(t.error / t.actual, skip=t.actual == 0), 0.4),
        (lambda t: t.mean(pl.when(t.actual > 0).then(t.error).otherwise(1)), 2.5),
    ],
)
def test_user_metric_accepts_elementwise_terms(build_expression, expected):
    assert score_user_metric(build_expression) == pytest.approx(expected)


@pytest.mark.usefixtures("_restore_catalogue")
@pytest.mark.parametrize(
    ("build_expression", "message"),
    [
        (lambda t: t.error.abs().mean(), "returns Expr"),
        (lambda t: None, "returns NoneType"),
        (lambda t: t.mean(t.error.max()), "other points"),
        (lambda t: t.share(t.actual - t.actual.shift()), "other points"),
        (lambda t: t.mean(t.error - t.error.mean()), "other points"),
        (lambda t: t.mean(t.error.filter(t.actual > 0)), "other points"),
    ],
)
def test_invalid_user_metric_raises_input_error(build_expression, message):
    with pytest.raises(fcaudit.InputError, match=message):
        score_user_metric(build_expression)


@pytest.mark.parametrize("options", [{"unit": "%"}, {"best": "max"}])
def test_unknown_metric_attribute_raises_input_error(options):
    with pytest.raises(fcaudit.InputError, match="cannot be"):
        fcaudit.metric("Custom", **options)


@pytest.mark.usefixtures("_restore_catalogue")
def test_example_notebook_runs(monkeypatch):
    monkeypatch.setenv("MPLBACKEND", "agg")
    monkeypatch.chdir(NOTEBOOK_PATH.parent)
    namespace = {}
    for cell in json.loads(NOTEBOOK_PATH.read_text("utf-8"))["cells"]:
        if cell["cell_type"] == "code":
            exec("".join(cell["source"]), namespace)
    cv = namespace["cv"].cast({pl.Float32: pl.Float64})
    expected_wapes = {
        model: 100 * (cv[model] - cv["y"]).abs().sum() / cv["y"].sum() for model in cv.columns[4:]
    }
    assert len(expected_wapes) == 10
    assert dict(namespace["scores"]["model", "wape"].rows()) == pytest.approx(expected_wapes)
    assert "svg" in namespace["report"]._repr_html_()
    worst_id = namespace["axes"].get_title()
    actuals = namespace["cv"].filter(unique_id=worst_id).sort("ds")["y"]
    assert list(namespace["axes"].lines[0].get_ydata()) == actuals.to_list()
    assert len(namespace["axes"].lines) == 11
