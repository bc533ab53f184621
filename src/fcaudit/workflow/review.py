"""The workflows of `review` and `explain`, which compare periods."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from fcaudit.analyses.review.bias_runs import build_exceptions_section
from fcaudit.analyses.review.change_decomposition import WindowComparison, build_change_sections
from fcaudit.analyses.review.lag_mix import compute_lag_mix
from fcaudit.analyses.review.period_accuracy import build_period_accuracy_section
from fcaudit.analyses.review.scorecard import (
    build_scorecard_info,
    iter_scorecard_records,
    select_requested_metrics,
)
from fcaudit.analyses.review.worklist import build_worklist_section
from fcaudit.analyses.review.worsened_groups import build_worsened_groups_section
from fcaudit.base import names
from fcaudit.base.errors import InputError, format_quoted_names
from fcaudit.data.columns import PARTIAL_PERIOD, PERIOD_INDEX
from fcaudit.data.dataset import Dataset
from fcaudit.data.targets import Targets
from fcaudit.read.join.lags import filter_to_lag, resolve_review_lags
from fcaudit.read.join.targets import read_targets
from fcaudit.read.normalize.encoding.lag_units import LAG_UNIT_CHOICES
from fcaudit.read.normalize.validation import find_last_actual_period
from fcaudit.read.sources.source_table import open_table
from fcaudit.report.results import select_primary_model
from fcaudit.report.sections import Record, Section
from fcaudit.scoring.aggregation.execution import execute_plan
from fcaudit.scoring.aggregation.series_aggregates import SeriesAggregates
from fcaudit.scoring.attributes import SeriesAttributes, collect_series_attributes
from fcaudit.scoring.grain import ALL_PERIODS, Grain
from fcaudit.scoring.metrics.registry import CATALOGUE
from fcaudit.scoring.plan import ScoringPlan
from fcaudit.scoring.points import GRAIN_PERIOD, SLICE
from fcaudit.scoring.review_windows import PeriodWindow, build_recent_windows
from fcaudit.scoring.scores import GrainResult
from fcaudit.scoring.selection.row_selection import RowSelection, build_overall_selection
from fcaudit.settings.settings import Settings
from fcaudit.workflow.assessment import Assessment, build_scoring_plans, run_assessment
from fcaudit.workflow.review_windows import resolve_compared_windows


def run_review(dataset: Dataset, grains: Sequence[Grain], settings: Settings) -> Assessment:
    """Return the review of `dataset` at `grains`, or raise InputError if it has no periods.

    The first of `settings.lags` is assessed in full. The other lags appear only in the scorecard
    and in --points.
    """
    _validate_has_periods("review", dataset, grains)
    _validate_lags_cover_periods(dataset, grains)
    dataset = _exclude_running_period(dataset, grains)
    settings = replace(settings, lags=resolve_review_lags(dataset.rows, settings.lags) or None)
    lag_datasets = [_filter_dataset_to_lag(dataset, lag) for lag in settings.lags]
    primary_dataset, *other_datasets = lag_datasets or [dataset]
    if settings.lags:
        # At one lag, each series and period has one origin.
        grains = [grain._replace(groups_by_origin=False) for grain in grains]
    other_selections = [build_overall_selection(other.rows, settings) for other in other_datasets]
    for lag, selection in zip(settings.lags[1:], other_selections, strict=True):
        if not selection.row_counts.scored:
            raise InputError(
                f"--lags: no forecast at lag {lag} has an actual yet.", "Leave it out."
            )
    other_lag_aggregates: list[SeriesAggregates] = []

    def build_sections(result: GrainResult) -> list[Section]:
        aggregates = [
            _aggregate_for_scorecard(other, selection, result.plan)
            for other, selection in zip(other_datasets, other_selections, strict=True)
        ]
        other_lag_aggregates.extend(aggregates)
        return _build_review_sections(result, aggregates, _resolve_targets(result, dataset))

    selection = build_overall_selection(primary_dataset.rows, settings)
    if settings.lags and not selection.row_counts.scored:
        # The lag's rows are flagged as filtered, so `selection` would blame --where.
        build_overall_selection(dataset.rows, settings).validate_not_empty()
        raise InputError(
            f"--lags: no forecast at lag {settings.lags[0]} can be scored yet.",
            "Choose another lag with --lags.",
        )
    selection.validate_not_empty()
    settings = replace(settings, candidate=_resolve_candidate(primary_dataset, selection, settings))
    plans = [ScoringPlan("review", primary_dataset, selection, grain, settings) for grain in grains]
    assessment = run_assessment(plans, build_sections)
    return replace(assessment, other_lag_aggregates=other_lag_aggregates)


def run_explain(dataset: Dataset, grains: Sequence[Grain], settings: Settings) -> Assessment:
    """Return the change in WAPE of `dataset` at `grains`, between the windows of `settings`.

    Raises InputError if there is no point forecast, if a window is invalid or has no volume, or
    if the windows share no lag.
    """
    _validate_has_periods("explain", dataset, grains)
    lag_conventions: list[str] = []

    def build_sections(result: GrainResult) -> list[Section]:
        plan = result.plan
        if not plan.point_contexts:
            raise InputError(
                f"`explain` splits the WAPE of a point forecast, and {dataset.rows.name} has none.",
                "Add one, or the median.",
            )
        scored_periods = _list_scored_periods(result)
        windows = resolve_compared_windows(plan, scored_periods)
        lag_mix = compute_lag_mix(result, windows)
        if lag_mix:
            lag_conventions.append(lag_mix.format_convention(plan.grain.name))
        comparison = WindowComparison(result, windows, lag_mix)
        attributes = collect_series_attributes(plan.dataset, plan.rows, plan.grain)
        sections = _build_comparison_sections(comparison, attributes, scored_periods)
        if not sections:
            labels = " or ".join(window.format_label(plan) for window in comparison.windows)
            raise InputError(
                f"WAPE is undefined in {labels}: every actual is zero.",
                "Choose other periods with --from and --to.",
            )
        return sections

    plans = build_scoring_plans("explain", dataset, grains, settings)
    assessment = run_assessment(plans, build_sections)
    conventions = [*assessment.report.conventions, *lag_conventions]
    return replace(assessment, report=replace(assessment.report, conventions=conventions))


def _resolve_candidate(dataset: Dataset, selection: RowSelection, settings: Settings) -> str | None:
    """Return the model that `settings.candidate` names, or None if the plan in use is evident.

    Raises InputError if `selection` does not score that model, or if `dataset` has several models
    other than benchmarks, and `settings` has neither a candidate nor stages.
    """
    models = [model for model in dataset.rows.models if model.point_column]
    model_names = [model.name for model in models]
    scored_names = [model.name for model in selection.scored_rows.models]
    if settings.candidate:
        candidate = names.resolve_name(settings.candidate, model_names, "--candidate", "models")
        if candidate not in scored_names:
            raise InputError(
                f"--candidate {candidate} forecasts too few of the other models' rows.",
                "Review it alone, by naming it in --forecast.",
            )
        return candidate
    choices = [
        model.name
        for model in models
        if not model.is_built_in and model.name not in dataset.columns.benchmarks
    ]
    if settings.stages or len(choices) <= 1:
        return None
    raise InputError(
        f"`review` reports on the plan in use, and {dataset.rows.name} has several models: "
        f"{format_quoted_names(choices)}.",
        "Name the plan with --candidate, or list the steps of the process in --stages.",
        [{"candidate" if name in scored_names else "forecast": name} for name in choices],
    )


def _validate_has_periods(command: str, dataset: Dataset, grains: Sequence[Grain]) -> None:
    if dataset.rows.timeline is None or any(grain.period.name == ALL_PERIODS for grain in grains):
        raise InputError(
            f"`{command}` compares periods, and there are none.",
            "Name their column with --date, and end any --grain with a period.",
        )


def _validate_lags_cover_periods(dataset: Dataset, grains: Sequence[Grain]) -> None:
    """Raise InputError if the rows of one lag cover only part of each period of a grain."""
    origins = dataset.rows.origins
    if not origins or len(origins.lags) <= 1:
        return
    for grain in grains:
        unit = grain.period.name
        if grain.period.is_native or unit == origins.lag_unit:
            continue
        if grain.origin_interval == 1 and grain.groups_by_origin:
            continue
        lag_unit = f"{origins.lag_unit}s" if origins.lag_unit else "the table's own periods"
        hint = f"Drop {unit} from --grain, or use `score` or `explain`, which take every lag."
        choices = []
        if unit in LAG_UNIT_CHOICES and "lag" not in dataset.columns.other_roles:
            hint = f"Count lags in {unit}s with --lag-unit {unit}."
            choices = [{"lag_unit": unit}]
        raise InputError(
            f"One lag holds only part of each {unit}, since lags count {lag_unit}.", hint, choices
        )


def _exclude_running_period(dataset: Dataset, grains: Sequence[Grain]) -> Dataset:
    """Flag the last period of each of `grains` as partial if its forecasts outlast its actuals."""
    rows = dataset.rows
    coarse_periods = [grain.period for grain in grains if not grain.period.is_native]
    if not coarse_periods or rows.timeline is None:
        return dataset
    last_index, indices = find_last_actual_period(rows), rows.timeline.period_indices
    if last_index is None:
        return dataset
    running_indices = []
    for period in coarse_periods:
        codes = period.compute_indices(rows.timeline, indices)
        last_code = codes.filter(indices <= last_index).max()
        members = indices.filter(codes == last_code)
        if len(members) and members[-1] > last_index and members[0] > indices[0]:
            running_indices.append(members[0])
    if not running_indices:
        return dataset
    is_partial = rows.get_flag(PARTIAL_PERIOD) | (pl.col(PERIOD_INDEX) >= min(running_indices))
    frame = rows.frame.with_columns(is_partial.alias(PARTIAL_PERIOD))
    return replace(dataset, rows=replace(rows, frame=frame, is_complete=False))


def _filter_dataset_to_lag(dataset: Dataset, lag: int) -> Dataset:
    return replace(
        dataset,
        rows=filter_to_lag(dataset.rows, lag),
        hierarchy_levels=[filter_to_lag(level, lag) for level in dataset.hierarchy_levels],
    )


def _aggregate_for_scorecard(
    dataset: Dataset, selection: RowSelection, primary_plan: ScoringPlan
) -> SeriesAggregates:
    """Compute the sums of WAPE and of the requested metrics of `primary_plan`, at its grain."""
    grain = primary_plan.grain
    settings = replace(primary_plan.settings, details=None, rank_by=None)
    metrics = [CATALOGUE["wape"], *select_requested_metrics(primary_plan)]
    return execute_plan(ScoringPlan("review", dataset, selection, grain, settings, metrics))


def _build_review_sections(
    result: GrainResult, other_lag_aggregates: Sequence[SeriesAggregates], targets: Targets
) -> list[Section]:
    plan = result.plan
    recent_windows = build_recent_windows(plan, plan.period_bounds[1])
    lags = plan.settings.lags or [None]
    metrics = select_requested_metrics(plan)
    scorecard: list[Record] = []
    for aggregates, lag in zip([result, *other_lag_aggregates], lags, strict=True):
        scorecard += iter_scorecard_records(aggregates, lag, recent_windows, targets, metrics)
    scorecard_info = build_scorecard_info(metrics, is_weighted=bool(plan.settings.weight))
    sections = [Section("scorecard", scorecard, scorecard_info)]
    attributes = collect_series_attributes(plan.dataset, plan.rows, plan.grain)
    scored_periods = _list_scored_periods(result)
    if len(scored_periods) >= 2:
        before, after = (PeriodWindow(period, period) for period in scored_periods[-2:])
        comparison = WindowComparison(result, (before, after))
        sections += _build_comparison_sections(comparison, attributes, scored_periods)
    sections.append(build_exceptions_section(result, attributes))
    if plan.point_contexts and (model := _select_model(result)) in plan.point_contexts:
        lag_aggregates = [result, *other_lag_aggregates]
        sections.append(
            build_period_accuracy_section(lag_aggregates, model, scored_periods, targets)
        )
        sections.append(build_worklist_section(result, model, recent_windows["last_3"], attributes))
    return sections


def _select_model(result: GrainResult) -> str:
    """Return the model whose groups and series are listed."""
    plan = result.plan
    return plan.settings.candidate or select_primary_model(
        result.summary.ranked_models, plan.settings.stages, plan.dataset.columns.benchmarks
    )


def _build_comparison_sections(
    comparison: WindowComparison, attributes: SeriesAttributes, scored_periods: Sequence[int]
) -> list[Section]:
    """Return the sections on the change in WAPE, or none if WAPE is undefined in a window."""
    result, plan = comparison.grain_result, comparison.grain_result.plan
    series_sums = comparison.aggregate_by_group(None)
    has_volume = series_sums["volume 0"].sum() and series_sums["volume 1"].sum()
    if not has_volume or not plan.point_contexts:
        return []
    model = _select_model(result)
    before, after = comparison.windows
    period_counts = before.count_periods(scored_periods), after.count_periods(scored_periods)
    return [
        *build_change_sections(comparison, series_sums),
        build_worsened_groups_section(
            comparison, model, comparison.add_sales(series_sums), attributes, period_counts
        ),
    ]


def _list_scored_periods(result: GrainResult) -> list[int]:
    """Return the sorted indices of the periods that have at least one point."""
    point_counts = result.points.build_frame().summarize([GRAIN_PERIOD], {"points": "len"})
    return sorted(point_counts[GRAIN_PERIOD])


def _resolve_targets(result: GrainResult, dataset: Dataset) -> Targets:
    """Return the targets of --targets. A table is validated against the slices and all lags."""
    plan, source = result.plan, result.plan.settings.targets
    if source is None or isinstance(source, float):
        return Targets(source)
    labels_by_slicing = {}
    for slicing in plan.requested_slicings:
        for leaf in slicing.leaves:
            _, min_code, max_code = result.points.encode_slicing(leaf)
            if leaf.period:
                codes = result.aggregate_by_slice(leaf)[SLICE]
            else:
                codes = pl.int_range(min_code, max_code + 1, eager=True)
            labels_by_slicing[leaf.name] = result.get_slice_labels(leaf, codes).to_list()
    table = open_table([source], "attributes", plan.settings, plan.rows.frame.executor)
    lags = dataset.rows.origins.lags if dataset.rows.origins else ()
    return read_targets(table, labels_by_slicing, lags)
