"""One call of a command from Python, which can be repeated for its charts or its points."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, Self
lazy import tempfile

lazy import polars as pl

from fcaudit.api.arguments import convert_keyword_value, expand_home_directory
from fcaudit.base.errors import InputError
from fcaudit.report import results
from fcaudit.settings.command_options import COMMANDS_BY_RESTRICTED_GROUP
from fcaudit.settings.config_file import merge_config_file
from fcaudit.settings.options import TableInput
from fcaudit.settings.parsers import coerce_to_tuple
from fcaudit.settings.settings import (
    OPTIONS,
    Settings,
    is_option_accepted,
)
from fcaudit.workflow.atomic_writer import AtomicWriter
from fcaudit.workflow.command_settings import build_command_settings
lazy from fcaudit.workflow.audit import run_audit


@dataclass(frozen=True)
class Call:
    """A `command` with its `sources` and `settings`."""

    command: str
    sources: tuple[TableInput, ...]
    settings: Settings

    @classmethod
    def from_keywords(cls, command: str, data: TableInput, options: Mapping[str, Any]) -> Self:
        """Return the call of `command`. Raises InputError if `options` are invalid."""
        if isinstance(against := options.get("against"), results.Report):
            options = {**options, "against": copy_fields(against, results.Report)}
        settings = build_command_settings(command, resolve_options(command, options), options)
        return cls(command, coerce_to_tuple(expand_home_directory(data)), settings)

    def run(self, *, include_chart_data: bool = False) -> results.Report:
        """Run the command, and write the files that its settings name."""
        with AtomicWriter() as writer:
            return run_audit(
                self.command,
                self.sources,
                self.settings,
                writer,
                include_chart_data=include_chart_data,
            )

    def without_outputs(self) -> Self:
        """Return this call without the settings that write files."""
        settings = replace(self.settings, details=None, points=None, adjusted=None)
        return replace(self, settings=settings)

    def collect_points(self) -> tuple[results.Report, pl.DataFrame]:
        """Run the command, and return its report and the table of `points`."""
        with tempfile.TemporaryDirectory(dir=self.settings.scratch) as directory:
            path = os.path.join(directory, "points.parquet")
            report = replace(self, settings=replace(self.settings, points=path)).run()
            return report, pl.read_parquet(path, memory_map=False)


def resolve_options(command: str, options: Mapping[str, Any]) -> dict[str, Any]:
    """Validate the names in `options`, and merge in the settings file that `config` names."""
    for name in options:
        if is_option_accepted(command, name):
            continue
        hint = "Write a file with the result's save()."
        if name in OPTIONS:
            owners = COMMANDS_BY_RESTRICTED_GROUP.get(OPTIONS[name].group, ("score",))
            hint = f"It is a keyword of {owners[0]}()."
        raise InputError(f"{command}() does not take '{name}'.", hint)
    values = {name: convert_keyword_value(name, value) for name, value in options.items()}
    return merge_config_file(values, discover_file=False)


def copy_fields[Result](source: Any, result_class: type[Result]) -> Result:
    """Return a `result_class` with the field values of the dataclass instance `source`."""
    return result_class(**{field.name: getattr(source, field.name) for field in fields(source)})
