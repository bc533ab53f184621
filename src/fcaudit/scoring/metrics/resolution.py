"""Selection of the metrics that an audit computes, and checks of their requirements."""

import math
from collections.abc import Sequence

from fcaudit.base.errors import InputError, format_choices_hint
from fcaudit.data.tables import Model
from fcaudit.scoring.grain import Grain
from fcaudit.scoring.metrics.catalogue import list_example_metrics
from fcaudit.scoring.metrics.metric import REQUIREMENTS, Metric
from fcaudit.scoring.metrics.quantiles import (
    LEVEL_METRIC_FACTORIES,
    WIDTH_METRIC_FACTORIES,
    compute_interval_levels,
)
from fcaudit.scoring.metrics.registry import CATALOGUE

NON_ADDITIVE_QUANTILES_REASON = (
    "quantiles are never summed, and this grain is coarser than the rows"
)


def resolve_metric(text: str) -> Metric:
    """Return the metric that `text` names, such as "wape" or "pinball@0.9".

    Raises InputError if the name is unknown, or the parameter after the @ is out of range.
    """
    name = text.strip().lower()
    if name in CATALOGUE:
        return CATALOGUE[name]
    family, _, parameter_text = name.partition("@")
    if family not in LEVEL_METRIC_FACTORIES | WIDTH_METRIC_FACTORIES:
        ids = [metric.id for metric in list_example_metrics()]
        raise InputError(
            f"There is no metric '{text}'.",
            format_choices_hint(text, ids, "metrics") + " See `fcaudit metrics`.",
        )
    try:
        parameter = float(parameter_text)
    except ValueError:
        parameter = math.nan
    if family in LEVEL_METRIC_FACTORIES and 0 < parameter < 1:
        return LEVEL_METRIC_FACTORIES[family](round(parameter, 10))
    if family in WIDTH_METRIC_FACTORIES and 1 <= parameter < 100:
        return WIDTH_METRIC_FACTORIES[family](parameter)
    raise InputError(
        f"The metric '{text}' needs a level after the @.",
        "A quantile lies in (0, 1), as in pinball@0.9. An interval is a percent, as in winkler@80.",
    )


def select_metrics(
    requested_names: Sequence[str], models: Sequence[Model], met_requirements: set[str]
) -> list[Metric]:
    """Return the default metrics that `met_requirements` allow, then those in `requested_names`.

    The name "all" selects every metric, at each quantile level and interval of `models`.
    """
    metrics = [*CATALOGUE.values(), *_build_parameterized_metrics(models)]
    if not any(name.lower() == "all" for name in requested_names):
        metrics = [
            metric
            for metric in metrics
            if metric.default and met_requirements.issuperset(metric.requirements)
        ]
    metrics += [resolve_metric(name) for name in requested_names if name.lower() != "all"]
    return list({metric.id: metric for metric in metrics}.values())


def _build_parameterized_metrics(models: Sequence[Model]) -> list[Metric]:
    """Return each family's metric for every quantile level and central interval of `models`."""
    levels = sorted({level for model in models for level in model.quantile_columns})
    widths = [round(100 - 200 * level, 8) for level in reversed(levels) if level < 0.5]
    widths = [
        width
        for width in widths
        if any(_has_quantiles(model, compute_interval_levels(width)) for model in models)
    ]
    return [
        *(factory(level) for factory in LEVEL_METRIC_FACTORIES.values() for level in levels),
        *(factory(width) for factory in WIDTH_METRIC_FACTORIES.values() for width in widths),
    ]


def _has_quantiles(model: Model, levels: Sequence[float]) -> bool:
    return all(level in model.quantile_columns for level in levels)


def get_unmet_requirement(
    metric: Metric, model: Model, grain: Grain, met_requirements: set[str]
) -> str | None:
    """Return why `metric` is undefined for `model` at `grain` whatever the values, or None.

    `met_requirements` holds the keys of REQUIREMENTS that the audit meets.
    """
    for requirement in metric.requirements:
        if requirement not in met_requirements:
            return REQUIREMENTS[requirement].unmet_reason
    if "quantiles" in metric.requirements:
        if not model.quantile_columns or not _has_quantiles(model, metric.quantile_levels):
            return REQUIREMENTS["quantiles"].unmet_reason
        return None if grain.is_row_level or model.crps_column else NON_ADDITIVE_QUANTILES_REASON
    if "samples" in metric.requirements and not model.crps_column:
        return REQUIREMENTS["samples"].unmet_reason
    if model.point_column is None:
        return "the model has neither a point forecast nor a median"
    if model.has_only_quantiles and not grain.is_row_level:
        return NON_ADDITIVE_QUANTILES_REASON
    return None
