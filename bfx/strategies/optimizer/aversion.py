"""The aversion to risk, which sets the size of the book. It is learnt from the books that came before."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from bfx.kernels import Array, kernel, part
from bfx.strategies.optimizer.posing import Views

# Multiples of the aversion that would give the wanted size if there were no costs and no correlations.
_FIRST, _LEAST, _MOST = 0.7, 0.1, 1e4
_MOST_OF_USUAL = 4.0  # One absurd mu or sigma must not set the size of the books after it.
_FIRST_WEIGHT = 1 / 6  # Of the half-life. A book takes some bars to build, so its first size says little.
_MEAN, _WEIGHT = range(2)


class Aversion(NamedTuple):
    """Its memory is for a size of 1 and an unscaled mu, so that neither disturbs it by changing."""

    plain: Array  # (date,) what would give that size without costs and correlations
    ceiling: Array  # (date,)
    scale: Array  # (date,) the factor on mu
    by_gross: bool
    halflife: int
    memory: Array  # _MEAN and _WEIGHT


def new_aversion(views: Views, scale: Array, by_gross: bool, halflife: int) -> Aversion:
    plain = pd.Series(_plain_sizes(views.mu, views.sigma, by_gross) / scale)
    ceiling = _MOST_OF_USUAL * plain.dropna().rolling(halflife, 1).median().reindex(plain.index)
    bounded = np.nan_to_num(np.minimum(plain, ceiling), nan=1e-9)
    return Aversion(bounded, np.nan_to_num(ceiling, nan=np.inf), scale, by_gross, halflife, np.zeros(2))


@part
def bracket(aversion: Aversion, t: int, wanted: float, opening: bool) -> tuple[float, float, float]:
    """The aversion to try first, the least and the most, for a book whose gross or risk is `wanted`."""
    unit, plain, memory = aversion.scale[t] / max(wanted, 1e-9), aversion.plain[t], aversion.memory
    if aversion.by_gross:
        memory[_MEAN] = min(memory[_MEAN], aversion.ceiling[t])
    first = max(memory[_MEAN], (_FIRST if opening or not memory[_WEIGHT] else _LEAST) * plain)
    return first * unit, _LEAST * plain * unit, _MOST * plain * unit


@part
def learn(aversion: Aversion, t: int, bars: int, chosen: float, wanted: float, reached: float) -> None:
    """The `chosen` aversion gave `reached` times the `wanted` size, `bars` after the decision before.

    For a gross exposure it keeps a slow mean, which leaves the book free to shrink when sigma rises.
    Weights go as 1 / aversion, except that costs make a book cling to what it holds, so one that is too
    large is leant on harder.
    """
    used, memory = chosen * max(wanted, 1e-9) / aversion.scale[t], aversion.memory
    if not (aversion.by_gross and memory[_WEIGHT]):
        memory[_MEAN], memory[_WEIGHT] = used, _FIRST_WEIGHT * aversion.halflife
    if aversion.by_gross:
        memory[_WEIGHT] = memory[_WEIGHT] * 0.5 ** (bars / aversion.halflife) + bars
        memory[_MEAN] += (used * reached * max(reached, 1.0) - memory[_MEAN]) * bars / memory[_WEIGHT]


@kernel
def _plain_sizes(mu: Array, sigma: Array, by_gross: bool) -> Array:
    """(date,) the gross exposure, or the risk, of weights of mu / sigma^2. NaN where that is nothing."""
    sizes, terms = np.empty(len(mu)), np.empty(mu.shape[1])
    for t in range(len(mu)):
        for i in range(mu.shape[1]):
            ratio = np.float64(mu[t, i]) / sigma[t, i]
            terms[i] = 0.0 if not abs(ratio) < np.inf else abs(ratio) / sigma[t, i] if by_gross else ratio**2
        total = terms.sum()
        sizes[t] = np.nan if total == 0 else total if by_gross else np.sqrt(total)
    return sizes
