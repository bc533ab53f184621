"""Direct standardisation of a metric to the mix of lags of a baseline report."""

import math
from collections.abc import Mapping, Sequence

from fcaudit.report.results import Report, Score

# Each of these is a mean of its values by lag, weighted by volume or by points.
VOLUME_WEIGHTED_METRIC_IDS = (
    *("wape", "bias", "wape_bias", "accuracy", "capped_accuracy", "fva", "wql"),
)
ROOT_MEAN_SQUARE_METRIC_IDS = ("rmse", "rmsle")
POINT_WEIGHTED_METRIC_IDS = (
    *("mae", "me", "mse", "mape", "mpe", "smape", "maape", "huber", "mase", "crps"),
    *("wis", "wis_over", "wis_under", "wis_spread", *ROOT_MEAN_SQUARE_METRIC_IDS),
)
# Two mixes are equal if at most this fraction of the points would have to change lag.
MAX_MIX_DISTANCE = 0.005


def get_scores_by_lag(report: Report, model: str, grain: str) -> dict[str, Score]:
    """Return the scores of `model` at `grain` in `report` by lag. Empty without a lag slicing."""
    scores = report.select_scores(grain, "lag")
    return {score.slice["lag"]: score for score in scores if score.model == model}


def is_lag_mix_equal(scores: Mapping[str, Score], baseline_scores: Mapping[str, Score]) -> bool:
    """Return whether each lag has the same share of points in `scores` and `baseline_scores`."""
    shares, baseline_shares = _compute_point_shares(scores), _compute_point_shares(baseline_scores)
    distance = sum(
        abs(shares.get(lag, 0.0) - baseline_shares.get(lag, 0.0))
        for lag in shares.keys() | baseline_shares.keys()
    )
    return distance / 2 <= MAX_MIX_DISTANCE


def is_mean_lag_equal(score: Score, baseline_score: Score, lags: Sequence[int]) -> bool:
    """Return whether a slice can have one mix of `lags` in `score` and in `baseline_score`.

    Returns True if one of them does not record its mean lag.
    """
    if score.mean_lag is None or baseline_score.mean_lag is None:
        return True
    return abs(score.mean_lag - baseline_score.mean_lag) <= MAX_MIX_DISTANCE * (lags[-1] - lags[0])


def standardize_value(
    metric_id: str,
    value: float,
    scores: Mapping[str, Score],
    baseline_value: float,
    baseline_scores: Mapping[str, Score],
) -> float | None:
    """Return `value`, the pooled `metric_id` of `scores`, at the lag weights of `baseline_scores`.

    Returns None if the lags differ, or unless `value` and `baseline_value` are both weighted means
    of their values by lag, which a median or an average over series is not.
    """
    if metric_id not in (*VOLUME_WEIGHTED_METRIC_IDS, *POINT_WEIGHTED_METRIC_IDS):
        return None
    if scores.keys() != baseline_scores.keys():
        return None
    for pooled_value, lag_scores in ((value, scores), (baseline_value, baseline_scores)):
        mean = _compute_weighted_mean(metric_id, lag_scores, lag_scores)
        if mean is None or not math.isclose(mean, pooled_value, rel_tol=1e-8, abs_tol=1e-8):
            return None
    standardized_value = _compute_weighted_mean(metric_id, scores, baseline_scores)
    # Saved weights are rounded, and that noise must not fail a value that equals its limit.
    for exact_value in (value, baseline_value):
        if standardized_value and math.isclose(standardized_value, exact_value, rel_tol=1e-10):
            return exact_value
    return standardized_value


def _compute_point_shares(scores: Mapping[str, Score]) -> dict[str, float]:
    point_count = sum(score.points for score in scores.values())
    return {lag: score.points / point_count for lag, score in scores.items()}


def _compute_weighted_mean(
    metric_id: str, value_scores: Mapping[str, Score], weight_scores: Mapping[str, Score]
) -> float | None:
    """Return the mean of `metric_id` in `value_scores`, with the weights of `weight_scores`."""
    is_root_mean_square = metric_id in ROOT_MEAN_SQUARE_METRIC_IDS
    weighted_sum = total_weight = 0.0
    for lag, score in weight_scores.items():
        weight = score.volume
        if metric_id in POINT_WEIGHTED_METRIC_IDS:
            weight = score.points - score.skipped.get(metric_id, 0)
        if not weight:
            continue
        value = value_scores[lag].values.get(metric_id)
        if value is None:
            return None
        weighted_sum += weight * (value * value if is_root_mean_square else value)
        total_weight += weight
    if not total_weight:
        return None
    mean = weighted_sum / total_weight
    return math.sqrt(mean) if is_root_mean_square else mean
