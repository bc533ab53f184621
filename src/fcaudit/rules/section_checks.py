"""Checks on the figures in a section, such as `flagged_share<=2%` or `fill_rate>=95%`."""

from collections.abc import Sequence

from fcaudit.base.errors import InputError, format_quoted_names
from fcaudit.base.formatting import format_slice_name
from fcaudit.report.results import CheckResult, Report, compare_floats
from fcaudit.report.sections import Record
from fcaudit.rules.check import Check
from fcaudit.rules.checks import SECTION_BY_METRIC, WILDCARD


def validate_check_sections(
    checks: Sequence[Check], command: str, sections: Sequence[str | None]
) -> None:
    """Raise InputError unless each of `checks` reads one of `sections`, which `command` has.

    None stands for the scores.
    """
    for check in checks:
        if SECTION_BY_METRIC.get(check.metric_id) not in sections:
            metrics = [name for name, section in SECTION_BY_METRIC.items() if section in sections]
            others = ", and the metrics of `score`" if None in sections else ""
            raise InputError(
                f"'{check.text}': `{command}` does not compute {check.metric_id}.",
                f"It checks {format_quoted_names(metrics)}{others}.",
            )


def evaluate_section_checks(
    checks: Sequence[Check], report: Report, models: Sequence[str], champion: str | None = None
) -> list[CheckResult]:
    """Return the result of each of `checks` for each of `models`, from the sections of `report`.

    change() compares with `champion`. Raises InputError if a check selects no record.
    """
    results: list[CheckResult] = []
    for check in checks:
        if (
            check.is_significance_test
            or "abs" in check.functions
            or (check.is_change and not champion)
        ):
            raise InputError(
                f"'{check.text}': {check.metric_id} takes a limit, or change() with --champion.",
                f"Write it as in {check.metric_id}{check.operator}{check.limit:g}.",
            )
        records = _select_records(check, report)
        if not records:
            raise InputError(f"'{check.text}' selects no figure.", "Check its grain and slice.")
        baselines = {
            (record["grain"], *record["slice"].values()): record[check.metric_id]
            for record in records
            if record["model"] == champion
        }
        for record in records:
            if record["model"] in models and not (check.is_change and record["model"] == champion):
                baseline = baselines.get((record["grain"], *record["slice"].values()))
                results.append(_evaluate_check(check, record, baseline))
    return results


def _select_records(check: Check, report: Report) -> list[Record]:
    """Return the records of `check`. Its label matches exactly, or else in any case."""
    records = report.sections[SECTION_BY_METRIC[check.metric_id]]
    records = [record for record in records if check.grain in (None, record["grain"])]
    if check.slice is None:
        return [record for record in records if not record["slice"]]
    name, label = check.slice
    records = [
        record
        for record in records
        if list(map(str.casefold, record["slice"])) == [name.casefold()]
    ]
    if label == WILDCARD:
        return records
    return [record for record in records if label in record["slice"].values()] or [
        record
        for record in records
        if label.casefold() in map(str.casefold, record["slice"].values())
    ]


def _evaluate_check(check: Check, record: Record, baseline: float | None) -> CheckResult:
    value = record[check.metric_id]
    if check.is_change and value is not None:
        if baseline is None or (check.is_relative and not baseline):
            value = None
        else:
            value = 100 * (value / baseline - 1) if check.is_relative else value - baseline
    margin, passed = None, False
    if value is not None:
        margin = check.limit - value if check.is_upper_bound else value - check.limit
        is_at_limit = compare_floats(value, check.limit) == 0
        passed = check.operator.endswith("=") if is_at_limit else margin > 0
    text = check.text
    if check.slice and check.slice[1] == "*":
        text += f" in {format_slice_name(record['slice'])}"
    return CheckResult(
        check=text,
        model=record["model"],
        grain=record["grain"],
        value=value,
        limit=check.limit,
        margin=margin,
        unit=check.unit,
        passed=passed,
        reason=f"{check.metric_id} is undefined." if value is None else None,
        causes=[],
    )
