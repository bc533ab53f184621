"""Reports on monthly exports with two stages, a running month and zeros for future actuals."""

import random
from datetime import date

import polars as pl
import pytest
from helpers import capture_input_error, get_score, run_score

import fcaudit

MONTHS = [date(2025 + index // 12, index % 12 + 1, 1) for index in range(20)]
LAST_CYCLE = 15


def generate_exports():
    """Return exports in which system runs high on p0, and planner raises p1 and p2."""
    rng = random.Random(0)
    rows = []
    for product in range(8):
        level = 50 + 30 * product
        actuals = [rng.gauss(level, 0.05 * level) for _ in MONTHS]
        for cycle in range(3, LAST_CYCLE + 1):
            for index in range(cycle - 3, cycle + 4):
                actual, system, planner = actuals[index], None, None
                if index >= cycle:
                    actual *= 0.25 if index == cycle else 0
                    system = level * (1.4 if product == 0 else 1)
                    planner = system * (1.4 if product in (1, 2) else 1)
                labels = [f"{MONTHS[position]:%Y-%m}" for position in (cycle, index)]
                rows.append((f"p{product}", *labels, actual, system, planner))
    columns = ["sku", "snapshot", "month", "actual", "system", "planner"]
    return pl.DataFrame(rows, columns, orient="row")


def test_zeros_for_future_actuals_do_not_hide_an_unnamed_stage():
    assert run_score(generate_exports())["columns"]["models"] == ["system", "planner"]


def test_an_actual_in_another_unit_does_not_hide_an_unnamed_stage():
    actuals = [100.0 + 7 * index for index in range(12)]
    table = pl.DataFrame({"sku": "tea", "month": MONTHS[:12], "actual": actuals}).with_columns(
        system=pl.col("actual") * 1.1 / 12, planner=pl.col("actual") * 1.2 / 12, rain=0.37
    )
    report = run_score(table, forecast_factor=12)
    assert report["columns"]["models"] == ["system", "planner"]
    assert get_score(report, model="system")["wape"] == pytest.approx(10)


def test_a_filter_on_the_open_period_names_the_option():
    def score_last_month(table):
        return run_score(table, where=["month=2026-04"])

    assert "--allow open-period" in capture_input_error(generate_exports(), score_last_month)


def test_lasting_biases_name_each_stage(tmp_path):
    report = fcaudit.improve(generate_exports(), stages=["system", "planner"])
    report.save(tmp_path / "report.md")
    text = (tmp_path / "report.md").read_text()
    assert "Part of the forecast has had a lasting bias, which arises mainly in system" in text
    assert "lists 2 more, with 2 from planner." in text


@pytest.mark.parametrize(
    ("forecasts", "expected"),
    [
        ([150, 100, 100, 110, 130, 125], "The largest increase is sku b (+10.0)."),
        ([110, 130, 125, 150, 100, 100], "The largest decrease is sku b (-10.0)."),
        ([110, 100, 100, 100, 130, 125], "The largest part is sku b (+10.0)."),
    ],
)
def test_an_opposite_effect_can_be_the_largest(tmp_path, forecasts, expected):
    months = [MONTHS[0]] * 3 + [MONTHS[1]] * 3
    columns = {"sku": list("abcabc"), "month": months, "actual": 100, "forecast": forecasts}
    fcaudit.review(pl.DataFrame(columns)).save(tmp_path / "report.md")
    assert expected in (tmp_path / "report.md").read_text()


def test_adjusted_never_holds_an_older_forecast(tmp_path):
    path = tmp_path / "next.csv"

    def write_quarters(table):
        return fcaudit.improve(table, candidate="planner", grain="sku-quarter", adjusted=path)

    exports = generate_exports()
    without_june = exports.filter((pl.col("snapshot") != "2026-04") | (pl.col("month") < "2026-06"))
    assert "covers no whole quarter" in capture_input_error(without_june, write_quarters)
    assert not path.exists()
    write_quarters(exports)
    assert pl.read_csv(path).select("origin", "period").unique().rows() == [
        ("2026-04-01", "2026-Q2")
    ]


@pytest.mark.parametrize("condition", ["sku=a", "sku!=a", "lag=1"])
def test_filter_does_not_change_the_number_of_rows_read(condition):
    lines = [
        f"{sku},2026-{cycle:02},2026-{month:02},{'100,' if month < cycle else ',110'}\n"
        for sku in "abc"
        for cycle in range(1, 7)
        for month in range(1, cycle + 3)
    ]
    table = "sku,snapshot,month,actual,forecast\n" + "".join(lines)
    rows = run_score(table, where=condition)["rows"]
    assert rows["read"] == run_score(table)["rows"]["read"] == 54
    assert rows["excluded"]["filtered"] == (18 if condition == "sku!=a" else 36)
