"""Detection of weekdays and trailing periods in which a table has no sales."""

from dataclasses import replace

import polars as pl

from fcaudit.data.columns import ACTUAL, OUTSIDE_ACTUALS, PARTIAL_PERIOD, PERIOD_INDEX
from fcaudit.data.tables import DeduplicatedTable, EncodedTable
from fcaudit.data.timeline import (
    INTRADAY_UNITS,
    MICROSECONDS_PER_DAY,
    MICROSECONDS_PER_WEEK,
    Timeline,
)
from fcaudit.engine import Aggregate, KeyDomain
from fcaudit.read.normalize.validation import find_last_actual_period
from fcaudit.settings.settings import Settings

# If the earlier rate predicts this many nonzero rows, their absence is not due to chance.
MIN_EXPECTED_SALE_COUNT = 10
PROBE_ROW_COUNT = 20_000
WEEKEND_DAYS = {2, 3}  # Period indices modulo 7. Index 0 is a Thursday.
HAS_NONZERO_ACTUAL = (pl.col(ACTUAL).fill_nan(None) != 0).fill_null(False)


def infer_non_trading_weekdays[TableT: DeduplicatedTable](table: TableT) -> TableT:
    """Return a daily `table` with the weekdays that have no sales as `non_working_days`.

    A weekday outside the date range of a short table qualifies only if it is on the weekend.
    """
    timeline = table.timeline
    if timeline is None or timeline.period != "day":
        return table
    first_week = range(timeline.first_index, timeline.last_index + 1)[:7]
    unsold_weekdays = WEEKEND_DAYS | {period_index % 7 for period_index in first_week}
    # A sample of more than one week of rows usually makes the full scan unnecessary.
    sample = table.frame.sample_head(max(PROBE_ROW_COUNT, 8 * table.series.height))
    for frame in (sample, table.frame):
        if not unsold_weekdays:
            break
        weekdays = frame.filter(HAS_NONZERO_ACTUAL).select((pl.col(PERIOD_INDEX) % 7).unique())
        unsold_weekdays -= set(weekdays.collect()[PERIOD_INDEX])
    non_working_days = frozenset(unsold_weekdays if len(unsold_weekdays) < 7 else ())
    return replace(table, timeline=replace(timeline, non_working_days=non_working_days))


def add_last_actual_period[TableT: DeduplicatedTable](table: TableT, settings: Settings) -> TableT:
    """Return `table` with `last_actual_period`, if its last periods may have forecasts only.

    Samples of that period then spare other checks a scan. Under `settings.missing_actual` "zero",
    every period has actuals.
    """
    if table.timeline is None or settings.missing_actual == "zero":
        return table
    if table.row_count <= PROBE_ROW_COUNT or _has_sampled_sale(table, table.timeline.last_index):
        return table
    return replace(table, last_actual_period=find_last_actual_period(table))


def find_trailing_unsold_periods(table: EncodedTable, settings: Settings) -> pl.Series:
    """Return the indices of the last periods of `table`, if they look like padding with zeros.

    The run must be over twice as long as any earlier run without sales, because a shop may close
    on Sundays. `settings.missing_actual` determines whether a null actual counts as zero.
    """
    no_periods = pl.Series(dtype=pl.Int64)
    if table.timeline is None or _has_sampled_sale(table, table.max_actual_period):
        return no_periods
    counts = _count_sales_by_period(table, settings)
    if table.timeline.period in INTRADAY_UNITS:
        counts = _drop_closed_times(counts, table.timeline)
    # Returns in at most a tenth of the rows do not count as sales.
    is_unsold = (counts["sales"] == 0) & (10 * counts["returns"] <= counts["rows"])
    runs = is_unsold.rle().struct.unnest()
    if runs.height < 2 or not runs["value"][-1]:
        return no_periods
    run_lengths = runs["len"].filter(runs["value"])
    trailing_length = run_lengths[-1]
    if trailing_length <= 2 * max(run_lengths.head(-1).unique(), default=0):
        return no_periods
    earlier, trailing = counts.head(-trailing_length), counts.tail(trailing_length)
    nonzero_rate = int((earlier["sales"] + earlier["returns"]).sum()) / int(earlier["rows"].sum())
    if nonzero_rate * int(trailing["rows"].sum()) < MIN_EXPECTED_SALE_COUNT:
        return no_periods
    return trailing[PERIOD_INDEX]


def _drop_closed_times(counts: pl.DataFrame, timeline: Timeline) -> pl.DataFrame:
    """Return the sorted `counts` without the times of day, or of the week, that never have a sale.

    A time is closed only if it occurs twice in the intraday `timeline` before the last sale.
    """
    times = pl.lit(timeline.get_start_times(counts[PERIOD_INDEX]))
    has_sale = pl.col("sales") > 0
    is_before_end = pl.col(PERIOD_INDEX) < pl.col(PERIOD_INDEX).filter(has_sale).max()
    cycles = {"time_of_day": MICROSECONDS_PER_DAY, "time_of_week": MICROSECONDS_PER_WEEK}
    counts = counts.with_columns(
        is_before_end=is_before_end, **{name: times % length for name, length in cycles.items()}
    )
    is_closed = ~has_sale.any() & (pl.col("is_before_end").sum() > 1)
    return counts.filter(~pl.any_horizontal(is_closed.over(name) for name in cycles))


def _has_sampled_sale(table: EncodedTable, period_index: int) -> bool:
    """Return whether the first or last rows of `table` have a positive actual at `period_index`."""
    is_sale = (pl.col(ACTUAL).fill_nan(0) > 0) & (pl.col(PERIOD_INDEX) == period_index)
    samples = (table.frame.sample_head(PROBE_ROW_COUNT), table.frame.sample_tail(PROBE_ROW_COUNT))
    return any(sample.filter(is_sale).select(PERIOD_INDEX).get_first_row() for sample in samples)


def _count_sales_by_period(table: EncodedTable, settings: Settings) -> pl.DataFrame:
    """Return the counts of positive, negative and all scorable actuals, sorted by period."""
    if settings.missing_actual == "zero":
        has_actual = ~table.get_flag(OUTSIDE_ACTUALS)
    else:
        has_actual = pl.col(ACTUAL).is_finite()
    has_forecast = table.has_any_forecast if table.models else pl.lit(True)
    is_scorable = has_actual & has_forecast & ~table.get_flag(PARTIAL_PERIOD)
    signs = table.frame.filter(is_scorable).select(
        PERIOD_INDEX, sales=pl.col(ACTUAL) > 0, returns=pl.col(ACTUAL) < 0
    )
    aggregates: dict[str, Aggregate] = {"sales": "sum", "returns": "sum", "rows": "len"}
    domain = KeyDomain({PERIOD_INDEX: table.period_range})
    return signs.summarize([PERIOD_INDEX], aggregates, domain).sort(PERIOD_INDEX)
