"""The scorecard's figures for each of the latest periods."""

from collections.abc import Sequence

from fcaudit.analyses.review.scorecard import SCORECARD_SECTION_INFO, iter_scorecard_records
from fcaudit.data.targets import Targets
from fcaudit.report.sections import Heading, Section, SectionInfo
from fcaudit.scoring.aggregation.series_aggregates import SeriesAggregates
from fcaudit.scoring.review_windows import PeriodWindow

MAX_PERIOD_COUNT = 13  # With months, this includes the same month of the previous year.
HEADINGS = {"period": Heading("Period")} | {
    key: SCORECARD_SECTION_INFO.headings[key]
    for key in ("model", "lag", "slice", "volume", "wape", "accuracy", "bias", "target", "met")
}


def build_period_accuracy_section(
    lag_aggregates: Sequence[SeriesAggregates],
    model: str,
    scored_periods: Sequence[int],
    targets: Targets,
) -> Section:
    """Return the accuracy of `model` against `targets` in the last of `scored_periods`.

    `lag_aggregates` has an item for each of --lags. Slices by period are omitted.
    """
    plan = lag_aggregates[0].plan
    windows = [PeriodWindow(period, period) for period in scored_periods[-MAX_PERIOD_COUNT:]]
    window_by_label = {window.format_label(plan): window for window in windows}
    period_columns = {
        leaf.name for slicing in plan.requested_slicings for leaf in slicing.leaves if leaf.period
    }
    records = []
    for aggregates, lag in zip(lag_aggregates, plan.settings.lags or [None], strict=True):
        for record in iter_scorecard_records(aggregates, lag, window_by_label, targets):
            if record["model"] == model and period_columns.isdisjoint(record["slice"]):
                record["period"] = record["window"]
                records.append({key: record[key] for key in HEADINGS})
    return Section("accuracy_by_period", records, SectionInfo("Accuracy by period", HEADINGS))
