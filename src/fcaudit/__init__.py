"""Audit forecasts: the number, where it comes from, what was left out, and whether to trust it."""

from fcaudit.base.version import __version__ as __version__

# These imports are lazy so that the command line does not load the Python API at startup.
lazy from fcaudit.api.commands import (
    explain,
    gate,
    improve,
    incentive,
    inspect,
    points,
    review,
    score,
    screen,
    simulate,
    trend,
)
lazy from fcaudit.api.metrics import metric
lazy from fcaudit.api.results import Inspection, Report, Trend, load
lazy from fcaudit.base.errors import InputError

__all__ = [
    "InputError",
    "Inspection",
    "Report",
    "Trend",
    "explain",
    "gate",
    "improve",
    "incentive",
    "inspect",
    "load",
    "metric",
    "points",
    "review",
    "score",
    "screen",
    "simulate",
    "trend",
]
