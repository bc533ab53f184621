"""Write sales.parquet next to this script: a year of weekly sales in a small grocery catalogue.

The data is synthetic, and identical on every run. `current` was tuned on MAPE, so it is too low for
the slow sellers. `new` estimates the mean. `planner` is `new` with optimistic overrides.
"""

import math
import random
from datetime import date, timedelta
from pathlib import Path

import polars as pl

MEAN_PRICE_BY_CATEGORY = {"Bakery": 2.4, "Coffee": 7.5, "Dairy": 1.9, "Pantry": 3.2, "Snacks": 1.6}
SKUS_PER_CATEGORY = 24
WEEK_COUNT = 52
FIRST_MONDAY = date(2026, 1, 5)
NEW_PRODUCT_SKU = "COF-024"
LAUNCH_WEEK_INDEX = 36
RAMP_UP_WEEK_COUNT = 12


def sample_noise_factor(rng: random.Random, sigma: float) -> float:
    """Draw from `rng` a log-normal factor with mean 1 and log standard deviation `sigma`."""
    return rng.lognormvariate(-(sigma**2) / 2, sigma)


def sample_poisson(rng: random.Random, mean: float) -> int:
    """Draw from `rng` a Poisson count with the given `mean`, by counting exponential arrivals."""
    count = 0
    arrival_time = rng.expovariate(1)
    while arrival_time < mean:
        count += 1
        arrival_time += rng.expovariate(1)
    return count


def generate_sku_rows(rng: random.Random, sku: str, category: str) -> list[dict[str, object]]:
    """Return one row, drawn from `rng`, for each week in which `sku` of `category` is on sale."""
    is_new_product = sku == NEW_PRODUCT_SKU
    base_demand = 60.0 if is_new_product else rng.lognormvariate(2.2, 1.6)
    price = round(MEAN_PRICE_BY_CATEGORY[category] * sample_noise_factor(rng, 0.3), 1) + 0.09
    peak_week = rng.uniform(0, WEEK_COUNT)
    seasonal_amplitude = rng.uniform(0.05, 0.3)
    demand_sigma = 0.12 + 0.9 / math.sqrt(1 + base_demand / 2)
    under_forecast_factor = 0.87 - 0.2 / (1 + base_demand / 25)
    first_week_index = LAUNCH_WEEK_INDEX if is_new_product else 0
    rows = []
    for week_index in range(first_week_index, WEEK_COUNT):
        seasonal_phase = 2 * math.pi * (week_index - peak_week) / WEEK_COUNT
        mean_demand = base_demand * (1 + seasonal_amplitude * math.cos(seasonal_phase))
        demand = sample_poisson(rng, mean_demand * sample_noise_factor(rng, demand_sigma))
        is_stockout = rng.random() < 0.025
        estimated_demand = mean_demand
        if is_new_product:
            # The new product has no history, so the models approach its mean week by week.
            estimated_demand *= min((week_index - LAUNCH_WEEK_INDEX + 1) / RAMP_UP_WEEK_COUNT, 1)
        new_forecast = estimated_demand * sample_noise_factor(rng, 0.08)
        current_forecast = under_forecast_factor * estimated_demand * sample_noise_factor(rng, 0.1)
        override_factor = 1.45 if rng.random() < 0.2 else 1
        rows.append(
            {
                "sku": sku,
                "category": category,
                "week": FIRST_MONDAY + timedelta(weeks=week_index),
                "actual": 0 if is_stockout else demand,
                "current": round(current_forecast, 1),
                "new": round(0.98 * new_forecast, 1),
                "planner": round(new_forecast * override_factor, 1),
                "price": round(price, 2),
                "stockout": is_stockout,
                "on_hand": 0 if is_stockout else round(mean_demand * rng.uniform(1, 3)) + 1,
            }
        )
    return rows


def generate_sales_table() -> pl.DataFrame:
    """Return the actuals and forecasts of every SKU, generated from a fixed seed."""
    rng = random.Random(2026)
    rows = []
    for category in MEAN_PRICE_BY_CATEGORY:
        for sku_number in range(1, SKUS_PER_CATEGORY + 1):
            rows += generate_sku_rows(rng, f"{category[:3].upper()}-{sku_number:03}", category)
    return pl.DataFrame(rows)


def generate_release(sales: pl.DataFrame) -> pl.DataFrame:
    """Return a forecast of the four weeks after `sales`, with a fault in three products."""
    last_week = sales["week"].max()
    recent_sales = sales.filter(pl.col("week") > last_week - timedelta(weeks=8))
    means = recent_sales.group_by("sku").agg(new=pl.mean("actual")).sort("new", "sku")
    too_high, zeroed, omitted = means["sku"].gather([20, 50, 55])
    factor = pl.col("sku").replace_strict({too_high: 12, zeroed: 0}, default=1)
    weeks = pl.DataFrame({"week": [last_week + timedelta(weeks=lag) for lag in range(1, 5)]})
    release = means.filter(pl.col("sku") != omitted).join(weeks, how="cross").sort("sku", "week")
    return release.select("sku", "week", (pl.col("new") * factor).round(1))


if __name__ == "__main__":
    generate_sales_table().write_parquet(Path(__file__).with_name("sales.parquet"))
    generate_release(generate_sales_table()).write_csv(Path(__file__).with_name("release.csv"))
