"""Delta and Iceberg tables. Their directories keep obsolete files, so the log must be read."""

import os
import re
from collections.abc import Iterable, Sequence

import polars as pl
lazy from pyiceberg.table import StaticTable

from fcaudit.base.errors import InputError
from fcaudit.base.paths import convert_file_url
from fcaudit.base.urls import is_object_store_url
from fcaudit.read.sources import columnar
from fcaudit.read.sources.directories import list_data_files
from fcaudit.read.sources.source import Source, SourceFile, build_read_error
lazy from fcaudit.base import extras, object_store
lazy from fcaudit.read.sources.delta import scan_delta_table

ICEBERG_METADATA_SUFFIX = ".metadata.json"
ICEBERG_METADATA_SUFFIXES = (ICEBERG_METADATA_SUFFIX, f"{ICEBERG_METADATA_SUFFIX}.gz")
# Group 1 is the table's directory.
LOG_PATH_PATTERN = re.compile(r"(.*?)/(?:_delta_log/|metadata/[^/]*\.metadata\.json(?:\.gz)?$)")
ICEBERG_OPTION_NAMES = {
    "aws_access_key_id": "s3.access-key-id",
    "aws_secret_access_key": "s3.secret-access-key",
    "aws_session_token": "s3.session-token",
    "aws_region": "s3.region",
    "aws_endpoint_url": "s3.endpoint",
}


def _iter_entries(directory: str) -> Iterable[str]:
    """Return the names in a local `directory`, or the keys under a URL."""
    if is_object_store_url(directory):
        return object_store.iter_object_keys(directory)
    return os.listdir(directory) if os.path.isdir(directory) else []


def _detect_lake_format(directory: str) -> str | None:
    if any(_iter_entries(f"{directory}/_delta_log")):
        return "Delta"
    metadata_names = _iter_entries(f"{directory}/metadata")
    if any(name.endswith(ICEBERG_METADATA_SUFFIXES) for name in metadata_names):
        return "Iceberg"
    return None


def validate_no_lake_files(argument: str, paths: Sequence[str]) -> None:
    """Raise InputError if `argument`, whose files are `paths`, is in a lake table or has one."""
    for directory in sorted(_list_candidate_directories(argument, paths)):
        if lake_format := _detect_lake_format(directory):
            raise InputError(
                f"{directory} is a {lake_format} table, whose directory also holds files that are "
                "no longer part of it.",
                "Name the table's root directory, and choose rows with --where.",
            )


def _list_candidate_directories(argument: str, paths: Sequence[str]) -> set[str]:
    """Return the directories that could be the root of a lake table that contains `paths`."""
    if not is_object_store_url(argument):
        parents = {os.path.dirname(os.path.abspath(path)) for path in paths}
        return {
            parent.rsplit(os.sep, depth)[0]
            for parent in parents
            for depth in range(parent.count(os.sep))
        }
    # Each candidate costs requests, and a table's files are under `data` or under its partitions.
    segments = argument.rstrip("/").split("/")
    directories = {
        "/".join(segments[:index])
        for index in range(3, len(segments))
        if segments[index] == "data" or "=" in segments[index]
    }
    return directories | {match[1] for match in map(LOG_PATH_PATTERN.match, paths) if match}


def open_lake_table(argument: str, objects: Sequence[object_store.ObjectMetadata]) -> Source | None:
    """Return the source for `argument` if it is a lake table, and otherwise None.

    `objects` is the listing of `argument` if it is a URL. The source is pinned to the latest
    version at the time of the call.
    """
    location = argument.rstrip("/")
    if os.path.isdir(argument) or any(metadata.url != argument for metadata in objects):
        lake_format = _detect_lake_format(location)
    else:
        lake_format = "Iceberg" if argument.endswith(ICEBERG_METADATA_SUFFIXES) else None
    if lake_format is None:
        return None
    extras.require_extra(lake_format.lower(), f"{argument}, which is in the {lake_format} format,")
    local_paths = filter(os.path.isfile, list_data_files(argument))
    size_bytes = sum(metadata.size_bytes for metadata in objects)
    size_bytes += sum(map(os.path.getsize, local_paths))
    scan_table = scan_delta_table if lake_format == "Delta" else _scan_iceberg_table
    try:
        version, frame = scan_table(location, _get_storage_options(location))
        file = SourceFile(
            name=argument,
            path="",
            argument=argument,
            notes=[f"{lake_format} {version}"],
            remote_size_bytes=size_bytes,
        )
        return columnar.create_frame_source(file, frame)
    except InputError:
        raise
    except Exception as error:  # Neither library has a common base class for its errors.
        hint = "If the table is whole, it may use an unsupported feature: export it."
        raise InputError(build_read_error(argument, error).problem, hint) from None


def _get_storage_options(location: str) -> dict[str, str] | None:
    if not is_object_store_url(location):
        return None
    return object_store.get_storage_options(location) | object_store.get_timeout_options()


def _scan_iceberg_table(
    location: str, storage_options: dict[str, str] | None
) -> tuple[str, pl.LazyFrame]:
    """Return a description and a scan of the snapshot at a directory or a metadata file."""
    if location.startswith("az://"):
        raise InputError(
            f"{location} is an Iceberg table in Azure, and PyIceberg cannot read az:// URLs.",
            "Export the table as Parquet or Delta.",
        )
    options = {
        ICEBERG_OPTION_NAMES.get(name, name): value
        for name, value in (storage_options or {}).items()
    }
    is_directory = not location.endswith(ICEBERG_METADATA_SUFFIXES)
    is_local = not is_object_store_url(location)
    metadata_path = _find_latest_metadata(location) if is_directory else location
    if metadata_path.endswith(".gz"):
        raise InputError(
            f"PyIceberg cannot read {metadata_path}, because its name ends in .gz.",
            "Decompress a copy of that file into the same directory, without the suffix .gz.",
        )
    table = StaticTable.from_metadata(
        os.path.abspath(metadata_path) if is_local else metadata_path, options
    )
    table_root = convert_file_url(table.location())
    if is_directory and is_local and os.path.realpath(table_root) != os.path.realpath(location):
        raise InputError(
            f"{location} is a copy of an Iceberg table, and its log names the files in "
            f"{table_root}.",
            "Name the table where it was written.",
        )
    frame = pl.scan_iceberg(table, storage_options=options or None)
    return f"snapshot {table.metadata.current_snapshot_id}", frame


def _find_latest_metadata(directory: str) -> str:
    """Return the metadata file with the highest version, named v3.* or 00003-* by its writer."""
    metadata_directory = f"{directory}/metadata"
    if is_object_store_url(metadata_directory):
        paths = [metadata.url for metadata in object_store.list_objects(metadata_directory)]
    else:
        paths = os.listdir(metadata_directory)
    names = {os.path.basename(path) for path in paths}
    names_by_version: dict[int, list[str]] = {}
    for name in names:
        has_decompressed_copy = name.endswith(".gz") and name.removesuffix(".gz") in names
        if name.endswith(ICEBERG_METADATA_SUFFIXES) and not has_decompressed_copy:
            match = re.match(r"v?(\d+)", name)
            version = int(match[1]) if match else 0
            names_by_version.setdefault(version, []).append(name)
    latest_names = names_by_version[max(names_by_version)]
    if len(latest_names) > 1 or len(names_by_version.get(0, ())) > 1:
        raise InputError(
            f"{directory} has several histories, and only its catalog knows which is current.",
            f"Name the current {ICEBERG_METADATA_SUFFIX} file in {metadata_directory}.",
        )
    return f"{metadata_directory}/{latest_names[0]}"
