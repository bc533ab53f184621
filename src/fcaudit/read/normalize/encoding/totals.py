"""Detection of rows that are totals or subtotals of other rows."""

from collections.abc import Mapping

import polars as pl

from fcaudit.read.normalize.loading import LoadedTable
from fcaudit.read.parse import dates
from fcaudit.read.parse.total_labels import LabelKind, classify_labels
from fcaudit.read.schema.period_columns import PERIOD
lazy from fcaudit.read.normalize.encoding.total_series import build_total_series_predicates


def detect_total_rows(
    table: LoadedTable, labels_by_column: Mapping[str, pl.Series]
) -> pl.Expr | None:
    """Return a predicate for the total rows of a `table` that also has detail rows, or None.

    `labels_by_column` has the normalized label of each distinct value, for each column to search.
    Rows are read only if a label proposes a total. Raises InputError if they cannot settle it.
    """
    predicates = []
    if PERIOD in table.distinct_values:
        is_total = dates.is_total_label(table.distinct_values[PERIOD])
        if is_total.any():
            predicates.append(table.map_distinct_values(PERIOD, is_total))
    id_labels = dict(labels_by_column)
    model = table.roles.model
    if model and model.internal_name in id_labels:
        # A total of models or key figures is no series, so only its label identifies it.
        is_total = classify_labels(id_labels.pop(model.internal_name)) >= LabelKind.TOTAL.value
        if is_total.any():
            predicates.append(table.map_distinct_values(model.internal_name, is_total))
    if any(classify_labels(text).sum() for text in id_labels.values()):
        predicates += build_total_series_predicates(table, id_labels)
    return pl.any_horizontal(predicates).fill_null(False) if predicates else None
