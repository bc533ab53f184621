"""Placeholder labels for missing values, and detection of near-duplicate labels."""

import polars as pl

BLANK_LABEL = "(blank)"
UNKNOWN_LABEL = "(unknown)"
MAX_SIMILAR_LABEL_GROUPS = 20
LABEL_SEPARATORS = "-_. '\u2019\u2013"


def is_ascii(text: pl.Series) -> bool:
    """Return whether every value of `text` consists of ASCII characters."""
    return bool((text.str.len_bytes() == text.str.len_chars()).all())


def fold_labels(labels: pl.Series) -> pl.Series:
    """Return `labels` in lowercase and without spaces, except that 1 11 differs from 11 1."""
    # Uppercase first, so that ß equals SS.
    text = labels.str.to_uppercase().str.to_lowercase()
    return text.str.replace_all(r"(\d)\s+(\d)", "$1|$2").str.replace_all(r"\s+", "")


def find_similar_labels(labels: pl.Series) -> list[list[str]]:
    """Return groups of `labels` that differ only by case, spacing, punctuation or leading zeros.

    Returns at most MAX_SIMILAR_LABEL_GROUPS groups.
    """
    text = labels if is_ascii(labels) else labels.str.normalize("NFKC")
    lowercase = pl.col("text").str.to_lowercase()
    candidates = (
        pl.LazyFrame({"label": labels, "text": text})
        .with_columns(coarse_key=_strip_separators_and_leading_zeros(lowercase))
        .collect()
    )
    if candidates["coarse_key"].n_unique() == candidates.height:
        return []
    # A separator between digits is significant: 1_11 differs from 11_1.
    delimited = lowercase.str.replace_all("([0-9])[-_. ]+([0-9])", "$1|$2")
    groups = (
        candidates.filter(pl.col("coarse_key").is_duplicated())
        .group_by(exact_key=_strip_separators_and_leading_zeros(delimited))
        .agg(pl.col("label").sort())
        .filter(pl.col("label").list.len() > 1)
    )
    return groups.sort("exact_key").head(MAX_SIMILAR_LABEL_GROUPS)["label"].to_list()


def _strip_separators_and_leading_zeros(text: pl.Expr) -> pl.Expr:
    return text.str.replace_many(list(LABEL_SEPARATORS), [""]).str.strip_chars_start("0")
