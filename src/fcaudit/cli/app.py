"""The Typer application and its commands.

To add a command, add a function here and run `python -m fcaudit.cli.command_reference`.
"""

from collections.abc import Sequence
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from fcaudit.base.errors import InputError
from fcaudit.base.version import __version__
from fcaudit.cli import handlers
from fcaudit.cli.exit_codes import EXIT_INTERRUPTED, EXIT_SUCCESS
from fcaudit.cli.shared_options import build_command_class, hide_switch_types
from fcaudit.settings.command_options import INPUT_GROUPS, OPTIONS_BY_COMMAND
from fcaudit.settings.options import OptionGroup
lazy from fcaudit.cli.init_command import handle_init_command

AUDIT_GROUPS = (*INPUT_GROUPS, OptionGroup.SCORING, OptionGroup.OUTPUT)
# The titles of the panels of commands in the help.
MEASURE_PANEL = "Measure and explain"
RELEASE_PANEL = "Check before a release"
DECISION_PANEL = "Test a change"
SETUP_PANEL = "Set up and look up"

TablePaths = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="FILE", description="One or more tables or directories; - is standard input."
    ),
]
ReportPaths = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="REPORT.json", description="Reports saved by score or gate, or a directory of them."
    ),
]


class _RootGroup(TyperGroup):
    def get_params(self, context: Any) -> list[Any]:
        return hide_switch_types(super().get_params(context))


app = typer.Typer(
    name="fcaudit",
    cls=_RootGroup,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["--help", "-h"]},
    epilog="Exit codes: 0 done, 1 a gate failed, 2 bad usage or input, 3 a bug in fcaudit.",
)


def _format_examples(*command_lines: str) -> str:
    return "\n\n".join(["Examples:", *(f"fcaudit {line}" for line in command_lines)])


def _show_version(is_requested: bool) -> None:
    if is_requested:
        print(f"fcaudit {__version__}")
        raise typer.Exit


# Typer shows the docstrings of the callback and the commands as help text.
@app.callback()
def declare_global_options(
    version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_show_version, is_eager=True, description="Show the version."
        ),
    ] = False,
) -> None:
    """Audit forecasts: the number, its source, what was left out, and whether to trust it."""


@app.command(
    "score",
    rich_help_panel=MEASURE_PANEL,
    cls=build_command_class(*AUDIT_GROUPS),
    epilog=_format_examples(
        "score sales.parquet --grain category-month",
        "score forecasts.csv --actuals-from sales.csv --grain sku-week --by category",
        "score sales.parquet --output report.html --output 'reports/{date}.json'",
    ),
)
def run_score(context: typer.Context, files: TablePaths = None) -> None:
    """Audit forecasts against actuals."""
    handlers.handle_audit_command("score", files or [], context.obj)


@app.command(
    "gate",
    rich_help_panel=RELEASE_PANEL,
    cls=build_command_class(*AUDIT_GROUPS, OptionGroup.GATE, own=(OptionGroup.GATE,)),
    epilog=_format_examples(
        "gate backtest.parquet --check 'wape<=25%' --check 'abs(bias)<=5%'",
        "gate backtest.parquet --candidate new --champion current --check 'change(wape)<=0.5pp'",
    ),
)
def run_gate(context: typer.Context, files: TablePaths = None) -> None:
    """Audit, then pass (exit 0) or fail (exit 1)."""
    handlers.handle_audit_command("gate", files or [], context.obj)


@app.command(
    "screen",
    rich_help_panel=RELEASE_PANEL,
    cls=build_command_class(*OPTIONS_BY_COMMAND["screen"], "full", own=("top", "check", "fail_on")),
    epilog=_format_examples(
        "screen next.csv --actuals-from sales.csv --by planner -o alerts.xlsx",
        "screen cycles --actuals-from sales.csv --check 'flagged_share<=2%' --fail-on total-shift",
    ),
)
def run_screen(context: typer.Context, files: TablePaths = None) -> None:
    """Flag the series of a new forecast that look wrong, before it has actuals."""
    handlers.handle_audit_command("screen", files or [], context.obj)


@app.command(
    "review",
    rich_help_panel=MEASURE_PANEL,
    cls=build_command_class(
        *AUDIT_GROUPS,
        OptionGroup.REVIEW,
        "candidate",
        own=(OptionGroup.REVIEW, "stages", "candidate"),
    ),
    epilog=_format_examples(
        "review cycles --actuals-from sales.csv --stages system,final --lags 1,3 --targets 70% "
        "-o pack.xlsx"
    ),
)
def run_review(context: typer.Context, files: TablePaths = None) -> None:
    """The monthly pack: against target, what moved, who added value, what to chase."""
    handlers.handle_audit_command("review", files or [], context.obj)


@app.command(
    "explain",
    rich_help_panel=MEASURE_PANEL,
    cls=build_command_class(
        *AUDIT_GROUPS, OptionGroup.COMPARED_PERIODS, own=(OptionGroup.COMPARED_PERIODS,)
    ),
    epilog=_format_examples(
        "explain sales.csv --by category",
        "explain sales.csv --from 2026-01..2026-03 --to 2026-04",
    ),
)
def run_explain(context: typer.Context, files: TablePaths = None) -> None:
    """Say why WAPE changed between two periods."""
    handlers.handle_audit_command("explain", files or [], context.obj)


@app.command(
    "improve",
    rich_help_panel=DECISION_PANEL,
    cls=build_command_class(
        *OPTIONS_BY_COMMAND["improve"], "full", own=(OptionGroup.IMPROVE, "candidate")
    ),
    epilog=_format_examples(
        "improve cycles --actuals-from sales.csv --stages system,final --by desk",
        "improve backtest.parquet --candidate new --adjusted next.csv",
    ),
)
def run_improve(context: typer.Context, files: TablePaths = None) -> None:
    """Test which correction would have improved the forecast, out of sample."""
    handlers.handle_audit_command("improve", files or [], context.obj)


@app.command(
    "simulate",
    rich_help_panel=DECISION_PANEL,
    cls=build_command_class(
        *OPTIONS_BY_COMMAND["simulate"],
        "full",
        own=(OptionGroup.SIMULATE, "lead_time", "service_level", "under_cost", "over_cost"),
    ),
    epilog=_format_examples(
        "simulate backtest.parquet --lead-time 2 --weight price",
        "simulate cycles --actuals-from sales.csv --lead-time 14d --fill-rate 98%",
    ),
)
def run_simulate(context: typer.Context, files: TablePaths = None) -> None:
    """Replay orders, to find the stock and lost sales that each forecast would have cost."""
    handlers.handle_audit_command("simulate", files or [], context.obj)


@app.command(
    "trend",
    rich_help_panel=MEASURE_PANEL,
    cls=build_command_class(
        "config", "fail_on", "format", "output", "label", "full", own=("fail_on",)
    ),
    epilog=_format_examples("trend reports/*.json", "trend reports --fail-on starving-shelves"),
)
def run_trend(context: typer.Context, files: ReportPaths = None) -> None:
    """Show what changed across saved reports."""
    handlers.handle_trend_command(files or [], context.obj)


@app.command(
    "incentive",
    rich_help_panel=DECISION_PANEL,
    cls=build_command_class(*AUDIT_GROUPS, own=("under_cost", "over_cost")),
    epilog=_format_examples(
        "incentive sales.parquet --grain sku-week --under-cost 4 --over-cost 1"
    ),
)
def run_incentive(context: typer.Context, files: TablePaths = None) -> None:
    """Show which way each metric would push each model."""
    handlers.handle_audit_command("incentive", files or [], context.obj)


@app.command(
    "inspect",
    rich_help_panel=SETUP_PANEL,
    cls=build_command_class(*INPUT_GROUPS, "where", "week_start", "format", "output"),
    epilog=_format_examples("inspect export.xlsx"),
)
def run_inspect(context: typer.Context, files: TablePaths = None) -> None:
    """Show how a file is understood, without scoring it."""
    handlers.handle_inspect_command(files or [], context.obj)


@app.command(
    "init",
    rich_help_panel=SETUP_PANEL,
    cls=build_command_class(*INPUT_GROUPS, "where", "week_start"),
    epilog=_format_examples("init export.xlsx", "init forecasts.csv --actuals-from sales.csv"),
)
def run_init(context: typer.Context, files: TablePaths = None) -> None:
    """Save how a file is read to fcaudit.toml, asking about what is ambiguous."""
    handle_init_command(files or [], context.obj)


@app.command(
    "metrics",
    rich_help_panel=SETUP_PANEL,
    cls=build_command_class("format"),
    epilog=_format_examples("metrics", "metrics --format json"),
)
def run_metrics(context: typer.Context) -> None:
    """List the metrics, their formulas and the conventions."""
    handlers.handle_metrics_command(context.obj.get("format", "table"))


@app.command(
    "schema",
    rich_help_panel=SETUP_PANEL,
    cls=build_command_class(),
    epilog=_format_examples("schema > report.schema.json"),
)
def run_schema(
    document: Annotated[
        str,
        typer.Argument(metavar="[DOCUMENT]", help="Either report, which is the default, or trend."),
    ] = "report",
) -> None:
    """Print the JSON Schema of a report or a trend."""
    handlers.handle_schema_command(document)


def list_command_names() -> list[str]:
    """Return the names of the commands, in the order of the help."""
    return [command.name for command in app.registered_commands if command.name]


def invoke_app(arguments: Sequence[str]) -> int:
    """Run the command in `arguments` and return its exit code. Bad usage raises InputError."""
    arguments = list(arguments) or ["--help"]
    try:
        exit_code = app(arguments, prog_name="fcaudit", standalone_mode=False)
    except typer.Abort:
        return EXIT_INTERRUPTED
    except typer.TyperException as error:
        program = f"fcaudit {arguments[0]}" if arguments[0] in list_command_names() else "fcaudit"
        raise InputError(error.format_message(), f"See `{program} --help`.") from None
    except SystemExit as system_exit:
        exit_code = system_exit.code
    return exit_code if isinstance(exit_code, int) else EXIT_SUCCESS
