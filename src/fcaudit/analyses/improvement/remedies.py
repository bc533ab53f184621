"""The remedies. Each is one function that is fitted on the evidence, and one registration."""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from fcaudit.analyses.improvement.evidence import Evidence, compute_known_sums, look_up_fitted
from fcaudit.analyses.improvement.points import Batch, ReplayPoints
from fcaudit.scoring.arrays import Floats, Integers, divide
from fcaudit.scoring.overrides import MIN_LARGE_OVERRIDE_RATIO, OVERRIDE_KINDS

# A series' bias is taken for noise up to this square of its t statistic, and is trusted above it.
SHRINKAGE_THRESHOLD = 4.0
# The share of a revision that is undone.
DAMPING_SHARES = (0.0, 0.25, 0.5, 0.75)

type Adjuster = Callable[[Batch], Floats]  # Returns the adjusted forecasts.
type RemedyFunction = Callable[[Evidence], Adjuster]


class Remedy(NamedTuple):
    """A way to adjust forecasts. `label` names it in tables, and `advice` in the verdict."""

    fit: RemedyFunction
    label: str
    advice: str
    is_applicable: Callable[[ReplayPoints], bool]
    is_fitted_by_slice: bool


REMEDIES: dict[str, Remedy] = {}


def register_remedy(
    label: str,
    advice: str,
    is_applicable: Callable[[ReplayPoints], bool] = lambda _: True,
    *,
    is_fitted_by_slice: bool = False,
) -> Callable[[RemedyFunction], RemedyFunction]:
    """Return a decorator that adds a function to REMEDIES, under its name without "fit_"."""

    def register_function(function: RemedyFunction) -> RemedyFunction:
        remedy = Remedy(function, label, advice, is_applicable, is_fitted_by_slice)
        REMEDIES[function.__name__.removeprefix("fit_")] = remedy
        return function

    return register_function


def _has_several_models(points: ReplayPoints) -> bool:
    return len(points.snapshots.models) > 1


def _has_revisions(points: ReplayPoints) -> bool:
    origins = points.snapshots.rows.origins
    return origins is not None and origins.has_overlap and len(origins.lags) > 1


def _has_overrides(points: ReplayPoints) -> bool:
    return len(points.stages) > 1


def _compute_ratios(actual_sums: Floats, forecast_sums: Floats) -> Floats:
    """Return Σ actual / Σ forecast over the known periods, or 1 where that is no usable factor."""
    ratios = divide(compute_known_sums(actual_sums), compute_known_sums(forecast_sums), 1)
    ratios[ratios < 0] = 1
    return ratios


def _find_best_options(error_sums: list[Floats]) -> Integers:
    """Return the index of the lowest of `error_sums` over the known periods, or the first."""
    errors = np.array([compute_known_sums(sums) for sums in error_sums])
    # Rounding must not break a tie.
    indices: Integers = (errors <= errors.min(axis=0) * (1 + 1e-12)).argmax(axis=0)
    return indices


@register_remedy("Scale the total", "scale the forecasts by the past bias of all series together")
def fit_scale_total(evidence: Evidence) -> Adjuster:
    """Multiply by Σ actual / Σ forecast over all series."""
    ratios = _compute_ratios(
        evidence.actual_sums.sum(axis=1, keepdims=True),
        evidence.forecast_sums.sum(axis=1, keepdims=True),
    )
    return lambda batch: batch.forecast * look_up_fitted(ratios, batch)


@register_remedy("Scale each series", "scale each series by its own past bias")
def fit_scale_series(evidence: Evidence) -> Adjuster:
    """Multiply by the series' own Σ actual / Σ forecast."""
    ratios = _compute_ratios(evidence.actual_sums, evidence.forecast_sums)
    return lambda batch: batch.forecast * look_up_fitted(ratios, batch, batch.series)


@register_remedy("Scale clear biases", "scale the series whose bias is clear")
def fit_scale_shrunk(evidence: Evidence) -> Adjuster:
    """Multiply by the series' own ratio, shrunk toward 1 by the t statistic of its errors."""
    errors = evidence.forecast_sums - evidence.actual_sums
    counts = compute_known_sums((errors != 0).astype(np.float64))
    squared_total = compute_known_sums(errors) ** 2
    scatter = np.maximum(counts * compute_known_sums(errors**2) - squared_total, 0)
    inverse_t_squared = divide(scatter, (counts - 1) * squared_total, np.inf)
    weight = np.where(counts > 2, np.clip(1 - SHRINKAGE_THRESHOLD * inverse_t_squared, 0, 1), 0)
    ratios = 1 + weight * (_compute_ratios(evidence.actual_sums, evidence.forecast_sums) - 1)
    return lambda batch: batch.forecast * look_up_fitted(ratios, batch, batch.series)


@register_remedy("Best model so far", "use each series' best model so far", _has_several_models)
def fit_select_series(evidence: Evidence) -> Adjuster:
    """Take the model with the series' lowest Σ|error|, and the first on a tie."""

    def sum_errors(model: str) -> Floats:
        return evidence.sum_by_series(lambda batch: np.abs(batch.forecasts[model] - batch.actual))

    choices = _find_best_options(list(map(sum_errors, evidence.points.forecasts)))

    def select_forecasts(batch: Batch) -> Floats:
        point_count = len(batch.forecast)
        cells = look_up_fitted(choices, batch, batch.series) * point_count + np.arange(point_count)
        return np.concatenate(list(batch.forecasts.values())).take(cells)

    return select_forecasts


@register_remedy("Mean of the models", "use the mean of the models", _has_several_models)
def fit_mean(evidence: Evidence) -> Adjuster:
    """Take the plain mean of the models."""
    return lambda batch: np.mean(list(batch.forecasts.values()), axis=0)


@register_remedy(
    "Damp revisions", "move only part of the way from the previous forecast", _has_revisions
)
def fit_damp_revisions(evidence: Evidence) -> Adjuster:
    """Undo the share of each revision that has had the lowest Σ|error| over all series."""

    def sum_errors(share: float) -> Floats:
        return evidence.sum_overall(
            lambda batch: np.abs(batch.forecast - share * batch.revision - batch.actual)
        )

    shares = np.take(DAMPING_SHARES, _find_best_options(list(map(sum_errors, DAMPING_SHARES))))
    return lambda batch: batch.forecast - look_up_fitted(shares, batch) * batch.revision


@register_remedy(
    "Drop overrides",
    "drop the kinds of override that have added error",
    _has_overrides,
    is_fitted_by_slice=True,
)
def fit_drop_overrides(evidence: Evidence) -> Adjuster:
    """Undo each override whose stage, direction and size have added error in its slice."""
    steps = list_override_steps(evidence)
    has_lost = [compute_known_sums(step.sum_added_errors()) > 0 for step in steps]

    def drop_overrides(batch: Batch) -> Floats:
        adjusted = batch.forecast
        for step, fitted in zip(steps, has_lost, strict=True):
            is_dropped = look_up_fitted(fitted, batch, step.compute_groups(batch))
            adjusted = adjusted - step.compute_overrides(batch) * is_dropped
        return np.where(batch.forecast >= 0, np.maximum(adjusted, 0), adjusted)

    return drop_overrides


class OverrideStep(NamedTuple):
    """The overrides that `stage` makes to `previous_stage`, grouped by slice and kind."""

    evidence: Evidence
    previous_stage: str
    stage: str

    def compute_overrides(self, batch: Batch) -> Floats:
        """Return the change at each point of `batch`, or 0 if a stage has no forecast."""
        overrides = batch.forecasts[self.stage] - batch.forecasts[self.previous_stage]
        return np.where(np.isnan(overrides), 0, overrides)

    def compute_groups(self, batch: Batch) -> Integers:
        """Return slice code × 4 + the index into OVERRIDE_KINDS, for each point of `batch`."""
        overrides, previous = self.compute_overrides(batch), batch.forecasts[self.previous_stage]
        is_large = np.abs(overrides) >= MIN_LARGE_OVERRIDE_RATIO * np.abs(previous)
        slice_codes = self.evidence.partition.codes[batch.indices]
        groups: Integers = slice_codes * len(OVERRIDE_KINDS) + 2 * (overrides < 0) + is_large
        return groups

    def sum_added_errors(self) -> Floats:
        """Return the sums of the absolute error that the overrides added, by `compute_groups`."""

        def compute_added_error(batch: Batch) -> Floats:
            before, after = batch.forecasts[self.previous_stage], batch.forecasts[self.stage]
            return np.abs(after - batch.actual) - np.abs(before - batch.actual)

        group_count = len(self.evidence.partition.keys) * len(OVERRIDE_KINDS)
        return self.evidence.sum_by_group(compute_added_error, self.compute_groups, group_count)


def list_override_steps(evidence: Evidence) -> list[OverrideStep]:
    """Return a step for each of --stages after the first, up to the candidate of `evidence`."""
    return [OverrideStep(evidence, *stages) for stages in pairwise(evidence.points.stages)]
