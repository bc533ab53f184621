"""Measure how often `improve` advises a remedy, in seeded simulations.

Usage: python benchmarks/remedies.py [RUNS]
"""

import sys

import numpy as np
import polars as pl

import fcaudit

DEFAULT_RUN_COUNT = 100
SERIES_COUNT, ORIGIN_COUNT, LAG_COUNT = 60, 15, 3
NOISE = 0.25
# The size of each series' lasting bias, and of a shock to all series in each period.
DESIGNS = {
    "No remedy can help": (0, 0),
    "No remedy can help, and shocks move all series together": (0, 0.15),
    "Each series is 25% too high or too low": (0.25, 0),
}


def simulate_snapshots(seed: int, bias: float, shock: float) -> pl.DataFrame:
    """Return forecasts of each series' true median, times its `bias` in a random direction."""
    rng = np.random.default_rng(seed)
    period_count = ORIGIN_COUNT + LAG_COUNT
    medians = rng.lognormal(4, 1, (SERIES_COUNT, 1))
    noise = rng.normal(0, NOISE, (SERIES_COUNT, period_count)) + rng.normal(0, shock, period_count)
    actuals = medians * np.maximum(1 + noise, 0)
    forecasts = medians[:, 0] * (1 + bias * rng.choice([-1, 1], SERIES_COUNT))
    series, origins, lags = np.indices((SERIES_COUNT, ORIGIN_COUNT, LAG_COUNT)).reshape(3, -1)
    periods = origins + lags + 1
    return pl.DataFrame(
        {
            "sku": series,
            "cutoff": origins,
            "period": periods,
            "actual": actuals[series, periods],
            "forecast": forecasts[series],
        }
    )


def measure_advice_percent(bias: float, shock: float, run_count: int) -> float:
    """Return the percent of `run_count` runs whose verdict is not "Change nothing"."""
    reports = (fcaudit.improve(simulate_snapshots(seed, bias, shock)) for seed in range(run_count))
    return 100 * sum("Change nothing" not in report.verdict[0] for report in reports) / run_count


if __name__ == "__main__":
    run_count = int(sys.argv[1]) if len(sys.argv) > 1 else DEFAULT_RUN_COUNT
    print(f"| Design | A remedy is advised, in {run_count} runs |\n|---|---:|")
    for name, design in DESIGNS.items():
        print(f"| {name} | {measure_advice_percent(*design, run_count):.0f}% |", flush=True)
