"""Matching of ids that two tables write in different case or with different spaces."""

from collections.abc import Sequence

import polars as pl

from fcaudit.base.errors import InputError, format_quoted_names
from fcaudit.data.labels import fold_labels
from fcaudit.report.diagnostics import FoldedIds

MAX_EXAMPLE_COUNT = 20


def unify_spellings(
    labels_by_table: list[pl.Series], table_names: Sequence[str], key_name: str
) -> tuple[list[pl.Series], FoldedIds | None]:
    """Return `labels_by_table` with each id spelled as in the first table that has it.

    Labels that are distinct in one table stay distinct. Also returns the ids that changed, if any.
    Raises InputError, naming `table_names` and `key_name`, if a label has several possible matches.
    """
    distinct_labels = [labels.unique() for labels in labels_by_table]
    if pl.concat(distinct_labels).n_unique() == max(map(len, distinct_labels)):
        return labels_by_table, None
    entries = pl.concat(
        pl.DataFrame({"label": labels, "folded": fold_labels(labels)}).with_columns(table=index)
        for index, labels in enumerate(distinct_labels)
    )
    entries = entries.with_columns(table_spelling_count=pl.len().over("folded", "table"))
    # If one table has every spelling, each is an id of its own and already has its exact matches.
    variants = entries.filter(
        pl.col("label").n_unique().over("folded") > pl.max("table_spelling_count").over("folded")
    ).sort("folded", "table", "label")
    if variants.is_empty():
        return labels_by_table, None
    _validate_unique_spellings(variants, table_names, key_name)
    replacements = (
        variants.select("label", replacement=pl.first("label").over("folded"))
        .filter(pl.col("label") != pl.col("replacement"))
        .unique(maintain_order=True)
    )
    unified_labels = [
        labels.replace(replacements["label"], replacements["replacement"])
        for labels in labels_by_table
    ]
    examples = replacements.select("replacement", "label").head(MAX_EXAMPLE_COUNT).rows()
    return unified_labels, FoldedIds(variants["folded"].n_unique(), list(map(list, examples)))


def _validate_unique_spellings(
    variants: pl.DataFrame, table_names: Sequence[str], key_name: str
) -> None:
    ambiguous = variants.filter(pl.col("table_spelling_count") > 1)
    if ambiguous.is_empty():
        return
    group = variants.filter(folded=ambiguous["folded"][0])
    table_index = ambiguous["table"][0]
    spellings = group.filter(table=table_index)["label"]
    unmatched = group.filter(~pl.col("label").is_in(spellings.implode())).row(0, named=True)
    raise InputError(
        f"The {key_name} '{unmatched['label']}' in {table_names[unmatched['table']]} could be any "
        f"of {format_quoted_names(spellings)} in {table_names[table_index]}.",
        "Spell each id the same way in both files.",
    )
