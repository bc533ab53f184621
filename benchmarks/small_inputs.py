"""Time small inputs relative to the example's plain audit, and the growth of their cost."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import small_data
from reporting import (
    format_memory,
    format_ratio,
    format_seconds,
    print_header,
    print_preamble,
    print_relative_row,
    print_row,
)
from small_data import HUB_LEVELS, cache_hub, get_percentile_levels
from storage import EXAMPLE_PATH, create_temporary_directory
from timing import (
    FCAUDIT,
    Command,
    Timer,
    compute_time_ratio,
    create_parser,
    limit_memory,
    matches_keywords,
    parse_count,
)

GROWTH_FACTOR = 10
EXIT_INVALID_INPUT = 2
EXAMPLE_OPTIONS = ("--grain", "sku-week")


@dataclass(frozen=True)
class Job:
    """An audit of the file that `create_input` returns."""

    name: str
    create_input: Callable[[], Path]
    options: tuple[str, ...] = ()
    expected_exit_codes: tuple[int, ...] = (0,)


@dataclass(frozen=True)
class GrowthJob:
    """Audits of `create_input(count)` for `base_count` and for `GROWTH_FACTOR` times as many."""

    name: str
    create_input: Callable[[int], Path]
    base_count: int


def scale_count(count: int, percent: int) -> int:
    """Return `percent` percent of `count`, and at least 1."""
    return max(round(count * percent / 100), 1)


def build_jobs(size_percent: int, output_directory: Path) -> list[Job]:
    """Return the jobs at `size_percent` of their size. The page goes to `output_directory`."""
    hub_model_count = scale_count(50, size_percent)
    point_count = scale_count(100_000, size_percent)
    series_count = scale_count(1000, size_percent)
    model_count = scale_count(500, size_percent)
    return [
        Job(
            "The example as a page",
            lambda: EXAMPLE_PATH,
            options=(*EXAMPLE_OPTIONS, "--output", str(output_directory / "report.html")),
        ),
        Job(
            f"Hub: {hub_model_count} models × {len(HUB_LEVELS)} quantile levels on 4 points",
            partial(cache_hub, hub_model_count, point_count=4, levels=HUB_LEVELS),
        ),
        Job(
            f"Hub: {hub_model_count} models on {point_count:,} points, without quantiles",
            partial(cache_hub, hub_model_count, point_count=point_count, levels=[]),
        ),
        Job(
            f"{series_count:,} series as pairs of columns",
            partial(small_data.cache_series_columns, series_count),
        ),
        Job(
            f"{model_count} models on 600 rows",
            partial(small_data.cache_model_columns, model_count),
        ),
        Job(
            "5,941 forecast columns",
            small_data.cache_excess_columns,
            expected_exit_codes=(EXIT_INVALID_INPUT,),
        ),
        Job(
            "One date of 9999-12-31",
            small_data.cache_outlier_date,
            options=("--missing-actual", "zero", "--benchmark", "naive"),
            expected_exit_codes=(0, EXIT_INVALID_INPUT),
        ),
        Job(
            "One cell in the last row of a workbook",
            small_data.cache_outlier_cell,
            expected_exit_codes=(0, EXIT_INVALID_INPUT),
        ),
    ]


def build_growth_jobs(size_percent: int) -> list[GrowthJob]:
    """Return the growth jobs at `size_percent` of their size."""
    return [
        GrowthJob(
            f"Models of a hub, with {len(HUB_LEVELS)} quantile levels",
            partial(cache_hub, point_count=4, levels=HUB_LEVELS),
            base_count=scale_count(5, size_percent),
        ),
        GrowthJob(
            "Models as columns",
            small_data.cache_model_columns,
            base_count=scale_count(50, size_percent),
        ),
        GrowthJob(
            "Quantile levels of a hub, with 5 models",
            lambda count: cache_hub(5, point_count=4, levels=get_percentile_levels(count)),
            base_count=scale_count(9, size_percent),
        ),
        GrowthJob(
            "Series as pairs of columns",
            small_data.cache_series_columns,
            base_count=scale_count(100, size_percent),
        ),
    ]


def build_command(path: Path, options: tuple[str, ...], limit_megabytes: int) -> Command:
    """Return the command that scores `path` with `options`, within `limit_megabytes`."""
    return limit_memory([FCAUDIT, "score", path, *options], limit_megabytes)


def measure_jobs(jobs: list[Job], timer: Timer, limit_megabytes: int) -> None:
    """Print a table of `jobs`, measured by `timer` within `limit_megabytes`."""
    # The reference alternates with the jobs, so that each ratio compares runs under one load.
    reference_command = build_command(EXAMPLE_PATH, EXAMPLE_OPTIONS, limit_megabytes)
    print_header("Job", "Seconds", "Relative to the example's audit", "Peak MB")
    for job in jobs:
        command = build_command(job.create_input(), job.options, limit_megabytes)
        measurements = timer.measure_commands(
            {"reference": reference_command, "job": command},
            expected_exit_codes={"job": job.expected_exit_codes},
        )
        label = job.name
        if measurements["job"].exit_code == EXIT_INVALID_INPUT:
            label += " (rejected)"
        print_relative_row(label, measurements["job"], measurements["reference"])


def measure_growth(jobs: list[GrowthJob], timer: Timer, limit_megabytes: int) -> None:
    """Print a table of the growth `jobs`, measured by `timer` within `limit_megabytes`."""
    print_header("Growth in", "Count", "Seconds", "Time ratio", "Peak MB", "Memory ratio")
    for job in jobs:
        counts = [job.base_count, job.base_count * GROWTH_FACTOR]
        commands = {
            f"{count:,}": build_command(job.create_input(count), (), limit_megabytes)
            for count in counts
        }
        small, large = timer.measure_commands(commands).values()
        time_ratio = compute_time_ratio(large, small)
        memory_ratio = None if time_ratio is None else large.peak_megabytes / small.peak_megabytes
        print_row(
            job.name,
            " → ".join(commands),
            f"{format_seconds(small)} → {format_seconds(large)}",
            format_ratio(time_ratio),
            f"{format_memory(small)} → {format_memory(large)}",
            format_ratio(memory_ratio),
        )


def main() -> None:
    """Print the tables for the options in `sys.argv`."""
    parser = create_parser(__doc__, default_timeout=120)
    parser.add_argument("keywords", nargs="*", help="run only the jobs whose names contain one")
    parser.add_argument(
        "--size-percent", type=parse_count, default=100, help="scales models, points and columns"
    )
    parser.add_argument(
        "--memory-limit", type=parse_count, default=4096, metavar="MB", help="`ulimit -d` per run"
    )
    options = parser.parse_args()
    if options.size_percent > 100:
        parser.error(f"--size-percent must be at most 100, got {options.size_percent}")
    timer = Timer(run_count=options.runs, timeout_seconds=options.timeout)
    print_preamble(f"Small inputs, limited to {options.memory_limit:,} MB", timer)
    with create_temporary_directory() as output_directory:
        jobs = build_jobs(options.size_percent, Path(output_directory))
        jobs = [job for job in jobs if matches_keywords(job.name, options.keywords)]
        measure_jobs(jobs, timer, options.memory_limit)
    growth_jobs = build_growth_jobs(options.size_percent)
    growth_jobs = [job for job in growth_jobs if matches_keywords(job.name, options.keywords)]
    measure_growth(growth_jobs, timer, options.memory_limit)


if __name__ == "__main__":
    main()
