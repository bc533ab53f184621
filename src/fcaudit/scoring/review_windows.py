"""Windows: inclusive ranges of a grain's periods."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import polars as pl

from fcaudit.base import names
from fcaudit.data.timeline import NUMBERED_PERIOD, Timeline
from fcaudit.scoring.grain import Period
from fcaudit.scoring.plan import ScoringPlan
from fcaudit.scoring.points import GRAIN_PERIOD
from fcaudit.settings.parsers import MONTHS

YEAR_TOKENS = frozenset({"year", "fy", "yr"})
INSIDE_WINDOW = "inside"


class PeriodWindow(NamedTuple):
    """The period indices from `first_period` to `last_period`, inclusive."""

    first_period: int
    last_period: int

    @property
    def period_predicate(self) -> pl.Expr:
        """Whether a point's period is in this window."""
        return pl.col(GRAIN_PERIOD).is_between(self.first_period, self.last_period)

    def count_periods(self, periods: Iterable[int]) -> int:
        """Return the number of `periods` that are in this window."""
        return sum(self.first_period <= period <= self.last_period for period in periods)

    def format_label(self, plan: ScoringPlan) -> str:
        """Return "FIRST..LAST" in the period labels of `plan`, or one label if both are equal."""
        labels = plan.grain.period.lookup_labels(plan.rows.timeline, pl.Series(self))
        return "..".join(dict.fromkeys(labels))


@dataclass(frozen=True, kw_only=True)
class WindowMembership(Period):
    """A grouping with index 1 for the periods of `base` in `window`, and 0 for the others."""

    base: Period
    window: PeriodWindow

    def compute_indices(self, timeline: Timeline, period_indices: pl.Series) -> pl.Series:
        """Return 1 for each of the native `period_indices` of `timeline` in the window, else 0."""
        indices = self.base.compute_indices(timeline, period_indices)
        return indices.is_between(*self.window).cast(pl.Int64)

    def format_labels(self, timeline: Timeline, period_indices: pl.Series) -> pl.Series:
        """Return INSIDE_WINDOW or "outside" for each of the native `period_indices`."""
        labels = pl.Series(["outside", INSIDE_WINDOW])
        return labels.gather(self.compute_indices(timeline, period_indices))


def build_recent_windows(plan: ScoringPlan, last_period: int) -> dict[str, PeriodWindow]:
    """Return the scorecard's windows that end at `last_period`, by name.

    "year_to_date" is omitted if the year of that period is unknown in `plan`.
    """
    windows = {
        "latest": PeriodWindow(last_period, last_period),
        "last_3": PeriodWindow(last_period - 2, last_period),
    }
    timeline = plan.rows.timeline
    if not timeline:
        return windows
    years = _compute_period_years(plan)
    if years is None:
        return windows
    periods = plan.grain.period.compute_indices(timeline, timeline.period_indices)
    last_year = years.filter(periods <= last_period)[-1]
    if last_year is not None:
        windows["year_to_date"] = PeriodWindow(periods.filter(years == last_year)[0], last_period)
    return windows


def _compute_period_years(plan: ScoringPlan) -> pl.Series | None:
    """Return the year of each period of the timeline, which is the fiscal year if that is known."""
    timeline, calendar = plan.rows.timeline, plan.dataset.calendar
    assert timeline is not None
    periods = timeline.period_indices
    if calendar:
        year_columns = [name for name in calendar.labels if names.has_any_token(name, YEAR_TOKENS)]
        if year_columns:
            # Prefer a qualified name, such as "fiscal year", and then the fewest distinct values.
            year_column = max(
                year_columns,
                key=lambda name: (
                    names.normalize_name(name) != "year",
                    -calendar.labels[name].n_unique(),
                ),
            )
            return calendar.map_to_periods(year_column, timeline, periods)[0]
    if timeline.fiscal:
        return timeline.format_period_labels(timeline.period, periods).str.extract(r"^\D*(\d+)")
    if timeline.period == NUMBERED_PERIOD:
        return None
    start_month = MONTHS.index(plan.settings.fiscal_year_start or MONTHS[0])
    return (timeline.convert_period_indices("month", periods, None) - start_month) // 12
