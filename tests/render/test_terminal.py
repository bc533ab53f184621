"""The content and layout of the terminal report."""

import polars as pl
import pytest
from helpers import EXAMPLE_PATH
from rich.cells import cell_len

import fcaudit
from fcaudit.render.formats import terminal


def test_default_report_is_plain_text_and_fits_one_screen(cli):
    text = cli(f"score {EXAMPLE_PATH} --grain sku-week").out
    for expected_text in (
        "all 6,204 rows",
        "new is best",
        "17% under",
        "new by volume band",
        "rank-flip",
    ):
        assert expected_text in text
    assert "\x1b" not in text
    assert len(text.splitlines()) <= 45


@pytest.mark.parametrize("width", [40, 80, 140])
def test_wide_table_fits_width_without_truncating_numbers(width):
    models = {
        f"需要予測 gradient boosting, run number {index}": 123_456_789_012.0 + index
        for index in range(24)
    }
    report = fcaudit.score(pl.DataFrame({"sku": ["p", "q"], "actual": 0.5, **models}), metric="all")
    text = terminal.render_result(report, width)
    assert max(map(cell_len, text.splitlines())) <= width
    assert all(f"{123_456_789_011.5 + index:,.0f}" in text for index in range(24))
