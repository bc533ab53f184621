"""Measure schema inference on generated tables whose true reading is known.

Exits with 1 if a table is silently wrong, a run crashes, or a rate is below its minimum.
"""

import argparse
import sys
import tempfile
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from read.schema.table_generator import generate_table
from read.schema.table_outcomes import (
    MIN_RIGHT_RATE_WITH_NAMES,
    MIN_RIGHT_RATE_WITHOUT_OPTIONS,
    Outcome,
    compute_right_rate,
    format_outcome,
    score_table,
)


def print_table(seed: int) -> None:
    """Print the files of `seed`, the options that name its columns, and its true reading."""
    table = generate_table(seed)
    print(table.text)
    if table.actuals_text:
        print(f"File of actuals:\n{table.actuals_text}")
    print(f"Layout: {table.layout}, {table.language}")
    print(f"Decoys: {', '.join(table.decoys) or 'none'}")
    print(f"Named: actual={table.actual!r}, forecast={list(table.forecasts)}")
    print(f"Expected: {table.expected}")


def score_seeds(seeds: range) -> list[Outcome]:
    """Score each table of `seeds` with and without names, and print each run that is not right."""
    outcomes = []
    with tempfile.TemporaryDirectory() as directory:
        for table in map(generate_table, seeds):
            for is_named in (False, True):
                outcome = score_table(table, Path(directory), is_named=is_named)
                outcomes.append(outcome)
                if outcome.status != "right":
                    print(format_outcome(outcome), flush=True)
    return outcomes


def print_rates(outcomes: list[Outcome]) -> bool:
    """Print the rates of `outcomes`, and return whether all of them meet their targets."""
    table_count = len({outcome.table.seed for outcome in outcomes})
    wrong_seeds = {outcome.table.seed for outcome in outcomes if outcome.status == "silently wrong"}
    print(f"\nSilently wrong in either run: {len(wrong_seeds)} of {table_count} tables (target 0)")
    has_passed = not wrong_seeds
    for label, is_named, min_rate in [
        ("with no options", False, MIN_RIGHT_RATE_WITHOUT_OPTIONS),
        ("with the actual and forecasts named", True, MIN_RIGHT_RATE_WITH_NAMES),
    ]:
        rate = compute_right_rate(outcomes, is_named=is_named)
        counts = Counter(outcome.status for outcome in outcomes if outcome.is_named == is_named)
        summary = ", ".join(f"{count} {status}" for status, count in counts.most_common())
        print(f"Right {label}: {rate:.1%} (target {min_rate:.0%}): {summary}")
        if rate < min_rate or counts["crash"]:
            has_passed = False
    return has_passed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("start", type=int, nargs="?", default=0, help="first seed (default: 0)")
    parser.add_argument("stop", type=int, nargs="?", help="exclusive end (default: start + 1000)")
    parser.add_argument("--show", type=int, metavar="SEED", help="print one table and its reading")
    arguments = parser.parse_args()
    if arguments.show is not None:
        print_table(arguments.show)
        return 0
    stop = arguments.start + 1000 if arguments.stop is None else arguments.stop
    if stop <= arguments.start:
        parser.error(f"stop={stop} must be greater than start={arguments.start}")
    has_passed = print_rates(score_seeds(range(arguments.start, stop)))
    return 0 if has_passed else 1


if __name__ == "__main__":
    sys.exit(main())
