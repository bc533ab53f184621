"""The charts of `simulate`."""

import numpy as np

from fcaudit.analyses.simulation.scenario import Scenario
from fcaudit.analyses.simulation.tradeoff import Curve
from fcaudit.base import formatting
from fcaudit.report.chart_data import Plot

MAX_PLOTTED_PERIODS = 400


def build_tradeoff_plot(curves: dict[str, Curve], fill_rate: float) -> Plot:
    """Plot the stock that each model of `curves` needs, at fill rates around `fill_rate`."""
    rates = np.arange(max(min(round(fill_rate) - 10, 85), 40), 100).tolist()
    lines = {
        model: [curve.interpolate_value(rate, curve.average_stocks) for rate in rates]
        for model, curve in curves.items()
    }
    caption = "The average stock that each model needs for a fill rate. A lower line is better."
    labels = [f"{rate}%" for rate in rates]
    return Plot.from_arrays("Stock against fill rate", caption, labels, lines)


def build_series_plot(scenario: Scenario, model: str) -> Plot:
    """Plot the stock, orders and shortages of the series in which `model` falls shortest."""
    inventory = scenario.inventory
    totals, orders = inventory.trace_periods(scenario.levels[model], 1)
    is_scored = inventory.schedule.is_scored
    shortages = totals.shortage.sum(axis=0) * scenario.weights
    series = int(np.where(is_scored.any(axis=0), shortages, -np.inf).argmax())
    periods = np.flatnonzero(is_scored[:, series])
    periods = np.arange(periods[0], periods[-1] + 1)[-MAX_PLOTTED_PERIODS:]
    arrays = {
        "Actual": inventory.demand,
        "Closing stock": totals.stock,
        "Ordered": orders,
        "Short": totals.shortage,
    }
    lines = {
        name: np.where(is_scored[periods, series], values[periods, series], np.nan)
        for name, values in arrays.items()
    }
    (record,) = scenario.snapshots.describe_series(np.array([series]))
    name = formatting.format_series_with_description(record["series"], record["description"])
    return Plot.from_arrays(
        f"Stock and orders: {name or 'all'}",
        f"The series with the largest shortage when ordering to {model}, in units.",
        scenario.snapshots.format_periods(scenario.first_period + periods),
        lines,
    )
