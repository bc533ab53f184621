"""The verdict and the table of a gate's checks."""

from collections.abc import Sequence

from fcaudit.base import formatting
from fcaudit.render.views.view import Cell, Column, Table, build_text_column
from fcaudit.report.results import CheckResult

MAX_FAILURES_IN_VERDICT = 10


def format_check_value(check: CheckResult, value: float | None, *, is_margin: bool = False) -> str:
    """Format `value` in the unit of `check`, with enough decimals to differ from a close limit.

    If `is_margin` is true, the result is signed, and a percentage is shown as percentage points.
    """
    if value is None:
        return "" if check.limit is None else formatting.MISSING_VALUE_TEXT
    if check.unit in ("percent", "points"):
        suffix = " pp" if is_margin or check.unit == "points" else "%"
        decimal_count = 2
    else:
        suffix = ""
        decimal_count = formatting.choose_decimal_count(value) + 1
    if check.margin:
        decimal_count = max(decimal_count, formatting.choose_decimal_count(check.margin) - 2)
    sign = "+" if is_margin and value > 0 else ""
    return sign + formatting.format_number(value, decimal_count) + suffix


def format_check_title(check: CheckResult) -> str:
    """Return the expression of `check`, with its model and grain if it has them."""
    title = check.check
    if check.model:
        title = f"{check.model}: {title}"
    if check.grain:
        title += f" at {check.grain}"
    return title


def describe_check_failure(check: CheckResult) -> str:
    """Return the reason that `check` failed, and the series that contributed most."""
    if check.reason:
        text = check.reason
    else:
        value = format_check_value(check, check.value)
        limit = format_check_value(check, check.limit)
        text = f"{value} against a limit of {limit}."
    if any(cause.series for cause in check.causes):
        causes = [
            f"{formatting.format_series_name(cause.series)} "
            f"({formatting.format_share(cause.error_share)})"
            for cause in check.causes
        ]
        text += f" Largest causes: {formatting.format_list(causes)}."
    return text


def build_gate_verdict(checks: Sequence[CheckResult]) -> list[Cell]:
    """Return the overall result of `checks`, followed by a line for each of the first failures."""
    failed_checks = [check for check in checks if not check.passed]
    check_count = formatting.format_count(len(checks), "check")
    if not failed_checks:
        return [Cell(f"PASSED: {check_count}.", "good")]
    verdict = [Cell(f"FAILED: {len(failed_checks)} of {check_count}.", "bad")]
    for check in failed_checks[:MAX_FAILURES_IN_VERDICT]:
        verdict.append(Cell(f"{format_check_title(check)}. {describe_check_failure(check)}"))
    omitted_count = len(failed_checks) - MAX_FAILURES_IN_VERDICT
    if omitted_count > 0:
        verdict.append(Cell(f"The table of checks has {omitted_count:,} more that failed."))
    return verdict


def build_gate_table(checks: Sequence[CheckResult], *, show_grains: bool) -> Table:
    """Return a table with a row for each of `checks`. `show_grains` adds a Grain column."""
    columns = [build_text_column("Check", (check.check for check in checks))]
    if any(check.model for check in checks):
        columns.append(build_text_column("Model", (check.model or "" for check in checks)))
    if show_grains:
        columns.append(build_text_column("Grain", (check.grain or "" for check in checks)))
    results = [Cell("pass", "good") if check.passed else Cell("FAIL", "bad") for check in checks]
    columns.append(Column("Result", results, is_numeric=False))
    if any(check.limit is not None for check in checks):
        values = [
            Cell(format_check_value(check, check.value), sort_value=check.value) for check in checks
        ]
        limits = [Cell(format_check_value(check, check.limit)) for check in checks]
        margins = [
            Cell(format_check_value(check, check.margin, is_margin=True)) for check in checks
        ]
        columns += [Column("Value", values), Column("Limit", limits), Column("Margin", margins)]
    return Table("Checks", columns, topic="checks")
