"""The limits on operations that create a value for every period between two dates."""

import polars as pl

from fcaudit.base import limits
from fcaudit.base.errors import InputError
from fcaudit.data.timeline import Timeline


def validate_period_span(
    timeline: Timeline, table_name: str, operation: str, value_count: int, series_count: int = 1
) -> None:
    """Raise InputError if `operation` would create `value_count` values, mostly in empty periods.

    `timeline` has the periods that occur in `table_name`, whose series number `series_count`. The
    error names both ends of its longest gap, one of which is usually a typo or a sentinel date.
    """
    periods = timeline.period_indices
    observed_grid_size = series_count * len(periods)
    limit = max(limits.MAX_SPARSE_VALUES, limits.MAX_VALUES_PER_GRID_CELL * observed_grid_size)
    if value_count <= limit or len(periods) < 2:
        return
    gaps = pl.DataFrame({"start": periods[:-1], "end": periods[1:]})
    start, end = gaps.sort(pl.col("end") - pl.col("start")).row(-1)
    raise InputError(
        f"{table_name} has no period between {timeline.format_period(start)} and "
        f"{timeline.format_period(end)}. {operation} would create {value_count:,} values, and the "
        f"limit is {limit:,}.",
        "Correct or remove the rows with the outlying period.",
    )
