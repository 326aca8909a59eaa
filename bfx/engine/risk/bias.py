"""How far a book's real variance has run above its predicted one.

An optimiser leans on whatever the risk model underrates, so its books are riskier than the model says.
"""

from dataclasses import dataclass

import numpy as np

from bfx.kernels import Array

_PRIOR_SHARE = 1 / 12  # Of the half-life: the weight, in bars, of the belief that the model is right
_LARGEST_RATIO = 50.0  # One bad tick must not double the risk for a year.
_LEAST_BIAS = 0.25


@dataclass
class RiskBias:
    """An exponentially weighted mean of each bar's squared return over its predicted variance."""

    halflife: float
    _total: float = 0.0
    _weight: float = 0.0

    @property
    def value(self) -> float:
        prior = self.halflife * _PRIOR_SHARE
        return max((self._total + prior) / (self._weight + prior), _LEAST_BIAS)

    def add(self, outcome: float, variance: float) -> None:
        if variance > 1e-18 and outcome == outcome:
            decay = 0.5 ** (1 / self.halflife)
            self._total = self._total * decay + min(outcome * outcome / variance, _LARGEST_RATIO * self.value)
            self._weight = self._weight * decay + 1


def corrected(variance: Array, returns: Array, halflife: float) -> Array:
    """(date,) each close's `variance` for the next bar, times the bias seen in `returns` up to that close."""
    bias, factors = RiskBias(halflife), [1.0]
    for outcome, predicted in zip(returns[1:].tolist(), variance.tolist(), strict=False):
        bias.add(outcome, predicted)
        factors.append(bias.value)
    return np.asarray(variance * np.array(factors))
