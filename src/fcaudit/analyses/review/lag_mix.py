"""Direct standardisation of two windows to one mix of lags."""

from typing import NamedTuple

import polars as pl

from fcaudit.base.errors import InputError
from fcaudit.base.lag_labels import format_lags
from fcaudit.data.columns import LAG
from fcaudit.report.scope_notes import format_lag_mix_prefix
from fcaudit.scoring.plan import ScoringPlan
from fcaudit.scoring.points import GRAIN_PERIOD
from fcaudit.scoring.review_windows import PeriodWindow
from fcaudit.scoring.scores import GrainResult


class LagMix(NamedTuple):
    """For each of two windows, the weight of each lag that both have."""

    weights: tuple[dict[int, float], ...]
    excluded_lags: list[int]  # The lags that only one window has.

    def build_weight(self, window_index: int) -> pl.Expr:
        """Return the weight of a point in the window at `window_index`."""
        weight = pl.col(LAG).replace_strict(
            self.weights[window_index], default=0.0, return_dtype=pl.Float64
        )
        # A missing forecast that is scored as zero has a null lag, and must still count.
        return pl.when(pl.col(LAG).is_null()).then(1.0).otherwise(weight)

    def format_convention(self, grain: str) -> str:
        """Return the sentence that states which lags are compared at `grain`."""
        lags = sorted(self.weights[0])
        text = f"{format_lag_mix_prefix(grain)} is measured at {format_lags(lags)}"
        if len(lags) > 1:
            text += ", pooled in the same proportions before and after"
        if self.excluded_lags:
            text += f". It leaves out {format_lags(self.excluded_lags)}, which only one side has"
        return f"{text}."


def compute_lag_mix(result: GrainResult, windows: tuple[PeriodWindow, ...]) -> LagMix | None:
    """Return the weights that give each lag its mean share of the volume in both `windows`.

    Returns None if `result` has at most one lag. Raises InputError if `windows` share no lag.
    """
    plan = result.plan
    if not plan.rows.origins or len(plan.rows.origins.lags) <= 1:
        return None
    volumes = result.aggregate_points_by(
        None, [GRAIN_PERIOD, LAG], volume=plan.get_error_sums(plan.point_contexts)["volume"]
    ).drop_nulls(LAG)
    before, after = (
        dict(volumes.filter(window.period_predicate).group_by(LAG).agg(pl.sum("volume")).rows())
        for window in windows
    )
    shared_lags = sorted(before.keys() & after.keys())
    if not shared_lags:
        periods = volumes.filter(pl.col(LAG).is_in(list(after)))[GRAIN_PERIOD]
        raise _build_disjoint_lags_error(plan, windows, periods)
    # A lag without volume cannot be rescaled, so its errors keep a weight of 1.
    scalable_lags = [lag for lag in shared_lags if before[lag] and after[lag]]
    shares = dict.fromkeys(scalable_lags, 0.0)
    for volume_by_lag in (before, after):
        shared_volume = sum(volume_by_lag[lag] for lag in scalable_lags)
        for lag in scalable_lags:
            shares[lag] += volume_by_lag[lag] / shared_volume / 2
    weights = []
    for volume_by_lag in (before, after):
        total_volume = sum(volume_by_lag.values())
        scaled = {lag: share * total_volume / volume_by_lag[lag] for lag, share in shares.items()}
        weights.append(dict.fromkeys(shared_lags, 1.0) | scaled)
    return LagMix(tuple(weights), sorted(before.keys() ^ after.keys()))


def _build_disjoint_lags_error(
    plan: ScoringPlan, windows: tuple[PeriodWindow, ...], comparable_periods: pl.Series
) -> InputError:
    """`comparable_periods` are the periods that have a lag of the second of `windows`."""
    before, after = windows
    problem = (
        f"{before.format_label(plan)} and {after.format_label(plan)} have no lag in common, so a "
        "change in WAPE cannot be separated from the effect of the lag."
    )
    earlier_periods = comparable_periods.filter(comparable_periods < after.first_period).sort()
    if earlier_periods.is_empty():
        return InputError(problem, "Use `score`, which gives the WAPE at each lag.")
    label = PeriodWindow(earlier_periods[-1], earlier_periods[-1]).format_label(plan)
    return InputError(problem, f"Compare equal lags with --from {label}.", [{"from_": label}])
