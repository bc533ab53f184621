"""Seeded generator of CSV tables whose true reading is known. It does not import fcaudit."""

import csv
import io
import math
import random
from dataclasses import dataclass

from read.schema import table_decoys as decoys
from read.schema.table_decoys import Cell, Columns, Row
from read.schema.table_values import (
    UNITS,
    Timeline,
    add_model,
    choose_period_format,
    generate_id_labels,
    generate_points,
)
from read.schema.table_vocabulary import ARBITRARY_HEADERS, METHOD_NAMES, choose_vocabulary

LAYOUT_WEIGHTS = {
    "model columns": 28,
    "long": 16,
    "key figures": 10,
    "origins": 10,
    "lags": 7,
    "quantiles": 9,
    "period columns": 8,
    "separate actuals": 12,
}
KEY_FIGURE_LAYOUTS = ("key figures", "period columns")
MIN_ROWS = 20
MAX_ROWS = 400
QUANTILE_FACTORS = {10: 0.75, 50: 1, 90: 1.3}


@dataclass(frozen=True)
class Reading:
    """The sorted WAPEs of the models, in percent, and the counts that each model is scored on."""

    wapes: tuple[float, ...]
    point_count: int
    series_count: int


@dataclass(frozen=True)
class GeneratedTable:
    """CSV text and its true reading. `actual` and `forecasts` are the values of those options."""

    seed: int
    layout: str
    language: str
    decoys: tuple[str, ...]
    text: str
    actuals_text: str | None
    actual: str
    forecasts: tuple[str, ...]
    expected: Reading


def generate_table(seed: int) -> GeneratedTable:
    """Return the table of `seed`, which has `MIN_ROWS` to `MAX_ROWS` rows."""
    return TableBuilder(seed).build_table()


class TableBuilder:
    """Draws the dimensions, values and headers of one table, and writes them in its layout."""

    def __init__(self, seed: int) -> None:
        self.seed = seed
        self.rng = rng = random.Random(seed)
        self.language, self.vocabulary = choose_vocabulary(rng)
        (self.layout,) = rng.choices(list(LAYOUT_WEIGHTS), list(LAYOUT_WEIGHTS.values()))
        self.model_count = rng.choice([2, 2, 3, 3, 1] if self.layout == "long" else [1, 1, 2, 3])
        self.horizon = rng.randint(2, 4) if self.layout in ("origins", "lags") else 1
        self.timeline, id_sizes = self.choose_dimensions()
        self.series = self.generate_series(id_sizes)
        self.points = generate_points(
            rng, len(self.series), self.timeline.period_count, self.horizon
        )
        self.wapes = [add_model(rng, self.points) for _ in range(self.model_count)]
        self.headers = {role: rng.choice(headers) for role, headers in self.vocabulary.items()}
        self.headers["period"] = self.headers[rng.choice([self.timeline.unit] * 4 + ["period"])]
        self.id_roles = ["item", "location"][: len(id_sizes)]
        self.models = self.choose_model_names()
        if rng.random() < 0.1:
            self.assign_arbitrary_header()
        self.forecast_options = self.models

    def choose_dimensions(self) -> tuple[Timeline, list[int]]:
        """Return a timeline and the cardinality of each id, within the limits on the row count."""
        rng = self.rng
        id_count = rng.choice([1, 2] if self.layout == "period columns" else [0, 1, 1, 2])
        unit = rng.choice(UNITS)
        # Origins and period headers must be recognisable as dates.
        if self.layout in ("origins", "period columns") and unit in ("period", "hour"):
            unit = "month"
        while True:
            id_sizes = [rng.randint(2, 14), rng.randint(2, 4)][:id_count]
            # Any 13 consecutive days include one that shows the order of day and month.
            period_count = rng.randint(13 if unit == "date" else 6, 30 if unit == "year" else 60)
            row_count = math.prod(id_sizes)
            if self.layout != "period columns":
                row_count *= (period_count - self.horizon + 1) * self.horizon
            if self.layout == "long":
                row_count *= self.model_count
            if self.layout in KEY_FIGURE_LAYOUTS:
                row_count *= self.model_count + 1
            if MIN_ROWS <= row_count <= MAX_ROWS:
                label_format = choose_period_format(rng, unit, self.language)
                end_offset = rng.randint(0, 3 if unit == "year" else 11)
                return Timeline(unit, label_format, period_count, end_offset), id_sizes

    def generate_series(self, id_sizes: list[int]) -> list[tuple[str, ...]]:
        """Return each combination of the labels of ids whose cardinalities are `id_sizes`."""
        series: list[tuple[str, ...]] = [()]
        for size, prefixes in zip(id_sizes, [["A", "ID-", "K_"], ["L", "LOC-"]], strict=False):
            labels = generate_id_labels(self.rng, size, prefixes)
            series = [(*key, label) for key in series for label in labels]
        return series

    def choose_model_names(self) -> list[str]:
        """Return a name for each model: a forecast word, a planning stage or a method."""
        rng = self.rng
        if self.model_count == 1 and self.layout != "long" and rng.random() < 0.8:
            return [self.headers["forecast"]]
        style = rng.choice(["stage", "stage", "method", "method", "prefixed"])
        if style == "stage":
            return rng.sample(self.vocabulary["models"], self.model_count)
        methods = rng.sample(METHOD_NAMES, self.model_count)
        if style == "method" or self.layout == "long":
            return methods
        return [f"{self.headers['forecast']}_{method.lower()}" for method in methods]

    def assign_arbitrary_header(self) -> None:
        """Give one role a header that carries no meaning."""
        roles = ["actual", "forecast", *self.id_roles]
        if self.layout != "period columns" and not self.timeline.format_period(0).isdigit():
            roles.append("period")
        if self.layout == "long":
            roles += ["model", "model"]
        if self.layout in KEY_FIGURE_LAYOUTS:
            roles.append("key_figure")
        role = self.rng.choice(roles)
        header = self.rng.choice(ARBITRARY_HEADERS)
        if role == "forecast":
            self.models[-1] = header
        else:
            self.headers[role] = header

    def build_table(self) -> GeneratedTable:
        """Return the table with its decoys and its true reading."""
        rng = self.rng
        rows = self.build_rows()
        files = [self.build_keys(rows) | self.build_values(rows)]
        if self.layout == "separate actuals":
            actual = self.headers["actual"]
            files.append(self.build_keys(rows) | {actual: files[0].pop(actual)})
        decoy_names = []
        for kind in rng.sample(self.list_decoy_kinds(), rng.choice([0, 1, 1, 2, 2, 3])):
            columns = decoys.build_decoy(rng, kind, rows, self.timeline, self.vocabulary)
            used_headers = {header.casefold() for file in files for header in file}
            if len(decoy_names) + len(columns) > 3:
                continue
            if any(header.casefold() in used_headers for header in columns):
                continue
            file_index = rng.randrange(len(files))
            if kind in decoys.ACTUAL_DECOYS:
                file_index = -1
            if kind in decoys.FORECAST_DECOYS:
                file_index = 0
            if kind in decoys.ROW_DECOYS and rng.random() < 0.5:
                files[file_index] = columns | files[file_index]
            else:
                files[file_index] |= columns
            decoy_names += [f"{kind}:{header}" for header in columns]
        has_decimal_comma = self.language not in ("English", "Chinese", "Japanese")
        separator = ";" if has_decimal_comma and rng.random() < 0.5 else ","
        texts = [format_csv(self.reorder_columns(file), separator) for file in files]
        return GeneratedTable(
            seed=self.seed,
            layout=self.layout,
            language=self.language,
            decoys=tuple(decoy_names),
            text=texts[0],
            actuals_text=texts[1] if len(texts) > 1 else None,
            actual=self.headers["actual"],
            forecasts=tuple(self.forecast_options),
            expected=Reading(tuple(sorted(self.wapes)), len(self.points), len(self.series)),
        )

    def build_rows(self) -> list[Row]:
        """Return the rows in file order. A key figure's last `model_index` is the actual."""
        points = self.points
        if self.layout == "period columns":
            points = [point for point in points if point.period_index == 0]
        rows_per_point = self.model_count if self.layout == "long" else 1
        if self.layout in KEY_FIGURE_LAYOUTS:
            rows_per_point = self.model_count + 1
        rows = [Row(point, index) for point in points for index in range(rows_per_point)]
        order = self.rng.choice(["series", "origin", "model"])
        if order == "origin":
            rows.sort(key=lambda row: row.point.period_index - row.point.lag)
        if order == "model":
            rows.sort(key=lambda row: row.model_index)
        return rows

    def build_keys(self, rows: list[Row]) -> Columns:
        """Return the id, origin, period and lag columns of `rows`."""
        points = [row.point for row in rows]
        format_period = self.timeline.format_period
        columns: Columns = {}
        for index, role in enumerate(self.id_roles):
            columns[self.headers[role]] = [self.series[p.series_index][index] for p in points]
        if self.layout == "origins":
            origins: list[Cell] = [format_period(p.period_index - p.lag) for p in points]
            columns[self.headers["origin"]] = origins
        if self.layout != "period columns":
            columns[self.headers["period"]] = [format_period(p.period_index) for p in points]
        if self.layout == "lags":
            columns[self.headers["lag"]] = [point.lag for point in points]
        return columns

    def build_values(self, rows: list[Row]) -> Columns:
        """Return the columns of `rows` that hold the actuals, the forecasts and their labels."""
        if self.layout in KEY_FIGURE_LAYOUTS:
            return self.build_key_figures(rows)
        columns: Columns = {self.headers["actual"]: [row.point.actual for row in rows]}
        if self.layout == "long":
            value_header = self.headers[self.rng.choice(["forecast", "forecast", "value"])]
            self.forecast_options = [value_header]
            columns[self.headers["model"]] = [self.models[row.model_index] for row in rows]
            columns[value_header] = [row.point.forecasts[row.model_index] for row in rows]
            return columns
        for index, model in enumerate(self.models):
            forecasts = [row.point.forecasts[index] for row in rows]
            if self.layout == "quantiles":
                columns |= self.build_quantiles(model, forecasts)
            else:
                columns[model] = list(forecasts)
        return columns

    def build_key_figures(self, rows: list[Row]) -> Columns:
        """Return the key figure column of `rows`, and one value column or one for each period."""
        labels = [*self.models, self.headers["actual"]]
        values = {(p.series_index, p.period_index): [*p.forecasts, p.actual] for p in self.points}
        columns: Columns = {self.headers["key_figure"]: [labels[row.model_index] for row in rows]}
        value_headers = [self.headers["value"]]
        if self.layout == "period columns":
            period_indexes = range(self.timeline.period_count)
            value_headers = [self.timeline.format_period(index) for index in period_indexes]
        for offset, header in enumerate(value_headers):
            columns[header] = [
                values[row.point.series_index, row.point.period_index + offset][row.model_index]
                for row in rows
            ]
        return columns

    def build_quantiles(self, model: str, forecasts: list[float]) -> Columns:
        """Return three quantile columns of `model`, whose medians are `forecasts`."""
        styles = [
            [f"{model}_q10", model, f"{model}_q90"],
            [f"{model}-lo-80", model, f"{model}-hi-80"],
        ]
        if self.model_count == 1:
            styles += [["p10", "p50", "p90"], ["P10", model, "P90"], ["q0.1", "q0.5", "q0.9"]]
        # The seed selects the style, so that all the models of a table share it.
        headers = styles[self.seed % len(styles)]
        if self.model_count == 1:
            self.forecast_options = [headers[1]]
        return {
            header: [round(forecast * factor, 2) for forecast in forecasts]
            for header, factor in zip(headers, QUANTILE_FACTORS.values(), strict=True)
        }

    def list_decoy_kinds(self) -> list[str]:
        """Return the kinds of decoy that a real table with this layout could have."""
        kinds = list(decoys.ROW_DECOYS)
        if self.layout != "period columns":
            kinds += decoys.PERIOD_DECOYS
        if self.layout not in KEY_FIGURE_LAYOUTS:
            kinds += decoys.FORECAST_DECOYS + decoys.ACTUAL_DECOYS
        if self.layout not in (*KEY_FIGURE_LAYOUTS, "separate actuals"):
            kinds += decoys.ERROR_DECOYS
        if self.layout == "lags":
            kinds.remove("months_ahead")
        if self.timeline.unit in ("year", "period") and "calendar" in kinds:
            kinds.remove("calendar")
        return kinds

    def reorder_columns(self, columns: Columns) -> Columns:
        """Return `columns`, shuffled in 40% of the tables. Period columns stay last, in order."""
        headers = list(columns)
        if self.rng.random() < 0.4:
            self.rng.shuffle(headers)
        if self.layout == "period columns":
            periods = [self.timeline.format_period(i) for i in range(self.timeline.period_count)]
            headers = [header for header in headers if header not in periods] + periods
        return {header: columns[header] for header in headers}


def format_csv(columns: Columns, separator: str) -> str:
    """Return `columns` as CSV text, with decimal commas if `separator` is a semicolon."""
    output = io.StringIO()
    writer = csv.writer(output, delimiter=separator, lineterminator="\n")
    writer.writerow(columns)
    for cells in zip(*columns.values(), strict=True):
        if separator == ";":
            cells = [str(c).replace(".", ",") if isinstance(c, float) else c for c in cells]
        writer.writerow(cells)
    return output.getvalue()
