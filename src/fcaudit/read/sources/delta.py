"""The scan of a Delta table, as a fixed list of Parquet files and their deleted rows.

`polars.scan_delta` ignores the deletion vectors of a table whose path needs percent-encoding, and
loads the log again in each worker.
"""

import json
import os
from collections.abc import Mapping
from functools import partial
from urllib.parse import quote, unquote

import polars as pl
lazy from deltalake import DeltaTable

from fcaudit.base.errors import InputError, format_quoted_names
from fcaudit.base.paths import convert_file_url
from fcaudit.base.urls import parse_url_scheme
from fcaudit.engine import map_values

MAX_READER_VERSION = 3
COLUMN_MAPPING_READER_VERSION = 2
SUPPORTED_READER_FEATURES = frozenset(
    {
        "columnMapping",  # Only with the mode "none".
        "deletionVectors",
        "timestampNtz",
        "typeWidening",
        "typeWidening-preview",
        "v2Checkpoint",
        "vacuumProtocolCheck",
        "variantType",
        "variantType-preview",
    }
)
# Polars cannot widen a date to a timestamp, or a number to a decimal of another scale.
SUPPORTED_WIDENED_TYPES = ("short", "integer", "long", "double")
# The NUL prevents a collision with the table's column names.
PATH_COLUMN = "\0file"
ROW_INDEX_COLUMN = "\0row"
EXPORT_HINT = "Export the table as Parquet."


def scan_delta_table(directory: str, options: dict[str, str] | None) -> tuple[str, pl.LazyFrame]:
    """Return a description of the latest version at `directory`, and a scan of that version.

    `options` are the storage options, or None for a local table. Raises InputError if the table
    needs an unsupported reader feature.
    """
    table_uri = os.path.abspath(directory) if options is None else quote(directory, safe=":/=")
    table = DeltaTable(table_uri, storage_options=options)
    _validate_protocol(table, directory)
    _validate_type_changes(table, directory)
    description = f"version {table.version()}"
    schema = pl.Schema(table.schema())
    if not table.file_uris():
        return description, pl.LazyFrame(schema=schema)
    files = pl.DataFrame(table.get_add_actions())
    paths = [_resolve_log_path(table.table_uri, path) for path in files["path"]]
    deleted_rows = _read_deleted_rows(table, files, directory)
    if not deleted_rows.keys() <= set(paths):
        raise InputError(f"{directory} has a deletion vector for an unknown file.", EXPORT_HINT)

    partition_names = table.metadata().partition_columns
    file_schema = {name: dtype for name, dtype in schema.items() if name not in partition_names}
    frame = _scan_live_rows(paths, deleted_rows, file_schema, options)
    # The log has the partition values. The directories need not be named after them.
    frame = frame.with_columns(
        map_values(
            pl.col(PATH_COLUMN),
            pl.Series(paths),
            files["partition"].struct.field(name).cast(schema[name]),
        ).alias(name)
        for name in partition_names
    )
    return description, frame.select(pl.selectors.by_name(schema.names()))


def _validate_protocol(table: DeltaTable, directory: str) -> None:
    protocol = table.protocol()
    features = set(protocol.reader_features or ())
    unsupported = sorted(features - SUPPORTED_READER_FEATURES)
    if protocol.min_reader_version > MAX_READER_VERSION:
        unsupported.append(f"reader version {protocol.min_reader_version}")
    if unsupported:
        raise InputError(
            f"{directory} needs the unsupported Delta features {format_quoted_names(unsupported)}.",
            EXPORT_HINT,
        )
    allows_mapping = (
        protocol.min_reader_version == COLUMN_MAPPING_READER_VERSION or "columnMapping" in features
    )
    mapping_mode = table.metadata().configuration.get("delta.columnMapping.mode", "none")
    if allows_mapping and mapping_mode.lower() != "none":
        raise InputError(
            f"{directory} uses Delta column mapping, which is unsupported.", EXPORT_HINT
        )


def _validate_type_changes(table: DeltaTable, directory: str) -> None:
    for field in json.loads(table.schema().to_json())["fields"]:
        is_widened = "delta.typeChanges" in field["metadata"]
        if is_widened and field["type"] not in SUPPORTED_WIDENED_TYPES:
            raise InputError(
                f"{directory}, column '{field['name']}' was widened to {field['type']}, "
                "which is an unsupported type change.",
                EXPORT_HINT,
            )


def _resolve_log_path(table_uri: str, log_path: str) -> str:
    """Return the decoded path or URL of `log_path`, a URI that may be relative to `table_uri`."""
    if not (parse_url_scheme(log_path) or log_path.startswith("/")):
        log_path = f"{table_uri.rstrip('/')}/{log_path}"
    return convert_file_url(unquote(log_path))


def _read_deleted_rows(
    table: DeltaTable, files: pl.DataFrame, directory: str
) -> dict[str, pl.Series]:
    """Return the indices of the deleted rows, by the path of each of `files` that has any."""
    features = table.protocol().reader_features or []
    if "deletionVectors" not in features:
        return {}
    if not files["deletion_vector"].struct.field("storageType").count():
        return {}
    if any(feature.startswith("typeWidening") for feature in features):
        raise InputError(
            f"{directory} has deletion vectors, which deltalake cannot read in a table with "
            "type widening.",
            "Run REORG TABLE with APPLY (PURGE), or export the table as Parquet.",
        )
    vectors = pl.DataFrame(table.deletion_vectors())
    return {
        _resolve_log_path(table.table_uri, uri): is_kept.not_().arg_true()
        for uri, is_kept in zip(vectors["filepath"], vectors["selection_vector"], strict=True)
    }


def _scan_live_rows(
    paths: list[str],
    deleted_rows: Mapping[str, pl.Series],
    schema: Mapping[str, pl.DataType],
    options: dict[str, str] | None,
) -> pl.LazyFrame:
    """Return the rows of `paths` without `deleted_rows`, with `schema` and PATH_COLUMN."""
    # A file has the columns and types that the table had when the file was written.
    scan = partial(
        pl.scan_parquet,
        schema=schema,
        glob=False,
        hive_partitioning=False,
        include_file_paths=PATH_COLUMN,
        missing_columns="insert",
        extra_columns="ignore",
        cast_options=pl.ScanCastOptions(
            integer_cast=["upcast", "allow-float"],
            float_cast=["upcast", "downcast"],
            datetime_cast=[
                "nanosecond-downcast",
                "millisecond-upcast",
                "convert-timezone",
            ],
            missing_struct_fields="insert",
            extra_struct_fields="ignore",
            categorical_to_string="allow",
        ),
        storage_options=options,
        credential_provider=None,
    )
    frames = [
        scan(path, row_index_name=ROW_INDEX_COLUMN)
        .filter(~pl.col(ROW_INDEX_COLUMN).is_in(indices.implode()))
        .drop(ROW_INDEX_COLUMN)
        for path, indices in deleted_rows.items()
    ]
    if complete_paths := [path for path in paths if path not in deleted_rows]:
        frames.append(scan(complete_paths))
    return pl.concat(frames)
