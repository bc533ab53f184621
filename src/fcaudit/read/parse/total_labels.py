"""The labels and path ids that propose a parent series. These functions never read rows."""

from enum import IntEnum

import polars as pl

from fcaudit.data.labels import BLANK_LABEL
from fcaudit.read.parse import vocabulary


class LabelKind(IntEnum):
    """How strongly a label suggests a total, in ascending order."""

    ORDINARY = 0
    AFFIXED = 1  # "Total Europe", but also "Total Care".
    BLANK = 2
    GENERIC = 3  # "All", or "Total fruit" in a row of the group fruit.
    TOTAL = 4  # "Total", which is also a brand.
    RESERVED = 5  # "Grand Total" or "<aggregated>", which name no product.


RESERVED_PATTERN = (
    r"(?i)^((grand|overall) (totals?|result)|sub[ -]?totals?( .*)?|\(all\)|<aggregated>"
    r"|(gesamt|zwischen)(summe|ergebnis)|total g[eé]n[eé]ral):?$"
)
GENERIC_PATTERN = (
    r"(?i)^[<(\[_]*(all|alle|tous|todos|tutti|overall|sum|total|aggregated?|\*)[>)\]_]*$"
)
AFFIX_PATTERN = (
    r"(?i)^((sub)?total|all|sum of|summe|gesamt)[\s:_-]+"
    r"|[\s:_-]+\(?((sub)?total|all|summe|gesamt|ergebnis|result)\)?:?$"
)
CANDIDATE_SUBSTRINGS = [
    *vocabulary.TOTAL_LABEL_SUBSTRINGS,
    *("all", "tous", "todos", "tutti", "sum", "aggregate", "*", BLANK_LABEL),
]
# Unlike a hyphen or an underscore, these characters are rare in product codes.
PATH_SEPARATORS = "/|>:\\"


def classify_labels(labels: pl.Series) -> pl.Series:
    """Return the LabelKind of each of the distinct, normalized `labels` of one column.

    All are ORDINARY if the column has no label that a total could sum.
    """
    kinds = pl.zeros(len(labels), pl.UInt8, eager=True)
    indices = labels.str.contains_any(CANDIDATE_SUBSTRINGS, ascii_case_insensitive=True).arg_true()
    if indices.is_empty():
        return kinds
    text = pl.lit(labels.gather(indices))
    conditions = {
        LabelKind.RESERVED: text.str.contains(RESERVED_PATTERN),
        LabelKind.TOTAL: text.str.contains(vocabulary.TOTAL_LABEL_PATTERN),
        LabelKind.GENERIC: text.str.contains(GENERIC_PATTERN),
        LabelKind.BLANK: text == BLANK_LABEL,
        LabelKind.AFFIXED: text.str.contains(AFFIX_PATTERN),
    }
    branches = [pl.when(condition).then(kind.value) for kind, condition in conditions.items()]
    kinds.scatter(indices, pl.select(pl.coalesce(*branches, 0).cast(pl.UInt8)).to_series())
    if (kinds >= LabelKind.BLANK.value).all():
        return pl.zeros(len(labels), pl.UInt8, eager=True)
    return kinds


def strip_total_affix(labels: pl.Series) -> pl.Series:
    """Return `labels` without a prefix or suffix such as "Total"."""
    return labels.str.replace(AFFIX_PATTERN, "")


def find_separators(labels: pl.Series) -> list[str]:
    """Return each character with which one of the distinct `labels` extends another.

    The most frequent character is first. For "A", "A|x" and "A > y", these are "|" and ">".
    """
    sorted_labels = labels.sort()
    is_prefix = sorted_labels.shift(-1).str.starts_with(pl.lit(sorted_labels)).fill_null(False)
    if not is_prefix.any():
        return []
    label, prefix = pl.col("label"), pl.col("prefix")
    suffix = label.str.strip_prefix(prefix)
    separator = pl.coalesce(
        suffix.str.extract(r"^\s*([^\p{L}\p{N}\p{M}\s])"), suffix.str.extract(r"^(\s)")
    )
    counts = (
        pl.DataFrame({"label": sorted_labels, "is_prefix": is_prefix})
        .with_columns(prefix=pl.when("is_prefix").then(label).shift().forward_fill())
        .filter(label.str.starts_with(prefix))
        .group_by(separator=separator)
        .len()
        .drop_nulls()
    )
    return counts.sort("len", "separator", descending=True)["separator"].to_list()


def has_extended_code(labels: pl.Series) -> bool:
    """Return whether one of the distinct `labels` begins at least two others, as A begins A1."""
    if labels.str.len_bytes().n_unique() < 2:
        return False
    label = pl.lit(labels.sort())
    return bool(pl.select(label.shift(-2).str.starts_with(label).any()).item())


def split_paths(labels: pl.Series, separator: str) -> pl.Series:
    """Return the list of non-empty components between the `separator`s of each of `labels`."""
    components = labels.str.split(separator).list.eval(pl.element().str.strip_chars())
    return components.list.filter(pl.element() != "")


def detect_path_roots(labels: pl.Series, separator: str) -> pl.Series:
    """Return a mask of the `labels` that begin paths with `separator`, as in Total/tea.

    A separator outside PATH_SEPARATORS must follow the root in most of the other labels, because
    "Total-Care" is a product.
    """
    paths = split_paths(labels, separator)
    roots = paths.filter(paths.list.len() > 1).list.first().rename("root").value_counts()
    if separator not in PATH_SEPARATORS:
        roots = roots.filter(2 * pl.col("count") > len(labels))
    return labels.is_in(roots["root"].implode())
