"""Programs that an analyst would run instead of fcaudit: python peers.py PEER PATH GRAIN.

Each prints JSON rows. A key "MODEL:METRIC" holds a score, and any other key that is not null
identifies the slice. Only `duckdb_audit` validates its input. The libraries are imported lazily,
so that a peer's time includes only the imports that it needs.
"""

import json
import sys
from typing import Any

from columns import COMPLETE_STAGES, MEASURES, MODELS
lazy import duckdb
lazy import pandas as pd
lazy import polars as pl
lazy from utilsforecast import evaluation, losses

type Rows = list[dict[str, Any]]

BAND_CUTOFFS = (0.80, 0.95)
BAND_LABELS = "ABC"
METRICS = ["mae", "rmse", "mape", "smape", "wape", "bias"]
METRIC_SQL = {
    "mae": "avg(abs({f} - actual))",
    "rmse": "sqrt(avg(({f} - actual) * ({f} - actual)))",
    "mape": "avg(abs({f} - actual) / nullif(abs(actual), 0)) * 100",
    "smape": "avg(abs({f} - actual) / nullif(abs({f}) + abs(actual), 0)) * 200",
    "wape": "sum(abs({f} - actual)) / sum(abs(actual)) * 100",
    "bias": "sum({f} - actual) / sum(abs(actual)) * 100",
    "mase": "avg(abs({f} - actual) / nullif(scale, 0))",
}
# A series' band depends on the share of the volume that is in strictly larger series.
LARGER_SHARE_SQL = "1 - sum(volume) OVER (ORDER BY volume) / sum(volume) OVER ()"
BAND_SQL = (
    f"CASE WHEN larger_share < {BAND_CUTOFFS[0]} THEN 'A' "
    f"WHEN larger_share < {BAND_CUTOFFS[1]} THEN 'B' ELSE 'C' END"
)
# The per-series sums of one model that fcaudit needs for its metrics and findings.
MODEL_SUM_SQL = {
    "absolute_error": "sum(abs({f} - actual))",
    "error": "sum({f} - actual)",
    "squared_error": "sum(({f} - actual) * ({f} - actual))",
    "relative_error": "sum(abs({f} - actual) / nullif(abs(actual), 0))",
    "symmetric_error": "sum(abs({f} - actual) / nullif(abs({f}) + abs(actual), 0))",
    "exact_count": "count(*) FILTER ({f} = actual)",
    "unsold_forecast": "sum(CASE WHEN actual = 0 THEN {f} ELSE 0 END)",
}
METRIC_FROM_SUMS_SQL = {
    "mae": "sum({f}_absolute_error) / sum(point_count)",
    "rmse": "sqrt(sum({f}_squared_error) / sum(point_count))",
    "mape": "sum({f}_relative_error) / sum(point_count - zero_count) * 100",
    "wape": "sum({f}_absolute_error) / sum(volume) * 100",
    "bias": "sum({f}_error) / sum(volume) * 100",
}


def run_duckdb_query(path: str, keys: list[str], period: str) -> Rows:
    """Return six metrics of `path` at the grain of `keys` and `period`, overall and by band."""
    key_list = ", ".join(keys)
    return _fetch_rows(f"""
        WITH points AS ({_build_points_sql(path, keys, period)}),
        volumes AS (SELECT {key_list}, sum(abs(actual)) volume FROM points GROUP BY {key_list}),
        shares AS (SELECT {key_list}, {LARGER_SHARE_SQL} larger_share FROM volumes)
        SELECT {BAND_SQL} band, {_build_metrics_sql(MODELS, METRICS)}
        FROM points JOIN shares USING ({key_list}) GROUP BY ROLLUP (band)""")


def run_duckdb_audit(path: str, keys: list[str], period: str) -> Rows:
    """Do the work of `fcaudit score` on `path` at the grain of `keys` and `period`.

    Validates the input, and computes the per-series and per-period sums behind the findings and
    the significance test. Returns the metrics that follow from the sums, overall and by band.
    """
    _validate_sales(path)
    key_list = ", ".join(keys)
    series_sums = ", ".join(
        f"{template.format(f=model)} {model}_{name}"
        for model in MODELS
        for name, template in MODEL_SUM_SQL.items()
    )
    period_sums = ", ".join(
        f"{MODEL_SUM_SQL['absolute_error'].format(f=model)} {model}_absolute_error"
        for model in MODELS
    )
    duckdb.execute(f"""
        CREATE TEMP TABLE sums AS
        WITH points AS ({_build_points_sql(path, keys, period)})
        SELECT 'series' AS level, {key_list}, count(*) point_count, sum(abs(actual)) volume,
            count(*) FILTER (actual = 0) zero_count, sum(sqrt(abs(actual))) noise, {series_sums}
        FROM points GROUP BY {key_list}
        UNION ALL BY NAME
        SELECT 'period' AS level, date, sum(abs(actual)) volume, {period_sums}
        FROM points GROUP BY date""")
    # The variances of the significance test are part of the work, but are not compared.
    _fetch_rows(f"""
        SELECT level, var_samp({MODELS[0]}_absolute_error - {MODELS[1]}_absolute_error)
        FROM sums GROUP BY level""")
    metrics = ", ".join(
        f'{template.format(f=model)} "{model}:{metric}"'
        for model in MODELS
        for metric, template in METRIC_FROM_SUMS_SQL.items()
    )
    return _fetch_rows(f"""
        WITH shares AS (SELECT *, {LARGER_SHARE_SQL} larger_share FROM sums WHERE level = 'series')
        SELECT {BAND_SQL} band, {metrics} FROM shares GROUP BY ROLLUP (band)""")


def run_duckdb_snapshots(directory: str, keys: list[str], period: str) -> Rows:
    """Return five metrics of the snapshots in `directory`: overall, by lag and by business unit.

    `keys` name the series, and `period` is the unit of the lag. The scale of MASE uses all
    actuals up to each snapshot.
    """
    key_list = ", ".join(f'"{key}"' for key in keys)
    metrics = _build_metrics_sql(COMPLETE_STAGES, ["wape", "bias", "rmse", "mape", "mase"])
    series_window = f"PARTITION BY {key_list} ORDER BY Month"
    return _fetch_rows(f"""
        WITH actuals AS (
            SELECT {key_list}, Month, "Actual Qty"::DOUBLE actual,
                abs(actual - lag(actual) OVER ({series_window})) absolute_change
            FROM '{directory}/actuals.parquet'
        ), scales AS (
            SELECT {key_list}, Month AS Snapshot, avg(absolute_change) OVER ({series_window}) scale
            FROM actuals
        ), products AS (
            FROM read_csv('{directory}/products.csv', types = {{'Product ID': 'VARCHAR'}})
        )
        SELECT datediff('{period}', Snapshot, Month) AS lag, "Business Unit", {metrics}
        FROM '{directory}/forecasts.parquet'
        JOIN actuals USING ({key_list}, Month)
        JOIN scales USING ({key_list}, Snapshot)
        JOIN products USING ("Product ID")
        GROUP BY GROUPING SETS ((), (lag), ("Business Unit"))""")


def run_utilsforecast(path: str, keys: list[str], period: str) -> Rows:
    """Compute six metrics of `path` at the grain of `keys` and `period`, averaged over series.

    Returns only MAE, because utilsforecast's other metrics differ in unit or definition.
    """
    points = _scan_points(path, keys, period).select(
        *MODELS, unique_id=pl.concat_str(keys, separator="|"), ds="date", y="actual"
    )
    metric_functions = [getattr(losses, metric) for metric in METRICS]
    means = evaluation.evaluate(points.collect(), metric_functions, agg_fn="mean")
    mae_by_model = means.filter(metric="mae").row(0, named=True)
    return [{f"{model}:mae": mae_by_model[model] for model in MODELS}]


def run_polars(path: str, keys: list[str], period: str) -> Rows:
    """Return six metrics of `path` at the grain of `keys` and `period`, overall and by band."""
    points = _scan_points(path, keys, period)
    actual, volume = pl.col("actual"), pl.col("volume")
    volumes = points.group_by(keys).agg(volume=actual.abs().sum()).sort("volume", descending=True)
    volumes = volumes.with_columns(preceding_share=(volume.cum_sum() - volume) / volume.sum())
    larger_share = pl.col("preceding_share").min().over("volume")
    bands = volumes.select(
        *keys, band=pl.sum_horizontal(larger_share >= cutoff for cutoff in BAND_CUTOFFS)
    )
    metrics = {}
    for model in MODELS:
        error = pl.col(model) - actual
        magnitude = pl.col(model).abs() + actual.abs()
        metrics |= {
            f"{model}:mae": error.abs().mean(),
            f"{model}:rmse": (error * error).mean().sqrt(),
            f"{model}:mape": pl.when(actual != 0).then((error / actual).abs()).mean() * 100,
            f"{model}:smape": pl.when(magnitude != 0).then(error.abs() / magnitude).mean() * 200,
            f"{model}:wape": error.abs().sum() / actual.abs().sum() * 100,
            f"{model}:bias": error.sum() / actual.abs().sum() * 100,
        }
    points = points.join(bands, keys)
    overall, by_band = pl.collect_all(
        [points.select(**metrics), points.group_by("band").agg(**metrics)]
    )
    band_rows = [row | {"band": BAND_LABELS[row["band"]]} for row in by_band.to_dicts()]
    return overall.to_dicts() + band_rows


def run_pandas(path: str, keys: list[str], period: str) -> Rows:
    """Return six metrics of `path` at the grain of `keys` and `period`, overall and by band."""
    column_names = [*keys, "date", *MEASURES]
    if path.endswith(".csv"):
        points = pd.read_csv(path, usecols=column_names, engine="pyarrow")
    else:
        points = pd.read_parquet(path, columns=column_names)
    if not _is_native_grain(keys, period):
        points["date"] = pd.to_datetime(points["date"]).dt.to_period(period[0].upper())
        points = points.groupby([*keys, "date"], as_index=False).sum()
    volumes = points["actual"].abs().groupby([points[key] for key in keys]).sum().sort_values()
    larger_share = 1 - volumes.cumsum().groupby(volumes.values).transform("max") / volumes.sum()
    band_indices = sum((larger_share >= cutoff).astype(int) for cutoff in BAND_CUTOFFS)
    points = points.join(band_indices.rename("band"), on=keys)
    band_rows = [
        {"band": BAND_LABELS[band_index]} | _compute_pandas_metrics(band_points)
        for band_index, band_points in points.groupby("band")
    ]
    return [_compute_pandas_metrics(points), *band_rows]


def run_scan(path: str, keys: list[str], period: str) -> Rows:
    """Decode `keys`, dates and measures of `path`: the least that any Polars program must do.

    Ignores `period`, and returns no rows.
    """
    _scan_table(path).select(
        pl.col(keys).str.len_bytes().max(), pl.col("date").max(), pl.col(MEASURES).sum()
    ).collect()
    return []


def _is_native_grain(keys: list[str], period: str) -> bool:
    return period == "day" and keys == ["sku", "store"]


def _build_points_sql(path: str, keys: list[str], period: str) -> str:
    key_list = ", ".join(keys)
    if _is_native_grain(keys, period):
        return f"SELECT {key_list}, date, {', '.join(MEASURES)} FROM '{path}'"
    sums = ", ".join(f"sum({name})::DOUBLE {name}" for name in MEASURES)
    return (
        f"SELECT {key_list}, date_trunc('{period}', date) date, {sums} FROM '{path}' GROUP BY ALL"
    )


def _build_metrics_sql(models: list[str], metrics: list[str]) -> str:
    return ", ".join(
        METRIC_SQL[metric].format(f=f'"{model}"') + f' "{model}:{metric}"'
        for model in models
        for metric in metrics
    )


def _fetch_rows(query: str) -> Rows:
    cursor = duckdb.execute(query)
    column_names = [name for name, *_ in cursor.description]
    return [dict(zip(column_names, row, strict=True)) for row in cursor.fetchall()]


def _validate_sales(path: str) -> None:
    """Raise ValueError if `path` has a duplicate key or a measure that is not finite."""
    is_finite = " AND ".join(f"isfinite({name})" for name in MEASURES)
    # The last two aggregates stand for fcaudit's checks of the hierarchy and of negative actuals.
    # Distinct 64-bit hashes are faster to count than distinct keys.
    (counts,) = _fetch_rows(f"""
        SELECT count(*) row_count, count(DISTINCT hash(sku, store, date)) key_count,
            count(*) FILTER ({is_finite}) finite_row_count,
            count(DISTINCT hash(sku, category)) sku_category_count, min(actual) min_actual
        FROM '{path}'""")
    for name in ("key_count", "finite_row_count"):
        if counts[name] != counts["row_count"]:
            raise ValueError(f"{path}: {name} is {counts[name]}, expected {counts['row_count']}")


def _scan_table(path: str) -> pl.LazyFrame:
    if path.endswith(".csv"):
        return pl.scan_csv(path, try_parse_dates=True)
    return pl.scan_parquet(path)


def _scan_points(path: str, keys: list[str], period: str) -> pl.LazyFrame:
    rows = _scan_table(path).select(*keys, "date", *MEASURES)
    if _is_native_grain(keys, period):
        return rows
    interval = {"day": "1d", "week": "1w", "month": "1mo"}[period]
    return rows.group_by(*keys, pl.col("date").dt.truncate(interval)).sum()


def _compute_pandas_metrics(points: pd.DataFrame) -> dict[str, float]:
    volume = points["actual"].abs()
    metrics = {}
    for model in MODELS:
        error = points[model] - points["actual"]
        absolute_error = error.abs()
        metrics |= {
            f"{model}:mae": absolute_error.mean(),
            f"{model}:rmse": (error * error).mean() ** 0.5,
            f"{model}:mape": (absolute_error / volume.where(volume != 0)).mean() * 100,
            f"{model}:smape": (absolute_error / (volume + points[model].abs())).mean() * 200,
            f"{model}:wape": absolute_error.sum() / volume.sum() * 100,
            f"{model}:bias": error.sum() / volume.sum() * 100,
        }
    return metrics


SALES_PEERS = {
    "duckdb_audit": run_duckdb_audit,
    "duckdb": run_duckdb_query,
    "utilsforecast": run_utilsforecast,
    "polars": run_polars,
    "pandas": run_pandas,
    "scan": run_scan,
}
PEERS = SALES_PEERS | {"duckdb_snapshots": run_duckdb_snapshots}


def main() -> None:
    """Run the peer that `sys.argv` names, and print its rows."""
    peer_name, path, grain = sys.argv[1:]
    *keys, period = grain.split("-")
    print(json.dumps(PEERS[peer_name](path, keys, period)))


if __name__ == "__main__":
    main()
