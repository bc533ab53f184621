"""Findings of the monthly review: stages with negative FVA, worsened groups and biased series."""

from collections.abc import Iterator

from fcaudit.base.formatting import (
    format_bias,
    format_difference,
    format_list,
    format_percent,
    format_series_with_description,
    format_share,
    format_slice_name,
)
from fcaudit.report.results import FLOAT_TOLERANCE, Finding, Report
from fcaudit.report.sections import Record
from fcaudit.report.terminology import select_wording
from fcaudit.rules.codes import build_finding

MIN_WAPE_INCREASE = 0.1  # Percentage points.


def iter_review_findings(report: Report, grain: str) -> Iterator[Finding]:
    """Yield the findings for the review sections that `report` has at `grain`."""
    yield from _iter_negative_fva_findings(report, grain)
    yield from _iter_worsened_group_findings(report, grain)
    yield from _iter_one_sided_series_findings(report, grain)


def _iter_negative_fva_findings(report: Report, grain: str) -> Iterator[Finding]:
    steps_by_stage: dict[str, list[Record]] = {}
    for step in report.get_section_records("stairstep", grain):
        is_significant = step["high"] is not None and step["high"] < -FLOAT_TOLERANCE
        if is_significant and step["step_fva"] <= -MIN_WAPE_INCREASE:
            steps_by_stage.setdefault(step["stage"], []).append(step)
    for stage, steps in steps_by_stage.items():
        # The overall step comes first, then the slices in ascending order of FVA.
        steps.sort(key=lambda step: (bool(step["slice"]), round(step["step_fva"], 9)))
        increases = format_list([_format_wape_increase(step) for step in steps])
        cause = _describe_negative_fva_cause(report, grain, stage, steps[0]["slice"])
        message = f"{stage} adds error by more than chance, in points of WAPE: {increases}. {cause}"
        evidence = [
            {key: step[key] for key in ("slice", "step_fva", "low", "high")} for step in steps
        ]
        yield build_finding("stage-hurts", message, {"steps": evidence}, grain, [stage])


def _format_wape_increase(step: Record) -> str:
    scope = f"in {format_slice_name(step['slice'])}" if step["slice"] else "overall"
    return f"{format_difference(-step['step_fva'])} {scope}"


def _describe_negative_fva_cause(
    report: Report, grain: str, stage: str, slice_key: dict[str, str]
) -> str:
    """Name the class of overrides with the lowest FVA, unless `stage` follows a benchmark."""
    stages = report.settings["stages"]
    previous_stage = stages[stages.index(stage) - 1]
    if previous_stage in report.columns.benchmarks:
        return "The benchmark before it did better."
    overrides = [
        override
        for override in report.get_section_records("overrides", grain)
        if override["stage"] == stage and override["slice"] == slice_key
    ]
    worst = min(overrides, key=lambda override: override["fva"])
    direction = "raises" if worst["direction"] == "up" else "cuts"
    return (
        f"Its {worst['size']} {direction} cost most, "
        f"and {format_share(worst['helped'])} of them helped. Ask for a reason with each."
    )


def _iter_worsened_group_findings(report: Report, grain: str) -> Iterator[Finding]:
    subject = select_wording(report, "Sales", "The actuals")
    for group in report.get_section_records("worsened", grain):
        change = report.get_section_records("change", grain)[0]
        sales_change = group["sales_change"]
        message = (
            f"In {format_slice_name(group['slice'])}, {group['model']}'s WAPE rose from "
            f"{format_percent(group['before'])} in {change['from']} to "
            f"{format_percent(group['after'])} in {change['to']}, which is more than chance. "
            f"{subject} {'fell' if sales_change < 0 else 'rose'} "
            f"{format_share(abs(sales_change))}, and the forecast ran "
            f"{format_bias(group['bias'])}. Ask what changed there."
        )
        yield build_finding("group-worsened", message, group, grain, [group["model"]])


def _iter_one_sided_series_findings(report: Report, grain: str) -> Iterator[Finding]:
    records = report.get_section_records("exceptions", grain)
    if not records:
        return
    model = report.get_primary_model(grain)
    significant_records = [
        record for record in records if record["model"] == model and record["beyond_chance"]
    ]
    if not significant_records:
        return
    high_count = sum(record["excess"] > 0 for record in significant_records)
    series_counts = {"high": high_count, "low": len(significant_records) - high_count}
    count_labels = [f"{side} on {count:,}" for side, count in series_counts.items() if count]
    series_labels = [
        format_series_with_description(record["series"], record["description"])
        for record in significant_records
    ]
    message = (
        f"{model} has been {format_list(count_labels)} series, by more than chance explains: "
        f"{format_list(series_labels, 2)}. "
        "`fcaudit improve` tests whether a correction would have helped."
    )
    yield build_finding("one-sided-series", message, series_counts, grain, [model])
