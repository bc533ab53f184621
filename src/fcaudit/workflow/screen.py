"""The workflow of `screen`, which judges a forecast that has no actuals yet."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from fcaudit.analyses.screening.alerts import screen_release
from fcaudit.analyses.screening.release import Release, build_release
from fcaudit.base import names
from fcaudit.base.errors import InputError
from fcaudit.data.dataset import Dataset
from fcaudit.report.results import (
    SCHEMA_VERSION,
    GrainSummary,
    Report,
    RowCounts,
    Span,
    get_version_and_timestamp,
)
from fcaudit.rules.accepted_findings import finalize_findings
from fcaudit.rules.check import Check
from fcaudit.rules.checks import parse_checks
from fcaudit.rules.codes import (
    ALERT_RULES,
    SCREEN_FINDING_CODES,
    evaluate_fail_on_codes,
    validate_finding_codes,
)
from fcaudit.rules.section_checks import evaluate_section_checks, validate_check_sections
from fcaudit.scoring.grain import Grain, parse_grains
from fcaudit.scoring.snapshots import Snapshots
from fcaudit.settings.settings import Settings


def plan_screen(settings: Settings) -> Settings:
    """Validate the checks of `settings`, and return it with the slices that they need."""
    checks = parse_checks(settings.check)
    validate_check_sections(checks, "screen", ["screen"])
    validate_finding_codes(settings.fail_on, SCREEN_FINDING_CODES)
    slicings = [check.slice[0] for check in checks if check.slice]
    slicings += [
        name for entry in settings.accept for name in entry.slice if entry.code in ALERT_RULES
    ]
    return replace(settings, by=[*settings.by, *slicings])


def list_check_grains(settings: Settings) -> list[str]:
    """Return the grains that the checks of `settings` name."""
    return [check.grain for check in parse_checks(settings.check) if check.grain]


def run_screen(
    dataset: Dataset, grains: Sequence[Grain], settings: Settings, *, include_plots: bool
) -> Report:
    """Return the report on the newest forecast in `dataset`, at each of `grains`.

    `include_plots` is for the HTML format. Raises InputError if there is nothing to screen.
    """
    all_snapshots = [Snapshots(dataset, dataset.rows, grain, settings) for grain in grains]
    models = _select_models(all_snapshots[0])
    releases = list(map(build_release, all_snapshots))
    report = _build_empty_report(all_snapshots, releases, models)
    find_acceptance = partial(_find_acceptance, settings) if settings.accept else None
    for snapshots, release in zip(all_snapshots, releases, strict=True):
        outcome = screen_release(
            snapshots, release, models, find_acceptance, include_plots=include_plots
        )
        report = outcome.add_to_report(report, snapshots.grain.name)
    report = finalize_findings(report, settings)
    checks = evaluate_section_checks(_resolve_checks(dataset, grains, settings), report, models)
    checks += evaluate_fail_on_codes(settings.fail_on, report.findings, None)
    passed = all(check.passed for check in checks) if checks else None
    return replace(report, checks=checks, passed=passed)


def _resolve_checks(dataset: Dataset, grains: Sequence[Grain], settings: Settings) -> list[Check]:
    """Return each check of `settings` at its own grain, or else at each --grain, among `grains`."""
    name_by_key = {grain.canonical_key: grain.name for grain in grains}
    checks = []
    for check in parse_checks(settings.check):
        grain_texts = [check.grain] if check.grain else settings.grain or [None]
        for grain in parse_grains(grain_texts, dataset, settings):
            checks.append(replace(check, grain=name_by_key[grain.canonical_key]))
    return checks


def _select_models(snapshots: Snapshots) -> list[str]:
    settings, models = snapshots.settings, list(snapshots.models)
    if not models:
        raise InputError(f"{snapshots.rows.name} has no point forecast.", "Add one, or the median.")
    models += snapshots.dataset.columns.empty_models  # A blank column lacks every forecast.
    if settings.candidate:
        return [names.resolve_name(settings.candidate, models, "--candidate", "models")]
    return list(settings.stages[-1:]) or models


def _find_acceptance(
    settings: Settings,
    rule: str,
    model: str,
    slices: Sequence[dict[str, str]],
    series: dict[str, str],
) -> str | None:
    labels = {name: label for slice_key in slices for name, label in slice_key.items()}
    for entry in settings.accept:
        if entry.accepts_finding(rule, model, labels | series, series):
            return entry.reason
    return None


def _build_empty_report(
    all_snapshots: Sequence[Snapshots], releases: Sequence[Release], models: list[str]
) -> Report:
    """Return a report without scores, whose scored rows are those of the newest forecast."""
    dataset, settings = all_snapshots[0].dataset, all_snapshots[0].settings
    rows, screened_count = dataset.rows, releases[0].row_count
    excluded = {**rows.exclusion_counts, "not_screened": rows.row_count - screened_count}
    period_range = releases[0].period_range
    first_label, last_label = all_snapshots[0].format_periods(np.array(period_range))
    tool_version, generated_at = get_version_and_timestamp()
    grains = [
        GrainSummary(
            grain=snapshots.grain.name,
            series=snapshots.series_count,
            points=release.point_count,
            zero_actuals=0,
            negative_actuals=0,
            censored_zeros=None,
            rank_flip=None,
            ranking={"wape": []},
        )
        for snapshots, release in zip(all_snapshots, releases, strict=True)
    ]
    return Report(
        schema_version=SCHEMA_VERSION,
        tool_version=tool_version,
        generated_at=generated_at,
        inputs=dataset.inputs,
        settings=settings.to_report_dict() | {"grain": [grain.grain for grain in grains]},
        conventions=dataset.conventions,
        columns=replace(dataset.columns, models=models),
        metrics={},
        rows=RowCounts(
            read=screened_count + sum(excluded.values()),
            scored=screened_count,
            excluded={reason: count for reason, count in excluded.items() if count},
            filled_with_zero={},
            before_forecasts=0,
            after_forecasts=0,
        ),
        coverage={},
        span=Span(all_snapshots[0].grain.period.name, first_label, last_label, *period_range),
        grains=grains,
        scores=[],
        findings=list(rows.findings),
        offenders=[],
        comparisons=[],
        checks=[],
        passed=None,
    )
