"""The search for an unlabelled total among the ids over which the actuals are summed."""

from collections.abc import Iterable, Iterator

import polars as pl

from fcaudit.data.columns import ACTUAL, PERIOD_INDEX
from fcaudit.data.tables import KeyColumn, ValidatedTable
from fcaudit.engine import KeyDomain
from fcaudit.report.results import FLOAT_TOLERANCE, Finding

MIN_LABEL_COUNT = 3  # Of two equal series, neither is evidently the total.
MIN_PERIOD_COUNT = 2


def iter_hidden_total_findings(
    table: ValidatedTable, keys: Iterable[KeyColumn]
) -> Iterator[Finding]:
    """Yield a finding for each of `keys` with a label that is the sum of the others in `table`."""
    for key in keys:
        code = _find_total_code(table, key)
        if code is None:
            continue
        label = key.labels[code]
        message = (
            f"In {table.name}, {key.name} '{label}' equals all the others together, and the "
            "actuals are summed over them. If it is their total, every sale counts twice: leave "
            "it out with --where."
        )
        yield Finding("hidden-total", "warning", None, [], message, {"series": {key.name: label}})


def _find_total_code(table: ValidatedTable, key: KeyColumn) -> int | None:
    """Return the code of `key` that has half of the actuals of `table` in every period."""
    if len(key.labels) < MIN_LABEL_COUNT:
        return None
    actual = pl.col(ACTUAL)
    domain = KeyDomain({key.column: (0, len(key.labels) - 1)})
    totals = table.frame.summarize([key.column], {ACTUAL: "sum"}, domain).filter(actual != 0)
    is_half = (2 * actual - actual.sum()).abs() <= FLOAT_TOLERANCE * actual.abs().sum()
    codes = totals.filter(is_half)[key.column]
    if totals.height < MIN_LABEL_COUNT or len(codes) != 1:
        return None
    code: int = codes.item()
    terms = {
        "volume": actual.abs(),
        "excess": pl.when(pl.col(key.column) == code).then(actual).otherwise(-actual),
    }
    periods = table.frame.select(PERIOD_INDEX, **terms).summarize(
        [PERIOD_INDEX], dict.fromkeys(terms, "sum")
    )
    is_balanced = periods["excess"].abs() <= FLOAT_TOLERANCE * periods["volume"]
    has_many_periods = (periods["volume"] > 0).sum() >= MIN_PERIOD_COUNT
    return code if has_many_periods and is_balanced.all() else None
