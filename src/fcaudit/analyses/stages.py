"""The sections of --stages: the forecast value added (FVA) by each stage and kind of override."""

from collections.abc import Callable, Iterator
from itertools import pairwise

import polars as pl

from fcaudit.base.errors import InputError
from fcaudit.data.columns import ACTUAL
from fcaudit.engine import Aggregate, PartitionedFrame
from fcaudit.report.results import FLOAT_TOLERANCE
from fcaudit.report.sections import Heading, Record, Section, SectionInfo
from fcaudit.scoring.overrides import MIN_LARGE_OVERRIDE_RATIO, OVERRIDE_KINDS
from fcaudit.scoring.plan import ScoringPlan
from fcaudit.scoring.points import SLICE
from fcaudit.scoring.scores import GrainResult
from fcaudit.scoring.significance import count_comparisons, estimate_wape_differences
from fcaudit.scoring.slicing import Slicing

KEY_HEADINGS = {"stage": Heading("Stage"), "slice": Heading("Slice")}
STAIRSTEP_SECTION_INFO = SectionInfo(
    "Value added by each stage",
    KEY_HEADINGS
    | {
        "wape": Heading("WAPE", "percent"),
        "bias": Heading("Bias", "bias"),
        "step_fva": Heading("Step gain", "points"),
        "total_fva": Heading("Total gain", "points"),
        "blind_fva": Heading("Blind gain", "points"),
        "low": Heading("Step gain, at least", "points"),
        "high": Heading("Step gain, at most", "points"),
    },
)
OVERRIDES_SECTION_INFO = SectionInfo(
    "Overrides",
    KEY_HEADINGS
    | {
        "direction": Heading("Direction"),
        "size": Heading("Size"),
        "points": Heading("Points", "count"),
        "helped": Heading("Helped", "percent"),
        "wrong_way": Heading("Wrong way", "percent"),
        "fva": Heading("Gain", "points"),
    },
)


def plan_analysis(plan: ScoringPlan) -> Callable[[GrainResult], list[Section]] | None:
    """Return the builder of the two sections, or None if `plan` does not score all stages.

    Raises InputError if a stage has no point forecast at the plan's grain.
    """
    # The gate also scores a candidate without the other stages.
    if not plan.settings.stages or not set(plan.settings.stages) <= set(plan.contexts):
        return None
    for stage in plan.settings.stages:
        if stage not in plan.point_contexts:
            raise InputError(
                f"--stages: {stage} has no point forecast at {plan.grain.name}.",
                "Leave it out of the stages.",
            )
    return _build_sections


def _build_sections(result: GrainResult) -> list[Section]:
    overall = _StageComparison(result, None)
    sliced = [_StageComparison(result, slicing) for slicing in result.plan.requested_slicings]
    slice_count = sum(len(comparison.sums_by_slice) for comparison in sliced)
    steps = list(overall.iter_stairstep_records(slice_count=1))
    overrides = list(overall.iter_override_records())
    for comparison in sliced:
        steps += comparison.iter_stairstep_records(slice_count)
        overrides += comparison.iter_override_records()
    return [
        Section("stairstep", steps, STAIRSTEP_SECTION_INFO),
        Section("overrides", overrides, OVERRIDES_SECTION_INFO),
    ]


class _StageComparison:
    """The stages of `result` in each slice of `slicing`, or overall if that is None."""

    def __init__(self, result: GrainResult, slicing: Slicing | None) -> None:
        plan = result.plan
        self._stages = plan.settings.stages
        sums = {"actual": plan.actual_sum, **plan.get_error_sums(self._stages)}
        totals = result.aggregate_by_slice(slicing, sums.values()) if slicing else result.total_sums
        totals = totals.select(SLICE, **sums)
        self.sums_by_slice = {row[SLICE]: row for row in totals.iter_rows(named=True)}
        self._slice_keys = dict(
            zip(self.sums_by_slice, result.decode_slices(slicing, totals[SLICE]), strict=True)
        )
        self._comparison_count = count_comparisons(len(plan.contexts))
        self._result, self._slicing = result, slicing
        points = _select_stage_forecasts(result, slicing)
        self._override_sums = {
            index: _aggregate_overrides(points, totals, index)
            for index in range(1, len(self._stages))
        }

    def iter_stairstep_records(self, slice_count: int) -> Iterator[Record]:
        """Yield a record for each slice and stage, with intervals corrected for `slice_count`."""
        test_count = slice_count * self._comparison_count
        pairs = list(pairwise(self._stages))
        step_fvas = estimate_wape_differences(self._result, pairs, test_count, self._slicing)
        blind_errors = {
            index: dict(override_sums.group_by(SLICE).agg(pl.col("blind_error").sum()).rows())
            for index, override_sums in self._override_sums.items()
        }
        for code, sums in self.sums_by_slice.items():
            for index, stage in enumerate(self._stages):
                absolute_error = sums[f"absolute error {index}"]
                record = dict.fromkeys(STAIRSTEP_SECTION_INFO.headings) | {
                    "stage": stage,
                    "slice": self._slice_keys[code],
                    "wape": self._to_volume_percent(code, absolute_error),
                    "bias": self._to_volume_percent(code, sums[f"error {index}"]),
                    "total_fva": self._to_volume_percent(
                        code, sums["absolute error 0"] - absolute_error
                    ),
                }
                if step_fva := step_fvas.get((index - 1, code)):
                    record["step_fva"] = step_fva.difference
                    record["low"], record["high"] = step_fva.low, step_fva.high
                    record["blind_fva"] = self._to_volume_percent(
                        code, sums[f"absolute error {index - 1}"] - blind_errors[index][code]
                    )
                yield record

    def iter_override_records(self) -> Iterator[Record]:
        """Yield a record for each stage after the first, slice and kind of override."""
        for index, override_sums in self._override_sums.items():
            for row in override_sums.drop_nulls("kind").sort(SLICE, "kind").iter_rows(named=True):
                direction, size = OVERRIDE_KINDS[row["kind"]]
                yield {
                    "stage": self._stages[index],
                    "slice": self._slice_keys[row[SLICE]],
                    "direction": direction,
                    "size": size,
                    "points": row["points"],
                    "helped": 100 * row["helped"] / row["points"],
                    "wrong_way": 100 * row["wrong_way"] / row["points"],
                    "fva": self._to_volume_percent(row[SLICE], row["error_reduction"]),
                }

    def _to_volume_percent(self, slice_code: int, value: float) -> float | None:
        volume: float = self.sums_by_slice[slice_code]["volume"]
        return 100 * value / volume if volume else None


def _select_stage_forecasts(result: GrainResult, slicing: Slicing | None) -> PartitionedFrame:
    """Return SLICE, ACTUAL and each stage's forecast, in a column named by its index."""
    plan = result.plan
    forecasts = [
        plan.point_contexts[stage].forecast.alias(str(index))
        for index, stage in enumerate(plan.settings.stages)
    ]
    points = result.get_sliced_points(slicing).select(SLICE, ACTUAL, *forecasts)
    return points if plan.grain.is_row_level else points.materialize()


def _aggregate_overrides(
    points: PartitionedFrame, slice_totals: pl.DataFrame, stage_index: int
) -> pl.DataFrame:
    """Sum the overrides of one stage by SLICE and kind. The kind of an unchanged point is null."""
    actual = pl.col(ACTUAL)
    previous, current = pl.col(str(stage_index - 1)), pl.col(str(stage_index))
    override = current - previous
    error_reduction = (previous - actual).abs() - (current - actual).abs()
    blind_forecast = _build_blind_multiplier(slice_totals, stage_index) * previous
    terms = {
        "error_reduction": error_reduction,
        "helped": error_reduction > FLOAT_TOLERANCE * override.abs(),
        "wrong_way": override * (actual - previous) <= 0,
        "blind_error": (blind_forecast - actual).abs(),
    }
    is_large = override.abs() >= MIN_LARGE_OVERRIDE_RATIO * previous.abs()
    kind = pl.when(override.abs() > FLOAT_TOLERANCE * previous.abs()).then(
        2 * (override < 0).cast(pl.Int8) + is_large.cast(pl.Int8)
    )
    aggregates: dict[str, Aggregate] = {"points": "len", **dict.fromkeys(terms, "sum")}
    return points.select(SLICE, kind=kind, **terms).summarize([SLICE, "kind"], aggregates)


def _build_blind_multiplier(slice_totals: pl.DataFrame, stage_index: int) -> pl.Expr:
    """Return the factor that scales the previous stage's total to this stage's, in each slice."""
    previous_total = pl.col("actual") + pl.col(f"error {stage_index - 1}")
    current_total = pl.col("actual") + pl.col(f"error {stage_index}")
    multiplier = (
        pl.when(previous_total.abs() > FLOAT_TOLERANCE * pl.col("volume"))
        .then(current_total / previous_total)
        .otherwise(1.0)
    )
    multipliers = slice_totals.select(multiplier).to_series()
    return pl.col(SLICE).replace_strict(slice_totals[SLICE], multipliers)
