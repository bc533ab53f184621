"""Seeded small inputs whose shape, rather than their size, makes an audit expensive."""

from datetime import date, timedelta
from pathlib import Path

import numpy as np
import polars as pl
import xlsxwriter
from storage import cache_path, cache_table, create_rng

START_DATE = date(2026, 1, 5)
# The levels that forecast hubs require.
HUB_LEVELS = [0.01, 0.025, *(percent / 100 for percent in range(5, 100, 5)), 0.975, 0.99]
MAX_HUB_WEEKS = 100
LAST_SHEET_ROW_INDEX = 1_048_575


def get_percentile_levels(level_count: int) -> list[float]:
    """Return `level_count` consecutive percentiles, at most 99, centered on the median."""
    first_percent = 50 - level_count // 2
    return [(first_percent + index) / 100 for index in range(level_count)]


def cache_hub(model_count: int, point_count: int, levels: list[float]) -> Path:
    """Return a long table of `model_count` models by `point_count` points by quantile `levels`.

    If `levels` is empty, the models give point forecasts.
    """

    def build_table() -> pl.DataFrame:
        rng = create_rng(point_count)
        week_count = min(max(point_count // 2, 1), MAX_HUB_WEEKS)
        point_index = pl.int_range(point_count)
        points = pl.select(
            location=pl.format("Region {}", point_index // week_count),
            date=START_DATE + pl.duration(weeks=point_index % week_count),
            actual=pl.Series(rng.uniform(50, 500, point_count).round()),
        )
        models = pl.select(model=pl.format("team_{}", pl.int_range(model_count)))
        table = models.join(points, how="cross", maintain_order="left_right")
        noise = pl.Series(rng.lognormal(0, 0.2, table.height))
        table = table.with_columns(value=pl.col("actual") * noise)
        if not levels:
            return table
        level_table = pl.DataFrame({"quantile": levels})
        table = table.join(level_table, how="cross", maintain_order="left_right")
        return table.with_columns(pl.col("value") * (0.5 + pl.col("quantile")))

    return cache_table(f"hub-{model_count}-{point_count}-{len(levels)}.parquet", build_table)


def cache_series_columns(series_count: int) -> Path:
    """Return a CSV file of 30 days, with a pair of columns for each of `series_count` series."""

    def build_table() -> pl.DataFrame:
        rng = create_rng(series_count)
        columns = {"date": _list_dates(30)}
        for index in range(series_count):
            columns[f"Actual item{index}"] = rng.poisson(20, 30)
            columns[f"Forecast item{index}"] = rng.poisson(20, 30)
        return pl.DataFrame(columns)

    return cache_table(f"series-columns-{series_count}.csv", build_table)


def cache_model_columns(model_count: int) -> Path:
    """Return a CSV file of 600 rows, with a column for each of `model_count` models."""

    def build_table() -> pl.DataFrame:
        table = _generate_actuals(series_count=20, day_count=30)
        noise = create_rng(model_count).lognormal(0, 0.25, (table.height, model_count))
        forecasts = (table.select("actual").to_numpy() * noise).round(1)
        names = [f"forecast_{index}" for index in range(model_count)]
        return table.hstack(pl.DataFrame(forecasts, schema=names, orient="row"))

    return cache_table(f"model-columns-{model_count}.csv", build_table)


def cache_excess_columns() -> Path:
    """Return a CSV file that exceeds the limit on forecast columns.

    fcaudit counts 5,941: 60 models by 99 quantile levels, and the actual.
    """

    def build_table() -> pl.DataFrame:
        table = _generate_actuals(series_count=2, day_count=2)
        actuals = table["actual"].to_numpy()
        forecasts = {
            f"team{model_index}_q{percent}": actuals + percent
            for model_index in range(60)
            for percent in range(1, 100)
        }
        return table.hstack(pl.DataFrame(forecasts))

    return cache_table("excess-columns.csv", build_table)


def cache_outlier_date() -> Path:
    """Return a CSV file of 400 ordinary rows and one row dated 9999-12-31."""

    def build_table() -> pl.DataFrame:
        table = _generate_actuals(series_count=200, day_count=2).with_columns(forecast=100)
        return pl.concat([table, table.head(1).with_columns(date=date.max)])

    return cache_table("outlier-date.csv", build_table)


def cache_outlier_cell() -> Path:
    """Return a workbook with a table of two rows, and one cell in the last row of the sheet."""

    def write_workbook(path: Path) -> None:
        with xlsxwriter.Workbook(path) as workbook:
            sheet = workbook.add_worksheet()
            sheet.write_row(0, 0, ["sku", "actual", "forecast"])
            sheet.write_row(1, 0, ["tea", 10, 12])
            sheet.write_row(2, 0, ["jam", 20, 17])
            sheet.write(LAST_SHEET_ROW_INDEX, 149, "note")

    return cache_path("outlier-cell.xlsx", write_workbook)


def _list_dates(day_count: int) -> list[date]:
    return [START_DATE + timedelta(days=index) for index in range(day_count)]


def _generate_actuals(series_count: int, day_count: int) -> pl.DataFrame:
    return pl.DataFrame(
        {
            "sku": np.repeat([f"item{index}" for index in range(series_count)], day_count),
            "date": _list_dates(day_count) * series_count,
            "actual": create_rng(series_count).poisson(100, series_count * day_count),
        }
    )
