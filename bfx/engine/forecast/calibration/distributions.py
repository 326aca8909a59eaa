"""The predictive distribution, a Student-t or a Gaussian with deviation sigma, and its proper scores."""

import math

import numpy as np

from bfx.engine.forecast.forecast import GAUSSIAN
from bfx.kernels import Array, kernel


def half_widths(degrees: Array, levels: Array) -> Array:
    """(date, level): half the central interval, in sigmas.

    >>> half_widths(np.array([GAUSSIAN, 4]), np.array([0.9])).round(3)
    array([[1.645],
           [1.507]])
    """
    distinct, which = np.unique(degrees, return_inverse=True)
    return np.array([[_quantile(0.5 + level / 2, int(tail)) for level in levels] for tail in distinct])[which]


def score_dates(errors: Array, sigma: Array, degrees: Array, bins: int = 20) -> tuple[Array, Array, Array]:
    """Each date's mean CRPS (in return units) and negative log likelihood, and the counts of the PIT.

    The closed forms are in Jordan, Krueger and Lerch, "Evaluating probabilistic forecasts with scoringRules".
    """
    return _score_dates(errors, sigma, degrees, bins)


@kernel
def _scale(degrees: int) -> float:
    """The scale at which the distribution has deviation 1."""
    return 1.0 if degrees == GAUSSIAN else math.sqrt((degrees - 2) / degrees)


@kernel
def _cdf(z: float, degrees: int) -> float:
    """With whole degrees of freedom, the Student-t's distribution function is a short finite series."""
    if degrees == GAUSSIAN:
        return 0.5 + 0.5 * math.erf(z / math.sqrt(2))
    cosine_squared = degrees / (degrees + z * z)
    term = total = 1.0
    for k in range(2 + degrees % 2, degrees - 1, 2):
        term *= cosine_squared * (k - 1) / k
        total += term
    tangent = z / math.sqrt(degrees)
    if degrees % 2:
        return 0.5 + (math.atan(tangent) + tangent * cosine_squared * total) / math.pi
    return 0.5 + 0.5 * tangent * math.sqrt(cosine_squared) * total


@kernel
def _quantile(probability: float, degrees: int) -> float:
    low, high = 0.0, 100.0
    for _ in range(60):
        middle = (low + high) / 2
        low, high = (middle, high) if _cdf(middle, degrees) < probability else (low, middle)
    return low * _scale(degrees)


@kernel
def _log_beta(a: float, b: float) -> float:
    return math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)


@kernel
def _score_dates(errors: Array, sigma: Array, degrees: Array, bins: int) -> tuple[Array, Array, Array]:
    crps, nll, pit = np.zeros(len(errors)), np.zeros(len(errors)), np.zeros(bins, np.int64)
    for t in range(len(errors)):
        tail, count, unit = degrees[t], 0, _scale(degrees[t])
        if tail == GAUSSIAN:
            log_peak, spread = -0.5 * math.log(2 * math.pi), 1 / math.sqrt(math.pi)
        else:
            log_peak = -0.5 * math.log(tail) - _log_beta(0.5, tail / 2)
            spread = 2 * math.sqrt(tail) / (tail - 1)
            spread *= math.exp(_log_beta(0.5, tail - 0.5) - 2 * _log_beta(0.5, tail / 2))
        for i in range(errors.shape[1]):
            scale = sigma[t, i] * unit
            z = errors[t, i] / scale
            if not abs(z) < np.inf:
                continue
            if tail == GAUSSIAN:
                log_density, weight = log_peak - z * z / 2, 1.0
            else:
                log_density = log_peak - (tail + 1) / 2 * math.log(1 + z * z / tail)
                weight = (tail + z * z) / (tail - 1)
            below = _cdf(z, tail)
            crps[t] += scale * (z * (2 * below - 1) + 2 * math.exp(log_density) * weight - spread)
            nll[t] += math.log(scale) - log_density
            pit[min(max(int(below * bins), 0), bins - 1)] += 1
            count += 1
        crps[t] /= count
        nll[t] /= count
    return crps, nll, pit
