"""The outcome of `improve`: its sections, verdict and findings."""

from typing import NamedTuple

from fcaudit.analyses.improvement.choices import Choice, choose_remedies, list_options
from fcaudit.analyses.improvement.error_slices import ERROR_SLICES_INFO, find_error_slices
from fcaudit.analyses.improvement.lasting_biases import LASTING_BIASES_INFO, find_lasting_biases
from fcaudit.analyses.improvement.points import WARM_UP_ORIGIN_COUNT, ReplayPoints
from fcaudit.analyses.improvement.replay import Replay
from fcaudit.analyses.improvement.verdict import iter_verdict
from fcaudit.base import formatting
from fcaudit.report.outcome import Outcome
from fcaudit.report.results import Finding
from fcaudit.report.sections import Heading, Record, Section, SectionInfo, Unit


class Advice(NamedTuple):
    """The `outcome` of `replay`, and the `choices` to act on."""

    outcome: Outcome
    replay: Replay
    choices: list[Choice]


def build_advice(points: ReplayPoints) -> Advice:
    """Replay every applicable remedy on `points`, and say which to use."""
    plan, replay = points.result.plan, Replay(points, points.list_partitions())
    options_by_slice = list_options(replay)
    options = [option for slice_options in options_by_slice for option in slice_options]
    records, choices = [option.record for option in options], choose_remedies(options_by_slice)
    biases, error_slices = find_lasting_biases(replay.evidence), find_error_slices(replay.evidence)
    metric = plan.ranking_metric
    sections = [
        Section("remedies", records, _describe_section(metric.label, metric.unit == "percent")),
        Section("corrections", biases, LASTING_BIASES_INFO),
        Section("error_slices", error_slices, ERROR_SLICES_INFO),
    ]
    verdict = list(iter_verdict(replay, options, choices, biases))
    findings = [_build_concentration_finding(item, plan.grain.name) for item in error_slices]
    convention = (
        "At each origin, a remedy is fitted on the actuals that were known then. The first "
        f"{WARM_UP_ORIGIN_COUNT} origins are a warm-up, and Before and After cover all lags of the "
        "rest. Hindsight is the figure if the remedy is fitted on those same points."
    )
    return Advice(Outcome(sections, verdict, findings, [convention]), replay, choices)


def _describe_section(metric_label: str, is_percent: bool) -> SectionInfo:
    value: Unit = "percent" if is_percent else "units"
    gain: Unit = "points" if is_percent else "units"
    headings = {
        "model": Heading("Model"),
        "remedy_label": Heading("Remedy"),
        "slice": Heading("Slice"),
        "points": Heading("Points", "count"),
        "before": Heading("Before", value),
        "after": Heading("After", value),
        "gain": Heading("Gain", gain),
        "low": Heading("Low", gain),
        "high": Heading("High", gain),
        "hindsight": Heading("Hindsight", value),
    }
    return SectionInfo(f"Remedies, by {metric_label}", headings)


def _build_concentration_finding(record: Record, grain: str) -> Finding:
    message = (
        f"In {formatting.format_slice_name(record['slice'])}, {record['model']} has a WAPE of "
        f"{formatting.format_percent(record['wape'])} over the later half of the periods, where "
        f"series of that size have {formatting.format_percent(record['expected_wape'])}. The "
        "earlier half points to the same slice."
    )
    return Finding("error-concentrated", "warning", grain, [record["model"]], message, record)
