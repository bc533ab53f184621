"""The decomposition of a change in WAPE between two windows.

The components are the change in the groups' WAPE (rate), the change in their shares of the volume
(mix), and the groups that have volume in only one window (other).
"""

from typing import NamedTuple

import polars as pl

from fcaudit.analyses.review.lag_mix import LagMix
from fcaudit.data.columns import ACTUAL, LAG
from fcaudit.report.sections import Heading, Record, Section, SectionInfo
from fcaudit.scoring.expressions import divide_or_null
from fcaudit.scoring.plan import ScoringPlan
from fcaudit.scoring.points import GRAIN_PERIOD, SLICE
from fcaudit.scoring.review_windows import PeriodWindow
from fcaudit.scoring.scores import GrainResult
from fcaudit.scoring.slicing import Slicing

MAX_GROUPS = 10_000
REMAINDER_LABEL = "(all the rest)"
EFFECT_COMPONENTS = ("rate", "mix", "other")
VALUE_HEADINGS = {
    "before": Heading("WAPE before", "percent"),
    "after": Heading("WAPE after", "percent"),
    "effect": Heading("Change", "points"),
    "rate": Heading("Rate", "points"),
    "mix": Heading("Mix", "points"),
    "other": Heading("New or gone", "points"),
}
CHANGE_SECTION_INFO = SectionInfo(
    "Change in WAPE",
    {"model": Heading("Model"), "from": Heading("From"), "to": Heading("To")} | VALUE_HEADINGS,
)
CHANGE_BY_SECTION_INFO = SectionInfo(
    "Change by group", {"model": Heading("Model"), "slice": Heading("Slice")} | VALUE_HEADINGS
)


class WindowComparison(NamedTuple):
    """Two `windows` of `grain_result`: before (index 0) and after (index 1)."""

    grain_result: GrainResult
    windows: tuple[PeriodWindow, PeriodWindow]
    lag_mix: LagMix | None = None  # Weights the sums, if the windows pool several lags.

    def aggregate_by_group(self, slicing: Slicing | None) -> pl.DataFrame:
        """Return the sums of each slice of `slicing`, or of each series if that is None.

        The columns are those of `ScoringPlan.get_error_sums` with the window's index appended,
        such as "volume 0" and "volume 1".
        """
        keys = [SLICE] if slicing else [SLICE, *self.grain_result.plan.key_columns]
        return self._aggregate_windows(slicing, keys).sort(keys)

    def aggregate_by_series_and_period(self) -> pl.DataFrame:
        """Return the columns of `aggregate_by_group(None)`, for each series and GRAIN_PERIOD."""
        keys = [SLICE, *self.grain_result.plan.key_columns, GRAIN_PERIOD]
        return self._aggregate_windows(None, keys)

    def _aggregate_windows(self, slicing: Slicing | None, keys: list[str]) -> pl.DataFrame:
        plan = self.grain_result.plan
        sums = plan.get_error_sums(plan.point_contexts)
        is_in_either_window = self.windows[0].period_predicate | self.windows[1].period_predicate
        period_keys = [] if GRAIN_PERIOD in keys else [GRAIN_PERIOD]
        weights = [pl.lit(1), pl.lit(1)]
        if self.lag_mix:
            period_keys.append(LAG)
            weights = [self.lag_mix.build_weight(index) for index in (0, 1)]
        period_sums = self.grain_result.aggregate_points_by(
            slicing, [*keys, *period_keys], is_in_either_window, **sums
        )
        window_sums = {
            f"{name} {window_index}": pl.when(window.period_predicate).then(
                pl.col(name) * weights[window_index]
            )
            for window_index, window in enumerate(self.windows)
            for name in sums
        }
        return period_sums.select(*keys, **window_sums).group_by(keys).sum()

    def add_sales(self, series_sums: pl.DataFrame) -> pl.DataFrame:
        """Add "sales 0" and "sales 1" to `series_sums`, which `aggregate_by_group` returned.

        The volume counts an actual once for each origin that forecast it. Sales count it once.
        """
        plan, key_columns = self.grain_result.plan, self.grain_result.plan.key_columns
        if not plan.grain.groups_by_origin and not self.lag_mix:
            return series_sums.with_columns(
                **{f"sales {index}": f"volume {index}" for index in (0, 1)}
            )
        sales = {
            f"sales {index}": pl.when(window.period_predicate).then(pl.col(ACTUAL).abs())
            for index, window in enumerate(self.windows)
        }
        window_sales = (
            self.grain_result.points.build_frame()
            .group_by([*key_columns, GRAIN_PERIOD], {ACTUAL: "max"})
            .select(*key_columns, **sales)
            .summarize(key_columns, dict.fromkeys(sales, "sum"))
        )
        return series_sums.join(window_sales, key_columns, "left", maintain_order="left")


def build_change_sections(comparison: WindowComparison, series_sums: pl.DataFrame) -> list[Section]:
    """Return each model's change in WAPE, overall and by group.

    `series_sums` is `comparison.aggregate_by_group(None)`, and must have volume in both windows.
    """
    result, plan = comparison.grain_result, comparison.grain_result.plan
    slicing = _select_slicing(plan)
    group_sums = comparison.aggregate_by_group(slicing) if slicing else series_sums
    from_label, to_label = (window.format_label(plan) for window in comparison.windows)
    overall_records: list[Record] = []
    group_records: list[Record] = []
    for model_index, model in enumerate(plan.point_contexts):
        effects = group_sums.with_columns(**_build_effect_columns(model_index)).with_columns(
            effect=pl.sum_horizontal(EFFECT_COMPONENTS)
        )
        totals = effects.select(
            before=100 * pl.col(f"absolute error {model_index} 0").sum() / pl.col("volume 0").sum(),
            after=100 * pl.col(f"absolute error {model_index} 1").sum() / pl.col("volume 1").sum(),
            **{name: pl.col(name).sum() for name in ("effect", *EFFECT_COMPONENTS)},
        ).row(0, named=True)
        overall_records.append({"model": model, "from": from_label, "to": to_label, **totals})
        group_records += _build_group_records(result, model, slicing, effects)
    return [
        Section("change", overall_records, CHANGE_SECTION_INFO),
        Section("change_by", group_records, CHANGE_BY_SECTION_INFO),
    ]


def _select_slicing(plan: ScoringPlan) -> Slicing | None:
    """Return the first requested slicing that does not depend on time.

    A slice of periods or origins would have volume in only one window.
    """
    for slicing in plan.requested_slicings:
        if not any(leaf.period or leaf.name == "origin" for leaf in slicing.leaves):
            return slicing
    return None


def _build_effect_columns(model_index: int) -> dict[str, pl.Expr]:
    """Return each group's two WAPEs and its components. Each pair is indexed by window."""
    volumes = [pl.col(f"volume {window}") for window in (0, 1)]
    percent_errors = [100 * pl.col(f"absolute error {model_index} {window}") for window in (0, 1)]
    shares = [volume / volume.sum() for volume in volumes]
    wapes = [divide_or_null(percent_errors[window], volumes[window]) for window in (0, 1)]
    contributions = [percent_errors[window] / volumes[window].sum() for window in (0, 1)]
    mean_overall_wape = (contributions[0].sum() + contributions[1].sum()) / 2
    share_change = shares[1] - shares[0]
    is_in_both_windows = (volumes[0] > 0) & (volumes[1] > 0)
    one_window_effect = contributions[1] - contributions[0] - mean_overall_wape * share_change
    return {
        "before": wapes[0],
        "after": wapes[1],
        "rate": ((shares[0] + shares[1]) / 2 * (wapes[1] - wapes[0])).fill_null(0.0),
        "mix": (((wapes[0] + wapes[1]) / 2 - mean_overall_wape) * share_change).fill_null(0.0),
        "other": pl.when(is_in_both_windows).then(0.0).otherwise(one_window_effect),
    }


def _build_group_records(
    result: GrainResult, model: str, slicing: Slicing | None, effects: pl.DataFrame
) -> list[Record]:
    """Return the MAX_GROUPS largest `effects`, and one record with the sum of the remainder."""
    effects = effects.sort(-pl.col("effect").abs().round(9), maintain_order=True)
    largest, remainder = effects.head(MAX_GROUPS), effects.slice(MAX_GROUPS)
    if slicing:
        slice_keys = result.decode_slices(slicing, largest[SLICE])
    else:
        slice_keys = result.decode_series_keys(largest)
    rows = largest.select(*VALUE_HEADINGS).to_dicts()
    records: list[Record] = [
        {"model": model, "slice": slice_key, **row}
        for slice_key, row in zip(slice_keys, rows, strict=True)
    ]
    if remainder.height:
        totals = remainder.select(pl.col("effect", *EFFECT_COMPONENTS).sum()).row(0, named=True)
        slice_key = dict.fromkeys(slice_keys[0], REMAINDER_LABEL)
        records.append(
            {"model": model, "slice": slice_key, "before": None, "after": None, **totals}
        )
    return records
