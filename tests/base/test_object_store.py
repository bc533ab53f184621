"""Store errors are classified by type or by a probe, never by their text."""

import errno
import io
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from unittest.mock import Mock

import polars as pl
import pytest
from obstore.exceptions import GenericError, PermissionDeniedError, UnauthenticatedError

from fcaudit.base import object_store, store_failures
from fcaudit.base.errors import InputError
from fcaudit.base.store_failures import StoreFailure

URL = "s3://plans/sales.parquet"


class S3Handler(BaseHTTPRequestHandler):
    """Responds with the server's `status` and `error_code`. A status of None never responds."""

    def do_GET(self):
        if self.server.status is None:
            self.server.stop_event.wait()
            return
        body = f"<Error><Code>{self.server.error_code}</Code></Error>".encode()
        self.send_response(self.server.status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def do_HEAD(self):
        self.do_GET()

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(monkeypatch, tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), S3Handler) as server:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            monkeypatch.delenv(name)
        for name, value in {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{server.server_port}",
            "AWS_ACCESS_KEY_ID": "key",
            "AWS_SECRET_ACCESS_KEY": "secret",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_SHARED_CREDENTIALS_FILE": str(tmp_path / "credentials"),
            "AWS_CONFIG_FILE": str(tmp_path / "config"),
        }.items():
            monkeypatch.setenv(name, value)
        server.stop_event = threading.Event()
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.stop_event.set()
        server.shutdown()


@pytest.mark.parametrize(
    ("status", "error_code", "expected"),
    [
        (404, "NoSuchBucket", StoreFailure.BUCKET_NOT_FOUND),
        (403, "SignatureDoesNotMatch", StoreFailure.INVALID_CREDENTIALS),
        (400, "ExpiredToken", StoreFailure.INVALID_CREDENTIALS),
        (401, "Unknown", StoreFailure.INVALID_CREDENTIALS),
        (403, "AccessDenied", StoreFailure.ACCESS_DENIED),
    ],
)
def test_s3_response_determines_message(server, status, error_code, expected):
    server.status, server.error_code = status, error_code
    with pytest.raises(InputError, match=expected.value):
        object_store.list_objects(URL)
    with pytest.raises(InputError, match=expected.value):
        object_store.download_object(URL, io.BytesIO())
    with pytest.raises(OSError) as raised:
        pl.scan_parquet(
            URL, storage_options=object_store.get_scan_options(URL), credential_provider=None
        ).collect()
    assert object_store.is_store_error(raised.value)
    assert expected.value in object_store.build_store_error("read", URL, raised.value).problem


def test_denied_listing_gives_no_keys(server):
    server.status, server.error_code = 403, "AccessDenied"
    assert list(object_store.iter_object_keys(URL)) == []


def test_403_in_url_is_not_mistaken_for_denied_listing(server):
    server.status, server.error_code = 404, "NoSuchBucket"
    with pytest.raises(InputError, match="no such bucket"):
        list(object_store.iter_object_keys("s3://plans-403/report.json", "write"))


def test_unresponsive_store_is_reported_as_timeout(server, monkeypatch):
    server.status = None
    monkeypatch.setattr(store_failures, "PROBE_TIMEOUT_SECONDS", 0.2)
    error = object_store.build_store_error("read", URL, OSError("any text"))
    assert StoreFailure.TIMEOUT.value in error.problem


def test_unclassified_error_is_quoted_without_query_string(server):
    server.status, server.error_code = 403, "AccessDenied"
    error = object_store.build_store_error("read", URL, OSError("NoSuchBucket at /a?X-Amz=1\nb"))
    assert error.problem == f"Cannot read {URL}: NoSuchBucket at /a."


@pytest.mark.parametrize(
    ("error", "expected"),
    [
        (GenericError("any text"), True),
        (OSError("any text"), True),
        (ConnectionResetError(errno.ECONNRESET, "any text"), True),
        (OSError(errno.EIO, "object store"), False),
        (pl.exceptions.ComputeError("no column 'https://a timed out'"), False),
    ],
)
def test_store_error_is_recognized_by_type(error, expected):
    assert object_store.is_store_error(error) is expected


@pytest.mark.parametrize(
    ("head_error", "expected"),
    [
        (GenericError, StoreFailure.UNREACHABLE),
        (UnauthenticatedError, StoreFailure.INVALID_CREDENTIALS),
        (PermissionDeniedError, StoreFailure.ACCESS_DENIED),
        (FileNotFoundError, StoreFailure.LISTING_FAILED),
    ],
)
def test_failed_gcs_or_azure_listing_is_classified_by_head_request(head_error, expected):
    store = Mock(head=Mock(side_effect=head_error), list=Mock(side_effect=GenericError))
    assert store_failures.probe_with_obstore(store, "sales") is expected
