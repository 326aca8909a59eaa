"""What the optimiser expects of each name: mu in true return units, its sigma, and the gate's doubts."""

import numpy as np

from bfx.data.factors.operators import cs_demean, cs_mean, ts_mean
from bfx.engine.costs import NOT_GIVEN
from bfx.engine.forecast.timing import Timing
from bfx.kernels import Array, kernel
from bfx.strategies.known import Known
from bfx.strategies.optimizer.posing import Views
from bfx.strategies.step import Book

_ERRORS = 2.0  # mu keeps its own scale until that lies this many standard errors from the learnt one.
_FEWEST_HORIZONS = 12
_GROWTH = 1.03  # The estimate is made again once there is this much more to go on.
_MOST_OF_USUAL = 4.0
_LARGEST_OUTCOME = 4.0  # In sigmas


def views_of(book: Book, known: Known, hold: int, learn_scale: bool) -> tuple[Views, Array]:
    """Also (date,) the factor that was put on mu."""
    gated = np.zeros(known.mu.shape, np.bool_) if book.gated is None else ~np.isnan(book.gated)
    scores = book.values if book.gated is None else np.where(gated, book.gated, book.values)
    mu, sigma = cs_demean(scores), known.sigma()
    if not ((scores == known.mu) | (np.isnan(scores) & np.isnan(known.mu))).all():
        # Scores have no unit, so they borrow mu's.
        mu *= np.nan_to_num(np.sqrt(cs_mean(np.square(cs_demean(known.mu))) / cs_mean(np.square(mu))))
    if hold > 1:
        mu = np.where(np.isnan(mu), mu, ts_mean(mu, hold, 1))
    scale = np.ones(len(mu))
    if learn_scale:
        scale = learnt_scale(mu, sigma, known.matured, known.timing)
    factor = scale.astype(np.float32)[:, None]
    doubt = NOT_GIVEN
    if book.caution and known.has_epistemic:
        doubt = known.sigma("epistemic") * (factor * np.float32(book.caution))
    mu *= factor
    return Views(mu, np.require(sigma, np.float32, ["C", "W"]), doubt, gated), scale


def learnt_scale(mu: Array, sigma: Array, outcomes: Array, timing: Timing) -> Array:
    """(date,) 1, moved just far enough to lie within the confidence interval of the outcomes' slope on mu.

    Row t of `outcomes` is what matured at t. Following the slope itself did worse: where the signal is
    faint, the estimate is mostly noise.
    """
    joint, square = _sums(mu, sigma, outcomes, timing.maturity)
    dates, scale = np.flatnonzero(square > 0), np.ones(len(mu))
    count = 0
    while (count := max(count + _FEWEST_HORIZONS, int(count * _GROWTH))) <= len(dates):
        past = dates[:count]
        # Outcomes of neighbouring dates share bars, so they say less than their number suggests.
        overlap = max(timing.horizon * (count - 1) / (past[-1] - past[0]), 1.0)
        if count >= _FEWEST_HORIZONS * overlap:
            # No date may outweigh the rest, as one with an absurd mu or sigma would.
            usual = np.partition(square[past], count // 2)[count // 2]
            weights = np.minimum(_MOST_OF_USUAL * usual / square[past], 1.0)
            a, b = joint[past] * weights, square[past] * weights
            slope = a.sum() / b.sum()
            margin = _ERRORS * np.sqrt(overlap * np.square(a - slope * b).sum()) / b.sum()
            scale[past[-1] :] = min(max(1.0, slope - margin), max(max(slope, 0.0) + margin, 1e-9))
    return scale


@kernel
def _sums(mu: Array, sigma: Array, outcomes: Array, maturity: int) -> tuple[Array, Array]:
    """(date,) in units of sigma: the sum of mu times its outcome, and that of mu squared."""
    joint, square = np.zeros(len(mu)), np.zeros(len(mu))
    terms = np.empty((2, mu.shape[1]))
    for t in range(maturity, len(mu)):
        forecasts, sigmas = mu[t - maturity], sigma[t - maturity]
        for i in range(len(forecasts)):
            x, y = np.float64(forecasts[i]) / sigmas[i], outcomes[t, i] / sigmas[i]
            known = abs(x * y) < np.inf
            terms[0, i] = x * min(max(y, -_LARGEST_OUTCOME), _LARGEST_OUTCOME) if known else 0.0
            terms[1, i] = x * x if known else 0.0
        one = other = 0.0
        for i in range(len(forecasts)):
            one, other = one + terms[0, i], other + terms[1, i]
        joint[t], square[t] = one, other
    return joint, square
