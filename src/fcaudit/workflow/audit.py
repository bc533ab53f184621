"""The workflow of the commands that return a `Report`, from settings to output tables."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import polars as pl

from fcaudit.base.errors import InputError
from fcaudit.engine import ProgressCallback
from fcaudit.read.pipeline import read_dataset
from fcaudit.read.sources.inputs import list_input_paths
from fcaudit.report.results import Report
from fcaudit.scoring.grain import parse_grains
from fcaudit.scoring.metrics.metric import Metric
from fcaudit.scoring.metrics.resolution import resolve_metric
from fcaudit.settings.options import TableInput
from fcaudit.settings.settings import Settings
from fcaudit.workflow.assessment import (
    Assessment,
    build_scoring_plans,
    prepare_dataset,
    resolve_stage_settings,
    run_assessment,
)
from fcaudit.workflow.atomic_writer import (
    AtomicWriter,
    expand_date_placeholder,
    validate_output_paths,
)
from fcaudit.workflow.execution import open_executor
lazy from fcaudit.analyses.charts import build_chart_data
lazy from fcaudit.analyses.details import build_details_table
lazy from fcaudit.analyses.points import build_points_table
lazy from fcaudit.render.formats.tabular import write_csv
lazy from fcaudit.workflow.gate import plan_gate
lazy from fcaudit.workflow.improve import add_tested_advice, run_improve
lazy from fcaudit.workflow.review import run_explain, run_review
lazy from fcaudit.workflow.screen import list_check_grains, plan_screen, run_screen
lazy from fcaudit.workflow.set_aside_columns import validate_release_columns
lazy from fcaudit.workflow.simulate import run_simulate

OUTPUT_TABLE_SUFFIXES = (".parquet", ".csv")
PERIOD_COMPARISON_COMMANDS = ("review", "explain")
ALL_ATTRIBUTES_COMMANDS = ("screen", "improve", "simulate", *PERIOD_COMPARISON_COMMANDS)
POOLED_ONLY_COMMANDS = ("incentive", *PERIOD_COMPARISON_COMMANDS)


def run_audit(
    command: str,
    sources: Sequence[TableInput],
    settings: Settings,
    writer: AtomicWriter,
    output_paths: Sequence[str] = (),
    include_chart_data: bool = False,
    progress: ProgressCallback | None = None,
) -> Report:
    """Run `command` on `sources` with `settings`, report to `progress`, and return the report.

    `writer` receives the tables of --details and --points. `output_paths` are the files that the
    caller will write, none of which may be an input. `include_chart_data` is for the HTML format.
    """
    gate_plan = None
    check_grains: list[str] = []
    if command == "gate":
        gate_plan = plan_gate(settings)
        settings, check_grains = gate_plan.settings, gate_plan.additional_grains
    if command == "screen":
        settings, check_grains = plan_screen(settings), list_check_grains(settings)
    _validate_arguments(command, sources, settings, output_paths)
    include_all_attributes = (
        command in ALL_ATTRIBUTES_COMMANDS or settings.points is not None or include_chart_data
    )
    with open_executor(sources, settings, progress) as executor:
        executor.start_stage("Reading")
        read_settings = replace(settings, grain=(*settings.grain, *check_grains))
        dataset = read_dataset(
            sources,
            read_settings,
            executor,
            include_all_attributes=include_all_attributes,
            needs_actuals=command != "screen",
        )
        if command == "screen":
            validate_release_columns(dataset, sources, read_settings, executor)
        settings = resolve_stage_settings(dataset, settings)
        grains = parse_grains([*(settings.grain or [None]), *check_grains], dataset, settings)
        dataset = prepare_dataset(dataset, grains, settings)
        if command == "screen":
            return run_screen(dataset, grains, settings, include_plots=include_chart_data)
        if command == "simulate":
            return run_simulate(dataset, grains, settings, include_plots=include_chart_data)
        if command == "review":
            assessment = run_review(dataset, grains, settings)
        elif command == "explain":
            assessment = run_explain(dataset, grains, settings)
        else:
            plans = build_scoring_plans(command, dataset, grains, settings)
            assessment = gate_plan.run_checks(plans) if gate_plan else run_assessment(plans)
        report = assessment.report
        if command == "improve":
            report, adjusted_table = run_improve(assessment, settings)
            if settings.adjusted and adjusted_table is not None:
                _write_table([adjusted_table.lazy()], settings.adjusted, writer)
            return report
        has_bias = any(finding.code == "biased" for finding in report.findings)
        if command in ("score", "review") and has_bias and dataset.rows.origins:
            report = add_tested_advice(assessment)
        if include_chart_data:
            executor.start_stage("Gathering the charts")
            chart_data = build_chart_data(report, assessment.results_by_grain)
            report = replace(report, chart_data=chart_data)
        _write_output_tables(assessment, settings, writer)
    return report


def _validate_arguments(
    command: str, sources: Sequence[TableInput], settings: Settings, output_paths: Sequence[str]
) -> None:
    """Raise each InputError that can be detected before `sources` are read."""
    if not sources:
        raise InputError(
            "No table is given.", "Name a file, such as `fcaudit score sales.parquet`."
        )
    metrics = [resolve_metric(name) for name in settings.metric if name.lower() != "all"]
    resolve_metric(settings.rank_by).validate_rankable("--rank-by")
    all_output_paths = list(output_paths)
    table_paths = {
        "--details": settings.details,
        "--points": settings.points,
        "--adjusted": settings.adjusted,
    }
    for option, path in table_paths.items():
        if not path:
            continue
        if not path.lower().endswith(OUTPUT_TABLE_SUFFIXES):
            raise InputError(
                f"{option} cannot write {path}.", "Its name must end in .parquet or .csv."
            )
        all_output_paths.append(expand_date_placeholder(path))
    if command == "incentive" and settings.by:
        raise InputError(
            "`incentive` finds one multiplier for each model, so it cannot take --by.",
            "Drop --by, and select one group at a time with --where COL=VALUE.",
        )
    _validate_average_option(command, settings)
    _validate_cluster_option(command, settings, metrics)
    if all_output_paths:
        validate_output_paths(all_output_paths, list_input_paths(sources, settings))


def _validate_average_option(command: str, settings: Settings) -> None:
    """Raise InputError if `settings.average` is "series" where pooled metrics are required."""
    if settings.average != "series":
        return
    if settings.stages or command in POOLED_ONLY_COMMANDS:
        conflict = "--stages" if settings.stages else f"the {command} command"
        raise InputError(
            f"--average series is incompatible with {conflict}.", "Use --average pooled."
        )


def _validate_cluster_option(command: str, settings: Settings, metrics: Sequence[Metric]) -> None:
    """Raise InputError if `settings.cluster` is set and all points must be collected."""
    if settings.cluster is None:
        return
    if command == "incentive" or any("points" in metric.requirements for metric in metrics):
        conflict = "`incentive`" if command == "incentive" else "mdape"
        raise InputError(
            f"{conflict} needs all the points in one process, so it cannot run on a cluster.",
            "Drop --cluster.",
        )


def _write_output_tables(assessment: Assessment, settings: Settings, writer: AtomicWriter) -> None:
    results = list(assessment.results_by_grain.values())
    if settings.details:
        _write_table(
            [build_details_table(result).lazy() for result in results], settings.details, writer
        )
    if settings.points:
        all_aggregates = [*results, *assessment.other_lag_aggregates]
        _write_table(list(map(build_points_table, all_aggregates)), settings.points, writer)


def _write_table(frames: list[pl.LazyFrame], path: str, writer: AtomicWriter) -> None:
    table = pl.concat(frames, how="diagonal")
    if path.lower().endswith(".csv"):
        writer.write_file(expand_date_placeholder(path), partial(write_csv, table))
    else:
        writer.write_file(expand_date_placeholder(path), table.sink_parquet)
