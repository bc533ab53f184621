"""The view of a `Report`: which verdict and tables each command shows, and in what order."""

from dataclasses import replace

from fcaudit.base import formatting
from fcaudit.render.views.headline import (
    build_distribution_verdict,
    build_open_period_notice,
    format_headline,
)
from fcaudit.render.views.inputs import (
    build_column_roles_fact,
    build_input_facts,
    build_row_count_facts,
    format_report_title,
)
from fcaudit.render.views.models import (
    build_grain_comparison_table,
    build_overall_table,
    build_partial_model_tables,
    build_quantile_tables,
    list_overall_scores,
)
from fcaudit.render.views.sections import build_generic_section_tables, build_section_table
from fcaudit.render.views.slices import build_lag_comparison_tables, build_slice_table
from fcaudit.render.views.stages import build_stage_tables, build_stages_verdict
from fcaudit.render.views.stock import build_lead_time_verdict, build_stock_tables
from fcaudit.render.views.view import Cell, Table, View, assign_table_grain, format_findings
from fcaudit.report.chart_data import SERIES_KIND
from fcaudit.report.results import PARTIAL_MODEL_SLICE, GrainSummary, Report
from fcaudit.report.review_scopes import is_review
from fcaudit.report.sections import Heading, SectionInfo
lazy from fcaudit.render.views.gate import build_gate_table, build_gate_verdict
lazy from fcaudit.render.views.incentives import build_incentive_table, build_incentive_verdict
lazy from fcaudit.render.views.outcome import build_outcome_tables, build_outcome_verdict
lazy from fcaudit.render.views.review.records import select_review_records
lazy from fcaudit.render.views.review.tables import add_overall_scope_notes, build_review_tables
lazy from fcaudit.render.views.review.verdict import build_review_verdict

OFFENDER_HEADINGS = {
    "series": Heading("Series"),
    "band": Heading("Band"),
    "error_share": Heading("Of all error", "percent"),
    "wape": Heading("WAPE", "percent"),
    "bias": Heading("Bias", "bias"),
    "volume": Heading("Volume", "units"),
}


def build_report_view(report: Report) -> View:
    """Return the view of `report`. Its contents show which command produced it."""
    has_multiple_grains = len(report.grains) > 1
    findings = format_findings(report.findings, show_grains=has_multiple_grains)
    if report.incentives is not None:
        verdict = build_incentive_verdict(report)
        tables = [build_incentive_table(report)]
        findings = []
    elif report.verdict is not None:
        verdict, tables = build_outcome_verdict(report), build_outcome_tables(report)
    elif is_review(report):
        reviews = [select_review_records(report, grain) for grain in report.grains]
        verdict = [cell for review in reviews for cell in build_review_verdict(review)]
        verdict += _build_unranked_verdict(report)
        tables = [table for review in reviews for table in build_review_tables(review)]
        audit_tables = _build_audit_tables(report)
        add_overall_scope_notes(report, audit_tables, report.grains[0].grain)
        tables += [replace(table, show_in_terminal=False) for table in audit_tables]
    elif report.passed is not None:
        verdict = build_gate_verdict(report.checks)
        tables = _build_audit_tables(report)
    else:
        verdict = _build_score_verdict(report)
        tables = _build_audit_tables(report)
    return View(
        title=format_report_title(report),
        facts=[
            *build_row_count_facts(report),
            *build_input_facts(report.inputs),
            build_column_roles_fact(report.columns),
        ],
        verdict=[*build_open_period_notice(report), *verdict],
        tables=tables,
        findings=findings,
        method_notes=report.conventions,
        has_paragraph_verdict=is_review(report),
    )


def _build_score_verdict(report: Report) -> list[Cell]:
    show_grain = len(report.grains) > 1
    verdict = [
        Cell(format_headline(report, grain, show_grain=show_grain)) for grain in report.grains
    ]
    verdict[0].tone = "best"
    verdict += build_stages_verdict(report, report.grains[0].grain)
    verdict += build_distribution_verdict(report, report.grains[0])
    for grain in report.grains:
        verdict += build_lead_time_verdict(report, grain)
    return verdict + _build_unranked_verdict(report)


def _build_unranked_verdict(report: Report) -> list[Cell]:
    """Return a sentence for each reason that excludes models from the ranking."""
    ranked_models = report.grains[0].ranking["wape"]
    leaking_models = [model for model in report.leaking_models if model not in ranked_models]
    models_by_reason = {
        "as the actuals seem to have leaked in": leaking_models,
        "with forecasts for too little of the volume": report.partial_models,
    }
    return [
        Cell(f"Not ranked, {reason}: {formatting.format_list(models)}.")
        for reason, models in models_by_reason.items()
        if models
    ]


def _build_audit_tables(report: Report) -> list[Table]:
    has_multiple_grains = len(report.grains) > 1
    tables = []
    if report.passed is not None:
        tables.append(build_gate_table(report.checks, show_grains=has_multiple_grains))
    if has_multiple_grains:
        tables.append(build_grain_comparison_table(report))
    for grain in report.grains:
        grain_tables = _build_grain_tables(report, grain)
        tables += assign_table_grain(grain_tables, grain.grain, show_in_title=has_multiple_grains)
    return tables + build_generic_section_tables(report)


def _build_grain_tables(report: Report, grain: GrainSummary) -> list[Table]:
    scores = list_overall_scores(report, grain)
    tables = [build_overall_table(report, grain, scores)]
    tables[0].is_requested = report.passed is None or bool(report.settings["metric"])
    tables += build_partial_model_tables(report, grain)
    # A review has the stage and stock tables among its own tables.
    if not is_review(report):
        tables += build_stage_tables(report, grain.grain)
        tables += build_stock_tables(report, scores)
    tables += build_quantile_tables(report, grain, scores)
    if grain.ranking["wape"] and grain.ranked_models:
        model = report.list_models_by_priority(grain.grain)[0]
        for dimension in _list_slice_dimensions(report, grain):
            tables.append(build_slice_table(report, grain, dimension, model))
        tables += build_lag_comparison_tables(report, grain)
        tables += _build_offender_tables(report, grain, model)
    return tables


def _list_slice_dimensions(report: Report, grain: GrainSummary) -> list[str]:
    """Return the comma-joined slice columns of each slice table at `grain`."""
    dimensions = dict.fromkeys(
        ",".join(score.slice)
        for score in report.scores
        if score.grain == grain.grain and score.slice and PARTIAL_MODEL_SLICE not in score.slice
    )
    return [dimension for dimension in dimensions if dimension != "band" or grain.series > 1]


def _build_offender_tables(report: Report, grain: GrainSummary, model: str) -> list[Table]:
    """Return the table of the series with the largest errors, unless there is only one series."""
    records = [
        vars(offender)
        for offender in report.offenders
        if offender.grain == grain.grain and offender.model == model
    ]
    if not records or grain.series == 1:
        return []
    info = SectionInfo(f"Fix first: {model}'s largest misses", OFFENDER_HEADINGS)
    is_requested = report.settings["top"] is not None
    table = build_section_table(info, records, "series", show_in_terminal=is_requested)
    table.is_requested = is_requested
    table.row_dimension = SERIES_KIND
    if len(records) < grain.series:
        table.notes.append(f"The first {len(records):,} of {grain.series:,} series.")
    return [table]
