"""Trailing volatility: the scale of labels, and the yardstick that sigma has to beat."""

import numpy as np

from bfx.data.factors.factor import Bars
from bfx.data.factors.operators import cs_mean, ewma
from bfx.kernels import Array

_HALFLIFE = {"intraday": 63.0, "daily": 21.0, "weekly": 13.0, "monthly": 9.0}
_FLOOR = np.float32(0.25)  # Of the typical member's volatility: a pinned price is not a riskless one.
_SMALLEST = np.float32(1e-6)


def trailing_volatility(bars: Bars, horizon: int, speed: float = 1.0) -> Array:
    """(date, asset) float32: EWMA deviation of returns less the market's, over `horizon` bars.

    Known at the close of its date. Positive for every member: one without a history gets the typical value.
    """
    excess = np.clip(bars.returns - bars.market, -1, 1)
    own = bars.in_universe(np.sqrt(ewma(excess * excess, _HALFLIFE[bars.panel.bar] / speed)))
    typical = typical_value(own)
    floored = np.where(np.isnan(own), typical, np.maximum(own, _FLOOR * typical))
    return bars.in_universe(floored * np.float32(horizon**0.5))


def typical_value(volatility: Array) -> Array:
    """(date, 1): the geometric mean over assets."""
    with np.errstate(divide="ignore"):
        typical: Array = np.fmax(np.exp(cs_mean(np.log(volatility))).astype(np.float32), _SMALLEST)
    return typical
