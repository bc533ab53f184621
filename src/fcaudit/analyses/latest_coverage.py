"""The share of the latest period's volume that a review leaves out for lack of a forecast."""

from collections.abc import Callable
from dataclasses import replace

import polars as pl

from fcaudit.data.columns import PERIOD_INDEX
from fcaudit.report.sections import Heading, Section, SectionInfo
from fcaudit.scoring.plan import ScoringPlan
from fcaudit.scoring.scores import GrainResult
from fcaudit.scoring.selection.row_selection import select_scorable_rows

LATEST_COVERAGE_SECTION_INFO = SectionInfo(
    "Coverage of the latest period",
    {"model": Heading("Model"), "volume": Heading("Volume forecast", "percent")},
)


def plan_analysis(plan: ScoringPlan) -> Callable[[GrainResult], Section] | None:
    """Return the section builder, or None unless `plan` is a review with missing forecasts."""
    has_gaps = any(coverage.volume < 100 for coverage in plan.selection.coverage.values())
    if plan.command != "review" or not has_gaps:
        return None
    return _build_section


def _build_section(result: GrainResult) -> Section:
    plan = result.plan
    rows = plan.dataset.rows
    assert rows.timeline is not None
    indices = rows.timeline.period_indices
    grain_periods = plan.grain.period.compute_indices(rows.timeline, indices)
    latest_indices = indices.filter(grain_periods == plan.period_bounds[1])
    frame = rows.frame.filter(pl.col(PERIOD_INDEX).is_in(latest_indices.to_list()))
    selection = select_scorable_rows(replace(rows, frame=frame), plan.rows.models, plan.settings)
    records = [
        {"model": model, "volume": coverage.volume}
        for model, coverage in selection.coverage.items()
    ]
    return Section("latest_coverage", records, LATEST_COVERAGE_SECTION_INFO)
