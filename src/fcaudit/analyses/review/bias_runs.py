"""Bias runs: the series whose error has had one sign in consecutive periods, up to the latest."""

import polars as pl

from fcaudit.base.statistics import ALPHA, compute_t_critical_value
from fcaudit.data.columns import ACTUAL
from fcaudit.engine import Aggregate, KeyDomain, PartitionedFrame
from fcaudit.report.results import FLOAT_TOLERANCE
from fcaudit.report.sections import Heading, Record, Section, SectionInfo
from fcaudit.scoring.attributes import SeriesAttributes
from fcaudit.scoring.plan import ScoringPlan
from fcaudit.scoring.points import GRAIN_PERIOD
from fcaudit.scoring.scores import GrainResult

MIN_RUN_LENGTH = 6
# Sales are skewed, so large t values are far more frequent than the t distribution predicts.
# The number of tests is multiplied by this factor to compensate.
SKEW_CORRECTION_FACTOR = 10
EXCEPTIONS_SECTION_INFO = SectionInfo(
    "Exceptions",
    {
        "model": Heading("Model"),
        "series": Heading("Series"),
        "description": Heading("Description"),
        "run": Heading("Periods", "count"),
        "excess": Heading("Excess", "units"),
        "beyond_chance": Heading("Beyond chance"),
    },
)


def build_exceptions_section(result: GrainResult, attributes: SeriesAttributes) -> Section:
    """Return the bias runs of each model in `result` that is not built in, largest excess first.

    `attributes` supplies the descriptions of the series.
    """
    plan, key_columns = result.plan, result.plan.key_columns
    contexts = {
        model: context
        for model, context in plan.point_contexts.items()
        if not context.model.is_built_in
    }
    errors = {
        str(index): context.forecast - context.actual
        for index, context in enumerate(contexts.values())
    }
    points = result.points.build_frame().select(*key_columns, GRAIN_PERIOD, ACTUAL, **errors)
    if plan.grain.groups_by_origin:
        points = points.group_by(
            [*key_columns, GRAIN_PERIOD], dict.fromkeys([ACTUAL, *errors], "sum")
        )
    points = points.materialize()
    domain = plan.rows.build_key_domain(plan.grain.keys)
    records: list[Record] = []
    for error_column, model in zip(errors, contexts, strict=True):
        error = pl.col(error_column)
        series_sums = _aggregate_errors_by_series(points, error, domain)
        runs = _find_runs(plan, points, error, series_sums)
        runs = runs.join(series_sums, key_columns, "left", maintain_order="left")
        runs = runs.with_columns(beyond_chance=_is_significant(series_sums, runs))
        records += _build_records(result, model, runs, attributes)
    return Section("exceptions", records, EXCEPTIONS_SECTION_INFO)


def _aggregate_errors_by_series(
    points: PartitionedFrame, error: pl.Expr, domain: KeyDomain
) -> pl.DataFrame:
    """Return each series' error sums, sign counts, and last period without each sign."""
    tolerance = FLOAT_TOLERANCE * pl.col(ACTUAL).abs()
    is_over, is_under = error > tolerance, error < -tolerance
    terms = {"over": is_over, "under": is_under, "error": error, "squared_error": error * error}
    break_periods = {
        "last_not_over": pl.when(~is_over).then(GRAIN_PERIOD),
        "last_not_under": pl.when(~is_under).then(GRAIN_PERIOD),
    }
    aggregates: dict[str, Aggregate] = {
        "points": "len",
        **dict.fromkeys(terms, "sum"),
        **dict.fromkeys(break_periods, "max"),
    }
    rows = points.select(*domain.keys, **terms, **break_periods)
    return rows.summarize(domain.keys, aggregates, domain)


def _find_runs(
    plan: ScoringPlan, points: PartitionedFrame, error: pl.Expr, series_sums: pl.DataFrame
) -> pl.DataFrame:
    """Return the length ("run") and error sum ("excess") of each run that is long enough."""
    key_columns = plan.key_columns
    first_period, last_period = plan.period_bounds
    break_period = pl.min_horizontal(
        pl.col("last_not_over", "last_not_under").fill_null(first_period - 1)
    )
    candidates = series_sums.select(*key_columns, break_period=break_period).filter(
        pl.col("break_period") <= last_period - MIN_RUN_LENGTH
    )
    run_points = (
        points.select(*key_columns, GRAIN_PERIOD, excess=error)
        .join(candidates, key_columns, "inner")
        .filter(pl.col(GRAIN_PERIOD) > pl.col("break_period"))
        .collect()
    )
    # A period without a point also ends a run.
    reverse_rank = pl.col(GRAIN_PERIOD).rank("ordinal", descending=True).over(key_columns)
    is_consecutive = pl.col(GRAIN_PERIOD) + reverse_rank.cast(pl.Int64) - 1 == last_period
    return (
        run_points.filter(is_consecutive)
        .group_by(key_columns)
        .agg(pl.col("excess").sum(), run=pl.len())
        .filter(pl.col("run") >= MIN_RUN_LENGTH)
        .sort(-pl.col("excess").abs().round_sig_figs(11), *key_columns)
    )


def _is_significant(series_sums: pl.DataFrame, runs: pl.DataFrame) -> pl.Expr:
    """Test each run's length and its series' bias over all periods, corrected for all series."""
    series_count = series_sums.height
    # If most errors have one sign, long runs of that sign occur by chance more often.
    over_count, under_count = series_sums.select(pl.col("over", "under").sum()).row(0)
    same_sign_count = pl.when(pl.col("excess") > 0).then(over_count).otherwise(under_count)
    sign_probability = same_sign_count / max(over_count + under_count, 1)
    is_long = series_count * sign_probability.clip(0.5, 0.75) ** pl.col("run") <= ALPHA / 2

    point_count, error_sum = pl.col("points"), pl.col("error")
    critical_values = {
        count: compute_t_critical_value(count - 1, SKEW_CORRECTION_FACTOR * series_count)
        for count in runs["points"].unique()
    }
    critical_value = point_count.replace_strict(
        critical_values, default=None, return_dtype=pl.Float64
    )
    squared_deviations = (pl.col("squared_error") - error_sum**2 / point_count).clip(lower_bound=0)
    sum_variance = squared_deviations * point_count / (point_count - 1)
    is_biased = error_sum * pl.col("excess").sign() > critical_value * sum_variance.sqrt()
    return is_long | is_biased


def _build_records(
    result: GrainResult, model: str, runs: pl.DataFrame, attributes: SeriesAttributes
) -> list[Record]:
    description: pl.Expr = pl.lit(None)
    if attributes.description_key:
        runs = runs.join(attributes.table, result.plan.key_columns, "left", maintain_order="left")
        description = attributes.description_key.decode_labels()
    rows = runs.with_columns(description=description).select(
        "description", "run", "excess", "beyond_chance"
    )
    return [
        {"model": model, "series": series_key, **row}
        for series_key, row in zip(result.decode_series_keys(runs), rows.to_dicts(), strict=True)
    ]
