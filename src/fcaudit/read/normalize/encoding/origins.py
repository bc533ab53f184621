"""Encoding of the ORIGIN and LAG columns, from an origin column, a lag column or both."""

from dataclasses import replace

import polars as pl

from fcaudit.base.errors import InputError, OptionChoice, format_quoted_names
from fcaudit.data.columns import LAG, ORIGIN, PERIOD_INDEX
from fcaudit.data.origins import OriginBounds, Origins, gather_by_origin
from fcaudit.data.period_limits import validate_period_span
from fcaudit.data.timeline import (
    MONTHS_PER_PERIOD,
    NUMBERED_PERIOD,
    ParsedPeriods,
    Timeline,
)
from fcaudit.engine import PartitionedFrame, map_values
from fcaudit.read.normalize.encoding.lag_units import (
    FIXED_UNIT_LENGTHS,
    LAG_UNIT_CHOICES,
    build_label_timeline,
    build_unit_timeline,
    convert_periods,
    get_stated_lag_unit,
    is_coarser,
)
from fcaudit.read.normalize.encoding.lags import parse_lags
from fcaudit.read.normalize.encoding.origin_times import encode_origin_times
from fcaudit.read.normalize.loading import LoadedTable


def add_origin_and_lag_columns(
    frame: PartitionedFrame,
    table: LoadedTable,
    timeline: Timeline | None,
    parsed_origins: ParsedPeriods | None,
) -> tuple[PartitionedFrame, Origins | None]:
    """Return `frame` with ORIGIN and LAG, and the origins, if `table` has origins or lags.

    `frame` has the PERIOD_INDEX of `timeline`. Raises InputError for invalid origins or lags, and
    for an option that cannot apply to them.
    """
    unit = get_stated_lag_unit(table)
    has_dates = timeline is not None and timeline.period != NUMBERED_PERIOD
    if table.purpose == "forecasts" and table.settings.lag_unit:
        _validate_lag_unit_applies(table, has_dates=has_dates)
    unit_timeline = None
    if unit and timeline and has_dates and not timeline.period_indices.is_empty():
        unit_timeline = build_unit_timeline(unit, table.settings.week_start)
    lags = pl.Series(dtype=pl.Int64)
    if table.roles.lag:
        lags = parse_lags(table, table.roles.lag, unit_timeline or timeline)
        lag = table.map_distinct_values(table.roles.lag.internal_name, lags)
        frame = frame.with_columns(lag.alias(LAG))
    if timeline and parsed_origins and table.roles.origin:
        frame, origins = _encode_origin_column(
            frame, table, timeline, parsed_origins, unit_timeline
        )
    elif table.roles.lag:
        frame, origins = _derive_origins(frame, table, timeline, lags, unit_timeline)
    else:
        return frame, None
    return frame, origins


def _validate_lag_unit_applies(table: LoadedTable, *, has_dates: bool) -> None:
    if not has_dates:
        raise InputError(
            f"--lag-unit needs periods that are dates, and {table.name} has none.",
            "Drop --lag-unit, or name a column of dates with --date.",
        )
    if not (table.roles.origin or table.roles.lag):
        raise InputError(
            f"--lag-unit needs origins or lags, and {table.name} has neither.",
            "Drop --lag-unit, or name their column with --origin or --lag.",
        )


def _get_unit_name(unit_timeline: Timeline) -> str:
    return "minute" if unit_timeline.period == "time" else unit_timeline.period


def _has_same_unit(timeline: Timeline, other_timeline: Timeline) -> bool:
    return timeline.days_per_period == other_timeline.days_per_period


def _encode_origin_column(
    frame: PartitionedFrame,
    table: LoadedTable,
    timeline: Timeline,
    parsed_origins: ParsedPeriods,
    unit_timeline: Timeline | None,
) -> tuple[PartitionedFrame, Origins]:
    """Add ORIGIN, and compute LAG from it or else verify the LAG of `frame` against it."""
    assert table.roles.origin is not None
    _validate_origin_format(table, timeline, parsed_origins)
    native_origins, codes, times = encode_origin_times(timeline, parsed_origins)
    origin_code = table.map_distinct_values(table.roles.origin.internal_name, codes)
    frame = frame.with_columns(origin_code.alias(ORIGIN))
    label_timeline = build_label_timeline(parsed_origins)

    def count_lags_in(lag_timeline: Timeline | None) -> tuple[Origins, pl.Expr]:
        if lag_timeline is None or _has_same_unit(lag_timeline, timeline):
            return native_origins, native_origins.periods_ahead
        if label_timeline and _has_same_unit(label_timeline, lag_timeline):
            lag_timeline = label_timeline  # It has the labels' own weekday or fiscal year.
        cycles = lag_timeline.get_period_indices(ParsedPeriods(times))
        origins = replace(
            native_origins, period_indices=cycles, lag_unit=_get_unit_name(lag_timeline)
        )
        return origins, _convert_period_column(timeline, lag_timeline) - gather_by_origin(cycles)

    lag_timeline = unit_timeline
    if label_timeline and unit_timeline is None and is_coarser(label_timeline, timeline):
        lag_timeline = label_timeline
    origins, dated_lag = count_lags_in(lag_timeline)
    if table.roles.lag is None:
        if label_timeline and unit_timeline and is_coarser(label_timeline, unit_timeline):
            raise InputError(
                f"--lag-unit {unit_timeline.period} is finer than the origins of {table.name}, "
                f"which are {label_timeline.period}s.",
                "Drop --lag-unit, or give each origin as a date.",
            )
        return frame.with_columns(dated_lag.alias(LAG)), origins
    _validate_constant_lag(table, origins)
    if table.purpose != "forecasts" or _has_constant_offset(frame, origins, dated_lag):
        return frame, origins
    if table.settings.lag:
        # Without a stated unit, a column that does not count cycles counts the table's periods.
        return frame, replace(
            origins if unit_timeline else native_origins, has_consistent_lags=False
        )
    matching_units = []
    if timeline.period != NUMBERED_PERIOD and unit_timeline is None:
        for unit in LAG_UNIT_CHOICES:
            candidate = build_unit_timeline(unit, table.settings.week_start)
            if _has_constant_offset(frame, *count_lags_in(candidate)):
                matching_units.append(unit)
    raise _build_contradiction_error(frame, table, timeline, origins, dated_lag, matching_units)


def _convert_period_column(timeline: Timeline, unit_timeline: Timeline) -> pl.Expr:
    indices = convert_periods(timeline, timeline.period_indices, unit_timeline)
    return timeline.map_period_indices(pl.col(PERIOD_INDEX), indices)


def _build_lag_offset(origins: Origins, dated_lag: pl.Expr) -> pl.Expr:
    """Return LAG minus `dated_lag`, or null up to the origin, where rows are often history."""
    return pl.when(origins.periods_ahead > 0).then(pl.col(LAG) - dated_lag)


def _has_constant_offset(frame: PartitionedFrame, origins: Origins, dated_lag: pl.Expr) -> bool:
    offset = _build_lag_offset(origins, dated_lag)
    bounds = frame.select(low=offset, high=offset).summarize([], {"low": "min", "high": "max"})
    min_offset, max_offset = bounds.row(0)
    return bool(min_offset == max_offset)


def _build_contradiction_error(
    frame: PartitionedFrame,
    table: LoadedTable,
    timeline: Timeline,
    origins: Origins,
    dated_lag: pl.Expr,
    matching_units: list[str],
) -> InputError:
    """Return the error for an inferred lag column, with two rows whose offsets differ."""
    assert table.roles.lag is not None
    column_name = table.roles.lag.name
    pairs = (
        frame.select(
            ORIGIN, PERIOD_INDEX, LAG, dated=dated_lag, offset=_build_lag_offset(origins, dated_lag)
        )
        .filter(pl.col("offset").is_not_null())
        .summarize([ORIGIN, PERIOD_INDEX, LAG], {"dated": "min", "offset": "min"})
        .sort(ORIGIN, PERIOD_INDEX, LAG)
    )
    examples = [
        f"{row[LAG]} from {origins.labels[row[ORIGIN]]} to "
        f"{timeline.format_period(row[PERIOD_INDEX])}, where the dates give {row['dated']}"
        for row in pairs.filter(pl.col("offset").is_first_distinct()).head(2).to_dicts()
    ]
    hint = f"Correct or delete the column, or give --lag '{column_name}' to use it as it is."
    choices: list[OptionChoice] = [{"lag": column_name}]
    for column in table.columns:  # The lags may count from another date than the inferred origin.
        if column.value_type == "dates" and column not in table.roles.dimensions:
            choices.append({"origin": column.name})
    if matching_units:
        hint = f"It counts {matching_units[0]}s, so give --lag-unit {matching_units[0]}."
        choices = [{"lag_unit": matching_units[0]}]
    return InputError(
        f"{table.name}: the lag column '{column_name}' contradicts the dates. "
        f"It has {', and '.join(examples)}.",
        hint,
        choices,
    )


def _validate_origin_format(table: LoadedTable, timeline: Timeline, origins: ParsedPeriods) -> None:
    """Raise InputError if exactly one of `timeline` and `origins` has numbered periods."""
    has_numbered_periods = timeline.period == NUMBERED_PERIOD
    if not origins.local_times.count() or origins.is_numbered == has_numbered_periods:
        return
    columns = filter(None, [*table.roles.date, table.roles.origin])
    location = f"{table.name}, columns {format_quoted_names(column.name for column in columns)}"
    if timeline.fiscal or origins.fiscal:
        problem = f"{location}: only one of the period and the origin is a fiscal label."
        if table.settings.calendar is not None:
            raise InputError(problem, "Write both as labels of the --calendar table.")
        raise InputError(
            problem,
            "Write both the same way, or give --fiscal-year-start.",
            [{"fiscal_year_start": month} for month in ("january", "april", "july", "october")],
        )
    raise InputError(
        f"{location}: one of the period and the origin is a date, and the other a number.",
        "Write both the same way, or name the right columns with --date and --origin.",
    )


def _validate_constant_lag(table: LoadedTable, origins: Origins) -> None:
    """Raise InputError if --lag is a constant, but the periods and origins determine the lags."""
    column = table.roles.lag
    if column and column.name == "lag as given" and table.roles.date and len(origins.labels) > 1:
        lag = column.distinct_values[0]
        raise InputError(
            f"--lag {lag} is for every row, but {table.name} has several origins, "
            "which give the lags.",
            f"Drop it, or keep one lag with --where lag={lag}.",
        )


def _derive_origins(
    frame: PartitionedFrame,
    table: LoadedTable,
    timeline: Timeline | None,
    lags: pl.Series,
    unit_timeline: Timeline | None,
) -> tuple[PartitionedFrame, Origins]:
    """Add ORIGIN as the period minus LAG, which counts the periods of `unit_timeline`, if given."""
    if timeline is None or unit_timeline is None or _has_same_unit(unit_timeline, timeline):
        origins, code = _derive_origin_range(table.name, timeline, lags, periods_per_lag=1)
        return frame.with_columns(code.alias(ORIGIN)), origins
    unit = _get_unit_name(unit_timeline)
    has_fixed_lengths = unit in FIXED_UNIT_LENGTHS and timeline.period not in MONTHS_PER_PERIOD
    if has_fixed_lengths and unit_timeline.stride % timeline.stride == 0:
        periods_per_lag = unit_timeline.stride // timeline.stride
        origins, code = _derive_origin_range(table.name, timeline, lags, periods_per_lag)
        return frame.with_columns(code.alias(ORIGIN)), replace(origins, lag_unit=unit)
    cycle = _convert_period_column(timeline, unit_timeline) - pl.col(LAG)
    cycle_counts = frame.select(cycle=cycle).summarize(["cycle"], {"row_count": "len"})
    cycles = cycle_counts["cycle"].drop_nulls().sort()
    is_cycle_label = unit in MONTHS_PER_PERIOD and is_coarser(unit_timeline, timeline)
    parsed_origins = ParsedPeriods(
        unit_timeline.get_start_times(cycles), explicit_period=unit if is_cycle_label else None
    )
    origins, codes, _ = encode_origin_times(timeline, parsed_origins)
    origins = replace(origins, period_indices=cycles, lag_unit=unit, is_nullable=lags.has_nulls())
    code = map_values(cycle, cycles, codes).fill_null(len(cycles))
    return frame.with_columns(code.alias(ORIGIN)), origins


def _derive_origin_range(
    table_name: str, timeline: Timeline | None, lags: pl.Series, periods_per_lag: int
) -> tuple[Origins, pl.Expr]:
    """Return the range of origins that `timeline` and `lags` allow, and each row's origin code."""
    sorted_lags = (lags.drop_nulls() * periods_per_lag).sort().to_list() or [0]
    first_origin, last_origin = -sorted_lags[-1], -sorted_lags[0]
    if timeline and timeline.period_indices.is_empty():
        timeline = None
    if timeline:
        first_origin += timeline.first_index
        last_origin += timeline.last_index
        validate_period_span(timeline, table_name, "The lag column", last_origin - first_origin + 1)
    period_indices = pl.int_range(first_origin, last_origin + 1, eager=True)
    if timeline:
        origin_labels = timeline.format_period_labels(timeline.period, period_indices)
    else:
        origin_labels = period_indices.cast(pl.String)
    origins = Origins(
        period_indices=period_indices,
        cutoff_periods=period_indices,
        labels=origin_labels,
        bounds=OriginBounds.from_periods(period_indices),
        is_nullable=lags.has_nulls(),
    )
    origin_code = pl.col(PERIOD_INDEX) - pl.col(LAG) * periods_per_lag - first_origin
    return origins, origin_code.fill_null(len(period_indices))
