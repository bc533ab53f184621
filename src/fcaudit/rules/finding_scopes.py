"""The scopes of the findings of `review` and `explain`, whose headline covers only one window."""

from dataclasses import replace

from fcaudit.report.results import Finding, Report
from fcaudit.report.review_scopes import (
    build_change_scope,
    build_headline_scope,
    build_overall_scope,
)
from fcaudit.report.scope import Scope, Statement, format_statement

# These apply to every grain, and have figures that are summed over all periods.
POOLED_INPUT_CODES = ("coverage-gap", "unforecast-series", "missing-weights", "leakage")
# These have a grain, and no figure that is summed over all periods.
UNPOOLED_CODES = ("one-sided-series", "unreachable-target", "partial-periods", "hidden-total")


def add_finding_scope(report: Report, finding: Finding) -> Finding:
    """Return `finding` with its scope in `report`, which its message states where it differs."""
    scope = _resolve_scope(report, finding)
    if scope is None:
        return finding
    headline = build_headline_scope(report, finding.grain or report.grains[0].grain)
    message = format_statement(Statement(finding.message, scope), headline)
    return replace(finding, message=message, scope=scope)


def _resolve_scope(report: Report, finding: Finding) -> Scope | None:
    if finding.code in UNPOOLED_CODES:
        return None
    if finding.grain is None and finding.code not in POOLED_INPUT_CODES:
        return None
    if finding.code == "group-worsened" and finding.grain:
        return build_change_scope(report, finding.grain)
    return build_overall_scope(report, next(iter(finding.models), None))
