"""Audits of many models and quantile levels: their results, and the number and size of queries."""

import random

import polars as pl
import pytest
from helpers import assert_reports_equal, make_week_dates, run_score

from fcaudit.engine import planner
from fcaudit.scoring.aggregation_level import AggregationLevel
from fcaudit.workflow import audit

SERIES_COUNT, WEEK_COUNT = 6, 10
COMPARED_KEYS = ("scores", "comparisons", "offenders", "findings", "sections")


def make_long_table(model_count, levels=(), seed=0):
    """Return forecasts with an outlier, a zero forecast and a leak in every third model each."""
    generator = random.Random(seed)
    points = [
        (f"s{series}", week, round(generator.uniform(20, 90), 2))
        for series in range(SERIES_COUNT)
        for week in make_week_dates(WEEK_COUNT)
    ]
    rows = []
    for model in range(model_count):
        for index, (sku, week, actual) in enumerate(points):
            value = actual + generator.gauss(model % 4, 5)
            if model % 3 == 0 and index == model:
                value *= 1000
            elif model % 3 == 1 and sku == f"s{model % SERIES_COUNT}":
                value = 0.0
            elif model % 3 == 2 and index % 2:
                value = actual
            rows += [
                (sku, week, actual, f"m{model}", level, value * (0.5 + level))
                for level in levels or [0.5]
            ]
    names = ["sku", "date", "actual", "model", "quantile", "forecast"]
    table = pl.DataFrame(rows, names, orient="row")
    return table if levels else table.drop("quantile")


@pytest.fixture
def count_queries(monkeypatch):
    """Return a function that scores a table, and returns the number of queries after reading."""
    query_count, read_dataset = 0, audit.read_dataset
    collect, collect_eager = pl.LazyFrame.collect, pl.LazyFrame._collect_eager

    def read_and_reset_count(*arguments, **options):
        nonlocal query_count
        dataset = read_dataset(*arguments, **options)
        query_count = 0
        return dataset

    def count_calls(function):
        def call_counted(*arguments, **options):
            nonlocal query_count
            query_count += 1
            return function(*arguments, **options)

        return call_counted

    monkeypatch.setattr(audit, "read_dataset", read_and_reset_count)
    monkeypatch.setattr(pl.LazyFrame, "collect", count_calls(collect))
    monkeypatch.setattr(pl.LazyFrame, "_collect_eager", count_calls(collect_eager))

    def score_table(table, **options):
        run_score(table, **options)
        return query_count

    return score_table


@pytest.mark.parametrize("options", [{}, {"rank_by": "rmse"}])
def test_no_query_runs_once_per_model(count_queries, options):
    few, many = (count_queries(make_long_table(count), **options) for count in (6, 60))
    assert many - few < 60 - 6


def test_no_query_runs_once_per_quantile(count_queries):
    few, many = (
        count_queries(make_long_table(6, [index / count for index in range(1, count)]))
        for count in (4, 40)
    )
    assert many - few < 40 - 4


def test_plan_width_does_not_grow_with_models_and_levels(monkeypatch):
    widths, select_columns = [], AggregationLevel.select_columns

    def record_width(level, frame, columns):
        widths.append(len(columns))
        return select_columns(level, frame, columns)

    monkeypatch.setattr(AggregationLevel, "select_columns", record_width)
    run_score(make_long_table(12, [index / 20 for index in range(1, 20)]))
    assert sum(widths) > 4 * planner.MAX_BATCH_EXPRESSIONS
    assert max(widths) <= planner.MAX_BATCH_EXPRESSIONS + 2  # The keys are extra.


@pytest.mark.parametrize(
    "options", [{}, {"rank_by": "wis"}, {"average": "series"}, {"grain": "total-week"}]
)
@pytest.mark.parametrize("model_count", [3, 7])
def test_batch_sizes_do_not_change_the_report(monkeypatch, model_count, options):
    levels = () if "grain" in options else (0.1, 0.5, 0.9)
    table = make_long_table(model_count, levels, seed=model_count)
    expected_report = run_score(table, **options)
    monkeypatch.setattr(planner, "MAX_BATCH_EXPRESSIONS", 5)
    monkeypatch.setattr(planner, "MAX_STACKED_ROWS", 2 * SERIES_COUNT)
    assert_reports_equal(run_score(table, **options), expected_report, COMPARED_KEYS)


def test_each_model_has_the_offenders_of_its_own_audit():
    table = make_long_table(6)
    report = run_score(table)
    for model in table["model"].unique():
        own_report = run_score(table.filter(pl.col("model") == model))
        offenders = [offender for offender in report["offenders"] if offender["model"] == model]
        assert [offender["series"] for offender in offenders] == [
            offender["series"] for offender in own_report["offenders"]
        ]
