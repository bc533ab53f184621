"""The workflow of `trend`: it loads saved reports and compares them."""

import os
from collections.abc import Sequence

from fcaudit.base.errors import InputError
from fcaudit.base.urls import is_object_store_url
from fcaudit.report import serialization
from fcaudit.report.results import Report
from fcaudit.report.trend_codes import TREND_FINDING_CODES
from fcaudit.report.trends import Trend
from fcaudit.rules.codes import validate_finding_codes
from fcaudit.rules.trend import build_trend
from fcaudit.settings.acceptances import AcceptEntry
from fcaudit.settings.options import FilePath
from fcaudit.settings.settings import format_source_name
lazy from fcaudit.base import object_store


def run_trend(
    sources: Sequence[FilePath | Report], fail_on: Sequence[str], accept: Sequence[AcceptEntry] = ()
) -> Trend:
    """Return the trend of the reports in `sources`.

    `fail_on` has the codes that fail it, unless `accept` matches the finding.
    """
    validate_finding_codes(fail_on, TREND_FINDING_CODES)
    reports = {
        f"<Report {number}>": serialization.load_scored_report(source)
        for number, source in enumerate(sources, 1)
        if isinstance(source, Report)
    }
    paths = [source for source in sources if not isinstance(source, Report)]
    if paths or not reports:
        reports |= {
            path: serialization.load_scored_report(path) for path in resolve_report_paths(paths)
        }
    return build_trend(reports, fail_on, accept)


def resolve_report_paths(sources: Sequence[FilePath]) -> list[str]:
    """Return `sources` with each directory or object prefix replaced by its JSON files.

    Subdirectories are not searched. Raises InputError if the result is empty.
    """
    paths = []
    for path in map(format_source_name, sources):
        if is_object_store_url(path) and not path.endswith(".json"):
            paths += [
                entry.url
                for entry in object_store.list_objects(path)
                if entry.url.endswith(".json") and os.path.dirname(entry.url) == path.rstrip("/")
            ]
        elif os.path.isdir(path):
            names = sorted(os.listdir(path))
            paths += [os.path.join(path, name) for name in names if name.endswith(".json")]
        else:
            paths.append(path)
    if not paths:
        raise InputError(
            "No report is given.", "Save some with `fcaudit score --output 'reports/{date}.json'`."
        )
    return paths
