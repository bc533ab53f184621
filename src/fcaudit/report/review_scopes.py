"""The scopes of the figures in a report of `review` or `explain`."""

from dataclasses import replace

from fcaudit.report.results import Report
from fcaudit.report.scope import Scope

LATEST_PERIOD_LABEL = "the latest period"
WINDOW_SEPARATOR = ".."


def is_review(report: Report) -> bool:
    """Return whether `report` is the result of `review` or `explain`."""
    return "scorecard" in report.sections or "change" in report.sections


def build_overall_scope(report: Report, model: str | None) -> Scope:
    """Return the scope of `model`'s overall scores in `report`: all periods, at the first lag."""
    assert report.span is not None
    lags = tuple(report.settings.get("lags") or ())[:1]
    return Scope(model, report.span.first, report.span.last, lags)


def build_headline_scope(report: Report, grain: str) -> Scope:
    """Return the scope of the headline of `report` at `grain`, which covers the later window."""
    scope = build_overall_scope(report, report.get_primary_model(grain))
    if changes := report.get_section_records("change", grain):
        periods = changes[0]["to"].split(WINDOW_SEPARATOR)
        return replace(scope, first_period=periods[0], last_period=periods[-1])
    scorecard = report.get_section_records("scorecard", grain)
    if scorecard and scorecard[0]["points"] == report.select_scores(grain)[0].points:
        return scope
    return replace(scope, first_period=LATEST_PERIOD_LABEL, last_period=LATEST_PERIOD_LABEL)


def build_change_scope(report: Report, grain: str) -> Scope:
    """Return the scope of the change in WAPE of `report` at `grain`: both of its windows."""
    change = report.get_section_records("change", grain)[0]
    scope = build_overall_scope(report, report.get_primary_model(grain))
    return replace(scope, first_period=change["from"], last_period=change["to"])
