"""The detection of a forecast that would be far better if it were moved by one period."""

import polars as pl

from fcaudit.data.columns import ACTUAL, PERIOD_INDEX
from fcaudit.engine import PartitionedFrame
from fcaudit.report.diagnostics import TimingShift
from fcaudit.scoring.scores import GrainResult

SAMPLE_ROW_COUNT = 30_000
MAX_MODEL_COUNT = 10
MIN_POINT_COUNT = 12
MAX_REMAINING_ERROR_SHARE = 0.5
MIN_WAPE = 1.0
# A forecast that equals the previous actual this often is a naive forecast, and is late by design.
NAIVE_POINT_SHARE = 0.9


def find_timing_shifts(result: GrainResult) -> dict[str, TimingShift]:
    """Return, by model, a shift of one period that removes most of its error in `result`.

    The first rows propose a shift, so that a large table without one is not scanned.
    """
    plan, rows = result.plan, result.plan.rows
    first_period, last_period = plan.selection.period_range
    if not rows.timeline or not plan.grain.is_row_level or last_period - first_period < 3:
        return {}
    wapes = {score.model: score.values["wape"] or 0 for score in result.scores if not score.slice}
    columns = {
        model.name: model.point_column
        for model in rows.models[:MAX_MODEL_COUNT]
        if model.point_column and not model.is_built_in and wapes.get(model.name, 0) >= MIN_WAPE
    }
    if not columns:
        return {}
    keys = [*(key.column for key in rows.id_keys), PERIOD_INDEX]
    frame = rows.frame.select(*keys, ACTUAL, *dict.fromkeys(columns.values()))
    sample = frame.sample_head(SAMPLE_ROW_COUNT).collect()
    shifts = _measure_shifts(PartitionedFrame.from_frame(sample), keys, columns)
    if shifts and sample.height < plan.selection.row_counts.scored:
        return _measure_shifts(frame, keys, {model: columns[model] for model in shifts})
    return shifts


def _measure_shifts(
    frame: PartitionedFrame, keys: list[str], columns: dict[str, str]
) -> dict[str, TimingShift]:
    """Compare each of `columns` with the actuals one period before and after its own."""
    actuals = frame.group_by(keys, {ACTUAL: "max"}).materialize()
    for name, offset in (("earlier", 1), ("later", -1)):
        neighbors = actuals.with_columns(pl.col(PERIOD_INDEX) + offset).select(
            *keys, pl.col(ACTUAL).alias(name)
        )
        frame = frame.join(neighbors, keys, "inner")
    terms = {}
    for column in columns.values():
        for name in (ACTUAL, "earlier", "later"):
            terms[f"{column} {name}"] = (pl.col(column) - pl.col(name)).abs()
        terms[f"{column} repeats"] = terms[f"{column} earlier"] <= 1e-9 * pl.col("earlier").abs()
    sums = (
        frame.select(**terms)
        .summarize([], {"count": "len", **dict.fromkeys(terms, "sum")})
        .row(0, named=True)
    )
    shifts = {}
    for model, column in columns.items():
        error, earlier, later = (sums[f"{column} {name}"] for name in (ACTUAL, "earlier", "later"))
        is_naive = sums[f"{column} repeats"] >= NAIVE_POINT_SHARE * sums["count"]
        if (
            sums["count"] >= MIN_POINT_COUNT
            and not is_naive
            and min(earlier, later) < MAX_REMAINING_ERROR_SHARE * error
        ):
            shifts[model] = TimingShift(earlier <= later, 100 * (1 - min(earlier, later) / error))
    return shifts
