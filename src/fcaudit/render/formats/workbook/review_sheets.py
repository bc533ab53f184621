"""The sheets that present a review: the scorecard, the accuracy by period and the worklists."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from fcaudit.base import formatting
from fcaudit.render.formats.window_labels import WINDOW_LABELS
from fcaudit.render.formats.workbook.sheet_names import build_unique_sheet_name
from fcaudit.render.formats.workbook.sheets import Sheet, format_sheet_labels
from fcaudit.render.views.review.records import select_review_records
from fcaudit.report.results import Report
from fcaudit.report.sections import Heading, Record

MAX_WORKLIST_SHEETS = 30
PERIOD_UNITS = ("hour", "day", "week", "month", "quarter", "year")
# The keys of the section `scorecard` without a "latest period" column, unless --metric names them.
HIDDEN_SCORECARD_KEYS = (
    *("model", "lag", "window", "slice", "points", "volume"),
    *("wape", "accuracy", "target", "met", "noise_floor"),
)
ACCURACY_NOTE = "Accuracy is 100% minus WAPE."
STATUS_LEGEND = "Green with ✓ meets the target. Red with ✗ is below it."


class ReviewSheets(NamedTuple):
    """The sheets of a review, and the number of groups that exceed MAX_WORKLIST_SHEETS."""

    scorecard: Sheet
    accuracy_by_period: Sheet | None
    worklists: list[Sheet]
    omitted_worklist_count: int

    def list_sheets(self) -> list[Sheet]:
        """Return the sheets in workbook order."""
        return [
            sheet for sheet in (self.scorecard, self.accuracy_by_period, *self.worklists) if sheet
        ]


def build_review_sheets(report: Report, reserved_names: Iterable[str]) -> ReviewSheets | None:
    """Return the sheets of `report`, or None if its primary model has no scorecard.

    No worklist is given one of `reserved_names`.
    """
    scorecard = _select_primary_records(report, "scorecard")
    if not scorecard:
        return None
    records_by_group: dict[tuple[tuple[str, str], ...], list[Record]] = {}
    for record in report.sections.get("worklist", ()):
        if record["slice"]:
            records_by_group.setdefault(tuple(record["slice"].items()), []).append(record)
    groups = sorted(records_by_group.values(), key=_sum_absolute_errors, reverse=True)
    names, worklists = list(reserved_names), []
    for records in groups[:MAX_WORKLIST_SHEETS]:
        group_name = formatting.format_series_name(records[0]["slice"])
        names.append(build_unique_sheet_name("Worklist", group_name, names))
        worklists.append(_build_worklist_sheet(report, names[-1], records))
    return ReviewSheets(
        scorecard=_build_scorecard_sheet(report, scorecard),
        accuracy_by_period=_build_period_sheet(report),
        worklists=worklists,
        omitted_worklist_count=len(groups) - len(worklists),
    )


def _select_primary_records(report: Report, section: str) -> list[Record]:
    records = []
    for summary in report.grains:
        if grain_records := report.get_section_records(section, summary.grain):
            model = select_review_records(report, summary).model
            records += [record for record in grain_records if record["model"] == model]
    return records


def _sum_absolute_errors(records: Sequence[Record]) -> float:
    return float(sum(record["absolute_error"] or 0 for record in records))


def _build_scorecard_sheet(report: Report, records: Sequence[Record]) -> Sheet:
    windows = {record["window"] for record in records}
    labels = {window: label for window, label in WINDOW_LABELS.items() if window in windows}
    section_headings = (report.section_info or {})["scorecard"].headings
    requested_metrics = {name.lower() for name in report.settings.get("metric") or ()}
    latest_headings = {
        key: Heading(f"{heading.label}, latest period", heading.unit)
        for key, heading in section_headings.items()
        if key not in HIDDEN_SCORECARD_KEYS or key in requested_metrics
    }
    return _build_accuracy_grid("Scorecard", records, "window", labels, latest_headings)


def _build_period_sheet(report: Report) -> Sheet | None:
    """Return the accuracy in each period of the first grain, because grains differ in periods."""
    grain = report.grains[0].grain
    records = _select_primary_records(report, "accuracy_by_period")
    records = [record for record in records if record["grain"] == grain]
    if not records:
        return None
    unit = grain.rpartition("-")[2]
    name = f"Accuracy by {unit if unit in PERIOD_UNITS else 'period'}"
    labels = {record["period"]: record["period"] for record in records}
    return _build_accuracy_grid(name, records, "period", labels, {})


def _build_accuracy_grid(
    name: str,
    records: Sequence[Record],
    pivot_key: str,
    labels: Mapping[str, str],
    latest_headings: Mapping[str, Heading],
) -> Sheet:
    """Return a sheet with a row for each grain, lag and slice of `records`.

    It has an accuracy column for each value of `pivot_key` in `labels`, and then the values of the
    latest window for `latest_headings`.
    """
    rows: dict[object, Record] = {}
    for record in records:
        row_key = (record["grain"], record["lag"], *record["slice"].items())
        if row_key not in rows:
            rows[row_key] = _build_row_labels(record)
        row, pivot_value = rows[row_key], record[pivot_key]
        row[f"accuracy {pivot_value}"] = record["accuracy"]
        row[f"met {pivot_value}"] = record["met"]
        if pivot_value == "latest":
            row |= {key: record.get(key) for key in latest_headings}
    headings = {"group": Heading("Group")}
    for key, heading in {
        "grain": Heading("Grain"),
        "model": Heading("Model"),
        "lag": Heading("Lag", "count"),
    }.items():
        if len({record[key] for record in records}) > 1:
            headings[key] = heading
    note = ACCURACY_NOTE
    if any(record["target"] is not None for record in records):
        headings["target"] = Heading("Target", "percent")
        note += f" {STATUS_LEGEND}"
    headings |= {f"accuracy {value}": Heading(label, "percent") for value, label in labels.items()}
    return Sheet(
        name=name,
        headings=headings | dict(latest_headings),
        records=list(rows.values()),
        caption=(name, f"Accuracy of {describe_scope(records)}.", note),
        status_columns={f"accuracy {value}": f"met {value}" for value in labels},
    )


def _build_row_labels(record: Record) -> Record:
    row = {key: record[key] for key in ("grain", "model", "lag", "target")}
    if record["slice"]:
        return row | {"group": formatting.format_slice_name(record["slice"])}
    # `series_name` marks the rows that the summary's chart plots.
    series_name = "Accuracy" if record["lag"] is None else f"Lag {record['lag']}"
    return row | {"group": "Overall", "series_name": series_name}


def describe_scope(records: Sequence[Record]) -> str:
    """Return the models, grains and lags of `records` in words."""

    def list_values(key: str) -> list[str]:
        return list(
            dict.fromkeys(str(record[key]) for record in records if record[key] is not None)
        )

    models, grains, lags = list_values("model"), list_values("grain"), list_values("lag")
    text = f"{formatting.format_list(models)} by {formatting.format_list(grains)}"
    if lags:
        text += f", at {'lag' if len(lags) == 1 else 'lags'} {formatting.format_list(lags)}"
    return text


def _build_worklist_sheet(report: Report, name: str, records: Sequence[Record]) -> Sheet:
    section_headings = (report.section_info or {})["worklist"].headings
    headings = {
        key: heading for key, heading in section_headings.items() if key not in ("slice", "model")
    }
    if len(report.grains) > 1:
        headings["grain"] = Heading("Grain")
    lag = report.sections["scorecard"][0]["lag"]  # The worklist uses the first of --lags.
    scope = describe_scope([record | {"lag": lag} for record in records])
    caption = (
        f"Worklist for {formatting.format_slice_name(records[0]['slice'])}",
        f"The largest errors of {scope}.",
    )
    return format_sheet_labels(Sheet(name, headings, records, caption=caption))
