"""Saved reports and the JSON Schema stay compatible with schema version 1."""

import json

from helpers import REPOSITORY_ROOT, validate_report

import fcaudit

# This file represents the reports that users have saved. Never regenerate it.
VERSION_1_REPORT_PATH = REPOSITORY_ROOT / "tests" / "data" / "report-v1.json"


def test_version_1_report_loads_with_defaults_for_added_keys():
    saved = validate_report(json.loads(VERSION_1_REPORT_PATH.read_text()))
    expected = saved | {
        "sections": {},
        "columns": saved["columns"] | {"reasons": {}, "calendar": [], "sample_counts": {}},
        "grains": [grain | {"rank_by": "wape", "tied": []} for grain in saved["grains"]],
        "comparisons": [comparison | {"metric": "wape"} for comparison in saved["comparisons"]],
    }
    expected["lags"] = None
    for finding in expected["findings"]:
        finding["accepted"] = []
        finding["scope"] = None
    assert fcaudit.load(VERSION_1_REPORT_PATH).to_dict() == expected


def test_schema_requires_exactly_the_version_1_keys(cli):
    required_keys = set(cli("schema").json["required"])
    assert required_keys == set(json.loads(VERSION_1_REPORT_PATH.read_text()))
