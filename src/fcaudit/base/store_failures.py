"""Classification of object store errors by type and error code.

obstore and Polars have no type for a failed listing, a failed connection or a missing bucket.
In those cases a second request probes the store for the cause.
"""

import os
from enum import Enum
from functools import cache
from typing import Any

lazy import boto3
lazy from botocore import UNSIGNED
lazy from botocore.config import Config
lazy from botocore.exceptions import (
    BotoCoreError,
    ClientError,
    ConnectTimeoutError,
    HTTPClientError,
    ReadTimeoutError,
)
lazy from botocore.exceptions import ConnectionError as BotoConnectionError
lazy from obstore.exceptions import (
    BaseError,
    GenericError,
    PermissionDeniedError,
    UnauthenticatedError,
)
lazy from obstore.store import ObjectStore

from fcaudit.base.errors import iter_error_chain

PROBE_TIMEOUT_SECONDS = 5

# Storage options or environment variables, in a form that can be a cache key.
type FrozenOptions = tuple[tuple[str, str], ...]


class StoreFailure(Enum):
    """The cause of a failed request. The value is the text for the error message."""

    BUCKET_NOT_FOUND = "there is no such bucket"
    OBJECT_NOT_FOUND = "it does not exist"
    INVALID_CREDENTIALS = "the store did not accept the credentials"
    ACCESS_DENIED = "access is denied"
    LISTING_FAILED = "there is no such bucket, or listing it is denied"
    TIMEOUT = "the store did not answer in time"
    UNREACHABLE = "the store could not be reached, or the connection was lost"


FAILURE_BY_S3_ERROR_CODE = {
    "NoSuchBucket": StoreFailure.BUCKET_NOT_FOUND,
    "InvalidAccessKeyId": StoreFailure.INVALID_CREDENTIALS,
    "SignatureDoesNotMatch": StoreFailure.INVALID_CREDENTIALS,
    "ExpiredToken": StoreFailure.INVALID_CREDENTIALS,
}
FAILURE_BY_HTTP_STATUS = {
    401: StoreFailure.INVALID_CREDENTIALS,
    403: StoreFailure.ACCESS_DENIED,
    404: StoreFailure.OBJECT_NOT_FOUND,
}
# These can describe a store that still allows single objects to be read and written.
LISTING_FAILURES = (StoreFailure.ACCESS_DENIED, StoreFailure.LISTING_FAILED)


def classify_error(error: BaseException) -> StoreFailure | None:
    """Return the failure that the type of `error` or of one of its causes implies, or None."""
    for cause in iter_error_chain(error):
        if isinstance(cause, FileNotFoundError):
            return StoreFailure.OBJECT_NOT_FOUND
        if isinstance(cause, UnauthenticatedError):
            return StoreFailure.INVALID_CREDENTIALS
        if isinstance(cause, PermissionDeniedError | PermissionError):
            return StoreFailure.ACCESS_DENIED
        if isinstance(cause, TimeoutError):
            return StoreFailure.TIMEOUT
        if isinstance(cause, ConnectionError):
            return StoreFailure.UNREACHABLE
    return None


def classify_boto_error(error: Exception) -> StoreFailure | None:
    """Return the failure that the type, error code or status of a boto3 `error` implies."""
    if isinstance(error, ClientError):
        code = error.response.get("Error", {}).get("Code")
        status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode")
        return FAILURE_BY_S3_ERROR_CODE.get(code) or FAILURE_BY_HTTP_STATUS.get(status)
    if isinstance(error, ConnectTimeoutError | ReadTimeoutError):
        return StoreFailure.TIMEOUT
    if isinstance(error, BotoConnectionError | HTTPClientError):
        return StoreFailure.UNREACHABLE
    return None


def probe_s3(bucket: str, key: str, options: FrozenOptions) -> StoreFailure | None:
    """Return why the prefix `key` of `bucket` cannot be listed with `options`, or None.

    Uses boto3, which exposes S3's error code and has types for connection errors.
    """
    try:
        client = _create_s3_probe_client(options)
        client.list_objects_v2(Bucket=bucket, Prefix=f"{key}/" if key else "", MaxKeys=1)
    except (BotoCoreError, ClientError) as error:
        return classify_boto_error(error)
    return None


@cache
def _create_s3_probe_client(options: FrozenOptions) -> Any:
    """Return a client with the endpoint and credentials that obstore takes from `options`."""
    values = dict(options)
    # A shared session cannot create clients from several threads.
    return boto3.Session().client(
        "s3",
        region_name=values["aws_region"],
        # obstore also reads AWS_ENDPOINT, and boto3 does not.
        endpoint_url=values.get("aws_endpoint_url") or os.environ.get("AWS_ENDPOINT"),
        aws_access_key_id=values.get("aws_access_key_id"),
        aws_secret_access_key=values.get("aws_secret_access_key"),
        aws_session_token=values.get("aws_session_token"),
        config=Config(
            signature_version=UNSIGNED if "aws_skip_signature" in values else None,
            connect_timeout=PROBE_TIMEOUT_SECONDS,
            read_timeout=PROBE_TIMEOUT_SECONDS,
            retries={"total_max_attempts": 1},
        ),
    )


def probe_with_obstore(store: ObjectStore, key: str) -> StoreFailure | None:
    """Return why the prefix `key` of `store` cannot be listed, or None.

    Starts with a HEAD request, for which obstore has typed errors.
    """
    try:
        store.head(key or "probe")
    except FileNotFoundError:
        pass  # The store responded.
    except GenericError:
        return StoreFailure.UNREACHABLE
    except (BaseError, ValueError) as error:
        return classify_error(error)
    try:
        next(store.list(key or None, chunk_size=1), None)
    except BaseError, FileNotFoundError:
        return StoreFailure.LISTING_FAILED
    return None
