"""What a simulation records: holdings, trades, refusals, each cost by name, and returns."""

from dataclasses import dataclass

import numpy as np

from bfx.engine.trading.codes import COMMISSION, EQUITY, LONG, SHORT
from bfx.kernels import Array

_INVESTED = 0.2  # A book that never holds this much is cash, not a rival to the benchmark.


@dataclass(frozen=True, eq=False)
class Trades:
    """One entry for each order, by date and then asset. Money is in units of starting equity."""

    date: Array
    asset: Array
    ordered: Array  # Money: positive for a purchase
    shares: Array  # What was filled
    cost: Array
    reason: Array  # A position in REASONS: why less was filled than ordered


@dataclass(frozen=True, eq=False)
class Ledger:
    """Ends early, with equity 0, if the run was ruined."""

    flows: Array  # (date, FLOWS). PnL and costs are money; turnover and exposure are fractions of equity.
    weights: Array | None  # (date, asset) held at the close
    trades: Trades | None

    @property
    def equity(self) -> Array:
        return self.flows[:, EQUITY]

    @property
    def opening_equity(self) -> Array:
        """(date,) that of the close before."""
        return np.asarray(np.r_[1.0, self.equity[:-1]])

    @property
    def ruined(self) -> bool:
        return bool(self.equity[-1] <= 0)

    @property
    def long_only(self) -> bool:
        return is_long_only(self.flows[:, LONG].max(), self.flows[:, SHORT].max())

    @property
    def net_returns(self) -> Array:
        return self.share_of_equity(self.equity) - 1

    @property
    def cost_returns(self) -> Array:
        return self.share_of_equity(self.flows[:, COMMISSION:].sum(axis=1))

    @property
    def gross_exposure(self) -> Array:
        return np.asarray(self.flows[:, LONG] + self.flows[:, SHORT])

    def share_of_equity(self, money: Array) -> Array:
        """(date,) money as a fraction of the previous close's equity."""
        return np.asarray(money / self.opening_equity)


def is_long_only(longs: float, shorts: float) -> bool:
    """Such a book mostly earns the market's return, so it is judged on its excess over the benchmark."""
    return bool(longs >= _INVESTED and shorts <= 1e-9)
