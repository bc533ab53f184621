"""Print table rows with the time of `fcaudit.score` by input type: python python_api.py PATH RUNS.

Each time is the minimum of RUNS + 1 calls, because the first call includes the lazy imports.
"""

import sys
import timeit
from functools import partial

import polars as pl
from reporting import print_row

import fcaudit


def main() -> None:
    """Print the rows for the Parquet file and the run count in `sys.argv`."""
    path, run_count = sys.argv[1], int(sys.argv[2])
    frame = pl.read_parquet(path)
    inputs = {"path": path, "Polars": frame, "Arrow": frame.to_arrow(), "pandas": frame.to_pandas()}
    for name, data in inputs.items():
        seconds = min(timeit.repeat(partial(fcaudit.score, data), number=1, repeat=run_count + 1))
        print_row(f"`fcaudit.score`, {name}", f"{seconds:.2f}", "", "")


if __name__ == "__main__":
    main()
