"""Time `fcaudit score` and its peers on plain tables, after checking that their scores agree."""

import sales_data
from comparison import SalesJob, compare_sales_jobs
from peers import SALES_PEERS
from reporting import print_preamble
from timing import Timer, add_baseline_option, create_parser

GRAINS = ["sku-week", "sku-store-week", "sku-store-day"]
DEFAULT_PEERS = ["duckdb_audit", "duckdb", "utilsforecast"]


def build_gap_jobs(row_count: int) -> list[SalesJob]:
    """Return three row orders by three grains, on `row_count` rows with gaps."""
    return [
        SalesJob(
            f"{row_order} order", sales_data.cache_table_with_gaps(row_count, row_order), grain
        )
        for row_order in sales_data.ROW_ORDERS
        for grain in GRAINS
    ]


def build_full_jobs(row_count: int) -> list[SalesJob]:
    """Return five jobs on `row_count` rows without gaps."""
    path = sales_data.cache_full_table(row_count)
    return [
        *(SalesJob("series order", path, grain) for grain in ["category-month", *GRAINS]),
        SalesJob("date order", sales_data.cache_date_ordered_table(row_count), "sku-store-day"),
    ]


def build_csv_jobs(row_count: int) -> list[SalesJob]:
    """Return one job on a CSV file of `row_count` rows without gaps."""
    return [SalesJob("CSV", sales_data.cache_variant("full.csv", row_count), "sku-week")]


JOB_BUILDERS = {"gaps": build_gap_jobs, "full": build_full_jobs, "csv": build_csv_jobs}


def main() -> None:
    """Print the table for the options in `sys.argv`."""
    parser = create_parser(__doc__, default_rows=10_000_000)
    add_baseline_option(parser)
    parser.add_argument(
        "--peers",
        nargs="*",
        choices=SALES_PEERS,
        default=DEFAULT_PEERS,
        help="duckdb_audit does the same work as fcaudit, and duckdb is the bare query",
    )
    parser.add_argument("--tables", choices=JOB_BUILDERS, default="gaps", help="the set of inputs")
    options = parser.parse_args()
    timer = Timer(run_count=options.runs, timeout_seconds=options.timeout)
    jobs = JOB_BUILDERS[options.tables](options.rows)
    print_preamble(f"Plain tables ({options.tables}), {options.rows:,} rows", timer)
    compare_sales_jobs(jobs, options.peers, timer, options.baseline)


if __name__ == "__main__":
    main()
