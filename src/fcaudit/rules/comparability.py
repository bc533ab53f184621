"""Checks that two reports were scored with the same settings and on similar rows."""

from typing import NamedTuple

from fcaudit.base.errors import InputError
from fcaudit.base.formatting import format_list, format_number
from fcaudit.base.names import normalize_name
from fcaudit.report.results import GrainSummary, Report, Score, compare_floats
from fcaudit.settings.conditions import FilterCondition
from fcaudit.settings.grains import normalize_grain

REQUIRED_EQUAL_SETTINGS = ("weight", "average", "min_actual")
MAX_MISSING_SERIES_FRACTION = 0.1
MAX_MISSING_POINTS_FRACTION = 0.1
# A shorter test may have this much fewer points per series: a month of four weeks against five.
MAX_SHORTER_TEST_FRACTION = 0.2
MAX_VOLUME_PER_POINT_RATIO = 3


class Population(NamedTuple):
    """The series and points of a score, and the `duration` of its span, which is 0 if unknown."""

    series_count: int
    point_count: float
    duration: float


def find_matching_grain(report: Report, grain: str) -> GrainSummary | None:
    """Return the grain of `report` that equals `grain` after normalisation, or None."""
    for summary in report.grains:
        if normalize_grain(summary.grain) == normalize_grain(grain):
            return summary
    return None


def get_non_time_filters(report: Report) -> dict[object, str]:
    """Return the text of each row filter of `report`, keyed by its normalised condition.

    Filters on time columns are omitted, because they are expected to differ between runs.
    Any other filter changes what is measured.
    """
    roles = report.columns.other_roles
    time_columns = [
        "period",
        "date",
        "origin",
        roles.get("origin", ""),
        *report.columns.calendar,
        *(report.columns.date or "").split("+"),
    ]
    ignored_columns = {normalize_name(column) for column in time_columns}
    lag_column = normalize_name(roles.get("lag", "lag"))
    filters: dict[object, str] = {}
    for text in report.settings.get("where") or ():
        column, operator, value = FilterCondition.from_text(text)
        column = normalize_name(column)
        if column == lag_column:
            filters["lag", operator, value.casefold()] = text
        elif column and column not in ignored_columns:
            filters[column, operator, value.casefold()] = text
    if lags := report.settings.get("lags"):
        filters["lag", "=", str(lags[0])] = f"lag={lags[0]} (set by --lags)"
    return filters


def validate_reports_comparable(
    report: Report,
    report_name: str,
    other_report: Report,
    other_name: str,
    grain: str,
    extra_settings: tuple[str, ...] = (),
) -> None:
    """Raise InputError if `other_report` lacks `grain`, or differs from `report` in its settings.

    Compares the non-time filters, REQUIRED_EQUAL_SETTINGS and `extra_settings`.
    `report_name` and `other_name` identify the two reports in the message.
    """
    if mismatch := _describe_settings_mismatch(report, other_report, grain, extra_settings):
        raise InputError(
            f"{other_name} cannot be compared with {report_name}: {mismatch}.",
            "Score both with the same settings.",
        )


def _describe_settings_mismatch(
    report: Report, other_report: Report, grain: str, extra_settings: tuple[str, ...]
) -> str | None:
    if find_matching_grain(other_report, grain) is None:
        other_grains = ", ".join(summary.grain for summary in other_report.grains)
        return f"its grain is {other_grains}, not {grain}"
    other_filters, filters = get_non_time_filters(other_report), get_non_time_filters(report)
    if other_filters.keys() != filters.keys():
        return f"its --where is {format_filters(other_filters)}, against {format_filters(filters)}"
    for setting in (*REQUIRED_EQUAL_SETTINGS, *extra_settings):
        value, other_value = report.settings.get(setting), other_report.settings.get(setting)
        if value != other_value and str(value).casefold() != str(other_value).casefold():
            return (
                f"its --{setting.replace('_', '-')} is "
                f"{'not set' if other_value is None else other_value}, against "
                f"{'none' if value is None else value}"
            )
    return None


def format_filters(filters: dict[object, str]) -> str:
    """Return `filters`, a result of `get_non_time_filters`, as a list in prose or as "none"."""
    return format_list(sorted(filters.values()), 6) or "none"


def describe_row_mismatch(
    report: Report, score: Score, baseline_report: Report, baseline_score: Score
) -> str | None:
    """Return why `score` and `baseline_score` cover rows too different to compare, or None.

    `report` and `baseline_report` are the reports that contain the two scores.
    """
    lags, baseline_lags = _get_lags(report, score), _get_lags(baseline_report, baseline_score)
    unmatched_lags = lags ^ baseline_lags
    # A report without origins, or one that does not record its only lag, matches any single lag.
    if len(unmatched_lags) == 1 and not (lags and baseline_lags):
        unmatched_lags = set()
    if unmatched_lags:
        return f"The lags differ: {format_list(sorted(unmatched_lags))} in only one of the two."
    span, baseline_span = report.span, baseline_report.span
    if span == baseline_span:
        for field in ("series", "points", "volume"):
            value, baseline_value = getattr(score, field), getattr(baseline_score, field)
            if compare_floats(value, baseline_value) != 0:
                return (
                    f"On the same periods, {field} went from {format_number(baseline_value)} to "
                    f"{format_number(value)}."
                )
    elif (
        span
        and baseline_span
        and baseline_span.start <= span.start <= span.end <= baseline_span.end
    ):
        return (
            f"Only {span.first} to {span.last} is scored, "
            f"of {baseline_span.first} to {baseline_span.last}."
        )
    elif span and baseline_span and span.end < baseline_span.end:
        return f"The test ends in {span.last}, before the saved report's {baseline_span.last}."
    duration = baseline_duration = 0
    if span and baseline_span:
        duration, baseline_duration = span.end - span.start, baseline_span.end - baseline_span.start
    shrinkage = describe_shrinkage(
        Population(score.series, score.points, duration),
        Population(baseline_score.series, baseline_score.points, baseline_duration),
    )
    return shrinkage or _describe_volume_mismatch(score, baseline_score)


def describe_shrinkage(
    population: Population, baseline: Population, noun: str = "points"
) -> str | None:
    """Describe a large drop from `baseline` to `population` in the series, or in their points.

    The threshold for the points, which the text calls `noun`, is larger for a shorter duration.
    """
    series_count, baseline_series_count = population.series_count, baseline.series_count
    if compare_floats(series_count, (1 - MAX_MISSING_SERIES_FRACTION) * baseline_series_count) <= 0:
        return f"Only {series_count:,} series are scored, against {baseline_series_count:,}."
    points_per_series = population.point_count / series_count
    baseline_points_per_series = baseline.point_count / baseline_series_count
    missing_fraction = 1 - points_per_series / baseline_points_per_series
    max_fraction = MAX_MISSING_POINTS_FRACTION
    if population.duration < baseline.duration:
        max_fraction = MAX_SHORTER_TEST_FRACTION
    if compare_floats(missing_fraction, max_fraction) <= 0:
        return None
    return (
        f"The {noun} per series went from {format_number(baseline_points_per_series)} to "
        f"{format_number(points_per_series)}."
    )


def _get_lags(report: Report, score: Score) -> set[str]:
    lags = {lag_score.slice["lag"] for lag_score in report.select_scores(score.grain, "lag")}
    return lags or {str(lag) for lag in report.lags or ()}


def _describe_volume_mismatch(score: Score, baseline_score: Score) -> str | None:
    """Describe a large change in the volume per point."""
    baseline_mean_volume = baseline_score.volume / baseline_score.points
    mean_volume = score.volume / score.points
    smaller, larger = sorted((baseline_mean_volume, mean_volume))
    if larger and compare_floats(larger, MAX_VOLUME_PER_POINT_RATIO * smaller) >= 0:
        return (
            f"The volume per point went from {format_number(baseline_mean_volume)} to "
            f"{format_number(mean_volume)}."
        )
    return None
