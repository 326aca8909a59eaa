"""The aversion to risk, which sets the size of the book. It is learnt from the books that came before."""

import numpy as np
import pandas as pd

from bfx.kernels import Array, kernel
from bfx.strategies.optimizer.posing import Views

# Multiples of the aversion that would give the wanted size if there were no costs and no correlations.
_FIRST, _LEAST, _MOST = 0.7, 0.1, 1e4
_MOST_OF_USUAL = 4.0  # One absurd mu or sigma must not set the size of the books after it.
_FIRST_WEIGHT = 1 / 6  # Of the half-life. A book takes some bars to build, so its first size says little.


class Aversion:
    """Its memory is for a size of 1 and an unscaled mu, so that neither disturbs it by changing."""

    def __init__(self, views: Views, scale: Array, by_gross: bool, halflife: int) -> None:
        plain = pd.Series(_plain_sizes(views.mu, views.sigma, by_gross) / scale)
        ceiling = _MOST_OF_USUAL * plain.dropna().rolling(halflife, 1).median().reindex(plain.index)
        self._plain = np.nan_to_num(np.minimum(plain, ceiling), nan=1e-9).tolist()
        self._ceiling, self._scale = np.nan_to_num(ceiling, nan=np.inf).tolist(), scale.tolist()
        self._by_gross, self._halflife = by_gross, halflife
        self._mean = self._weight = 0.0

    def bracket(self, t: int, wanted: float, opening: bool) -> tuple[float, float, float]:
        """The aversion to try first, the least and the most, for a book whose gross or risk is `wanted`."""
        unit, plain = self._scale[t] / max(wanted, 1e-9), self._plain[t]
        if self._by_gross:
            self._mean = min(self._mean, self._ceiling[t])
        first = max(self._mean, (_FIRST if opening or not self._weight else _LEAST) * plain)
        return first * unit, _LEAST * plain * unit, _MOST * plain * unit

    def learn(self, t: int, bars: int, aversion: float, wanted: float, reached: float) -> None:
        """`aversion` gave `reached` times the `wanted` size, `bars` after the decision before.

        For a gross exposure it keeps a slow mean, which leaves the book free to shrink when sigma rises.
        Weights go as 1 / aversion, except that costs make a book cling to what it holds, so one that is too
        large is leant on harder.
        """
        used = aversion * max(wanted, 1e-9) / self._scale[t]
        if not (self._by_gross and self._weight):
            self._mean, self._weight = used, _FIRST_WEIGHT * self._halflife
        if self._by_gross:
            self._weight = self._weight * 0.5 ** (bars / self._halflife) + bars
            self._mean += (used * reached * max(reached, 1.0) - self._mean) * bars / self._weight


@kernel
def _plain_sizes(mu: Array, sigma: Array, by_gross: bool) -> Array:
    """(date,) the gross exposure, or the risk, of weights of mu / sigma^2. NaN where that is nothing."""
    sizes = np.empty(len(mu))
    for t in range(len(mu)):
        total = 0.0
        for i in range(mu.shape[1]):
            ratio = np.float64(mu[t, i]) / sigma[t, i]
            if abs(ratio) < np.inf:
                total += abs(ratio) / sigma[t, i] if by_gross else ratio * ratio
        sizes[t] = np.nan if total == 0 else total if by_gross else np.sqrt(total)
    return sizes
