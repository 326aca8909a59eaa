"""Whether one book's Sharpe ratio really beats another's."""

import numpy as np

from bfx.kernels import Array

ROUNDING = 1e-6  # A gain in Sharpe ratio this small is none.
_DRAWS = 2000
_LEVEL = 0.95
_FEWEST_BLOCKS = 8


def sharpe_gain_interval(returns: Array, control: Array, periods: float, horizon: int) -> tuple[float, float]:
    """A 95% interval on Sharpe(returns) - Sharpe(control), by a paired circular block bootstrap.

    Blocks are long enough to hold two holding periods. NaN when the series has too few of them.
    """
    bars = len(returns)
    block = max(round(2 * bars ** (1 / 3)), 2 * horizon)
    blocks = round(bars / block)
    if blocks < _FEWEST_BLOCKS:
        return float("nan"), float("nan")
    starts = np.random.default_rng(0).integers(bars, size=(_DRAWS, blocks))

    def resampled_mean(values: Array) -> Array:
        running = np.r_[0.0, np.cumsum(np.r_[values, values[:block]])]
        return np.asarray((running[block:] - running[:-block])[starts].sum(axis=1) / (blocks * block))

    def resampled_sharpe(series: Array) -> Array:
        mean = resampled_mean(series)
        deviation = np.sqrt(np.maximum(resampled_mean(series * series) - mean * mean, 0))
        return np.asarray(mean / np.where(deviation > 1e-15, deviation, np.inf) * periods**0.5)

    gains = resampled_sharpe(returns) - resampled_sharpe(control)
    low, high = np.quantile(gains, [(1 - _LEVEL) / 2, (1 + _LEVEL) / 2])
    return float(low), float(high)


def sign_of_gain(low: float, high: float) -> int:
    """1 if the interval shows a gain, -1 if it shows a loss, and otherwise 0."""
    return 1 if low > ROUNDING else -1 if high < -ROUNDING else 0
