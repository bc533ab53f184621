"""The metric registry, and the decorator that adds a metric to it."""

from collections.abc import Callable
from typing import Any

from fcaudit.report.sections import Unit
from fcaudit.scoring.expressions import MetricContext, MetricExpression
from fcaudit.scoring.metrics.metric import Metric

CATALOGUE: dict[str, Metric] = {}
ExpressionBuilder = Callable[[MetricContext], MetricExpression]


def metric(
    label: str, unit: Unit = "units", **attributes: Any
) -> Callable[[ExpressionBuilder], ExpressionBuilder]:
    """Return a decorator that adds a Metric with `label`, `unit` and `attributes` to CATALOGUE.

    The decorated function's name is the metric's id, and its docstring is the published formula.
    """

    def register_metric(function: ExpressionBuilder) -> ExpressionBuilder:
        CATALOGUE[function.__name__] = Metric(
            id=function.__name__,
            label=label,
            formula=" ".join(str(function.__doc__).split()),
            build_expression=function,
            unit=unit,
            **attributes,
        )
        return function

    return register_metric
