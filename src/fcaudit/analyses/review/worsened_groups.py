"""The groups whose WAPE increased significantly, over all key and attribute columns."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import polars as pl

from fcaudit.analyses.review.change_decomposition import WindowComparison
from fcaudit.data.labels import BLANK_LABEL, UNKNOWN_LABEL
from fcaudit.data.tables import KeyColumn
from fcaudit.report.sections import Heading, Record, Section, SectionInfo
from fcaudit.scoring.attributes import SeriesAttributes
from fcaudit.scoring.paired_test import (
    CONTRIBUTION,
    FIRST_LOSS,
    GROUP,
    PERIOD,
    SECOND_LOSS,
    SHARE,
    PairedDifference,
    compare_clusters,
)
from fcaudit.scoring.points import GRAIN_PERIOD, build_series_key

MAX_GROUPS_PER_COLUMN = 100
MIN_SERIES_PER_GROUP = 8
MAX_REPORTED_GROUPS = 3
MIN_WAPE_INCREASE = 5.0  # Percentage points.
MIN_WAPE_RATIO = 1.25
WORSENED_SECTION_INFO = SectionInfo(
    "Groups that got worse",
    {
        "model": Heading("Model"),
        "slice": Heading("Slice"),
        "before": Heading("WAPE before", "percent"),
        "after": Heading("WAPE after", "percent"),
        "sales_change": Heading("Change in sales", "percent"),
        "bias": Heading("Bias after", "bias"),
    },
)


class _WorsenedGroup(NamedTuple):
    key: KeyColumn
    code: int
    increase_lower_bound: float
    values: Record


class _IncreaseTest(NamedTuple):
    """The paired test of the increase in WAPE of the model at `model_index`, for any grouping."""

    model_index: int
    test_count: int
    period_sums: pl.DataFrame | None  # By series and period.
    key_columns: Sequence[str]

    def estimate_increases(
        self, series_sums: pl.DataFrame, group_column: str
    ) -> dict[int, PairedDifference]:
        """Return the increase for each value of `group_column` in `series_sums`."""
        series_sums = series_sums.with_columns(pl.col(group_column).cast(pl.Int64).alias(GROUP))
        periods = None
        if self.period_sums is not None:
            periods = (
                self.period_sums.join(
                    series_sums.select(*self.key_columns, GROUP), self.key_columns
                )
                .group_by(GROUP, pl.col(GRAIN_PERIOD).alias(PERIOD))
                .agg(pl.exclude(*self.key_columns, GRAIN_PERIOD).sum())
            )
            periods = self._split_increase(periods, [GROUP, PERIOD]).with_columns(
                pl.col(SHARE).alias(name) for name in (FIRST_LOSS, SECOND_LOSS)
            )
        series = self._split_increase(series_sums, [GROUP])
        return compare_clusters(series, periods, self.test_count)

    def _split_increase(self, sums: pl.DataFrame, keys: Sequence[str]) -> pl.DataFrame:
        """Return `keys`, and each row's CONTRIBUTION to its group's increase and its SHARE."""
        shares, wapes, residuals = [], [], []  # Indexed by window: before, then after.
        for window in (0, 1):
            volume = pl.col(f"volume {window}")
            error = 100 * pl.col(f"absolute error {self.model_index} {window}")
            group_volume = volume.sum().over(GROUP)
            shares.append(volume / group_volume)
            wapes.append(error.sum().over(GROUP) / group_volume)
            # The row's contribution to WAPE, beyond what its share of the volume explains.
            residuals.append(error / group_volume - wapes[window] * shares[window])
        share = (shares[0] + shares[1]) / 2
        contribution = residuals[1] - residuals[0] + (wapes[1] - wapes[0]) * share
        return sums.select(*keys, contribution.alias(CONTRIBUTION), share.alias(SHARE))


def build_worsened_groups_section(
    comparison: WindowComparison,
    model: str,
    series_sums: pl.DataFrame,
    attributes: SeriesAttributes,
    period_counts: tuple[int, int],
) -> Section:
    """Return the groups in which the WAPE of `model` increased, largest lower bound first.

    `series_sums` comes from `comparison.add_sales`, and `period_counts` has the number of scored
    periods in each window. The keys of the grain and of `attributes` define the groups.
    """
    plan = comparison.grain_result.plan
    model_index = list(plan.point_contexts).index(model)
    if attributes.keys:
        series_sums = series_sums.join(attributes.table, plan.key_columns, "left")
    series_sums = series_sums.with_columns(build_series_key(plan.grain).unpack_codes(pl.UInt32))
    keys = [
        key
        for key in (*plan.grain.keys, *attributes.keys)
        if 1 < series_sums[key.column].n_unique() <= MAX_GROUPS_PER_COLUMN
    ]
    test_count = sum(series_sums[key.column].n_unique() for key in keys)
    period_sums = None
    if keys and max(period_counts) > 1:  # A window of one period shows no variation over time.
        period_sums = comparison.aggregate_by_series_and_period()
    test = _IncreaseTest(model_index, test_count, period_sums, plan.key_columns)
    records: list[Record] = []
    while len(records) < MAX_REPORTED_GROUPS:
        groups: list[_WorsenedGroup] = []
        for key in keys:
            groups += _iter_worsened_groups(series_sums, key, test, period_counts)
        if not groups:
            break
        worst = max(groups, key=lambda group: round(group.increase_lower_bound, 9))
        slice_key = {worst.key.name: worst.key.labels[worst.code]}
        records.append({"model": model, "slice": slice_key, **worst.values})
        # Remove its series, so that no overlapping group is reported for the same increase.
        series_sums = series_sums.filter(pl.col(worst.key.column).ne_missing(worst.code))
    return Section("worsened", records, WORSENED_SECTION_INFO)


def _iter_worsened_groups(
    series_sums: pl.DataFrame,
    key: KeyColumn,
    test: _IncreaseTest,
    period_counts: tuple[int, int],
) -> Iterator[_WorsenedGroup]:
    """Yield the labelled groups of `key` whose increase in WAPE is both large and significant."""

    def sum_over_group(column: pl.Expr) -> pl.Expr:
        return column.sum().over(key.column)

    # Each pair is indexed by window: before, then after.
    volumes = [pl.col(f"volume {window}") for window in (0, 1)]
    absolute_errors = [pl.col(f"absolute error {test.model_index} {window}") for window in (0, 1)]
    group_volumes = [sum_over_group(volume) for volume in volumes]
    wapes = [
        100 * sum_over_group(absolute_errors[window]) / group_volumes[window] for window in (0, 1)
    ]
    eligible_series = series_sums.drop_nulls(key.column).filter(
        pl.len().over(key.column) >= MIN_SERIES_PER_GROUP,
        group_volumes[0] > 0,
        group_volumes[1] > 0,
        wapes[1] >= wapes[0] + MIN_WAPE_INCREASE,
        wapes[1] >= wapes[0] * MIN_WAPE_RATIO,
    )
    if eligible_series.is_empty():
        return
    increases = test.estimate_increases(eligible_series, key.column)
    # The windows may differ in length, so sales are compared per period.
    sales = [sum_over_group(pl.col(f"sales {window}")) for window in (0, 1)]
    sales_ratio = sales[1] / sales[0] * (period_counts[0] / period_counts[1])
    group_values = eligible_series.select(
        key.column,
        before=wapes[0],
        after=wapes[1],
        sales_change=100 * (sales_ratio - 1),
        bias=100 * sum_over_group(pl.col(f"error {test.model_index} 1")) / group_volumes[1],
    )
    for row in group_values.unique(key.column).sort(key.column).to_dicts():
        code = row.pop(key.column)
        lower_bound = increases[code].low
        if lower_bound is None or key.labels[code] in (BLANK_LABEL, UNKNOWN_LABEL):
            continue
        if lower_bound > 0:
            yield _WorsenedGroup(key, code, lower_bound, row)
