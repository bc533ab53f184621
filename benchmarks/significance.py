"""Measure the false alarms and the power of the paired test, in seeded simulations.

Usage: python benchmarks/significance.py [RUNS]

Two models forecast series of very different volumes. Their errors are equally large, or the second
model's are 20% smaller. An alarm is a 95% interval that excludes zero.
"""

import sys
from typing import NamedTuple

import numpy as np
import polars as pl

from fcaudit.scoring import paired_test
from fcaudit.scoring.paired_test import GROUP, PERIOD

DEFAULT_RUN_COUNT = 1000
LEAD = 0.2


class Design(NamedTuple):
    """A backtest. Each origin forecasts `lag_count` periods, and error grows with the lag."""

    series_count: int
    origin_count: int
    lag_count: int
    shock_size: float = 0  # Of a shock to one model in all series, relative to a series' noise.
    shock_autocorrelation: float = 0
    is_cumulative: bool = True  # Whether an error persists at the later lags of its origin.


DESIGNS = {
    "One origin, 13 lags": Design(200, 1, 13, is_cumulative=False),
    "One origin, with shocks": Design(200, 1, 13, 0.3, is_cumulative=False),
    "One origin, with shocks and errors that persist": Design(200, 1, 13, 0.3),
    "Rolling origins": Design(200, 26, 1),
    "Rolling origins, with shocks": Design(200, 26, 1, 0.3),
    "Rolling origins, with lasting shocks": Design(200, 26, 1, 0.3, 0.6),
    "Overlapping windows": Design(200, 12, 4),
    "Overlapping windows, with shocks": Design(200, 12, 4, 0.3),
    "4 periods": Design(200, 4, 1),
    "4 periods, with shocks": Design(200, 4, 1, 0.3),
    "2 periods, with shocks": Design(200, 2, 1, 0.3),
    "8 series, 52 periods": Design(8, 52, 1),
    "3 series, 52 periods, with lasting shocks": Design(3, 52, 1, 0.5, 0.6),
    "1 series, 104 periods": Design(1, 104, 1),
    "8 series, 1 period": Design(8, 1, 1),
    "20 series, 1 period": Design(20, 1, 1),
    "One origin, with large shocks": Design(200, 1, 13, 1.0, is_cumulative=False),
    "Rolling origins, with large lasting shocks": Design(200, 26, 1, 1.0, 0.6),
    "6 periods, with large shocks": Design(200, 6, 1, 1.0),
    "5 periods, with large shocks": Design(200, 5, 1, 1.0),
    "4 periods, with large shocks": Design(200, 4, 1, 1.0),
    "2 periods, with large shocks": Design(200, 2, 1, 1.0),
}


def simulate_errors(design: Design, rng: np.random.Generator) -> np.ndarray:
    """Return two models' errors per unit of volume, by model, series, origin and lag."""
    period_count = design.origin_count + design.lag_count - 1
    shocks, rho = rng.normal(size=(2, 1, period_count)), design.shock_autocorrelation
    for period in range(1, period_count):
        shocks[..., period] *= np.sqrt(1 - rho**2)
        shocks[..., period] += rho * shocks[..., period - 1]
    shape = design.series_count, period_count
    # Both models miss the same surprises in demand, and each has noise and a bias of its own.
    steps = 0.7 * rng.normal(size=shape) + 0.7 * rng.normal(size=(2, *shape))
    steps += 0.2 * rng.normal(size=(2, design.series_count, 1)) * (design.series_count > 4)
    steps += design.shock_size * shocks
    windows = np.lib.stride_tricks.sliding_window_view(steps, design.lag_count, axis=2)
    if design.is_cumulative:
        return 0.2 * windows.cumsum(axis=3)
    return 0.2 * windows * np.sqrt(np.arange(1, design.lag_count + 1))


def measure_alarm_percent(design: Design, lead: float, run_count: int, seed: int = 0) -> float:
    """Return the percent of `run_count` runs with an alarm, if the second model has `lead`."""
    rng = np.random.default_rng(seed)
    periods = np.add.outer(np.arange(design.origin_count), np.arange(design.lag_count))
    terms = paired_test.build_point_terms(pl.col("first"), pl.col("second"), pl.col("actual"))
    alarm_count = 0
    for first_run in range(0, run_count, 100):
        runs = []
        for run in range(first_run, min(first_run + 100, run_count)):
            volumes = rng.lognormal(0, 1, size=(design.series_count, 1, 1))
            first, second = np.abs(simulate_errors(design, rng)) * volumes
            columns = {
                GROUP: np.full(first.size, run),
                "series": np.arange(design.series_count).repeat(periods.size),
                PERIOD: np.tile(periods.ravel(), design.series_count),
                "actual": volumes.repeat(periods.size),
                "first": first.ravel(),
                "second": (1 - lead) * second.ravel(),
            }
            runs.append(pl.DataFrame(columns))
        points = pl.concat(runs).select(GROUP, "series", PERIOD, **terms)
        estimates = paired_test.estimate_differences(
            points.group_by(GROUP, "series").sum(),
            points.drop("series").group_by(GROUP, PERIOD).sum(),
            test_count=1,
        )
        for _, low, high, _ in estimates.values():
            if low is not None and (low > 0 or (high < 0 and not lead)):
                alarm_count += 1
    return 100 * alarm_count / run_count


if __name__ == "__main__":
    run_count = int(sys.argv[1]) if len(sys.argv) > 1 else DEFAULT_RUN_COUNT
    print("| Design | False alarms | A 20% lead is found |\n|---|---:|---:|")
    for name, design in DESIGNS.items():
        rates = [measure_alarm_percent(design, lead, run_count) for lead in (0, LEAD)]
        print(f"| {name} | {rates[0]:.1f}% | {rates[1]:.0f}% |", flush=True)
