"""The forecast origins of a table. An origin and a lag may each have a unit of their own."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import polars as pl

from fcaudit.data.columns import ORIGIN, PERIOD_INDEX
from fcaudit.engine import gather_or_null


class OriginBounds(NamedTuple):
    """The table's periods that each origin spans. A monthly cycle spans four or five weeks."""

    first_periods: pl.Series
    last_periods: pl.Series

    @classmethod
    def from_periods(cls, period_indices: pl.Series) -> Self:
        """Return the bounds of origins that each lie within one of `period_indices`."""
        return cls(period_indices, period_indices)


@dataclass(frozen=True)
class Origins:
    """The distinct forecast origins of a table, in order of time.

    The ORIGIN column holds an index into `period_indices`, or its length if a row has no origin.
    """

    # The cycle of each origin. It is an index of the table's periods only if `lag_unit` is None.
    period_indices: pl.Series
    cutoff_periods: pl.Series  # The index of the table's last period that had ended at each origin.
    labels: pl.Series
    bounds: OriginBounds
    lag_unit: str | None = None  # The unit that LAG counts, if it is not the table's period.
    has_consistent_lags: bool = True  # False if a lag column contradicts the dates.
    lags: tuple[int, ...] = ()  # The lags that are in scope.
    horizon: int = 0  # The number of the table's periods that an origin forecasts at `lags`.
    max_lag: int = 0  # The maximum of all lags, including those out of scope.
    is_nullable: bool = True  # Whether a row may have no origin.
    has_overlap: bool = False  # Whether a period may have forecasts from several origins.

    @property
    def cardinality(self) -> int:
        """The number of ORIGIN codes, including the code for no origin."""
        return len(self.period_indices) + 1

    @property
    def periods_ahead(self) -> pl.Expr:
        """Each row's period index minus its origin's first. LAG may count differently."""
        return pl.col(PERIOD_INDEX) - gather_by_origin(self.bounds.first_periods)

    @property
    def is_after_origin(self) -> pl.Expr:
        """Whether a row's period is later than every period that its origin spans."""
        return pl.col(PERIOD_INDEX) > gather_by_origin(self.bounds.last_periods)

    @property
    def has_unique_periods(self) -> bool:
        """Whether period and lag determine the origin. False for weekly snapshots of months."""
        return self.has_consistent_lags and self.period_indices.is_unique().all()


def gather_by_origin(values: pl.Series) -> pl.Expr:
    """Return the element of `values` for each row's ORIGIN, or null if the row has no origin."""
    return gather_or_null(values, pl.col(ORIGIN))
