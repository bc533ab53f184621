"""False alarms and power of the trend rules, on simulated histories.

Run `python benchmarks/trend_designs.py [RUN_COUNT]` to print the table in docs/reference/trend.md.
"""

import sys
from typing import NamedTuple

import numpy as np

from fcaudit.report.trends import TrendPoint
from fcaudit.rules.trend_findings import build_trend_verdict
from fcaudit.rules.trend_history import Observation, build_histories

SEED = 30
ERROR_SIGMA = 0.2  # As a fraction of a series' level.
OUTAGE_FACTOR = 50


class Design(NamedTuple):
    """A history of `report_count` reports, each on `window_length` periods and one period apart."""

    report_count: int
    rise_factor: float  # The factor on the errors at the end of a worsening history.
    window_length: int = 1
    series_count: int = 200
    level_sigma: float = 0.0  # The log-normal sigma of the series levels.
    shock_sigma: float = 0.0  # The log-normal sigma of each period's factor on all errors.
    has_outage: bool = False
    is_drift: bool = False


class DesignResult(NamedTuple):
    """The fractions of stable histories with an error finding, and of rises that are found."""

    false_alarm_rate: float
    power: float


DESIGNS = {
    "6 reports": Design(6, 1.5),
    "6 reports, a small rise": Design(6, 1.25),
    "12 reports": Design(12, 1.25),
    "12 reports, a steady drift": Design(12, 1.5, is_drift=True),
    "12 reports of 20 series": Design(12, 2, series_count=20),
    "12 reports, series of unequal size": Design(12, 1.5, level_sigma=1),
    "6 reports, common shocks of 10%": Design(6, 2, shock_sigma=0.1),
    "6 reports, common shocks of 20%": Design(6, 2, shock_sigma=0.2),
    "12 reports, common shocks of 20%": Design(12, 2, shock_sigma=0.2),
    "2 reports, common shocks of 20%": Design(2, 3, shock_sigma=0.2),
    "3 reports, common shocks of 20%": Design(3, 3, shock_sigma=0.2),
    "4 reports, common shocks of 20%": Design(4, 3, shock_sigma=0.2),
    "12 nightly 7-day reports, common shocks of 20%": Design(12, 2, 7, shock_sigma=0.2),
    "30 nightly 7-day reports, common shocks of 20%": Design(30, 2, 7, shock_sigma=0.2),
    "12 reports, an old outage": Design(12, 1.5, has_outage=True),
    "30 nightly 7-day reports, an old outage": Design(30, 1.5, 7, has_outage=True),
}


def simulate_observations(
    rng: np.random.Generator, design: Design, rise_factor: float
) -> list[Observation]:
    """Return one history of `design`, whose errors end `rise_factor` times as large."""
    period_count = design.report_count + design.window_length - 1
    scales = np.where(np.arange(period_count) < period_count // 2, 1.0, rise_factor)
    if design.is_drift:
        scales = np.linspace(1, rise_factor, period_count)
    scales *= rng.lognormal(0, design.shock_sigma, period_count)
    if design.has_outage:
        scales[period_count // 5] *= OUTAGE_FACTOR
    levels = 100 * rng.lognormal(0, design.level_sigma, design.series_count)
    errors = rng.normal(0, ERROR_SIGMA * np.outer(scales, levels))
    mean_level = float(levels.mean())
    observations = []
    for start in range(design.report_count):
        window = errors[start : start + design.window_length]
        mae = float(np.abs(window).mean())
        point = TrendPoint(
            period=str(start),
            source=f"{start}.json",
            grain="sku-period",
            model="model",
            wape=100 * mae / mean_level,
            mape=None,
            mae=mae,
            bias=100 * float(window.mean()) / mean_level,
            volume=mean_level * window.size,
            points=window.size,
            zero_share=0,
            tail_share=50,
            stockout_rate=None,
            rmse=float(np.sqrt((window**2).mean())),
        )
        observations.append(Observation(point, (start, start + design.window_length), {}))
    return observations


def simulate_verdict(rng: np.random.Generator, design: Design, rise_factor: float) -> str:
    """Return the verdict on one history. "worse" and "better" are the two error findings."""
    (history,) = build_histories(simulate_observations(rng, design, rise_factor))
    return build_trend_verdict(history).verdict


def measure_trend_designs(run_count: int) -> dict[str, DesignResult]:
    """Return each design's rates over `run_count` stable and `run_count` worsening histories."""
    results = {}
    for name, design in DESIGNS.items():
        rng = np.random.default_rng(SEED)
        stable = [simulate_verdict(rng, design, 1) for _ in range(run_count)]
        worsening = [simulate_verdict(rng, design, design.rise_factor) for _ in range(run_count)]
        results[name] = DesignResult(
            false_alarm_rate=(stable.count("worse") + stable.count("better")) / run_count,
            power=worsening.count("worse") / run_count,
        )
    return results


def print_table(run_count: int) -> None:
    """Print the rates over `run_count` runs as a Markdown table."""
    print("| History | False alarms | Rise in error | Rises found |\n|---|---|---|---|")
    for name, result in measure_trend_designs(run_count).items():
        rise = DESIGNS[name].rise_factor - 1
        print(f"| {name} | {result.false_alarm_rate:.1%} | {rise:.0%} | {result.power:.0%} |")


if __name__ == "__main__":
    print_table(int(sys.argv[1]) if len(sys.argv) > 1 else 500)
