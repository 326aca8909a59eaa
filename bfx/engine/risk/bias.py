"""How far a book's real variance has run above its predicted one.

An optimiser leans on whatever the risk model underrates, so its books are riskier than the model says.
"""

import numpy as np

from bfx.kernels import Array

_PRIOR_SHARE = 1 / 12  # Of the half-life: the bars that the belief in the model counts for, and lasts
_LARGEST_RATIO = 25.0  # One bad tick must not double the risk for a year.
_LEAST_BIAS = 1e-4


class RiskBias:
    """An exponentially weighted mean of each bar's squared return over its predicted variance."""

    def __init__(self, halflife: float) -> None:
        self._total, self._weight, self._prior = 0.0, 0.0, halflife * _PRIOR_SHARE
        self._decay, self._prior_decay = 0.5 ** (1 / halflife), 0.5 ** (1 / self._prior)
        self.value = 1.0

    def add(self, outcome: float, variance: float) -> None:
        if variance > 1e-18 and outcome == outcome:
            ratio = min(outcome * outcome / variance, _LARGEST_RATIO * self.value)
            self._total, self._weight = self._total * self._decay + ratio, self._weight * self._decay + 1
            self._prior *= self._prior_decay
            self.value = max((self._total + self._prior) / (self._weight + self._prior), _LEAST_BIAS)


def corrected(variance: Array, returns: Array, halflife: float) -> Array:
    """(date,) each close's `variance` for the next bar, times the bias seen in `returns` up to that close."""
    bias, factors = RiskBias(halflife), [1.0]
    for outcome, predicted in zip(returns[1:].tolist(), variance.tolist(), strict=False):
        bias.add(outcome, predicted)
        factors.append(bias.value)
    return np.asarray(variance * np.array(factors))
