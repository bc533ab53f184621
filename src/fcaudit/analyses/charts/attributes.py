"""How the HTML report presents series attributes: as groupings, and in descriptions."""

import polars as pl

from fcaudit.base import names
from fcaudit.data.tables import KeyColumn
from fcaudit.scoring.attributes import SeriesAttributes
from fcaudit.scoring.plan import ScoringPlan
from fcaudit.scoring.slicing import BAND, Slicing

MAX_DESCRIPTION_LENGTH = 200
AMOUNT_TOKENS = frozenset({"price", "cost", "margin", "value", "weight"})


def is_amount(key: KeyColumn) -> bool:
    """Return whether `key` holds amounts, such as prices, which do not define groups."""
    numbers = key.labels.cast(pl.Float64, strict=False).drop_nulls()
    if 2 * len(numbers) <= len(key.labels):
        return False
    return names.has_any_token(key.name, AMOUNT_TOKENS) or bool((numbers % 1 != 0).any())


def build_default_slicings(
    plan: ScoringPlan, series_sums: pl.DataFrame, attributes: SeriesAttributes
) -> dict[str, Slicing]:
    """Return the slicings of `series_sums` by band, and by each key of `plan` or of `attributes`.

    A key is omitted if it has one value, or a different value for each series.
    """
    requested_keys = [slicing.key for slicing in plan.requested_slicings]
    grouping_keys = [key for key in attributes.keys if key in requested_keys or not is_amount(key)]
    slicings = {
        key.name: Slicing(key.name, key)
        for key in (*plan.grain.keys, *grouping_keys)
        if 1 < series_sums[key.column].n_unique() < series_sums.height
        and key is not attributes.description_key
    }
    if series_sums.height > 1 and BAND not in slicings:
        slicings[BAND] = Slicing(BAND)
    return slicings


def is_series_grouping(plan: ScoringPlan, slicing: Slicing) -> bool:
    """Return whether `slicing` divides the series of `plan` into groups."""
    if (slicing.key,) == plan.grain.keys:  # The slices are the series themselves.
        return False
    return all(leaf.key or leaf.is_series_classification for leaf in slicing.leaves)


def build_description(attributes: SeriesAttributes) -> pl.Expr:
    """Return each series' `attributes` as text, labelled as `format_slice_name` labels them."""
    description_key = attributes.description_key
    parts = [description_key.decode_labels()] if description_key else []
    for key in attributes.keys:
        if key is description_key:
            continue
        has_name = key.labels.str.to_lowercase().str.contains(key.name.lower(), literal=True)
        labels = key.labels.zip_with(has_name, f"{key.name} " + key.labels)
        parts.append(pl.lit(labels).gather(pl.col(key.column)))
    description = pl.concat_str(parts or [pl.lit("")], separator=" · ", ignore_nulls=True)
    return description.str.head(MAX_DESCRIPTION_LENGTH)
