"""Collecting a lazy frame as one frame for each value of a code column."""

import polars as pl

from fcaudit.engine import planner


def collect_by_code(rows: pl.LazyFrame, column: str, code_count: int) -> dict[int, pl.DataFrame]:
    """Return the rows of each code that occurs in `column`, whose values are below `code_count`."""
    if not planner.should_split_with_filters(code_count):
        groups = rows.collect().partition_by(column, as_dict=True, include_key=False)
        return {code: group for (code,), group in groups.items()}
    # All filters share one scan, so the rows are never in memory twice.
    scan = rows.cache()
    frames = pl.collect_all(
        [scan.filter(pl.col(column) == code).drop(column) for code in range(code_count)],
        optimizations=pl.QueryOptFlags(predicate_pushdown=False),
    )
    return {code: frame for code, frame in enumerate(frames) if frame.height}
