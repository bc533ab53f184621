"""Selection of the rows on which a set of models is scored, with counts of the excluded rows."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import polars as pl

from fcaudit.base.errors import InputError
from fcaudit.data.columns import ACTUAL, PERIOD_INDEX
from fcaudit.data.tables import Model, ValidatedTable, build_composite_key
from fcaudit.report.diagnostics import UnforecastSeries
from fcaudit.report.results import Coverage, RowCounts, compare_floats
from fcaudit.scoring.selection.coverage import (
    AFTER_FORECASTS_COUNT,
    BEFORE_FORECASTS_COUNT,
    ELIGIBLE_UNITS,
    FILLED_ACTUAL_COUNT,
    FILLED_FORECAST_COUNT,
    FIRST_PERIOD,
    LAST_PERIOD,
    MISSING_WEIGHT_UNITS,
    SCORED_COUNT,
    CoverageSums,
)
from fcaudit.scoring.selection.exclusion_rules import (
    EXCLUSION_HINTS,
    EXCLUSION_REASONS,
    ExclusionRules,
)
from fcaudit.settings.settings import Settings

# A model is partial if it covers less than this fraction of the best volume coverage.
MIN_RELATIVE_COVERAGE = 0.8
IS_SCORED, IS_VALID = "is scored row", "is valid row"


@dataclass(frozen=True)
class RowSelection:
    """A mask of the scored rows, with the exclusion counts and each model's coverage."""

    all_rows: ValidatedTable  # Includes the excluded rows, which window columns may read.
    is_scored: pl.Expr | None  # None if every row is scored.
    row_counts: RowCounts
    coverage: dict[str, Coverage]
    period_range: tuple[int, int]  # The first and last scored period.
    # By model: the series with no forecast at all, and those with any gap that has volume.
    unforecast_series: dict[str, UnforecastSeries] = field(default_factory=dict)
    series_with_gaps: dict[str, UnforecastSeries] = field(default_factory=dict)
    # The unweighted volume that is excluded for a missing weight, and the total.
    missing_weight_units: tuple[float, float] = (0.0, 0.0)

    @property
    def is_valid(self) -> pl.Expr:
        """Whether a row has all the values that scoring needs, even if it is filtered."""
        return pl.lit(True) if self.is_scored is None else pl.col(IS_VALID)

    @cached_property
    def scored_rows(self) -> ValidatedTable:
        """The rows of `all_rows` that satisfy `is_scored`."""
        if self.is_scored is None:
            return self.all_rows
        return replace(self.all_rows, frame=self.all_rows.frame.filter(self.is_scored))

    def validate_not_empty(self) -> None:
        """Raise InputError, with the count for each exclusion reason, if no row is scored."""
        if self.row_counts.scored:
            return
        table_name, excluded = self.all_rows.name, self.row_counts.excluded
        default_hint = "It needs rows with an actual and a forecast."
        if not excluded:
            raise InputError(f"{table_name} has no rows.", default_hint)
        reasons = ", ".join(f"{count:,} {reason}" for reason, count in excluded.items())
        main_reason = max(excluded, key=lambda reason: excluded[reason])
        hint = EXCLUSION_HINTS.get(main_reason, default_hint)
        for finding in self.all_rows.findings:
            if finding.code == "open-period" and finding.evidence["left_out"]:
                hint = finding.message
            if finding.code == "overwritten-forecasts":
                hint = finding.message
        models = self.all_rows.models
        has_disjoint_models = main_reason == "missing_forecast" and len(models) > 1
        raise InputError(
            f"{table_name}: nothing is left to score. Rows left out: {reasons}.",
            hint,
            [{"forecast": [model.name]} for model in models if has_disjoint_models],
        )


def build_overall_selection(rows: ValidatedTable, settings: Settings) -> RowSelection:
    """Return the selection of `rows` for the non-partial models, with the coverage of all.

    Partial models are kept if they are in `settings.stages`, or `settings.missing_forecast` is set.
    """
    selection = select_scorable_rows(rows, rows.models, settings)
    volume_coverage = {
        model.name: selection.coverage[model.name].volume
        for model in rows.models
        if not model.is_built_in
    }
    min_coverage = MIN_RELATIVE_COVERAGE * max(volume_coverage.values())
    retained_models = [
        model
        for model in rows.models
        if model.is_built_in
        or model.name in settings.stages
        or compare_floats(volume_coverage[model.name], min_coverage) >= 0
    ]
    if len(retained_models) == len(rows.models) or settings.missing_forecast is not None:
        return selection
    return replace(
        select_scorable_rows(rows, retained_models, settings),
        coverage=selection.coverage,
        unforecast_series=selection.unforecast_series,
        series_with_gaps=selection.series_with_gaps,
    )


def select_scorable_rows(
    rows: ValidatedTable, models: Sequence[Model], settings: Settings
) -> RowSelection:
    """Return the selection of `rows` on which all of `models` can be scored under `settings`."""
    rows = replace(rows, models=tuple(models))
    if rows.is_complete or not rows.row_count:
        return _select_all_rows(rows)
    rules = ExclusionRules(rows, settings)
    sums = CoverageSums(rows, rules)
    zero_volume_series = sums.find_zero_volume_gaps()
    if zero_volume_series.height and len(models) > 1:
        rows = _fill_zero_volume_gaps(rows, zero_volume_series)
        sums = CoverageSums(rows, rules)
    coverage, unforecast_series, series_with_gaps = {}, {}, {}
    for index, model in enumerate(models):
        coverage[model.name] = sums.compute_coverage(index)
        unforecast_series[model.name] = sums.summarize_gaps(index, whole_series=True)
        series_with_gaps[model.name] = sums.summarize_gaps(index, whole_series=False)
    totals = sums.totals
    return RowSelection(
        all_rows=_apply_rules(rows, rules),
        is_scored=pl.col(IS_SCORED),
        row_counts=_build_row_counts(
            rows.exclusion_counts + Counter({name: totals[name] for name in rules.predicates}),
            scored_count=totals[SCORED_COUNT],
            filled_counts={
                "actual": totals[FILLED_ACTUAL_COUNT],
                "forecast": totals[FILLED_FORECAST_COUNT],
            },
            before_forecasts=totals[BEFORE_FORECASTS_COUNT],
            after_forecasts=totals[AFTER_FORECASTS_COUNT],
        ),
        coverage=coverage,
        period_range=(totals[FIRST_PERIOD] or 0, totals[LAST_PERIOD] or 0),
        unforecast_series=unforecast_series,
        series_with_gaps=series_with_gaps,
        missing_weight_units=(totals[MISSING_WEIGHT_UNITS], totals[ELIGIBLE_UNITS]),
    )


def _select_all_rows(rows: ValidatedTable) -> RowSelection:
    if not rows.row_count:
        period_range = (0, 0)
    elif rows.exclusion_counts:
        # The timeline may include periods of the rows that were removed while reading.
        periods = rows.frame.select(first=PERIOD_INDEX, last=PERIOD_INDEX)
        period_range = periods.summarize([], {"first": "min", "last": "max"}).row(0)
    else:
        period_range = rows.period_range
    return RowSelection(
        all_rows=rows,
        is_scored=None,
        row_counts=_build_row_counts(rows.exclusion_counts, rows.row_count, filled_counts={}),
        coverage={model.name: Coverage(rows=100.0, volume=100.0) for model in rows.models},
        period_range=period_range,
    )


def _build_row_counts(
    exclusion_counts: Counter[str],
    scored_count: int,
    filled_counts: dict[str, int],
    before_forecasts: int = 0,
    after_forecasts: int = 0,
) -> RowCounts:
    excluded = {
        reason: exclusion_counts[reason] for reason in EXCLUSION_REASONS if exclusion_counts[reason]
    }
    return RowCounts(
        read=scored_count + sum(excluded.values()),
        scored=scored_count,
        excluded=excluded,
        filled_with_zero={name: count for name, count in filled_counts.items() if count},
        before_forecasts=before_forecasts,
        after_forecasts=after_forecasts,
    )


def _apply_rules(rows: ValidatedTable, rules: ExclusionRules) -> ValidatedTable:
    """Add IS_SCORED and IS_VALID to `rows`, and then fill the nulls that `rules` treat as zero."""
    frame = rows.frame.with_columns(
        rules.is_scored.alias(IS_SCORED), rules.is_valid.alias(IS_VALID)
    )
    filled_columns = [ACTUAL] if rules.fills_actuals else []
    if rules.fills_forecasts:
        filled_columns += rows.forecast_columns
    if filled_columns:
        frame = frame.with_columns(pl.col(filled_columns).fill_null(0.0))
    return replace(rows, frame=frame)


def _fill_zero_volume_gaps(rows: ValidatedTable, series: pl.DataFrame) -> ValidatedTable:
    """In the zero-volume `series`, fill null forecasts with zero in rows that any model forecast.

    Such a series needs no forecast, so one model's gap must not exclude another model's error.
    """
    series_key = build_composite_key("series", rows.id_keys)
    frame = rows.frame.with_columns(series_key.pack_codes()).join(
        series.select(*series_key.names, has_zero_volume=True), series_key.names
    )
    fill_value = pl.when(pl.col("has_zero_volume") & rows.has_any_forecast).then(0.0)
    period_columns = [column for model in rows.models for column in model.period_columns]
    frame = frame.with_columns(
        pl.col([*rows.forecast_columns, *period_columns]).fill_null(fill_value)
    )
    return replace(rows, frame=frame.select(pl.exclude("has_zero_volume", *series_key.names)))
