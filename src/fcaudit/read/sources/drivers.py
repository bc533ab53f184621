"""Database drivers: a read-only connection, a table listing and Arrow batches for each kind."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, closing, contextmanager
from typing import Any, NamedTuple
from urllib.parse import quote

lazy import adbc_driver_postgresql.dbapi as postgresql
lazy import adbc_driver_sqlite.dbapi as sqlite
lazy import duckdb

from fcaudit.base.errors import InputError

# Connecting times out after 10 s, and an established connection that stops responding after 25 s.
POSTGRESQL_TIMEOUT_OPTIONS = {
    "connect_timeout": 10,
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "keepalives_count": 3,
}
# Each query returns the catalog, the schema, the table, and whether the table is visible without
# its schema. Only DuckDB needs the catalog, which can have the name of a schema.
LIST_TABLES_QUERIES = {
    "postgresql": (
        "SELECT ''::text, nspname::text, relname::text, pg_table_is_visible(c.oid) "
        "FROM pg_class c "
        "JOIN pg_namespace n ON n.oid = relnamespace WHERE relkind IN ('r', 'v', 'm', 'p', 'f') "
        "AND nspname NOT IN ('pg_catalog', 'information_schema')"
    ),
    "sqlite": (
        "SELECT '', 'main', name, 1 FROM sqlite_master "
        "WHERE type IN ('table', 'view') AND name NOT GLOB 'sqlite_*'"
    ),
    "duckdb": (
        "SELECT table_catalog, table_schema, table_name, table_schema = current_schema() "
        "FROM information_schema.tables"
    ),
}

# In the SQL templates below, {0} is the quoted column name.
NULL_IF_INFINITE_SQL = "CASE WHEN isfinite({0}) THEN {0} END"
# Other types are cast to text. The driver would return them as bytes, and convert a timestamp
# with a time zone to UTC.
POSTGRESQL_CASTS = {
    **dict.fromkeys(
        ["smallint", "integer", "bigint", "real", "double precision", "boolean"], "{0}"
    ),
    **dict.fromkeys(["date", "timestamp without time zone"], NULL_IF_INFINITE_SQL),
    "money": "{0}::numeric",
}
# In a column with a real, an integer above 2^53 would be rounded, which could merge two ids.
SQLITE_NEEDS_TEXT_SQL = (
    "max(typeof({0}) = 'text') OR max(typeof({0}) = 'real') "
    "AND max(typeof({0}) = 'integer' AND {0} NOT BETWEEN -(1 << 53) AND 1 << 53)"
)
DUCKDB_CASTS = {
    **dict.fromkeys(["tinyint", "smallint", "integer", "bigint"], "{0}"),
    **dict.fromkeys(["utinyint", "usmallint", "uinteger", "ubigint"], "{0}"),
    **dict.fromkeys(["float", "double", "decimal", "boolean", "varchar"], "{0}"),
    **dict.fromkeys(["date", "timestamp", "timestamp with time zone"], NULL_IF_INFINITE_SQL),
}


class Driver(NamedTuple):
    """`connect` opens a cursor for a location. `read_batches` reads a subquery with that cursor."""

    connect: Callable[[str], AbstractContextManager[Any]]
    read_batches: Callable[[Any, str], Any]


def quote_identifier(identifier: str) -> str:
    """Return `identifier` as a quoted SQL identifier."""
    return '"' + identifier.replace('"', '""') + '"'


def _build_select_list(
    columns: Iterable[str], type_names: Iterable[str], casts: Mapping[str, str]
) -> str:
    """Return SQL that applies `casts` to `columns`, and casts any other type to text."""
    return ", ".join(
        f"{casts.get(type_name, '{0}::text').format(column)} AS {column}"
        for column, type_name in zip(columns, type_names, strict=True)
    )


def _fetch_quoted_columns(cursor: Any, subquery: str) -> list[str]:
    cursor.execute(f"SELECT * FROM {subquery} LIMIT 0")
    names = cursor.fetch_arrow_table().schema.names
    for name, count in Counter(names).items():
        if count > 1:
            raise InputError(f"--query gives two columns named '{name}'.", "Rename one with AS.")
    return [quote_identifier(name) for name in names]


def _add_default_timeouts(url: str) -> str:
    parameters = [
        f"{key}={value}"
        for key, value in POSTGRESQL_TIMEOUT_OPTIONS.items()
        if f"{key}=" not in url
    ]
    base_url = url.rstrip("?&")
    if not parameters:
        return base_url
    delimiter = "&" if "?" in url.rstrip("?") else "?"
    return base_url + delimiter + "&".join(parameters)


@contextmanager
def _connect_postgresql(url: str) -> Iterator[Any]:
    with (
        postgresql.connect(_add_default_timeouts(url)) as connection,
        connection.cursor() as cursor,
    ):
        cursor.execute("SET TRANSACTION READ ONLY")
        cursor.execute("SET LOCAL client_encoding = UTF8")
        cursor.execute("SET LOCAL DateStyle = ISO")
        yield cursor


def _read_postgresql_batches(cursor: Any, subquery: str) -> Any:
    columns = _fetch_quoted_columns(cursor, subquery)
    # The join gives one row of typed nulls without evaluating the subquery.
    type_expressions = ", ".join(f"pg_typeof(source.{column})::text" for column in columns)
    cursor.execute(
        f"SELECT {type_expressions} FROM (SELECT) single_row "
        f"LEFT JOIN (SELECT * FROM {subquery}) source ON false"
    )
    select_list = _build_select_list(columns, cursor.fetchone(), POSTGRESQL_CASTS)
    cursor.execute(f"SELECT {select_list} FROM {subquery}")
    return cursor.fetch_record_batch()


@contextmanager
def _connect_sqlite(path: str) -> Iterator[Any]:
    uri = f"file:{quote(os.path.realpath(path))}?mode=ro"
    with sqlite.connect(uri) as connection, connection.cursor() as cursor:
        cursor.execute("PRAGMA busy_timeout = 10000")
        yield cursor


def _read_sqlite_batches(cursor: Any, subquery: str) -> Any:
    """Read `subquery` as one batch, with mixed columns as text.

    SQLite types each cell. The driver would infer types from its first batch, and round numbers.
    """
    columns = _fetch_quoted_columns(cursor, subquery)
    text_conditions = ", ".join(SQLITE_NEEDS_TEXT_SQL.format(column) for column in columns)
    cursor.execute(f"SELECT count(*), {text_conditions} FROM {subquery}")
    row_count, *text_flags = cursor.fetchone()
    select_list = ", ".join(
        f"CAST({column} AS TEXT) AS {column}" if needs_text else column
        for column, needs_text in zip(columns, text_flags, strict=True)
    )
    cursor.adbc_statement.set_options(**{"adbc.sqlite.query.batch_rows": str(row_count + 1)})
    cursor.execute(f"SELECT {select_list} FROM {subquery}")
    return cursor.fetch_record_batch()


def _connect_duckdb(path: str) -> AbstractContextManager[Any]:
    # With external access, a view in the file could read other files or download extensions.
    return closing(duckdb.connect(path, read_only=True, config={"enable_external_access": False}))


def _read_duckdb_batches(connection: Any, subquery: str) -> Any:
    statement, *extra_statements = connection.extract_statements(f"SELECT * FROM {subquery}")
    if extra_statements:
        raise InputError("--query holds several statements.", "Give one SELECT.")
    relation = connection.sql(statement)
    columns = [quote_identifier(name) for name in relation.columns]
    type_names = [column_type.id for column_type in relation.types]
    return relation.select(_build_select_list(columns, type_names, DUCKDB_CASTS)).to_arrow_reader()


DRIVERS = {
    "postgresql": Driver(_connect_postgresql, _read_postgresql_batches),
    "sqlite": Driver(_connect_sqlite, _read_sqlite_batches),
    "duckdb": Driver(_connect_duckdb, _read_duckdb_batches),
}
