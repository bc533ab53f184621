"""The walk-forward replay of a remedy, and its gain in each slice."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from fcaudit.analyses.improvement.evidence import HINDSIGHT, OUT_OF_SAMPLE, Evidence
from fcaudit.analyses.improvement.points import Batch, Partition, ReplayPoints
from fcaudit.analyses.improvement.remedies import REMEDIES, Adjuster
from fcaudit.base.errors import InputError, format_quoted_names
from fcaudit.base.statistics import replace_non_finite
from fcaudit.report.sections import Record
from fcaudit.scoring import paired_test
from fcaudit.scoring.arrays import Floats, Integers, divide, validate_cell_count

type Terms = dict[str, Floats]

# The names of sums, besides those of the paired test.
POINT_COUNT, LOSS, HINDSIGHT_LOSS = "point count", "loss", "hindsight loss"
ERROR, ACTUAL_VOLUME = "error", "actual volume"


class Loss(NamedTuple):
    """A metric that is Σ `compute_loss` / Σ `compute_volume`, or the root of that."""

    compute_loss: Callable[[Floats, Floats], Floats]  # Of the error and the actual.
    compute_volume: Callable[[Floats], Floats]
    is_root: bool = False


LOSSES = {
    "wape": Loss(lambda error, _: 100 * np.abs(error), np.abs),
    "mae": Loss(lambda error, _: np.abs(error), np.ones_like),
    "mse": Loss(lambda error, _: error**2, np.ones_like),
    "rmse": Loss(lambda error, _: error**2, np.ones_like, is_root=True),
    "mape": Loss(lambda error, y: 100 * np.abs(divide(error, y, 0)), lambda y: 1.0 * (y != 0)),
}


class Replay:
    """Tests remedies on the `points` after the warm-up, in each of `partitions`."""

    def __init__(self, points: ReplayPoints, partitions: list[Partition]) -> None:
        metric_id = points.result.plan.ranking_metric.id
        if metric_id not in LOSSES:
            raise InputError(
                f"`improve` cannot rank by {metric_id}.", f"It takes {format_quoted_names(LOSSES)}."
            )
        self.points, self.slicings, self._metric = points, partitions, LOSSES[metric_id]
        self.remedies = [name for name, item in REMEDIES.items() if item.is_applicable(points)]
        warm_up, self._batches = points.split_scored_points()
        self.evidence = Evidence(points, warm_up, self._batches, partitions[0])
        self._baselines = [_Sums(points, partition) for partition in partitions]
        for batch in self._batches:
            errors, volume = (
                batch.forecast - batch.actual,
                self._metric.compute_volume(batch.actual),
            )
            period_terms = {
                LOSS: self._metric.compute_loss(errors, batch.actual),
                paired_test.VOLUME_SQUARED: volume * volume,
            }
            shared_terms = {POINT_COUNT: np.ones_like(volume), paired_test.VOLUME: volume}
            slice_terms = {ERROR: errors, ACTUAL_VOLUME: np.abs(batch.actual)}
            for sums in self._baselines:
                sums.add_terms(batch, shared_terms, shared_terms | period_terms, slice_terms)

    def get_evidence(self, remedy: str, partition: Partition) -> Evidence:
        """Return the evidence on which `remedy` is fitted for the slices of `partition`."""
        if REMEDIES[remedy].is_fitted_by_slice and partition.can_fit_by_slice:
            return replace(self.evidence, partition=partition)
        return self.evidence

    def apply_remedy(self, remedy: str, partition: Partition, batch: Batch) -> Floats:
        """Return the forecasts of `batch` under `remedy`, as it is tested in `partition`."""
        adjuster = REMEDIES[remedy].fit(self.get_evidence(remedy, partition))
        forecasts: Floats = _adjust_forecasts(adjuster, batch)[OUT_OF_SAMPLE]
        return forecasts

    def iter_records(self, remedy: str) -> Iterator[Record]:
        """Yield the result of `remedy` overall and in each slice, with its interval."""
        all_sums = [_Sums(self.points, partition) for partition in self.slicings]
        sums_by_evidence: dict[Evidence, list[_Sums]] = {}
        for sums in all_sums:
            sums_by_evidence.setdefault(self.get_evidence(remedy, sums.partition), []).append(sums)
        for evidence, targets in sums_by_evidence.items():
            self._add_losses(REMEDIES[remedy].fit(evidence), targets)
        slice_count = sum(len(partition.keys) for partition in self.slicings[1:])
        for index, (baseline, sums) in enumerate(zip(self._baselines, all_sums, strict=True)):
            test_count = len(self.remedies) * (slice_count if index else 1)
            yield from self._iter_slice_records(remedy, baseline, sums, test_count)

    def _add_losses(self, adjuster: Adjuster, targets: list[_Sums]) -> None:
        """Add the losses of the tested points under `adjuster` to each of `targets`."""
        for batch in self._batches:
            errors = _adjust_forecasts(adjuster, batch) - batch.actual
            losses = self._metric.compute_loss(errors, batch.actual)
            before = self._metric.compute_loss(batch.forecast - batch.actual, batch.actual)
            difference = before - losses[OUT_OF_SAMPLE]
            series_terms = {paired_test.DIFFERENCE: difference}
            period_terms = series_terms | {
                LOSS: losses[OUT_OF_SAMPLE],
                paired_test.DIFFERENCE_SQUARED: difference * difference,
                paired_test.DIFFERENCE_BY_VOLUME: (
                    difference * self._metric.compute_volume(batch.actual)
                ),
            }
            slice_terms = {HINDSIGHT_LOSS: losses[HINDSIGHT], ERROR: errors[OUT_OF_SAMPLE]}
            for sums in targets:
                sums.add_terms(batch, series_terms, period_terms, slice_terms)

    def _iter_slice_records(
        self, remedy: str, baseline: _Sums, sums: _Sums, test_count: int
    ) -> Iterator[Record]:
        volumes = baseline.get_slice_totals(paired_test.VOLUME)
        before = divide(baseline.get_slice_totals(LOSS), volumes)
        after = divide(sums.get_slice_totals(LOSS), volumes)
        hindsight = divide(sums.get_slice_totals(HINDSIGHT_LOSS), volumes)
        bias_before, bias_after = (
            100 * divide(item.get_slice_totals(ERROR), baseline.get_slice_totals(ACTUAL_VOLUME))
            for item in (baseline, sums)
        )
        point_counts = baseline.get_slice_totals(POINT_COUNT)
        for code, paired in sorted(_estimate_gains(baseline, sums, test_count).items()):
            bounds = paired.low, paired.high
            low, high = (self._to_gain(before[code], bound) for bound in bounds)
            yield {
                "model": self.points.candidate,
                "remedy": remedy,
                "remedy_label": REMEDIES[remedy].label,
                "slice": sums.partition.keys[code],
                "points": int(point_counts[code]),
                "before": self._to_value(before[code]),
                "after": self._to_value(after[code]),
                "gain": self._to_value(before[code]) - self._to_value(after[code]),
                "low": low,
                "high": high,
                "hindsight": self._to_value(hindsight[code]),
                "bias_before": replace_non_finite(float(bias_before[code])),
                "bias_after": replace_non_finite(float(bias_after[code])),
            }

    def _to_value(self, mean_loss: float) -> float:
        return float(np.sqrt(max(mean_loss, 0)) if self._metric.is_root else mean_loss)

    def _to_gain(self, before: float, difference: float | None) -> float | None:
        if difference is None or not self._metric.is_root:
            return difference
        return self._to_value(before) - self._to_value(before - difference)


def _adjust_forecasts(adjuster: Adjuster, batch: Batch) -> Floats:
    """Return the two rows of `adjuster` for `batch`, with the original where it has no forecast."""
    adjusted = adjuster(batch)
    is_missing = np.isnan(adjusted)
    if is_missing.any():
        adjusted = np.where(is_missing, batch.forecast, adjusted)
    return np.broadcast_to(adjusted, (2, len(batch.forecast)))


class _Sums:
    """Named sums within each slice of `partition`: by series, by period, or in total."""

    def __init__(self, points: ReplayPoints, partition: Partition) -> None:
        self.partition, slice_count = partition, len(partition.keys)
        self.series_count, self.period_count = points.snapshots.series_count, points.period_count
        validate_cell_count(slice_count * max(self.series_count, self.period_count))
        # Each array is indexed by slice code × count + series or period.
        self.by_series = _build_zero_arrays(slice_count * self.series_count)
        self.by_period = _build_zero_arrays(slice_count * self.period_count)
        self._totals = _build_zero_arrays(slice_count)

    def add_terms(
        self, batch: Batch, series_terms: Terms, period_terms: Terms, slice_terms: Terms
    ) -> None:
        """Add the values at each point of `batch` to the sums of the same name and level."""
        series_cells, period_cells = batch.series, batch.periods
        if len(self.partition.keys) == 1:
            for name, values in slice_terms.items():
                self._totals[name] += values.sum()
        else:
            codes = self.partition.codes[batch.indices]
            series_cells = codes * self.series_count + series_cells
            period_cells = codes * self.period_count + period_cells
            _scatter_terms(self._totals, codes, slice_terms)
        _scatter_terms(self.by_series, series_cells, series_terms)
        _scatter_terms(self.by_period, period_cells, period_terms)

    def get_slice_totals(self, name: str) -> Floats:
        """Return each slice's total of the period term or slice term `name`."""
        if name in self._totals:
            return self._totals[name]
        totals: Floats = self.by_period[name].reshape(-1, self.period_count).sum(axis=1)
        return totals


def _build_zero_arrays(size: int) -> Terms:
    return defaultdict(lambda: np.zeros(size))


def _scatter_terms(sums: Terms, cells: Integers, terms: Terms) -> None:
    for name, values in terms.items():
        np.add.at(sums[name], cells, values)


def _estimate_gains(
    baseline: _Sums, sums: _Sums, test_count: int
) -> dict[int, paired_test.PairedDifference]:
    """Return the paired test of the loss in `baseline` minus that in `sums`, by slice code."""
    scale = {paired_test.SCALE: baseline.by_period[LOSS] + sums.by_period[LOSS]}
    series_sums = _build_sums_frame(baseline.by_series | sums.by_series, sums.series_count)
    period_sums = _build_sums_frame(baseline.by_period | sums.by_period | scale, sums.period_count)
    return paired_test.estimate_differences(series_sums, period_sums, test_count)


def _build_sums_frame(sums: Terms, cells_per_slice: int) -> pl.DataFrame:
    """Return `sums` with a row for each cell that has a point."""
    cells = np.flatnonzero(sums[POINT_COUNT])
    groups, offsets = np.divmod(cells, cells_per_slice)
    columns = {name: values[cells] for name, values in sums.items()}
    return pl.DataFrame({paired_test.GROUP: groups, paired_test.PERIOD: offsets, **columns})
