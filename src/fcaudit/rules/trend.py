"""Construction of a Trend from a sequence of saved reports."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from fcaudit.base.errors import InputError
from fcaudit.base.formatting import format_list
from fcaudit.report.results import (
    PARTIAL_MODEL_SLICE,
    SCHEMA_VERSION,
    CheckResult,
    Report,
    get_version_and_timestamp,
)
from fcaudit.report.trends import Trend, TrendPoint, TrendVerdict
from fcaudit.rules.accepted_findings import mark_accepted_findings
from fcaudit.rules.codes import evaluate_fail_on_codes, sort_by_severity
from fcaudit.rules.comparability import (
    find_matching_grain,
    format_filters,
    get_non_time_filters,
    validate_reports_comparable,
)
from fcaudit.rules.trend_findings import build_trend_verdict, iter_trend_findings
from fcaudit.rules.trend_history import History, Observation, build_histories, build_trend_point
from fcaudit.settings.acceptances import AcceptEntry

SECONDS_PER_DAY = 86_400
# Lower bounds, so that consecutive reports never overlap. Other periods count as one unit.
MIN_PERIOD_SECONDS = {
    "hour": 3_600,
    "day": SECONDS_PER_DAY,
    "week": 7 * SECONDS_PER_DAY,
    "month": 28 * SECONDS_PER_DAY,
    "quarter": 89 * SECONDS_PER_DAY,
    "year": 365 * SECONDS_PER_DAY,
}
# By finding code, the field of TrendPoint that its rule needs, and that field's label.
REQUIRED_FIGURES = {
    "coverage-falling": ("coverage", "coverage"),
    "drifting-bias": ("bias", "bias"),
    "starving-shelves": ("stockout_rate", "stock-out rate"),
    "tail-growing": ("mape", "MAPE"),
    "zeros-growing": ("zero_share", "share of zeros"),
}
DEFAULT_REQUIRED_FIGURE = ("wape", "WAPE")


def build_trend(
    reports: Mapping[str, Report], fail_on: Sequence[str], accept: Sequence[AcceptEntry] = ()
) -> Trend:
    """Return the trend across `reports`, keyed by path, with a check for each code in `fail_on`.

    Findings that `accept` matches fail no check.
    Raises InputError if the reports are not comparable, or if a code cannot occur in them.
    """
    _validate_period_types(reports)
    paths = _sort_paths_chronologically(reports)
    grains = _resolve_shared_grains(reports, paths[0])
    observations = [
        observation
        for index, path in enumerate(paths)
        for grain in grains
        for observation in _iter_report_observations(reports[path], path, grain, index)
    ]
    points = [observation.point for observation in observations]
    if "starving-shelves" in fail_on and all(point.stockout_rate is None for point in points):
        raise InputError(
            "--fail-on starving-shelves can never fire here.",
            "It needs reports that were scored with --stockout.",
        )
    leaks = {(path, model) for path in paths for model in reports[path].leaking_models}
    benchmarks = {model for report in reports.values() for model in report.columns.benchmarks}
    histories = build_histories(
        [
            item
            for item in observations
            if item.point.model not in benchmarks
            and (item.point.source, item.point.model) not in leaks
        ]
    )
    findings = sort_by_severity(iter_trend_findings(histories))
    where = reports[paths[-1]].settings.get("where") or ()
    findings = mark_accepted_findings(findings, accept, where)
    accepted_shrinkages = {
        (finding.grain, model)
        for finding in findings
        for model in finding.models
        if finding.code == "coverage-falling" and finding.is_accepted(model)
    }
    checked_histories = [
        history._replace(shrinkage=None) if _get_key(history) in accepted_shrinkages else history
        for history in histories
    ]
    checks = [
        _require_latest_figures(check, code, checked_histories, paths[-1])
        for code in dict.fromkeys(fail_on)
        for check in evaluate_fail_on_codes([code], findings, None)
    ]
    tool_version, generated_at = get_version_and_timestamp()
    return Trend(
        schema_version=SCHEMA_VERSION,
        tool_version=tool_version,
        generated_at=generated_at,
        reports=paths,
        notes=[*_iter_exclusion_notes(histories), *_iter_notes(reports, paths, leaks)],
        points=points,
        verdicts=[_build_verdict(history, paths[-1]) for history in histories],
        findings=findings,
        checks=checks,
        passed=all(check.passed for check in checks) if checks else None,
    )


def _get_key(history: History) -> tuple[str, str]:
    point = history.observations[-1].point
    return point.grain, point.model


def _describe_missing_figure(
    history: History, latest_path: str, figure: tuple[str, str]
) -> str | None:
    """Return why `figure` of the report at `latest_path` is not compared in `history`, or None."""
    field, label = figure
    latest = history.observations[-1].point
    if latest.source != latest_path:
        return (
            f"The latest report, {latest_path}, has no usable score for {latest.model}. "
            f"Its last one is in {latest.source}."
        )
    if getattr(history.comparable[-1].point, field) is None:
        return f"{latest.model}'s {label} is undefined in the latest report, {latest_path}."
    if field != "coverage" and history.other_lags and len(history.comparable) < 2:
        return f"No earlier report has {latest.model} at a lag of the latest, {latest_path}."
    if field == "wape" and history.shrinkage and len(history.since_shrinkage) < 2:
        return (
            f"{latest_path} has fewer rows than the reports before it. {history.shrinkage.reason}"
        )
    return None


def _require_latest_figures(
    check: CheckResult, code: str, histories: Sequence[History], latest_path: str
) -> CheckResult:
    """Return `check`, failed if the rule of `code` cannot evaluate the report at `latest_path`."""
    if not check.passed:
        return check
    figure = field, label = REQUIRED_FIGURES.get(code, DEFAULT_REQUIRED_FIGURE)
    # A model that never has the figure, such as one with only quantiles, is not monitored.
    monitored = [
        history
        for history in histories
        if any(getattr(item.point, field) is not None for item in history.observations)
    ]
    if not monitored:
        return replace(check, passed=False, reason=f"No report has a usable {label}.")
    for history in monitored:
        if reason := _describe_missing_figure(history, latest_path, figure):
            return replace(check, passed=False, reason=reason)
    return check


def _build_verdict(history: History, latest_path: str) -> TrendVerdict:
    if reason := _describe_missing_figure(history, latest_path, DEFAULT_REQUIRED_FIGURE):
        return TrendVerdict(*_get_key(history), "unknown", None, None, reason=reason)
    return build_trend_verdict(history)


def _iter_exclusion_notes(histories: Sequence[History]) -> Iterator[str]:
    """Yield a note for each set of reports that is excluded from some of `histories`."""
    models_by_exclusion: dict[tuple[str, str], dict[str, None]] = {}
    for history in histories:
        for observations, reason in (
            (history.other_lags, "the lags differ from the latest report's"),
            (history.outliers, "WAPE is far from that of the neighbouring reports"),
        ):
            if observations:
                paths = format_list([item.point.source for item in observations])
                models = models_by_exclusion.setdefault((paths, reason), {})
                models[observations[0].point.model] = None
    for (paths, reason), models in models_by_exclusion.items():
        yield f"The comparison of {format_list(list(models))} leaves out {paths}, where {reason}."


def _validate_period_types(reports: Mapping[str, Report]) -> None:
    """Raise InputError unless all `reports` have the same type of period."""
    first_path = next(iter(reports))
    for path, report in reports.items():
        if _classify_periods(report) != _classify_periods(reports[first_path]):
            raise InputError(
                f"{path} cannot be compared with {first_path}: "
                "their periods are of different kinds.",
                "Score both from tables with dates.",
            )


def _classify_periods(report: Report) -> str:
    if report.span is None:
        return "none"
    return "numbered" if report.span.period == "period" else "dated"


def _sort_paths_chronologically(reports: Mapping[str, Report]) -> list[str]:
    """Sort by span and keep the newest report of each. Without spans, sort by creation time."""
    paths = sorted(reports, key=lambda path: (reports[path].generated_at, path))
    newest_path_by_span = {}
    for path in paths:
        if span := reports[path].span:
            newest_path_by_span[span.end, span.start] = path
    if not newest_path_by_span:
        return paths
    return [newest_path_by_span[bounds] for bounds in sorted(newest_path_by_span)]


def _resolve_shared_grains(reports: Mapping[str, Report], first_path: str) -> list[str]:
    """Return the grains that all `reports` have, as the report at `first_path` names them.

    Raises InputError if there is none, or if the settings of the reports differ.
    """
    first_report = reports[first_path]
    grains = [
        summary.grain
        for summary in first_report.grains
        if all(find_matching_grain(report, summary.grain) for report in reports.values())
    ]
    required_grain = grains[0] if grains else first_report.grains[0].grain
    for path, report in reports.items():
        validate_reports_comparable(first_report, first_path, report, path, required_grain)
    return grains


def _iter_report_observations(
    report: Report, path: str, grain: str, index: int
) -> Iterator[Observation]:
    """Yield an observation for each model of `report`, which is at `index` in time order."""
    summary = find_matching_grain(report, grain)
    if summary is None:
        return
    # A partial model has no overall score, so its score on the rows that it forecast is used.
    partial_model_scores = [
        score
        for score in report.select_scores(summary.grain, PARTIAL_MODEL_SLICE)
        if score.model == score.slice[PARTIAL_MODEL_SLICE]
    ]
    span, period = report.span, _format_period_label(report)
    window = (index, index + 1)
    if span:
        window = (span.start, span.end + MIN_PERIOD_SECONDS.get(span.period, 1))
    points_by_model_and_lag: dict[str, dict[str, TrendPoint]] = {}
    for score in report.select_scores(summary.grain, "lag"):
        points_by_lag = points_by_model_and_lag.setdefault(score.model, {})
        points_by_lag[score.slice["lag"]] = build_trend_point(score, period, path)
    for score in report.select_scores(summary.grain) + partial_model_scores:
        coverage = report.coverage.get(score.model)
        point = replace(
            build_trend_point(score, period, path),
            grain=grain,
            end=span.end if span else None,
            coverage=coverage.volume if coverage else None,
        )
        points_by_lag = points_by_model_and_lag.get(score.model, {})
        if report.lags and len(report.lags) == 1:  # Such a report has no slices by lag.
            points_by_lag = {str(report.lags[0]): point}
        rows_per_point = report.rows.scored / max(summary.points, 1)
        yield Observation(point, window, points_by_lag, score.series, rows_per_point)


def _format_period_label(report: Report) -> str:
    span = report.span
    if span is None:
        return report.generated_at
    return span.first if span.first == span.last else f"{span.first} to {span.last}"


def _iter_notes(
    reports: Mapping[str, Report], paths: list[str], leaks: set[tuple[str, str]]
) -> Iterator[str]:
    """Yield the notes of a trend over `paths`. `leaks` holds pairs of path and model."""
    first_report = reports[paths[0]]
    if filters := get_non_time_filters(first_report):
        yield f"Only rows where {format_filters(filters)}."
    if first_report.span is None:
        yield "The reports have no periods, so they are ordered by when they were made."
    for path in sorted(set(reports) - set(paths)):
        yield f"{path} is left out: a later report covers the same periods."
    for setting in ("lead_time", "service_level"):
        values = {report.settings.get(setting) for report in reports.values()} - {None}
        if len(values) > 1:
            option = f"--{setting.replace('_', '-')}"
            yield f"The reports differ in {option}, and so do their stock figures."
    for path, model in sorted(leaks):
        yield (
            f"In {path}, {model} seems to have seen the actuals, "
            "so that report is not in its verdict."
        )
    for path in paths:
        for model in reports[path].partial_models:
            yield f"In {path}, {model} forecast only part of the volume."
    has_known_lags = any(reports[path].lags for path in paths)
    unknown_lag_paths = [
        path
        for path in paths
        if not reports[path].lags
        and not any("lag" in score.slice for score in reports[path].scores)
    ]
    if has_known_lags and unknown_lag_paths:
        yield f"No lag is recorded in {format_list(unknown_lag_paths)}, so equal lags are assumed."
    if len(paths) < 2:
        yield "One report shows no trend yet."
