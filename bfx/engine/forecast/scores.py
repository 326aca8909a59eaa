"""From any ranking signal to a Forecast. mu's scale and sigma are learnt from matured outcomes alone."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from bfx.data.factors.factor import Bars
from bfx.data.factors.operators import cs_demean, cs_sum, shift
from bfx.engine.forecast.forecast import Forecast
from bfx.engine.forecast.noise import fit_noise
from bfx.engine.forecast.timing import Timing
from bfx.engine.forecast.volatility import RISK_STEPS, risk_features, trailing_volatility, typical_value
from bfx.kernels import Array, kernel

# Before any outcome a score is taken to have a good model's IC. Starting lower does harm: a mu that cannot
# pay for a trade leaves a stale book.
_PRIOR_IC, _PRIOR_ERROR = 0.05, 0.02
_PRIOR_DEVIATION, _PRIOR_HORIZONS = 0.15, 12.0  # Of the IC from one horizon to the next, as if seen so often
_UNSURE = 0.5  # A name's epistemic part, against the spread of the means
_LARGEST_OUTCOME = 4.0  # In sigmas
_WILDEST = 20.0  # In volatilities. More is a bad tick, which must not set the tails.
_FIRST_DEGREES = 4
FEWEST_BARS = 5  # Of prices before a forecast, since sigma starts from their volatility
_FEWEST_HORIZONS, _BARS_PER_FIT, _NOISE_BARS = 8, 126, 756
_FEWEST_ROWS, _MOST_ROWS = 200, 25_000


class Learnt(NamedTuple):
    forecast: Forecast
    ic: Array  # (date,) the slope of returns on the normal ranks, in sigmas


def from_scores(scores: Array, first: int, bars: Bars, timing: Timing, fillable: Array) -> Learnt:
    """`scores` is (date, asset) from the panel's row `first`. Only their order within a date matters."""
    panel, rows = bars.panel, slice(first, first + len(scores))
    standing = normal_ranks(scores)
    standing[: max(FEWEST_BARS - first, 0)] = np.nan
    outcomes = timing.realized(panel)
    noise, degrees, volatility = _learnt_noise(rows, outcomes, bars, timing)
    noise += 0 * standing
    expected = standing * np.sqrt(noise * typical_value(noise))  # Halfway between returns and sigmas
    # Weighted least squares of outcomes on the ranks, over the names that could have been traded
    earned = np.where(fillable[rows], outcomes[rows] / noise, np.nan)
    x, y = expected / noise + 0 * earned, np.clip(earned, -_LARGEST_OUTCOME, _LARGEST_OUTCOME)
    names = np.maximum(np.isfinite(x).sum(axis=1, keepdims=True), 1)
    joint, square = (shift(cs_sum(x * other) / names, timing.maturity)[:, 0] for other in (y, x))
    ic, error = _running_slope(joint, square, timing.horizon).astype(np.float32)[:, :, None]
    # A rank does not fix a name's true mean, and the slope has an error of its own.
    epistemic = np.float32(_UNSURE) * np.hypot(ic, error) * noise
    parts = expected * ic, np.hypot(noise, epistemic), epistemic, noise / volatility
    return Learnt(Forecast(first, *parts, degrees), ic[:, 0])


def normal_ranks(scores: Array) -> Array:
    """Each date's ranks as a standard normal, whatever the scores' unit, skew or outliers.

    >>> normal_ranks(np.array([[2, -5, 1e9, np.nan]])).round(2)
    array([[ 0.  , -0.97,  0.97,   nan]], dtype=float32)
    """
    from scipy.special import ndtri

    ranks = pd.DataFrame(scores).rank(axis=1).to_numpy(np.float32)  # In the scores' own precision
    return cs_demean(np.asarray(ndtri((ranks - 0.5) / np.isfinite(ranks).sum(1, np.float32, keepdims=True))))


@kernel
def _running_slope(joint: Array, square: Array, horizon: int) -> Array:
    """(2, date): the slope and its error. Row t holds the mean products of the scores that matured at t.

    Dates whose outcomes overlap share one vote.
    """
    slopes, last = np.empty((2, len(joint))), -horizon
    count = above = below = scatter = 0.0
    slope = _PRIOR_IC
    for t in range(len(joint)):
        if square[t] > 0:
            weight, last = min(t - last, horizon) / horizon, t
            count, above, below = count + weight, above + weight * joint[t], below + weight * square[t]
            scatter += weight * (joint[t] - slope * square[t]) ** 2 / square[t]
        variance = (scatter + _PRIOR_HORIZONS * _PRIOR_DEVIATION**2) / (count + _PRIOR_HORIZONS)
        prior = variance / _PRIOR_ERROR**2
        slope = (above + prior * _PRIOR_IC) / (below + prior)
        slopes[0, t], slopes[1, t] = slope, np.sqrt(variance / (below + prior))
    return slopes


def _learnt_noise(rows: slice, outcomes: Array, bars: Bars, timing: Timing) -> tuple[Array, Array, Array]:
    """On `rows`: the deviation of returns, its degrees of freedom, and the volatility that it corrects.

    The models' own noise head needs no scores, so it also learns from the years before the first of them.
    """
    members, volatility = bars.panel.members, trailing_volatility(bars, timing.horizon)
    features, own = risk_features(bars, volatility, timing), volatility[members]
    errors, offsets = (
        np.clip(outcomes[members] / own, -_WILDEST, _WILDEST),
        np.r_[0, members.sum(axis=1).cumsum()],
    )
    degrees = np.full(len(members), _FIRST_DEGREES)
    for start, stop in _fits(rows, timing):
        last = timing.matured_by(start)
        seen = np.arange(offsets[min(max(last - _NOISE_BARS, FEWEST_BARS), last)], offsets[last])
        if len(seen := seen[np.isfinite(errors[seen])]) >= _FEWEST_ROWS:
            seen, served = seen[:: len(seen) // _MOST_ROWS + 1], slice(offsets[start], offsets[stop])
            head = fit_noise(features[seen] / np.float32(RISK_STEPS), errors[seen])
            own[served] *= head.deviation(features[served] / np.float32(RISK_STEPS))
            degrees[start:stop] = head.degrees
    sigma = volatility.copy()
    sigma[members] = own
    return sigma[rows], degrees[rows], volatility[rows]


def _fits(rows: slice, timing: Timing) -> Iterator[tuple[int, int]]:
    """The rows that each fit serves. Fits come often while the history is short."""
    start = max(rows.start, timing.maturity + _FEWEST_HORIZONS * timing.horizon)
    while start < rows.stop:
        stop = start + min(start // 4, _BARS_PER_FIT)
        yield start, min(stop, rows.stop)
        start = stop
