# /// script
# requires-python = "==3.14.*"
# dependencies = ["pyarrow>=27", "statsforecast==2.1.1"]
# ///
"""Write cross_validation.parquet next to this script: statsforecast's backtest of ten models.

The weekly sales are synthetic, with a fixed seed. statsforecast requires pandas 2, which has no
wheels for Python 3.15, so this script needs its own environment.
"""

from pathlib import Path

import numpy as np
import pandas as pd
from statsforecast import StatsForecast, models

SERIES_COUNT = 40
WEEK_COUNT = 156
SEASON_LENGTH = 52


def generate_sales() -> pd.DataFrame:
    """Return Poisson sales around a random walk with a yearly season, in statsforecast's layout."""
    rng = np.random.default_rng(0)
    shape = SERIES_COUNT, WEEK_COUNT
    levels = rng.lognormal(4, 0.8, (SERIES_COUNT, 1)) * np.exp(rng.normal(0, 0.02, shape).cumsum(1))
    season = 1 + 0.1 * np.sin(2 * np.pi * np.arange(WEEK_COUNT) / SEASON_LENGTH)
    sales = rng.poisson(levels * season * rng.lognormal(0, 0.15, shape))
    ids = [f"item{index}" for index in range(SERIES_COUNT)]
    weeks = pd.date_range("2023-01-02", periods=WEEK_COUNT, freq="W-MON")
    keys = pd.MultiIndex.from_product([ids, weeks], names=["unique_id", "ds"])
    return pd.DataFrame({"y": sales.ravel()}, index=keys).reset_index()


def run_cross_validation(sales: pd.DataFrame) -> pd.DataFrame:
    """Return the forecasts of ten models for `sales`, four weeks ahead from each of six cutoffs."""
    forecaster = StatsForecast(
        models=[
            models.Naive(),
            models.SeasonalNaive(SEASON_LENGTH),
            models.HistoricAverage(),
            models.WindowAverage(8),
            models.RandomWalkWithDrift(),
            models.SimpleExponentialSmoothingOptimized(),
            models.CrostonClassic(),
            models.Holt(),
            models.Theta(),
            models.AutoETS(),
        ],
        freq="W-MON",
    )
    return forecaster.cross_validation(df=sales, h=4, step_size=4, n_windows=6)


if __name__ == "__main__":
    output_path = Path(__file__).with_name("cross_validation.parquet")
    run_cross_validation(generate_sales()).to_parquet(output_path, compression="zstd")
