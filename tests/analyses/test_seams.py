"""The extension points: the examples of a new section and a new metric in docs/development.md."""

import json
import re
from pathlib import Path

import polars as pl
import pytest
from helpers import EXAMPLE_PATH, REPOSITORY_ROOT, get_score, run_score

import fcaudit
from fcaudit import analyses
from fcaudit.scoring.aggregation_level import FrozenPlanError
from fcaudit.scoring.metrics import catalogue

DEVELOPMENT_GUIDE = (REPOSITORY_ROOT / "docs" / "development.md").read_text("utf-8")
SECTION_EXAMPLE, METRIC_EXAMPLE = re.findall(r"```python\n(.*?)```", DEVELOPMENT_GUIDE, re.DOTALL)


@pytest.fixture
def add_analysis(monkeypatch, request):
    def register_module(code):
        name = request.node.originalname
        Path(f"{name}.py").write_text(code)
        monkeypatch.setattr(analyses, "__path__", [*analyses.__path__, str(Path.cwd())])
        monkeypatch.setattr(analyses, "SECTION_MODULES", [*analyses.SECTION_MODULES, name])

    return register_module


def test_new_section_is_rendered_in_every_format(add_analysis, cli):
    add_analysis(SECTION_EXAMPLE)
    shortfall_count = pl.read_parquet(EXAMPLE_PATH).filter(pl.col("new") < pl.col("actual")).height
    result = cli(f"score {EXAMPLE_PATH} -g sku-week -o r.json -o r.txt -o r.md -o r.html -o r.xml")
    assert result.status == 0
    saved_report = json.loads(Path("r.json").read_text())
    expected_record = {"grain": "sku-week", "model": "new", "short": shortfall_count}
    assert expected_record in saved_report["sections"]["shortfalls"]
    loaded_report = fcaudit.load("r.json")
    assert loaded_report.to_dict() == saved_report
    outputs = [Path(f"r.{suffix}").read_text() for suffix in ("txt", "md", "html", "xml")]
    for text in (*outputs, repr(loaded_report), loaded_report._repr_html_()):
        assert re.search(f"Points forecast too low.*{shortfall_count:,}", text, re.DOTALL)


def test_sum_registered_after_the_pass_raises_at_the_call_site(add_analysis):
    add_analysis(
        "def plan_analysis(plan):\n    return lambda _: plan.contexts['new'].sum(plan.volume_sum)\n"
    )
    with pytest.raises(FrozenPlanError) as exception_info:
        fcaudit.score(EXAMPLE_PATH)
    assert any(entry.name == "<lambda>" for entry in exception_info.traceback)


def test_new_metric_can_read_the_previous_origin(monkeypatch):
    monkeypatch.setitem(catalogue.CATALOGUE, "revision", None)  # Removes the metric on teardown.
    exec(METRIC_EXAMPLE, {})
    table = """
        sku,snapshot,month,actual,forecast
        a,2026-02,2026-03,100,110
        a,2026-01,2026-03,100,80
        b,2026-01,2026-03,100,100
        b,2026-02,2026-03,100,90
    """
    report = run_score(table, metric="revision", grain=["sku-month", "total-month"], by="sku")
    assert get_score(report)["revision"] == 10
    assert get_score(report, lag="1")["revision"] == 20
    assert get_score(report, sku="b")["revision"] == 5
    assert get_score(report, grain="total-month", lag="1")["revision"] == 10
