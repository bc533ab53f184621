"""Seeded data of a monthly planning process: snapshots of four stages, actuals and products.

Twelve months of history precede 18 snapshots, each with lags 0 to 11. The actuals end in the month
of the last snapshot, so about 30% of the forecasts have no actual.
"""

from collections.abc import Iterator
from datetime import date
from pathlib import Path

import numpy as np
import polars as pl
from columns import PLANNING_ID_COLUMNS, STAGES
from storage import cache_path, create_rng, write_table

LOCATION_COUNT = 3
HISTORY_MONTH_COUNT = 12
SNAPSHOT_COUNT = 18
LAG_COUNT = 12
ACTUAL_MONTH_COUNT = HISTORY_MONTH_COUNT + SNAPSHOT_COUNT
MONTHS = [
    date(2024 + index // 12, index % 12 + 1, 1) for index in range(ACTUAL_MONTH_COUNT + LAG_COUNT)
]
ROWS_PER_PRODUCT = LOCATION_COUNT * SNAPSHOT_COUNT * LAG_COUNT
VALUES_PER_PRODUCT = ROWS_PER_PRODUCT * len(STAGES)


class PlanningProcess:
    """A generator of the tables for `product_count` products."""

    def __init__(self, product_count: int) -> None:
        self._rng = create_rng(product_count)
        self.products = _generate_products(product_count)
        locations = pl.DataFrame({"Location ID": [f"DC{n + 1}" for n in range(LOCATION_COUNT)]})
        self._series = self.products.select("Product ID").join(
            locations, how="cross", maintain_order="left_right"
        )
        self._mean_demand = self._generate_mean_demand()

    def generate_actuals(self) -> pl.DataFrame:
        """Return one row for each series and month, in series order."""
        means = self._mean_demand[:, :ACTUAL_MONTH_COUNT].ravel()
        quantities = self._rng.poisson(means * self._rng.gamma(12, 1 / 12, len(means)))
        keys = self._build_keys(MONTHS[:ACTUAL_MONTH_COUNT])
        return keys.with_columns(pl.Series("Actual Qty", quantities))

    def generate_snapshots(self) -> Iterator[pl.DataFrame]:
        """Yield each snapshot, with one row for each series and month, and a column per stage."""
        for origin_index in range(HISTORY_MONTH_COUNT, ACTUAL_MONTH_COUNT):
            horizon = slice(origin_index, origin_index + LAG_COUNT)
            yield self._build_keys(MONTHS[horizon]).with_columns(
                *self._generate_stages(self._mean_demand[:, horizon]),
                Snapshot=MONTHS[origin_index],
            )

    def generate_shipments(self) -> pl.DataFrame:
        """Return actuals by weekday. A series has no row for a day without a shipment."""
        monthly_shipments = []
        for (month,), actuals in self.generate_actuals().group_by("Month", maintain_order=True):
            days = pl.date_range(month, pl.lit(month).dt.month_end(), eager=True)
            weekdays = days.filter(days.dt.weekday() <= 5).alias("Ship Date")
            probabilities = [1 / len(weekdays)] * len(weekdays)
            quantities = self._rng.multinomial(actuals["Actual Qty"].to_numpy(), probabilities)
            keys = self._series.join(weekdays.to_frame(), how="cross", maintain_order="left_right")
            monthly_shipments.append(
                keys.with_columns(pl.Series("Shipped Qty", quantities.ravel()))
            )
        return pl.concat(monthly_shipments).filter(pl.col("Shipped Qty") > 0)

    def _generate_mean_demand(self) -> np.ndarray:
        """Return seasonal means by series and month. Some products start late or end early."""
        series_indices = np.arange(self._series.height)[:, np.newaxis]
        month_indices = np.arange(len(MONTHS))
        product_indices = series_indices // LOCATION_COUNT
        levels = self._rng.lognormal(4, 1.3, series_indices.shape)
        seasonality = 1 + 0.3 * np.cos((month_indices + product_indices) * np.pi / 6)
        transition_month_indices = HISTORY_MONTH_COUNT + product_indices % SNAPSHOT_COUNT
        is_before_transition = month_indices < transition_month_indices
        is_unlaunched = (product_indices % 31 == 10) & is_before_transition
        is_discontinued = (product_indices % 31 == 20) & ~is_before_transition
        return np.where(is_unlaunched | is_discontinued, 0, levels * seasonality)

    def _generate_stages(self, means: np.ndarray) -> list[pl.Series]:
        """Return a column for each of `STAGES`, given the `means` by series and lag."""
        rng = self._rng
        relative_noise = np.linspace(0.1, 0.3, LAG_COUNT)
        statistical = (means * rng.lognormal(0, relative_noise, means.shape)).ravel()
        row_count = len(statistical)
        is_adjusted = rng.random(row_count) < 0.3
        planner = statistical * np.where(is_adjusted, rng.uniform(0.9, 1.4, row_count), 1)
        is_overridden = rng.random(row_count) < 0.1
        override = np.where(is_overridden, planner * 1.3, np.nan)
        consensus = np.where(is_overridden, planner * 1.15, planner)
        return [
            pl.Series(stage, values.round(), nan_to_null=True)
            for stage, values in zip(
                STAGES, [statistical, planner, override, consensus], strict=True
            )
        ]

    def _build_keys(self, months: list[date]) -> pl.DataFrame:
        month_table = pl.DataFrame({"Month": months})
        return self._series.join(month_table, how="cross", maintain_order="left_right")


def cache_snapshots(product_count: int) -> Path:
    """Return a directory for `product_count` products.

    It holds forecasts.parquet, actuals.parquet and products.csv.
    """

    def write_directory(directory: Path) -> None:
        directory.mkdir()
        process = PlanningProcess(product_count)
        process.products.write_csv(directory / "products.csv")
        process.generate_actuals().write_parquet(directory / "actuals.parquet")
        pl.concat(process.generate_snapshots()).write_parquet(directory / "forecasts.parquet")

    return cache_path(f"snapshots-{product_count}", write_directory)


def cache_exports(product_count: int, file_format: str) -> Path:
    """Return a directory for `product_count` products, with shipments.csv and products.csv.

    Its subdirectory "exports" has one `file_format` file per snapshot, named after the origin.
    """

    def write_directory(directory: Path) -> None:
        export_directory = directory / "exports"
        export_directory.mkdir(parents=True)
        process = PlanningProcess(product_count)
        process.products.write_csv(directory / "products.csv")
        process.generate_shipments().write_csv(directory / "shipments.csv")
        for snapshot in process.generate_snapshots():
            name = f"Forecast_{snapshot['Snapshot'][0]:%Y-%m}.{file_format}"
            write_table(_pivot_snapshot(snapshot), export_directory / name)

    return cache_path(f"exports-{product_count}-{file_format}", write_directory)


def _generate_products(product_count: int) -> pl.DataFrame:
    index = pl.int_range(product_count)
    return pl.select(
        (500_000 + index).cast(pl.String).alias("Product ID"),
        pl.format("Article {}", index).alias("Description"),
        pl.format("Category {}", index % 6).alias("Category"),
        pl.format("Division {}", index % 3).alias("Business Unit"),
        pl.format("Desk {}", index % 4).alias("Desk"),
        (2.5 + index % 19).alias("Price"),
    )


def _pivot_snapshot(snapshot: pl.DataFrame) -> pl.DataFrame:
    """Return `snapshot` with stages in rows, months as columns, and a subtotal per quarter."""
    stage_tables = [
        snapshot.select(*PLANNING_ID_COLUMNS, "Month", value=pl.col(stage).cast(pl.Int64))
        .pivot("Month", index=PLANNING_ID_COLUMNS, values="value")
        .with_columns(pl.lit(stage).alias("Key Figure"))
        for stage in STAGES
    ]
    months = snapshot["Month"].unique().sort().to_list()
    period_columns = []
    for index, month in enumerate(months):
        period_columns.append(pl.col(str(month)).alias(f"{month:%b %Y}"))
        if month.month % 3 == 0:
            quarter_months = months[max(index - 2, 0) : index + 1]
            subtotal = pl.sum_horizontal(map(str, quarter_months))
            period_columns.append(subtotal.alias(f"Q{month.month // 3} {month.year}"))
    table = pl.concat(stage_tables).sort(PLANNING_ID_COLUMNS, maintain_order=True)
    return table.select(*PLANNING_ID_COLUMNS, "Key Figure", *period_columns)
