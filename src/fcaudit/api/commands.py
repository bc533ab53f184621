"""One function for each command. They run the same workflows as the command line."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Unpack

lazy import polars as pl

from fcaudit.api.arguments import expand_home_directory
from fcaudit.api.errors import name_keywords_in_errors
from fcaudit.api.execution import Call, copy_fields, resolve_options
from fcaudit.api.results import Inspection, Report, Trend
from fcaudit.api.signatures import declare_keywords
from fcaudit.report import results
from fcaudit.settings.options import FilePath, OneOrMoreStrings, TableInput
from fcaudit.settings.parsers import coerce_to_tuple, parse_unique_strings
from fcaudit.settings.settings import Settings
lazy from fcaudit.api import keywords
lazy from fcaudit.workflow.inspection import run_inspection
lazy from fcaudit.workflow.trend import run_trend


@declare_keywords("score")
def score(data: TableInput, **options: Unpack[keywords.ScoreKeywords]) -> Report:
    """Audit the forecasts in `data` and return the report.

    `data` is a path, a list of paths, or a Polars, pandas or Arrow table. `options` are the
    options of `fcaudit score`. Raises `InputError` for invalid data or options.
    """
    return _run_command("score", data, options)


@declare_keywords("gate")
def gate(data: TableInput, **options: Unpack[keywords.GateKeywords]) -> Report:
    """Audit the forecasts in `data` and evaluate the checks in `options`.

    A failed check raises nothing. The report is then false, and its `checks` say why.
    """
    return _run_command("gate", data, options)


@declare_keywords("screen")
def screen(data: TableInput, **options: Unpack[keywords.ScreenKeywords]) -> Report:
    """Flag the series whose newest forecast in `data` looks wrong, in the section `alerts`.

    `options` are the options of `fcaudit screen`. With checks, read `passed` in the report.
    """
    return _run_command("screen", data, options)


@declare_keywords("review")
def review(data: TableInput, **options: Unpack[keywords.ReviewKeywords]) -> Report:
    """Return the monthly review of `data`. `options` are the options of `fcaudit review`.

    The report's `sections` include `scorecard`, `change` and `exceptions`.
    """
    return _run_command("review", data, options)


@declare_keywords("explain")
def explain(data: TableInput, **options: Unpack[keywords.ExplainKeywords]) -> Report:
    """Return a report that decomposes the change in the WAPE of `data` between two periods.

    `options` are the options of `fcaudit explain`; `from_` and `to` select the periods.
    """
    return _run_command("explain", data, options)


@declare_keywords("improve")
def improve(data: TableInput, **options: Unpack[keywords.ImproveKeywords]) -> Report:
    """Replay remedies on the forecasts in `data`, and return their gains in the section `remedies`.

    `options` are the options of `fcaudit improve`.
    """
    return _run_command("improve", data, options)


@declare_keywords("simulate")
def simulate(data: TableInput, **options: Unpack[keywords.SimulateKeywords]) -> Report:
    """Replay the orders that each model in `data` would have caused, in the section `simulation`.

    `options` are the options of `fcaudit simulate`.
    """
    return _run_command("simulate", data, options)


@declare_keywords("incentive")
def incentive(data: TableInput, **options: Unpack[keywords.IncentiveKeywords]) -> Report:
    """Audit `data` and find the multiplier of each model's forecasts that minimises each metric.

    `options` are the options of `fcaudit incentive`. The report has the results in `incentives`.
    """
    return _run_command("incentive", data, options)


@declare_keywords("inspect")
def inspect(data: TableInput, **options: Unpack[keywords.ScoreKeywords]) -> Inspection:
    """Return the layout and column roles that `data` has under `options`, without scoring it."""
    with name_keywords_in_errors():
        sources = coerce_to_tuple(expand_home_directory(data))
        result = run_inspection(sources, resolve_options("inspect", options))
    return copy_fields(result, Inspection)


@declare_keywords("score")
def points(data: TableInput, **options: Unpack[keywords.ScoreKeywords]) -> pl.LazyFrame:
    """Return the points that `score` would score, with a row for each grain, point and model."""
    with name_keywords_in_errors():
        return Call.from_keywords("score", data, options).collect_points()[1].lazy()


def trend(
    reports: FilePath | Report | Iterable[FilePath | Report],
    *,
    fail_on: OneOrMoreStrings = (),
    accept: Sequence[Mapping[str, Any]] = (),
) -> Trend:
    """Return the trend across `reports`, which are reports, JSON files or directories of them.

    `fail_on` lists the finding codes that make the result's `passed` false, unless an entry of
    `accept` accepts them.
    """
    if isinstance(reports, Iterable) and not isinstance(reports, str):
        reports = list(reports)
    sources = [
        copy_fields(item, results.Report) if isinstance(item, Report) else item
        for item in coerce_to_tuple(expand_home_directory(reports))
    ]
    with name_keywords_in_errors():
        result = run_trend(sources, parse_unique_strings(fail_on), Settings(accept=accept).accept)
    return copy_fields(result, Trend)


def _run_command(command: str, data: TableInput, options: Mapping[str, Any]) -> Report:
    with name_keywords_in_errors():
        return Report.from_call(Call.from_keywords(command, data, options))
