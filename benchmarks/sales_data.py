"""Seeded tables of daily sales, with one column for each of three models."""

from collections.abc import Callable, Iterable
from datetime import date
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow.parquet as pq
from storage import ROW_GROUP_SIZE, cache_path, cache_table, create_rng

# A Monday, in days since the Unix epoch.
START_DAY = (date(2025, 1, 6) - date(1970, 1, 1)).days
STORE_COUNT = 10
DAY_COUNT = 364
ROWS_PER_SKU = STORE_COUNT * DAY_COUNT
MAX_BATCH_ROWS = 5_000_000
MISSING_FRACTION = 0.1
ROW_ORDERS = ["series", "date", "shuffled"]

type Transform = Callable[[pl.DataFrame], pl.DataFrame]


def generate_sales(
    skus: range,
    *,
    store_count: int = STORE_COUNT,
    day_count: int = DAY_COUNT,
    start_day: int = START_DAY,
) -> pl.DataFrame:
    """Return long-tailed sales and forecasts of `skus` in `store_count` stores, in series order.

    Each series has `day_count` days from `start_day`. Its mean does not depend on `start_day`.
    """
    rng = create_rng(skus.start, start_day)
    series_count = len(skus) * store_count
    series_means = create_rng(skus.start).lognormal(-1.1, 1.6, series_count)
    day_indices = np.tile(np.arange(day_count), series_count)
    means = np.repeat(series_means, day_count) * np.where(day_indices % 7 >= 5, 1.3, 0.9)
    series_indices = np.repeat(np.arange(series_count), day_count)
    sku_numbers = pl.Series(skus.start + series_indices // store_count)

    def generate_forecast(bias_factor: float, relative_noise: float) -> np.ndarray:
        noise = rng.gamma(relative_noise**-2, relative_noise**2, len(means))
        return (bias_factor * means * noise).round(3)

    return pl.DataFrame(
        {
            "sku": "ITEM-" + sku_numbers.cast(pl.String).str.zfill(7),
            "category": "Aisle " + (sku_numbers % 37).cast(pl.String),
            "store": "Shop " + pl.Series(series_indices % store_count).cast(pl.String),
            "date": pl.Series(day_indices + start_day).cast(pl.Date),
            "actual": rng.poisson(means * rng.gamma(4, 0.25, len(means))),
            "price": 0.99 + sku_numbers % 23,
            "base_model": generate_forecast(bias_factor=1, relative_noise=0.1),
            "biased_model": generate_forecast(bias_factor=0.7, relative_noise=0.1),
            "noisy_model": generate_forecast(bias_factor=1, relative_noise=0.4),
        }
    )


def get_sku_range(row_count: int) -> range:
    """Return the SKU numbers of a full table with about `row_count` rows."""
    return range(max(round(row_count / ROWS_PER_SKU), 1))


def shuffle_rows(table: pl.DataFrame) -> pl.DataFrame:
    """Return the rows of `table` in a seeded random order."""
    return table[create_rng(2).permutation(table.height)]


def cache_full_table(row_count: int) -> Path:
    """Return a Parquet file of about `row_count` rows in series order, without gaps."""
    skus = get_sku_range(row_count)
    batch_size = MAX_BATCH_ROWS // ROWS_PER_SKU
    batches = (generate_sales(skus[start : start + batch_size]) for start in skus[::batch_size])
    return _cache_batches(f"{row_count}-full.parquet", batches)


def cache_date_ordered_table(row_count: int, missing_fraction: float = 0) -> Path:
    """Return a Parquet file in date order: about `row_count` rows, less `missing_fraction`."""
    skus = get_sku_range(row_count)

    def generate_week(day_index: int) -> pl.DataFrame:
        table = generate_sales(skus, day_count=7, start_day=START_DAY + day_index)
        table = table.sort("date", maintain_order=True)
        return table.filter(create_rng(day_index).random(table.height) >= missing_fraction)

    name = f"{row_count}-by-date-missing-{missing_fraction}.parquet"
    return _cache_batches(name, map(generate_week, range(0, DAY_COUNT, 7)))


def cache_variant(
    name: str, row_count: int, transform: Transform | None = None, **write_options: object
) -> Path:
    """Return the file `name`, which holds the full table of `row_count` rows after `transform`.

    `write_options` are passed to the writer that the suffix of `name` selects.
    """

    def build_table() -> pl.DataFrame:
        table = pl.read_parquet(cache_full_table(row_count))
        return transform(table) if transform else table

    return cache_table(f"{row_count}-{name}", build_table, **write_options)


def cache_table_with_gaps(row_count: int, row_order: str) -> Path:
    """Return a Parquet file of about `row_count` rows that lacks `MISSING_FRACTION` of its keys.

    `row_order` is one of `ROW_ORDERS`. Every order has the same rows.
    """

    def drop_and_reorder_rows(table: pl.DataFrame) -> pl.DataFrame:
        table = table.filter(create_rng(1).random(table.height) >= MISSING_FRACTION)
        if row_order == "shuffled":
            return shuffle_rows(table)
        if row_order == "date":
            return table.sort("date", maintain_order=True)
        return table

    full_row_count = round(row_count / (1 - MISSING_FRACTION))
    return cache_variant(f"gaps-{row_order}.parquet", full_row_count, drop_and_reorder_rows)


def _cache_batches(name: str, batches: Iterable[pl.DataFrame]) -> Path:
    """Write one batch at a time, so that the table need not fit in memory."""

    def write_batches(path: Path) -> None:
        with pq.ParquetWriter(path, generate_sales(range(1)).to_arrow().schema) as writer:
            for batch in batches:
                writer.write_table(batch.to_arrow(), row_group_size=ROW_GROUP_SIZE)

    return cache_path(name, write_batches)
