"""Measurements of how one number column relates to another: its level, and formulas."""

import math
from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

import polars as pl

MIN_CORRELATION_ROWS = 8
MIN_FORMULA_ROWS = 3
MAX_FORMULA_ROWS = 60


class Fit(NamedTuple):
    """A column compared with a reference, on the rows where both have a value."""

    volume_ratio: float = 1  # Σ|column| / Σ|reference|
    wape: float = 0
    correlation: float | None = None
    distinct_count: int = 0  # 0 if there is nothing to compare.

    def is_close(self, max_ratio: float = 1.35) -> bool:
        """Return whether the correlation is high beyond chance, at a level within `max_ratio`."""
        has_many_values = self.distinct_count >= MIN_CORRELATION_ROWS
        return has_many_values and (self.correlation or 0) >= 0.5 and self.is_within(max_ratio)

    def is_within(self, max_ratio: float) -> bool:
        """Return whether the volume is within a factor `max_ratio` of the reference's."""
        return 1 / max_ratio <= self.volume_ratio <= max_ratio

    def has_level_of(self, other: Fit, max_ratio: float) -> bool:
        """Return whether the volume is within a factor `max_ratio` of that of `other`."""
        return 1 / max_ratio <= self.volume_ratio / (other.volume_ratio or 1) <= max_ratio


def compare_columns(values: Mapping[str, pl.Series], reference: str | None) -> dict[str, Fit]:
    """Compare each of `values` with the one named `reference`. A missing key gives `Fit()`."""
    fits = defaultdict[str, Fit](Fit)
    if reference is None or reference not in values:
        return fits
    table = pl.DataFrame({str(index): column for index, column in enumerate(values.values())})
    table = table.with_columns(reference=values[reference]).drop_nulls("reference")
    # Each expression expands to all columns, so the query count does not depend on their number.
    value, actual = pl.exclude("reference"), pl.col("reference")
    aggregates = (
        (value.is_not_null() * actual.abs()).sum(),
        value.abs().sum(),
        (value - actual).abs().sum(),
        pl.when(value.count() >= MIN_CORRELATION_ROWS).then(pl.corr(value, actual).fill_nan(None)),
        value.drop_nulls().n_unique(),
    )
    statistics = [table.select(aggregate).row(0) for aggregate in aggregates]
    for name, total, volume, error, correlation, count in zip(values, *statistics, strict=True):
        if total:
            fits[name] = Fit(volume / total, error / total, correlation, count)
    return fits


def is_binary(values: pl.Series) -> bool:
    """Return whether `values` are zeros and ones."""
    return bool(values.max() == 1) and set(values.drop_nulls().unique()) == {0, 1}


def is_row_number(values: pl.Series) -> bool:
    """Return whether `values` count up from 0 or 1."""
    is_candidate = len(values) >= MIN_CORRELATION_ROWS and values[0] in (0, 1)
    return is_candidate and bool((values.diff()[1:] == 1).all())


def is_derived_error(rows: list[tuple[float, float, float]]) -> bool:
    """Return whether in each of `rows` (value, actual, forecast), one formula gives the value."""
    rows = [row for row in rows if row[0] is not None and row[1] and row[2] and row[1] != row[2]]
    values = [value for value, _, _ in rows[:MAX_FORMULA_ROWS]]
    if len(values) < MIN_FORMULA_ROWS or len(set(values)) < 2:
        return False
    tolerance = min(1, (max(values) - min(values)) / 20)  # They are rounded, to a unit at most.
    formulas = set(range(len(_compute_errors(1, 1))))
    for value, actual, forecast in rows[:MAX_FORMULA_ROWS]:
        errors = _compute_errors(actual, forecast)
        formulas = {
            i for i in formulas if math.isclose(errors[i], value, rel_tol=1e-3, abs_tol=tolerance)
        }
        if not formulas:
            return False
    return True


def _compute_errors(actual: float, forecast: float) -> list[float]:
    """Return the errors and accuracies that analysts compute, as ratios and as percentages."""
    gap, mean = forecast - actual, (abs(actual) + abs(forecast)) / 2
    ratio = min(actual, forecast) / max(actual, forecast)
    errors = []
    for error in (gap, gap / actual, gap / forecast, gap / mean, ratio):
        errors += [error, -error, abs(error), error * error]
        errors += [1 + error, 1 - error, 1 - abs(error), max(1 - abs(error), 0)]
    return errors + [100 * error for error in errors]
