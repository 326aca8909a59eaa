"""The compiled account: one step a bar, under the rules in docs/simulation.md."""

from typing import NamedTuple

import numpy as np

from bfx.engine.costs import borrow_rate
from bfx.engine.targets import Holdings, Policy, ask
from bfx.engine.trading import codes, fills
from bfx.engine.trading.fills import Orders, Rates, Tape
from bfx.engine.trading.venue import CLOSED_OUT
from bfx.kernels import Array, kernel, part


class Account(NamedTuple):
    """What carries over from bar to bar. Money is in units of starting equity."""

    shares: Array  # (asset,)
    value: Array  # (asset,) at the last price
    bought: Array  # (asset,) shares bought so far today
    flows: Array  # (date, FLOWS)
    orders: Orders  # Of the latest bar


class Records(NamedTuple):
    """Room for every holding and order. What has no room is not kept."""

    weights: Array  # (date, asset)
    cells: Array  # (2, order): date and asset
    money: Array  # (3, order): ordered, shares and cost
    reasons: Array


@kernel
def replay(
    account: Account,
    targets: Array,
    untouched: Array,
    band: float,
    tape: Tape,
    rates: Rates,
    records: Records,
) -> tuple[int, int]:
    """Trade to fixed targets until the end, or ruin. Gives the number of bars, and of orders kept."""
    spare, kept = np.full(len(account.shares), np.nan), 0
    for t in range(len(targets)):
        wanted = targets[t - tape.lag] if t >= tape.lag else spare
        if t >= tape.lag and len(untouched):
            left = untouched[t - tape.lag]
            for i in range(len(spare)):
                spare[i] = np.nan if left[i] else wanted[i]
            wanted = spare
        equity = _step(account, t, wanted, band, tape, rates)
        if len(records.reasons):
            kept = _record(t, account.orders, records, kept)
        if equity <= 0:
            return t + 1, kept
        for i in range(len(wanted) if len(records.weights) else 0):
            records.weights[t, i] = account.value[i] * (1 / equity)
    return len(targets), kept


@kernel
def follow(
    account: Account,
    policy: Policy,
    asked: Array,
    band: float,
    tape: Tape,
    rates: Rates,
    last_holdings: Array,
) -> None:
    """Let `policy` decide at each close where `asked` is true, until ruin.

    Any `last_holdings` stand in for the account's on the last date.
    """
    # Bar t's targets wait in row t % len(placed).
    placed, turnover = np.full((min(tape.lag, len(asked)) + 1, len(account.shares)), np.nan), 0.0
    for t in range(len(asked)):
        due = placed[(t + 1) % len(placed)]
        if tape.lag:
            if _step(account, t, due, band, tape, rates) <= 0:
                return
            turnover += account.flows[t, codes.TURNOVER]
        targets = placed[t % len(placed)]
        targets[:] = np.nan
        if asked[t]:
            holdings, turnover = _holdings(account, t, placed, tape, turnover), 0.0
            if holdings.equity <= 0:
                return
            if len(last_holdings) and t == len(asked) - 1:
                gross = sum(fills.sides(last_holdings))
                holdings = Holdings(last_holdings, last_holdings, gross, 1.0, holdings.turnover)
            for i, target in enumerate(ask(policy, t, holdings)):
                targets[i] = target
        if not tape.lag:
            if _step(account, t, due, band, tape, rates) <= 0:
                return
            turnover += account.flows[t, codes.TURNOVER]


@part
def _holdings(account: Account, t: int, placed: Array, tape: Tape, turnover: float) -> Holdings:
    """At the close of t. With a lag of 0 the account has yet to step there, so it is marked here."""
    last, block = t if tape.lag else t - 1, np.empty((2, len(account.shares)))
    equity, weights, expected = account.flows[last, codes.EQUITY] if last >= 0 else 1.0, block[0], block[1]
    for i in range(0 if tape.lag else len(weights)):
        equity += account.shares[i] * tape.close[t, i] - account.value[i]
    for i in range(len(weights)):
        weights[i] = expected[i] = account.shares[i] * tape.close[t, i] / equity
    for bar in range(max(t - tape.lag + 1, 0), t):
        pending = placed[bar % len(placed)]
        for i in range(len(pending)):
            expected[i] = expected[i] if np.isnan(pending[i]) else pending[i]
    return Holdings(weights, expected, sum(fills.sides(expected)), equity, turnover)


@part
def _step(account: Account, t: int, wanted: Array, band: float, tape: Tape, rates: Rates) -> float:
    """Mark the holdings, trade towards `wanted`, and return the equity at the close: 0 after ruin."""
    shares, value, bought, flows, orders = account
    day, price, status = flows[t], tape.fill_price[t], tape.status[t]
    opening = flows[t - 1, codes.EQUITY] if t else 1.0
    if t and flows[t - 1, codes.SHORT] > 0:
        day[codes.BORROW] = (
            _borrow(value, t - 1, tape, rates, flows[t - 1, codes.SHORT] * opening) * tape.years[t]
        )
    before_costs = opening + _revalue(shares, price, value, day)
    if before_costs <= 0:
        wanted = np.full(len(wanted), np.nan)

    fills.place(wanted, value, before_costs, band, orders)
    fills.refuse(status, value, orders)
    if tape.same_day[t]:
        fills.keep_purchases(bought, price, value, orders)
    if rates.capital:
        fills.cap(tape.traded_value[t], rates.participation / rates.capital, orders)
    fills.charge(t, tape, rates, orders, day)
    if rates.cash_limit and fills.fund(wanted, value, before_costs, status, orders):
        fills.charge(t, tape, rates, orders, day)
    day[codes.TURNOVER] = day[codes.TURNOVER] / before_costs if before_costs > 0 else 0.0
    _settle(price, status, shares, value, orders)
    if t + 1 < len(flows) and tape.same_day[t + 1]:
        for i in range(len(bought)):
            bought[i] = bought[i] * tape.same_day[t] + max(orders.filled[i], 0.0)

    equity = before_costs - day[codes.COMMISSION :].sum()
    if tape.at_open:
        equity += _revalue(shares, tape.close[t], value, day)
    if before_costs <= 0 or equity <= 0:
        return 0.0
    longs, shorts = fills.sides(value)
    day[codes.EQUITY], day[codes.LONG], day[codes.SHORT] = equity, longs / equity, shorts / equity
    return float(equity)


@part
def _borrow(value: Array, t: int, tape: Tape, rates: Rates, shorts: float) -> float:
    """A year's fee on the shorts held at the close of t."""
    if not len(tape.borrow):
        return shorts * rates.borrow
    fee = 0.0
    for i in range(len(value)):
        fee += max(-value[i], 0.0) * borrow_rate(tape.borrow, t, i, rates.borrow)
    return fee


@part
def _revalue(shares: Array, price: Array, value: Array, day: Array) -> float:
    """Mark holdings at `price`, book the change to the long and short legs, and return it."""
    longs = shorts = 0.0
    for i in range(len(shares)):
        now = shares[i] * price[i]
        gain = now - value[i]
        long_gain = gain * np.float64(shares[i] > 0)
        longs, shorts, value[i] = longs + long_gain, shorts + (gain - long_gain), now
    day[codes.LONG_PNL] += longs
    day[codes.SHORT_PNL] += shorts
    return longs + shorts


@part
def _settle(price: Array, status: Array, shares: Array, value: Array, orders: Orders) -> None:
    """Apply the fills, turning `filled` from money into shares, and close delisted holdings."""
    ordered, filled, _, reason = orders
    for i in range(len(shares)):
        before, money = shares[i], value[i] + filled[i]
        after = money / price[i]
        after = after if filled[i] != 0 else before
        value[i], filled[i], shares[i] = money, after - before, after
    for i in range(len(shares)):
        if status[i] & CLOSED_OUT and shares[i] != 0:
            ordered[i], filled[i], reason[i] = -value[i], -shares[i], codes.DELISTED
            shares[i] = value[i] = 0.0


@part
def _record(t: int, orders: Orders, records: Records, count: int) -> int:
    (ordered, filled, cost, reason), (_, cells, money, reasons) = orders, records
    for i in range(len(ordered)):
        # Written whether or not there is an order, and kept by moving on: that needs no branch.
        cells[0, count], cells[1, count], reasons[count] = t, i, reason[i]
        money[0, count], money[1, count], money[2, count] = ordered[i], filled[i], cost[i]
        count += (ordered[i] != 0) | (reason[i] == codes.DELISTED)
    return count
