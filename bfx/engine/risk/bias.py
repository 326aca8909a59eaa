"""How far a book's real variance has run above its predicted one.

An optimiser leans on whatever the risk model underrates, so its books are riskier than the model says.
"""

import numpy as np

from bfx.kernels import Array, kernel, part

_PRIOR_SHARE = 1 / 12  # Of the half-life: the bars that the belief in the model counts for, and lasts
_LARGEST_RATIO = 25.0  # One bad tick must not double the risk for a year.
_LEAST_BIAS = 1e-4
BIAS, _TOTAL, _WEIGHT, _PRIOR, _DECAY, _PRIOR_DECAY = range(6)


def new_bias(halflife: float) -> Array:
    """The state of a fading mean of each bar's squared return over its predicted variance."""
    prior = halflife * _PRIOR_SHARE
    return np.array([1.0, 0.0, 0.0, prior, 0.5 ** (1 / halflife), 0.5 ** (1 / prior)])


@part
def add_outcome(state: Array, outcome: float, variance: float) -> None:
    if variance > 1e-18 and outcome == outcome:
        ratio = min(outcome * outcome / variance, _LARGEST_RATIO * state[BIAS])
        state[_TOTAL] = state[_TOTAL] * state[_DECAY] + ratio
        state[_WEIGHT] = state[_WEIGHT] * state[_DECAY] + 1
        state[_PRIOR] *= state[_PRIOR_DECAY]
        state[BIAS] = max((state[_TOTAL] + state[_PRIOR]) / (state[_WEIGHT] + state[_PRIOR]), _LEAST_BIAS)


def corrected(variance: Array, returns: Array, halflife: float) -> Array:
    """(date,) each close's `variance` for the next bar, times the bias seen in `returns` up to that close."""
    return np.asarray(variance * _biases(variance, np.array(returns, np.float64), new_bias(halflife)))


@kernel
def _biases(variance: Array, returns: Array, state: Array) -> Array:
    biases = np.ones(len(variance))
    for t in range(1, len(variance)):
        add_outcome(state, returns[t], variance[t - 1])
        biases[t] = state[BIAS]
    return biases
