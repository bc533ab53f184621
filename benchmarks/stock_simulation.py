"""The fill rate that `simulate --service-level` reaches, and its speed beside a plain loop.

Usage: python benchmarks/stock_simulation.py [SERIES_COUNT]. With a count, it measures the speed.
"""

import runpy
import sys
import time
from pathlib import Path

import numpy as np
import polars as pl

import fcaudit

LAG_COUNT, LEAD_TIME = 4, 3
# The mean demand per period, and the variance of its rate relative to the square of that mean.
DESIGNS = {
    "One sale in ten periods": (0.1, 0),
    "One sale in two periods": (0.5, 0),
    "Lumpy, with a mean of 1": (1, 4),
    "5 a period": (5, 0),
    "100 a period, varying by half": (100, 0.25),
}
LEVELS = (90, 95, 98)


def simulate_snapshots(
    mean: float, dispersion: float, series_count: int = 300, origin_count: int = 52, seed: int = 0
) -> pl.DataFrame:
    """Return two forecasts with little and much noise, for series whose demand averages `mean`."""
    rng = np.random.default_rng(seed)
    means = mean * rng.lognormal(0, 0.3, (series_count, 1))
    rates = np.broadcast_to(means, (series_count, origin_count + LAG_COUNT))
    if dispersion:
        rates = rng.gamma(1 / dispersion, rates * dispersion)
    demand = rng.poisson(rates)
    sku, cutoff, step = np.indices((series_count, origin_count, LAG_COUNT)).reshape(3, -1)
    table = {"sku": sku, "cutoff": cutoff, "period": cutoff + step + 1}
    table["actual"] = demand[sku, cutoff + step]
    for model, noise in {"new": 0.1, "current": 0.4}.items():
        errors = rng.lognormal(0, noise, (series_count, origin_count))
        table[model] = (means * errors)[sku, cutoff]
    return pl.DataFrame(table)


def measure_fill_rate(table: pl.DataFrame, level: float) -> float:
    """Return the fill rate of the first model of `table`, with safety stock for `level`."""
    report = fcaudit.simulate(table, lead_time=LEAD_TIME, service_level=f"{level}%")
    return report.to_dict()["sections"]["simulation"][0]["fill_rate"]


def print_speed(series_count: int) -> None:
    """Time `score`, `simulate` and the loop of the tests, which gets a sample of the series."""
    table = simulate_snapshots(5, 0.25, series_count, 50)
    seconds: dict[str, list[float]] = {"score": [], "simulate": []}
    for _ in range(3):
        for command, options in {"score": {}, "simulate": {"lead_time": LEAD_TIME}}.items():
            start = time.perf_counter()
            report = getattr(fcaudit, command)(table, **options)
            seconds[command].append(time.perf_counter() - start)
    variant_count = len(report.to_dict()["sections"]["tradeoff"])
    loop = runpy.run_path(str(Path(__file__).parents[1] / "tests" / "stock_loop.py"))
    sample = table.filter(pl.col("sku") < 1000).partition_by("sku")
    loop_seconds = 0.0
    for rows in sample:
        demand = dict(rows.select("period", "actual").rows())
        levels = dict(rows.group_by("cutoff").agg(pl.col("new").head(LEAD_TIME).sum()).rows())
        start = time.perf_counter()
        loop["simulate_series"](demand, levels, LEAD_TIME, max(levels) + LEAD_TIME)
        loop_seconds += time.perf_counter() - start
    seconds["loop, extrapolated"] = [loop_seconds * variant_count * series_count / len(sample)]
    for name, values in seconds.items():
        print(f"{name}: {np.median(values):.1f} s for {table.height:,} rows")


if __name__ == "__main__":
    if len(sys.argv) > 1:
        print_speed(int(sys.argv[1]))
    else:
        print("| Demand |", *(f"{level}% |" for level in LEVELS))
        print("|---|" + "---:|" * len(LEVELS))
        for name, design in DESIGNS.items():
            snapshots = simulate_snapshots(*design, seed=7)
            rates = (f"{measure_fill_rate(snapshots, level):.1f}% |" for level in LEVELS)
            print(f"| {name} |", *rates)
