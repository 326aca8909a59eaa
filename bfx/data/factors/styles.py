"""The usual risk styles, against which books and factors are described."""

from collections.abc import Callable, Mapping
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from bfx.data.calendar import Bar
from bfx.data.factors.factor import Bars, Factor
from bfx.data.factors.operators import cs_zscore, fill_forward, shift, ts_beta, ts_mean, ts_std
from bfx.kernels import Array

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


def style_exposures(bars: Bars, rows: slice = slice(None)) -> dict[str, Array]:
    """(date, asset) float32 on `rows`, for each style that the data supports, as known at each close.

    Each has mean 0 and deviation 1 among the date's members, once outliers are pulled in. A member with too
    short a history gets 0, and an asset outside the universe NaN. High `reversal` is a recent loser.
    """
    return {
        raw.__name__[1:]: _exposure(raw, bars, rows)
        for raw, needs in _STYLES
        if all(column in bars.panel for column in needs)
    }


@cache
def style_factors() -> tuple[Factor, ...]:
    return tuple(
        Factor(raw.__name__[1:], partial(_exposure, raw), needs, raw.__doc__ or "") for raw, needs in _STYLES
    )


def _size(bars: Bars, windows: _Windows) -> Array:
    """Log of the market cap."""
    return np.log(fill_forward(bars["market_cap"]))


def _beta(bars: Bars, windows: _Windows) -> Array:
    """Slope of returns on the market's."""
    return ts_beta(np.clip(bars.returns, -0.5, 0.5), bars.market, windows.beta, windows.beta // 4)


def _volatility(bars: Bars, windows: _Windows) -> Array:
    """Log of the deviation of returns."""
    return np.log(ts_std(np.clip(bars.returns, -0.5, 0.5), windows.volatility, windows.volatility // 3))


def _momentum(bars: Bars, windows: _Windows) -> Array:
    """Log return over a year, leaving out the last month."""
    return np.log(shift(bars.close, windows.reversal) / shift(bars.close, windows.momentum))


def _reversal(bars: Bars, windows: _Windows) -> Array:
    """Log loss over the last month."""
    return np.log(shift(bars.close, windows.reversal) / bars.close)


def _liquidity(bars: Bars, windows: _Windows) -> Array:
    """Log of the mean value traded."""
    return np.log(ts_mean(bars.traded_value, windows.liquidity, 1))


_STYLES = (
    (_size, ("market_cap",)),
    (_beta, ()),
    (_volatility, ()),
    (_momentum, ()),
    (_reversal, ()),
    (_liquidity, ("volume",)),
)


def _exposure(raw: Callable[[Bars, _Windows], Array], bars: Bars, rows: slice = slice(None)) -> Array:
    with np.errstate(all="ignore"):
        values, members = raw(bars, _WINDOWS[bars.panel.bar])[rows], bars.panel.members[rows]
    known = members & np.isfinite(values)
    values = cs_zscore(np.where(known, values.astype(np.float32, copy=False), np.float32("nan")))
    values = cs_zscore(np.clip(values, -_MOST_DEVIATIONS, _MOST_DEVIATIONS, out=values))
    np.copyto(values, 0, where=members & ~known)
    return values
