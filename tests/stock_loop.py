"""The order-up-to policy as a plain loop over one series, to check `simulate` against."""

import math


def simulate_series(demand, levels, lead_time, last_period, **options):
    """Return the totals of the scored periods, for `demand` by period and `levels` by origin.

    `options` are `backorders`, `opening_stock` and `in_transit`.
    """
    first_origin = min(levels)
    is_whole = all(value == round(value) for value in demand.values())
    stock, backlog = options.get("opening_stock", levels[first_origin]), 0
    open_orders = dict(enumerate(options.get("in_transit", ()), first_origin + 1))
    supplied, shipped = stock + sum(open_orders.values()), 0
    totals = {"demand": 0, "shortage": 0, "stock": 0}
    for period in range(first_origin, last_period + 1):
        if period > first_origin:
            stock += open_orders.pop(period, 0)
            served_late = min(stock, backlog)
            served = min(stock - served_late, demand[period])
            stock -= served_late + served
            shipped += served_late + served
            if options.get("backorders"):
                backlog += demand[period] - served - served_late
            if period >= first_origin + lead_time:
                totals["demand"] += demand[period]
                totals["shortage"] += demand[period] - served
                totals["stock"] += stock
        if period in levels:
            order = max(0, levels[period] - (stock + sum(open_orders.values()) - backlog))
            if is_whole:
                order = math.floor(order + 0.5 + 1e-9)
            open_orders[period + lead_time] = open_orders.get(period + lead_time, 0) + order
            supplied += order
    assert math.isclose(supplied, shipped + stock + sum(open_orders.values()), abs_tol=1e-6)
    return totals
