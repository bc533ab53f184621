"""Normalization and encoding of ids and other labels, consistent across tables."""

import polars as pl

from fcaudit.data.labels import BLANK_LABEL, is_ascii


def cast_to_text(value: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    """Return `value`, of type `dtype`, as a text file would hold it: the id 1001.0 is 1001."""
    if dtype.is_decimal():
        return value.cast(pl.String).str.replace(r"\.0+$|(\.\d*?[1-9])0+$", "$1")
    if dtype.is_float():
        number = value.cast(pl.Float64).fill_nan(None)
        integer = pl.when(number == number.floor()).then(number.cast(pl.Int128, strict=False))
        return pl.coalesce(integer.cast(pl.String), number.cast(pl.String))
    return value.cast(pl.String)


def normalize_labels(values: pl.Series) -> pl.Series:
    """Return `values` as stripped text in Unicode NFC. Empty values become BLANK_LABEL."""
    text = pl.select(cast_to_text(pl.lit(values), values.dtype)).to_series()
    if not is_ascii(text):
        text = text.str.normalize("NFC").str.replace_all("[\u00a0\u202f]", " ")
    text = text.str.strip_chars(" \t\r\n\0\u200b\ufeff")
    text = text.set((text == "").fill_null(False), None)
    # pandas writes 1001 as 1001.0 in an integer column that has a null.
    if text.str.ends_with(".0").any():
        text = text.str.replace(r"^(\d+)\.0$", "$1")
    return text.fill_null(BLANK_LABEL)


def restore_leading_zeros(labels: pl.Series, reference_labels: pl.Series) -> pl.Series:
    """Return `labels`, saved as numbers, with the leading zeros they have in `reference_labels`.

    A label is unchanged if it matches several of `reference_labels`.
    """
    padded = reference_labels.filter(reference_labels.str.contains(r"^0\d+$")).unique()
    unpadded = padded.str.replace(r"^0+(\d)", "$1")
    is_unambiguous = unpadded.is_unique() & ~unpadded.is_in(reference_labels.implode())
    if not is_unambiguous.any():
        return labels
    return labels.replace(unpadded.filter(is_unambiguous), padded.filter(is_unambiguous))


def encode_labels(labels: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Return the sorted distinct `labels`, and the index of each label among them.

    Numeric labels come first, in numeric order.
    """
    numbers = labels.cast(pl.Float64, strict=False)
    sort_indices = labels.arg_sort()
    if numbers.count():
        sort_indices = (
            pl.DataFrame({"number": numbers, "label": labels})
            .select(pl.arg_sort_by("number", "label", nulls_last=True))
            .to_series()
        )
    sorted_labels = labels.gather(sort_indices)
    is_first = sorted_labels.ne_missing(sorted_labels.shift())
    codes = sort_indices.clone().scatter(sort_indices, is_first.cum_sum() - 1)
    return sorted_labels.filter(is_first), codes.cast(pl.UInt32)
