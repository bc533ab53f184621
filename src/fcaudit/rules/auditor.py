"""The interface through which the gate requests scores. `RowAuditor` implements it."""

from collections.abc import Sequence
from typing import Protocol

from fcaudit.report.results import Coverage, Offender, Report
from fcaudit.rules.check import Check


class UndefinedValueError(Exception):
    """A check has no value. The message becomes the `reason` of the failed check result."""


class Auditor(Protocol):
    """The queries of the gate that need the rows, which rules cannot read."""

    reference_model: str | None
    parent_levels: list[str]  # The levels of a stacked hierarchy that have parent series.

    def get_report(self, models: Sequence[str]) -> Report:
        """Return a report on the rows that all of `models` forecast.

        Raises UndefinedValueError if there are no such rows.
        """

    def resolve_grains(self, check: Check) -> list[str]:
        """Return the names of the grains at which `check` is evaluated."""

    def resolve_slice(self, check: Check, grain: str) -> dict[str, str]:
        """Return the slice of `check` at `grain` in the form of `Score.slice`, or an empty dict."""

    def find_top_contributors(
        self, check: Check, grain: str, models: Sequence[str], metric_value: float
    ) -> list[Offender]:
        """Return the series at `grain` that contribute most to the value of `check` for `models`.

        `metric_value` is the first model's metric. Its sign sets the direction of the ranking.
        """

    def estimate_paired_difference(
        self, check: Check, grain: str, models: Sequence[str], test_count: int
    ) -> tuple[float, float | None]:
        """Return the improvement of `models[0]` over `models[1]`, and its lower confidence bound.

        The bound is corrected for `test_count` simultaneous tests. It is None on too little data.
        """

    def compute_level_coverage(self, model: str, level: str) -> Coverage:
        """Return the coverage of `model` on the series at `level`, one of `parent_levels`."""

    def list_coverage_gaps(self, model: str) -> list[Offender]:
        """Return the series with the most volume that `model` did not forecast."""

    def measure_unsold_forecast(
        self, check: Check, grain: str, model: str
    ) -> tuple[float, list[Offender]]:
        """Return the excess forecast of `model` for unsold series that `check` skips at `grain`.

        It is a percentage of all sales. The second value has the series with the largest forecasts.
        Raises UndefinedValueError if `model` has no scored row.
        """

    def compute_left_out_percent(self, model: str, champion: str | None) -> float:
        """Return the percent of the rows or forecast volume of `model` that cannot be checked.

        If `champion` is given, that includes the rows for which it has no forecast.
        """
