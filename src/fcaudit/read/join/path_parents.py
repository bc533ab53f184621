"""The search for parents among path ids: the paths propose children, and the actuals confirm."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations

import polars as pl

from fcaudit.base.errors import InputError
from fcaudit.data.columns import ACTUAL
from fcaudit.data.tables import KeyColumn, ValidatedTable, get_primary_key_columns
from fcaudit.read.normalize.parent_sums import (
    COVERS_CHILDREN,
    GROUP,
    HAS_MANY_POINTS,
    IS_MATCH,
    PROPOSAL,
    SERIES,
    VALUE,
    SeriesValues,
    build_confirmation_predicate,
)
from fcaudit.read.parse import total_labels
from fcaudit.read.parse.total_labels import LabelKind

DEPTH = "depth"
MAX_GROUPED_DEPTH = 6  # In a longer path, only a prefix can be a parent.
MAX_GROUPING_COUNT = 4


@dataclass(frozen=True)
class PathHierarchy:
    """The confirmed hierarchy in the labels of `key`. SERIES and GROUP are codes of `key`."""

    key: KeyColumn
    depths: pl.DataFrame  # SERIES and DEPTH, for each label in the table.
    edges: pl.DataFrame  # Each parent in GROUP, with each leaf below it in SERIES.
    mismatched_parents: list[int]  # Those whose actuals are not the sum of their leaves'.

    @property
    def parent_codes(self) -> list[int]:
        return self.edges[GROUP].unique().sort().to_list()


def select_series_values(table: ValidatedTable, key: KeyColumn, measure: str) -> SeriesValues:
    """Return the column `measure` of `table`, with the codes of `key` as SERIES."""
    point_columns = [name for name in get_primary_key_columns(table) if name != key.column]
    frame = table.frame.select(
        *point_columns, pl.col(key.column).alias(SERIES), pl.col(measure).alias(VALUE)
    )
    return SeriesValues(frame, point_columns)


def compare_with_children(
    table: ValidatedTable, key: KeyColumn, edges: pl.DataFrame, measure: str, multiple: int = 1
) -> pl.DataFrame:
    """Compare `measure` of each parent in `edges`, times `multiple`, with the sum of its children.

    `edges` is as in PathHierarchy, for `key` of `table`. The result is that of `compare_sums`.
    """
    parent = pl.col(GROUP)
    parents = edges.select(parent, parent.alias(SERIES), parent.alias(PROPOSAL)).unique()
    return select_series_values(table, key, measure).compare_sums(parents, edges, multiple)


def find_path_hierarchy(
    table: ValidatedTable, key: KeyColumn, measure: str, *, separator: str
) -> PathHierarchy | None:
    """Return the hierarchy that the labels of `key` in `table` form with `separator`, or None.

    The column `measure` confirms each parent. Raises InputError if the leaves are several groupings
    of one parent.
    """
    codes = table.series[key.column].unique().sort()
    labels = key.labels.gather(codes)
    paths = pl.DataFrame({SERIES: codes, "path": total_labels.split_paths(labels, separator)})
    paths = paths.with_columns(pl.col("path").list.len().alias(DEPTH))
    is_total_label = total_labels.classify_labels(labels) >= LabelKind.TOTAL.value
    total_roots = labels.filter(is_total_label & total_labels.detect_path_roots(labels, separator))
    has_total_root = pl.col("path").list.first().is_in(total_roots.implode())
    if separator not in total_labels.PATH_SEPARATORS:  # Total-X-1 may be a sibling of Total-X-1-b.
        has_total_root &= pl.col(DEPTH) == 1
    trusted_codes = paths.filter(has_total_root)[SERIES].implode()
    depths = sorted(set(paths[DEPTH]) - {0})
    proposals = {depth: list(_iter_proposed_edges(paths, depth)) for depth in depths[:-1]}
    is_complete_tree = separator in total_labels.PATH_SEPARATORS and _is_complete_tree(
        codes, [edges[0] for edges in proposals.values()]
    )
    confirmed_edges = pl.DataFrame(schema={GROUP: pl.UInt32, SERIES: pl.UInt32})
    mismatched_parents = []
    for depth in reversed(proposals):
        for index, proposed_edges in enumerate(proposals[depth]):
            parent_codes = confirmed_edges[GROUP].implode()
            edges = proposed_edges.filter(
                ~pl.col(SERIES).is_in(parent_codes), ~pl.col(GROUP).is_in(parent_codes)
            )
            if edges.is_empty():
                continue
            sums = compare_with_children(table, key, edges, measure)
            is_parent = build_confirmation_predicate()
            is_trusted = pl.col(GROUP).is_in(trusted_codes)
            if index == 0:
                if measure == ACTUAL:
                    _validate_single_grouping(table, key, edges, sums, is_trusted)
                is_parent |= is_trusted | (COVERS_CHILDREN & is_complete_tree)
            else:  # A shared component is weaker evidence than a prefix.
                is_parent &= IS_MATCH | (pl.col("volume") + pl.col("child_volume") == 0)
            sums = sums.filter(is_parent)
            mismatched_parents += sums.filter(pl.col("difference") > pl.col("tolerance"))[
                GROUP
            ].to_list()
            confirmed_edges = pl.concat([confirmed_edges, edges.join(sums, GROUP, "semi")])
    if confirmed_edges.is_empty():
        return None
    return PathHierarchy(key, paths.drop("path"), confirmed_edges, sorted(mismatched_parents))


def _iter_proposed_edges(paths: pl.DataFrame, depth: int) -> Iterator[pl.DataFrame]:
    """Yield the edges from the `paths` of `depth` to longer ones, for each choice of components.

    The first choice is the prefix. Another makes UK/web the parent of UK/tea/web.
    """
    path = pl.col("path")
    parents = paths.filter(pl.col(DEPTH) == depth).select(
        pl.col(SERIES).alias(GROUP), path.list.join("\0")
    )
    descendants = paths.filter(pl.col(DEPTH) > depth)
    max_depth = max(min(max(descendants[DEPTH]), MAX_GROUPED_DEPTH), depth)
    for indices in combinations(range(max_depth), depth):
        children = descendants.filter(pl.col(DEPTH) > indices[-1])
        children = children.select(SERIES, path.list.gather(list(indices)).list.join("\0"))
        yield parents.join(children, "path").select(GROUP, SERIES)


def _is_complete_tree(codes: pl.Series, prefix_edges: list[pl.DataFrame]) -> bool:
    """Return whether `prefix_edges` link all `codes`, and some parent has several children."""
    if not prefix_edges:
        return False
    edges = pl.concat(prefix_edges)
    linked_count = pl.concat([edges[GROUP], edges[SERIES]]).n_unique()
    return linked_count == len(codes) and edges[SERIES].n_unique() > edges[GROUP].n_unique()


def _validate_single_grouping(
    table: ValidatedTable,
    key: KeyColumn,
    edges: pl.DataFrame,
    sums: pl.DataFrame,
    is_trusted: pl.Expr,
) -> None:
    """Raise InputError if the children in `edges` add up to a multiple of their parent.

    `sums` compares their actuals. `is_trusted` selects the parents under a root such as "Total".
    """
    for multiple in range(2, MAX_GROUPING_COUNT + 1):
        suspects = sums.filter(
            (pl.col("child_volume") / pl.col("volume")).round() == multiple,
            pl.col("child_count") >= 2 * multiple,
            is_trusted | HAS_MANY_POINTS,
        )
        if suspects.is_empty():
            continue
        suspect_edges = edges.join(suspects, GROUP, "semi")
        matches = compare_with_children(table, key, suspect_edges, ACTUAL, multiple).filter(
            IS_MATCH
        )
        if not matches.is_empty():
            parent = min(matches[GROUP])
            child = key.labels[max(edges.filter(pl.col(GROUP) == parent)[SERIES])]
            raise InputError(
                f"{table.name}, column '{key.name}': the series below '{key.labels[parent]}' add "
                f"up to {multiple} times its actuals, so they are {multiple} groupings of the "
                "same sales.",
                f"Exclude all groupings but one, as with --where '{key.name}!={child}'.",
            )
