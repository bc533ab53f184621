"""The newest forecast with the advised remedies applied, for --adjusted."""

import numpy as np
import polars as pl

from fcaudit.analyses.improvement.advice import Advice
from fcaudit.analyses.improvement.points import UNITS, Batch, ReplayPoints
from fcaudit.base.errors import InputError
from fcaudit.data.columns import ORIGIN
from fcaudit.scoring.arrays import Floats, Integers, divide
from fcaudit.scoring.points import GRAIN_PERIOD


def build_adjusted_table(advice: Advice) -> pl.DataFrame:
    """Return the newest origin's forecasts in units, beside those under the choices of `advice`."""
    points = advice.replay.points
    snapshots, origins = points.snapshots, points.snapshots.rows.origins
    assert origins is not None
    newest_origin = int(points.origins[points.origins < len(origins.labels)].max())
    _validate_newest_origin(points, newest_origin)
    batch = Batch(points, np.flatnonzero(points.origins == newest_origin))
    adjusted, remedies = _apply_choices(advice, batch)
    series, units = batch.series, points.frame[UNITS].gather(batch.indices).to_numpy()
    weights = divide(batch.forecast, units, 0)
    weights = np.where(weights == 0, np.nan_to_num(snapshots.weights[series], nan=1), weights)
    periods = points.frame[GRAIN_PERIOD].gather(batch.indices).to_numpy()
    remedy_names = pl.Series([*(choice.record["remedy"] for choice in advice.choices), "none"])
    columns = {
        key.name: snapshots.get_labels(key, "").gather(series) for key in snapshots.grain.keys
    }
    values = {
        "origin": origins.labels.gather(np.full(len(series), newest_origin)),
        "period": pl.Series(snapshots.format_periods(periods)),
        "forecast": pl.Series(units),
        "adjusted": pl.Series(np.where(remedies < 0, units, divide(adjusted, weights, 0))),
        "remedy": remedy_names.gather(remedies),
    }
    columns = {f"{name} id" if name in values else name: labels for name, labels in columns.items()}
    return pl.DataFrame(columns | values)[np.lexsort((periods, series))]


def _validate_newest_origin(points: ReplayPoints, origin: int) -> None:
    """Raise InputError if a forecast is newer than `origin`, the last one that has `points`."""
    snapshots = points.snapshots
    rows, origins = snapshots.rows, snapshots.rows.origins
    assert origins is not None
    if snapshots.grain.period.is_native:
        return
    has_forecast = pl.col(snapshots.models[points.candidate]).is_not_null()
    is_newer = pl.col(ORIGIN).is_between(origin + 1, len(origins.labels) - 1)
    if row := rows.frame.filter(rows.is_in_scope & has_forecast & is_newer).get_first_row():
        raise InputError(
            f"--adjusted: the forecast from {origins.labels[row[ORIGIN]]} covers no whole "
            f"{snapshots.grain.period.name}, so the file would hold an older forecast.",
            "Give a --grain with a shorter period.",
        )


def _apply_choices(advice: Advice, batch: Batch) -> tuple[Floats, Integers]:
    """Return the adjusted forecasts of `batch`, and each one's index into the choices, or -1.

    A point takes the first choice whose slice it is in, and otherwise any overall choice.
    """
    adjusted, indices = batch.forecast.copy(), np.full(len(batch.forecast), -1)
    forecasts_by_fit: dict[tuple[str, int], Floats] = {}
    for index, choice in sorted(enumerate(advice.choices), key=lambda item: item[1].is_overall):
        remedy, partition = choice.record["remedy"], choice.partition
        fit = remedy, id(partition)
        if fit not in forecasts_by_fit:
            forecasts_by_fit[fit] = advice.replay.apply_remedy(remedy, partition, batch)
        is_changed = (partition.codes[batch.indices] == choice.code) & (indices < 0)
        adjusted[is_changed] = forecasts_by_fit[fit][is_changed]
        indices[is_changed] = index
    return adjusted, indices
