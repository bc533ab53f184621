"""The sentences of the verdict of `improve`."""

from collections.abc import Iterator

import numpy as np

from fcaudit.analyses.improvement.choices import Choice, is_clear_gain
from fcaudit.analyses.improvement.evidence import ALL_SCORED
from fcaudit.analyses.improvement.points import WARM_UP_ORIGIN_COUNT
from fcaudit.analyses.improvement.remedies import REMEDIES, list_override_steps
from fcaudit.analyses.improvement.replay import Replay
from fcaudit.base import formatting
from fcaudit.report.sections import Record
from fcaudit.scoring.overrides import OVERRIDE_KINDS

DROP_OVERRIDES = "drop_overrides"
# A remedy biases the forecast if it moves the bias this many points further from zero.
MIN_ADDED_BIAS = 3.0
# A slice's overrides stand out if dropping them gains this many times as much as it does overall.
MIN_OVERRIDE_GAIN_RATIO = 2.0
MAX_SLICE_VERDICTS = 3
MAX_NAMED_BIASES = 3


def iter_verdict(
    replay: Replay, options: list[Choice], choices: list[Choice], biases: list[Record]
) -> Iterator[str]:
    """Yield the advice in `choices`, then where overrides lose, then the largest of `biases`.

    `options` are the results of all the remedies of `replay`, in all slices.
    """
    has_overall = bool(choices) and choices[0].is_overall
    if not has_overall:
        yield _describe_no_change(replay, options, " overall" if choices else "")
    count = has_overall + MAX_SLICE_VERDICTS
    for choice in choices[:count]:
        scope = f"In {_format_slice(choice)}"
        if choice.is_overall:
            scope = f"For {replay.points.candidate}"
        elif has_overall and choice.record["remedy"] != choices[0].record["remedy"]:
            scope += ", instead"
        advice = REMEDIES[choice.record["remedy"]].advice + _describe_overrides(replay, choice)
        yield f"{scope}, {advice}. {_describe_gain(replay, choice.record, 'that')}"
    if others := list(map(_format_slice, choices[count:])):
        yield f"A remedy of its own would also have helped in {formatting.format_list(others)}."
    worst = _find_worst_override_slice(options)
    if worst and all(worst is not choice for choice in choices[:count]):
        text = (
            f"Overrides lost most in {_format_slice(worst)}{_describe_overrides(replay, worst)}. "
            + _describe_gain(replay, worst.record, "dropping the kinds that had added error there")
        )
        yield text if is_clear_gain(worst.record) else f"{text} That gain may be chance."
    if any(is_clear_gain(item.record) and not item.partition.is_actionable for item in options):
        yield (
            "A gain in a slice that was not known in advance leads to no advice. Such slices are "
            "periods, origins, stock-outs, and bands or demand classes without a history."
        )
    if biases:
        yield _describe_biases(biases, options)


def _format_slice(choice: Choice) -> str:
    return formatting.format_slice_name(choice.record["slice"])


def _describe_no_change(replay: Replay, options: list[Choice], scope: str) -> str:
    if all(option.record["low"] is None for option in options):
        return f"Change nothing{scope}: there is too little data to tell a gain from chance."
    model, label = replay.points.candidate, replay.points.result.plan.ranking_metric.label
    return f"Change nothing{scope}: no remedy would clearly have lowered {model}'s {label}."


def _describe_gain(replay: Replay, record: Record, subject: str) -> str:
    metric = replay.points.result.plan.ranking_metric
    before, after, low, high = (
        formatting.format_difference(record[key]) for key in ("before", "after", "low", "high")
    )
    value_unit, gain_unit = ("%", " points") if metric.unit == "percent" else ("", "")
    text = (
        f"After the first {WARM_UP_ORIGIN_COUNT} origins, {subject} would have taken "
        f"{metric.label} from {before}{value_unit} to {after}{value_unit} (95% interval of the "
        f"gain {low} to {high}{gain_unit})."
    )
    if abs(record["bias_after"] or 0) - abs(record["bias_before"] or 0) >= MIN_ADDED_BIAS:
        biases = (formatting.format_bias(record[key]) for key in ("bias_before", "bias_after"))
        text += f" It does so by biasing the forecast, from {' to '.join(biases)}."
    return text


def _describe_overrides(replay: Replay, choice: Choice) -> str:
    """Return a clause with the kind of override that added most error, if `choice` drops any."""
    if choice.record["remedy"] != DROP_OVERRIDES:
        return ""
    evidence = replay.get_evidence(DROP_OVERRIDES, choice.partition)
    code = 0 if evidence is replay.evidence else choice.code
    steps = list_override_steps(evidence)
    totals = np.array([step.sum_added_errors()[ALL_SCORED].sum(axis=1) for step in steps])
    totals = totals.reshape(len(steps), -1, len(OVERRIDE_KINDS))[:, code]
    if totals.max() <= 0:
        return ""
    step_index, kind_index = divmod(int(totals.argmax()), len(OVERRIDE_KINDS))
    direction, size = OVERRIDE_KINDS[kind_index]
    return f", above all the {size} {direction}ward ones in {steps[step_index].stage}"


def _find_worst_override_slice(options: list[Choice]) -> Choice | None:
    """Return the slice whose overrides stand out, if dropping overrides clearly gains anywhere."""
    drops = [option for option in options if option.record["remedy"] == DROP_OVERRIDES]
    if not any(is_clear_gain(option.record) for option in drops):
        return None
    min_gain = MIN_OVERRIDE_GAIN_RATIO * max(drops[0].record["gain"], 0)
    candidates = [
        option
        for option in drops
        if option.partition.can_fit_by_slice
        and option.record["low"] is not None
        and option.record["gain"] > min_gain
    ]
    return max(candidates, key=lambda option: round(option.record["gain"], 9), default=None)


def _format_bias(record: Record) -> str:
    name = formatting.format_slice_name(record["series"]) if record["series"] else "the total"
    description = f" ({record['description']})" if record["description"] else ""
    return f"{name}{description} ran {formatting.format_bias(record['bias'])}"


def _describe_biases(biases: list[Record], options: list[Choice]) -> str:
    """Return the largest of `biases` in their first stage, and whether scaling would help."""
    stage = biases[0]["stage"]
    names = [_format_bias(item) for item in biases[:MAX_NAMED_BIASES] if item["stage"] == stage]
    source = f", which arises mainly in {stage}" if stage else ""
    stages = list(dict.fromkeys(item["stage"] for item in biases))
    subject = "Part of the forecast" if len(stages) > 1 else "The forecast"
    text = f"{subject} has had a lasting bias{source}: {'; '.join(names)}."
    if len(biases) > len(names):
        text += f" The table of lasting biases lists {len(biases) - len(names):,} more"
        if len(stages) > 1:
            later_count = sum(item["stage"] != stage for item in biases)
            text += f", with {later_count:,} from {formatting.format_list(stages[1:])}"
        text += "."
    is_scaling_clear = any(
        is_clear_gain(option.record)
        for option in options
        if option.is_overall and option.record["remedy"] in ("scale_series", "scale_shrunk")
    )
    if not is_scaling_clear:
        text += " Scaling series by their past bias would not clearly have helped overall."
    return text
