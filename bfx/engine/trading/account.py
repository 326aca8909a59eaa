"""The compiled account: one step a bar, under the rules in docs/simulation.md."""

from typing import NamedTuple

import numpy as np

from bfx.engine.costs import borrow_rate
from bfx.engine.trading import codes, fills
from bfx.engine.trading.fills import Orders, Rates, Tape
from bfx.engine.trading.venue import CLOSED_OUT
from bfx.kernels import Array, brief_kernel, kernel

BARS_DONE, ORDERS_KEPT = range(2)


class Account(NamedTuple):
    """What carries over from bar to bar. Money is in units of starting equity."""

    shares: Array  # (asset,)
    value: Array  # (asset,) at the last price
    bought: Array  # (asset,) shares bought so far today
    flows: Array  # (date, FLOWS)
    counts: Array  # BARS_DONE and ORDERS_KEPT


class Records(NamedTuple):
    """Room for every holding and order. What has no room is not kept."""

    weights: Array  # (date, asset)
    cells: Array  # (2, order): date and asset
    money: Array  # (3, order): ordered, shares and cost
    reasons: Array


@kernel
def advance(
    account: Account, stop: int, targets: Array, band: float, tape: Tape, rates: Rates, records: Records
) -> bool:
    """Step through the bars before `stop`. False once the account is ruined."""
    assets = len(account.shares)
    orders = Orders(np.zeros(assets), np.zeros(assets), np.zeros(assets), np.zeros(assets, np.int8))
    no_targets = np.full(assets, np.nan)
    for t in range(account.counts[BARS_DONE], stop):
        account.counts[BARS_DONE] = t + 1
        wanted = targets[t - tape.lag] if t >= tape.lag else no_targets
        equity = _step(account, t, wanted, band, tape, rates, orders)
        if len(records.reasons):
            account.counts[ORDERS_KEPT] = _record(t, orders, records, account.counts[ORDERS_KEPT])
        if equity <= 0:
            return False
        day, (longs, shorts) = account.flows[t], fills.sides(account.value)
        day[codes.EQUITY], day[codes.LONG], day[codes.SHORT] = equity, longs / equity, shorts / equity
        if len(records.weights):
            np.multiply(account.value, 1 / equity, records.weights[t])
    return True


@brief_kernel
def holdings_at(
    account: Account,
    t: int,
    last: tuple[int, Array],
    targets: Array,
    band: float,
    tape: Tape,
    rates: Rates,
    records: Records,
) -> tuple[Array, Array, float, float, float]:
    """Enter the `last` decision's bar and orders, step on to the close of t, and give the fields of Holdings.

    With a lag of 0 the account stops short of t, so its holdings are marked here. Equity is 0 after ruin.
    """
    for i in range(len(last[1])):
        targets[last[0], i] = last[1][i]
    before, done = account.counts[BARS_DONE], t + (tape.lag > 0)
    solvent = advance(account, done, targets, band, tape, rates, records)
    weights = account.shares * tape.close[t]
    equity = (account.flows[done - 1, codes.EQUITY] if done else 1.0) + (weights - account.value).sum()
    weights /= equity
    expected = weights.copy()
    for placed in targets[max(t - tape.lag + 1, 0) : t]:
        for i in range(len(placed)):
            expected[i] = expected[i] if np.isnan(placed[i]) else placed[i]
    turnover = account.flows[before:done, codes.TURNOVER].sum()
    return weights, expected, np.abs(expected).sum(), equity if solvent else 0.0, turnover


@kernel
def _step(
    account: Account, t: int, wanted: Array, band: float, tape: Tape, rates: Rates, orders: Orders
) -> float:
    """Mark the holdings, trade towards `wanted`, and return the equity at the close."""
    shares, value, bought, flows, _ = account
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
        bought[:] = bought * tape.same_day[t] + np.maximum(orders.filled, 0.0)

    equity = before_costs - day[codes.COMMISSION :].sum()
    if tape.at_open:
        equity += _revalue(shares, tape.close[t], value, day)
    return float(equity) if before_costs > 0 else 0.0


@kernel
def _borrow(value: Array, t: int, tape: Tape, rates: Rates, shorts: float) -> float:
    """A year's fee on the shorts held at the close of t."""
    if not len(tape.borrow):
        return shorts * rates.borrow
    fee = 0.0
    for i in range(len(value)):
        fee += max(-value[i], 0.0) * borrow_rate(tape.borrow, t, i, rates.borrow)
    return fee


@kernel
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


@kernel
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


@kernel
def _record(t: int, orders: Orders, records: Records, count: int) -> int:
    (ordered, filled, cost, reason), (_, cells, money, reasons) = orders, records
    for i in range(len(ordered)):
        # Written whether or not there is an order, and kept by moving on: that needs no branch.
        cells[0, count], cells[1, count], reasons[count] = t, i, reason[i]
        money[0, count], money[1, count], money[2, count] = ordered[i], filled[i], cost[i]
        count += (ordered[i] != 0) | (reason[i] == codes.DELISTED)
    return count
