"""Registration of a user's metric."""

import re
from collections.abc import Callable
from functools import wraps
from typing import get_args

import polars as pl

from fcaudit.base.errors import InputError, format_choices_hint
from fcaudit.report.results import MetricOptimum
from fcaudit.report.sections import Unit
from fcaudit.rules.checks import GATE_METRICS
from fcaudit.scoring.expressions import MetricContext, MetricExpression
from fcaudit.scoring.metrics import registry
from fcaudit.scoring.metrics.quantiles import LEVEL_METRIC_FACTORIES, WIDTH_METRIC_FACTORIES
from fcaudit.scoring.metrics.registry import CATALOGUE, ExpressionBuilder

RESERVED_IDS = frozenset(
    [*CATALOGUE, *GATE_METRICS, *LEVEL_METRIC_FACTORIES, *WIDTH_METRIC_FACTORIES, "all"]
)
OPTIMA = ("lowest", "highest", "nearest zero", "none")


def metric(
    label: str, unit: Unit = "units", *, best: MetricOptimum = "lowest"
) -> Callable[[ExpressionBuilder], ExpressionBuilder]:
    """Return a decorator that registers a metric, which tables show as `label`, in `unit`.

    The function's name is the id for `metric`, `rank_by` and checks, and its docstring is the
    formula. It takes a context `t`, and returns `t.mean(term)` or `t.share(term)`, where the term
    is a Polars expression of `t.actual`, `t.forecast` and `t.error`.
    """
    if not isinstance(label, str):
        raise InputError("metric() needs a label.", 'Write @fcaudit.metric("Label", "percent").')
    for name, value, choices in (("unit", unit, get_args(Unit)), ("best", best, OPTIMA)):
        if value not in choices:
            hint = format_choices_hint(str(value), choices, "choices")
            raise InputError(f"`{name}` cannot be {value!r}.", hint)

    def register_metric(function: ExpressionBuilder) -> ExpressionBuilder:
        name = function.__name__
        if name in RESERVED_IDS or not re.fullmatch("[a-z][a-z_]*", name):
            raise InputError(
                f"A metric cannot be named '{name}'.",
                "Give the function a name of small letters and underscores that no built-in "
                "metric has.",
            )
        function.__doc__ = function.__doc__ or label
        registry.metric(label, unit, best=best)(_add_validation(function))
        return function

    return register_metric


def _add_validation(function: ExpressionBuilder) -> ExpressionBuilder:
    """Return `function`, raising InputError unless its result aggregates terms of one point."""

    @wraps(function)
    def build_expression(context: MetricContext) -> MetricExpression:
        terms = context.registry.point_level.terms
        previous_term_count = len(terms)
        result = function(context)
        if not isinstance(result, MetricExpression):
            raise InputError(
                f"The metric '{function.__name__}' returns {type(result).__name__}.",
                "Return t.mean(term) or t.share(term), as in t.mean(t.error.abs()).",
            )
        # Points are summed in partitions, in any order, so other points are not available.
        for term in list(terms.values())[previous_term_count:]:
            if not _is_elementwise(term, context):
                raise InputError(
                    f"The metric '{function.__name__}' has a term that depends on other points, "
                    "as shift(), max() and filter() do.",
                    "Compute each term from one point, or use the table from fcaudit.points().",
                )
        return result

    return build_expression


def _is_elementwise(term: pl.Expr, context: MetricContext) -> bool:
    masks = {
        mask.meta.output_name() for mask in (context.registry.is_zero, context.is_small_actual)
    }
    meta = term.meta
    schema = {name: pl.Boolean() if name in masks else pl.Float64() for name in meta.root_names()}
    return meta.is_row_separable(schema=schema) and meta.is_length_preserving(schema=schema)
