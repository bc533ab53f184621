"""Property test: the message of a finding is true for every model and grain that it names."""

import random
import re
from statistics import fmean

import polars as pl
from helpers import make_sales_table
from hypothesis import given, settings
from hypothesis import strategies as st

import fcaudit
from fcaudit.base import formatting
from fcaudit.render.views import build_view

MODELS = ["m1", "m2", "m3", "m4"]
GRAINS = ["sku-store-day", "sku-week", "category-week"]


def make_drifting_forecast_table(seed):
    """Return 84 days of sales, with a random bias and a random linear drift in each model."""
    rng = random.Random(seed)
    elapsed_fraction = (pl.col("date") - pl.col("date").min()).dt.total_days() / 84
    forecasts = {
        model: pl.col(rng.choice("ab"))
        * rng.choice([0.4, 0.8, 1, 1.3, 2.5])
        * (1 + rng.choice([-0.7, 0, 0, 2]) * elapsed_fraction)
        for model in MODELS
    }
    return make_sales_table(seed, day_count=84).with_columns(**forecasts).drop("a", "b", "price")


def get_metrics_by_model(report, grain):
    return {score.model: score.values for score in report.select_scores(grain)}


def has_mean_increase(values):
    """Return whether the mean of `values` after some index exceeds the mean before it."""
    return any(fmean(values[:index]) < fmean(values[index:]) for index in range(1, len(values)))


def is_message_true(report, code, message, grain, model):
    """Return whether the scores of `model` at `grain` support `message`."""
    metrics_by_model = get_metrics_by_model(report, grain)
    metrics = metrics_by_model[model]
    band_scores = [score for score in report.select_scores(grain, "band") if score.model == model]
    period_metrics = [
        score.values for score in report.select_scores(grain, "period") if score.model == model
    ]
    match code:
        case "biased":
            return metrics["bias"] >= 5 if "excess" in message else metrics["bias"] <= -5
        case "zero-beats-model":
            return metrics["wape"] > 100
        case "benchmark-wins":
            benchmark = re.search(r"benchmark (\w+) beats", message)[1]
            return metrics_by_model[benchmark]["wape"] < metrics["wape"]
        case "tail-hidden":
            band = re.search(r"in band (\w+)", message)[1]
            return any(
                score.slice["band"] == band and score.values["wape"] >= 2 * metrics["wape"]
                for score in band_scores
            )
        case "tail-dominates":
            return sum(score.mape_share for score in band_scores[1:]) >= 50
        case "error-rising":
            return has_mean_increase([values["wape"] for values in period_metrics])
        case "drifting-bias":
            is_over = re.search(r"to [\d.,]+% (\w+)\.", message)[1] == "over"
            return any((values["bias"] > 0) == is_over for values in period_metrics[-4:])
    return True


def assert_message_true(report, code, message, grain):
    if code == "rank-flip":
        metrics_by_model = get_metrics_by_model(report, grain)
        mape_winner, wape_winner = re.findall(r"prefers (\w+)", message)
        assert metrics_by_model[mape_winner]["mape"] < metrics_by_model[wape_winner]["mape"]
        assert metrics_by_model[wape_winner]["wape"] < metrics_by_model[mape_winner]["wape"]
    elif code == "too-close-to-call":
        best, other = re.search(r": (\w+) (?:leads|and) (\w+)", message).groups()
        (comparison,) = (
            comparison
            for comparison in report.comparisons
            if (comparison.grain, comparison.best, comparison.model) == (grain, best, other)
        )
        assert comparison.low <= 1e-9
    else:
        for model in set(re.findall(r"\bm\d\b", message)):
            assert is_message_true(report, code, message, grain, model), message


@settings(max_examples=25)
@given(st.integers(0, 10**6))
def test_message_is_true_for_every_model_and_grain_it_names(seed):
    table = make_drifting_forecast_table(seed)
    report = fcaudit.score(table, grain=GRAINS, by="period", benchmark="mean")
    findings = [
        finding for finding in build_view(report).findings if finding.text.startswith("At ")
    ]
    assert findings
    for finding in findings:
        message, _, suffix = finding.text.partition("Likewise at")
        first_grain = re.match(r"At ([\w-]+):", message)[1]
        other_grains = [grain for grain in GRAINS if re.search(rf" {grain}\b", suffix)]
        for grain in (first_grain, *other_grains):
            assert_message_true(report, finding.label, message, grain)
        if finding.label == "biased":
            metrics_by_model = get_metrics_by_model(report, first_grain)
            for model, bias_text in re.findall(r"(m\d) (?:runs |\()([\d.,]+% \w+)", message):
                assert bias_text == formatting.format_bias(metrics_by_model[model]["bias"])
