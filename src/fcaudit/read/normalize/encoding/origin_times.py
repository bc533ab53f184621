"""The position of each origin on a table's timeline, and the last period that is known at it."""

import polars as pl

from fcaudit.data.origins import OriginBounds, Origins
from fcaudit.data.timeline import MICROSECONDS_PER_DAY, MONTHS_PER_PERIOD, ParsedPeriods, Timeline
from fcaudit.read.normalize.encoding.lag_units import (
    build_label_timeline,
    convert_periods,
    is_coarser,
)


def encode_origin_times(
    timeline: Timeline, parsed_origins: ParsedPeriods
) -> tuple[Origins, pl.Series, pl.Series]:
    """Return the sorted distinct origins, the code of each of `parsed_origins`, and their times.

    The origins count the periods of `timeline`. There is one local time for each distinct origin.
    """
    input_origins = pl.DataFrame(
        {"time": parsed_origins.local_times, "period": timeline.get_period_indices(parsed_origins)}
    )
    distinct_origins = input_origins.drop_nulls().unique().sort("period", "time")
    codes = input_origins.join(
        distinct_origins.with_row_index("code"), ["time", "period"], "left", maintain_order="left"
    )["code"]
    local_times, period_indices = distinct_origins["time"], distinct_origins["period"]
    label_timeline = build_label_timeline(parsed_origins)
    if label_timeline and is_coarser(label_timeline, timeline):
        cycles = label_timeline.get_period_indices(ParsedPeriods(local_times))
        period_indices = _find_first_periods(timeline, label_timeline, cycles)
        cutoff_periods = _find_first_periods(timeline, label_timeline, cycles + 1) - 1
        bounds = OriginBounds(period_indices, cutoff_periods)
    else:
        cutoff_periods = _compute_cutoff_periods(timeline, local_times, period_indices)
        bounds = OriginBounds.from_periods(period_indices)
    origins = Origins(
        period_indices=period_indices,
        cutoff_periods=cutoff_periods,
        labels=_format_origin_labels(local_times, parsed_origins),
        bounds=bounds,
        is_nullable=codes.has_nulls(),
    )
    return origins, codes.fill_null(distinct_origins.height).cast(pl.Int64), local_times


def _find_first_periods(
    timeline: Timeline, label_timeline: Timeline, cycles: pl.Series
) -> pl.Series:
    """Return the first period of `timeline` in each of `cycles`, as a grain assigns periods."""
    periods = timeline.get_period_indices(ParsedPeriods(label_timeline.get_start_times(cycles)))
    is_in_previous_cycle = convert_periods(timeline, periods, label_timeline) < cycles
    return periods + is_in_previous_cycle.cast(pl.Int64)


def _compute_cutoff_periods(
    timeline: Timeline, local_times: pl.Series, period_indices: pl.Series
) -> pl.Series:
    """Return the last complete period at each origin, given its time and its period index."""
    if timeline.period not in MONTHS_PER_PERIOD:
        return period_indices
    # An origin on the first or last day of a month stands for the whole month, as the table's
    # dates do. At an origin on any other day, the month is incomplete.
    midnights = local_times // MICROSECONDS_PER_DAY * MICROSECONDS_PER_DAY
    is_first_day = midnights == timeline.get_start_times(period_indices)
    is_last_day = midnights + MICROSECONDS_PER_DAY == timeline.get_start_times(period_indices + 1)
    is_incomplete = ~(is_first_day | is_last_day)
    return period_indices - is_incomplete.cast(pl.Int64)


def _format_origin_labels(local_times: pl.Series, parsed_origins: ParsedPeriods) -> pl.Series:
    if not parsed_origins.is_numbered:
        timestamps = local_times.cast(pl.Datetime("us")).cast(pl.String)
        return timestamps.str.replace(r"( 00:00)?:00\.0+$", "")
    if parsed_origins.fiscal:
        return local_times.replace_strict(parsed_origins.fiscal.labels)
    return local_times.cast(pl.String)
