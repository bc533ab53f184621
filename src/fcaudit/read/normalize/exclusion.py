"""Removal of rows from a table, with a count for each reason."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

import polars as pl

from fcaudit.data.tables import EncodedTable

RULE_INDEX = "rule_index"


def exclude_rows(
    table: EncodedTable, rules: Mapping[str, pl.Expr], row_key: list[str] | None = None
) -> EncodedTable:
    """Return `table` without the rows that match `rules`, which maps reasons to predicates.

    Each row is added to `exclusion_counts` under the first reason that matches. For a long table,
    rows with equal `row_key` columns are counted once.
    """
    if not rules:
        return table
    rule_index = pl.coalesce(pl.when(rule).then(index) for index, rule in enumerate(rules.values()))
    excluded_rows = table.frame.with_columns(rule_index.alias(RULE_INDEX)).filter(
        pl.col(RULE_INDEX).is_not_null()
    )
    if row_key:
        excluded_rows = excluded_rows.group_by(row_key, {RULE_INDEX: "min"})
    reasons = list(rules)
    counts_by_rule = excluded_rows.summarize([RULE_INDEX], {"row_count": "len"})
    counts = Counter({reasons[index]: count for index, count in counts_by_rule.iter_rows()})
    if not counts:
        return table
    frame = table.frame.filter(~pl.any_horizontal(rules.values()).fill_null(False))
    return replace(table, frame=frame, exclusion_counts=table.exclusion_counts + counts)
