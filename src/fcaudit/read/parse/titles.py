"""Column and file names that contain a period, such as Jan-26, d_1 or Actual Jan-26."""

import re
from collections.abc import Sequence

from fcaudit.read.parse.date_patterns import MONTH_PATTERN

NUMBERED_PERIOD_PATTERN = re.compile(
    rf"(?i)\d+|(d|day|w|wk|week|cw|kw|p|period|t|m|month|q|f)[-_ ]?\d+|({MONTH_PATTERN})\.?"
)
_PERIOD_PATTERN = rf"(?:(?:{MONTH_PATTERN})[-. ]*'?\d\d(?:\d\d)?|\d{{4}}-[\dwq-]+|\d\d?[./]\d{{4}})"
# The measure comes before the period or after it.
MEASURE_PERIOD_PATTERNS = (
    rf"(?i)(?P<measure>\D+?)[ _]+(?P<period>{_PERIOD_PATTERN})",
    rf"(?i)(?P<period>{_PERIOD_PATTERN})[ _]+(?P<measure>[^\W\d]\D*)",
)
EMBEDDED_PERIOD_PATTERN = (
    r"\d{4}[-_.]\d\d[-_.]\d\d|20\d{6}|fy ?\d\d(?:\d\d)?[-_ ]?[pqw]\d\d?|"
    r"\d{4}[-_ ]?[wqmp]\d\d?|q\d[-_ ]?\d{4}"
    rf"|\d\d?[./]\d\d?[./]\d{{4}}|(?:\d\d?[-_ ])?(?:{MONTH_PATTERN})[-_ .]*(?:\d{{4}}|\d\d)"
    rf"|\d{{4}}[-_ ]?(?:{MONTH_PATTERN})"
    r"|20\d\d[-_.]?\d\d|\d\d[-_./]20\d\d"
)


def split_measure_and_period(column_name: str) -> tuple[str | None, str]:
    """Return the measure and the period in `column_name`, or None and the whole name."""
    has_separator = " " in column_name or (
        "_" in column_name and not NUMBERED_PERIOD_PATTERN.fullmatch(column_name)
    )
    if has_separator:
        for pattern in MEASURE_PERIOD_PATTERNS:
            match = re.fullmatch(pattern, column_name)
            if match and len(match["measure"]) > 1:
                return match["measure"], match["period"]
    return None, column_name


def find_period_in_name(name: str) -> str | None:
    """Return the period in a file or sheet `name`, such as 2026-03 in Demand_2026-03.csv."""
    match = re.search(rf"(?i)(?<![\d])(?:{EMBEDDED_PERIOD_PATTERN})(?!\d)", name)
    if match is None:
        return None
    return re.sub(r"^(\d{4})(\d\d)$", r"\1-\2", match[0].replace("_", "-"))


def flatten_header_levels(levels: Sequence[str]) -> str:
    """Return one name for the `levels` of a pandas MultiIndex column.

    (sales, 0.9) becomes sales_0.9, and (sales, 0.8, lower) becomes sales_lower_0.8.
    """
    parts = [part for part in levels if part]
    if len(parts) > 2 and parts[-1] in ("lower", "upper"):
        return "_".join([*parts[:-2], parts[-1], parts[-2]])
    return "_".join(parts)
