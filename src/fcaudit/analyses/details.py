"""The table that --details writes: the scores of every series."""

import polars as pl

from fcaudit.scoring.bands import DEMAND_CLASSES, list_band_names
from fcaudit.scoring.expressions import POINT_COUNT
from fcaudit.scoring.medians import compute_median_percentage_errors
from fcaudit.scoring.plan import ScoringPlan
from fcaudit.scoring.scores import GrainResult
from fcaudit.scoring.slicing import BAND, DEMAND_CLASS


def build_details_table(result: GrainResult) -> pl.DataFrame:
    """Return one row for each series and model of `result`.

    A key whose name equals that of another column gets the suffix "_key".
    """
    plan = result.plan
    series_sums = result.series_sums.sort(plan.key_columns)
    series_columns = {
        BAND: pl.lit(pl.Series(list_band_names(plan.settings.bands))).gather(pl.col(BAND)),
        DEMAND_CLASS: pl.lit(pl.Series(DEMAND_CLASSES)).gather(pl.col(DEMAND_CLASS)),
        POINT_COUNT: pl.col(POINT_COUNT),
        "zero_actuals": plan.zero_actual_count,
        "volume": plan.volume_sum,
    }
    metric_ids = [metric.id for metric in plan.metrics]
    reserved_names = {"grain", "model", "error_share", *series_columns, *metric_ids}
    key_labels = {
        f"{key.name}_key" if key.name in reserved_names else key.name: key.decode_labels()
        for key in plan.grain.keys
    }
    if any(metric_id == "mdape" for _, metric_id in plan.metric_expressions):
        medians = compute_median_percentage_errors(
            result.points.build_frame(), plan, plan.key_columns
        )
        series_sums = series_sums.join(medians, plan.key_columns, "left", maintain_order="left")
    tables = []
    for model in plan.contexts:
        absolute_error = plan.absolute_error_sums.get(model, pl.lit(None, pl.Float64))
        columns = {
            "grain": pl.lit(plan.grain.name),
            **key_labels,
            "model": pl.lit(model),
            **series_columns,
            "error_share": (100 * absolute_error / absolute_error.sum()).fill_nan(None),
        }
        for metric_id in metric_ids:
            columns[metric_id] = _build_metric_column(plan, model, metric_id)
        tables.append(
            series_sums.lazy().select(column.alias(name) for name, column in columns.items())
        )
    return pl.concat(tables).collect()


def _build_metric_column(plan: ScoringPlan, model: str, metric_id: str) -> pl.Expr:
    """Return the metric's value for each series, which is null where it is undefined."""
    expression = plan.metric_expressions.get((model, metric_id))
    if expression is None:
        return pl.lit(None, pl.Float64)
    if metric_id == "mdape":
        value = pl.col(f"median {list(plan.point_contexts).index(model)}")
    else:
        value = expression.value.cast(pl.Float64)
    return pl.when(value.is_finite()).then(value)
