"""The view of the `inspect` command."""

from fcaudit.base import formatting
from fcaudit.render.views.inputs import (
    EXCLUSION_REASON_LABELS,
    build_input_facts,
    format_forecast_paths,
    format_period_span,
)
from fcaudit.render.views.view import Cell, LabelledText, Table, View, build_text_column
from fcaudit.report.inspection import Inspection
from fcaudit.report.results import Columns

COUNT_LABELS = {
    "series": "series",
    "periods": "period",
    "lags": "lag",
    "zero_actuals": "zero actual",
    "gaps": "missing period",
}
PERIOD_UNIT_LABELS = {"period": "numbered periods", "time": "periods under an hour"}
MAX_EXAMPLE_LENGTH = 30
MAX_LISTED_MODELS = 24


def build_inspection_view(inspection: Inspection) -> View:
    """Return the view of `inspection`. The verdict lists its problems."""
    if inspection.problems:
        verdict = [Cell(problem, "bad") for problem in inspection.problems]
    else:
        verdict = [Cell("`score` can read this as it is.", "good")]
    return View(
        title=format_forecast_paths(inspection.inputs),
        facts=_build_facts(inspection),
        verdict=verdict,
        tables=[_build_column_table(inspection)],
        findings=[],
        method_notes=[],
        suggested_command=inspection.command,
    )


def _build_facts(inspection: Inspection) -> list[LabelledText]:
    facts = build_input_facts(inspection.inputs, include_all=True)
    if columns := inspection.columns:
        models = formatting.format_list(columns.models, MAX_LISTED_MODELS) or "none"
        facts += [LabelledText("Layout", columns.layout), LabelledText("Models", models)]
    if span := inspection.span:
        unit = PERIOD_UNIT_LABELS.get(span.period, f"by {span.period}")
        facts.append(LabelledText("Periods", f"{unit}, {format_period_span(span)}"))
    if inspection.counts:
        facts += _build_count_facts(inspection.counts)
    if inspection.grains:
        facts.append(LabelledText("Grains", _format_grain_choices(inspection)))
    return facts


def _build_count_facts(counts: dict[str, int]) -> list[LabelledText]:
    scorable_rows = f"{counts['scorable_rows']:,} of {counts['rows']:,} can be scored"
    excluded_rows = [
        f"{counts[reason]:,} {label}"
        for reason, label in EXCLUSION_REASON_LABELS.items()
        if reason in counts
    ]
    contents = [
        formatting.format_count(counts[name], noun)
        for name, noun in COUNT_LABELS.items()
        if name in counts
    ]
    return [
        LabelledText("Rows", "; ".join([scorable_rows, *excluded_rows])),
        LabelledText("Holds", ", ".join(contents)),
    ]


def _format_grain_choices(inspection: Inspection) -> str:
    """Return the available grains. Dated grains are factored into key and period choices."""
    if not inspection.span:
        return ", ".join(inspection.grains)
    grain_parts = [grain.rsplit("-", 1) for grain in inspection.grains]
    keys = dict.fromkeys(parts[0] for parts in grain_parts)
    periods = dict.fromkeys(parts[1] for parts in grain_parts)
    return f"{' | '.join(keys)}, then -{' | -'.join(periods)}"


def _build_column_table(inspection: Inspection) -> Table:
    header = inspection.header
    names = [record["column"] for record in header]
    reasons = inspection.columns.reasons if inspection.columns else {}
    columns = [
        build_text_column("Column", (name or "(unnamed)" for name in names)),
        build_text_column("Role", (_get_column_role(name, inspection.columns) for name in names)),
        build_text_column("Holds", (record["holds"] for record in header)),
        build_text_column("Why", (reasons.get(name, "") for name in names)),
        build_text_column("Example", (record["example"][:MAX_EXAMPLE_LENGTH] for record in header)),
    ]
    return Table("Columns", columns)


def _get_column_role(name: str, columns: Columns | None) -> str:
    if columns is None:
        return "?"
    if not name:
        return "id" if "(unnamed)" in columns.ids else "ignored"
    # Later entries take precedence.
    role_by_name = {
        **dict.fromkeys(columns.ids, "id"),
        **dict.fromkeys((columns.date or "").split("+"), "period"),
        **{column: role.replace("_", " ") for role, column in columns.other_roles.items()},
        **dict.fromkeys(columns.ignored, "ignored"),
        columns.actual or "": "actual",
    }
    if name in role_by_name:
        return role_by_name[name]
    if "periods as" in columns.layout:
        return "one period"
    if "series as" in columns.layout:
        return "one series"
    return "forecast"
