"""Safety stock that reaches a fill rate, sized at each origin on what was known by then."""

import numpy as np

from fcaudit.analyses.simulation.inventory import Inventory, Policy
from fcaudit.scoring.arrays import Floats, Integers, divide

# The multiples of a series' typical error that are tried.
SAFETY_FACTORS = np.array([0, 0.25, 0.5, 0.75, 1, 1.33, 1.67, 2, 2.5, 3, 4, 5, 7, 10])
INITIAL_SAFETY_FACTOR = 2.0  # It applies until a period has been scored.
INITIAL_RELATIVE_ERROR = 0.25
MIN_ASSUMED_VARIANCE = 0.3
ASSUMED_ERROR_COUNT = 20
# Series share a factor if their first forecast per period lies between the same two of these.
VELOCITY_BOUNDS = (0.5, 2, 10)


def size_safety_stock(
    inventory: Inventory, forecasts: Floats, covers: Integers, fill_rate: float
) -> Floats:
    """Return the safety stock by origin and series, for the `forecasts` summed over `covers`.

    It is the series' typical error, times the factor that would have reached `fill_rate`, in
    percent, in the periods up to that origin. No distribution of the errors is assumed.
    """
    errors = _estimate_errors(inventory, forecasts, covers)
    series = np.arange(forecasts.shape[1])
    first_origins = inventory.schedule.is_ordering.argmax(axis=0)
    classes = np.digitize(
        forecasts[first_origins, series] / covers[first_origins, series], VELOCITY_BOUNDS
    )
    membership = np.eye(len(VELOCITY_BOUNDS) + 1)[classes]
    factors = np.broadcast_to(SAFETY_FACTORS[:, None], (len(SAFETY_FACTORS), len(series)))
    shortages = np.zeros((len(inventory.demand), len(SAFETY_FACTORS), membership.shape[1]))
    for state in inventory.iter_periods(Policy(errors, factors, forecasts)):
        is_scored = inventory.schedule.is_scored[state.period, state.series]
        shortages[state.period] += (state.shortage * is_scored) @ membership[state.series]
    known_shortages = shortages.cumsum(axis=0)[inventory.origins.periods]
    known_demand = (inventory.scored_demand @ membership).cumsum(axis=0)[inventory.origins.periods]
    chosen_factors = np.full(known_demand.shape, INITIAL_SAFETY_FACTOR)
    for origin, group in zip(*np.nonzero(known_demand), strict=True):
        rates = 100 * (1 - known_shortages[origin, :, group] / known_demand[origin, group])
        # A shortage that no factor prevents, such as one from the opening stock, raises none.
        rates, indices = np.unique(np.maximum.accumulate(rates), return_index=True)
        chosen_factors[origin, group] = np.interp(fill_rate, rates, SAFETY_FACTORS[indices])
    return errors * chosen_factors[:, classes]


def _estimate_errors(inventory: Inventory, forecasts: Floats, covers: Integers) -> Floats:
    """Return the root mean square of the errors of `forecasts` whose cover had ended, by origin.

    The mean includes assumed errors, because a short record of rare sales is mostly chance.
    """
    periods, series = inventory.origins.periods[:, None], np.arange(forecasts.shape[1])
    ends = np.minimum(periods + covers, len(inventory.demand) - 1)
    demand = inventory.demand.cumsum(axis=0)
    gap_counts = (~inventory.is_known).cumsum(axis=0)
    is_whole = inventory.schedule.is_ordering & (
        gap_counts[ends, series] == gap_counts[periods, series]
    )
    squares = np.square(demand[ends, series] - demand[periods, series] - forecasts)
    shape = len(periods) + 1, len(series)
    cells = np.searchsorted(periods[:, 0], periods + covers) * len(series) + series
    square_sums, counts = (
        np.bincount(cells[is_whole], weights, shape[0] * shape[1]).reshape(shape).cumsum(axis=0)
        for weights in (squares[is_whole], None)
    )
    assumed = np.square(INITIAL_RELATIVE_ERROR * forecasts)
    if inventory.has_whole_units:  # Independent purchases have a variance equal to their mean.
        assumed += np.maximum(forecasts, MIN_ASSUMED_VARIANCE)
    return np.sqrt(
        divide(square_sums[:-1] + ASSUMED_ERROR_COUNT * assumed, counts[:-1] + ASSUMED_ERROR_COUNT)
    )
