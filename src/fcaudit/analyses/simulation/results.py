"""The sections, the verdict and the findings of `simulate`."""

from collections.abc import Iterator

import numpy as np

from fcaudit.analyses.simulation.inventory import Policy
from fcaudit.analyses.simulation.scenario import Scenario
from fcaudit.analyses.simulation.tradeoff import Curve, estimate_saving_margin, sum_by_slice
from fcaudit.base import formatting
from fcaudit.base.statistics import replace_non_finite
from fcaudit.report.results import Finding, Severity, compare_floats
from fcaudit.report.sections import Heading, Record, Section, SectionInfo, Unit
from fcaudit.scoring.arrays import divide
from fcaudit.scoring.lead_time_periods import resolve_lead_times
from fcaudit.scoring.snapshots import Slices

MAX_OMITTED_PERCENT = 1.0  # Of demand. Above this, the finding is a warning and a gate fails.
KEY_HEADINGS = {"model": Heading("Model"), "slice": Heading("Slice")}


def build_simulation_section(scenario: Scenario, partitions: list[Slices]) -> Section:
    """Return the result of each model's own order-up-to levels, in each slice of `partitions`."""
    inventory, weights = scenario.inventory, scenario.weights
    under_cost, over_cost = scenario.costs or (np.nan, np.nan)
    demand = inventory.scored_demand.sum(axis=0)
    figures_by_model = {}
    for model, levels in scenario.levels.items():
        (shortage,), (stock,) = inventory.sum_by_series(Policy(levels, np.ones((1, len(weights)))))
        figures_by_model[model] = np.array(
            [
                *(values * weights for values in (demand, shortage, stock / scenario.period_count)),
                stock * over_cost,
                shortage * under_cost,
            ]
        )
    records = []
    for slices in partitions:
        sums = {model: sum_by_slice(item, slices) for model, item in figures_by_model.items()}
        is_simulated = np.bincount(slices.codes, inventory.schedule.is_scored.any(axis=0)) > 0
        for code, key in enumerate(slices.keys):
            for model, model_sums in sums.items():
                figures = model_sums[:, code] if is_simulated[code] else np.full(5, np.nan)
                records.append({"model": model, "slice": key, **_build_figures(*figures.tolist())})
    unit = _get_stock_unit(scenario)
    headings = KEY_HEADINGS | {
        "demand": Heading("Demand", unit),
        "shortage": Heading("Short", unit),
        "fill_rate": Heading("Fill rate", "percent"),
        "average_stock": Heading("Stock", unit),
        "holding_cost": Heading("Holding", "money"),
        "shortage_cost": Heading("Shortage", "money"),
        "total_cost": Heading("Cost", "money"),
    }
    return Section("simulation", records, SectionInfo("Ordering to each forecast", headings))


def _build_figures(
    demand: float, shortage: float, stock: float, holding_cost: float, shortage_cost: float
) -> Record:
    figures = {
        "demand": demand,
        "shortage": shortage,
        "fill_rate": 100 * (1 - shortage / demand) if demand else np.nan,
        "average_stock": stock,
        "holding_cost": holding_cost,
        "shortage_cost": shortage_cost,
        "total_cost": holding_cost + shortage_cost,
    }
    return {name: replace_non_finite(value) for name, value in figures.items()}


def _get_stock_unit(scenario: Scenario) -> Unit:
    return "money" if scenario.snapshots.settings.weight else "units"


def build_curve_sections(
    scenario: Scenario, curves: dict[str, list[Curve]], partitions: list[Slices]
) -> list[Section]:
    """Return `stock_at_fill_rate` and `tradeoff`. `curves` has one for each slice, by model."""
    fill_rate = scenario.snapshots.settings.fill_rate
    targets: list[Record] = []
    points: list[Record] = []
    for index, key in enumerate(key for slices in partitions for key in slices.keys):
        for model, model_curves in curves.items():
            curve, labels = model_curves[index], {"model": model, "slice": key}
            multiplier, stock = (
                replace_non_finite(curve.interpolate_value(fill_rate, values))
                for values in (curve.multipliers, curve.average_stocks)
            )
            targets.append(
                labels | {"multiplier": multiplier, "fill_rate": fill_rate, "average_stock": stock}
            )
            points += [
                labels | {"multiplier": multiplier, "fill_rate": rate, "average_stock": stock}
                for multiplier, rate, stock in np.transpose(curve).tolist()
                if not np.isnan(rate)
            ]
    headings = KEY_HEADINGS | {
        "multiplier": Heading("Multiplier", "ratio"),
        "fill_rate": Heading("Fill rate", "percent"),
        "average_stock": Heading("Stock", _get_stock_unit(scenario)),
    }
    return [
        Section("stock_at_fill_rate", targets, SectionInfo("At an equal fill rate", headings)),
        Section("tradeoff", points, SectionInfo("Stock against fill rate", headings)),
    ]


def rank_by_stock(curves: dict[str, Curve], fill_rate: float) -> dict[str, float]:
    """Return the stock of each model in `curves` that reaches `fill_rate`, lowest first."""
    stocks = {
        model: curve.interpolate_value(fill_rate, curve.average_stocks)
        for model, curve in curves.items()
    }
    reached = [model for model, stock in stocks.items() if not np.isnan(stock)]
    return {model: stocks[model] for model in sorted(reached, key=stocks.__getitem__)}


def iter_verdict(scenario: Scenario, curves: dict[str, Curve]) -> Iterator[str]:
    """Yield the sentences that compare the models by their overall `curves`."""
    settings = scenario.snapshots.settings
    stocks = rank_by_stock(curves, settings.fill_rate)
    target = f"a {settings.fill_rate:g}% fill rate"
    # The first multiplier is zero, at which every model has the same result.
    if all(curve.fill_rates[0] >= settings.fill_rate for curve in curves.values()):
        yield (
            f"The opening stock and the stock in transit reach {target} whatever the forecast. "
            "Simulate more periods, or omit --opening-stock and --in-transit."
        )
    elif len(stocks) == 1:
        ((model, stock),) = stocks.items()
        amount = _format_stock(stock, scenario)
        yield f"{model} reaches {target} with an average stock {amount}."
    elif stocks:
        yield from _iter_comparison(scenario, curves, stocks, target)
    for model, curve in curves.items():
        if model in stocks:
            continue
        highest = replace_non_finite(float(curve.fill_rates.max()))
        if highest is None:
            yield f"{model} has no fill rate, because the simulated periods have no demand."
        else:
            advice = "" if settings.service_level else ", or add safety stock with --service-level"
            yield (
                f"{model} does not reach {target}: {curve.multipliers[-1]:g} times its forecast "
                f"fills {formatting.format_percent(highest)}. Give a lower --fill-rate{advice}."
            )


def _format_stock(stock: float, scenario: Scenario) -> str:
    number = formatting.format_number(stock)
    return f"worth {number}" if scenario.snapshots.settings.weight else f"of {number} units"


def _iter_comparison(
    scenario: Scenario, curves: dict[str, Curve], stocks: dict[str, float], target: str
) -> Iterator[str]:
    (best, best_stock), (second, second_stock), *_ = stocks.items()
    if compare_floats(best_stock, second_stock) == 0:
        yield f"{best} and {second} reach {target} with the same stock."
        return
    saving = 100 * (1 - best_stock / second_stock)
    yield (
        f"{best} reaches {target} with {formatting.format_share(saving)} less stock than {second}, "
        f"a saving {_format_stock(second_stock - best_stock, scenario)}."
    )
    pair = {model: curves[model] for model in (best, second)}
    fill_rate = scenario.snapshots.settings.fill_rate
    margin = estimate_saving_margin(scenario, pair, fill_rate, len(stocks) - 1)
    if margin is None:
        yield "There is too little data to tell that from chance."
        return
    low, high = saving - 100 * margin, min(saving + 100 * margin, 100)
    conclusion = "That is more than chance" if low > 0 else "That could be chance"
    yield f"{conclusion}: the 95% interval is {low:z.1f}% to {high:z.1f}%."


def iter_flip_findings(
    stocks: dict[str, float], wapes: dict[str, float], scenario: Scenario
) -> Iterator[Finding]:
    """Yield `stock-flip` if the winner by `wapes` is not the winner by `stocks`."""
    if not stocks or not wapes:
        return
    winner, lowest_wape = next(iter(stocks)), min(wapes.values())
    leaders = [model for model, wape in wapes.items() if compare_floats(wape, lowest_wape) == 0]
    if all(compare_floats(stocks.get(model, np.inf), stocks[winner]) > 0 for model in leaders):
        message = (
            f"{leaders[0]} has the lowest WAPE, but {winner} needs the least stock for a "
            f"{scenario.snapshots.settings.fill_rate:g}% fill rate. If the forecast drives "
            "orders, choose by stock."
        )
        evidence = {"average_stock": stocks, "wape": wapes}
        grain = scenario.snapshots.grain.name
        yield Finding("stock-flip", "warning", grain, [winner, leaders[0]], message, evidence)


def iter_gap_findings(scenario: Scenario) -> Iterator[Finding]:
    """Yield `not-simulated`, with the counts of what the gaps in the data left out."""
    inventory, settings = scenario.inventory, scenario.snapshots.settings
    omitted_count = len(scenario.omitted_demand)
    missing_origin_count = int(inventory.origins.missing_counts.sum())
    restart_count = inventory.schedule.count_restarts(inventory.origins)
    if not (omitted_count or missing_origin_count or restart_count or scenario.unusable_counts):
        return
    demand = np.array([scenario.omitted_demand.sum(), inventory.scored_demand.sum()])
    percent = 100 * float(divide(demand[:1], demand.sum(keepdims=True), 0)[0])
    causes = [
        f"{count:,} series without {name}" for name, count in scenario.unusable_counts.items()
    ]
    if missing_origin_count:
        causes.append(formatting.format_count(missing_origin_count, "missing origin"))
    if restart_count:
        causes.append(f"{formatting.format_count(restart_count, 'restart')} after a gap")
    summary = "The simulation has gaps"
    if omitted_count:
        summary = (
            f"{formatting.format_count(omitted_count, 'point')} with "
            f"{formatting.format_share(percent)} of demand could not be simulated"
        )
    message = (
        f"{summary}: {', '.join(causes) or 'forecasts or actuals are missing'}. "
        "If an absent row means zero, give --missing-actual zero or --missing-forecast zero."
    )
    if settings.benchmark and not settings.history:
        message += " A benchmark needs earlier actuals, which --history can supply."
    evidence = {
        "points": omitted_count,
        "demand_share": percent,
        "missing_origins": missing_origin_count,
        "restarts": restart_count,
        "series_without": scenario.unusable_counts,
    }
    severity: Severity = "warning" if percent > MAX_OMITTED_PERCENT else "info"
    yield Finding("not-simulated", severity, scenario.snapshots.grain.name, [], message, evidence)


def iter_conventions(scenario: Scenario) -> Iterator[str]:
    """Yield the assumptions of `scenario`."""
    snapshots, settings = scenario.snapshots, scenario.snapshots.settings
    span = "until the next order arrives"
    if settings.cover:
        span = f"for {formatting.format_count(settings.cover, 'period')}"
    safety = ""
    if settings.service_level:
        safety = f", plus safety stock for a {settings.service_level:g}% fill rate"
    yield (
        f"Each order raises the stock and open orders to the forecast {span}{safety}. Unmet "
        f"demand is {'backordered' if settings.backorders else 'lost'}, and a negative actual is "
        "no demand. Stock is the average at the end of a period."
    )
    if conversion := resolve_lead_times(snapshots.rows, settings).conversion:
        yield conversion
