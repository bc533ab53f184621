"""Loading of the columns that a planned table uses, and of its dimensions' distinct values."""

from dataclasses import dataclass

import polars as pl

from fcaudit.base import names
from fcaudit.base.dataclass_conversion import convert_dataclass
from fcaudit.base.errors import InputError, format_quoted_names
from fcaudit.engine import PartitionedFrame, map_values
from fcaudit.read.parse import vocabulary
from fcaudit.read.parse.date_parts import DATE_PART_SEPARATOR
from fcaudit.read.parse.labels import cast_to_text
from fcaudit.read.schema.period_columns import PERIOD
from fcaudit.read.schema.roles import ColumnRoles
from fcaudit.read.schema.table import ARGUMENT_COLUMN, PlannedTable
from fcaudit.read.sources.source import LoadRequest
from fcaudit.read.sources.source_table import get_source_stem
from fcaudit.report.results import Input
from fcaudit.settings.requested_columns import get_measure_options
lazy from fcaudit.read.normalize.unpivot import collect_distinct_header_labels, unpivot_columns


@dataclass(frozen=True)
class LoadedTable(PlannedTable):
    """A planned table with the rows of all its sources."""

    frame: PartitionedFrame  # Its columns have their internal names. The period is in PERIOD.
    distinct_values: dict[str, pl.Series]  # For each column that is not a measure.
    inputs: list[Input]

    def map_distinct_values(self, column: str, values: pl.Series) -> pl.Expr:
        """Return `column` mapped to `values`, which is aligned with `distinct_values[column]`.

        If null is one of the distinct values, it is mapped too.
        """
        distinct = self.distinct_values[column]
        is_present = distinct.is_not_null()
        mapped = map_values(pl.col(column), distinct.filter(is_present), values.filter(is_present))
        null_replacement = values.filter(~is_present)
        return mapped.fill_null(null_replacement[0]) if null_replacement.count() else mapped


def load_table(table: PlannedTable) -> LoadedTable:
    """Return `table` with the rows of its sources concatenated, and wide columns unpivoted.

    Raises InputError if a used column has a duplicate name, or if a source has no used column.
    """
    _validate_used_columns(table)
    frames, file_row_counts = [], []
    for source_index in range(len(table.sources)):
        frame, row_counts = _load_source(table, source_index)
        frames.append(frame)
        file_row_counts += row_counts
    frames = [_add_model_column(frame, table.roles) for frame in frames]
    period_source_columns = [column.internal_name for column in table.roles.period_source_columns]
    wide_columns = table.roles.wide_columns
    if wide_columns:
        frames = [_add_period_column(frame, period_source_columns) for frame in frames]
        distinct_values = _list_dimension_values(table, _concat_by_name(frames))
        distinct_values |= collect_distinct_header_labels(frames, wide_columns)
        frame = _concat_by_name([unpivot_columns(frame, wide_columns) for frame in frames])
    else:
        frame = _add_period_column(_concat_by_name(frames), period_source_columns)
        distinct_values = _list_dimension_values(table, frame)
    inputs = table.describe_inputs(file_row_counts)
    return convert_dataclass(
        table, LoadedTable, frame=frame, distinct_values=distinct_values, inputs=inputs
    )


def _validate_used_columns(table: PlannedTable) -> None:
    if duplicate_names := [column.name for column in table.used_columns if column.is_duplicated]:
        raise InputError(
            f"{table.name} has more than one column named {format_quoted_names(duplicate_names)}.",
            "Give each its own name.",
        )
    if not table.used_columns:
        raise InputError(
            f"{table.name} has no column that fcaudit can use.", "See `fcaudit inspect`."
        )


def _add_period_column(frame: PartitionedFrame, part_columns: list[str]) -> PartitionedFrame:
    """Add PERIOD: the only one of `part_columns`, or all of them concatenated as text."""
    if not part_columns:
        return frame
    if len(part_columns) == 1:
        return frame.with_columns(pl.col(part_columns[0]).alias(PERIOD))
    parts = [cast_to_text(pl.col(name), frame.schema[name]).fill_null("") for name in part_columns]
    period = pl.concat_str(parts, separator=DATE_PART_SEPARATOR)
    return frame.with_columns(period.alias(PERIOD)).materialize()


def _add_model_column(frame: PartitionedFrame, roles: ColumnRoles) -> PartitionedFrame:
    """Add the labels of a model that several columns name, such as "ridge (weekly)"."""
    if not roles.model or not roles.model_parts:
        return frame
    schema = frame.schema
    part_names = [column.internal_name for column in roles.model_parts]
    first, *others = (
        cast_to_text(pl.col(name), schema[name]) if name in schema else pl.lit(None, pl.String)
        for name in part_names
    )
    details = pl.concat_str(others, separator=", ", ignore_nulls=True)
    label = pl.format("{} ({})", first.fill_null(""), details)
    label = pl.when(details != "").then(label).otherwise(first)
    return frame.with_columns(label.alias(roles.model.internal_name)).materialize()


def _load_source(table: PlannedTable, source_index: int) -> tuple[PartitionedFrame, list[int]]:
    """Return the rows of one source under internal column names, and each file's row count."""
    source = table.sources[source_index]
    dimension_names = {column.internal_name for column in table.roles.dimensions}
    stored_names = {}  # From the internal name to the name in the source.
    partition_columns = []  # Their values are in the file paths.
    for column in table.used_columns:
        if source_index not in column.source_columns:
            continue
        if stored_name := column.source_columns[source_index]:
            stored_names[column.internal_name] = stored_name
        else:
            partition_columns.append(column)
    if not stored_names:
        raise InputError(
            f"{source.name} has none of the columns of the other files.", "Leave it out."
        )
    dimensions = [stored for name, stored in stored_names.items() if name in dimension_names]
    measures = [stored for name, stored in stored_names.items() if name not in dimension_names]
    is_metric_row = _build_metric_row_predicate(table, source_index)
    request = LoadRequest(dimensions, measures, table.settings.decimal, is_metric_row)
    frame = source.load_columns(request, table.executor)
    row_counts = source.count_rows_per_file(frame)

    columns = {name: pl.col(stored) for name, stored in stored_names.items()}
    partition_keys = {names.normalize_name(key): key for key in source.files[0].partition}
    for column in partition_columns:
        key = partition_keys[names.normalize_name(column.name)]
        value = source.build_per_file_column([file.partition[key] for file in source.files])
        is_dimension = column.internal_name in dimension_names
        columns[column.internal_name] = value if is_dimension else value.cast(pl.Float64)
    if table.has_model_per_file:
        columns[ARGUMENT_COLUMN] = source.build_per_file_column(
            [get_source_stem(file.argument) for file in source.files]
        )
    frame = frame.with_row_count(sum(row_counts)).select(**columns)
    if table.roles.wide_columns:
        frame = frame.materialize()
    return frame, row_counts


def _build_metric_row_predicate(table: PlannedTable, source_index: int) -> pl.Expr | None:
    """Return a predicate for key figures such as Accuracy, which are not scored and may be 50%."""
    model, settings = table.roles.model, table.settings
    stored_name = model.source_columns.get(source_index) if model else None
    if model is None or stored_name is None or table.measures.actual:
        return None
    requested_names = [
        settings.actual or "",
        *settings.forecast,
        *get_measure_options(settings).values(),
    ]
    metric_labels = [
        label
        for label in model.distinct_values
        if vocabulary.is_metric_name(label) and not names.match_name(label, requested_names)
    ]
    if not metric_labels:
        return None
    return pl.col(stored_name).cast(pl.String).is_in(metric_labels).fill_null(False)


def _list_dimension_values(table: PlannedTable, frame: PartitionedFrame) -> dict[str, pl.Series]:
    roles, schema = table.roles, frame.schema
    dimensions = [column.internal_name for column in roles.dimensions if column not in roles.date]
    columns = [name for name in (*dimensions, PERIOD, ARGUMENT_COLUMN) if name in schema]
    return frame.list_distinct_values(columns)


def _concat_by_name(frames: list[PartitionedFrame]) -> PartitionedFrame:
    """Concatenate `frames`. A missing column is null, and a column of mixed types becomes text."""
    if len(frames) == 1:
        return frames[0]
    schemas = [frame.schema for frame in frames]
    common_types: dict[str, pl.DataType | type[pl.DataType]] = {}
    for schema in schemas:
        for name, dtype in schema.items():
            common_types[name] = dtype if common_types.get(name, dtype) == dtype else pl.String

    def cast_to_common_type(name: str, schema: pl.Schema) -> pl.Expr:
        if name not in schema:
            return pl.lit(None, common_types[name])
        if schema[name] == common_types[name]:
            return pl.col(name)
        return cast_to_text(pl.col(name), schema[name])

    return PartitionedFrame.concat_frames(
        [
            frame.select(**{name: cast_to_common_type(name, schema) for name in common_types})
            for frame, schema in zip(frames, schemas, strict=True)
        ]
    )
