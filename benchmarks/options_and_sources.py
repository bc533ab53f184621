"""Time each command, option, layout, source and shape relative to the plain audit."""

import json
import math
import shlex
import subprocess
import sys
from collections.abc import Callable
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path

import duckdb
import polars as pl
from adbc_driver_sqlite import dbapi
from columns import ID_COLUMNS, MODELS
from reporting import (
    format_memory,
    format_seconds,
    print_header,
    print_preamble,
    print_relative_row,
    print_row,
)
from sales_data import (
    DAY_COUNT,
    START_DAY,
    Transform,
    cache_full_table,
    cache_variant,
    generate_sales,
    get_sku_range,
    shuffle_rows,
)
from storage import EXAMPLE_PATH, cache_path, cache_table, create_rng, create_temporary_directory
from timing import FCAUDIT, Command, Timer, create_parser, matches_keywords

# A job is the argument list of fcaudit. A callable stands for an input file and returns its path,
# so that only the inputs of the selected jobs are generated.
type LazyPath = Callable[[], Path]
type Jobs = dict[str, list[str | Path | LazyPath]]

KEY_COLUMNS = [*ID_COLUMNS, "date"]
DAY_INDEX = pl.col("date").to_physical() - START_DAY
SECONDS_PER_DAY = 86_400
M5_SERIES_PER_ROW = 30_490 / 10_000_000
SCORE_OPTIONS = [
    "--weight price",
    "--under-cost 4 --over-cost 1",
    "--min-actual 2",
    "--average series",
    "--by category",
    "--by period",
    "--by demand_class",
    "--where 'store!=Shop 1'",
    "--by category,week",
    "--by store,period",
    "--benchmark naive --lag 1",
    "--benchmark seasonal-naive --season 7 --lag 1",
    "--stages biased_model,noisy_model,base_model",
    "--rank-by rmse",
    "--scale scored",
    "--metric mdape",
    "--metric all",
    "--top 100",
    "--bands units:1,10",
    "--grain sku-week --grain category-month --grain sku-store-day",
]
OUTPUT_OPTIONS = [
    ("--output", "report.json"),
    ("--output", "report.html"),
    ("--output", "report.xlsx"),
    ("--output", "metrics.prom"),
    ("--details", "series.parquet"),
    ("--points", "points.parquet"),
    ("--points", "points.csv"),
]


def defer_variant(
    row_count: int, name: str, transform: Transform | None = None, **write_options: object
) -> LazyPath:
    """Return a callable that calls `cache_variant` with the same arguments."""
    return partial(cache_variant, name, row_count, transform, **write_options)


def build_option_jobs(row_count: int, output_directory: Path) -> Jobs:
    """Return a job per command and option, on `row_count` rows, writing to `output_directory`."""

    def generate_history() -> pl.DataFrame:
        return generate_sales(get_sku_range(row_count), start_day=START_DAY - DAY_COUNT).drop(
            MODELS
        )

    def add_stock_columns(table: pl.DataFrame) -> pl.DataFrame:
        is_stockout = (pl.col("actual") == 0) & (DAY_INDEX % 5 == 0)
        return table.with_columns(oos=is_stockout, on_hand=DAY_INDEX % 9)

    def add_quantiles(table: pl.DataFrame) -> pl.DataFrame:
        return table.with_columns(
            (pl.col("base_model") * (0.5 + percent / 100)).alias(f"base_model_q{percent}")
            for percent in (10, 50, 90)
        )

    sales = cache_full_table(row_count)
    history = partial(cache_table, f"{row_count}-history.parquet", generate_history)
    stock = defer_variant(row_count, "stock.parquet", add_stock_columns)
    jobs: Jobs = {f"`{text}`": ["score", sales, *shlex.split(text)] for text in SCORE_OPTIONS}
    for option, name in OUTPUT_OPTIONS:
        jobs[f"`{option} {name}`"] = ["score", sales, option, output_directory / name]
    return jobs | {
        "`--history` of equal length": ["score", sales, "--history", history],
        "`--history --season 7`": ["score", sales, "--history", history, "--season", "7"],
        "`--stockout`": ["score", stock, "--stockout", "oos"],
        "`--on-hand`": ["score", stock, "--on-hand", "on_hand"],
        "Three quantiles": ["score", defer_variant(row_count, "quantiles.parquet", add_quantiles)],
        "`gate`": ["gate", sales, "--check", "wape<=900%", "--check", "wape[band=A]<=900%"],
        "`incentive`": ["incentive", sales],
        "`review`": [
            *("review", sales, "--candidate", "base_model"),
            *("--grain", "sku-month", "--by", "category"),
        ],
        "`explain`": ["explain", sales, "--grain", "sku-month", "--by", "category"],
        "`inspect`": ["inspect", sales],
    }


def build_layout_jobs(row_count: int) -> Jobs:
    """Return a job for each layout of a table with `row_count` rows."""

    def unpivot_models(table: pl.DataFrame) -> pl.DataFrame:
        return table.unpivot(MODELS, index=[*KEY_COLUMNS, "actual"], variable_name="model")

    def interleave_models(table: pl.DataFrame) -> pl.DataFrame:
        return unpivot_models(table).sort(KEY_COLUMNS)

    def select_actuals(table: pl.DataFrame) -> pl.DataFrame:
        return table.select(*KEY_COLUMNS, "actual")

    def pivot_dates(column: str, table: pl.DataFrame) -> pl.DataFrame:
        return table.pivot("date", index=ID_COLUMNS, values=column)

    def remove_forecasts(table: pl.DataFrame) -> pl.DataFrame:
        return table.with_columns(pl.when(DAY_INDEX % 50 != 7).then("noisy_model"))

    defer = partial(defer_variant, row_count)
    forecasts = defer("forecasts.parquet", lambda table: table.select(*KEY_COLUMNS, *MODELS))
    actuals = defer("actuals.parquet", select_actuals)
    sorted_actuals = defer(
        "by-date-actuals.parquet", lambda table: select_actuals(table).sort("date")
    )
    wide_forecasts = defer("wide-forecasts.parquet", partial(pivot_dates, "base_model"))
    wide_actuals = defer("wide-actuals.parquet", partial(pivot_dates, "actual"))
    return {
        "Long: three times the rows": ["score", defer("long.parquet", unpivot_models)],
        "Long, models interleaved": ["score", defer("interleaved.parquet", interleave_models)],
        "Two files": ["score", forecasts, "--actuals-from", actuals],
        "Two files, in different orders": ["score", forecasts, "--actuals-from", sorted_actuals],
        "Two files, periods as columns": ["score", wide_forecasts, "--actuals-from", wide_actuals],
        "2% of one model missing": ["score", defer("nulls.parquet", remove_forecasts)],
        "Shuffled rows": ["score", defer("shuffled.parquet", shuffle_rows)],
    }


def build_source_jobs(row_count: int) -> Jobs:
    """Return a job for each file format and embedded database, on up to `row_count` rows."""

    def write_small_files(table: pl.DataFrame, directory: Path) -> None:
        directory.mkdir()
        for index, partition in enumerate(table.iter_slices(math.ceil(table.height / 1000))):
            partition.write_parquet(directory / f"{index:04}.parquet")

    def write_duckdb(table: pl.DataFrame, path: Path) -> None:
        with duckdb.connect(path) as connection:
            connection.from_arrow(table.to_arrow()).create("sales")

    def write_sqlite(table: pl.DataFrame, path: Path) -> None:
        with dbapi.connect(str(path)) as connection, connection.cursor() as cursor:
            cursor.adbc_ingest("sales", table.head(row_count // 10).to_arrow())
            connection.commit()

    def defer_export(name: str, write: Callable[[pl.DataFrame, Path], object]) -> LazyPath:
        def export_table(path: Path) -> None:
            write(pl.read_parquet(cache_full_table(row_count)), path)

        return partial(cache_path, f"{row_count}-{name}", export_table)

    defer = partial(defer_variant, row_count)
    sources = {
        "1,000 files": defer_export("files", write_small_files),
        "Arrow": defer("full.arrow"),
        "Delta": defer_export("delta", pl.DataFrame.write_delta),
        "DuckDB": defer_export("full.duckdb", write_duckdb),
        "SQLite, a tenth of the rows": defer_export("head.db", write_sqlite),
        "CSV": defer("full.csv"),
        "CSV with decimal commas": defer("comma.csv", separator=";", decimal_comma=True),
        "JSON Lines, a tenth of the rows": defer(
            "head.jsonl", lambda table: table.head(row_count // 10)
        ),
        "xlsx, a fiftieth of the rows": defer(
            "head.xlsx", lambda table: table.head(row_count // 50)
        ),
    }
    return {name: ["score", source] for name, source in sources.items()}


def build_shape_jobs(row_count: int) -> Jobs:
    """Return jobs with unusual counts of series, periods, models or lags, sized by `row_count`."""

    def generate_short_series() -> pl.DataFrame:
        return generate_sales(range(row_count // 10), store_count=1, day_count=10)

    def merge_series(table: pl.DataFrame) -> pl.DataFrame:
        timestamp = datetime(2007, 1, 1) + pl.int_range(pl.len()) * pl.lit(timedelta(minutes=1))
        return table.select("actual", *MODELS, timestamp=timestamp)

    def add_models(table: pl.DataFrame) -> pl.DataFrame:
        return table.head(row_count // 5).with_columns(
            (pl.col("noisy_model") * (0.8 + index / 100)).alias(f"model_{index}")
            for index in range(50 - len(MODELS))
        )

    def add_lags(table: pl.DataFrame) -> pl.DataFrame:
        rows = table.head(row_count // 4)
        return pl.concat(
            rows.with_columns(cutoff=pl.col("date") - timedelta(days=lag)) for lag in range(1, 5)
        )

    def defer_m5_table(name: str, days: range) -> LazyPath:
        def build_table() -> pl.DataFrame:
            series_count = max(round(row_count * M5_SERIES_PER_ROW), 1)
            rng = create_rng(days.start)
            ids = [f"ITEM_{index}" for index in range(series_count)]
            sales_by_day = {f"d_{day}": rng.poisson(0.7, series_count) for day in days}
            return pl.DataFrame({"id": ids} | sales_by_day)

        return partial(cache_table, f"{row_count}-{name}", build_table)

    defer = partial(defer_variant, row_count)
    short_series = partial(cache_table, f"{row_count}-short-series.parquet", generate_short_series)
    lags = defer("lags.parquet", add_lags)
    return {
        "M5's shape: 28 days scored, 1,941 day columns of history": [
            *("score", defer_m5_table("m5-forecast.csv", range(1914, 1942))),
            *("--actuals-from", defer_m5_table("m5-sales.csv", range(1, 1942))),
        ],
        "Series of ten days each": ["score", short_series],
        "One series": ["score", defer("one-series.parquet", merge_series)],
        "50 models, a fifth of the rows": ["score", defer("50-models.parquet", add_models)],
        "Four lags": ["score", lags],
        "Four lags, `--by lag,category`": ["score", lags, "--by", "lag,category"],
        "Four lags, `--lead-time`": ["score", lags, "--lead-time", "3", "--service-level", "95%"],
    }


def measure_jobs(jobs: Jobs, reference_command: Command, timer: Timer) -> None:
    """Print a row for each of `jobs`, which `timer` alternates with `reference_command`."""
    for name, lazy_arguments in jobs.items():
        arguments = [argument() if callable(argument) else argument for argument in lazy_arguments]
        measurements = timer.measure_commands(
            {"reference": reference_command, "job": [FCAUDIT, *arguments]}
        )
        print_relative_row(name, measurements["job"], measurements["reference"])


def measure_trend(output_directory: Path, timer: Timer) -> None:
    """Print the time from `timer` for `trend` on 1,000 reports, written to `output_directory`."""
    report = json.loads(
        subprocess.check_output([FCAUDIT, "score", EXAMPLE_PATH, "--format", "json"])
    )
    report_directory = output_directory / "reports"
    report_directory.mkdir()
    for index in range(1000):
        # Each report needs a distinct span.
        report["span"]["end"] += SECONDS_PER_DAY
        (report_directory / f"{index}.json").write_text(json.dumps(report, indent=2))
    measurement = timer.measure_commands({"trend": [FCAUDIT, "trend", report_directory]})["trend"]
    print_row("`trend`, 1,000 reports", format_seconds(measurement), "", format_memory(measurement))


def main() -> None:
    """Print the table for the options in `sys.argv`."""
    parser = create_parser(__doc__, default_rows=10_000_000)
    parser.add_argument("keywords", nargs="*", help="run only the jobs whose names contain one")
    options = parser.parse_args()
    timer = Timer(run_count=options.runs, timeout_seconds=options.timeout)
    sales_path = cache_full_table(options.rows)
    print_preamble(f"Options and sources, {options.rows:,} rows at the table's grain", timer)
    print_header("Job", "Seconds", "Relative to the plain audit", "Peak MB")
    with create_temporary_directory() as output_directory:
        jobs = (
            build_option_jobs(options.rows, Path(output_directory))
            | build_layout_jobs(options.rows)
            | build_source_jobs(options.rows)
            | build_shape_jobs(options.rows)
        )
        jobs = {name: job for name, job in jobs.items() if matches_keywords(name, options.keywords)}
        measure_jobs(jobs, [FCAUDIT, "score", sales_path], timer)
        if matches_keywords("api", options.keywords):
            script_path = Path(__file__).with_name("python_api.py")
            subprocess.run([sys.executable, script_path, sales_path, str(options.runs)], check=True)
        if matches_keywords("trend", options.keywords):
            measure_trend(Path(output_directory), timer)


if __name__ == "__main__":
    main()
