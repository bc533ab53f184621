"""The periods of a table.

A row stores a period index: an integer that increases by 1 per period. A local time is a count of
microseconds since 1970 on the local clock. A month index is 12 × year + the zero-based month.
"""

from dataclasses import dataclass, replace
from typing import Self

import polars as pl

from fcaudit.engine import compute_common_step, map_values
from fcaudit.settings.parsers import WEEKDAYS

MICROSECONDS_PER_SECOND = 1_000_000
MICROSECONDS_PER_MINUTE = 60 * MICROSECONDS_PER_SECOND
MICROSECONDS_PER_HOUR = 60 * MICROSECONDS_PER_MINUTE
MICROSECONDS_PER_DAY = 24 * MICROSECONDS_PER_HOUR
MICROSECONDS_PER_WEEK = 7 * MICROSECONDS_PER_DAY
NUMBERED_PERIOD = "period"
# Finest first. "time" is any regular interval that is not a whole number of hours.
PERIOD_UNITS = ("time", "hour", "day", "week", "month", "quarter", "year")
INTRADAY_UNITS = PERIOD_UNITS[:2]
MONTHS_PER_PERIOD = {"month": 1, "quarter": 3, "year": 12}
FIRST_MONDAY = 4 * MICROSECONDS_PER_DAY  # 1970-01-05.
MONDAY_TO_THURSDAY = 3 * MICROSECONDS_PER_DAY


def get_week_anchor(week_start: str | None) -> int:
    """Return the local time of a day whose weekday is `week_start`, which defaults to Monday."""
    return FIRST_MONDAY + WEEKDAYS.index(week_start or "monday") * MICROSECONDS_PER_DAY


def get_month_start(month_indices: pl.Series) -> pl.Series:
    """Return the local time at which each of `month_indices` starts."""
    first_day = pl.date(pl.lit(month_indices // 12), pl.lit(month_indices % 12 + 1), 1)
    return pl.select(first_day).to_series().cast(pl.Int64) * MICROSECONDS_PER_DAY


def compute_period_indices(
    period: str, local_times: pl.Series, week_start: str | None
) -> pl.Series:
    """Return the index of the `period`, a day or longer, that contains each of `local_times`."""
    if period in MONTHS_PER_PERIOD:
        return _to_month_indices(local_times) // MONTHS_PER_PERIOD[period]
    if period == "week":
        return (local_times - get_week_anchor(week_start)) // MICROSECONDS_PER_WEEK
    return local_times // MICROSECONDS_PER_DAY


@dataclass(frozen=True, eq=False)
class FiscalPeriods:
    """The metadata of periods that are written as fiscal labels."""

    labels: dict[int, str]  # By period number, or by start time if the periods have dates.
    first_month: int = 0  # The first month of the fiscal year. January is 0.
    calendar_column: str | None = None  # The --calendar column whose periods are numbered.
    start_times: pl.Series | None = None  # The first day of each period of `calendar_column`.


@dataclass(frozen=True)
class ParsedPeriods:
    """The distinct values of a period column. `local_times` holds numbers if `is_numbered`."""

    local_times: pl.Series
    utc_offsets: pl.Series | None = None  # None if the values have no UTC offset.
    explicit_period: str | None = None  # The unit that the format implies: "week" for 2026-W07.
    fiscal: FiscalPeriods | None = None

    @property
    def is_numbered(self) -> bool:
        return self.explicit_period == NUMBERED_PERIOD


@dataclass(frozen=True)
class Timeline:
    """The mapping between period indices and times, with the periods that occur in a table."""

    period: str  # One of PERIOD_UNITS, or NUMBERED_PERIOD.
    stride: int  # The length of a fixed-length period, in the unit of `local_times`.
    anchor: int  # The start time of the fixed-length period with index 0.
    period_indices: pl.Series  # The indices that occur in the table, sorted.
    local_times: pl.Series  # The time of each of `period_indices`.
    # If True, indices count UTC time, so the hour that repeats in autumn is two periods.
    is_timezone_aware: bool = False
    uses_iso_weeks: bool = False
    is_period_certain: bool = True  # False for a single date, which could denote any unit.
    # In a daily table, the values of period index modulo 7 that never have a sale.
    non_working_days: frozenset[int] = frozenset()
    fiscal: FiscalPeriods | None = None

    @classmethod
    def from_parsed_periods(
        cls,
        periods: ParsedPeriods,
        context_times: pl.Series | None = None,
        default_period: str | None = None,
    ) -> Timeline:
        """Infer the unit of `periods`, and return their timeline.

        A single date has the unit `default_period`, or else the unit inferred with `context_times`.
        """
        times = periods.local_times.drop_nulls().unique().sort()
        if len(times) == 1 and not periods.explicit_period:
            if default_period:
                timeline = cls.from_parsed_periods(replace(periods, explicit_period=default_period))
                return replace(timeline, uses_iso_weeks=False)
            if context_times is not None:
                all_periods = ParsedPeriods(pl.concat([times, context_times.drop_nulls()]))
                return cls.from_parsed_periods(all_periods).with_periods(periods)
        if periods.is_numbered:
            timeline = cls._create_empty(NUMBERED_PERIOD, stride=1, anchor=0)
            return replace(timeline, fiscal=periods.fiscal).with_periods(periods)
        days = (times // MICROSECONDS_PER_DAY).unique(maintain_order=True)
        if len(days) < len(times):
            return cls._infer_intraday_timeline(periods, times).with_periods(periods)
        period = periods.explicit_period or _infer_period_unit(days)
        stride = MICROSECONDS_PER_WEEK if period == "week" else MICROSECONDS_PER_DAY
        anchor = days[0] * MICROSECONDS_PER_DAY % stride if len(days) else 0
        return replace(
            cls._create_empty(period, stride=stride, anchor=anchor),
            uses_iso_weeks=periods.explicit_period == "week" and anchor == FIRST_MONDAY,
            is_period_certain=len(days) > 1 or periods.explicit_period is not None,
            fiscal=periods.fiscal,
        ).with_periods(periods)

    @classmethod
    def _create_empty(cls, period: str, *, stride: int, anchor: int) -> Self:
        empty = pl.Series(dtype=pl.Int64)
        return cls(period, stride=stride, anchor=anchor, period_indices=empty, local_times=empty)

    @classmethod
    def _infer_intraday_timeline(cls, periods: ParsedPeriods, sorted_times: pl.Series) -> Self:
        is_timezone_aware = False
        if periods.utc_offsets is not None:
            pairs = pl.DataFrame(
                {"utc": periods.local_times - periods.utc_offsets, "local": periods.local_times}
            )
            pairs = pairs.drop_nulls().unique()
            # Two local times for one instant imply several time zones, which stay in local time.
            is_timezone_aware = pairs["utc"].n_unique() == pairs.height
            if is_timezone_aware:
                sorted_times = pairs["utc"].sort()
        stride = compute_common_step(sorted_times) or MICROSECONDS_PER_HOUR
        period = "hour" if stride % MICROSECONDS_PER_HOUR == 0 else "time"
        timeline = cls._create_empty(period, stride=stride, anchor=sorted_times[0] % stride)
        return replace(timeline, is_timezone_aware=is_timezone_aware)

    def with_periods(self, periods: ParsedPeriods) -> Self:
        """Return a timeline with the same index mapping, in which exactly `periods` occur."""
        pairs = pl.DataFrame(
            {"index": self.get_period_indices(periods), "time": periods.local_times}
        ).drop_nulls()
        if not (pairs["index"].diff() > 0).all():
            pairs = pairs.sort("index", "time").unique("index", keep="first", maintain_order=True)
        return replace(self, period_indices=pairs["index"], local_times=pairs["time"])

    def truncate_after(self, last_index: int) -> Timeline:
        """Return this timeline without the periods after `last_index`."""
        mask = self.period_indices <= last_index
        return replace(
            self,
            period_indices=self.period_indices.filter(mask),
            local_times=self.local_times.filter(mask),
        )

    def include_periods(self, period_indices: pl.Series) -> Self:
        """Return this timeline with `period_indices` added to the periods that occur."""
        new_indices = period_indices.drop_nulls().unique()
        new_indices = new_indices.filter(~new_indices.is_in(self.period_indices.implode()))
        pairs = pl.DataFrame(
            {
                "index": pl.concat([self.period_indices, new_indices]),
                "time": pl.concat([self.local_times, self.get_start_times(new_indices)]),
            }
        ).sort("index")
        return replace(self, period_indices=pairs["index"], local_times=pairs["time"])

    def get_boundary_periods(self, first_index: int, last_index: int) -> pl.Series:
        """Return `first_index` and `last_index` between the adjacent working periods' indices."""
        previous_index, next_index = first_index - 1, last_index + 1
        while previous_index % 7 in self.non_working_days:
            previous_index -= 1
        while next_index % 7 in self.non_working_days:
            next_index += 1
        return pl.Series([previous_index, first_index, last_index, next_index])

    @property
    def first_index(self) -> int:
        return int(self.period_indices[0])

    @property
    def last_index(self) -> int:
        return int(self.period_indices[-1])

    @property
    def days_per_period(self) -> float | None:
        """The mean length of a period in days, or None for numbered periods."""
        if self.period == NUMBERED_PERIOD:
            return None
        if self.period in MONTHS_PER_PERIOD:
            return MONTHS_PER_PERIOD[self.period] * 365.25 / 12
        return self.stride / MICROSECONDS_PER_DAY

    @property
    def _fiscal_month_offset(self) -> int:
        """The months from the start of a calendar quarter or year to that of a fiscal one."""
        return self.fiscal.first_month % MONTHS_PER_PERIOD[self.period] if self.fiscal else 0

    def get_calendar_dates(self, period_indices: pl.Series) -> pl.Series:
        """Return the start times of `period_indices`, from --calendar if it dates the periods."""
        if self.fiscal is None or self.fiscal.start_times is None:
            return self.get_start_times(period_indices)
        start_times = self.fiscal.start_times
        period_numbers = pl.int_range(len(start_times), eager=True)
        return period_indices.replace_strict(period_numbers, start_times, default=None)

    def get_period_indices(self, periods: ParsedPeriods) -> pl.Series:
        """Return the index of the period that contains each time of `periods`."""
        times = periods.local_times
        if self.period in MONTHS_PER_PERIOD:
            month_indices = _to_month_indices(times) - self._fiscal_month_offset
            return month_indices // MONTHS_PER_PERIOD[self.period]
        if self.is_timezone_aware:
            utc_offsets = periods.utc_offsets
            if utc_offsets is None:
                utc_offsets = self._look_up_utc_offsets(self.local_times, times)
            times = times - utc_offsets
        return (times - self.anchor) // self.stride

    def get_start_times(self, period_indices: pl.Series) -> pl.Series:
        """Return the local time at which each of `period_indices` starts."""
        if self.period in MONTHS_PER_PERIOD:
            month_indices = period_indices * MONTHS_PER_PERIOD[self.period]
            return get_month_start(month_indices + self._fiscal_month_offset)
        times = period_indices * self.stride + self.anchor
        if self.is_timezone_aware:
            return times + self._look_up_utc_offsets(self.period_indices, period_indices)
        return times

    def _look_up_utc_offsets(self, period_keys: pl.Series, search_keys: pl.Series) -> pl.Series:
        """Return the UTC offset of the first period at or after each of `search_keys`, or the last.

        `period_keys` is `period_indices` or `local_times`, whichever has the unit of `search_keys`.
        """
        utc_offsets = self.local_times - (self.period_indices * self.stride + self.anchor)
        positions = period_keys.cum_max().search_sorted(search_keys.fill_null(0))
        return utc_offsets.gather(positions.clip(upper_bound=len(period_keys) - 1))

    def map_period_indices(self, column: pl.Expr, values: pl.Series) -> pl.Expr:
        """Map the period indices in `column` to `values`, which has one per `period_indices`."""
        return map_values(column, self.period_indices, values)

    def convert_period_indices(
        self, period: str, period_indices: pl.Series, week_start: str | None
    ) -> pl.Series:
        """Return the index of the coarser `period` that contains each of `period_indices`."""
        if period == self.period:
            return period_indices
        if period_indices is self.period_indices:
            times = self.local_times
        else:
            times = self.get_start_times(period_indices)
        if period == "hour":
            if self.is_timezone_aware:
                utc_offsets = self._look_up_utc_offsets(self.period_indices, period_indices)
                times = times - utc_offsets + utc_offsets % MICROSECONDS_PER_HOUR
            return times // MICROSECONDS_PER_HOUR
        if self.uses_iso_weeks:
            # ISO week 1 may start in December, but its label assigns it to the new year.
            year_starts = get_month_start(_to_month_indices(times + MONDAY_TO_THURSDAY) // 12 * 12)
            times = times.zip_with(times >= year_starts, year_starts)
        return compute_period_indices(period, times, week_start)

    def format_period_labels(
        self, period: str, period_indices: pl.Series, week_start: str | None = None
    ) -> pl.Series:
        """Return the report label of the `period` that contains each of `period_indices`."""
        labels = self._format_non_fiscal_labels(period, period_indices, week_start)
        if self.fiscal is None or period != self.period:
            return labels
        return self.get_start_times(period_indices).replace_strict(
            self.fiscal.labels, default=labels, return_dtype=pl.String
        )

    def _format_non_fiscal_labels(
        self, period: str, period_indices: pl.Series, week_start: str | None
    ) -> pl.Series:
        if self.period == NUMBERED_PERIOD:
            return period_indices.cast(pl.String)
        if period in MONTHS_PER_PERIOD:
            coarse_indices = self.convert_period_indices(period, period_indices, week_start)
            times = get_month_start(coarse_indices * MONTHS_PER_PERIOD[period])
        elif period == "week" and self.period != "week":
            week_indices = self.convert_period_indices(period, period_indices, week_start)
            times = week_indices * MICROSECONDS_PER_WEEK + get_week_anchor(week_start)
        else:
            times = self.get_start_times(period_indices)
        datetimes = _to_datetimes(times)
        if period == "quarter":
            years = datetimes.dt.year().cast(pl.String)
            return years + "-Q" + datetimes.dt.quarter().cast(pl.String)
        return datetimes.dt.to_string(self._get_label_format(period))

    def _get_label_format(self, period: str) -> str:
        """Return the strftime format for the labels of `period`."""
        if period == "week" and self.uses_iso_weeks:
            return "%G-W%V"
        if period == "hour" and self.period != "hour":
            return "%Y-%m-%d %H:00"
        if period in ("time", "hour"):
            has_seconds = self.stride % MICROSECONDS_PER_MINUTE != 0
            return "%Y-%m-%d %H:%M:%S%.f" if has_seconds else "%Y-%m-%d %H:%M"
        return {"month": "%Y-%m", "year": "%Y"}.get(period, "%Y-%m-%d")

    def format_period(self, period_index: int) -> str:
        """Return the report label of the period `period_index`."""
        period_indices = pl.Series([period_index], dtype=pl.Int64)
        return str(self.format_period_labels(self.period, period_indices)[0])

    def is_finer_than(self, period: str) -> bool:
        """Return whether this timeline's unit is shorter than `period`, one of PERIOD_UNITS."""
        return PERIOD_UNITS.index(self.period) < PERIOD_UNITS.index(period)


def _to_datetimes(local_times: pl.Series) -> pl.Series:
    return local_times.cast(pl.Datetime("us"))


def _to_month_indices(local_times: pl.Series) -> pl.Series:
    datetimes = _to_datetimes(local_times)
    return datetimes.dt.year().cast(pl.Int64) * 12 + datetimes.dt.month() - 1


def _infer_period_unit(days: pl.Series) -> str:
    """Return the unit that fits the spacing of `days`: sorted, distinct days since 1970."""
    if len(days) < 2:
        return "day"
    times = days * MICROSECONDS_PER_DAY
    days_of_month = _to_datetimes(times).dt.day()
    are_month_boundaries = (days_of_month == 1).all() or _is_always_month_end(times)
    is_weekly = compute_common_step(days) % 7 == 0
    if are_month_boundaries or (days_of_month.n_unique() == 1 and not is_weekly):
        month_step = compute_common_step(_to_month_indices(times))
        if month_step % 12 == 0:
            return "year"
        return "quarter" if month_step % 3 == 0 else "month"
    return "week" if is_weekly else "day"


def _is_always_month_end(local_times: pl.Series) -> bool:
    return (_to_datetimes(local_times + MICROSECONDS_PER_DAY).dt.day() == 1).all()
