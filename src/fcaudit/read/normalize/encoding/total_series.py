"""The series and values of an input table, in the form that the search for totals needs."""

from collections.abc import Mapping

import polars as pl

from fcaudit.base import names
from fcaudit.data.columns import PERIOD_INDEX
from fcaudit.read.normalize.encoding.total_search import FIRST_ROW, IdColumn, TotalSearch
from fcaudit.read.normalize.loading import LoadedTable
from fcaudit.read.normalize.parent_sums import SERIES, VALUE, SeriesValues
from fcaudit.read.parse import labels, total_labels, vocabulary
from fcaudit.read.parse.total_labels import LabelKind
from fcaudit.read.schema.period_columns import PERIOD
from fcaudit.read.schema.table import ARGUMENT_COLUMN


def build_total_series_predicates(
    table: LoadedTable, labels_by_column: Mapping[str, pl.Series]
) -> list[pl.Expr]:
    """Return predicates for the rows of `table` whose series is a total of other series.

    `labels_by_column` has the normalized label of each distinct value of each id column.
    """
    columns, codes, predicates = [], {}, []
    for name, text in labels_by_column.items():
        distinct_labels, label_codes = labels.encode_labels(text)
        column = _describe_id_column(table, name, distinct_labels)
        columns.append(column)
        codes[name] = table.map_distinct_values(name, label_codes).cast(pl.UInt32).alias(name)
        # A row such as "Tea Total" without a period sums the periods of Tea.
        is_period_total = column.group_codes.is_not_null().gather(label_codes)
        is_period_total |= (column.kinds >= LabelKind.TOTAL.value).gather(label_codes)
        if PERIOD in table.distinct_values and is_period_total.any():
            is_undated = pl.col(PERIOD_INDEX).is_null()
            predicates.append(is_undated & table.map_distinct_values(name, is_period_total))
    if not any(column.kinds.sum() for column in columns):
        return predicates
    points = _build_point_codes(table)
    value, has_actuals = _select_compared_value(table)
    rows = (
        table.frame.select(*codes.values(), **points, **{VALUE: value})
        .with_row_index(FIRST_ROW)
        .materialize()
    )
    series = rows.summarize(list(codes), {FIRST_ROW: "min"}).sort(FIRST_ROW).with_row_index(SERIES)
    frame = rows.join(series.drop(FIRST_ROW), list(codes)).select(SERIES, VALUE, *points)
    values = SeriesValues(frame.materialize(), list(points))
    totals = TotalSearch(table.name, columns, series, values, has_actuals).find_totals()
    if not totals.is_empty():
        total_keys = totals.select(list(codes)).to_struct()
        predicates.append(pl.struct(*codes.values()).is_in(total_keys.implode()))
    return predicates


def _describe_id_column(table: LoadedTable, internal_name: str, text: pl.Series) -> IdColumn:
    """Return the column `internal_name` of `table`, whose distinct labels are `text`."""
    name = next(
        column.name for column in table.roles.dimensions if column.internal_name == internal_name
    )
    conditions = [
        condition
        for condition in table.settings.conditions
        if names.match_name(condition.column, [name])
    ]
    requested_labels = [
        condition.value.lower() for condition in conditions if condition.operator == "="
    ]
    kinds = total_labels.classify_labels(text)
    is_requested = text.str.to_lowercase().is_in(requested_labels) & (kinds > 0)
    is_exempt = is_requested
    is_path_prefix = pl.repeat(False, len(text), eager=True)
    if (kinds >= LabelKind.BLANK.value).any():
        for separator in total_labels.find_separators(text):
            # The root of a hierarchy of paths is scored as a level.
            is_exempt = is_exempt | total_labels.detect_path_roots(text, separator)
            paths = total_labels.split_paths(text, separator)
            prefixes = paths.list.reverse().list.slice(1).list.reverse().list.join(separator)
            is_path_prefix |= paths.list.join(separator).is_in(prefixes.implode())
    kinds = kinds.set(is_exempt, LabelKind.ORDINARY.value)
    group_labels = total_labels.strip_total_affix(text).set(kinds != LabelKind.AFFIXED.value, None)
    codes = pl.int_range(len(text), dtype=pl.UInt32, eager=True)
    return IdColumn(
        name=name,
        column=internal_name,
        labels=text,
        kinds=kinds,
        group_labels=group_labels,
        group_codes=group_labels.replace_strict(text, codes, default=None, return_dtype=pl.UInt32),
        is_requested=is_requested,
        is_path_prefix=is_path_prefix,
        is_filtered=bool(conditions),
    )


def _build_point_codes(table: LoadedTable) -> dict[str, pl.Expr]:
    """Return integer codes for the columns of `table` that distinguish the rows of one series."""
    roles = table.roles
    dimensions = filter(None, [roles.origin, roles.lag, roles.model, roles.quantile])
    codes = {}
    for name in (PERIOD, ARGUMENT_COLUMN, *(column.internal_name for column in dimensions)):
        if name in table.distinct_values:
            indices = pl.int_range(len(table.distinct_values[name]), dtype=pl.UInt32, eager=True)
            codes[f"point {name}"] = table.map_distinct_values(name, indices)
    return codes


def _select_compared_value(table: LoadedTable) -> tuple[pl.Expr, bool]:
    """Return the actual of `table`, or else a forecast, and whether it is the actual."""
    measures = table.measures
    if measures.actual:
        return pl.col(table.get_internal_name(measures.actual)).cast(pl.Float64), True
    forecast_columns = [
        table.get_internal_name(name)
        for name in measures.used_names
        if name not in measures.option_columns.values()
    ]
    value = pl.coalesce(*forecast_columns, pl.lit(None, pl.Float64)).cast(pl.Float64)
    if model := table.roles.model:
        key_figures = labels.normalize_labels(table.distinct_values[model.internal_name])
        actual_labels = vocabulary.find_actual_candidates(key_figures.to_list())
        if requested_label := names.match_name(table.settings.actual or "", key_figures.to_list()):
            actual_labels = [requested_label]
        if actual_labels:
            is_actual = key_figures == actual_labels[0]
            return pl.when(table.map_distinct_values(model.internal_name, is_actual)).then(
                value
            ), True
    return value, table.purpose != "forecasts"
