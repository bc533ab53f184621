"""Findings that affect stock: lead times, forecast churn, and targets beyond the noise floor."""

from collections.abc import Iterator

from fcaudit.base.formatting import (
    format_count,
    format_difference,
    format_list,
    format_percent,
    format_slice_name,
)
from fcaudit.report.diagnostics import MissingLeadTimes
from fcaudit.report.results import Finding, GrainSummary, Report, Score, compare_floats
from fcaudit.report.terminology import select_wording
from fcaudit.rules.codes import ModelFinding, build_finding, merge_model_findings

# A forecast is nervous if it meets all three conditions.
MIN_CHURN_PERCENT = 10.0
MAX_GAIN_TO_CHURN_RATIO = 0.1
MAX_REVISION_SLOPE = 0.5  # A lower slope means that the revisions overreact.


def iter_missing_lead_time_findings(missing: MissingLeadTimes | None) -> Iterator[Finding]:
    """Yield a finding for the series in `missing`, or nothing if `missing` is None."""
    if missing is None:
        return
    message = (
        f"No lead time from 1 to {missing.longest} periods, the furthest forecast, is given for "
        f"{format_count(missing.series, 'series')}: {'; '.join(missing.examples)}. "
        "The lead-time figures and safety stock leave them out."
    )
    yield build_finding("missing-lead-times", message, missing._asdict())


def iter_stock_findings(report: Report, summary: GrainSummary) -> Iterator[Finding]:
    """Yield the lead-time, churn and target findings of `report` at the grain of `summary`."""
    grain = summary.grain
    ranked_scores = [
        score for score in report.select_scores(grain) if score.model in summary.ranking["wape"]
    ]
    yield from _iter_lead_time_flip_findings(report, grain, ranked_scores)
    findings_by_model = {}
    for score in ranked_scores:
        if score.model in report.columns.benchmarks:
            continue
        if finding := _detect_nervous_forecast(report, score):
            findings_by_model[score.model] = finding
    yield from merge_model_findings("nervous-forecast", grain, findings_by_model)
    yield from _iter_unreachable_target_findings(report, grain)


def _iter_lead_time_flip_findings(
    report: Report, grain: str, ranked_scores: list[Score]
) -> Iterator[Finding]:
    """Yield a finding if the best model at lag 1, or overall, is not best over the lead time."""
    lead_time_wapes = _get_values_by_model(ranked_scores, "lead_time_wape")
    lag_one_scores = [
        score for score in report.select_scores(grain, "lag") if score.slice["lag"] == "1"
    ]
    for scope, scores in (("at lag 1", lag_one_scores), ("period by period", ranked_scores)):
        eligible_scores = [score for score in scores if score.model in lead_time_wapes]
        wapes = _get_values_by_model(eligible_scores, "wape")
        if len(wapes) < 2:
            continue
        period_winner = min(wapes, key=lambda model: wapes[model])
        lead_time_winner = min(wapes, key=lambda model: lead_time_wapes[model])
        if (
            compare_floats(lead_time_wapes[lead_time_winner], lead_time_wapes[period_winner]) < 0
            and compare_floats(wapes[period_winner], wapes[lead_time_winner]) < 0
        ):
            message = (
                f"{period_winner} is best {scope} (WAPE {format_percent(wapes[period_winner])} "
                f"against {format_percent(wapes[lead_time_winner])}), but {lead_time_winner} over "
                f"the lead time ({format_percent(lead_time_wapes[lead_time_winner])} against "
                f"{format_percent(lead_time_wapes[period_winner])}). Order from {lead_time_winner}."
            )
            evidence = {"best": period_winner, "over_lead_time": lead_time_winner}
            yield build_finding("lead-time-flip", message, evidence, grain)
            return


def _get_values_by_model(scores: list[Score], metric_id: str) -> dict[str, float]:
    """Return the value of `metric_id` for each model in `scores` for which it is defined."""
    values = {score.model: score.values.get(metric_id) for score in scores}
    return {model: value for model, value in values.items() if value is not None}


def _detect_nervous_forecast(report: Report, score: Score) -> ModelFinding | None:
    churn = score.values.get("churn")
    gain = score.values.get("revision_gain")
    slope = score.values.get("revision_slope")
    if churn is None or gain is None or slope is None:
        return None
    if (
        churn < MIN_CHURN_PERCENT
        or gain > MAX_GAIN_TO_CHURN_RATIO * churn
        or slope >= MAX_REVISION_SLOPE
    ):
        return None
    if gain >= 0:
        effect = f"took {format_difference(gain)} points off WAPE"
    else:
        effect = f"added {format_difference(-gain)} points to WAPE"
    subject = select_wording(report, "sales", "the actuals")
    message = (
        f"{score.model} moves by {format_percent(churn)} of {subject} from one origin to the "
        f"next, which {effect}. "
        "`fcaudit improve` tests whether smaller revisions would have helped."
    )
    values_text = f"churn {format_percent(churn)}, gain {gain:+z.1f} points"
    evidence = {"churn": churn, "revision_gain": gain, "revision_slope": slope}
    return ModelFinding(message, values_text, evidence)


def _iter_unreachable_target_findings(report: Report, grain: str) -> Iterator[Finding]:
    # The last record of each slice is kept. It has the longest window, so the most stable floor.
    records_by_slice = {
        format_slice_name(record["slice"]): record
        for record in report.get_section_records("scorecard", grain)
        if record["target"] and record["noise_floor"]
    }
    labels, evidence = [], []
    for slice_name, record in records_by_slice.items():
        target, max_accuracy = record["target"], 100 - record["noise_floor"]
        if target > max_accuracy:
            labels.append(
                f"{slice_name} ({target:g}% against at most {format_percent(max_accuracy)})"
            )
            evidence.append({key: record[key] for key in ("slice", "target", "noise_floor")})
    if labels:
        subject = select_wording(report, "sales", "events")
        message = (
            f"If {subject} arrive independently, no forecast can expect to meet the target for "
            f"{format_list(labels)}. Lower it, or measure at a coarser grain."
        )
        yield build_finding("unreachable-target", message, {"slices": evidence}, grain)
