"""Findings about the input data: excluded rows and columns, and anomalies in the actuals."""

from collections.abc import Iterator, Mapping

from fcaudit.base.formatting import (
    format_count,
    format_list,
    format_number,
    format_series_name,
    format_share,
)
from fcaudit.report.diagnostics import (
    Diagnostics,
    FoldedIds,
    GrainDiagnostics,
    Leak,
    UnforecastSeries,
)
from fcaudit.report.results import Finding, GrainSummary, Report
from fcaudit.report.terminology import select_wording
from fcaudit.rules.codes import ModelFinding, build_finding, merge_model_findings
from fcaudit.settings.parsers import BUILT_IN_BENCHMARKS

MIN_COVERAGE_PERCENT = 99.0
MIN_BENCHMARK_COVERAGE_PERCENT = 80.0  # A benchmark never has a value for the first period.
UNFORECAST_VOLUME_WARNING_PERCENT = 1.0
ZERO_ACTUALS_INFO_PERCENT = 1.0
ZERO_ACTUALS_WARNING_PERCENT = 10.0
NEGATIVE_ACTUALS_INFO_PERCENT = 0.1
NEGATIVE_ACTUALS_WARNING_PERCENT = 5.0
CENSORED_ZEROS_WARNING_PERCENT = 5.0


def describe_volume_unit(report: Report) -> str:
    """Return the words that follow a volume in a message, which depend on `report`'s weighting."""
    return "in value" if report.settings["weight"] else "units"


def iter_input_findings(report: Report, diagnostics: Diagnostics) -> Iterator[Finding]:
    """Yield the findings about the input as a whole, from `report` and `diagnostics`."""
    yield from _iter_unscored_column_findings(report, diagnostics)
    yield from _iter_hidden_row_findings(diagnostics.hidden_row_count)
    yield from _iter_unsold_period_findings(report, diagnostics.unsold_periods)
    leakage_findings = {
        model: _build_leakage_finding(model, leak) for model, leak in diagnostics.leaks.items()
    }
    yield from merge_model_findings("leakage", None, leakage_findings)
    yield from _iter_coverage_gap_findings(report)
    yield from _iter_unforecast_series_findings(report, diagnostics)
    yield from _iter_missing_weight_findings(report, diagnostics)
    yield from _iter_similar_id_findings(diagnostics.similar_ids)
    yield from _iter_folded_id_findings(diagnostics.folded_ids)


def _iter_folded_id_findings(folded_ids: Mapping[str, FoldedIds]) -> Iterator[Finding]:
    for column, (id_count, examples) in folded_ids.items():
        spelling, other_spelling = examples[0]
        message = (
            f"The files differ in case or spaces for {format_count(id_count, 'id')} in {column}, "
            f"such as '{spelling}' and '{other_spelling}'. They are matched as the same id, so "
            "check that they are."
        )
        evidence = {"column": column, "ids": id_count, "examples": examples}
        yield build_finding("folded-ids", message, evidence, is_warning=False)


def _iter_unscored_column_findings(report: Report, diagnostics: Diagnostics) -> Iterator[Finding]:
    if empty_models := report.columns.empty_models:
        message = (
            f"No values at all: {format_list(empty_models)}. Set aside, "
            "so check the export if a forecast was expected."
        )
        yield build_finding("empty-model", message, {}, models=empty_models)
    if reasons_by_column := diagnostics.excluded_model_columns:
        labels = [f"{column} ({reason})" for column, reason in reasons_by_column.items()]
        message = (
            f"Not scored as forecasts: {format_list(labels, 4)}. "
            "To score one all the same, name it with --forecast."
        )
        yield build_finding("columns-set-aside", message, {"columns": reasons_by_column})


def _iter_hidden_row_findings(row_count: int) -> Iterator[Finding]:
    if not row_count:
        return
    message = (
        f"The workbook hides {format_count(row_count, 'row')}, read like the rest. "
        "To leave such rows out, delete them or use --where."
    )
    yield build_finding("hidden-rows", message, {"rows": row_count})


def _iter_unsold_period_findings(report: Report, periods: list[str]) -> Iterator[Finding]:
    if not periods:
        return
    if "unsold-periods" in report.settings["allow"]:
        effect = "They are scored, as --allow unsold-periods asks."
    else:
        state = select_wording(report, "sold", "observed")
        effect = (
            f"Those periods are left out as not yet {state}; --allow unsold-periods scores them."
        )
    subject = select_wording(report, "Nothing sold", "Every actual is zero")
    message = f"{subject} from {periods[0]} on, unlike in the periods before. {effect}"
    yield build_finding("unsold-periods", message, {"periods": periods})


def _build_leakage_finding(model: str, leak: Leak) -> ModelFinding:
    share_text = format_share(leak.share)
    lag_text = "" if leak.lag is None else f" at lag {leak.lag}"
    message = (
        f"{model} equals or nearly equals {share_text} of the changing actuals{lag_text}, far more "
        "than chance allows. Check whether the actuals reached it before it was saved."
    )
    return ModelFinding(message, share_text, leak._asdict(), group_key=leak.lag)


def _iter_coverage_gap_findings(report: Report) -> Iterator[Finding]:
    findings_by_model = {}
    for model, coverage in sorted(report.coverage.items(), key=lambda item: item[1].volume):
        is_built_in = model in report.columns.benchmarks and model in BUILT_IN_BENCHMARKS
        min_coverage = MIN_BENCHMARK_COVERAGE_PERCENT if is_built_in else MIN_COVERAGE_PERCENT
        if min(coverage.volume, coverage.rows) >= min_coverage:
            continue
        effect = _describe_coverage_gap_effect(report, model, is_built_in)
        volume_text = f"{format_share(100 - coverage.volume)} of the volume"
        message = (
            f"{model} has no forecast for {volume_text} and "
            f"{format_share(100 - coverage.rows)} of the rows. {effect}"
        )
        findings_by_model[model] = ModelFinding(
            message, volume_text, vars(coverage), group_key=effect
        )
    yield from merge_model_findings("coverage-gap", None, findings_by_model)


def _describe_coverage_gap_effect(report: Report, model: str, is_built_in_benchmark: bool) -> str:
    if model in report.partial_models:
        return "So it is not ranked, and is compared with the others on the rows they share."
    if is_built_in_benchmark:
        return "A benchmark needs earlier actuals, which --history can give."
    if report.settings["missing_forecast"] == "zero":
        return "Its gaps are scored as zero."
    return "Those rows are left out for every model; --missing-forecast zero scores them as misses."


def _iter_unforecast_series_findings(report: Report, diagnostics: Diagnostics) -> Iterator[Finding]:
    """Report series with sales and no forecast, and then those with a forecast of zero."""
    if missing_forecasts := _select_large_gaps(report, diagnostics.unforecast_by_model):
        yield _build_unforecast_series_finding(report, missing_forecasts, "no forecast", None)
    finest_grain = max(report.grains, key=lambda summary: summary.series).grain
    zero_forecasts_by_model = {
        model: model_diagnostics.zero_forecast_series
        for model, model_diagnostics in diagnostics.grains[finest_grain].models.items()
    }
    if zero_forecasts := _select_large_gaps(report, zero_forecasts_by_model):
        yield _build_unforecast_series_finding(
            report, zero_forecasts, "a forecast of zero", finest_grain
        )


def _select_large_gaps(
    report: Report, gaps_by_model: Mapping[str, UnforecastSeries]
) -> dict[str, UnforecastSeries]:
    """Return the gaps that reach the warning threshold, except those of benchmarks."""
    return {
        model: gaps_by_model[model]
        for model in report.columns.models
        if model not in report.columns.benchmarks
        and model in gaps_by_model
        and gaps_by_model[model].volume_percent >= UNFORECAST_VOLUME_WARNING_PERCENT
    }


def _build_unforecast_series_finding(
    report: Report,
    gaps_by_model: Mapping[str, UnforecastSeries],
    forecast_text: str,
    grain: str | None,
) -> Finding:
    # Rounding keeps float noise from reordering ties.
    models = sorted(gaps_by_model, key=lambda model: -round(gaps_by_model[model].volume_percent, 9))
    largest_gap = gaps_by_model[models[0]]
    largest_series, _ = largest_gap.examples[0]
    verb = select_wording(report, "sold with", "had")
    advice = select_wording(report, "Check new and relisted products.", "Check new series.")
    message = (
        f"{format_count(largest_gap.series_count, 'series')} with "
        f"{format_share(largest_gap.volume_percent)} of the volume {verb} {forecast_text} from "
        f"{models[0]}; the largest is {format_series_name(largest_series)}. {advice}"
    )
    evidence = {
        model: {
            "series": gaps_by_model[model].series_count,
            "volume_share": gaps_by_model[model].volume_percent,
            "largest": [series for series, _ in gaps_by_model[model].examples],
        }
        for model in models
    }
    return build_finding("unforecast-series", message, evidence, grain, models)


def _iter_missing_weight_findings(report: Report, diagnostics: Diagnostics) -> Iterator[Finding]:
    row_count = report.rows.excluded.get("missing_weight")
    if not row_count:
        return
    excluded_units, total_units = diagnostics.missing_weight_units
    volume_percent = 100 * excluded_units / total_units if total_units else 0.0
    message = (
        f"{format_count(row_count, 'row')} without {report.columns.other_roles['weight']} could "
        f"not be weighed, and took {format_number(excluded_units)} units "
        f"({format_share(volume_percent)} of the volume) out of the score. "
        "Fill in the missing values."
    )
    evidence = {"rows": row_count, "units": excluded_units, "volume_share": volume_percent}
    yield build_finding("missing-weights", message, evidence)


def _iter_similar_id_findings(groups_by_column: Mapping[str, list[list[str]]]) -> Iterator[Finding]:
    for column, groups in groups_by_column.items():
        examples = format_list([f"'{label}'" for label in groups[0]])
        if len(groups) > 1:
            examples += ", among others,"
        message = (
            f"In {column}, {examples} differ only by case or spelling and were scored apart. "
            "If they are one, spell them alike."
        )
        yield build_finding("similar-ids", message, {"column": column, "groups": groups})


def iter_actuals_findings(
    report: Report, summary: GrainSummary, diagnostics: GrainDiagnostics
) -> Iterator[Finding]:
    """Yield findings on the actuals of `report` at the grain of `summary` and `diagnostics`."""
    yield from _iter_zero_actual_findings(report, summary, diagnostics)
    yield from _iter_censored_zero_findings(summary)
    yield from _iter_negative_actual_findings(report, summary)
    if total_series := diagnostics.suspected_total_series:
        message = (
            f"{format_series_name(total_series)} equals all the other series together, "
            "in actuals and forecasts. If it is their total, leave it out with --where."
        )
        yield build_finding("hidden-total", message, {"series": total_series}, summary.grain)
    if periods := diagnostics.partial_periods:
        message = (
            f"The data covers only part of {format_list(periods)}, "
            "so those points are smaller than the rest. Use --where to keep whole periods."
        )
        evidence = {"periods": periods}
        yield build_finding("partial-periods", message, evidence, summary.grain, is_warning=False)


def _iter_zero_actual_findings(
    report: Report, summary: GrainSummary, diagnostics: GrainDiagnostics
) -> Iterator[Finding]:
    zero_percent = 100 * summary.zero_actuals / summary.points
    if zero_percent < ZERO_ACTUALS_INFO_PERCENT or not diagnostics.models:
        return
    units_by_model = {
        model: model_diagnostics.absolute_error_on_zeros
        for model, model_diagnostics in diagnostics.models.items()
    }
    model = next(iter(summary.ranking["wape"] or units_by_model))
    metrics_text = "WAPE and MAE count" if report.settings["average"] == "pooled" else "MAE counts"
    message = (
        f"MAPE skips {summary.zero_actuals:,} of {format_count(summary.points, 'point')} "
        f"({format_share(zero_percent)}) whose actual is zero, though {model} forecast "
        f"{format_number(units_by_model[model])} {describe_volume_unit(report)} there. "
        f"{metrics_text} them."
    )
    evidence = {
        "points": summary.zero_actuals,
        "share": zero_percent,
        "forecast_on_zeros": units_by_model,
    }
    is_warning = zero_percent >= ZERO_ACTUALS_WARNING_PERCENT
    yield build_finding("zeros-dropped", message, evidence, summary.grain, is_warning=is_warning)


def _iter_censored_zero_findings(summary: GrainSummary) -> Iterator[Finding]:
    if not summary.censored_zeros:
        return
    censored_percent = 100 * summary.censored_zeros / summary.zero_actuals
    if censored_percent < CENSORED_ZEROS_WARNING_PERCENT:
        return
    message = (
        f"{summary.censored_zeros:,} of {format_count(summary.zero_actuals, 'zero actual')} "
        f"({format_share(censored_percent)}) fall on stock-outs, where "
        "sales understate demand and a low forecast looks right. "
        "Judge the models on the slice without stock-outs."
    )
    evidence = {
        "censored": summary.censored_zeros,
        "true": summary.zero_actuals - summary.censored_zeros,
        "share": censored_percent,
    }
    yield build_finding("censored-zeros", message, evidence, summary.grain)


def _iter_negative_actual_findings(report: Report, summary: GrainSummary) -> Iterator[Finding]:
    negative_percent = 100 * summary.negative_actuals / summary.points
    if negative_percent < NEGATIVE_ACTUALS_INFO_PERCENT:
        return
    condition = select_wording(report, "If these are returns, score gross sales; if", "If")
    message = (
        f"The actual is negative at {summary.negative_actuals:,} of "
        f"{format_count(summary.points, 'point')}, and percentages divide by its size. "
        f"{condition} the quantity crosses zero, use MAE or RMSE."
    )
    evidence = {"points": summary.negative_actuals, "share": negative_percent}
    is_warning = negative_percent >= NEGATIVE_ACTUALS_WARNING_PERCENT
    yield build_finding("negative-actuals", message, evidence, summary.grain, is_warning=is_warning)
