"""Render the page.html template. Jinja escapes all text, in the markup and the embedded data."""

import base64
import hashlib
import os
import re
from collections.abc import Callable
from dataclasses import replace
from importlib.resources import files

import jinja2
from markupsafe import Markup, escape

from fcaudit.base import formatting
from fcaudit.render.formats.html import page_header
from fcaudit.render.formats.html.explorer import build_explorer_data, describe_embedded_data
from fcaudit.render.formats.html.line_chart import CHART_PARAMETERS, LineChart
from fcaudit.render.formats.html.page_sections import build_page_sections
from fcaudit.render.views import build_view
from fcaudit.render.views.view import View
from fcaudit.report.results import MetricInfo, Report
from fcaudit.report.trends import Trend

TITLE_BY_SECTION = {
    "screen": "Forecast screen",
    "remedies": "Forecast remedies",
    "tradeoff": "Stock simulation",
    "scorecard": "Forecast review",
    "change": "Why the forecast error changed",
}
MAX_HEADER_FINDINGS = 3
MAX_CHASE_ROWS = 1_000
MAX_UNBROKEN_WORD_LENGTH = 14
# They are concatenated in this order, and share one scope.
PAGE_SCRIPTS = ("page.js", "entries.js", "details.js", "explorer.js", "narrowing.js")
DATE_PATTERN = re.compile(r"\b\d{4}-(?:\d\d-\d\d|[WQ]?\d\d?)\b")
PATH_SETTINGS = ("config", "against", "targets", "details", "points", "scratch")


def render_page(result: Report | Trend) -> str:
    """Return `result` as an HTML document with its styles, scripts and data inlined."""
    view = _build_page_view(result)
    report = result if isinstance(result, Report) else None
    explorer_data = build_explorer_data(report) if report else []
    header = page_header.PageHeader()
    if report and not view.has_paragraph_verdict and report.verdict is None:
        header = page_header.build_page_header(report)
    elif report and "scorecard" in report.sections:
        header = page_header.build_review_header(report)
    findings = sorted(view.findings, key=lambda finding: finding.tone != "bad")
    sections = build_page_sections(result, view, has_explorer=bool(explorer_data))
    # page.js matches these to the ".line-chart" elements by index, so they are in page order.
    line_charts = [
        chart.to_dict()
        for section in sections
        for chart in section.charts
        if isinstance(chart, LineChart)
    ]
    view_text = _join_view_text(view)
    scripts = [_read_asset("line_chart.js"), "\n".join(map(_read_asset, PAGE_SCRIPTS))]
    return _load_template(result).render(
        view=view,
        result=result,
        page_title=_get_page_title(result),
        header=header,
        header_findings=findings[:MAX_HEADER_FINDINGS],
        other_findings=findings[MAX_HEADER_FINDINGS:],
        embedded_data_note=describe_embedded_data(report) if report else "",
        wape_definition=page_header.WAPE_DEFINITION if "WAPE" in view_text else "",
        sections=sections,
        has_explorer=bool(explorer_data),
        metrics=_select_defined_metrics(report, view_text) if report else {},
        metric_definitions=page_header.METRIC_DEFINITIONS,
        settings=_format_settings(report) if report else {},
        empty_chart=LineChart(title="Actuals and forecasts", caption="", labels=[], lines=[]),
        data={
            "parameters": CHART_PARAMETERS,
            "charts": line_charts,
            "trend": header.trend.to_dict() if header.trend else None,
            "grains": explorer_data,
        },
        stylesheet=Markup(_read_asset("page.css")),
        scripts=[Markup(script) for script in scripts],
        script_hashes=Markup(" ".join(map(_compute_csp_hash, scripts))),
    )


def _build_page_view(result: Report | Trend) -> View:
    """Return the view of `result`. Its "chase" tables have MAX_CHASE_ROWS, unless --top is set."""
    view = build_view(result)
    if isinstance(result, Trend) or "exceptions" not in result.sections:
        return view
    if result.settings["top"] is not None:
        return view
    full_view = build_view(replace(result, settings=result.settings | {"top": MAX_CHASE_ROWS}))
    tables = [table for table in view.tables if table.topic != "chase"]
    tables += [table for table in full_view.tables if table.topic == "chase"]
    return replace(view, tables=tables)


def _has_long_word(text: str) -> bool:
    """Return whether `text` has a word that must be breakable for its table to fit the page."""
    return any(len(word) > MAX_UNBROKEN_WORD_LENGTH for word in text.split())


def _mark_dates(text: object) -> Markup:
    """Return `text` as markup in which no date can wrap at a hyphen."""
    return Markup(DATE_PATTERN.sub(r'<span class="date">\g<0></span>', str(escape(text))))


def _load_template(result: Report | Trend) -> jinja2.Template:
    sanitize_text = _build_text_sanitizer(result)
    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(_read_asset),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=sanitize_text,
    )
    environment.tests["breakable"] = _has_long_word
    environment.filters["mark_dates"] = lambda text: _mark_dates(sanitize_text(text))
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return environment.get_template("page.html")


def _read_asset(file_name: str) -> str:
    return (files(__package__) / file_name).read_text("utf-8")


def _compute_csp_hash(script: str) -> str:
    """Return the Content-Security-Policy source expression that allows the inline `script`."""
    digest = hashlib.sha256(script.encode()).digest()
    return f"'sha256-{base64.b64encode(digest).decode()}'"


def _list_paths(result: Report | Trend) -> list[str]:
    """Return the paths that the text of the page of `result` may contain."""
    if isinstance(result, Trend):
        return list(result.reports)
    paths = [source.path for source in result.inputs]
    for name, setting in result.settings.items():
        if name in PATH_SETTINGS and isinstance(setting, str):
            paths.append(setting)
        values = setting if isinstance(setting, list) else [setting]
        paths += [value for value in values if isinstance(value, str) and os.path.isabs(value)]
    return paths


def _build_text_sanitizer(result: Report | Trend) -> Callable[[object], object]:
    """Return a Jinja `finalize` hook that shortens paths and escapes control characters.

    Pages get shared, so the paths in `result` are reduced to base names to hide the directories.
    """
    base_names = {}
    for path in _list_paths(result):
        base_name = os.path.basename(path.rstrip("/"))
        if base_name and base_name != path:
            base_names[path] = base_name
    # Longest first, because one path can be a prefix of another.
    path_pattern = re.compile("|".join(map(re.escape, sorted(base_names, key=len, reverse=True))))

    def sanitize_text(value: object) -> object:
        if isinstance(value, Markup) or not isinstance(value, str):
            return value
        if base_names:
            value = path_pattern.sub(lambda match: base_names[match[0]], value)
        return formatting.escape_control_characters(value)

    return sanitize_text


def _get_page_title(result: Report | Trend) -> str:
    if isinstance(result, Trend):
        return "Forecast accuracy over time"
    if result.incentives is not None:
        return "Forecast incentives"
    for section, title in TITLE_BY_SECTION.items():
        if section in result.sections:
            return title
    return "Forecast release gate" if result.checks else "Forecast audit"


def _format_settings(report: Report) -> dict[str, str]:
    """Return the formatted value of each setting that is set, keyed by its command-line option."""
    return {
        "--" + name.rstrip("_").replace("_", "-"): _format_setting_value(value)
        for name, value in report.settings.items()
        if value not in (None, []) and name != "service_quantile"
    }


def _format_setting_value(value: object) -> str:
    if isinstance(value, list):
        return ", ".join(map(_format_setting_value, value))
    return f"{value:g}" if isinstance(value, float) else str(value)


def _join_view_text(view: View) -> str:
    """Return the sentences, table titles and column titles of `view`."""
    texts = [item.text for item in view.verdict] + [item.text for item in view.findings]
    for table in view.tables:
        texts += [table.title, *(column.title for column in table.columns)]
    return "\n".join(texts)


def _select_defined_metrics(report: Report, view_text: str) -> dict[str, MetricInfo]:
    """Return one entry per metric name, since the levels of a quantile metric share a formula.

    A command with its own verdict shows no scores, so only the metrics in `view_text` are kept.
    """
    return {
        metric.partition("@")[0]: info
        for metric, info in report.metrics.items()
        if report.verdict is None or re.search(rf"\b{re.escape(info.label)}(?!\w)", view_text)
    }
