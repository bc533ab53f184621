"""Expressions that merge rows: quantities are summed, and rates are averaged by quantity."""

import polars as pl

from fcaudit.data.columns import IN_TRANSIT, ON_HAND, OPENING_STOCK, OVER_COST, UNDER_COST, WEIGHT

RATE_COLUMNS = frozenset({WEIGHT, UNDER_COST, OVER_COST})
# A sum up to this fraction of the sum of its absolute terms is floating-point rounding error.
RESIDUE_TOLERANCE = 1e-12


def is_stock_column(column: str) -> bool:
    """Return whether the canonical `column` holds stock, which is additive over series."""
    return column.startswith((ON_HAND, OPENING_STOCK, IN_TRANSIT))


def sum_if_complete(value: pl.Expr, *, nulls_are_zero: bool) -> pl.Expr:
    """Return the sum of `value`, or null if any term is null.

    With `nulls_are_zero`, the sum is null only if every term is null.
    """
    is_complete = value.count() > 0 if nulls_are_zero else value.null_count() == 0
    return pl.when(is_complete).then(remove_float_residue(value.sum(), value.abs().sum()))


def build_rate_terms(rate_column: str, quantity: pl.Expr) -> dict[str, pl.Expr]:
    """Return the terms to sum for the mean of `rate_column`, weighted by `quantity`.

    The terms are in the order of the parameters of `compute_rate_from_sums`.
    """
    rate = pl.col(rate_column).fill_nan(None)
    rated_quantity = pl.when(rate.is_not_null()).then(quantity.fill_nan(None))
    return {
        rate_column: rate,
        f"{rate_column} rows": rate.is_not_null().cast(pl.Int64),
        f"{rate_column} value": rate * rated_quantity,
        f"{rate_column} size": rated_quantity,
    }


def compute_rate_from_sums(
    rate_sum: pl.Expr, row_count: pl.Expr, value_sum: pl.Expr, quantity_sum: pl.Expr
) -> pl.Expr:
    """Return the weighted mean rate, `value_sum` / `quantity_sum`.

    If that is negative or not finite, returns the unweighted mean, `rate_sum` / `row_count`.
    """
    weighted_mean = value_sum / quantity_sum
    return (
        pl.when(weighted_mean.is_finite() & (weighted_mean >= 0))
        .then(weighted_mean)
        .when(row_count > 0)
        .then(rate_sum / row_count)
    )


def compute_weighted_rate(rate_column: str, quantity: pl.Expr) -> pl.Expr:
    """Return an aggregation for the mean of `rate_column`, weighted by `quantity`."""
    terms = build_rate_terms(rate_column, quantity)
    return compute_rate_from_sums(*(term.sum() for term in terms.values()))


def remove_float_residue(total: pl.Expr, absolute_total: pl.Expr) -> pl.Expr:
    """Return `total`, or 0 if it is within RESIDUE_TOLERANCE of 0, relative to `absolute_total`."""
    return pl.when(total.abs() <= RESIDUE_TOLERANCE * absolute_total).then(0.0).otherwise(total)
