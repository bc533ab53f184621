"""Markdown output of the benchmarks."""

import os
import platform
from datetime import date

from storage import SEED
from timing import Measurement, Timer, compute_time_ratio


def print_preamble(title: str, timer: Timer) -> None:
    """Print `title` as a heading, then the run count of `timer`, the seed and the machine."""
    print(f"\n## {title}\n")
    print(
        f"Median seconds and highest peak memory. Runs: {timer.run_count}. Seed: {SEED}. "
        f"{os.process_cpu_count()} cores, Python {platform.python_version()}, {date.today()}."
    )


def print_header(*titles: str) -> None:
    """Start a table with the column `titles`. All columns but the first are right-aligned."""
    print()
    print_row(*titles)
    print_row("---", *["---:"] * (len(titles) - 1))


def print_row(*cells: str) -> None:
    """Print `cells` as a table row."""
    print("|", " | ".join(cells), "|", flush=True)


def print_relative_row(label: str, measurement: Measurement, reference: Measurement) -> None:
    """Print `label`, and the time, time relative to `reference`, and memory of `measurement`."""
    ratio = compute_time_ratio(measurement, reference)
    print_row(label, format_seconds(measurement), format_ratio(ratio), format_memory(measurement))


def format_seconds(measurement: Measurement) -> str:
    """Return the time of `measurement`, or its failure."""
    return measurement.failure or f"{measurement.seconds:.2f}"


def format_memory(measurement: Measurement) -> str:
    """Return the peak megabytes of `measurement`, as a lower bound if it failed."""
    megabytes = f"{measurement.peak_megabytes:,.0f}"
    return f"≥ {megabytes}" if measurement.failure else megabytes


def format_ratio(ratio: float | None) -> str:
    """Return `ratio` as a multiple, or "n/a" for None."""
    return "n/a" if ratio is None else f"{ratio:.2f}x"


def format_comparison(measurement: Measurement, reference: Measurement) -> str:
    """Return the time of `measurement` and its ratio to that of `reference`, or its failure."""
    if measurement.failure:
        return measurement.failure
    ratio = compute_time_ratio(measurement, reference)
    return f"{format_seconds(measurement)} ({format_ratio(ratio)})"
