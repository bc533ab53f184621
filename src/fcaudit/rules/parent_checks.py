"""The checks on the parent series of a stacked hierarchy, which the overall scores leave out."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from fcaudit.base.formatting import format_percent, format_share
from fcaudit.report.results import CheckResult, compare_floats
from fcaudit.rules.auditor import Auditor, UndefinedValueError
from fcaudit.rules.check import Check
from fcaudit.rules.checks import TABLE_LEVEL_METRIC_IDS
from fcaudit.rules.codes import build_boolean_check_result

SCALE_FREE_UNITS = ("percent", "points", "ratio")


def derive_parent_checks(checks: Sequence[Check], levels: Sequence[str]) -> list[Check]:
    """Return a copy for each of `levels` of those `checks` whose limit holds at any scale."""
    return [
        replace(check.restrict_to_slice("level", level), is_on_hierarchy_level=True)
        for check in checks
        if _is_applicable_to_parents(check)
        for level in levels
    ]


def iter_parent_failures(
    auditor: Auditor, model: str, checks: Sequence[Check], *, has_parent_checks: bool
) -> Iterator[CheckResult]:
    """Yield a failure for each parent level where `model` has more gaps than `checks` allow.

    Unless `has_parent_checks`, a level also fails if its WAPE exceeds that of the leaves.
    """
    limits = [check.limit for check in checks if check.is_minimum_coverage]
    for level in auditor.parent_levels:
        coverage = auditor.compute_level_coverage(model, level)
        percent = coverage.volume if limits else min(coverage.volume, coverage.rows)
        reason = None
        if compare_floats(percent, max(limits, default=100.0)) < 0:
            reason = (
                f"{model} leaves {format_share(100 - percent)} of level {level} unforecast. "
                "Forecast the parent series, or remove their rows from the table."
            )
        elif not has_parent_checks:
            reason = _describe_excess_error(auditor, model, level)
        if reason:
            yield build_boolean_check_result(f"parents[level={level}]", model, None, reason)


def _describe_excess_error(auditor: Auditor, model: str, level: str) -> str | None:
    """Describe a WAPE at `level` above that of the leaves, which their sum could never have."""
    try:
        report = auditor.get_report([model])
    except UndefinedValueError as error:
        return str(error)
    grain = max(report.grains, key=lambda summary: summary.series).grain
    wape_by_level = {
        score.slice.get("level"): score.values["wape"]
        for score in (*report.select_scores(grain), *report.select_scores(grain, "level"))
        if score.model == model
    }
    level_wape, leaf_wape = wape_by_level.get(level), wape_by_level.get(None)
    if level_wape is None or leaf_wape is None or compare_floats(level_wape, leaf_wape) <= 0:
        return None
    return (
        f"{model}'s WAPE is {format_percent(level_wape)} at level {level}, and "
        f"{format_percent(leaf_wape)} on the series below it. The sum of those would be better."
    )


def _is_applicable_to_parents(check: Check) -> bool:
    if check.slice or check.is_significance_test or check.metric_id in TABLE_LEVEL_METRIC_IDS:
        return False
    if check.metric_definition.best == "none" or check.metric_definition.is_model_independent:
        return False
    return check.unit in SCALE_FREE_UNITS or (check.is_change and check.limit == 0)
