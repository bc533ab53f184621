"""The data classes of a report.

Field names are the JSON keys, and class docstrings are the descriptions in the JSON Schema.
`fcaudit.api.results` adds the display methods.
"""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from fcaudit.base.errors import InputError
from fcaudit.base.version import __version__
from fcaudit.report.json_values import to_json_value
from fcaudit.report.scope import Scope
from fcaudit.report.sections import Record, SectionInfo, Unit
lazy from fcaudit.report.chart_data import ChartData

SCHEMA_VERSION = 1
# The slice key for the rows on which a partial model is compared with the other models.
PARTIAL_MODEL_SLICE = "rows_of"
# A data class evaluates its annotations but not an alias, so the import stays lazy.
type OptionalChartData = ChartData | None
# The sections of `screen`, `improve` and `simulate`, in display order. The first that a report has
# is its main table.
OUTCOME_SECTIONS = (
    *("alerts", "screen"),
    *("remedies", "corrections", "error_slices"),
    *("simulation", "stock_at_fill_rate", "tradeoff"),
)
Severity = Literal["warning", "info"]
MetricOptimum = Literal["lowest", "highest", "nearest zero", "nominal", "none"]
# A relative or absolute difference below this is floating-point rounding error.
FLOAT_TOLERANCE = 1e-9


def compare_floats(left: float, right: float) -> int:
    """Return -1 if `left` < `right`, 1 if `left` > `right`, or 0 within `FLOAT_TOLERANCE`."""
    if math.isclose(left, right, rel_tol=FLOAT_TOLERANCE, abs_tol=FLOAT_TOLERANCE):
        return 0
    return 1 if left > right else -1


def select_primary_model(
    ranking: Sequence[str], stages: Sequence[str], benchmarks: Sequence[str]
) -> str:
    """Return the model that is assumed to be in production.

    It is the last of `stages`, or else the first in `ranking` that is not in `benchmarks`, or else
    the first in `ranking`. Raises InputError if there is none, as after an overflow.
    """
    if stages:
        return stages[-1]
    if not ranking:
        raise InputError(
            "No model can be ranked: the numbers are too large to compute with.",
            "Correct the largest actuals and forecasts.",
        )
    for model in ranking:
        if model not in benchmarks:
            return model
    return ranking[0]


def get_version_and_timestamp() -> tuple[str, str]:
    """Return the fcaudit version and the current UTC time in ISO 8601 format."""
    return __version__, time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())


@dataclass(frozen=True)
class Input:
    """A file or table that was read. `rows` counts its records before any reshaping."""

    path: str
    rows: int
    role: str
    notes: list[str]


@dataclass(frozen=True)
class Columns:
    """The roles assigned to the input columns."""

    layout: str
    actual: str | None
    date: str | None
    ids: list[str]
    models: list[str]
    ignored: list[str]
    other_roles: dict[str, str]
    quantiles: dict[str, list[float]]
    benchmarks: list[str]
    empty_models: list[str]
    reasons: dict[str, str] = field(default_factory=dict)  # By column: the reason for its role.
    calendar: list[str] = field(default_factory=list)  # The period columns of --calendar.
    sample_counts: dict[str, int] = field(default_factory=dict)  # By model that has sample paths.


@dataclass(frozen=True)
class MetricInfo:
    """The definition of a metric. `skips` describes the points that it does not use."""

    label: str
    unit: Unit
    best: MetricOptimum
    formula: str
    skips: str | None


@dataclass(frozen=True)
class RowCounts:
    """Row counts, where `read` = `scored` + the sum of `excluded`.

    `before_forecasts` and `after_forecasts` are included in `excluded.missing_forecast`.
    """

    read: int
    scored: int
    excluded: dict[str, int]
    filled_with_zero: dict[str, int]
    before_forecasts: int
    after_forecasts: int


@dataclass(frozen=True)
class Coverage:
    """The percentage of the rows with an actual, and of their volume, that a model forecast."""

    rows: float
    volume: float


@dataclass(frozen=True)
class Span:
    """The first and last periods scored. `start` and `end` sort in time order."""

    period: str
    first: str
    last: str
    start: int
    end: int


@dataclass(frozen=True)
class GrainSummary:
    """The counts of one grain, and its models ranked by each metric, best first."""

    grain: str
    series: int
    points: int
    zero_actuals: int
    negative_actuals: int
    censored_zeros: int | None
    rank_flip: bool | None
    ranking: dict[str, list[str]]
    rank_by: str = "wape"
    tied: list[str] = field(default_factory=list)  # Not significantly worse than the best model.

    @property
    def ranked_models(self) -> list[str]:
        """The models ranked by the `rank_by` metric, best first."""
        return self.ranking[self.rank_by]


@dataclass(frozen=True)
class Score:
    """The metrics of one model on one slice. In JSON, each metric is a key of the record."""

    grain: str
    model: str
    slice: dict[str, str]
    series: int
    points: int
    zero_actuals: int
    tail_points: int
    volume: float
    volume_share: float | None
    mape_share: float | None
    values: dict[str, float | None]
    skipped: dict[str, int]
    undefined: dict[str, str]
    actual_total: float | None = None
    forecast_total: float | None = None
    mean_lag: float | None = None  # Of the points of a slice that pools several lags.


@dataclass(frozen=True)
class Acceptance:
    """A finding fails nothing for `model`, or for the data, up to and including `until`."""

    model: str | None
    until: str
    reason: str


@dataclass(frozen=True)
class Finding:
    """An observation about the listed `models`, or about the data if `models` is empty."""

    code: str
    severity: Severity
    grain: str | None
    models: list[str]
    message: str
    evidence: dict[str, Any]
    accepted: list[Acceptance] = field(default_factory=list)
    scope: Scope | None = None  # Set by `review` and `explain`.

    def is_accepted(self, model: str | None = None) -> bool:
        """Return whether the finding is accepted for `model`, or for all its models if None."""
        accepted_models = {acceptance.model for acceptance in self.accepted}
        if model in self.models:
            return model in accepted_models
        return bool(accepted_models) and accepted_models.issuperset(self.models)

    @property
    def is_unaccepted_warning(self) -> bool:
        """Whether the finding is a warning that is not accepted for all its models."""
        return self.severity == "warning" and not self.is_accepted()

    def describe_acceptance(self) -> str:
        """Return a sentence for each distinct date and reason in `accepted`."""
        sentences = []
        for acceptance in self.accepted:
            subject = "" if self.is_accepted() else f" for {acceptance.model}"
            reason = acceptance.reason.rstrip(".")
            sentences.append(f"Accepted{subject} until {acceptance.until}: {reason}.")
        return " ".join(dict.fromkeys(sentences))


@dataclass(frozen=True)
class Offender:
    """A series and its percentage of a model's total absolute error."""

    grain: str
    model: str
    rank: int
    series: dict[str, str]
    band: str
    error_share: float
    volume: float
    wape: float | None
    bias: float | None


@dataclass(frozen=True)
class Comparison:
    """How much worse `model` is than `best`, in the metric's unit, with a 95% interval."""

    grain: str
    best: str
    model: str
    gap: float
    low: float | None
    high: float | None
    method: str
    verdict: Literal["clear", "too close", "tie", "unknown"]
    metric: str = "wape"


@dataclass(frozen=True)
class CheckResult:
    """The result of a check. `margin` is the distance to `limit`, negative if it is violated."""

    check: str
    model: str | None
    grain: str | None
    value: float | None
    limit: float | None
    margin: float | None
    unit: Unit | None
    passed: bool
    reason: str | None
    causes: list[Offender]


@dataclass(frozen=True)
class Incentive:
    """The multiplier of a model's forecasts that would minimise a metric."""

    grain: str
    model: str
    metric: str
    multiplier: float | None
    before: float | None
    after: float | None
    bias_before: float | None
    bias_after: float | None
    undefined: str | None


@dataclass(frozen=True, repr=False)
class Report:
    """The result of any command that reads forecasts, except `inspect` and `init`."""

    schema_version: int
    tool_version: str
    generated_at: str
    inputs: list[Input]
    settings: dict[str, Any]
    conventions: list[str]
    columns: Columns
    metrics: dict[str, MetricInfo]
    rows: RowCounts
    coverage: dict[str, Coverage]
    span: Span | None
    grains: list[GrainSummary]
    scores: list[Score]
    findings: list[Finding]
    offenders: list[Offender]
    comparisons: list[Comparison]
    checks: list[CheckResult]
    passed: bool | None
    sections: dict[str, list[Record]] = field(default_factory=dict)
    section_info: dict[str, SectionInfo] | None = None
    incentives: list[Incentive] | None = None
    lags: list[int] | None = None  # The lags that have forecasts, if the table has origins.
    verdict: list[str] | None = None  # The sentences of `screen`, `improve` or `simulate`.
    chart_data: OptionalChartData = field(default=None, compare=False)

    def select_scores(self, grain: str, by: str | None = None) -> list[Score]:
        """Return the overall scores at `grain`, or the scores of the slices of `by`.

        `by` is a column name, or several names joined by commas.
        """
        return [
            score
            for score in self.scores
            if score.grain == grain and ",".join(score.slice) == (by or "")
        ]

    def get_section_records(self, section: str, grain: str) -> list[Record]:
        """Return the records of `section` at `grain`, or an empty list if there are none."""
        return [record for record in self.sections.get(section, ()) if record["grain"] == grain]

    def get_primary_model(self, grain: str) -> str:
        """Return a review's --candidate, or else what `select_primary_model` selects at `grain`."""
        if "scorecard" in self.sections and self.settings.get("candidate"):
            return str(self.settings["candidate"])
        ranking = self._get_grain_summary(grain).ranked_models or self.columns.models
        stages = self.settings.get("stages") or ()
        return select_primary_model(ranking, stages, self.columns.benchmarks)

    def list_models_by_priority(self, grain: str) -> list[str]:
        """Return the models that have a WAPE at `grain`, most relevant first.

        The subject of the verdict is first, and the champion, if there is one, is second.
        """
        scored_models = [
            score.model for score in self.select_scores(grain) if score.values["wape"] is not None
        ]
        if not scored_models:
            return []
        model_by_folded_name = {model.casefold(): model for model in scored_models}
        candidate = model_by_folded_name.get((self.settings.get("candidate") or "").casefold())
        champion = model_by_folded_name.get((self.settings.get("champion") or "").casefold())
        failed_models = [check.model for check in self.checks if not check.passed]
        priority_order = [
            candidate,
            *failed_models[:1],
            self.get_primary_model(grain),
            *reversed(self.settings.get("stages") or ()),
            *self._get_grain_summary(grain).ranked_models,
            *scored_models,
        ]
        models = [model for model in priority_order if model in scored_models]
        if champion is not None:
            models.insert(1, champion)
        return list(dict.fromkeys(models))

    def _get_grain_summary(self, grain: str) -> GrainSummary:
        return next(summary for summary in self.grains if summary.grain == grain)

    @property
    def partial_models(self) -> list[str]:
        """The models whose coverage is too low for them to have an overall score."""
        scored_models = {score.model for score in self.select_scores(self.grains[0].grain)}
        return [model for model in self.columns.models if model not in scored_models]

    @property
    def leaking_models(self) -> list[str]:
        """The models that have a `leakage` finding. Empty under `--allow leakage`."""
        if "leakage" in self.settings.get("allow", ()):
            return []
        return [
            model
            for finding in self.findings
            if finding.code == "leakage"
            for model in finding.models
        ]

    def to_dict(self) -> dict[str, Any]:
        """Return the JSON report as a dict."""
        return dict(to_json_value(self))
