"""PostgreSQL, SQLite and DuckDB give the same report as the equivalent file."""

import socket
import sqlite3
import zipfile
from contextlib import closing
from pathlib import Path
from urllib.parse import quote

import adbc_driver_postgresql.dbapi as postgresql
import adbc_driver_sqlite.dbapi as sqlite
import duckdb
import polars as pl
import pytest
import servers
from helpers import EXAMPLE_PATH, assert_reports_equal, capture_input_error, get_score, run_score
from servers import POSTGRESQL_PASSWORD, TcpProxy

from fcaudit.base.urls import redact_secrets
from fcaudit.engine import Executor
from fcaudit.read.sources.drivers import POSTGRESQL_TIMEOUT_OPTIONS

pytestmark = pytest.mark.xdist_group("postgresql")
SALES = pl.read_parquet(EXAMPLE_PATH)
SPECIAL_TABLE_NAME = 'Plan "2026"; DROP TABLE sales --'
TABLES = {
    "sales": SALES,
    SPECIAL_TABLE_NAME: SALES,
    "plans": SALES.select("sku", "week", "new"),
    "sold": SALES.select("sku", "week", "actual"),
    "products": SALES.select("sku", "category").unique(),
    "nothing": SALES.clear(),
}


def build_postgresql_url(port, password=POSTGRESQL_PASSWORD):
    return f"postgresql://planner:{password}@127.0.0.1:{port}/postgres"


def ingest_tables(connection):
    with connection, connection.cursor() as cursor:
        for name, table in TABLES.items():
            cursor.adbc_ingest(name.replace(SPECIAL_TABLE_NAME, "odd"), table.to_arrow())
        cursor.execute(f"""ALTER TABLE odd RENAME TO "{SPECIAL_TABLE_NAME.replace('"', '""')}" """)
        connection.commit()


@pytest.fixture(scope="module")
def port():
    with servers.run_postgresql_server() as server_port:
        ingest_tables(
            postgresql.connect(build_postgresql_url(server_port, quote(POSTGRESQL_PASSWORD, "")))
        )
        yield server_port


def execute_statements(port, *statements):
    with postgresql.connect(
        build_postgresql_url(port, quote(POSTGRESQL_PASSWORD, "")), autocommit=True
    ) as connection:
        for statement in statements:
            connection.execute(statement).close()


@pytest.fixture(params=["postgresql", "sqlite", "duckdb"])
def database(request):
    if request.param == "postgresql":
        return build_postgresql_url(request.getfixturevalue("port"))
    if request.param == "sqlite":
        ingest_tables(sqlite.connect("plan.db"))
        return "sqlite://plan.db"
    with duckdb.connect("plan.duckdb") as connection:
        for name, table in TABLES.items():
            connection.register("given", table.to_arrow())
            connection.execute(f"""CREATE TABLE "{name.replace('"', '""')}" AS FROM given""")
    return "plan.duckdb"


def test_table_or_query_matches_local_file(database):
    options = {"grain": "category-month", "stockout": "stockout", "weight": "price"}
    expected = run_score(EXAMPLE_PATH, **options)
    assert_reports_equal(run_score(f"{database}#{SPECIAL_TABLE_NAME}", **options), expected)
    assert_reports_equal(run_score(f"{database}#Sales", **options), expected)
    assert_reports_equal(
        run_score(database, query="SELECT * FROM sales; -- all", **options), expected
    )


def test_actuals_and_attributes_are_read_from_database(database):
    report = run_score(
        database,
        query="SELECT * FROM plans",
        actuals_from=f"{database}#sold",
        attributes=f"{database}#products",
        grain="category-week",
    )
    assert (
        get_score(report)["wape"]
        == get_score(run_score(EXAMPLE_PATH, grain="category-week"), "new")["wape"]
    )


def test_invalid_table_or_query_error_names_the_cause(database):
    assert "Did you mean 'sales'?" in capture_input_error(f"{database}#salse")
    assert "needs #table" in capture_input_error(database)
    assert "has no rows" in capture_input_error(f"{database}#nothing")
    assert "gave no rows" in capture_input_error(
        database, query="SELECT * FROM sales WHERE actual < -9"
    )
    assert "colour" in capture_input_error(database, query="SELECT colour FROM sales")
    assert "--query needs one database" in capture_input_error(
        f"{database}#sales", query="SELECT 1"
    )


def test_modifying_query_raises_input_error_and_changes_nothing(database):
    for query in (
        "DELETE FROM sales",
        "WITH gone AS (DELETE FROM sales RETURNING *) SELECT * FROM gone",
        "SELECT 1) AS a; COMMIT; DELETE FROM sales; SELECT * FROM (SELECT 1",
    ):
        capture_input_error(database, query=query)
    assert run_score(f"{database}#sales")["rows"]["read"] == SALES.height


def test_query_calling_a_writing_function_raises_input_error(port):
    execute_statements(port, "CREATE SEQUENCE counter")
    assert "read-only" in capture_input_error(
        build_postgresql_url(port), query="SELECT nextval('counter') AS actual"
    )


def test_postgresql_specific_types_are_read(port):
    execute_statements(
        port,
        "CREATE SCHEMA plan",
        "CREATE TYPE size AS ENUM ('small', 'large')",
        "CREATE TABLE plan.typed (sku uuid, size size, day timestamptz, actual numeric(9, 3), "
        "forecast money, note jsonb)",
        "INSERT INTO plan.typed VALUES (gen_random_uuid(), 'small', '2026-01-05', 1.250, 2.5, '1'),"
        "(gen_random_uuid(), 'large', '2026-01-05', 3.750, 2.5, '{}')",
    )
    report = run_score(f"{build_postgresql_url(port)}#plan.typed", by="size")
    assert (get_score(report)["wape"], get_score(report, size="small")["bias"]) == (50, 100)


def test_integer_values_in_numeric_column_are_detected_as_forecast(port):
    query = "SELECT sku, week, actual, round(new)::numeric AS system, planner FROM sales"
    assert run_score(build_postgresql_url(port), query=query)["columns"]["models"] == [
        "system",
        "planner",
    ]


def test_midnight_timestamps_keep_session_time_zone(port):
    query = (
        "SELECT day, 1 AS actual, 2 AS forecast "
        "FROM generate_series('2026-03-01'::timestamptz, '2026-03-31', '1 day') day"
    )
    span = run_score(
        f"{build_postgresql_url(port)}?options=-cTimeZone%3DEurope/Berlin", query=query
    )["span"]
    assert (span["first"], span["last"]) == ("2026-03-01", "2026-03-31")


def test_infinite_date_in_unused_column_is_ignored(database):
    infinite_date = "NULL" if "sqlite" in database else "'infinity'::date"
    assert_reports_equal(
        run_score(database, query=f"SELECT *, {infinite_date} AS valid_to FROM sales"),
        run_score(EXAMPLE_PATH),
    )


def test_duckdb_specific_types_are_read():
    with duckdb.connect("plan.duckdb") as connection:
        connection.execute(
            "CREATE TABLE t AS SELECT 10::BIGNUM AS actual, 12::HUGEINT AS forecast, "
            "INTERVAL 3 DAY AS wait, union_value(a := 1) AS note"
        )
    assert get_score(run_score("plan.duckdb"), "forecast")["wape"] == 20


def test_midnights_of_another_time_zone_raise_input_error(port):
    query = (
        "SELECT sku, week::timestamp AT TIME ZONE 'Europe/Berlin' AS week, actual, new FROM sales"
    )
    assert "PGTZ" in capture_input_error(
        f"{build_postgresql_url(port)}?options=-cTimeZone%3DUTC", query=query
    )


def test_duplicate_column_names_raise_input_error(port):
    assert "two columns named 'sku'" in capture_input_error(
        build_postgresql_url(port), query="SELECT sku, * FROM sales"
    )


def test_sqlite_mixed_type_columns_keep_their_values():
    rows = [(n, 10, 10, None) for n in range(3000)] + [
        (3000, 10.5, 1234567.891, 4),
        (3001, 9, "", 4),
    ]
    with closing(sqlite3.connect("plan.db")) as connection, connection:
        connection.execute("CREATE TABLE sales (sku, actual, forecast, late)")
        connection.executemany("INSERT INTO sales VALUES (?, ?, ?, ?)", rows)
    for name in (
        "plan.db",
        "sqlite:///plan.db#sales",
        f"sqlite:///{Path('plan.db').resolve()}",
        f"/{Path('plan.db').resolve()}",
    ):
        score = get_score(run_score(name, forecast="forecast"))
        assert (score["actual_total"], score["forecast_total"]) == (30010.5, 1264567.891)


def test_sqlite_large_integer_ids_beside_a_real_stay_distinct():
    rows = [(2**60 + n, 10, 12) for n in range(3)] + [(1.5, 10, 12)]
    with closing(sqlite3.connect("plan.db")) as connection, connection:
        connection.execute("CREATE TABLE sales (sku, actual, forecast)")
        connection.executemany("INSERT INTO sales VALUES (?, ?, ?)", rows)
    assert run_score("plan.db")["grains"][0]["series"] == 4


def test_output_cannot_overwrite_input_database(cli):
    ingest_tables(sqlite.connect("plan.db"))
    assert "would overwrite" in cli("score sqlite://plan.db#sales -o plan.db --format json").err


def test_connection_failure_exits_2_with_the_cause(cli, port, monkeypatch):
    monkeypatch.setitem(POSTGRESQL_TIMEOUT_OPTIONS, "connect_timeout", 2)
    with (
        TcpProxy(port, max_bytes=100_000) as proxy,
        socket.create_server(("127.0.0.1", 0)) as unresponsive_server,
    ):
        for url, cause in {
            build_postgresql_url(port, "wr0ng-s3cret"): "password authentication failed",
            build_postgresql_url(servers.find_free_ports(1)[0]): "Connection refused",
            build_postgresql_url(unresponsive_server.getsockname()[1]): "timeout expired",
            build_postgresql_url(proxy.port): "server closed the connection",
        }.items():
            result = cli(f"score {url}#sales -o report.json")
            assert (result.status, cause in result.err, "s3cret" in result.err) == (
                2,
                True,
                False,
            ), result.err
    assert not list(Path().iterdir())


@pytest.mark.parametrize("style", ["typed", "encoded", "parameter"])
def test_password_appears_in_no_output_or_scratch_file(cli, port, monkeypatch, style):
    monkeypatch.setattr(Executor, "__exit__", lambda *_: None)  # Keep the scratch files.
    monkeypatch.setenv("FCAUDIT_DEBUG", "1")
    url_without_password = build_postgresql_url(port, "").replace(":@", "@")
    url = {
        "typed": build_postgresql_url(port),
        "encoded": build_postgresql_url(port, quote(POSTGRESQL_PASSWORD, "")),
        "parameter": f"{url_without_password}?password={POSTGRESQL_PASSWORD}",
    }[style]
    tables = f"{url}#plans --actuals-from {url}#sold --attributes {url}#products --scratch ."
    outputs = " ".join(
        f"-o out.{suffix}" for suffix in ("json", "csv", "md", "html", "xml", "txt", "xlsx", "prom")
    )
    expected_exit_codes = {
        f"gate {tables} --check wape<=1% {outputs} --details d.csv --points p.csv": 1,
        f"score {tables} --format summary": 0,
        f"score {url}#sales --model file --format json": 2,
        f"inspect {tables} --format json": 0,
        f"score {url}#salse": 2,
        f"score {tables} --actual nope": 2,
        f"score {tables} -o {url}": 2,
        f"score {tables} --details {url}": 2,
        f"score {tables} --calendar {url}#sold": 2,
        f"gate {tables} --check change(wape)<=1pp --against {url}": 2,
        f"score {url.replace('postgresql', 'mysql')}": 2,
        f"trend {url}": 2,
        f"metrics {url}": 2,
        f"{url}": 2,
    }
    results = [cli(command_line) for command_line in expected_exit_codes]
    assert [result.status for result in results] == list(expected_exit_codes.values())
    texts = [result.out + result.err for result in results]
    texts += [path.read_bytes().decode("latin-1") for path in Path().rglob("*") if path.is_file()]
    with zipfile.ZipFile("out.xlsx") as workbook:
        texts += [workbook.read(name).decode() for name in workbook.namelist()]
    assert list(Path().glob("fcaudit-*/*.arrow"))
    assert [text[:300] for text in texts if "s3cret" in text or "w%rd" in text] == []


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("postgresql://me:a b.@host/db#t", "postgresql://me@host/db#t"),
        ("postgresql://me@corp:pw@host/db", "postgresql://me@corp@host/db"),
        ("postgresql://host:5432/db?user=me@corp", "postgresql://host:5432/db?user=me@corp"),
        (
            "postgresql://host/db?sslpassword=x#y&a=1#t",
            "postgresql://host/db?sslpassword=***&a=1#t",
        ),
        ("host=h password='a b' does not exist.", "host=h password=*** does not exist."),
        ("Cannot read s3://key:a/b@plans/x.", "Cannot read s3://key@plans/x."),
        ("s3://plans/sales.parquet", "s3://plans/sales.parquet"),
    ],
)
def test_redact_secrets_removes_only_passwords(text, expected):
    assert redact_secrets(text) == expected


@pytest.mark.parametrize(
    ("name", "extra"), {"postgresql:///db#t": "postgresql", "gs://b/t.csv": "gcs"}.items()
)
def test_missing_extra_error_names_the_extra(monkeypatch, name, extra):
    def fail_on_connect(*_, **__):
        pytest.fail("A connection was attempted before the extra was checked.")

    monkeypatch.setattr(postgresql, "connect", fail_on_connect)
    monkeypatch.setattr("fcaudit.base.object_store.from_url", fail_on_connect)
    monkeypatch.setattr("fcaudit.base.extras.find_spec", lambda name: None)
    assert f"fcaudit[{extra}]" in capture_input_error(name)


def test_postgresql_text_is_converted_from_the_server_encoding(port):
    execute_statements(
        port,
        "CREATE DATABASE legacy ENCODING 'WIN1252' LC_COLLATE 'C' LC_CTYPE 'C' TEMPLATE template0",
    )
    url = build_postgresql_url(port).removesuffix("postgres") + "legacy"
    query = "SELECT 'K' || chr(228) || 'se' AS sku, 100 AS actual, 120 AS forecast"
    assert get_score(run_score(url, query=query, where="sku=Käse"))["wape"] == 20


def test_duckdb_schema_can_have_the_name_of_its_file():
    with duckdb.connect("plan.duckdb") as connection:
        connection.execute("CREATE SCHEMA plan")
        connection.execute("CREATE TABLE plan.plan.weekly AS SELECT 50 actual, 60 forecast")
    assert get_score(run_score("plan.duckdb#plan.weekly"))["wape"] == 20
