"""Schema inference on generated tables. `benchmarks/schema_inference.py` runs more seeds."""

import pytest
from read.schema.table_generator import LAYOUT_WEIGHTS, MAX_ROWS, MIN_ROWS, generate_table
from read.schema.table_outcomes import (
    MIN_RIGHT_RATE_WITH_NAMES,
    MIN_RIGHT_RATE_WITHOUT_OPTIONS,
    compute_right_rate,
    format_outcome,
    score_table,
)

SEEDS = range(60)

# One worker runs the module, so that the tables are scored once.
pytestmark = pytest.mark.xdist_group("generated_tables")


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    directory = tmp_path_factory.mktemp("generated_tables")
    return [
        score_table(table, directory, is_named=is_named)
        for table in map(generate_table, SEEDS)
        for is_named in (False, True)
    ]


def test_generator_is_deterministic_and_covers_every_layout():
    tables = [generate_table(seed) for seed in SEEDS]
    assert tables == [generate_table(seed) for seed in SEEDS]
    assert {table.layout for table in tables} == set(LAYOUT_WEIGHTS)
    for table in tables:
        assert MIN_ROWS <= len(table.text.splitlines()) - 1 <= MAX_ROWS


def test_no_table_is_silently_wrong_or_crashes(outcomes):
    failures = [outcome for outcome in outcomes if outcome.status in ("silently wrong", "crash")]
    assert not failures, "\n".join(map(format_outcome, failures))


@pytest.mark.parametrize(
    ("is_named", "min_rate"),
    [(False, MIN_RIGHT_RATE_WITHOUT_OPTIONS), (True, MIN_RIGHT_RATE_WITH_NAMES)],
)
def test_right_rate_reaches_the_minimum(outcomes, is_named, min_rate):
    failures = [
        format_outcome(outcome)
        for outcome in outcomes
        if outcome.is_named == is_named and outcome.status != "right"
    ]
    assert compute_right_rate(outcomes, is_named=is_named) >= min_rate, "\n".join(failures)
