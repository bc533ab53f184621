"""The slices of one or two attributes whose error is far above what their volumes predict."""

from itertools import combinations

import numpy as np
import polars as pl

from fcaudit.analyses.improvement.evidence import ALL_SCORED, Evidence
from fcaudit.report.sections import Heading, Record, SectionInfo
from fcaudit.scoring.arrays import Floats, Mask, divide
from fcaudit.scoring.confidence_intervals import estimate_ratios_by_group
from fcaudit.scoring.snapshots import encode_slices

MAX_LABEL_COUNT = 100
MAX_ATTRIBUTE_COUNT = 12
MIN_SERIES_COUNT = 5
MIN_ERROR_RATIO = 1.5
MAX_SLICE_COUNT = 3
ERROR_SLICES_INFO = SectionInfo(
    "Where the error is concentrated, in the later half of the periods",
    {
        "model": Heading("Model"),
        "slice": Heading("Slice"),
        "series": Heading("Series", "count"),
        "wape": Heading("WAPE", "percent"),
        "expected_wape": Heading("Expected", "percent"),
        "error_share": Heading("Of all error", "percent"),
    },
)


def find_error_slices(evidence: Evidence) -> list[Record]:
    """Return the slices that the earlier half of the periods chooses, and the later half confirms.

    The figures are those of the later half. No series is in two of the slices.
    """
    points, snapshots = evidence.points, evidence.points.snapshots
    keys = [*snapshots.grain.keys, *snapshots.attribute_keys]
    labels = [snapshots.get_labels(key, "").alias(key.name) for key in keys]
    labels = [column for column in labels if 1 < column.n_unique() <= MAX_LABEL_COUNT]
    labels = labels[:MAX_ATTRIBUTE_COUNT]
    if not labels:
        return []
    early, late = _sum_by_half(evidence)
    groups = [*combinations(labels, 1), *combinations(labels, 2)]
    partitions = [encode_slices(pl.DataFrame(list(group))) for group in groups]
    candidates = []
    for slices in partitions:
        sizes = np.bincount(slices.codes, early["volume"].to_numpy() > 0)
        errors, expected = (
            np.bincount(slices.codes, early[name].to_numpy()) for name in ("error", "expected")
        )
        is_eligible = (
            (sizes >= MIN_SERIES_COUNT) & (errors >= MIN_ERROR_RATIO * expected) & (errors > 0)
        )
        for code in np.flatnonzero(is_eligible).tolist():
            # The excess in units of its noise. Adding ordinary series to a slice lowers it.
            strength = (errors[code] - expected[code]) / np.sqrt(errors[code] + expected[code])
            candidates.append((round(strength, 9), slices, code))
    test_count = sum(len(slices.keys) for slices in partitions)
    records: list[Record] = []
    is_reported = np.zeros(snapshots.series_count, bool)
    for _, slices, code in sorted(candidates, key=lambda candidate: -candidate[0])[
        : 10 * MAX_SLICE_COUNT
    ]:
        is_member = slices.codes == code
        if len(records) < MAX_SLICE_COUNT and not (is_member & is_reported).any():
            figures = _confirm_slice(late, is_member, test_count)
            if figures:
                records.append({"model": points.candidate, "slice": slices.keys[code], **figures})
                is_reported |= is_member
    return records


def _sum_by_half(evidence: Evidence) -> list[pl.DataFrame]:
    """Return each series' "error", "volume" and "expected" error in each half of the periods."""
    all_errors = evidence.sum_by_series(lambda batch: np.abs(batch.forecast - batch.actual))
    all_volumes = evidence.sum_by_series(lambda batch: np.abs(batch.actual))
    scored_periods = np.flatnonzero(evidence.point_counts[ALL_SCORED].any(axis=0))
    is_early = np.arange(evidence.points.period_count) < np.median(scored_periods)
    halves = []
    for is_included in (is_early, ~is_early):
        errors = all_errors[ALL_SCORED].sum(axis=1, where=is_included)
        volumes = all_volumes[ALL_SCORED].sum(axis=1, where=is_included)
        expected = _predict_errors(errors, volumes)
        halves.append(pl.DataFrame({"error": errors, "volume": volumes, "expected": expected}))
    return halves


def _predict_errors(errors: Floats, volumes: Floats) -> Floats:
    """Fit `errors` as a power of `volumes`, scaled so that the fit has the same total."""
    is_usable = (errors > 0) & (volumes > 0)
    power = 1.0
    if is_usable.sum() >= MIN_SERIES_COUNT and np.ptp(np.log(volumes[is_usable])) > 1:
        # Independent sales give a power of a half, and errors in proportion give one.
        power = np.clip(
            np.polyfit(np.log(volumes[is_usable]), np.log(errors[is_usable]), 1)[0], 0.5, 1
        )
    return divide(
        volumes**power * errors[volumes > 0].sum(), np.sum(volumes**power, keepdims=True), 0
    )


def _confirm_slice(sums: pl.DataFrame, is_member: Mask, test_count: int) -> Record | None:
    members = sums.filter(pl.Series(is_member), pl.col("volume") > 0)
    estimate = estimate_ratios_by_group(
        members, pl.col("error"), pl.col("expected"), pl.lit(0)
    ).get(0)
    if estimate is None or estimate.value < MIN_ERROR_RATIO:
        return None
    low, _ = estimate.compute_confidence_interval(test_count)
    if low is None or low <= 1:
        return None
    error, volume, expected = members.sum().row(0)
    return {
        "series": members.height,
        "wape": 100 * error / volume,
        "expected_wape": 100 * expected / volume,
        "error_share": 100 * error / sums["error"].sum(),
    }
