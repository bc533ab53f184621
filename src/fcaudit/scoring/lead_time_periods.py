"""Conversion of lead times and lags to the periods of a table."""

from typing import NamedTuple

import polars as pl

from fcaudit.base import names
from fcaudit.base.errors import InputError
from fcaudit.base.formatting import format_count
from fcaudit.data.columns import LAG, PERIOD_INDEX
from fcaudit.data.origins import gather_by_origin
from fcaudit.data.tables import KeyColumn, ValidatedTable
from fcaudit.data.timeline import Timeline
from fcaudit.engine import gather_by_index
from fcaudit.settings import durations
from fcaudit.settings.durations import Duration
from fcaudit.settings.settings import Settings

MAX_LEAD_TIME = 2**31


class LeadTimes(NamedTuple):
    """Lead times in whole periods of a table."""

    key: KeyColumn | None  # The column that --lead-time names, if it names one.
    periods: pl.Series  # One for each label of `key`, or just one. Null unless positive.
    conversion: str | None  # The report's sentence on the conversion, if there is a unit.

    def build_expression(self, max_periods: int = MAX_LEAD_TIME) -> pl.Expr:
        """Return each row's lead time, which is null if it is missing or above `max_periods`."""
        periods = self.periods.set((self.periods > max_periods).fill_null(False), None)
        if self.key is None:
            return pl.lit(periods[0], pl.Int64)
        return gather_by_index(periods, pl.col(self.key.column))


class PeriodLags(NamedTuple):
    """The lags of a table, counted in its periods."""

    expression: pl.Expr
    maximum: int


def resolve_lead_times(rows: ValidatedTable, settings: Settings) -> LeadTimes:
    """Return `settings.lead_time` in the periods of `rows`, rounded up.

    The unit comes from the value, or else from the name of its column. Raises InputError if there
    is a unit, and the periods of `rows` have no known length.
    """
    lead_time, timeline = settings.lead_time, rows.timeline
    assert lead_time is not None
    assert timeline is not None
    if isinstance(lead_time, str):
        keys = {key.name: key for key in rows.keys}
        key = keys[names.resolve_name(lead_time, list(keys), "--lead-time")]
        return _convert_column(key, timeline)
    if not isinstance(lead_time, Duration):
        return LeadTimes(None, pl.Series([lead_time], dtype=pl.Int64), None)
    days_per_period = _get_days_per_period(
        timeline, f"--lead-time {lead_time}", "Give --lead-time as a number of periods."
    )
    days = lead_time.amount * durations.DAYS_BY_UNIT[lead_time.unit]
    periods = _round_up(pl.Series([days / days_per_period]))
    length = format_count(periods[0], get_period_noun(timeline))
    conversion = f"The lead time of {lead_time} counts as {length}, rounded up to whole periods."
    return LeadTimes(None, periods, conversion)


def _convert_column(key: KeyColumn, timeline: Timeline) -> LeadTimes:
    parts = key.labels.str.to_lowercase().str.extract_groups(durations.DURATION_PATTERN)
    amounts = parts.struct[0].str.replace(",", ".", literal=True).cast(pl.Float64)
    words = parts.struct[1].str.replace_all(" ", "", literal=True)
    column_unit = durations.infer_column_unit(key.name)
    units = words.replace_strict(
        {**durations.UNIT_BY_WORD, "": column_unit}, default=None, return_dtype=pl.String
    )
    # A number with no unit counts periods. With an unknown unit, it is no lead time.
    periods = amounts.set(words.ne_missing(""), None)
    if units.count() == 0:
        return LeadTimes(key, _round_up(periods), None)
    unit_names = " and ".join(f"{unit}s" for unit in units.drop_nulls().unique().sort())
    days_per_period = _get_days_per_period(
        timeline,
        f"--lead-time '{key.name}', in {unit_names},",
        "Give a column that counts periods. If this one does, take the unit out of its name with "
        "--rename.",
    )
    days = amounts * units.replace_strict(durations.DAYS_BY_UNIT, default=None)
    conversion = (
        f"The lead times in {key.name} are in {unit_names}, and are rounded up to whole "
        f"{get_period_noun(timeline)}s."
    )
    return LeadTimes(key, _round_up((days / days_per_period).fill_null(periods)), conversion)


def _get_days_per_period(timeline: Timeline, subject: str, hint: str) -> float:
    """Return the period length of `timeline`, or raise InputError with `subject` and `hint`."""
    if timeline.days_per_period is None:
        raise InputError(f"{subject} cannot be converted: the periods are only numbered.", hint)
    if not timeline.is_period_certain and len(timeline.period_indices) == 1:
        raise InputError(f"{subject} cannot be converted: one date gives no period length.", hint)
    return timeline.days_per_period


def get_period_noun(timeline: Timeline) -> str:
    """Return the unit of `timeline`, or "period" if a period may span several of that unit."""
    return "period" if timeline.period in ("time", "hour") else timeline.period


def _round_up(periods: pl.Series) -> pl.Series:
    """Return `periods` rounded up, ignoring float residue, with null for those not above zero."""
    whole_periods = periods.round(9).ceil().clip(1, MAX_LEAD_TIME).cast(pl.Int64)
    return whole_periods.set((periods <= 0).fill_null(False), None)


def compute_period_lags(rows: ValidatedTable) -> PeriodLags:
    """Return LAG if it counts the periods of `rows`, and else the periods after each origin.

    Period 1 of a monthly cycle of weekly forecasts is the first week after that month.
    """
    origins = rows.origins
    assert origins is not None
    if origins.lag_unit is None:
        return PeriodLags(pl.col(LAG), origins.max_lag)
    lag = pl.col(PERIOD_INDEX) - gather_by_origin(origins.bounds.last_periods)
    maximum = rows.frame.select(lag=lag).summarize([], {"lag": "max"}).item()
    return PeriodLags(lag, maximum or 0)
