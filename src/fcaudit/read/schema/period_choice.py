"""The choice of the period among a table's time columns, and of the origin that precedes it."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from fcaudit.base import names
from fcaudit.base.errors import InputError, format_quoted_names
from fcaudit.data.timeline import MICROSECONDS_PER_DAY
from fcaudit.read.parse import dates, vocabulary
from fcaudit.read.parse.date_parts import select_date_part_columns
from fcaudit.read.parse.vocabulary import has_name, has_word
from fcaudit.read.schema.profile import MIN_DISTINCT_SHARE, TableProfile
from fcaudit.read.schema.roles import ColumnRoles
from fcaudit.read.sources.columns import Column

DAYS_BY_PERIOD = {"week": 7, "month": 31, "quarter": 92, "year": 366}
NUMERIC_DATE_PATTERN = r"^(19|20)\d\d([0-5]\d([0-3]\d)?)?(\.0)?$"
# An origin precedes the period in at least this share of their combinations. The others are late.
MIN_PRECEDING_SHARE = 0.75
# How strongly a word suggests the period. The first match counts, and a name without one has 1.
RANKS_BY_WORDS = {
    vocabulary.LOAD_TIME_WORDS: -1,
    vocabulary.TARGET_TIME_WORDS: 2.5,
    vocabulary.FISCAL_WORDS: 1,  # A calendar date takes precedence over a fiscal label.
    vocabulary.ORIGIN_TIME_WORDS: 0,
    vocabulary.END_TIME_WORDS: 0.5,
    vocabulary.DATE_WORDS: 2,
}
DATE_NAME_RANKS = (2, 3)  # The results of `_rank_name` for "invoice_date" and for "date".


def list_period_candidates(
    columns: Sequence[Column], partner_columns: Sequence[Column]
) -> list[list[Column]]:
    """Return each group of `columns` that could be the period: a date, or its parts, and a time."""
    # Reversed, so that the first column of each part is kept.
    by_part = {column.date_part: column for column in reversed(columns) if column.date_part}
    candidates = [[column] for column in columns if not column.date_part and _is_time(column)]
    if not any(_rank_name(column) > 1 for (column,) in candidates):
        if parts := select_date_part_columns(by_part):
            candidates.append(parts)
        elif "year" in by_part and candidates:
            candidates.append([by_part["year"]])
    if all(_rank_name(candidate[0]) < 0 for candidate in candidates):  # At most load times.
        candidates = [[column] for part, column in by_part.items() if part != "clock"] + candidates
    # With no other key, two tables from pandas are joined on their index.
    if not candidates and all(map(_has_pandas_index, (columns, partner_columns))):
        candidates = [[columns[0]]]
    time_column = by_part.get("clock") or by_part.get("hour")
    for candidate in candidates:
        has_time = candidate[0].has_matching_value(r"[1-9]\d?:\d\d")
        if time_column and time_column not in candidate and not has_time:
            candidate.append(time_column)
    return candidates


def _is_time(column: Column) -> bool:
    if column.value_type in ("flags", "other", "nothing"):
        return False
    # "data" is a date in some languages, and the values in others.
    if has_name(column.name, vocabulary.DATE_NAMES - {"data"}):
        return column.has_matching_value(r"\d")
    if column.value_type == "numbers" and has_word(column.name, vocabulary.DATE_WORDS):
        return bool(column.distinct_values.str.contains(NUMERIC_DATE_PATTERN).all())
    return column.value_type == "dates"


def _has_pandas_index(columns: Sequence[Column]) -> bool:
    is_first_unnamed = bool(columns) and not columns[0].name
    return is_first_unnamed and all(column.value_type == "numbers" for column in columns)


def _rank_name(column: Column) -> float:
    """Return how strongly the name of `column` suggests the period. Other times are below 1."""
    if has_name(column.name, vocabulary.DATE_NAMES):
        return 3
    rank = next((rank for words, rank in RANKS_BY_WORDS.items() if has_word(column.name, words)), 1)
    return 2.25 if rank == 2.5 and has_word(column.name, vocabulary.END_TIME_WORDS) else rank


def choose_period(
    profile: TableProfile,
    roles: ColumnRoles,
    candidates: list[list[Column]],
    labels: list[Column],
    actual: Column | None,
) -> ColumnRoles:
    """Return `roles` with the one of `candidates` that makes rows unique, and with its origin.

    `labels` may identify a row together with `roles.keys`, and `actual` must be a function of them
    and the period. Raises InputError if several candidates are equally good.
    """
    if len(candidates) < 2:
        return replace(roles, date=candidates[0] if candidates else roles.date)
    time_columns = [candidate[0] for candidate in candidates if len(candidate) == 1]
    is_secondary = profile.table.purpose != "forecasts"
    if is_secondary and (lines := _read_as_lines(profile, roles, time_columns)):
        return lines
    date_columns = [column for candidate in candidates for column in candidate]
    row_count = profile.count_rows([*roles.keys, *labels, *date_columns, *filter(None, [actual])])
    # A record key makes the rows unique with any period.
    other_keys = roles.keys + [c for c in labels if 2 * profile.count_distinct([c]) <= row_count]
    if is_secondary:
        other_dates = _find_other_event_dates(profile, other_keys, time_columns)
        candidates = [candidate for candidate in candidates if candidate[0] not in other_dates]

    def build_reading(date: list[Column]) -> ColumnRoles:
        keys = [*other_keys, *date]
        origins = [] if roles.origin else [c for c in time_columns if _rank_name(c) >= 0]
        origins = [column for column in origins if column not in date]
        # A copy of the period comes last.
        for column in sorted(origins, key=lambda column: profile.has_dependency(date, [column])):
            is_needed = profile.count_distinct([*keys, column]) > profile.count_distinct(keys)
            if (_rank_name(column) == 0 or is_needed) and _is_preceding(profile, column, date[0]):
                return roles.assign_role(column, "it precedes the period", date=date, origin=column)
        return replace(roles, date=date)

    def score_reading(reading: ColumnRoles) -> tuple[bool, bool, bool, float]:
        series_keys = [key for key in other_keys if key not in (roles.origin, roles.lag)]
        series_keys = [key for key in series_keys if not has_word(key.name, vocabulary.LAG_WORDS)]
        repetition = actual and profile.describe_repetition([*series_keys, *reading.date], actual)
        has_one_actual = not repetition or not repetition.conflict_count
        keys = [*other_keys, *reading.date, *filter(None, [reading.origin])]
        rank = _rank_name(reading.date[0])
        return rank >= 0, has_one_actual, profile.count_distinct(keys) == row_count, rank

    scores = [(score_reading(reading), reading) for reading in map(build_reading, candidates)]
    best_score = max(score for score, _ in scores)
    best, *others = [reading for score, reading in scores if score == best_score]
    for other in others:
        is_finer = not profile.has_dependency(best.date, other.date)
        if is_finer and not profile.has_dependency(other.date, best.date):
            candidate_names = ["+".join(c.name for c in reading.date) for reading in (best, other)]
            names.get_unique_candidate(candidate_names, "period", profile.table.name, "date")
        if is_finer or not _is_preceding(profile, other.date[0], best.date[0]):
            best = other
    return best


def _find_other_event_dates(
    profile: TableProfile, keys: list[Column], time_columns: list[Column]
) -> list[Column]:
    """Return the `time_columns` of a table of actuals that date another event than the sale.

    The dates of an order, its invoice and its payment separate the rows with equal `keys` about
    equally well, so only a name selects the period. Raises InputError if no name does.
    """
    columns = [c for c in time_columns if not c.date_part and _rank_name(c) in DATE_NAME_RANKS]
    counts = {column: profile.count_distinct([*keys, column]) for column in time_columns}
    columns = [c for c in columns if counts[c] >= MIN_DISTINCT_SHARE * max(counts.values())]
    best_rank = max(map(_rank_name, columns), default=0)
    best_names = [column.name for column in columns if _rank_name(column) == best_rank]
    if len(best_names) > 1 and best_rank == min(DATE_NAME_RANKS):
        # --date would name a column of the forecasts too, so it cannot settle this.
        renames = profile.table.settings.rename
        raise InputError(
            f"{profile.table.name}: each of {format_quoted_names(best_names)} could be the period.",
            f"Rename the date of the sale, as with --rename '{best_names[0]}=date'.",
            [{"rename": [*renames, f"{name}=date"]} for name in best_names],
        )
    return [column for column in columns if column.name not in best_names]


def _read_as_lines(
    profile: TableProfile, roles: ColumnRoles, time_columns: list[Column]
) -> ColumnRoles | None:
    """Return `roles` for order lines whose `time_columns` are a period and a posting date, or None.

    The posting date is the origin, over which the lines are summed. If it always lies within the
    period, it is only a finer period.
    """
    periods = [column for column in time_columns if has_name(column.name, vocabulary.DATE_NAMES)]
    postings = [c for c in time_columns if has_word(c.name, vocabulary.TRANSACTION_TIME_WORDS)]
    if roles.origin or len(periods) != 1 or len(postings) != 1:
        return None
    if not (spans := _parse_time_pairs(profile, periods[0], postings[0])):
        return None
    (starts, _), (times, _) = spans
    next_starts = starts.drop_nulls().unique().sort()
    ends = starts.replace_strict(next_starts, next_starts.shift(-1), default=None)
    if not ((times < starts) | (times >= ends)).any():
        return None
    reason = "it dates the lines of a period"
    return roles.assign_role(postings[0], reason, date=periods, origin=postings[0])


def _is_preceding(profile: TableProfile, first: Column, second: Column) -> bool:
    """Return whether `first` mostly starts before `second` ends."""
    if not (spans := _parse_time_pairs(profile, first, second)):
        return False
    (first_starts, _), (second_starts, second_length) = spans
    is_preceding = (first_starts < second_starts + second_length).drop_nulls()
    return is_preceding.sum() >= MIN_PRECEDING_SHARE * max(len(is_preceding), 1)


def _parse_time_pairs(profile: TableProfile, *columns: Column) -> list[tuple[pl.Series, int]]:
    """Return starts and a length in microseconds for each of `columns`, or [] if one is invalid.

    The starts are those of the distinct combinations of `columns`.
    """
    internal_names = list(dict.fromkeys(column.internal_name for column in columns))
    pairs = profile.load_rows(columns).group_by(internal_names, {"rows": "len"}).collect()
    spans = []
    for column in columns:
        values = pairs[column.internal_name]
        try:
            field_order = dates.detect_field_order(values) or "day-first"
            context = profile.table.build_date_context(profile.table.name, column.name, field_order)
            periods = dates.parse_periods(values, context)
        except InputError:
            return []
        starts, period = periods.local_times, periods.explicit_period or ""
        if period.startswith("fiscal") and not periods.is_numbered:  # It is 100 × year + period.
            first_days = (starts // 100).cast(pl.String) + "-01-01"
            starts, period = first_days.str.to_date("%F", strict=False).dt.epoch("us"), "year"
        length = 1 if periods.is_numbered else DAYS_BY_PERIOD.get(period, 1) * MICROSECONDS_PER_DAY
        spans.append((starts, length))
    return spans
