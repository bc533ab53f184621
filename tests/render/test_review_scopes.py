"""Each figure in a review's sentences can be recomputed from the scope that it states."""

import ast
import inspect
import random
import re
from dataclasses import replace
from functools import cache

import polars as pl
import pytest
from pages import render_page
from review_sentences import LEAD_TIME, SERVICE_LEVEL, assert_figures_match

import fcaudit
from fcaudit.base.formatting import format_slice_name
from fcaudit.render.views import build_view
from fcaudit.render.views.review.verdict import build_review_verdict
from fcaudit.report.scope import Scope, Statement, format_statement
from fcaudit.rules.review_findings import iter_review_findings

MONTHS = [f"2026-{month:02}" for month in range(1, 13)]
REVIEW_FINDING_CODES = ("stage-hurts", "group-worsened", "one-sided-series")
SENTENCE_PACKAGES = ("fcaudit.render.views", "fcaudit.rules.review_findings")
OPTIONS = {"stages": "system,planner", "by": "category", "lags": "1,2", "targets": "70%"}
ACTUAL, SYSTEM, PLANNER = pl.col("actual"), pl.col("system"), pl.col("planner")
IS_LATEST, IS_TEA = pl.col("month") == MONTHS[-1], pl.col("category") == "tea"


def generate_rows(seed):
    """Return forecasts at two lags. The planner is high, and tea's sales fall in the last month."""
    generator = random.Random(seed)
    rows = []
    for index in range(30):
        category = "tea" if index % 2 else "jam"
        for month in MONTHS:
            expected = 200 + 10 * index
            actual = expected * generator.uniform(0.9, 1.1)
            if category == "tea" and month == MONTHS[-1]:
                actual /= 2
            for lag in (1, 2):
                system = expected * (1 + lag * generator.uniform(-0.05, 0.05))
                planner = system * generator.uniform(1.3, 1.4)
                rows.append((f"p{index}", category, month, lag, actual, system, planner))
    columns = ["sku", "category", "month", "lag", "actual", "system", "planner"]
    return pl.DataFrame(rows, columns, orient="row")


def generate_scenarios():
    """Return the rows and options of reviews that, together, have every kind of sentence."""
    rows = generate_rows(0)
    lead_time = {"lead_time": LEAD_TIME, "service_level": f"{SERVICE_LEVEL}%"}
    unbiased_rows = generate_rows(1).with_columns(planner=SYSTEM)
    helpful_planner = pl.when(IS_TEA & ~IS_LATEST).then(ACTUAL + 1.2 * (SYSTEM - ACTUAL))
    is_dropped = IS_LATEST & (pl.col("sku").str.len_chars() > 2)
    return {
        "harmful overrides": (rows, OPTIONS | lead_time),
        "no overrides": (unbiased_rows, OPTIONS | lead_time),
        "overrides that help one group": (
            unbiased_rows.with_columns(
                system=1.2 * SYSTEM, planner=helpful_planner.otherwise(PLANNER)
            ),
            OPTIONS,
        ),
        "overrides that hurt one group": (
            unbiased_rows.with_columns(
                planner=ACTUAL + (SYSTEM - ACTUAL) * (0.1 + 1.9 * IS_TEA), actual=ACTUAL
            ).filter(~IS_LATEST),
            OPTIONS,
        ),
        "informed overrides": (
            unbiased_rows.with_columns(system=1.2 * SYSTEM, planner=(3 * ACTUAL + SYSTEM) / 4),
            OPTIONS,
        ),
        "ended group": (rows.filter(~(IS_LATEST & IS_TEA)), OPTIONS),
        "missing forecasts": (
            rows.with_columns(pl.when(~is_dropped).then(pl.col("system", "planner"))),
            OPTIONS,
        ),
        "constant error": (rows.with_columns(planner=1.25 * ACTUAL), OPTIONS),
        "zero actuals": (
            unbiased_rows.with_columns(actual=ACTUAL * ~IS_LATEST),
            OPTIONS | {"allow": "unsold-periods"},
        ),
        "two grains": (
            rows.drop("system"),
            {
                "grain": ["sku-month", "sku-category-month"],
                "by": "category",
                "lead_time": LEAD_TIME,
            },
        ),
    }


SCENARIOS = generate_scenarios()


@cache
def list_sentences(scenario):
    """Return the verdict and the review's own findings for `scenario`."""
    rows, options = SCENARIOS[scenario]
    report = fcaudit.review(rows, **options)
    texts = [cell.text for cell in build_view(report).verdict]
    texts += [
        finding.message for finding in report.findings if finding.code in REVIEW_FINDING_CODES
    ]
    if scenario == "harmful overrides":  # A saved report may name no plan in use.
        unnamed_report = replace(report, settings=report.settings | {"stages": []})
        texts.append(build_view(unnamed_report).verdict[0].text)
    return texts


def find_template_fragments(function, visited_functions):
    """Return the literal parts of the f-strings in `function`, and in the views that it calls."""
    if function in visited_functions or not function.__module__.startswith(SENTENCE_PACKAGES):
        return set()
    visited_functions.add(function)
    fragments = set()
    for node in ast.walk(ast.parse(inspect.getsource(function))):
        if isinstance(node, ast.JoinedStr):
            parts = [part.value for part in node.values if isinstance(part, ast.Constant)]
            fragments |= {part for part in parts if " " in part}
        elif isinstance(node, ast.Name):
            callee = getattr(inspect.getmodule(function), node.id, None)
            if inspect.isfunction(callee):
                fragments |= find_template_fragments(callee, visited_functions)
    return fragments


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_every_figure_matches_its_stated_scope(scenario):
    rows, _ = SCENARIOS[scenario]
    for text in list_sentences(scenario):
        assert_figures_match(rows, text)


@pytest.mark.parametrize("function", [build_review_verdict, iter_review_findings])
def test_scenarios_have_every_kind_of_sentence(function):
    """A new sentence fails here until a scenario has it, and then until its figures are checked."""
    text = "\n".join(sentence for scenario in SCENARIOS for sentence in list_sentences(scenario))
    fragments = find_template_fragments(function, set())
    assert len(fragments) > 10
    assert sorted(fragment for fragment in fragments if fragment not in text) == []


def test_other_findings_equal_those_of_score_on_the_stated_scope():
    rows, _ = SCENARIOS["missing forecasts"]
    review = fcaudit.review(rows, **OPTIONS)
    score = fcaudit.score(rows, stages=OPTIONS["stages"], by="category", where="lag=1")
    expected = {(item.code, *item.models): item.message for item in score.findings}
    findings = [item for item in review.findings if item.code not in REVIEW_FINDING_CODES]
    assert {"biased", "coverage-gap"} <= {finding.code for finding in findings}
    for finding in findings:
        assert finding.scope == Scope(finding.models[0], MONTHS[0], MONTHS[-1], (1,))
        assert (
            finding.message == f"From 2026-01 to 2026-12: {expected[finding.code, *finding.models]}"
        )


@pytest.mark.parametrize(
    ("scope", "expected_text"),
    [
        (Scope("oak", "May", "May", (1,)), "WAPE is 5%."),
        (Scope("elm", "May", "May", (1,)), "For elm: WAPE is 5%."),
        (Scope(None, "April", "April"), "In April: WAPE is 5%."),
        (
            Scope("elm", "March", "May", (2, 3)),
            "For elm from March to May at lags 2 and 3: WAPE is 5%.",
        ),
    ],
)
def test_statement_names_only_what_differs_from_the_headline(scope, expected_text):
    headline = Scope("oak", "May", "May", (1,))
    assert format_statement(Statement("WAPE is 5%.", scope), headline) == expected_text


def test_review_of_rainfall_does_not_speak_of_sales_or_stock():
    names = {"sku": "station", "actual": "observed_rain"}
    rows = generate_rows(0).rename(names)
    text = repr(fcaudit.review(rows, stages="system,planner", by="category", lags="1"))
    assert "group-worsened" in text and "biased" in text
    assert re.findall(r"(?i)\b(?:sales|sold|stock|shortages)\b", text) == []


def test_page_of_temperatures_does_not_speak_of_sales_or_stock(cli):
    rows = generate_rows(0).with_columns(pl.col("actual", "system", "planner") - 250)
    rows.rename({"sku": "station", "actual": "observed"}).write_csv("t.csv")
    for command in ("score t.csv", "review t.csv --stages system,planner --by category"):
        markup, data = render_page(cli, command)
        text = re.sub(r"<style>.*?</style>|<[^>]*>", " ", markup, flags=re.S)
        text += data["grains"][0]["bias_description"]
        assert "The actual is negative" in text
        assert re.findall(r"(?i)\b(?:sales|sold|sellers|demand|stock|shortages)\b", text) == []


def test_weighted_shortfall_is_labelled_as_value():
    rows = pl.DataFrame(
        {"sku": ["a", "b"], "actual": [100, 50], "forecast": [90, 53], "price": [7, 2]}
    )
    assert "Units short" in repr(fcaudit.score(rows, metric="under_units"))
    report = fcaudit.score(rows, metric="under_units", weight="price")
    assert "Value short" in repr(report)
    assert report.to_dict()["metrics"]["under_units"]["label"] == "Value short"
    rows = rows.with_columns(month=pl.lit(MONTHS[0]))
    review = fcaudit.review(rows, metric="under_units", weight="price")
    assert "Units short" not in str(review.to_dict())


@pytest.mark.parametrize(
    ("keys", "expected_name"),
    [
        ({"Desk": "Desk 2"}, "Desk 2"),
        ({"planning_desk": "Desk 2"}, "Desk 2"),
        ({"desk": "north"}, "desk north"),
    ],
)
def test_slice_name_does_not_repeat_its_column(keys, expected_name):
    assert format_slice_name(keys) == expected_name


def test_share_left_out_is_that_of_the_latest_period():
    rows = [("a", month, 100, 110) for month in MONTHS] + [("new", MONTHS[-1], 300, None)]
    frame = pl.DataFrame(rows, ["sku", "month", "actual", "forecast"], orient="row")
    view = build_view(fcaudit.review(frame))
    assert "75% of the volume is left out" in view.verdict[0].text
    (gap,) = [finding.text for finding in view.findings if finding.label == "coverage-gap"]
    assert gap.startswith("From 2026-01 to 2026-12: forecast has no forecast for 20% of")
