"""The findings on changes over time within one report that is sliced by period."""

from collections.abc import Iterator

from fcaudit.base.errors import InputError
from fcaudit.base.formatting import format_list
from fcaudit.report.diagnostics import GrainDiagnostics
from fcaudit.report.results import Finding, Report
from fcaudit.report.trend_codes import TREND_FINDING_CODES
from fcaudit.rules.codes import build_finding
lazy from fcaudit.report.trends import TrendPoint
lazy from fcaudit.rules.trend_findings import iter_trend_findings
lazy from fcaudit.rules.trend_history import Observation, build_histories, build_trend_point


def iter_period_findings(
    report: Report, grain: str, diagnostics: GrainDiagnostics
) -> Iterator[Finding]:
    """Yield the changes between the periods of `report` at `grain`, compared at equal lags.

    Raises InputError if --fail-on names a change that cannot be tested.
    """
    codes = [code for code in report.settings.get("fail_on") or () if code in TREND_FINDING_CODES]
    if "coverage-falling" in codes:
        raise InputError(
            "--fail-on coverage-falling can never fire here.", "It needs `fcaudit trend`."
        )
    if diagnostics.period_lag_scores is None:
        reason = "There are too many periods and lags to compare the periods at equal lags."
        yield _build_untested_finding(reason, grain, codes)
        return
    observations = _build_observations(report, grain, diagnostics)
    if not observations:  # A report without periods then need not import the trend rules.
        return
    histories = build_histories(observations, requires_latest=False)
    if any(history.other_lags and len(history.comparable) < 2 for history in histories):
        yield _build_untested_finding("No two periods have the same lags.", grain, codes)
        return
    periods = list(
        dict.fromkeys(item.point.period for history in histories for item in history.other_lags)
    )
    if periods:
        message = (
            "Error depends on the lag, so the test for a change over time leaves out the periods "
            f"that lack some lags: {format_list(periods)}."
        )
        yield build_finding("partial-periods", message, {"periods": periods}, grain, (), False)
    yield from iter_trend_findings(histories)


def _build_untested_finding(reason: str, grain: str, fail_on_codes: list[str]) -> Finding:
    """Return a finding with `reason`. Raises InputError if there are `fail_on_codes`."""
    hint = "Select one lag with --where."
    if fail_on_codes:
        raise InputError(f"--fail-on {fail_on_codes[0]} can never fire here. {reason}", hint)
    message = f"{reason} Changes over time are not tested. {hint}"
    return build_finding("partial-periods", message, {"periods": []}, grain, is_warning=False)


def _build_observations(
    report: Report, grain: str, diagnostics: GrainDiagnostics
) -> list[Observation]:
    """Return an observation for each complete period and each model that is not a benchmark."""
    lag_points: dict[tuple[str, str], dict[str, TrendPoint]] = {}
    for score in diagnostics.period_lag_scores or ():
        period = score.slice["period"]
        points_by_lag = lag_points.setdefault((score.model, period), {})
        points_by_lag[score.slice["lag"]] = build_trend_point(score, period, source="")
    observations = []
    for index, score in enumerate(report.select_scores(grain, "period")):
        period = score.slice["period"]
        if period in diagnostics.partial_periods or score.model in report.columns.benchmarks:
            continue
        point = build_trend_point(score, period, source="")
        points_by_lag = lag_points.get((score.model, period), {})
        observations.append(Observation(point, (index, index + 1), points_by_lag))
    return observations
