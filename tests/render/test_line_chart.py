"""The geometry of a line chart. test_browser.py checks that line_chart.js computes the same."""

from itertools import pairwise

import pytest
from helpers import EXAMPLE_PATH
from pages import generate_line_chart

from fcaudit.render.formats.html.line_chart import Line, LineChart, choose_y_ticks


def build_chart(values, *, dashed=False, **fields):
    labels = [str(index) for index in range(len(values))]
    lines = [Line("f", "red", values, dashed)]
    return LineChart(title="", caption="", labels=labels, lines=lines, **fields)


def build_paths(values, **fields):
    chart = build_chart(values, **fields)
    return chart.build_paths(chart.lines[0])


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([], "0.0 0.2 0.4 0.6 0.8 1.0"),
        ([3900, 5800], "0 1,000 2,000 3,000 4,000 5,000 6,000"),
        ([-18, 13], "−20 −15 −10 −5 0 5 10 15"),
        ([0.03], "0.000 0.005 0.010 0.015 0.020 0.025 0.030"),
        ([4e20], "0 1e20 2e20 3e20 4e20"),
    ],
)
def test_y_tick_labels_are_round_numbers(values, expected):
    assert [tick.label for tick in choose_y_ticks(values)] == expected.split()


@pytest.mark.parametrize("seed", range(40))
def test_y_axis_is_uniform_and_spans_zero_and_all_values(seed):
    chart = generate_line_chart(seed)
    values = [y for line in chart.lines for y in line.y if y is not None]
    assert all(0 <= chart.scale_y(y) <= 100 for y in (0, *values))
    # page.css distributes the labels evenly, without reading their values.
    positions = [chart.scale_y(tick.value) for tick in chart.y_ticks]
    assert 4 <= len(positions) <= 9
    for lower, upper in pairwise(positions):
        assert lower - upper == pytest.approx(100 / (len(positions) - 1), abs=0.002)


def test_missing_value_splits_stroke():
    paths = build_paths([0, 5, None, 10, 5], x=[0, 1, 2, 3, 10])
    assert paths["stroke"] == "M0,100L10,50M30,0L100,50"
    assert paths["dots"].count("M") == 4


def test_long_line_has_dots_only_at_isolated_points():
    assert build_paths([10, None, *[5] * 97, None, 0])["dots"] == "M0,0h.01M100,100h.01"


def test_dashed_line_has_no_dots():
    assert build_paths([1, 2, 3], dashed=True)["dots"] == ""


def test_x_ticks_are_chosen_by_priority():
    chart = build_chart([1] * 11, ticks=[4, 0, 5, 10])
    assert [tick.label for tick in chart.choose_x_ticks(spacing=20)] == ["4", "0", "10"]


def test_example_page_embeds_no_chart_library(cli):
    page = cli(f"score {EXAMPLE_PATH} --grain sku-week --format html").out
    assert '<path class="stroke"' in page
    assert len(page.encode()) < 200_000
