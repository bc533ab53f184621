"""Detection of a change in a short time series of metric values, whose windows may overlap.

The test is a t test of a contrast of means, simultaneous over the candidate change dates. Two
values correlate in proportion to the overlap of their windows (Hansen and Hodrick, Journal of
Political Economy 88, 1980), and the degrees of freedom are Satterthwaite's (Biometrics 2, 1946).
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fcaudit.base.statistics import MAX_DEGREES_OF_FREEDOM
from fcaudit.report.results import FLOAT_TOLERANCE
from fcaudit.scoring.confidence_intervals import RatioEstimate

# A longer history is tested at this many dates, spaced more closely towards its end.
MAX_CANDIDATE_DATES = 200
# Fewer degrees of freedom barely estimate the variance. A test of logarithms may then assume
# common shocks with this standard deviation.
MIN_DEGREES_OF_FREEDOM = 3
ASSUMED_SHOCK_LOG_SIGMA = 0.3
# An outlier differs from its neighbours by this ratio, and by this many standard deviations.
MIN_OUTLIER_RATIO = 1.5
MIN_OUTLIER_Z_SCORE = 4
MIN_VALUES_FOR_OUTLIERS = 5
NEIGHBOUR_COUNT = 3
MEDIAN_ABSOLUTE_DIFFERENCE = 0.954  # Of two independent standard normal values.
LOG_OFFSET_FRACTION = 0.001  # Of the mean. It keeps the logarithm of zero finite.

type FloatArray = NDArray[np.float64]
type Window = tuple[float, float]  # A half-open time interval.


class ChangePoint(NamedTuple):
    """The most likely change. Values between `early_stop` and `late_start` cover both sides."""

    early_stop: int  # The index of the first value that the change affects.
    late_start: int
    is_significant: bool


def find_change_point(
    values: Sequence[float],
    windows: Sequence[Window],
    sampling_variance: float = 0.0,
    *,
    is_log_scale: bool = False,
    family_count: int = 1,
) -> ChangePoint:
    """Return the best-fitting change in two or more `values`, whose `windows` are in time order.

    `sampling_variance` is the variance of one value under independent errors, and a lower bound
    on its variance. `is_log_scale` tests ratios instead of differences. `family_count` multiplies
    the number of simultaneous tests.
    """
    # The best-fitting date in noise would exaggerate the difference, so the halves are compared.
    no_change = ChangePoint(len(values) // 2, len(values) // 2, is_significant=False)
    observations = np.array(values, dtype=float)
    if np.ptp(observations) <= FLOAT_TOLERANCE * np.abs(observations).max():
        return no_change
    # The test is invariant to scale, and scaling prevents an overflow.
    scale = float(np.abs(observations / len(values)).sum())
    observations /= scale
    sampling_variance = sampling_variance / scale / scale
    if is_log_scale:
        observations = np.log(observations + LOG_OFFSET_FRACTION)
    starts, ends = np.array(windows, dtype=float).T
    steps = _build_step_regressors(starts, ends)
    centered_steps = steps - steps.mean(axis=1, keepdims=True)
    explained = (centered_steps @ observations) ** 2 / (centered_steps**2).sum(axis=1)
    step = steps[np.argmax(explained)]
    early_stop, late_start = int(np.argmax(step > 0)), int(np.argmax(step))
    direction = observations[late_start:].mean() - observations[:early_stop].mean()
    regressors = [step]
    if len(values) > 2:
        regressors.append(np.arange(len(values), dtype=float))  # A steady drift.
    test_count = family_count * (len(steps) + len(regressors) - 1)
    correlations = _compute_correlations(starts, ends)
    for regressor in regressors:
        contrast = _fit_contrast(observations, regressor, correlations)
        if contrast.value * direction <= 0:
            continue
        if _test_contrast(contrast, sampling_variance, test_count, is_log_scale):
            return ChangePoint(early_stop, late_start, is_significant=True)
    return no_change


def find_outliers(values: Sequence[float], windows: Sequence[Window]) -> list[int]:
    """Return the indices of the non-negative `values` that are far from those on both sides.

    Neighbours are values whose `windows` do not overlap. A value without a later neighbour is
    never an outlier, because it may be the start of a lasting change. A run of high values that
    has ended counts too, unless the outliers would then be half of `values`.
    """
    if len(values) < MIN_VALUES_FOR_OUTLIERS or not any(values):
        return []
    logs = np.log(np.array(values) / max(values) + FLOAT_TOLERANCE)
    starts, ends = np.array(windows, dtype=float).T
    previous_stops = np.searchsorted(ends, starts, side="right")
    next_indices = np.searchsorted(np.maximum.accumulate(starts), ends)
    indices = np.flatnonzero(next_indices < len(logs))
    if not len(indices):
        return []
    differences = np.abs(logs[next_indices[indices]] - logs[indices])
    sigma = np.quantile(differences, 0.5, method="lower") / MEDIAN_ABSOLUTE_DIFFERENCE
    threshold = max(math.log(MIN_OUTLIER_RATIO), MIN_OUTLIER_Z_SCORE * sigma)
    outliers = []
    for index in indices:
        later = logs[next_indices[index] :][:NEIGHBOUR_COUNT]
        earlier = logs[: previous_stops[index]][-NEIGHBOUR_COUNT:]
        deviations = logs[index] - later
        if np.abs(deviations).max() <= threshold:
            continue
        if len(earlier):
            deviations = logs[index] - np.array([np.median(earlier), np.median(later)])
        if deviations.min() > threshold or deviations.max() < -threshold:
            outliers.append(int(index))
    run_indices = _find_high_runs(logs, previous_stops, next_indices, threshold)
    for candidates in (sorted({*outliers, *run_indices}), outliers):
        if 2 * len(candidates) < len(values):
            return candidates
    return []


def _find_high_runs(
    logs: FloatArray,
    previous_stops: NDArray[np.intp],
    next_indices: NDArray[np.intp],
    threshold: float,
) -> set[int]:
    """Return the indices of each run of `logs` that exceeds both adjacent levels by `threshold`.

    The neighbours of an index end at its `previous_stops`, and start again at its `next_indices`.
    """
    indices: set[int] = set()
    for start in range(len(logs)):
        earlier = logs[: previous_stops[start]][-NEIGHBOUR_COUNT:]
        if not len(earlier) or logs[start] - earlier.min() <= threshold:
            continue
        earlier_level, run_minimum = np.median(earlier), math.inf
        for end in range(start, len(logs)):
            run_minimum = min(run_minimum, logs[end])
            later = logs[next_indices[end] :][:NEIGHBOUR_COUNT]
            if not len(later) or run_minimum - earlier_level <= threshold:
                break
            if run_minimum - np.median(later) > threshold:
                indices.update(range(start, end + 1))
    return indices


class _Contrast(NamedTuple):
    value: float
    variance_factor: float  # The variance of `value`, divided by the variance of one observation.
    residual_variance: float
    degrees_of_freedom: float


def _build_step_regressors(starts: FloatArray, ends: FloatArray) -> FloatArray:
    """Return the fraction of each window after each candidate date, with one row per date."""
    dates = np.maximum(starts[1:], ends[:-1])
    if len(dates) > MAX_CANDIDATE_DATES:
        offsets = np.linspace(1, math.sqrt(len(dates)), MAX_CANDIDATE_DATES) ** 2
        dates = dates[-np.unique(offsets.round().astype(int))]
    dates = dates[dates < ends[-1]]
    if not len(dates):
        # All windows end together, so only their order separates them.
        return 1 - np.tri(len(ends) - 1, len(ends))
    return np.asarray(np.clip((ends - dates[:, None]) / (ends - starts), 0, 1))


def _compute_correlations(starts: FloatArray, ends: FloatArray) -> FloatArray | None:
    """Return the correlation matrix of means over the windows, or None if none overlap."""
    if (starts[1:] >= ends[:-1]).all():
        return None
    overlaps = np.minimum.outer(ends, ends) - np.maximum.outer(starts, starts)
    correlations: FloatArray = overlaps.clip(0) / np.sqrt(np.outer(ends - starts, ends - starts))
    return correlations


def _fit_contrast(
    observations: FloatArray, regressor: FloatArray, correlations: FloatArray | None
) -> _Contrast:
    """Fit `observations` to a constant and `regressor` by least squares."""
    count = len(observations)
    centered = regressor - regressor.mean()
    basis = np.column_stack([np.full(count, count**-0.5), centered / np.linalg.norm(centered)])
    coefficients = observations @ basis
    residual_sum = float(((observations - basis @ coefficients) ** 2).sum())
    variance_factor, trace, squared_trace = 1.0, count - 2.0, count - 2.0
    if correlations is not None:
        # The traces of MR and (MR)², for the residual projection M and the correlations R.
        product = correlations @ basis
        projected = basis.T @ product
        variance_factor = float(projected[1, 1])
        trace = float(count - np.trace(projected))
        squared_trace = (correlations**2).sum() - 2 * (product**2).sum() + (projected**2).sum()
    if min(trace, squared_trace) <= FLOAT_TOLERANCE:
        return _Contrast(float(coefficients[1]), variance_factor, 0.0, 0.0)
    degrees_of_freedom = round(float(trace**2 / squared_trace), 1)
    return _Contrast(
        float(coefficients[1]), variance_factor, residual_sum / trace, degrees_of_freedom
    )


def _test_contrast(
    contrast: _Contrast, sampling_variance: float, test_count: int, is_log_scale: bool
) -> bool:
    """Return whether `contrast` exceeds both sampling error and the variation between periods."""

    def excludes_zero(variance: float, degrees_of_freedom: float) -> bool:
        estimate = RatioEstimate(
            abs(contrast.value), variance * contrast.variance_factor, degrees_of_freedom
        )
        low, _ = estimate.compute_confidence_interval(test_count)
        return low is not None and low > 0

    if not excludes_zero(sampling_variance, MAX_DEGREES_OF_FREEDOM):
        return False
    if is_log_scale and contrast.degrees_of_freedom < MIN_DEGREES_OF_FREEDOM:
        assumed_variance = sampling_variance + ASSUMED_SHOCK_LOG_SIGMA**2
        if excludes_zero(max(assumed_variance, contrast.residual_variance), MAX_DEGREES_OF_FREEDOM):
            return True
    if not contrast.degrees_of_freedom:
        return False
    return excludes_zero(contrast.residual_variance, contrast.degrees_of_freedom)
