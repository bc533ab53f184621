"""The history of actuals: the --history table, or else the rows before the first forecast."""

from dataclasses import replace
from typing import Literal

import polars as pl

from fcaudit.base.errors import InputError, format_quoted_names
from fcaudit.data.columns import (
    ACTUAL,
    FILTERED,
    LATE_FORECAST,
    PARTIAL_PERIOD,
    PERIOD_INDEX,
    WEIGHT,
)
from fcaudit.data.tables import History, KeyColumn, Origins, ValidatedTable
from fcaudit.engine import Aggregate, PartitionedFrame
from fcaudit.read.normalize.filters import RowFilter
from fcaudit.settings.settings import Settings
lazy from fcaudit.data.calendar import Calendar
lazy from fcaudit.read.join.alignment import align_table, trim_trailing_empty_periods
lazy from fcaudit.read.join.as_of import find_first_unfinished_period


def extract_history(
    table: ValidatedTable, filters: list[RowFilter], settings: Settings
) -> History | None:
    """Return the actuals of `table` before its first forecast, even if that forecast is filtered.

    If there are none, returns the actuals before the first period that `filters` select, or None.
    """
    if table.first_forecast_period is None or table.timeline is None:
        return None
    end_period = table.first_forecast_period  # Exclusive.
    if table.has_column(FILTERED):
        forecasts = table.frame.filter(table.has_any_forecast & ~table.get_flag(LATE_FORECAST))
        end_period = forecasts.summarize([], {PERIOD_INDEX: "min"}).item()
    actuals = table.frame.filter(pl.col(ACTUAL).is_not_null() & ~table.get_flag(PARTIAL_PERIOD))
    source: Literal["table", "filter"] = "table"
    frame = actuals.filter(pl.col(PERIOD_INDEX) < end_period)
    if not frame.get_first_row():
        source = "filter"
        end_period = _find_first_selected_period(table.timeline.period_indices, filters)
        frame = actuals.filter(pl.col(PERIOD_INDEX) < end_period)
        if not frame.get_first_row():
            return None
    frame = _deduplicate_across_origins(frame, table)
    if settings.missing_actual == "zero":
        last_period = end_period - 1
        timeline = table.timeline.include_periods(pl.Series([last_period]))
    else:
        last_period = frame.summarize([], {PERIOD_INDEX: "max"}).item()
        timeline = table.timeline
    return History(
        frame=frame,
        name=table.name,
        id_keys=table.id_keys,
        timeline=timeline.truncate_after(last_period),
        source=source,
    )


def _find_first_selected_period(period_indices: pl.Series, filters: list[RowFilter]) -> int:
    predicates = [
        row_filter.predicate for row_filter in filters if row_filter.column == PERIOD_INDEX
    ]
    selected_periods = period_indices.to_frame(PERIOD_INDEX).filter(True, *predicates)
    return int(selected_periods[PERIOD_INDEX][0])


def _deduplicate_across_origins(
    actuals: PartitionedFrame, table: ValidatedTable
) -> PartitionedFrame:
    """Return the history columns of `actuals`, a subset of `table`, once per series and period.

    All origins have the same actual, which `unify_snapshot_actuals` selected.
    """
    id_columns = [key.column for key in table.id_keys]
    frame = _select_history_columns(actuals, table, id_columns)
    if not _can_have_duplicates(actuals, table.origins):
        return frame
    aggregates: dict[str, Aggregate] = dict.fromkeys({ACTUAL, WEIGHT} & {*frame.schema}, "max")
    return frame.group_by([*id_columns, PERIOD_INDEX], aggregates).materialize()


def _can_have_duplicates(actuals: PartitionedFrame, origins: Origins | None) -> bool:
    """Return whether a series and period may occur in more than one row of `actuals`.

    An actual has one row for each origin that lists its period, with or without a forecast.
    """
    if origins is None:
        return False
    lag = origins.periods_ahead
    terms = actuals.select(min_lag=lag, max_lag=lag, null_count=lag.is_null())
    min_lag, max_lag, null_count = terms.summarize(
        [], {"min_lag": "min", "max_lag": "max", "null_count": "sum"}
    ).row(0)
    if min_lag is None:
        return False
    return bool(null_count or min_lag < max_lag or not origins.has_unique_periods)


def align_external_history(
    forecasts: ValidatedTable,
    history: ValidatedTable,
    settings: Settings,
    calendar: Calendar | None,
) -> History:
    """Return `history` aggregated to the ids and periods of `forecasts`, without partial periods.

    Raises InputError if the tables have no series in common, or `history` has no complete period.
    """
    if not forecasts.timeline or not history.row_count:
        if history.row_count:
            reason = f"{forecasts.name} has no periods."
        else:
            reason = f"{history.name} has no rows."
        raise InputError(f"--history cannot be used: {reason}", "Both tables need dated rows.")
    if settings.missing_actual != "zero":
        history = trim_trailing_empty_periods(history)
    aligned = align_table(forecasts, history, settings, calendar)
    _validate_series_overlap(forecasts, history, aligned.shared_ids)
    frame = aligned.frame
    if aligned.partial_periods:
        frame = frame.filter(~pl.col(PERIOD_INDEX).is_in(aligned.partial_periods))
    is_partial = aligned.period_indices.is_in(aligned.partial_periods)
    if settings.as_of is not None:
        first_unfinished = find_first_unfinished_period(forecasts, settings, calendar)
        frame = frame.filter(pl.col(PERIOD_INDEX) < first_unfinished)
        is_partial |= aligned.period_indices >= first_unfinished
    complete_periods = aligned.period_indices.filter(~is_partial)
    if complete_periods.is_empty():
        raise InputError(
            f"The history {history.name} holds no whole {forecasts.timeline.period}.",
            "Give a longer one.",
        )
    return History(
        frame=_select_history_columns(frame, history, [key.column for key in aligned.shared_ids]),
        name=history.name,
        id_keys=tuple(aligned.shared_ids),
        timeline=replace(
            forecasts.timeline,
            period_indices=complete_periods,
            local_times=forecasts.timeline.get_start_times(complete_periods),
        ),
        source="option",
    )


def _validate_series_overlap(
    forecasts: ValidatedTable, history: ValidatedTable, shared_ids: list[KeyColumn]
) -> None:
    """Raise InputError if no combination of `shared_ids` is in both `forecasts` and `history`."""
    columns = [key.column for key in shared_ids]
    if (
        columns
        and forecasts.series.height
        and set(columns) <= set(history.series.columns)
        and history.series.join(forecasts.series, columns, "semi").is_empty()
    ):
        raise InputError(
            f"The history {history.name} shares no series with {forecasts.name}.",
            f"Check that both spell {format_quoted_names(key.name for key in shared_ids)} alike.",
        )


def _select_history_columns(
    frame: PartitionedFrame, source_table: ValidatedTable, id_columns: list[str]
) -> PartitionedFrame:
    measures = [ACTUAL, WEIGHT] if source_table.has_column(WEIGHT) else [ACTUAL]
    return frame.select(*id_columns, PERIOD_INDEX, *measures)
