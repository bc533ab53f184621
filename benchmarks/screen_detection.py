"""Measure what `screen` flags in sound forecasts, and how many planted faults it finds.

Usage: python benchmarks/screen_detection.py DIRECTORY

DIRECTORY holds the public data sets below, each as forecasts.parquet and history.parquet. Only the
first origin's forecasts are screened. Each fault is planted in a random fifth of the series.
"""

import sys
from pathlib import Path
from typing import NamedTuple

import polars as pl

import fcaudit


class DataSet(NamedTuple):
    ids: list[str]
    period: str
    model: str
    origin: str | None = None


DATA_SETS = {
    "vn1": DataSet(["client", "warehouse", "product"], "week", "entry_rank6"),
    "vn2": DataSet(["store", "product"], "week", "benchmark", "origin"),
    "carparts": DataSet(["sku"], "month", "mean12"),
    "pasta-weekly": DataSet(["sku"], "date", "mean13", "cutoff"),
    "m3": DataSet(["series"], "t", "THETA"),
}
FACTOR_BY_FAULT = {"×12": 12, "×3": 3, "÷12": 1 / 12, "zero": 0, "missing": None}


def load_release(directory: Path, data_set: DataSet) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return the first origin's forecasts in `directory`, and the history before them."""
    forecasts = pl.read_parquet(directory / "forecasts.parquet")
    if data_set.origin:
        forecasts = forecasts.filter(pl.col(data_set.origin) == pl.min(data_set.origin))
    keys = [*data_set.ids, data_set.period]
    history = pl.read_parquet(directory / "history.parquet").select(*keys, "actual")
    if data_set.origin:
        history = history.filter(pl.col(data_set.period) <= forecasts[data_set.origin][0])
    return forecasts.select(*keys, forecast=data_set.model), history


def measure_found_percent(
    forecasts: pl.DataFrame, history: pl.DataFrame, ids: list[str], factor: float | None
) -> float:
    """Multiply a fifth of the series by `factor`, and return the share of their volume flagged."""
    volumes = forecasts.group_by(ids).agg(volume=pl.sum("forecast")).sort(ids)
    planted = volumes.sample(fraction=0.2, seed=1)
    faulty = forecasts.join(planted, ids, "left", maintain_order="left")
    is_planted = pl.col("volume").is_not_null()
    if factor is None:
        faulty = faulty.filter(~is_planted)
    else:
        faulty = faulty.with_columns(
            pl.col("forecast") * pl.when(is_planted).then(factor).otherwise(1)
        )
    alerts = fcaudit.screen(faulty.drop("volume"), history=history).sections["alerts"]
    flagged = pl.DataFrame([alert["series"] for alert in alerts], dict.fromkeys(ids, pl.String))
    found = planted.cast(dict.fromkeys(ids, pl.String)).join(flagged, ids, "semi")
    return 100 * found["volume"].sum() / planted["volume"].sum()


if __name__ == "__main__":
    print(f"| Data | Sound series flagged | Their volume | {' | '.join(FACTOR_BY_FAULT)} |")
    print("|---|" + "---:|" * (2 + len(FACTOR_BY_FAULT)))
    for name, data_set in DATA_SETS.items():
        forecasts, history = load_release(Path(sys.argv[1], name), data_set)
        (summary,) = fcaudit.screen(forecasts, history=history).sections["screen"]
        cells = [f"{100 * summary['flagged_series'] / summary['series']:.1f}%"]
        cells.append(f"{summary['flagged_share']:.1f}%")
        for factor in FACTOR_BY_FAULT.values():
            cells.append(f"{measure_found_percent(forecasts, history, data_set.ids, factor):.0f}%")
        print(f"| {name} | {' | '.join(cells)} |", flush=True)
