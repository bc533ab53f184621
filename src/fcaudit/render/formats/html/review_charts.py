"""The charts of a planning cycle: scorecard, WAPE by lag, waterfall and stairstep."""

from dataclasses import replace

from fcaudit.base import formatting
from fcaudit.render.formats.html.bar_chart import Bar, BarChart
from fcaudit.render.formats.html.charts import (
    LAG_CHART_TITLE,
    LAG_DEFINITION,
    MAX_BARS,
    TopicChartIterator,
    assign_model_colours,
    describe_pooled_scope,
    select_chart_grain,
)
from fcaudit.render.formats.html.colours import (
    IMPROVEMENT_COLOUR,
    NEUTRAL_COLOUR,
    REGRESSION_COLOUR,
)
from fcaudit.report.results import Report
from fcaudit.report.sections import Record

MAX_WATERFALL_GROUPS = 6


def build_review_charts(report: Report) -> TopicChartIterator:
    """Yield a chart for each review section that has data in `report`, with its topic."""
    grain = select_chart_grain(report).grain
    model = report.get_primary_model(grain)
    colours = assign_model_colours(report)

    def select_model_records(section: str) -> list[Record]:
        records = report.get_section_records(section, grain)
        return [record for record in records if record["model"] == model]

    scorecard = select_model_records("scorecard")
    latest_records = [
        record
        for record in scorecard
        if record["window"] == "latest"
        and record["lag"] == scorecard[0]["lag"]
        and record["accuracy"] is not None
    ]
    if len(latest_records) > 1 or any(record["target"] for record in latest_records):
        yield "scorecard", _build_scorecard_chart(latest_records, colours[model])
    lag_records = [
        record for record in scorecard if record["window"] == "last_3" and not record["slice"]
    ]
    if len(lag_records) > 1:
        yield "lags", _build_lag_chart(lag_records, colours[model])
    changes = select_model_records("change")
    if changes:
        yield "change", _build_waterfall_chart(changes[0], select_model_records("change_by"))
    stage_records = [
        record
        for record in report.get_section_records("stairstep", grain)
        if not record["slice"] and record["wape"] is not None
    ]
    if stage_records:
        yield (
            "stages",
            _build_stairstep_chart(stage_records, colours, describe_pooled_scope(report, grain)),
        )


def _build_wape_bar(label: str, wape: float, colour: str) -> Bar:
    return Bar(label=label, end=wape, value_label=formatting.format_percent(wape), colour=colour)


def _build_scorecard_chart(records: list[Record], model_colour: str) -> BarChart:
    """Plot the accuracy of the total, which is the first of `records`, and of the worst slices."""
    total, *slices = records
    slices.sort(key=lambda record: record["accuracy"] - (record["target"] or 0))
    colour_by_met = {True: IMPROVEMENT_COLOUR, False: REGRESSION_COLOUR, None: model_colour}
    bars = []
    for record in (total, *slices[:MAX_BARS]):
        value_label = formatting.format_percent(record["accuracy"])
        if record["met"] is False:
            value_label += ", missed"
        bars.append(
            Bar(
                label=formatting.format_slice_name(record["slice"]),
                end=record["accuracy"],
                value_label=value_label,
                colour=colour_by_met[record["met"]],
                reference_value=record["target"],
            )
        )
    has_targets = any(record["target"] for record in records)
    lag_suffix = "" if total["lag"] is None else f" at lag {total['lag']}"
    caption = (
        f"The accuracy of {total['model']}{lag_suffix}, in the latest period. At {total['grain']}."
    )
    if has_targets:
        caption += " The upright mark is the target."
    if len(slices) > MAX_BARS:
        caption += f" The worst {MAX_BARS} of {len(slices):,} are drawn."
    title = "Were the targets met?" if has_targets else "How accurate was it?"
    return BarChart(title=title, caption=caption, bars=bars, axis_values=(0, 100), is_wide=True)


def _build_lag_chart(records: list[Record], colour: str) -> BarChart:
    """Plot WAPE by lag. All `records` are of one model and one grain."""
    bars = [
        _build_wape_bar(f"Lag {record['lag']}", record["wape"], colour)
        for record in sorted(records, key=lambda record: record["lag"])
        if record["wape"] is not None
    ]
    model, grain = records[0]["model"], records[0]["grain"]
    caption = f"The WAPE of {model} over the last three periods. {LAG_DEFINITION} At {grain}."
    return BarChart(title=LAG_CHART_TITLE, caption=caption, bars=bars, is_wide=True)


def _list_waterfall_steps(change: Record, groups: list[Record]) -> list[tuple[str, float]]:
    """Return (label, effect) for the first `groups`, which are the largest, and the remainder."""
    if len(groups) < 2:
        return [("Change", change["effect"])]
    steps = [(formatting.format_slice_name(group["slice"]), group["effect"]) for group in groups]
    remaining_count = len(groups) - MAX_WATERFALL_GROUPS
    if remaining_count > 1:
        steps = steps[:MAX_WATERFALL_GROUPS]
        remaining_effect = change["effect"] - sum(effect for _, effect in steps)
        steps.append((f"The other {remaining_count:,}", remaining_effect))
    return steps


def _build_waterfall_chart(change: Record, groups: list[Record]) -> BarChart:
    """Plot WAPE before and after `change`, with the effects of `groups` as steps in between."""
    steps = _list_waterfall_steps(change, groups)
    # An axis that starts at zero would make small steps too narrow to see.
    is_zoomed = sum(abs(effect) for _, effect in steps) < change["before"] / 4

    def build_endpoint_bar(period: str, wape: float) -> Bar:
        bar = _build_wape_bar(f"WAPE in {period}", wape, NEUTRAL_COLOUR)
        return replace(bar, start=wape, reference_value=wape) if is_zoomed else bar

    running_wape = change["before"]
    bars = [build_endpoint_bar(change["from"], running_wape)]
    for label, effect in steps:
        bars.append(
            Bar(
                label=label,
                start=running_wape,
                end=running_wape + effect,
                value_label=f"{effect:+z.1f}",
                colour=REGRESSION_COLOUR if effect > 0 else IMPROVEMENT_COLOUR,
            )
        )
        running_wape += effect
    bars.append(build_endpoint_bar(change["to"], change["after"]))
    caption = (
        f"From one WAPE of {change['model']} to the next, in percentage points. A step to the "
        f"right adds error. At {change['grain']}."
    )
    return BarChart(
        title="What moved the error?", caption=caption, bars=bars, axis_values=(), is_wide=True
    )


def _build_stairstep_chart(records: list[Record], colours: dict[str, str], scope: str) -> BarChart:
    bars: list[Bar] = []
    for record in records:
        stage = record["stage"]
        bar = _build_wape_bar(stage, record["wape"], colours.get(stage, NEUTRAL_COLOUR))
        if bars:
            previous_wape = bars[-1].end
            bar.reference_value = previous_wape
            bar.value_label += f" ({previous_wape - record['wape']:+z.1f})"
        bars.append(bar)
    caption = (
        "Each stage's WAPE, with the points of value that it added in parentheses. "
        "The upright mark is the stage before, so a bar that stops short of "
        f"it added value. {scope}"
    )
    return BarChart(title="Does each stage help?", caption=caption, bars=bars, is_wide=True)
