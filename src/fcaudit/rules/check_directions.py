"""Rejection of checks that a forecast would pass however much it deteriorates."""

from collections.abc import Sequence

from fcaudit.base.errors import InputError
from fcaudit.rules.check import Check

REVERSED_OPERATORS = {"<=": ">=", "<": ">", ">=": "<=", ">": "<"}


def validate_check_direction(check: Check, checks: Sequence[Check]) -> None:
    """Raise InputError if `check` bounds only the side on which its metric improves.

    Such a bound is valid as one end of a range, whose other end is among `checks`.
    """
    best = check.metric_definition.best
    if check.is_significance_test or best == "none":
        return
    is_absolute_change = check.functions == ("abs", "change")
    if best == "highest" and "abs" in check.functions and not is_absolute_change:
        raise InputError(
            f"'{check.text}': abs() hides a fall in {check.metric_id}, of which more is better.",
            "Drop abs(), and give a lower limit with >=.",
        )
    if _has_opposite_bound(check, checks):
        return
    if best == "nearest zero" and "abs" not in check.functions:
        functions = ("change", "abs") if check.is_change else ("abs",)
        raise InputError(
            f"'{check.text}' alone would pass a forecast that is far too "
            f"{'low' if check.is_upper_bound else 'high'}.",
            _format_hint(check, functions, "<=", abs(check.limit)),
        )
    requires_upper_bound = is_absolute_change or best in ("lowest", "nearest zero")
    if check.is_upper_bound == requires_upper_bound:
        return
    limit = check.limit
    if check.is_change and not is_absolute_change:
        limit = -limit
    raise InputError(
        f"'{check.text}' alone would pass any deterioration in {check.metric_id}.",
        _format_hint(check, check.functions, REVERSED_OPERATORS[check.operator], limit),
    )


def _has_opposite_bound(check: Check, checks: Sequence[Check]) -> bool:
    return any(
        _get_operand_key(other) == _get_operand_key(check)
        and other.is_upper_bound != check.is_upper_bound
        for other in checks
    )


def _get_operand_key(check: Check) -> object:
    return check.functions, check.metric_id, check.grain, check.slice


def _format_hint(check: Check, functions: tuple[str, ...], operator: str, limit: float) -> str:
    text = check.format_text(functions, operator, limit)
    return f"Use '{text}', or add a check for the other side."
