"""A short summary for a chat message: the verdict, the scope and the first warnings."""

import re
import textwrap

from fcaudit.base import formatting
from fcaudit.render.views import build_view
from fcaudit.report.command_result import CommandResult

MAX_SENTENCES = 4
MAX_WARNINGS = 2
MAX_LINE_LENGTH = 300
# The prefixes of mentions and links in chat clients. A word joiner (U+2060) disables them.
MENTION_OR_LINK_PATTERN = re.compile(r"@(?=[^\W\d])|<(?=[!@#/a-zA-Z])|\](?=\()")


def render_result(result: CommandResult) -> str:
    """Return a plain-text summary of `result`. The last line counts what was omitted, if any."""
    view = build_view(result)
    sentences = [cell.text for cell in view.verdict]
    warnings = [finding.text for finding in view.findings if finding.tone == "bad"]
    scope = " ".join(f"{fact.label}: {fact.text.rstrip('.')}." for fact in view.scope_facts)
    lines = [view.title, *sentences[:MAX_SENTENCES], scope]
    lines += [f"Warning: {text}" for text in warnings[:MAX_WARNINGS]]
    lines += dict.fromkeys(
        formatting.escape_control_characters(f"{finding.code}: {finding.describe_acceptance()}")
        for finding in getattr(result, "findings", ())
        if finding.accepted
    )
    omissions = []
    if len(sentences) > MAX_SENTENCES:
        omissions.append(formatting.format_count(len(sentences) - MAX_SENTENCES, "more line"))
    if len(warnings) > MAX_WARNINGS:
        omissions.append(formatting.format_count(len(warnings) - MAX_WARNINGS, "more warning"))
    if omissions:
        lines.append(f"The full report has {' and '.join(omissions)}.")
    lines = [textwrap.shorten(line, MAX_LINE_LENGTH, placeholder=" …") for line in lines if line]
    return "".join(MENTION_OR_LINK_PATTERN.sub("\\g<0>\u2060", line) + "\n" for line in lines)
