"""Detection of a last period whose actuals are still being recorded."""

import math
from collections.abc import Iterator
from dataclasses import replace
from datetime import timedelta
from itertools import tee
from typing import NamedTuple

import polars as pl

from fcaudit.data.columns import (
    ACTUAL,
    ORIGIN,
    OUTSIDE_ACTUALS,
    PARTIAL_PERIOD,
    PERIOD_INDEX,
    ZERO_SALES_PERIOD,
)
from fcaudit.data.tables import DeduplicatedTable, build_composite_key
from fcaudit.data.timeline import INTRADAY_UNITS, MICROSECONDS_PER_DAY, Timeline
from fcaudit.engine import Aggregate, KeyDomain, PartitionedFrame
from fcaudit.read.normalize.zero_sales import (
    HAS_NONZERO_ACTUAL,
)
from fcaudit.report.results import Finding
from fcaudit.settings.settings import Settings
lazy from fcaudit.read.join import as_of

MIN_SERIES_COUNT = 5
MIN_LOW_SERIES_SHARE = 0.8
MAX_LOW_RATIO = 2 / 3  # An actual under this fraction of a reference value is far below it.
# A period with at most this fraction of the usual number of sales has only post-dated rows.
MAX_POST_DATED_SHARE = 0.2
SAMPLE_ROW_COUNTS = (20_000, 200_000)
MIN_CLOSED_STANDARD_ERRORS = 2
RECENT_PERIOD_COUNT = 6
SEASON_LENGTHS = {"day": 7, "week": 52, "month": 12, "quarter": 4}
FORECAST = "lowest forecast"


class OpenPeriod(NamedTuple):
    """An open period of length `unit`, which starts at the table's period `first_index`."""

    first_index: int
    unit: str


def find_open_period(table: DeduplicatedTable, settings: Settings) -> OpenPeriod | None:
    """Return the last period of `table`, or else of its first grain, if it looks unfinished.

    Nearly all series are then far below their forecasts and their past actuals. Later periods may
    have a few post-dated rows. `settings.missing_actual` decides whether a null counts as zero.
    """
    timeline = table.timeline
    if timeline is None or table.series.height < MIN_SERIES_COUNT:
        return None
    if not any(model.point_column for model in table.models):
        return None
    grain_unit = as_of.get_coarser_unit(table, settings.grain[0]) if settings.grain else None
    units = [timeline.period, grain_unit]
    if timeline.period in INTRADAY_UNITS and grain_unit not in (None, *INTRADAY_UNITS):
        units.insert(1, "day")
    # Each unit reads the same samples, which are collected once and only as far as needed.
    for unit, samples in zip(
        dict.fromkeys(units), tee(_iter_samples(table), len(units)), strict=False
    ):
        if unit is not None and unit not in INTRADAY_UNITS:
            first_index = _find_open_unit(table, unit, samples, settings)
            if first_index is not None:
                return OpenPeriod(first_index, unit)
    return None


def _find_open_unit(
    table: DeduplicatedTable, unit: str, samples: Iterator[pl.DataFrame], settings: Settings
) -> int | None:
    """Return the first period index of `table` in its last `unit`, if that looks unfinished."""
    timeline = table.timeline
    assert timeline is not None
    if unit == timeline.period:
        return _find_open_index(table, samples, settings)
    indices = timeline.convert_period_indices(unit, timeline.period_indices, settings.week_start)
    # The rows need no summing, because the rule compares their means.
    unit_timeline = replace(
        timeline, period=unit, period_indices=indices.unique().sort(), fiscal=None
    )
    unit_index = timeline.map_period_indices(pl.col(PERIOD_INDEX), indices)
    frame = table.frame.with_columns(unit_index.alias(PERIOD_INDEX))
    actuals_end = indices.filter(timeline.period_indices <= table.max_actual_period)[-1]
    units = replace(table, frame=frame, timeline=unit_timeline, last_actual_period=actuals_end)
    # Polars scans all rows to find the last of a mapped column, so the samples are mapped instead.
    unit_samples = (rows.with_columns(unit_index.alias(PERIOD_INDEX)) for rows in samples)
    open_index = _find_open_index(units, unit_samples, settings)
    if open_index is None:
        return None
    return int(timeline.period_indices.filter(indices == open_index)[0])


def _find_open_index(
    table: DeduplicatedTable, samples: Iterator[pl.DataFrame], settings: Settings
) -> int | None:
    if table.period_range[0] == table.period_range[1]:
        return None
    if any(_is_closed_in_sample(table, sample, settings) for sample in samples):
        return None
    frame = _select_measures(table, settings)
    for period_index in _list_candidate_periods(frame, table):
        if _are_series_low(frame, table, period_index):
            return period_index
    return None


def _build_actual_expression(table: DeduplicatedTable, settings: Settings) -> pl.Expr:
    """Return the actual of each row of `table`, with nulls filled by `settings.missing_actual`."""
    actual = pl.col(ACTUAL).fill_nan(None)
    if settings.missing_actual != "zero":
        return actual
    return actual.fill_null(pl.when(~table.get_flag(OUTSIDE_ACTUALS)).then(0.0))


def _select_measures(table: DeduplicatedTable, settings: Settings) -> PartitionedFrame:
    """Return the rows of `table` with a packed series key, the actual and FORECAST.

    FORECAST is the lowest positive forecast, because a drop that one model predicted is real.
    """
    forecasts = [pl.col(model.point_column) for model in table.models if model.point_column]
    lowest = pl.min_horizontal(
        pl.when(forecast.is_finite() & (forecast > 0)).then(forecast) for forecast in forecasts
    )
    has_forecast = pl.any_horizontal(forecast.is_finite() for forecast in forecasts)
    return table.frame.select(
        *build_composite_key("series", table.id_keys).pack_codes(),
        PERIOD_INDEX,
        (pl.col(ORIGIN) if table.origins else pl.lit(0, pl.UInt32)).alias(ORIGIN),
        _build_actual_expression(table, settings).alias(ACTUAL),
        pl.when(has_forecast).then(lowest.fill_null(0.0)).alias(FORECAST),
        table.get_flag(PARTIAL_PERIOD).alias(PARTIAL_PERIOD),
    )


def _iter_samples(table: DeduplicatedTable) -> Iterator[pl.DataFrame]:
    """Yield ever more of the first and the last rows of `table`."""
    columns = [PERIOD_INDEX, ORIGIN, ACTUAL, OUTSIDE_ACTUALS, PARTIAL_PERIOD]
    columns += [key.column for key in table.id_keys]
    columns += [model.point_column for model in table.models if model.point_column]
    schema = table.frame.schema
    frame = table.frame.select(name for name in dict.fromkeys(columns) if name in schema)
    for row_count in SAMPLE_ROW_COUNTS:
        yield frame.sample_head(row_count).collect()
        if table.row_count <= row_count:
            return
        yield frame.sample_tail(row_count).collect()


def _is_closed_in_sample(
    table: DeduplicatedTable, sample: pl.DataFrame, settings: Settings
) -> bool:
    """Return whether the `sample` of the rows of `table` shows usual sales in the last period.

    That period must have as many rows as others, and sales that chance would rarely give if it
    were open.
    """
    last_rows = sample.filter(pl.col(PERIOD_INDEX) == table.max_actual_period)
    if last_rows.is_empty():
        return False
    series_columns = build_composite_key("series", table.id_keys).names
    excess = pl.col(ACTUAL) - MAX_LOW_RATIO * pl.col(FORECAST)
    series = (
        _select_measures(replace(table, frame=PartitionedFrame.from_frame(last_rows)), settings)
        .select(*series_columns, excess=excess, row_count=excess.is_not_null())
        .summarize(series_columns, {"excess": "sum", "row_count": "sum"})
    )
    usual_row_count = max(sample[PERIOD_INDEX].unique_counts())
    if series["row_count"].sum() <= MAX_POST_DATED_SHARE * usual_row_count:
        return False
    standard_error = math.sqrt((series["excess"] * series["excess"]).sum())
    return bool(series["excess"].sum() > MIN_CLOSED_STANDARD_ERRORS * standard_error)


def _list_candidate_periods(frame: PartitionedFrame, table: DeduplicatedTable) -> list[int]:
    """Return the last period in which many series sold and the next, if their totals are low."""
    origin_count = table.origins.cardinality if table.origins else 1
    domain = KeyDomain({PERIOD_INDEX: table.period_range, ORIGIN: (0, origin_count - 1)})
    is_paired = pl.col(ACTUAL).is_not_null() & pl.col(FORECAST).is_not_null()
    terms = {
        "sale_count": HAS_NONZERO_ACTUAL,
        "partial_count": pl.col(PARTIAL_PERIOD),
        "actual": pl.when(is_paired).then(ACTUAL),
        "forecast": pl.when(is_paired).then(FORECAST),
    }
    periods = (
        frame.select(*domain.keys, **terms)
        .summarize(domain.keys, dict.fromkeys(terms, "sum"), domain)
        .group_by(PERIOD_INDEX)
        .agg(pl.max("sale_count"), pl.sum("partial_count", "actual", "forecast"))
        .filter(pl.col("sale_count") > 0)
    )
    if periods.is_empty():
        return []
    last_period = find_last_dense_period(periods)
    later_periods = periods.filter(pl.col(PERIOD_INDEX) >= last_period).sort(PERIOD_INDEX)
    if later_periods["partial_count"][0]:
        return []  # The dates of the actuals have already shown where they end.
    candidates = []
    if later_periods["actual"][0] < MAX_LOW_RATIO * later_periods["forecast"][0]:
        candidates.append(last_period)
    if later_periods.height > 1:
        assert table.timeline is not None
        period_indices = table.timeline.period_indices
        candidates.append(period_indices.filter(period_indices > last_period)[0])
    return candidates


def find_last_dense_period(periods: pl.DataFrame) -> int:
    """Return the last of `periods` whose "sale_count" exceeds that of a few post-dated rows."""
    sale_count = pl.col("sale_count")
    dense_periods = periods.filter(sale_count > MAX_POST_DATED_SHARE * sale_count.quantile(0.75))
    return int(dense_periods[PERIOD_INDEX].sort()[-1])


def _are_series_low(frame: PartitionedFrame, table: DeduplicatedTable, period_index: int) -> bool:
    """Return whether nearly all series, and their total, are far below both forecast and past.

    The past is the mean of the recent periods, or the actual one season earlier if that is lower.
    """
    assert table.timeline is not None
    period, actual = pl.col(PERIOD_INDEX), pl.col(ACTUAL)
    period_indices = table.timeline.period_indices
    recent_periods = period_indices.filter(period_indices < period_index).tail(RECENT_PERIOD_COUNT)
    season_length = SEASON_LENGTHS.get(table.timeline.period, 1)
    is_current = (period == period_index) & ~pl.col(PARTIAL_PERIOD)
    is_recent = period.is_in(recent_periods.implode()) & ~pl.col(PARTIAL_PERIOD)
    is_seasonal = (period == period_index - season_length) & ~pl.col(PARTIAL_PERIOD)
    values = {
        "actual": pl.when(is_current).then(actual),
        "forecast": pl.when(is_current).then(FORECAST),
        "recent": pl.when(is_recent).then(actual),
        "seasonal": pl.when(is_seasonal).then(actual),
    }
    counts = {f"{name}_count": value.is_not_null() for name, value in values.items()}
    aggregates: dict[str, Aggregate] = dict.fromkeys([*values, *counts], "sum")
    series_columns = build_composite_key("series", table.id_keys).names
    series = (
        frame.filter(is_current | is_recent | is_seasonal)
        .select(*series_columns, **values, **counts)
        .summarize(series_columns, aggregates)
        .select((pl.col(name) / pl.col(f"{name}_count")).fill_nan(None) for name in values)
        .drop_nulls(["actual", "forecast", "recent"])
        .with_columns(reference=pl.min_horizontal("forecast", "recent", "seasonal"))
    )
    selling_series = series.filter(pl.col("reference") > 0)
    if selling_series.height < MIN_SERIES_COUNT:
        return False
    is_low = selling_series["actual"] < MAX_LOW_RATIO * selling_series["reference"]
    # Most intermittent series are zero in any period, but their total is stable.
    totals = series.with_columns(pl.col("seasonal").fill_null(pl.col("recent"))).sum()
    reference_total = min(totals.select("forecast", "recent", "seasonal").row(0))
    is_total_low = totals["actual"][0] < MAX_LOW_RATIO * reference_total
    return bool(is_total_low and is_low.sum() >= MIN_LOW_SERIES_SHARE * selling_series.height)


def flag_partial_periods[TableT: DeduplicatedTable](table: TableT, first_index: int) -> TableT:
    """Return `table` with the flag PARTIAL_PERIOD on all periods from `first_index` on."""
    is_partial = table.get_flag(PARTIAL_PERIOD) | (pl.col(PERIOD_INDEX) >= first_index)
    return replace(table, frame=table.frame.with_columns(is_partial.alias(PARTIAL_PERIOD)))


def exclude_open_period(
    table: DeduplicatedTable, period: OpenPeriod, settings: Settings
) -> DeduplicatedTable:
    """Flag the periods of `table` from the open `period` on, unless `settings` allows it.

    Adds the finding `open-period` if a forecast in scope would otherwise be scored on them.
    """
    assert table.timeline is not None
    is_affected = (
        (pl.col(PERIOD_INDEX) >= period.first_index)
        & table.is_in_scope
        & table.has_any_forecast
        & ~table.get_flag(PARTIAL_PERIOD)
        & ~table.get_flag(ZERO_SALES_PERIOD)
        & _build_actual_expression(table, settings).is_not_null()
    )
    if table.frame.filter(is_affected).get_first_row():
        finding = _build_finding(table.timeline, period, settings)
        table = replace(table, findings=(*table.findings, finding))
    if "open-period" in settings.allow:
        return table
    return flag_partial_periods(table, period.first_index)


def _build_finding(timeline: Timeline, period: OpenPeriod, settings: Settings) -> Finding:
    """Return the finding for the open `period` of `timeline`, under `settings`."""
    first_indices = pl.Series([period.first_index], dtype=pl.Int64)
    label = timeline.format_period_labels(period.unit, first_indices, settings.week_start)[0]
    is_left_out = "open-period" not in settings.allow
    last_closed_day = None
    if as_of.has_dated_periods(timeline):
        start_time = timeline.get_calendar_dates(first_indices)[0]
        if start_time is not None:
            last_closed_day = str(as_of.EPOCH + timedelta(start_time // MICROSECONDS_PER_DAY - 1))
    message = f"{label} seems to be unfinished: its actuals fall far short of the usual level. "
    if not is_left_out:
        message += "It is scored, as --allow open-period asks."
    elif last_closed_day:
        message += (
            "It is left out. Give --as-of with the last day that the actuals cover, or "
            "--allow open-period to score it."
        )
    else:
        message += "It is left out; --allow open-period scores it."
    evidence = {"period": label, "left_out": is_left_out, "as_of": last_closed_day}
    return Finding("open-period", "warning", None, [], message, evidence)
