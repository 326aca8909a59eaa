"""The noise head: a Student-t whose log scale is linear in a row's features."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from math import lgamma, log

import numpy as np

from bfx.data.factors.table import MISSING_RANK, RANK_STEPS
from bfx.engine.forecast.dataset import Dataset
from bfx.engine.forecast.groups import group_centres, membership
from bfx.engine.forecast.volatility import RISK_STEPS
from bfx.intrinsics import prefetch
from bfx.kernels import Array, kernel, summing_kernel

_DEGREES = (3, 4, 5, 6, 8, 12, 30)
_PRIOR_ROWS = 200.0  # Ridge penalty, as so many rows that show no effect.
_PRIOR_SHARE = 0.05
_ITERATIONS = 8
_MOST_FEATURES = 256  # The fit's time grows with their square.
_SLOPE_DEGREES = 8  # Lighter tails than returns have, so that slopes heed the large moves that intervals miss
_DATES, _ROWS = 756, 24_576  # The latest dates, and the rows drawn from them
_ROWS_AT_ONCE = 8192
_GROUPS, _ROWS_PER_GROUP = 24, 200
_UNMEASURED = 0.01  # Of the usual volatility


@dataclass(frozen=True)
class NoiseHead:
    centre: Array
    slopes: Array
    level: float
    bounds: tuple[float, float]  # The effect is not extrapolated beyond what the fit saw.
    degrees: int

    def effect(self, features: Array) -> Array:
        """(row,) multiplier of the typical deviation."""
        linear = _linear(features, self.centre, self.slopes)
        effect: Array = np.exp(np.clip(linear, *self.bounds))
        return effect

    def deviation(self, features: Array) -> Array:
        """(row,) standard deviation, in the unit of the residuals."""
        return self.level * self.effect(features)


def fit_return_noise(
    data: Dataset, start: int, matured: int, by_group: bool
) -> tuple[Callable[[Array], Array], int]:
    """A function from rows to the deviation of their whole returns, and its degrees of freedom.

    `by_group` gives all the rows of a group of like names one scale, in trailing volatilities.
    """
    offsets = data.factors.offsets
    seen = data.order[offsets[max(start, matured - _DATES)] : offsets[matured]]
    seen = seen[np.isfinite(data.realized[seen])]
    if len(seen) < _ROWS_PER_GROUP:
        seen = data.labelled[data.labels_before(start) : data.labels_before(matured)]
    # The data's first date has no past to measure volatility on. Its rows would pass for enormous moves.
    seen = seen[data.unit[seen] > _UNMEASURED * data.unit[seen].mean()]
    seen = seen[np.sort(np.random.default_rng(0).choice(len(seen), min(_ROWS, len(seen)), replace=False))]
    centres = None
    if by_group:
        risk = data.risk[seen] / np.float32(RISK_STEPS)
        centres = group_centres(risk, min(_GROUPS, len(seen) // _ROWS_PER_GROUP + 1), 0)

    def features(rows: Array) -> Array:
        if centres is not None:
            return membership(data.risk[rows] / np.float32(RISK_STEPS), centres)
        return _features(data.risk, data.factors.ranks, rows.astype(np.int64))

    def deviation(rows: Array) -> Array:
        parts = np.array_split(rows, len(rows) // _ROWS_AT_ONCE + 1)
        return np.asarray(
            np.concatenate([head.deviation(features(own)) for own in parts]) * data.volatility[rows]
        )

    head = fit_noise(features(seen), data.realized[seen] / data.volatility[seen])
    return deviation, head.degrees


@kernel
def _features(risk: Array, ranks: Array, rows: Array) -> Array:
    signs, factors = risk.shape[1], ranks.shape[1]
    out = np.empty((len(rows), signs + factors), np.float32)
    for k, row in enumerate(rows):
        prefetch(ranks, rows[min(k + 8, len(rows) - 1)] * factors, factors)
        for j in range(signs):
            out[k, j] = np.float32(risk[row, j]) * np.float32(1 / RISK_STEPS)
        for j in range(factors):
            rank = np.float32(ranks[row, j] if ranks[row, j] != MISSING_RANK else 0)
            out[k, np.uint64(signs + j)] = rank * np.float32(1 / RANK_STEPS)
    return out


@summing_kernel
def _linear(features: Array, centre: Array, slopes: Array) -> Array:
    """Unlike BLAS, it gives a row the same digits whatever rows stand beside it."""
    out = np.empty(len(features), np.float32)
    for row in range(len(features)):
        total = np.float32(0)
        for j in range(len(slopes)):
            total += (features[row, j] - centre[j]) * slopes[j]
        out[row] = total
    return out


def fit_noise(features: Array, residuals: Array) -> NoiseHead:
    """Maximum likelihood by Fisher scoring, which for a log scale needs one matrix inverse in all."""
    centre = np.ones(len(features), np.float32) @ features / np.float32(len(features))
    if len(centre) > _MOST_FEATURES:
        return _fit_on_strongest(features, centre, residuals)
    centred = features - centre
    gram = (centred.T @ centred).astype(np.float64)
    penalty = _PRIOR_ROWS + _PRIOR_SHARE * len(features)
    ridge = penalty * np.diag(gram) / len(features) + 1e-3
    inverse = np.linalg.inv(gram + np.diag(ridge))
    squares = np.square(residuals, dtype=np.float32)
    slopes = np.zeros(len(centre), np.float32)
    level, degrees = log(max(float(np.abs(residuals).mean()), 1e-6)), _SLOPE_DEGREES
    for _ in range(_ITERATIONS):
        score = _scaled_score(squares * np.exp(-2 * (centred @ slopes + level)), degrees)
        level += float(score.mean())
        slopes += (inverse @ (centred.T @ score - ridge * slopes)).astype(np.float32)
    linear = centred @ slopes
    _, level, degrees = max(_profile(squares * np.exp(-2 * linear), level, tail) for tail in _DEGREES)
    deviation = float(np.exp(level) * (degrees / (degrees - 2)) ** 0.5)
    return NoiseHead(centre, slopes, deviation, (float(linear.min()), float(linear.max())), degrees)


def _fit_on_strongest(features: Array, centre: Array, residuals: Array) -> NoiseHead:
    """On the features that go most closely with the residuals' size. The others get no slope."""
    sizes = np.sqrt(np.abs(residuals), dtype=np.float32)
    variances = np.einsum("ij,ij->j", features, features) / len(features) - centre**2
    strength = np.square((sizes - sizes.mean()) @ features) / np.maximum(variances, 1e-6)
    kept, slopes = np.sort(np.argsort(-strength)[:_MOST_FEATURES]), np.zeros(len(centre), np.float32)
    head = fit_noise(features.take(kept, axis=1), residuals)
    slopes[kept] = head.slopes
    return replace(head, centre=centre, slopes=slopes)


def _scaled_score(squares: Array, degrees: int) -> Array:
    """The likelihood's slope in the log scale, over its Fisher information."""
    score: Array = ((degrees + 1) * squares / (degrees + squares) - 1) * ((degrees + 3) / (2 * degrees))
    return score


def _profile(squares: Array, level: float, degrees: int) -> tuple[float, float, int]:
    """The best mean log likelihood for one tail weight, with the log scale that gives it."""
    for _ in range(3):
        level += float(_scaled_score(squares * float(np.exp(-2 * level)), degrees).mean())
    tails = float(np.log1p(squares * float(np.exp(-2 * level) / degrees)).mean())
    constant = lgamma((degrees + 1) / 2) - lgamma(degrees / 2) - log(degrees) / 2
    return constant - level - (degrees + 1) / 2 * tails, level, degrees
