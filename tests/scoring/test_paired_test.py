"""Property tests of the paired test: its bounds are monotone, and symmetric in the two models."""

import numpy as np
import polars as pl
import pytest

from fcaudit.scoring import paired_test
from fcaudit.scoring.cluster_bounds import (
    CONTRIBUTION,
    GROUP,
    SHARE,
    BoundParameters,
    BoundProblem,
    compute_lower_bounds,
)

RUN_COUNT = 100


def compute_intervals(first, second, volumes, test_count=1):
    """Return the lower and the upper bounds. The arrays are indexed by run, series and period."""
    runs, series, periods = np.indices(first.shape).reshape(3, -1)
    terms = paired_test.build_point_terms(pl.col("first"), pl.col("second"), pl.col("actual"))
    keys = {GROUP: runs, "series": series, paired_test.PERIOD: periods}
    points = pl.DataFrame(
        keys | {"first": first.ravel(), "second": second.ravel(), "actual": volumes.ravel()}
    ).select(*keys, **terms)
    estimates = paired_test.estimate_differences(
        points.group_by(GROUP, "series").sum(),
        points.drop("series").group_by(GROUP, paired_test.PERIOD).sum(),
        test_count,
    )
    return np.array([(estimates[run].low, estimates[run].high) for run in sorted(estimates)]).T


def generate_losses(rng, series_count, period_count):
    """Return two models' heavy-tailed losses, and the volumes. Some of each are zero."""
    shape = RUN_COUNT, series_count, period_count
    volumes = rng.uniform(1, 3, (RUN_COUNT, series_count, 1)) * (rng.random(shape) > 0.1)
    first, second = rng.lognormal(0, 1.5, (2, *shape)) * (rng.random((2, *shape)) > 0.2)
    return first, 0.5 * second, volumes


@pytest.mark.parametrize(
    ("series_count", "period_count", "test_count"),
    [(1, 12, 1), (3, 6, 1), (6, 5, 1), (14, 1, 1), (20, 30, 1), (6, 7, 3), (40, 1, 10)],
)
def test_larger_loss_never_raises_lower_bound(series_count, period_count, test_count):
    rng = np.random.default_rng(series_count)
    first, second, volumes = generate_losses(rng, series_count, period_count)
    lows, _ = compute_intervals(first, second, volumes, test_count)
    lead = np.maximum(first - second, 0)
    for axes in (1, 2, ()):  # The period, the series or the point with the largest lead.
        sums = lead.sum(axes, keepdims=True)
        is_worsened = sums == sums.max((1, 2), keepdims=True)
        worse = second + lead * is_worsened * rng.random((RUN_COUNT, 1, 1))
        worse_lows, _ = compute_intervals(first, worse, volumes, test_count)
        assert (worse_lows <= lows + 1e-7).all()
        assert (worse_lows < lows).any()


@pytest.mark.parametrize("period_count", [1, 3, 8])
def test_larger_lead_on_one_series_keeps_lead_clear(period_count):
    volumes = np.ones((2, 10, period_count))
    first, second = 2 * volumes, volumes * np.linspace(1.7, 1.9, 10)[:, None]
    second[1, 0] = 0
    first[:, 0] *= 10
    second[0, 0] = 19.8
    lows, _ = compute_intervals(first, second, volumes)
    assert 0 < lows[0] <= lows[1]


@pytest.mark.parametrize("period_count", [1, 3, 12])
def test_exchanging_models_negates_interval(period_count):
    first, second, volumes = generate_losses(np.random.default_rng(0), 8, period_count)
    intervals = compute_intervals(first, second, volumes)
    assert -compute_intervals(second, first, volumes)[::-1] == pytest.approx(intervals)


def test_monotone_bound_is_largest_t_bound_under_a_cap():
    contributions, caps = np.array([1, 2, 0.5, 1.5, -0.2, 1, 9, 30]), np.linspace(0, 30, 30_001)
    capped = np.minimum(contributions, caps[:, None])
    variances = 8 * capped.var(axis=1) / (7 / 8) ** 1.5
    clusters = pl.DataFrame({GROUP: 0, CONTRIBUTION: contributions, SHARE: 1 / 8})
    t_bounds = capped.sum(axis=1) - 2.5 * np.sqrt(variances)
    for is_monotone, expected in ((True, t_bounds.max()), (False, t_bounds[-1])):
        problem = BoundProblem(clusters, {0: BoundParameters(2.5, is_monotone)})
        (bounds,) = compute_lower_bounds([problem])
        assert bounds[0] == pytest.approx(expected, abs=1e-5)
