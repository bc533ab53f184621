"""The verdict of a review: paragraphs on accuracy, the change in WAPE, stages and exceptions."""

from dataclasses import replace

from fcaudit.base import formatting
from fcaudit.render.views.review.records import ReviewRecords
from fcaudit.render.views.stages import build_stages_verdict
from fcaudit.render.views.stock import build_lead_time_verdict
from fcaudit.render.views.view import Cell
from fcaudit.report.review_scopes import (
    build_change_scope,
    build_headline_scope,
    build_overall_scope,
)
from fcaudit.report.scope import Statement, format_statement
from fcaudit.report.scope_notes import format_lag_mix_prefix, select_conventions
from fcaudit.report.sections import Record
from fcaudit.report.terminology import select_wording

# The latest period's point count over the mean of the two before it. A lower ratio gets a caveat.
MIN_LATEST_POINT_RATIO = 0.8
# In percentage points. A smaller effect would be displayed as 0.0.
MIN_DISPLAYED_EFFECT = 0.05
CHANGE_COMPONENT_LABELS = {
    "rate": "the groups' own errors",
    "mix": "a shift in {mix}",
    "other": "groups that came or went",
}


def build_review_verdict(review: ReviewRecords) -> list[Cell]:
    """Return the paragraphs of the verdict of `review`. The first is highlighted."""
    headline = build_headline_scope(review.report, review.grain.grain)
    paragraphs = [format_statement(item, headline) for item in list_review_statements(review)]
    if not paragraphs:
        return []
    prefix = f"At {review.grain.grain}: " if len(review.report.grains) > 1 else ""
    return [Cell(prefix + paragraphs[0], "best"), *map(Cell, paragraphs[1:])]


def list_review_statements(review: ReviewRecords) -> list[Statement]:
    """Return the paragraphs of the verdict of `review`, each with the scope of its figures."""
    report, grain = review.report, review.grain.grain
    headline = build_headline_scope(report, grain)
    overall = build_overall_scope(report, review.model)
    statements = [Statement(text, headline) for text in _describe_latest_accuracy(review)]
    if review.scorecard and not report.get_section_records("latest_coverage", grain):
        volumes = {
            score.model: report.coverage[score.model].volume
            for score in report.select_scores(grain)
        }
        statements += [Statement(text, overall) for text in _describe_gaps(review, volumes)]
    for record in review.scorecard:
        is_latest_total = record["window"] == "latest" and not record["slice"]
        if is_latest_total and record["lag"] != review.scorecard[0]["lag"]:
            scope = replace(headline, lags=(record["lag"],))
            statements.append(Statement(_describe_other_lag(review, record), scope))
    for change in review.change:
        scope = build_change_scope(report, grain)
        statements.append(Statement(_describe_change(review, change), scope))
    for text in select_conventions(report.conventions, format_lag_mix_prefix(grain)):
        statements.append(Statement(text, headline))
    statements += [Statement(cell.text, overall) for cell in build_stages_verdict(report, grain)]
    if review.exceptions:  # Each run ends in the period of the headline.
        statements.append(Statement(_describe_exceptions(review.exceptions), headline))
    if review.scorecard:
        for cell in build_lead_time_verdict(report, review.grain):
            statements.append(Statement(cell.text, replace(overall, model=None, lags=())))
    return statements


def _describe_other_lag(review: ReviewRecords, record: Record) -> str:
    if record["accuracy"] is None:
        return "accuracy is undefined."
    return f"{review.model} was {formatting.format_percent(record['accuracy'])} accurate."


def _describe_gaps(review: ReviewRecords, volume_by_model: dict[str, float]) -> list[str]:
    """Return a sentence on the lowest coverage in `volume_by_model`, if 1% or more is left out."""
    if not volume_by_model or review.report.settings["missing_forecast"] == "zero":
        return []
    model = min(volume_by_model, key=lambda name: volume_by_model[name])
    excluded_percent = 100 - volume_by_model[model]
    if excluded_percent < 1:
        return []
    return [
        f"{formatting.format_share(excluded_percent)} of the volume is left out, "
        f"as {model} has no forecast for it."
    ]


def _select_window(scorecard: list[Record], window: str) -> list[Record]:
    """Return the records of `window` at the first lag. The overall record precedes the slices."""
    return [
        record
        for record in scorecard
        if record["window"] == window and record["lag"] == scorecard[0]["lag"]
    ]


def _describe_latest_accuracy(review: ReviewRecords) -> list[str]:
    """Return the paragraph on the latest period, or an empty list if it has no record."""
    latest_records = _select_window(review.scorecard, "latest")
    if not latest_records:
        return []
    overall, *slices = latest_records
    scope = f"in {review.change[0]['to']}" if review.change else "in the latest period"
    if overall["lag"] is not None:
        scope += f" at lag {overall['lag']}"
    if overall["accuracy"] is None:
        subject = select_wording(review.report, "Nothing sold", "Every actual is zero")
        return [f"{subject} {scope}, so accuracy is undefined."]

    text = f"{review.model} was {formatting.format_percent(overall['accuracy'])} accurate {scope}"
    if overall["target"] is not None:
        outcome = "met" if overall["met"] else "missed"
        text += f", and {outcome} its target of {overall['target']:g}%"
    recent_overall, *recent_slices = _select_window(review.scorecard, "last_3")
    sentences = [
        f"{text}. It ran {formatting.format_bias(overall['bias'])}.",
        *_describe_slice_targets(slices, expected_slice_count=len(recent_slices)),
        *_list_caveats(review, overall["points"], recent_overall["points"]),
    ]
    return [" ".join(sentences)]


def _describe_slice_targets(slices: list[Record], expected_slice_count: int) -> list[str]:
    """Name the `slices` below target, or state that all of the expected slices met it."""
    evaluated_slices = [record for record in slices if record["met"] is not None]
    below_target = [record for record in evaluated_slices if not record["met"]]
    if below_target:
        below_target.sort(key=lambda record: record["accuracy"] - record["target"])
        return [f"Below target: {_format_slice_names(below_target)}."]
    if evaluated_slices and len(evaluated_slices) == expected_slice_count:
        return ["Every slice met its target."]
    return []


def _list_caveats(
    review: ReviewRecords, latest_point_count: int, last_3_point_count: int
) -> list[str]:
    report = review.report
    caveats = []
    previous_mean_count = (last_3_point_count - latest_point_count) / 2
    if latest_point_count < MIN_LATEST_POINT_RATIO * previous_mean_count:
        caveats.append(
            f"That rests on only {formatting.format_count(latest_point_count, 'point')}, far "
            "fewer than in the periods before: check that its actuals are all in."
        )
    models = [score.model for score in report.select_scores(review.grain.grain)]
    coverages = report.get_section_records("latest_coverage", review.grain.grain)
    caveats += _describe_gaps(review, {item["model"]: item["volume"] for item in coverages})
    model_count = len(set(models) - set(report.columns.benchmarks))
    is_named = report.settings["stages"] or report.settings.get("candidate")
    if not is_named and model_count > 1:
        caveats.append(
            f"It is the best of {model_count} models; --forecast or --stages names the one in use."
        )
    return caveats


def _describe_change(review: ReviewRecords, change: Record) -> str:
    """Return the paragraph on the `change` in WAPE, with its components and worsened slices."""
    effect = change["effect"]
    # With a scorecard, the previous paragraph has named the model.
    subject = "WAPE" if review.scorecard else f"{review.model}'s WAPE"
    before = f"{formatting.format_percent(change['before'])} in {change['from']}"
    after = f"{formatting.format_percent(change['after'])} in {change['to']}"
    if abs(effect) < MIN_DISPLAYED_EFFECT:
        text = f"{subject} was {before}, and {after}."
    else:
        text = f"{subject} {'rose' if effect > 0 else 'fell'} from {before} to {after}."
    mix = select_wording(review.report, "what sold", "the groups' shares")
    components = [
        f"{change[key]:+.1f} from {label.format(mix=mix)}"
        for key, label in CHANGE_COMPONENT_LABELS.items()
        if abs(change[key]) >= MIN_DISPLAYED_EFFECT
    ]
    if components and len(review.change_by) > 1:
        sign = 1 if effect >= 0 else -1
        largest_group = max(review.change_by, key=lambda group: round(sign * group["effect"], 9))
        max_effect = max(abs(group["effect"]) for group in review.change_by)
        noun = "part"
        if round(max_effect - abs(largest_group["effect"]), 9) > 0:
            noun = "increase" if sign > 0 else "decrease"
        text += (
            f" In points, that is {formatting.format_list(components)}."
            f" The largest {noun} is {formatting.format_slice_name(largest_group['slice'])}"
            f" ({largest_group['effect']:+z.1f})."
        )
    if review.worsened:
        text += f" Clearly worse: {_format_slice_names(review.worsened)}."
    return text


def _describe_exceptions(exceptions: list[Record]) -> str:
    series_count = formatting.format_count(len(exceptions), "series")
    text = f"The error of {series_count} has kept one sign for six periods or more"
    significant_runs = [record for record in exceptions if record["beyond_chance"]]
    if not significant_runs:
        return f"{text}, though chance alone can give such runs."
    first_run = significant_runs[0]
    name = formatting.format_series_with_description(first_run["series"], first_run["description"])
    return f"{text}. Chance does not explain {len(significant_runs):,} of them, led by {name}."


def _format_slice_names(records: list[Record]) -> str:
    names = [formatting.format_slice_name(record["slice"]) for record in records]
    return formatting.format_list(names)
