"""The settings of one command, from options and a settings file that serves every command."""

from collections.abc import Mapping
from typing import Any

from fcaudit.settings.parsers import coerce_to_tuple
from fcaudit.settings.settings import Settings
lazy from fcaudit.rules.checks import SECTION_BY_METRIC, parse_checks
lazy from fcaudit.rules.codes import SCREEN_FINDING_CODES

# The sections on which each command has checks. None stands for the scores.
CHECKED_SECTIONS_BY_COMMAND = {"gate": (None, "simulation"), "screen": ("screen",)}


def build_command_settings(
    command: str, options: Mapping[str, Any], explicit_options: Mapping[str, Any]
) -> Settings:
    """Return the settings for `command` from `options`, which include the settings file's.

    A check or a --fail-on code of another command is dropped, unless it is in `explicit_options`.
    """
    if command == "incentive" and not explicit_options.get("by"):
        # `incentive` refuses --by, and the settings file's is meant for other commands.
        options = {**options, "by": None}
    if command not in CHECKED_SECTIONS_BY_COMMAND:
        return Settings.from_options(command, options)
    settings = Settings(check=options.get("check"), fail_on=options.get("fail_on"))
    explicit_checks, explicit_codes = (
        coerce_to_tuple(explicit_options.get(name) or ()) for name in ("check", "fail_on")
    )
    checks = [
        text
        for text, check in zip(settings.check, parse_checks(settings.check), strict=True)
        if text in explicit_checks
        or SECTION_BY_METRIC.get(check.metric_id) in CHECKED_SECTIONS_BY_COMMAND[command]
    ]
    codes = [
        code
        for code in settings.fail_on
        if code in explicit_codes or (code in SCREEN_FINDING_CODES) == (command == "screen")
    ]
    return Settings.from_options(command, {**options, "check": checks, "fail_on": codes})
