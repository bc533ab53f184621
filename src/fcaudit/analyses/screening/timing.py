"""The position of a release in time: its origins, its first periods, and the last actual."""

from statistics import median

import numpy as np
import polars as pl

from fcaudit.analyses.screening.expectation import choose_window
from fcaudit.data.columns import ACTUAL, ORIGIN
from fcaudit.engine import AggregationSpec, KeyDomain, PartitionedFrame
from fcaudit.scoring.arrays import Integers
from fcaudit.scoring.points import GRAIN_PERIOD
from fcaudit.scoring.snapshots import SERIES, Snapshots

# Counted from the last period known at an origin, 1 is the running period and 2 is the next.
MAX_PROMPT_LEAD = 2
# Revisions are measured over this many origins, the newest included.
MAX_ORIGIN_COUNT = 8
MIN_SERIES_TO_JUDGE_A_PERIOD = 5
MIN_CLOSED_VOLUME_SHARE = 0.5


def find_first_periods(snapshots: Snapshots, points: PartitionedFrame) -> list[pl.DataFrame]:
    """Return the first GRAIN_PERIOD of `points` by SERIES, and by ORIGIN.

    If most series start in the first period of the table, as in a backtest, the others are omitted.
    """
    if snapshots.rows.origins is None:
        is_first = pl.col(GRAIN_PERIOD) == snapshots.period_range[0]
        series_starts = points.filter(is_first).select(SERIES, GRAIN_PERIOD).collect()
        if 2 * series_starts.height <= snapshots.series_count:
            domain = snapshots.series_domain
            series_starts = points.summarize([SERIES], {GRAIN_PERIOD: "min"}, domain)
        first_period = series_starts.select(pl.lit(0).alias(ORIGIN), pl.min(GRAIN_PERIOD))
        return [series_starts, first_period.drop_nulls()]
    origin_domain = KeyDomain({ORIGIN: (0, snapshots.rows.origins.cardinality - 1)})
    domains = [snapshots.series_domain, origin_domain]
    return points.aggregate(
        [AggregationSpec(domain.keys, {GRAIN_PERIOD: "min"}, domain) for domain in domains]
    )


def list_origins(snapshots: Snapshots, starts: pl.DataFrame) -> list[int]:
    """Return the ORIGIN codes of `starts`, newest first, after the table's newest if it has none.

    An export that is blank must be screened as such, and not be replaced by the one before it.
    """
    origins = set(starts[ORIGIN])
    origin_name = snapshots.dataset.columns.other_roles.get(ORIGIN)
    if snapshots.rows.origins and origin_name and not snapshots.is_filtered_by(ORIGIN, origin_name):
        origins.add(len(snapshots.rows.origins.labels) - 1)
    return sorted(origins, reverse=True) or [0]


def sum_volumes(snapshots: Snapshots) -> dict[int, float]:
    """Return the sum of the absolute actuals of each period that has any, in period order."""
    rows = snapshots.actuals.select(GRAIN_PERIOD, pl.col(ACTUAL).abs())
    domain = KeyDomain({GRAIN_PERIOD: snapshots.period_range})
    return dict(rows.summarize([GRAIN_PERIOD], {ACTUAL: "sum"}, domain).sort(GRAIN_PERIOD).rows())


def find_staggered_spans(snapshots: Snapshots, series_starts: pl.DataFrame) -> pl.DataFrame | None:
    """Return each SERIES with its "first" and "last" actual period, if the series are staggered.

    They are in a collection of unrelated series: no period starts half of the forecasts in
    `series_starts`, and most forecasts follow the last actual of their own series.
    """
    start_counts = series_starts[GRAIN_PERIOD].unique_counts()
    if 2 * max(start_counts, default=0) >= series_starts.height:
        return None
    rows = snapshots.actuals.select(SERIES, first=GRAIN_PERIOD, last=GRAIN_PERIOD)
    spans = rows.summarize([SERIES], {"first": "min", "last": "max"}, snapshots.series_domain)
    paired = series_starts.join(spans, SERIES)
    own_starts = paired.filter(pl.col(GRAIN_PERIOD) == pl.col("last") + 1)[GRAIN_PERIOD]
    if 2 * len(own_starts) <= paired.height or 2 * max(own_starts.unique_counts()) >= paired.height:
        return None
    return spans


def find_common_last_period(
    snapshots: Snapshots, volumes: dict[int, float], origin_starts: pl.DataFrame, season: int
) -> int:
    """Return the last closed period of `volumes`, or else the one before the newest forecast."""
    newest_start = origin_starts.filter(pl.col(ORIGIN) == pl.max(ORIGIN))
    period_before_forecast: int = newest_start.select(pl.min(GRAIN_PERIOD) - 1).item() or 0
    if not volumes:
        return period_before_forecast
    # The series that --where selects may have had no sales row for a while. A single period is
    # no such pause, because the last one of the table may be incomplete.
    table_end = _find_unfiltered_last_period(snapshots)
    if table_end is not None and min(table_end, period_before_forecast) > max(volumes) + 1:
        return min(table_end, period_before_forecast)
    return _find_last_closed_period(snapshots, volumes, period_before_forecast, season)


def _find_unfiltered_last_period(snapshots: Snapshots) -> int | None:
    """Return the last period with actuals of any series, if --where selects some series."""
    rows, settings = snapshots.rows, snapshots.settings
    if rows.last_actual_period is None or settings.as_of or not snapshots.has_series_filter:
        return None
    assert rows.timeline is not None
    native_periods = pl.Series([rows.last_actual_period])
    period: int | None = snapshots.grain.period.compute_indices(rows.timeline, native_periods)[0]
    return period


def _find_last_closed_period(
    snapshots: Snapshots, volumes: dict[int, float], period_before_forecast: int, season: int
) -> int:
    """Return the last period of `volumes` that is not running, post-dated or a placeholder.

    Such a period has far less volume than the recent ones, and than it had a season before.
    After `period_before_forecast`, no volume at all is a placeholder in any season.
    """
    periods = list(volumes)
    # A coarse grain has few series, and its volumes are still those of all the table's series.
    series_count = max(snapshots.series_count, snapshots.rows.series.height)
    if snapshots.settings.as_of or series_count < MIN_SERIES_TO_JUDGE_A_PERIOD:
        return periods[-1]
    recent_volumes = [volume for volume in volumes.values() if volume][-2 * choose_window(season) :]
    usual_volume = median(recent_volumes or [0])
    for period in reversed(periods):
        if period > period_before_forecast and not volumes[period]:
            continue
        reference = min(
            usual_volume, volumes.get(period - season, usual_volume) if season > 1 else usual_volume
        )
        if volumes[period] >= MIN_CLOSED_VOLUME_SHARE * reference:
            return period
    return periods[-1]


def find_due_column(
    snapshots: Snapshots, origins: list[int], origin_starts: pl.DataFrame, last_periods: Integers
) -> int | None:
    """Return the column at which the first of `origins` is due, if it starts clearly later.

    The previous origin must have started promptly. The day of an export can shift a start by one.
    """
    start_by_origin = dict(origin_starts.select(ORIGIN, GRAIN_PERIOD).rows())
    if len(origins) < 2 or origins[0] not in start_by_origin or np.ptp(last_periods):
        return None
    cutoffs = snapshots.cutoffs
    lead, previous_lead = (start_by_origin[origin] - cutoffs[origin] for origin in origins[:2])
    if not (previous_lead <= MAX_PROMPT_LEAD and lead > max(previous_lead, 1) + 1):
        return None
    return max(int(cutoffs[origins[0]] + MAX_PROMPT_LEAD - last_periods[0] - 1), 0)


def count_overdue_periods(snapshots: Snapshots, origins: list[int], last_periods: Integers) -> int:
    """Return the periods from the newest of `origins` to `last_periods`, if no gap was as long."""
    if len(origins) < 2 or np.ptp(last_periods):
        return 0
    cutoffs = snapshots.cutoffs[origins[:MAX_ORIGIN_COUNT]]
    period_count = int(last_periods[0] - cutoffs[0])
    longest_gap = int(np.abs(np.diff(cutoffs)).max(initial=1))
    return period_count if period_count > longest_gap else 0
