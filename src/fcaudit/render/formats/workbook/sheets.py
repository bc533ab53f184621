"""The contents of a workbook's data sheets: records, column headings and charts."""

from collections.abc import Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import Literal, NamedTuple

from fcaudit.base import formatting
from fcaudit.render.formats.window_labels import WINDOW_LABELS
from fcaudit.render.formats.workbook.sheet_names import MAX_SHEET_NAME_LENGTH
from fcaudit.report.results import Report
from fcaudit.report.sections import Heading, Record, SectionInfo, Unit
from fcaudit.report.trends import Trend

FILL_RATE_MARGIN, MAX_PLOTTED_FILL_RATE = 15, 99.5  # In percent.
UPPERCASE_KEYS = ("wape", "mape", "mae", "rmse")
SCORE_KEYS = (
    "grain",
    "model",
    "slice",
    "series",
    "points",
    "zero_actuals",
    "volume",
    "actual_total",
    "forecast_total",
)
UNIT_BY_KEY: dict[str, Unit | Literal["bias"]] = {
    "wape": "percent",
    "mape": "percent",
    "error_share": "percent",
    "zero_share": "percent",
    "tail_share": "percent",
    "stockout_rate": "percent",
    "churn": "percent",
    "lead_time_wape": "percent",
    "noise_floor": "percent",
    "bias": "bias",
    "bias_before": "bias",
    "bias_after": "bias",
    "rank": "count",
    "points": "count",
    "series": "count",
    "zero_actuals": "count",
}
# The values of these keys are fcaudit's identifiers, and never the user's text.
IDENTIFIER_KEYS = ("window", "cause", "rule", "remedy")
LABEL_BY_IDENTIFIER = WINDOW_LABELS | {
    "one_off": "One-off",
    "phase_out": "Phase-out",
    "stockout": "Stock-out",
}
SHEET_NAME_BY_SECTION = {"scorecard": "Scorecard data", "accuracy_by_period": "Accuracy data"}


class SheetChart(NamedTuple):
    """A bar chart of the first `row_count` rows of a sheet. Columns are named by record key."""

    title: str
    category_column: str
    value_columns: tuple[str, ...]
    row_count: int


class SheetCurves(NamedTuple):
    """A chart of `y_column` against `x_column`, with a curve for each model of the overall rows."""

    title: str
    x_column: str
    y_column: str
    record_indices: dict[str, list[int]]  # By model. They are consecutive.


class Sheet(NamedTuple):
    """A sheet with one row per record and one column per key of `headings`."""

    name: str
    headings: dict[str, Heading]
    records: Sequence[Record]
    chart: SheetChart | None = None
    curves: SheetCurves | None = None
    caption: Sequence[str] = ()  # A title and notes above the table. A data sheet has none.
    # For each column that is compared with a target, the key that holds whether it is met.
    status_columns: Mapping[str, str] = MappingProxyType({})

    @property
    def header_row(self) -> int:
        """The zero-based index of the row of headings."""
        return len(self.caption) + 1 if self.caption else 0


def build_sheets(result: Report | Trend) -> Iterator[Sheet]:
    """Return the non-empty data sheets of `result`, in workbook order."""
    sheets = [_build_dataclass_sheet("Checks", result.checks)]
    if isinstance(result, Trend):
        sheets.append(_build_dataclass_sheet("Trend", result.points))
    else:
        for section, section_info in (result.section_info or {}).items():
            sheets.append(_build_section_sheet(result, section, section_info))
        sheets += [
            _build_dataclass_sheet("Incentives", result.incentives or ()),
            _build_score_sheet(result),
            _build_dataclass_sheet("Largest misses", result.offenders),
            _build_dataclass_sheet("Comparisons", result.comparisons),
        ]
    return (_restrict_chart(format_sheet_labels(sheet)) for sheet in sheets if sheet.records)


def format_identifier(identifier: str) -> str:
    """Return `identifier` in words, such as "Last 3 periods" for "last_3"."""
    if identifier in UPPERCASE_KEYS:
        return identifier.upper()
    words = identifier.replace("_", " ").replace("-", " ")
    return LABEL_BY_IDENTIFIER.get(identifier, words.capitalize())


def format_sheet_labels(sheet: Sheet) -> Sheet:
    """Return `sheet` with identifiers in words, and a column for each key of a slice or series."""
    records = [
        record | {key: format_identifier(record[key]) for key in IDENTIFIER_KEYS if record.get(key)}
        for record in sheet.records
    ]
    return _flatten_mapping_columns(sheet._replace(records=records))


def _build_headings(keys: Sequence[str]) -> dict[str, Heading]:
    return {key: Heading(format_identifier(key), UNIT_BY_KEY.get(key)) for key in keys}


def _build_dataclass_sheet(name: str, instances: Sequence[object]) -> Sheet:
    """Return a sheet with a column for each field of `instances` that is not a list."""
    records = [vars(instance) for instance in instances]
    first_record = records[0] if records else {}
    keys = [key for key, value in first_record.items() if not isinstance(value, list)]
    return Sheet(name, _build_headings(keys), records)


def _build_score_sheet(report: Report) -> Sheet:
    metric_headings = {
        metric: Heading(metric_info.label, "bias" if metric == "bias" else metric_info.unit)
        for metric, metric_info in report.metrics.items()
    }
    records = [vars(score) | score.values for score in report.scores]
    return Sheet("Scores", _build_headings(SCORE_KEYS) | metric_headings, records)


def _build_section_sheet(report: Report, section: str, section_info: SectionInfo) -> Sheet:
    grain = report.grains[0].grain
    model = report.get_primary_model(grain)
    # A chart plots the first rows, so those of the first grain and the primary model sort first.
    records = sorted(
        report.sections[section],
        key=lambda record: (record["grain"] != grain, record.get("model", model) != model),
    )
    headings = dict(section_info.headings)
    if len(report.grains) > 1:
        headings["grain"] = Heading("Grain")
    chart = None
    if section == "stairstep":
        chart = SheetChart(
            title="WAPE at each stage",
            category_column="stage",
            value_columns=("wape",),
            row_count=len(report.settings["stages"]),
        )
    elif section == "change_by" and records:
        records = [
            record | {"group": formatting.format_series_name(record["slice"])} for record in records
        ]
        slice_keys = list(records[0]["slice"])
        if len(slice_keys) != 1:
            headings = {"group": Heading("Group")} | headings
        grain_records = report.get_section_records(section, grain)
        chart = SheetChart(
            title="What moved WAPE, in points",
            category_column="group" if "group" in headings else f"slice {slice_keys[0]}",
            value_columns=("rate", "mix", "other"),
            row_count=sum(record["model"] == model for record in grain_records),
        )
    curves = None
    if section == "tradeoff":
        records.sort(key=lambda record: (record["grain"] != grain, bool(record["slice"])))
        curves = _build_tradeoff_curves(records, grain, report.settings["fill_rate"])
    name = SHEET_NAME_BY_SECTION.get(section, format_identifier(section)[:MAX_SHEET_NAME_LENGTH])
    return Sheet(name=name, headings=headings, records=records, chart=chart, curves=curves)


def _build_tradeoff_curves(
    records: Sequence[Record], grain: str, fill_rate: float
) -> SheetCurves | None:
    """Return the overall curves at `grain`, from a little below `fill_rate` until they are flat."""
    indices_by_model: dict[str, list[int]] = {}
    for index, record in enumerate(records):
        if record["grain"] != grain or record["slice"]:
            break
        indices = indices_by_model.get(record["model"], [])
        is_complete = indices and records[indices[-1]]["fill_rate"] >= MAX_PLOTTED_FILL_RATE
        if (indices or record["fill_rate"] >= fill_rate - FILL_RATE_MARGIN) and not is_complete:
            indices_by_model[record["model"]] = [*indices, index]
    if not indices_by_model:
        return None
    return SheetCurves("Stock against fill rate", "fill_rate", "average_stock", indices_by_model)


def _flatten_mapping_columns(sheet: Sheet) -> Sheet:
    """Give each key of a slice or series its own column, so that filters and pivot tables work.

    Columns that contain only None are dropped.
    """
    headings: dict[str, Heading] = {}
    records = [dict(record) for record in sheet.records]
    for key, heading in sheet.headings.items():
        if not isinstance(records[0].get(key), Mapping):
            if any(record.get(key) is not None for record in records):
                headings[key] = heading
            continue
        for record in records:
            for nested_key, value in record[key].items():
                record[f"{key} {nested_key}"] = value
                headings.setdefault(f"{key} {nested_key}", Heading(nested_key))
        flattened_keys = [name for name in headings if name.startswith(f"{key} ")]
        for record in records:
            for flattened_key in flattened_keys:
                record.setdefault(flattened_key, "(all)")
    return sheet._replace(headings=headings, records=records)


def _restrict_chart(sheet: Sheet) -> Sheet:
    """Restrict the chart of `sheet` to the cells that exist. Remove it if it plots no value."""
    chart = sheet.chart
    if chart is None:
        return sheet
    records = sheet.records[: chart.row_count]
    value_columns = tuple(key for key in chart.value_columns if key in sheet.headings)
    has_values = any(record.get(key) is not None for record in records for key in value_columns)
    if not has_values or chart.category_column not in sheet.headings:
        return sheet._replace(chart=None)
    return sheet._replace(chart=chart._replace(value_columns=value_columns, row_count=len(records)))
