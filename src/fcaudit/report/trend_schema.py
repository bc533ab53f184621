"""The JSON Schema of the output of `trend`."""

from typing import Any

from pydantic import TypeAdapter

from fcaudit.report.results import SCHEMA_VERSION
from fcaudit.report.trends import Trend


def build_trend_json_schema() -> dict[str, Any]:
    """Return the JSON Schema of a saved trend."""
    schema = TypeAdapter(Trend).json_schema()
    schema["properties"]["schema_version"] = {"const": SCHEMA_VERSION}
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}
