"""Which options each command takes, and the options that only the command line has."""

from fcaudit.settings.options import OptionGroup as Group
from fcaudit.settings.options import OptionSpec

# A group that is not listed here is accepted by every command.
COMMANDS_BY_RESTRICTED_GROUP = {
    Group.GATE: ("gate",),
    Group.REVIEW: ("review",),
    Group.IMPROVE: ("improve",),
    Group.SIMULATE: ("simulate", "gate"),
    Group.COMPARED_PERIODS: ("explain",),
}
INPUT_GROUPS = (Group.ROLES, Group.TABLES, Group.READING, Group.POLICIES, Group.RUNNING)
_SHARED_OPTIONS = (
    *(group for group in INPUT_GROUPS if group != Group.POLICIES),
    *("duplicates", "as_of", "allow", "accept", "format", "output", "label"),
    *("grain", "by", "where", "week_start", "stages", "season", "candidate"),
)
_BACKTEST_OPTIONS = (*_SHARED_OPTIONS, "missing_actual", "missing_forecast", "benchmark")
# These commands take only the listed options and groups.
OPTIONS_BY_COMMAND = {
    "screen": (*_SHARED_OPTIONS, "top", "check", "fail_on"),
    "improve": (*_BACKTEST_OPTIONS, "bands", "rank_by", "top", Group.IMPROVE),
    "simulate": (
        *(option for option in _BACKTEST_OPTIONS if option != "candidate"),
        *("bands", "lead_time", "service_level", "under_cost", "over_cost", Group.SIMULATE),
    ),
}
# These choose where the command line writes a result. The Python API does not accept them.
CLI_OUTPUT_OPTIONS = {
    "format": OptionSpec(
        name="format",
        group=Group.OUTPUT,
        metavar="NAME",
        description="table, json, markdown; for reports also csv, html, junit, xlsx, prometheus, "
        "summary.",
        default_text="table, or by the output's suffix",
    ),
    "output": OptionSpec(
        name="output",
        group=Group.OUTPUT,
        metavar="FILE",
        description="Write here, in the suffix's format; {date} is today.",
        cli_type=list[str],
        short_flag="-o",
    ),
    "label": OptionSpec(
        name="label",
        group=Group.OUTPUT,
        metavar="KEY=VALUE",
        description="Add this label to every Prometheus sample.",
        cli_type=list[str],
    ),
    "full": OptionSpec(
        name="full",
        group=Group.OUTPUT,
        metavar="",
        description="Show every table and finding in the terminal report.",
        cli_type=bool,
    ),
    "no_series": OptionSpec(
        name="no_series",
        group=Group.OUTPUT,
        metavar="",
        description="Leave each series' actuals and forecasts out of the HTML page's charts.",
        cli_type=bool,
    ),
}


def is_taken_by_command(command: str, option: OptionSpec) -> bool:
    """Return whether `command` takes `option`, which is a field of `Settings`."""
    if command in OPTIONS_BY_COMMAND:
        return not {option.name, option.group}.isdisjoint(OPTIONS_BY_COMMAND[command])
    if (command, option.name) == ("review", "candidate"):
        return True
    commands = COMMANDS_BY_RESTRICTED_GROUP.get(option.group)
    return commands is None or command in commands
