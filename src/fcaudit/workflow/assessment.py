"""An assessment: a set of models, scored and analysed at every grain on their common rows."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from importlib import import_module
from typing import Any

import polars as pl

from fcaudit import analyses
from fcaudit.analyses.cross_grain_score import build_cross_grain_sections
from fcaudit.analyses.diagnostics import plan_diagnostics
from fcaudit.analyses.timing import find_timing_shifts
from fcaudit.base import names
from fcaudit.base.errors import InputError
from fcaudit.data.dataset import Dataset
from fcaudit.data.labels import find_similar_labels
from fcaudit.read.join.hierarchy import split_hierarchy_levels
from fcaudit.report.diagnostics import Diagnostics
from fcaudit.report.results import (
    PARTIAL_MODEL_SLICE,
    SCHEMA_VERSION,
    Comparison,
    Report,
    Score,
    Span,
    get_version_and_timestamp,
)
from fcaudit.report.sections import Section
from fcaudit.report.terminology import describe_metric
from fcaudit.rules.findings import collect_findings
from fcaudit.rules.plausibility import validate_plausible_result
from fcaudit.scoring.aggregation.execution import execute_plan
from fcaudit.scoring.aggregation.series_aggregates import SeriesAggregates
from fcaudit.scoring.grain import Grain
from fcaudit.scoring.plan import ScoringPlan
from fcaudit.scoring.scores import GrainResult, compute_scores, score_grain
from fcaudit.scoring.selection.leakage import detect_leaks
from fcaudit.scoring.selection.row_selection import (
    RowSelection,
    build_overall_selection,
    select_scorable_rows,
)
from fcaudit.scoring.slicing import HIERARCHY_LEVEL_SLICING
from fcaudit.settings.settings import Settings
from fcaudit.workflow.conventions import describe_conventions
lazy from fcaudit.data.samples import SampledModel
lazy from fcaudit.read.normalize.stages import resolve_stage_names
lazy from fcaudit.rules.accepted_findings import mark_accepted_findings
lazy from fcaudit.scoring.history.benchmarks import add_benchmarks
lazy from fcaudit.scoring.history.points import fill_history_gaps
lazy from fcaudit.scoring.lead_time import find_missing_lead_times

SectionBuilder = Callable[[GrainResult], Section | list[Section]]


@dataclass(frozen=True)
class Assessment:
    """A report, with the row selection and the sums from which it was computed."""

    report: Report
    row_selection: RowSelection
    results_by_grain: dict[str, GrainResult]
    other_lag_aggregates: Sequence[SeriesAggregates] = ()  # Only `review` sets this.


def resolve_stage_settings(dataset: Dataset, settings: Settings) -> Settings:
    """Return `settings` with its stages resolved to the model names of `dataset`.

    A stage that is not one of those models is added as a benchmark. Raises InputError if a stage
    names a model without values.
    """
    if not settings.stages:
        return settings
    for stage in settings.stages:
        if empty_model := names.match_name(stage, dataset.columns.empty_models):
            raise InputError(
                f"--stages starts from {empty_model}, which has no values.", "Leave it out."
            )
    models = [model.name for model in dataset.rows.models]
    stages = resolve_stage_names(models, settings)
    new_benchmarks = [
        stage for stage in stages if stage not in models and stage not in settings.benchmark
    ]
    return replace(settings, stages=stages, benchmark=[*settings.benchmark, *new_benchmarks])


def prepare_dataset(dataset: Dataset, grains: Sequence[Grain], settings: Settings) -> Dataset:
    """Return `dataset` with any hierarchy split into levels.

    If `settings` requests them, gaps in the history are filled and benchmarks added for `grains`.
    """
    if dataset.history and settings.missing_actual == "zero":
        dataset = replace(dataset, history=fill_history_gaps(dataset.history))
    if settings.benchmark:
        periods = list(dict.fromkeys(grain.period for grain in grains))
        dataset = add_benchmarks(dataset, periods, settings)
    return split_hierarchy_levels(dataset, settings)


def build_scoring_plans(
    command: str, dataset: Dataset, grains: Sequence[Grain], settings: Settings
) -> list[ScoringPlan]:
    """Return the plan of `command` with `settings` for each of `grains`, all on the same rows.

    Raises InputError if `dataset` has no scorable row.
    """
    selection = build_overall_selection(dataset.rows, settings)
    selection.validate_not_empty()
    return [ScoringPlan(command, dataset, selection, grain, settings) for grain in grains]


def run_assessment(
    plans: Sequence[ScoringPlan], build_command_sections: SectionBuilder | None = None
) -> Assessment:
    """Execute `plans`, one for each grain, and return their report with its findings.

    `build_command_sections` returns the sections that are specific to one command.
    """
    dataset, selection, settings = plans[0].dataset, plans[0].selection, plans[0].settings
    missing_lead_times = None
    if settings.lead_time is not None:
        missing_lead_times = find_missing_lead_times(selection.all_rows, settings)
    leaks = detect_leaks(
        selection, skip_screening=plans[0].command == "gate", history=dataset.history
    )
    results_by_grain, diagnostics_by_grain = {}, {}
    sections_by_id: dict[str, Section] = {}
    for plan in plans:
        grain = plan.grain.name
        plan.rows.frame.executor.start_stage(f"Scoring {grain}")
        section_builders = _plan_analyses(plan)
        if build_command_sections:
            section_builders.insert(0, build_command_sections)
        build_diagnostics = plan_diagnostics(plan)
        result = score_grain(plan, () if "leakage" in settings.allow else leaks)
        results_by_grain[grain] = result
        diagnostics_by_grain[grain] = build_diagnostics(result)
        for section in _iter_sections(result, section_builders):
            _merge_section(sections_by_id, section, grain)
    report = _build_report(results_by_grain, list(sections_by_id.values()))
    validate_plausible_result(report, dataset.guessed_roles)
    diagnostics = Diagnostics(
        grains=diagnostics_by_grain,
        unforecast_by_model=selection.unforecast_series,
        similar_ids=_find_similar_ids(selection),
        folded_ids=dataset.folded_ids,
        missing_weight_units=selection.missing_weight_units,
        unsold_periods=dataset.zero_sales_periods,
        leaks=leaks,
        excluded_model_columns=dataset.rejected_models,
        hidden_row_count=dataset.hidden_row_count,
        missing_lead_times=missing_lead_times,
        incoherence=dataset.incoherence,
        timing_shifts={grain: find_timing_shifts(item) for grain, item in results_by_grain.items()},
        reading_findings=dataset.rows.findings,
    )
    findings = collect_findings(report, diagnostics)
    if settings.accept:
        findings = mark_accepted_findings(findings, settings.accept, settings.where)
    return Assessment(replace(report, findings=findings), selection, results_by_grain)


def compute_scored_span(selection: RowSelection) -> Span | None:
    """Return the first and last scored period of `selection`, or None if it has no timeline."""
    timeline = selection.scored_rows.timeline
    if timeline is None:
        return None
    periods = pl.Series(selection.period_range)
    first_label, last_label = timeline.format_period_labels(timeline.period, periods)
    # Dates are converted from microseconds to seconds. Period numbers are kept.
    divisor = 1 if timeline.days_per_period is None else 1_000_000
    start, end = timeline.get_start_times(periods) // divisor
    return Span(period=timeline.period, first=first_label, last=last_label, start=start, end=end)


def _plan_analyses(plan: ScoringPlan) -> list[SectionBuilder]:
    """Let each analysis register its sums in `plan`, and return the builders that apply."""
    builders = []
    for module_name in analyses.SECTION_MODULES:
        module = import_module(f"{analyses.__name__}.{module_name}")
        if builder := module.plan_analysis(plan):
            builders.append(builder)
    return builders


def _iter_sections(result: GrainResult, builders: Sequence[SectionBuilder]) -> Iterator[Section]:
    for build_sections in builders:
        sections = build_sections(result)
        if isinstance(sections, Section):
            yield sections
        else:
            yield from sections


def _merge_section(sections_by_id: dict[str, Section], section: Section, grain: str) -> None:
    """Append the records of `section` at `grain` to those of the previous grains."""
    records = section.records
    if section.info:  # The records of other sections are dataclasses that have the grain.
        records = [{"grain": grain} | record for record in records]
    if section.id in sections_by_id:
        records = [*sections_by_id[section.id].records, *records]
    sections_by_id[section.id] = replace(section, records=list(records))


def _find_similar_ids(selection: RowSelection) -> dict[str, list[list[str]]]:
    rows, similar_ids = selection.scored_rows, {}
    for key in rows.id_keys:
        if groups := find_similar_labels(key.labels.gather(rows.series[key.column].unique())):
            similar_ids[key.name] = groups
    return similar_ids


def _build_report(results_by_grain: dict[str, GrainResult], sections: list[Section]) -> Report:
    """Return the report without findings and checks."""
    results = list(results_by_grain.values())
    plans = [result.plan for result in results]
    dataset, selection = plans[0].dataset, plans[0].selection
    models = list(selection.coverage)
    benchmarks = [name for name in dataset.columns.benchmarks if name in models]
    sample_counts = {
        model.name: model.sample_count
        for model in dataset.rows.models
        if model.crps_column and isinstance(model, SampledModel)
    }
    scores = [score for result in results for score in result.scores]
    sections = [*sections, *build_cross_grain_sections(scores)]
    # A section without `info` is a field of the report, such as `comparisons`.
    section_fields: dict[str, Any] = {
        section.id: section.records for section in sections if not section.info
    }
    tool_version, generated_at = get_version_and_timestamp()
    bands_from_history = any(result.history.volumes is not None for result in results)
    return Report(
        schema_version=SCHEMA_VERSION,
        tool_version=tool_version,
        generated_at=generated_at,
        inputs=dataset.inputs,
        settings=plans[0].settings.to_report_dict() | {"grain": list(results_by_grain)},
        conventions=describe_conventions(plans, bands_from_history=bands_from_history),
        columns=replace(
            dataset.columns, models=models, benchmarks=benchmarks, sample_counts=sample_counts
        ),
        metrics={
            metric.id: describe_metric(metric.info, is_weighted=bool(plans[0].settings.weight))
            for metric in plans[0].metrics
        },
        rows=selection.row_counts,
        coverage=selection.coverage,
        span=compute_scored_span(selection),
        grains=[
            replace(result.summary, tied=_list_tied_models(section_fields["comparisons"], grain))
            for grain, result in results_by_grain.items()
        ],
        scores=[*scores, *_score_partial_models(plans), *_score_hierarchy_levels(plans)],
        findings=[],
        checks=[],
        passed=None,
        sections={section.id: list(section.records) for section in sections if section.info},
        section_info={section.id: section.info for section in sections if section.info} or None,
        lags=list(dataset.rows.origins.lags) if dataset.rows.origins else None,
        **section_fields,
    )


def _list_tied_models(comparisons: Sequence[Comparison], grain: str) -> list[str]:
    return [
        comparison.model
        for comparison in comparisons
        if comparison.grain == grain and comparison.verdict != "clear"
    ]


def _score_partial_models(plans: Sequence[ScoringPlan]) -> list[Score]:
    """Score each model that the overall selection omits, with the others on their common rows.

    If they have no common row, the model is scored alone.
    """
    dataset, overall_selection, settings = plans[0].dataset, plans[0].selection, plans[0].settings
    complete_models = overall_selection.all_rows.models
    scores = []
    for model in dataset.rows.models:
        if model.name not in overall_selection.coverage or model in complete_models:
            continue
        selection = select_scorable_rows(dataset.rows, [*complete_models, model], settings)
        if not selection.row_counts.scored:
            selection = select_scorable_rows(dataset.rows, [model], settings)
        if not selection.row_counts.scored:
            continue
        for plan in plans:
            if plan.grain.is_row_level or not model.has_only_quantiles:
                scores += _score_slice(plan, dataset, selection, {PARTIAL_MODEL_SLICE: model.name})
    return scores


def _score_hierarchy_levels(plans: Sequence[ScoringPlan]) -> list[Score]:
    """Score each level of a hierarchy on the rows of that level."""
    dataset, settings = plans[0].dataset, plans[0].settings
    scores = []
    for level, rows in enumerate(dataset.hierarchy_levels, 1):
        selection = select_scorable_rows(rows, plans[0].rows.models, settings)
        if not selection.row_counts.scored:
            continue
        slice_key = {HIERARCHY_LEVEL_SLICING.name: str(level)}
        for plan in plans:
            scores += _score_slice(plan, replace(dataset, rows=rows), selection, slice_key)
    return scores


def _score_slice(
    plan: ScoringPlan, dataset: Dataset, selection: RowSelection, slice_key: dict[str, str]
) -> list[Score]:
    """Compute the metrics of `plan` on `selection`, and label the scores with `slice_key`."""
    slice_plan = ScoringPlan(
        plan.command, dataset, selection, plan.grain, plan.settings, plan.metrics
    )
    scores = compute_scores(execute_plan(slice_plan))
    return [replace(score, slice=dict(slice_key)) for score in scores]
