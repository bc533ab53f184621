"""The types of NumPy arrays by series and period, their size limit, and their division."""

import numpy as np
from numpy.typing import NDArray

from fcaudit.base import limits

type Floats = NDArray[np.float64]
type Integers = NDArray[np.int64]
type Mask = NDArray[np.bool]


def validate_cell_count(cell_count: int) -> None:
    """Raise InputError if an array of `cell_count` values is above the limit."""
    limits.validate_limit(
        limits.MAX_FILLED_VALUES,
        cell_count,
        "combinations of series and period",
        "Use a coarser --grain, or keep fewer rows with --where.",
    )


def divide(
    numerator: Floats | Integers, denominator: Floats | Integers, default: float = np.nan
) -> Floats:
    """Return `numerator` / `denominator`, with `default` where `denominator` is zero."""
    result = np.full(np.broadcast_shapes(numerator.shape, denominator.shape), default, np.float64)
    return np.divide(numerator, denominator, out=result, where=denominator != 0)
