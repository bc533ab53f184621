"""JSON serialisation of results, the JSON Schema of a report, and loading of saved reports."""

import io
import json
import os
from dataclasses import fields
from functools import cache
from typing import Any

lazy from pydantic import TypeAdapter, ValidationError

from fcaudit.base import limits
from fcaudit.base.errors import InputError
from fcaudit.base.urls import is_object_store_url
from fcaudit.report.command_result import CommandResult
from fcaudit.report.json_values import to_json_value
from fcaudit.report.results import SCHEMA_VERSION, Report, Score
lazy from fcaudit.base import object_store

SCORE_FIELD_NAMES = frozenset(field.name for field in fields(Score))
INVALID_REPORT_HINT = "Use a whole report written by `fcaudit score --output report.json`."


def to_json(result: CommandResult) -> str:
    """Return `result` as indented JSON with a trailing newline."""
    return json.dumps(to_json_value(result), indent=2, allow_nan=False) + "\n"


@cache
def _get_report_adapter() -> TypeAdapter[Report]:
    return TypeAdapter(Report)


def build_json_schema() -> dict[str, Any]:
    """Return the JSON Schema of a saved report.

    As in `to_json_value`, chart data is omitted and each metric is a key of its score record.
    """
    schema = _get_report_adapter().json_schema()
    del schema["properties"]["chart_data"]
    for class_name in ("OptionalChartData", "ChartData", "GrainChartData", "SeriesTable", "Plot"):
        del schema["$defs"][class_name]
    schema["properties"]["schema_version"] = {"const": SCHEMA_VERSION}
    score_schema = schema["$defs"]["Score"]
    score_schema["required"].remove("values")
    values_schema = score_schema["properties"].pop("values")
    score_schema["additionalProperties"] = values_schema["additionalProperties"]
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}


def load_scored_report(source: str | os.PathLike[str] | Report) -> Report:
    """Return `source`, or the report at that path. Raises InputError if it has no scores."""
    path, report = ("The report", source) if isinstance(source, Report) else (source, load(source))
    if not report.scores:
        raise InputError(f"{path} was written by `screen`, and has no scores.", INVALID_REPORT_HINT)
    return report


def load(path: str | os.PathLike[str]) -> Report:
    """Read the saved JSON report at `path`, a local path or an object store URL.

    Raises `InputError` if the file is unreadable, is not a valid report, or has a newer schema.
    """
    document = _read_json(os.fspath(path))
    version = document.get("schema_version") if isinstance(document, dict) else None
    if isinstance(version, int) and version > SCHEMA_VERSION:
        raise InputError(
            f"{path} has schema version {version}, and this fcaudit reads up to {SCHEMA_VERSION}.",
            "Upgrade fcaudit.",
        )
    if version != SCHEMA_VERSION or not isinstance(document.get("scores"), list):
        raise InputError(f"{path} is not an fcaudit report.", INVALID_REPORT_HINT)
    return _parse_report(document, path)


def _read_json(path: str) -> Any:
    try:
        return json.loads(_read_bytes(path), parse_constant=_reject_non_finite_number)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.", INVALID_REPORT_HINT) from None
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"{path} is truncated or is not JSON: {error}.", INVALID_REPORT_HINT
        ) from None


def _read_bytes(path: str) -> bytes:
    if is_object_store_url(path):
        _validate_size(path, sum(item.size_bytes for item in object_store.list_objects(path)))
        buffer = io.BytesIO()
        object_store.download_object(path, buffer)
        return buffer.getvalue()
    _validate_size(path, os.path.getsize(path))
    with open(path, "rb") as file:
        return file.read()


def _validate_size(path: str, size_bytes: int) -> None:
    limits.validate_limit(
        limits.MAX_REPORT_BYTES, size_bytes, f"bytes in {path}", INVALID_REPORT_HINT
    )


def _reject_non_finite_number(literal: str) -> None:
    raise ValueError(f"{literal} is not a number")


def _parse_report(document: dict[str, Any], path: str | os.PathLike[str]) -> Report:
    """Validate `document` and convert it to a `Report`. `path` is for error messages."""
    for score in document["scores"]:
        if isinstance(score, dict):
            score["values"] = {
                key: value for key, value in score.items() if key not in SCORE_FIELD_NAMES
            }
    try:
        report = _get_report_adapter().validate_python(document)
    except ValidationError as error:
        first_error = error.errors()[0]
        location = ".".join(map(str, first_error["loc"]))
        raise InputError(
            f"{path} is damaged at {location}: {first_error['msg']}.", INVALID_REPORT_HINT
        ) from None
    has_scores = all(report.select_scores(grain.grain) for grain in report.grains)
    if not report.grains or not (has_scores or "screen" in report.sections):
        raise InputError(f"{path} is damaged: a grain has no scores.", INVALID_REPORT_HINT)
    return report
