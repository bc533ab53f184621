"""Comparison of fcaudit with its peers: first the scores, then the times."""

import json
import math
import statistics
import subprocess
import sys
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from reporting import (
    format_comparison,
    format_memory,
    format_ratio,
    format_seconds,
    print_header,
    print_row,
)
from timing import Command, Timer, build_fcaudit_commands, compute_time_ratio

PEERS_PATH = Path(__file__).with_name("peers.py")
RATIO_LEGEND = "In parentheses: the time divided by fcaudit's, so above 1 fcaudit is faster."


@dataclass(frozen=True)
class SalesJob:
    """The scoring of the sales table at `path` at one `grain`."""

    label: str
    path: Path
    grain: str


def build_peer_command(peer_name: str, path: Path, grain: str) -> Command:
    """Return the command that runs the peer `peer_name` on `path` at `grain`."""
    return [sys.executable, PEERS_PATH, peer_name, path, grain]


def validate_peer_scores(
    fcaudit_command: Command, peer_command: Command, ignored_metrics: Collection[str] = ()
) -> None:
    """Exit if a score of `peer_command` differs from that in the JSON of `fcaudit_command`.

    `ignored_metrics` are not compared.
    """
    report = _read_json_output(*fcaudit_command)
    scores = {
        (score["model"], frozenset(score["slice"].items())): score for score in report["scores"]
    }
    for row in _read_json_output(*peer_command):
        labels = {
            key: str(value) for key, value in row.items() if ":" not in key and value is not None
        }
        # A peer's band C includes the series without volume, which fcaudit reports separately.
        if labels.get("band") == "C":
            continue
        for key, peer_value in row.items():
            model, _, metric = key.partition(":")
            if not metric or metric in ignored_metrics:
                continue
            value = scores[model, frozenset(labels.items())][metric]
            if not math.isclose(value, peer_value, rel_tol=1e-7, abs_tol=1e-9):
                command_line = " ".join(map(str, peer_command))
                sys.exit(
                    f"{metric} of {model} in slice {labels} is {value} in fcaudit, "
                    f"but {peer_value} in: {command_line}"
                )


def compare_sales_jobs(
    jobs: Iterable[SalesJob], peer_names: list[str], timer: Timer, baseline: str | None = None
) -> None:
    """Print a table of `jobs` for fcaudit, `peer_names` and the executable `baseline`.

    `timer` measures the commands. The last row has the geometric mean of each column of ratios.
    """
    compared_names = ["baseline", *peer_names] if baseline else peer_names
    ratios: dict[str, list[float | None]] = {name: [] for name in compared_names}
    print(RATIO_LEGEND)
    print_header("Job", "fcaudit", "Peak MB", *compared_names)
    for job in jobs:
        measurements = timer.measure_commands(_prepare_commands(job, peer_names, baseline))
        reference = measurements["fcaudit"]
        for name in compared_names:
            ratios[name].append(compute_time_ratio(measurements[name], reference))
        print_row(
            f"{job.label}, {job.grain}",
            format_seconds(reference),
            format_memory(reference),
            *(format_comparison(measurements[name], reference) for name in compared_names),
        )
    means = [_compute_geometric_mean(ratios[name]) for name in compared_names]
    print_row("**Geometric mean**", "", "", *(f"**{format_ratio(mean)}**" for mean in means))


def _prepare_commands(
    job: SalesJob, peer_names: list[str], baseline: str | None
) -> dict[str, Command]:
    """Return the commands to time for `job`, after validating the scores of each peer."""
    arguments = ["score", job.path, "--grain", job.grain, "--format", "json"]
    commands = build_fcaudit_commands(arguments, baseline)
    for peer_name in peer_names:
        commands[peer_name] = build_peer_command(peer_name, job.path, job.grain)
        if peer_name == "utilsforecast":
            validate_peer_scores([*commands["fcaudit"], "--average", "series"], commands[peer_name])
        elif peer_name != "scan":
            validate_peer_scores(commands["fcaudit"], commands[peer_name])
    return commands


@cache
def _read_json_output(*command: str | Path) -> Any:
    return json.loads(subprocess.check_output(command))


def _compute_geometric_mean(ratios: list[float | None]) -> float | None:
    """Return None if any job failed, since a mean of the other jobs would be biased."""
    if None in ratios:
        return None
    return statistics.geometric_mean(ratios)
