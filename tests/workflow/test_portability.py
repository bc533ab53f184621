"""The behaviour of Windows, simulated: locked files, missing inodes, URLs and error codes."""

import errno
import os
from pathlib import Path

import pytest
from helpers import write_text_file

from fcaudit import InputError
from fcaudit.base.errors import detect_disk_space_error
from fcaudit.base.paths import convert_file_url, expand_wildcards
from fcaudit.workflow.atomic_writer import AtomicWriter, validate_output_paths


@pytest.mark.parametrize("locked_name", ["a.json", "c.xlsx"])
@pytest.mark.parametrize("has_hard_links", [True, False])
def test_locked_output_leaves_every_output_unchanged(monkeypatch, locked_name, has_hard_links):
    replace_file = os.replace

    def raise_permission_error(*_):
        raise PermissionError(errno.EACCES, "Access is denied")

    def replace_unless_locked(source, target):
        if os.path.basename(target) == locked_name:
            raise_permission_error()
        replace_file(source, target)

    for name in ("a.json", "c.xlsx"):
        write_text_file(name, "old")
    monkeypatch.setattr(os, "replace", replace_unless_locked)
    if not has_hard_links:
        monkeypatch.setattr(os, "link", raise_permission_error)
    with pytest.raises(InputError, match=f"{locked_name}.*Excel"), AtomicWriter() as writer:
        for name in ("a.json", "b.csv", "c.xlsx"):
            writer.write_file(name, lambda file: file.write(b"new"))
    contents = {path.name: path.read_text() for path in Path().iterdir()}
    assert contents == {"a.json": "old", "c.xlsx": "old"}


def test_files_without_inodes_are_compared_by_path(monkeypatch):
    read_status = os.stat

    def read_status_without_inode(*arguments, **options):
        mode, _, *other_fields = read_status(*arguments, **options)
        return os.stat_result((mode, 0, *other_fields))

    for name in ("data/sales.csv", "scores.csv"):
        write_text_file(name, "actual,forecast\n1,2\n")
    monkeypatch.setattr(os, "stat", read_status_without_inode)
    validate_output_paths(["scores.csv"], ["data", "data/sales.csv"])
    with pytest.raises(InputError, match="would overwrite"):
        validate_output_paths(["./data/sales.csv"], ["data/sales.csv"])
    with pytest.raises(InputError, match="in the input directory"):
        validate_output_paths(["data/scores.csv"], ["data"])


@pytest.mark.parametrize(
    ("location", "expected_path"),
    [
        ("file:///C:/lake", "C:/lake"),
        ("file:/C:/lake", "C:/lake"),
        ("file://C:/lake", "C:/lake"),
        ("file:///srv/lake", "/srv/lake"),
        ("file:/srv/lake", "/srv/lake"),
        ("file://server/share/lake", "//server/share/lake"),
        ("s3://plans/lake", "s3://plans/lake"),
    ],
)
def test_file_url_is_converted_to_a_path(location, expected_path):
    assert convert_file_url(location) == expected_path


def test_wildcards_are_expanded():
    for name in ("b.csv", "a.csv", "~$a.csv", "a.txt"):
        write_text_file(f"[1]/{name}", "")
    literals = ["missing*.csv", "s3://plans/*.csv", "-"]
    assert expand_wildcards(["[1]/*.csv", *literals]) == ["[1]/a.csv", "[1]/b.csv", *literals]


@pytest.mark.parametrize(("code", "is_full"), [(39, True), (112, True), (1295, True), (87, False)])
def test_full_disk_is_detected_by_its_windows_code(code, is_full):
    error = OSError(errno.EINVAL, "Auf dem Datenträger ist ein Fehler aufgetreten")
    error.winerror = code
    assert bool(detect_disk_space_error(error)) == is_full


def test_command_expands_wildcards_in_file_arguments(cli):
    for sku in "ab":
        write_text_file(f"{sku}.csv", f"sku,actual,forecast\n{sku},10,12\n")
    assert cli("score *.csv --format json").json["rows"]["read"] == 2
