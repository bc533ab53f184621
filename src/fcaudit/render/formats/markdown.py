"""Render a view as Markdown, for a pull request or a CI job summary."""

import re
from collections.abc import Iterator

from fcaudit.render.views import build_view
from fcaudit.render.views.view import Cell, Table
from fcaudit.report.command_result import CommandResult

HTML_ENTITIES = {"&": "&amp;", "<": "&lt;", ">": "&gt;"}
# Markup characters, and the prefixes that renderers convert to links, emoji and lists.
MARKUP_PATTERN = re.compile(
    r"[\\`*\[\]|#~$]|(?<![^\W_])_|_(?![^\W_])|:(?=\S)|(?<=www)\.|^[-+=]|(?<=^\d)[.)](?= )"
)


def escape_markdown(text: str) -> str:
    """Return `text` escaped to render literally. A word joiner after "@" prevents a mention."""
    text = MARKUP_PATTERN.sub(lambda match: "\\" + match[0], text)
    text = re.sub("[&<>]", lambda match: HTML_ENTITIES[match[0]], text)
    return re.sub(r"@(?=[^\W\d])", "@&#8288;", text)


def render_result(result: CommandResult) -> str:
    """Return the view of `result` as a Markdown document."""
    view = build_view(result)
    blocks = [f"## {escape_markdown(view.title)}", *map(_render_cell, view.verdict)]
    fact_items = [
        f"- **{escape_markdown(fact.label)}:** {escape_markdown(fact.text)}" for fact in view.facts
    ]
    blocks.append("\n".join(fact_items))
    for table in view.tables:
        blocks += _iter_table_blocks(table)
    if view.findings:
        finding_items = [
            f"- **{finding.label}:** {escape_markdown(finding.text)}" for finding in view.findings
        ]
        blocks += ["### Findings", "\n".join(finding_items)]
    if view.method_notes:
        blocks.append(escape_markdown(" ".join(view.method_notes)))
    if view.suggested_command:
        blocks.append("    " + view.suggested_command)
    return "\n\n".join(blocks) + "\n"


def _render_cell(cell: Cell) -> str:
    text = escape_markdown(cell.text.strip())
    return f"**{text}**" if cell.tone != "plain" and text else text


def _iter_table_blocks(table: Table) -> Iterator[str]:
    yield f"### {escape_markdown(table.title)}"
    rows = [
        [escape_markdown(column.title) for column in table.columns],
        ["---:" if column.is_numeric else ":---" for column in table.columns],
        *([_render_cell(cell) for cell in row] for row in table.rows),
    ]
    yield "\n".join(f"| {' | '.join(row)} |" for row in rows)
    yield from map(escape_markdown, table.notes)
