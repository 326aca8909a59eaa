"""The only file that imports vectorbt, whose Commons Clause restricts selling products built on it."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bfx.data.factors.operators import fill_forward, shift
from bfx.engine.costs import Costs
from bfx.engine.targets import Targets
from bfx.engine.trading import codes
from bfx.engine.trading.ledger import Ledger
from bfx.engine.trading.simulator import simulate
from bfx.engine.trading.venue import AT_LOWER_LIMIT, AT_UPPER_LIMIT, CLOSED_OUT, NO_SHORTS, Venue
from bfx.errors import BfxError
from bfx.kernels import Array

# vectorbt cuts purchases when cash runs out. A riskless short, sold once, is the margin account.
_FUNDING = 1000.0
_CAPITAL = 1e8  # vectorbt treats amounts under 1e-12 as zero.
_STRICT: dict[str, Any] = {"call_seq": "default", "allow_partial": False, "raise_reject": True, "min_size": 0}


def simulate_with_vectorbt(targets: Targets, venue: Venue, costs: Costs) -> Ledger:
    """vectorbt sizes, fills, charges and values the book. Refusals and legs, which it lacks, are native."""
    native = simulate(targets, venue, costs)
    assert native.trades is not None
    if lacking := _inexpressible(targets, venue, costs, native):
        raise BfxError(f"vectorbt cannot express {'; '.join(lacking)}. Use --simulator native.")
    sizes = np.where(
        venue.status & ~np.uint8(NO_SHORTS),
        np.nan,
        shift(targets.ordered.astype(np.float64), venue.timing.lag),
    )
    if costs.cash_limit:
        _leave_room_for_costs(sizes, native, venue)
    fees, ending = np.full(sizes.shape, costs.buy), venue.status & CLOSED_OUT > 0
    sizes[ending] = fees[ending] = 0.0
    fill_price = _with_funding(_positive(venue.fill_price), 1.0)
    portfolio = _portfolio(
        pd.DataFrame(_with_funding(_positive(venue.close), 1.0), venue.dates),
        size=_funded(sizes, -_FUNDING),
        size_type="targetpercent",
        price=fill_price,
        val_price=fill_price,
        fees=_with_funding(fees, 0.0),
        init_cash=_CAPITAL,
    )
    equity = portfolio.value().to_numpy() / _CAPITAL
    orders = portfolio.order_records
    orders = orders[orders["col"] > 0]
    flows = native.flows.copy()
    flows[:, codes.EQUITY] = equity
    flows[:, codes.COMMISSION] = np.bincount(orders["idx"], orders["fees"], len(flows)) / _CAPITAL
    weights = portfolio.assets().to_numpy()[:, 1:] * venue.close / _CAPITAL / equity[:, None]
    return replace(native, flows=flows, weights=weights)


def replay(close: pd.DataFrame, trades: pd.DataFrame, borrow: Array, periods_per_year: float) -> Any:
    """A vectorbt Portfolio that makes a run's own trades and pays its costs.

    Its first two columns are not assets: a riskless short that stands in for margin, and token purchases
    whose fees are the borrow cost.
    """
    fills = trades[(trades["shares"] != 0)]
    cells = (
        close.index.get_indexer(pd.Index(fills["date"])),
        close.columns.get_indexer(pd.Index(fills["asset"])) + 1,
    )
    marks = np.hstack([np.ones((len(close), 1)), _positive(fill_forward(close.to_numpy()))])
    size, price, fees = np.full(marks.shape, np.nan), marks.copy(), np.zeros(marks.shape)
    size[cells], price[cells], fees[cells] = (
        fills["shares"] * _CAPITAL,
        _positive(fills["price"]),
        fills["cost"],
    )
    size[:, 0], fees[:, 0] = np.where(borrow > 0, 1.0, np.nan), borrow
    rates = np.nan_to_num(fees * _CAPITAL / np.abs(size * price))
    return _portfolio(
        pd.DataFrame(_with_funding(marks, 1.0), close.index, ["(funding)", "(borrow)", *close.columns]),
        size=_funded(size, -_FUNDING * _CAPITAL),
        price=_with_funding(price, 1.0),
        fees=_with_funding(rates, 0.0),
        init_cash=_CAPITAL,
        # vectorbt's year is 365 days, so a bar is declared to last 365 days over the bars in a year.
        freq=pd.Timedelta(days=365) / periods_per_year,
    )


def _inexpressible(targets: Targets, venue: Venue, costs: Costs, native: Ledger) -> list[str]:
    assert native.trades is not None
    rules = {
        "borrow cost (set --borrow-bps 0)": native.flows[:, codes.BORROW].max() > 1e-16,
        "separate buy and sell costs": costs.buy != costs.sell,
        "stamp duty (set --market generic)": venue.frictions.stamp_duty.any(),
        "price limits": (venue.status & (AT_UPPER_LIMIT | AT_LOWER_LIMIT)).any(),
        "impact and the volume cap (leave out --capital)": costs.capital is not None,
        "spreads": native.flows[:, codes.SPREAD].any(),
        "orders refused for want of a quote or a lender, or as bought today": (
            native.trades.reason >= codes.UNQUOTED
        ).any(),
        "a no-trade band": targets.band > 0,
        "purchases cut back by a blocked sale (--set cash_limit=false)": (
            native.trades.reason == codes.NO_CASH
        ).any(),
        "ruin": native.ruined,
    }
    return [rule for rule, applies in rules.items() if applies]


def _leave_room_for_costs(sizes: Array, native: Ledger, venue: Venue) -> None:
    """A long-only book's purchases are sized net of costs, which vectorbt's percentages cannot say."""
    trades = native.trades
    assert trades is not None and native.weights is not None
    no_shorts = np.r_[0.0, native.flows[:-1, codes.SHORT]] + native.flows[:, codes.SHORT] == 0
    cells = tuple(part[(trades.shares > 0) & no_shorts[trades.date]] for part in (trades.date, trades.asset))
    shares = native.weights * native.equity[:, None] / _positive(venue.close)
    moved = np.bincount(
        trades.date,
        np.abs(trades.ordered) * (trades.shares != 0) * (trades.reason == codes.FILLED),
        len(shares),
    )
    sizes[cells] = (
        shares[cells] * venue.fill_price[cells] * native.flows[cells[0], codes.TURNOVER] / moved[cells[0]]
    )


def _portfolio(close: pd.DataFrame, **orders: Any) -> Any:
    import vectorbt

    return vectorbt.Portfolio.from_orders(close, group_by=True, cash_sharing=True, **_STRICT, **orders)


def _positive(prices: Any) -> Array:
    """vectorbt refuses a price within 1e-12 of zero, which a total loss or an unlisted asset has."""
    return np.asarray(np.fmax(prices, 1e-11))


def _with_funding(values: Array, funding: float) -> Array:
    return np.hstack([np.full((len(values), 1), funding), values])


def _funded(sizes: Array, amount: float) -> Array:
    sizes = _with_funding(sizes, np.nan)
    sizes[0, 0] = amount
    return sizes
