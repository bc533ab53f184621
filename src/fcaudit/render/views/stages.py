"""The verdict and the tables for --stages: the forecast value added (FVA) of each stage."""

from fcaudit.base import formatting
from fcaudit.render.views.sections import build_section_table, select_section_columns
from fcaudit.render.views.view import (
    MAX_SLICE_ROWS,
    Cell,
    Table,
    build_numeric_column,
    build_text_column,
)
from fcaudit.report.results import Report, compare_floats
from fcaudit.report.review_scopes import is_review
from fcaudit.report.sections import Record

# In percentage points. A smaller FVA would be displayed as 0.0 with one decimal.
MIN_ONE_DECIMAL_FVA = 0.05
STAIRSTEP_KEYS = ("stage", "wape", "bias", "step_fva", "total_fva", "blind_fva")
OVERRIDE_KEYS = ("stage", "direction", "size", "points", "helped", "wrong_way", "fva")
FVA_NOTE = (
    "A gain is the WAPE that a stage took off the one before. The blind gain is what scaling "
    "that one to the same total would have given."
)


def build_stages_verdict(report: Report, grain: str) -> list[Cell]:
    """Return a paragraph on the FVA of each stage of `report` at `grain`, if it has stages."""
    worst_step_by_stage = {
        finding.models[0]: finding.evidence["steps"][0]
        for finding in report.findings
        if finding.code == "stage-hurts" and finding.grain == grain
    }
    sentences = []
    for step in report.get_section_records("stairstep", grain):
        if step["slice"] or step["step_fva"] is None:
            continue
        sentences.append(_describe_step(step))
        worst_step = worst_step_by_stage.get(step["stage"])
        if worst_step and worst_step["slice"]:
            slice_name = formatting.format_slice_name(worst_step["slice"])
            sentences.append(f"It clearly hurt in {slice_name}, by {-worst_step['step_fva']:.1f}.")
    return [Cell(" ".join(sentences))] if sentences else []


def _describe_step(step: Record) -> str:
    stage = step["stage"]
    fva = step["step_fva"]
    blind_fva = step["blind_fva"]
    if compare_floats(fva, 0) == 0:
        return f"{stage} made no difference to WAPE."
    decimal_count = 1 if abs(fva) >= MIN_ONE_DECIMAL_FVA else None
    magnitude = f"{formatting.format_number(abs(fva), decimal_count)} points"
    is_significant = step["low"] is not None and step["low"] * step["high"] > 0
    caveat = "" if is_significant else ", which may be chance"
    if fva < 0:
        return f"{stage} made WAPE {magnitude} worse{caveat}."
    if compare_floats(blind_fva, fva) >= 0:
        caveat = ", but one blind change of level would have done as well"
    elif blind_fva >= MIN_ONE_DECIMAL_FVA:
        blind_magnitude = formatting.format_number(blind_fva, 1)
        caveat += f"; a blind change of level would have taken {blind_magnitude}"
    return f"{stage} took {magnitude} off WAPE{caveat}."


def build_stage_tables(
    report: Report, grain: str, *, show_overrides_in_terminal: bool = True
) -> list[Table]:
    """Return the overall FVA, FVA by slice and overrides of `report` at `grain`, if it has stages.

    `show_overrides_in_terminal` sets `show_in_terminal` on the table of overrides.
    """
    steps = report.get_section_records("stairstep", grain)
    if not steps:
        return []
    info = select_section_columns(report, "stairstep", "Value added by each stage", STAIRSTEP_KEYS)
    overall_table = build_section_table(
        info, [step for step in steps if not step["slice"]], "stages"
    )
    overall_table.notes.append(FVA_NOTE)
    tables = [overall_table]
    for slice_columns in dict.fromkeys(tuple(step["slice"]) for step in steps if step["slice"]):
        slice_steps = [step for step in steps if tuple(step["slice"]) == slice_columns]
        tables.append(_build_fva_by_slice_table(slice_columns, slice_steps))
    for table in tables:
        table.is_requested = not is_review(report)  # A review's verdict has the gains.
    overrides = [
        record for record in report.get_section_records("overrides", grain) if not record["slice"]
    ]
    if overrides:
        info = select_section_columns(report, "overrides", "Overrides", OVERRIDE_KEYS)
        tables.append(
            build_section_table(
                info, overrides, "stages", show_in_terminal=show_overrides_in_terminal
            )
        )
    return tables


def _build_fva_by_slice_table(slice_columns: tuple[str, ...], steps: list[Record]) -> Table:
    """Return a table with a row for each slice and a column for each stage after the first."""
    steps_by_stage: dict[str, list[Record]] = {}
    for step in steps:
        steps_by_stage.setdefault(step["stage"], []).append(step)
    first_stage, *later_stages = steps_by_stage
    dimension_label = " and ".join(slice_columns)
    slice_names = [
        formatting.format_series_name(step["slice"])
        for step in steps_by_stage[first_stage][:MAX_SLICE_ROWS]
    ]
    columns = [build_text_column(dimension_label, slice_names)]
    for stage in later_stages:
        stage_steps = steps_by_stage[stage][:MAX_SLICE_ROWS]
        column = build_numeric_column(stage, [step["step_fva"] for step in stage_steps], "points")
        for cell, step in zip(column.cells, stage_steps, strict=True):
            if step["high"] is not None and step["high"] < 0:
                cell.tone = "bad"
        columns.append(column)
    notes = []
    slice_count = len(steps) // len(steps_by_stage)
    if slice_count > MAX_SLICE_ROWS:
        notes.append(
            f"The first {MAX_SLICE_ROWS} of {slice_count:,}. The JSON and workbook have them all."
        )
    return Table(
        title=f"Gain of each stage, by {dimension_label}",
        columns=columns,
        notes=notes,
        topic="stages",
        row_dimension=",".join(slice_columns),
    )
