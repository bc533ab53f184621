"""Measurement of the wall time and peak memory of whole processes."""

import argparse
import json
import shutil
import signal
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

type Command = list[str | Path]

FCAUDIT = Path(sys.executable).with_name("fcaudit")
LAUNCHER_PATH = Path(__file__).with_name("launcher.py")
# The lines of stderr to show for a failed command. An abort prints a long backtrace.
MAX_ERROR_LINES = 3


@dataclass(frozen=True)
class Measurement:
    """The resource usage of a command. `failure` describes why it did not complete, if so."""

    seconds: float
    peak_megabytes: float
    exit_code: int
    failure: str | None = None


@dataclass(frozen=True)
class Timer:
    """Runs each command `run_count` times, for at most `timeout_seconds` per run."""

    run_count: int
    timeout_seconds: float

    def measure_commands(
        self,
        commands: Mapping[str, Command],
        expected_exit_codes: Mapping[str, Collection[int]] | None = None,
    ) -> dict[str, Measurement]:
        """Return the median time and the highest peak memory of each of `commands`, by name.

        The commands alternate, so that a change in load affects them equally. A command fails on
        a timeout, or on an exit code outside its `expected_exit_codes` (default 0), and is then
        not repeated.
        """
        expected_exit_codes = expected_exit_codes or {}
        samples: dict[str, list[Measurement]] = {name: [] for name in commands}
        for _ in range(self.run_count):
            for name, command in commands.items():
                if samples[name] and samples[name][-1].failure:
                    continue
                samples[name].append(self._measure_run(command, expected_exit_codes.get(name, [0])))
        return {name: _summarize_samples(samples[name]) for name in commands}

    def _measure_run(self, command: Command, expected_exit_codes: Collection[int]) -> Measurement:
        # A pipe would block until any worker that outlives a killed command has exited.
        with tempfile.TemporaryFile("w+", errors="replace") as stderr_file:
            launcher = [sys.executable, LAUNCHER_PATH, str(self.timeout_seconds), *command]
            usage = json.loads(subprocess.check_output(launcher, stderr=stderr_file))
            stderr_file.seek(0)
            error_lines = stderr_file.readlines()[:MAX_ERROR_LINES]
        exit_code = usage["exit_code"]
        if exit_code in expected_exit_codes:
            return Measurement(**usage)
        sys.stderr.writelines(error_lines)
        if usage["seconds"] >= self.timeout_seconds:
            return Measurement(**usage, failure=f"timeout after {self.timeout_seconds:g} s")
        if exit_code < 0:
            return Measurement(**usage, failure=f"failed: {signal.Signals(-exit_code).name}")
        return Measurement(**usage, failure=f"failed: exit code {exit_code}")


def compute_time_ratio(numerator: Measurement, denominator: Measurement) -> float | None:
    """Return the time of `numerator` divided by that of `denominator`, or None if either failed."""
    if numerator.failure or denominator.failure:
        return None
    return numerator.seconds / denominator.seconds


def limit_memory(command: Command, limit_megabytes: int) -> Command:
    """Return `command` with its data segment limited to `limit_megabytes`."""
    return ["sh", "-c", f'ulimit -d {limit_megabytes * 1024}; exec "$@"', "sh", *command]


def build_fcaudit_commands(arguments: Command, baseline: str | None) -> dict[str, Command]:
    """Return commands that pass `arguments` to "fcaudit" and, if given, to the `baseline`."""
    commands: dict[str, Command] = {"fcaudit": [FCAUDIT, *arguments]}
    if baseline:
        # An inherited PYTHONPATH could make the baseline import the source under test.
        commands["baseline"] = ["env", "-u", "PYTHONPATH", baseline, *arguments]
    return commands


def create_parser(
    description: str | None, *, default_rows: int | None = None, default_timeout: float = 600
) -> argparse.ArgumentParser:
    """Return a parser with `description`, --runs, --timeout and, if `default_rows`, --rows."""
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    if default_rows:
        parser.add_argument(
            "--rows", type=parse_count, default=default_rows, help="approximate row count"
        )
    parser.add_argument("--runs", type=parse_count, default=3, help="runs of each command")
    parser.add_argument(
        "--timeout", type=parse_count, default=default_timeout, help="seconds allowed per run"
    )
    return parser


def add_baseline_option(parser: argparse.ArgumentParser) -> None:
    """Add --baseline to `parser`."""
    parser.add_argument(
        "--baseline", type=_find_executable, metavar="PATH", help="another fcaudit to time"
    )


def parse_count(text: str) -> int:
    """Return `text` as a positive integer, or raise ArgumentTypeError."""
    count = int(text)
    if count < 1:
        raise argparse.ArgumentTypeError(f"expected a positive integer, got {text}")
    return count


def matches_keywords(job_name: str, keywords: list[str]) -> bool:
    """Return whether `job_name` contains one of `keywords`, ignoring case, or there are none."""
    return not keywords or any(keyword.lower() in job_name.lower() for keyword in keywords)


def _find_executable(name: str) -> str:
    path = shutil.which(name)
    if path is None:
        raise argparse.ArgumentTypeError(f"{name} is not an executable file")
    return path


def _summarize_samples(samples: list[Measurement]) -> Measurement:
    if samples[-1].failure:
        return samples[-1]
    return Measurement(
        seconds=statistics.median(sample.seconds for sample in samples),
        peak_megabytes=max(sample.peak_megabytes for sample in samples),
        exit_code=samples[-1].exit_code,
    )
