"""The default price and volume factors. Windows are in bars, and are shortened for longer bars."""

from collections.abc import Callable
from functools import partial

import numpy as np

from bfx.data.calendar import Bar
from bfx.data.factors.factor import Bars, Factor
from bfx.data.factors.operators import (
    change,
    cs_rank,
    shift,
    ts_beta,
    ts_corr,
    ts_max,
    ts_mean,
    ts_min,
    ts_std,
)
from bfx.data.factors.window_operators import ts_argmax, ts_argmin, ts_rank, ts_residual, ts_slope
from bfx.kernels import Array


def past_return(bars: Bars, n: int) -> Array:
    """Return over n bars: reversal when short, momentum when long."""
    return change(bars.close, n)


def momentum(bars: Bars, n: int) -> Array:
    """Return over n bars, leaving out the last twelfth."""
    return shift(change(bars.close, n - n // 12), n // 12)


def stretch(bars: Bars, n: int) -> Array:
    """Price against its n-bar mean."""
    return np.log(bars.close / ts_mean(bars.close, n))


def from_high(bars: Bars, n: int) -> Array:
    """Price against its n-bar high."""
    return np.log(bars.close / ts_max(bars.close, n))


def from_low(bars: Bars, n: int) -> Array:
    """Price against its n-bar low."""
    return np.log(bars.close / ts_min(bars.close, n))


def volatility(bars: Bars, n: int) -> Array:
    """Log of the deviation of returns."""
    return np.log(ts_std(bars.returns, n))


def own_volatility(bars: Bars, n: int) -> Array:
    """Log of the deviation of returns less the market's."""
    return np.log(ts_std(bars.returns - bars.market, n))


def best_bar(bars: Bars, n: int) -> Array:
    """The highest one-bar return."""
    return ts_max(bars.returns, n)


def worst_bar(bars: Bars, n: int) -> Array:
    """The lowest one-bar return."""
    return ts_min(bars.returns, n)


def beta(bars: Bars, n: int) -> Array:
    """Slope of returns on the market's."""
    return ts_beta(bars.returns, bars.market, n)


def comovement(bars: Bars, n: int) -> Array:
    """Correlation of returns with the market's."""
    return ts_corr(bars.returns, bars.market, n)


def volume_surge(bars: Bars, n: int) -> Array:
    """Volume over n bars against six times as long, or at least 21 bars."""
    return np.log(ts_mean(bars.volume, n) / ts_mean(bars.volume, max(6 * n, 21)))


def traded_value(bars: Bars, n: int) -> Array:
    """Log of the mean value traded."""
    return np.log(ts_mean(bars.traded_value, n))


def illiquidity(bars: Bars, n: int) -> Array:
    """Log of the mean move per unit of value traded (Amihud)."""
    return np.log(ts_mean(np.abs(bars.returns) / bars.traded_value, n))


def volume_dispersion(bars: Bars, n: int) -> Array:
    """Deviation of log volume."""
    return ts_std(np.log(bars.volume), n)


def price_volume(bars: Bars, n: int) -> Array:
    """Correlation of price with log volume."""
    return ts_corr(bars.close, np.log(bars.volume), n)


def return_volume(bars: Bars, n: int) -> Array:
    """Correlation of returns with log volume."""
    return ts_corr(bars.returns, np.log(bars.volume), n)


def bar_range(bars: Bars, n: int) -> Array:
    """Mean of high against low."""
    return ts_mean(np.log(bars.high / bars.low), n)


def close_position(bars: Bars, n: int) -> Array:
    """Mean of the close against the middle of high and low."""
    return ts_mean(2 * bars.close / (bars.high + bars.low) - 1, n)


def overnight(bars: Bars, n: int) -> Array:
    """Mean return from close to the next open."""
    return ts_mean(np.log(bars.open / shift(bars.close)), n)


def intraday(bars: Bars, n: int) -> Array:
    """Mean return from open to close."""
    return ts_mean(np.log(bars.close / bars.open), n)


def range_place(bars: Bars, n: int) -> Array:
    """The close's place between the lowest low and the highest high."""
    lowest = ts_min(bars.low, n)
    return np.asarray((bars.close - lowest) / (ts_max(bars.high, n) - lowest))


def price_rank(bars: Bars, n: int) -> Array:
    """Rank of the close among its own last n."""
    return ts_rank(bars.close, n)


def trend(bars: Bars, n: int) -> Array:
    """Slope of the line through the price, over the price."""
    return np.asarray(ts_slope(bars.close, n) / bars.close)


def off_trend(bars: Bars, n: int) -> Array:
    """Price against the line through it."""
    return np.asarray(ts_residual(bars.close, n) / bars.close)


def low_to_high(bars: Bars, n: int) -> Array:
    """Bars from the lowest close to the highest, negative if the highest came first."""
    return np.asarray(ts_argmax(bars.close, n) - ts_argmin(bars.close, n))


def down_bars(bars: Bars, n: int) -> Array:
    """Share of bars on which the price fell."""
    return ts_mean((bars.returns < 0) + 0 * bars.returns, n)


def steady_gain(bars: Bars, n: int) -> Array:
    """Mean rank of the return among the members': momentum that one jump cannot make."""
    return ts_mean(cs_rank(bars.in_universe(bars.returns)), n)


def market_move(bars: Bars, n: int) -> Array:
    """Beta times the market's return over n bars, which late movers have yet to follow."""
    slope = ts_beta(bars.returns, bars.market, min(25 * n, 126))
    return np.asarray(slope * ts_mean(bars.market, n))


def quiet_return(bars: Bars, n: int) -> Array:
    """Mean return less the market's, weighted towards bars of low volume."""
    return ts_mean((bars.returns - bars.market) * ts_mean(bars.volume, 12 * n) / bars.volume, n)


def return_volume_change(bars: Bars, n: int) -> Array:
    """Correlation of returns with changes in log volume."""
    return ts_corr(bars.returns, np.log1p(bars.volume / shift(bars.volume)), n)


def range_surge(bars: Bars, n: int) -> Array:
    """The last bar's range against the mean over n bars."""
    span = np.log(bars.high / bars.low)
    return np.log(span / ts_mean(span, n))


def lower_shadow(bars: Bars, n: int) -> Array:
    """Mean of the lower of open and close against the low."""
    return ts_mean(np.log(np.minimum(bars.open, bars.close) / bars.low), n)


def gap_size(bars: Bars, n: int) -> Array:
    """Mean size of the move from close to the next open."""
    return ts_mean(np.abs(np.log(bars.open / shift(bars.close))), n)


# Formula, the columns that it needs, and its windows on daily or shorter bars and on monthly bars.
_FAMILIES: tuple[
    tuple[Callable[[Bars, int], Array], tuple[str, ...], tuple[int, ...], tuple[int, ...]], ...
] = (
    (past_return, (), (1, 5, 21, 63), (1, 3, 6, 36)),
    (momentum, (), (126, 252), (12,)),
    (stretch, (), (5, 21), (12,)),
    (from_high, (), (252,), (12,)),
    (from_low, (), (21,), (12,)),
    (volatility, (), (63,), (12,)),
    (own_volatility, (), (21,), (24,)),
    (best_bar, (), (21,), (12,)),
    (worst_bar, (), (21,), (12,)),
    (beta, (), (252,), (36,)),
    (comovement, (), (63,), (24,)),
    (volume_surge, ("volume",), (1, 5, 21), (1, 3)),
    (traded_value, ("volume",), (21,), (3,)),
    (illiquidity, ("volume",), (63,), (12,)),
    (volume_dispersion, ("volume",), (21,), (12,)),
    (price_volume, ("volume",), (10,), (12,)),
    (return_volume, ("volume",), (21,), (12,)),
    (bar_range, ("high", "low"), (5,), (1,)),
    (close_position, ("high", "low"), (1, 10), (1,)),
    (overnight, ("open",), (5, 21, 126), ()),
    (intraday, ("open",), (5, 21), ()),
    (range_place, ("high", "low"), (5, 21, 63), (12,)),
    (price_rank, (), (10, 63), ()),
    (trend, (), (21,), ()),
    (off_trend, (), (63,), ()),
    (low_to_high, (), (30,), ()),
    (down_bars, (), (5,), ()),
    (steady_gain, (), (252,), (12,)),
    (market_move, (), (5,), ()),
    (quiet_return, ("volume",), (5,), ()),
    (return_volume_change, ("volume",), (30,), ()),
    (range_surge, ("high", "low"), (63,), ()),
    (lower_shadow, ("open", "low"), (5,), ()),
    (gap_size, ("open",), (21,), ()),
)


def default_factors(bar: Bar = "daily") -> tuple[Factor, ...]:
    def windows(daily: tuple[int, ...], monthly: tuple[int, ...]) -> list[int]:
        if bar == "weekly":
            return sorted({1 if n <= 5 else max(round(n / 4.85), 4) for n in daily})
        return list(monthly if bar == "monthly" else daily)

    return tuple(
        Factor(f"{formula.__name__}_{n}", partial(formula, n=n), needs, formula.__doc__ or "")  # type: ignore[call-arg]
        for formula, needs, daily, monthly in _FAMILIES
        for n in windows(daily, monthly)
        if (formula, n) != (stretch, 1)
    )
