"""A fiscal calendar: a mapping from dates to labelled periods."""

from dataclasses import dataclass

import polars as pl

from fcaudit.data.labels import BLANK_LABEL
from fcaudit.data.timeline import ParsedPeriods, Timeline
from fcaudit.report.results import Input


@dataclass(frozen=True)
class Calendar:
    """A calendar table. `labels` maps each column name to one label per period of `timeline`."""

    name: str
    labels: dict[str, pl.Series]
    timeline: Timeline
    input: Input | None  # None if the calendar is generated from --fiscal-year-start.

    def map_to_periods(
        self, column: str, timeline: Timeline, period_indices: pl.Series
    ) -> tuple[pl.Series, pl.Series]:
        """Map `period_indices` of `timeline` to the fiscal periods of `column`.

        Returns the fiscal period number of each index (null outside the calendar), and the names of
        all fiscal periods. A label that recurs in a later year, such as P01, starts a new period.
        """
        labels = self.labels[column]
        run_ids = labels.rle_id().cast(pl.Int64)
        period_names = labels.gather(run_ids.arg_unique())
        if period_names.n_unique() < len(period_names):
            start_labels = self.timeline.format_period_labels(
                self.timeline.period, self.timeline.period_indices.gather(run_ids.arg_unique())
            )
            period_names = period_names + " from " + start_labels
        dates = timeline.get_calendar_dates(period_indices)
        calendar_indices = self.timeline.get_period_indices(ParsedPeriods(dates))
        has_label = labels != BLANK_LABEL
        period_numbers = calendar_indices.replace_strict(
            self.timeline.period_indices.filter(has_label),
            run_ids.filter(has_label),
            default=None,
            return_dtype=pl.Int64,
        )
        return period_numbers, period_names

    def get_period_labels(
        self, column: str, timeline: Timeline, period_indices: pl.Series
    ) -> pl.Series:
        """Return the label in `column`, unmodified, for each of `period_indices` of `timeline`."""
        period_numbers, _ = self.map_to_periods(column, timeline, period_indices)
        return self.labels[column].rle().struct.field("value").gather(period_numbers)
