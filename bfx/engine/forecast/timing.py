"""When an order fills and when its label is known, and the returns in between."""

from dataclasses import dataclass

import numpy as np

from bfx.data.factors.operators import cs_demean
from bfx.data.panel import Panel
from bfx.kernels import Array, kernel


@dataclass(frozen=True)
class Timing:
    """A decision at the close of bar t fills on bar t + lag, and its forecast covers `horizon` bars on."""

    horizon: int = 5
    lag: int = 1
    at_open: bool = False

    @property
    def maturity(self) -> int:
        """Bars from a decision until its label is known."""
        return self.lag + self.horizon

    def matured_by(self, date: int) -> int:
        """The labels of dates before this one may be used at `date`."""
        return max(date - self.maturity + 1, 0)

    def realized(self, panel: Panel, members: Array | None = None) -> Array:
        """(date, asset) float32: the return from the fill over the horizon, less the universe's mean.

        NaN outside the universe and where the data ends too soon. Row t is known at t + maturity.
        """
        prices = marks(panel, self.at_open)
        returns = _forward_returns(
            prices, panel.priced_members if members is None else members, self.lag, self.maturity
        )
        return cs_demean(returns)

    def at_fill(self, flags: Array) -> Array:
        """(date, asset): each date gets the flag of its fill bar. Known when the label is."""
        moved = np.zeros(flags.shape, np.bool_)
        moved[: max(len(flags) - self.lag, 0)] = flags[self.lag :]
        return moved


def marks(panel: Panel, at_open: bool = False) -> Array:
    """(date, asset): the close or open, else the last close times 1 + any delisting return seen since.

    Some vendors pad a delisted name with rows of zero volume, which count as no price.
    """
    delisting = panel.columns.get("delisting_return", np.empty((0, 0)))
    return _marks(panel["open"] if at_open else panel.close, panel.close, panel.traded, delisting)


@kernel
def _marks(prices: Array, close: Array, traded: Array, delisting: Array) -> Array:
    out = np.empty(close.shape)
    last, payout = np.full(close.shape[1], np.nan), np.ones(close.shape[1])
    for t in range(len(close)):
        for i in range(close.shape[1]):
            priced = traded[t, i] or (payout[i] == 1 and not np.isnan(close[t, i]))
            if priced:
                out[t, i] = prices[t, i] if not np.isnan(prices[t, i]) else close[t, i]
                last[i], payout[i] = close[t, i], 1.0
            if len(delisting) and not np.isnan(delisting[t, i]):
                payout[i] = 1 + delisting[t, i]
            if not priced:
                out[t, i] = last[i] * payout[i]
    return out


@kernel
def _forward_returns(prices: Array, members: Array, lag: int, maturity: int) -> Array:
    out = np.full(prices.shape, np.nan, np.float32)
    for t in range(len(prices) - maturity):
        for i in range(prices.shape[1]):
            if members[t, i]:
                start = prices[t + lag, i]
                out[t, i] = prices[t + maturity, i] / start - 1 if start != 0 else 0.0
    return out
