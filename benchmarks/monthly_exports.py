"""Time `score` and `review` from a directory of monthly exports to JSON, xlsx and HTML.

Each export has key figures in rows, months as columns and quarterly subtotals, and its origin is
only in the file name. The actuals are daily shipments in one CSV file.
"""

from itertools import product
from pathlib import Path

from columns import STAGES
from planning_data import VALUES_PER_PRODUCT, cache_exports
from reporting import format_memory, format_seconds, print_header, print_preamble, print_row
from storage import create_temporary_directory
from timing import FCAUDIT, Command, Timer, create_parser, parse_count

INPUT_FORMATS = ["csv", "xlsx"]
OUTPUT_FORMATS = ["json", "xlsx", "html"]
SUBCOMMAND_OPTIONS = {"score": [], "review": ["--lags", "1,3"]}


def build_command(subcommand: str, input_directory: Path, output_path: Path) -> Command:
    """Return the command that runs `subcommand` on `input_directory` and writes `output_path`."""
    return [
        *(FCAUDIT, subcommand, input_directory / "exports"),
        *("--actuals-from", input_directory / "shipments.csv"),
        *("--attributes", input_directory / "products.csv"),
        *("--stages", ",".join(STAGES)),
        *("--by", "Business Unit"),
        *SUBCOMMAND_OPTIONS[subcommand],
        *("--output", output_path),
    ]


def measure_outputs(subcommand: str, input_directory: Path, timer: Timer) -> list[str]:
    """Return a cell per output format, from `timer` running `subcommand` on `input_directory`."""
    with create_temporary_directory() as output_directory:
        commands = {
            suffix: build_command(
                subcommand, input_directory, Path(output_directory, f"report.{suffix}")
            )
            for suffix in OUTPUT_FORMATS
        }
        measurements = timer.measure_commands(commands)
    return [
        f"{format_seconds(measurement)} ({format_memory(measurement)} MB)"
        for measurement in measurements.values()
    ]


def main() -> None:
    """Print the table for the options in `sys.argv`."""
    parser = create_parser(__doc__)
    parser.add_argument(
        "--values",
        type=parse_count,
        nargs="+",
        default=[200_000, 2_000_000],
        help="approximate counts of forecast cells in all exports, including empty overrides",
    )
    options = parser.parse_args()
    timer = Timer(run_count=options.runs, timeout_seconds=options.timeout)
    print_preamble("Monthly exports", timer)
    print_header("Job", "Values", *(f"To {suffix}" for suffix in OUTPUT_FORMATS))
    for value_count, input_format in product(options.values, INPUT_FORMATS):
        product_count = max(round(value_count / VALUES_PER_PRODUCT), 1)
        input_directory = cache_exports(product_count, input_format)
        for subcommand in SUBCOMMAND_OPTIONS:
            print_row(
                f"`{subcommand}` from {input_format}",
                f"{product_count * VALUES_PER_PRODUCT:,}",
                *measure_outputs(subcommand, input_directory, timer),
            )


if __name__ == "__main__":
    main()
