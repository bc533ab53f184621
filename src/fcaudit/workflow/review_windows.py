"""The resolution of --from and --to to the two windows that `explain` compares."""

import polars as pl

from fcaudit.base.errors import InputError
from fcaudit.read.normalize.filters import resolve_period_range
from fcaudit.scoring.plan import ScoringPlan
from fcaudit.scoring.review_windows import PeriodWindow
from fcaudit.settings.conditions import FilterCondition


def resolve_compared_windows(
    plan: ScoringPlan, scored_periods: list[int]
) -> tuple[PeriodWindow, PeriodWindow]:
    """Return the windows of --from and --to in `plan`, or raise InputError if one is invalid.

    --to defaults to the last of `scored_periods`, which must be sorted. --from defaults to as many
    scored periods as --to has, immediately before it.
    """
    settings = plan.settings
    if settings.to:
        after = _parse_window(plan, "--to", settings.to, scored_periods)
    else:
        after = PeriodWindow(scored_periods[-1], scored_periods[-1])
    if settings.from_:
        return _parse_window(plan, "--from", settings.from_, scored_periods), after
    period_count = after.count_periods(scored_periods)
    earlier_periods = [period for period in scored_periods if period < after.first_period]
    if not earlier_periods:
        raise InputError(
            f"Nothing is scored before {after.format_label(plan)}.",
            "`explain` needs two periods; name the first with --from.",
        )
    before_periods = earlier_periods[-period_count:]
    return PeriodWindow(before_periods[0], before_periods[-1]), after


def _parse_window(
    plan: ScoringPlan, option: str, text: str, scored_periods: list[int]
) -> PeriodWindow:
    """Parse `text`, the value of `option`, as PERIOD or FIRST..LAST."""
    labels = plan.grain.period.lookup_labels(plan.rows.timeline, pl.Series(scored_periods))
    period_by_label = dict(zip(labels.str.to_lowercase(), scored_periods, strict=True))
    periods_by_bound = []
    for bound in map(str.strip, text.split("..", 1)):
        if bound.lower() in period_by_label:
            periods = [period_by_label[bound.lower()]]
        else:
            periods = sorted(_find_matching_periods(plan, option, bound) & set(scored_periods))
        if not periods:
            raise InputError(
                f"{option}: nothing is scored in '{bound}'.",
                f"The periods run from {labels[0]} to {labels[-1]}.",
            )
        if PeriodWindow(periods[0], periods[-1]).count_periods(scored_periods) > len(periods):
            raise InputError(
                f"{option}: the calendar has '{bound}' more than once.",
                "Give its dates, as FIRST..LAST.",
            )
        periods_by_bound.append(periods)
    first_period, last_period = periods_by_bound[0][0], periods_by_bound[-1][-1]
    if first_period > last_period:
        raise InputError(f"{option} {text} ends before it starts.", "Write it as FIRST..LAST.")
    return PeriodWindow(first_period, last_period)


def _find_matching_periods(plan: ScoringPlan, option: str, text: str) -> set[int]:
    """Return the grain's periods with the calendar label `text`, or else within that date."""
    timeline, calendar = plan.rows.timeline, plan.dataset.calendar
    assert timeline is not None
    grain_periods = plan.grain.period.compute_indices(timeline, timeline.period_indices)
    if calendar:
        for column in calendar.labels:
            labels = calendar.get_period_labels(column, timeline, timeline.period_indices)
            labels = labels.str.to_lowercase()
            if text.lower() in labels:
                return set(grain_periods.filter(labels == text.lower()))
    try:
        bounds = resolve_period_range(FilterCondition(option, "=", text), timeline, plan.settings)
    except InputError:
        return set()
    return set(grain_periods.filter(timeline.period_indices.is_between(*bounds)))
