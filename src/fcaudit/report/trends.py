"""The result types of the `trend` command."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from fcaudit.report.results import CheckResult, Finding


@dataclass(frozen=True)
class TrendPoint:
    """The metrics of one model at one grain, for one time span."""

    period: str
    source: str
    grain: str
    model: str
    wape: float | None
    mape: float | None
    mae: float | None
    bias: float | None
    volume: float
    points: int
    zero_share: float
    tail_share: float
    stockout_rate: float | None
    rmse: float | None
    churn: float | None = None
    revision_gain: float | None = None
    lead_time_wape: float | None = None
    safety_stock: float | None = None
    noise_floor: float | None = None
    end: int | None = None  # The report's `span.end`.
    coverage: float | None = None  # The percentage of the volume that the model forecast.

    @property
    def volume_per_point(self) -> float:
        """The mean actual of one point."""
        return self.volume / max(self.points, 1)


@dataclass(frozen=True)
class TrendSegment:
    """The reports on one side of a change, and the mean of each measure over them."""

    period: str
    reports: list[str]
    means: dict[str, float | None]


@dataclass(frozen=True)
class TrendVerdict:
    """The change in one model's WAPE from the early reports to the late reports."""

    grain: str
    model: str
    verdict: Literal["better", "worse", "no clear change", "unknown"]
    early: float | None
    late: float | None
    since: str | None = None  # The first period after a clear change.
    before: TrendSegment | None = None
    after: TrendSegment | None = None
    lags: list[str] = field(default_factory=list)  # Set if the figures are at a fixed mix of lags.
    reason: str | None = None  # Why the verdict is "unknown", or ignores a fall in WAPE.


@dataclass(frozen=True)
class Trend:
    """The result of `trend`."""

    schema_version: int
    tool_version: str
    generated_at: str
    reports: list[str]
    notes: list[str]
    points: list[TrendPoint]
    verdicts: list[TrendVerdict]
    findings: list[Finding]
    checks: list[CheckResult]
    passed: bool | None


def group_trend_points(points: Sequence[TrendPoint]) -> dict[tuple[str, str], list[TrendPoint]]:
    """Return `points` grouped by (grain, model), preserving their order."""
    groups: dict[tuple[str, str], list[TrendPoint]] = {}
    for point in points:
        groups.setdefault((point.grain, point.model), []).append(point)
    return groups
