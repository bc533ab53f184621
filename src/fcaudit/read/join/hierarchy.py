"""The levels of a stacked hierarchy: ids such as Total, Total/B1, Total/B1/x, or 10 and 1010."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial

import polars as pl

from fcaudit.data.columns import ACTUAL, UPPER_LEVEL
from fcaudit.data.dataset import Dataset
from fcaudit.data.tables import KeyColumn, ValidatedTable
from fcaudit.read.parse.total_labels import find_separators, has_extended_code
from fcaudit.report.diagnostics import HierarchyIncoherence
from fcaudit.settings.settings import Settings
lazy from fcaudit.read.join import code_parents, path_parents
lazy from fcaudit.read.normalize import parent_sums

type HierarchySearch = Callable[[ValidatedTable, KeyColumn, str], path_parents.PathHierarchy | None]


def split_hierarchy_levels(dataset: Dataset, settings: Settings) -> Dataset:
    """Return `dataset` with `hierarchy_levels` set, if one of its ids is a stacked hierarchy.

    `rows` then has only the leaf series, so that no sale is counted twice. Rows are read only if
    one label extends another. Raises InputError if the leaves are several groupings of one parent.
    `settings.missing_actual` decides whether a parent without actuals would be scored.
    """
    fills_actuals = settings.missing_actual == "zero" and not dataset.rows.is_complete
    for key in dataset.rows.id_keys:
        for search in _list_searches(key):
            if hierarchy := search(dataset.rows, key, ACTUAL):
                dataset = _remove_parents(dataset, hierarchy)
            if fills_actuals and (hierarchy := _find_forecast_parents(dataset.rows, key, search)):
                dataset = _remove_parents(dataset, hierarchy)
    return dataset


def drop_parent_series(table: ValidatedTable, keys: Iterable[KeyColumn]) -> ValidatedTable:
    """Return `table` without the parents in `keys`, so that it can be summed over them."""
    for key in keys:
        for search in _list_searches(key):
            if hierarchy := search(table, key, ACTUAL):
                table = _select_leaves(table, hierarchy)
    return table


def _list_searches(key: KeyColumn) -> list[HierarchySearch]:
    """Return a search for each way in which the labels of `key` extend each other."""
    searches: list[HierarchySearch] = [
        partial(path_parents.find_path_hierarchy, separator=separator)
        for separator in find_separators(key.labels)
    ]
    if has_extended_code(key.labels):
        searches.append(code_parents.find_code_hierarchy)
    return searches


def _find_forecast_parents(
    table: ValidatedTable, key: KeyColumn, search: HierarchySearch
) -> path_parents.PathHierarchy | None:
    """Return the parents in `key` that have no actual in `table`, and whose forecasts add up."""
    column = next((model.point_column for model in table.models if model.point_column), None)
    hierarchy = search(table, key, column) if column else None
    if hierarchy is None:
        return None
    has_actual = pl.col(key.column).is_in(hierarchy.parent_codes) & pl.col(ACTUAL).is_not_null()
    sold_codes = table.frame.filter(has_actual).summarize([key.column], {"rows": "len"})[key.column]
    edges = hierarchy.edges.filter(~pl.col(parent_sums.GROUP).is_in(sold_codes.implode()))
    if edges.is_empty():
        return None
    return replace(hierarchy, edges=edges, mismatched_parents=[])


def _select_leaves(table: ValidatedTable, hierarchy: path_parents.PathHierarchy) -> ValidatedTable:
    """Return `table` without the parents of `hierarchy`, whose rows count as UPPER_LEVEL."""
    leaves = _select_series(table, ~pl.col(hierarchy.key.column).is_in(hierarchy.parent_codes))
    parent_row_counts = Counter({UPPER_LEVEL: table.row_count - leaves.row_count})
    return replace(leaves, exclusion_counts=table.exclusion_counts + parent_row_counts)


def _remove_parents(dataset: Dataset, hierarchy: path_parents.PathHierarchy) -> Dataset:
    """Return `dataset` with the leaves of `hierarchy` as its rows.

    The first hierarchy that is found defines the levels.
    """
    table, key = dataset.rows, hierarchy.key
    leaves = _select_leaves(table, hierarchy)
    if dataset.hierarchy_levels:
        is_leaf = ~pl.col(key.column).is_in(hierarchy.parent_codes)
        levels = [_select_series(level, is_leaf) for level in dataset.hierarchy_levels]
        return replace(dataset, rows=leaves, hierarchy_levels=levels)
    depths = hierarchy.depths.group_by(path_parents.DEPTH).agg(parent_sums.SERIES)
    levels = [
        _select_series(table, pl.col(key.column).is_in(codes))
        for _, codes in sorted(depths.iter_rows())
    ]
    note = (
        f"{key.name} stacks {len(levels)} levels. All figures but those by level use "
        "the series with nothing below them."
    )
    return replace(
        dataset,
        rows=leaves,
        hierarchy_levels=levels,
        incoherence=_measure_incoherence(table, hierarchy),
        conventions=[*dataset.conventions, note],
    )


def _measure_incoherence(
    table: ValidatedTable, hierarchy: path_parents.PathHierarchy
) -> HierarchyIncoherence:
    """Return each model's incoherence over the parents whose actuals add up, and the others."""
    key = hierarchy.key
    edges = hierarchy.edges.filter(~pl.col(parent_sums.GROUP).is_in(hierarchy.mismatched_parents))
    percent_by_model = {}
    for model in table.models:
        is_summable = not model.has_only_quantiles and not model.crps_column
        if model.is_built_in or not model.point_column or not is_summable:
            continue
        sums = path_parents.compare_with_children(table, key, edges, model.point_column)
        volume = float(sums["child_volume"].sum()) or float(sums["volume"].sum())
        difference = float(sums["difference"].sum())
        if difference > parent_sums.RELATIVE_TOLERANCE * volume:
            percent_by_model[model.name] = 100 * difference / volume
    return HierarchyIncoherence(
        difference_percent_by_model=percent_by_model,
        mismatched_parents=[key.labels[code] for code in hierarchy.mismatched_parents],
    )


def _select_series(table: ValidatedTable, predicate: pl.Expr) -> ValidatedTable:
    frame = table.frame.filter(predicate)
    series = table.series.filter(predicate)
    return replace(table, frame=frame, series=series, row_count=frame.count_rows())
