"""The findings of `screen` about a whole forecast or group: `total-shift` and `stale-forecast`."""

from collections.abc import Iterator

import numpy as np

from fcaudit.analyses.screening.expectation import compute_expectation, compute_mean
from fcaudit.analyses.screening.rules import Screening
from fcaudit.base import formatting
from fcaudit.report.results import Finding
from fcaudit.report.sections import Record
from fcaudit.scoring.arrays import Floats, Mask, divide
from fcaudit.scoring.snapshots import Slices

MIN_SHIFT_RATIO = 1.2
MIN_GROUP_SIZE = 5
STALE_SERIES_SHARE = 0.95


def iter_total_shift_findings(
    screening: Screening, is_flagged: Mask, weights: Floats, partitions: list[Slices], model: str
) -> Iterator[Finding]:
    """Yield a finding if the series that are not `is_flagged` moved together, in all or a slice."""
    horizon = screening.is_in_horizon
    has_history = screening.expectation.has_history
    is_included = ~is_flagged & ~np.isnan(screening.forecast[:, horizon]).any(axis=1)
    # A series without a past, or without a previous forecast, is no shift.
    is_included &= has_history if has_history.any() else ~np.isnan(screening.previous).all(axis=1)
    weights = np.where(is_included, weights, 0)
    shifts: list[Record] = []
    for slices in partitions:
        ratios = _find_shift_ratios(screening, weights, slices)
        sizes = np.bincount(slices.codes, is_included)
        min_size = 1 if slices.keys == [{}] else MIN_GROUP_SIZE
        for code in np.flatnonzero(~np.isnan(ratios) & (sizes >= min_size)):
            shifts.append({"slice": slices.keys[code], "change": 100 * float(ratios[code] - 1)})
    if not shifts:
        return
    descriptions = list(map(_describe_shift, shifts))
    basis = "its history suggests" if has_history.any() else "the previous origin had"
    message = (
        f"Besides any flagged series, {model} has moved from what {basis}: it is "
        f"{formatting.format_list(descriptions)}. Check for a change of units, scope or method."
    )
    yield Finding("total-shift", "warning", None, [model], message, {"shifts": shifts})


def _describe_shift(shift: Record) -> str:
    size = formatting.format_share(abs(shift["change"]))
    scope = formatting.format_slice_name(shift["slice"]) if shift["slice"] else "total"
    return f"{size} {'higher' if shift['change'] > 0 else 'lower'} in {scope}"


def _find_shift_ratios(screening: Screening, weights: Floats, slices: Slices) -> Floats:
    """Return each slice's forecast over its expected value, or NaN if that is plausible."""
    slice_count = len(slices.keys)

    def sum_by_slice(values: Floats) -> Floats:
        sums = np.zeros((slice_count, values.shape[1]))
        for index, column in enumerate(values.T):
            terms = weights * column
            terms[np.isnan(column)] = 0
            sums[:, index] = np.bincount(slices.codes, terms) if slice_count > 1 else terms.sum()
        return sums

    if not screening.expectation.has_history.any():
        is_shared = ~np.isnan(screening.forecast + screening.previous)
        new, old = (
            sum_by_slice(np.where(is_shared, values, 0)).sum(axis=1)
            for values in (screening.forecast, screening.previous)
        )
        ratio = divide(new, old)
        return np.where((ratio > MIN_SHIFT_RATIO) | (ratio < 1 / MIN_SHIFT_RATIO), ratio, np.nan)
    horizon = screening.is_in_horizon
    periods = np.broadcast_to(horizon, (len(slices.keys), len(horizon)))
    history = sum_by_slice(screening.history)
    history[:, np.isnan(np.fmax.reduce(screening.history))] = np.nan
    expectation = compute_expectation(history, periods, screening.release.seasons)
    mean = compute_mean(sum_by_slice(screening.forecast[:, horizon]))
    tolerance = expectation.compute_tolerance(periods.sum(axis=1), MIN_SHIFT_RATIO)
    is_shifted = (mean > tolerance * expectation.high) | (mean < expectation.low / tolerance)
    return np.where(is_shifted, divide(mean, expectation.mean), np.nan)


def iter_stale_findings(screening: Screening, model: str) -> Iterator[Finding]:
    """Yield a finding if the newest origin is overdue, or nearly all series repeat the previous."""
    release = screening.release
    if release.overdue_period_count and release.has_actuals and not release.has_time_filter:
        periods = formatting.format_count(release.overdue_period_count, "period")
        message = (
            f"The newest forecast of {model} is followed by {periods} of actuals, which is longer "
            "than the gap between any recent origins. Check that the last run was exported."
        )
        evidence = {"periods": release.overdue_period_count}
        yield Finding("stale-forecast", "warning", None, [model], message, evidence)
        return
    if np.isnan(release.previous_start[model]).all():
        return
    for description, previous in (
        ("again", screening.previous),
        ("shifted to later periods", release.previous_start[model]),
    ):
        is_shared = ~np.isnan(screening.forecast + previous)
        is_compared = (is_shared & (previous != 0)).any(axis=1)
        is_same = (np.isclose(screening.forecast, previous, rtol=1e-9, atol=0) | ~is_shared).all(
            axis=1
        )
        same_count, series_count = int((is_same & is_compared).sum()), int(is_compared.sum())
        if series_count and same_count >= STALE_SERIES_SHARE * series_count:
            message = (
                f"{model} has the previous origin's values {description}, in {same_count:,} of "
                f"{series_count:,} series. Check that the forecast ran on new data."
            )
            evidence = {"stale_series": same_count, "series": series_count}
            yield Finding("stale-forecast", "warning", None, [model], message, evidence)
            return
