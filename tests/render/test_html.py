"""The markup and the embedded chart data of the HTML page."""

import json
import re
from datetime import date, timedelta
from pathlib import Path

import polars as pl
import pytest
from helpers import (
    EXAMPLE_PATH,
    SHARED_DIRECTORY,
    assert_reports_equal,
    make_sales_table,
    requires_shared_cases,
)
from pages import (
    PAGE_COMMAND_BUILDERS,
    REVIEW_ARGUMENTS,
    decode_series_table,
    prepare_multi_model_arguments,
    render_page,
)


def find_chart(data, title_prefix):
    """Return the first line chart in `data` whose title starts with `title_prefix`."""
    return next(chart for chart in data["charts"] if chart["title"].startswith(title_prefix))


def test_line_chart_preserves_peak_and_gap(cli):
    days = [day for day in range(730) if not 100 <= day < 352]
    dates = [date(2024, 1, 1) + timedelta(day) for day in days]
    actuals = [5000 if day == 400 else 100 for day in days]
    pl.DataFrame({"date": dates, "actual": actuals, "f": 90.0}).write_csv("t.csv")
    chart = find_chart(render_page(cli, "score t.csv")[1], "Actuals")
    y_values = chart["lines"][0]["y"]
    assert (len(y_values), y_values[400], chart["labels"][400]) == (730, 5000, "2025-02-04")
    assert y_values[99:353] == [100, *[None] * 252, 100]


@pytest.mark.parametrize("options", ["--candidate worst --champion b", ""])
def test_failed_model_is_plotted_first(cli, options):
    table = make_sales_table(1, sku_count=8).drop("a")
    other_models = [(pl.col("b") + index / 9).alias(f"m{index}") for index in range(8)]
    table.with_columns(*other_models, worst=pl.col("b") + 900).write_parquet("t.parquet")
    if not options:
        assert "very bad forecast" in cli("gate t.parquet --check wape<=500%").err
        options = " ".join(
            f"--forecast {name}" for name in ("b", *(f"m{i}" for i in range(8)), "worst")
        )
    markup, data = render_page(cli, f"gate t.parquet --check wape<=500% {options}")
    assert "WAPE of worst" in markup
    assert find_chart(data, "Is the error")["lines"][0]["name"] == "worst"
    assert data["grains"][0]["models"][0]["name"] == "worst"
    assert "3 of the 10 models are drawn" in markup


def test_page_title_shows_scope_and_paths_omit_directories(cli):
    markup, _ = render_page(cli, f"score {EXAMPLE_PATH} --where category=Dairy")
    assert "sales.parquet where category=Dairy" in markup.split("<h1>")[1].split("</h1>")[0]
    review_markup, _ = render_page(cli, f"review {REVIEW_ARGUMENTS}")
    assert str(Path(EXAMPLE_PATH).parent) not in markup + review_markup


def test_table_titles_are_unique(cli):
    markup, _ = render_page(cli, f"score {prepare_multi_model_arguments([])}")
    titles = re.findall("<h3>(.*?)</h3>", markup)
    assert len(titles) == len(set(titles)) > 15


def test_model_colour_is_stable_across_reports(cli):
    def get_model_colours(options):
        models = render_page(cli, f"score {EXAMPLE_PATH} {options}")[1]["grains"][0]["models"]
        return {model["name"]: model["colour"] for model in models}

    all_colours = get_model_colours("--grain category-month")
    assert len(set(all_colours.values())) == 3
    assert get_model_colours("--forecast planner") == {"planner": all_colours["planner"]}


def test_explorer_group_metrics_match_report_scores(cli):
    command = "score t.parquet --grain sku-week --by store --by category"
    make_sales_table(1, sku_count=8).write_parquet("t.parquet")
    _, data = render_page(cli, command)
    report = json.loads(cli(f"{command} --format json").out)
    model = data["grains"][0]["models"][0]["name"]
    for kind in ("store", "category", "band"):
        table = decode_series_table(data, kind)
        sums = table["window_sums"]["all"]
        expected = {
            score["slice"][kind]: score
            for score in report["scores"]
            if score["model"] == model and kind in score["slice"]
        }
        wapes = [
            100 * absolute_error / volume
            for absolute_error, volume in zip(
                sums["absolute_errors"][0], sums["volumes"], strict=True
            )
        ]
        assert wapes == pytest.approx([expected[name]["wape"] for name in table["names"]], 1e-4)
        first_group_actuals = table["actuals"][: table["point_counts"][0]]
        assert sum(first_group_actuals) == pytest.approx(
            expected[table["names"][0]]["actual_total"], 1e-4
        )


def test_price_is_a_labelled_attribute_and_not_a_grouping(cli):
    Path("t.csv").write_text("sku,actual,f\na,5,6\nb,7,9\nc,1,2\n")
    Path("p.csv").write_text(
        "sku,Desk,Unit,Price\na,Desk 1,Food,1.5\nb,Desk 1,Food,1.5\nc,Desk 2,Home,2\n"
    )
    _, data = render_page(cli, "score t.csv --attributes p.csv")
    assert "Price" not in [table["kind"] for table in data["grains"][0]["series_tables"]]
    assert decode_series_table(data, "Desk")["titles"] == ["Desk 1", "Desk 2"]
    assert (
        decode_series_table(data, "series")["descriptions"][0] == "Desk 1 · Unit Food · Price 1.5"
    )


def test_review_header_has_accuracy_against_target_and_three_findings(cli):
    markup, data = render_page(cli, f"review {REVIEW_ARGUMENTS}")
    header = markup.split("</header>")[0]
    assert "<b>61.2%</b>" in header
    assert "Below the target of 80.0%" in header
    assert len(re.findall('<div class="(?:warning|info)">', header)) == 3
    accuracy, target = (line["y"][-1] for line in data["trend"]["lines"])
    assert (accuracy, target) == (pytest.approx(61.170212766), 80)


def test_page_states_whether_it_embeds_series(cli):
    markup, _ = render_page(cli, f"review {REVIEW_ARGUMENTS}")
    assert "contains the actuals and forecasts of each series" in markup
    markup, data = render_page(cli, f"review {REVIEW_ARGUMENTS} --no-series")
    assert "no list of series" in markup
    assert "series" not in [table["kind"] for table in data["grains"][0]["series_tables"]]


def test_html_output_does_not_change_json_report(cli):
    cli(f"score {REVIEW_ARGUMENTS} -o without_page.json")
    cli(f"score {REVIEW_ARGUMENTS} -o with_page.json -o page.html")
    without_page, with_page = (
        json.loads(Path(f"{name}.json").read_text()) for name in ("without_page", "with_page")
    )
    assert_reports_equal(without_page | {"generated_at": 0}, with_page | {"generated_at": 0})


def test_period_with_several_lags_plots_latest_forecast(cli):
    Path("t.csv").write_text("sku,week,lag,actual,f\nx,3,2,10,30\nx,3,1,10,12\nx,4,2,20,25\n")
    markup, data = render_page(cli, "score t.csv")
    total = decode_series_table(data, "total")
    assert (total["actuals"], total["forecasts"]) == ([10, 20], [[12, 25]])
    assert "the latest forecast is drawn" in markup


def test_total_includes_series_with_older_latest_forecast(cli):
    rows = "x,3,2,10,30\nx,3,1,10,12\ny,3,2,5,7\nx,4,1,20,25\ny,4,2,6,8\n"
    Path("t.csv").write_text(f"sku,week,lag,actual,f\n{rows}")
    total = decode_series_table(render_page(cli, "score t.csv --grain total-period")[1], "total")
    assert (total["actuals"], total["forecasts"]) == ([15, 26], [[19, 33]])


def test_explorer_over_entry_limit_keeps_largest_and_worst_series(cli, monkeypatch):
    monkeypatch.setattr("fcaudit.analyses.charts.series_tables.MAX_ENTRIES", 2)
    Path("t.csv").write_text("sku,actual,f\na,5,6\nlarge,900,901\nb,7,9\nworst,1,80\n")
    data = render_page(cli, "score t.csv")[1]
    assert decode_series_table(data, "series")["names"] == ["large", "worst"]
    assert "The largest and worst 2 of 4 series" in data["grains"][0]["explorer_note"]


def test_incentive_marker_is_at_optimal_multiplier(cli):
    Path("t.csv").write_text("actual,f\n246,100\n492,200\n")
    chart = find_chart(render_page(cli, "incentive t.csv")[1], "MAPE")
    assert [(marker["x"], marker["y"]) for marker in chart["markers"]] == [
        pytest.approx((2.46, 0), abs=1e-6)
    ]
    assert max(chart["x"]) > 2.46


def test_trend_x_positions_are_proportional_to_dates(cli):
    x = find_chart(render_page(cli, PAGE_COMMAND_BUILDERS["trend"](cli))[1], "WAPE")["x"]
    assert (x[2] - x[1]) / (x[1] - x[0]) == 126 / 28


def test_review_page_has_chart_for_each_section(cli):
    markup, _ = render_page(cli, f"review {REVIEW_ARGUMENTS}")
    for title in ("targets met?", "moved the error?", "each stage help?", "with lead time?"):
        assert f"{title}</h3>" in markup


@requires_shared_cases
def test_large_input_embeds_every_series_under_size_limit(cli):
    cli(f"score {SHARED_DIRECTORY}/real/vn1/forecasts.parquet -o page.html")
    text = Path("page.html").read_text()
    assert len(text.encode()) < 5_000_000
    assert "of 15,053 series are on this page" not in text


@pytest.mark.parametrize(
    "text", ["actual,f\n0,1\n", "actual,f\n1,0\n", "week,actual,m_q10,m_q90\n1,1,0,2\n"]
)
def test_minimal_input_renders_complete_page(cli, text):
    Path("t.csv").write_text(text)
    assert "Terms and method</h2>" in render_page(cli, "score t.csv")[0]


def test_missing_html_extra_exits_with_install_hint(cli, monkeypatch):
    monkeypatch.setattr("fcaudit.base.extras.find_spec", lambda name: None)
    outcome = cli(f"score {EXAMPLE_PATH} --output page.html")
    assert (outcome.status, "fcaudit[html]" in outcome.err) == (2, True)
