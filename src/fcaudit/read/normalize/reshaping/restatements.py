"""The rule that selects one actual for a series and period that several origins report."""

from dataclasses import replace

import polars as pl

from fcaudit.base import formatting
from fcaudit.base.errors import InputError
from fcaudit.data.columns import ACTUAL, ORIGIN, PERIOD_INDEX
from fcaudit.data.tables import EncodedTable, get_primary_key_columns
from fcaudit.engine import Aggregate, KeyDomain, PartitionedFrame
from fcaudit.report.results import Finding

# Copies of an actual within this relative difference are one value in different precisions.
ACTUAL_EQUALITY_TOLERANCE = 1e-6
MAX_LISTED_PERIODS = 3
# Actuals depend on the lag if this many, and a third of all, differ by more than a tolerance.
MIN_VARYING_TARGETS = 6
PRECEDENCE, MAX_PRECEDENCE = "actual precedence", "max actual precedence"
NEWEST_ACTUAL = "newest actual"


def get_target_columns(table: EncodedTable) -> list[str]:
    """Return the columns of `table` that determine an actual: the ids and the period."""
    return [name for name in get_primary_key_columns(table) if name != ORIGIN]


class VaryingActualsError(InputError):
    """Most actuals differ between origins that precede their period, unlike restated actuals."""


def select_newest_actuals(table: EncodedTable, tolerance: float | None = None) -> EncodedTable:
    """Return the rows of `table` from the origin that decides each series and period's actual.

    That is the newest origin with an actual, as `_build_precedence` orders them. The result has
    the finding `actuals-restated` if the actual of a closed period changed. Raises
    VaryingActualsError if many differ between lags by more than the relative `tolerance`.
    """
    assert table.origins is not None
    target_columns = get_target_columns(table)
    actual, periods_ahead = pl.col(ACTUAL).fill_nan(None), table.origins.periods_ahead
    closed_actual = pl.when(periods_ahead < 0).then(actual)
    # A backtest attaches the actuals of closed periods to the origins that precede them.
    attached_actual = pl.when(table.origins.is_after_origin & (actual != 0)).then(actual)
    frame = table.frame.with_columns(_build_precedence(table).alias(PRECEDENCE))
    aggregates: dict[str, Aggregate] = {
        PRECEDENCE: "max",
        "closed_min": "min",
        "closed_max": "max",
        "attached_min": "min",
        "attached_max": "max",
    }
    targets = (
        frame.select(
            *target_columns,
            PRECEDENCE,
            closed_min=closed_actual,
            closed_max=closed_actual,
            attached_min=attached_actual,
            attached_max=attached_actual,
        )
        .group_by(target_columns, aggregates, _build_target_domain(table))
        .materialize()
    )
    if tolerance is not None:
        _validate_attached_actuals(table, targets, tolerance)
    max_precedences = targets.select(*target_columns, pl.col(PRECEDENCE).alias(MAX_PRECEDENCE))
    newest_rows = (
        frame.join(max_precedences, target_columns)
        .filter(pl.col(PRECEDENCE) == pl.col(MAX_PRECEDENCE))
        .select(pl.exclude(PRECEDENCE, MAX_PRECEDENCE))
        .materialize()
    )
    findings = (*table.findings, *_build_restatement_findings(table, targets))
    return replace(table, frame=newest_rows, findings=findings)


def apply_newest_actuals[TableT: EncodedTable](table: TableT, tolerance: float) -> TableT:
    """Return `table`, whose primary key is unique, with the newest actual at every origin.

    `tolerance` is as in `select_newest_actuals`.
    """
    target_columns = get_target_columns(table)
    actuals = table.frame.select(*target_columns, ORIGIN, ACTUAL)
    newest = select_newest_actuals(replace(table, frame=actuals), tolerance)
    lookup = newest.frame.select(*target_columns, pl.col(ACTUAL).alias(NEWEST_ACTUAL))
    frame = (
        table.frame.join(lookup, target_columns)
        .with_columns(pl.col(NEWEST_ACTUAL).alias(ACTUAL))
        .select(pl.exclude(NEWEST_ACTUAL))
    )
    return replace(table, frame=frame.materialize(), findings=newest.findings)


def _validate_attached_actuals(
    table: EncodedTable, targets: PartitionedFrame, tolerance: float
) -> None:
    """Raise VaryingActualsError if most `targets` without a closed actual have several values."""
    low, high = pl.col("attached_min"), pl.col("attached_max")
    open_targets = targets.filter(pl.col("closed_min").is_null() & low.is_not_null())
    is_varying = high - low > tolerance * high.abs()
    counts = open_targets.select(varying=is_varying).summarize([], {"varying": "sum", "all": "len"})
    varying_count, target_count = counts["varying"][0] or 0, counts["all"][0]
    if varying_count >= max(MIN_VARYING_TARGETS, target_count / 3):
        raise VaryingActualsError(
            f"{table.name}: in {varying_count:,.0f} of {target_count:,} cases, the actual of a "
            "series and period differs from lag to lag. The actual may be a change or a sum over "
            "the lag, or the date may be the origin.",
            "To score each row against its own actual, list the lag among the ids with --id. If "
            "the actuals were restated, give the final ones with --actuals-from.",
        )


def _build_precedence(table: EncodedTable) -> pl.Expr:
    """Return an integer that is greatest for the preferred row of a series and period.

    The kind of value decides first, and then the later origin.
    """
    assert table.origins is not None
    actual, periods_ahead = pl.col(ACTUAL).fill_nan(None), table.origins.periods_ahead
    kinds_by_preference = [
        periods_ahead < 0,  # Reported after the period ended.
        periods_ahead.is_null(),  # Reported without an origin.
        actual != 0,  # Reported before the period ended.
        actual == 0,  # Possibly a placeholder for a period that had not ended.
    ]
    kind_rank = pl.coalesce(
        pl.when(is_kind & actual.is_not_null()).then(len(kinds_by_preference) - index)
        for index, is_kind in enumerate(kinds_by_preference)
    ).fill_null(0)
    return kind_rank.cast(pl.Int64) * table.origins.cardinality + pl.col(ORIGIN)


def _build_target_domain(table: EncodedTable) -> KeyDomain:
    ranges = table.code_ranges
    return KeyDomain({name: ranges[name] for name in get_target_columns(table)})


def _build_restatement_findings(table: EncodedTable, targets: PartitionedFrame) -> list[Finding]:
    """Return `actuals-restated` if any of `targets` has two values for a closed period."""
    low = pl.coalesce("closed_min", "attached_min")
    high = pl.coalesce("closed_max", "attached_max")
    counts = (
        targets.filter(high - low > ACTUAL_EQUALITY_TOLERANCE * high.abs())
        .summarize([PERIOD_INDEX], {"actual_count": "len"})
        .sort(PERIOD_INDEX)
    )
    if counts.is_empty() or table.timeline is None:
        return []
    timeline, actual_count = table.timeline, int(counts["actual_count"].sum())
    labels = timeline.format_period_labels(timeline.period, counts[PERIOD_INDEX]).to_list()
    message = (
        f"Later exports changed {formatting.format_count(actual_count, 'actual')} in "
        f"{formatting.format_count(len(labels), 'closed period')} "
        f"({formatting.format_list(labels, MAX_LISTED_PERIODS)}) of {table.name}. "
        "The newest values are used, so earlier reports may differ."
    )
    evidence = {"periods": labels, "period_count": len(labels), "actual_count": actual_count}
    return [Finding("actuals-restated", "info", None, [], message, evidence)]
