"""Time `score` and `review` on monthly snapshots joined to their actuals and a product table."""

from pathlib import Path

from columns import COMPLETE_STAGES, PLANNING_ID_COLUMNS, STAGES
from comparison import RATIO_LEGEND, build_peer_command, validate_peer_scores
from planning_data import ROWS_PER_PRODUCT, cache_snapshots
from reporting import (
    format_comparison,
    format_memory,
    format_seconds,
    print_header,
    print_preamble,
    print_row,
)
from timing import Command, Timer, add_baseline_option, build_fcaudit_commands, create_parser

GRAIN = "-".join([*PLANNING_ID_COLUMNS, "month"])


def build_jobs(directory: Path, baseline: str | None) -> dict[str, dict[str, Command]]:
    """Return the commands of each job on `directory`, including those of `baseline`, if given."""
    common_arguments = [
        directory / "forecasts.parquet",
        *("--actuals-from", directory / "actuals.parquet"),
        *("--attributes", directory / "products.csv"),
        *("--by", "Business Unit"),
        *("--format", "json"),
    ]
    score_options = [f"--forecast={stage}" for stage in COMPLETE_STAGES]
    score_commands = build_fcaudit_commands(["score", *common_arguments, *score_options], baseline)
    score_commands["duckdb"] = build_peer_command("duckdb_snapshots", directory, GRAIN)
    review_options = ["--stages", ",".join(STAGES), "--lags", "1,3", "--lead-time", "2"]
    review_commands = build_fcaudit_commands(
        ["review", *common_arguments, *review_options], baseline
    )
    return {"score": score_commands, "review": review_commands}


def main() -> None:
    """Print the table for the options in `sys.argv`."""
    parser = create_parser(__doc__, default_rows=15_500 * ROWS_PER_PRODUCT)
    add_baseline_option(parser)
    options = parser.parse_args()
    timer = Timer(run_count=options.runs, timeout_seconds=options.timeout)
    product_count = max(round(options.rows / ROWS_PER_PRODUCT), 1)
    jobs = build_jobs(cache_snapshots(product_count), options.baseline)
    # fcaudit scales MASE by the actuals before the first snapshot, and the query by all actuals
    # up to each snapshot.
    validate_peer_scores(
        jobs["score"]["fcaudit"], jobs["score"]["duckdb"], ignored_metrics=["mase"]
    )

    row_count = product_count * ROWS_PER_PRODUCT
    print_preamble(f"Snapshots, {row_count:,} rows of {product_count:,} products", timer)
    print(RATIO_LEGEND)
    print("`score` has three models. `review` has four stages, two lags and a lead time.")
    print_header("Job", "Seconds", "Peak MB")
    for job_name, commands in jobs.items():
        measurements = timer.measure_commands(commands)
        reference = measurements.pop("fcaudit")
        print_row(f"`{job_name}`, fcaudit", format_seconds(reference), format_memory(reference))
        for name, measurement in measurements.items():
            comparison = format_comparison(measurement, reference)
            print_row(f"`{job_name}`, {name}", comparison, format_memory(measurement))


if __name__ == "__main__":
    main()
