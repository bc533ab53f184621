"""The inputs of a simulation, read from the scored rows and checked for gaps."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from fcaudit.analyses.simulation.demand import DemandSource
from fcaudit.analyses.simulation.inventory import Inventory
from fcaudit.analyses.simulation.order_origins import merge_origins_by_order_period
from fcaudit.analyses.simulation.safety_stock import size_safety_stock
from fcaudit.analyses.simulation.schedule import Origins, build_schedule
from fcaudit.base.errors import InputError
from fcaudit.base.formatting import format_count
from fcaudit.data.columns import ACTUAL, OPENING_STOCK, ORIGIN, OVER_COST, UNDER_COST, WEIGHT
from fcaudit.scoring.arrays import Floats, Integers, Mask, validate_cell_count
from fcaudit.scoring.lead_time_periods import resolve_lead_times
from fcaudit.scoring.points import GRAIN_PERIOD
from fcaudit.scoring.snapshots import SERIES, Snapshots

PERIOD, LAG, ORIGIN_RANK = "period offset", "lag in periods", "origin rank"
# The column of each per-unit value, by its name in a message.
UNIT_COLUMNS = {"a weight": WEIGHT, "a shortage cost": UNDER_COST, "a holding cost": OVER_COST}


@dataclass(frozen=True)
class Scenario:
    """The `inventory` of `snapshots`, and each model's order-up-to `levels` by origin and series.

    `weights` and the costs have a value for each series.
    """

    snapshots: Snapshots
    inventory: Inventory
    levels: dict[str, Floats]
    first_period: int  # The index of the inventory's period 0 in the timeline.
    weights: Floats
    costs: tuple[Floats, Floats] | None  # Of a unit short, and of a unit held for a period.
    omitted_demand: Floats  # Of each point that has an actual, but that a gap leaves unscored.
    unusable_counts: dict[str, int]  # By what they lack, the number of series not simulated.

    @property
    def period_count(self) -> int:
        """The number of periods in which any series is scored."""
        return int(self.inventory.schedule.is_scored.any(axis=1).sum())


def build_scenario(snapshots: Snapshots, is_scored: pl.Expr | None) -> Scenario:
    """Return the scenario of `snapshots`, with the actuals of the rows for which `is_scored`.

    Raises InputError if no period can be simulated.
    """
    snapshots = replace(snapshots, rows=merge_origins_by_order_period(snapshots.rows))
    settings, series_count = snapshots.settings, snapshots.series_count
    points, origins, first_period = _collect_points(snapshots, is_scored)
    period_count, furthest_lag = (int(points[name].to_numpy().max()) for name in (PERIOD, LAG))
    validate_cell_count((period_count + 1) * series_count)
    source = DemandSource(snapshots, is_scored, first_period, period_count + 1)
    if snapshots.grain.is_row_level:
        actuals = np.full((period_count + 1, series_count), np.nan)
        known = points.select(PERIOD, SERIES, ACTUAL).drop_nulls()
        actuals[known[PERIOD].to_numpy(), known[SERIES].to_numpy()] = known[ACTUAL].to_numpy()
    else:
        actuals = source.collect_group_actuals()

    values = _get_series_values(snapshots, points)
    lead_times = np.nan_to_num(values["a lead time"], nan=1).astype(np.int64)
    covers = lead_times + origins.intervals[:, None] - 1
    if settings.cover:
        covers = np.full_like(covers, settings.cover)
    lacks = {name: np.isnan(column) for name, column in values.items()}
    _validate_cover(covers[:, ~lacks["a lead time"]], furthest_lag)
    lacks["forecasts as far as their cover"] = covers.min(axis=0) > furthest_lag
    forecasts, is_whole = _sum_forecasts(snapshots, points, covers)
    is_usable = ~np.any(list(lacks.values()), axis=0)
    schedule = build_schedule(origins, lead_times, covers, is_whole & is_usable, actuals)
    if not schedule.is_scored.any():
        lacking = " or ".join(name for name, is_lacking in lacks.items() if is_lacking.any())
        raise InputError(
            f"No period can be simulated: series lack {lacking or 'forecasts or actuals'}.",
            "An order needs a forecast for each lag from 1 to --cover, and an actual for each "
            "period until it arrives. If an absent row means zero, give --missing-actual zero or "
            "--missing-forecast zero.",
        )
    _validate_first_origin(snapshots, schedule.is_ordering[0])
    if not snapshots.grain.is_row_level:
        for name, column in UNIT_COLUMNS.items():
            if snapshots.rows.has_column(column):
                values[name] = source.compute_weighted_means(
                    column, schedule.is_scored, values[name]
                )
    in_transit = [
        _get_opening_values(points, name, series_count) for name in settings.transit_columns
    ]
    inventory = Inventory(
        origins=origins,
        schedule=schedule,
        demand=np.fmax(actuals, 0),
        is_known=~np.isnan(actuals),
        lead_times=lead_times,
        opening_stock=np.nan_to_num(values["opening stock"]) if settings.opening_stock else None,
        in_transit=np.fmax(np.reshape(in_transit, (-1, series_count)), 0),
        has_backorders=settings.backorders,
    )
    if level := settings.service_level:
        for sums in forecasts.values():
            sums += size_safety_stock(inventory, sums, covers, level)
    periods = np.arange(len(actuals))[:, None]
    last_periods = origins.periods[-1] + np.maximum(covers[-1], lead_times)
    is_due = ((periods >= lead_times) & (periods <= last_periods)) | ~is_usable
    recorded = source.fill_unscored_actuals(actuals)
    is_omitted = is_due & ~schedule.is_scored & ~np.isnan(recorded)
    costs = [np.nan_to_num(values[name]) for name in values if name.endswith("cost")]
    return Scenario(
        snapshots=snapshots,
        inventory=inventory,
        levels=forecasts,
        first_period=first_period,
        weights=np.nan_to_num(values["a weight"]),
        costs=(costs[0], costs[1]) if costs else None,
        omitted_demand=np.maximum(recorded[is_omitted], 0),
        unusable_counts={name: int(mask.sum()) for name, mask in lacks.items() if mask.any()},
    )


def _collect_points(
    snapshots: Snapshots, is_scored: pl.Expr | None
) -> tuple[pl.DataFrame, Origins, int]:
    """Return the forecasts with PERIOD, LAG and ORIGIN_RANK, their origins, and the first's period.

    The origins of `snapshots` must be those of `merge_origins_by_order_period`.
    """
    rows, settings = snapshots.rows, snapshots.settings
    if settings.lead_time is None:
        raise InputError(
            "A simulation needs --lead-time.",
            "Give the periods from an order to its first sale, such as 2, 14d or a column.",
        )
    if rows.origins is None:
        raise InputError(
            f"An order is placed at a forecast's origin, and {rows.name} has no origins.",
            "Name their column with --origin. If each row was forecast one period ahead, give "
            "--lag 1.",
        )
    if not snapshots.grain.period.is_native:
        raise InputError(
            f"Orders are simulated in the table's own periods, and not at {snapshots.grain.name}.",
            "Leave the period out of --grain.",
        )
    stock_columns = filter(rows.has_column, [OPENING_STOCK, *settings.transit_columns])
    values = {name: pl.col(name) for name in [*snapshots.models.values(), *stock_columns]}
    for name in settings.transit_columns:  # A blank must not nullify the sum of its group.
        values[name] = pl.col(name).fill_null(0.0)
    values[ACTUAL] = pl.when(True if is_scored is None else is_scored).then(ACTUAL)
    has_origin = pl.col(ORIGIN) < len(snapshots.cutoffs)
    points = snapshots.build_points(values, has_origin).collect()
    if settings.conditions:
        points = _drop_truncated_origins(points, snapshots.cutoffs)
    used_origins = np.flatnonzero(np.bincount(points[ORIGIN].to_numpy()))
    cutoffs = np.sort(snapshots.cutoffs[used_origins]).astype(np.int64)
    ranks = np.searchsorted(cutoffs, snapshots.cutoffs)
    origin_codes = points[ORIGIN].to_numpy()
    points = points.with_columns(
        pl.Series(ORIGIN_RANK, ranks[origin_codes]),
        (pl.col(GRAIN_PERIOD) - pl.Series(snapshots.cutoffs[origin_codes])).alias(LAG),
    ).filter(pl.col(LAG) >= 1)
    if points.is_empty():
        raise InputError(
            f"{rows.name} has no forecast for a period after its origin.", "Check --origin."
        )
    first_period = int(cutoffs[0])
    points = points.with_columns((pl.col(GRAIN_PERIOD) - first_period).alias(PERIOD))
    origins = Origins.from_periods(cutoffs - first_period)
    return points, origins, first_period


def _drop_truncated_origins(points: pl.DataFrame, cutoffs: Integers) -> pl.DataFrame:
    """Return `points` from the first origin that has lag 1, which a filter on periods removes.

    `cutoffs` has the last known period of each origin. Raises InputError if no origin has lag 1.
    """
    point_cutoffs = cutoffs[points[ORIGIN].to_numpy()]
    is_first_lag = points[GRAIN_PERIOD].to_numpy() == point_cutoffs + 1
    if not is_first_lag.any():
        raise InputError(
            "An order needs the forecasts from lag 1, and no row that --where keeps has that lag.",
            "Remove any condition on the lag: --lead-time and --cover select the lags.",
        )
    return points.filter(point_cutoffs >= point_cutoffs[is_first_lag].min())


def _validate_first_origin(snapshots: Snapshots, is_ordering: Mask) -> None:
    """Raise InputError if opening values are given, and no series `is_ordering` at their origin."""
    settings = snapshots.settings
    if is_ordering.any() or not (settings.opening_stock or settings.transit_columns):
        return
    option = "--opening-stock" if settings.opening_stock else "--in-transit"
    hint = "Complete its forecasts, or start at a later origin with --where."
    if settings.benchmark and not settings.history:
        hint = "A benchmark needs earlier actuals: give them with --history, or omit --benchmark."
    raise InputError(
        f"{option} applies at the first origin, where no series has every model's forecasts.", hint
    )


def _get_series_values(snapshots: Snapshots, points: pl.DataFrame) -> dict[str, Floats]:
    """Return the values that each series needs, by their name in a message. NaN is missing."""
    settings, series_count = snapshots.settings, snapshots.series_count
    lead_times = resolve_lead_times(snapshots.rows, settings)
    codes = pl.zeros(series_count, pl.UInt32, eager=True)
    if lead_times.key:
        codes = snapshots.get_codes(lead_times.key, "--lead-time")
    values = {
        "a lead time": lead_times.periods.cast(pl.Float64).gather(codes).to_numpy(),
        "a weight": snapshots.weights,
    }
    costs = {"a shortage cost": settings.under_cost, "a holding cost": settings.over_cost}
    for name, cost in costs.items():
        if isinstance(cost, str):
            values[name] = snapshots.compute_series_means(UNIT_COLUMNS[name])
        elif cost is not None:
            values[name] = np.full(series_count, cost)
    if settings.opening_stock:
        stock = _get_opening_values(points, OPENING_STOCK, series_count)
        values["opening stock"] = stock if settings.backorders else np.maximum(stock, 0)
    return values


def _get_opening_values(points: pl.DataFrame, column: str, series_count: int) -> Floats:
    """Return each series' `column` at the first origin, or zero if the series starts later."""
    first = points.filter(pl.col(ORIGIN_RANK) == 0, pl.col(LAG) == 1)
    values = np.zeros(series_count)
    values[first[SERIES].to_numpy()] = first[column].to_numpy()
    return values


def _validate_cover(covers: Integers, furthest_lag: int) -> None:
    if covers.size and covers.min() > furthest_lag:
        raise InputError(
            f"An order covers {format_count(int(covers.min()), 'period')}, and the furthest lag "
            f"of the forecasts is {furthest_lag}.",
            "Give forecasts that reach further, or a smaller --cover or --lead-time.",
        )


def _sum_forecasts(
    snapshots: Snapshots, points: pl.DataFrame, covers: Integers
) -> tuple[dict[str, Floats], Mask]:
    """Return each model's forecasts summed over `covers`, and where no model has a gap in them."""
    cells = (points[ORIGIN_RANK] * covers.shape[1] + points[SERIES]).to_numpy()
    is_summed = points[LAG].to_numpy() <= covers.ravel()[cells]
    is_whole = np.bincount(cells, is_summed, covers.size).reshape(covers.shape) == covers
    sums = {}
    for model, column in snapshots.models.items():
        forecasts = np.where(is_summed, points[column].to_numpy(), 0)
        model_sums = np.bincount(cells, forecasts, covers.size).reshape(covers.shape)
        is_whole &= ~np.isnan(model_sums)
        sums[model] = np.fmax(model_sums, 0)
    return sums, is_whole
