"""Stock against fill rate, found by scaling a model's order-up-to levels."""

from typing import NamedTuple

import numpy as np
import polars as pl

from fcaudit.analyses.simulation.inventory import Policy
from fcaudit.analyses.simulation.scenario import Scenario
from fcaudit.scoring import paired_test
from fcaudit.scoring.arrays import Floats, divide
from fcaudit.scoring.snapshots import Slices

# Multipliers are counted in hundredths.
COARSE_STEP, FINE_STEP, MAX_MULTIPLIER = 10, 2, 1000
MULTIPLIERS_PER_SWEEP = 16
RATE_TOLERANCE = 1e-9


class Curve(NamedTuple):
    """The `fill_rates`, in percent, and the `average_stocks` at ascending `multipliers`."""

    multipliers: Floats
    fill_rates: Floats
    average_stocks: Floats

    def interpolate_value(self, fill_rate: float, values: Floats) -> float:
        """Return `values` where the curve first reaches `fill_rate`, or NaN if it never does."""
        reached = np.flatnonzero(self.fill_rates >= fill_rate - RATE_TOLERANCE)
        if not len(reached):
            return np.nan
        segment = slice(max(reached[0] - 1, 0), reached[0] + 1)
        return float(np.interp(fill_rate, self.fill_rates[segment], values[segment]))


def sum_by_slice(values: Floats, slices: Slices) -> Floats:
    """Return the sums of each row of `values`, which has a column for each series, by slice."""
    return np.array([np.bincount(slices.codes, row, len(slices.keys)) for row in values])


def sweep_multipliers(
    scenario: Scenario, model: str, partitions: list[Slices], fill_rate: float
) -> list[Curve]:
    """Return the curve of `model` for each slice of `partitions`, in order.

    The sweep goes on until every slice reaches `fill_rate`, or MAX_MULTIPLIER. The step in which a
    slice reaches it is subdivided, because the curve bends too much for a straight line.
    """
    series_count = scenario.snapshots.series_count
    hundredths = np.empty(0, np.int64)
    figures = [np.empty((2, 0, len(slices.keys))) for slices in partitions]
    for start in range(0, MAX_MULTIPLIER + 1, COARSE_STEP * MULTIPLIERS_PER_SWEEP):
        stop = min(start + COARSE_STEP * MULTIPLIERS_PER_SWEEP, MAX_MULTIPLIER + 1)
        added = np.arange(start, stop, COARSE_STEP)
        hundredths = np.append(hundredths, added)
        factors = np.broadcast_to(added[:, None] / 100, (len(added), series_count))
        measured = _measure_slices(scenario, model, factors, partitions)
        figures = [np.hstack(pair) for pair in zip(figures, measured, strict=True)]
        if not any(np.any(rates.max(axis=0) < fill_rate) for rates, _ in figures):
            break
    curves = []
    for slices, coarse in zip(partitions, figures, strict=True):
        lower_indices = np.maximum((coarse[0] >= fill_rate - RATE_TOLERANCE).argmax(axis=0) - 1, 0)
        added = hundredths[lower_indices] + np.arange(FINE_STEP, COARSE_STEP, FINE_STEP)[:, None]
        (fine,) = _measure_slices(scenario, model, added[:, slices.codes] / 100, [slices])
        for code, (rates, stocks) in enumerate(np.hstack([coarse, fine]).transpose(2, 0, 1)):
            multipliers = np.append(hundredths, added[:, code]) / 100
            order = multipliers.argsort()
            curves.append(Curve(multipliers[order], rates[order], stocks[order]))
    return curves


def _measure_slices(
    scenario: Scenario, model: str, factors: Floats, partitions: list[Slices]
) -> list[Floats]:
    """Return, for each of `partitions`, fill rates and average stocks by variant and slice."""
    totals = scenario.inventory.sum_by_series(Policy(scenario.levels[model], factors))
    demand = scenario.inventory.scored_demand.sum(axis=0, keepdims=True)
    figures = []
    for slices in partitions:
        shortage, stock, slice_demand = (
            sum_by_slice(values * scenario.weights, slices) for values in (*totals, demand)
        )
        fill_rates = 100 * (1 - divide(shortage, slice_demand))
        figures.append(np.array([fill_rates, stock / scenario.period_count]))
    return figures


def estimate_saving_margin(
    scenario: Scenario, curves: dict[str, Curve], fill_rate: float, test_count: int
) -> float | None:
    """Return the 95% margin of error of the difference in stock of the two models in `curves`.

    It is a share of the second model's stock, or None if the data is too little. Each unit short is
    charged the stock that the curves need to serve it, so that the fill rate's chance counts too.
    """
    inventory, weights = scenario.inventory, scenario.weights
    demand_per_period = (inventory.scored_demand @ weights).sum() / scenario.period_count
    rate_step = (100 - fill_rate) / 4
    traces, slopes = [], []
    for model, curve in curves.items():
        multiplier = curve.interpolate_value(fill_rate, curve.multipliers)
        traces.append(inventory.trace_periods(scenario.levels[model], multiplier)[0])
        low, high = (
            curve.interpolate_value(rate, curve.average_stocks)
            for rate in (fill_rate - rate_step, fill_rate)
        )
        slopes.append((high - low) / (rate_step / 100 * demand_per_period))
    first, second = ((trace.stock + np.mean(slopes) * trace.shortage) * weights for trace in traces)
    volume, is_scored = traces[1].stock * weights, inventory.schedule.is_scored
    difference = first - second
    terms = {
        paired_test.DIFFERENCE: difference,
        paired_test.VOLUME: volume,
        paired_test.SCALE: first + second,
        paired_test.DIFFERENCE_SQUARED: difference * difference,
        paired_test.DIFFERENCE_BY_VOLUME: difference * volume,
        paired_test.VOLUME_SQUARED: volume * volume,
    }
    series_sums, period_sums = (
        pl.DataFrame({name: values.sum(axis=axis) for name, values in terms.items()})
        .filter(is_scored.any(axis=axis))
        .with_columns(pl.lit(0).alias(paired_test.GROUP))
        for axis in (0, 1)
    )
    period_sums = period_sums.with_row_index(paired_test.PERIOD)
    paired = paired_test.estimate_differences(series_sums, period_sums, test_count).get(0)
    if paired is None or paired.low is None or paired.high is None:
        return None
    return (paired.high - paired.low) / 2
