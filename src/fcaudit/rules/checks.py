"""Parser for gate checks such as `wape[band=A]<=12%`. A check is never evaluated as code."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace

from fcaudit.base.errors import InputError
from fcaudit.report.results import MetricInfo
from fcaudit.report.sections import Unit
from fcaudit.rules.check import Check
from fcaudit.rules.check_directions import validate_check_direction
from fcaudit.scoring.metrics.registry import CATALOGUE
from fcaudit.scoring.metrics.resolution import resolve_metric

LIMIT_FUNCTIONS = ("abs", "change")
FUNCTION_PATTERN = "|".join(LIMIT_FUNCTIONS)
LIMIT_CHECK_PATTERN = re.compile(
    rf"\s*(?P<open>(?:(?:{FUNCTION_PATTERN})\s*\(\s*){{0,2}})(?P<metric>[a-z_]+(?:@[0-9.]+)?)\s*"
    r"(?:\[(?P<selector>.*)\]\s*)?(?P<close>(?:\)\s*){0,2})(?P<operator><=|>=|<|>)\s*"
    r"(?P<limit>[-+]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:e[-+]?[0-9]+)?)\s*(?P<suffix>%|pp)?\s*",
    re.IGNORECASE | re.ASCII | re.DOTALL,
)
BEATS_CHECK_PATTERN = re.compile(
    r"\s*beats\s*\(\s*(?P<metric>[a-z_]+(?:@[0-9.]+)?)\s*(?:\[(?P<selector>.*)\]\s*)?\)\s*",
    re.IGNORECASE,
)
SELECTOR_PAIR_PATTERN = re.compile(
    r"""\s*(?P<name>[^=,]+?)\s*=\s*(?P<value>"[^"]*"|'[^']*'|.+?)\s*(?:,(?=[^=,]+=)|\Z)""",
    re.DOTALL,
)
MAX_CHECK_LENGTH = 1000
SYNTAX_HINT = (
    "Checks look like 'wape<=25%', 'abs(bias)<=5%', 'wape[band=A]<=12%' and 'change(wape)<=0.5pp'."
)
# The gate computes these itself. They reuse a catalogue entry for its unit and direction.
GATE_METRICS = {
    "coverage": replace(CATALOGUE["accuracy"], id="coverage", label="Coverage", contribution=None),
    "left_out": replace(CATALOGUE["wape"], id="left_out", label="Left out", contribution=None),
    "unsold_forecast": replace(
        CATALOGUE["wape"], id="unsold_forecast", label="Unsold forecast", contribution=None
    ),
    "zero_share": replace(
        CATALOGUE["wape"],
        id="zero_share",
        label="Zeros",
        best="none",
        contribution=lambda context: context.registry.is_zero,
    ),
}
# These are figures in a section of the report, and not scores.
SECTION_BY_METRIC = {
    **dict.fromkeys(("flagged_share", "flagged_series"), "screen"),
    **dict.fromkeys(("fill_rate", "average_stock", "total_cost"), "simulation"),
}
_TEMPLATE_BY_METRIC = {"flagged_share": "wape", "fill_rate": "accuracy", "total_cost": "cost"}
GATE_METRICS |= {
    name: replace(
        CATALOGUE[_TEMPLATE_BY_METRIC.get(name, "mae")], id=name, label=name, contribution=None
    )
    for name in SECTION_BY_METRIC
}
UPPER_LIMIT_METRIC_IDS = ("left_out", "unsold_forecast")
TABLE_LEVEL_METRIC_IDS = ("coverage", *UPPER_LIMIT_METRIC_IDS)
WILDCARD = "*"
DEFAULT_LEFT_OUT_CHECK = "left_out<=1%"
DEFAULT_UNSOLD_FORECAST_CHECK = "unsold_forecast<=10%"


def parse_checks(texts: Sequence[str]) -> list[Check]:
    """Return one Check for each of `texts`.

    Raises InputError for invalid syntax, for a limit in the wrong unit, and for a check that any
    deterioration would pass.
    """
    checks = [_parse_check(text) for text in texts]
    for check in checks:
        validate_check_direction(check, checks)
    return checks


def _parse_check(text: str) -> Check:
    if len(text) > MAX_CHECK_LENGTH:
        raise _build_syntax_error(text)
    if match := BEATS_CHECK_PATTERN.fullmatch(text):
        return _parse_beats_check(text, match["metric"], match["selector"])
    return _parse_limit_check(text)


def _parse_beats_check(text: str, metric_name: str, selector: str | None) -> Check:
    metric = resolve_metric(metric_name)
    grain, slice_pair = _parse_selector(text, selector)
    metric.validate_rankable(f"'{text}'")
    if slice_pair or "points" in metric.requirements:
        raise InputError(
            f"'{text}': beats() takes no slice and no median.",
            "Narrow the table with --where, or use change().",
        )
    return Check(
        text=text.strip(),
        functions=("beats",),
        metric_definition=metric,
        grain=grain,
        slice=None,
        operator=">",
        limit=0.0,
        unit="points" if metric.unit == "percent" else metric.unit,
    )


def _parse_limit_check(text: str) -> Check:
    match = LIMIT_CHECK_PATTERN.fullmatch(text)
    if match is None:
        raise _build_syntax_error(text)
    functions = tuple(re.findall(FUNCTION_PATTERN, match["open"].lower()))
    limit = float(match["limit"])
    is_balanced = len(functions) == match["close"].count(")")
    has_repeated_function = len(set(functions)) < len(functions)
    if not is_balanced or has_repeated_function or not math.isfinite(limit):
        raise _build_syntax_error(text)
    metric_name = match["metric"].lower()
    metric = GATE_METRICS.get(metric_name) or resolve_metric(metric_name)
    suffix = (match["suffix"] or "").lower()
    unit = _resolve_limit_unit(text, metric.info, suffix, is_change="change" in functions)
    grain, slice_pair = _parse_selector(text, match["selector"])
    check = Check(
        text=text.strip(),
        functions=functions,
        metric_definition=metric,
        grain=grain,
        slice=slice_pair,
        operator=match["operator"],
        limit=limit,
        unit=unit,
    )
    _validate_table_level_check(text, check)
    return check


def _build_syntax_error(text: str) -> InputError:
    hint = SYNTAX_HINT
    if not re.search("[<>]", text):
        hint += " Quote it, so that the shell leaves < and > alone."
    return InputError(f"Cannot read the check '{text[:200]}'.", hint)


def _resolve_limit_unit(text: str, metric: MetricInfo, suffix: str, *, is_change: bool) -> Unit:
    """Return the limit's unit. Raise InputError if `suffix` ("%", "pp" or "") contradicts it."""
    unit = metric.unit
    if is_change and unit == "percent":
        unit = "points"
    elif is_change and unit != "points" and suffix == "%":
        unit = "percent"  # Relative to the value that the model is compared with.
    if unit == "percent" and suffix != "%":
        raise InputError(
            f"'{text}': the limit needs a % sign, since 0.25 could mean 25% or 0.25%.",
            "Write it as in wape<=25%.",
        )
    if unit == "points" and suffix != "pp" and (is_change or suffix != "%"):
        raise InputError(
            f"'{text}': the limit is in percentage points, and needs pp.",
            "Write it as in change(wape)<=0.5pp.",
        )
    if unit not in ("percent", "points") and suffix:
        raise InputError(f"'{text}': {metric.label} is not a percent.", f"Drop the {suffix}.")
    return unit


def _parse_selector(text: str, selector: str | None) -> tuple[str | None, tuple[str, str] | None]:
    """Return the grain and the slice in `selector`, the part of `text` between the brackets."""
    if selector is None:
        return None, None
    pairs, offset = [], 0
    while match := SELECTOR_PAIR_PATTERN.match(selector, offset):
        unquoted_value = re.sub(r"""^(["'])(.*)\1$""", r"\2", match["value"], flags=re.DOTALL)
        pairs.append((match["name"].strip(), unquoted_value))
        offset = match.end()
    grains = [value for name, value in pairs if name.lower() == "grain"]
    slices = [(name, value) for name, value in pairs if name.lower() != "grain"]
    is_well_formed = (
        pairs and offset == len(selector) and all(name and value.strip() for name, value in pairs)
    )
    if not is_well_formed or len(grains) > 1 or len(slices) > 1:
        raise InputError(
            f"Cannot read [{selector}] in the check '{text}'.",
            "The brackets take one slice, a grain, or both, as in [band=A,grain=sku-week].",
        )
    return next(iter(grains), None), next(iter(slices), None)


def _validate_table_level_check(text: str, check: Check) -> None:
    """Raise InputError if `check` uses one of TABLE_LEVEL_METRIC_IDS in an unsupported form."""
    if check.metric_id in UPPER_LIMIT_METRIC_IDS and (check.functions or not check.is_upper_bound):
        raise InputError(
            f"'{text}': {check.metric_id} takes only an upper limit.",
            f"Write it as in {check.metric_id}<=5%.",
        )
    if check.metric_id in TABLE_LEVEL_METRIC_IDS and check.slice:
        raise InputError(
            f"'{text}': {check.metric_id} applies to the whole table, and has no slices.",
            "Narrow the table with --where.",
        )
