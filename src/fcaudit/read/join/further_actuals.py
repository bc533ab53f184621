"""The join of a further table of actuals to rows that already have some."""

from dataclasses import replace

import polars as pl

from fcaudit.data.calendar import Calendar
from fcaudit.data.columns import (
    ACTUAL,
    AFTER_FORECASTS,
    MISSING_ACTUAL_ROW,
    OUTSIDE_ACTUALS,
    PARTIAL_PERIOD,
    PERIOD_INDEX,
)
from fcaudit.data.tables import DeduplicatedTable, ValidatedTable, get_partition_columns
from fcaudit.read.join.actuals import join_actuals
from fcaudit.settings.settings import Settings

OWN_ACTUAL = "actual before the join"
JOIN_FLAGS = (MISSING_ACTUAL_ROW, PARTIAL_PERIOD, AFTER_FORECASTS, OUTSIDE_ACTUALS)


def list_actual_periods(table: DeduplicatedTable) -> list[int]:
    """Return the sorted indices of the whole periods in which `table` has an actual."""
    return _list_periods(table, _select_whole_actual(table).is_not_null())


def _list_final_periods(table: DeduplicatedTable) -> list[int]:
    """Return the periods in which the actuals of `table` are no placeholders and not to date.

    An export has zeros for periods ahead, and only part of the sales of its own period.
    """
    is_final = _select_whole_actual(table) != 0
    if table.origins and not table.has_column(MISSING_ACTUAL_ROW):  # No actuals were joined yet.
        is_final &= (table.origins.periods_ahead < 0).fill_null(True)
    return _list_periods(table, is_final)


def _list_periods(table: DeduplicatedTable, predicate: pl.Expr) -> list[int]:
    return sorted(table.frame.filter(predicate).list_distinct_values([PERIOD_INDEX])[PERIOD_INDEX])


def join_further_actuals(
    table: DeduplicatedTable,
    own_periods: list[int],
    actuals: ValidatedTable,
    settings: Settings,
    calendar: Calendar | None,
) -> DeduplicatedTable:
    """Return `join_actuals` of `table` and `actuals`, in which those of `table` take precedence.

    In the periods that `_list_final_periods` omits, `actuals` take precedence instead.
    `own_periods` is `list_actual_periods(table)`. `settings` and `calendar` align the periods.
    """
    frame = table.frame.with_columns(_select_whole_actual(table).alias(OWN_ACTUAL))
    frame = frame.select(pl.exclude(ACTUAL, *JOIN_FLAGS))
    joined = join_actuals(replace(table, frame=frame), actuals, settings, calendar)
    frame, own_actual = joined.frame, pl.col(OWN_ACTUAL)
    if table.origins and own_periods:
        # The join adds a row, without OWN_ACTUAL, for each usual origin that skipped a period.
        target_columns = [*(key.column for key in table.id_keys), PERIOD_INDEX]
        frame = frame.partition_by(get_partition_columns(table))
        frame = frame.with_columns(own_actual.max().over(target_columns)).materialize()
    is_own_period = pl.col(PERIOD_INDEX).is_in(own_periods)
    further_actual = pl.when(~(is_own_period & pl.col(PARTIAL_PERIOD))).then(ACTUAL)
    is_final = pl.col(PERIOD_INDEX).is_in(_list_final_periods(table))
    actual = pl.coalesce(pl.when(is_final).then(own_actual), further_actual, own_actual)
    frame = frame.with_columns(
        actual.alias(ACTUAL),
        pl.col(PARTIAL_PERIOD, OUTSIDE_ACTUALS) & ~is_own_period,
        (actual.is_null() & (pl.col(MISSING_ACTUAL_ROW) | is_own_period)).alias(MISSING_ACTUAL_ROW),
    )
    return replace(
        joined,
        frame=frame.select(pl.exclude(OWN_ACTUAL)),
        last_actual_period=max([joined.max_actual_period, *own_periods]),
    )


def _select_whole_actual(table: DeduplicatedTable) -> pl.Expr:
    return pl.when(~table.get_flag(PARTIAL_PERIOD)).then(pl.col(ACTUAL).fill_nan(None))
