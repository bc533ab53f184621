"""Typed formats: Parquet, Arrow, JSON and in-memory tables."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import date
from functools import partial
from typing import Any

import polars as pl
lazy import pyarrow as pa

from fcaudit.base.errors import InputError
from fcaudit.data.timeline import MICROSECONDS_PER_HOUR, MICROSECONDS_PER_SECOND
from fcaudit.engine import Executor
from fcaudit.read.parse.titles import flatten_header_levels
from fcaudit.read.sources.directories import UTF8_BOM
from fcaudit.read.sources.header import normalize_header
from fcaudit.read.sources.instants import UTC_NAMES, list_instant_columns, localize_instants
from fcaudit.read.sources.source import (
    FILE_PATH_COLUMN,
    GroupingKey,
    Source,
    SourceFile,
    format_positional_name,
)
from fcaudit.read.sources.wide_decimals import has_wide_decimals, narrow_decimals
from fcaudit.settings.parsers import MONTHS, WEEKDAYS

# The NUL prevents a collision with the file's column names.
SCAN_PATH_COLUMN = "\0path"
EPOCH = date(1970, 1, 1)
# The keys of these two are pandas frequency units.
MONTHS_PER_UNIT = {"M": 1, "Q": 3, "Y": 12, "A": 12}
MICROSECONDS_PER_UNIT = {
    "h": MICROSECONDS_PER_HOUR,
    "H": MICROSECONDS_PER_HOUR,
    "min": 60 * MICROSECONDS_PER_SECOND,
    "T": 60 * MICROSECONDS_PER_SECOND,
    "s": MICROSECONDS_PER_SECOND,
    "S": MICROSECONDS_PER_SECOND,
    "ms": 1000,
    "us": 1,
}
# Matches the hexadecimal form of valid UTF-8 without control characters. X is a continuation byte.
HEX_TEXT_PATTERN = (
    "^(?:[2-6].|7[^f]|(?:c[2-9a-f]|d.)X|e0[ab].X|e[1-9abcef]XX|ed[89].X"
    "|f0[9ab].XX|f[123]XXX|f48.XX)*$"
).replace("X", "[89ab].")
JSON_STRING_OR_NAN_PATTERN = re.compile(rb'("(?:[^"\\]|\\.)*")|\bNaN\b')


def _build_header(column_names: Sequence[str]) -> list[str]:
    """Return one normalized name for each of `column_names`."""
    header = normalize_header([_flatten_tuple_name(name) for name in column_names])
    return header + [""] * (len(column_names) - len(header))


def _flatten_tuple_name(name: str) -> str:
    """Flatten the text of a tuple, in which pandas saves the name of a MultiIndex column."""
    if not re.fullmatch(r"\(.+, .+\)", name):
        return name
    levels = [text or number for text, number in re.findall(r"'([^']*)'|(\d[\d.]*)", name)]
    return flatten_header_levels(levels) or name


def open_columnar(
    file: SourceFile, file_format: str, executor: Executor, scanner: Any = None
) -> tuple[GroupingKey, Source]:
    """Return the grouping key and the source of a Parquet or Arrow `file`, scanned by `executor`.

    `scanner` replaces the Polars scan function for `file_format`.
    """
    is_parquet = file_format == "parquet"
    if scanner is None:
        scanner = pl.scan_parquet if is_parquet else pl.scan_ipc
    schema = scanner(file.path, glob=False, hive_partitioning=False).collect_schema()
    has_parquet_footer = file_format in ("parquet", "remote parquet")
    instant_names = list_instant_columns(schema, file if has_parquet_footer else None)
    if instant_names:
        file.is_time_zone_lost = True
    if has_parquet_footer and has_wide_decimals(schema):
        narrow_decimals(file, executor)
        file_format, scanner = "narrowed parquet", pl.scan_parquet
    column_names = schema.names()
    source = Source(
        files=[file],
        header=_build_header(column_names),
        scan_files=partial(
            _scan_files,
            scanner=scanner,
            column_names=column_names,
            instant_names=instant_names,
            executor=executor,
        ),
        is_parquet=is_parquet,
    )
    return (file_format, str(schema), *instant_names), source


def _scan_files(
    files: Sequence[SourceFile],
    scanner: Any,
    column_names: list[str],
    instant_names: list[str],
    executor: Executor,
) -> list[pl.LazyFrame]:
    path_column = SCAN_PATH_COLUMN if len(files) > 1 else None

    def scan_paths(paths: list[str]) -> pl.LazyFrame:
        frame = scanner(paths, glob=False, hive_partitioning=False, include_file_paths=path_column)
        frame = localize_instants(frame, instant_names)
        return _select_by_position(frame, column_names, has_path_column=path_column is not None)

    return executor.plan_file_scan(
        [(file.path, file.size_bytes) for file in files], scan_paths, is_seekable=True
    )


def read_source_eagerly(file: SourceFile, file_format: str) -> Source:
    """Read `file` into memory. `file_format` is "arrow stream", "json" or "json lines".

    Polars cannot scan these formats with a fully known schema.
    """
    with open(file.path, "rb") as stream:
        if file_format == "arrow stream":
            return create_frame_source(file, pl.read_ipc_stream(stream).lazy())
        if stream.read(len(UTF8_BOM)) != UTF8_BOM:
            stream.seek(0)
        data = stream.read()
    if b"NaN" in data:  # Python's json module writes NaN, which is not valid JSON.
        data = JSON_STRING_OR_NAN_PATTERN.sub(lambda match: match[1] or b"null", data)
    read_json = pl.read_json if file_format == "json" else pl.read_ndjson
    return create_frame_source(file, read_json(data, infer_schema_length=None).lazy())


def create_frame_source(file: SourceFile, frame: pl.LazyFrame) -> Source:
    """Return a source that reads `frame` and is described by `file`.

    UTC timestamps are converted to the local time zone, as `open_columnar` does for a file.
    """
    schema = frame.collect_schema()
    column_names = schema.names()
    if instant_names := list_instant_columns(schema):
        file.is_time_zone_lost = True
        frame = localize_instants(frame, instant_names)
    return Source(
        files=[file],
        header=_build_header(column_names),
        scan_files=lambda _: [_select_by_position(frame, column_names)],
    )


def create_in_memory_source(data: Any, name: str) -> Source:
    """Return a source called `name` for `data`, a Polars, pandas or Arrow table.

    Raises InputError for any other type.
    """
    return create_frame_source(SourceFile(name=name, path="", argument=name), _to_lazy_frame(data))


def _to_lazy_frame(data: Any) -> pl.LazyFrame:
    if isinstance(data, pl.DataFrame | pl.LazyFrame):
        return data.lazy()
    if type(data).__name__ == "Series":
        data = data.to_frame("value" if data.name in (None, "") else data.name)
    if type(data).__module__.partition(".")[0] == "pandas" and hasattr(data, "columns"):
        return _convert_pandas_frame(data).lazy()
    if hasattr(data, "__arrow_c_stream__"):
        return pl.DataFrame(data).lazy()
    raise InputError(
        f"Cannot read data of type {type(data).__name__}.",
        "Pass a path, a list of paths, or a Polars, pandas or Arrow table.",
    )


def _convert_pandas_frame(data: Any) -> pl.DataFrame:
    if any(data.index.names) or data.index.dtype.kind not in "iu":
        data = data.reset_index(allow_duplicates=True)
    header = [
        flatten_header_levels([*map(str, name)]) if isinstance(name, tuple) else str(name)
        for name in data.columns
    ]
    if len(set(header)) < len(header):
        raise InputError("The pandas table has two columns of one name.", "Rename one of them.")
    return pl.DataFrame(
        {name: _convert_pandas_column(data.iloc[:, index]) for index, name in enumerate(header)}
    )


def _convert_pandas_column(column: Any) -> pl.Series:
    if str(column.dtype).startswith("period"):
        column = column.dt.start_time
    with suppress(pa.ArrowException, OverflowError):
        array = pa.array(column, from_pandas=True)
        # Arrow converts datetime objects to the UTC offset of the first, which can change a date.
        time_zone = getattr(array.type, "tz", None)
        if column.dtype != object or time_zone is None or time_zone in UTC_NAMES:
            return pl.Series(array)
    # An object column that mixes types or UTC offsets is parsed like a text file's.
    return pl.Series(pa.array(column.astype("string"), from_pandas=True))


def _decode_binary(column: pl.Expr) -> pl.Expr:
    """Return each value as text if it is text, as Impala and Hive store it, or else as hex."""
    hex_text = column.bin.encode("hex")
    text = pl.when(hex_text.str.contains(HEX_TEXT_PATTERN)).then(column).cast(pl.String)
    return text.fill_null(hex_text)


def _convert_to_native_dtype(column: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    """Convert pandas periods to their starts, binary to text, and other extensions to storage."""
    if dtype == pl.Binary:
        return _decode_binary(column)
    if not isinstance(dtype, pl.datatypes.BaseExtension):
        return column
    storage = column.ext.storage()
    if dtype.ext_name() == "arrow.uuid":
        return storage.bin.encode("hex")
    frequency_match = re.search(r'"freq": ?"([^"]*)"', dtype.ext_metadata() or "")
    if dtype.ext_name() == "pandas.period" and frequency_match:
        return _compute_period_start(storage, frequency_match[1])
    return storage


def _compute_period_start(ordinal: pl.Expr, frequency: str) -> pl.Expr:
    """Return the start of the pandas period `ordinal`.

    An ordinal counts units of `frequency` since 1970, ignoring a multiplier as in "15min".
    """
    unit, _, anchor = frequency.lstrip("0123456789").partition("-")
    if unit == "ns":
        return (ordinal // 1000).cast(pl.Datetime("us"))
    if unit in MICROSECONDS_PER_UNIT:
        return (ordinal * MICROSECONDS_PER_UNIT[unit]).cast(pl.Datetime("us"))
    if unit in MONTHS_PER_UNIT:
        months_before_december = 11 - MONTHS.index(MONTHS(anchor or "dec"))
        month_offset = ordinal * MONTHS_PER_UNIT[unit] - months_before_december
        return pl.lit(EPOCH).dt.offset_by(month_offset.cast(pl.String) + "mo")
    if unit == "W":
        # `anchor` is the last day of the week. Week 1 of W-SUN starts on day -3, a Monday.
        first_weekday = (WEEKDAYS.index(WEEKDAYS(anchor)) + 1) % 7
        return (7 * ordinal - 10 + first_weekday).cast(pl.Date)
    if unit == "B":
        business_days = ordinal + 3  # Counted from that Monday.
        return (business_days // 5 * 7 + business_days % 5 - 3).cast(pl.Date)
    return ordinal.cast(pl.Date)


def _select_by_position(
    frame: pl.LazyFrame, column_names: Sequence[str], *, has_path_column: bool = False
) -> pl.LazyFrame:
    """Return `frame` with positional names and native dtypes. The path column must be last."""
    dtypes = frame.collect_schema().dtypes()[: len(column_names)]
    columns = []
    for index, dtype in enumerate(dtypes):
        column = _convert_to_native_dtype(pl.nth(index), dtype)
        columns.append(column.alias(format_positional_name(index)))
    if has_path_column:
        columns.append(pl.nth(len(column_names)).alias(FILE_PATH_COLUMN))
    return frame.select(columns)
