"""The implementations of the commands. Lazy imports keep each from loading the others' modules.

`cli_options` are the options given on the command line, by name, without the settings file's.
"""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import typer

from fcaudit.base.errors import InputError
from fcaudit.cli.exit_codes import EXIT_GATE_FAILED
from fcaudit.cli.output import OutputDestinations, write_stdout
from fcaudit.cli.progress import ProgressCallback, show_progress
from fcaudit.report.command_result import CommandResult
from fcaudit.settings.config_file import merge_config_file
from fcaudit.settings.settings import Settings
from fcaudit.workflow.atomic_writer import AtomicWriter, validate_output_paths
from fcaudit.workflow.command_settings import build_command_settings
lazy from fcaudit.cli.reference import format_metric_reference
lazy from fcaudit.report import serialization
lazy from fcaudit.report.chart_data import remove_series_tables
lazy from fcaudit.report.trend_codes import TREND_FINDING_CODES
lazy from fcaudit.report.trend_schema import build_trend_json_schema
lazy from fcaudit.rules.codes import validate_finding_codes
lazy from fcaudit.workflow.audit import run_audit
lazy from fcaudit.workflow.hints import build_verified_error
lazy from fcaudit.workflow.inspection import run_inspection
lazy from fcaudit.workflow.trend import resolve_report_paths, run_trend


def handle_audit_command(
    command: str, files: Sequence[str], cli_options: Mapping[str, Any]
) -> None:
    """Run the audit `command` on `files` and write the report. A failed gate raises typer.Exit."""
    options = merge_config_file(cli_options, discover_file=True)
    settings = build_command_settings(command, options, cli_options)
    destinations = OutputDestinations.from_options(command, options, cli_options)

    def compute_report(writer: AtomicWriter, progress: ProgressCallback) -> CommandResult:
        report = run_audit(
            command, files, settings, writer, destinations.paths, destinations.has_html, progress
        )
        if report.chart_data and not destinations.has_series:
            return replace(report, chart_data=remove_series_tables(report.chart_data))
        return report

    try:
        _compute_and_write(destinations, compute_report)
    except InputError as error:
        if not error.option_choices:
            raise
        raise build_verified_error(error, command, files, options, cli_options) from None


def handle_trend_command(files: Sequence[str], cli_options: Mapping[str, Any]) -> None:
    """Write the trend of the reports in `files`. A --fail-on finding raises typer.Exit."""
    options = merge_config_file(cli_options, discover_file=True)
    settings = Settings(fail_on=options.get("fail_on"), accept=options.get("accept"))
    codes = settings.fail_on
    validate_finding_codes(codes)
    destinations = OutputDestinations.from_options("trend", options, cli_options)
    validate_output_paths(
        destinations.paths, [*resolve_report_paths(files), options.get("config", "")]
    )
    # A settings file also holds the gate's finding codes, which a trend never produces.
    fail_on = [
        code for code in codes if code in (*cli_options.get("fail_on", ()), *TREND_FINDING_CODES)
    ]
    _compute_and_write(
        destinations, lambda writer, progress: run_trend(files, fail_on, settings.accept)
    )


def handle_inspect_command(files: Sequence[str], cli_options: Mapping[str, Any]) -> None:
    """Write the inferred schema of `files`."""
    options = merge_config_file(cli_options, discover_file=True)
    destinations = OutputDestinations.from_options("inspect", options, cli_options)
    _compute_and_write(
        destinations,
        lambda writer, progress: run_inspection(files, options, destinations.paths, progress),
    )


def handle_metrics_command(format_name: str) -> None:
    """Print the metric reference in the format `format_name`."""
    write_stdout(format_metric_reference(format_name))


def handle_schema_command(document: str) -> None:
    """Print the JSON Schema of `document`, which is "report" or "trend"."""
    if document == "report":
        schema = serialization.build_json_schema()
    elif document == "trend":
        schema = build_trend_json_schema()
    else:
        raise InputError(f"There is no schema '{document}'.", "Give `report` or `trend`.")
    write_stdout(json.dumps(schema, indent=2) + "\n")


def _compute_and_write(
    destinations: OutputDestinations,
    compute_result: Callable[[AtomicWriter, ProgressCallback], CommandResult],
) -> None:
    """Write the result's files atomically, then print it. Raise typer.Exit if it did not pass."""
    with AtomicWriter() as writer, show_progress() as progress:
        result = compute_result(writer, progress)
        destinations.write_files(result, writer)
        stdout_text = destinations.render_stdout(result)
    try:
        write_stdout(stdout_text)
    except InputError:
        # The files are written, so a failure to print a copy must not change the exit code.
        if destinations.is_stdout_requested:
            raise
    if getattr(result, "passed", None) is False:
        raise typer.Exit(EXIT_GATE_FAILED)
