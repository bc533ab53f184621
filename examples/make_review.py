"""Write the tables of a synthetic planning process to the directory `review` next to this script.

The north desk raises half of its forecasts at random, tea sells far less in the last month, and
product P03 is always over-forecast.
"""

import random
from pathlib import Path

import polars as pl

MONTHS = [f"2026-{month:02}" for month in range(1, 13)]
PRODUCT_COUNT = 24
MAX_LAG = 3


def generate_review_tables() -> dict[str, pl.DataFrame]:
    """Return the product, forecast and sales tables by file stem, generated from a fixed seed."""
    rng = random.Random(4)
    product_rows, forecast_rows, sales_rows = [], [], []
    for product_index in range(PRODUCT_COUNT):
        product = f"P{product_index:02}"
        mean_demand = rng.randint(80, 400)
        category = "tea" if product_index % 2 == 0 else "jam"
        desk = "north" if product_index < PRODUCT_COUNT // 2 else "south"
        description = f"{category.title()} no. {product_index}"
        lead_time = product_index % MAX_LAG + 1
        bias_factor = 1.4 if product == "P03" else 1
        product_rows.append((product, description, category, desk, lead_time))
        for month_index, month in enumerate(MONTHS):
            demand_factor = 0.6 if category == "tea" and month == MONTHS[-1] else 1
            actual = round(rng.gauss(mean_demand, mean_demand / 10) * demand_factor)
            sales_rows.append((product, month, actual))
            for snapshot in MONTHS[max(month_index - MAX_LAG, 0) : month_index]:
                system_forecast = round(rng.gauss(mean_demand, mean_demand / 20) * bias_factor)
                is_overridden = desk == "north" and rng.random() < 0.5
                planner_forecast = round(system_forecast * 1.25) if is_overridden else None
                forecast_rows.append((product, snapshot, month, system_forecast, planner_forecast))
    return {
        "products": pl.DataFrame(
            product_rows, ["product", "description", "category", "desk", "lead_time"], orient="row"
        ),
        "forecasts": pl.DataFrame(
            forecast_rows, ["product", "snapshot", "month", "system", "planner"], orient="row"
        ),
        "sales": pl.DataFrame(sales_rows, ["product", "month", "sales"], orient="row"),
    }


if __name__ == "__main__":
    output_directory = Path(__file__).with_name("review")
    for file_stem, table in generate_review_tables().items():
        table.write_csv(output_directory / f"{file_stem}.csv")
