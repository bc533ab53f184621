"""The search for parents among codes without a separator, such as 10 above 1010 and 1020."""

import math

import polars as pl

from fcaudit.data.tables import KeyColumn, ValidatedTable
from fcaudit.read.join.path_parents import DEPTH, PathHierarchy, select_series_values
from fcaudit.read.normalize.parent_sums import (
    COVERS_CHILDREN,
    GROUP,
    HAS_MANY_POINTS,
    IS_MATCH,
    MIN_CONCLUSIVE_POINTS,
    PROPOSAL,
    SERIES,
    SeriesValues,
)

PARENT, PARENT_LENGTH, CHILD_LENGTH = "parent code", "parent length", "child length"
FORMAT = "format"  # "A9" for SKU10: one character for each run of letters or of digits.
IS_NEXT_DIGIT = "is next digit"  # The child appends one digit to a number, as counting does.
ANY_LENGTH = 0
# A table with more rows is scanned only if its codes and its first rows suggest a hierarchy.
MAX_UNSAMPLED_ROW_COUNT = 100_000
SAMPLE_SERIES_COUNT = 50
MIN_SAMPLE_ROW_COUNT, MAX_SAMPLE_ROW_COUNT = 20_000, 500_000
MIN_COUNTED_SHARE, MIN_TENS_SHARE = 0.8, 0.05
MIN_LINKED_SHARE = 0.5
MAX_EXCEEDED_SHARE = 0.25
MIN_EXCEEDED_COUNT = 3

_IS_SUM = IS_MATCH & (pl.col("child_count") > 1)


def find_code_hierarchy(
    table: ValidatedTable, key: KeyColumn, measure: str
) -> PathHierarchy | None:
    """Return the hierarchy of prefixes among the labels of `key` in `table`, or None.

    The column `measure` confirms each parent.
    """
    codes = table.series[key.column].unique().sort()
    labels = pl.DataFrame({SERIES: codes, "label": key.labels.gather(codes)})
    if table.row_count > MAX_UNSAMPLED_ROW_COUNT and _are_counted(labels):
        return None
    edges = _propose_edges(labels)
    if not edges[PARENT].is_duplicated().any():
        return None
    values = select_series_values(table, key, measure)
    if table.row_count > MAX_UNSAMPLED_ROW_COUNT:
        rows_per_label = table.row_count // len(codes)
        if not _is_hierarchy_plausible(values, labels, edges, rows_per_label):
            return None
    confirmed = edges.clear()
    mismatched_parents: list[int] = []
    for length in edges[PARENT_LENGTH].unique().sort(descending=True):
        level_edges = edges.filter(
            pl.col(PARENT_LENGTH) == length, ~pl.col(SERIES).is_in(confirmed[PARENT].implode())
        )
        parent_edges, mismatches = _confirm_parents(values, level_edges)
        confirmed = pl.concat([confirmed, parent_edges])
        mismatched_parents += mismatches
    if confirmed.is_empty():
        return None
    leaf_edges = confirmed.select(pl.col(PARENT).alias(GROUP), SERIES)
    depths = _compute_depths(codes, confirmed)
    return PathHierarchy(key, depths, leaf_edges, sorted(mismatched_parents))


def _are_counted(labels: pl.DataFrame) -> bool:
    """Return whether `labels` are nearly consecutive numbers, as Store 1 to Store 40 are."""
    label, stem, number = pl.col("label"), pl.col("stem"), pl.col("number")
    parts = labels.select(
        stem=label.str.strip_chars_end("0123456789"),
        number=label.str.extract(r"([0-9]+)$").cast(pl.Int64, strict=False),
    )
    is_dense = number.n_unique() >= MIN_COUNTED_SHARE * (number.max() - number.min() + 1)
    # The children of 1 and 2 usually start at 11 and 21, whereas counting includes 10 and 20.
    has_tens = (number % 10 == 0).mean() >= MIN_TENS_SHARE
    is_counted = (pl.len() == 1) | (is_dense & has_tens & ~number.has_nulls())
    stems = parts.group_by(stem).agg(is_counted.fill_null(False).alias("is_counted")).sort(stem)
    is_extended = stem.shift(-1).str.starts_with(stem).any()
    return bool(stems.select(pl.col("is_counted").all() & ~is_extended).item())


def _propose_edges(labels: pl.DataFrame) -> pl.DataFrame:
    """Return a row for each pair of `labels` where SERIES extends PARENT with a letter or digit."""
    label, length = pl.col("label"), pl.col("label").str.len_chars()
    prefixes = labels.sort("label").filter(label.shift(-1).str.starts_with(label))
    parents = prefixes.select(pl.col(SERIES).alias(PARENT), label, length.alias(PARENT_LENGTH))
    edges = [
        labels.lazy()
        .filter(length > prefix_length)
        .select(
            SERIES,
            length.alias(CHILD_LENGTH),
            label.str.head(prefix_length),
            suffix=label.str.slice(prefix_length),
        )
        .join(parents.lazy(), "label")
        for prefix_length in parents[PARENT_LENGTH].unique().to_list() or [0]
    ]
    suffix = pl.col("suffix")
    is_next_digit = label.str.contains(r"[0-9]$") & suffix.str.contains(r"^[0-9]$")
    return (
        pl.concat(edges)
        .filter(suffix.str.contains(r"^[\p{L}\p{N}]"))
        .select(PARENT, PARENT_LENGTH, SERIES, CHILD_LENGTH, is_next_digit.alias(IS_NEXT_DIGIT))
        .collect()
    )


def _is_hierarchy_plausible(
    values: SeriesValues, labels: pl.DataFrame, edges: pl.DataFrame, rows_per_label: int
) -> bool:
    """Return whether `edges` link most `labels` of some FORMAT, and no sample refutes them.

    A sample of `values` may lack children, but in a hierarchy those that it has never exceed their
    parent. `rows_per_label` determines its size.
    """
    is_linked = pl.col(SERIES).is_in(pl.concat([edges[PARENT], edges[SERIES]]).implode())
    label_format = pl.col("label").str.replace_all(r"\p{L}+", "A").str.replace_all(r"[0-9]+", "9")
    linked_labels = labels.with_columns(label_format.alias(FORMAT), is_linked=is_linked).filter(
        pl.col("is_linked").mean().over(FORMAT) >= MIN_LINKED_SHARE
    )
    parents = linked_labels.select(pl.col(SERIES).alias(PARENT), FORMAT).join(
        edges.filter(pl.col(PARENT).is_duplicated()), PARENT, "semi"
    )
    if parents.is_empty():
        return False
    row_count = max(SAMPLE_SERIES_COUNT * rows_per_label, MIN_SAMPLE_ROW_COUNT)
    frame = values.frame.sample_head(min(row_count, MAX_SAMPLE_ROW_COUNT)).materialize()
    # The shortest children of a parent are not parents of each other.
    children = edges.join(parents, PARENT, "semi").filter(
        pl.col(CHILD_LENGTH) == pl.col(CHILD_LENGTH).min().over(PARENT)
    )
    sample = SeriesValues(frame, values.point_columns)
    sums = _compare_proposals(sample, children, [PARENT, PARENT_LENGTH])
    sums = sums.filter(pl.col("volume") + pl.col("child_volume") > 0)
    if sums.select(_build_isolated_match_predicate(sums).any()).item():
        return True
    # G1 may be a parent although G11 is not, so each length of a format can support it.
    is_exceeded = ~COVERS_CHILDREN
    refuted_formats = (
        sums.join(parents, PARENT)
        .group_by(FORMAT, PARENT_LENGTH)
        .agg(
            exceeded_count=is_exceeded.sum(),
            is_supported=(pl.len() > 1) & (is_exceeded.mean() <= MAX_EXCEEDED_SHARE),
        )
        .group_by(FORMAT)
        .agg(pl.sum("exceeded_count"), pl.any("is_supported"))
        .filter(pl.col("exceeded_count") >= MIN_EXCEEDED_COUNT, ~pl.col("is_supported"))
    )
    return not parents.join(refuted_formats, FORMAT, "anti").is_empty()


def _compare_proposals(values: SeriesValues, edges: pl.DataFrame, keys: list[str]) -> pl.DataFrame:
    """Return `compare_sums` of `values` for each group of `edges` with equal `keys`."""
    proposals = edges.group_by(keys).agg(pl.col(IS_NEXT_DIGIT).all()).with_row_index(GROUP)
    parents = proposals.select(GROUP, pl.col(GROUP).alias(PROPOSAL), pl.col(PARENT).alias(SERIES))
    return values.compare_sums(parents, edges.join(proposals, keys)).join(proposals, GROUP)


def _confirm_parents(values: SeriesValues, edges: pl.DataFrame) -> tuple[pl.DataFrame, list[int]]:
    """Return those of `edges` that `values` confirm, and the parents that exceed their children.

    All parents in `edges` have one length. The children of each are either all the codes that it
    begins, or those of one length: 1 may be the parent of 101, and 10 that of 1001.
    """
    keys = [PARENT, CHILD_LENGTH]
    any_length = pl.lit(ANY_LENGTH, edges.schema[CHILD_LENGTH]).alias(CHILD_LENGTH)
    has_several_lengths = pl.col(CHILD_LENGTH).n_unique().over(PARENT) > 1
    edges = pl.concat([edges.with_columns(any_length), edges.filter(has_several_lengths)])
    sums = (
        _compare_proposals(values, edges, keys)
        .sort(~IS_MATCH, CHILD_LENGTH)
        .unique(PARENT, keep="first")
    )
    # By chance, 1 can once equal the sum of 10 and 11, or the only one of them that sold.
    is_sum = _IS_SUM & (HAS_MANY_POINTS | (pl.col("child_volume") > pl.col("largest_child")))
    is_conclusive = ~pl.col(IS_NEXT_DIGIT) | (pl.col("point_count").filter(is_sum).sum() > 1)
    is_sum_level = (is_sum & is_conclusive).any()
    selling_count = (pl.col("volume") > 0).sum()
    # In a level of sums, a parent may have one child, a missing child or no sales.
    parents = sums.filter(
        _build_isolated_match_predicate(sums)
        | (is_sum_level & (2 * IS_MATCH.sum() >= selling_count) & IS_MATCH)
        | (is_sum_level & (2 * IS_MATCH.sum() > selling_count) & COVERS_CHILDREN)
    )
    mismatches = parents.filter(pl.col("difference") > pl.col("tolerance"))
    return edges.join(parents, keys, "semi"), mismatches[PARENT].to_list()


def _build_isolated_match_predicate(sums: pl.DataFrame) -> pl.Expr:
    """Return a predicate for a match that the number of comparisons in `sums` cannot explain."""
    extra_point_count = int(2 * math.log10(max(sums.height, 1)))
    return _IS_SUM & (pl.col("point_count") >= MIN_CONCLUSIVE_POINTS + extra_point_count)


def _compute_depths(codes: pl.Series, edges: pl.DataFrame) -> pl.DataFrame:
    """Return SERIES and DEPTH for all `codes`. `edges` links each leaf to all its ancestors."""
    ancestor_rank = pl.col(PARENT_LENGTH).rank("dense").over(SERIES)
    depths = [
        pl.DataFrame({SERIES: codes}).with_columns(pl.lit(1).alias(DEPTH)),
        edges.select(pl.col(PARENT).alias(SERIES), ancestor_rank.alias(DEPTH)),
        edges.select(SERIES, (ancestor_rank + 1).alias(DEPTH)),
    ]
    return pl.concat(depths, how="vertical_relaxed").group_by(SERIES).agg(pl.max(DEPTH))
