"""Quantile calibration: the share of actuals below each quantile, compared with its level."""

import math
from collections.abc import Callable
from typing import NamedTuple

import polars as pl

from fcaudit.base.statistics import ALPHA, compute_normal_quantile
from fcaudit.engine import evaluate_records
from fcaudit.report.sections import Heading, Record, Section, SectionInfo
from fcaudit.scoring.confidence_intervals import estimate_ratios
from fcaudit.scoring.expressions import MetricContext
from fcaudit.scoring.metrics.quantiles import has_missing_quantile
from fcaudit.scoring.paired_test import MIN_SERIES_COUNT
from fcaudit.scoring.plan import ScoringPlan
from fcaudit.scoring.scores import GrainResult

MIN_COVERAGE_ERROR = 0.02
CALIBRATION_SECTION_INFO = SectionInfo(
    "Calibration",
    {
        "model": Heading("Model"),
        "level": Heading("Level", "percent"),
        "below": Heading("Actuals below", "percent"),
        "at_or_below": Heading("At or below", "percent"),
        "is_off": Heading("Off"),
    },
)


class _QuantileCounts(NamedTuple):
    """Registered counts of the points that have a quantile, and of the actuals below it."""

    points: pl.Expr
    below: pl.Expr
    at_or_below: pl.Expr


def plan_analysis(plan: ScoringPlan) -> Callable[[GrainResult], Section] | None:
    """Register the counts of each quantile in `plan`, and return the section's builder.

    Returns None if no model has quantiles at the plan's grain.
    """
    counts_by_quantile = {
        (model, level): _register_counts(context, level)
        for model, context in plan.contexts.items()
        for level in context.model.quantile_columns
        if plan.grain.is_row_level or context.model.crps_column
    }
    if not counts_by_quantile:
        return None

    def build_section(result: GrainResult) -> Section:
        records = _build_records(result, counts_by_quantile)
        return Section("calibration", records, CALIBRATION_SECTION_INFO)

    return build_section


def _register_counts(context: MetricContext, level: float) -> _QuantileCounts:
    quantile = context.quantile(level)
    return _QuantileCounts(
        points=context.point_count - context.sum(has_missing_quantile(context, [level])),
        below=context.sum(context.actual < quantile),
        at_or_below=context.sum(context.actual <= quantile),
    )


def _build_records(
    result: GrainResult, counts_by_quantile: dict[tuple[str, float], _QuantileCounts]
) -> list[Record]:
    """Return a record for each model and level of `counts_by_quantile` that has points.

    Integer actuals tie with their quantiles, so any level between the share below and the share at
    or below is calibrated.
    """
    test_count = len(counts_by_quantile)
    totals = evaluate_records(
        result.total_sums, [counts._asdict() for counts in counts_by_quantile.values()]
    )
    records: list[Record] = []
    # The records that fail the binomial test, their coverage errors and the ratios to test again.
    suspects, ratios = [], []
    for ((model, level), counts), total in zip(counts_by_quantile.items(), totals, strict=True):
        point_count, below, at_or_below = total.values()
        if not point_count:
            continue
        if below / point_count > level:
            tested_count, coverage_error = counts.below, below / point_count - level
        else:
            tested_count, coverage_error = counts.at_or_below, level - at_or_below / point_count
        half_width = _compute_binomial_half_width(level, point_count, test_count)
        record: Record = {
            "model": model,
            "level": 100 * level,
            "below": 100 * below / point_count,
            "at_or_below": 100 * at_or_below / point_count,
            "is_off": coverage_error >= MIN_COVERAGE_ERROR and coverage_error > half_width,
        }
        records.append(record)
        if record["is_off"] and result.series_sums.height >= MIN_SERIES_COUNT:
            suspects.append((record, coverage_error))
            ratios.append((tested_count, counts.points))
    for index, estimate in estimate_ratios(result.series_sums, ratios).items():
        record, coverage_error = suspects[index]
        _, upper_bound = estimate.compute_confidence_interval(test_count)
        record["is_off"] = coverage_error > (upper_bound or 0) - estimate.value
    return records


def _compute_binomial_half_width(level: float, point_count: int, test_count: int) -> float:
    critical_value = compute_normal_quantile(1 - ALPHA / 2 / test_count)
    # Without this correction, a few actuals beyond an extreme quantile would be significant.
    continuity_correction = 1.5 / point_count
    return critical_value * math.sqrt(level * (1 - level) / point_count) + continuity_correction
