"""Time 100 million rows beside DuckDB, on a cluster, and under a memory limit. Needs 10 GB."""

from comparison import SalesJob, compare_sales_jobs
from peers import SALES_PEERS
from reporting import print_header, print_preamble, print_relative_row
from sales_data import MISSING_FRACTION, cache_date_ordered_table, cache_full_table
from timing import FCAUDIT, Timer, create_parser, limit_memory

FINE_GRAINS = ["sku-store-day", "sku-store-week"]
MEMORY_LIMIT_MEGABYTES = 1465  # 1.5 million KiB


def build_jobs(row_count: int) -> list[SalesJob]:
    """Return the jobs to compare with the peers, on about `row_count` rows."""
    gaps_path = cache_date_ordered_table(row_count, MISSING_FRACTION)
    full_path = cache_full_table(row_count)
    return [
        *(SalesJob("date order, gaps", gaps_path, grain) for grain in [*FINE_GRAINS, "sku-week"]),
        *(SalesJob("series order, full", full_path, grain) for grain in FINE_GRAINS),
    ]


def compare_executors(row_count: int, timer: Timer) -> None:
    """Print the times from `timer` for `row_count` rows on each executor."""
    print(f"\nRuns: {timer.run_count}.")
    print_header("Job", "Seconds", "Relative to one process", "Largest process, MB")
    for grain in FINE_GRAINS:
        command = [FCAUDIT, "score", "--grain", grain]
        full_command = [*command, cache_full_table(row_count)]
        measurements = timer.measure_commands(
            {
                "one process": full_command,
                "a tenth of the rows": [*command, cache_full_table(row_count // 10)],
                "`--cluster local`": [*full_command, "--cluster", "local"],
                "under `ulimit -d` of 1.5 GB": limit_memory(full_command, MEMORY_LIMIT_MEGABYTES),
            }
        )
        for name, measurement in measurements.items():
            print_relative_row(f"{grain}, {name}", measurement, measurements["one process"])


def main() -> None:
    """Print the tables for the options in `sys.argv`."""
    parser = create_parser(__doc__, default_rows=100_000_000)
    parser.add_argument(
        "--peers", nargs="*", choices=SALES_PEERS, default=["scan", "duckdb"], help="peers to time"
    )
    options = parser.parse_args()
    timer = Timer(run_count=options.runs, timeout_seconds=options.timeout)
    jobs = build_jobs(options.rows)
    print_preamble(f"Large tables, {options.rows:,} rows", timer)
    compare_sales_jobs(jobs, options.peers, timer)
    compare_executors(options.rows, Timer(run_count=1, timeout_seconds=options.timeout))


if __name__ == "__main__":
    main()
