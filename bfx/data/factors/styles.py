"""The usual risk styles, against which books and factors are described."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from bfx.data.factors.factor import Bars
from bfx.data.factors.operators import cs_zscore, fill_forward, shift, ts_beta, ts_mean, ts_std
from bfx.data.panel import Bar
from bfx.kernels import Array

STYLES = ("size", "beta", "volatility", "momentum", "reversal", "liquidity")
_MOST_DEVIATIONS = 3


class _Windows(NamedTuple):
    beta: int
    volatility: int
    momentum: int
    reversal: int  # Which momentum leaves out
    liquidity: int


_WINDOWS: Mapping[Bar, _Windows] = {
    "intraday": _Windows(252, 63, 252, 21, 63),
    "daily": _Windows(252, 63, 252, 21, 63),
    "weekly": _Windows(104, 26, 52, 4, 13),
    "monthly": _Windows(36, 12, 12, 1, 3),
}


def style_exposures(bars: Bars) -> dict[str, Array]:
    """(date, asset) float32 for each of STYLES that the data supports. Row t was known at the close of t.

    Each has mean 0 and deviation 1 among the date's members, once outliers are pulled in. A member with too
    short a history gets 0, and an asset outside the universe NaN. High `reversal` is a recent loser.
    """
    with np.errstate(all="ignore"):
        return {name: _standardised(values, bars) for name, values in _raw_styles(bars)}


def _raw_styles(bars: Bars) -> Iterator[tuple[str, Array]]:
    panel, windows = bars.panel, _WINDOWS[bars.panel.bar]
    if "market_cap" in panel:
        yield "size", np.log(fill_forward(panel["market_cap"]))
    returns, price = np.clip(bars.returns, -0.5, 0.5), np.log(bars.close)
    yield "beta", ts_beta(returns, bars.market, windows.beta, windows.beta // 4)
    yield "volatility", np.log(ts_std(returns, windows.volatility, windows.volatility // 3))
    lately = shift(price, windows.reversal)
    yield "momentum", lately - shift(price, windows.momentum)
    yield "reversal", lately - price
    if "volume" in panel or "amount" in panel:
        yield "liquidity", np.log(ts_mean(bars.traded_value, windows.liquidity, 1))


def _standardised(values: Array, bars: Bars) -> Array:
    known = bars.panel.members & np.isfinite(values)
    scores = cs_zscore(np.where(known, values.astype(np.float32, copy=False), np.float32("nan")))
    scores = cs_zscore(np.clip(scores, -_MOST_DEVIATIONS, _MOST_DEVIATIONS, out=scores))
    np.copyto(scores, 0, where=bars.panel.members & ~known)
    return scores
