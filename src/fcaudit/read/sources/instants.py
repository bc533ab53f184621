"""Timestamps that are stored as UTC instants, without the time zone of their dates."""

import io
import os
from functools import cache
lazy import zoneinfo

import polars as pl
lazy import pyarrow.parquet as pq

from fcaudit.read.sources.source import SourceFile
lazy from fcaudit.base import object_store

UTC_NAMES = ("UTC", "Etc/UTC", "+00:00")
# A Parquet file ends with the length of its footer, and a signature. Each has 4 bytes.
PARQUET_TRAILER_BYTES = 8


def list_instant_columns(schema: pl.Schema, parquet_file: SourceFile | None = None) -> list[str]:
    """Return the UTC columns of `schema`, and the INT96 columns of `parquet_file`, if given."""
    datetimes = {name: dtype for name, dtype in schema.items() if isinstance(dtype, pl.Datetime)}
    names = [name for name, dtype in datetimes.items() if dtype.time_zone in UTC_NAMES]
    # Polars reads INT96 as nanoseconds without a time zone.
    candidates = [name for name, dtype in datetimes.items() if dtype == pl.Datetime("ns", None)]
    if candidates and parquet_file:
        int96_names = _list_int96_columns(parquet_file)
        names += [name for name in candidates if name in int96_names]
    return names


def _list_int96_columns(file: SourceFile) -> list[str]:
    if file.remote_size_bytes:
        trailer = object_store.read_object_tail(file.path, file.size_bytes, PARQUET_TRAILER_BYTES)
        footer_bytes = int.from_bytes(trailer[:4], "little") + PARQUET_TRAILER_BYTES
        footer = object_store.read_object_tail(file.path, file.size_bytes, footer_bytes)
        metadata = pq.read_metadata(io.BytesIO(footer))
    elif "ARROW:schema" in pl.read_parquet_metadata(file.path):
        return []  # The writer recorded that the column has no zone. This avoids importing PyArrow.
    else:
        metadata = pq.read_metadata(file.path)
    if b"ARROW:schema" in (metadata.metadata or {}):
        return []
    return [column.path for column in metadata.schema if column.physical_type == "INT96"]


def localize_instants(frame: pl.LazyFrame, names: list[str]) -> pl.LazyFrame:
    """Return `frame` with the columns `names` in the time zone of the variable TZ, or in UTC."""
    if not names:
        return frame
    instants = pl.selectors.by_name(names).dt.replace_time_zone("UTC")
    time_zone = _resolve_time_zone(os.environ.get("TZ", "").removeprefix(":"))
    return frame.with_columns(instants.dt.convert_time_zone(time_zone))


@cache
def _resolve_time_zone(name: str) -> str:
    return name if name and name in zoneinfo.available_timezones() else "UTC"
