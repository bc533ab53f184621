"""The history of one model at one grain, at a fixed mix of lags, and the changes in it."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from fcaudit.base.formatting import format_list, format_percent
from fcaudit.base.statistics import compute_mean, square
from fcaudit.report.results import Score
from fcaudit.report.trends import TrendPoint
from fcaudit.rules.comparability import Population
from fcaudit.rules.trend_shrinkage import Shrinkage, find_shrinkage
lazy from fcaudit.rules.change_detection import find_change_point, find_outliers

MIN_RELATIVE_CHANGE = 0.10  # As a fraction of the early mean.
ABSOLUTE_ERROR_VARIANCE_RATIO = 1 - 2 / math.pi  # Var(|e|) / E[e²] for normal errors.
LOG_SCALE_FIELDS = ("wape", "mape", "mae", "volume_per_point", "coverage")
# Each of these can raise a finding alone, so they share one significance level.
SECONDARY_FIELDS = ("bias", "zero_share", "coverage")
VOLUME_WEIGHTED_FIELDS = ("wape", "bias")
POINT_WEIGHTED_FIELDS = ("mape", "mae", "rmse", "zero_share", "tail_share", "stockout_rate")


class Observation(NamedTuple):
    """A `point`, with its half-open time `window` and its figures at each lag, if known."""

    point: TrendPoint
    window: tuple[float, float]
    points_by_lag: Mapping[str, TrendPoint]
    series_count: int | None = None  # Known only for a saved report.
    rows_per_point: float = 1.0  # At a grain that sums rows, points remain when rows vanish.


class History(NamedTuple):
    """The `observations` of one model at one grain, in time order."""

    observations: list[Observation]
    comparable: list[Observation]  # Those at equal lags, without `outliers`.
    outliers: list[Observation]
    other_lags: list[Observation]  # Those that lack one of the compared lags.
    fixed_lags: list[str]  # Empty unless `comparable` was reweighted to a fixed mix.
    shrinkage: Shrinkage | None = None  # Its index is one of `comparable`.

    @property
    def since_shrinkage(self) -> list[Observation]:
        """The `comparable` observations on the latest population of series and rows."""
        return self.comparable[self.shrinkage.first_index if self.shrinkage else 0 :]


class ChangeEstimate(NamedTuple):
    """The mean of a metric before and after a change. Both are NaN if there are too few values."""

    early_mean: float = math.nan
    late_mean: float = math.nan
    is_significant: bool = False
    early: Sequence[Observation] = ()
    late: Sequence[Observation] = ()
    since: str | None = None  # The first period after the change.

    @property
    def absolute_change(self) -> float:
        """`late_mean` minus `early_mean`, or 0 if the change is not significant."""
        return self.late_mean - self.early_mean if self.is_significant else 0.0

    @property
    def relative_change(self) -> float:
        """`absolute_change` as a fraction of `early_mean`. A change from 0 is infinite."""
        if self.early_mean:
            return self.absolute_change / self.early_mean
        if self.absolute_change:
            return math.copysign(math.inf, self.absolute_change)
        return 0.0

    def __str__(self) -> str:
        return f"from {format_percent(self.early_mean)} to {format_percent(self.late_mean)}"


def build_trend_point(score: Score, period: str, source: str) -> TrendPoint:
    """Return `score` as a TrendPoint for `period`. `source` is the path of its report, or empty."""
    values = score.values
    return TrendPoint(
        period=period,
        source=source,
        grain=score.grain,
        model=score.model,
        wape=values.get("wape"),
        mape=values.get("mape"),
        mae=values.get("mae"),
        bias=values.get("bias"),
        volume=score.volume,
        points=score.points,
        zero_share=100 * score.zero_actuals / max(score.points, 1),
        tail_share=100 * score.tail_points / max(score.points, 1),
        stockout_rate=values.get("stockout_rate"),
        rmse=values.get("rmse"),
        churn=values.get("churn"),
        revision_gain=values.get("revision_gain"),
        lead_time_wape=values.get("lead_time_wape"),
        safety_stock=values.get("safety_stock"),
        noise_floor=values.get("noise_floor"),
    )


def build_histories(
    observations: Sequence[Observation], *, requires_latest: bool = True
) -> list[History]:
    """Return a history for each grain and model in `observations`, which must be in time order.

    If `requires_latest`, only lags of a model's last observation are compared.
    """
    groups: dict[tuple[str, str], list[Observation]] = {}
    for observation in observations:
        point = observation.point
        groups.setdefault((point.grain, point.model), []).append(observation)
    return [_build_history(group, requires_latest) for group in groups.values()]


def _build_history(observations: list[Observation], requires_latest: bool) -> History:
    lags = _select_lags(observations, requires_latest)
    comparable, other_lags = [], []
    for observation in observations:
        if observation.points_by_lag and not lags <= observation.points_by_lag.keys():
            other_lags.append(observation)
        else:
            comparable.append(observation)
    fixed_lags = []
    if len({_compute_lag_mix(item) for item in comparable if item.points_by_lag}) > 1:
        fixed_lags = sorted(lags, key=lambda lag: (len(lag), lag))
        comparable = _reweight_lags(comparable, fixed_lags)
    defined, wapes = _select_defined_values(comparable, "wape")
    outliers = [defined[index] for index in find_outliers(wapes, [item.window for item in defined])]
    outlier_windows = {item.window for item in outliers}
    comparable = [item for item in comparable if item.window not in outlier_windows]
    populations = [
        Population(
            item.series_count,
            item.point.points * item.rows_per_point,
            duration=item.window[1] - item.window[0],
        )
        for item in comparable
        if item.series_count
    ]
    shrinkage = find_shrinkage(populations)
    return History(observations, comparable, outliers, other_lags, fixed_lags, shrinkage)


def _select_lags(observations: list[Observation], requires_latest: bool) -> frozenset[str]:
    """Return the set of lags that allows the most pairs of observation and lag to be compared."""
    lag_sets = [frozenset(item.points_by_lag) for item in observations if item.points_by_lag]
    if not lag_sets:
        return frozenset()
    counts = Counter(lag_sets)
    candidates = [frozenset.intersection(*counts), *reversed(counts)]
    if requires_latest:
        candidates = [lags & lag_sets[-1] for lags in candidates]

    def count_comparisons(lags: frozenset[str]) -> tuple[int, int]:
        observation_count = sum(count for other, count in counts.items() if lags <= other)
        return len(lags) * (observation_count - 1), len(lags)

    return max(candidates, key=count_comparisons)


def _compute_lag_mix(observation: Observation) -> frozenset[tuple[str, float]]:
    """Return each lag of `observation` with its share of the points."""
    points = observation.points_by_lag
    point_count = sum(point.points for point in points.values())
    return frozenset((lag, point.points / point_count) for lag, point in points.items())


def _reweight_lags(observations: list[Observation], lags: list[str]) -> list[Observation]:
    """Return `observations` with each figure averaged over `lags`, with the same weights in all."""
    known = [item.points_by_lag for item in observations if item.points_by_lag]
    volumes = [sum(points[lag].volume for points in known) for lag in lags]
    point_counts = [float(sum(points[lag].points for points in known)) for lag in lags]
    weights_by_field = dict.fromkeys(VOLUME_WEIGHTED_FIELDS, volumes)
    weights_by_field |= dict.fromkeys(POINT_WEIGHTED_FIELDS, point_counts)
    reweighted = []
    for observation in observations:
        point = observation.point
        if observation.points_by_lag:
            points = [observation.points_by_lag[lag] for lag in lags]
            figures: dict[str, Any] = {
                field: _compute_weighted_mean([getattr(item, field) for item in points], weights)
                for field, weights in weights_by_field.items()
            }
            figures["volume"] = sum(item.volume for item in points)
            figures["points"] = sum(item.points for item in points)
            point = replace(point, **figures)
        reweighted.append(observation._replace(point=point))
    return reweighted


def _compute_weighted_mean(values: list[float | None], weights: list[float]) -> float | None:
    """Return the mean of `values`, or None if a value with a positive weight is None."""
    total = 0.0
    for value, weight in zip(values, weights, strict=True):
        if value is not None:
            total += value * weight
        elif weight:
            return None
    return total / sum(weights) if any(weights) else None


def compute_field_mean(observations: Sequence[Observation], field: str) -> float | None:
    """Return the mean of `field` over `observations`, or None if it is undefined in all."""
    _, values = _select_defined_values(observations, field)
    return compute_mean(values) if values else None


def _select_defined_values(
    observations: Sequence[Observation], field: str
) -> tuple[list[Observation], list[float]]:
    defined, values = [], []
    for observation in observations:
        value = getattr(observation.point, field)
        if value is not None and math.isfinite(value):
            defined.append(observation)
            values.append(value)
    return defined, values


def estimate_change(history: History, field: str) -> ChangeEstimate:
    """Return the change in `field` over `history`.

    Vanished rows can make WAPE look stable or better, so only a rise is measured across their loss.
    """
    observations = history.observations if field == "coverage" else history.comparable
    change = _estimate_latest_change(observations, field)
    if field == "wape" and history.shrinkage and change.relative_change < MIN_RELATIVE_CHANGE:
        return _estimate_latest_change(history.since_shrinkage, field)
    return change


def _estimate_latest_change(observations: Sequence[Observation], field: str) -> ChangeEstimate:
    """Return the change in `field` over `observations`. A reversal replaces an earlier change."""
    family_count = len(SECONDARY_FIELDS) if field in SECONDARY_FIELDS else 1
    change = _estimate_single_change(observations, field, family_count)
    if field not in (*LOG_SCALE_FIELDS, "bias") or len(change.late) < 3:
        return change
    later_change = _estimate_single_change(change.late, field, 4 * family_count)
    if field == "bias":
        # Bias is best at zero, so a reversal is a move away from zero after one towards it.
        has_improved = change.is_significant and abs(change.late_mean) < abs(change.early_mean)
        has_worsened = abs(later_change.late_mean) > abs(later_change.early_mean)
        if has_improved and has_worsened and later_change.is_significant:
            return later_change
        return change
    if abs(later_change.relative_change) < MIN_RELATIVE_CHANGE:
        return change
    if change.absolute_change * later_change.absolute_change > 0:
        return change
    is_still_elevated = later_change.late_mean >= (1 + MIN_RELATIVE_CHANGE) * change.early_mean
    if change.absolute_change > 0 and is_still_elevated:
        return change
    return later_change


def _estimate_single_change(
    observations: Sequence[Observation], field: str, family_count: int
) -> ChangeEstimate:
    defined, values = _select_defined_values(observations, field)
    if len(values) < 2:
        return ChangeEstimate()
    early_stop, late_start, is_significant = find_change_point(
        values,
        [item.window for item in defined],
        compute_mean([_estimate_sampling_variance(item.point, field) for item in defined]),
        is_log_scale=field in LOG_SCALE_FIELDS,
        family_count=family_count,
    )
    first_changed = defined[early_stop]
    period_labels = first_changed.point.period.split(" to ")
    is_overlapping = first_changed.window[0] < defined[early_stop - 1].window[1]
    return ChangeEstimate(
        early_mean=compute_mean(values[:early_stop]),
        late_mean=compute_mean(values[late_start:]),
        is_significant=is_significant,
        early=defined[:early_stop],
        late=defined[late_start:],
        since=period_labels[-1] if is_overlapping else period_labels[0],
    )


def _estimate_sampling_variance(point: TrendPoint, field: str) -> float:
    """Return the variance of `field` of `point` under independent errors, or 0 if unknown."""
    value: float = getattr(point, field)
    if point.rmse is None or not point.volume or not point.mae:
        return 0.0
    if field in ("zero_share", "stockout_rate"):
        return value * (100 - value) / point.points
    if field == "bias":
        mean_square = square(100 * point.rmse * point.points / point.volume)
        return max(mean_square - square(value), 0) / point.points
    if field in ("wape", "mae"):
        # Errors of similar size vary less than normal errors, so the observed variance is a cap.
        moment_ratio = square(point.rmse / point.mae)
        relative_variance = min(ABSOLUTE_ERROR_VARIANCE_RATIO * moment_ratio, moment_ratio - 1)
        return square(value) * max(relative_variance, 0) / point.points
    return 0.0


def format_period_range(observations: Sequence[Observation]) -> str:
    """Return the first and the last period that `observations` cover."""
    first = observations[0].point.period.split(" to ")[0]
    last = observations[-1].point.period.split(" to ")[-1]
    return first if first == last else f"{first} to {last}"


def describe_lags(lags: Sequence[str]) -> str:
    """Return a phrase for a comparison at `lags`, such as "at lag 1"."""
    if len(lags) == 1:
        return f"at lag {lags[0]}"
    return f"at a fixed mix of lags {format_list(list(lags))}"
