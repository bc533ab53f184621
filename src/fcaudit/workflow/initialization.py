"""The workflow of `init`: it converts a reading to settings, and verifies that they repeat it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from fcaudit.base import names
from fcaudit.base.errors import InputError
from fcaudit.engine import ProgressCallback
from fcaudit.read.pipeline import build_dataset, load_with_layout, plan_tables
from fcaudit.read.sources.inputs import list_input_paths
from fcaudit.read.sources.source_table import open_table
from fcaudit.report.results import Columns
from fcaudit.scoring.selection.row_selection import build_overall_selection
from fcaudit.settings.config_editor import ConfigEntry, format_updated_config
from fcaudit.settings.config_file import parse_config_text
from fcaudit.settings.options import OptionGroup, TableInput
from fcaudit.settings.parsers import coerce_to_tuple
from fcaudit.settings.settings import OPTIONS, Settings
from fcaudit.workflow.atomic_writer import validate_output_paths
from fcaudit.workflow.execution import open_executor
from fcaudit.workflow.trial_reading import has_stream_input

KEY_ROLES = ("model", "origin", "lag", "quantile", "sample")
INFERENCE_ENTRY = ConfigEntry("off", "a column has a role only if a key names it")


@dataclass(frozen=True)
class Reading:
    """The result of reading the inputs."""

    role_options: dict[str, str | list[str]]  # The options that name the columns of each role.
    reasons: dict[str, str]  # By column name.
    # By description, the properties that are equal in two readings with the same result.
    properties: dict[str, object]


def validate_init_arguments(sources: Sequence[TableInput], options: Mapping[str, Any]) -> None:
    """Raise InputError unless `sources` can be read repeatedly, and `options["config"]` written."""
    if not sources:
        raise InputError("No table is given.", "Name a file, such as `fcaudit init sales.csv`.")
    settings = Settings.from_options("init", options)
    if has_stream_input(sources, settings):
        raise InputError(
            "`init` reads each input more than once, so it cannot read standard input or a pipe.",
            "Save the table to a file first.",
        )
    input_settings = Settings.from_options("init", {**options, "config": None})
    validate_output_paths([options["config"]], list_input_paths(sources, input_settings))


def read_first_rows(
    sources: Sequence[TableInput], options: Mapping[str, Any], row_count: int
) -> tuple[list[str], list[tuple[Any, ...]]]:
    """Return the header and the first `row_count` rows of `sources`, or raise InputError."""
    settings = Settings.from_options("init", options)
    with open_executor(sources, settings, None) as executor:
        source = open_table(sources, "forecasts", settings, executor).sources[0]
        rows = source.sample.head(row_count).select(pl.nth(range(len(source.header))))
        return source.header, rows.rows()


def compute_reading(
    sources: Sequence[TableInput], options: Mapping[str, Any], progress: ProgressCallback | None
) -> Reading:
    """Read `sources` with `options`, and report to `progress`. Raises InputError on failure."""
    settings = Settings.from_options("init", options)
    with open_executor(sources, settings, progress) as executor:
        executor.start_stage("Reading")
        planned_tables = plan_tables(open_table(sources, "forecasts", settings, executor))
        loaded_tables = [load_with_layout(table) for table in planned_tables]
        dataset = build_dataset(loaded_tables)
        selection = build_overall_selection(dataset.rows, settings)
        selection.validate_not_empty()

        columns, forecasts = dataset.columns, planned_tables[0]
        properties: dict[str, object] = {
            "layout": columns.layout,
            "actual": columns.actual,
            "period": columns.date,
            "ids": sorted(columns.ids),
            "models": sorted(columns.models),
            "quantiles": columns.quantiles,
            "other roles": columns.other_roles,
            "number of series": dataset.rows.series.height,
            "number of scorable rows": selection.row_counts.scored,
        }
        for table in planned_tables[1:]:
            date_names = [column.name for column in table.roles.date]
            properties[f"period of the {table.purpose} table"] = date_names
            properties[f"actual of the {table.purpose} table"] = (
                table.measures.actual or columns.actual
            )

        selectable_names = set(dataset.column_names)
        for _, layout in loaded_tables:
            selectable_names.update(layout.key_figures)
        model_names = list(forecasts.measures.models)
        if forecasts.roles.wide_columns:
            model_names = columns.models if forecasts.roles.model else []
        header = [column.name for column in forecasts.columns]
        role_options = _build_role_options(columns, header, model_names, settings)
        if columns.actual and columns.actual in selectable_names:
            role_options = {"actual": columns.actual, **role_options}
        return Reading(role_options, columns.reasons, properties)


def _build_role_options(
    columns: Columns, header: Sequence[str], model_names: Sequence[str], settings: Settings
) -> dict[str, str | list[str]]:
    """Return the options for the roles in `columns`, except the actual.

    A role whose column is not in `header` comes from the layout or from an option.
    """
    # In a long table, `model_names` has the value column, and --forecast may select labels.
    selected_labels = [
        name for name in settings.forecast if not names.match_name(name, model_names)
    ]
    options: dict[str, str | list[str]] = {
        "forecast": [*filter(None, model_names), *selected_labels],
        "date": settings.date or columns.date or "",
        "id": [name for name in columns.ids if name in header],
    }
    for role in KEY_ROLES:
        name = columns.other_roles.get(role, "")
        if getattr(settings, role) or (role == "origin" and settings.origin_from):
            options[role] = getattr(settings, role)
        elif name in header:
            options[role] = name
    return {role: value for role, value in options.items() if value}


def build_config_entries(
    reading: Reading,
    file_options: Mapping[str, Any],
    cli_options: Mapping[str, Any],
    answers: Mapping[str, Any],
) -> dict[str, ConfigEntry]:
    """Return, by option name, the entries that `file_options` lack or have with another value.

    They hold the roles in `reading`, the `cli_options`, and the `answers` to questions.
    """
    given_options = {**cli_options, **answers}
    values = dict(reading.role_options)
    for name, value in given_options.items():
        if OPTIONS[name].group != OptionGroup.RUNNING and name != "inference":
            values.setdefault(name, value if isinstance(value, str) else list(value))
    entries = {}
    for name, value in values.items():
        if name in answers:
            entries[name] = ConfigEntry(value, "chosen in answer to a question")
        elif name in cli_options:
            entries[name] = ConfigEntry(value, "given on the command line")
        elif name not in file_options:
            entries[name] = ConfigEntry(value, _explain_role(value, reading.reasons))
    # An option that repeats the settings file leaves its key as it is.
    for name, file_value in file_options.items():
        if name in entries and (
            _is_value_equal(file_value, entries[name].value)
            or _is_value_equal(file_value, given_options[name])
        ):
            del entries[name]
    if file_options.get("inference") != INFERENCE_ENTRY.value:
        entries["inference"] = INFERENCE_ENTRY
    return entries


def _is_value_equal(first: Any, second: Any) -> bool:
    return list(map(str, coerce_to_tuple(first))) == list(map(str, coerce_to_tuple(second)))


def _explain_role(value: str | list[str], reasons: Mapping[str, str]) -> str:
    """Return the comment for a role whose columns are `value`, from the `reasons` by column."""
    names_by_reason: dict[str, list[str]] = {}
    for name in coerce_to_tuple(value):
        names_by_reason.setdefault(reasons.get(name, "the table's layout"), []).append(name)
    if len(names_by_reason) == 1:
        return f"inferred: {next(iter(names_by_reason))}"
    parts = [f"{reason} ({', '.join(group)})" for reason, group in names_by_reason.items()]
    return f"inferred: {'; '.join(parts)}"


def build_verified_config(
    sources: Sequence[TableInput],
    options: Mapping[str, Any],
    existing_text: str,
    entries: Mapping[str, ConfigEntry],
    reading: Reading,
    progress: ProgressCallback | None,
) -> str:
    """Return `existing_text`, the content of `options["config"]`, updated with `entries`.

    Raises InputError unless the new text alone makes `sources` give `reading` again.
    """
    config_path = options["config"]
    text = format_updated_config(config_path, existing_text, entries)
    runtime_options = {name: options.get(name) for name in ("cluster", "scratch")}
    problem = f"{config_path} is not written, because its settings would not repeat this reading"
    hint = "Keep the options on the command line. `fcaudit inspect` shows the reading."
    try:
        saved_options = parse_config_text(text, config_path) or {}
        saved_reading = compute_reading(sources, saved_options | runtime_options, progress)
    except InputError as error:
        raise InputError(f"{problem}: {error.problem}", hint) from None
    for description, value in reading.properties.items():
        saved_value = saved_reading.properties.get(description)
        if saved_value != value:
            raise InputError(
                f"{problem}: the {description} would be {saved_value!r}, not {value!r}.", hint
            )
    return text
