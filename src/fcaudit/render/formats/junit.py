"""JUnit XML for a CI system: one test case per check, with the text report as the suite output."""

from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from fcaudit.base import formatting
from fcaudit.render.formats import terminal
from fcaudit.report.results import CheckResult, Report
from fcaudit.report.trends import Trend
lazy from fcaudit.render.views.gate import (
    describe_check_failure,
    format_check_title,
    format_check_value,
)

XML_DECLARATION = '<?xml version="1.0" encoding="UTF-8"?>'


def render_result(result: Report | Trend) -> str:
    """Return the checks of `result` as a JUnit XML document with one test suite."""
    failure_count = sum(not check.passed for check in result.checks)
    counts = {"tests": str(len(result.checks)), "failures": str(failure_count), "errors": "0"}
    root = Element("testsuites", counts, name="fcaudit")
    timestamp = result.generated_at.rstrip("Z")
    suite = SubElement(root, "testsuite", counts, name="fcaudit", skipped="0", timestamp=timestamp)
    if isinstance(result, Report) and result.settings.get("where"):
        row_filters = formatting.escape_control_characters(", ".join(result.settings["where"]))
        SubElement(SubElement(suite, "properties"), "property", name="where", value=row_filters)
    for check in result.checks:
        _add_test_case(suite, check)
    SubElement(suite, "system-out").text = terminal.render_result(result)
    ElementTree.indent(root)
    return f"{XML_DECLARATION}\n{ElementTree.tostring(root, encoding='unicode')}\n"


def _add_test_case(suite: Element, check: CheckResult) -> None:
    name = formatting.escape_control_characters(format_check_title(check))
    test_case = SubElement(suite, "testcase", classname="fcaudit", name=name, time="0")
    if not check.passed:
        message = formatting.escape_control_characters(describe_check_failure(check))
        SubElement(test_case, "failure", message=message, type="check").text = message
    if check.value is not None:
        value = format_check_value(check, check.value)
        limit = format_check_value(check, check.limit)
        margin = format_check_value(check, check.margin, is_margin=True)
        SubElement(test_case, "system-out").text = f"value {value}, limit {limit}, margin {margin}"
