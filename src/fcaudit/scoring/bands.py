"""Classification of series: into bands by volume, and into demand classes by demand pattern."""

from string import ascii_uppercase

import polars as pl

from fcaudit.settings.parsers import BandRule

NO_VOLUME_LABEL = "none"
NEW_SERIES_LABEL = "new"
DEMAND_CLASSES = ("smooth", "erratic", "intermittent", "lumpy", NO_VOLUME_LABEL)
# The thresholds of Syntetos, Boylan and Croston (2005).
MIN_INTERMITTENT_INTERVAL = 1.32
MIN_ERRATIC_SQUARED_CV = 0.49


def list_band_names(rule: BandRule) -> list[str]:
    """Return the names of the bands of `rule`: A, B and so on, then "none" and "new"."""
    return [*ascii_uppercase[: len(rule.thresholds) + 1], NO_VOLUME_LABEL, NEW_SERIES_LABEL]


def assign_bands(series: pl.DataFrame, rule: BandRule) -> pl.Series:
    """Return the index in `list_band_names(rule)` of each row of `series`.

    `series` has the columns "periods" and "volume", which is null for a series without history.
    """
    volume = pl.col("volume")
    # Sums differ in their last digits from run to run, and equal volumes must stay equal.
    rounded = series.with_columns(volume.round_sig_figs(12))
    if rule.is_in_units:
        mean_volume = (volume / pl.col("periods")).round_sig_figs(12)
        band_index = pl.sum_horizontal(mean_volume < threshold for threshold in rule.thresholds)
    else:
        volumes = rounded["volume"].drop_nulls().sort(descending=True)
        preceding_percent = ((volumes.cum_sum() - volumes) / volumes.sum() * 100).round(9)
        # A band's minimum volume is that of the last series to start below the band's threshold.
        min_volumes = [
            volumes.filter(preceding_percent < threshold).min() or 0.0
            for threshold in rule.thresholds
        ]
        band_index = pl.sum_horizontal(volume < min_volume for min_volume in min_volumes)
    band_names = list_band_names(rule)
    band = (
        pl.when(volume.is_null())
        .then(band_names.index(NEW_SERIES_LABEL))
        .when(volume == 0)
        .then(band_names.index(NO_VOLUME_LABEL))
        .otherwise(band_index)
    )
    return rounded.select(band.cast(pl.Int64)).to_series()


def describe_bands(rule: BandRule, *, from_history: bool) -> str:
    """Return the report's sentence about `rule`. `from_history` names the source of the volumes."""
    source = "in the history" if from_history else "over the points scored"
    band_names = list_band_names(rule)
    last_band = band_names[len(rule.thresholds)]
    if rule.is_in_units:
        ranges = ", ".join(
            f"{name} from {threshold:g}"
            for name, threshold in zip(band_names, reversed(rule.thresholds), strict=False)
        )
        return f"Bands cut on mean |actual| per period {source}: {ranges}, {last_band} below."
    ranges = ", ".join(
        f"{name} to {threshold:g}%"
        for name, threshold in zip(band_names, rule.thresholds, strict=False)
    )
    return f"Bands rank series by volume {source}: {ranges} of it, {last_band} the rest."


def build_demand_terms(actual: pl.Expr) -> list[pl.Expr]:
    """Return the terms of `actual` to sum for `classify_demand`: has demand, demand, demand²."""
    demand = actual.clip(lower_bound=0)
    return [(actual > 0).cast(pl.Int64), demand, demand * demand]


def classify_demand(
    period_count: pl.Expr, demand_period_count: pl.Expr, demand_sum: pl.Expr, squared_sum: pl.Expr
) -> pl.Expr:
    """Return the index in DEMAND_CLASSES of a series that has `period_count` periods.

    `demand_period_count`, `demand_sum` and `squared_sum` are the sums of `build_demand_terms`.
    """
    mean = demand_sum / demand_period_count
    variance = (
        pl.when(demand_period_count > 1)
        .then((squared_sum - demand_sum * mean) / (demand_period_count - 1))
        .otherwise(0)
    )
    is_erratic = (variance / (mean * mean)).round(9) >= MIN_ERRATIC_SQUARED_CV
    is_intermittent = period_count / demand_period_count >= MIN_INTERMITTENT_INTERVAL
    return (
        pl.when(demand_period_count == 0)
        .then(DEMAND_CLASSES.index(NO_VOLUME_LABEL))
        .otherwise(2 * is_intermittent.cast(pl.Int64) + is_erratic.cast(pl.Int64))
    )
