"""Inputs of the finding rules other than the scores. They are not part of the saved report."""

from typing import NamedTuple

from fcaudit.report.results import Finding, Score


class UnforecastSeries(NamedTuple):
    """Series that have sales, and for which a model's forecast is missing or zero."""

    series_count: int
    volume: float
    total_volume: float
    examples: list[tuple[dict[str, str], float]]  # The keys and volumes of the largest series.

    @property
    def volume_percent(self) -> float:
        """`volume` as a percentage of `total_volume`, or 0 if that is 0."""
        return 100 * self.volume / self.total_volume if self.total_volume else 0.0


class Leak(NamedTuple):
    """Evidence that a model had access to the actuals."""

    share: float  # The percentage of the changing actuals that the forecast equals.
    lag: int | None  # Set if the leak is confined to one lag.


class Outlier(NamedTuple):
    """A single point that dominates a model's error."""

    point: str
    share: float  # Its percentage of the model's absolute error.
    actual: float
    forecast: float


class MissingLeadTimes(NamedTuple):
    """The series that have no usable lead time."""

    series: int
    examples: list[str]
    longest: int  # The largest lag in the forecasts.


class FoldedIds(NamedTuple):
    """The ids of one column that match between tables only if case and spaces are ignored."""

    id_count: int
    examples: list[list[str]]  # Pairs of the spelling in the report and another spelling.


class HierarchyIncoherence(NamedTuple):
    """Differences between parent series and the sums of their children."""

    difference_percent_by_model: dict[str, float]  # The difference in the forecasts.
    mismatched_parents: list[str]  # Parents whose actuals differ from their children's sum.


class ModelDiagnostics(NamedTuple):
    """Diagnostics of one model at one grain, pooled over all points."""

    error: float
    absolute_error: float
    squared_error: float
    absolute_error_on_zeros: float
    # The percentage of MAPE from points whose absolute error is ten times their actual or more.
    extreme_mape_share: float
    zero_forecast_series: UnforecastSeries
    outlier: Outlier | None
    unit_factor: float | None  # Σy / Σf, if the forecast seems to be in another unit.


class GrainDiagnostics(NamedTuple):
    """Diagnostics of one grain."""

    models: dict[str, ModelDiagnostics]
    extreme_point_count: int
    partial_periods: list[str]
    has_repeated_periods: bool  # Each period is scored once for each of its origins.
    suspected_total_series: dict[str, str] | None  # A series that equals the sum of all others.
    # By period and lag. Empty unless periods are compared at several lags; None if too numerous.
    period_lag_scores: list[Score] | None


class TimingShift(NamedTuple):
    """A forecast that matches the actual of the previous period if `is_late`, or else the next."""

    is_late: bool
    removed_percent: float  # The share of the error that moving it by one period removes.


class Diagnostics(NamedTuple):
    """Diagnostics of a whole audit."""

    grains: dict[str, GrainDiagnostics]
    unforecast_by_model: dict[str, UnforecastSeries]
    similar_ids: dict[str, list[list[str]]]  # By column: ids that differ in case or spelling.
    folded_ids: dict[str, FoldedIds]  # By column.
    missing_weight_units: tuple[float, float]  # Units excluded for a missing weight, and all units.
    unsold_periods: list[str]
    leaks: dict[str, Leak]
    excluded_model_columns: dict[str, str]  # By column: the reason that it is not scored.
    hidden_row_count: int
    missing_lead_times: MissingLeadTimes | None
    incoherence: HierarchyIncoherence | None
    timing_shifts: dict[str, dict[str, TimingShift]]  # By grain and model.
    reading_findings: tuple[Finding, ...]
