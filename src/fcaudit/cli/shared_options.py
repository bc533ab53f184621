"""The Typer command class that adds the options declared in `Settings` to a command."""

from collections.abc import Iterable
from dataclasses import make_dataclass
from functools import cached_property
from typing import Annotated, Any, ClassVar

import typer
from typer.core import TyperArgument, TyperCommand
from typer.main import get_command

from fcaudit.base.paths import expand_wildcards
from fcaudit.settings.options import OptionGroup, OptionSpec
from fcaudit.settings.settings import ALL_OPTIONS


class SettingsCommand(TyperCommand):
    """A command that takes `option_specs` in addition to the parameters of its function.

    The function receives the options that were given in `context.obj`, a dict by option name.
    Typer only collects their text: `Settings` validates it, after the settings file is merged.
    """

    option_specs: ClassVar[list[OptionSpec]] = []
    # The names or groups of the options that the help lists first, in a panel of their own.
    own_options: ClassVar[tuple[str, ...]] = ()

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        # Typer's panel of arguments shows Python types, such as <list[str]>. Describe each
        # argument in a paragraph instead.
        for parameter in self.params:
            if isinstance(parameter, TyperArgument):
                parameter.hidden = True
                self.help = f"{self.help}\n\n{parameter.metavar}: {parameter.help}"

    @cached_property
    def _option_parameters(self) -> list[Any]:
        # Built on first use, so that a run does not pay for the options of other commands.
        own_specs, shared_specs = [], []
        for spec in self.option_specs:
            if spec.name in self.own_options or spec.group in self.own_options:
                own_specs.append((spec, f"Options of {self.name}"))
            else:
                shared_specs.append((spec, str(spec.group)))
        return _build_typer_parameters(own_specs + shared_specs)

    def get_params(self, context: Any) -> list[Any]:
        """Return the function's parameters, --help, and the options in `option_specs`."""
        return hide_switch_types(super().get_params(context)) + self._option_parameters

    def invoke(self, context: Any) -> Any:
        """Move the options from `context.params` to `context.obj`, and call the function."""
        option_names = {spec.name for spec in self.option_specs}
        # `context.params` is in command-line order, which `inspect` repeats in its suggestion.
        values = {
            name: context.params.pop(name) for name in list(context.params) if name in option_names
        }
        context.obj = {name: value for name, value in values.items() if value is not None}
        if context.params.get("files"):
            context.params["files"] = expand_wildcards(context.params["files"])
        return super().invoke(context)


def build_command_class(*names_or_groups: str, own: tuple[str, ...] = ()) -> type[SettingsCommand]:
    """Return a class for `app.command(cls=...)` with the options in `names_or_groups`.

    `own` has the names or groups of those that its help lists first.
    """
    specs = [
        spec
        for spec in ALL_OPTIONS.values()
        if spec.name in names_or_groups or spec.group in names_or_groups
    ]

    class Command(SettingsCommand):
        option_specs = sort_by_group(specs)
        own_options = own

    return Command


def sort_by_group(specs: Iterable[OptionSpec]) -> list[OptionSpec]:
    """Return `specs` in the order of OptionGroup. The order within a group is kept."""
    groups = list(OptionGroup)
    return sorted(specs, key=lambda spec: groups.index(spec.group))


def hide_switch_types(parameters: list[Any]) -> list[Any]:
    """Return `parameters`, with an empty metavar where the help would show <bool>."""
    for parameter in parameters:
        if parameter.metavar is None:
            parameter.metavar = ""
    return parameters


def _build_typer_parameters(specs_and_panels: list[tuple[OptionSpec, str]]) -> list[Any]:
    """Return the parameters that Typer derives from a dataclass with a field for each spec.

    Typer creates parameters only from a callable's annotations, and has no parameter models.
    """
    fields = [
        (spec.name, Annotated[spec.cli_type | None, _build_typer_option(spec, panel)], None)
        for spec, panel in specs_and_panels
    ]
    app = typer.Typer(add_completion=False)
    app.command()(make_dataclass("Options", fields, eq=False, repr=False))
    return get_command(app).params


def _build_typer_option(spec: OptionSpec, panel: str) -> Any:
    def list_choices() -> list[str]:
        return list(spec.choices)

    description = spec.help_text
    if spec.default_text:
        description += f" Default: {spec.default_text}."
    return typer.Option(
        *spec.all_flags,
        metavar=spec.metavar,
        description=description,
        rich_help_panel=panel,
        show_default=False,
        autocompletion=list_choices if spec.choices else None,
    )
