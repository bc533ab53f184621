"""Option metadata: what the command line and settings files need to know about a field."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, Self, get_origin

lazy from pydantic import BeforeValidator, Field
lazy from pydantic.fields import FieldInfo

from fcaudit.settings.parsers import ChoiceParser

FilePath = str | os.PathLike[str]
OneOrMoreStrings = str | Sequence[str]
# A path, a list of paths, or a Polars, pandas or Arrow table. A union would import those libraries.
TableInput = Any


class OptionGroup(StrEnum):
    """The titles of the help panels, in display order."""

    GATE = "Gate"
    REVIEW = "Review"
    IMPROVE = "Improve"
    SIMULATE = "Simulate"
    COMPARED_PERIODS = "Periods compared"
    SCORING = "Scoring"
    OUTPUT = "Output"
    ROLES = "Column roles"
    TABLES = "More tables"
    READING = "Reading"
    POLICIES = "Policies"
    RUNNING = "Running"


def define_option(
    group: OptionGroup,
    metavar: str | None,
    description: str,
    *,
    default: Any = None,
    default_text: str | None = None,
    short_flag: str | None = None,
) -> Any:
    """Return the pydantic Field of an option, listed in the help panel `group`.

    If `metavar` is None, the help shows the field's choices. `default_text` describes the default
    where `default` does not, as when None stands for a value that is chosen later.
    """
    return Field(
        default=default,
        description=description,
        json_schema_extra={
            "group": group,
            "metavar": metavar,
            "default_text": default_text,
            "short_flag": short_flag,
        },
    )


@dataclass(frozen=True, kw_only=True)
class OptionSpec:
    """The description of one option. `name` is its Python keyword."""

    name: str
    group: OptionGroup
    metavar: str
    description: str
    # The type that Typer parses: str, list[str] if repeatable, or bool for a switch.
    cli_type: Any = str
    default_text: str | None = None
    short_flag: str | None = None
    choices: tuple[str, ...] = ()

    @classmethod
    def from_field(cls, name: str, field: FieldInfo) -> Self:
        """Return the description of the field `name`, which `define_option` must have made."""
        extra: Any = field.json_schema_extra
        choices = _get_choices(field)
        return cls(
            name=name,
            group=extra["group"],
            metavar=extra["metavar"] or "|".join(choices),
            description=field.description or "",
            cli_type=_get_cli_type(field),
            default_text=extra["default_text"] or _format_default(field.default),
            short_flag=extra["short_flag"],
            choices=choices,
        )

    @property
    def flag(self) -> str:
        """The long flag, such as --fail-on."""
        return "--" + self.name.rstrip("_").replace("_", "-")

    @property
    def all_flags(self) -> list[str]:
        """The long flag, and the short flag if there is one."""
        return [self.flag, self.short_flag] if self.short_flag else [self.flag]

    @property
    def help_text(self) -> str:
        """`description`, and whether the option can be repeated."""
        return f"{self.description} Repeatable." if self.cli_type == list[str] else self.description

    @property
    def is_path(self) -> bool:
        """Whether a value in a settings file is resolved against that file's directory."""
        return self.metavar in ("FILE", "REPORT", "DIR")


def _get_choices(field: FieldInfo) -> tuple[str, ...]:
    for item in field.metadata:
        if isinstance(item, BeforeValidator) and isinstance(item.func, ChoiceParser):
            return item.func
    return ()


def _get_cli_type(field: FieldInfo) -> Any:
    if get_origin(field.annotation) is tuple:
        return list[str]
    return bool if field.annotation is bool else str


def _format_default(default: Any) -> str | None:
    if default is None or default is False or default == ():
        return None
    return f"{default:g}" if isinstance(default, float) else str(default)
