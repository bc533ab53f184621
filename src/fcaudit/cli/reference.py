"""The metric reference that `fcaudit metrics` prints."""

import json
import textwrap
from collections.abc import Sequence

from fcaudit.base.errors import InputError, format_choices_hint
from fcaudit.scoring.metrics.catalogue import list_example_metrics
from fcaudit.scoring.metrics.metric import REQUIREMENTS, Metric

CONVENTIONS = (
    "y is the actual, f the forecast and e = f − y, so a positive error is an over-forecast. "
    "Errors are taken after summing to the grain, and pooled over all points unless --average "
    "series is given. Percentages are percent everywhere: 15.6 means 15.6%. A point that a metric "
    "skips is counted, and an undefined value is null with a reason. A number after @ is an "
    "example: any quantile or interval that a model has will do."
)
TEXT_WIDTH = 80
MARKDOWN_WIDTH = 100
ID_COLUMN_WIDTH = 22


def format_metric_reference(format_name: str) -> str:
    """Return the reference as table, json or markdown. Another `format_name` raises InputError."""
    formatters = {"table": _format_text, "json": _format_json, "markdown": _format_markdown}
    if format_name not in formatters:
        raise InputError(
            f"`metrics` has no format '{format_name}'.",
            format_choices_hint(format_name, formatters, "formats"),
        )
    return formatters[format_name](list_example_metrics()) + "\n"


def format_markdown_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """Return a Markdown table of `header` and `rows`, with each | in a cell escaped."""
    lines = []
    for row in (header, ["---"] * len(header), *rows):
        lines.append("| " + " | ".join(cell.replace("|", "\\|") for cell in row) + " |")
    return "\n".join(lines)


def _describe_availability(metric: Metric) -> str:
    """Return the condition under which a report includes `metric`."""
    if not metric.default:
        return "with --metric"
    return f"with {REQUIREMENTS[metric.requirements[0]].label}" if metric.requirements else "always"


def _format_json(metrics: Sequence[Metric]) -> str:
    entries = {
        metric.id: vars(metric.info) | {"given": _describe_availability(metric)}
        for metric in metrics
    }
    return json.dumps(entries, indent=2)


def _format_markdown(metrics: Sequence[Metric]) -> str:
    header = ["Id", "Formula", "Unit", "Best", "Skips points where", "Given"]
    rows = [
        [
            f"`{metric.id}`",
            metric.formula,
            metric.unit,
            metric.best,
            metric.skip_reason or "",
            _describe_availability(metric),
        ]
        for metric in metrics
    ]
    return f"{textwrap.fill(CONVENTIONS, MARKDOWN_WIDTH)}\n\n{format_markdown_table(header, rows)}"


def _format_text(metrics: Sequence[Metric]) -> str:
    lines = [textwrap.fill(CONVENTIONS, TEXT_WIDTH), ""]
    for metric in metrics:
        text = f"{metric.formula}."
        if metric.skip_reason:
            text += f" Skips points where {metric.skip_reason}."
        text += f" [{metric.unit}; given {_describe_availability(metric)}]"
        lines.append(
            textwrap.fill(
                text,
                TEXT_WIDTH,
                initial_indent=metric.id.ljust(ID_COLUMN_WIDTH),
                subsequent_indent=" " * ID_COLUMN_WIDTH,
            )
        )
    return "\n".join(lines)
