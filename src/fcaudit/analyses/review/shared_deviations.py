"""The groups of series that share a deviation, such as a bias, which the other series lack."""

from collections.abc import Sequence

import polars as pl

from fcaudit.base.statistics import compute_t_critical_value
from fcaudit.data.labels import BLANK_LABEL, UNKNOWN_LABEL
from fcaudit.data.tables import KeyColumn

MIN_SERIES_PER_GROUP = 3
MIN_SAME_SIGN_SHARE = 0.7
MAX_SEARCH_ROUNDS = 3
GROUP_SCHEMA = {"column": pl.String, "label": pl.String, "deviation": pl.Float64}


def assign_deviating_groups(
    series: pl.DataFrame,
    key_columns: Sequence[str],
    keys: Sequence[KeyColumn],
    value: pl.Expr,
    min_deviation: float,
) -> pl.DataFrame:
    """Return `key_columns` and GROUP_SCHEMA for each of `series` that is in a deviating group.

    A group is one label of one of `keys`. It deviates if its mean `value` is at least
    `min_deviation` in magnitude, and differs significantly from that of the other series.
    The series of the most significant key's groups are removed before the next round, so a
    business unit is not blamed for one of its categories.
    """
    key_codes = dict.fromkeys([*key_columns, *(key.column for key in keys)])
    remaining = series.select(*key_codes, value=value).filter(pl.col("value").is_finite())
    assignments = [pl.DataFrame(schema={**series.select(key_columns).schema, **GROUP_SCHEMA})]
    test_count = sum(remaining[key.column].n_unique() for key in keys)
    for _ in range(MAX_SEARCH_ROUNDS):
        if not keys or remaining.height < 2 * MIN_SERIES_PER_GROUP:
            break
        critical_value = compute_t_critical_value(remaining.height - 2, test_count)
        candidates = [
            (key, _test_groups(remaining, key, min_deviation, critical_value)) for key in keys
        ]
        key, groups = max(candidates, key=lambda item: max(item[1]["t"].round(6), default=0))
        if groups.is_empty():
            break
        members = remaining.join(groups, key.column)
        assignments.append(members.select(*key_columns, *GROUP_SCHEMA))
        remaining = remaining.join(groups, key.column, "anti")
    return pl.concat(assignments)


def _test_groups(
    series: pl.DataFrame, key: KeyColumn, min_deviation: float, critical_value: float
) -> pl.DataFrame:
    """Return the deviating groups of `key`, each with its two-sample t statistic."""
    value, count, deviation = pl.col("value"), pl.col("count"), pl.col("deviation")
    total, total_squares = series.select(total=value.sum(), squares=(value**2).sum()).row(0)
    groups = (
        series.drop_nulls(key.column)
        .group_by(key.column)
        .agg(
            count=pl.len().cast(pl.Float64),
            deviation=value.mean(),
            positive_share=(value > 0).mean(),
            negative_share=(value < 0).mean(),
        )
    )
    other_count = series.height - count
    other_mean = (total - count * deviation) / other_count
    residual_squares = total_squares - count * deviation**2 - other_count * other_mean**2
    variance = residual_squares.clip(lower_bound=1e-9) / (series.height - 2)
    standard_error = (variance * (1 / count + 1 / other_count)).sqrt()
    same_sign_share = pl.when(deviation > 0).then("positive_share").otherwise("negative_share")
    return groups.with_columns(
        t=(deviation - other_mean) * deviation.sign() / standard_error,
        column=pl.lit(key.name),
        label=key.decode_labels().cast(pl.String),
    ).filter(
        count >= MIN_SERIES_PER_GROUP,
        other_count >= MIN_SERIES_PER_GROUP,
        deviation.abs() >= min_deviation,
        same_sign_share >= MIN_SAME_SIGN_SHARE,
        pl.col("t") > critical_value,
        ~pl.col("label").is_in([BLANK_LABEL, UNKNOWN_LABEL]),
    )
