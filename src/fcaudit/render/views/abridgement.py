"""Selection of the parts of a view that fit one terminal screen."""

from collections.abc import Callable
from dataclasses import replace

from fcaudit.base import formatting
from fcaudit.render.views.view import Table, View

# The notice of omissions adds two or three lines.
MAX_BODY_LINE_COUNT = 42
MIN_FINDING_COUNT = 3


def abridge_view(view: View, count_lines: Callable[[View], int]) -> View:
    """Return the parts of `view` that fit MAX_BODY_LINE_COUNT, as measured by `count_lines`.

    The facts, the verdict, the first table, the requested tables and the first findings are kept
    at any length. The other findings, the method notes and the other tables follow if they fit.
    """
    tables = [table for table in view.tables if table.show_in_terminal]
    kept_ids = {id(table) for table in tables[:1]}
    kept_ids |= {id(table) for table in tables if table.is_requested}

    def select_tables(ids: set[int]) -> list[Table]:
        return [table for table in tables if id(table) in ids]

    def has_room_for(candidate: View) -> bool:
        return count_lines(candidate) <= MAX_BODY_LINE_COUNT

    abridged = replace(
        view,
        tables=select_tables(kept_ids),
        findings=view.findings[:MIN_FINDING_COUNT],
        method_notes=[],
        has_paragraph_verdict=False,
    )
    for finding in view.findings[MIN_FINDING_COUNT:]:
        candidate = replace(abridged, findings=[*abridged.findings, finding])
        if not has_room_for(candidate):
            break
        abridged = candidate
    if has_room_for(candidate := replace(abridged, method_notes=view.method_notes)):
        abridged = candidate
    for table in tables:
        if id(table) in kept_ids:
            continue
        candidate = replace(abridged, tables=select_tables(kept_ids | {id(table)}))
        if not has_room_for(candidate):
            break
        kept_ids.add(id(table))
        abridged = candidate
    return replace(abridged, omission_notice=_describe_omissions(view, abridged))


def _describe_omissions(view: View, abridged: View) -> str | None:
    omitted_findings = view.findings[len(abridged.findings) :]
    warning_count = sum(finding.tone == "bad" for finding in omitted_findings)
    counts = {
        "more warning": warning_count,
        "note": len(omitted_findings) - warning_count,
        "table": len(view.tables) - len(abridged.tables),
    }
    omissions = [formatting.format_count(count, noun) for noun, count in counts.items() if count]
    if view.method_notes and not abridged.method_notes:
        omissions.append("the method")
    if not omissions:
        return None
    return f"Add --full to see {formatting.format_list(omissions)}."
