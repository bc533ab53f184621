"""Listing, reading and writing in object stores, with each provider's default credentials."""

import json
import mimetypes
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from functools import cache
from typing import Any, BinaryIO, NamedTuple

lazy import boto3
lazy from botocore.exceptions import BotoCoreError, ClientError
lazy from obstore.exceptions import BaseError, GenericError, PermissionDeniedError
lazy from obstore.store import ObjectStore, from_url

from fcaudit.base import extras
from fcaudit.base.errors import InputError, iter_error_chain
from fcaudit.base.store_failures import (
    LISTING_FAILURES,
    FrozenOptions,
    StoreFailure,
    classify_boto_error,
    classify_error,
    probe_s3,
    probe_with_obstore,
)

EXTRA_BY_SCHEME = {"s3": "s3", "gs": "gcs", "az": "azure"}
MAX_RETRIES = 2
CONNECT_TIMEOUT_SECONDS = 5
READ_TIMEOUT_SECONDS = 30
GOOGLE_CREDENTIAL_TYPES = ("service_account", "authorized_user")
STORE_ERROR_HINT = "Check the address, the credentials and the network."


class ObjectMetadata(NamedTuple):
    """A stored object. `version` is its ETag, or its modification time if it has none."""

    url: str
    size_bytes: int
    version: str


def get_storage_options(url: str) -> dict[str, str]:
    """Return the credentials and endpoint for `url`, in keys that Polars, Delta and obstore read.

    Raises InputError if the scheme's extra is not installed, or the credentials are unusable.
    """
    scheme = url.partition(":")[0]
    extras.require_extra(EXTRA_BY_SCHEME[scheme], f"{scheme}://")
    if scheme == "gs":
        _validate_google_credentials(url)
    if scheme != "s3":
        return {}
    try:
        return _get_s3_options()
    except (BotoCoreError, ClientError) as error:
        raise _build_input_error("reach", url, error, classify_boto_error(error)) from None


def _validate_google_credentials(url: str) -> None:
    """Raise InputError if GOOGLE_APPLICATION_CREDENTIALS has a type that obstore rejects."""
    path = os.environ.get("GOOGLE_APPLICATION_CREDENTIALS")
    if not path or any(name.startswith("GOOGLE_SERVICE_ACCOUNT") for name in os.environ):
        return
    # obstore reports a file that is missing or malformed.
    with suppress(OSError, ValueError, LookupError, TypeError), open(path, "rb") as stream:
        credential_type = json.load(stream)["type"]
        if credential_type not in GOOGLE_CREDENTIAL_TYPES:
            raise InputError(
                f"Cannot reach {url}: GOOGLE_APPLICATION_CREDENTIALS has the unsupported type "
                f"'{credential_type}'.",
                "Use a service account key, or copy the files with `gcloud storage cp`.",
            )


def get_timeout_options() -> dict[str, str]:
    """Return the storage options that set the connect and read timeouts."""
    return {
        "connect_timeout": f"{CONNECT_TIMEOUT_SECONDS}s",
        "read_timeout": f"{READ_TIMEOUT_SECONDS}s",
    }


def get_scan_options(url: str) -> dict[str, Any]:
    """Return the storage options for a Polars scan of `url`, with timeouts and retries."""
    return get_storage_options(url) | get_timeout_options() | {"max_retries": MAX_RETRIES}


def list_objects(url: str) -> list[ObjectMetadata]:
    """Return the object at `url`, or else all objects under that prefix, sorted by URL.

    Directory markers are omitted. A single object needs no permission to list. Raises InputError
    if the request fails.
    """
    with _open_store(url) as (store, key):
        exact_matches = []
        if key and not url.endswith("/"):
            # The key may be a prefix. If it is not, the listing reports the cause.
            with suppress(FileNotFoundError, PermissionDeniedError):
                exact_matches.append(_to_object_metadata(url, store.head(key)))
        if exact_matches and exact_matches[0].size_bytes:
            return exact_matches
        try:
            entries = store.list(key or None).collect()
        except GenericError as error:
            raise _build_input_error("read", url, error, _probe_store(url)) from None
    # obstore lists the marker "sales/" as an empty object named "sales".
    directories = {key}
    for entry in entries:
        directory = entry["path"].rpartition("/")[0]
        while directory and directory not in directories:
            directories.add(directory)
            directory = directory.rpartition("/")[0]
    objects = [
        _to_object_metadata(url, entry)
        for entry in entries
        if entry["size"] or entry["path"] not in directories
    ]
    return sorted(objects) or exact_matches


def iter_object_keys(url: str, verb: str = "read") -> Iterator[str]:
    """Yield the keys under the prefix `url`, or none if listing is denied.

    Pages are requested on demand. Raises InputError, worded with `verb`, for any other failure.
    """
    with _open_store(url, verb) as (store, key):
        try:
            for page in store.list(key or None, chunk_size=1000):
                yield from (entry["path"] for entry in page)
        except PermissionDeniedError:
            return
        except GenericError as error:
            failure = _probe_store(url)
            if failure not in LISTING_FAILURES:
                raise _build_input_error(verb, url, error, failure) from None


def read_object_tail(url: str, size_bytes: int, byte_count: int) -> bytes:
    """Return the last `byte_count` bytes of the object at `url`, which has `size_bytes`."""
    with _open_store(url) as (store, key):
        return bytes(store.get_range(key, start=max(size_bytes - byte_count, 0), end=size_bytes))


def download_object(url: str, target: BinaryIO) -> None:
    """Write the object at `url` to `target`. Raises InputError if the request fails."""
    with _open_store(url) as (store, key):
        for chunk in store.get(key).stream():
            target.write(chunk)


def upload_object(source: BinaryIO, url: str) -> None:
    """Upload `source` to `url` atomically. Raises InputError if the request fails."""
    with _open_store(url, "write") as (store, key):
        content_type = mimetypes.guess_type(key)[0]
        store.put(key, source, attributes={"Content-Type": content_type} if content_type else None)


def is_store_error(error: BaseException) -> bool:
    """Return whether `error`, raised while a store was read, has the type of a failed request.

    Polars, Delta and Arrow raise an OSError without an errno for a failed request.
    """
    return any(
        isinstance(cause, BaseError | ConnectionError | TimeoutError)
        or (isinstance(cause, OSError) and cause.errno is None)
        for cause in iter_error_chain(error)
    )


def build_store_error(verb: str, url: str, error: BaseException) -> InputError:
    """Return an InputError that says why the attempt to `verb` `url` raised `error`.

    Probes the store unless the type of `error` determines the cause.
    """
    failure = classify_error(error)
    # A missing bucket has the type of a missing object, and S3 gives 403 for invalid credentials.
    is_ambiguous = failure in (None, StoreFailure.OBJECT_NOT_FOUND, StoreFailure.ACCESS_DENIED)
    if is_ambiguous and is_store_error(error):
        probed_failure = _probe_store(url)
        if probed_failure is not None and probed_failure not in LISTING_FAILURES:
            failure = probed_failure
    return _build_input_error(verb, url, error, failure)


def _get_s3_options() -> dict[str, str]:
    environment = tuple(item for item in os.environ.items() if "AWS_" in item[0])
    session, endpoint_url = _create_aws_session(environment)
    options = {"aws_region": os.environ.get("AWS_REGION") or session.region_name or "us-east-1"}
    credentials = session.get_credentials()
    if credentials:
        frozen_credentials = credentials.get_frozen_credentials()
        options["aws_access_key_id"] = frozen_credentials.access_key
        options["aws_secret_access_key"] = frozen_credentials.secret_key
        options["aws_session_token"] = frozen_credentials.token
    else:
        options["aws_skip_signature"] = "true"
    if endpoint_url:
        options["aws_endpoint_url"] = endpoint_url
        if endpoint_url.startswith("http:"):
            options["aws_allow_http"] = "true"
    return {name: value for name, value in options.items() if value}


@cache
def _create_aws_session(environment: FrozenOptions) -> tuple[Any, str | None]:
    """Return a boto3 session, and its endpoint URL unless that is Amazon's.

    `environment` is only the cache key: resolving credentials can take a second.
    """
    session = boto3.Session()
    endpoint_url = session.client("s3").meta.endpoint_url
    return session, None if endpoint_url.endswith(".amazonaws.com") else endpoint_url


@cache
def _create_store(bucket_url: str, options: FrozenOptions) -> ObjectStore:
    config: Any = dict(options)
    client_options: Any = get_timeout_options() | {
        "timeout": "1h",
        "allow_http": bool(config.pop("aws_allow_http", None)),
    }
    retry_config: Any = {
        "max_retries": MAX_RETRIES,
        "retry_timeout": timedelta(seconds=READ_TIMEOUT_SECONDS),
    }
    return from_url(
        bucket_url, config=config or None, client_options=client_options, retry_config=retry_config
    )


def _split_url(url: str) -> tuple[str, str, str]:
    """Return the scheme, the bucket and the key of `url`."""
    scheme, _, path = url.partition("://")
    bucket, _, key = path.partition("/")
    return scheme, bucket, key.strip("/")


@contextmanager
def _open_store(url: str, verb: str = "read") -> Iterator[tuple[ObjectStore, str]]:
    """Yield the store and the key of `url`, and convert the store's errors to InputError."""
    scheme, bucket, key = _split_url(url)
    options = get_storage_options(url)
    if not re.fullmatch(r"[\w.-]+", bucket) or "?" in key:
        raise InputError(
            f"Cannot {verb} {url.partition('?')[0]}: an address holds only a bucket and a path.",
            "Give credentials in the environment.",
        )
    try:
        store = _create_store(f"{scheme}://{bucket}", tuple(options.items()))
    except (BaseError, ValueError) as error:  # The configuration is invalid: nothing to probe.
        raise _build_input_error(verb, url, error, None) from None
    try:
        yield store, key
    except (BaseError, FileNotFoundError, ValueError) as error:
        raise build_store_error(verb, url, error) from None


def _to_object_metadata(url: str, entry: Any) -> ObjectMetadata:
    scheme, bucket, _ = _split_url(url)
    return ObjectMetadata(
        url=f"{scheme}://{bucket}/{entry['path']}",
        size_bytes=entry["size"],
        version=entry["e_tag"] or str(entry["last_modified"]),
    )


def _build_input_error(
    verb: str, url: str, error: BaseException, failure: StoreFailure | None
) -> InputError:
    """Describe `failure`, or quote `error` if the cause is unknown."""
    if failure is not None:
        reason = failure.value
    else:
        # A query string or a response body can contain the request's signature.
        first_line = str(error).strip().partition("\n")[0]
        reason = re.sub(r"\?\S+|<.*", "", first_line).rstrip(". ")
    return InputError(f"Cannot {verb} {url}: {reason}.", STORE_ERROR_HINT)


def _probe_store(url: str) -> StoreFailure | None:
    """Return why the prefix `url` cannot be listed, or None if it can or the cause is unknown."""
    scheme, bucket, key = _split_url(url)
    options = tuple(get_storage_options(url).items())
    if scheme == "s3":
        return probe_s3(bucket, key, options)
    return probe_with_obstore(_create_store(f"{scheme}://{bucket}", options), key)
