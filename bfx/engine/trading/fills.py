"""From targets to fills on one bar: what is ordered, what the market refuses, and what it all costs."""

from typing import NamedTuple

import numpy as np

from bfx.engine.costs import impact_rate
from bfx.engine.trading import codes
from bfx.engine.trading import venue as bits
from bfx.kernels import Array, part

_DUST = 1e-14  # Of equity: an order this small is rounding error.


class Rates(NamedTuple):
    """`Costs` as kernels take it. A `capital` of 0 ignores size."""

    buy: float
    sell: float
    borrow: float
    capital: float
    impact: float
    participation: float
    cash_limit: bool


class Tape(NamedTuple):
    """A Venue as kernels take it. Arrays that do not apply are empty."""

    fill_price: Array
    close: Array
    status: Array
    years: Array
    same_day: Array
    stamp_duty: Array
    half_spread: Array
    borrow: Array
    traded_value: Array
    volatility: Array
    lag: int
    at_open: bool


class Orders(NamedTuple):
    """(asset,) one bar's orders, in money."""

    ordered: Array
    filled: Array
    cost: Array
    reason: Array


@part
def place(targets: Array, value: Array, equity: float, band: float, orders: Orders) -> None:
    least, (ordered, filled, _, reason) = max(band, _DUST) * equity, orders
    for i in range(len(targets)):
        gap = targets[i] * equity - value[i]
        # A NaN target fails the comparison, and so leaves the holding alone.
        ordered[i] = gap if abs(gap) > least * np.float64(targets[i] != 0) else 0.0
    for i in range(len(targets)):
        filled[i], reason[i] = ordered[i], codes.FILLED


@part
def refuse(status: Array, value: Array, orders: Orders) -> None:
    ordered, filled, _, reason = orders
    for i in range(len(ordered)):
        if status[i] and ordered[i]:
            buying = ordered[i] > 0
            if status[i] & bits.NO_PRICE:
                filled[i], reason[i] = 0.0, codes.UNPRICED
            elif status[i] & bits.NO_VOLUME:
                filled[i], reason[i] = 0.0, codes.UNTRADED
            elif status[i] & (bits.AT_UPPER_LIMIT if buying else bits.AT_LOWER_LIMIT):
                filled[i], reason[i] = 0.0, codes.LIMIT_UP if buying else codes.LIMIT_DOWN
            elif status[i] & (bits.NO_ASK if buying else bits.NO_BID):
                filled[i], reason[i] = 0.0, codes.UNQUOTED
            elif status[i] & bits.NO_SHORTS and ordered[i] < -max(value[i], 0.0):
                filled[i], reason[i] = -max(value[i], 0.0), codes.NOT_SHORTABLE


@part
def keep_purchases(bought: Array, price: Array, value: Array, orders: Orders) -> None:
    """No sale may reach the shares that were `bought` earlier in the day."""
    for i in range(len(bought)):
        free = max(value[i] - bought[i] * price[i], 0.0)
        if bought[i] > 0 and value[i] > 0 and orders.filled[i] < -free:
            orders.filled[i], orders.reason[i] = -free, codes.BOUGHT_TODAY


@part
def cap(traded_value: Array, share: float, orders: Orders) -> None:
    _, filled, _, reason = orders
    for i in range(len(filled)):
        size, most = abs(filled[i]), traded_value[i] * share
        reason[i] = np.int8(codes.VOLUME_CAP) if size > most else reason[i]
        filled[i] = np.copysign(most if size > most else size, filled[i])


@part
def charge(t: int, tape: Tape, rates: Rates, orders: Orders, day: Array) -> None:
    """Set each order's cost, and the bar's total of each kind."""
    _, filled, cost, _ = orders
    buy_duty, sell_duty = tape.stamp_duty[t, 0], tape.stamp_duty[t, 1]
    buy, sell = rates.buy + buy_duty, rates.sell + sell_duty
    for i in range(len(filled)):
        cost[i] = filled[i] * (buy if filled[i] > 0 else -sell)
    bought, sold = sides(filled)
    day[codes.COMMISSION] = bought * rates.buy + sold * rates.sell
    day[codes.DUTY] = bought * buy_duty + sold * sell_duty
    day[codes.TURNOVER] = bought + sold
    if len(tape.half_spread):
        total = 0.0
        for i in range(len(filled)):
            own = abs(filled[i]) * tape.half_spread[t, i]
            total, cost[i] = total + own, cost[i] + own
        day[codes.SPREAD] = total
    if rates.capital:
        total, volatility, traded_value = 0.0, tape.volatility[t], tape.traded_value[t]
        for i in range(len(filled)):
            size = abs(filled[i])
            own = size * impact_rate(rates.impact, volatility[i], size * rates.capital, traded_value[i])
            total, cost[i] = total + own, cost[i] + own
        day[codes.IMPACT] = total


@part
def fund(targets: Array, value: Array, equity: float, status: Array, orders: Orders) -> bool:
    """Shrink a long-only book's purchases to its free cash, after costs. Says whether it had to."""
    ordered, filled, cost, reason = orders
    wanted = kept = purchases = on_purchases = on_sales = 0.0
    blocked = False
    for i in range(len(targets)):
        if targets[i] < 0 or value[i] < 0:
            return False
        wanted += targets[i] if targets[i] > 0 else 0.0
        kept += 0.0 if status[i] & bits.CLOSED_OUT else value[i] + min(filled[i], 0.0)
        blocked |= ordered[i] < filled[i] <= 0 and not status[i] & bits.CLOSED_OUT
        purchases += max(filled[i], 0.0)
        on_purchases += cost[i] if filled[i] > 0 else 0.0
        on_sales += cost[i] if filled[i] < 0 else 0.0
    free = max(wanted, 1.0) * equity - kept
    if purchases == 0 or purchases + on_purchases + on_sales <= free + _DUST * equity:
        return False
    share = max(free - on_sales, 0.0) / (purchases + on_purchases)
    # Making room for costs, or for the drift since the decision, is part of sizing and no refusal.
    short = blocked and purchases > free
    for i in range(len(filled)):
        if filled[i] > 0:
            filled[i] *= share
            if short:
                reason[i] = codes.NO_CASH
            elif reason[i] == codes.FILLED:
                ordered[i] = filled[i]
    return True


@part
def sides(values: Array) -> tuple[float, float]:
    net = gross = 0.0
    for value in values:
        net, gross = net + value, gross + abs(value)
    return (gross + net) / 2, (gross - net) / 2
