"""The series that contribute most to a model's error."""

from collections.abc import Callable

import polars as pl

from fcaudit.engine import STACK_INDEX, iter_stacked_frames
from fcaudit.report.results import Offender
from fcaudit.report.sections import Section
from fcaudit.scoring.bands import list_band_names
from fcaudit.scoring.expressions import MetricContext
from fcaudit.scoring.metrics.registry import CATALOGUE
from fcaudit.scoring.plan import ScoringPlan
from fcaudit.scoring.scores import GrainResult
from fcaudit.scoring.slicing import BAND
from fcaudit.settings.settings import DEFAULT_TOP_COUNT

CONTRIBUTION = "contribution"


def plan_analysis(plan: ScoringPlan) -> Callable[[GrainResult], Section]:
    """Register contributions to the ranking metric of `plan`, and return the section's builder."""
    top_count = DEFAULT_TOP_COUNT if plan.settings.top is None else plan.settings.top
    metric = plan.ranking_metric
    projections = {}
    for model, context in plan.point_contexts.items():
        contribution = plan.absolute_error_sums[model]
        if metric.contribution and not plan.unmet_requirements.get((model, metric.id)):
            contribution = context.sum(metric.contribution(context)).abs()
        projections[model] = {CONTRIBUTION: contribution, **_build_metric_columns(context)}

    def build_section(result: GrainResult) -> Section:
        return Section(
            "offenders", _rank_series(result, result.series_sums, projections, top_count)
        )

    return build_section


class ContributorRanker:
    """Ranks the series of the model of `context`. It must be created before the pass."""

    def __init__(self, context: MetricContext) -> None:
        self._model = context.model.name
        self._metric_columns = _build_metric_columns(context)

    def rank_top_series(
        self,
        result: GrainResult,
        count: int,
        contribution: pl.Expr,
        series_sums: pl.DataFrame | None = None,
    ) -> list[Offender]:
        """Return up to `count` series of `series_sums` with the largest positive `contribution`.

        The default is all series of `result`. Each share is a percentage of the sum of the positive
        contributions.
        """
        if series_sums is None:
            series_sums = result.series_sums
        projection = {CONTRIBUTION: contribution, **self._metric_columns}
        return _rank_series(result, series_sums, {self._model: projection}, count)


def _build_metric_columns(context: MetricContext) -> dict[str, pl.Expr]:
    return {
        metric_id: CATALOGUE[metric_id].build_pooled_expression(context).value
        for metric_id in ("wape", "bias")
    }


def _rank_series(
    result: GrainResult,
    series_sums: pl.DataFrame,
    projections: dict[str, dict[str, pl.Expr]],
    count: int,
) -> list[Offender]:
    """Return the top `count` series of each model. `projections` has its columns, by its name."""
    plan, models = result.plan, list(projections)
    band_names = list_band_names(plan.settings.bands)
    shared_columns = {name: pl.col(name) for name in (BAND, *plan.key_columns)}
    shared_columns["volume"] = plan.volume_sum
    contribution = pl.col(CONTRIBUTION)
    offenders = []
    for stack in iter_stacked_frames(
        series_sums, [shared_columns | projection for projection in projections.values()]
    ):
        totals = stack.group_by(STACK_INDEX).agg(total=contribution.clip(lower_bound=0).sum())
        top_series = (
            result.select_top_series(stack, CONTRIBUTION, count)
            .filter(contribution > 0)
            .join(totals, STACK_INDEX, maintain_order="left")
            .with_columns(
                share=100 * contribution / pl.col("total"),
                rank=pl.int_range(pl.len()).over(STACK_INDEX) + 1,
            )
        )
        rows = zip(result.decode_series_keys(top_series), top_series.to_dicts(), strict=True)
        offenders += [
            Offender(
                grain=plan.grain.name,
                model=models[row[STACK_INDEX]],
                rank=row["rank"],
                series=series_key,
                band=band_names[row[BAND]],
                error_share=row["share"],
                volume=row["volume"],
                wape=row["wape"],
                bias=row["bias"],
            )
            for series_key, row in rows
        ]
    return offenders
