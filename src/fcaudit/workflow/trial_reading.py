"""One trial read of the inputs, and what it shows about the plausibility of its options."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import polars as pl

from fcaudit.base import names
from fcaudit.base.errors import InputError, OptionChoice
from fcaudit.base.urls import parse_url_scheme
from fcaudit.data.columns import ACTUAL
from fcaudit.data.tables import ValidatedTable
from fcaudit.read.normalize.description import validate_required_measures
from fcaudit.read.normalize.layout import plan_layout
from fcaudit.read.pipeline import build_dataset, load_with_layout, open_forecasts, plan_tables
from fcaudit.read.schema.profile import TableProfile
from fcaudit.read.schema.proposal import RoleProposer
from fcaudit.read.sources.inputs import STDIN_PATH, list_input_paths
from fcaudit.read.sources.memory_estimate import can_exceed_memory
from fcaudit.scoring.selection.row_selection import build_overall_selection
from fcaudit.settings.options import TableInput
from fcaudit.settings.requested_columns import get_measure_options
from fcaudit.settings.settings import Settings
from fcaudit.workflow.execution import open_executor
from fcaudit.workflow.value_pairs import list_value_pairs

# Inputs that need more memory than this when loaded are verified by schema inference only.
MAX_FULL_READ_BYTES = 50_000_000


@dataclass(frozen=True)
class TrialReading:
    """What a trial read. It has no errors and no share unless all rows were read."""

    value_names: tuple[str | None, ...] = ()  # The actual, the value columns and the models.
    # By model, Σ|error| / Σ|actual|. It is empty unless each model has its own column.
    errors: dict[str, float] = field(default_factory=dict)
    scored_share: float = 1.0  # The scored rows, as a fraction of those that were read.


def has_stream_input(sources: Sequence[TableInput], settings: Settings) -> bool:
    """Return whether `sources` or `settings` name standard input, a pipe or a device."""
    for path in _list_table_arguments(sources, settings):
        if path in ("-", STDIN_PATH):
            return True
        if os.path.exists(path) and not os.path.isfile(path) and not os.path.isdir(path):
            return True
    return False


def _list_table_arguments(sources: Sequence[TableInput], settings: Settings) -> list[str]:
    tables = [*sources, *settings.actuals_from, *settings.history]
    tables += [*settings.attributes, settings.calendar]
    return [str(os.fspath(table)) for table in tables if isinstance(table, str | os.PathLike)]


def is_input_large(sources: Sequence[TableInput], settings: Settings) -> bool:
    """A URL counts as large, because its size is unknown and each trial transfers it again."""
    if any(map(parse_url_scheme, _list_table_arguments(sources, settings))):
        return True
    return can_exceed_memory(list_input_paths(sources, settings), MAX_FULL_READ_BYTES)


def read_value_pairs(
    command: str, sources: Sequence[TableInput], options: Mapping[str, Any], is_large: bool
) -> list[OptionChoice]:
    """Return the likeliest pairs of an actual and its forecasts that `options` leave open.

    Only the first rows of `sources` are compared if `is_large`.
    """
    settings = replace(Settings.from_options(command, options), cluster=None)
    if settings.forecast or settings.actuals_from or command == "screen":
        return []
    option_names = list(get_measure_options(settings).values())
    with open_executor(sources, settings, None) as executor:
        try:
            table = open_forecasts(sources, settings, executor, needs_actuals=True)
            roles, _, _ = RoleProposer(table, []).propose_roles()
            columns = [c for c in roles.measures if not names.match_name(c.name, option_names)]
            values = TableProfile(table).get_numbers(columns, is_sample=is_large) if columns else {}
        except InputError:  # The trials of the error's own choices report it.
            return []
    actual_name = names.match_name(settings.actual or "", list(values))
    if settings.actual and not actual_name:  # It is a label of the model column.
        return []
    return list_value_pairs(values, actual_name)


def read_sources(
    command: str, sources: Sequence[TableInput], options: Mapping[str, Any], is_large: bool
) -> TrialReading:
    """Read `sources`, or only infer their schema if `is_large`. Raises InputError on failure."""
    settings = Settings.from_options(command, options)
    needs_actuals = command != "screen"
    if not is_large:
        settings = replace(settings, cluster=None)
    with open_executor(sources, settings, None) as executor:
        tables = plan_tables(
            open_forecasts(sources, settings, executor, needs_actuals=needs_actuals)
        )
        if is_large:
            for table in tables:
                if not table.is_long_format:
                    validate_required_measures(table, plan_layout(table))
            if tables[0].is_long_format or tables[0].roles.wide_columns or settings.actuals_from:
                return TrialReading()
            return TrialReading((tables[0].measures.actual, *sorted(tables[0].measures.used_names)))
        dataset = build_dataset([load_with_layout(table) for table in tables])
        errors, scored_share = {}, 1.0
        if needs_actuals:
            selection = build_overall_selection(dataset.rows, settings)
            selection.validate_not_empty()
            scored_share = selection.row_counts.scored / selection.row_counts.read
            errors = {} if tables[0].is_long_format else _compute_errors(dataset.rows)
    value_names = sorted({*tables[0].measures.used_names, *dataset.columns.models})
    return TrialReading((dataset.columns.actual, *value_names), errors, scored_share)


def _compute_errors(rows: ValidatedTable) -> dict[str, float]:
    """Return Σ|error| / Σ|actual| for each model of `rows` that has a point forecast."""
    models = {model.name: model.point_column for model in rows.models if model.point_column}
    terms, actual = {}, pl.col(ACTUAL)
    for column in models.values():
        terms[f"{column} error"] = (pl.col(column) - actual).abs()
        terms[f"{column} volume"] = pl.when(pl.col(column).is_not_null()).then(actual.abs())
    if not terms:
        return {}
    sums = rows.frame.select(**terms).summarize([], dict.fromkeys(terms, "sum")).row(0, named=True)
    return {
        name: sums[f"{column} error"] / sums[f"{column} volume"]
        for name, column in models.items()
        if sums[f"{column} volume"]
    }
