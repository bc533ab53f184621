"""Findings about rankings of models that reverse between metrics or between grains."""

from collections.abc import Iterator
from itertools import combinations

from fcaudit.base.formatting import format_bias, format_number, format_percent, format_share
from fcaudit.report.results import Finding, GrainSummary, Report, Score, compare_floats
from fcaudit.report.terminology import select_wording
from fcaudit.rules.codes import build_finding
from fcaudit.rules.model_findings import GrainScores


def iter_ranking_findings(report: Report, summary: GrainSummary) -> Iterator[Finding]:
    """Yield the rank-flip and cost-flip findings of `report` at the grain of `summary`."""
    scores = GrainScores(report, summary.grain)
    if summary.rank_flip:
        yield _build_rank_flip_finding(summary, scores)
    yield from _iter_cost_flip_findings(report, summary, scores)


def _build_rank_flip_finding(summary: GrainSummary, scores: GrainScores) -> Finding:
    wape_winner, mape_winner = _find_reversed_pair(summary, scores)
    band_score = _find_decisive_band_score(scores, wape_winner, mape_winner)
    band = band_score.slice["band"]
    biases = {model: scores.get_metric_value(model, "bias") for model in (mape_winner, wape_winner)}
    cause = ""
    if len(scores.by_band[wape_winner]) > 1:
        volume_share = format_share(band_score.volume_share or 0)
        cause = f"Band {band}, with {volume_share} of the volume, decides MAPE; "
    message = (
        f"MAPE prefers {_format_comparison(scores, mape_winner, wape_winner, 'mape')}, "
        f"WAPE prefers {_format_comparison(scores, wape_winner, mape_winner, 'wape')}. "
        f"{cause}{mape_winner} runs {format_bias(biases[mape_winner])} and "
        f"{wape_winner} {format_bias(biases[wape_winner])}, so choose on WAPE and bias."
    )
    evidence = {
        "mape_prefers": mape_winner,
        "wape_prefers": wape_winner,
        "band": band,
        "bias": biases,
    }
    best_models_differ = summary.ranking["wape"][0] != summary.ranking["mape"][0]
    return build_finding(
        "rank-flip", message, evidence, summary.grain, is_warning=best_models_differ
    )


def _find_reversed_pair(summary: GrainSummary, scores: GrainScores) -> tuple[str, str]:
    """Return two models, of which the first has the lower WAPE and the second the lower MAPE.

    The best models by each metric are tried first, because a reversal between them matters most.
    """
    wape_ranking, mape_ranking = summary.ranking["wape"], summary.ranking["mape"]
    pairs = [
        (wape_ranking[0], mape_ranking[0]),
        *combinations([model for model in wape_ranking if model in mape_ranking], 2),
    ]
    return next(
        (first, second)
        for first, second in pairs
        if _compare_models(scores, first, second, "wape") < 0
        and _compare_models(scores, first, second, "mape") > 0
    )


def _find_decisive_band_score(scores: GrainScores, wape_winner: str, mape_winner: str) -> Score:
    """Return the score of `wape_winner` in the band that adds most to the difference in MAPE."""
    higher_mape = scores.get_metric_value(wape_winner, "mape")
    lower_mape = scores.get_metric_value(mape_winner, "mape")
    band_scores = scores.by_band[wape_winner]
    differences = [
        (score.mape_share or 0) * higher_mape - (other_score.mape_share or 0) * lower_mape
        for score, other_score in zip(band_scores, scores.by_band[mape_winner], strict=True)
    ]
    return band_scores[differences.index(max(differences))]


def _compare_models(scores: GrainScores, model: str, other_model: str, metric_id: str) -> int:
    return compare_floats(
        scores.get_metric_value(model, metric_id), scores.get_metric_value(other_model, metric_id)
    )


def _format_comparison(scores: GrainScores, model: str, other_model: str, metric_id: str) -> str:
    value = scores.get_metric_value(model, metric_id)
    other_value = scores.get_metric_value(other_model, metric_id)
    return f"{model} ({format_percent(value)} against {format_percent(other_value)})"


def _iter_cost_flip_findings(
    report: Report, summary: GrainSummary, scores: GrainScores
) -> Iterator[Finding]:
    costs = {}
    for model in summary.ranking["wape"]:
        cost = scores.overall[model].values.get("cost")
        if cost is not None:
            costs[model] = cost
    if not costs:
        return
    most_accurate = next(iter(costs))
    cheapest = min(costs, key=lambda model: costs[model])
    if (
        compare_floats(costs[cheapest], costs[most_accurate]) < 0
        and _compare_models(scores, cheapest, most_accurate, "wape") > 0
    ):
        message = (
            f"{most_accurate} is the most accurate, but {cheapest}'s misses cost less: "
            f"{format_number(costs[cheapest])} against {format_number(costs[most_accurate])}. "
            f"{select_wording(report, 'Order from', 'Use')} {cheapest}, "
            f"or shift {most_accurate} towards the cheaper side."
        )
        evidence = {"most_accurate": most_accurate, "cheapest": cheapest, "cost": costs}
        yield build_finding("cost-flip", message, evidence, summary.grain)


def iter_grain_flip_findings(report: Report) -> Iterator[Finding]:
    """Yield a finding for the first two grains of `report` whose best models by WAPE differ."""
    best_models = {
        summary.grain: summary.ranking["wape"][0]
        for summary in report.grains
        if summary.ranking["wape"]
    }
    scores_by_grain = {grain: GrainScores(report, grain) for grain in best_models}
    for (grain, model), (other_grain, other_model) in combinations(best_models.items(), 2):
        wins_at_grain = _has_lower_wape(scores_by_grain[grain], model, other_model)
        if wins_at_grain and _has_lower_wape(scores_by_grain[other_grain], other_model, model):
            decision = select_wording(report, "orders are placed", "decisions are made")
            message = (
                f"{model} is best at {grain}, but {other_model} at {other_grain}. "
                f"Choose at the grain where {decision}."
            )
            yield build_finding("grain-flip", message, {"best": best_models})
            return


def _has_lower_wape(scores: GrainScores, model: str, other_model: str) -> bool:
    wape = scores.overall[model].values["wape"]
    other_wape = scores.overall[other_model].values["wape"]
    return wape is not None and other_wape is not None and compare_floats(wape, other_wape) < 0
