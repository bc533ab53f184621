"""Input that could exceed memory is processed one partition at a time."""

import os
from unittest.mock import Mock

import pytest
from helpers import assert_reports_equal, make_sales_table, run_score

from fcaudit.engine.executors import out_of_core


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
def test_table_larger_than_memory_gives_the_same_report(monkeypatch, suffix):
    table = make_sales_table(1, day_count=60).sample(fraction=1, shuffle=True, seed=1)
    getattr(table, f"write_{suffix}")(f"t.{suffix}")
    options = {"grain": ["sku-week", "sku-store-day"], "metric": "mdape", "benchmark": "naive"}
    expected = run_score(f"t.{suffix}", **options)
    write_blocks = Mock(wraps=out_of_core.write_shuffle_blocks)
    monkeypatch.setattr("fcaudit.engine.executors.get_memory_limit_bytes", lambda: 40_000)
    monkeypatch.setattr(out_of_core, "write_shuffle_blocks", write_blocks)
    assert_reports_equal(run_score(f"t.{suffix}", scratch=".", **options), expected)
    assert write_blocks.called
    assert os.listdir() == [f"t.{suffix}"]
