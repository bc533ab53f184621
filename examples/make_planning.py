"""Write the raw exports of a synthetic planning process to `planning`, next to this script.

Monthly cycles forecast weeks, in cases. Sales are in units, and their last month is still open.
P09 is replaced by P12 in May, and the forecasts miss the uplift of a price cut.
"""

import random
from datetime import date, timedelta
from pathlib import Path

import polars as pl

WEEKS = [date(2026, 1, 5) + timedelta(weeks=index) for index in range(39)]
LAST_SALES_WEEK = date(2026, 9, 7)
CYCLE_MONTHS = range(1, 9)
HORIZON_MONTHS = 2
PRODUCT_COUNT = 12
OLD_PRODUCT, NEW_PRODUCT, REPLACEMENT_MONTH = "P09", "P12", 5


def get_product_code(product: str, month: int) -> str:
    """Return the code under which `product` is sold or planned in `month`."""
    return NEW_PRODUCT if product == OLD_PRODUCT and month >= REPLACEMENT_MONTH else product


def generate_planning_tables() -> dict[str, pl.DataFrame]:
    """Return the tables by relative path, generated from a fixed seed."""
    rng = random.Random(9)
    product_rows, sales_rows, promotion_rows = [], [], []
    rows_by_cycle: dict[int, list[tuple[str, date, int]]] = {cycle: [] for cycle in CYCLE_MONTHS}
    for index in range(PRODUCT_COUNT):
        product, category = f"P{index:02}", "jam" if index % 2 else "tea"
        case_size, mean_cases = rng.choice([6, 12, 24]), rng.randint(20, 60)
        successor = NEW_PRODUCT if product == OLD_PRODUCT else None
        product_rows.append((product, category, case_size, successor))
        if successor:
            product_rows.append((successor, category, case_size, None))
        promotion_months = [month for month in range(1, 10) if rng.random() < 0.15]
        for month in range(1, 10):
            mechanic = "price cut" if month in promotion_months else "none"
            promotion_rows.append((get_product_code(product, month), f"2026-{month:02}", mechanic))
        for week in WEEKS:
            uplift = 1.5 if week.month in promotion_months else 1
            units = round(rng.gauss(mean_cases, mean_cases / 8) * case_size * uplift)
            if week <= LAST_SALES_WEEK:
                sales_rows.append((get_product_code(product, week.month), week, units))
            for cycle in CYCLE_MONTHS:
                if 1 <= week.month - cycle <= HORIZON_MONTHS:
                    cases = round(rng.gauss(mean_cases, mean_cases / 12))
                    rows_by_cycle[cycle].append((get_product_code(product, cycle), week, cases))
    tables = {
        "products.csv": (product_rows, ["product", "category", "case_size", "replaced_by"]),
        "sales.csv": (sales_rows, ["product", "week", "units"]),
        "promotions.csv": (promotion_rows, ["product", "month", "mechanic"]),
    }
    for cycle, rows in rows_by_cycle.items():
        tables[f"cycles/Demand_2026-{cycle:02}.csv"] = rows, ["product", "week", "forecast"]
    return {
        path: pl.DataFrame(rows, header, orient="row") for path, (rows, header) in tables.items()
    }


if __name__ == "__main__":
    for relative_path, table in generate_planning_tables().items():
        output_path = Path(__file__).with_name("planning") / relative_path
        output_path.parent.mkdir(parents=True, exist_ok=True)
        table.write_csv(output_path)
