"""An opened input table: its sources, and its columns with sampled values."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import zip_longest
from typing import Literal

import polars as pl

from fcaudit.base import names
from fcaudit.base.urls import DATABASE_SCHEMES, parse_url_scheme
from fcaudit.engine import Executor
from fcaudit.read.parse import dates, vocabulary
from fcaudit.read.sources.columns import Column, merge_source_columns
from fcaudit.read.sources.files import open_sources
from fcaudit.read.sources.source import LoadRequest, Source, SourceFile
from fcaudit.report.results import Input
from fcaudit.settings.options import TableInput
from fcaudit.settings.requested_columns import get_requested_key_names, list_grain_columns
from fcaudit.settings.settings import Settings

TablePurpose = Literal["forecasts", "actuals", "history", "attributes"]


def get_source_stem(argument: str) -> str:
    """Return the file name without extensions, or the database table, that `argument` refers to.

    Returns "forecast" for a source without a name, such as stdin or a data frame.
    """
    is_database_url = parse_url_scheme(argument) in DATABASE_SCHEMES
    if is_database_url or re.search(r"\.(duck)?db#|\.sqlite3?#", argument):
        return argument.rpartition("#")[2] if "#" in argument else "forecast"
    if argument.startswith("<") or argument == "stdin":
        return "forecast"
    name = os.path.basename(os.path.abspath(argument))
    if name.lower().endswith((".gz", ".zst")):
        name = os.path.splitext(name)[0]
    return os.path.splitext(name)[0]


@dataclass(frozen=True)
class SourceTable:
    """One logical input table: the concatenation of `sources`, before roles are assigned."""

    sources: list[Source]
    columns: list[Column]
    purpose: TablePurpose
    settings: Settings
    executor: Executor
    needs_actuals: bool = field(default=True, kw_only=True)

    @cached_property
    def arguments(self) -> list[str]:
        """The distinct input arguments, in the order in which they were given."""
        files = sorted((file for _, file in self.files), key=lambda file: file.input_index)
        return list(dict.fromkeys(file.argument for file in files))

    @cached_property
    def files(self) -> list[tuple[int, SourceFile]]:
        """Every file, as a (source index, file) pair."""
        return [(index, file) for index, source in enumerate(self.sources) for file in source.files]

    def build_date_context(
        self, location: str, column_name: str, field_order: str | None = None
    ) -> dates.DateParseContext:
        """Return the context for parsing the dates in `column_name`, with errors at `location`.

        `field_order` is the order of day and month, if it is known.
        """
        base_years = frozenset(file.serial_base_year for _, file in self.files)
        return dates.DateParseContext(location, column_name, self.settings, field_order, base_years)

    @property
    def name(self) -> str:
        """The table's name in messages: its first argument, and a count of the others."""
        first_argument, *other_arguments = self.arguments
        if not other_arguments:
            return first_argument
        return f"{first_argument} (and {len(other_arguments):,} more)"

    @property
    def is_inferred(self) -> bool:
        """Whether a column that no option names may get a role."""
        return self.settings.inference == "on" or self.purpose != "forecasts"

    @property
    def has_inferred_ids(self) -> bool:
        """Whether ids are inferred. A saved reading lists only those of the forecasts."""
        if self.settings.inference == "off":
            return self.purpose != "forecasts"
        return not self.settings.id

    @cached_property
    def column_indices(self) -> dict[Column, int]:
        """The index of each column in the header."""
        return {column: index for index, column in enumerate(self.columns)}

    @cached_property
    def grain_names(self) -> set[str]:
        """The normalized names that a grain uses."""
        header = [column.name for column in self.columns]
        return set(map(names.normalize_name, list_grain_columns(self.settings, header))) - {""}

    @cached_property
    def grouping_names(self) -> set[str]:
        """The normalized names by which options group rows."""
        requested_names = [*self.settings.slice_names, *self.settings.dimension_options.values()]
        return self.grain_names | set(map(names.normalize_name, requested_names))

    @cached_property
    def requested_key_names(self) -> set[str]:
        """The normalized names by which options group or filter rows."""
        return get_requested_key_names(self.settings, [column.name for column in self.columns])

    def describe_inputs(self, row_counts: Sequence[int] = ()) -> list[Input]:
        """Return one Input per argument. `row_counts` has one count per file, once loaded."""
        files_by_argument: dict[str, list[SourceFile]] = {name: [] for name in self.arguments}
        row_counts_by_argument = Counter[str]()
        for file, row_count in zip_longest((file for _, file in self.files), row_counts):
            files_by_argument[file.argument].append(file)
            row_counts_by_argument[file.argument] += row_count or 0
        inputs = []
        for argument, files in files_by_argument.items():
            notes = list(dict.fromkeys(note for file in files for note in file.notes))
            if len(files) > 1:
                notes.insert(0, f"{len(files):,} files")
            row_count = row_counts_by_argument[argument]
            inputs.append(Input(path=argument, rows=row_count, role=self.purpose, notes=notes))
        return inputs


def open_table(
    inputs: Sequence[TableInput], purpose: TablePurpose, settings: Settings, executor: Executor
) -> SourceTable:
    """Open `inputs` as one table for `purpose`, and sample its columns with `executor`.

    In the returned table's `settings`, a constant --origin or --lag is replaced by a column name.
    """
    sources = open_sources(inputs, settings, executor, is_main_input=purpose == "forecasts")
    if purpose == "forecasts":
        settings = _add_constant_columns(sources, settings)
    return SourceTable(
        sources=sources,
        columns=merge_source_columns(sources, executor),
        purpose=purpose,
        settings=settings,
        executor=executor,
    )


def _add_constant_columns(sources: list[Source], settings: Settings) -> Settings:
    """Add a partition key for each per-file constant that an option or a directory name gives.

    Returns `settings` with a constant origin or lag replaced by the name of its partition key.
    """
    header = [name for source in sources for name in (*source.header, *source.files[0].partition)]
    files = [file for source in sources for file in source.files]
    for role in ("origin", "lag"):
        value = getattr(settings, role)
        if value and not names.match_name(value, header) and _is_integer_or_date(value):
            column_name = f"{role} as given"
            for file in files:
                file.partition[column_name] = value
            settings = replace(settings, **{role: column_name})  # type: ignore[arg-type]
    has_model_column = any(
        names.normalize_name(name) in vocabulary.MODEL_COLUMN_NAMES for name in header
    )
    if settings.model == "file" and not names.match_name("file", header):
        for file in files:
            file.partition["file"] = get_source_stem(file.name)
    elif not has_model_column and all(map(_parse_hub_model_id, files)):
        for file in files:
            file.partition["model_id"] = _parse_hub_model_id(file)
    return settings


def _parse_hub_model_id(file: SourceFile) -> str | None:
    """Return "team-model" for a forecast hub path like team-model/2026-01-10-team-model.csv."""
    directory = os.path.basename(os.path.dirname(file.name))
    if directory and re.fullmatch(rf"[\w-]+-{re.escape(directory)}", get_source_stem(file.name)):
        return directory
    return None


def _is_integer_or_date(value: str) -> bool:
    return bool(re.fullmatch(r"-?\d+", value) or dates.is_date_like(pl.Series([value]))[0])


def read_entire_table(table: SourceTable) -> tuple[list[Column], pl.DataFrame]:
    """Return the named columns of a small `table`, and its unparsed rows by internal name."""
    columns = [column for column in table.columns if column.value_type != "other" and column.name]
    frames = []
    for source_index, source in enumerate(table.sources):
        source_names = {
            column.internal_name: source_name
            for column in columns
            if (source_name := column.source_columns.get(source_index))
        }
        frame = source.load_columns(LoadRequest(list(source_names.values())), table.executor)
        frame = frame.select(**{alias: pl.col(name) for alias, name in source_names.items()})
        frames.append(frame.collect().with_columns(pl.selectors.categorical().cast(pl.String)))
    return columns, pl.concat(frames, how="diagonal_relaxed")
