"""The table that --points writes: every point that was scored."""

import polars as pl

from fcaudit.base.errors import InputError
from fcaudit.data.columns import ACTUAL, LAG, ORIGIN
from fcaudit.data.origins import gather_by_origin
from fcaudit.scoring.aggregation.series_aggregates import SeriesAggregates
from fcaudit.scoring.attributes import SeriesAttributes, collect_series_attributes
from fcaudit.scoring.plan import ScoringPlan
from fcaudit.scoring.points import GRAIN_PERIOD, build_series_key

# A key or attribute with one of these names gets the suffix "_key".
RESERVED_NAMES = ("grain", "period", "origin", "lag", "model", "actual", "forecast", "error")


def build_points_table(aggregates: SeriesAggregates) -> pl.LazyFrame:
    """Return one row for each point and model of `aggregates`, sorted within each model.

    Raises InputError if there is no point forecast.
    """
    plan = aggregates.plan
    if not plan.point_contexts:
        raise InputError(
            f"--points needs a point forecast, and {plan.rows.name} has none.",
            "Add the median or a point forecast, or use --details for each series' scores.",
        )
    attributes = collect_series_attributes(plan.dataset, plan.rows, plan.grain)
    points = _collect_sorted_points(aggregates)
    if attributes.keys:
        points = points.join(attributes.table, plan.key_columns, "left", maintain_order="left")
    points = points.with_columns(build_series_key(plan.grain).unpack_codes(pl.UInt32))
    label_columns = _build_label_columns(plan, points, attributes)
    tables = []
    for model, context in plan.point_contexts.items():
        columns = label_columns | {
            "model": pl.lit(model),
            "actual": context.actual,
            "forecast": context.forecast,
            "error": context.forecast - context.actual,
        }
        tables.append(points.lazy().select(column.alias(name) for name, column in columns.items()))
    return pl.concat(tables)


def _has_origin_column(plan: ScoringPlan) -> bool:
    return bool(plan.rows.origins and plan.grain.groups_by_origin and plan.grain.period.is_native)


def _has_lag_column(plan: ScoringPlan) -> bool:
    """A coarser period that is forecast from one origin spans several lags, so it has no lag."""
    grain, origins = plan.grain, plan.rows.origins
    if not origins or not plan.rows.timeline:
        return False
    return grain.period.is_native or grain.groups_by_origin or len(origins.lags) == 1


def _collect_sorted_points(aggregates: SeriesAggregates) -> pl.DataFrame:
    plan = aggregates.plan
    sort_columns = [*plan.key_columns, GRAIN_PERIOD]
    if _has_lag_column(plan):
        sort_columns.append(LAG)
    if _has_origin_column(plan):
        sort_columns.append(ORIGIN)
    forecast_columns = dict.fromkeys(
        str(context.model.point_column) for context in plan.point_contexts.values()
    )
    points = aggregates.points.build_frame().select(*sort_columns, ACTUAL, *forecast_columns)
    rows = points.collect()
    # Sorting the rows directly takes three times their memory, even if they are in order.
    row_order = rows.select(pl.arg_sort_by(sort_columns)).to_series()
    return rows if row_order.is_sorted() else rows[row_order]


def _build_label_columns(
    plan: ScoringPlan, points: pl.DataFrame, attributes: SeriesAttributes
) -> dict[str, pl.Expr]:
    """Return the output columns that identify a point, by name."""
    grain, timeline, origins = plan.grain, plan.rows.timeline, plan.rows.origins
    columns = {"grain": pl.lit(grain.name)}
    for key in (*grain.keys, *attributes.keys):
        name = f"{key.name}_key" if key.name in RESERVED_NAMES else key.name
        columns[name] = key.decode_labels()
    if timeline:
        period_indices = points[GRAIN_PERIOD].unique()
        columns["period"] = pl.col(GRAIN_PERIOD).replace_strict(
            period_indices, grain.period.lookup_labels(timeline, period_indices)
        )
    if origins and _has_origin_column(plan):
        columns["origin"] = gather_by_origin(origins.labels)
    if _has_lag_column(plan):
        columns["lag"] = pl.col(LAG)
    return columns
