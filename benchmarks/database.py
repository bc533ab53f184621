"""Time an audit from PostgreSQL beside a fetch of the same rows by the driver alone.

Creates the table fcaudit_bench in the database, and drops it afterwards.
"""

import sys

import pyarrow.parquet as pq
from adbc_driver_postgresql import dbapi
from reporting import print_header, print_preamble, print_relative_row
from sales_data import cache_full_table
from timing import FCAUDIT, Timer, create_parser

TABLE_NAME = "fcaudit_bench"
FETCH_SCRIPT = f"""
import sys
from adbc_driver_postgresql import dbapi
with dbapi.connect(sys.argv[1]) as connection, connection.cursor() as cursor:
    cursor.execute("SELECT * FROM {TABLE_NAME}").fetch_arrow_table()
"""


def main() -> None:
    """Print the table for the options in `sys.argv`."""
    parser = create_parser(__doc__, default_rows=10_000_000)
    parser.add_argument("url", help="such as postgresql://user@localhost/database")
    options = parser.parse_args()
    timer = Timer(run_count=options.runs, timeout_seconds=options.timeout)
    commands = {
        "The driver alone": [sys.executable, "-c", FETCH_SCRIPT, options.url],
        "fcaudit": [FCAUDIT, "score", f"{options.url}#{TABLE_NAME}"],
    }
    with dbapi.connect(options.url, autocommit=True) as connection, connection.cursor() as cursor:
        cursor.adbc_ingest(TABLE_NAME, pq.read_table(cache_full_table(options.rows)))
        try:
            cursor.execute(f"VACUUM ANALYZE {TABLE_NAME}")
            measurements = timer.measure_commands(commands)
        finally:
            cursor.execute(f"DROP TABLE {TABLE_NAME}")
    print_preamble(f"PostgreSQL, {options.rows:,} rows", timer)
    print_header("Job", "Seconds", "Relative to the driver", "Peak MB")
    for name, measurement in measurements.items():
        print_relative_row(name, measurement, measurements["The driver alone"])


if __name__ == "__main__":
    main()
