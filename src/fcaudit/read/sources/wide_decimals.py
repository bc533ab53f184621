"""Parquet decimals of more than 38 digits, such as BigQuery's BIGNUMERIC, which Polars rejects."""

import polars as pl
lazy import pyarrow as pa
lazy import pyarrow.compute as pc
lazy import pyarrow.parquet as pq

from fcaudit.base.errors import InputError
from fcaudit.engine import Executor
from fcaudit.read.sources.source import SourceFile, build_read_error
lazy from fcaudit.base import object_store

MAX_PRECISION = 38
MAX_SCALE = 18


def has_wide_decimals(schema: pl.Schema) -> bool:
    """Return whether a decimal column of `schema` has more than MAX_PRECISION digits."""
    return any(
        isinstance(dtype, pl.Decimal) and dtype.precision > MAX_PRECISION
        for dtype in schema.values()
    )


def narrow_decimals(file: SourceFile, executor: Executor) -> None:
    """Set `file.path` to a scratch copy whose decimals have at most MAX_PRECISION digits.

    Values are rounded to MAX_SCALE decimal places. Raises InputError if one is too large.
    """
    if file.remote_size_bytes:
        url, file.path, file.remote_size_bytes = file.path, executor.create_scratch_path(), None
        with open(file.path, "wb") as stream:
            object_store.download_object(url, stream)
    copy_path = executor.create_scratch_path()
    try:
        with pq.ParquetFile(file.path) as reader:
            schema = _narrow_table(reader.schema_arrow.empty_table(), file.name).schema
            with pq.ParquetWriter(copy_path, schema) as writer:
                for batch in reader.iter_batches():
                    writer.write_table(_narrow_table(pa.table(batch), file.name))
    except pa.ArrowException as error:
        raise build_read_error(file.name, error) from None
    file.path = copy_path


def _narrow_table(table: pa.Table, file_name: str) -> pa.Table:
    for index, field in enumerate(table.schema):
        if not pa.types.is_decimal256(field.type):
            continue
        scale = min(field.type.scale, MAX_SCALE)
        try:
            values = pc.round(table.column(index), scale).cast(pa.decimal128(MAX_PRECISION, scale))
        except pa.ArrowInvalid:
            raise InputError(
                f"{file_name}, column '{field.name}' has a value with more than "
                f"{MAX_PRECISION - scale} digits before the decimal point.",
                "Export the column as text or as floating-point numbers.",
            ) from None
        table = table.set_column(index, field.name, values)
    return table
