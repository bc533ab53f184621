"""The sentences that state the conventions of a report's calculations."""

from collections.abc import Iterator, Sequence

from fcaudit.base.formatting import format_count, format_list, format_share
from fcaudit.data.origins import Origins
from fcaudit.report.scope_notes import FAIR_CRPS_PREFIX
from fcaudit.scoring.bands import describe_bands
from fcaudit.scoring.grain import Grain
from fcaudit.scoring.plan import ScoringPlan
from fcaudit.settings.settings import Settings
lazy from fcaudit.data.samples import SampledModel
lazy from fcaudit.scoring.lead_time_periods import resolve_lead_times

HISTORY_SOURCE_DESCRIPTIONS = {
    "option": "the history before the first forecast",
    "table": "the rows before the first forecast",
    "filter": "the periods before those that --where keeps",
}


def describe_conventions(plans: Sequence[ScoringPlan], *, bands_from_history: bool) -> list[str]:
    """Return one sentence for each convention that applies to `plans`, which share a dataset.

    `bands_from_history` says that the volume bands were computed from the history.
    """
    grains = [plan.grain for plan in plans]
    plan, settings = plans[0], plans[0].settings
    averaging = "pooled over all points" if settings.average == "pooled" else "averaged over series"
    return [
        f"Error is forecast minus actual, taken after summing to the grain and {averaging}.",
        describe_bands(settings.bands, from_history=bands_from_history),
        *_describe_options(grains, settings),
        *_describe_origins(grains, plan.rows.origins),
        *_describe_metrics(plan),
        *_describe_lead_time(plan),
        *_describe_benchmarks(plan),
        *_describe_quantiles(plan),
        *plan.dataset.conventions,
    ]


def _describe_options(grains: Sequence[Grain], settings: Settings) -> Iterator[str]:
    if any(
        grain.period.name == "week" and not grain.period.is_native and not grain.period.calendar
        for grain in grains
    ):
        yield f"Weeks start on {(settings.week_start or 'monday').title()}."
    if settings.weight:
        yield f"Actuals and forecasts are multiplied by {settings.weight}, so amounts are in money."
    if settings.min_actual:
        yield f"MAPE skips actuals below {settings.min_actual:g}."


def _describe_origins(grains: Sequence[Grain], origins: Origins | None) -> Iterator[str]:
    if origins and origins.lag_unit:
        yield f"Lags count {origins.lag_unit}s."
    if any(grain.groups_by_origin and grain.period.is_native for grain in grains):
        yield "Each origin's forecast is a point of its own."
    for grain in grains:
        if not grain.groups_by_origin or grain.period.is_native:
            continue
        if grain.origin_interval == 1:
            yield f"At {grain.name}, each lag makes its own points."
        else:
            yield f"At {grain.name}, every {grain.origin_interval} lags make their own points."


def _describe_metrics(plan: ScoringPlan) -> Iterator[str]:
    settings, history = plan.settings, plan.dataset.history
    shared_levels = plan.registry.quantile_levels
    if shared_levels and any(
        set(model.quantile_columns) - set(shared_levels) for model in plan.rows.models
    ):
        yield f"WIS uses the {format_count(len(shared_levels), 'level')} that the models share."
    if history or settings.scale == "scored" or plan.is_scaled_by_origin:
        if settings.scale == "scored":
            source = "the scored points"
        elif plan.rows.origins:
            source = "the actuals known at each origin"
        else:
            source = HISTORY_SOURCE_DESCRIPTIONS[history.source if history else "option"]
        if isinstance(settings.season, int):
            season = format_count(settings.season, "period")
        else:
            season = f"the periods in {settings.season}"
        yield f"MASE and RMSSE are scaled on changes over {season} in {source}."


def _describe_lead_time(plan: ScoringPlan) -> Iterator[str]:
    if plan.settings.lead_time is None or plan.rows.timeline is None:
        return
    if conversion := resolve_lead_times(plan.rows, plan.settings).conversion:
        yield conversion


def _describe_benchmarks(plan: ScoringPlan) -> Iterator[str]:
    models, history = plan.rows.models, plan.dataset.history
    built_in_models = [model.name for model in models if model.is_built_in and model.name != "zero"]
    if built_in_models:
        if plan.rows.origins:
            cutoff = "the origin"
        elif history and history.is_explicit:
            cutoff = "the end of the history"
        else:
            cutoff = "one period of the grain back"
        yield f"Built from the actuals up to {cutoff}: {format_list(built_in_models, 4)}."
    input_benchmarks = [
        model.name
        for model in models
        if model.name in plan.dataset.columns.benchmarks and not model.is_built_in
    ]
    if input_benchmarks:
        yield f"Taken from the file as a benchmark: {format_list(input_benchmarks, 4)}."


def _describe_quantiles(plan: ScoringPlan) -> Iterator[str]:
    models = plan.rows.models
    median_models = [
        model.name for model in models if model.point_column and model.has_only_quantiles
    ]
    if median_models:
        yield f"Point metrics use the median of {format_list(median_models)}."
    sampled_models = [model.name for model in models if model.crps_column]
    if sampled_models:
        yield (
            f"The samples of {format_list(sampled_models)} are summed path by path, and then give "
            "quantiles and, if there is no point forecast, a median."
        )
        sample_counts = [
            f"{format_count(model.sample_count, 'sample')} for {model.name}"
            for model in plan.dataset.rows.models
            if isinstance(model, SampledModel) and model.is_crps_fair
        ]
        if sample_counts:
            yield (
                f"{FAIR_CRPS_PREFIX}, as the numbers of samples differ: "
                f"{format_list(sample_counts, len(sample_counts))}."
            )
    if plan.settings.service_quantile is not None:
        level = format_share(100 * plan.settings.service_quantile)
        yield f"These costs are least when ordering at the {level} quantile of demand."
