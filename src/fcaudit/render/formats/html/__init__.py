"""Render a view as one self-contained HTML page that works offline."""

from fcaudit.report.results import Report
from fcaudit.report.trends import Trend
lazy from fcaudit.render.formats.html.page import render_page


def render_result(result: Report | Trend) -> str:
    """Return `result` as an HTML document. Requires the "html" extra."""
    return render_page(result)
