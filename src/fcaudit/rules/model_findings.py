"""Findings about individual models, where an overall metric would mislead."""

import math
from collections.abc import Callable, Iterator

from fcaudit.base.formatting import (
    format_bias,
    format_count,
    format_number,
    format_percent,
    format_share,
)
from fcaudit.report.diagnostics import GrainDiagnostics, TimingShift
from fcaudit.report.results import (
    FLOAT_TOLERANCE,
    Finding,
    GrainSummary,
    Report,
    Score,
    compare_floats,
)
from fcaudit.report.terminology import is_sales_data, select_wording
from fcaudit.rules.codes import ModelFinding, merge_model_findings
from fcaudit.rules.data_findings import describe_volume_unit

# zero-beats-model
MIN_SPARSE_ZERO_FRACTION = 0.2  # Of the points.

# biased
MIN_BIAS_PERCENT = 5.0  # Of the volume.
MIN_BIAS_Z_SCORE = 2.0
MIN_NET_ERROR_FRACTION = 0.75  # Of the absolute error. This is significant even on few points.

# unit-mismatch. An observed ratio is rounded to the nearest of these or of the powers of ten.
COMMON_UNIT_RATIOS = (3, 4, 5, 6, 7, 8, 12, 16, 20, 24, 30, 36, 48, 50, 60, 144)
POWER_OF_TEN_TOLERANCE = 0.25  # Relative. It applies from 100 up.
UNIT_RATIO_TOLERANCE = 0.1

# near-zero-actuals. At an extreme point, the error is at least ten times the actual.
MIN_EXTREME_MAPE_PERCENT = 25.0
MIN_MAPE_TO_WAPE_RATIO = 2.0  # Shows that the extreme points have little volume.
MAX_EXTREME_POINT_COUNT = 5
MAX_EXTREME_POINT_FRACTION = 0.05  # Applies if it allows more points than the count does.

# tail-dominates
MIN_TAIL_MAPE_PERCENT = 50.0
MIN_MAPE_TO_TOP_BAND_RATIO = 1.5

# tail-hidden
MAX_OVERALL_WAPE = 30.0
MIN_BAND_WAPE_RATIO = 2.0  # To the overall WAPE.
MIN_BAND_WAPE_EXCESS = 20.0  # Percentage points above the overall WAPE.
MAX_NOISE_FLOOR_FRACTION = 0.8  # Of the band's WAPE.


def _round_unit_ratio(ratio: float) -> float:
    """Return the common conversion factor near `ratio`, or `ratio` to three significant digits."""
    power_of_ten = 10.0 ** round(math.log10(ratio))
    if power_of_ten >= 100 and abs(ratio / power_of_ten - 1) <= POWER_OF_TEN_TOLERANCE:
        return power_of_ten
    nearest = min((*COMMON_UNIT_RATIOS, power_of_ten), key=lambda common: abs(ratio / common - 1))
    if abs(ratio / nearest - 1) <= UNIT_RATIO_TOLERANCE:
        return nearest
    return float(f"{ratio:.3g}")


def iter_timing_findings(grain: str, shifts: dict[str, TimingShift]) -> Iterator[Finding]:
    """Yield `timing-shift` at `grain` for the models in `shifts`."""
    findings_by_model = {}
    for model, shift in shifts.items():
        share = format_share(shift.removed_percent)
        message = (
            f"{model} runs one period {'late' if shift.is_late else 'early'}: moving it by one "
            f"period removes {share} of its error. Check how its dates were labelled."
        )
        findings_by_model[model] = ModelFinding(message, share, shift._asdict(), shift.is_late)
    yield from merge_model_findings("timing-shift", grain, findings_by_model)


class GrainScores:
    """The overall scores and the band scores of `report` at `grain`, indexed by model."""

    def __init__(self, report: Report, grain: str) -> None:
        self.overall = {score.model: score for score in report.select_scores(grain)}
        self.by_band: dict[str, list[Score]] = {model: [] for model in self.overall}
        for score in report.select_scores(grain, "band"):
            self.by_band[score.model].append(score)

    def get_metric_value(self, model: str, metric_id: str) -> float:
        """Return the overall value of `metric_id` for `model`, or NaN if it is undefined."""
        value = self.overall[model].values.get(metric_id)
        return math.nan if value is None else value


class ModelRuleEvaluator:
    """Evaluates the per-model rules on `report`, at the grain of `summary` and `diagnostics`."""

    def __init__(
        self, report: Report, summary: GrainSummary, diagnostics: GrainDiagnostics
    ) -> None:
        self._report = report
        self._summary = summary
        self._diagnostics = diagnostics
        self._scores = GrainScores(report, summary.grain)

    def iter_findings(self) -> Iterator[Finding]:
        """Yield the findings of every rule for the models that are not benchmarks."""
        ranked_models = self._summary.ranking["wape"]
        # Only crossed-quantiles also applies to models without a WAPE.
        scored_models = list(self._scores.overall)
        rules: list[tuple[str, Callable[[str], ModelFinding | None], list[str]]] = [
            ("zero-beats-model", self._detect_zero_forecast_win, ranked_models),
            ("benchmark-wins", self._detect_benchmark_win, ranked_models),
            ("unit-mismatch", self._detect_unit_mismatch, ranked_models),
            ("biased", self._detect_bias, ranked_models),
            ("near-zero-actuals", self._detect_near_zero_actuals, ranked_models),
            ("tail-dominates", self._detect_tail_dominated_mape, ranked_models),
            ("tail-hidden", self._detect_hidden_tail_error, ranked_models),
            ("crossed-quantiles", self._detect_crossed_quantiles, scored_models),
            ("one-point-decides", self._detect_outlier, ranked_models),
        ]
        for code, detect_finding, models in rules:
            findings_by_model = {}
            for model in models:
                if model in self._report.columns.benchmarks:
                    continue
                if finding := detect_finding(model):
                    findings_by_model[model] = finding
            yield from merge_model_findings(code, self._summary.grain, findings_by_model)

    def _detect_zero_forecast_win(self, model: str) -> ModelFinding | None:
        wape = self._scores.get_metric_value(model, "wape")
        if compare_floats(wape, 100) <= 0:
            return None
        if self._summary.zero_actuals >= MIN_SPARSE_ZERO_FRACTION * self._summary.points:
            subject = select_wording(self._report, "demand", "data")
            advice = (
                f"On sparse {subject} WAPE rewards zero, so compare on RMSE or at a coarser grain."
            )
        else:
            advice = "Check its units and its level."
        wape_text = format_percent(wape)
        message = f"Forecasting zero would beat {model} on WAPE: 100% against {wape_text}. {advice}"
        return ModelFinding(message, wape_text, {"wape": wape})

    def _detect_benchmark_win(self, model: str) -> ModelFinding | None:
        benchmarks = self._report.columns.benchmarks
        ranked_benchmarks = [name for name in self._summary.ranking["wape"] if name in benchmarks]
        if not ranked_benchmarks:
            return None
        benchmark = ranked_benchmarks[0]
        wape = self._scores.get_metric_value(model, "wape")
        benchmark_wape = self._scores.get_metric_value(benchmark, "wape")
        if compare_floats(benchmark_wape, wape) >= 0:
            return None
        message = (
            f"The benchmark {benchmark} beats {model}: WAPE {format_percent(benchmark_wape)} "
            f"against {format_percent(wape)}. "
            "See in which bands the model adds value, and use the benchmark in the rest."
        )
        evidence = {"benchmark": benchmark, "wape": wape, "benchmark_wape": benchmark_wape}
        return ModelFinding(message, format_percent(wape), evidence)

    def _detect_unit_mismatch(self, model: str) -> ModelFinding | None:
        observed_factor = self._diagnostics.models[model].unit_factor
        if observed_factor is None:
            return None
        is_too_small = observed_factor > 1
        ratio = _round_unit_ratio(max(observed_factor, 1 / observed_factor))
        factor = ratio if is_too_small else 1 / ratio
        ratio_text = f"{ratio:,.10g} times too {'small' if is_too_small else 'large'}"
        factor_text = f"{factor:.12f}".rstrip("0").rstrip(".")
        if self._report.settings.get("forecast_factor"):
            advice = f"Check --forecast-factor, which leaves a factor of {factor_text}."
        else:
            advice = f"If so, convert it with --forecast-factor {factor_text}."
        message = (
            f"{model} is consistently about {ratio_text}, so it may be in another unit than "
            f"the actuals. {advice}"
        )
        evidence = {"factor": factor, "observed_factor": observed_factor}
        return ModelFinding(message, ratio_text, evidence, group_key=factor)

    def _detect_bias(self, model: str) -> ModelFinding | None:
        # The bias is pooled even under --average series, because stock depends on total units.
        sums = self._diagnostics.models[model]
        if sums.unit_factor is not None:
            return None
        bias = 100 * sums.error / self._scores.overall[model].volume
        min_net_error = min(
            MIN_BIAS_Z_SCORE * math.sqrt(sums.squared_error),
            MIN_NET_ERROR_FRACTION * sums.absolute_error,
        )
        is_large = abs(bias) >= MIN_BIAS_PERCENT - FLOAT_TOLERANCE
        if not is_large or abs(sums.error) < min_net_error:
            return None
        message = f"{model} runs {format_bias(bias)}"
        if self._report.settings["average"] == "series":
            message += " in total"
        # With repeated periods, the units would count each period once for every origin.
        if not self._diagnostics.has_repeated_periods:
            message += f", by {format_number(abs(sums.error))} {describe_volume_unit(self._report)}"
        is_over_forecast = sums.error > 0
        if is_sales_data(self._report):
            message += f", which risks {'excess stock' if is_over_forecast else 'shortages'}"
        message += "."
        evidence = {"bias": bias, "units": sums.error}
        return ModelFinding(message, format_bias(bias), evidence, group_key=is_over_forecast)

    def _detect_near_zero_actuals(self, model: str) -> ModelFinding | None:
        mape_share = self._diagnostics.models[model].extreme_mape_share
        point_count = self._diagnostics.extreme_point_count
        max_point_count = max(
            MAX_EXTREME_POINT_COUNT, MAX_EXTREME_POINT_FRACTION * self._summary.points
        )
        mape = self._scores.get_metric_value(model, "mape")
        wape = self._scores.get_metric_value(model, "wape")
        if (
            mape_share < MIN_EXTREME_MAPE_PERCENT
            or point_count > max_point_count
            or mape < MIN_MAPE_TO_WAPE_RATIO * wape
        ):
            return None
        points_text = format_count(point_count, "point")
        # The count is shared by all models, so it is an upper bound for each.
        if len(self._scores.overall) > 1 and point_count > 1:
            points_text = f"at most {points_text}"
        message = (
            f"{format_share(mape_share)} of {model}'s MAPE of {format_percent(mape)} comes from "
            f"{points_text} where the actual is under a tenth of the miss. "
            "Use WAPE, or set --min-actual."
        )
        evidence = {"mape_share": mape_share, "points": point_count}
        return ModelFinding(message, format_share(mape_share), evidence)

    def _detect_tail_dominated_mape(self, model: str) -> ModelFinding | None:
        top_score, *tail_scores = self._scores.by_band[model]
        mape = self._scores.get_metric_value(model, "mape")
        top_band_mape = top_score.values["mape"]
        mape_share = sum(score.mape_share or 0 for score in tail_scores)
        volume_share = sum(score.volume_share or 0 for score in tail_scores)
        if (
            top_band_mape is None
            or mape_share < MIN_TAIL_MAPE_PERCENT
            or mape_share < 2 * volume_share
            or mape < MIN_MAPE_TO_TOP_BAND_RATIO * top_band_mape
        ):
            return None
        top_band = top_score.slice["band"]
        message = (
            f"The bands after {top_band} hold {format_share(volume_share)} of the volume but make "
            f"{format_share(mape_share)} of {model}'s MAPE ({format_percent(mape)}; "
            f"band {top_band} alone has {format_percent(top_band_mape)}). "
            "Report WAPE, or MAPE by band."
        )
        evidence = {"mape_share": mape_share, "volume_share": volume_share}
        return ModelFinding(message, format_share(mape_share), evidence)

    def _detect_hidden_tail_error(self, model: str) -> ModelFinding | None:
        wape = self._scores.get_metric_value(model, "wape")
        tail_scores = self._scores.by_band[model][1:]
        if not tail_scores or wape > MAX_OVERALL_WAPE:
            return None
        worst_score = max(tail_scores, key=lambda score: score.values["wape"] or 0)
        band_wape = worst_score.values["wape"] or 0
        if band_wape < max(MIN_BAND_WAPE_RATIO * wape, wape + MIN_BAND_WAPE_EXCESS):
            return None
        noise_floor = worst_score.values.get("noise_floor") or 0
        if noise_floor >= MAX_NOISE_FLOOR_FRACTION * band_wape:
            return None
        band = worst_score.slice["band"]
        remedy = select_wording(self._report, "target or safety stock", "target")
        values_text = f"{format_percent(wape)} hides {format_percent(band_wape)}"
        message = (
            f"{model}'s WAPE of {values_text} in band {band} "
            f"({format_count(worst_score.series, 'series')}). "
            f"Give that band its own {remedy}."
        )
        if noise_floor:
            message += f" Chance alone gives at least {format_percent(noise_floor)} there."
        evidence = {"band": band, "wape": wape, "band_wape": band_wape}
        return ModelFinding(message, values_text, evidence, group_key=band)

    def _detect_crossed_quantiles(self, model: str) -> ModelFinding | None:
        point_count = self._scores.overall[model].values.get("crossed_quantiles")
        if not point_count:
            return None
        points_text = format_count(int(point_count), "point")
        message = (
            f"{model}'s quantiles cross at {points_text}, and were scored as given. "
            "Sort them before use."
        )
        return ModelFinding(message, points_text, {"points": int(point_count)})

    def _detect_outlier(self, model: str) -> ModelFinding | None:
        outlier = self._diagnostics.models[model].outlier
        if outlier is None:
            return None
        share_text = format_share(outlier.share)
        message = (
            f"One point makes {share_text} of {model}'s error: {outlier.point}, with an actual of "
            f"{format_number(outlier.actual)} and a forecast of {format_number(outlier.forecast)}. "
            "Check both values before you act on the score."
        )
        return ModelFinding(message, share_text, outlier._asdict(), group_key=outlier.point)
