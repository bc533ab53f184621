"""Views: the sentences and tables of each result type, independent of the output format."""

from fcaudit.render.views.view import View
from fcaudit.report.command_result import CommandResult
from fcaudit.report.trends import Trend
lazy from fcaudit.render.views.audit import build_report_view
lazy from fcaudit.render.views.inspection import build_inspection_view
lazy from fcaudit.render.views.trend import build_trend_view
lazy from fcaudit.report.inspection import Inspection


def build_view(result: CommandResult) -> View:
    """Return the view of `result`, according to its type."""
    if isinstance(result, Trend):
        return build_trend_view(result)
    if isinstance(result, Inspection):
        return build_inspection_view(result)
    return build_report_view(result)
