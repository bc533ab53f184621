"""The scores and evidence that the gate requests, computed from the rows."""

from collections.abc import Sequence

import polars as pl

from fcaudit.analyses.offenders import ContributorRanker
from fcaudit.base import formatting
from fcaudit.data.tables import intersect_quantile_levels
from fcaudit.report.results import Coverage, Offender, Report
from fcaudit.rules.auditor import UndefinedValueError
from fcaudit.rules.check import Check
from fcaudit.scoring.grain import parse_grains
from fcaudit.scoring.plan import ScoringPlan
from fcaudit.scoring.points import SLICE
from fcaudit.scoring.scores import GrainResult
from fcaudit.scoring.selection.excluded_share import compute_excluded_percent
from fcaudit.scoring.selection.row_selection import select_scorable_rows
from fcaudit.scoring.significance import estimate_paired_differences
from fcaudit.scoring.slicing import BAND, HIERARCHY_LEVEL_SLICING, Slicing, parse_slicing
from fcaudit.scoring.unsold_forecast import build_hidden_forecast, compute_excess_percent
from fcaudit.workflow.assessment import Assessment, run_assessment

MAX_CAUSES = 3


class RowAuditor:
    """Implements the `Auditor` protocol of the rules, which cannot read rows themselves."""

    def __init__(self, plans: list[ScoringPlan], checks: Sequence[Check]) -> None:
        self._plans_by_grain = {plan.grain.name: plan for plan in plans}
        self._checks = checks
        self._dataset, self._settings = plans[0].dataset, plans[0].settings
        # Keyed by plan and model, and the contributions also by metric id.
        self._rankers: dict[tuple[ScoringPlan, str], ContributorRanker] = {}
        self._contributions: dict[tuple[ScoringPlan, str, str], pl.Expr] = {}
        self._unsold_series: dict[tuple[ScoringPlan, str, str, str], pl.DataFrame] = {}
        self._assessments_by_models: dict[frozenset[str], Assessment] = {}
        self.reference_model = self._dataset.reference_model
        level_count = len(self._dataset.hierarchy_levels)
        self.parent_levels = [str(level) for level in range(1, level_count)]
        self.overall_assessment = self._assess_plans(plans)

    def compute_left_out_percent(self, model: str, champion: str | None) -> float:
        """Return the result of `compute_excluded_percent` for the named `model` and `champion`."""
        rows = self._dataset.rows
        models_by_name = {definition.name: definition for definition in rows.models}
        return max(
            compute_excluded_percent(
                table, models_by_name[model], models_by_name.get(champion or ""), self._settings
            )
            for table in (rows, *self._dataset.hierarchy_levels[:-1])
        )

    def measure_unsold_forecast(
        self, check: Check, grain: str, model: str
    ) -> tuple[float, list[Offender]]:
        """Return `compute_excess_percent` of `model` in `check` at `grain`, and the top series."""
        result = self._get_assessment([model]).results_by_grain[grain]
        hidden_forecast = build_hidden_forecast(result.plan, model, check.metric_definition)
        slicing = self._resolve_slicing(check, grain)
        if hidden_forecast is None or slicing == HIERARCHY_LEVEL_SLICING:
            return 0.0, []
        series_sums = result.series_sums
        if slicing and check.slice:
            key = result.plan, model, check.metric_id, slicing.name
            if key not in self._unsold_series:  # A wildcard asks once for each of its slices.
                all_sums = result.aggregate_by_series_and_slice(slicing)
                self._unsold_series[key] = all_sums.filter(hidden_forecast > 0).collect()
            series_sums = self._unsold_series[key]
            series_sums = series_sums.filter(
                _match_slice_label(result, slicing, series_sums[SLICE], check.slice[1])
            )
        percent = compute_excess_percent(result, series_sums.select(hidden_forecast).to_series())
        if not percent:
            return 0.0, []
        ranker = self._rankers[result.plan, model]
        return percent, ranker.rank_top_series(result, MAX_CAUSES, hidden_forecast, series_sums)

    def compute_level_coverage(self, model: str, level: str) -> Coverage:
        """Return the coverage of `model` on the series at the hierarchy's `level`."""
        models = [
            definition for definition in self._dataset.rows.models if definition.name == model
        ]
        rows = self._dataset.hierarchy_levels[int(level) - 1]
        return select_scorable_rows(rows, models, self._settings).coverage[model]

    def estimate_paired_difference(
        self, check: Check, grain: str, models: Sequence[str], test_count: int
    ) -> tuple[float, float | None]:
        """Return how much worse `models[1]` is than `models[0]` on `check` at `grain`.

        The second value is the lower confidence bound, corrected for `test_count` tests.
        """
        metric, required_models = check.metric_definition, list(models)
        if self.reference_model and metric.requires_reference:
            required_models.append(self.reference_model)
        result = self._get_assessment(required_models).results_by_grain[grain]
        (paired,) = estimate_paired_differences(result, metric, models, test_count)
        return paired.difference, paired.low

    def get_report(self, models: Sequence[str]) -> Report:
        """Return a report on all the rows that `models` have in common."""
        return self._get_assessment(models).report

    def resolve_grains(self, check: Check) -> list[str]:
        """Return the names of the grains at which `check` is evaluated."""
        grain_texts = [check.grain] if check.grain else self._settings.grain or [None]
        name_by_key = {
            plan.grain.canonical_key: name for name, plan in self._plans_by_grain.items()
        }
        grains = parse_grains(grain_texts, self._dataset, self._settings)
        return [name_by_key[grain.canonical_key] for grain in grains]

    def resolve_slice(self, check: Check, grain: str) -> dict[str, str]:
        """Return the slice key of `check` at `grain`, which is empty for an overall check."""
        slicing = self._resolve_slicing(check, grain)
        return {slicing.name: check.slice[1]} if slicing and check.slice else {}

    def find_top_contributors(
        self, check: Check, grain: str, models: Sequence[str], metric_value: float
    ) -> list[Offender]:
        """Return the series at `grain` that contribute most to `metric_value` in `check`.

        With two `models`, they contribute to the difference. The list is empty if the value is not
        a sum over series.
        """
        result = self._get_assessment(models).results_by_grain[grain]
        plan, metric = result.plan, check.metric_definition
        if not metric.contribution:
            return []
        slicing = self._resolve_slicing(check, grain)
        if (
            slicing == HIERARCHY_LEVEL_SLICING
            or self._settings.average == "series"
            or any(model not in plan.point_contexts for model in models)
        ):
            return []
        contribution = self._contributions[plan, models[0], check.metric_id]
        if len(models) > 1:
            contribution = contribution - self._contributions[plan, models[1], check.metric_id]
        if metric.best == "nearest zero" and metric_value < 0:
            contribution = -contribution
        series_sums = None
        if slicing and check.slice:
            series_sums = _aggregate_series_in_slice(result, slicing, check.slice[1])
        ranker = self._rankers[plan, models[0]]
        return ranker.rank_top_series(result, MAX_CAUSES, contribution, series_sums)

    def list_coverage_gaps(self, model: str) -> list[Offender]:
        """Return the series with the most volume for which `model` has no forecast."""
        gaps = self.overall_assessment.row_selection.series_with_gaps.get(model)
        if not gaps:
            return []
        return [
            Offender(
                grain="",
                model=model,
                rank=rank,
                series=series_key,
                band="",
                error_share=100 * volume / gaps.volume,
                volume=volume,
                wape=None,
                bias=None,
            )
            for rank, (series_key, volume) in enumerate(gaps.examples[:MAX_CAUSES], 1)
        ]

    def _assess_plans(self, plans: list[ScoringPlan]) -> Assessment:
        """Register the contributions to the checked metrics in `plans`, and then run them."""
        for plan in plans:
            for model, context in plan.point_contexts.items():
                for check in self._checks:
                    build_term = check.metric_definition.contribution
                    if build_term and not plan.unmet_requirements.get((model, check.metric_id)):
                        contribution = context.sum(build_term(context))
                        self._contributions[plan, model, check.metric_id] = contribution
                self._rankers[plan, model] = ContributorRanker(context)
        return run_assessment(plans)

    def _get_assessment(self, model_names: Sequence[str]) -> Assessment:
        key = frozenset(model_names)
        if key not in self._assessments_by_models:
            self._assessments_by_models[key] = self._assess_models(model_names)
        return self._assessments_by_models[key]

    def _assess_models(self, model_names: Sequence[str]) -> Assessment:
        """Reuse the overall assessment, unless other models reduced its rows or quantile levels."""
        overall, rows = self.overall_assessment, self._dataset.rows
        overall_counts = overall.row_selection.row_counts
        models = [model for model in rows.models if model.name in model_names]
        levels = intersect_quantile_levels(model.quantile_columns for model in models)
        overall_levels = intersect_quantile_levels(
            model.quantile_columns for model in overall.row_selection.all_rows.models
        )
        has_partial_model = any(name in overall.report.partial_models for name in model_names)
        must_rescore = has_partial_model or (bool(levels) and levels != overall_levels)
        if self.parent_levels and len(models) < len(rows.models):
            must_rescore = True  # Another model may have gaps in the parent series alone.
        if not must_rescore and not overall_counts.excluded.get("missing_forecast"):
            return overall
        selection = select_scorable_rows(rows, models, self._settings)
        if not selection.row_counts.scored:
            raise UndefinedValueError(
                f"{formatting.format_list(list(model_names))} have no row in common."
            )
        if not must_rescore and selection.row_counts.scored == overall_counts.scored:
            return overall
        plans = [
            ScoringPlan("gate", self._dataset, selection, plan.grain, self._settings)
            for plan in self._plans_by_grain.values()
        ]
        return self._assess_plans(plans)

    def _resolve_slicing(self, check: Check, grain_name: str) -> Slicing | None:
        if check.slice is None:
            return None
        if check.is_on_hierarchy_level:
            return HIERARCHY_LEVEL_SLICING
        if check.is_on_band:
            return Slicing(BAND)
        grain = self._plans_by_grain[grain_name].grain
        return parse_slicing(check.slice[0], grain, self._dataset, self._settings)


def _match_slice_label(
    result: GrainResult, slicing: Slicing, codes: pl.Series, label: str
) -> pl.Series:
    """Return whether each of the SLICE `codes` of `slicing` is named `label`, ignoring case."""
    labels = result.get_slice_labels(slicing, codes).cast(pl.String)
    return labels.str.to_lowercase() == label.lower()


def _aggregate_series_in_slice(result: GrainResult, slicing: Slicing, label: str) -> pl.DataFrame:
    """Return each series' sums within the slice of `slicing` named `label`, ignoring case."""
    codes = result.aggregate_by_slice(slicing)[SLICE]
    matching_codes = codes.filter(_match_slice_label(result, slicing, codes, label))
    return (
        result.aggregate_by_series_and_slice(slicing)
        .filter(pl.col(SLICE).is_in(matching_codes.implode()))
        .collect()
    )
