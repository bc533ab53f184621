"""The Prometheus text format. No label contains a product, which keeps the cardinality low."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import NamedTuple

from fcaudit.base import formatting
from fcaudit.base.errors import InputError
from fcaudit.render.views.inputs import format_forecast_paths
from fcaudit.report.results import GrainSummary, Report
from fcaudit.report.trends import Trend, group_trend_points
from fcaudit.settings.parsers import parse_unique_strings

MAX_MODELS = 50
MAX_CHECKS = 200
OUTCOME_FIGURES = {
    "screen": ("flagged_series", "flagged_share"),
    "remedies": ("gain",),
    "simulation": ("fill_rate", "average_stock", "total_cost"),
}
LABEL_NAME_PATTERN = r"(?!__)[a-zA-Z_][a-zA-Z0-9_]*"
RESERVED_LABELS = frozenset(
    {
        "check",
        "code",
        "grain",
        "input",
        "level",
        "model",
        "reason",
        "remedy",
        "severity",
        "until",
        "where",
    }
)
SUFFIX_BY_UNIT = {"percent": "_percent", "points": "_percentage_points"}


class Sample(NamedTuple):
    """One value of a gauge. It is omitted if `value` is None, and so is an empty label."""

    name: str
    help_text: str
    value: float | None
    labels: Mapping[str, str] = {}


def parse_labels(option_value: object) -> dict[str, str]:
    """Return the labels in `option_value`, one KEY=VALUE or several.

    Raises InputError if a label is invalid or repeated.
    """
    labels = {}
    for text in parse_unique_strings(option_value):
        name, _, value = text.partition("=")
        if name in labels:
            raise InputError(f"--label '{name}' has two values.", "Give each key once.")
        labels[name] = value
    _validate_labels(labels)
    return labels


def _validate_labels(labels: Mapping[str, str]) -> None:
    """Raise InputError if one of `labels` has an invalid or reserved name, or an empty value."""
    for name, value in labels.items():
        if not re.fullmatch(LABEL_NAME_PATTERN, name):
            raise InputError(
                f"--label '{name}' is not a valid Prometheus label name.",
                "Use ASCII letters, digits and underscores, and start with a letter.",
            )
        if name in RESERVED_LABELS:
            raise InputError(
                f"--label '{name}' is a label that fcaudit sets.", "Choose another name."
            )
        if not value:
            raise InputError(f"--label '{name}' has no value.", "Write it as KEY=VALUE.")


def render_result(result: Report | Trend, labels: Mapping[str, str] | None = None) -> str:
    """Return `result` as gauges, grouped by metric family. Every sample has `labels`.

    A collector serves only one of two equal series, so every sample has the label `audit`, which
    defaults to the names of the inputs. Raises InputError if one of `labels` is invalid.
    """
    _validate_labels(labels or {})
    if isinstance(result, Report):
        prefix, result_samples = "fcaudit_", _iter_report_samples(result)
        audit_name = format_forecast_paths(result.inputs)
    else:
        prefix, result_samples = "fcaudit_trend_", _iter_trend_samples(result)
        audit_name = "trend"
    common_labels = {"audit": audit_name, **(labels or {})}
    lines_by_family: dict[str, list[str]] = {}
    seen_series: set[str] = set()
    for sample in (*_iter_common_samples(result), *result_samples):
        if sample.value is None:
            continue
        name = prefix + sample.name
        series = name + _format_labels({**common_labels, **sample.labels})
        # A collector discards the whole file if it contains a duplicate series.
        if series in seen_series:
            continue
        seen_series.add(series)
        if name not in lines_by_family:
            lines_by_family[name] = [f"# HELP {name} {sample.help_text}", f"# TYPE {name} gauge"]
        lines_by_family[name].append(f"{series} {sample.value:.12g}")
    return "".join(f"{line}\n" for lines in lines_by_family.values() for line in lines)


def _format_labels(labels: Mapping[str, str]) -> str:
    pairs = [f'{name}="{_escape_label_value(value)}"' for name, value in labels.items() if value]
    return "{" + ",".join(pairs) + "}" if pairs else ""


def _escape_label_value(value: str) -> str:
    return re.sub(r'["\\]', r"\\\g<0>", formatting.escape_control_characters(value))


def _iter_common_samples(result: Report | Trend) -> Iterator[Sample]:
    timestamp = datetime.fromisoformat(result.generated_at).timestamp()
    yield Sample("last_run_timestamp_seconds", "When the report was made.", timestamp)
    yield Sample("gate_passed", "1 if every check passed.", result.passed)
    # Failed checks sort first, so that the limit drops passed checks before them.
    for check in sorted(result.checks, key=lambda check: check.passed)[:MAX_CHECKS]:
        labels = {"check": check.check, "grain": check.grain or "", "model": check.model or ""}
        yield Sample("check_passed", "1 if the check passed.", check.passed, labels)
    warning_count = sum(finding.is_unaccepted_warning for finding in result.findings)
    yield Sample("warnings", "Findings that are warnings.", warning_count)
    acceptances = dict.fromkeys(
        (finding.code, acceptance) for finding in result.findings for acceptance in finding.accepted
    )
    for code, acceptance in acceptances:
        labels = {
            "code": code,
            "model": acceptance.model or "",
            "until": acceptance.until,
            "reason": acceptance.reason,
        }
        yield Sample("finding_accepted", "1 for each accepted finding.", 1, labels)
    finding_counts = Counter(
        (finding.code, "accepted" if finding.is_accepted() else finding.severity)
        for finding in result.findings
    )
    for (code, severity), count in finding_counts.items():
        yield Sample("findings", "Findings by code.", count, {"code": code, "severity": severity})


def _iter_report_samples(report: Report) -> Iterator[Sample]:
    scope_labels = {
        "input": format_forecast_paths(report.inputs),
        "where": ", ".join(report.settings["where"]),
    }
    yield Sample("report_info", "What was scored.", 1, scope_labels)
    yield Sample("rows_read", "Rows read.", report.rows.read)
    yield Sample("rows_scored", "Rows scored.", report.rows.scored)
    for reason, count in report.rows.excluded.items():
        yield Sample("rows_left_out", "Rows left out, by reason.", count, {"reason": reason})
    yield from _iter_outcome_samples(report)
    if not report.scores:
        return
    models = [*report.list_models_by_priority(report.grains[0].grain), *report.columns.models]
    exported_models = list(dict.fromkeys(models))[:MAX_MODELS]
    omitted_count = len(report.columns.models) - len(exported_models)
    yield Sample("models_left_out", "Models past the limit.", omitted_count)
    for model in exported_models:
        share = report.coverage[model].volume
        yield Sample("coverage_percent", "The share of volume forecast.", share, {"model": model})
    for grain in report.grains:
        yield from _iter_grain_samples(report, grain, exported_models)


def _iter_outcome_samples(report: Report) -> Iterator[Sample]:
    """Yield the overall figures of the sections in OUTCOME_FIGURES."""
    for section, keys in OUTCOME_FIGURES.items():
        for record in report.sections.get(section, ()):
            if record["slice"] or record["model"] not in report.columns.models[:MAX_MODELS]:
                continue
            labels = {name: record.get(name, "") for name in ("grain", "model", "remedy")}
            for key in keys:
                unit = (report.section_info or {})[section].headings[key].unit
                name = key + SUFFIX_BY_UNIT.get(unit or "", "")
                yield Sample(name, f"{key} in the section {section}.", record[key], labels)


def _iter_grain_samples(report: Report, grain: GrainSummary, models: list[str]) -> Iterator[Sample]:
    grain_labels = {"grain": grain.grain}
    yield Sample("series", "Series scored.", grain.series, grain_labels)
    yield Sample("zero_actuals", "Points with a zero actual.", grain.zero_actuals, grain_labels)
    for score in report.select_scores(grain.grain):
        if score.model not in models:
            continue
        for metric, metric_info in report.metrics.items():
            name, _, level = metric.partition("@")
            yield Sample(
                name=name + SUFFIX_BY_UNIT.get(metric_info.unit, ""),
                help_text=f"The metric {name}; see fcaudit metrics.",
                value=score.values[metric],
                labels=grain_labels | {"model": score.model, "level": level},
            )


def _iter_trend_samples(trend: Trend) -> Iterator[Sample]:
    newest_models_first = dict.fromkeys(point.model for point in reversed(trend.points))
    exported_models = list(newest_models_first)[:MAX_MODELS]
    for (grain, model), points in group_trend_points(trend.points).items():
        if model not in exported_models:
            continue
        labels = {"grain": grain, "model": model}
        is_current = points[-1].source == trend.reports[-1]
        yield Sample("model_present", "1 if the latest report has the model.", is_current, labels)
        if not is_current:
            continue
        yield Sample("wape_percent", "The latest report's wape.", points[-1].wape, labels)
        yield Sample("bias_percent", "The latest report's bias.", points[-1].bias, labels)
    for verdict in trend.verdicts:
        if verdict.model in exported_models and verdict.verdict != "unknown":
            labels = {"grain": verdict.grain, "model": verdict.model}
            yield Sample("worse", "1 if WAPE clearly rose.", verdict.verdict == "worse", labels)
