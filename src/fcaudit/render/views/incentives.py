"""The verdict and the table of the `incentive` command."""

from fcaudit.base import formatting
from fcaudit.render.views.view import Cell, Column, Table, build_numeric_column, build_text_column
from fcaudit.report.results import Incentive, Report

# A multiplier this close to 1 is reported as no change.
MULTIPLIER_TOLERANCE = 0.005
# MAPE is first because its incentive is the harmful one.
VERDICT_METRICS = ("mape", "cost")
MAX_SENTENCES_PER_METRIC = 6


def build_incentive_verdict(report: Report) -> list[Cell]:
    """Return a sentence for each incentive of `report` whose metric is in `VERDICT_METRICS`."""
    verdict = []
    omitted_count = 0
    for metric in VERDICT_METRICS:
        incentives = [
            incentive for incentive in report.incentives or [] if incentive.metric == metric
        ]
        for incentive in incentives[:MAX_SENTENCES_PER_METRIC]:
            verdict.append(Cell(_describe_incentive(report, incentive), "best"))
        omitted_count += max(len(incentives) - MAX_SENTENCES_PER_METRIC, 0)
    if omitted_count:
        verdict.append(Cell(f"The table has {omitted_count:,} more."))
    return verdict


def _describe_incentive(report: Report, incentive: Incentive) -> str:
    label = report.metrics[incentive.metric].label
    subject = incentive.model
    if len(report.grains) > 1:
        subject += f" at {incentive.grain}"
    if incentive.multiplier is None:
        return f"{label} says nothing about {subject}: {incentive.undefined}."
    change = incentive.multiplier - 1
    if abs(change) < MULTIPLIER_TOLERANCE:
        return f"{label} would leave {subject} as it is."
    if incentive.multiplier == 0:
        return f"{label} would reward replacing {subject} with zero."
    direction = "raising" if change > 0 else "cutting"
    magnitude = formatting.format_share(100 * abs(change))
    return (
        f"{label} would reward {direction} {subject} by {magnitude}, "
        f"leaving it {formatting.format_bias(incentive.bias_after)}."
    )


def build_incentive_table(report: Report) -> Table:
    """Return a table with a row for each incentive of `report`."""
    incentives = report.incentives or []

    def build_metric_cell(metric: str, value: float | None) -> Cell:
        # Rows have different units, so each value is formatted as a column of one cell.
        return build_numeric_column("", [value], report.metrics[metric].unit).cells[0]

    title = "The multiplier that would minimise each metric"
    columns = [build_text_column("Model", (row.model for row in incentives))]
    if len(report.grains) > 1:
        columns.append(build_text_column("Grain", (row.grain for row in incentives)))
    else:
        title += f" at {report.grains[0].grain}"
    multipliers = [Cell(formatting.format_number(row.multiplier, 2)) for row in incentives]
    columns += [
        build_text_column("Metric", (report.metrics[row.metric].label for row in incentives)),
        Column("Multiplier", multipliers),
        Column("Now", [build_metric_cell(row.metric, row.before) for row in incentives]),
        Column("Then", [build_metric_cell(row.metric, row.after) for row in incentives]),
        build_numeric_column("Bias now", [row.bias_before for row in incentives], "bias"),
        build_numeric_column("Bias then", [row.bias_after for row in incentives], "bias"),
    ]
    return Table(title, columns, topic="incentives")
