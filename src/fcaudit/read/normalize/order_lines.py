"""The meaning of a second date in a table of actuals: it dates either exports or order lines."""

from dataclasses import replace
from itertools import pairwise

import polars as pl

from fcaudit.base.errors import InputError
from fcaudit.data.columns import ACTUAL, LAG, ORIGIN, PERIOD_INDEX
from fcaudit.data.tables import EncodedTable, get_partition_columns
from fcaudit.engine import Aggregate, PartitionedFrame
from fcaudit.read.normalize.assembly import EncodedInput
from fcaudit.read.normalize.reshaping.restatements import (
    ACTUAL_EQUALITY_TOLERANCE,
    get_target_columns,
)
from fcaudit.read.parse import vocabulary

# An export covers several periods, whereas the lines of one day mostly belong to one.
MIN_PERIODS_PER_EXPORT = 1.5

_IS_CONSTANT = pl.col("high") - pl.col("low") <= ACTUAL_EQUALITY_TOLERANCE * pl.col("high").abs()


def resolve_order_lines(encoded_input: EncodedInput) -> EncodedInput:
    """Return the actuals or history `encoded_input`, set to be summed if its origins date lines.

    The name of the origin column decides, then the rows, and then --duplicates. Raises InputError
    if none of them does.
    """
    loaded_table = encoded_input.loaded_table
    origin, policy = loaded_table.roles.origin, loaded_table.settings.duplicates
    if origin is None or encoded_input.layout.pivot_key or loaded_table.roles.output_type:
        return encoded_input
    table = encoded_input.dated_table
    if table.origins is None or not table.has_column(ACTUAL):
        return encoded_input
    if vocabulary.has_word(origin.name, vocabulary.TRANSACTION_TIME_WORDS):
        if policy is None:
            _validate_no_copies(table, origin.name)
        return _convert_to_lines(encoded_input, drop_copies=policy == "last")
    if _is_export_name(origin.name) or policy == "last":
        return encoded_input
    reports = _summarize_reports(table).materialize()
    targets = _summarize_targets(table, reports).filter(pl.col("origin_count") > 1)
    example_row = targets.get_first_row()
    if example_row is None or _are_exports(reports, targets):
        return encoded_input
    if policy == "sum":
        return _convert_to_lines(encoded_input, drop_copies=False)
    raise InputError(
        f"{table.name} has several actuals for one series and period, each with its own "
        f"'{origin.name}'. They may be order lines or versions.",
        "Give --duplicates sum to add up order lines, or --duplicates last for the newest version.",
        [{"duplicates": "sum"}, {"duplicates": "last"}],
    )


def _is_export_name(column_name: str) -> bool:
    words = vocabulary.split_words(column_name)
    adjacent_words = map("".join, pairwise(words))  # "as of" is one term.
    return not vocabulary.EXPORT_TIME_WORDS.isdisjoint([*words, *adjacent_words])


def _summarize_reports(table: EncodedTable) -> PartitionedFrame:
    """Return the sum, range and count of the actuals of `table`, by series, period and origin."""
    keys = [*get_target_columns(table), ORIGIN]
    rows = table.frame.filter(pl.col(ACTUAL).is_finite()).select(
        *keys, ACTUAL, low=ACTUAL, high=ACTUAL
    )
    return rows.group_by(keys, {ACTUAL: "sum", "low": "min", "high": "max", "row_count": "len"})


def _summarize_targets(table: EncodedTable, reports: PartitionedFrame) -> PartitionedFrame:
    """Return the origins in `reports` of each series and period of `table`.

    "closed_count", "low" and "high" describe the actuals reported after the period ended.
    """
    assert table.origins is not None
    keys = get_target_columns(table)
    is_closed = (table.origins.periods_ahead < 0).fill_null(False)
    closed_actual = pl.when(is_closed).then(ACTUAL)
    rows = reports.select(
        *keys,
        first_origin=ORIGIN,
        last_origin=ORIGIN,
        closed_count=is_closed,
        low=closed_actual,
        high=closed_actual,
    )
    aggregates: dict[str, Aggregate] = {
        "first_origin": "min",
        "last_origin": "max",
        "origin_count": "len",
        "closed_count": "sum",
        "low": "min",
        "high": "max",
    }
    return rows.group_by(keys, aggregates)


def _are_exports(reports: PartitionedFrame, targets: PartitionedFrame) -> bool:
    """Return whether consecutive origins repeat most `targets` unchanged, as only exports do.

    `reports` and `targets` are the results of `_summarize_reports` and `_summarize_targets`.
    """
    origin_span = pl.col("last_origin") - pl.col("first_origin") + 1
    is_repeated = (
        (pl.col("origin_count") == origin_span) & (pl.col("closed_count") > 1) & _IS_CONSTANT
    )
    counts = targets.select(repeated_count=is_repeated).summarize(
        [], {"repeated_count": "sum", "target_count": "len"}
    )
    if 2 * counts["repeated_count"][0] < counts["target_count"][0]:
        return False
    pairs = reports.summarize([ORIGIN, PERIOD_INDEX], {"report_count": "len"})
    return pairs.height >= MIN_PERIODS_PER_EXPORT * pairs[ORIGIN].n_unique()


def _validate_no_copies(table: EncodedTable, date_name: str) -> None:
    """Raise InputError if `table` repeats a line of one `date_name`, as overlapping files do."""
    copies = _summarize_reports(table).filter((pl.col("row_count") > 1) & _IS_CONSTANT)
    if row := copies.get_first_row():
        raise InputError(
            f"{table.name}: {replace(table, origins=None).describe_row(row)} has "
            f"{row['row_count']} lines with the same '{date_name}' and quantity.",
            "Give --duplicates sum if they are separate lines, or --duplicates last if they are "
            "copies of one.",
            [{"duplicates": "sum"}, {"duplicates": "last"}],
        )


def _convert_to_lines(encoded_input: EncodedInput, *, drop_copies: bool) -> EncodedInput:
    """Return `encoded_input` without origins, and with the policy of summing its duplicate keys.

    With `drop_copies`, rows that are equal in every column count once.
    """
    loaded_table, table = encoded_input.loaded_table, encoded_input.encoded_table
    frame = table.frame
    if drop_copies:
        frame = frame.partition_by(get_partition_columns(table))
        frame = frame.pipe(lambda partition: partition.unique(maintain_order=True)).materialize()
    settings = replace(loaded_table.settings, duplicates="sum")
    return replace(
        encoded_input,
        loaded_table=replace(loaded_table, settings=settings),
        encoded_table=replace(table, frame=frame.select(pl.exclude(ORIGIN, LAG)), origins=None),
    )
