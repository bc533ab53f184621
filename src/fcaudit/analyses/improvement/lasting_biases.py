"""The products and series whose forecast is too high, or too low, period after period."""

from collections.abc import Iterator
from itertools import islice
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from fcaudit.analyses.improvement.evidence import ALL_SCORED, Evidence
from fcaudit.base.statistics import ALPHA
from fcaudit.data.tables import KeyColumn
from fcaudit.report.sections import Heading, Record, SectionInfo
from fcaudit.scoring.arrays import Floats, Integers, Mask, divide
from fcaudit.scoring.snapshots import Snapshots

MIN_PERIOD_COUNT = 8
MIN_BIAS_RATIO = 0.1  # In each half of the periods.
MAX_AUTOCORRELATION = 0.9
DEFAULT_RECORD_COUNT = 20  # For each stage.
LASTING_BIASES_INFO = SectionInfo(
    "Forecasts with a lasting bias",
    {
        "model": Heading("Model"),
        "series": Heading("Series"),
        "description": Heading("Description"),
        "stage": Heading("Arises in"),
        "bias": Heading("Bias", "bias"),
        "error_per_period": Heading("Error per period", "units"),
    },
)


class Group(NamedTuple):
    """The `series` that share a label of `product_key`, or one series if that is None."""

    product_key: KeyColumn | None
    series: Integers


def find_lasting_biases(evidence: Evidence) -> list[Record]:
    """Return the lasting biases in `evidence`, by the stage they arise in, then largest first.

    Under a grain of several keys, the series that share a product are tested together first. The
    series of the other products are then tested alone.
    """
    snapshots = evidence.points.snapshots
    actuals = evidence.actual_sums[ALL_SCORED]
    errors = evidence.forecast_sums[ALL_SCORED] - actuals
    # A period counts once, however many origins forecast it.
    scales = divide(np.ones(1), evidence.point_counts[ALL_SCORED], 0)
    period_sums = errors * scales, np.abs(actuals) * scales
    groups: list[Group] = []
    is_listed = np.zeros(snapshots.series_count, bool)
    if len(snapshots.grain.keys) > 1:
        product_key = max(snapshots.grain.keys, key=lambda key: len(key.labels))
        codes = (snapshots.get_codes(product_key, "").rank("dense") - 1).to_numpy().astype(np.int64)
        is_lasting = _detect_lasting_biases(*(_sum_rows(sums, codes) for sums in period_sums))
        order = np.argsort(codes, kind="stable")
        bounds = np.cumulative_sum(np.bincount(codes), include_initial=True)
        groups += [
            Group(product_key, order[bounds[code] : bounds[code + 1]])
            for code in np.flatnonzero(is_lasting)
        ]
        is_listed = is_lasting[codes]
    others = np.flatnonzero(~is_listed)
    is_lasting = _detect_lasting_biases(*(sums[others] for sums in period_sums))
    groups += [Group(None, members) for members in others[is_lasting, None]]
    return _build_records(evidence, groups, period_sums[0])


def _sum_rows(matrix: Floats, codes: Integers) -> Floats:
    """Return the sums of the rows of `matrix` that share one of `codes`."""
    width = matrix.shape[1]
    cells = codes[:, None] * width + np.arange(width)
    return np.bincount(cells.ravel(), matrix.ravel()).reshape(-1, width).astype(np.float64)


def _detect_lasting_biases(errors: Floats, volumes: Floats) -> Mask:
    """Return whether each row of `errors`, which has a column for each period, is biased.

    The bias must reach MIN_BIAS_RATIO of `volumes` in both halves of the row's periods, and pass
    a t test at a false discovery rate of ALPHA.
    """
    is_active = (errors != 0) | (volumes != 0)
    counts = is_active.sum(axis=1)
    is_early = np.cumsum(is_active, axis=1) <= counts[:, None] // 2
    is_tested = (counts >= MIN_PERIOD_COUNT) & volumes.any(axis=1)
    signs, is_lasting = np.sign(errors.sum(axis=1)), is_tested.copy()
    for half in (is_early, ~is_early):
        min_errors = MIN_BIAS_RATIO * np.vecdot(volumes, half)
        is_lasting &= signs * np.vecdot(errors, half) > min_errors
    scores = _compute_z_scores(errors[is_lasting], is_active[is_lasting])
    is_lasting[is_lasting] = _select_discoveries(scores, int(is_tested.sum()))
    return is_lasting


def _compute_z_scores(errors: Floats, is_active: Mask) -> Floats:
    """Return the absolute t statistic of each row's mean where `is_active`, as a normal deviate.

    A positive lag-1 autocorrelation lowers the effective number of periods. The conversion from t
    is Wallace's (1959) approximation.
    """
    counts = is_active.sum(axis=1)
    means = errors.sum(axis=1) / counts
    residuals = (errors - means[:, None]) * is_active
    squares = np.vecdot(residuals, residuals)
    autocorrelation = divide(np.vecdot(residuals[:, 1:], residuals[:, :-1]), squares, 0)
    autocorrelation = np.clip(autocorrelation, 0, MAX_AUTOCORRELATION)
    effective_counts = counts * (1 - autocorrelation) / (1 + autocorrelation)
    t_squared = divide(means**2 * effective_counts * (counts - 1), squares, np.inf)
    degrees = np.maximum(effective_counts - 1, 1)
    scores: Floats = np.sqrt(degrees * np.log1p(t_squared / degrees))
    scores *= (8 * degrees + 1) / (8 * degrees + 3)
    return scores


def _select_discoveries(z_scores: Floats, test_count: int) -> Mask:
    """Return which `z_scores` the Benjamini-Hochberg procedure accepts among `test_count` tests."""
    is_discovery = np.ones(len(z_scores), bool)
    while count := int(is_discovery.sum()):
        is_discovery = z_scores >= -NormalDist().inv_cdf(ALPHA / 2 * count / test_count)
        if is_discovery.sum() == count:
            break
    return is_discovery


def _build_records(evidence: Evidence, groups: list[Group], period_errors: Floats) -> list[Record]:
    """Return the largest of `groups` for each stage, by the mean of their `period_errors`."""
    if not groups:
        return []
    points, stages = evidence.points, evidence.points.stages
    actuals = evidence.actual_sums[ALL_SCORED]
    members = np.concatenate([series for _, series in groups])
    codes = np.repeat(np.arange(len(groups)), [len(series) for _, series in groups])
    totals = [actuals.sum(axis=1), *(_sum_forecasts(evidence, stage) for stage in stages)]
    added_errors = _sum_rows(np.diff(totals, axis=0).T[members], codes)
    errors = added_errors.sum(axis=1)
    stage_indices = (np.sign(errors)[:, None] * added_errors).argmax(axis=1)
    biases = 100 * errors / np.bincount(codes, np.abs(actuals[members]).sum(axis=1))
    is_scored = _sum_rows(evidence.point_counts[ALL_SCORED, members], codes) > 0
    mean_errors = np.bincount(codes, period_errors[members].sum(axis=1)) / is_scored.sum(axis=1)
    order = np.argsort(-np.abs(mean_errors).round(9), kind="stable")
    count = points.snapshots.settings.top or DEFAULT_RECORD_COUNT
    indices = np.concatenate([order[stage_indices[order] == i][:count] for i in range(len(stages))])
    names = _describe_groups(points.snapshots, [groups[index] for index in indices])
    return [
        {
            "model": points.candidate,
            **name,
            "stage": stages[stage_indices[index]] if len(stages) > 1 else None,
            "bias": float(biases[index]),
            "error_per_period": float(mean_errors[index]),
        }
        for index, name in zip(indices, names, strict=True)
    ]


def _sum_forecasts(evidence: Evidence, model: str) -> Floats:
    """Return each series' total forecast of `model` over its scored points."""
    sums = evidence.forecast_sums
    if model != evidence.points.candidate:
        sums = evidence.sum_by_series(lambda batch: batch.forecasts[model])
    totals: Floats = sums[ALL_SCORED].sum(axis=1)
    return totals


def _describe_groups(snapshots: Snapshots, groups: list[Group]) -> Iterator[Record]:
    """Yield the "series" and "description" of each of `groups`."""
    names = iter(snapshots.describe_series(np.concatenate([group.series for group in groups])))
    for product_key, series in groups:
        first, *others = islice(names, len(series))
        if product_key is None or not others:
            yield first
            continue
        is_shared = all(other["description"] == first["description"] for other in others)
        yield {
            "series": {product_key.name: first["series"][product_key.name]},
            "description": first["description"] if is_shared else None,
        }
