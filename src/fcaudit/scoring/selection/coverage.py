"""One aggregation that counts the excluded rows and measures each model's coverage."""

from functools import cached_property
from typing import Any

import polars as pl

from fcaudit.data.columns import ACTUAL, AFTER_FORECASTS, PERIOD_INDEX, WEIGHT
from fcaudit.data.tables import ValidatedTable, build_composite_key
from fcaudit.engine import Aggregate
from fcaudit.report.diagnostics import UnforecastSeries
from fcaudit.report.results import Coverage
from fcaudit.scoring.selection.exclusion_rules import ExclusionRules

MAX_EXAMPLES = 5
GAP_PROBE_ROW_COUNT = 100_000

# The columns of the sums. There is also a count for each exclusion reason, and two gap columns for
# each model. An eligible row is one that needs a forecast, and a gap is one that lacks it.
FIRST_PERIOD, LAST_PERIOD = "first scored period", "last scored period"
SCORED_COUNT = "scored count"
ELIGIBLE_COUNT, ELIGIBLE_VOLUME = "eligible count", "eligible volume"
BEFORE_FORECASTS_COUNT, AFTER_FORECASTS_COUNT = "before forecasts count", "after forecasts count"
FILLED_ACTUAL_COUNT, FILLED_FORECAST_COUNT = "filled actual count", "filled forecast count"
ELIGIBLE_UNITS, MISSING_WEIGHT_UNITS = "eligible units", "missing weight units"
GAP_COUNT = "gap count"
# These sums are omitted from the scan if they cannot be above zero.
OPTIONAL_SUMS = (
    BEFORE_FORECASTS_COUNT,
    AFTER_FORECASTS_COUNT,
    FILLED_ACTUAL_COUNT,
    FILLED_FORECAST_COUNT,
    ELIGIBLE_UNITS,
    MISSING_WEIGHT_UNITS,
)


class CoverageSums:
    """The sums over `rows` from which the effect of `rules` is reported.

    `by_series` has one row per series if any model has a gap. Otherwise no series need be named,
    and it has one row for all of them.
    """

    def __init__(self, rows: ValidatedTable, rules: ExclusionRules) -> None:
        self._rows, self._rules = rows, rules
        self._series_key = build_composite_key("series", rows.id_keys)
        self._is_gap = rules.is_eligible & rules.has_null_forecast
        head = rows.frame.sample_head(GAP_PROBE_ROW_COUNT)
        has_gaps = bool(head.filter(self._is_gap).select(PERIOD_INDEX).get_first_row())
        self.by_series = self._aggregate_terms(by_series=has_gaps)
        if not has_gaps and self.by_series[GAP_COUNT].item():
            self.by_series = self._aggregate_terms(by_series=True)

    def find_zero_volume_gaps(self) -> pl.DataFrame:
        """Return the series that have no volume, and lack a forecast within the forecast range."""
        outside_count = pl.col(BEFORE_FORECASTS_COUNT) + pl.col(AFTER_FORECASTS_COUNT)
        has_volume = pl.col(ELIGIBLE_VOLUME) > 0
        return self.by_series.filter(~has_volume, pl.col("missing_forecast") > outside_count)

    @cached_property
    def totals(self) -> dict[str, Any]:
        """The sums over all series, by column."""
        # A series with no volume needs no forecast, so its gaps do not count.
        gap_counts = [_get_gap_columns(index)[0] for index in range(len(self._rows.models))]
        sums = self.by_series.with_columns(pl.col(gap_counts) * (pl.col(ELIGIBLE_VOLUME) > 0))
        return sums.select(
            pl.exclude(FIRST_PERIOD, LAST_PERIOD).sum(),
            pl.col(FIRST_PERIOD).min(),
            pl.col(LAST_PERIOD).max(),
        ).row(0, named=True)

    def compute_coverage(self, model_index: int) -> Coverage:
        """Return the coverage of the model at `model_index`."""
        gap_count, gap_volume = _get_gap_columns(model_index)
        totals = self.totals
        return Coverage(
            rows=_compute_covered_percent(totals[gap_count], totals[ELIGIBLE_COUNT]),
            volume=_compute_covered_percent(totals[gap_volume], totals[ELIGIBLE_VOLUME]),
        )

    def summarize_gaps(self, model_index: int, *, whole_series: bool) -> UnforecastSeries:
        """Return the series in which the model at `model_index` has a gap with volume.

        With `whole_series`, only those in which it has no forecast at all.
        """
        gap_count, gap_volume = _get_gap_columns(model_index)
        key_columns, total_volume = self._series_key.names, self.totals[ELIGIBLE_VOLUME]
        if not self.totals[gap_volume]:
            return UnforecastSeries(
                series_count=0, volume=0.0, total_volume=total_volume, examples=[]
            )
        columns = (*key_columns, gap_count, gap_volume, ELIGIBLE_COUNT)
        series = pl.DataFrame([self.by_series.get_column(name) for name in columns])
        series = series.filter(pl.col(gap_volume) > 0)
        if whole_series:
            series = series.filter(pl.col(gap_count) == pl.col(ELIGIBLE_COUNT))
        ranked_series = series.sort(
            [pl.col(gap_volume).round_sig_figs(12), *key_columns],
            descending=[True] + [False] * len(key_columns),
        )
        top_series = ranked_series.head(MAX_EXAMPLES).with_columns(self._series_key.unpack_codes())
        examples = [
            ({key.name: key.labels[row[key.column]] for key in self._rows.id_keys}, row[gap_volume])
            for row in top_series.iter_rows(named=True)
        ]
        return UnforecastSeries(
            series_count=series.height,
            volume=float(series[gap_volume].sum()),
            total_volume=total_volume,
            examples=examples,
        )

    def _aggregate_terms(self, *, by_series: bool) -> pl.DataFrame:
        rows, series_key = self._rows, self._series_key
        terms = self._build_count_terms() | self._build_coverage_terms(by_model=by_series)
        if rows.has_column(WEIGHT):
            terms[MISSING_WEIGHT_UNITS] = terms[ELIGIBLE_UNITS] * terms["missing_weight"]
        scored_period = pl.when(terms[SCORED_COUNT]).then(PERIOD_INDEX)
        periods = {FIRST_PERIOD: scored_period, LAST_PERIOD: scored_period}
        frame = rows.frame.select(*series_key.pack_codes(), **periods, **terms)
        aggregates: dict[str, Aggregate] = {FIRST_PERIOD: "min", LAST_PERIOD: "max"}
        aggregates |= dict.fromkeys(terms, "sum")
        all_sums = [*self._rules.predicates, *OPTIONAL_SUMS]
        for model_index in range(len(rows.models)):
            all_sums.extend(_get_gap_columns(model_index))
        zeros = {name: 0 for name in all_sums if name not in terms}
        if by_series:
            domain = rows.build_key_domain(rows.id_keys)
            return frame.summarize(series_key.names, aggregates, domain).with_columns(**zeros)
        zeros |= dict.fromkeys(series_key.names, 0)
        return frame.summarize([], aggregates).with_columns(**zeros)

    def _build_count_terms(self) -> dict[str, pl.Expr]:
        """Return the terms of RowCounts. An excluded row counts for only its first reason."""
        rows, rules = self._rows, self._rules
        terms, is_scored = {}, pl.lit(True)
        for reason, predicate in rules.predicates.items():
            if not predicate.meta.is_literal():
                terms[reason] = is_scored & predicate
                is_scored = is_scored & ~predicate
        terms[SCORED_COUNT] = is_scored
        if rows.first_forecast_period is not None:
            terms[BEFORE_FORECASTS_COUNT] = terms["missing_forecast"] & rules.is_before_forecasts
        if rows.has_column(AFTER_FORECASTS):
            terms[AFTER_FORECASTS_COUNT] = terms["missing_forecast"] & pl.col(AFTER_FORECASTS)
        if rules.fills_actuals:
            terms[FILLED_ACTUAL_COUNT] = is_scored & pl.col(ACTUAL).is_null()
        if rules.fills_forecasts:
            terms[FILLED_FORECAST_COUNT] = is_scored & rules.has_null_forecast
        return terms

    def _build_coverage_terms(self, *, by_model: bool) -> dict[str, pl.Expr]:
        """Return the eligible amounts, and the gaps of each model or else only GAP_COUNT."""
        rows, is_eligible = self._rows, self._rules.is_eligible
        volume = build_eligible_volume(rows, self._rules)
        terms = {ELIGIBLE_COUNT: is_eligible}
        if rows.has_column(WEIGHT):
            terms[ELIGIBLE_UNITS] = _build_eligible_units(self._rules)
        terms[ELIGIBLE_VOLUME] = volume
        if not by_model:
            return terms | {GAP_COUNT: self._is_gap}
        for model_index, model in enumerate(rows.models):
            if not model.is_complete:
                gap_count, gap_volume = _get_gap_columns(model_index)
                terms[gap_count] = is_eligible & ~model.has_forecast
                terms[gap_volume] = pl.when(model.has_forecast).then(0.0).otherwise(volume)
        return terms


def build_eligible_volume(rows: ValidatedTable, rules: ExclusionRules) -> pl.Expr:
    """Return the weighted volume of each of `rows`, or zero if `rules` need no forecast for it."""
    units = _build_eligible_units(rules)
    return units * pl.col(WEIGHT).fill_null(1) if rows.has_column(WEIGHT) else units


def _build_eligible_units(rules: ExclusionRules) -> pl.Expr:
    return pl.when(rules.is_eligible).then(pl.col(ACTUAL).abs().fill_null(0)).otherwise(0.0)


def _get_gap_columns(model_index: int) -> tuple[str, str]:
    """Return the columns for the row count and the volume of a model's gaps."""
    return f"gap count {model_index}", f"gap volume {model_index}"


def _compute_covered_percent(gap_amount: float, total_amount: float) -> float:
    """Return a percentage that is below 100 for any `gap_amount`, since the gate tests for that."""
    if not gap_amount:
        return 100.0
    return min(100 * (1 - gap_amount / total_amount), 100 - 1e-9)
