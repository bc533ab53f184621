"""The scorecard: accuracy against its target, over the latest periods."""

from collections.abc import Iterator, Mapping, Sequence

import polars as pl

from fcaudit.data.targets import Targets
from fcaudit.report.results import Score, compare_floats
from fcaudit.report.sections import Heading, Record, SectionInfo
from fcaudit.report.terminology import describe_metric
from fcaudit.scoring.aggregation.series_aggregates import SeriesAggregates
from fcaudit.scoring.expressions import POINT_COUNT
from fcaudit.scoring.metrics.metric import Metric
from fcaudit.scoring.metrics.resolution import resolve_metric
from fcaudit.scoring.plan import ScoringPlan
from fcaudit.scoring.points import GRAIN_PERIOD, SLICE
from fcaudit.scoring.review_windows import INSIDE_WINDOW, PeriodWindow, WindowMembership
from fcaudit.scoring.scores import compute_scores
from fcaudit.scoring.slicing import Slicing

WINDOW_SLICE = "scorecard window"
SCORECARD_SECTION_INFO = SectionInfo(
    "Scorecard",
    {
        "model": Heading("Model"),
        "lag": Heading("Lag", "count"),
        "window": Heading("Window"),
        "slice": Heading("Slice"),
        "points": Heading("Points", "count"),
        "volume": Heading("Volume", "units"),
        "wape": Heading("WAPE", "percent"),
        "accuracy": Heading("Accuracy", "percent"),
        "bias": Heading("Bias", "bias"),
        "target": Heading("Target", "percent"),
        "met": Heading("Met"),
        "noise_floor": Heading("Noise floor", "percent"),
    },
)


def select_requested_metrics(plan: ScoringPlan) -> list[Metric]:
    """Return the metrics of `plan` that --metric names, and that the scorecard otherwise lacks."""
    names = plan.settings.metric
    metrics = plan.metrics
    if not any(name.lower() == "all" for name in names):
        metrics = [resolve_metric(name) for name in names]
    metrics_by_id = {metric.id: metric for metric in metrics}
    fixed_keys = SCORECARD_SECTION_INFO.headings
    return [metric for metric in metrics_by_id.values() if metric.id not in fixed_keys]


def build_scorecard_info(metrics: Sequence[Metric], *, is_weighted: bool) -> SectionInfo:
    """Return the scorecard's headings, with a column for each of `metrics`.

    Their labels name value and not units if `is_weighted`.
    """
    headings = {
        metric.id: Heading(describe_metric(metric.info, is_weighted=is_weighted).label, metric.unit)
        for metric in metrics
    }
    return SectionInfo(SCORECARD_SECTION_INFO.title, SCORECARD_SECTION_INFO.headings | headings)


def iter_scorecard_records(
    aggregates: SeriesAggregates,
    lag: int | None,
    windows: Mapping[str, PeriodWindow],
    targets: Targets,
    metrics: Sequence[Metric] = (),
) -> Iterator[Record]:
    """Yield a record for each slice of `aggregates`, each of `windows` and each model.

    `lag` is the lag of `aggregates`, and selects among `targets`. Each of `metrics` adds a key.
    """
    plan = aggregates.plan
    sums = {POINT_COUNT: pl.col(POINT_COUNT), **plan.get_error_sums(plan.point_contexts)}
    if plan.noise_floor_sum is not None:
        sums["noise_floor"] = plan.noise_floor_sum
    for slicing in (None, *plan.requested_slicings):
        period_sums = aggregates.aggregate_points_by(slicing, [SLICE, GRAIN_PERIOD], **sums)
        totals = pl.concat(
            period_sums.filter(window.period_predicate)
            .group_by(SLICE)
            .sum()
            .with_columns(window=pl.lit(name))
            for name, window in windows.items()
        ).sort(SLICE, maintain_order=True)
        scores = _score_windows(aggregates, slicing, windows) if metrics else {}
        slice_keys = aggregates.decode_slices(slicing, totals[SLICE])
        for slice_key, row in zip(slice_keys, totals.to_dicts(), strict=True):
            target = targets.get_target(slice_key, lag)
            for model_index, model in enumerate(plan.point_contexts):
                record = {"model": model, "lag": lag, "window": row["window"], "slice": slice_key}
                record |= _compute_scores(row, model_index, target)
                for metric in metrics:
                    score = scores[row["window"], model, *slice_key.values()]
                    record[metric.id] = score.values[metric.id]
                yield record


def _score_windows(
    aggregates: SeriesAggregates, slicing: Slicing | None, windows: Mapping[str, PeriodWindow]
) -> dict[tuple[str, ...], Score]:
    """Return the scores of `aggregates` by window name, model and the labels of `slicing`."""
    scores = {}
    for name, window in windows.items():
        period = WindowMembership(
            WINDOW_SLICE, False, base=aggregates.plan.grain.period, window=window
        )
        window_slicing = Slicing(WINDOW_SLICE, period=period)
        if slicing:
            components = (*slicing.leaves, window_slicing)
            window_slicing = Slicing(slicing.name, components=components)
        for score in compute_scores(aggregates, window_slicing):
            *labels, membership = score.slice.values()
            if membership == INSIDE_WINDOW:
                scores[name, score.model, *labels] = score
    return scores


def _compute_scores(sums: Record, model_index: int, target: float | None) -> Record:
    volume = sums["volume"]
    wape = bias = accuracy = is_target_met = None
    if volume:
        wape = 100 * sums[f"absolute error {model_index}"] / volume
        bias = 100 * sums[f"error {model_index}"] / volume
        accuracy = max(100 - wape, 0.0)
        if target is not None:
            is_target_met = compare_floats(accuracy, target) >= 0
    return {
        "points": sums[POINT_COUNT],
        "volume": volume,
        "wape": wape,
        "accuracy": accuracy,
        "bias": bias,
        "target": target,
        "met": is_target_met,
        "noise_floor": _compute_noise_floor_percent(sums),
    }


def _compute_noise_floor_percent(sums: Record) -> float | None:
    """Return None if there is no noise floor, or if any model's error is below it."""
    noise_floor = sums.get("noise_floor")
    absolute_errors = [value for name, value in sums.items() if name.startswith("absolute error")]
    if noise_floor and all(error >= noise_floor for error in absolute_errors):
        return float(100 * noise_floor / sums["volume"])
    return None
