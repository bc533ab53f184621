"""Disk space errors are detected by errno or by a probe, never by their text."""

import errno
import os
import resource
from pathlib import Path

import polars as pl
import pytest

from fcaudit.base.errors import DISK_SPACE_ERRNOS, detect_disk_space_error, iter_error_chain

UNTYPED_ERROR = pl.exceptions.ComputeError("any text")


@pytest.mark.parametrize("error_number", DISK_SPACE_ERRNOS)
@pytest.mark.parametrize("link", ["__cause__", "__context__"])
def test_errno_is_detected_directly_and_through_wrapper(error_number, link):
    cause, wrapper = OSError(error_number, "any text"), RuntimeError()
    setattr(wrapper, link, cause)
    assert detect_disk_space_error(cause) == os.strerror(error_number)
    assert detect_disk_space_error(wrapper) == os.strerror(error_number)


def test_message_text_does_not_imply_full_disk(tmp_path):
    error = OSError(f"no column '{os.strerror(errno.ENOSPC)}'")
    assert detect_disk_space_error(error) is None
    assert detect_disk_space_error(error, str(tmp_path)) is None
    assert list(tmp_path.iterdir()) == []


def test_missing_destination_is_not_disk_space_error(tmp_path):
    assert detect_disk_space_error(UNTYPED_ERROR, str(tmp_path / "missing")) is None


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_full_device_is_probed_only_for_error_without_errno():
    assert detect_disk_space_error(UNTYPED_ERROR, "/dev/full") == os.strerror(errno.ENOSPC)
    assert detect_disk_space_error(OSError(errno.EACCES, "denied"), "/dev/full") is None


def test_exceeded_quota_is_detected_by_probe(tmp_path, monkeypatch):
    def raise_quota_error(descriptor):
        raise OSError(errno.EDQUOT, "any text")

    monkeypatch.setattr(os, "fsync", raise_quota_error)
    assert detect_disk_space_error(UNTYPED_ERROR, str(tmp_path)) == os.strerror(errno.EDQUOT)


@pytest.mark.parametrize(("size", "expected"), [(4096, os.strerror(errno.EFBIG)), (4095, None)])
def test_file_size_limit_is_detected_only_if_reached(tmp_path, monkeypatch, size, expected):
    monkeypatch.setattr(resource, "getrlimit", lambda _: (4096, 4096))
    (tmp_path / "partial").write_bytes(bytes(size))
    assert detect_disk_space_error(UNTYPED_ERROR, str(tmp_path)) == expected


def test_cyclic_error_chain_terminates():
    first, second = ValueError(), ValueError()
    first.__cause__, second.__cause__ = second, first
    assert list(iter_error_chain(first)) == [first, second]
