"""Scores a generated table with the Python API, and compares the report with the true reading."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from read.schema.table_generator import GeneratedTable, Reading

import fcaudit

MIN_RIGHT_RATE_WITHOUT_OPTIONS = 0.85
MIN_RIGHT_RATE_WITH_NAMES = 0.97


@dataclass(frozen=True)
class Outcome:
    """The result of one run. `is_named` says whether the actual and the forecasts were named."""

    table: GeneratedTable
    is_named: bool
    status: Literal["right", "refused", "silently wrong", "crash"]
    detail: str = ""


def score_table(table: GeneratedTable, directory: Path, *, is_named: bool) -> Outcome:
    """Write `table` to `directory` and score it, naming its actual and forecasts if `is_named`."""
    path = directory / "table.csv"
    path.write_text(table.text, encoding="utf-8")
    options = {}
    if table.actuals_text:
        options["actuals_from"] = directory / "actuals.csv"
        options["actuals_from"].write_text(table.actuals_text, encoding="utf-8")
    if is_named:
        options |= {"actual": table.actual, "forecast": list(table.forecasts)}
    try:
        report = fcaudit.score(path, **options)
    except fcaudit.InputError as error:
        return Outcome(table, is_named, "refused", str(error))
    except Exception as error:
        return Outcome(table, is_named, "crash", repr(error))
    scores = report.select_scores(report.grains[0].grain)
    if matches_reading(scores, table.expected):
        return Outcome(table, is_named, "right")
    figures = [(score.model, score.values["wape"], score.points, score.series) for score in scores]
    detail = f"(model, WAPE, points, series) = {figures}, expected {table.expected}"
    return Outcome(table, is_named, "silently wrong", detail)


def matches_reading(scores: list, expected: Reading) -> bool:
    """Return whether `scores` have the WAPEs and counts of `expected`, under any model names."""
    wapes = [score.values["wape"] for score in scores]
    if len(wapes) != len(expected.wapes) or None in wapes:
        return False
    counts = {(score.points, score.series) for score in scores}
    if counts != {(expected.point_count, expected.series_count)}:
        return False
    pairs = zip(sorted(wapes), expected.wapes, strict=True)
    return all(math.isclose(wape, expected_wape, rel_tol=1e-6) for wape, expected_wape in pairs)


def compute_right_rate(outcomes: list[Outcome], *, is_named: bool) -> float:
    """Return the share that is right of those `outcomes` that match `is_named`."""
    statuses = [outcome.status for outcome in outcomes if outcome.is_named == is_named]
    return statuses.count("right") / len(statuses)


def format_outcome(outcome: Outcome) -> str:
    """Return the seed, layout, headers, decoys and result of `outcome`."""
    table = outcome.table
    mode = "named" if outcome.is_named else "no options"
    lines = [f"seed {table.seed} ({mode}): {outcome.status}; {table.layout}, {table.language}"]
    for text in (table.text, table.actuals_text):
        if text:
            lines.append(f"  header: {text.splitlines()[0][:200]}")
    lines.append(f"  decoys: {', '.join(table.decoys) or 'none'}")
    lines.append(f"  {' '.join(outcome.detail.splitlines())}")
    return "\n".join(lines)
