"""The search for total series: their labels propose children, and the values confirm them.

A proposal treats some of a series' labels as wildcards. Proposals are tested from the fewest
wildcards to the most, each against the series that are not yet known to be totals.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations

import polars as pl

from fcaudit.base.errors import InputError
from fcaudit.read.normalize.parent_sums import (
    COVERS_CHILDREN,
    GROUP,
    HAS_MANY_POINTS,
    IS_MATCH,
    PROPOSAL,
    RELATIVE_TOLERANCE,
    SERIES,
    VALUE,
    SeriesValues,
    build_confirmation_predicate,
)
from fcaudit.read.parse.total_labels import LabelKind

FIRST_ROW = "first row"
KIND = "strongest kind"
IS_REQUESTED = "is requested"
IS_PATH_PREFIX = "is path prefix"
# Relative. In a table without actuals, the forecasts of the levels need not be reconciled.
FORECAST_TOLERANCE = 0.2
# With more columns that could be wildcards, only trailing runs and single columns are tried.
MAX_COMBINED_COLUMNS = 3


@dataclass(frozen=True)
class IdColumn:
    """The input column `name`, with codes in `column`. Each series is aligned with `labels`."""

    name: str
    column: str
    labels: pl.Series
    kinds: pl.Series  # LabelKind values.
    group_labels: pl.Series  # "Tea" for "Tea Total". Null for a label without an affix.
    group_codes: pl.Series  # The code of the group label, if the column has it.
    is_requested: pl.Series  # The label suggests a total, and --where selects it.
    is_path_prefix: pl.Series  # The label is "A", and another is "A/x".
    is_filtered: bool  # A --where condition names the column.

    @property
    def kind_column(self) -> str:
        return f"{self.column} kind"

    def gather_values(self, values: pl.Series) -> pl.Expr:
        """Return the item of `values` for each series' label."""
        return pl.lit(values).gather(pl.col(self.column))


class TotalSearch:
    """Finds the totals among `series`, which has SERIES in input order and the codes of `columns`.

    `values` are actuals if `has_actuals`, and otherwise forecasts. Errors name `table_name`.
    """

    def __init__(
        self,
        table_name: str,
        columns: Sequence[IdColumn],
        series: pl.DataFrame,
        values: SeriesValues,
        has_actuals: bool,
    ) -> None:
        self._table_name = table_name
        self._columns = columns
        self._values = values
        self._has_actuals = has_actuals
        self._series = _add_label_columns(series, columns)
        self._totals: set[int] = set()
        self._leaves: set[int] = set()  # Labelled as totals, but with nothing below them.
        self._unconfirmed: list[pl.DataFrame] = []  # Comparisons of series labelled "Total".

    def find_totals(self) -> pl.DataFrame:
        """Return the rows of `series` that are totals. Raises InputError if one is ambiguous."""
        candidates = self._list_candidates()
        for index, (wildcards, kind, indices) in enumerate(candidates):
            # A series that may be a total over the same columns is not a child.
            pending = set(indices)
            for other_wildcards, _, other_indices in candidates[index + 1 :]:
                if other_wildcards == wildcards:
                    pending |= other_indices
            children = self._select_remaining(~_is_among(pending))
            self._test_matching_ids(wildcards, kind, indices, children)
            if kind == LabelKind.AFFIXED:
                self._test_adjacent_rows(indices, children)
            self._test_whole_grouping(wildcards, indices)
        self._resolve_unconfirmed_labels()
        return self._series.filter(_is_among(self._totals))

    def _select_remaining(self, *predicates: pl.Expr) -> pl.DataFrame:
        return self._series.filter(~_is_among(self._totals), *predicates)

    def _list_candidates(self) -> list[tuple[tuple[int, ...], int, set[int]]]:
        """Return the wildcard column indices, label kind and series of each proposal type."""
        kind_columns = [column.kind_column for column in self._columns]
        signatures = self._series.filter(pl.col(KIND) > 0).group_by(kind_columns).agg(SERIES)
        series_by_type: defaultdict[tuple[tuple[int, ...], int], set[int]] = defaultdict(set)
        for *kinds, indices in signatures.iter_rows():
            for wildcards in _iter_subsets([index for index, kind in enumerate(kinds) if kind]):
                series_by_type[wildcards, max(kinds[index] for index in wildcards)].update(indices)
        types = sorted(
            series_by_type, key=lambda key: (len(key[0]), key[1], len(series_by_type[key]), key[0])
        )
        return [(wildcards, kind, series_by_type[wildcards, kind]) for wildcards, kind in types]

    def _test_matching_ids(
        self, wildcards: tuple[int, ...], kind: int, indices: set[int], children: pl.DataFrame
    ) -> None:
        """Compare each series in `indices` with the `children` that match outside `wildcards`."""
        parents = self._select_remaining(_is_among(indices)).with_columns(
            pl.col(SERIES).alias(PROPOSAL)
        )
        fixed = [column for index, column in enumerate(self._columns) if index not in wildcards]
        for column in fixed:  # The children of "Tea Total" have the label "Tea".
            code = pl.col(column.column)
            is_literal = code.is_in(children[column.column].implode())
            group_code = pl.when(~is_literal).then(column.gather_values(column.group_codes))
            parents = parents.with_columns(pl.coalesce(group_code, code).alias(column.column))
        keys = [column.column for column in fixed]
        if keys:
            groups = parents.select(keys).unique().with_row_index(GROUP)
            parents, children = parents.join(groups, keys), children.join(groups, keys)
        else:
            parents, children = _assign_single_group(parents), _assign_single_group(children)
        if children.is_empty() or parents.is_empty():
            return
        is_match = IS_MATCH
        if not self._has_actuals and kind > LabelKind.AFFIXED:
            is_match = pl.col("difference") < FORECAST_TOLERANCE * pl.col("volume")
        is_total = build_confirmation_predicate(is_match)
        if kind == LabelKind.AFFIXED:  # Other totals are no evidence about "Total Care".
            is_total &= is_match
        elif kind == LabelKind.GENERIC:
            is_total |= is_match
        elif kind == LabelKind.TOTAL:
            is_total |= is_match | COVERS_CHILDREN | (pl.col("volume") == 0)
        elif kind == LabelKind.RESERVED:
            is_total = pl.lit(True)
        sums = self._values.compare_sums(parents, children)
        self._totals.update(sums.filter(is_total)[PROPOSAL])
        if children[IS_PATH_PREFIX].any():
            leaf_sums = self._values.compare_sums(parents, children.filter(~pl.col(IS_PATH_PREFIX)))
            self._totals.update(leaf_sums.filter(is_total)[PROPOSAL])
        if sums.select(is_match.any()).item():
            self._leaves.update(parents.join(sums, PROPOSAL, "anti")[SERIES])
        if kind == LabelKind.TOTAL:
            self._unconfirmed.append(sums)

    def _test_adjacent_rows(self, indices: set[int], children: pl.DataFrame) -> None:
        """Compare each series in `indices` with a run of `children` directly above or below it.

        The run is the one whose sum over all points is nearest to that of the series.
        """
        rows = self._values.frame.filter(pl.col(VALUE).is_finite())
        volumes = rows.summarize([SERIES], {VALUE: "sum"})
        for is_below in (False, True):
            parents = self._select_remaining(_is_among(indices), ~pl.col(IS_REQUESTED))
            if parents.is_empty() or children.is_empty():
                return
            is_child = pl.col(SERIES).is_in(children[SERIES].implode())
            ordered = volumes.sort(SERIES, descending=is_below).with_columns(
                end=is_child.cum_sum().cast(pl.Int64),
                cumulative=pl.when(is_child).then(pl.col(VALUE)).otherwise(0.0).cum_sum(),
            )
            members = ordered.filter(is_child)
            starts = members.select(
                start=pl.col("end") - 1, offset=pl.col("cumulative") - pl.col(VALUE)
            )
            runs = (
                ordered.join(parents, SERIES, "semi")
                .with_columns(offset=pl.col("cumulative") - pl.col(VALUE))
                .sort("offset")
                .join_asof(starts.sort("offset"), on="offset", strategy="nearest")
                .filter(pl.col("start") < pl.col("end"))
                .with_columns(pl.col(SERIES).alias(PROPOSAL), pl.col(SERIES).alias(GROUP))
            )
            if runs.is_empty():
                continue
            run_members = (
                runs.select(GROUP, end=pl.int_ranges(pl.col("start") + 1, pl.col("end") + 1))
                .explode("end")
                .join(members, "end")
            )
            # The run was chosen to match in total, so a few points must match without rounding.
            is_exact = pl.col("difference") <= RELATIVE_TOLERANCE**2 * pl.col("volume")
            is_match = IS_MATCH & (HAS_MANY_POINTS | is_exact)
            sums = self._values.compare_sums(runs, run_members)
            self._totals.update(
                sums.filter(build_confirmation_predicate(is_match) & is_match)[PROPOSAL]
            )

    def _test_whole_grouping(self, wildcards: tuple[int, ...], indices: set[int]) -> None:
        """Compare the sum of the series in `indices` with that of each other grouping.

        The series of one grouping have labels of totals in the same columns, or in none.
        """
        parents = self._select_remaining(_is_among(indices), ~pl.col(IS_REQUESTED))
        if parents.is_empty():
            return
        # "Total Care" belongs to the grouping of the ordinary products.
        flags = [pl.col(column.kind_column) > LabelKind.AFFIXED.value for column in self._columns]
        is_other_grouping = ~pl.all_horizontal(flags[index] for index in wildcards)
        grouping = pl.concat_str(flags).rank("dense").cast(pl.UInt32)
        children = self._select_remaining(~_is_among(indices), is_other_grouping)
        children = children.with_columns(grouping.alias(GROUP))
        if children.is_empty():
            return
        proposals = parents.select(SERIES).join(children.select(GROUP).unique(), how="cross")
        sums = self._values.compare_sums(
            proposals.with_columns(pl.col(GROUP).alias(PROPOSAL)), children
        )
        is_exact = pl.col("difference") <= RELATIVE_TOLERANCE * pl.col("volume")
        has_enough_children = pl.col("child_count") >= max(parents.height, 2)
        matches = sums.filter(IS_MATCH, HAS_MANY_POINTS | is_exact, has_enough_children)
        if not matches.is_empty():
            self._totals.update(parents[SERIES])
            self._leaves.update(children.join(matches, GROUP, "semi")[SERIES])

    def _resolve_unconfirmed_labels(self) -> None:
        """Decide on the series labelled "Total" that no sum confirmed.

        One that is smaller than a child is a product. One that was never compared is a total.
        """
        is_unresolved = (pl.col(KIND) >= LabelKind.TOTAL.value) & ~pl.col(IS_REQUESTED)
        unresolved = set(self._select_remaining(is_unresolved)[SERIES])
        products: set[int] = set()
        ambiguous: set[int] = set()
        for sums in self._unconfirmed:
            is_product = pl.col("volume") < pl.col("largest_child")
            products.update(sums.filter(is_product)[PROPOSAL])
            ambiguous.update(sums.filter(~is_product)[PROPOSAL])
        ambiguous = (ambiguous - products) & unresolved
        if ambiguous and self._has_actuals:
            self._validate_filtered(min(ambiguous))
        totals = unresolved - products - (self._leaves - ambiguous)
        if len(self._totals | totals) < self._series.height:
            self._totals |= totals

    def _validate_filtered(self, index: int) -> None:
        """Raise InputError unless --where names the column in which series `index` says "Total"."""
        row = self._series.row(index, named=True)
        column = max(self._columns, key=lambda column: row[column.kind_column])
        if column.is_filtered:
            return
        label = column.labels[row[column.column]]
        raise InputError(
            f"{self._table_name}, column '{column.name}': '{label}' is labelled as a total, but "
            "the other rows add up to more, so they may include subtotals.",
            f"Exclude it and any subtotal, as with --where '{column.name}!={label}'. "
            "If it is an ordinary series, rename it.",
        )


def _add_label_columns(series: pl.DataFrame, columns: Sequence[IdColumn]) -> pl.DataFrame:
    """Return `series` with the kind of its label in each of `columns`, and their summaries."""
    kinds = {}
    for column in columns:
        kind = column.gather_values(column.kinds)
        group_label = column.gather_values(column.group_labels.str.to_lowercase())
        names_own_group = pl.any_horizontal(
            group_label == other.gather_values(other.labels.str.to_lowercase()) for other in columns
        )
        kinds[column.kind_column] = (
            pl.when(names_own_group).then(LabelKind.GENERIC.value).otherwise(kind)
        )
    return series.with_columns(**kinds).with_columns(
        pl.max_horizontal(list(kinds)).alias(KIND),
        pl.any_horizontal(c.gather_values(c.is_requested) for c in columns).alias(IS_REQUESTED),
        pl.any_horizontal(c.gather_values(c.is_path_prefix) for c in columns).alias(IS_PATH_PREFIX),
    )


def _iter_subsets(indices: list[int]) -> Iterator[tuple[int, ...]]:
    """Yield the non-empty subsets of `indices` that are tried as wildcards."""
    for size in range(1, len(indices) + 1):
        if size == 1 or len(indices) <= MAX_COMBINED_COLUMNS:
            yield from combinations(indices, size)
        else:
            yield tuple(indices[-size:])


def _is_among(indices: set[int]) -> pl.Expr:
    return pl.col(SERIES).is_in(pl.Series(list(indices), dtype=pl.UInt32).implode())


def _assign_single_group(series: pl.DataFrame) -> pl.DataFrame:
    return series.with_columns(pl.lit(0, pl.UInt32).alias(GROUP))
