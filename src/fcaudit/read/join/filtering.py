"""Application of --where to each table, before and after the actuals are joined."""

from collections import Counter
from dataclasses import replace

import polars as pl

from fcaudit.base import names
from fcaudit.base.errors import InputError
from fcaudit.data.columns import (
    ACTUAL,
    FILTERED,
    LAG,
    LATE_FORECAST,
    ORIGIN,
    PERIOD_INDEX,
    ZERO_SALES_PERIOD,
)
from fcaudit.data.tables import DeduplicatedTable, EncodedTable, ValidatedTable
from fcaudit.read.join import open_period
from fcaudit.read.join.secondary_tables import (
    assemble_secondary_table,
    get_row_conditions,
    list_joined_purposes,
    select_secondary_conditions,
)
from fcaudit.read.normalize.assembly import EncodedInput, assemble_table
from fcaudit.read.normalize.exclusion import exclude_rows
from fcaudit.read.normalize.filters import RowFilter, build_row_filters
from fcaudit.read.normalize.series import index_series, index_series_and_count_duplicates
from fcaudit.read.normalize.validation import find_last_actual_period
from fcaudit.read.normalize.zero_sales import add_last_actual_period, find_trailing_unsold_periods
from fcaudit.settings.settings import Settings
lazy from fcaudit.data.calendar import Calendar
lazy from fcaudit.read.join.actuals import join_actuals
lazy from fcaudit.read.join.as_of import find_first_unfinished_grain_period
lazy from fcaudit.read.join.further_actuals import join_further_actuals, list_actual_periods
lazy from fcaudit.read.join.overwritten_forecasts import find_overwritten_forecasts
lazy from fcaudit.read.join.post_dated_period import find_post_dated_period

TIME_COLUMNS = (PERIOD_INDEX, LAG, ORIGIN)


def build_forecast_filters(
    tables: dict[str, EncodedInput], calendar: Calendar | None
) -> list[RowFilter]:
    """Return the filters for the --where conditions on the forecasts in `tables`.

    Conditions that select models, or that name an id of the actuals only, are omitted.
    """
    forecasts = tables["forecasts"]
    conditions = get_row_conditions(forecasts.loaded_table)
    joined_purposes = list_joined_purposes(tables)
    actual_conditions = [
        condition
        for purpose in joined_purposes
        for condition in select_secondary_conditions(tables, purpose, conditions)
    ]
    measure_columns = {
        display_name: column
        for purpose, encoded_input in tables.items()
        if purpose != "history" or purpose in joined_purposes
        for column, display_name in encoded_input.layout.display_names.items()
    }
    return build_row_filters(
        [condition for condition in conditions if condition not in actual_conditions],
        forecasts.encoded_table,
        _map_time_column_names(forecasts),
        measure_columns,
        forecasts.loaded_table.settings,
        calendar,
    )


def _map_time_column_names(forecasts: EncodedInput) -> dict[str, str]:
    """Return the item of TIME_COLUMNS for each name by which --where can refer to one."""
    aliases: dict[str, str] = {}
    if forecasts.encoded_table.timeline:
        aliases |= {"period": PERIOD_INDEX, "date": PERIOD_INDEX}
    if forecasts.encoded_table.origins:
        aliases |= {"lag": LAG, "origin": ORIGIN}
    # An input column shadows an alias of the same name.
    input_names = [column.name for column in forecasts.loaded_table.columns]
    time_columns = {
        alias: column
        for alias, column in aliases.items()
        if not names.match_name(alias, input_names)
    }
    roles = forecasts.loaded_table.roles
    if len(roles.date) == 1:
        time_columns[roles.date[0].name] = PERIOD_INDEX
    if roles.origin:
        time_columns[roles.origin.name] = ORIGIN
    if roles.lag:
        time_columns[roles.lag.name] = LAG
    return time_columns


def assemble_filtered_forecasts(
    tables: dict[str, EncodedInput], filters: list[RowFilter], calendar: Calendar | None
) -> tuple[DeduplicatedTable, list[str]]:
    """Assemble the forecasts in `tables`, join the actuals, and apply `filters`.

    Excluded series are removed, and other excluded rows are flagged. Also returns the labels of
    the trailing periods without sales.
    """
    forecasts = tables["forecasts"]
    settings = forecasts.loaded_table.settings
    early_filters = _select_early_filters(tables, filters)
    undated_row_predicates = [
        row_filter.predicate
        for row_filter in filters
        if forecasts.encoded_table.has_column(row_filter.column)
        and row_filter.column not in TIME_COLUMNS
    ]
    # Joining snapshots takes many passes over the forecasts, and so does screening them.
    joins_snapshots = "actuals" in tables and forecasts.encoded_table.origins is not None
    is_reused = joins_snapshots or not forecasts.loaded_table.needs_actuals
    if is_reused and not forecasts.layout.pivot_key:
        forecasts = forecasts.mark_reused()
    early_predicates = [row_filter.predicate for row_filter in early_filters]
    table = assemble_table(forecasts, early_predicates, undated_row_predicates)

    trimmed_period_labels: list[str] = []
    running_period = None
    first_forecast_period = table.period_range[0]
    if list_joined_purposes(tables):
        forecasts.loaded_table.executor.start_stage("Joining the actuals")
        table, trimmed_period_labels, running_period = _join_actual_tables(table, tables, calendar)
        # Apply every filter again, or the excluded rows would return as unmatched actuals.
        early_filters = []
    elif not early_filters:
        table = add_last_actual_period(table, settings)
    all_series = _restore_filtered_series(table, forecasts, early_filters)
    if filters and not forecasts.loaded_table.needs_actuals and table.last_actual_period is None:
        # The selected series may have stopped selling before the actuals end.
        table = replace(table, last_actual_period=find_last_actual_period(all_series))
    table = _recount_filtered_rows(table, all_series)

    if settings.as_of is not None:
        first_unfinished = find_first_unfinished_grain_period(table, settings, calendar)
        table = open_period.flag_partial_periods(table, first_unfinished)
    zero_periods = find_trailing_unsold_periods(table, settings)
    if len(zero_periods) and early_filters and forecasts.has_sales_since(zero_periods[0]):
        zero_periods = zero_periods.clear()  # The filtered rows have sales in these periods.
    is_last_period_unsold = len(zero_periods) > 0 and "unsold-periods" in settings.allow
    can_be_open = first_forecast_period <= table.max_actual_period and not is_last_period_unsold
    if settings.as_of is None and running_period is None and can_be_open:
        running_period = open_period.find_open_period(all_series, settings)
    late_filters = [
        row_filter
        for row_filter in filters
        if all(row_filter is not early_filter for early_filter in early_filters)
    ]
    table, flags = _apply_late_filters(table, late_filters)
    if len(zero_periods) and "unsold-periods" not in settings.allow:
        flags[ZERO_SALES_PERIOD] = pl.col(PERIOD_INDEX) >= zero_periods[0]
    can_be_overwritten = forecasts.loaded_table.needs_actuals and "leakage" not in settings.allow
    table = replace(table, frame=table.frame.with_columns(**flags))
    table = _flag_late_forecasts(table, filters, can_be_overwritten=can_be_overwritten)
    if running_period is not None:
        table = open_period.exclude_open_period(table, running_period, settings)
    zero_period_labels = _format_trailing_periods(table, zero_periods)
    return table, trimmed_period_labels or zero_period_labels


def _join_actual_tables(
    table: DeduplicatedTable, tables: dict[str, EncodedInput], calendar: Calendar | None
) -> tuple[DeduplicatedTable, list[str], open_period.OpenPeriod | None]:
    """Return `table` with the actuals of `list_joined_purposes(tables)`.

    Also returns the labels of their trimmed trailing periods, and the period that is running.
    """
    settings = tables["forecasts"].loaded_table.settings
    trimmed_labels: list[str] = []
    running_period = None
    for purpose in list_joined_purposes(tables):
        actuals, labels = _trim_trailing_zero_sales(
            assemble_secondary_table(tables, purpose), table, settings
        )
        post_dated_period = find_post_dated_period(table, actuals, settings, calendar)
        own_periods: list[int] = []
        if table.has_column(ACTUAL):
            own_periods = list_actual_periods(table)
            table = join_further_actuals(table, own_periods, actuals, settings, calendar)
        else:
            table = join_actuals(table, actuals, settings, calendar)
        table = index_series(table)
        # Only the input with the latest actuals shows where they end.
        if not own_periods or table.max_actual_period > own_periods[-1]:
            trimmed_labels, running_period = labels, post_dated_period
    return table, trimmed_labels, running_period


def _restore_filtered_series(
    table: DeduplicatedTable, forecasts: EncodedInput, filters: list[RowFilter]
) -> DeduplicatedTable:
    """Return `table`, which is `forecasts` after `filters`, with the series that they removed.

    Returns `table` itself if those series are invalid, which may be the reason for the filter.
    """
    id_columns = [key.column for key in table.id_keys]
    predicates = [item.predicate for item in filters if item.column not in id_columns]
    if len(predicates) == len(filters):
        return table
    try:
        return assemble_table(forecasts, predicates, predicates)
    except InputError:
        return table


def _recount_filtered_rows(
    table: DeduplicatedTable, all_series: DeduplicatedTable
) -> DeduplicatedTable:
    """Return `table` with a FILTERED count by which it totals as many rows as `all_series`.

    An early filter counts rows before they are merged, such as an actual in each of its exports.
    """
    own_count, all_count = (
        rows.row_count + rows.exclusion_counts.total() for rows in (table, all_series)
    )
    counts = table.exclusion_counts + Counter({FILTERED: all_count - own_count})
    return replace(table, exclusion_counts=counts)


def _select_early_filters(
    tables: dict[str, EncodedInput], filters: list[RowFilter]
) -> list[RowFilter]:
    """Return the `filters` to apply before deduplication.

    These are the filters on ids, and on labels that distinguish duplicate rows, such as a version.
    """
    forecasts = tables["forecasts"]
    label_columns = _get_native_attribute_columns(forecasts)
    label_filters = [row_filter for row_filter in filters if row_filter.column in label_columns]
    if label_filters:
        _, duplicate_count = index_series_and_count_duplicates(
            forecasts.dated_table, forecasts.layout.pivot_key
        )
        if not duplicate_count:
            label_filters = []
    if list_joined_purposes(tables):
        # The join needs every forecast, to distinguish a filtered row from an unmatched actual.
        return label_filters
    id_columns = [key.column for key in forecasts.encoded_table.id_keys]
    return label_filters + [row_filter for row_filter in filters if row_filter.column in id_columns]


def _get_native_attribute_columns(encoded_input: EncodedInput) -> list[str]:
    """Return the attribute key columns of `encoded_input`, except those joined by --attributes."""
    native_names = {
        names.normalize_name(column.name) for column in encoded_input.loaded_table.roles.attributes
    }
    return [
        key.column
        for key in encoded_input.encoded_table.attribute_keys
        if names.normalize_name(key.name) in native_names
    ]


def _apply_late_filters(
    table: DeduplicatedTable, filters: list[RowFilter]
) -> tuple[DeduplicatedTable, dict[str, pl.Expr]]:
    """Return `table` without the series that `filters` exclude, and a flag for the other filters.

    The flag is keyed by FILTERED, and is absent if every filter applies to whole series.
    """
    series_predicates = [
        row_filter.predicate for row_filter in filters if row_filter.column in table.series
    ]
    if series_predicates:
        table = index_series(exclude_rows(table, {FILTERED: ~pl.all_horizontal(series_predicates)}))
    row_predicates = [
        row_filter.predicate for row_filter in filters if row_filter.column not in table.series
    ]
    if not row_predicates:
        return table, {}
    return table, {FILTERED: ~pl.all_horizontal(row_predicates).fill_null(False)}


def _flag_late_forecasts(
    table: DeduplicatedTable, filters: list[RowFilter], *, can_be_overwritten: bool
) -> DeduplicatedTable:
    """Return `table` with the flag LATE_FORECAST, if it has late rows that `filters` do not select.

    With `can_be_overwritten`, a forecast that was replaced by the actual is late too.
    """
    if not table.origins or any(row_filter.selects_negative_lags for row_filter in filters):
        return table

    def has_rows(predicate: pl.Expr) -> bool:
        return bool(table.frame.filter(predicate).select(PERIOD_INDEX).get_first_row())

    if not has_rows(~table.origins.is_after_origin):
        return table
    is_late = table.origins.periods_ahead < 0
    if can_be_overwritten and (overwrite := find_overwritten_forecasts(table)):
        is_late |= overwrite.predicate
        if has_rows(overwrite.predicate & table.is_in_scope):
            table = replace(table, findings=(*table.findings, overwrite.finding))
    elif not has_rows(is_late):
        return table
    frame = table.frame.with_columns(is_late.fill_null(False).alias(LATE_FORECAST))
    return replace(table, frame=frame)


def _format_trailing_periods(table: DeduplicatedTable, period_indices: pl.Series) -> list[str]:
    """Return the labels of `period_indices`, unless `table` has no row in scope in any of them."""
    if table.timeline is None or period_indices.is_empty():
        return []
    is_trailing = pl.col(PERIOD_INDEX) >= period_indices[0]
    if not table.frame.filter(table.is_in_scope & is_trailing).get_first_row():
        return []
    return table.timeline.format_period_labels(table.timeline.period, period_indices).to_list()


def _trim_trailing_zero_sales(
    actuals: ValidatedTable, forecasts: EncodedTable, settings: Settings
) -> tuple[ValidatedTable, list[str]]:
    """Return `actuals` without its trailing periods of zero sales, and the labels of those.

    Applies only if `forecasts` has longer periods: zero-padded days make a month appear complete.
    """
    timeline = actuals.timeline
    if timeline is None or forecasts.timeline is None or "unsold-periods" in settings.allow:
        return actuals, []
    if (timeline.days_per_period or 0) >= (forecasts.timeline.days_per_period or 0):
        return actuals, []
    zero_periods = find_trailing_unsold_periods(actuals, settings)
    if zero_periods.is_empty():
        return actuals, []
    trimmed_actuals = replace(
        actuals,
        frame=actuals.frame.filter(pl.col(PERIOD_INDEX) < zero_periods[0]),
        timeline=timeline.truncate_after(zero_periods[0] - 1),
    )
    return trimmed_actuals, timeline.format_period_labels(timeline.period, zero_periods).to_list()
