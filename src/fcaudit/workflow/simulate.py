"""The workflow of `simulate`, and the gate's checks on a simulation."""

from collections.abc import Sequence
from dataclasses import replace

from fcaudit.analyses.simulation import results
from fcaudit.analyses.simulation.plots import build_series_plot, build_tradeoff_plot
from fcaudit.analyses.simulation.scenario import Scenario, build_scenario
from fcaudit.analyses.simulation.tradeoff import sweep_multipliers
from fcaudit.base.errors import InputError
from fcaudit.data.dataset import Dataset
from fcaudit.report.outcome import Outcome
from fcaudit.report.results import Report
from fcaudit.rules.accepted_findings import finalize_findings
from fcaudit.rules.check import Check
from fcaudit.rules.codes import build_boolean_check_result, select_data_findings
from fcaudit.rules.section_checks import evaluate_section_checks
from fcaudit.scoring.attributes import collect_series_attributes
from fcaudit.scoring.grain import Grain
from fcaudit.scoring.plan import ScoringPlan
from fcaudit.scoring.scores import GrainResult
from fcaudit.scoring.slicing import parse_slicing
from fcaudit.scoring.snapshots import Snapshots
from fcaudit.settings.settings import Settings
from fcaudit.workflow.assessment import Assessment, build_scoring_plans, run_assessment

STOCKOUT_NOTICE = (
    "Sales stand for demand here. Past stock-outs understate it, and so overstate the fill rate."
)


def run_simulate(
    dataset: Dataset, grains: Sequence[Grain], settings: Settings, *, include_plots: bool
) -> Report:
    """Return the report of the orders that each model of `dataset` would have caused."""
    # The scores over a lead time take long, and the simulation replaces them.
    score_settings = replace(settings, lead_time=None, service_level=None)
    assessment = run_assessment(build_scoring_plans("simulate", dataset, grains, score_settings))
    report = replace(
        assessment.report,
        settings=settings.to_report_dict() | {"grain": assessment.report.settings["grain"]},
        findings=select_data_findings(assessment.report.findings),
    )
    for grain, result in assessment.results_by_grain.items():
        outcome = _build_outcome(result, settings, report, include_plots=include_plots)
        report = outcome.add_to_report(report, grain)
    report = finalize_findings(report, settings)
    return replace(report, verdict=[*(report.verdict or []), STOCKOUT_NOTICE])


def _build_scenario(result: GrainResult, settings: Settings) -> Scenario:
    plan = result.plan
    plan.rows.frame.executor.start_stage(f"Simulating {plan.grain.name}")
    snapshots = Snapshots(plan.dataset, plan.selection.all_rows, plan.grain, settings)
    if not snapshots.models:
        raise InputError("No model has a point forecast.", "Add one, or the median.")
    return build_scenario(snapshots, plan.selection.is_scored)


def _build_outcome(
    result: GrainResult, settings: Settings, report: Report, *, include_plots: bool
) -> Outcome:
    scenario, fill_rate = _build_scenario(result, settings), settings.fill_rate
    partitions = scenario.snapshots.list_series_slices(result)
    curves = {
        model: sweep_multipliers(scenario, model, partitions, fill_rate)
        for model in scenario.levels
    }
    overall_curves = {model: model_curves[0] for model, model_curves in curves.items()}
    stocks = results.rank_by_stock(overall_curves, fill_rate)
    wapes = {
        score.model: wape
        for score in report.select_scores(result.plan.grain.name)
        if score.model in curves and (wape := score.values.get("wape")) is not None
    }
    outcome = Outcome(
        sections=[
            results.build_simulation_section(scenario, partitions),
            *results.build_curve_sections(scenario, curves, partitions),
        ],
        verdict=list(results.iter_verdict(scenario, overall_curves)),
        findings=[
            *results.iter_gap_findings(scenario),
            *results.iter_flip_findings(stocks, wapes, scenario),
        ],
        conventions=list(results.iter_conventions(scenario)),
    )
    if include_plots:
        outcome.plots.append(build_tradeoff_plot(overall_curves, fill_rate))
        outcome.plots.append(build_series_plot(scenario, next(iter(stocks or curves))))
    return outcome


def _select_gate_slicings(plan: ScoringPlan, check_slicings: Sequence[str]) -> list[str]:
    """Return `check_slicings`, and each other --by of `plan` that keeps series whole.

    A --by that splits a series, such as lag, applies only to the gate's scores.
    """
    attributes = collect_series_attributes(plan.dataset, plan.selection.all_rows, plan.grain)
    series_columns = {key.column for key in (*plan.grain.keys, *attributes.keys)}
    texts_by_name = {}
    for text in (*check_slicings, *plan.settings.by):
        slicing = parse_slicing(text, plan.grain, plan.dataset, plan.settings)
        keeps_series_whole = all(
            leaf.is_series_classification or (leaf.key and leaf.key.column in series_columns)
            for leaf in slicing.leaves
        )
        if keeps_series_whole or text in check_slicings:
            texts_by_name[slicing.name] = text
    return list(texts_by_name.values())


def add_simulation_checks(
    assessment: Assessment, checks: Sequence[Check], models: Sequence[str], champion: str | None
) -> Report:
    """Return the report of `assessment` with the section `simulation`, and `checks` on `models`.

    A model that cannot be simulated fails, as does a simulation that omits too much demand.
    """
    report, failures = assessment.report, []
    check_slicings = [check.slice[0] for check in checks if check.slice]
    for grain, result in assessment.results_by_grain.items():
        if all(check.grain != grain for check in checks):
            continue
        by = _select_gate_slicings(result.plan, check_slicings)
        scenario = _build_scenario(result, replace(result.plan.settings, by=by))
        partitions = scenario.snapshots.list_series_slices(result, "--check on a slice by")
        findings = list(results.iter_gap_findings(scenario))
        section = results.build_simulation_section(scenario, partitions)
        conventions = [*results.iter_conventions(scenario), STOCKOUT_NOTICE]
        report = Outcome([section], [], findings, conventions).add_to_report(report, grain)
        failures += [
            build_boolean_check_result(
                "simulated", model, grain, f"{model} has too few point forecasts."
            )
            for model in models
            if model not in scenario.levels
        ]
        failures += [
            build_boolean_check_result("simulated", None, grain, finding.message)
            for finding in findings
            if finding.severity == "warning"
        ]
    check_results = [*evaluate_section_checks(checks, report, models, champion), *failures]
    return replace(report, verdict=None, chart_data=None, checks=check_results)
