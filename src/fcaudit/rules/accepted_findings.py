"""Application of the `accept` setting to findings."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from fcaudit.base.errors import InputError, format_choices_hint
from fcaudit.report.results import Acceptance, Finding, Report
from fcaudit.rules.codes import ALERT_RULES, FINDING_CODES, sort_by_severity
from fcaudit.settings.acceptances import AcceptEntry
from fcaudit.settings.conditions import FilterCondition
from fcaudit.settings.settings import Settings


def finalize_findings(report: Report, settings: Settings) -> Report:
    """Return `report` with its findings in order of severity, and accepted as in `settings`."""
    findings = sort_by_severity(report.findings)
    return replace(
        report, findings=mark_accepted_findings(findings, settings.accept, settings.where)
    )


def mark_accepted_findings(
    findings: Sequence[Finding], entries: Sequence[AcceptEntry], where: Sequence[str] = ()
) -> list[Finding]:
    """Return `findings`, with `accepted` set on those that `entries` accept today.

    An equality in the row filters `where` is part of every finding's slice. Raises InputError if
    an entry has an unknown code.
    """
    for entry in entries:
        if entry.code not in (*FINDING_CODES, *ALERT_RULES):
            raise InputError(
                f"accept: there is no finding '{entry.code}'.",
                format_choices_hint(entry.code, FINDING_CODES, "codes"),
            )
    if not entries:
        return list(findings)
    conditions = map(FilterCondition.from_text, where)
    scope = {column: value for column, operator, value in conditions if operator == "="}
    return [
        replace(finding, accepted=list(_iter_acceptances(finding, entries, scope)))
        for finding in findings
    ]


def _iter_acceptances(
    finding: Finding, entries: Sequence[AcceptEntry], scope: Mapping[str, str]
) -> Iterator[Acceptance]:
    """Yield an acceptance for each model of `finding` whose slices are all accepted."""
    models: Sequence[str | None] = finding.models or [None]
    for model in models:
        evidence = finding.evidence.get(model or "", finding.evidence)
        matches = []
        for slice_key in list(_iter_slices(evidence)) or [{}]:
            matching_entries = [
                entry
                for entry in entries
                if entry.accepts_finding(finding.code, model, {**scope, **slice_key})
            ]
            if not matching_entries:
                break
            matches.append(max(matching_entries, key=lambda entry: entry.until))
        else:
            yield Acceptance(
                model=model,
                until=min(entry.until for entry in matches).isoformat(),
                reason="; ".join(dict.fromkeys(entry.reason for entry in matches)),
            )


def _iter_slices(evidence: object) -> Iterator[dict[str, str]]:
    """Yield each slice that `evidence` has under the key "slice" or "band", at any depth."""
    if isinstance(evidence, list):
        for item in evidence:
            yield from _iter_slices(item)
    elif isinstance(evidence, dict):
        if isinstance(evidence.get("slice"), dict):
            yield evidence["slice"]
        elif isinstance(evidence.get("band"), str):
            yield {"band": evidence["band"]}
        else:
            yield from _iter_slices(list(evidence.values()))
