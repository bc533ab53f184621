"""Database inputs. A table or query is fetched once, read-only, into a scratch Arrow file."""

import os
import re
from threading import Event
from typing import Any, NamedTuple
from urllib.parse import quote, unquote
lazy from concurrent.futures import ThreadPoolExecutor

lazy import pyarrow as pa

from fcaudit.base import extras, names
from fcaudit.base.errors import InputError, detect_disk_space_error, format_choices_hint
from fcaudit.base.urls import DATABASE_SCHEMES, find_password, parse_url_scheme, redact_secrets
from fcaudit.engine import Executor
from fcaudit.read.sources.source import SourceFile
lazy from fcaudit.read.sources.drivers import DRIVERS, LIST_TABLES_QUERIES, quote_identifier

TRAILING_SEMICOLON_PATTERN = re.compile(r";(?:\s|--[^\n']*+)*+\Z")
PASSWORD_PARAMETER_PATTERN = re.compile(r"(?s)(?<=[?&]password=).*?(?=&\w+=|\Z)")
MAX_DRIVER_MESSAGE_LENGTH = 400


class DatabaseReference(NamedTuple):
    """A database and, optionally, one of its tables. `kind` is a key of DRIVERS."""

    kind: str
    location: str  # A path, or a URL that includes the password.
    table_name: str | None

    @property
    def path(self) -> str | None:
        """The database file, or None for a server."""
        return None if self.kind == "postgresql" else self.location


def detect_database(argument: str, path: str, fragment: str | None) -> DatabaseReference | None:
    """Return the database that `argument` names, by its URL scheme or file signature, or None.

    `path` and `fragment` are the result of `split_sheet_suffix(argument)`.
    """
    scheme = parse_url_scheme(argument)
    if scheme == "sqlite" or argument.startswith("sqlite://"):
        url_path, _, table_name = argument.removeprefix("sqlite://").partition("#")
        return DatabaseReference("sqlite", _resolve_sqlite_path(url_path), table_name or None)
    if scheme in DATABASE_SCHEMES:
        return _parse_postgresql_url(argument)
    if not (os.path.isfile(path) and os.access(path, os.R_OK)):
        return None
    with open(path, "rb") as stream:
        signature = stream.read(16)
    if signature == b"SQLite format 3\0":
        return DatabaseReference("sqlite", path, fragment)
    if signature[8:12] == b"DUCK":
        return DatabaseReference("duckdb", path, fragment)
    return None


def _parse_postgresql_url(url: str) -> DatabaseReference:
    """Split the table name from `url`, and percent-encode its password, which may contain #."""
    if password_match := find_password(url):
        start, end = password_match.span("password")
        password = password_match["password"][1:]  # The group includes the leading colon.
        url = f"{url[:start]}:{_encode_password(password)}{url[end:]}"
    table_name = ""
    if "#" in url:
        url, _, table_name = url.rpartition("#")
    url = PASSWORD_PARAMETER_PATTERN.sub(lambda match: _encode_password(match[0]), url)
    return DatabaseReference("postgresql", url, table_name or None)


def _encode_password(password: str) -> str:
    """Return `password` percent-encoded, whether or not it already is."""
    return quote(unquote(password), safe="")


def _resolve_sqlite_path(url_path: str) -> str:
    """Return the existing file. Tools disagree on whether sqlite:///plan.db is a relative path."""
    candidates = (url_path, url_path.removeprefix("/"))
    existing_paths = {os.path.realpath(path) for path in candidates if os.path.isfile(path)}
    if len(existing_paths) != 1:
        problem = "may be either of two files" if existing_paths else "does not exist"
        raise InputError(
            f"sqlite://{url_path} {problem}.", "Name the file itself, as in plan.db#sales."
        )
    return existing_paths.pop()


def fetch_database_table(
    database: DatabaseReference, name: str, query: str | None, executor: Executor
) -> SourceFile:
    """Copy the table of `database`, or else the result of `query`, to a scratch file of `executor`.

    `name` is the redacted name for messages. Raises InputError on failure or if there are no rows.
    """
    extras.require_extra(database.kind, name)
    file = SourceFile(
        name=name,
        path=executor.create_scratch_path(".arrow"),
        argument=name,
        is_time_zone_lost=database.kind != "sqlite",
    )
    cancel_event = Event()
    # A driver that is blocked on its server does not handle signals, so it runs in another thread.
    pool = ThreadPoolExecutor(max_workers=1)
    try:
        row_count = pool.submit(_copy_rows, database, query, file, cancel_event).result()
    except InputError:
        raise
    except Exception as error:  # The drivers and Arrow have no common base class for errors.
        if detect_disk_space_error(error):
            # The caller finds the errno in the exception's context.
            raise OSError(str(error)) from None
        raise InputError(
            f"Cannot read {name}: {_format_driver_error(error, database)}.",
            "Check the address, the password and the query.",
        ) from None
    finally:
        cancel_event.set()
        pool.shutdown(wait=False)
    if not row_count:
        problem = "has no rows" if database.table_name or not query else "gave no rows for --query"
        raise InputError(f"{name} {problem}.", "Check the job that fills it.")
    if database.table_name and "#" not in name:
        # The table name was redacted as a possible part of the password. The successful login
        # shows that it is not.
        file.name = file.argument = f"{name}#{database.table_name}"
    return file


def _format_driver_error(error: Exception, database: DatabaseReference) -> str:
    """Return the message of `error` on one line, without SQL, status prefixes or the password."""
    message = re.split(r"\n(?:LINE|Query was|\s*$)|\. SQLSTATE", str(error).strip())[0]
    message = re.sub(r"^[A-Z_]+: |\[\w+\] |(?:ERROR|FATAL):  ", "", message)
    password_match = find_password(database.location)
    if password_match and len(password_match["password"]) > 4:
        message = message.replace(password_match["password"][1:], "***")
    return redact_secrets(" ".join(message.split()))[:MAX_DRIVER_MESSAGE_LENGTH].rstrip(".")


def _copy_rows(
    database: DatabaseReference, query: str | None, file: SourceFile, cancel_event: Event
) -> int:
    """Write the rows to `file.path` until `cancel_event` is set, and return their count."""
    driver = DRIVERS[database.kind]
    with driver.connect(database.location) as cursor:
        if database.table_name or not query:
            query = f"SELECT * FROM {_resolve_table_identifier(cursor, database, file)}"
        # A subquery can only be a single SELECT statement.
        subquery = f"({TRAILING_SEMICOLON_PATTERN.sub('', query)}\n) AS fcaudit"
        batches = driver.read_batches(cursor, subquery)
        row_count = 0
        with pa.ipc.new_file(file.path, batches.schema) as writer:
            for batch in batches:
                if cancel_event.is_set():
                    break
                writer.write_batch(batch)
                row_count += batch.num_rows
        return row_count


def _resolve_table_identifier(cursor: Any, database: DatabaseReference, file: SourceFile) -> str:
    """Return the quoted identifier of `database.table_name`, or of the only table if it is None.

    The identifier comes from the database's catalog, so no user input enters the SQL.
    """
    cursor.execute(LIST_TABLES_QUERIES[database.kind])
    by_qualified_name, by_display_name = {}, {}
    for catalog, schema, table, is_visible in sorted(cursor.fetchall()):
        qualified_name = f"{schema}.{table}"
        identifier = ".".join(quote_identifier(part) for part in (catalog, schema, table) if part)
        by_qualified_name[qualified_name] = identifier
        by_display_name[table if is_visible else qualified_name] = identifier
    table_name = database.table_name
    hint = format_choices_hint(table_name or "", by_display_name, "tables")
    if table_name is None:
        if len(by_display_name) != 1:
            raise InputError(f"{file.name} needs #table after its name, or --query.", hint)
        display_name, identifier = by_display_name.popitem()
        file.notes.append(f"table {display_name}")
        return identifier
    identifiers = by_qualified_name | by_display_name
    for requested_name in (table_name, unquote(table_name)):
        if requested_name and requested_name in identifiers:
            return identifiers[requested_name]
        if matched_name := names.match_name(requested_name, list(identifiers)):
            return identifiers[matched_name]
    database_name = file.name.removesuffix(f"#{table_name}")
    raise InputError(f"{database_name} has no table '{table_name}'.", hint)
