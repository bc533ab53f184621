"""The order-up-to policy, replayed for many series and many variants of the policy at once."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fcaudit.analyses.simulation.schedule import Origins, Schedule
from fcaudit.scoring.arrays import Floats, Integers, Mask

# The variants times the series of one batch. Arrays of this size stay in the processor's cache.
BATCH_CELL_COUNT = 16_384
# Summed forecasts carry rounding error, which must not decide how a half is rounded.
HALF = 0.5 + 1e-9


class Policy(NamedTuple):
    """Order-up-to levels of `base` + `factors` * `step`, with a column for each series.

    `base` and `step` have a row for each origin, and `factors` has one for each variant.
    """

    step: Floats
    factors: Floats
    base: Floats | None = None


class PeriodState(NamedTuple):
    """The result of `period` for the batch `series`, with a row for each variant."""

    period: int
    series: Integers
    shortage: Floats  # The demand of this period that was not served in it.
    stock: Floats  # At the end of the period.
    orders: Floats | None  # Placed at the end of the period, if that is an origin.


class Totals(NamedTuple):
    """The `shortage` and the closing `stock`, with a column for each series."""

    shortage: Floats
    stock: Floats


@dataclass(frozen=True)
class Inventory:
    """What all models share in a replay. Each array has a column for each series."""

    origins: Origins
    schedule: Schedule
    demand: Floats  # By period. It is zero where it is unknown, and those periods are not scored.
    is_known: Mask  # By period: whether the demand is.
    lead_times: Integers
    opening_stock: Floats | None  # At the first origin.
    in_transit: Floats  # By period after the first origin.
    has_backorders: bool

    @cached_property
    def has_whole_units(self) -> bool:
        return bool(np.all(self.demand == np.rint(self.demand)))

    @cached_property
    def scored_demand(self) -> Floats:
        return self.demand * self.schedule.is_scored

    def iter_periods(self, policy: Policy) -> Iterator[PeriodState]:
        """Yield each period of each batch of series under `policy`, whether scored or not."""
        batch_size = max(BATCH_CELL_COUNT // len(policy.factors), 1)
        is_simulated = self.schedule.is_scored.any(axis=0)
        for lead_time in np.unique(self.lead_times[is_simulated]).tolist():
            series = np.flatnonzero(is_simulated & (self.lead_times == lead_time))
            for start in range(0, len(series), batch_size):
                yield from self._replay_batch(policy, series[start : start + batch_size], lead_time)

    def _replay_batch(
        self, policy: Policy, series: Integers, lead_time: int
    ) -> Iterator[PeriodState]:
        origin_by_period = {int(period): index for index, period in enumerate(self.origins.periods)}
        factors = policy.factors.take(series, axis=1)
        # Backorders make the net stock negative. The position adds the open orders to it.
        net_stock, position = np.zeros((2, *factors.shape))
        arrivals: dict[int, Floats] = {}
        for period, demand in enumerate(self.demand.take(series, axis=1)):
            if period in arrivals:
                net_stock += arrivals.pop(period)
            served = np.clip(net_stock, 0, demand)
            taken = demand if self.has_backorders else served
            net_stock -= taken
            position -= taken
            stock, orders = np.maximum(net_stock, 0), None
            if (origin := origin_by_period.get(period)) is not None:
                level = factors * policy.step[origin, series]
                if policy.base is not None:
                    level += policy.base[origin, series]
                if (is_starting := self.schedule.is_starting[origin, series]).any():
                    net_stock[:, is_starting] = position[:, is_starting] = level[:, is_starting]
                    for quantities in arrivals.values():
                        quantities[:, is_starting] = 0
                if origin == 0:
                    if self.opening_stock is not None:
                        net_stock[:] = position[:] = self.opening_stock[series]
                    for delay, quantities in enumerate(self.in_transit[:, series], 1):
                        arrivals[delay] = np.tile(quantities, (len(factors), 1))
                        position += quantities
                orders = np.maximum(level - position, 0)
                if self.has_whole_units:
                    orders = np.floor(orders + HALF)
                orders *= self.schedule.is_ordering[origin, series]
                position += orders
                arrivals[period + lead_time] = arrivals.get(period + lead_time, 0) + orders
            yield PeriodState(period, series, demand - served, stock, orders)

    def sum_by_series(self, policy: Policy) -> Totals:
        """Return the totals over the scored periods, with a row for each variant of `policy`."""
        totals = Totals(*np.zeros((2, *policy.factors.shape)))
        for state in self.iter_periods(policy):
            if state.period == 0:
                batch_totals = Totals(*np.zeros((2, *state.stock.shape)))
            is_scored = self.schedule.is_scored[state.period, state.series]
            mask = True if is_scored.all() else is_scored
            np.add(batch_totals.shortage, state.shortage, out=batch_totals.shortage, where=mask)
            np.add(batch_totals.stock, state.stock, out=batch_totals.stock, where=mask)
            if state.period == len(self.demand) - 1:
                totals.shortage[:, state.series], totals.stock[:, state.series] = batch_totals
        return totals

    def trace_periods(self, levels: Floats, multiplier: float) -> tuple[Totals, Floats]:
        """Return the totals and the orders under `levels` * `multiplier`, with a row by period.

        The totals are zero in a period that is not scored.
        """
        shortage, stock, orders = np.zeros((3, *self.demand.shape))
        factors = np.full((1, len(self.lead_times)), multiplier)
        for state in self.iter_periods(Policy(levels, factors)):
            cells = state.period, state.series
            shortage[cells], stock[cells] = state.shortage[0], state.stock[0]
            if state.orders is not None:
                orders[cells] = state.orders[0]
        is_scored = self.schedule.is_scored
        return Totals(shortage * is_scored, stock * is_scored), orders
