"""Quantiles and CRPS of forecasts that are given as samples."""

from dataclasses import dataclass
from functools import partial

import polars as pl

from fcaudit.data.columns import ACTUAL
from fcaudit.data.tables import Model

SAMPLE_QUANTILE_LEVELS = (0.025, 0.05, 0.1, 0.25, 0.5, 0.75, 0.9, 0.95, 0.975)
MAX_VALUES_PER_BATCH = 500_000
CRPS = "crps"


@dataclass(frozen=True, kw_only=True)
class SampledModel(Model):
    """A model with `sample_count` paths, whose CRPS uses the fair estimator if `is_crps_fair`."""

    sample_count: int
    is_crps_fair: bool


def add_sample_statistics(frame: pl.LazyFrame, model: Model) -> pl.LazyFrame:
    """Return `frame` with the quantile and CRPS columns of `model`, computed from its samples."""
    assert isinstance(model, SampledModel)
    dtype = pl.Struct(dict.fromkeys([*model.quantile_columns.values(), CRPS], pl.Float64))
    actual = pl.col(ACTUAL).fill_null(0.0)
    statistics = pl.struct(actual, *model.sample_columns).map_batches(
        partial(_compute_sample_statistics, model=model),
        dtype,
        is_elementwise=True,
    )
    frame = frame.with_columns(statistics=statistics)
    frame = frame.with_columns(pl.col("statistics").struct.unnest())
    # CRPS is stored as its difference from the absolute error, so that it stays correct for a
    # missing forecast that is later filled with zero.
    crps_offset = pl.col(CRPS) - (pl.col(str(model.point_column)) - actual).abs()
    return frame.with_columns(crps_offset.alias(str(model.crps_column))).drop("statistics", CRPS)


def _compute_sample_statistics(rows: pl.Series, model: SampledModel) -> pl.Series:
    """Return a struct of quantiles and CRPS for `rows`, a struct of the actual and the samples."""
    actuals, *sample_columns = rows.struct.unnest().get_columns()
    samples = pl.DataFrame(sample_columns)
    sample_count = len(sample_columns)
    batch_size = max(MAX_VALUES_PER_BATCH // sample_count, 1)
    batches = []
    for offset in range(0, max(len(actuals), 1), batch_size):
        batch = samples.slice(offset, batch_size)
        sorted_samples = batch.select(pl.concat_arr(pl.all()).arr.sort()).to_series()
        columns = {
            name: _interpolate_quantile(sorted_samples, level, sample_count)
            for level, name in model.quantile_columns.items()
        }
        batch_actuals = actuals.slice(offset, batch_size)
        columns[CRPS] = _compute_crps(sorted_samples, batch_actuals, model)
        batches.append(pl.DataFrame(columns))
    return pl.concat(batches).to_struct()


def _interpolate_quantile(sorted_samples: pl.Series, level: float, sample_count: int) -> pl.Series:
    index, fraction = divmod(level * (sample_count - 1), 1)
    lower = sorted_samples.arr.get(min(int(index), sample_count - 1))
    upper = sorted_samples.arr.get(min(int(index) + 1, sample_count - 1))
    return lower + fraction * (upper - lower)


def _compute_crps(sorted_samples: pl.Series, actuals: pl.Series, model: SampledModel) -> pl.Series:
    """Return CRPS as twice the mean pinball loss of `sorted_samples`, treated as quantiles.

    For m samples, the levels (i + ½) / m give the CRPS of the empirical distribution. The levels
    i / (m − 1) give the fair estimator, whose expectation does not depend on m.
    """
    if actuals.is_empty():
        return actuals
    errors = (sorted_samples - actuals).reshape((-1,))
    sample_count = model.sample_count
    ranks = pl.int_range(len(errors), eager=True) % sample_count
    if model.is_crps_fair and sample_count > 1:
        levels = ranks / (sample_count - 1)
    else:
        levels = (ranks + 0.5) / sample_count
    losses = errors * ((errors > 0).cast(pl.Float64) - levels)
    return losses.reshape((-1, sample_count)).arr.sum() * (2 / sample_count)
