"""The one cost model: the ledger charges it on the fill bar, and the optimiser expects it from the past."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bfx.data.factors.operators import change, cs_mean, ewma, fill_forward, zero_filled
from bfx.data.liquidity import has_traded_value
from bfx.data.panel import Panel
from bfx.errors import BfxError
from bfx.kernels import Array, kernel

BPS = 1e-4
NOT_GIVEN = np.empty((0, 0), np.float32)  # Kernels take this in place of None.
_VOLATILITY_HALFLIFE = 21
_EXPECTATION_HALFLIFE = 5
_UNKNOWN_VOLATILITY = 0.03


@dataclass(frozen=True)
class Costs:
    """A run's own assumptions. Rates are fractions. `capital` is in money, or None to ignore size."""

    buy: float = 0.0
    sell: float = 0.0
    borrow: float = 0.0  # A year, on the value of shorts for which the data gives no rate
    capital: float | None = None
    impact: float = 0.0  # Times the bar's volatility, times the root of the share of its volume
    participation: float = 1.0  # The most of a bar's volume that may be taken
    cash_limit: bool = True  # A long-only book spends only the cash that it has


@dataclass(frozen=True, eq=False)
class Frictions:
    """What the market adds to `Costs`: (date, asset) float32 on `rows`, each row known at its close."""

    panel: Panel
    rows: slice
    stamp_duty: Array  # (date, 2): on purchases and on sales

    @cached_property
    def half_spread(self) -> Array:
        """Over the price. Without a quote it is the name's last, else the mean of that date's names."""
        return self._completed(quoted_spread(self.panel))

    @cached_property
    def expected_half_spread(self) -> Array:
        spread = quoted_spread(self.panel)
        return self._completed(None if spread is None else ewma(spread, _EXPECTATION_HALFLIFE))

    @cached_property
    def borrow(self) -> Array:
        """A year, and NaN where the run's flat rate applies."""
        if "borrow_bps" not in self.panel:
            return NOT_GIVEN
        return np.asarray(fill_forward(self.panel["borrow_bps"])[self.rows] * np.float32(BPS))

    @cached_property
    def unshortable(self) -> Array:
        """Boolean. A name keeps its last stated status, and one that never had any can be shorted."""
        if "shortable" not in self.panel:
            return np.zeros(self.panel.close[self.rows].shape, np.bool_)
        return np.asarray(fill_forward(self.panel["shortable"])[self.rows] == 0)

    @cached_property
    def traded_value(self) -> Array:
        """Money that changed hands on the bar. 0 where unknown."""
        return zero_filled(self._traded_value[self.rows])

    @cached_property
    def expected_traded_value(self) -> Array:
        """A geometric mean of recent bars, since one busy day says little of the next."""
        logs = np.log(np.where(self._traded_value > 0, self._traded_value, np.float32("nan")))
        return zero_filled(np.exp(ewma(logs, _EXPECTATION_HALFLIFE)[self.rows]))

    @cached_property
    def volatility(self) -> Array:
        """EWMA deviation of one bar's return, for impact."""
        close = fill_forward(self.panel.close.astype(np.float32))
        returns = np.where(self.panel.traded, change(close), np.nan)
        deviation = np.sqrt(ewma(returns * returns, _VOLATILITY_HALFLIFE)[self.rows])
        return np.asarray(np.nan_to_num(deviation, copy=False, nan=_UNKNOWN_VOLATILITY))

    @property
    def _traded_value(self) -> Array:
        if not has_traded_value(self.panel):
            raise BfxError("--capital sizes trades against volume, but the data has no volume column.")
        return np.asarray(self.panel.traded_value, np.float32)

    def _completed(self, spread: Array | None) -> Array:
        if spread is None:
            return NOT_GIVEN
        own = fill_forward(spread)
        typical = np.nan_to_num(cs_mean(np.where(self.panel.members, own, np.nan))).astype(np.float32)
        return np.asarray(np.where(np.isnan(own), typical, own)[self.rows] / np.float32(2))


def quoted_spread(panel: Panel) -> Array | None:
    """(date, asset) the whole spread over the price, NaN for a missing or crossed quote. None if unquoted."""
    spread = panel.columns.get("spread")
    if "bid" in panel and "ask" in panel:
        bid, ask = panel["bid"], panel["ask"]
        with np.errstate(all="ignore"):
            quoted = np.where(bid > 0, 2 * (ask - bid) / (ask + bid), np.float32("nan"))
        spread = quoted if spread is None else np.where(np.isnan(spread), quoted, spread)
    return None if spread is None else np.where(spread >= 0, spread, np.float32("nan"))


@kernel
def impact_rate(impact: float, volatility: float, money: float, traded_value: float) -> float:
    """The cost of an order of `money`, as a fraction of it: the square-root law.

    >>> round(impact_rate(0.5, 0.02, 1e6, 1e8), 6)
    0.001
    """
    return float(impact * volatility * np.sqrt(np.float32(money) / (traded_value + np.float32(1e-30))))


@kernel
def borrow_rate(by_name: Array, t: int, asset: int, flat: float) -> float:
    return flat if not len(by_name) or np.isnan(by_name[t, asset]) else float(by_name[t, asset])
