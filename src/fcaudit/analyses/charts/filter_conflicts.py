"""The groups and windows in which --where would score other rows or models than the whole report.

The page narrows by summing the rows that the whole report scored. A command with --where selects
its rows again, and three steps of that selection depend on the filter: which models are partial or
empty, where the forecasts start, and whether the actuals end inside a coarser period. The page
shows no figures where one of them would differ.
"""

from collections.abc import Mapping
from functools import cached_property

import polars as pl

from fcaudit.data.columns import ACTUAL, PARTIAL_PERIOD, PERIOD_INDEX, ZERO_SALES_PERIOD
from fcaudit.engine import Aggregate
from fcaudit.report.chart_data import ALL_WINDOW
from fcaudit.report.results import FLOAT_TOLERANCE
from fcaudit.scoring.attributes import SeriesAttributes
from fcaudit.scoring.grain import ALL_PERIODS, Period
from fcaudit.scoring.points import GRAIN_PERIOD, SLICE, build_series_key
from fcaudit.scoring.review_windows import PeriodWindow
from fcaudit.scoring.scores import GrainResult
from fcaudit.scoring.selection.coverage import build_eligible_volume
from fcaudit.scoring.selection.exclusion_rules import ExclusionRules
from fcaudit.scoring.selection.row_selection import MIN_RELATIVE_COVERAGE
from fcaudit.scoring.slicing import Slicing

FIRST_ELIGIBLE, FIRST_FORECAST = "first eligible period", "first forecast period"
LAST_ACTUAL = "last actual period"


class FilterConflictFinder:
    """Compares the row selection of `result` with that of a filter on a group or on `windows`.

    `attributes` has the groups that are not columns of the rows. `leading_period` is the period
    of the report's first grain, whose last one is excluded if the actuals end inside it.
    """

    def __init__(
        self,
        result: GrainResult,
        attributes: SeriesAttributes,
        windows: Mapping[str, PeriodWindow],
        leading_period: Period,
    ) -> None:
        self._result, self._attributes, self._windows = result, attributes, windows
        self._plan = plan = result.plan
        self._leading_period = leading_period
        self._rows = plan.dataset.rows
        self._models = [model for model in self._rows.models if not model.is_built_in]
        self._aggregates: dict[str, Aggregate] = {
            FIRST_ELIGIBLE: "min",
            FIRST_FORECAST: "min",
            LAST_ACTUAL: "max",
        }
        for index in range(len(self._models)):
            self._aggregates |= {f"forecast count {index}": "sum", f"covered volume {index}": "sum"}
        # The windows of a review are its scorecard's, which keep the rows of all periods.
        self._filter_windows = {} if plan.command == "review" else windows

    def find_conflicts(self, slicing: Slicing | None, codes: pl.Series) -> dict[str, list[int]]:
        """Return, by window, the indices of the conflicting SLICE `codes` of `slicing`.

        `slicing` is None for the total. A window without a conflict is omitted.
        """
        has_gaps = any(coverage.rows < 100 for coverage in self._plan.selection.coverage.values())
        if not has_gaps and not self._has_coarse_period:
            return {}
        if slicing and not all(leaf.key for leaf in slicing.leaves):
            return {}  # --where cannot select a band or a demand class.
        code = pl.lit(0)
        if slicing:
            code = self._result.points.encode_slicing(slicing)[0]
        sums = self._series_sums.with_columns(code.alias(SLICE))
        conflicts = {}
        for name in (ALL_WINDOW, *self._windows):
            window = self._filter_windows.get(name)
            if window is None and slicing is None:
                continue
            window_sums = sums.filter(window.period_predicate) if window else sums
            groups = window_sums.group_by(SLICE).agg(
                pl.col(FIRST_ELIGIBLE, FIRST_FORECAST).min(),
                pl.col(LAST_ACTUAL).max(),
                pl.col("^(forecast count|covered volume) [0-9]+$").sum(),
            )
            is_conflict = self._build_conflict_predicate()
            if self._has_coarse_period:
                is_conflict |= self._build_early_end_predicate()
            conflicting_codes = groups.filter(is_conflict)[SLICE].to_list()
            if indices := codes.is_in(conflicting_codes).arg_true().to_list():
                conflicts[name] = indices
        return conflicts

    @property
    def _has_coarse_period(self) -> bool:
        period = self._leading_period
        return bool(self._rows.timeline) and not period.is_native and period.name != ALL_PERIODS

    @cached_property
    def _series_sums(self) -> pl.DataFrame:
        """The sums by series, --by column and window, with the code of each key and attribute."""
        plan, rows = self._plan, self._rows
        rules = ExclusionRules(rows, plan.settings)
        volume = build_eligible_volume(rows, rules)
        is_closed = ~rows.get_flag(PARTIAL_PERIOD) & ~rows.get_flag(ZERO_SALES_PERIOD)
        terms: dict[str, pl.Expr] = {
            LAST_ACTUAL: pl.when(pl.col(ACTUAL).is_not_null() & is_closed).then(PERIOD_INDEX),
            FIRST_ELIGIBLE: pl.when(rules.is_eligible).then(PERIOD_INDEX),
            FIRST_FORECAST: pl.when(rows.is_in_scope & rows.has_any_forecast).then(PERIOD_INDEX),
        }
        for index, model in enumerate(self._models):
            terms[f"forecast count {index}"] = rows.is_in_scope & model.has_forecast
            terms[f"covered volume {index}"] = pl.when(model.has_forecast).then(volume).otherwise(0)
        known_keys = [*plan.grain.keys, *self._attributes.keys]
        leaves = [leaf for slicing in plan.requested_slicings for leaf in slicing.leaves]
        columns = {leaf.key.column for leaf in leaves if leaf.key and leaf.key not in known_keys}
        series_key = build_series_key(plan.grain)
        frame = rows.frame.select(
            *series_key.pack_codes(), *columns, self._build_window_start(), **terms
        )
        sums = frame.summarize([*series_key.names, *columns, GRAIN_PERIOD], self._aggregates)
        if self._attributes.keys:
            sums = sums.join(self._attributes.table, plan.key_columns, "left")
        return sums.with_columns(series_key.unpack_codes())

    def _build_window_start(self) -> pl.Expr:
        """Return the first period of the shortest window that holds each row, or else null."""
        period = self._plan.grain.period.build_index_expression(self._rows.timeline)
        starts = [
            pl.when(period.is_between(*window)).then(pl.lit(window.first_period, pl.Int64))
            for window in self._filter_windows.values()
        ]
        return pl.max_horizontal(pl.lit(None, pl.Int64), *starts).alias(GRAIN_PERIOD)

    def _build_early_end_predicate(self) -> pl.Expr:
        """Return whether a group's actuals end before the report's, and inside a period."""
        timeline = self._rows.timeline
        assert timeline is not None
        indices = timeline.period_indices
        periods = self._leading_period.compute_indices(timeline, indices)
        is_early = indices < self._series_sums[LAST_ACTUAL].max()
        mid_period_indices = indices.filter(is_early & (periods == periods.shift(-1)))
        return pl.col(LAST_ACTUAL).is_in(mid_period_indices.to_list())

    def _build_conflict_predicate(self) -> pl.Expr:
        """Return whether a group's sums give other models, or another start, than the report."""
        settings = self._plan.settings
        scored_names = {model.name for model in self._plan.rows.models}
        best_volume = pl.max_horizontal("^covered volume [0-9]+$")
        min_volume = MIN_RELATIVE_COVERAGE * best_volume * (1 - FLOAT_TOLERANCE)
        conflicts = []
        for index, model in enumerate(self._models):
            is_retained = pl.col(f"forecast count {index}") > 0
            if settings.missing_forecast is None and model.name not in settings.stages:
                is_retained &= pl.col(f"covered volume {index}") >= min_volume
            conflicts.append(is_retained != (model.name in scored_names))
        if settings.missing_forecast == "zero":  # No zero is filled in before the first forecast.
            conflicts.append(pl.col(FIRST_ELIGIBLE) < pl.col(FIRST_FORECAST))
        return pl.any_horizontal(conflicts)
