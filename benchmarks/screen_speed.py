"""Time `screen` beside `score`, on two years of weekly sales and a forecast of one quarter."""

from datetime import date
from pathlib import Path

import numpy as np
import polars as pl
from reporting import format_memory, format_seconds, print_header, print_preamble, print_row
from storage import cache_path, create_rng, write_table
from timing import FCAUDIT, Command, Timer, create_parser

PAST_WEEK_COUNT, FUTURE_WEEK_COUNT = 104, 13
FIRST_WEEK = date(2024, 1, 1)


def write_tables(directory: Path, series_count: int) -> None:
    """Write the same `series_count` series to `directory`, in each form that a job reads."""
    rng, week_count = create_rng(series_count), PAST_WEEK_COUNT + FUTURE_WEEK_COUNT
    levels = np.repeat(rng.lognormal(3, 1, series_count), week_count)
    series, week = pl.int_range(pl.len()) // week_count, pl.int_range(pl.len()) % week_count
    table = pl.DataFrame(
        {"actual": rng.poisson(levels), "forecast": levels * rng.lognormal(0, 0.1, len(levels))}
    ).select(
        sku="S" + series.cast(pl.String).str.zfill(7),
        week=pl.lit(FIRST_WEEK) + pl.duration(weeks=week),
        actual=pl.when(week < PAST_WEEK_COUNT).then("actual"),
        forecast=pl.col("forecast").round(1),
    )
    backtest = table.drop_nulls("actual")
    tables = {
        "all": table,
        "backtest": backtest,
        "sales": backtest.drop("forecast"),
        "past forecasts": backtest.drop("actual"),
        "release": table.filter(pl.col("actual").is_null()).drop("actual"),
    }
    directory.mkdir()
    for name, rows in tables.items():
        write_table(rows, directory / f"{name}.parquet")


def build_jobs(directory: Path) -> dict[str, Command]:
    """Return the command of each job on the tables in `directory`."""
    sales = ["--actuals-from", directory / "sales.parquet"]
    arguments = {
        "`screen`, sales in their own file": ["screen", directory / "release.parquet", *sales],
        "`score`, sales in their own file": ["score", directory / "past forecasts.parquet", *sales],
        "`screen`, one table": ["screen", directory / "all.parquet"],
        "`score`, the same table": ["score", directory / "all.parquet"],
        "`score`, without the future rows": ["score", directory / "backtest.parquet"],
    }
    return {name: [FCAUDIT, *words, "--format", "json"] for name, words in arguments.items()}


def main() -> None:
    """Print the table for the options in `sys.argv`."""
    options = create_parser(__doc__, default_rows=100_000 * PAST_WEEK_COUNT).parse_args()
    timer = Timer(run_count=options.runs, timeout_seconds=options.timeout)
    series_count = max(options.rows // PAST_WEEK_COUNT, 1)
    directory = cache_path(f"screen-{series_count}", lambda path: write_tables(path, series_count))
    print_preamble(f"Screening {series_count:,} series", timer)
    print_header("Job", "Seconds", "Peak MB")
    for name, measurement in timer.measure_commands(build_jobs(directory)).items():
        print_row(name, format_seconds(measurement), format_memory(measurement))


if __name__ == "__main__":
    main()
