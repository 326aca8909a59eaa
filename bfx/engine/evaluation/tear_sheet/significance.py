"""Means of series whose dates overlap, their errors, and p-values that allow for many tries."""

import math
from typing import NamedTuple

import numpy as np

from bfx.kernels import Array, kernel

_SHORTEST_TAPER = 5


class Estimate(NamedTuple):
    mean: float
    error: float
    degrees: float
    dates: int


def estimate(series: Array, horizon: int) -> Estimate:
    """Autocovariances count in full while returns overlap, and taper to nothing over as many lags again.

    Newey-West weights taper from the first lag, which understates the error of a slow factor. That hardly
    matters for one test, and does in the far tail where the best of a hundred lies.
    """
    return Estimate(*_estimate(np.ascontiguousarray(series, np.float64), horizon))


@kernel
def _estimate(series: Array, horizon: int) -> tuple[float, float, float, int]:
    known = np.isfinite(series).astype(np.float64)
    count = known.sum()
    mean = np.where(known, series, 0.0).sum() / count
    centred, taper = np.where(known, series - mean, 0.0), max(horizon, _SHORTEST_TAPER)
    own = total = np.square(centred).sum()
    pairs = noise = count
    for lag in range(1, min(horizon - 1 + taper, len(series))):
        weight, products, both = min((horizon - 1 + taper - lag) / taper, 1.0), 0.0, 0.0
        for t in range(lag, len(series)):
            products += centred[t] * centred[t - lag]
            both += known[t] * known[t - lag]
        total, pairs = total + 2 * weight * products, pairs + 2 * weight * both
        noise += 2 * weight * weight * both
    # The mean was taken from the same dates, which costs the pairs that were counted.
    variance = max(total / (count * count - pairs), own / (count * count - count))
    enough = count > 1 and pairs < 0.75 * count * count
    return mean, math.sqrt(variance) if enough else np.nan, count * count / noise - 1, int(count)


def p_values(means: Array, errors: Array, degrees: Array) -> Array:
    """Two-sided, from Student's t."""
    from scipy.special import stdtr

    with np.errstate(all="ignore"):
        return np.asarray(2 * stdtr(degrees, -np.abs(means / errors)))


def holm(p: Array, trials: int) -> Array:
    """Holm's adjustment, which holds whatever the factors' correlation. Trials not in `p` count as failures.

    >>> holm(np.array([0.04, 0.01, np.nan, 0.03]), 5).round(2)
    array([0.12, 0.05,  nan, 0.12])
    """
    order, adjusted = np.argsort(p), np.empty(len(p))
    adjusted[order] = np.maximum.accumulate(p[order] * (trials - np.arange(len(p))))
    return np.minimum(adjusted, 1)
